"""Margins for the population's values, valid however adaptively the queries were chosen."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from accountant.generalisation import Certificate, NoCertificate
from gateway.barrier import Floats
from gateway.estimates.estimators import Answers, Estimate, Estimator, Forecast
from gateway.queries.objects import ValueQuery


@dataclass(frozen=True)
class Population(Estimator):
    """Another estimator's values with the population's margins, or with `as_value`, those margins alone."""

    of: Estimator
    label: str
    as_value: bool
    obstacle: str | None  # why it can have none, whatever is measured

    @property
    def queries(self) -> tuple[ValueQuery, ...]:
        return self.of.queries

    @property
    def margin_is_of_value(self) -> bool:  # type: ignore[override]
        return self.of.margin_is_of_value

    @property
    def is_margin(self) -> bool:
        return self.as_value or self.of.is_margin

    @property
    def has_uncut(self) -> bool:  # type: ignore[override]
        return self.of.has_uncut and not self.as_value

    @property
    def unit(self) -> str:
        return self.of.unit

    def expected_margin(self, forecast: Forecast) -> str:
        return "known once it is answered, since it depends on the number of people"

    def estimate(self, answers: Answers) -> Estimate:
        plain, reason = (
            self.of.estimate(answers),
            "a group is too small, or the noise too large, to say anything",
        )
        try:
            margins = self._margins(answers).tolist()
        except NoCertificate as error:
            margins, reason = [math.nan] * answers.cells, str(error)
        found = [
            m if math.isfinite(m) and v is not None else None
            for m, v in zip(margins, plain.values, strict=True)
        ]
        lacking = [m is None and v is not None for m, v in zip(found, plain.values, strict=True)]
        notes = {**plain.notes, f"the population margin of {self.label} is NULL: {reason}": lacking}
        return (
            Estimate([*found], [None] * answers.cells, notes)
            if self.as_value
            else Estimate(plain.values, found, notes, plain.uncut)
        )

    def _margins(self, answers: Answers) -> Floats:
        certificate = answers.certificate
        if self.obstacle or not isinstance(certificate, Certificate):
            raise NoCertificate(self.obstacle or str(certificate))
        return np.broadcast_to(self.of.population_margins(answers, certificate), answers.cells)
