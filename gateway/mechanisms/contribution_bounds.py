"""Finding a bound on one person's contribution, from a noisy histogram of its size.

Each person has one vote, in bins of which there are four to a doubling. The bound is chosen from the noisy
votes alone, so a poor choice costs accuracy and no privacy.

The histogram takes an eighth to a fifth of an aggregate's price, and the bound is the one that should give
the least total error, of noise and of what it cuts. Under `gateway.bounds = 'best'` the planner decides so:

- There is no histogram for a count with one row a person, for a count of people who can be in at most four
  groups, or for one whole number a person whose range is at most 128.
- With more than four groups, a rough count for 3% of the price tells how many groups share what is cut.
- `ORDER BY` a count or a sum `DESC`, with a `LIMIT` of under a fifth of the groups, takes a lower bound. Its
  stored answer also serves the statement without the `LIMIT`, and the other way round.
- `avg` scales people down as its count does. Its sum is taken around the floor with a bound of its own, or
  around the middle of the declared range, whichever has less noise.
- The parts of a spread or a regression share the count's bound and keep their declared ranges, since cutting
  squares would remove the spread.
- A count or a sum that is only divided by another is scaled down with its divisor, so that a person who is
  cut keeps their own ratio.
- The declared bound stays where people seem heaped at it, or where a lower one would save little noise.

A later statement over the same rows and groups uses the histogram again, at up to three times the price.
Where each person is in one group, it serves every grouping of those rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Self

import numpy as np

from accountant import Exposure
from adapters.tree import Expr
from gateway.barrier import BINS, BoundedSum, Norm, SizeHistogram, Strategy, Totals, pack, unpack
from gateway.errors import Refused
from gateway.estimates.intervals import Noisy
from gateway.estimates.noisy_sizes import NoisySizes, read_sizes
from gateway.estimates.tails import Clipped, Losses
from gateway.queries.canonical import Writer
from gateway.queries.objects import Allocation, FoundBound, Query, StrategyContext, noise_in_words
from gateway.queries.statistical import StatisticalQuery

# The saving of noise at which it is even odds whether a limit below a possible heap is worth its risk. It is
# larger where a person has one row, since the declared limit is then tight for someone.
_EVEN_GAIN, _EVEN_GAIN_ALONE = 1.4, 8
_PRICE_WEIGHT = Fraction(3, 20)  # against 1 for the value that the bound is for
_COARSE_WEIGHT = Fraction(1, 4)  # sums spread over many more bins than counts do
_UNMEASURED_SHARE = 0.5  # as of two like groups
_SPREAD_WEIGHT = Fraction(1, 25)
_DAILY_CUT = 2  # those who are cut come on more days than most, and over a range their loss adds up
NO_LIMIT_HINT = (
    "Pay more with SET gateway.epsilon, include more people, "
    "or have the owner declare the column's min and max and the table's max_rows."
)


@dataclass(frozen=True, slots=True)
class BoundQuery(Query):
    """A histogram of the size of each person's contribution to a query."""

    of: StatisticalQuery

    @classmethod
    def for_(cls, query: StatisticalQuery) -> Self:
        """Queries that differ only in what they are divided by share one."""
        return cls(replace(query, find_limit=False, follows=None, centred=None))

    def text(self, writer: Writer) -> str:
        return f"limit({self.of.text(writer)})"

    @property
    def title(self) -> str:
        what = f"what one person adds to {self.of.label}"
        if self.of.kind == "any":
            what = "how many groups one person is in"
        return f"Find a limit on {what}, from a histogram of people (low-sensitivity query)"

    @property
    def inputs(self) -> list[Expr]:
        return self.of.inputs

    def describe(self, allocation: Allocation) -> str:
        return noise_in_words(allocation.noise, 1)

    def price_weight(self, others: Iterable[Query]) -> Fraction:
        return _COARSE_WEIGHT if self.of.coarse else _PRICE_WEIGHT

    def margin_target(self, margin: float, norm: Norm) -> tuple[float, float]:
        raise Refused(
            f"a margin cannot be promised for {self.of.label}, because nothing "
            "declared limits what one person adds",
            hint="Set a price with gateway.epsilon instead, or have the owner declare bounds and max_rows.",
        )

    @property
    def spread(self) -> int:
        return 1

    def stored_numbers(self, allocation: Allocation, cells: int) -> int:
        return len(BINS)

    def exposure(self, allocation: Allocation, cells: int) -> Exposure:
        return self._noise_exposure(allocation, len(BINS))

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise, places = allocation.noise, context.cells if context.keys_known else context.keys
        (rows, amount), width = self.of.sized(context), 2 if self.of.coarse else 1
        people = yield SizeHistogram(
            noise, rows, places, amount, context.clipped_next if rows is context.rows else (), width
        )
        return pack({"deviation": noise.deviation(1), "noise": noise.name, "width": width}, people=people)


