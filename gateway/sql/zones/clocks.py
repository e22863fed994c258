"""Expressions that pass between a moment and what a zone's clock shows then.

A reading of the clock keeps the type `timestamptz`, as if the zone were UTC. An operation on it is then the
very one that a session in UTC has, and the two can share a stored answer.
"""

from __future__ import annotations

from datetime import datetime, time, timedelta

from adapters import build
from adapters.notation.units import CLOCK
from adapters.tree import Call, Expr, Literal
from adapters.types import (
    BIGINT,
    DOUBLE,
    INTERVAL,
    TEXT,
    TIMESTAMP,
    TIMESTAMPTZ,
    Interval,
    Kind,
    Type,
    decimal,
)
from gateway.sql.ranges import time_grain
from gateway.sql.time_zones import UTC_ZONE, TimeZone, session_zone_of

DAYS_OR_MORE = ("day", "week", "month", "quarter", "year")


def reading_of(expr: Expr) -> tuple[Expr, TimeZone] | None:
    """The clock's reading that the moment is made from, and the zone, if a session's rewriting made it."""
    zone = session_zone_of(expr)
    return (expr.args[0], zone) if zone and isinstance(expr, Call) and expr.op != "to_zone" else None


def to_moment(reading: Expr, zone: TimeZone) -> Expr:
    if zone == UTC_ZONE:
        return reading
    return Call(TIMESTAMPTZ, "from_zone", (build.cast(reading, TIMESTAMPTZ), build.text(zone.key)))


def to_reading(moment: Expr, zone: TimeZone, *, by_day: bool = False) -> Expr:
    """With `by_day`, only the date of the result is used.

    A time that the clock skipped comes back as a later one, so a conversion and its reverse cancel only for
    a reading that was stored, or if that leaves the date alone.
    """
    if zone == UTC_ZONE:
        return moment
    if (found := reading_of(moment)) and found[1] == zone:
        assert isinstance(moment, Call)
        has_same_date = zone.keeps_midnights or (zone.keeps_days and is_midnight(found[0]))
        if moment.op == "stored_moment" or (by_day and has_same_date and not isinstance(found[0], Literal)):
            return found[0]
    return Call(TIMESTAMPTZ, "to_zone", (moment, build.text(zone.key)))


def is_midnight(reading: Expr) -> bool:
    match reading:
        case Literal(value=datetime() as value):
            return value.time() == time.min
        case Call(op="cast", args=(inner,)) if inner.type.is_time:
            return is_midnight(inner)
        case Call(op="date_trunc"):
            return is_by_day(reading)
        case Call(op="add" | "sub", args=(inner, Literal(value=Interval(microseconds=0)))):
            return is_midnight(inner)
        case Call(op="midnight"):
            return True
    return reading.type.kind is Kind.DATE


def is_by_day(call: Expr) -> bool:
    """Whether the call looks only at the date of its time."""
    return (grain := time_grain(call)) is not None and grain[1] in DAYS_OR_MORE


def relabelled(time: Expr, type: Type) -> Expr:
    """The same digits as the other kind of timestamp."""
    return Call(type, "relabel", (time,))


def moved(op: str, time: Expr, microseconds: int) -> Expr:
    span = Literal(INTERVAL, Interval(microseconds=microseconds))
    return build.apply(op, time, span) if microseconds else time


def truncated_within_day(unit: str, moment: Expr, zone: TimeZone) -> Expr:
    """`date_trunc` to an hour or less. It keeps the offset, so the two hours of a repeat stay apart."""

    def start(time: Expr) -> Expr:
        return Call(TIMESTAMP, "date_trunc", (build.text(unit), time))

    utc = relabelled(moment, TIMESTAMP)
    if unit not in ("hour", "minute"):
        return relabelled(start(utc), TIMESTAMPTZ)
    # Moved by `odd`, the zone's hours begin with those of UTC, which lets `time_grain` list them.
    odd = zone.offset(zone.changes[-1]) // timedelta.resolution % CLOCK[unit]
    even = moved("add", utc, odd)
    if zone.rules.utcoffset(None) is not None:  # a fixed offset
        return relabelled(moved("sub", start(even), odd), TIMESTAMPTZ)
    reading = Call(TIMESTAMP, "to_zone", (moved("sub", even, odd), build.text(zone.key)))
    first = build.apply("sub", even, Call(INTERVAL, "sub", (reading, start(reading))))
    return relabelled(moved("sub", first, odd), TIMESTAMPTZ)


def seconds_ahead(moment: Expr, zone: TimeZone) -> Expr:
    """The zone's offset from UTC at that moment."""
    wide = decimal(24, 6)
    local, utc = (
        Call(wide, "extract", (build.text("epoch"), it)) for it in (to_reading(moment, zone), moment)
    )
    ahead = build.cast(build.apply("sub", local, utc), BIGINT)
    return build.apply("mod", ahead, build.integer(16 * 3600))  # no offset reaches that; this tells its range


def offset_written(moment: Expr, zone: TimeZone, *, with_seconds: bool) -> Expr:
    """The offset as in `+01` or `-03:30`."""
    ahead = seconds_ahead(moment, zone)
    size = Call(TIMESTAMP, "from_epoch", (build.cast(build.apply("abs", ahead), DOUBLE),))
    text = Call(TEXT, "to_char", (size, build.text("HH24:MI:SS" if with_seconds else "HH24:MI")))
    short = Call(TEXT, "regex_replace", (text, *map(build.text, (":00$", "", ""))))
    short = Call(TEXT, "regex_replace", (short, *map(build.text, (":00$", "", ""))))
    sign = build.when(build.holds("lt", ahead, build.integer(0)), build.text("-"), build.text("+"))
    return Call(TEXT, "concat", (sign, short))
