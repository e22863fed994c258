"""Recognising a grouping as one measure over several spans of days, however its dates are written.

The conditions and keys that speak of time are taken out, and the workbench evaluates them for every day.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import reduce
from typing import Any, cast

from adapters import build
from adapters.tree import (
    Aggregate,
    Call,
    Column,
    Data,
    Expr,
    Fold,
    Join,
    Literal,
    Node,
    Project,
    Relation,
    Rows,
    Scan,
    SortKey,
    Subquery,
    Window,
)
from adapters.types import DATE, Kind, Row
from adapters.walk import children, free_columns, rewrite, substitute, walk
from gateway.barrier import Span, sort_order
from gateway.plan.contribution import declared_range
from gateway.plan.day_tables import Cohort, is_range, spans_by_key
from gateway.plan.days import length, narrowed, readings, span_of
from gateway.plan.model import PlanContext
from gateway.policy.calendar import DAY, Seal
from gateway.policy.schema import Schema
from gateway.queries.normal import Flat, flatten
from gateway.queries.relation import is_public
from gateway.sql.ranges import Facts

MOST_DAYS = 200_000  # in all spans together
_OF_GAPS = {"is_null", "not", "and", "or", "eq", "ne", "lt", "le", "gt", "ge", "not_distinct", "coalesce"}
_OF_GAPS |= {"add", "sub", "mul", "div", "cast"}
_LONG_GAPS = (*range(1, 400), 40_000)  # in days


@dataclass(frozen=True)
class Timeline:
    """Rows that each belong to one day of a growing table, without the conditions on those days."""

    flat: Flat
    scan: Scan
    time: Column  # of the scan
    day: Expr  # of a row
    aliases: dict[Expr, Expr] = field(default_factory=dict)  # columns that are functions of `time`
    tests: tuple[Expr, ...] = ()  # that were taken out
    lags: tuple[
        tuple[Expr, Expr], ...
    ] = ()  # each column that has the time before, with that of the row's own
    keys: tuple[Expr, ...] = ()  # those that speak of time
    spans: dict[Row, Span | None] = field(default_factory=dict)  # for each of their values, in order
    growing: frozenset[Span] = frozenset()  # the spans that go on after the seal
    is_cut: bool = False  # whether windows that pass the seal were left out
    cohort: Column | None = None  # the date on which the spans depend, if they are `Cohort`s
    beside: tuple[str, ...] = ()  # other growing tables, which have one row for each person


def timeline_of(
    flat: Flat, keys: Sequence[Expr], folds: Sequence[Fold], context: PlanContext
) -> Timeline | None:
    schema, seal = context.schema, cast(Seal, context.seal)
    whole = Project(flat.relation, tuple((build.new_column(e.type), e) for e in (*keys, *_parts(folds))))
    read = list(readings(whole, schema, seal))
    used = {node for node in walk(whole) if isinstance(node, Column)}

    def is_beside(scan: Scan, table: str, cohort: Column | None) -> bool:
        """Such as a table of users, whose later rows are of other people."""
        is_unused = used.isdisjoint(
            c for c, name in scan.fields if name == schema[table].time and c != cohort
        )
        return scan.table == table and schema[table].max_rows == 1 and scan in flat.leaves and is_unused

    for line in _opened(flat, schema):
        own = [one.span for one in read if (one.scan, one.table) == (line.scan, line.scan.table)]
        others = [one for one in read if (one.scan, one.table) != (line.scan, line.scan.table)]
        cohort, dates = _cohort(line, keys, schema, seal) or (None, None)
        if len(own) == 1 and all(is_beside(one.scan, one.table, cohort) for one in others):
            line = replace(line, cohort=cohort, beside=tuple(sorted({one.table for one in others})))
            times = {line.time: own[0]} | ({cohort: dates} if cohort and dates else {})
            return _with_spans(line, keys, folds, times, context)
    return None


def _cohort(line: Timeline, keys: Sequence[Expr], schema: Schema, seal: Seal) -> tuple[Column, Span] | None:
    """A date of each person's own that the keys use, as of signing up, and the days that it can be."""
    used = set().union(*map(free_columns, keys))
    scans = (leaf for leaf in line.flat.leaves if isinstance(leaf, Scan) and schema[leaf.table].max_rows == 1)
    dates = [(scan, c, name) for scan in scans for c, name in scan.fields if c in used and c.type.is_time]
    dates = [one for one in dates if not one[1].type.clock]
    if len(dates) != 1 or dates[0][0] == line.scan or line.aliases:
        return None
    ((scan, column, name),) = dates
    known = declared_range(schema[scan.table].column(name))
    facts: Facts = {
        column: known,
        line.time: declared_range(schema[line.scan.table].column(dict(line.scan.fields)[line.time])),
    }
    span = span_of(narrowed(facts, build.all_of(line.flat.conditions))[column], column.type)
    return column, Span(span.first, min(span.last, seal.through + 366 * DAY))


