"""The aggregates that are functions of counts and sums."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from accountant.generalisation import Certificate
from adapters.types import Value
from gateway.barrier import Floats
from gateway.estimates.estimators import (
    Answers,
    Estimate,
    Estimator,
    Forecast,
    OfOneQuery,
    fewer_than,
    from_interval,
    nullable,
    whole_numbers,
)
from gateway.estimates.intervals import Band, Noisy
from gateway.queries.objects import ValueQuery
from gateway.queries.statistical import StatisticalQuery
from gateway.util.figures import figure

_CHANCE_TRUTH = 1e-4  # that noise alone makes bool_or true
_RESOLUTION = 1e-7  # a variance this far below the mean square may be only rounding
_AVERAGES = ("avg", "regr_avgx", "regr_avgy")


@dataclass(frozen=True, slots=True)
class _Certified(Noisy):
    """Totals whose reach is to the population's, and holds for all of them at once."""

    def noise_reach(self, risk: float) -> Floats:
        return self.drift

    def over(self, count: Noisy, risk: float) -> Band:
        ratio = self.interval(risk) / count.interval(risk)
        return replace(ratio, value=Noisy.over(self, count, risk).value)


class _OfSums(Estimator):
    @property
    def generalises(self) -> bool:
        return all(query.weight is query for query in self.queries)

    def population_margins(self, answers: Answers, certificate: Certificate) -> Floats:
        totals = {
            query: _Certified(n.totals, n.variance, n.limit, n.tail, drift, n.allowance, n.shift)
            for query in self.queries
            for n in [answers.totals[query]]
            for drift in [np.broadcast_to(n.drift, answers.cells)]
        }
        return np.array(self.estimate(replace(answers, totals=totals)).margins, np.float64)


@dataclass(frozen=True)
class Count(OfOneQuery[ValueQuery], _OfSums):
    most: float = 2.0**62
    among: ValueQuery | None = None  # a count of the same grouping that it cannot pass
    has_uncut = True

    @property
    def unit(self) -> str:
        return {"count": "rows", "any": "people"}.get(self.query.weight.kind, "values")

    def expected_margin(self, forecast: Forecast) -> str:
        return f"±{figure(max(math.ceil(forecast.reach(self.query) - 0.5), 0))}"

    def population_margins(self, answers: Answers, certificate: Certificate) -> Floats:
        return super().population_margins(answers, certificate) + 1  # the count and its margin are rounded

    def estimate(self, answers: Answers) -> Estimate:
        noisy = answers.totals[self.query]
        totals, reach = noisy.totals, noisy.reach(answers.risk)
        if self.among and (whole := answers.totals.get(self.among)):
            reach = np.where(whole.totals < totals, np.maximum(reach, whole.reach(answers.risk)), reach)
            totals = np.minimum(totals, whole.totals)
        counts = np.clip(np.rint(totals), 0, self.most)
        margins = np.clip(np.ceil(reach - 0.5), 0, self.most) + 0.0
        return Estimate(whole_numbers(counts), nullable(margins), uncut=np.rint(noisy.totals))


def _summed(query: StatisticalQuery, centre: float, answers: Answers) -> tuple[Noisy, float]:
    """A sum's totals, and the centre around which they were taken."""
    noisy = answers.totals[query]
    measured = query.centred.query if query.centred and noisy.shift is not None else query
    if measured.tied and measured.follows:  # each row that the count lost may have had the most
        noisy = replace(
            noisy, allowance=answers.totals[measured.follows].allowance * float(measured.bound or 1)
        )
    return noisy, centre + (noisy.shift or 0)


@dataclass(frozen=True)
class Total(_OfSums):
    """A sum, taken around `centre` if it shares its query with an average."""

    query: StatisticalQuery
    centre: float = 0.0
    sign: int = 0  # of every value, if they share one
    divided: bool = False  # whether it is only divided by `query.follows`, so that their losses cancel
    has_uncut = True

    @property
    def queries(self) -> tuple[ValueQuery, ...]:
        return (self.query.follows, self.query) if self.query.follows else (self.query,)

    def expected_margin(self, forecast: Forecast) -> str:
        by_count = self.centre * forecast.reach(self.query.follows) if self.query.follows else 0
        return f"±{figure(math.hypot(forecast.reach(self.query), by_count))}"

    def estimate(self, answers: Answers) -> Estimate:
        noisy, centre = _summed(self.query, self.centre, answers)
        if self.query.follows:  # it loses the rows that the count loses
            count = answers.totals[self.query.follows]
            each = np.abs(noisy.totals) / np.maximum(count.totals, np.sqrt(count.variance)) + abs(centre)
            noisy = replace(
                noisy,
                allowance=noisy.allowance + (0 if self.divided else np.nan_to_num(each) * count.allowance),
            )
            if self.divided:  # by the count as it is shown
                count = replace(count, totals=np.rint(count.totals))
            noisy = noisy.plus(count, centre) if centre else noisy
        shown = np.where(noisy.totals * self.sign < 0, 0, noisy.totals)
        return Estimate(nullable(shown), nullable(noisy.reach(answers.risk)), uncut=noisy.totals)


