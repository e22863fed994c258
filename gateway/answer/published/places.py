"""Finding the bins of a published column within which an expression can differ from row to row.

A bin holds many values, and so does a place for values outside the policy's. An expression can be worked
out from the value that stands for such a place only if all the others would give the same.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from datetime import date, datetime, time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adapters.tree import Call, Column, Expr, Literal
from adapters.types import Kind, Value
from adapters.walk import children
from gateway.models.publication import PublishedColumn
from gateway.plan.grains import period_start
from gateway.queries.lineage import widens
from gateway.sql.ranges import Range, range_of, time_grain, to_number

Span = tuple[Value, Value]
_EQUALITIES = ("eq", "ne", "in", "not_distinct", "is_null")


def varies(
    expr: Expr, column: Column, published: PublishedColumn, listed: Collection[Value] | None = None
) -> NDArray[np.bool_]:
    """For each place. `expr` reads only that column. If it is a key, all values but the `listed` are one."""
    found, spans = np.zeros(published.size, bool), published.spans
    if not spans:
        declared = {*published.values, None}
        is_key = listed is not None and expr == column and declared.issuperset(listed)
        found[len(published.values) : -1] = not (is_key or _is_alike_outside(expr, declared))
        return found

    def halves(first: int, last: int) -> Iterator[int]:
        """A filter is the same over long runs of bins."""
        if not _is_constant(expr, column, (spans[first][0], spans[last][1])):
            if first == last:
                yield first
            else:
                yield from halves(first, middle := (first + last) // 2)
                yield from halves(middle + 1, last)

    wide = [at for at, (low, high) in enumerate(spans) if low is None or high is None or low < high]  # type: ignore[operator]
    bins = [at for at in wide if at < len(published.values)]
    found[list(halves(bins[0], bins[-1])) if bins else []] = True
    for at in wide[len(bins) :]:
        found[at] = not _is_constant(expr, column, spans[at])
        if found[at] and listed is not None:
            found[at] = not _range(expr, column, spans[at]).meet(Range(values=frozenset(listed))).empty
    return found


def _is_alike_outside(expr: Any, declared: set[Value]) -> bool:
    """Whether it only asks if the column is one of the declared values."""
    if isinstance(expr, Call) and expr.op in _EQUALITIES:
        others = [arg for arg in expr.args if not isinstance(_unwidened(arg), Column)]
        if len(others) < len(expr.args):
            return all(isinstance(other, Literal) and other.value in declared for other in others)
    return not isinstance(expr, Column) and all(_is_alike_outside(part, declared) for part in children(expr))


def _unwidened(expr: Expr) -> Expr:
    return expr.args[0] if isinstance(expr, Call) and widens(expr) else expr


def _is_constant(expr: Any, column: Column, span: Span) -> bool:
    if isinstance(expr, Column):
        return span[0] is not None and span[0] == span[1]
    if (grain := time_grain(expr)) and _is_time(grain[0], column) and grain[1] != "second":
        moments = [end if isinstance(end, datetime) else _midnight(end) for end in span if end is not None]
        return len(moments) == 2 and period_start(moments[0], grain[1]) == period_start(moments[1], grain[1])
    if all(_is_constant(part, column, span) for part in children(expr)):
        return True
    known = _range(expr, column, span)
    single = len(known.values) if known.values is not None else 1 if known.low == known.high else 2
    return single + known.nullable + (known.nan and expr.type.is_float) <= 1


def _is_time(expr: Expr, column: Column) -> bool:
    """Whether it is the column, or the column as another type of time."""
    return expr == column or (
        isinstance(expr, Call)
        and expr.op == "cast"
        and expr.type.kind is Kind.TIMESTAMP
        and expr.args == (column,)
    )


def _midnight(day: Value) -> datetime:
    assert isinstance(day, date)
    return datetime.combine(day, time())


def _range(expr: Expr, column: Column, span: Span) -> Range:
    low, high = (
        far if end is None else to_number(end, column.type)
        for end, far in zip(span, (-math.inf, math.inf), strict=True)
    )
    whole = column.type.kind in (Kind.INTEGER, Kind.DATE)
    return range_of(expr, {column: Range(low, high, None, nullable=False, whole=whole, nan=False)})
