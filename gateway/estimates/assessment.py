"""One aggregate's values in some cells, with all that is known of their errors."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adapters.columns import are_null
from gateway.barrier import Floats
from gateway.estimates.estimators import Answers, Estimate, Estimator, nullable
from gateway.estimates.intervals import Noisy
from gateway.estimates.sums import Count
from gateway.estimates.tails import Clipped
from gateway.queries.objects import ValueQuery


@dataclass(frozen=True)
class Assessment:
    """What few statements need is worked out when they ask for it."""

    estimator: Estimator
    answers: Answers  # their totals have their allowances
    clipped: Mapping[ValueQuery, Clipped]
    picked: bool  # whether cells were picked by their noise, so that the margins must hold for all at once
    unchecked: bool  # whether the totals are mere guesses

    @cached_property
    def estimate(self) -> Estimate:
        return self.estimator.estimate(self.answers)

    @cached_property
    def margins(self) -> Sequence[float | None]:
        if self.unchecked:
            return [math.inf] * self.answers.cells
        if not self.picked:
            return self.estimate.margins
        wide = np.array(self.estimator.estimate(replace(self.answers, risk=self.risk)).margins, np.float64)
        own = np.array(self.estimate.margins, np.float64)
        return nullable(np.maximum(own, np.where(np.isnan(wide), np.inf, wide)))

    @cached_property
    def noise(self) -> Floats:
        """The margins of the noise alone."""
        if self._clipped_queries:
            return np.minimum(self._with_allowances(lambda *_: 0.0), self._numbers(self.margins))
        return self._numbers(self.margins) - self.bias

    @cached_property
    def bias(self) -> Floats:
        """What the limits that were found may add to the noise."""
        if not self._clipped_queries:
            return np.zeros(self.answers.cells) if (own := self.estimate.allowance) is None else own
        wide = self._with_allowances(lambda clipped, noisy: clipped.biases(noisy, self.answers.risk))
        return np.where(np.isinf(self.noise), 0, np.maximum(wide - self.noise, 0))

    @cached_property
    def reaches(self) -> Floats:
        """How far each query's noise moves each value, with its sign. Their norm is the noise's margin."""
        queries = list(dict.fromkeys(self.estimator.queries))
        if isinstance(self.estimator, Count):  # its margin is rounded, and its own rounding adds to its noise
            noisy = self.answers.totals[self.estimator.query]
            rounding = np.sqrt(1 + np.minimum(1 / 12 / noisy.variance, 1.5))
            return np.array([np.maximum(noisy.noise_reach(self.risk) * rounding, self.noise)])
        if len(queries) == 1:
            return self.noise[None]
        steps = {query: np.sqrt(self.answers.totals[query].variance) / 4 for query in queries}
        moves = np.nan_to_num([self._moved(q, step) - self._moved(q, -step) for q, step in steps.items()])
        moves[:, ~moves.any(axis=0)] = 1
        scaled: Floats = np.where(moves, moves / np.linalg.norm(moves, axis=0) * self.noise, 0)
        return scaled

    @cached_property
    def unbounded(self) -> list[ValueQuery]:
        """The queries whose limits may cut off more than can be allowed for."""
        totals = self.answers.totals
        divisors = {query.weight.follows for query in self._clipped_queries}  # their sums lose the same rows
        queries = (query for query in self._clipped_queries if query not in divisors)
        return [query for query in queries if self.clipped[query].is_unbounded(totals[query])]

    def slope(self, query: ValueQuery) -> Floats:
        """How far each value moves with one query's total."""
        step = np.sqrt(self.answers.totals[query].variance) / 4
        step = np.ceil(step) if self.estimator.has_uncut else step  # those are linear, but may be rounded
        return np.nan_to_num(
            (self._moved(query, step) - self._moved(query, -step)) / (2 * step), posinf=0, neginf=0
        )

    @property
    def risk(self) -> float:
        return self.answers.risk / (max(self.answers.cells, 1) if self.picked else 1)

    @property
    def _clipped_queries(self) -> list[ValueQuery]:
        return [query for query in dict.fromkeys(self.estimator.queries) if query in self.clipped]

    def _numbers(self, margins: Sequence[float | None]) -> Floats:
        """A value without a margin has no bound."""
        numbers = np.array(margins, np.float64)
        return np.where(np.isnan(numbers) & ~are_null(self.estimate.values), np.inf, numbers)

    def _with_allowances(self, allowance: Callable[[Clipped, Noisy], Any]) -> Floats:
        totals = dict(self.answers.totals)
        for query, clipped in self.clipped.items():
            totals[query] = replace(totals[query], allowance=allowance(clipped, totals[query]))
        answers = replace(self.answers, totals=totals, risk=self.risk)
        return self._numbers(self.estimator.estimate(answers).margins)

    def _moved(self, query: ValueQuery, step: Floats) -> Floats:
        noisy = self.answers.totals[query]
        moved = replace(noisy, totals=noisy.totals + step)
        found = self.estimator.estimate(replace(self.answers, totals={**self.answers.totals, query: moved}))
        return np.array(found.values, np.float64) if found.uncut is None else found.uncut