@dataclass(frozen=True)
class Anybody(OfOneQuery[StatisticalQuery]):
    """Whether enough people have a row that counts. Its margin is how many could go unnoticed."""

    negated: bool
    margin_is_of_value = False
    unit = "people"

    def caveat(self) -> tuple[str, str]:
        hint = "count(*) FILTER (WHERE …) gives their number, with a margin."
        return "ignores a few rows that would change its result, since the noise hides them", hint

    def estimate(self, answers: Answers) -> Estimate:
        noisy = answers.totals[self.query]
        needed = np.maximum(noisy.noise_reach(2 * _CHANCE_TRUTH), 0.5)
        gaps = nullable(noisy.totals - needed)
        values: list[Value] = [None if gap is None else (gap >= 0) != self.negated for gap in gaps]
        return Estimate(values, nullable(np.floor(needed + noisy.reach(answers.risk))))


@dataclass(frozen=True, slots=True)
class Mean:
    """The mean of a value between `low` and `high`, which is summed around `centre`.

    No query: it is constant.
    """

    query: StatisticalQuery | None
    centre: float
    low: float
    high: float


@dataclass(frozen=True)
class Moments(_OfSums):
    """Averages, spreads and regressions, from the means of centred values and of their products.

    `means` holds those that the function needs, of x, y, xx, yy and xy, where x and y are taken around
    `origins`.
    """

    function: str
    count: StatisticalQuery
    means: Mapping[str, Mean]
    origins: Mapping[str, float]

    @property
    def queries(self) -> tuple[ValueQuery, ...]:
        return (self.count, *(mean.query for mean in self.means.values() if mean.query))

    def expected_margin(self, forecast: Forecast) -> str | None:
        if self.function not in _AVERAGES:
            return super().expected_margin(forecast)
        least = forecast.reach(self.queries[-1])
        return f"±{figure(least)} to ±{figure(least * math.sqrt(2))}, divided by the group's rows"

    def population_margins(self, answers: Answers, certificate: Certificate) -> Floats:
        count = answers.totals[self.count]
        return np.where(
            count.totals > count.drift, super().population_margins(answers, certificate), math.nan
        )

    def estimate(self, answers: Answers) -> Estimate:
        count = answers.totals[self.count]
        by_size = self.function.endswith(("_samp", "_sxx", "_syy", "_sxy"))
        risk = answers.risk / max(1, len(set(self.queries)) - 1 + by_size)
        means = {name: self._mean(mean, count, answers, risk) for name, mean in self.means.items()}
        result = self._formula(means, count.interval(risk).within(0, math.inf))
        fewest = 2 if self.function.endswith(("_samp", "corr", "slope", "intercept", "r2")) else 1
        return from_interval(result.unless(fewer_than(fewest, count, answers.risk)))

    @staticmethod
    def _mean(mean: Mean, count: Noisy, answers: Answers, risk: float) -> Band:
        if mean.query is None:
            return Band(*[np.full(answers.cells, mean.centre)] * 3)
        noisy, centre = _summed(mean.query, mean.centre, answers)
        return noisy.over(count, risk).shifted(centre).within(mean.low, mean.high)

    def _spread(self, means: Mapping[str, Band], a: str, b: str) -> Band:
        most = math.prod((self.means[name].high - self.means[name].low) / 2 for name in (a, b))
        most = math.inf if math.isnan(most) else most
        if a == b:
            return (means[a + a] - means[a].squared()).within(0, most)
        return (means["xy"] - means[a] * means[b]).within(-most, most)

    def _divisor(self, means: Mapping[str, Band], name: str) -> Band:
        """A variance, or NULL where it cannot be told from zero."""
        spread = self._spread(means, name, name)
        rounding = _RESOLUTION * means[name + name].value
        return spread.unless((spread.value <= rounding) | (spread.value < (spread.high - spread.value) / 2))

    def _formula(self, means: Mapping[str, Band], size: Band) -> Band:
        name = self.function
        if name in _AVERAGES:
            (variable,) = means
            return means[variable].shifted(self.origins[variable])
        if name in ("regr_sxx", "regr_syy", "regr_sxy"):
            return self._spread(means, name[-2], name[-1]) * size
        if name.startswith(("var", "stddev", "covar")):
            spread = self._spread(means, "x", "y" if name.startswith("covar") else "x")
            if name.endswith("_samp"):
                n = size.within(2, math.inf)
                spread *= Band(*(1 + 1 / (part - 1) for part in (n.value, n.high, n.low)))
            return spread.root() if name.startswith("stddev") else spread
        covariance, across = self._spread(means, "x", "y"), self._divisor(means, "x")
        if name in ("corr", "regr_r2"):
            correlation = (covariance / (across * self._divisor(means, "y")).root()).within(-1, 1)
            return correlation if name == "corr" else correlation.squared()
        slope = covariance / across
        if name == "regr_slope":
            return slope
        return means["y"].shifted(self.origins["y"]) - slope * means["x"].shifted(self.origins["x"])
