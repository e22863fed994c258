"""`generate_series` of `timestamptz`, whose days and months are those of the zone's clock."""

from __future__ import annotations

from calendar import monthrange
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice, takewhile

from adapters.base import checkpoint
from adapters.tree import Data, Expr, Literal, Relation, Rows, Series
from adapters.types import TIMESTAMPTZ, Interval
from gateway.errors import Refused, TooLarge
from gateway.sql.scalars.rules import is_constant
from gateway.sql.time_zones import UTC_ZONE, TimeZone
from gateway.sql.zones.clocks import is_midnight, reading_of, to_reading

MAX_STEPS = 50_000  # that are taken one by one


def series_in(node: Series, zone: TimeZone, folded: Callable[[Expr], Expr]) -> tuple[Relation, bool, bool]:
    """The series; whether it gives readings of the clock, and not moments; and whether all are midnights."""
    start, stop, step = (folded(it) if is_constant(it) else it for it in (node.start, node.stop, node.step))
    match start, stop, step:
        case _, _, Literal(value=Interval(months=0, days=0) | None):
            return node, False, False
        case (Literal(value=None), _, _) | (_, Literal(value=None), _):
            return node, False, False
        case Literal(value=datetime() as first), Literal(value=datetime() as last), Literal(
            value=Interval() as by
        ):
            moments = _listed(first, last, by, zone)
            ends = zone.local(first), zone.local(last)
            if [zone.local(it) for it in moments] != _listed(*ends, by, UTC_ZONE) or not all(
                zone.is_plain(zone.local(it)) for it in moments
            ):
                return Rows(node.columns, Data([(it,) for it in moments])), False, False
            start, stop = (Literal(TIMESTAMPTZ, it) for it in ends)
            return Series(node.output, start, stop, step), True, is_midnight(start) and not by.microseconds
        case _, _, Literal(value=Interval(microseconds=0)) if zone.keeps_midnights:
            if (found := reading_of(node.start)) and is_midnight(found[0]):
                return (
                    replace(node, start=found[0], stop=to_reading(node.stop, zone, by_day=True)),
                    True,
                    True,
                )
    raise Refused(
        f"in the time zone {zone.name}, this generate_series must have constant arguments",
        hint="Cast its ends to timestamp, or step by hours.",
    )


def _listed(first: datetime, last: datetime, step: Interval, zone: TimeZone) -> list[datetime]:
    length = (step.months * 30 + step.days) * 86_400_000_000 + step.microseconds
    steps = takewhile(lambda it: it <= last if length > 0 else it >= last, _steps(first, step, zone))
    if len(found := list(islice(steps, MAX_STEPS + 1))) > MAX_STEPS:
        message = f"outside UTC, a series of days or months can have at most {MAX_STEPS:,} steps"
        raise TooLarge(message, hint="Cast its ends to timestamp.")
    return found


def _steps(moment: datetime, step: Interval, zone: TimeZone) -> Iterator[datetime]:
    """As in PostgreSQL each step starts from the last, so a skipped hour moves all that follow it."""
    try:
        while True:
            checkpoint()
            yield moment
            if step.months:
                moment = zone.moment(_months_after(zone.local(moment), step.months))
            if step.days:
                moment = zone.moment(zone.local(moment) + timedelta(step.days))
            moment += timedelta(microseconds=step.microseconds)
    except (OverflowError, ValueError):
        return


def _months_after(time: datetime, months: int) -> datetime:
    year, month = divmod(time.year * 12 + time.month - 1 + months, 12)
    return time.replace(year, month + 1, min(time.day, monthrange(year, month + 1)[1]))