@dataclass(frozen=True, slots=True)
class SpreadQuery(BoundQuery):
    """A rough count of the people in each cell, which tells how much of what a bound cuts one cell bears.

    Every cell has all the noise, so the more cells share the cut, the lower the best bound is.
    """

    ranked: bool = field(default=False, compare=False)  # whether only the largest few cells are wanted

    def text(self, writer: Writer) -> str:
        return f"spread({self.of.text(writer)})"

    @property
    def title(self) -> str:
        return f"Count each group's people, to choose the limit for {self.of.label} (statistical query)"

    def price_weight(self, others: Iterable[Query]) -> Fraction:
        return _SPREAD_WEIGHT

    @property
    def presence(self) -> StatisticalQuery:
        return StatisticalQuery("any", self.of.value, 1)

    @property
    def clipped_by_size(self) -> list[StatisticalQuery]:
        return [self.presence]

    def exposure(self, allocation: Allocation, cells: int) -> Exposure:
        return self._noise_exposure(allocation, cells)

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise = allocation.noise
        people = yield BoundedSum(
            noise, Totals(context.rows, context.cells, self.presence.term(context, noise))
        )
        variance, cells = noise.deviation(1) ** 2, len(people)
        # Each errs towards fewer cells, and so towards a bound that cuts less.
        squares = people @ people - variance * (cells - math.sqrt(2 * cells))
        total = people.sum() - math.sqrt(variance * cells)
        return pack({"squares": squares, "total": total, "cells": cells, "ranked": self.ranked})


def _share(spread: bytes | None, everybody: float, several_cells: bool) -> float:
    """The part of all that is cut which falls on the cell of a usual person."""
    if spread is None or not (stored := unpack(spread))["cells"]:
        return _UNMEASURED_SHARE if several_cells else 1
    share = max(stored["squares"] / everybody / max(stored["total"], everybody), 1 / stored["cells"])
    # A ranking must beat the largest of all the cells' noises, and what all cells lose alike leaves it be.
    return float(
        min(share, 1) / (2 * math.sqrt(2 * math.log(stored["cells"] + 1)) if stored["ranked"] else 1)
    )


def found_bound(query: BoundQuery, answer: bytes, spread: bytes | None, several_cells: bool) -> FoundBound:
    """`spread` is the answer to the same query's `SpreadQuery`."""
    sizes = _sizes(query.of, answer, several_cells)
    declared, needed = sizes.declared, sizes.needed
    if sizes.top is None:
        nobody, declared = needed < 0.5, query.of.earlier or declared
        return FoundBound(
            declared or (sizes.least if nobody else None), needed, declared is not None and not nobody
        )
    limit = sizes.top
    if needed >= 0.5:  # or every person shows
        share = _share(spread, max(sizes.tail.everybody, needed), several_cells)
        share = min(share * (_DAILY_CUT if query.of.daily else 1), 1)
        limit = sizes.tail.best_bound(
            limit, sizes.deviation * math.sqrt(BoundQuery(query.of).price_weight(())), share
        )
        limit = _past_heaps(query.of, sizes, limit, share)
    exceeded = declared is not None and sizes.below_top >= declared
    limit = min(max(limit, sizes.least), declared or math.inf)
    return FoundBound(limit, needed, usual=sizes.usual, exceeded=exceeded)


def _past_heaps(query: StatisticalQuery, sizes: NoisySizes, limit: float, share: float) -> float:
    """People pile up at a value's bound and at the most rows, where no smooth tail expects them.

    A heap that the noise hides can be much of the total. So a lower limit is raised to such a place on little
    evidence, and the less noise that adds, the less evidence it takes.
    """
    even = _EVEN_GAIN_ALONE if query.rows == 1 else _EVEN_GAIN
    for place in _one_row(query), sizes.declared or 0:
        if limit < place < math.inf and sizes.deviations_at(place) > 2 * math.log2(
            place / limit / share / even
        ):
            limit = place
    return limit


def _one_row(query: StatisticalQuery) -> float:
    """The bound of a summed value, or 0 for a count."""
    return float(query.bound or math.inf) if query.kind == "sum" else 0


def cut_by(query: BoundQuery, answer: bytes, drawn: Noisy, norm: Norm) -> Clipped:
    """What the limit of these totals takes from them."""
    tail, cells = _sizes(query.of, answer, drawn.totals.size > 1).tail, drawn.totals.size
    length = float(np.linalg.norm(drawn.totals, norm))
    excess = tail.excess(drawn.limit, _one_row(query.of))
    return Clipped(excess, length, cells ** (-1 / norm), tail.clipped_sum(drawn.limit))


def cut_by_balances(query: BoundQuery, answer: bytes, limit: float, times: float) -> Losses:
    """What that limit takes from a day that bears so many `times` its part, if people are as they voted."""
    return _sizes(query.of, answer, True).tail.losses(limit, _one_row(query.of), times)


def _sizes(query: StatisticalQuery, answer: bytes, several_cells: bool) -> NoisySizes:
    declared = query.sensitivity(1), query.sensitivity(2)
    sizes = read_sizes(answer, query.kind != "sum", declared, several_cells)
    if query.rows == 1 and query.bound:  # the one row is clamped
        return replace(sizes, tail=replace(sizes.tail, most=float(query.bound)))
    return sizes
