"""Spans of microseconds, between moments and a zone's clock. Neither rises steadily with the other."""

from __future__ import annotations

from datetime import datetime
from typing import cast

from adapters.notation.units import DAY
from adapters.tree import Call
from adapters.types import Value
from gateway.sql.ranges.model import Range
from gateway.sql.ranges.spans import Number, Span
from gateway.sql.ranges.units import EPOCH, MICROSECOND, position
from gateway.sql.time_zones import TimeZone, session_zone_of

_FIRST, _LAST = position(datetime(2, 1, 1)), position(datetime(9999, 1, 1))


def on_clock(zone: TimeZone, moments: Span) -> Span:
    """The readings that the clock shows at these moments."""
    return _reading(zone, moments[0], -1), _reading(zone, moments[1], 1)


def off_clock(zone: TimeZone, readings: Span) -> Span:
    """The moments at which it shows these readings, and those that stand for a skipped one."""
    return _moment(zone, readings[0], -1), _moment(zone, readings[1], 1)


def listed_moments(stored: Call, readings: Range, most: int) -> frozenset[Value] | None:
    """The values of a `stored_moment` whose readings are listed. One that the clock shows twice has two."""
    zone, times = session_zone_of(stored), cast("frozenset[datetime] | None", readings.values)
    if not (zone and times and len(times) <= most and all(1 < it.year < 9999 for it in times)):
        return None
    near = ((time, time - offset) for time in times for offset in zone.offsets_near(time))
    return frozenset({*map(zone.moment, times), *(it for time, it in near if zone.local(it) == time)})


def _reading(zone: TimeZone, end: Number, outward: int) -> Number:
    if not _FIRST <= end <= _LAST:
        return end + outward * DAY
    moment = EPOCH + int(end) * MICROSECOND
    # Another offset can give the extreme only if it applies within one jump of this end.
    offsets = zone.offsets_near(moment)
    jump = max(offsets) - min(offsets)
    near = zone.offset(moment), zone.offset(moment - outward * jump)
    return end + (max(near) if outward > 0 else min(near)) // MICROSECOND


def _moment(zone: TimeZone, end: Number, outward: int) -> Number:
    if not _FIRST <= end <= _LAST:
        return end + outward * DAY
    reading = EPOCH + int(end) * MICROSECOND
    offsets = zone.offsets_near(reading)
    jump = max(offsets) - min(offsets)
    if zone.is_plain(reading) and zone.is_plain(reading - jump):
        offsets = {reading - zone.moment(reading)}
    return end - (min(offsets) if outward > 0 else max(offsets)) // MICROSECOND


def readings_of(zone: TimeZone, moments: Span) -> Span:
    """As `on_clock`, with the skipped readings that stand for these moments."""
    low, high = on_clock(zone, moments)
    if _FIRST <= moments[0] <= _LAST:
        moment = EPOCH + int(moments[0]) * MICROSECOND
        offsets = (it for it in zone.offsets_near(moment) if zone.moment(moment + it) == moment)
        low = min([low, *(moments[0] + it // MICROSECOND for it in offsets)])
    return low, high
