"""Values as points on a line: dates in days since 1970, timestamps in microseconds, booleans as 0 and 1."""

from __future__ import annotations

import math
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

from adapters.notation.units import DAY
from adapters.types import Kind, Type, Value

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
WHOLE_DOUBLES = 2**53  # doubles hold every whole number up to here, and no fraction beyond

ON_A_LINE = (int, float, Decimal, date)  # bool is an int, and datetime a date


def is_linear(type: Type) -> bool:
    return type.is_number or type.is_time or type.kind is Kind.BOOLEAN


def plain(number: float | Fraction | Decimal) -> float:
    """The nearest float, or an int where that is exact or nearer. It never reverses an order."""
    if isinstance(number, int | float):
        return +number  # a bool becomes an int
    if isinstance(number, Decimal) and not number.is_finite():
        return float(number)
    nearest = round(number)
    return nearest if nearest == number or abs(nearest) >= WHOLE_DOUBLES else float(number)


def position(value: Value) -> float:
    if type(value) is int or type(value) is float:
        return value
    if isinstance(value, datetime):
        return (value - EPOCH) // MICROSECOND
    if isinstance(value, date):
        return value.toordinal() - EPOCH.toordinal()
    if isinstance(value, int | float | Decimal):
        return plain(value)
    raise TypeError(f"{value!r} is not a number, a time or a boolean")


def to_number(value: Value, type: Type) -> float:
    """Where a value lies, in the units of `Range.low` and `Range.high`.

    >>> from adapters.types import DATE
    >>> to_number(date(1970, 2, 1), DATE)
    31
    """
    number = position(value)
    if type.kind is Kind.TIMESTAMP and not isinstance(value, datetime):
        return number * DAY
    return float(number) if type.is_float else number


def from_number(number: float | Fraction, type: Type) -> Value:
    """The value of a type that lies nearest to a number. Raises OverflowError if there is none.

    >>> from adapters.types import decimal
    >>> from_number(0.1, decimal(5, 2))
    Decimal('0.10')
    """
    if type.is_float:
        return float(number)
    if type.kind is Kind.NUMERIC:
        scale = type.scale or 0
        return Decimal(f"{round(as_written(number) * 10**scale)}E{-scale}")
    if type.kind is Kind.INTEGER:
        return round(number)
    if type.kind is Kind.BOOLEAN:
        return bool(round(number))
    if type.kind is Kind.DATE:
        return EPOCH.date() + timedelta(days=round(number))
    if type.kind is Kind.TIMESTAMP:
        return EPOCH + timedelta(microseconds=round(number))
    raise TypeError(f"a value of type {type} is not a number, a time or a boolean")


def as_written(number: float | Fraction) -> Fraction:
    """A float as its shortest decimal: 0.1 is one tenth."""
    return Fraction(repr(number)) if isinstance(number, float) and math.isfinite(number) else Fraction(number)
