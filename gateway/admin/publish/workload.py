"""What a table's `publish` section asks for: its columns' places, and the marginals. All of it is public."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import combinations, count, islice, pairwise
from typing import Any

from adapters.limits import integer_limit
from adapters.types import Kind, Type, Value
from gateway.models.publication import Names, PublishedColumn, subsets
from gateway.plan.days import ending
from gateway.plan.grains import next_period, period_start
from gateway.policy.columns import column_schema, type_name
from gateway.policy.fields import Mistake, shown, suggestion
from gateway.policy.model import ColumnPolicy, Policy, PublishPolicy
from gateway.policy.schema import ColumnSchema, Schema, identifying_columns
from gateway.sql.ranges import from_number, to_number

MAX_COLUMNS = 32
MAX_WIDTH = 6  # columns in one marginal
MAX_PLACES = 10_000  # of one column
MAX_MARGINALS = 600
MAX_MARGINAL_CELLS = 250_000
MAX_TOTAL_CELLS = 2_000_000

_COARSER = "List fewer columns, or give them fewer bins"


@dataclass(frozen=True)
class Workload:
    columns: tuple[PublishedColumn, ...]
    marginals: tuple[Names, ...]  # with their names in the order of the columns

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {column.name: column.size for column in self.columns}

    def cells(self, names: Names) -> int:
        return math.prod(self.sizes[name] for name in names)


def section_mistakes(policy: Policy, schema: Schema, sealed_through: date | None) -> Iterator[str]:
    """What `gateway publish` would refuse in the policy."""
    schema = ending(schema, schema, sealed_through) if sealed_through else schema
    for name, table in policy.tables.items():
        if table.publish and name in schema:
            try:
                workload_of(schema, name, table.publish)
            except Mistake as mistake:
                yield str(mistake)


def workload_of(schema: Schema, table: str, section: PublishPolicy) -> Workload:
    """The marginals that a `publish` section asks for, whatever its order. A wrong section raises Mistake."""
    key, known = ("tables", table, "publish"), {column.name: column for column in schema[table].columns}
    named = {"columns": section.columns, "marginals": [name for one in section.marginals for name in one]}
    for part, listed in (named | {"bins": section.bins}).items():
        for name in listed:
            if name not in known:
                raise Mistake(
                    (*key, part), f"the table lists no column {shown(name)}{suggestion(name, known)}"
                )
            if name in identifying_columns(schema, schema[table]):
                raise Mistake((*key, part), f"{shown(name)} identifies people, so it cannot be published")
    if not (names := sorted({*named["columns"], *named["marginals"]})):
        raise Mistake((*key, "columns"), "expected at least one column")
    if unused := section.bins.keys() - set(names):
        raise Mistake((*key, "bins"), f"{shown(min(unused))} is in neither columns nor marginals")
    if len(names) > MAX_COLUMNS:
        raise Mistake(key, f"expected at most {MAX_COLUMNS} columns, found {len(names):,}")
    further = [tuple(sorted(set(one))) for one in section.marginals]
    if wrong := [one for one in further if not 0 < len(one) <= MAX_WIDTH]:
        raise Mistake(
            (*key, "marginals"), f"expected 1 to {MAX_WIDTH} columns in each, found {len(wrong[0])}"
        )
    marginals = {*combinations(names, 1), *combinations(sorted(set(section.columns)), 2), *further}
    if len(marginals) > MAX_MARGINALS:
        raise Mistake(key, f"this is {len(marginals):,} marginals, and the limit is {MAX_MARGINALS}")

    columns = tuple(_column(key, known[name], section, name == schema[table].time) for name in names)
    workload = Workload(columns, tuple(sorted(marginals, key=lambda one: (len(one), one))))
    largest = max(workload.marginals, key=workload.cells)
    if (cells := workload.cells(largest)) > MAX_MARGINAL_CELLS:
        problem = f"the marginal of {', '.join(largest)} has {cells:,} cells"
        raise Mistake(key, f"{problem}, and the limit is {MAX_MARGINAL_CELLS:,}. {_COARSER}")
    if (cells := sum(map(workload.cells, {p for one in marginals for p in subsets(one)}))) > MAX_TOTAL_CELLS:
        raise Mistake(key, f"this is {cells:,} cells, and the limit is {MAX_TOTAL_CELLS:,}. {_COARSER}")
    return workload


def _column(
    key: tuple[str, ...], column: ColumnSchema, section: PublishPolicy, is_time: bool
) -> PublishedColumn:
    if is_time and isinstance(column.low, datetime):  # all of its first day is read
        column = replace(column, low=datetime.combine(column.low, time()))
    name, type = column.name, column.type
    is_ordered, is_bounded = type.is_number or type.is_time, None not in (column.low, column.high)
    if name in section.bins:
        if not is_ordered:
            problem = f"only numbers, dates and timestamps have bins, and this is {type_name(type)}"
            raise Mistake((*key, "bins", name), problem)
        typed = column_schema(
            (*key, "bins", name), ColumnPolicy.model_construct(values=section.bins[name]), type
        )
        cuts: list[Any] = list(typed.values or ())
        for before, cut in pairwise(cuts):
            if cut <= before:
                raise Mistake((*key, "bins", name), f"expected rising cuts, found {cut} after {before}")
    elif type.kind is Kind.BOOLEAN:
        return PublishedColumn(name, type, (False, True))
    elif column.values:
        _require_few(key, name, len(column.values))
        return PublishedColumn(name, type, column.values, tuple(islice(_unlisted(column), 1)))
    elif is_bounded and (type.kind is Kind.INTEGER or type.is_time):
        cuts = list(islice(_starts(column), MAX_PLACES))
    else:
        needs = "values"
        if is_ordered:
            needs += ", bins, or min and max" if type.kind is Kind.INTEGER or type.is_time else " or bins"
        raise Mistake((*key, "columns"), f"{shown(name)} has no public domain: it needs {needs}")
    _require_few(key, name, len(cuts) + 1)
    return _binned(column, cuts, has_strays=not is_time)


def _require_few(key: tuple[str, ...], name: str, places: int) -> None:
    if places > MAX_PLACES:
        raise Mistake(key, f"{shown(name)} has more than {MAX_PLACES:,} values or bins. {_COARSER}")


def _starts(column: ColumnSchema) -> Iterator[Value]:
    """Each whole number, or each period of the column's grain, after the first."""
    start: Any = column.low
    while True:
        if not column.type.is_time:
            start += 1
        elif start.year == date.max.year:
            return
        else:
            moment = start if isinstance(start, datetime) else datetime.combine(start, time())
            moment = next_period(period_start(moment, column.grain or "day"), column.grain or "day")
            start = moment.date() if column.type.kind is Kind.DATE else moment
        if start > column.high:
            return
        yield start


