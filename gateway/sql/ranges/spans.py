"""Ranges as pairs of exact numbers, and what a type adds to a range.

Exact types are worked out in fractions, so that `floor(0.29 * 100)` is 29. Floating-point types are
worked out in floats, which round as the engine's do.
"""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from math import inf
from typing import TypeAlias

from adapters.types import Kind, Type, Value
from gateway.sql.ranges.model import ONLY_NAN, ONLY_NULL, Range
from gateway.sql.ranges.units import ON_A_LINE, as_written, from_number, is_linear, plain, position

Number: TypeAlias = "float | Fraction"
Span: TypeAlias = "tuple[Number, Number]"

EVERYWHERE: Span = (-inf, inf)
NOWHERE: Span = (inf, -inf)
FAITHFUL = 10**15  # a decimal with fewer digits survives the trip through a double
_BEYOND_EXACT = 10**38


def finite(number: Number) -> bool:
    return -inf < number < inf


def step_of(type: Type, whole: bool = False) -> Number:
    """The least distance between two values; zero for floating point."""
    if whole:
        return 1
    if type.is_float:
        return 0
    return Fraction(1, 10**type.scale) if type.scale else 1


def down_to(number: Number, step: Number) -> Number:
    if not step or not finite(number):
        return number
    return math.floor(number) if step == 1 else Fraction(number) // step * step


def up_to(number: Number, step: Number) -> Number:
    return -down_to(-number, step)


def loosened(span: Span, ulps: int = 4) -> Span:
    """Widen a span for an engine that rounds its last digits another way. Signs are kept."""
    low, high = float(span[0]), float(span[1])
    return (
        low - ulps * math.ulp(low) if low and finite(low) else low,
        high + ulps * math.ulp(high) if high and finite(high) else high,
    )


def span_of(known: Range, type: Type) -> Span:
    if type.is_float:
        return float(known.low), float(known.high)
    if known.whole or known.empty:
        return known.low, known.high
    if known.values is not None and len(known.values) == 1:
        (value,) = known.values
        if isinstance(value, Decimal):
            return Fraction(value), Fraction(value)
    step = step_of(type)
    return _least(known.low, step), -_least(-known.high, step)


def _least(bound: float, step: Number) -> Number:
    """The least multiple of `step` that `to_number` may put at the bound or above."""
    if not finite(bound):
        return bound
    if abs(bound) < FAITHFUL * step:
        return up_to(as_written(bound), step)
    return up_to(Fraction(bound) - Fraction(math.ulp(bound)), step)


def between(span: Span, type: Type) -> Range:
    """The values of a type that lie in a span, with NULL and NaN."""
    low, high = span
    if type.is_float:
        return Range(float(low), float(high))
    if low > high:
        return Range(inf, -inf)
    step = step_of(type)
    low = -inf if low < -_BEYOND_EXACT else up_to(min(low, _BEYOND_EXACT), step)
    high = inf if high > _BEYOND_EXACT else down_to(max(high, -_BEYOND_EXACT), step)
    return Range(plain(low), plain(high)) if low <= high else Range(inf, -inf)


def exactly(value: Value) -> Range:
    if value is None:
        return ONLY_NULL
    if value != value:
        return ONLY_NAN
    return listing(frozenset({value}))


def listing(values: frozenset[Value]) -> Range:
    """These values, and neither NULL nor NaN."""
    return Range(values=values, nullable=False, whole=bool(values) and all(map(_is_whole, values)), nan=False)


def _is_whole(value: Value) -> bool:
    if isinstance(value, Decimal):
        return value == value.to_integral_value()
    return isinstance(value, ON_A_LINE) and position(value) % 1 == 0


def fitted(known: Range, type: Type) -> Range:
    """The range with what follows from the type alone. An integer's limits are left out."""
    if type.kind is Kind.BOOLEAN and known.values is None:
        known = replace(known, values=frozenset({False, True}))
    whole = known.whole or (is_linear(type) and step_of(type) == 1)
    nan = known.nan and type.is_float
    if (whole, nan) != (known.whole, known.nan):
        known = Range(known.low, known.high, known.values, known.nullable, whole, nan)
    if known.values is None and known.low == known.high:
        low, high = span_of(known, type)
        if low == high and (value := value_at(low, type)) is not None:
            return replace(known, values=frozenset({value}))
    return known


def value_at(number: Number, type: Type) -> Value:
    """The type's value nearest to a number, or None for a time beyond the years 1 to 9999."""
    try:
        return from_number(number, type)
    except OverflowError:
        return None


def point_of(value: Value, type: Type) -> Number:
    if type.is_float:
        return float(position(value))
    return Fraction(value) if isinstance(value, Decimal) else position(value)
