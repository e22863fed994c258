"""Rounding in a named direction.

Every balance is a multiple of 1e-100, so its denominator does not grow with the ledger's history.
"""

from __future__ import annotations

import math
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction

Number = Fraction | int | float | str | Decimal

GRID = 10**100
_SHORT = Context(prec=30, rounding=ROUND_FLOOR)


def round_up(value: Fraction) -> Fraction:
    """The least multiple of the grid that is not below `value`."""
    if GRID % value.denominator == 0:
        return value
    return Fraction(-(-value.numerator * GRID // value.denominator), GRID)


def round_down(value: Fraction) -> Fraction:
    """A multiple of the grid that is not above `value`, with at most 30 significant digits.

    >>> round_down(Fraction("0.1"))
    Fraction(1, 10)
    >>> round_down(Fraction(2, 3)) == Fraction("0." + "6" * 30)
    True
    """
    short = Fraction(_SHORT.divide(value.numerator, value.denominator))
    return -round_up(-short)


def sqrt_down(value: Fraction) -> Fraction:
    return round_down(Fraction(math.isqrt(value.numerator * GRID**2 // value.denominator), GRID))


def as_written(value: Number) -> Fraction:
    """The number that a person typed: the float 0.1 means one tenth."""
    try:
        return Fraction(str(value) if isinstance(value, float) else value)
    except (ArithmeticError, TypeError, ValueError):
        raise ValueError(f"{value!r} is not a finite number") from None


def approximately(value: Fraction) -> float:
    """A float for display, which is infinite where `float` would raise."""
    try:
        return float(value)
    except OverflowError:
        return math.inf
