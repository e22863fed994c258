"""`weighted_avg`: two sums with one clip, so that the result stays a mean of people's values.

Weights are often very skewed. A limit that suits their total would leave a mean far too noisy, since what is
cut from both sums moves their ratio only as far as the heavy people's values differ from the others'.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adapters import build
from adapters.tree import Expr, Fold
from adapters.types import DOUBLE
from gateway.barrier import (
    BINS,
    BINS_PER_DOUBLING,
    Amount,
    BoundedSum,
    Floats,
    Noise,
    Norm,
    SizeHistogram,
    Strategy,
    Term,
    Totals,
    pack,
)
from gateway.errors import InvalidSql, Refused
from gateway.estimates.estimators import Answers, Estimate, Estimator, Known, OfOneQuery, nullable
from gateway.estimates.intervals import Band, Noisy
from gateway.estimates.matrices import square_root
from gateway.estimates.sampled import normal_reach
from gateway.estimates.size_bins import SizeBins, unseen
from gateway.mechanisms.contribution_bounds import NO_LIMIT_HINT
from gateway.mechanisms.descent import BOUND_HINT, times
from gateway.mechanisms.known_rows import KnownRows
from gateway.mechanisms.sampling import second_moments
from gateway.mechanisms.vector_sums import Portions, Stage, Summing
from gateway.queries.canonical import Writer
from gateway.queries.grids import grid_for
from gateway.queries.labels import label
from gateway.queries.objects import Allocation, Query, StrategyContext, ValueQuery
from gateway.queries.statistical import StatisticalQuery, noise_facts
from gateway.result import Notice
from gateway.util.figures import figure

_SIZES, _PILOT, _SAMPLING = 0.12, 0.04, 0.08  # shares of the price; the two sums have the rest
_WIDTH = 3  # bins of the histogram that are added up
_EDGES = 2.0 ** ((BINS[0] + np.arange(0, len(BINS) + _WIDTH - 1, _WIDTH)) / BINS_PER_DOUBLING)
_TAIL = 2  # the power by which weights too rare to be seen thin out
_USUAL_GAP = 1 / 3  # of the most by which the mean of the weight that is cut is taken to differ
_ONWARDS = 4
_UNEVEN = 2  # how many times its even part of the cut one cell may bear
_PLAIN_MOVE = 2  # deviations by which the weights must move a mean, to show that values go with them
_TOLD_CUT, _WARNED_CUT = 0.005, 0.05  # shares of the weight
_MOST_GROUPS = 20_000


class _Pilot(NamedTuple):
    """The values, with everybody counted once."""

    means: Floats  # of each cell
    doubts: Floats  # the deviations of those means' noise
    spread: float  # the values' standard deviation
    gap: float  # as in `WeightedMean`
    distance: float  # of their mean from the middle, or more
    cells: float  # over which people lie, as if evenly


@dataclass(frozen=True, slots=True)
class WeightedQuery(ValueQuery):
    """The sum of the weights, and the sum of the weights times a value within ±1."""

    weight: StatisticalQuery
    value: Expr
    product: Expr
    declared: float | None  # the limit on a person's weight if none can be found
    sampling: bool

    def text(self, writer: Writer) -> str:
        return f"weighted({self.weight.text(writer)}; {writer.text(self.value)}{'; sampled' * self.sampling})"

    @property
    def title(self) -> str:
        return f"Measure both sums of {self.weight.label}, under one limit (statistical query)"

    @property
    def inputs(self) -> list[Expr]:
        return [self.weight.value, self.value, self.product]

    @property
    def draws(self) -> int:
        return 4 + self.sampling

    def declared_sensitivity(self, norm: Norm) -> None:
        return None

    def can_draw(self, noise: Noise) -> bool:
        return Query.can_draw(self, noise.halved().halved())

    def margin_target(self, margin: float, norm: Norm) -> tuple[float, float]:
        return Query.margin_target(self, margin, norm)

    def group_limit(self) -> tuple[int, str]:
        return _MOST_GROUPS, self.weight.label

    def stored_numbers(self, allocation: Allocation, cells: int) -> int:
        return 9 * cells + 20

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        if not context.cells.count:
            return pack({})
        portions, weights = Portions(allocation), context.amount(self.weight)
        noise = portions.take(_SIZES)
        people = yield SizeHistogram(noise, context.rows, context.cells, weights, width=_WIDTH)
        bins = SizeBins(people, _EDGES, noise.deviation(1), noise.tail)
        pilot = yield from self._pilot(context, portions.take(_PILOT))
        of_sampling = portions.take(_SAMPLING) if self.sampling else None
        # The weights' noise moves the mean in proportion to its distance from the middle.
        noise = portions.take(float(portions.left) * pilot.distance / (1 + pilot.distance))
        of_sums = portions.noise_for(float(portions.left))
        deviation = math.hypot(of_sums.deviation(1), pilot.distance * noise.deviation(1))
        limit, lost = self._limit(bins, deviation * pilot.cells, pilot.gap)
        if limit is None:
            return pack({"limit": math.inf, "needed": unseen(bins.deviation, bins.tail)})

        below = Term(weights, grid := grid_for(self.weight, noise, limit))
        above = Term(Amount("sum", context.columns[self.product], weights.bound), grid, follows=below)
        totals = yield BoundedSum(noise, Totals(context.rows, context.cells, below))
        sums = yield BoundedSum(of_sums, Totals(context.rows, context.cells, above))
        arrays = {"totals": totals, "sums": sums, "unweighted": pilot.means, "doubts": pilot.doubts}
        if of_sampling:
            amounts = [below.amount, above.amount]
            arrays["moments"] = yield from second_moments(context, of_sampling, amounts, [grid.bound] * 2)
        facts = {"lost": lost, "spread": pilot.spread, "of_sums": of_sums.deviation(grid.bound)}
        return pack(noise_facts(noise, grid) | facts, **arrays)

    def _pilot(self, context: StrategyContext, noise: Noise) -> Stage[_Pilot]:
        everybody = Summing(context.rows, context.cells, 1)
        value, each = context.columns[self.value], build.double(1 / math.sqrt(3))
        vector = [each, times(each, value), times(each, times(value, value))]
        sheet = everybody.sheet()
        totals, deviation = yield from everybody.of(noise, sheet, vector)
        people, first, second = totals.sum(axis=0)
        blur = deviation * math.sqrt(len(totals))
        people = max(people, blur)
        mean, doubt = float(np.clip(first / people, -1, 1)), blur / people
        spread = min(math.sqrt(max(second / people - mean**2, 0) + doubt), 1)
        sizes = np.where(totals[:, 0] > 3 * deviation, totals[:, 0], 0)
        cells = sizes.sum() ** 2 / (sizes @ sizes) if sizes.any() else len(sizes)
        counts = np.maximum(totals[:, 0], deviation)
        means = np.clip(totals[:, 1] / counts, -1, 1)
        doubts, gap = deviation * np.hypot(1, means) / counts, min(1 - abs(mean) + doubt, spread)
        return _Pilot(means, doubts, spread, gap, max(abs(mean), 1 / 3), cells)

    def _limit(self, bins: SizeBins, deviation: float, gap: float) -> tuple[float | None, float]:
        """The limit at which noise and likely bias come to least, and the share of the weight past it."""
        declared = self.declared
        if not (whole := bins.total(_TAIL)):
            return declared, 0
        lost = np.minimum(bins.excesses(_TAIL) / whole, 1 - 1e-9)
        best = np.argmin(np.hypot(deviation * bins.edges / whole, _USUAL_GAP * gap * lost) / (1 - lost))
        is_past = declared is not None and declared <= bins.edges[best] and self.weight.rows == 1
        return (declared, 0) if is_past else (bins.edges[best], lost[best])


@dataclass(frozen=True)
class WeightedMean(OfOneQuery[WeightedQuery]):
    """Its margin holds if the weight that was cut has a mean within a gap of the rest's.

    Where the weights have plainly moved the mean, the gap is the whole way to the bound on that side.
    Elsewhere it is the way to the nearer bound, or a multiple of the move, and at most the values' standard
    deviation. A few heavy people can differ by more without a trace, so a notice gives the worst case.
    """

    middle: float
    half: float
    has_allowance = True
    includes_sampling = True

    def estimate(self, answers: Answers) -> Estimate:
        name, everywhere = self.query.weight.label, [True] * answers.cells
        if "sums" not in (seen := answers.searches.get(self.query, {})):
            notes: dict[Any, Any] = {_too_few_notice(name, seen["needed"]): everywhere} if seen else {}
            return replace(Known(None, None).estimate(answers), notes=notes)
        weights = answers.totals[self.query]
        variance = np.full(answers.cells, seen["of_sums"] ** 2)
        ratio = replace(weights, totals=seen["sums"], variance=variance).over(weights, answers.risk)
        blur = np.hypot(ratio.margin / weights.tail(answers.risk / 2), seen.get("doubts", 0))
        if "moments" in seen:
            ratio = _with_sampling(ratio, weights, np.moveaxis(seen["moments"], -1, 0), answers.risk)
        noisy = ratio.within(-1, 1)
        moved, farthest = noisy.value - seen["unweighted"], 1 + np.abs(noisy.value)
        lost = _lost_by_cell(seen["lost"], weights)
        onwards = np.abs(np.clip(noisy.value + _ONWARDS * moved / (1 - lost), -1, 1) - noisy.value)
        gap = np.minimum(np.maximum(2 - farthest + noisy.margin / 2, onwards), seen["spread"])
        has_moved = np.abs(moved) > _PLAIN_MOVE * blur
        to_bound = np.where(has_moved, 1 - np.sign(moved) * noisy.value, 0)
        allowance = np.minimum(lost * np.maximum(gap, to_bound), farthest - noisy.margin)
        margins, worst = noisy.margin + allowance, lost * farthest
        notes = {}
        if seen["lost"] >= _TOLD_CUT:
            at_risk = (has_moved | (worst > margins)) & (lost >= _WARNED_CUT)
            most = self.half * worst[at_risk].max() if at_risk.any() else None
            notes = {_cut_notice(name, seen["limit"], seen["lost"], most): everywhere}
        return Estimate(
            nullable(self.middle + self.half * noisy.value),
            nullable(self.half * margins),
            notes,
            allowance=self.half * allowance,
        )


def _lost_by_cell(lost: float, weights: Noisy) -> Floats:
    """The share of its weight that each cell may have lost, if that share of all weight was."""
    kept = np.maximum(weights.totals, np.sqrt(weights.variance))
    cut = np.minimum(_UNEVEN, kept.sum() / kept) * lost / (1 - lost)
    return np.asarray(cut / (1 + cut))


def _cut_notice(name: str, limit: float, lost: float, worst: float | None) -> Notice:
    """`worst` is the most that the cut can have moved the value, if that calls for a warning."""
    cut = (
        f"each person's weight in {name} was limited to {figure(limit)}, "
        f"which cuts off about {lost:.0%} of all weight"
    )
    unless = "the heaviest people are far unlike everybody else"
    hint = "A higher gateway.epsilon cuts less."
    if worst is None:
        return Notice(cut, f"The margin allows for that, unless {unless}. {hint}")
    message = f"{cut}. If {unless}, the value can be off by {figure(worst)} or more, whatever its margin"
    return Notice(message, hint, warning=True)


def _with_sampling(ratio: Band, weights: Noisy, moments: Floats, risk: float) -> Band:
    slopes = np.stack([-np.clip(ratio.value, -1, 1), np.ones_like(ratio.value)], axis=1)
    deviation = np.linalg.norm((square_root(moments) * slopes[:, None, :]).sum(axis=2), axis=1)
    reach = normal_reach(risk) * deviation / np.maximum(weights.totals, np.sqrt(weights.variance))
    down, up = (np.hypot(end - ratio.value, reach) for end in (ratio.low, ratio.high))
    return Band(ratio.value, ratio.value - down, ratio.value + up)


def _too_few_notice(name: str, needed: float) -> Notice:
    return Notice(
        f"{name} is NULL: there are too few people to find a limit on one person's weight. "
        f"That takes about {figure(needed)} people of a similar weight",
        NO_LIMIT_HINT,
        warning=True,
    )


def weight_of(rows: KnownRows, arg: Expr, where: Expr | None) -> tuple[Expr, float]:
    """A row's weight, and the most that it can be."""
    known = rows.range(rows.value(arg, where))
    if known.low < 0 or known.high <= 0:
        problem = "can be negative" if known.low < 0 else "is always 0"
        hint = (
            f"Write greatest({label(arg)}, 0), or have the owner declare its bounds."
            if known.low < 0
            else None
        )
        raise InvalidSql(f"the weight {label(arg)} {problem}", hint=hint, sqlstate="22023")
    return build.cast(rows.value(arg, None), DOUBLE), known.high


def plan_weighted(rows: KnownRows, fold: Fold) -> Estimator:
    weight, most = weight_of(rows, fold.args[1], fold.where)
    known = rows.range(rows.value(fold.args[0], fold.where))
    if not known.bounded:
        raise Refused(f"{label(fold.args[0])} has no bounds, and weighted_avg needs them", hint=BOUND_HINT)
    middle, half = (known.low + known.high) / 2, (known.high - known.low) / 2
    if not half:
        return Known(float(middle))
    counted = rows.counted(fold)
    centred = build.apply("sub", build.cast(rows.value(fold.args[0], None), DOUBLE), build.double(middle))
    value = build.when(counted, times(centred, build.double(1 / half)))
    total = rows.query("sum", build.when(counted, weight), rows.most_rows, most, label(fold))
    declared = total.sensitivity(1)
    total = StatisticalQuery(
        "sum", total.value, 1 if total.rows == 1 else None, total.bound, label=total.label
    )
    return WeightedMean(
        WeightedQuery(total, value, times(weight, value), declared, rows.sampling), middle, half
    )
