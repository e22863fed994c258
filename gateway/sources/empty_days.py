"""Sealed days without a row, which mostly mean that a load failed. They are for the owner alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from itertools import groupby

from adapters import build
from adapters.base import Adapter, Control
from adapters.tree import Aggregate, Literal, Scan
from adapters.types import DATE
from gateway.policy.calendar import DAY
from gateway.policy.schema import Schema, TableSchema

_SECONDS = 300
_MOST_RUNS = 5
_ENDS_EARLIER = "If the data ends earlier, state its last day as sealed_through before it is first served. "


def empty_day_warnings(adapter: Adapter, schema: Schema, before: date | None, through: date) -> list[str]:
    """Warnings for the empty days that were sealed after `before`. The last sealed day is always checked."""
    first = min(before + DAY, through) if before else through
    warnings = []
    for table in schema.values():
        if days := empty_days(adapter, table, first, through):
            is_ = "is" if len(days) == 1 else "are"
            restate = f"gateway policy restate {table.name} --from {days[0]} --to {days[-1]}"
            warnings.append(
                f"{table.name} has no rows for {listed(days)}, which {is_} sealed. "
                + _ENDS_EARLIER * (before is None)
                + f"If rows are missing, load them, and then run `{restate}`"
            )
    return warnings


def empty_days(adapter: Adapter, table: TableSchema, first: date, last: date) -> list[date]:
    """The days in this range on which the table has no rows, from the `min` of its time column on."""
    if table.time is None:
        return []
    declared = table.column(table.time)
    low = declared.low.date() if isinstance(declared.low, datetime) else declared.low
    first = max(first, low) if isinstance(low, date) else first
    column, day = build.new_column(declared.type), build.new_column(DATE)

    def midnight(of: date) -> Literal:
        return Literal(column.type, of if column.type == DATE else datetime.combine(of, time.min))

    within = build.holds("ge", column, midnight(first)), build.holds("lt", column, midnight(last + DAY))
    rows = build.where(Scan(table.name, ((column, table.time),)), *within)
    found = set(adapter.run(Aggregate(rows, ((day, build.cast(column, DATE)),), ()), Control(_SECONDS)))
    days = (first + DAY * number for number in range((last - first).days + 1))
    return [it for it in days if (it,) not in found]


def listed(days: Sequence[date]) -> str:
    """
    >>> listed([date(2026, 3, day) for day in (1, 2, 3, 7)])
    '2026-03-01 to 2026-03-03, 2026-03-07'
    """
    runs = list(_runs(days))
    return ", ".join(runs[:_MOST_RUNS]) + " and others" * (len(runs) > _MOST_RUNS)


def _runs(days: Sequence[date]) -> Iterator[str]:
    for _, run in groupby(enumerate(days), lambda pair: pair[1].toordinal() - pair[0]):
        first, *rest = (day for _, day in run)
        yield f"{first} to {rest[-1]}" if rest else str(first)