def _parts(folds: Sequence[Fold]) -> list[Expr]:
    return [part for fold in folds for part in (*fold.args, fold.where) if part]


def _opened(flat: Flat, schema: Schema) -> Iterator[Timeline]:
    for leaf in flat.leaves:
        if isinstance(leaf, Scan):
            for column in (column for column, name in leaf.fields if name == schema[leaf.table].time):
                yield Timeline(flat, leaf, column, build.cast(column, DATE))
        elif isinstance(leaf, Aggregate | Window):
            inner = flatten(leaf.input)
            for line in filter(None, (_lifted(one, leaf, inner) for one in _opened(inner, schema))):
                yield replace(line, flat=_with_leaf(flat, leaf, line.flat.joins))


def _lifted(line: Timeline, node: Aggregate | Window, inner: Flat) -> Timeline | None:
    """The timeline of a grouping or a window within each person, if that keeps the days apart."""

    def meaning(expr: Expr) -> Expr:
        return substitute(inner.inline(expr), line.aliases)

    tests = {test: meaning(test) for test in line.flat.conditions}
    tests = {
        test: it for test, it in tests.items() if free_columns(it) == {line.time} and is_range(it, line.time)
    }
    rows = build.where(line.flat.joins, *(test for test in line.flat.conditions if test not in tests))
    changed = replace(node, input=Project(rows, tuple((c, inner.inline(c)) for c in node.input.columns)))
    items = node.keys if isinstance(node, Aggregate) else build.same(*node.input.columns)
    aliases: dict[Expr, Expr] = {c: it for c, e in items if free_columns(it := meaning(e)) == {line.time}}
    day = next((build.cast(column, DATE) for column, it in aliases.items() if _is_day(it, line.time)), None)
    lags: tuple[tuple[Expr, Expr], ...] = ()
    if isinstance(node, Window):
        call, order = node.over.call, node.over.order
        is_lag = call.function == "lag" and meaning(call.args[0]) == line.time
        if (
            is_lag
            and all(isinstance(it, Literal) and it.value == 1 for it in call.args[1:])
            and len(call.args) < 3
        ):
            if order[:1] != (SortKey(call.args[0]),):
                return None
            lags = ((node.output, call.args[0]),)
        elif not any(_is_day(meaning(key), line.time) for key in node.over.partition):
            return None
    if day is None or line.lags:
        return None
    return Timeline(
        Flat(changed, [changed]), line.scan, line.time, day, aliases, (*line.tests, *tests.values()), lags
    )


def _is_day(expr: Expr, time: Column) -> bool:
    """Whether it is the time, or its day."""
    if isinstance(expr, Call) and expr.type.is_time and expr.op in ("cast", "date_trunc"):
        return (expr.op == "cast" or expr.args[0] == build.text("day")) and _is_day(expr.args[-1], time)
    return expr == time


def _with_leaf(flat: Flat, leaf: Relation, other: Relation | None) -> Flat:
    """With another leaf in its place, or without it."""

    def changed(node: Relation) -> Relation | None:
        if node is leaf or not isinstance(node, Join) or any(node is one for one in flat.leaves):
            return other if node is leaf else node
        left, right = changed(node.left), changed(node.right) if node.kind == "inner" else node.right
        return replace(node, left=left, right=right) if left and right else left or right

    leaves = [other if one is leaf else one for one in flat.leaves]
    return replace(flat, joins=cast(Relation, changed(flat.joins)), leaves=list(filter(None, leaves)))


