"""Answers a logged-in client's messages from its session: the simple and the extended protocol."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, tzinfo
from functools import partial
from typing import Any

from gateway.errors import AccessRevoked, GatewayError, InternalError, InvalidSql, Refused
from gateway.formats.values import decode_utf8
from gateway.result import Notice, ResultColumn
from gateway.session import Reply, Session
from gateway.session.variables import REPORTED
from gateway.util.packed import batches_of
from gateway.wire import backend, frontend
from gateway.wire.binary import BINARY, TEXT, Encoder, encoder, formats_for, read_parameter
from gateway.wire.channel import Channel
from gateway.wire.copy import copy_writer
from gateway.wire.frontend import Fatal, Message, Signal

log = logging.getLogger("gateway.wire")


class Conversation:
    def __init__(self, session: Session, channel: Channel, check_open: Callable[[], None]) -> None:
        """`check_open` raises `Fatal` once the server wants this connection to end."""
        self._session = session
        self._channel = channel
        self._send = channel.send
        self._check_open = check_open
        self._reported: Mapping[str, str] = {}
        self._skipping = False  # after an error in the extended protocol, until Sync

    def handle(self, message: Message) -> None:
        if message is Signal.SYNC:
            self._skipping = False
            self._session.sync()
            self.ready()
            return
        if self._skipping:
            return
        simple = isinstance(message, frontend.QueryMessage) or message is Signal.FUNCTION_CALL
        try:
            self._dispatch(message)
        except (Fatal, AccessRevoked, ConnectionError):
            raise
        except GatewayError as error:
            self._fail(error, simple)
        except Exception:
            log.exception("internal error in a statement of %r", self._session.analyst)
            self._fail(InternalError("internal error", hint="The server's log has the details."), simple)
        if simple:
            self.ready()

    def ready(self) -> None:
        self.report_variables()
        self._send(backend.ready_for_query(self._session.status))
        self._channel.flush()

    def report_variables(self) -> None:
        variables = self._session.variables
        if variables is not self._reported:
            for name in REPORTED:
                if variables[name.lower()] != self._reported.get(name.lower()):
                    self._send(backend.parameter_status(name, variables[name.lower()]))
            self._reported = variables

    def notify(self, notices: Iterable[Notice]) -> None:
        least = self._session.variables["client_min_messages"]
        for notice in notices:
            if least != "error" and (notice.warning or least != "warning"):
                self._send(backend.notice(notice))

    def _fail(self, error: GatewayError, simple: bool) -> None:
        self._check_open()
        self._session.fail()
        self._send(backend.error(error))
        if not simple:
            self._skipping = True
            self._channel.flush()

    def _dispatch(self, message: Message) -> None:
        session = self._session
        match message:
            case frontend.QueryMessage():
                self._query(message)
            case frontend.Bind():
                self._bind(message)
            case frontend.ExecuteMessage():
                self._execute(message)
            case frontend.Describe():
                self._describe(message)
            case frontend.Parse():
                if not message.name:
                    session.statements.close("")
                prepared = session.parse(decode_utf8(message.sql), message.parameter_oids)
                session.statements.add(message.name, prepared)
                self._send(backend.PARSE_COMPLETE)
            case frontend.CloseMessage():
                (session.portals if message.is_portal else session.statements).close(message.name)
                self._send(backend.CLOSE_COMPLETE)
            case Signal.FLUSH:
                self._channel.flush()
            case Signal.FUNCTION_CALL:
                raise Refused("fast-path function calls are not supported", hint="Call the function in SQL.")
            case Signal.COPY_INPUT:
                pass  # the protocol says so: a client may still be sending after COPY FROM was refused

    def _query(self, message: frontend.QueryMessage) -> None:
        self._session.statements.close("")
        self._session.portals.close("")
        empty = True
        for reply in self._session.run(decode_utf8(message.sql)):
            empty = False
            self.notify(reply.notices)
            encoders: Sequence[Encoder] = ()
            if reply.result is not None and reply.copy is None:
                codes = (BINARY if reply.binary else TEXT,)
                formats, encoders = _encoding(reply.result.columns, codes, reply.result.zone)
                self._send(backend.row_description(reply.result.columns, formats))
            self._deliver(reply, encoders)
            del reply  # its memory is free for the next statement
            self._check_open()
        if empty:
            self._send(backend.EMPTY_QUERY)

    def _bind(self, message: frontend.Bind) -> None:
        prepared = self._session.statements.get(message.statement)
        oids = prepared.parameter_oids
        if len(message.parameters) != len(oids):
            raise InvalidSql(
                f"bind message supplies {len(message.parameters)} parameters, "
                f'but prepared statement "{message.statement}" requires {len(oids)}',
                sqlstate="08P01",
            )
        self._session.check_not_failed(prepared.command)
        formats = formats_for(message.parameter_formats, len(oids), "parameters")
        read = partial(read_parameter, zone=self._session.zone)
        values = list(map(read, message.parameters, oids, formats, range(1, len(oids) + 1)))
        _encoding(self._session.columns(prepared), message.result_formats)
        self._session.bind(message.portal, prepared, values, message.result_formats)
        self._send(backend.BIND_COMPLETE)

    def _describe(self, message: frontend.Describe) -> None:
        session = self._session
        portal = session.portals.get(message.name) if message.is_portal else None
        prepared = portal.prepared if portal else session.statements.get(message.name)
        columns = session.portal_columns(portal) if portal else session.columns(prepared)
        if columns is not None:
            session.check_not_failed(prepared.command)
        formats, _ = _encoding(columns, portal.formats if portal else ())
        if portal is None:
            self._send(backend.parameter_description(prepared.parameter_oids))
        self._send(backend.NO_DATA if columns is None else backend.row_description(columns, formats))

    def _execute(self, message: frontend.ExecuteMessage) -> None:
        portal = self._session.portals.get(message.portal)
        # Before the charge, and again after Bind, since what FETCH or EXECUTE names may have been replaced.
        _, encoders = _encoding(self._session.portal_columns(portal), portal.formats, self._session.zone)
        reply = self._session.execute_portal(portal, message.max_rows)
        self.notify(reply.notices)
        self._deliver(reply, encoders)

    def _deliver(self, reply: Reply, encoders: Sequence[Encoder]) -> None:
        if (result := reply.result) is not None:
            if reply.copy is None:
                self._send_rows(result.rows, lambda rows: backend.data_rows(rows, encoders))
            else:
                writer = copy_writer(result.columns, reply.copy, result.zone)
                self._send(writer.start())
                self._send_rows(result.rows, writer.rows)
                self._send(writer.end())
        if reply.suspended:
            self._send(backend.PORTAL_SUSPENDED)
        else:
            self._send(backend.command_complete(reply.tag) if reply.tag else backend.EMPTY_QUERY)

    def _send_rows(
        self, rows: Sequence[tuple[Any, ...]], encode: Callable[[Sequence[tuple[Any, ...]]], bytes]
    ) -> None:
        for number, batch in enumerate(batches_of(rows)):
            if number:
                self._session.check_cancelled()
            self._send(encode(batch))


def _encoding(
    columns: Sequence[ResultColumn] | None, codes: Sequence[int], zone: tzinfo = UTC
) -> tuple[Sequence[int], Sequence[Encoder]]:
    if columns is None:
        return (), ()
    formats = formats_for(codes, len(columns), "columns")
    return formats, [
        encoder(column.oid, format, zone) for column, format in zip(columns, formats, strict=True)
    ]
