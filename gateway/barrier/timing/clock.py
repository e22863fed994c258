"""Private runs whose end shows only through one noisy time.

A run is made on a thread of its own, and nothing of it is stored or given out until its delay is over. The
statement's thread waits in the same way from the first scan to the end of the delay, so a cancel or a
time-out ends it alike at any point. What the run had drawn by then is dropped.

A run is out of memory if its counted bytes and a random ballast exceed the engine's memory. The ballast is
never negative, so that holds whenever the engine really runs out, and both cases end in the same time-out.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Self, TypeVar

from adapters import build
from adapters.base import Adapter, Control, Interrupted, Reader
from adapters.duckdb.adapter import DuckDBAdapter
from adapters.duckdb.speed import slowness
from adapters.tree import Relation
from adapters.types import Row
from gateway.barrier.meter import Unpaid
from gateway.barrier.reader import depth_of
from gateway.barrier.timing.delay import Delay
from gateway.barrier.timing.load import Load
from gateway.barrier.timing.trees import Bound, Trees
from gateway.errors import TooLarge
from gateway.policy import Policy
from gateway.policy.schema import Schema
from gateway.util.figures import figure, megabytes
from gateway.util.progress import carried
from gateway.util.waiting import sleep_until, wait_for

log = logging.getLogger("gateway")

T = TypeVar("T")

_HEADROOM = 100  # steps, for what a measurement and its gauges put on top of the rows
_MOST_SHARE = 0.01  # of the engine's memory that one person may add, at any price
_PAST_FORECAST = 2  # times that, once it is charged: the free refusal rests on a forecast of the trees


@dataclass
class _Run:
    pay: Callable[[], Delay | None]  # called before its first scan
    held: ExitStack = field(default_factory=ExitStack)
    engine: Reader | Load | None = None
    delay: Delay | None = None
    added: Bound = field(default_factory=Bound)  # by one person, so far
    kept: set[int] = field(default_factory=set)


class Clock:
    """One statement's engine. It reads private rows only within `timed`."""

    def __init__(
        self, adapter: Adapter, schema: Schema, policy: Policy, control: Control, *, waits: bool
    ) -> None:
        """One that never `waits` is for the owner, who has the rows anyway."""
        self._adapter, self._control, self.waits, self._open = adapter, control, waits, ExitStack()
        self._pad_seconds, self._time_limit = policy.server.pad_seconds, policy.server.statement_seconds
        self._engine = self._open.enter_context(adapter.snapshot(control))
        room = adapter.room if isinstance(adapter, DuckDBAdapter) else None
        self.trees = Trees(schema, lambda tree: self._engine.run(tree, control), slowness(), room)
        self._is_live = room is None
        self._run: _Run | None = None
        self._worker: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        def close() -> None:
            if self._worker:
                self._worker.join()
            self._open.close()

        if self._run is None:
            close()
        else:  # waiting for a run that was dropped would tell whether it was still scanning
            threading.Thread(target=close, name="dropped run", daemon=True).start()

    def check(self, tree: Relation) -> None:
        rows = self.trees.to_run(tree)
        for _ in range(_HEADROOM if depth_of(rows) > _HEADROOM else 0):
            rows = build.keep(rows, rows.columns)
        self._engine.check(rows)

    def run(self, tree: Relation, control: Control) -> list[Row]:
        if (run := self._run) is None:
            raise Unpaid("private data would be read outside a timed run")
        bound = self.trees.bound(tree, run.kept)
        if self.waits:
            self.check_memory(bound, _PAST_FORECAST)
        if run.engine is None:
            run.delay = run.pay()
            # A snapshot's tables are dropped before the delay. A live source keeps its transaction.
            run.engine = self._engine
            if isinstance(self._adapter, DuckDBAdapter):
                engine = run.held.enter_context(self._adapter.snapshot(control))
                run.engine = Load(engine, self.trees, self._time_limit if self.waits else 0)
        run.added = run.added.then(bound)
        return run.engine.run(tree if isinstance(run.engine, Load) else self.trees.to_run(tree), control)

    def check_memory(self, bound: Bound, slack: float = 1) -> None:
        most = _MOST_SHARE * self.trees.room.memory
        if not (bound.work.peak <= slack * most and math.isfinite(bound.work.seconds)):
            raise TooLarge(
                f"one person's rows could take more than {megabytes(most)} of memory"
                + (f", since {bound.multiplier} multiplies them" if bound.multiplier else ""),
                hint="Join on a key, or aggregate each person's rows before the join. "
                * bool(bound.multiplier)
                + "The owner can state a lower max_rows, or raise server.memory_limit.",
                position=bound.position,
            )

    def scales(self, delay: Delay, added: Bound) -> tuple[float, float]:
        """The seconds of the wait, and the bytes of the ballast, for each one that the delay draws."""
        work = added.work
        if self._is_live:
            return work.seconds, 0
        for_time, for_memory = delay.parts(work.peak / max(1, self.trees.room.memory - added.fixed))
        return work.seconds / for_time, work.peak / for_memory

    def timed(self, work: Callable[[], T], pay: Callable[[], Delay | None]) -> Future[T]:
        """How the work ended, once its delay has. If this raises, the clock is of no more use."""
        if self._run is not None:
            raise Unpaid("a run would begin within another")
        run = self._run = _Run(pay)
        ending, changed, start = Future[T](), threading.Condition(), time.monotonic()
        due: list[tuple[float, str]] = []

        def finish() -> None:
            try:
                with run.held:
                    value = work()
                ending.set_result(value)
            except BaseException as error:
                ending.set_exception(error)
                if self.waits and _is_uncounted(run) and not isinstance(error, Interrupted):
                    log.error("a statement will time out, since its scan failed: %s", error)
            seconds, failure = self._lasting(run, time.monotonic() - start)
            with changed:
                due.append((start + seconds, failure))
                changed.notify()

        self._worker = threading.Thread(target=carried(finish), name="private run", daemon=True)
        self._worker.start()
        wait_for(changed, lambda: bool(due), self._control)
        ((end, failure),) = due
        sleep_until(end, self._control)
        self._control.check()  # a cancel ends the scan too, so a short delay may be over by now
        if failure:
            raise Interrupted(timed_out=True) if self.waits else TooLarge(failure)
        self._run = None
        return ending

    def _lasting(self, run: _Run, seconds: float) -> tuple[float, str]:
        """For a run whose work took so long: how long it lasts, and for the owner why it fails, if so."""
        lag, used = (run.engine.lag(), run.engine.bytes) if isinstance(run.engine, Load) else (0, 0)
        delay, memory, limit = run.delay, self.trees.room.memory, self._time_limit
        wait, ballast = self.scales(delay, run.added) if delay else (0, 0)
        most = used + (ballast * delay.longest if delay else 0)
        needed = f"up to {megabytes(most)}" if math.isfinite(most) else "more"
        shortage = f"the scan needs {needed}, and server.memory_limit gives it {megabytes(memory)}"
        longest = seconds + lag + (wait * delay.longest if delay else 0)
        slow = (
            f"the scan counts as {figure(seconds + lag)} s, and up to {figure(longest)} s with its delay, "
            f"but server.statement_seconds is {limit:g}"
        )
        if not (delay and self.waits):
            return seconds, shortage if most > memory else slow * (longest > max(seconds, limit))
        if used > memory or (ballast and used + ballast * delay.drawn_for_memory() > memory):
            log.warning("a statement will time out for lack of memory: %s", shortage)
            return _rounded_up(seconds, limit), shortage
        if _is_uncounted(run):  # its real time would show
            return _rounded_up(seconds, limit), "the scan failed"
        seconds += lag + wait * delay.drawn()
        if seconds > limit:
            log.warning("a statement will time out: %s", slow)
        # Only now: a padded scan's time would jump.
        return _rounded_up(seconds, self._pad_seconds) if self._pad_seconds else seconds, ""


def _is_uncounted(run: _Run) -> bool:
    return isinstance(run.engine, Load) and run.engine.is_uncounted


def _rounded_up(seconds: float, step: float) -> float:
    return math.ceil(seconds / step) * step
