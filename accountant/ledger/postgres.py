"""A ledger in PostgreSQL, which gateways on several machines may share."""

from __future__ import annotations

import re
import selectors
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from accountant.errors import LedgerError
from accountant.ledger import base
from accountant.ledger.base import Row, Sql, Store

_UNREACHABLE = "the ledger's database cannot be reached"
_SILENT = "the ledger's database, or its standby, does not answer"
_UNCONFIRMED = "the ledger's database could not confirm that a write is safe"
_PATIENCE_SECONDS = 3.0  # for a silent server, beyond the time after which it gives up on a lock itself
_MIGRATION_SECONDS = 3600.0
_CAUSES = {  # by the start of the SQLSTATE
    "55P03": "the ledger is locked by another process",
    "53100": "the ledger cannot be written: its disk is full",
    "25006": "the ledger cannot be written: its database is read-only",
    "42501": "the ledger's database denies this role the access that it needs",
    "42": "the ledger is corrupt: a table or a column is missing",
    "23": "the ledger is corrupt",
    "XX": "the ledger is corrupt",
}
_WRITE_LOCK = int.from_bytes(b"ledger")  # an advisory lock, which readers do not wait for
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
# Each commit waits for the disk, and for that of a synchronous standby, whatever the role's default is.
_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    "SET LOCAL client_min_messages = warning;"
    "SELECT set_config('synchronous_commit', 'on', true)"
    " WHERE current_setting('synchronous_commit') <> 'remote_apply';"
)
_LOCK = f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
_NETWORK = {  # so that a silent network fails a query instead of hanging it; the URL may say otherwise
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "2",
    "tcp_user_timeout": "15000",
    "application_name": "gateway ledger",
}


class PostgresStore(Store):
    def __init__(self, url: str) -> None:
        settings = _parse(url)
        port = f":{settings['port']}" if "port" in settings else ""
        self.label = f"postgresql://{settings.get('host', '')}{port}/{settings.get('dbname', '')}"
        self.types = {"row_number": "BIGINT", "bytes": "BYTEA", "key": 'TEXT COLLATE "C"'}
        if "," in settings.get("host", ""):  # a standby takes no writes, and its reads can lag
            settings.setdefault("target_session_attrs", "primary")
        # Set in each transaction, since a pooler in between keeps no session's settings.
        limits = (
            f"SET LOCAL lock_timeout = {round(base.WAIT_SECONDS * 1000)};"
            "SET LOCAL idle_in_transaction_session_timeout = '60s';"  # frees a vanished machine's lock
        )
        self._reader = _Connection(settings, self.label, _READ + limits)
        self._writer = _Connection(settings, self.label, _WRITE + limits + _LOCK)

    def read(self) -> AbstractContextManager[Sql]:
        return self._reader.transaction()

    def write(self) -> AbstractContextManager[Sql]:
        return self._writer.transaction()

    def has_ledger(self, sql: Sql) -> bool:
        # Not to_regclass: its cache can miss a table that was made while this transaction waited.
        return bool(
            sql.run(
                "SELECT 1 FROM pg_tables"
                " WHERE tablename = 'ledger_meta' AND schemaname = ANY(current_schemas(false))"
            )
        )

    def migrate(self, sql: Sql) -> None:
        with self._writer.patient(_MIGRATION_SECONDS):  # a large table takes long to index
            super().migrate(sql)

    def confirm(self) -> None:
        """Make one more commit, and wait for the synchronous standby to confirm it.

        A commit whose wait for the standby was cut short can be read, though a failover would lose it. The
        standby gets commits in order, so a later one that it confirms vouches for all before it.
        """
        with self.read() as sql:
            [(standbys,)] = sql.run("SELECT current_setting('synchronous_standby_names')")
        if standbys:
            with self.write() as sql:
                sql.run("UPDATE ledger_meta SET value = value WHERE name = 'format'")

    def compact(self) -> None:
        """Do nothing, since autovacuum frees the room."""

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


