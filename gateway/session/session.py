"""Runs statements for one analyst, with PostgreSQL's rules for transactions, portals and variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from fractions import Fraction
from typing import TYPE_CHECKING, assert_never

from adapters.base import Control
from adapters.types import Value
from gateway.caller import Caller
from gateway.errors import InternalError, InvalidSql, interruption
from gateway.result import Notice, Result, ResultColumn
from gateway.session import configure, queries, views
from gateway.session.portals import Portal, Portals
from gateway.session.roles import Roles, starting_settings
from gateway.session.statements import Prepared, Reply, Statements
from gateway.session.transaction import Status, Transaction
from gateway.session.variables import AUTHORIZATION, ROLE, TRANSACTION_MODES, VIA, Variables
from gateway.settings import Settings
from gateway.sql.split import Piece, split
from gateway.sql.time_zones import time_zone
from gateway.sql.utility import commands as c
from gateway.sql.utility import parse_command
from gateway.sql.utility.parser import ALL_ROWS

if TYPE_CHECKING:
    from gateway.service.serving import Serving
    from gateway.service.statements import PreparedQuery

_READING = (c.QueryText, c.Copy, c.Prepare, c.Execute, c.Declare, c.Fetch, c.CreateView)


class Session:
    """Use it from one thread at a time; only `cancel` may come from another.

    `run`, `prepare` and `execute` are whole steps. The extended protocol's finer steps (`parse`, `bind`,
    `execute_portal`) must be followed by `sync`, and by `fail` first if anything raised.
    """

    def __init__(
        self,
        service: Serving,
        analyst: str,
        *,
        database: str = "gateway",
        process_id: int = 0,
        variables: Mapping[str, str] | None = None,
        viewer: str | None = None,
    ) -> None:
        """`variables` become the session's defaults, to which RESET returns.

        With a `viewer`, the analyst is a service account, and acts for them from first to last.
        """
        self.statements = Statements()
        self.portals = Portals()
        self.max_share: Fraction | None = None  # these two are as in `Caller`
        self.checks_price = False
        self._service = service
        self._database = database
        self._process_id = process_id
        defaults = Variables(
            analyst, starting_settings(service, analyst), {"timezone": service.policy.time_zone}
        )
        names = [] if viewer is None else [(AUTHORIZATION, viewer)]
        for name, text in (variables or {}).items():
            if name.lower() in (ROLE, AUTHORIZATION):
                names.append((name.lower(), text))
            else:
                defaults = defaults.with_value(name.lower(), text)
        self._transaction = Transaction(defaults.without(*TRANSACTION_MODES), self.portals, self.statements)
        self._roles = Roles(service, self._transaction)
        for name, text in names:
            self._roles.log_in_for(name, text)
        self._control = Control()
        self._busy = False  # between a first step and the next sync
        self._in_script = False  # several statements sent together act as a transaction block

    @property
    def analyst(self) -> str:
        """Who is charged: the viewer, while a service account acts for one."""
        return self._transaction.variables.analyst

    @property
    def status(self) -> Status:
        return self._transaction.status

    @property
    def variables(self) -> Mapping[str, str]:
        """What SHOW gives, by lower-case name. It is a new object after each change."""
        return self._transaction.variables.shown

    @property
    def zone(self) -> tzinfo:
        return time_zone(self.variables["timezone"]).rules

    @property
    def settings(self) -> Settings:
        return self._transaction.variables.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._transaction.change(lambda variables: variables.with_settings(settings), local=False)
        self._roles.start_viewers_with(settings)  # a price given beside the SQL outlasts a SET ROLE in it

    def run(self, script: str) -> Iterator[Reply]:
        """A reply for each statement, run as it is asked for. An error ends the script.

        A syntax error anywhere in it ends it before anything is run or charged.
        """
        try:
            pieces = split(script)
            if len(pieces) > 1:
                queries.check_syntax(pieces[1:], self._new_control())
            self._in_script = len(pieces) > 1
            last = None
            for piece in pieces:
                if last is not None:
                    yield last
                    last = None  # or its rows would count against the next statement's
                last = self._zoned(self._run_piece(piece))
        except BaseException:
            self.fail()
            raise
        finally:
            self._in_script = False
        self.sync()
        if last is not None:
            yield last

    def prepare(self, sql: str, parameter_oids: Sequence[int] = ()) -> Prepared:
        """Check one statement and work out its parameters and columns. It is free."""
        try:
            return self.parse(sql, parameter_oids)
        except BaseException:
            self.fail()
            raise
        finally:
            self.sync()

    def execute(self, prepared: Prepared, parameters: Sequence[Value] = ()) -> Reply:
        try:
            return self.execute_portal(self.bind("", prepared, parameters))
        except BaseException:
            self.fail()
            raise
        finally:
            self.sync()

    def columns(self, prepared: Prepared) -> tuple[ResultColumn, ...] | None:
        """The columns of the rows that it gives; None if it gives none, or gives them by COPY."""
        match prepared.command:
            case c.QueryText() if prepared.query is not None:
                return prepared.query.columns
            case c.Show() | c.SetConfig() as command:
                return configure.columns_of(command)
            case c.Fetch(name, move=False) if cursor := self.portals.find(name):
                return self._cursor_columns(cursor)
            case c.Execute(name) as command if named := self.statements.find(name):
                return queries.target_of(self._service, command, named, self._start(command)).columns
        return None

    def portal_columns(self, portal: Portal) -> tuple[ResultColumn, ...] | None:
        if portal.reply is None:
            return self.columns(portal.prepared)
        return portal.reply.result.columns if portal.reply.result else None

    def parse(self, sql: str, parameter_oids: Sequence[int] = ()) -> Prepared:
        pieces = split(sql)
        if len(pieces) > 1:
            raise InvalidSql("cannot insert multiple commands into a prepared statement")
        if not pieces:
            return Prepared(c.Empty(), queries.merged_oids(parameter_oids, ()))
        command = parse_command(pieces[0])
        return self._prepare(command, parameter_oids, self._start(command), len(sql))

    def bind(
        self, name: str, prepared: Prepared, parameters: Sequence[Value], formats: tuple[int, ...] = ()
    ) -> Portal:
        caller = self._start(prepared.command)
        if len(parameters) != len(prepared.parameter_oids):
            raise InvalidSql(
                f"the statement takes {len(prepared.parameter_oids)} parameters, not {len(parameters)}",
                sqlstate="08P01",
            )
        portal = Portal(prepared, parameters, caller, formats)
        self.portals.add(name, portal)
        return portal

    def execute_portal(self, portal: Portal, max_rows: int = 0) -> Reply:
        """Its next `max_rows` rows, or all for 0. Only the first call runs the statement and may cost."""
        caller = self._start(portal.prepared.command)
        first = portal.reply is None
        if not (first and isinstance(portal.prepared.command, c.QueryText)):  # the service checks those
            self._service.check_access(self._roles.login)
        whole = self._run_once(portal, caller)
        if whole.result is None or whole.copy:
            if first or not whole.tag:
                return self._zoned(whole)
            raise InvalidSql("this portal has already run to its end", sqlstate="55000")
        page = portal.page(whole.result, c.Fetch("", "step", max_rows if max_rows > 0 else ALL_ROWS))
        verb, counted, _ = whole.tag.partition(" ")
        tag = f"{verb} {len(page.rows)}" if counted else verb
        notices = whole.notices if first else ()
        return self._zoned(Reply(tag, page, notices, suspended=0 < max_rows == len(page.rows)))

    def sync(self) -> None:
        """End the transaction, unless BEGIN opened it."""
        self._busy = False
        if self._transaction.status is Status.IDLE and self._transaction.running:
            self._transaction.commit()

    def fail(self) -> None:
        self._busy = False
        self._transaction.fail()

    def cancel(self) -> None:
        """Stop the statement that is running, if there is one."""
        self._control.cancel()

    def check_cancelled(self) -> None:
        if self._control.cancelled:
            raise interruption(timed_out=False)

    def check_not_failed(self, command: c.Command) -> None:
        if self.status is Status.FAILED and not isinstance(command, c.End | c.RollbackTo):
            raise InvalidSql(
                "current transaction is aborted, commands ignored until end of transaction block",
                hint="Run ROLLBACK.",
                sqlstate="25P02",
            )

    def _new_control(self) -> Control:
        seconds = min(
            self._service.policy.server.statement_seconds, self._transaction.variables.statement_seconds
        )
        earlier, self._control = self._control, Control(seconds)
        if self._busy and earlier.cancelled:  # the request came between two steps
            self._control.cancel()
            self.check_cancelled()
        self._busy = True
        return self._control

    def _start(self, command: c.Command) -> Caller:
        transaction = self._transaction
        self.check_not_failed(command)
        self._roles.check(reads=isinstance(command, _READING))
        variables = transaction.variables
        self._new_control()
        transaction.enter()
        return Caller(
            self.analyst,
            variables.settings,
            self._control,
            transaction.started_at,
            self._database,
            self._process_id,
            variables.shown,
            via=variables.changed.get(VIA, ""),
            max_share=self.max_share,
            checks_price=self.checks_price,
            views=transaction.views,
        )

    def _zoned(self, reply: Reply) -> Reply:
        """Rows are printed in the zone in which they are fetched, though that may end with the statement."""
        if reply.result is None or reply.result.zone is self.zone:
            return reply
        return replace(reply, result=replace(reply.result, zone=self.zone))

    def _run_piece(self, piece: Piece) -> Reply:
        command = parse_command(piece)
        caller = self._start(command)
        if isinstance(command, c.QueryText):
            return _rows(queries.run(self._service, command, caller), command.explain)
        prepared = self._prepare(command, (), caller, len(piece.text))
        if prepared.parameter_oids:
            raise InvalidSql("there is no parameter $1", sqlstate="42P02")
        return self._perform(prepared, (), caller)

    def _prepare(self, command: c.Command, declared: Sequence[int], caller: Caller, size: int) -> Prepared:
        inner = command.query if isinstance(command, c.Declare | c.Copy) else command
        if isinstance(inner, c.QueryText):
            query = queries.prepare(self._service, inner, caller, declared)
            return Prepared(command, queries.merged_oids(declared, query.parameter_oids), query, size)
        self._service.check_access(self._roles.login)  # for a query, preparing it has
        inferred = configure.parameter_oids(command) if isinstance(command, c.SetConfig) else ()
        return Prepared(command, queries.merged_oids(declared, inferred), None, size)

    def _run_once(self, portal: Portal, caller: Caller) -> Reply:
        if portal.reply is not None:
            return portal.reply
        if not isinstance(portal.prepared.command, c.End | c.RollbackTo | c.Close | c.Discard):
            self.portals.check_room_for(portal)
        reply = self._perform(
            portal.prepared, portal.parameters, replace(portal.caller, control=caller.control)
        )
        portal.keep(replace(reply, result=None) if reply.copy else reply)
        return reply

    def _perform(self, prepared: Prepared, parameters: Sequence[Value], caller: Caller) -> Reply:
        command, query, transaction = prepared.command, prepared.query, self._transaction
        match command:
            case c.QueryText():
                result = queries.answer(self._service, _bound(query), parameters, caller, command.offset)
                return _rows(result, command.explain)
            case c.Copy():
                return self._copy(command, _bound(query), parameters, caller)
            case c.Execute(name):
                named = self.statements.get(name, to_execute=True)
                query = queries.target_of(self._service, command, named, caller)
                values = queries.arguments_of(self._service, command, named.parameter_oids, caller)
                result = queries.answer(self._service, query, values, caller, None)
                return _rows(result, command.explain)
            case c.Declare(name):
                if not command.hold and not self._in_script:
                    transaction.require_block("DECLARE CURSOR")
                inner = replace(prepared, command=replace(command.query, offset=None))
                cursor = Portal(inner, parameters, caller, (), command.hold, command.scroll, command.binary)
                self.portals.add(name, cursor)
                return Reply("DECLARE CURSOR")
            case c.Fetch():
                return self._fetch(command, caller)
            case c.Close(None):
                self.portals.close_where(lambda _: True)
                return Reply("CLOSE CURSOR ALL")
            case c.Close(name):
                self.portals.get(str(name), "cursor")
                self.portals.close(str(name))
                return Reply("CLOSE CURSOR")
            case c.Prepare(name):
                self.statements.add(
                    name, queries.prepare_named(self._service, command, caller), from_sql=True
                )
                return Reply("PREPARE")
            case c.Deallocate(None):
                self.statements.close_named()
                return Reply("DEALLOCATE ALL")
            case c.Deallocate(name):
                self.statements.get(str(name))
                self.statements.close(str(name))
                return Reply("DEALLOCATE")
            case c.Begin():
                nested = transaction.status is Status.OPEN
                transaction.status = Status.OPEN
                configure.assign(transaction, command.modes, self._roles, local=True)
                return _warned(command.tag, "there is already a transaction in progress", nested)
            case c.End():
                return self._end(command)
            case c.Savepoint(name):
                transaction.savepoint(name)
                return Reply("SAVEPOINT")
            case c.ReleaseSavepoint(name):
                transaction.release(name)
                return Reply("RELEASE")
            case c.RollbackTo(name):
                transaction.rollback_to(name)
                return Reply("ROLLBACK")
            case c.Set(assignments, local):
                configure.assign(transaction, assignments, self._roles, local=bool(local))
                useless = bool(local) and self.status is Status.IDLE and not self._in_script
                return _warned(command.tag, f"{local} can only be used in transaction blocks", useless)
            case c.ResetAll():
                configure.reset_all(transaction, self._roles)
                return Reply("RESET")
            case c.Show():
                return Reply("SHOW", configure.show(command, transaction.variables))
            case c.SetConfig():
                return Reply("SELECT 1", configure.set_config(command, parameters, transaction, self._roles))
            case c.CreateView():
                views.create(self._service, command, transaction, caller)
                return Reply("CREATE VIEW")
            case c.DropView():
                return Reply("DROP VIEW", notices=views.drop(command, transaction))
            case c.Discard(what):
                if what == "ALL":
                    self._discard_all()
                elif what == "TEMP":
                    transaction.views = {}
                return Reply(f"DISCARD {what}")
            case c.Unlisten():
                return Reply("UNLISTEN")
            case c.Empty():
                return Reply("")
        assert_never(command)

    def _copy(
        self, command: c.Copy, query: PreparedQuery, parameters: Sequence[Value], caller: Caller
    ) -> Reply:
        for name in command.options.force_quote or ():
            if all(column.name != name for column in query.columns):
                raise InvalidSql(f'column "{name}" does not exist', sqlstate="42703")
        result = queries.answer(self._service, query, parameters, caller, command.query.offset)
        return Reply(f"COPY {len(result.rows)}", result, result.notices, copy=command.options)

    def _fetch(self, fetch: c.Fetch, caller: Caller) -> Reply:
        cursor = self.portals.get(fetch.name, "cursor")
        columns = self._cursor_columns(cursor)
        if columns is None:
            raise InvalidSql(f'portal "{fetch.name}" has no rows to fetch', sqlstate="55000")
        cursor.check_direction(fetch)
        page = Result(columns, ())
        notices: tuple[Notice, ...] = ()
        if not cursor.stays_at_start(fetch):
            first = cursor.reply is None
            whole = self._run_once(cursor, caller)
            page, notices = cursor.page(whole.result or page, fetch), whole.notices if first else ()
        if fetch.move:
            return Reply(f"MOVE {len(page.rows)}", None, notices)
        return Reply(f"FETCH {len(page.rows)}", page, notices, binary=cursor.binary)

    def _cursor_columns(self, cursor: Portal) -> tuple[ResultColumn, ...] | None:
        # A portal that itself holds a FETCH could name itself.
        return None if isinstance(cursor.prepared.command, c.Fetch) else self.portal_columns(cursor)

    def _end(self, command: c.End) -> Reply:
        transaction = self._transaction
        status, shown = transaction.status, transaction.variables.shown
        if command.chain:
            transaction.require_block(f"{'COMMIT' if command.commit else 'ROLLBACK'} AND CHAIN")
        commits = command.commit and status is not Status.FAILED
        (transaction.commit if commits else transaction.rollback)()
        if command.chain:
            transaction.enter()
            transaction.status = Status.OPEN
            modes = tuple((name, shown[name]) for name in TRANSACTION_MODES)
            configure.assign(transaction, modes, self._roles, local=True)
        tag = "COMMIT" if commits else "ROLLBACK"
        return _warned(tag, "there is no transaction in progress", status is Status.IDLE)

    def _discard_all(self) -> None:
        if self.status is not Status.IDLE or self._in_script:
            raise InvalidSql("DISCARD ALL cannot run inside a transaction block", sqlstate="25001")
        self._roles.release()
        configure.reset_all(self._transaction, self._roles)
        self.statements.close_named()
        self.portals.close_where(lambda _: True)
        self._transaction.views = {}
        self._transaction.commit()


def _bound(query: PreparedQuery | None) -> PreparedQuery:
    if query is None:
        raise InternalError("a query was run without being prepared")
    return query


def _rows(result: Result, explain: object) -> Reply:
    return Reply("EXPLAIN" if explain else f"SELECT {len(result.rows)}", result, result.notices)


def _warned(tag: str, warning: str, applies: bool) -> Reply:
    return Reply(tag, notices=(Notice(warning, warning=True),) if applies else ())
