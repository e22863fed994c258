"""A series: one measure over several spans of sealed days, and the batches that measure those spans."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import chain
from typing import cast

from adapters import build
from adapters.tree import TRUE, Call, Data, Expr, Join, Literal, Rows
from adapters.types import BIGINT, DATE, Row
from adapters.walk import free_columns, walk
from gateway.barrier import ID_KINDS, Axis, Days, Span, timed_tables
from gateway.mechanisms.known_rows import FEW
from gateway.plan.batches import Subject
from gateway.plan.day_tables import Cohort, name_of
from gateway.plan.days import days_in, first_day, hull, length
from gateway.plan.domains import Domain
from gateway.plan.limits import Limits
from gateway.plan.model import PlanContext, QueryBatch
from gateway.plan.timelines import Timeline, on_days, overlap
from gateway.policy.calendar import DAY, Seal
from gateway.queries.canonical import Writer
from gateway.queries.statistical import StatisticalQuery
from gateway.util.digest import digest

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "in")

Queries = Mapping[StatisticalQuery, StatisticalQuery]  # each of the measure's, as it is over several spans


@dataclass(frozen=True, eq=False)
class Series:
    line: Timeline
    base: QueryBatch  # the measure for one span, whichever that is
    context: PlanContext  # that it was planned in. Nothing in it changes from day to day
    seal: Seal
    most_rows: float  # of one person
    daily_rows: float
    top: int | None

    @property
    def queries(self) -> tuple[StatisticalQuery, ...]:
        return cast("tuple[StatisticalQuery, ...]", self.base.values)

    @cached_property
    def spans(self) -> list[Span]:
        return list(filter(None, self.line.spans.values()))

    @cached_property
    def is_rolling(self) -> bool:
        return not self.line.cohort and overlap(self.spans) > 1

    @cached_property
    def names(self) -> dict[StatisticalQuery, str]:
        """What each query's cells are filed under. The parts of an average serve only each other."""
        subjects = {query: self.base.steps[query].subject for query in self.queries}
        writer = Writer()
        writer.text(self.line.flat.relation)
        keys = [
            writer.branch().text(key) for key in (*self.base.keys, *self.line.keys * bool(self.line.cohort))
        ]
        keys += [self.seal.restated(table, None, self.seal.through) for table in self.line.beside]
        return {
            query: digest(repr((subject, keys, sorted(subjects[one] for one in self.family(query)))))[:32]
            for query, subject in subjects.items()
        }

    def family(self, query: StatisticalQuery) -> list[StatisticalQuery]:
        """The queries that are clipped together with it."""
        return [other for other in self.queries if (other.follows or other) == (query.follows or query)]

    @cached_property
    def may_move(self) -> bool:
        """Whether the measure itself names a time, which may be another one tomorrow."""
        parts = (self.line.flat.relation, *self.base.keys, *chain(*(query.inputs for query in self.queries)))
        nodes = [node for part in parts for node in walk(part)]
        tests = [node for node in nodes if isinstance(node, Call) and node.op in _COMPARISONS]
        tests = [test for test in tests if free_columns(test).isdisjoint(lag for lag, _ in self.line.lags)]
        return any(isinstance(node, Literal) and isinstance(node.value, date) for node in nodes) or any(
            isinstance(test.args[-1], Literal) and any(column.type.is_time for column in free_columns(test))
            for test in tests
        )

    @property
    def unit_kind(self) -> str | None:
        """The type of the ids by which a person's balance is found again, or None if there are none."""
        table = self.context.schema[self.line.scan.table]
        while table.via:
            table = self.context.schema[table.via.table]
        kind = table.unit and table.column(table.unit).type.kind
        return kind.name if kind in ID_KINDS else None

    @property
    def first_day(self) -> date:
        return first_day(self.line.scan.table, self.context.schema)

    def read_for(self, span: Span) -> Span:
        """Sessions look at the day before."""
        return Span(max(span.first - DAY * bool(self.line.lags), self.first_day), span.last)

    def restated(self, span: Span) -> str:
        tables = sorted(self.base.tables.difference(self.line.beside) | {self.line.scan.table})
        return "".join(self.seal.restated(table, *self.read_for(span)) for table in tables)

    def days(self, span: Span, through: date) -> Days:
        schema = self.context.schema
        spans = {table: Span(first_day(table, schema), through) for table in self.line.beside}
        own = self.line.scan.table
        spans[own] = hull([self.read_for(span), spans.get(own, span)])
        return Days(tuple(sorted(spans.items())), self.context.renew, True)

    def shown(self) -> QueryBatch:
        """The batch that the statement asks for. It is put together from stored cells, and never measured."""
        base, values = self.base, list(self.line.spans)
        layout = replace(
            base.layout,
            axes=(
                (
                    digest(repr([(key, it, it and name_of(it)) for key, it in self.line.spans.items()])),
                    len(values),
                ),
                *base.layout.axes,
            ),
        )
        axes = (Axis((), values, None),) * bool(self.line.keys) + (base.axes or ())
        keys, shown = (*self.line.keys, *base.keys), (values, *base.shown)
        return replace(base, keys=keys, axes=axes, layout=layout, shown=shown, series=self)

    def over(
        self,
        queries: Sequence[StatisticalQuery],
        spans: Sequence[Span],
        earlier: Mapping[StatisticalQuery, float],
        *,
        find: bool = True,
    ) -> Queries:
        """The queries with their limits on what one person adds to all those spans together."""
        times, reached, days = overlap(spans), len(spans), list(map(length, spans))
        if self.line.cohort:  # a person has one date, and each of their rows one cell
            times, reached = 1, max(Counter(own for it in spans for own in cast(Cohort, it).by_date).values())
        bounds = self.context.settings.bounds if self.context.settings.margin is None else "declared"

        def widened(query: StatisticalQuery) -> StatisticalQuery:
            own = query.rows or math.inf
            rows = min(own * (times if query.adds_up else reached), self.most_rows * times)
            rows = min(rows, self.daily_rows * sum(days)) if own > 1 or not query.adds_up else rows
            each = min(query.per_cell or own, self.daily_rows * max(days))
            gains = bounds != "declared" and rows > (FEW if bounds == "best" else 1) and not query.adds_up
            gains &= not self.is_rolling  # nearly everyone is in many windows, so any limit would cut much
            finds = (query.find_limit and (rows > 1 or query.kind == "sum")) or (gains and rows > own)
            return replace(
                query,
                rows=None if math.isinf(rows) else int(rows),
                per_cell=int(each) if query.kind != "any" and each < rows < math.inf else None,
                find_limit=(finds and find) or math.isinf(rows) or query.bound is None,
                follows=query.follows and widened(query.follows),
                daily=len(spans) > 1 and max(days) == 1 and not self.line.cohort,
                earlier=earlier.get(query),
                centred=None,  # or cells of different days would be sums around different centres
            )

        found = {query: widened(query) for query in queries}
        return {
            query: it
            if not it.tied or (it.follows and it.follows.find_limit)
            else replace(it, tied=False, find_limit=False)
            for query, it in found.items()
        }

    def batch(self, queries: Queries, spans: Sequence[Span], *, for_limits: bool = False) -> QueryBatch:
        """A batch for these spans. Its first key numbers the span, and the rest are the measure's."""
        whole, place = hull(spans), build.new_column(BIGINT, "span of days")
        dates = [self.line.day, *(build.cast(it, DATE) for it in [self.line.cohort] if it)]
        rows: list[Row] = [(*days, at) for at, span in enumerate(spans) for days in _listed(span)]
        listed = Rows((*(build.new_column(DATE) for _ in dates), place), Data(rows))
        flat = on_days(self.line, self.read_for(whole))
        matches = [build.holds("eq", *pair) for pair in zip(dates, listed.columns, strict=False)]
        flat = replace(
            flat, joins=Join("inner", flat.joins, listed, TRUE), conditions=flat.conditions + matches
        )
        domains, keys = (
            [Domain((place,), [*((at,) for at in range(len(spans))), (None,)])],
            list[Expr](self.base.keys),
        )
        for values in self.base.shown:
            domains.append(Domain(tuple(keys[: len(values[0])]), values))
            del keys[: len(values[0])]
        days = self.days(whole, whole.last if for_limits else self.seal.through)
        # Limits must stay the same all month, whatever is restated.
        facts = (
            "limits" if for_limits else ([*map(self.restated, spans)], [q.earlier for q in queries.values()])
        )
        purpose = repr((days.scope, facts))
        subject = Subject(flat, self.context, (), Limits(None, None, None), purpose, False, self.top)
        batch = subject.batch([place, *self.base.keys], domains, [], list(dict.fromkeys(queries.values())))
        lasting = frozenset(table for table in batch.tables if not timed_tables(table, self.context.schema))
        return replace(batch, days=days, outlives=lasting)


def _listed(span: Span) -> list[tuple[date, ...]]:
    if isinstance(span, Cohort):
        return [(day, own) for own, its in span.by_date.items() for day in days_in(its)]
    return [(day,) for day in days_in(span)]
