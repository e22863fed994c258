"""Counts of distinct values.

Each person's values share one clipped weight, and a value counts by its total weight, up to 1. So the count
is too low where people are clipped. A column with few public values is instead counted from a noisy number of
people for each value, and one for all other values.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from accountant import Exposure
from adapters.tree import Expr
from adapters.types import Value
from gateway.barrier import MAX_CELLS, Axis, BoundedSum, Cells, DistinctCount, Strategy, Totals, pack
from gateway.estimates.estimators import Answers, Estimate, Estimator, Forecast, OfOneQuery, whole_numbers
from gateway.estimates.sums import Count
from gateway.mechanisms.known_rows import KnownRows
from gateway.queries.canonical import Writer, rows_digest
from gateway.queries.objects import Allocation, StrategyContext, ValueQuery
from gateway.queries.statistical import StatisticalQuery, noise_facts
from gateway.result import Notice
from gateway.sql.ranges import range_of
from gateway.util.figures import figure

FEW_VALUES = 64  # the noise of a plain count would be larger than so few
_CHANCE_VALUE = 1e-4  # that noise alone passes for a value, in one cell
_ONE_PERSON = 0.1  # less than they add, even when they are scaled far down


@dataclass(frozen=True, slots=True)
class DistinctQuery(ValueQuery):
    """The number of different values. Nobody adds more than they do to `weight`."""

    weight: StatisticalQuery
    combines = True

    def text(self, writer: Writer) -> str:
        return f"union({self.weight.text(writer)})"

    @property
    def title(self) -> str:
        return f"Measure {self.weight.label} (low-sensitivity query)"

    def exposure(self, allocation: Allocation, cells: int) -> Exposure:
        return self._noise_exposure(allocation, cells)

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise, term = allocation.noise, self.weight.term(context, allocation.noise)
        totals = yield DistinctCount(noise, Totals(context.rows, context.cells, term))
        return pack(noise_facts(noise, term.grid), totals=totals)


@dataclass(frozen=True, slots=True)
class PresenceQuery(ValueQuery):
    """How many people have each of a few public values, and how many have any other."""

    weight: StatisticalQuery
    values: tuple[Value, ...]

    def text(self, writer: Writer) -> str:
        return f"presence({self.weight.text(writer)}; {rows_digest([self.values, ('other',)])})"

    @property
    def title(self) -> str:
        what = f"the people with each of {len(self.values)} values"
        return f"Count {what}, for {self.weight.label} (statistical query)"

    def stored_numbers(self, allocation: Allocation, cells: int) -> int:
        return cells * (len(self.values) + 2)

    def group_limit(self) -> tuple[int, str]:
        return MAX_CELLS // (len(self.values) + 1), self.weight.label

    def exposure(self, allocation: Allocation, cells: int) -> Exposure:
        return self._noise_exposure(allocation, cells * (len(self.values) + 1))

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise, term = allocation.noise, self.weight.term(context, allocation.noise)
        axis = Axis((term.amount.value,), [(value,) for value in self.values], len(self.values))
        people = yield BoundedSum(noise, Totals(context.rows, Cells((axis, *context.cells.axes)), term))
        people = people.reshape(axis.size, context.cells.count)
        return pack(noise_facts(noise, term.grid), people=people, totals=people.max(axis=0))


@dataclass(frozen=True)
class Present(OfOneQuery[PresenceQuery]):
    """The number of values whose people stand out from the noise. Any of the others may occur too."""

    unit = "values"

    def expected_margin(self, forecast: Forecast) -> str:
        needed = replace(forecast, risk=2 * _CHANCE_VALUE / (len(self.query.values) + 1)).reach(self.query)
        return f"±1 for each value that fewer than about {figure(math.ceil(needed))} people have"

    def estimate(self, answers: Answers) -> Estimate:
        noisy, people = answers.totals[self.query], answers.searches[self.query]["people"]
        needed = noisy.noise_reach(2 * _CHANCE_VALUE / len(people))
        present = people > np.maximum(needed, _ONE_PERSON)
        unseen, others = np.where(needed < _ONE_PERSON, 0.0, (~present[:-1]).sum(axis=0)), present[-1]
        warning = Notice(
            f"{self.query.weight.label} is probably too low: some values lie outside what the policy "
            "declares, and all of them count as one",
            "The owner's `gateway check` tells which declarations the data exceeds.",
            warning=True,
        )
        return Estimate(whole_numbers(present.sum(axis=0)), (unseen + others).tolist(), {warning: others})


def plan_distinct(rows: KnownRows, arg: Expr, weight: StatisticalQuery) -> Estimator:
    known = range_of(arg, rows.declared)
    most = known.high - known.low + 1 if known.whole else math.inf
    most = most if known.values is None else len(known.values)
    if 0 < most <= FEW_VALUES and rows.share_sums and (values := rows.values_of(arg)):
        reached = min(rows.most_rows or math.inf, len(values) * (rows.most_cells or 1))
        people = replace(weight, kind="any", rows=int(reached), find_limit=False)
        return Present(PresenceQuery(people, tuple(values)))
    return Count(DistinctQuery(weight), min(most, Count.most) if most > 0 else Count.most)
