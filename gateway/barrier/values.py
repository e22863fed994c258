"""Forcing one row's value into the form that the guarantee assumes."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from adapters import build
from adapters.tree import Call, Case, Column, Expr, Filter, Literal, Project, Relation
from adapters.types import DOUBLE, Kind, Row, Value
from gateway.errors import Refused


def clamp(value: Expr, low: Value, high: Value) -> Expr:
    """The value within bounds, where None is no bound. NULL stays NULL, and NaN becomes it."""
    arms: list[tuple[Expr, Expr]] = []
    if value.type.is_float:
        arms.append((build.holds("is_nan", value), build.null(value.type)))
    for comparison, bound in (("lt", low), ("gt", high)):
        if bound is not None:
            edge = Literal(value.type, bound)
            arms.append((build.holds(comparison, value, edge), edge))
    return Case(value.type, tuple(arms), value) if arms else value


def extent(rows: Relation, value: Expr) -> tuple[float, float] | None:
    """Bounds that a clamp in the rows' own tree puts on a number, which is then never NaN; or else None.

    Each step widens them by far more than an engine's rounding.
    """
    found: tuple[float, float] | None = None
    match rows, value:
        case Filter(input=below), Column():
            return extent(below, value)
        case Project(input=below, items=items), Column():
            defined = [expr for column, expr in items if column.id == value.id]
            return extent(below, defined[0]) if len(defined) == 1 and defined[0].type == value.type else None
        case _, Case(
            arms=[*_, (Call(args=(_, Literal() as low)), _), (Call(args=(_, Literal() as high)), _)]
        ):
            least, most = _exactly(low), _exactly(high)
            if least <= most and value == clamp(value.otherwise, low.value, high.value):
                found = least, most
        case _, Call(op="cast", args=(inner,)) if value.type == DOUBLE:
            found = extent(rows, inner)
        case _, Call(op="sub", args=(inner, Literal() as centre)) if value.type == DOUBLE:
            if ends := extent(rows, inner):
                found = ends[0] - _exactly(centre), ends[1] - _exactly(centre)
    if found is None:
        return None
    slack = (abs(found[0]) + abs(found[1])) * 2.0**-48
    return (found[0] - slack, found[1] + slack) if math.isfinite(slack) else None


def _exactly(bound: Literal) -> float:
    """NaN unless it is a number that its type holds as it is. An engine would round another, or drop it."""
    type, value = bound.type, bound.value
    if type.is_float:
        return value if isinstance(value, float) else math.nan
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        return math.nan
    if not (type.is_number and math.isfinite(value)):
        return math.nan
    steps = Fraction(value) * 10 ** (type.scale or 0)
    fits = steps.denominator == 1 and abs(steps) < 10 ** ((type.precision or 1) - 1)
    return float(value) if fits else math.nan


def canonical(value: Expr) -> Expr:
    """One spelling for values that compare equal.

    An engine shows a group, a minimum or a tie in the spelling of whichever row it met first, so
    `-0.0` against `0.0`, or `30 days` against `1 month`, could give that row away.
    """
    if value.type.kind in (Kind.INTERVAL, Kind.ARRAY):
        raise Refused(
            f"values of type {value.type} cannot be grouped, ordered, matched "
            "or passed to a subquery in private data",
            hint="Use a number instead, such as extract(epoch FROM the_interval).",
        )
    if not value.type.is_float:
        return value
    zero, nan = Literal(value.type, 0.0), Literal(value.type, math.nan)
    return Case(
        value.type, ((build.holds("eq", value, zero), zero), (build.holds("is_nan", value), nan)), value
    )


def sort_order(row: Row) -> list[tuple[int, Any]]:
    """PostgreSQL's order, with NaN and then NULL last. The order in which rows were met must not show."""
    return [(2, 0) if value is None else (1, 0) if value != value else (0, value) for value in row]
