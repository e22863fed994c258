"""Quantiles by noisy bisection, in all cells at once.

A probe asks each cell for (the weight at or below a point) - q * (the whole weight). One person moves
that by at most max(q, 1 - q) times their weight in the cell, and the core bounds those weights.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from gateway.core import bounding
from gateway.core.bounding import Grid, Term
from gateway.mechanisms.grids import grid_for
from gateway.mechanisms.noise import Noise
from gateway.mechanisms.reading import Reading
from gateway.mechanisms.stored import Floats, pack
from gateway.queries.objects import Level, RankQuery

EXACTING_STRENGTH = 10  # of one probe: noise so small that single rows can be told apart
_DIGITS, _OPEN_DIGITS, _EXACTING_DIGITS = 20, 26, 50
_TINY, _HUGE = 2.0**-20, 2.0**62
_RUNAWAY = 1e-3  # the chance that noise carries a search past the last row


@dataclass(frozen=True, slots=True)
class Search:
    """The public shape of the bisections. It maps 0..1 onto the values, logarithmically if they are unbounded."""

    query: RankQuery
    exacting: bool

    @property
    def _span(self) -> float | None:
        low, high = self.query.low, self.query.high
        return None if low is None or high is None else float(high - low)

    @property
    def digits(self) -> int:
        most = _EXACTING_DIGITS if self.exacting else _OPEN_DIGITS if self._span is None else _DIGITS
        if self._span is None or not self.query.whole:
            return most
        return min(most, max(1, math.ceil(math.log2(self._span + 1))))

    @property
    def probes(self) -> int:
        """How many times noise is drawn: once for the size, then for each digit of each search."""
        return 1 + self.digits * sum(map(self.searches, self.query.levels))

    def searches(self, level: Level) -> int:
        return 2 if self.exacting and level.interpolated else 1

    def point(self, place: Floats) -> Floats:
        if self._span is None:
            reach = (2 * place - 1) * math.log1p(_HUGE / _TINY)
            return np.asarray(np.sign(reach) * np.expm1(np.abs(reach)) * _TINY)
        low = float(self.query.low or 0)
        if self.query.whole and self._span < 2**self.digits:  # probes fall between whole numbers
            return low - 0.5 + place * float(2**self.digits)
        return low + place * self._span


def denominator(query: RankQuery) -> int:
    return max(level.fraction.denominator for level in query.levels)


class _Weights:
    """The exact weight at or below any point, in each cell."""

    def __init__(self, reading: Reading, term: Term, noise: Noise) -> None:
        rows = reading.run(bounding.weights(reading.owned, reading.cells, term, noise.norm))
        cells = np.array([row[0] for row in rows], np.int64)
        self._values, ranks = np.unique(np.array([row[1] for row in rows], np.float64), return_inverse=True)
        stride = len(self._values) + 1
        order = np.argsort(places := cells * stride + ranks)
        self._places = places[order]
        self._running = np.cumsum(np.array([0, *(rows[i][2] or 0 for i in order.tolist())], object))
        self._starts = np.arange(reading.cells.count, dtype=np.int64) * stride
        self._before = self._running[np.searchsorted(self._places, self._starts)]
        self.whole = self.up_to(np.full(reading.cells.count, np.inf))

    def up_to(self, points: Floats) -> NDArray[np.object_]:
        ends = np.searchsorted(self._places, self._starts + np.searchsorted(self._values, points, "right"))
        weights: NDArray[np.object_] = self._running[ends] - self._before
        return weights


def release_quantiles(reading: Reading, search: Search, noise: Noise, found: float | None) -> bytes:
    """Costs `search.probes` times the noise's `cost`."""
    query = search.query
    grid = grid_for(query.weight, noise, found, denominator(query))
    weights = _Weights(reading, Term(reading.amount(query.weight), grid), noise)
    limit = grid.limit * grid.step
    sizes = np.array(noise.perturb(weights.whole.tolist(), grid.limit), np.float64) * grid.step
    guard = max(0.5, noise.deviation(limit) * noise.tail(_RUNAWAY / search.digits))
    arrays = {"totals": sizes}
    for number, level in enumerate(query.levels):
        value = np.zeros_like(sizes)
        for offset, share in _targets(level, sizes, guard, search):
            place, points, gaps = _bisect(weights, search, level.fraction, offset, grid, noise)
            value += share * search.point(place)
        # The ends are only ever quantiles near the ends, and their margins are about those.
        gaps = gaps - offset if level.fraction in (0, 1) else gaps
        arrays |= {f"value {number}": value, f"points {number}": points, f"gaps {number}": gaps}
    return pack({"limit": limit, "deviation": noise.deviation(limit), "guard": guard}, **arrays)


def _targets(level: Level, sizes: Floats, guard: float, search: Search) -> Iterator[tuple[Floats, Floats]]:
    """For each search, the rank to find less q times the size, and its share of the result."""
    q, rows = float(level.fraction), np.maximum(np.rint(sizes), 1)
    guards = np.minimum(guard, rows / 2)
    if not search.exacting:
        ranks, shares = [q * rows], [np.ones_like(rows)]
    elif level.interpolated:
        part, before = np.modf(q * (rows - 1))
        ranks, shares = [before + 1.5, before + 0.5], [part, 1 - part]
    else:
        ranks, shares = [np.ceil(q * rows - 1e-9) - 0.5], [np.ones_like(rows)]
    for rank, share in zip(ranks, shares, strict=True):
        yield np.clip(rank, guards, rows - guards) - q * rows, share


def _bisect(
    weights: _Weights, search: Search, level: Fraction, offset: Floats, grid: Grid, noise: Noise
) -> tuple[Floats, Floats, Floats]:
    above, parts = level.numerator, level.denominator
    sensitivity = max(above, parts - above) * grid.limit
    place = np.full(len(offset), 0.5)
    points, gaps = [], []
    for digit in range(search.digits):
        points.append(search.point(place))
        exact = parts * weights.up_to(points[-1]) - above * weights.whole
        gaps.append(np.array(noise.perturb(exact.tolist(), sensitivity), np.float64) * grid.step / parts)
        place = place + np.where(gaps[-1] >= offset, -1, 1) * 0.25 / 2**digit
    return place, np.array(points), np.array(gaps)
