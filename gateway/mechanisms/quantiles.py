"""Quantiles: their query object, its price, and the values and margins in its stored answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from fractions import Fraction
from typing import Any, cast

import numpy as np

from accountant import Budget, Exposure
from adapters import build
from adapters.tree import Case, Expr, Fold, Literal
from adapters.types import BIGINT, DOUBLE, TIMESTAMP, Kind, Type
from gateway.barrier import Floats, Noise, Strategy, clamp
from gateway.errors import Refused
from gateway.estimates.bisections import bisected
from gateway.estimates.estimators import (
    Answers,
    Estimate,
    Estimator,
    Forecast,
    Known,
    OfOneQuery,
    fewer_than,
    from_interval,
)
from gateway.estimates.intervals import Band, Noisy
from gateway.mechanisms.known_rows import KnownRows, is_ordered
from gateway.mechanisms.rank_scales import ANY_TIME, DIGITS_PER_SCAN, Scale
from gateway.mechanisms.rank_search import RankSearch, Target, searched
from gateway.queries.canonical import Writer
from gateway.queries.grids import fits, grid_for
from gateway.queries.labels import label
from gateway.queries.objects import Allocation, Query, StrategyContext, ValueQuery
from gateway.queries.statistical import StatisticalQuery
from gateway.sql.ranges import Range, from_number, range_of, to_number
from gateway.util.figures import figure

MAX_LEVELS = 99  # of one value
MAX_QUANTILES = 100_000  # groups times levels
_MOST_TEXTS = 1_000

_LEVEL_PARTS = 10_000
_PRECISE_STRENGTH = 10  # of one probe: noise so small that single rows can be told apart
_MISORDERED = 0.1  # with more, levels that were searched apart can come out in the wrong order
_DIGITS, _OPEN_DIGITS, _PRECISE_DIGITS = 20, 30, 50
_CALENDAR = {  # a search must not leave the type
    Kind.DATE: (date.min, date.max),
    Kind.TIMESTAMP: (datetime(1, 1, 2), datetime(9999, 12, 31)),
}


@dataclass(frozen=True, slots=True, order=True)
class Level:
    fraction: Fraction
    interpolated: bool


@dataclass(frozen=True, slots=True)
class RankQuery(ValueQuery):
    """Quantiles of `weight.value`, from counts of the rows below chosen points."""

    weight: StatisticalQuery
    low: Fraction | None
    high: Fraction | None
    whole: bool  # whether only whole numbers occur
    levels: tuple[Level, ...]

    def text(self, writer: Writer) -> str:
        levels = " ".join(f"{level.fraction}{'~' * level.interpolated}" for level in self.levels)
        return f"ranks({self.weight.text(writer)}; {self.low}..{self.high}{' whole' * self.whole}; {levels})"

    @property
    def title(self) -> str:
        levels = ", ".join(figure(float(level.fraction)) for level in self.levels)
        how = f"measuring {self.weight.label} below each guess"
        return f"Search for the quantiles at {levels}, {how} (low-sensitivity query)"

    @property
    def draws(self) -> int:
        return self.probes(high_precision=False)

    @property
    def scans(self) -> int:
        """The fewest that its search makes."""
        return math.ceil(self._scale(high_precision=False).digits / DIGITS_PER_SCAN)

    @property
    def ends(self) -> tuple[float, float]:
        return -math.inf if self.low is None else float(self.low), math.inf if self.high is None else float(
            self.high
        )

    def probes(self, *, high_precision: bool) -> int:
        """How many times noise is drawn: once for the size, then for each digit of each search.

        Stored answers serve by their noise and this number, so changing it would make some cost again.
        """
        return 1 + self._scale(high_precision).digits * len(self._targets(high_precision))

    def _scale(self, high_precision: bool) -> Scale:
        span = math.inf if self.low is None or self.high is None else float(self.high - self.low)
        is_open = math.isinf(span) or (self.whole and span > ANY_TIME)
        digits = _PRECISE_DIGITS if high_precision else _OPEN_DIGITS if is_open else _DIGITS
        if self.whole and math.isfinite(span):
            digits = min(digits, max(1, math.ceil(math.log2(span + 1))))
        return Scale(*self.ends, self.whole, digits)

    def _targets(self, high_precision: bool) -> list[Target]:
        return [
            Target(number, float(level.fraction), high_precision, row)
            for number, level in enumerate(self.levels)
            for row in ((0, 1) if high_precision and level.interpolated else (None,))
        ]

    @property
    def denominator(self) -> int:
        return max(level.fraction.denominator for level in self.levels)

    def price_weight(self, others: Iterable[Query]) -> Fraction:
        return Fraction(len(self.levels))

    def allocate_part(self, noise_for: Callable[[int], Noise], budget: Budget) -> Allocation:
        probes = self.probes(high_precision=True)
        if (noise := noise_for(probes)).strength >= _PRECISE_STRENGTH:
            return Allocation(noise, probes, high_precision=True)
        return Allocation(noise_for(self.draws), self.draws)

    def can_draw(self, noise: Noise) -> bool:
        return fits(self.weight, noise, self.denominator)

    def stored_numbers(self, allocation: Allocation, cells: int) -> int:
        return cells * (1 + len(self.levels)) + (2 * cells + 1) * allocation.draws

    def group_limit(self) -> tuple[int, str]:
        return MAX_QUANTILES // len(self.levels), "these quantiles"

    def exposure(self, allocation: Allocation, cells: int) -> Exposure:
        return self._noise_exposure(allocation, cells)

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise, precise = allocation.noise, allocation.high_precision
        search = RankSearch(context, self.weight, self._targets(precise), self._scale(precise), noise)
        return search.run(lambda limit: grid_for(self.weight, noise, limit, self.denominator))


@dataclass(frozen=True)
class Quantile(OfOneQuery[RankQuery]):
    """A quantile. Its margin reaches to the nearest probes that were certainly below it and above it."""

    level: Level
    type: Type
    texts: tuple[str, ...] = ()  # that the numbers stand for

    @property
    def unit(self) -> str:
        return {Kind.DATE: "days", Kind.TIMESTAMP: "seconds"}.get(self.type.kind, "")

    def expected_margin(self, forecast: Forecast) -> str:
        return f"about ±{figure(forecast.reach(self.query))} places in the sorted rows"

    def caveat(self) -> tuple[str, str] | None:
        if self.level.fraction not in (0, 1):
            return None
        return (
            "is estimated by a quantile near that end, since the exact extreme is one person's value",
            percentile_hint(self.level.fraction == 1),
        )

    def estimate(self, answers: Answers) -> Estimate:
        seen, sizes = answers.searches.get(self.query), answers.totals[self.query]
        if seen is None:
            return Known(None, None).estimate(answers)
        if "found" not in seen or seen["found"][0] is not answers:  # it serves every level
            seen["found"] = answers, _found(self.query, seen, sizes, answers.risk)
        value, low, high = seen["found"][1][:, self.query.levels.index(self.level)]
        if self.query.whole:
            exact = self.level.interpolated and not self.type.is_time
            value = np.round(value, 6) if exact else np.rint(value)
        if seen["deviation"] > _MISORDERED:  # the extreme itself may lie anywhere up to a declared bound
            low = float(self.query.low) if self.level.fraction == 0 and self.query.low is not None else low
            high = (
                float(self.query.high) if self.level.fraction == 1 and self.query.high is not None else high
            )
        found = Band(value, np.minimum(low, value), np.maximum(high, value))
        found = found.within(*self.query.ends)
        estimate = from_interval(found.unless(fewer_than(1, sizes, answers.risk)))
        if seen.get("lowered"):
            note = f"for less noise, quantiles count each person as at most {figure(seen['limit'])} rows"
            estimate = replace(estimate, notes={note: [True] * answers.cells})
        numbers: list[Any] = list(estimate.values)
        if self.texts:
            named: list[Any] = [n if n is None else self.texts[int(n)] for n in numbers]
            return replace(estimate, values=named, margins=[None] * answers.cells)
        if not self.type.is_time:
            return estimate
        unit = 1 if self.type.kind is Kind.DATE else 1e6  # margins are in days or seconds
        margins = [margin and margin / unit for margin in estimate.margins]
        times = [n if n is None else from_number(int(n), self.type) for n in numbers]
        return replace(estimate, values=times, margins=margins)


def _found(query: RankQuery, seen: dict[str, Any], sizes: Noisy, risk: float) -> Floats:
    """The values, and the two ends of their intervals, for each level and cell."""
    read = searched if "halves" in seen else bisected
    levels = enumerate(float(level.fraction) for level in query.levels)
    found = np.stack([read(seen, number, q, sizes, risk, whole=query.whole) for number, q in levels], axis=1)
    if (
        seen.get("probe deviation", seen["deviation"]) > _MISORDERED
    ):  # with less, interpolated levels may rightly pass the others
        found[0].sort(axis=0)
    return found


def percentile_hint(upper: bool) -> str:
    return f"Ask for percentile_cont({0.99 if upper else 0.01}) WITHIN GROUP (ORDER BY …), or another level."


def plan_quantiles(rows: KnownRows, folds: Sequence[Fold]) -> list[Estimator]:
    """All the levels of one value share a query."""
    levels: dict[Expr, set[Level]] = {}
    values = [_ranked(rows, fold) for fold in folds]
    for fold, value in zip(folds, values, strict=True):
        levels.setdefault(value, set()).add(_level(fold))
    return [_quantile(rows, fold, value, levels[value]) for fold, value in zip(folds, values, strict=True)]


def _texts(rows: KnownRows, fold: Fold) -> list[str] | None:
    """The public values of a text, in order. It is ranked by its place among them."""
    values = rows.values_of(fold.args[0]) if fold.args[0].type.kind is Kind.TEXT else None
    return sorted(map(str, values)) if values and len(values) <= _MOST_TEXTS else None


def _ranked(rows: KnownRows, fold: Fold) -> Expr:
    value = rows.value(fold.args[0], fold.where)
    if (texts := _texts(rows, fold)) is not None:
        places = (
            (build.holds("eq", fold.args[0], build.text(t)), build.integer(n)) for n, t in enumerate(texts)
        )
        return rows.value(Case(BIGINT, tuple(places), build.null(BIGINT)), fold.where)
    if not is_ordered(value.type):
        hint = (
            "It would show one person's own value, unless the policy declares the values "
            f"(at most {_MOST_TEXTS:,}). GROUP BY it, with count(*), to see which are common."
        )
        message = f"{fold.function} of type {value.type} cannot be answered privately"
        raise Refused(message, hint=hint, position=fold.position)
    return value


def _quantile(rows: KnownRows, fold: Fold, value: Expr, levels: set[Level]) -> Estimator:
    if len(levels) > MAX_LEVELS:
        raise Refused(f"a query can ask for at most {MAX_LEVELS} quantiles of one value", sqlstate="54000")
    known, texts = rows.range(value), _texts(rows, fold)
    if known.low == known.high and not value.type.is_time:
        return Known(texts[int(known.low)], None) if texts else Known(float(known.low))
    if value.type.is_time:
        first, last = (to_number(end, value.type) for end in _CALENDAR[value.type.kind])
        known = known.meet(Range(first, last))
    low, high = (Fraction(end) if math.isfinite(end) else None for end in (known.low, known.high))
    weight = rows.query("count", _as_number(value), rows.most_rows, 1, f"count({label(fold.args[0])})")
    whole = known.whole or value.type.is_time or value.type.kind is Kind.INTEGER
    query = RankQuery(weight, low, high, whole, tuple(sorted(levels)))
    return Quantile(query, _level(fold), value.type, tuple(texts or ()))


def _as_number(value: Expr) -> Expr:
    """A double in the units of ranges: days for a date, and microseconds for a timestamp."""
    if not value.type.is_time:
        number = build.cast(value, DOUBLE)
        return clamp(number, None, None) if value.type.is_float and range_of(value, {}).nan else number
    seconds = build.number("extract", build.text("epoch"), build.cast(value, TIMESTAMP))
    if value.type.kind is Kind.DATE:
        return build.apply("div", seconds, build.double(86_400))
    return build.apply("mul", seconds, build.double(1e6))


def _level(fold: Fold) -> Level:
    if fold.function in ("min", "max"):
        return Level(Fraction(fold.function == "max"), False)
    fraction = Fraction(cast(float, cast(Literal, fold.args[1]).value)).limit_denominator(_LEVEL_PARTS)
    return Level(fraction, fold.function == "percentile_cont" and 0 < fraction < 1)
