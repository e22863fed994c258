"""What is known about the values of one expression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from adapters.base import checkpoint
from adapters.types import Value
from gateway.sql.ranges.units import ON_A_LINE, position


@dataclass(frozen=True, slots=True)
class Range:
    """Every value other than NULL and NaN lies from `low` to `high`, and in `values` if those are known.

    The bounds are in the units of `to_number`. `whole` says that every value is a whole number. `nan`
    says that a floating-point value may be NaN, which matters because NaN compares above every
    number. The fields are brought into step with each other:

    >>> Range(high=4.5, values=frozenset({1, 3, 5}))
    Range(low=1, high=3, values=frozenset({1, 3}), nullable=True, whole=False, nan=True)
    """

    low: float = -inf
    high: float = inf
    values: frozenset[Value] | None = None
    nullable: bool = True
    whole: bool = False
    nan: bool = True

    def __post_init__(self) -> None:
        checkpoint()
        low, high, values = self.low, self.high, self.values
        if self.whole:
            low = math.ceil(low) if math.isfinite(low) else low
            high = math.floor(high) if math.isfinite(high) else high
        if values:
            low, high, values = _in_step(low, high, values)
        if low > high or (values is not None and not values):
            low, high, values = inf, -inf, frozenset()
        if low is not self.low or high is not self.high or values is not self.values:
            object.__setattr__(self, "low", low)
            object.__setattr__(self, "high", high)
            object.__setattr__(self, "values", values)

    @property
    def empty(self) -> bool:
        """Whether no value is possible, NULL and NaN aside."""
        return self.low > self.high

    @property
    def bounded(self) -> bool:
        """Whether `low` and `high` are both finite, which those of an empty range are not."""
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def impossible(self) -> bool:
        """Whether not even NULL or NaN is possible, so that there is no such row."""
        return self.empty and not self.nullable and not self.nan

    def meet(self, other: Range) -> Range:
        """What both ranges allow."""
        if self.values is None or other.values is None:
            values = other.values if self.values is None else self.values
        else:
            values = self.values & other.values
        return Range(
            max(self.low, other.low),
            min(self.high, other.high),
            values,
            self.nullable and other.nullable,
            self.whole or other.whole,
            self.nan and other.nan,
        )

    def join(self, other: Range) -> Range:
        """What either range allows."""
        return join_all((self, other))

    def or_null(self, nullable: bool = True) -> Range:
        if nullable == self.nullable:
            return self
        return Range(self.low, self.high, self.values, nullable, self.whole, self.nan)

    def or_nan(self, nan: bool) -> Range:
        return (
            self
            if nan == self.nan
            else Range(self.low, self.high, self.values, self.nullable, self.whole, nan)
        )

    def not_null(self) -> Range:
        return self.or_null(False)


def _in_step(low: float, high: float, values: frozenset[Any]) -> tuple[float, float, frozenset[Value]]:
    if None in values:
        values -= {None}
    sample = next(iter(values), None)
    if not isinstance(sample, ON_A_LINE):
        return low, high, values
    if isinstance(sample, float):
        values = frozenset(value for value in values if value == value)
    if values and low <= (least := position(min(values))) and (most := position(max(values))) <= high:
        return least, most, values
    values = frozenset(value for value in values if low <= position(value) <= high)
    return (position(min(values)), position(max(values)), values) if values else (low, high, values)


def join_all(ranges: Sequence[Range]) -> Range:
    """What any of the ranges allows, in time linear in their sizes."""
    filled = [each for each in ranges if not each.empty]
    lists = {id(each.values): each.values for each in filled if each.values is not None}
    listed = all(each.values is not None for each in filled)
    return Range(
        min((each.low for each in filled), default=inf),
        max((each.high for each in filled), default=-inf),
        frozenset().union(*lists.values()) if listed else None,
        any(each.nullable for each in ranges),
        bool(filled) and all(each.whole for each in filled),
        any(each.nan for each in ranges),
    )


ANYTHING = Range()
NOT_NULL = Range(nullable=False)
NOTHING = Range(values=frozenset(), nullable=False, nan=False)
ONLY_NULL = NOTHING.or_null()
ONLY_NAN = NOTHING.or_nan(True)
