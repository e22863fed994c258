"""How the span of a call on dates and timestamps follows from the spans of its operands."""

from __future__ import annotations

import calendar
from collections.abc import Callable, Sequence
from datetime import date
from fractions import Fraction
from functools import partial

from adapters.notation import zones
from adapters.notation.units import DAY, SECOND
from adapters.tree import Call, Literal
from adapters.types import Interval, Kind, Type, Value
from gateway.sql.ranges import times
from gateway.sql.ranges.arithmetic import Operand, hull, toward_zero
from gateway.sql.ranges.model import Range
from gateway.sql.ranges.spans import EVERYWHERE, NOWHERE, Number, Span, down_to, finite, loosened, up_to
from gateway.sql.ranges.units import position
from gateway.sql.ranges.zones import off_clock, on_clock
from gateway.sql.time_zones import session_zone_of

Bounds = Callable[..., Span]  # of the operands that are numbers, times or booleans

OPERATIONS = frozenset(
    {"date_trunc", "extract", "date_bin", "make_date", "make_timestamp", "from_epoch", "to_zone", "from_zone"}
    | {"extract_age", "extract_difference", "stored_moment"}
)

_OF_ANY_INTERVAL: dict[str, Span] = {
    "month": (-11, 11),
    "minute": (-59, 59),
    "second": (-60, 60),
    "millisecond": (-60_000, 60_000),
    "microsecond": (-60 * SECOND, 60 * SECOND),
}
_OF_A_DISTANCE = _OF_ANY_INTERVAL | {"hour": (-23, 23)}


def without_interval(call: Call) -> Call:
    """A field of the interval between two times, as one call on those times: intervals have no bounds."""
    match call:
        case Call(op="extract", args=(field, Call(op="age" | "sub" as op, args=(later, earlier)))):
            if earlier.type.is_time:
                name = "extract_age" if op == "age" else "extract_difference"
                return Call(call.type, name, (field, later, earlier))
    return call


def bounds_of(call: Call, known: Sequence[Range]) -> Bounds | None:
    last = call.args[-1].type
    if zone := session_zone_of(call):
        return lambda time, *_: (on_clock if call.op == "to_zone" else off_clock)(zone, time.span)
    match call:
        case Call(op="cast") if last.is_time and call.type.is_time:
            return _on_moments(lambda span: span, call.type)
        case Call(op="date_trunc", args=(Literal(value=str(unit)), _)) if unit in times.UNITS:
            return _on_moments(partial(times.truncated, unit), call.type) if last.is_time else None
        case Call(op="extract", args=(Literal(value=str(field)), _)) if field in times.FIELDS:
            return (
                partial(_extract, field) if last.is_time else lambda: _OF_ANY_INTERVAL.get(field, EVERYWHERE)
            )
        case Call(op="extract_age" | "extract_difference", args=(Literal(value=str(field)), _, _)):
            return partial(_of_age if call.op == "extract_age" else _of_difference, field)
        case Call(op="add" | "sub") if call.type.is_time and last.kind is Kind.INTERVAL:
            return _on_moments(partial(_shift, known[1].values, 1 if call.op == "add" else -1), call.type)
        case Call(op="date_bin", args=(Literal(value=Interval() as stride), _, _)):
            return partial(_bin, stride)
        case Call(op="to_zone" | "from_zone", args=(_, Literal(value=str(name)))):
            return partial(_in_zone, zones.zone(name), 1 if call.op == "to_zone" else -1)
    return _CONSTRUCTORS.get(call.op)


def _on_moments(change: Callable[[Span], Span], type: Type) -> Bounds:
    return lambda time: times.as_type(change(times.in_microseconds(time.span, time.type)), type)


def _extract(field: str, time: Operand) -> Span:
    return times.extracted(field, times.in_microseconds(time.span, time.type))


def _shift(steps: frozenset[Value] | None, sign: int, span: Span) -> Span:
    if steps is None:
        return EVERYWHERE
    return hull(times.shifted(span, step, sign) for step in steps if isinstance(step, Interval))


def _in_units(later: Operand, earlier: Operand, unit: int) -> Span:
    low, high = later.low - earlier.high, later.high - earlier.low
    return low / Fraction(unit), high / Fraction(unit)


def _signed(limits: Span, later: Operand, earlier: Operand) -> Span:
    """A field's limits, cut to the sign of `later - earlier`, which each field of a distance has."""
    return 0 if later.low >= earlier.high else limits[0], 0 if later.high <= earlier.low else limits[1]


def _of_difference(field: str, later: Operand, earlier: Operand) -> Span:
    if field == "epoch":
        return _in_units(later, earlier, SECOND)
    if field == "day":
        low, high = _in_units(later, earlier, DAY)
        return toward_zero(low, 1), toward_zero(high, 1)
    return _signed(_OF_A_DISTANCE.get(field, EVERYWHERE), later, earlier)


def _of_age(field: str, later: Operand, earlier: Operand) -> Span:
    if field == "year":
        return -times.most_years(later.low, earlier.high), times.most_years(earlier.low, later.high)
    return _signed((_OF_A_DISTANCE | {"day": (-31, 31)}).get(field, EVERYWHERE), later, earlier)


def _bin(stride: Interval, time: Operand, origin: Operand) -> Span:
    length = stride.days * DAY + stride.microseconds
    if stride.months or length <= 0:
        return EVERYWHERE
    if not origin.fixed:
        return time.low - length, time.high
    low, high = (origin.low + down_to(end - origin.low, length) for end in time.span)
    return low, high


def _in_zone(zone: int | str, sign: int, time: Operand) -> Span:
    """A time's span in another zone: seconds east of UTC, or a name, whose offset is under a day."""
    if isinstance(zone, str):
        return time.low - DAY, time.high + DAY
    return time.low + sign * zone * SECOND, time.high + sign * zone * SECOND


def _make_date(year: Operand, month: Operand, day: Operand) -> Span:
    limits = list(zip((year, month, day), (9999, 12, 31), strict=True))
    if any(part.high < 1 or part.low > most for part, most in limits):
        return NOWHERE
    first = _day_number(*(int(max(part.low, 1)) for part, _ in limits))
    last = _day_number(*(int(min(part.high, most)) for part, most in limits))
    return first if finite(year.low) else year.low, last if finite(year.high) else year.high


def _day_number(year: int, month: int, day: int) -> Number:
    return position(date(year, month, min(day, calendar.monthrange(year, month)[1])))


def _make_timestamp(year: Operand, month: Operand, day: Operand, *clock: Operand) -> Span:
    first, last = _make_date(year, month, day)
    return first * DAY, (last + 1) * DAY  # 24:00 is allowed


def _from_epoch(seconds: Operand) -> Span:
    low, high = loosened((seconds.low * SECOND, seconds.high * SECOND))
    return down_to(low, 1), up_to(high, 1)


_CONSTRUCTORS: dict[str, Bounds] = {
    "make_date": _make_date,
    "make_timestamp": _make_timestamp,
    "from_epoch": _from_epoch,
}
