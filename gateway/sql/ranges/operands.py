"""What the range of a call says about its operands."""

from __future__ import annotations

from dataclasses import replace

from adapters.notation.units import DAY
from adapters.tree import Call, Expr, Literal
from adapters.types import Kind, Type
from gateway.sql.ranges import times
from gateway.sql.ranges.model import ANYTHING, NOT_NULL, NOTHING, Range
from gateway.sql.ranges.nulls import STRICT, takes_any_time, widens
from gateway.sql.ranges.spans import (
    FAITHFUL,
    Span,
    between,
    listing,
    loosened,
    point_of,
    span_of,
    step_of,
    value_at,
)
from gateway.sql.ranges.units import as_written
from gateway.sql.ranges.zones import off_clock, readings_of
from gateway.sql.time_zones import session_zone_of


def implied(call: Call, result: Range) -> list[tuple[Expr, Range]]:
    """Ranges of the operands on rows where the call's result lies in `result`."""
    if call.op not in STRICT:
        return []
    # A NULL result says nothing about an operand that the call could have failed on.
    if (found := _inverse(call, result)) and (not result.nullable or _always_defined(call)):
        operand, known = found
        return [(operand, known.or_null(result.nullable))]
    return [] if result.nullable else [(arg, NOT_NULL) for arg in call.args]


def _always_defined(call: Call) -> bool:
    source = call.args[-1].type
    if call.op == "cast" and widens(source, call.type):
        return True
    return takes_any_time(call) or (source.is_float and call.op == "abs")


def _inverse(call: Call, result: Range) -> tuple[Expr, Range] | None:
    if (zone := session_zone_of(call)) and not result.empty:
        before = (off_clock if call.op == "to_zone" else readings_of)(zone, span_of(result, call.type))
        return call.args[0], between(before, call.type)
    operand = call.args[-1]
    source, span = operand.type, span_of(result, call.type)
    match call:
        case Call(op="cast") if source.is_number and widens(source, call.type):
            return operand, _before_widening(result, source, call.type)
        case Call(op="abs") if source.is_number:
            return operand, replace(between((-span[1], span[1]), source), nan=result.nan)
        case _ if not source.is_time:
            return None
        case Call(op="cast", type=Type(kind=Kind.DATE)):
            moments: Span = (span[0] * DAY, (span[1] + 1) * DAY - 1)
        case Call(op="cast", type=Type(kind=Kind.TIMESTAMP)):
            moments = span
        case Call(op="date_trunc", args=(Literal(value=str(unit)), _)) if unit in times.UNITS:
            moments = times.before_truncation(unit, times.in_microseconds(span, call.type))
        case Call(op="extract", args=(Literal(value="year"), _)):
            moments = times.in_years(span)
        case _:
            return None
    if result.empty:
        return operand, NOTHING
    known = between(times.within(moments, source), source)
    if call.op == "cast" and source.kind is Kind.DATE and call.type.kind is Kind.TIMESTAMP:
        known = known.meet(_midnights(result, call.type, source))
    return operand, known


def _midnights(result: Range, timestamp: Type, date: Type) -> Range:
    if result.values is None:
        return ANYTHING
    moments = (point_of(value, timestamp) for value in result.values)
    return listing(frozenset(value_at(moment // DAY, date) for moment in moments if moment % DAY == 0))


def _before_widening(result: Range, source: Type, target: Type) -> Range:
    if source.is_float:
        return result
    if result.empty:
        return NOTHING
    span = span_of(result, target)
    if not target.is_float:
        known = between(span, source)
    else:
        loose = between(loosened(span), source)  # many long numbers share one double
        limit = FAITHFUL / 10 ** (source.scale or 0)
        known = Range(
            result.low if abs(result.low) < limit else loose.low,
            result.high if abs(result.high) < limit else loose.high,
        )
        if max(-result.low, result.high) >= limit:
            return known
    if result.values is None:
        return known
    points = {as_written(point_of(value, target)) for value in result.values}
    on_grid = (point for point in points if point % step_of(source) == 0)
    return known.meet(listing(frozenset(value_at(point, source) for point in on_grid)))
