"""`argmin_sum` and `mode`: choosing a candidate of nearly least loss, by the exponential mechanism."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import cast

import numpy as np

from accountant import BoundedRange, Budget, Exposure
from accountant.exact import sqrt_down
from accountant.generalisation import Certificate
from accountant.rules import RULES
from adapters.tree import Expr, Fold
from adapters.types import Value
from adapters.walk import free_columns
from gateway.barrier import Axis, ExponentialChoice, Floats, LaplaceNoise, Noise, Strategy, Term, Totals, pack
from gateway.errors import InvalidSql, Refused, TooLarge
from gateway.estimates.estimators import Answers, Estimate, Estimator, Forecast, Known, OfOneQuery
from gateway.mechanisms.descent import BOUND_HINT
from gateway.mechanisms.known_rows import KnownRows
from gateway.queries.canonical import Writer, rows_digest
from gateway.queries.grids import grid_for
from gateway.queries.labels import label
from gateway.queries.objects import Allocation, StrategyContext, ValueQuery
from gateway.queries.statistical import StatisticalQuery
from gateway.util.figures import figure

MAX_CANDIDATES = 10_000
MAX_SCORES = 1_000_000  # groups times candidates


@dataclass(frozen=True, slots=True)
class ChoiceQuery(ValueQuery):
    """Among the values of `candidate`: that of the least sum, or of the greatest count, of `weight`."""

    weight: StatisticalQuery
    candidate: Expr
    candidates: tuple[Value, ...]

    def text(self, writer: Writer) -> str:
        listed = rows_digest([self.candidates])
        return f"choice({self.weight.text(writer)}; {writer.text(self.candidate)} among {listed})"

    @property
    def title(self) -> str:
        name = self.weight.label if self.weight.kind == "sum" else f"mode({label(self.candidate)})"
        return f"Choose {name} among {len(self.candidates):,} candidates (minimisation query)"

    @property
    def inputs(self) -> list[Expr]:
        return [self.weight.value, self.candidate]

    def allocate(self, noise: Noise, budget: Budget) -> Allocation:
        """The range that costs no more than the noise. The noise itself gives the norm and the grid."""
        rule = RULES[budget.rule]
        if isinstance(noise, LaplaceNoise):
            return Allocation(noise, eta=noise.cost.epsilon)
        return Allocation(
            noise, eta=sqrt_down(rule.convert(noise.cost) / rule.convert(BoundedRange(Fraction(1))))
        )

    def describe(self, allocation: Allocation) -> str:
        sensitivity = self.declared_sensitivity(allocation.noise.norm)
        limit = "the limit that the query finds" if sensitivity is None else figure(sensitivity)
        eta = figure(float(allocation.eta or 0))
        return (
            f"one person can change a candidate's score by {limit}; the exponential mechanism "
            f"picks at random, favouring good scores, with a privacy loss range of {eta}"
        )

    def group_limit(self) -> tuple[int, str]:
        return MAX_SCORES // len(self.candidates), self.weight.label

    def exposure(self, allocation: Allocation, cells: int) -> Exposure:
        return Exposure.choice(max(1, len(self.candidates)), times=cells)

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        grid = grid_for(self.weight, allocation.noise, context.limit(self.weight))
        choice = ExponentialChoice(
            Totals(context.rows, context.cells, Term(context.amount(self.weight), grid)),
            Axis((context.columns[self.candidate],), [(value,) for value in self.candidates], None),
            cast(Fraction, allocation.eta),
            allocation.noise.norm,
            greatest=self.weight.kind != "sum",
        )
        chosen = np.array((yield choice), np.float64)
        return pack({"limit": grid.bound, "scale": choice.scale * grid.step}, chosen=chosen)


@dataclass(frozen=True)
class Chosen(OfOneQuery[ChoiceQuery]):
    """The candidate. Its margin bounds the excess loss."""

    margin_is_of_value = False
    unit = "in its loss"

    def estimate(self, answers: Answers) -> Estimate:
        if (seen := answers.searches.get(self.query)) is None:
            return Known(None, None).estimate(answers)
        candidates = self.query.candidates
        excess = seen["scale"] * math.log(len(candidates) / answers.risk) if len(candidates) > 1 else 0.0
        return Estimate([candidates[int(place)] for place in seen["chosen"]], [excess] * answers.cells)

    def expected_margin(self, forecast: Forecast) -> str:
        allocation = forecast.allocation(self.query)
        scale = (self.query.declared_sensitivity(allocation.noise.norm) or 0) / float(allocation.eta or 1)
        gap = scale * math.log(len(self.query.candidates) / forecast.risk)
        return f"its score is within {figure(gap)} of the best candidate's"

    @property
    def generalises(self) -> bool:
        return True

    def population_margins(self, answers: Answers, certificate: Certificate) -> Floats:
        seen = answers.searches.get(self.query, {"scale": math.nan, "limit": math.nan})
        count = len(self.query.candidates)
        return np.full(1, certificate.choice_margin(seen["scale"], count, 2 * seen["limit"], answers.cells))


def plan_choice(rows: KnownRows, fold: Fold) -> Estimator:
    candidate, candidates = fold.args[0], candidates_of(rows, fold)
    if fold.function == "mode":
        weight = rows.count(replace(fold, args=()))
    else:
        loss = rows.value(fold.args[1], fold.where)
        known, most = rows.range(loss), rows.rows_for_one(free_columns(candidate))
        if not known.bounded:
            raise Refused(f"the loss {label(fold.args[1])} has no bound", hint=BOUND_HINT)
        if most is None:
            hint = "Sum each person's loss in a subquery and bound that, or have the owner declare max_rows."
            raise Refused("argmin_sum needs a limit on one person's rows", hint=hint)
        weight = rows.query("sum", loss, most, max(known.high, 0) - min(known.low, 0), label(fold))
        weight = replace(weight, find_limit=False)
    return Chosen(ChoiceQuery(weight, candidate, candidates))


def candidates_of(rows: KnownRows, fold: Fold) -> tuple[Value, ...]:
    """The values of its first argument."""
    candidates = rows.values_of(fold.args[0])
    if candidates is None or len(candidates) > MAX_CANDIDATES:
        raise (Refused if candidates is None else TooLarge)(
            f"{fold.function} needs a public list of at most {MAX_CANDIDATES:,} "
            f"candidates for {label(fold.args[0])}",
            hint="Take them from generate_series or a public table, list "
            "them with WHERE … IN (…), or bin them.",
        )
    if not candidates:
        raise InvalidSql(f"{fold.function} has no candidates to choose from", sqlstate="22023")
    return tuple(candidates)
