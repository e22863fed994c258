"""Running a run's trees on DuckDB so that its time and its memory follow smoothly from its rows.

The engine's own costs jump, and one person can decide a jump as large as everybody's work. So the run waits
until its counted rows would have taken as long at their worst. Its memory is counted from those rows too.
"""

from __future__ import annotations

import logging
import time

from adapters.base import Control, Interrupted, OutOfMemory
from adapters.duckdb.adapter import Statement
from adapters.tree import Relation
from adapters.types import Row
from gateway.barrier.timing.state import AFTER_FETCH, Work
from gateway.barrier.timing.trees import Trees
from gateway.util.waiting import sleep_until

log = logging.getLogger("gateway")

_FIRST_PAUSE, _GROWTH = 0.25, 4


class Load:
    def __init__(self, engine: Statement, trees: Trees, patience: float) -> None:
        """`patience` is the seconds for which it waits for memory that other runs may hold."""
        self._engine, self._trees, self._last_try = engine, trees, time.monotonic() + patience
        self._lag = self._busy_until = 0.0
        self.bytes = 0.0  # at its peak
        self.is_uncounted = False  # whether a tree has failed, and so left no counts
        self._used = Work()
        engine.profile()

    def run(self, tree: Relation, control: Control) -> list[Row]:
        if self.is_uncounted:
            raise Interrupted(timed_out=True)
        self.lag()
        gauged, self.is_uncounted = self._trees.to_run(tree), True
        rows = self._rows(gauged, control)
        usage = self._engine.take_usage()
        work, self.is_uncounted = self._trees.counted(tree, usage.passed, len(rows)), False
        self._used = self._used.then(work)
        self.bytes = self._used.peak
        if self.bytes > self._trees.room.memory:  # the rows may have been cut short
            raise Interrupted(timed_out=True)
        self._lag += max(0, work.seconds - usage.seconds)
        self._busy_until = time.monotonic() + len(rows) * AFTER_FETCH * self._trees.slowness
        return rows

    def lag(self) -> float:
        """The seconds that the run has yet to wait, for all its work so far."""
        self._lag, self._busy_until = self._lag + max(0, self._busy_until - time.monotonic()), 0
        return self._lag

    def _rows(self, tree: Relation, control: Control) -> list[Row]:
        pause = _FIRST_PAUSE
        while True:
            try:
                return self._engine.run(tree, control)
            except OutOfMemory:
                log.warning("DuckDB ran out of memory in a private scan; raise server.memory_limit")
            if (due := time.monotonic() + pause) > self._last_try:
                self.bytes = float("inf")
                raise Interrupted(timed_out=True)
            sleep_until(due, control)
            pause *= _GROWTH
