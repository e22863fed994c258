"""Finding which days make up each group, by evaluating the statement's time expressions for every day."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from functools import reduce
from itertools import product
from typing import Any, cast

from adapters import build
from adapters.tree import (
    TRUE,
    Aggregate,
    Call,
    Column,
    Expr,
    Fold,
    Join,
    Literal,
    Node,
    Relation,
    Series,
    Subquery,
)
from adapters.types import BIGINT, DATE, INTERVAL, TIMESTAMP, Interval, Row
from adapters.walk import children, free_columns, substitute, walk
from gateway.barrier import Span, canonical
from gateway.plan.days import hull
from gateway.policy.calendar import DAY
from gateway.sql.ranges import time_grain
from gateway.util.digest import digest

_MONOTONE = {"lt", "le", "gt", "ge", "add", "sub", "mul", "neg", "floor", "ceil", "round", "trunc"}
_MONOTONE |= {"date_trunc", "date_bin", "from_epoch", "to_zone", "from_zone"}
_ONE_DAY = Literal(INTERVAL, Interval(days=1))
_ALL_DAY = Literal(INTERVAL, Interval(microseconds=DAY // timedelta.resolution - 1))


class Cohort(Span):
    """A cell such as a week of retention, whose days depend on a date of each person's own."""

    by_date: dict[date, Span]
    name: str

    @classmethod
    def of(cls, by_date: dict[date, Span]) -> Cohort:
        cohort = cls(*hull(by_date.values()))
        cohort.by_date = by_date
        cohort.name = digest(
            " ".join(f"{own} {first} {last}" for own, (first, last) in sorted(by_date.items()))
        )[:16]
        return cohort

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cohort) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


def name_of(span: Span) -> str:
    """What tells it from other cells with the same first and last day."""
    return span.name if isinstance(span, Cohort) else ""


def is_range(test: Expr, column: Column) -> bool:
    """Whether it compares the time, or something that rises or falls with it, to something else."""
    if not isinstance(test, Call) or any(isinstance(node, Subquery) for node in walk(test)):
        return False
    return _is_monotone(Call(test.type, "le", test.args) if test.op in ("eq", "in") else test, column)


def spans_by_key(
    times: Mapping[Column, Span],
    calendars: Sequence[Relation],
    tests: Sequence[Expr],
    keys: Sequence[Expr],
    run: Callable[[Relation], list[Row]],
) -> dict[Row, Span] | None:
    """The days of the first of the `times` that pass the tests, for each value of the keys.

    None unless every group takes whole days, each once, and none between them is missing.
    """
    starts = {column: build.new_column(TIMESTAMP) for column in times}
    sources = [
        Series(starts[column], *(Literal(TIMESTAMP, datetime.combine(day, time())) for day in span), _ONE_DAY)  # type: ignore[call-arg]
        for column, span in times.items()
    ]
    corners: list[dict[Expr, Expr]] = [
        {column: build.cast(moment, column.type) for column, moment in zip(times, moments, strict=True)}
        for moments in product(*((start, build.apply("add", start, _ALL_DAY)) for start in starts.values()))
    ]

    def is_uneven(exprs: Sequence[Expr]) -> Expr:
        parts = dict.fromkeys(part for expr in exprs for column in times for part in _steps(expr, column))
        values = ([substitute(part, corner) for corner in corners] for part in parts)
        same = (build.holds("not_distinct", first, other) for first, *others in values for other in others)
        return build.holds("not", build.all_of(same))

    rows: Relation = reduce(lambda left, right: Join("inner", left, right, TRUE), [*sources, *calendars])
    rows = build.where(rows, build.any_of([substitute(build.all_of(tests), corners[0]), is_uneven(tests)]))
    day = build.cast(next(iter(starts.values())), DATE)
    folds = [(DATE, Fold(end, (day,))) for end in ("min", "max")]
    folds += [(BIGINT, Fold("count")), (BIGINT, Fold("count", (day,), distinct=True))]
    folds += [(BIGINT, Fold("count", where=is_uneven([*tests, *keys])))]
    items = tuple((build.new_column(key.type), canonical(substitute(key, corners[0]))) for key in keys)
    found = run(Aggregate(rows, items, tuple((build.new_column(type), fold) for type, fold in folds)))
    spans: dict[Row, Span] = {}
    for *key, first, last, count, days, uneven in cast("list[Any]", found):
        if count and (uneven or not count == days == (last - first).days + 1):
            return None
        spans |= {tuple(key): Span(first, last)} if count else {}
    return spans


def _steps(expr: Node, column: Column) -> Iterator[Expr]:
    """Monotone parts. If each is the same at both ends of a day, the expression is the same all day."""
    if isinstance(expr, Expr) and _is_monotone(expr, column):
        yield expr
    elif isinstance(expr, Expr) and (of := time_grain(expr)) and _is_monotone(of[0], column):
        yield of[0] if of[1] in ("second", "minute", "hour") else build.cast(of[0], DATE)
    else:
        for child in children(expr):
            yield from _steps(child, column)


def _is_monotone(expr: Expr, column: Column) -> bool:
    if not isinstance(expr, Call):
        return expr == column
    moving = [arg for arg in expr.args if column in free_columns(arg)]
    if len(moving) != 1 or not _is_monotone(moving[0], column):
        return False
    if expr.op == "cast":
        return expr.type.is_time or expr.type.is_number
    if expr.op == "extract":
        return expr.args[0] in (build.text("epoch"), build.text("year"))
    return expr.op in _MONOTONE or (expr.op == "div" and moving[0] is expr.args[0])
