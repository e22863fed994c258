"""What the rest of the gateway sees of private timing. Nothing that it does here can shorten a delay."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from functools import reduce
from typing import Literal

from accountant import Request
from adapters.tree import Column, Relation, Sort, SortKey
from gateway.barrier import bounding
from gateway.barrier.bounding import Amount, Grid, Term
from gateway.barrier.cells import Cells
from gateway.barrier.days import Days
from gateway.barrier.partitions import Ballot, key_votes
from gateway.barrier.reader import PrivateReader
from gateway.barrier.sizes import clipped_totals, in_cells, size_votes
from gateway.barrier.timing.delay import Delay
from gateway.barrier.timing.meter import TimedMeter
from gateway.barrier.timing.trees import Bound


class Runs:
    def __init__(self, meter: TimedMeter, reader: PrivateReader) -> None:
        self._meter, self._reader, self._clock = meter, reader, meter.clock

    def expect(self, amount: Fraction, request: Request) -> None:
        """Say what the statement's answers cost, in the rule's currency. Its delays are priced by that."""
        self._meter.amount, self._meter.request = amount, request

    @property
    def amount(self) -> Fraction:
        return self._meter.amount

    @property
    def delay(self) -> Delay:
        return self._meter.delay

    def scales(self, added: Bound) -> tuple[float, float]:
        """The seconds of the wait, and the bytes of the ballast, for each one that the delay draws."""
        return self._clock.scales(self.delay, added)

    @property
    def memory(self) -> float:
        return self._clock.trees.room.memory

    def paying(self, *, to_draw: bool) -> AbstractContextManager[None]:
        """A charge in the block is for a run of this statement's own, or else for one that it waits for."""
        return self._meter.paying(to_draw=to_draw)

    def run(self, work: Callable[[], None]) -> bool:
        """Do the work as one private run, and then store its answers. False if another run's came first."""
        return self._meter.run(work)

    def foreseen(
        self,
        rows: Relation,
        days: Days,
        places: Cells | tuple[Column, ...],
        values: Sequence[Column],
        form: Literal["totals", "limits", "weights"],
        clips: int = 1,
    ) -> Bound:
        """About what one person adds to a scan of the rows. It reads none, and raises if they add too much.

        With `limits`, the sizes are clipped `clips` times. The delay itself follows the trees that are run.
        """
        private = self._reader.within(days).checked(rows)
        terms = [Term(Amount("sum" if it.type.is_number else "count", it), Grid(-20, 1)) for it in values]
        if not isinstance(places, Cells):
            votes = key_votes(private, places, Ballot(1, 1, 1, 2))
            trees: list[Relation] = [Sort(votes, tuple(map(SortKey, votes.columns[:-1])))]
        elif form == "limits":
            amounts = [term.amount for term in terms]
            sizes = in_cells(private, places, amounts, 2, keep=True)
            trees = [size_votes(sizes, amounts), *[clipped_totals(sizes, terms)] * clips]
        elif form == "weights":
            trees = [bounding.weights(private, places, Term(Amount("count", values[0]), Grid(-20, 1)), 2)]
        else:
            trees = [bounding.totals(private, places, terms, 2)]
        kept = set[int]()
        bound = reduce(Bound.then, (self._clock.trees.bound(tree, kept) for tree in trees))
        self._clock.check_memory(bound)
        return bound

    def cut_tables(self, rows: Relation, days: Days) -> set[str]:
        """Those of which the statement's joins, up to these, match only a person's stated rows."""
        self._clock.trees.to_run(self._reader.within(days).checked(rows).relation)
        return self._clock.trees.cut_tables