def _binned(column: ColumnSchema, cuts: list[Any], *, has_strays: bool) -> PublishedColumn:
    """Values outside the bounds have places of their own, so that every bin's ends are certain."""
    type, low, high = column.type, column.low, column.high
    cuts = [cut for cut in cuts if (low is None or cut > low) and (high is None or cut <= high)]
    ends = [_beside(cut, type, -1) for cut in cuts]
    if None in ends:  # the least value of the type
        cuts, ends = cuts[1:], ends[1:]
    spans: list[tuple[Value, Value]] = list(zip([low, *cuts], [*ends, high], strict=True))
    values, strays = tuple(_middle(*span, type) for span in spans), list[Value]()
    if has_strays and low is not None and (below := _beside(low, type, -1)) is not None:
        strays.append(below)
        spans.append((None, below))
    if has_strays and high is not None and (above := _beside(high, type, 1)) is not None:
        strays.append(above)
        spans.append((above, None))
    if type.is_float:
        strays.append(math.nan)
        spans.append((math.nan, math.nan))
    is_binned = any(first is None or first != last for first, last in spans[: len(values)])
    return PublishedColumn(column.name, type, values, tuple(strays), tuple(cuts) * is_binned, tuple(spans))


def _middle(low: Any, high: Any, type: Type) -> Value:
    if low is None or high is None or low == high:
        return next((end for end in (low, high) if end is not None), from_number(0, type))
    middle: Any = from_number((Fraction(to_number(low, type)) + Fraction(to_number(high, type))) / 2, type)
    return min(max(middle, low), high)  # type: ignore[no-any-return]


def _beside(value: Any, type: Type, side: int) -> Value:
    """The type's next value on that side; None if it has none."""
    if type.is_float:
        return near if math.isfinite(near := math.nextafter(value, side * math.inf)) else None
    if type.kind is Kind.INTEGER:
        return value + side if -integer_limit(type) <= value + side < integer_limit(type) else None
    if type.kind is Kind.NUMERIC:
        steps = int(Fraction(value) * 10 ** (type.scale or 0)) + side
        return Decimal(f"{steps}E{-(type.scale or 0)}") if abs(steps) < 10 ** (type.precision or 0) else None
    with suppress(OverflowError):
        return value + side * (timedelta(days=1) if type.kind is Kind.DATE else timedelta(microseconds=1))  # type: ignore[no-any-return]
    return None


def _unlisted(column: ColumnSchema) -> Iterator[Value]:
    listed = set(column.values or ())
    others: Iterator[Value] = ("(other)" + "'" * primes for primes in count())
    if column.type.kind is not Kind.TEXT:
        others = (_beside(v, column.type, side) for side in (1, -1) for v in sorted(listed, reverse=True))  # type: ignore[type-var]
    return (other for other in others if other is not None and other not in listed)
