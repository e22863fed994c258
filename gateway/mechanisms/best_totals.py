"""`min_sum` and `max_sum`: the best candidate's total, a low-sensitivity query that is not a sum.

In each group, a person's largest absolute total over the candidates bounds how far they can move the best
total. Their vector of these is clipped, so the best totals need only the noise of one sum. Bassily et al.
(2016) give the error of the best rule as an example of such a query.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np

from accountant import Exposure
from accountant.generalisation import Cell, Certificate
from adapters import build
from adapters.tree import Aggregate, Column, Expr, Fold, Relation
from adapters.types import DOUBLE, Value
from gateway.barrier import Amount, Axis, BestTotals, BoundedSum, Floats, Norm, Strategy, Totals, pack
from gateway.estimates.estimators import Answers, Estimate, Estimator, Forecast, OfOneQuery, nullable
from gateway.mechanisms.choices import MAX_SCORES, candidates_of
from gateway.mechanisms.known_rows import KnownRows
from gateway.queries.canonical import Writer, rows_digest
from gateway.queries.labels import label
from gateway.queries.objects import Allocation, StrategyContext, ValueQuery
from gateway.queries.statistical import StatisticalQuery, noise_facts
from gateway.result import Notice
from gateway.util.figures import figure

_CHANCE_ZERO = 1e-3  # that noise hides a total of 0


@dataclass(frozen=True, slots=True)
class CandidateSums(StatisticalQuery):
    """A sum for each value of `candidate`. A person's size in a cell is the largest of their sums there."""

    candidate: Expr = field(kw_only=True)

    def text(self, writer: Writer) -> str:
        return f"{StatisticalQuery.text(self, writer)} for each {writer.text(self.candidate)}"

    @property
    def inputs(self) -> list[Expr]:
        return [self.value, self.candidate]

    def sized(self, context: StrategyContext) -> tuple[Relation, Amount]:
        """The barrier adds the unit to both groupings."""
        keys, total, size = context.cells.keys, build.new_column(DOUBLE), build.new_column(DOUBLE)
        summed = Fold("sum", (build.cast(context.columns[self.value], DOUBLE),))
        by = build.same(*dict.fromkeys((*keys, context.columns[self.candidate])))
        sums = Aggregate(context.rows, by, ((total, summed),))
        largest = Fold("max", (build.apply("abs", total),))
        return Aggregate(sums, build.same(*keys), ((size, largest),)), Amount("sum", size)


@dataclass(frozen=True, slots=True)
class BestTotalQuery(ValueQuery):
    """The least, or the `greatest`, of the candidates' sums."""

    weight: CandidateSums
    candidates: tuple[Value, ...]
    greatest: bool
    sign: int  # of every row's value, if they share one

    def text(self, writer: Writer) -> str:
        listed = rows_digest([self.candidates])
        return f"{'greatest' if self.greatest else 'least'}({self.weight.text(writer)} among {listed})"

    @property
    def title(self) -> str:
        return f"Measure {self.weight.label} over {len(self.candidates):,} candidates (low-sensitivity query)"

    @property
    def inputs(self) -> list[Expr]:
        return self.weight.inputs

    @property
    def spread(self) -> int:
        return 1 if self.sign else 2

    def group_limit(self) -> tuple[int, str]:
        return MAX_SCORES // len(self.candidates), self.weight.label

    def exposure(self, allocation: Allocation, cells: int) -> Exposure:
        return self._noise_exposure(allocation, cells)

    def margin_target(self, margin: float, norm: Norm) -> tuple[float, float]:
        return self.weight.margin_target(margin, norm)

    def statistic(self, totals: Totals, columns: Mapping[Expr, Column]) -> BestTotals:
        axis = Axis((columns[self.weight.candidate],), [(value,) for value in self.candidates], None)
        return BestTotals(totals, axis, self.greatest)

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise, term = allocation.noise, self.weight.term(context, allocation.noise)
        best = self.statistic(Totals(context.rows, context.cells, term), context.columns)
        totals = yield BoundedSum(noise, best)
        return pack(noise_facts(noise, term.grid), totals=totals)


@dataclass(frozen=True)
class BestTotal(OfOneQuery[BestTotalQuery]):
    has_uncut = True

    def expected_margin(self, forecast: Forecast) -> str:
        return f"±{figure(forecast.reach(self.query))}"

    def estimate(self, answers: Answers) -> Estimate:
        query, noisy = self.query, answers.totals[self.query]
        shown = np.where(noisy.totals * query.sign < 0, 0, noisy.totals)
        zero_could_win = query.sign != (1 if query.greatest else -1)
        near_zero = zero_could_win & (np.abs(shown) <= noisy.noise_reach(_CHANCE_ZERO) + noisy.limit * 1e-6)
        notice = Notice(
            f"{query.weight.label} cannot be told apart from 0, so it may be the total of a candidate "
            "that has no rows, or only NULLs, in the group",
            "Exclude such candidates in WHERE. With FILTER or GROUP BY they stay in, with a total of 0.",
        )
        return Estimate(
            nullable(shown), nullable(noisy.reach(answers.risk)), {notice: near_zero.tolist()}, noisy.totals
        )

    @property
    def generalises(self) -> bool:
        return True

    def population_margins(self, answers: Answers, certificate: Certificate) -> Floats:
        if (seen := answers.searches.get(self.query)) is None:  # no limit was found
            return np.full(1, np.nan)
        limit, siblings = seen["limit"], max(len(seen["totals"]), 1)
        cell = Cell(0, seen["deviation"], self.query.spread * limit, siblings, limit / 100)
        margin = certificate.best_total_margin(cell, len(self.query.candidates))
        return np.full(answers.cells, margin + answers.totals[self.query].allowance)


def plan_best_total(rows: KnownRows, fold: Fold) -> Estimator:
    candidate, candidates, loss = (
        fold.args[0],
        candidates_of(rows, fold),
        rows.value(fold.args[1], fold.where),
    )
    known, (most, per_cell) = rows.range(loss), rows.rows_for_best(candidate)
    one = rows.query("sum", loss, most, max(known.high, -known.low), label(fold))
    weight = CandidateSums(
        **{part.name: getattr(one, part.name) for part in fields(one)}, candidate=candidate
    )
    sign = 1 if known.low >= 0 else -1 if known.high <= 0 else 0
    query = BestTotalQuery(replace(weight, per_cell=per_cell), candidates, fold.function == "max_sum", sign)
    return BestTotal(query)
