"""Numbers as notices and EXPLAIN show them."""

from __future__ import annotations

from fractions import Fraction


def figure(number: float) -> str:
    """
    >>> figure(1234.5), figure(0.012345), figure(83.0), figure(3.2e17), figure(999.7)
    ('1,234', '0.0123', '83', '3.2e+17', '1,000')
    """
    return f"{number:,.0f}" if 999.5 <= abs(number) < 1e15 else f"{number:.3g}"


def megabytes(size: float) -> str:
    return f"{figure(size / 1e6)} MB"


def percent(share: Fraction | float) -> str:
    """
    >>> percent(0.012345), percent(2636)
    ('1.234%', '263,600%')
    """
    number = 100 * float(share)
    return f"{figure(number)}%" if number >= 1000 else f"{number:.4g}%"


def rough_percent(share: float) -> str:
    """
    >>> [rough_percent(share) for share in (0, 2e-7, 0.000123, -0.0456, 0.25, 24.69)]
    ['0%', '<0.01%', '0.012%', '-4.6%', '25%', '2,469%']
    """
    if 0 < share < 1e-4:
        return "<0.01%"
    return f"{100 * share:,.0f}%" if abs(share) >= 0.1 else f"{100 * share:.2g}%"


def counted(count: int, one: str, many: str | None = None) -> str:
    """
    >>> counted(1, "row"), counted(2000, "row"), counted(0, "query", "queries")
    ('1 row', '2,000 rows', '0 queries')
    """
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"
