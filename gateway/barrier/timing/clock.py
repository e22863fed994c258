"""Private runs whose end shows only through one noisy time.

A run is made on a thread of its own, and nothing of it is stored or given out until its delay is over. The
statement's thread waits in the same way from the first scan to the end of the delay, so a cancel or a
time-out ends it alike at any point. What the run had drawn by then is dropped.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Self, TypeVar

from adapters.base import Adapter, Control, Reader
from adapters.duckdb.speed import slowness
from adapters.tree import Relation
from adapters.types import Row
from gateway.barrier.meter import Unpaid
from gateway.barrier.timing.delay import Delay
from gateway.barrier.timing.trees import Bound, Trees
from gateway.errors import TooLarge
from gateway.policy import Policy
from gateway.policy.fields import bytes_of
from gateway.policy.schema import Schema
from gateway.util.progress import carried
from gateway.util.waiting import wait_for

T = TypeVar("T")

_MOST_BYTES = 32_000_000  # that one person may add to the engine's memory, and a hundredth of its limit
_PAST_FORECAST = 2  # times that, once it is charged: the free refusal rests on a forecast of the trees


@dataclass
class _Run:
    pay: Callable[[], Delay | None]  # called before its first scan
    held: ExitStack = field(default_factory=ExitStack)
    engine: Reader | None = None
    delay: Delay | None = None
    seconds: float = 0  # that one person can have added so far
    kept: set[int] = field(default_factory=set)


class Clock:
    """One statement's engine. It reads private rows only within `timed`."""

    def __init__(
        self, adapter: Adapter, schema: Schema, policy: Policy, control: Control, *, waits: bool
    ) -> None:
        """One that never `waits` is for the owner, who has the rows anyway."""
        self._adapter, self._control, self.waits, self._open = adapter, control, waits, ExitStack()
        self._pad_seconds, self._is_live = policy.server.pad_seconds, policy.source_url is not None
        limit = policy.server.memory_limit
        self.most_bytes = min(_MOST_BYTES, bytes_of(limit) // 100) if limit else _MOST_BYTES
        self._engine = self._open.enter_context(adapter.snapshot(control))
        self.trees = Trees(
            schema, lambda tree: self._engine.run(tree, control), slowness(), is_live=self._is_live
        )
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
        self._engine.check(self.trees.to_run(tree))

    def run(self, tree: Relation, control: Control) -> list[Row]:
        if (run := self._run) is None:
            raise Unpaid("private data would be read outside a timed run")
        bound = self.trees.bound(tree, run.kept)
        if self.waits:
            self.check_memory(bound, _PAST_FORECAST)
        if run.engine is None:
            run.delay = run.pay()
            # A snapshot's tables are dropped before the delay. A live source keeps its transaction.
            run.engine = (
                self._engine if self._is_live else run.held.enter_context(self._adapter.snapshot(control))
            )
        run.seconds += bound.work.seconds
        return run.engine.run(self.trees.to_run(tree), control)

    def check_memory(self, bound: Bound, slack: float = 1) -> None:
        if not (bound.work.bytes <= slack * self.most_bytes and math.isfinite(bound.work.seconds)):
            raise TooLarge(
                f"one person's rows could take more than {self.most_bytes / 1e6:.3g} MB of memory"
                + (f", since {bound.multiplier} multiplies them" if bound.multiplier else ""),
                hint="Join on a key, aggregate each person's rows before the join, or make shorter texts.",
                position=bound.position,
            )

    def timed(self, work: Callable[[], T], pay: Callable[[], Delay | None]) -> Future[T]:
        """How the work ended, once its delay has. If this raises, the clock is of no more use."""
        if self._run is not None:
            raise Unpaid("a run would begin within another")
        run = self._run = _Run(pay)
        ending, changed, start, due = Future[T](), threading.Condition(), time.monotonic(), list[float]()

        def finish() -> None:
            try:
                with run.held:
                    value = work()
                ending.set_result(value)
            except BaseException as error:
                ending.set_exception(error)
            wait = run.seconds * run.delay.drawn() if run.delay and self.waits else 0
            seconds = time.monotonic() - start + wait
            if run.delay and (step := self._pad_seconds):  # only now: a padded scan's time would jump
                seconds = math.ceil(seconds / step) * step
            with changed:
                due.append(start + seconds)
                changed.notify()

        self._worker = threading.Thread(target=carried(finish), name="private run", daemon=True)
        self._worker.start()
        wait_for(changed, lambda: bool(due), self._control)
        stopped = threading.Event()
        with self._control.stoppable(stopped.set):
            while (left := due[0] - time.monotonic()) > 0:
                stopped.wait(min(left, 3600, self._control.seconds_left() or left))
                self._control.check()
        self._control.check()  # a cancel ends the scan too, so a short delay may be over by now
        self._run = None
        return ending