def _parse(url: str) -> dict[str, str]:
    """The URL's settings. No error quotes it, and a stray @ or / cannot move a password into the host."""
    malformed = LedgerError(
        "the ledger's URL is malformed; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
        " with any @ / ? or % inside a part percent-encoded"
    )
    if not re.fullmatch(r"\w+://([^@/?]*@)?[^@]*", url):
        raise malformed
    try:
        settings = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):
        raise malformed from None
    if not re.fullmatch(r"[\d,]*", settings.get("port", "")):
        raise malformed
    return settings


class _Failed(psycopg.OperationalError):
    """A failure that the server does not report as one. Its arguments are the message and the detail."""


class _Database(psycopg.Connection[Row]):
    """A connection that gives up on a silent server.

    A frozen server enforces no time-out of its own, and its kernel still answers TCP's keepalives.
    """

    seconds: float

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._unless_silent(gen), *arguments, **options)

    def _unless_silent(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard, ready = time.monotonic(), None
        while True:
            try:
                wanted = steps.send(ready)
            except StopIteration as end:
                return end.value
            ready = yield wanted  # psycopg 3.2 also says "ready" when its own short wait runs out
            if time.monotonic() - heard < 1:
                continue
            with selectors.DefaultSelector() as selector:
                selector.register(self.fileno(), wanted)
                has_spoken = selector.select(0)
            if has_spoken:
                heard = time.monotonic()
            elif time.monotonic() - heard > self.seconds:
                self.pgconn.finish()  # a cancel would make a waiting commit visible without its standby
                raise _Failed(_SILENT, f"no reply in {self.seconds:g} seconds")


class _Connection:
    def __init__(self, settings: dict[str, str], label: str, begin: str) -> None:
        self._conninfo = make_conninfo("", **(_NETWORK | settings | {"client_encoding": "UTF8"}))
        self._label = label
        self._begin = begin
        self._lock = threading.Lock()
        self._database: _Database | None = None
        self._warnings: list[str] = []
        self._failure = (0.0, "", "")  # when, the message, the detail

    @contextmanager
    def transaction(self) -> Iterator[Sql]:
        asked = time.monotonic()
        with self._lock:
            failed, message, detail = self._failure
            if failed > asked:  # share the failure that we queued behind, instead of timing out in turn
                raise LedgerError(message, detail=detail)
            try:
                database = self._start()
                try:
                    yield self
                    self._warnings.clear()
                    database.commit()
                    if self._warnings:  # such as that it was cancelled, and may not be replicated
                        raise _Failed(_UNCONFIRMED, self._warnings[0])
                finally:
                    if not database.closed:
                        database.rollback()
            except psycopg.Error as error:
                self._disconnect()
                state = error.sqlstate or ""
                message = next((why for code, why in _CAUSES.items() if state.startswith(code)), _UNREACHABLE)
                message, cause = error.args if isinstance(error, _Failed) else (message, error)
                detail = f"{self._label}: {cause}".splitlines()[0]
                self._failure = (time.monotonic(), message, detail)
                raise LedgerError(message, detail=detail) from None

    @contextmanager
    def patient(self, seconds: float) -> Iterator[None]:
        """Within a transaction, wait up to this long for each reply from the server."""
        database = self._open()
        usual, database.seconds = database.seconds, seconds
        try:
            yield
        finally:
            database.seconds = usual

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Row]:
        cursor = self._open().execute(statement.replace("?", "%s"), parameters, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def run_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._open().cursor().executemany(statement.replace("?", "%s"), rows)

    def shred(self) -> None:
        """Do nothing: old rows stay in the server's files until their room is used again."""

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _open(self) -> _Database:
        if self._database is None:
            raise LedgerError("the transaction has ended")
        return self._database

    def _start(self) -> _Database:
        """Begin a transaction, on a new connection if the old one died while it was idle."""
        if self._database is not None:
            try:
                self._database.execute(self._begin, prepare=False)
                return self._database
            except psycopg.Error as error:
                if isinstance(error, _Failed) or not self._database.closed:
                    raise
        # Statements are planned each time: a plan cached while the tables were small would scan them.
        self._database = _Database.connect(self._conninfo, autocommit=True, prepare_threshold=None)
        self._database.seconds = base.WAIT_SECONDS + _PATIENCE_SECONDS
        self._database.add_notice_handler(self._noticed)
        self._database.execute(self._begin)
        return self._database

    def _noticed(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self._warnings.append(notice.message_primary or "a warning")

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None
