"""What a statement gives back, whichever front end asked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from fractions import Fraction
from typing import Any


@dataclass(frozen=True, slots=True)
class ResultColumn:
    name: str
    oid: int  # of its PostgreSQL type


@dataclass(frozen=True, slots=True)
class Notice:
    message: str
    hint: str | None = None
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Quote:
    """What EXPLAIN says, in words and as values. By default the statement is free."""

    lines: tuple[str, ...]
    confidence: Fraction
    notes: tuple[str, ...] = ()
    margins: tuple[tuple[str, str], ...] = ()  # each aggregate's label, and its expected margin in words
    share: Fraction = Fraction(0)  # of the analyst's budget
    epsilon: float | None = 0.0  # on its own; None if it pays for later statements too
    stored: bool = False  # stored answers serve all of it
    delay: float = 0.0  # the seconds that it is expected to wait, under private timing
    periods: tuple[str, ...] = ("",)  # whose balances pay; "" is the one that never renews
    share_left: Fraction | None = None  # of the tightest of those, where that is not the analyst's standing
    denial: str | None = None  # why it would be denied, as far as the analyst may know beforehand
    spent_caps: tuple[str, ...] = ()  # those on its tables that cannot pay for a query at the default price


@dataclass(frozen=True, slots=True)
class Result:
    columns: tuple[ResultColumn, ...]
    rows: Sequence[tuple[Any, ...]]
    notices: tuple[Notice, ...] = ()
    margins: Sequence[tuple[float | None, ...]] | None = None  # shaped like `rows`; None if all is exact
    confidence: float = 0.95
    replayed: bool = False  # every noisy number in it was already stored
    quote: Quote | None = None  # of EXPLAIN
    without_margin: tuple[int, ...] = ()  # the places of the columns that are noisy, but have no margin
    made_up: bool = False  # it rests on rows of the `synthetic` schema
    zone: tzinfo = field(default=UTC, compare=False, repr=False)  # in which a timestamptz is printed
    hold: object = field(default=None, compare=False, repr=False)  # its memory counts while this lives