def _with_spans(
    line: Timeline,
    keys: Sequence[Expr],
    folds: Sequence[Fold],
    times: dict[Column, Span],
    context: PlanContext,
) -> Timeline | None:
    flat, through = line.flat, cast(Seal, context.seal).through
    public = {c: leaf for leaf in flat.leaves if is_public(leaf, context.schema) for c in leaf.columns}
    meanings = {expr: substitute(expr, line.aliases) for expr in (*flat.conditions, *keys)}
    tests = [test for test in flat.conditions if free_columns(meanings[test]) <= {*times, *public}]
    tests = [test for test in tests if any(is_range(meanings[test], column) for column in times)]
    calendars = {
        id(public[c]): public[c] for test in tests for c in free_columns(test) if c in public
    }.values()
    dates = {column for leaf in calendars for column in leaf.columns}
    tests += [test for test in flat.conditions if free_columns(test) and free_columns(test) <= dates]
    own_keys = [key for key in dict.fromkeys(keys) if free_columns(meanings[key]) & {*times, *dates}]
    flat = replace(flat, conditions=[test for test in flat.conditions if test not in tests])
    flat = reduce(lambda rest, leaf: _with_leaf(rest, leaf, None), calendars, flat)
    rest = [*flat.conditions, *(key for key in keys if key not in own_keys), *_parts(folds)]
    rest += [node.condition for node in walk(line.flat.joins) if isinstance(node, Join)]
    sizes = [max(length(span), 0) for span in times.values()]
    if (
        any(free_columns(part) & dates for part in rest)
        or any(not free_columns(meanings[key]) <= {*times, *dates} for key in own_keys)
        or any(isinstance(node, Subquery) for key in own_keys for node in walk(key))
        or not all(_forgets(lag, own, rest, context) for lag, own in line.lags)
        or (line.lags and context.settings.strict)
        or max(10 * max(sizes), math.prod(sizes) / 2) > MOST_DAYS
    ):
        return None

    first, last = times[line.time]
    times = times | {line.time: Span(first, last + DAY * (last == through))}  # one more shows which go on
    by = [meanings[key] for key in own_keys] + [build.cast(it, DATE) for it in [line.cohort] if it]
    tested = [*line.tests, *(meanings[test] for test in tests)]
    if (found := spans_by_key(times, list(calendars), tested, by, context.rows)) is None:
        return None
    found = {key: found[key] for key in sorted(found, key=sort_order)}
    sealed = {key: Span(it.first, min(it.last, through)) for key, it in found.items() if it.first <= through}
    going_on = {key for key in found if found[key].last > through}
    if sum(map(length, sealed.values())) > MOST_DAYS:
        return None
    if line.cohort:
        by_key: defaultdict[Row, dict[date, Span]] = defaultdict(dict)
        for (*key, own), span in sealed.items():
            by_key[tuple(key)][cast(date, own)] = span
        sealed, going_on = {key: Cohort.of(it) for key, it in by_key.items()}, {key[:-1] for key in going_on}
    else:  # a window that rolls on day by day would look like a decline once it passes the seal
        starts = {span.first for span in sealed.values() if length(span) > 1}
        rolling = {key for key in going_on & sealed.keys() if sealed[key].first - DAY in starts}
        line, sealed = (
            replace(line, is_cut=bool(rolling)),
            {k: it for k, it in sealed.items() if k not in rolling},
        )
    growing = frozenset(span for key, span in sealed.items() if key in going_on)
    return replace(
        line,
        flat=flat,
        keys=tuple(own_keys),
        spans={**sealed} if sealed or own_keys else {(): None},
        growing=growing,
    )


def overlap(spans: Sequence[Span]) -> int:
    """The most of them that one day lies in."""
    steps = sorted([(s.first, 1) for s in spans] + [(s.last + DAY, -1) for s in spans])
    depth = most = 0
    for _, step in steps:
        most = max(most, depth := depth + step)
    return most


def _forgets(lag: Expr, own: Expr, exprs: Sequence[Expr], context: PlanContext) -> bool:
    """Whether a gap of a day or more counts as no earlier row at all, as it does for sessions."""

    def uses(node: Node) -> Iterator[Expr]:
        if isinstance(node, Expr) and lag in (used := free_columns(node)) and used <= {lag, own}:
            yield node
        else:
            yield from (use for child in children(node) for use in uses(child))

    found = [use for expr in exprs for use in uses(expr)]
    if not all(_is_of_gaps(node) for use in found for node in walk(use)):
        return False
    noon = date(2020, 1, 1) if own.type.kind is Kind.DATE else datetime(2020, 1, 1, 12)
    nearest = 2 if own.type.kind is Kind.DATE else 1
    rows: list[Row] = [(noon, None), *((noon, noon - DAY * max(gap, nearest)) for gap in _LONG_GAPS)]
    keys = tuple((build.new_column(use.type), use) for use in found)
    return not keys or len(context.rows(Aggregate(Rows(cast(Any, (own, lag)), Data(rows)), keys, ()))) == 1


def _is_of_gaps(node: Node) -> bool:
    """Whether it means the same on any date, so that one can stand for all."""
    if isinstance(node, Call):
        unit = node.args[0] if node.op in ("extract", "date_trunc") else None
        return node.op in _OF_GAPS or unit == build.text("epoch" if node.op == "extract" else "day")
    return not (isinstance(node, Literal) and isinstance(node.value, date))


def on_days(line: Timeline, span: Span) -> Flat:
    """The rows, with the scan cut to those days."""
    cut = build.where(line.scan, span.holds(line.time))
    joins = rewrite(line.flat.joins, lambda node: cut if node == line.scan else node)
    return replace(line.flat, joins=joins, leaves=[joins], optional=[])
