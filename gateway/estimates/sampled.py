"""Margins that include sampling error, for the aggregates that are functions of counts and sums."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gateway.barrier import Floats, GaussianNoise
from gateway.estimates.assessment import Assessment
from gateway.estimates.estimators import Answers, Estimator, nullable
from gateway.estimates.matrices import square_root, transposed
from gateway.estimates.sums import Count
from gateway.queries.statistical import StatisticalQuery


def normal_reach(risk: float) -> float:
    return GaussianNoise.tail(risk / 2)


def is_of_totals(estimator: Estimator) -> bool:
    queries = estimator.queries
    return bool(queries) and estimator.generalises and all(isinstance(q, StatisticalQuery) for q in queries)


@dataclass(frozen=True)
class Sampled(Assessment):
    """An estimate whose margins include sampling error, by the delta method."""

    queries: Sequence[StatisticalQuery]
    factors: Floats  # for each cell and query, how far each independent part of the sampling error moves it

    @cached_property
    def sampling(self) -> Floats:
        """How far each of those parts moves each value, with its sign."""
        parts = np.moveaxis(self.factors, (0, 1, 2), (2, 1, 0)) * normal_reach(self.risk)
        if isinstance(self.estimator, Count):
            return np.array(parts[:, list(self.queries).index(self.estimator.query.weight)])
        moves = np.array([(self._after(part) - self._after(-part)) / 2 for part in parts])
        return np.where(np.isnan(moves), np.inf, moves)

    @cached_property
    def margins(self) -> Sequence[float | None]:
        allowance = np.nan_to_num(self._numbers(self._plain.margins) - self._plain.noise, posinf=np.inf)
        margins = self.noise + allowance
        return nullable(np.ceil(margins) if isinstance(self.estimator, Count) else margins)

    @cached_property
    def noise(self) -> Floats:
        reach = np.linalg.norm(self.sampling, axis=0)
        return np.where(np.isnan(self._plain.noise), np.nan, np.hypot(self._plain.noise, reach))

    @cached_property
    def bias(self) -> Floats:
        return self._plain.bias

    @cached_property
    def reaches(self) -> Floats:
        return self._plain.reaches

    @cached_property
    def _plain(self) -> Assessment:
        return Assessment(self.estimator, self.answers, self.clipped, self.picked, self.unchecked)

    def _after(self, moves: Floats) -> Floats:
        totals = dict(self.answers.totals)
        for query, move in zip(self.queries, moves, strict=True):
            totals[query] = replace(totals[query], totals=totals[query].totals + move)
        found = self.estimator.estimate(replace(self.answers, totals=totals))
        return np.array(found.values, np.float64) if found.uncut is None else found.uncut


def with_sampling(
    folds: Sequence[Assessment], queries: Sequence[StatisticalQuery], stored: dict[str, object] | None
) -> list[Assessment]:
    """`stored` has the second moments of a person's totals in those queries."""
    factors = _factors(queries, stored, folds[0].answers)
    return [
        Sampled(f.estimator, f.answers, f.clipped, f.picked, f.unchecked, queries, factors)
        if is_of_totals(f.estimator)
        else f
        for f in folds
    ]


def _factors(
    queries: Sequence[StatisticalQuery], stored: dict[str, object] | None, answers: Answers
) -> Floats:
    """A square root of each cell's covariance. NaN if none was measured."""
    if stored is None:
        return np.full((answers.cells, len(queries), len(queries)), np.nan)
    moments = np.moveaxis(np.asarray(stored["moments"]), -1, 0)
    limits = np.array([answers.totals[query].limit for query in queries])
    # A mean's sum that was stored earlier may have been taken around another centre.
    recentred = np.eye(len(queries))
    for at, (query, shift) in enumerate(zip(queries, np.asarray(stored["shifts"]), strict=True)):
        if query.follows and query.follows in queries:
            recentred[at, list(queries).index(query.follows)] = shift - (answers.totals[query].shift or 0)
    scaled = recentred @ moments @ transposed(recentred) / np.outer(limits, limits)
    return np.asarray(limits[:, None] * square_root(np.nan_to_num(scaled)))
