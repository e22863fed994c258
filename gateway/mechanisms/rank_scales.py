"""Mapping values to places from 0 to 1, on which the search for a quantile runs, and binning those places."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adapters import build
from adapters.tree import Case, Expr
from adapters.types import DOUBLE
from gateway.barrier import Floats, Formula

DIGITS_PER_SCAN = 10
ANY_TIME = 2**56  # microseconds; a wider span is that of a timestamp without bounds

_MOST_LISTED = 2000
_TINY, _HUGE, _NARROWEST = 2.0**-20, 2.0**62, 1e-150
_REACH = math.log1p(_HUGE / _TINY)
# Shares of the larger bound, and the room that the values from zero up to each get.
_KNOTS = np.array([1, *(2.0 ** -(1 + 4 * knot) for knot in range(1, 10))])
_ROOMS = np.array([1, *(0.1875 / knot for knot in range(1, 10))])


@dataclass(frozen=True)
class Scale:
    """A map from places to values, which gives more places to the ranges where a quantile is likelier to lie.

    Without both bounds it is logarithmic. With them it is even, except that it stretches more and more
    towards zero, so that small values are resolved in proportion to their size however loose the bounds are.
    Those stretches are straight, since a logarithm would double the time of a scan.

    >>> Scale(0, 2**30, False, 20).value(np.array([0, 1 / 8, 1 / 2, 1]) * 0.1875).round(3).tolist()
    [0.0, 0.125, 2097152.0, 33554432.0]
    >>> Scale(1, 8, True, 3).value(np.array([0, 0.5, 1])).tolist()
    [0.5, 4.5, 8.5]
    """

    low: float
    high: float
    whole: bool
    digits: int  # binary ones, of a place

    @property
    def _is_open(self) -> bool:
        return math.isinf(self.high - self.low)

    @property
    def is_exhaustive(self) -> bool:
        """Whether every whole number has a bin of its own."""
        return self.whole and self.high - self.low < 2**self.digits

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """The places and values between which a bounded scale is straight."""
        low, high, ends = self.low, self.high, np.array([0.0, 1.0])
        if self.is_exhaustive:  # probes fall between whole numbers
            return ends, low - 0.5 + ends * 2.0**self.digits
        knots = np.concatenate([-_KNOTS, _KNOTS[::-1]]) * max(-low, high)
        values = np.array([low, *knots[(low < knots) & (knots < high)], high])
        if len(values) == 2 or (self.whole and high - low > ANY_TIME) or high - low < _NARROWEST:
            return ends, np.array([low, high])
        rooms = np.interp(values, knots, np.concatenate([-_ROOMS, _ROOMS[::-1]]))
        return (rooms - rooms[0]) / (rooms[-1] - rooms[0]), values

    @property
    def straight_from(self) -> float:
        """The place from which the scale is one straight line."""
        return math.inf if self._is_open else float(self._knots[0][-2])

    def value(self, place: Floats) -> Floats:
        if not self._is_open:
            return np.asarray(np.interp(place, *self._knots))
        reach = (2 * place - 1) * _REACH
        return np.asarray(np.sign(reach) * np.expm1(np.abs(reach)) * _TINY)

    def place(self, value: Expr, parts: float, low: float, high: float) -> Expr:
        """The inverse of `value`, times `parts`, for the engine. It holds between these two places."""
        if self._is_open:
            size = build.number("ln", _plus(_times(build.number("abs", value), 1 / _TINY), 1))
            reach = build.number("mul", build.number("sign", value), size)
            return _times(_plus(reach, _REACH), parts / 2 / _REACH)
        places, values = self._knots
        lengths = np.maximum(np.diff(values), _NARROWEST**1.5) / np.diff(places)
        (_, lowest), *higher = (
            (
                build.holds("ge", value, build.double(values[at])),
                _times(_plus(value, places[at] * lengths[at] - values[at]), parts / lengths[at]),
            )
            for at in np.flatnonzero((places[1:] > min(low, places[-2])) & (places[:-1] <= high))
        )
        return Case(DOUBLE, tuple(reversed(higher)), lowest) if higher else lowest


@dataclass(frozen=True, eq=False)
class Bins:
    """One scan's bins of places. They are fine only where a search is, so that few rows leave the engine."""

    scale: Scale
    low: float = 0  # probes stay between these two places, so the bins beyond them do not matter
    high: float = 1
    depth: int = 0  # the digits that earlier scans have resolved
    searched: Sequence[float] = ()  # places

    @cached_property
    def _split(self) -> dict[int, Floats]:
        """By a number of digits, the only bins of that width that have finer ones. The finest come first."""
        digits = range(self.depth, 0, -DIGITS_PER_SCAN)
        listed = {digit: np.unique(np.ceil(np.multiply(self.searched, 2.0**digit))) for digit in digits}
        return {digit: bins for digit, bins in listed.items() if len(bins) <= _MOST_LISTED}

    @property
    def _finest(self) -> int:
        return min(self.depth + DIGITS_PER_SCAN, self.scale.digits)

    @cached_property
    def _ends(self) -> tuple[float, float]:
        parts = 2.0 ** min(self._split, default=self._finest)
        low, high = sorted((self.low, self.high))
        return math.floor(low * parts) / parts, math.ceil(high * parts) / parts

    def nearest_edge(self, places: Floats) -> Floats:
        """Only at an edge does a probe count just the rows at or below it."""
        places = np.clip(places, *self._ends)
        parts = np.full(places.shape, self.parts)
        for digit, bins in self._split.items():
            parts[~np.isin(np.ceil(places * 2.0**digit), bins)] = 2.0**digit
        return np.asarray(np.rint(places * parts) / parts)

    @property
    def parts(self) -> float:
        """How many of the finest bins span the whole scale. A probe's point is its place times this."""
        return 2.0**self._finest

    def formula(self, value: Expr) -> Formula:
        """The upper edge of the value's bin, in `parts`."""
        (low, high), column = self._ends, build.new_column(DOUBLE)
        placed = self.scale.place(value, self.parts, low, high)
        is_cheap = self.scale.straight_from <= low  # so it is worked out only for the rows that need it
        place = placed if is_cheap else column

        def number(digit: int) -> Expr:
            return build.number("ceil", _times(place, 2.0**digit / self.parts))

        result = number(self._finest)
        for digit, bins in self._split.items():
            is_split = build.holds("in", number(digit), *map(build.double, bins))
            result = build.when(is_split, result, _times(number(digit), self.parts / 2.0**digit))
        if self.depth:
            first, last = map(build.double, self.scale.value(np.array([low, high])))
            beyond = (
                (build.holds("le", value, first), build.double(low * self.parts)),
                (build.holds("gt", value, last), build.double(2 * self.parts)),
            )
            result = Case(DOUBLE, beyond, result)
        edge = (build.new_column(DOUBLE), result)
        return Formula((), ((edge,),) if is_cheap else (((column, placed),), (edge,)))


def _plus(value: Expr, number: float) -> Expr:
    return build.number("add", value, build.double(number)) if number else value


def _times(value: Expr, number: float) -> Expr:
    return build.number("mul", value, build.double(number)) if number != 1 else value
