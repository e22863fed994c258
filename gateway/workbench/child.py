"""The workbench process. It is told where the public tables are, and nothing else about the source."""

from __future__ import annotations

import json
import os
import pickle
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

import duckdb

from gateway.errors import Forbidden, GatewayError, TooLarge
from gateway.util.packed import BATCH_BYTES, BATCH_VALUES, pickled
from gateway.workbench.protocol import MEGABYTE, FrameKind, Limits, PipeFrame, Sender, receive

_FIRST_ROWS = 128  # their size tells how many to fetch next
_LONG_STATEMENT = 100_000  # characters
_CONCURRENT_STATEMENTS = 128
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_LOCK_DOWN = (
    "SET GLOBAL enable_external_access = false",
    "SET GLOBAL disabled_filesystems = 'LocalFileSystem'",
    "SET GLOBAL lock_configuration = true",
)
_SQLSTATES: dict[type[Exception], str] = {
    duckdb.ConversionException: "22P02",
    duckdb.OutOfRangeException: "22003",
    duckdb.InvalidInputException: "22023",
    duckdb.PermissionException: "42501",
    duckdb.TransactionException: "42501",
    duckdb.InterruptException: "57014",
    duckdb.InternalException: "XX000",
}


def _open(tables: Mapping[str, str], settings: Sequence[str], limits: Limits) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=_CONFIG | {"memory_limit": f"{limits.public_bytes}B"})
    for setting in settings:
        database.execute(setting)
    for name, path in tables.items():
        table, file = name.replace('"', '""'), path.replace("'", "''")
        try:
            database.execute(
                f"CREATE TABLE \"{table}\" AS FROM read_parquet('{file}', hive_partitioning = false)"
            )
        except duckdb.Error as error:
            if isinstance(error, duckdb.OutOfMemoryException) or "failed to allocate" in str(error):
                raise TooLarge(
                    f'public table "{name}" does not fit: public tables may take '
                    f"{limits.public_bytes // MEGABYTE:,} MB of memory in all. List fewer of its columns"
                ) from None
            raise GatewayError(f'cannot copy public table "{name}": {_first_line(error)}') from None
    [(held,)] = database.execute("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchall()
    database.execute(f"SET GLOBAL memory_limit = '{held + limits.working_bytes}B'")
    _cap_process_memory(2 * (held + limits.working_bytes) + 2048 * MEGABYTE)
    for setting in _LOCK_DOWN:
        database.execute(setting)
    return database


def _cap_process_memory(size: int) -> None:
    """Have the system cap our memory, since DuckDB's own limit leaves out strings and lists in flight."""
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # the limit that we inherited is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def _first_line(error: BaseException) -> str:
    """An error's first line. Later ones quote generated SQL and suggest the names of other tables."""
    return str(error).partition("\n")[0].split(" Error: ", 1)[-1][:300]


def _failure(job: int, error: Exception) -> PipeFrame:
    if isinstance(error, GatewayError):
        reply = error.sqlstate, error.message
    elif isinstance(error, duckdb.OutOfMemoryException | MemoryError):
        reply = TooLarge.sqlstate, "the statement needs more memory than the gateway allows"
    elif "More than one row returned by a subquery" in str(error)[:100]:
        reply = "21000", "more than one row returned by a subquery used as an expression"
    else:
        reply = _SQLSTATES.get(type(error), "0A000"), _first_line(error)
    return PipeFrame(FrameKind.FAILED, job, json.dumps(reply).encode())


class _Server:
    def __init__(self, database: duckdb.DuckDBPyConnection, sender: Sender, limits: Limits) -> None:
        self._database = database
        self._sender = sender
        self._limits = limits
        self._pool = ThreadPoolExecutor(_CONCURRENT_STATEMENTS)
        self._cursors: dict[int, duckdb.DuckDBPyConnection] = {}

    def accept(self, frame: PipeFrame) -> None:
        if frame.kind is FrameKind.CANCEL:
            threading.Thread(target=self._stop, args=(frame.job,), daemon=True).start()
        else:
            self._cursors[frame.job] = self._database.cursor()  # a new one keeps no earlier state
            self._pool.submit(self._answer, frame)

    def _stop(self, job: int) -> None:
        # Repeated, because an interrupt is lost if it comes before the query starts.
        while (cursor := self._cursors.get(job)) is not None:
            with suppress(duckdb.Error):
                cursor.interrupt()
            time.sleep(0.01)

    def _answer(self, frame: PipeFrame) -> None:
        cursor = self._cursors[frame.job]
        try:
            self._execute(cursor, frame)
        except duckdb.FatalException:
            os._exit(1)
        except Exception as error:
            self._sender.send(_failure(frame.job, error))
        finally:
            del self._cursors[frame.job]
            cursor.close()

    def _execute(self, cursor: duckdb.DuckDBPyConnection, frame: PipeFrame) -> None:
        text, _, arrays = frame.body.partition(b"\0")
        sql, parameters = text.decode(), None
        for name, columns in pickle.loads(arrays).items() if arrays else ():
            cursor.register(name, columns)  # for this cursor alone
        if len(sql) > _LONG_STATEMENT:
            # extract_statements keeps every other thread waiting while it parses. query() does not, and
            # it too takes only a single SELECT.
            sql, parameters = "FROM query(?)", [sql]
        statements = cursor.extract_statements(sql)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise Forbidden("only a single SELECT can be run")
        cursor.execute("BEGIN TRANSACTION READ ONLY")
        if frame.kind is FrameKind.CHECK:
            cursor.execute(f"EXPLAIN {sql}", parameters)
            self._sender.send(PipeFrame(FrameKind.DONE, frame.job, pickle.dumps([])))
        else:
            self._send_rows(cursor.execute(statements[0], parameters), frame.job)

    def _send_rows(self, cursor: duckdb.DuckDBPyConnection, job: int) -> None:
        most = 1 + BATCH_VALUES // len(cursor.description)
        count, size, wanted, last = 0, 0, min(most, _FIRST_ROWS), False
        while not last:
            rows = cursor.fetchmany(wanted)
            count, last, before = count + len(rows), len(rows) < wanted, size
            if count > self._limits.rows:
                raise TooLarge(f"the result has more than {self._limits.rows:,} rows")
            left = len(rows)
            for sent, body in pickled(rows):
                size, left = size + len(body), left - sent
                if size > self._limits.result_bytes:
                    raise TooLarge(f"the result is larger than {self._limits.result_bytes // MEGABYTE:,} MB")
                kind = FrameKind.DONE if last and not left else FrameKind.ROWS
                self._sender.send(PipeFrame(kind, job, body))
            wanted = min(most, 1 + wanted * BATCH_BYTES * 3 // (4 * (size - before)))


def main() -> NoReturn:
    # Frames get a private copy of standard output, so that nothing a library prints can corrupt them.
    sender = Sender(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    # Where they are installed, DuckDB would import them at the first array, which takes a second.
    sys.modules.update(pandas=None, pyarrow=None)  # type: ignore[call-overload]
    try:
        if start := receive(sys.stdin.buffer, sys.maxsize):
            options = json.loads(start.body)
            limits = Limits(**options["limits"])
            try:
                server = _Server(_open(options["tables"], options["settings"], limits), sender, limits)
            except Exception as error:
                sender.send(_failure(start.job, error))
                raise
            sender.send(PipeFrame(FrameKind.DONE, start.job))
            while frame := receive(sys.stdin.buffer, limits.statement_bytes):
                server.accept(frame)
    finally:
        os._exit(0)  # the pipe closes when the gateway ends, however it ends; wait for no statement


if __name__ == "__main__":
    main()
