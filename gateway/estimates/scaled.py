"""Aggregates that are computed from another aggregate, such as a multiple of a sum."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accountant.generalisation import Certificate
from gateway.barrier import Floats
from gateway.estimates.estimators import Answers, Estimate, Estimator, Forecast, nullable, whole_numbers
from gateway.estimates.sums import Total
from gateway.queries.objects import ValueQuery
from gateway.util.figures import figure


@dataclass(frozen=True)
class Scaled(Estimator):
    """A multiple of another, plus a constant."""

    of: Estimator
    times: float
    plus: float = 0.0

    @property
    def queries(self) -> tuple[ValueQuery, ...]:
        return self.of.queries

    @property
    def has_uncut(self) -> bool:  # type: ignore[override]
        return self.of.has_uncut

    @property
    def generalises(self) -> bool:
        return self.of.generalises

    def expected_margin(self, forecast: Forecast) -> str | None:
        margin = self.of.expected_margin(forecast)
        scales = margin and margin.startswith("±") and abs(self.times) != 1
        return f"{figure(abs(self.times))} times {margin}" if scales else margin

    def population_margins(self, answers: Answers, certificate: Certificate) -> Floats:
        return self.of.population_margins(answers, certificate) * abs(self.times)

    def estimate(self, answers: Answers) -> Estimate:
        found = self.of.estimate(answers)
        values: list[Any] = list(found.values)
        return replace(
            found,
            values=[None if value is None else value * self.times + self.plus for value in values],
            margins=[None if margin is None else margin * abs(self.times) for margin in found.margins],
            uncut=None if found.uncut is None else found.uncut * self.times + self.plus,
        )


@dataclass(frozen=True)
class WholeTotal(Total):
    """A count that was measured as a sum of flags."""

    unit = "rows"

    def estimate(self, answers: Answers) -> Estimate:
        found = super().estimate(answers)
        values, margins = (np.array(part, np.float64) for part in (found.values, found.margins))
        uncut = None if found.uncut is None else np.rint(found.uncut)
        return Estimate(whole_numbers(np.rint(values)), nullable(np.ceil(margins - 0.5) + 0.0), uncut=uncut)
