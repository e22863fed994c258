"""A worker: a `Service` that takes its statements from the server's process, and ends when that does."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from adapters.base import Control
from adapters.types import Value
from gateway.caller import Caller
from gateway.errors import GatewayError
from gateway.memory import Hold
from gateway.policy import Policy
from gateway.policy.calendar import Seal
from gateway.policy.schema import Schema
from gateway.result import Result
from gateway.server.logs import LogFormat, log_to_stderr
from gateway.server.workers.link import Call, Link, Reply
from gateway.service import Service
from gateway.service.serving import bound_again
from gateway.service.statements import PreparedQuery
from gateway.util.packed import pack
from gateway.util.process import configure_process

_UNANNOUNCED = 2**16  # bytes; the server learns of a result this small only with the reply


class _ServersHold(Hold):
    """Stands for the statement's hold on the allowance for results, which the server keeps."""

    def __init__(self, call: Call) -> None:
        self._call, self.size = call, 0

    def check(self, size: int) -> None:
        self._ask("check", size)

    def resize(self, size: int) -> None:
        if max(self.size, size) > _UNANNOUNCED:
            self._ask("resize", size)
        self.size = size

    def _ask(self, method: str, size: int) -> None:
        self._call.send((method, size))
        self._call.receive(self._call.control).result()  # a server that has given up sends no reply


class _ServersScans:
    """Stands for the places among the private runs, which the server gives out for all its workers."""

    def __init__(self, link: Link) -> None:
        self._link = link

    @contextmanager
    def place(self, analyst: str, control: Control) -> Iterator[None]:
        with self._link.calling(analyst) as call:
            if isinstance(given := call.receive(control), Reply):
                given.result()
            control.check()
            yield


class Requests:
    """What the server may ask for. A request is the name of a method, and then its arguments."""

    service: Service

    def __init__(self) -> None:
        # Whatever else uses the standard streams, here or in a child, must not touch the pipes.
        reading, writing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.link = Link(
            reading, writing, lambda call, request: getattr(self, request[0])(call, *request[1:])
        )

    def load(self, call: Call, policy: Policy) -> tuple[Schema, list[str], int]:
        try:
            self.service = Service(policy, _ServersScans(self.link), lasting=True)
        except OSError as error:
            raise GatewayError(str(error)) from None
        return self.service.schema, self.service.warnings, len(self.service.probes)

    def probe(self, call: Call, number: int) -> None:
        self.service.probes[number]()

    def seal(self, call: Call, now: datetime) -> Seal | None:
        return self.service.seal(now)

    def empty_day_warnings(self, call: Call, before: date | None, through: date) -> list[str]:
        return self.service.empty_day_warnings(before, through)

    def flush_log(self, call: Call) -> None:
        self.service.flush_log()

    def statement(
        self,
        call: Call,
        caller: Caller,
        seconds: float | None,
        left: float | None,
        step: str,
        *arguments: Any,
    ) -> tuple[Any, int]:
        """What the step gives, and the bytes that it is to hold."""
        call.control.restart(left)
        call.control.seconds = seconds
        caller = replace(caller, control=call.control, hold=(hold := _ServersHold(call)))
        return getattr(self, step)(caller, *arguments), hold.size

    def prepare(self, caller: Caller, sql: str, oids: Sequence[int]) -> PreparedQuery:
        return self.service.prepare(sql, caller, oids)

    def execute(self, caller: Caller, query: PreparedQuery, parameters: Sequence[Value]) -> Result:
        return _portable(self.service.execute(bound_again(self.service, query, caller), parameters, caller))

    def run(self, caller: Caller, sql: str) -> Result:
        return _portable(self.service.run(sql, caller))


def _portable(result: Result) -> Result:
    """Rows that are made as they are read cannot be pickled, so they are packed anew."""
    rows, margins = result.rows, result.margins
    return replace(
        result,
        rows=rows if isinstance(rows, list | tuple) else pack(rows),
        margins=margins if isinstance(margins, list | tuple | None) else pack(margins),
    )


def main(log_format: str, folder: str) -> None:
    """`folder` holds all of its temporary files."""
    configure_process()
    log_to_stderr(LogFormat(log_format))
    if hasattr(signal, "SIGHUP"):  # a reload that is sent by name, or to a whole service, is for the server
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    requests = Requests()
    with suppress(KeyboardInterrupt):
        requests.link.listen()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        if hasattr(requests, "service"):
            requests.service.close()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # it may still be loading, on a thread that nothing can stop


if __name__ == "__main__":
    main(*sys.argv[1:])
