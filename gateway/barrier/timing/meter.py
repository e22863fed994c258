"""The meter under private timing: each run pays for its own delay, and stores nothing until that is over.

A run's time can tell of its draws, as when they decide how much is read next. So a charge serves one run. If
that is dropped, the same keys must be paid for again, though none of their answers was ever given out.
The draws of an epoch, or of a day under a month's charge, decide no read. Only their delay is paid again.
"""

from __future__ import annotations

import secrets
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from typing import Any

from accountant import Accountant, Balances, Cost, Exposure, Request, Standing, State, StateConflict
from gateway.barrier.balances import Account
from gateway.barrier.days import Days
from gateway.barrier.measurement import Measurement
from gateway.barrier.meter import Meter, Unpaid
from gateway.barrier.reader import PrivateReader
from gateway.barrier.stored import LOST, stamped
from gateway.barrier.timing.clock import Clock
from gateway.barrier.timing.delay import Delay


class TimedMeter(Meter):
    def __init__(
        self, reader: PrivateReader, accountant: Accountant, standing: Standing, clock: Clock
    ) -> None:
        super().__init__(reader, accountant, standing)
        self.clock = clock
        # What a statement has read is there for the next only once its delay is over.
        self._histograms = reader.histograms = ChainMap({}, reader.histograms)
        self.amount, self.request = Fraction(0), Request("")  # of the statement
        self._paid: Delay | None = None  # for the next run
        self._undrawn: set[str] = set()  # the keys that the next run may draw
        self._held: list[tuple[Mapping[str, bytes], tuple[Any, Any]]] | None = None  # during a run
        self._read: list[Days] = []  # by the charges so far
        self._purpose = ""

    @property
    def delay(self) -> Delay:
        return Delay.beside(self.amount, self.standing.budget, self.standing.cap)

    @contextmanager
    def paying(self, *, to_draw: bool) -> Iterator[None]:
        self._purpose = "draw" if to_draw else "wait"
        try:
            yield
        finally:
            self._purpose = ""

    def charge(
        self,
        costs: Mapping[str, Sequence[Cost]],
        request: Request,
        exposures: Mapping[str, Exposure] | None = None,
        *,
        days: Mapping[str, Days] | None = None,
        accounts: Sequence[Account] = (),
        **options: Any,
    ) -> None:
        days, exposures = dict(days or {}), dict(exposures or {})
        costly = [key for key in costs if costs[key]]
        self._read += [*(days.get(key, Days()) for key in costly), *(account.days for account in accounts)]
        due = set(costly).difference(self.drawn(costly)) if self._purpose else set()
        if not (due or (accounts and self._purpose)):
            return super().charge(costs, request, exposures, days=days, accounts=accounts, **options)
        delay, run, to_draw = self.delay, _run_key(), self._purpose == "draw"
        unpaid = self._accountant.unpaid(self.standing.account, due) if to_draw else set()
        again = {f"{run}/{at}": key for at, key in enumerate(sorted(due - unpaid))} if to_draw else {}
        more = {run: [delay.cost], **{copy: costs[key] for copy, key in again.items()}}
        days |= {copy: days.get(key, Days()) for copy, key in again.items()} | {run: all_days(self._read)}
        exposures |= {copy: exposures[key] for copy, key in again.items() if key in exposures}
        exposures[run] = delay.exposure
        super().charge(
            {**costs, **more}, request, exposures, days=days, accounts=accounts, to_draw=unpaid, **options
        )
        for key in more:
            self.suspend(key)
        self._paid, self._undrawn = (delay, due) if to_draw else (None, set())
        return None

    def run(self, work: Callable[[], None]) -> bool:
        held = self._held = []
        ending = self.clock.timed(work, self._pay)
        self._held, self._paid, self._undrawn = None, None, set()
        self._share_histograms()
        try:
            for answers, rest in held:  # a later stage builds on the very draws of an earlier one
                if super().settle(answers, *rest) != self._as_stored(answers):
                    return False
        except StateConflict:
            return False
        ending.result()
        return True

    def draw(self, wanted: Sequence[tuple[str, Measurement[Any]]]) -> list[Any]:
        if self._held is None:  # a step of an epoch: its time depends on no noise, so it may be taken again
            ending = self.clock.timed(partial(super().draw, wanted), self._pay)
            self._share_histograms()
            return ending.result()
        if not self._undrawn.issuperset(key for key, _ in wanted):
            raise Unpaid("a second run would draw on one charge")
        return super().draw(wanted)

    def settle(
        self,
        answers: Mapping[str, bytes],
        states: Mapping[str, State] | None = None,
        balances: Mapping[str, Balances] | None = None,
    ) -> dict[str, bytes]:
        if self._held is None:
            return super().settle(answers, states, balances)
        self._held.append((answers, (states, balances)))
        return self._as_stored(answers)

    def _pay(self) -> Delay | None:
        delay, self._paid = self._paid, None
        if delay is None and (self.clock.waits or self.amount):
            delay, run = self.delay, _run_key()
            days = {run: all_days(self._read)}
            super().charge({run: [delay.cost]}, self.request, {run: delay.exposure}, days=days)
        return delay

    def _as_stored(self, answers: Mapping[str, bytes]) -> dict[str, bytes]:
        return {key: LOST if it == LOST else stamped(it, self._reader.load) for key, it in answers.items()}

    def _share_histograms(self) -> None:
        own, shared = self._histograms.maps
        shared.update(own)


def all_days(read: Sequence[Days]) -> Days:
    """Those of a run's delay, for which every balance pays that pays for one of its reads.

    One period's rows add no more work than all of a person's do, so the cost is not doubled.
    """
    spans = tuple(dict.fromkeys(span for days in read for span in days.spans))
    renew = next((days.renew for days in read if days.renew), None)
    return Days(spans, renew, dated=bool(read) and not any(days.scope.lasting for days in read))


def _run_key() -> str:
    return f"run/{secrets.token_hex(12)}"
