"""Stopping queries that are cancelled or out of time."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from adapters.base import Control, EngineError

_PERIOD_SECONDS = 0.02


class Watchdog:
    """Hands out cursors, and watches them from one thread.

    DuckDB forgets an interrupt that arrives before its query has begun, so it is sent again and again.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._changed = threading.Condition()
        self._running: dict[duckdb.DuckDBPyConnection, Control] = {}
        self._thread = threading.Thread(target=self._watch, name="duckdb-watchdog", daemon=True)
        self.closed = False
        self._thread.start()

    @contextmanager
    def cursor(self, control: Control) -> Iterator[duckdb.DuckDBPyConnection]:
        """A cursor for one query. Threads that share one get each other's rows."""
        with self._changed:
            if self.closed:
                raise EngineError("the source is closed")
            cursor = self._connection.cursor()
            self._running[cursor] = control
            if len(self._running) == 1:
                self._changed.notify()
        try:
            yield cursor
        finally:
            with self._changed:
                del self._running[cursor]
            cursor.close()

    def close(self) -> None:
        """Stop every query, and wait for them to end."""
        with self._changed:
            self.closed = True
            self._changed.notify()
        self._thread.join()

    def _watch(self) -> None:
        with self._changed:
            while self._running or not self.closed:
                self._changed.wait(_PERIOD_SECONDS if self._running else None)
                for cursor, control in self._running.items():
                    if self.closed or control.cancelled or control.seconds_left() == 0:
                        cursor.interrupt()
