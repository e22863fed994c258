"""What a true comparison says about its operands. NaN equals itself and is above every number."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import replace
from math import inf

from adapters.types import Kind, Type, Value
from gateway.sql.ranges.model import NOTHING, Range
from gateway.sql.ranges.spans import between, down_to, point_of, span_of, step_of, up_to
from gateway.sql.ranges.units import is_linear

OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


def comparable(a: Type, b: Type) -> bool:
    """Whether values compare as their Python forms do. Intervals do not: 30 days equal 1 month."""
    if a.is_float or b.is_float:
        return a.is_float and b.is_float
    return a.kind is b.kind and (is_linear(a) or a.kind is Kind.TEXT)


def compared(op: str, a: Range, a_type: Type, b: Range, b_type: Type) -> tuple[Range, Range]:
    """The operands on rows where `a op b` is true."""
    if op in ("gt", "ge"):
        b, a = compared("lt" if op == "gt" else "le", b, b_type, a, a_type)
        return a, b
    a, b = a.not_null(), b.not_null()
    if a.impossible or b.impossible or not comparable(a_type, b_type):
        return a, b
    if op == "eq":
        return (both := a.meet(b)), both
    if op == "ne":
        return without(a, a_type, [b]), without(b, b_type, [a])
    strict = op == "lt"
    if a_type.kind is Kind.TEXT:
        return _ordered_text(a, b, strict)
    return (
        (a if b.nan else _below(a, a_type, b, b_type, strict)).or_nan(a.nan and b.nan and not strict),
        _above(b, b_type, a, a_type, strict).or_nan(b.nan and not (a.empty and strict)),
    )


def _below(a: Range, a_type: Type, b: Range, b_type: Type, strict: bool) -> Range:
    limit = span_of(b, b_type)[1]
    if strict and limit <= span_of(a, a_type)[0]:
        return NOTHING
    if strict and (step := step_of(a_type, a.whole)):
        limit = up_to(limit, step) - step
    elif strict and a.values is not None:
        a = replace(a, values=a.values - {float(limit)})
    return a.meet(between((-inf, limit), a_type))


def _above(b: Range, b_type: Type, a: Range, a_type: Type, strict: bool) -> Range:
    limit = span_of(a, a_type)[0]
    if a.empty or (strict and limit >= span_of(b, b_type)[1]):
        return NOTHING
    if strict and (step := step_of(b_type, b.whole)):
        limit = down_to(limit, step) + step
    elif strict and b.values is not None:
        b = replace(b, values=b.values - {float(limit)})
    return b.meet(between((limit, inf), b_type))


def _ordered_text(a: Range, b: Range, strict: bool) -> tuple[Range, Range]:
    """Two texts' ranges where the first is the lesser. Engines order by code point, as Python does."""
    if a.values is None or b.values is None:
        return a, b
    first, last = min(map(str, a.values)), max(map(str, b.values))
    smaller = frozenset(text for text in a.values if str(text) < last or (text == last and not strict))
    larger = frozenset(text for text in b.values if str(text) > first or (text == first and not strict))
    return replace(a, values=smaller), replace(b, values=larger)


def without(known: Range, type: Type, others: Iterable[Range]) -> Range:
    """The range of a value that differs from each of some others, none of which is NULL."""
    excluded: set[Value] = set()
    for other in others:
        if other.empty:
            known = replace(known, nan=False) if other.nan and known.nan else known
        elif other.values is not None and len(other.values) == 1 and not other.nan:
            excluded |= other.values
    return without_values(known, type, excluded)


def without_values(known: Range, type: Type, excluded: Set[Value]) -> Range:
    if known.values is not None:
        return known if known.values.isdisjoint(excluded) else replace(known, values=known.values - excluded)
    if not is_linear(type) or not (step := step_of(type, known.whole)):
        return known
    points = {point_of(value, type) for value in excluded}
    low, high = span_of(known, type)
    while low in points and low + step != low:
        low += step
    while high in points and high - step != high:
        high -= step
    return known.meet(between((low, high), type))
