"""A ledger in one SQLite file, which the processes of one machine may share.

It uses the rollback journal. In WAL mode, a process that merely opens and closes the file drops its locks and
can lose later commits, and a copy of the file alone lacks the newest ones. The journal's file stays while the
ledger is open, since making and deleting it would add more than half to the time of a commit.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from accountant.errors import LedgerError, LedgerMissing
from accountant.ledger import base
from accountant.ledger.base import Row, Sql, Store

_CAUSES = {
    sqlite3.SQLITE_BUSY: "the ledger is locked by another process",
    sqlite3.SQLITE_FULL: "the ledger cannot be written: its disk is full",
    sqlite3.SQLITE_IOERR: "the ledger cannot be read or written: its disk is full or failing",
    sqlite3.SQLITE_READONLY: "the ledger cannot be written: its file or folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "the ledger cannot be opened: check the permissions of its file and folder",
    sqlite3.SQLITE_NOTADB: "the ledger is corrupt, or the file is not a ledger",
}
_MOST_TOGETHER = 32  # transactions in one commit; other processes wait for all of them
_PATIENCE_SECONDS = 0.1  # for a thread that was waiting to join a commit, and may have given up
_JOURNAL_BYTES = 1 << 20
_MOST_COMPACTED = 100_000_000  # bytes in use; rewriting them locks everybody out


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class SqliteStore(Store):
    def __init__(self, path: str, *, create: bool) -> None:
        self.label = os.path.abspath(path)
        self.types = {"row_number": "INTEGER", "bytes": "BLOB", "key": "TEXT"}
        if create:
            _create_private(self.label)
        # With a connection of its own, a read waits for one commit and not for a queue of them.
        self._reader = _Reader(self.label)
        self._writer = _Writer(self.label)

    def read(self) -> AbstractContextManager[Sql]:
        return self._reader.transaction()

    def write(self) -> AbstractContextManager[Sql]:
        return self._writer.transaction()

    def has_ledger(self, sql: Sql) -> bool:
        tables = {name for (name,) in sql.run("SELECT name FROM sqlite_master")}
        if tables and "ledger_meta" not in tables:
            raise LedgerError("the file is a database, but not a ledger", detail=self.label)
        return bool(tables)

    def confirm(self) -> None:
        """Do nothing, since SQLite lets nothing be read before it is on the disk."""

    def compact(self) -> None:
        with suppress(LedgerError):  # the free pages are used again in any case
            self._reader.vacuum()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


def _create_private(path: str) -> None:
    try:
        if not os.path.exists(path):  # opening and closing a live file would drop this process's locks
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        elif os.path.isfile(path) and os.path.getsize(path) == 0:
            os.chmod(path, 0o600)
    except OSError as error:
        raise LedgerError("the ledger cannot be created", detail=f"{path}: {error.strerror}") from error


class _Connection:
    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.Condition(threading.Lock())
        self._database: sqlite3.Connection | None = None
        self._file = (0, 0)
        self._is_limited = False  # whether the journal's usual size limit is set
        self._progress = 0.0  # when the waiting began, or a transaction last got through

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Row]:
        # SQLite's own waiting backs off to 100 ms, so that a busy process starves the others.
        while True:
            try:
                return self._open().execute(statement, parameters).fetchall()
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - self._progress
                if _code(error) != sqlite3.SQLITE_BUSY or waited > base.WAIT_SECONDS:
                    raise
                time.sleep(0.0003 if waited < 1 else 0.003)

    def run_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._open().executemany(statement, rows)

    def shred(self) -> None:
        self.run("PRAGMA journal_size_limit = 0")  # the journal keeps the old pages
        self._is_limited = False

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _failure(self, error: sqlite3.Error) -> LedgerError:
        self._disconnect()
        return LedgerError(
            _CAUSES.get(_code(error), "the ledger is corrupt"), detail=f"{self._path}: {error}"
        )

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            raise LedgerError("the transaction has ended")
        return self._database

    def _connect(self) -> sqlite3.Connection:
        """The connection to whatever file has the path now, never to one that was deleted or moved."""
        try:
            status = os.stat(self._path)
        except (FileNotFoundError, NotADirectoryError) as error:
            self._disconnect()
            raise LedgerMissing("the ledger's file is missing", detail=self._path) from error
        except OSError as error:
            raise LedgerError(_CAUSES[sqlite3.SQLITE_CANTOPEN], detail=str(error)) from error
        if self._database is None or self._file != (status.st_dev, status.st_ino):
            self._disconnect()
            self._file = (status.st_dev, status.st_ino)
            self._database = sqlite3.connect(
                f"{Path(self._path).as_uri()}?mode=rw",
                uri=True,
                timeout=0,
                isolation_level=None,
                check_same_thread=False,
            )
            if self.run("PRAGMA journal_mode") == [("wal",)]:  # some other tool has switched the file to it
                self.run("PRAGMA journal_mode = DELETE")
            self.run("PRAGMA synchronous = EXTRA")
            self.run("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
        return self._database

    def _let_go_if_switched(self) -> None:
        """Disconnect if the file is in WAL mode, where our idle lock would keep others from undoing that."""
        if os.access(f"{self._path}-wal", os.F_OK):
            self._disconnect()

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None


class _Reader(_Connection):
    def vacuum(self) -> None:
        with self._lock:
            self._progress = time.monotonic()
            try:
                self._connect()
                pages, free, size = (
                    self.run(f"PRAGMA {name}")[0][0] for name in ("page_count", "freelist_count", "page_size")
                )
                if (pages - free) * size <= _MOST_COMPACTED:
                    self.run("VACUUM")
            except sqlite3.Error as error:
                raise self._failure(error) from error

    @contextmanager
    def transaction(self) -> Iterator[Sql]:
        asked = time.monotonic()
        with self._lock:
            self._progress = max(self._progress, asked)
            try:
                database = self._connect()
                self.run("BEGIN")
                try:
                    yield self
                    self._progress = time.monotonic()
                finally:
                    database.rollback()
                    self._let_go_if_switched()
            except sqlite3.Error as error:
                raise self._failure(error) from error


@dataclass
class _Commit:
    members: int = 0
    ended: bool = False
    error: LedgerError | None = None


class _Writer(_Connection):
    """Threads that write at the same time share one commit. None of them returns before it is durable."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._commit = _Commit(ended=True)
        self._waiting: set[int] = set()

    @contextmanager
    def transaction(self) -> Iterator[Sql]:
        asked, thread = time.monotonic(), threading.get_ident()
        self._waiting.add(thread)
        try:
            self._lock.acquire()
        finally:
            self._waiting.discard(thread)
        try:
            self._progress = max(self._progress, asked)
            commit = self._join()
            try:
                yield self
            except sqlite3.Error as error:  # SQLite may have rolled back the others too
                self._end(commit, self._failure(error))
            except BaseException as error:
                self._finish(commit, undo=True)
                if commit.error is None or not isinstance(error, Exception):
                    raise  # otherwise it may rest on writes that were lost
            else:
                self._finish(commit, undo=False)
        finally:
            self._lock.release()
        if commit.error is not None:
            raise LedgerError(str(commit.error), detail=commit.error.detail)

    def close(self) -> None:
        with self._lock:
            self._lock.wait_for(lambda: self._commit.ended)
            if self._database is not None:
                with suppress(sqlite3.Error, LedgerError):  # the journal is in use, or the ledger has gone
                    self._connect().execute("PRAGMA journal_mode = DELETE")
            self._disconnect()

    def _join(self) -> _Commit:
        try:
            if self._commit.ended:
                known = self._database
                if self._connect() is not known:
                    self.run("PRAGMA journal_mode = PERSIST")
                    self.run("PRAGMA secure_delete = ON")  # free pages would keep secret balances
                    self._is_limited = False
                if not self._is_limited:
                    self.run(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
                    self._is_limited = True
                self.run("BEGIN IMMEDIATE")
                self._commit = _Commit()
            elif self._open().in_transaction:
                self.run("SAVEPOINT member")
            else:
                raise sqlite3.OperationalError("the transaction was rolled back")
        except sqlite3.Error as error:
            failure = self._failure(error)
            self._end(self._commit, failure)
            raise failure from error
        self._commit.members += 1
        return self._commit

    def _finish(self, commit: _Commit, *, undo: bool) -> None:
        """End this thread's transaction: wait for another thread to commit it, or commit it."""
        self._progress = time.monotonic()
        try:
            if undo and commit.members == 1:
                self._open().rollback()
                self._end(commit, None)
            elif undo:
                self.run("ROLLBACK TO member")
            if not commit.ended and self._waiting and commit.members < _MOST_TOGETHER:
                self._lock.wait_for(lambda: commit.ended, _PATIENCE_SECONDS)
            if not commit.ended:
                self.run("COMMIT")
                self._end(commit, self._if_replaced())
        except sqlite3.Error as error:
            self._end(commit, self._failure(error))
        finally:
            if not commit.ended:  # interrupted
                self._disconnect()
                self._end(commit, LedgerError("a write to the ledger was interrupted"))

    def _if_replaced(self) -> LedgerError | None:
        with suppress(OSError):
            if ((status := os.stat(self._path)).st_dev, status.st_ino) == self._file:
                return None
        return LedgerError("the ledger was replaced or rolled back while in use", detail=self._path)

    def _end(self, commit: _Commit, error: LedgerError | None) -> None:
        if not commit.ended:
            commit.ended, commit.error = True, error
            self._let_go_if_switched()
            self._lock.notify_all()
