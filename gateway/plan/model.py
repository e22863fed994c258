"""A plan: what to measure, at what price, and how to make the result from the noisy numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from accountant import Budget
from adapters.tree import Column, Expr, Literal, Project, Relation, Sort, Window
from adapters.types import Row
from gateway.barrier import Axis, Days
from gateway.estimates.estimators import Estimator
from gateway.mechanisms.contribution_bounds import BoundQuery
from gateway.mechanisms.partition_selection import SelectionQuery
from gateway.plan.domains import Domain
from gateway.plan.errors import Origin
from gateway.plan.layout import CellLayout, CellView
from gateway.policy.calendar import Seal
from gateway.policy.schema import Schema
from gateway.queries.objects import Allocation, Query, ValueQuery
from gateway.queries.relation import Released
from gateway.result import Notice
from gateway.settings import Settings
from gateway.sql.time_zones import UTC_ZONE, TimeZone
from gateway.util.cache import Cache
from gateway.util.packed import batches_of, kept_like

if TYPE_CHECKING:
    from gateway.plan.series import Series


@dataclass(frozen=True, slots=True)
class PlanContext:
    """All that planning may know. None of it depends on a private row."""

    schema: Schema
    settings: Settings
    budget: Budget
    cap: Budget
    version: Callable[[str], str]  # of a table: its policy and the owner's data_version
    rows: Callable[[Relation], list[Row]]  # runs a tree that reads nothing private
    unit_counts: Cache[Table] = field(
        default_factory=lambda: Cache(256)
    )  # plans that depend on the policy alone
    today: date | None = None  # after which groups are taken to be empty, unless the answer shows otherwise
    seal: Seal | None = None
    renew: str | None = None
    is_timed: bool = False  # whether a part of each price is kept for the delay
    zones: tuple[TimeZone, TimeZone] = (UTC_ZONE, UTC_ZONE)  # the session's, and the policy's


@dataclass(frozen=True, slots=True)
class Step:
    """One query object over some cells.

    Equal steps have the same exact answer, given the answers they need.
    """

    subject: str  # a digest of the rows and the query
    cells: str  # a digest of the layout
    needs: tuple[Step, ...]
    text: str = field(compare=False)  # the query's canonical text, for the log

    def __hash__(self) -> int:
        return hash((self.subject, self.cells))


@dataclass(frozen=True, slots=True, eq=False)
class QueryBatch:
    """Query objects over one relation and one set of cells."""

    rows: Relation  # private; it may hold `Released` placeholders
    columns: Mapping[Expr, Column]  # where `rows` has each key and each query's value
    keys: tuple[Expr, ...]  # in the order of the values in a cell's key
    axes: tuple[Axis, ...] | None  # None: the keys are released by threshold
    layout: CellLayout
    view: CellView
    shown: tuple[list[Row], ...]  # the values on each axis of the view
    selection: SelectionQuery | None  # of the keys, where `axes` is None
    bounds: tuple[BoundQuery, ...]
    values: tuple[ValueQuery, ...]
    steps: Mapping[Query, Step]  # of all three, each after those that it needs
    text: str  # the canonical text of the rows and keys
    tables: frozenset[str]
    days: Days = Days()  # noqa: RUF009
    series: Series | None = None  # if it is put together from final cells
    outlives: frozenset[str] = frozenset()  # the tables whose new versions do not retire its answers

    def step_of(self, query: ValueQuery) -> Step:
        """A count that has no step of its own is answered by the selection of the keys."""
        return self.steps[query if query in self.steps else self.selection or query]


@dataclass(frozen=True, slots=True)
class GroupingSet:
    number: int
    batch: QueryBatch
    keys: tuple[Expr | None, ...]  # for each key of the grouping, or None where this set leaves it out
    estimators: tuple[Estimator, ...]  # for each fold
    so_far: tuple[Domain, ...] = ()  # what keys can be up to today, if they could also be later


@dataclass(frozen=True, slots=True)
class Table:
    """The rows that a `Released` stands for: keys, folds, margins and the number of the set."""

    sets: tuple[GroupingSet, ...]
    labels: tuple[str, ...]  # of the folds
    names: tuple[str, ...]  # their aliases, or else their labels
    key_labels: tuple[str, ...]
    units: int | None = None  # the table that counts the units, for population margins
    without_margin: frozenset[int] = frozenset()  # the folds of values that an earlier table's noise made

    @property
    def batches(self) -> list[QueryBatch]:
        return list(dict.fromkeys(part.batch for part in self.sets))


@dataclass(frozen=True, slots=True)
class Pick:
    """A place where noisy values decide which rows stay. Those that do are likely to be lucky."""

    origins: frozenset[Origin]
    limit: int = 0  # it drops nothing from a table with no more rows
    probe: Relation | None = None  # counts the rows that a condition drops, and those that came close
    condition: str = ""


@dataclass(frozen=True, slots=True)
class Output:
    """What is known of one column of a public relation."""

    column: Column
    origins: frozenset[Origin]  # none if it is exact
    margin: Column | None

    @property
    def name(self) -> str:
        """The analyst's alias, or else its expression."""
        return self.column.name or "…"


@dataclass(frozen=True, slots=True)
class Finished:
    """A public tree that gives its values with their margins."""

    tree: Relation  # its columns are those of `outputs`, and then their margins
    outputs: tuple[Output, ...]

    def split(self, rows: Sequence[Row]) -> tuple[Sequence[Row], Sequence[tuple[Any, ...]] | None]:
        """The tree's rows as values, and as margins in the same shape."""
        if len(self.tree.columns) == len(self.outputs):
            return rows, None
        place_of = {column: place for place, column in enumerate(self.tree.columns)}
        places = [one.margin and place_of[one.margin] for one in self.outputs]

        def margins(batch: Sequence[Row]) -> Iterator[tuple[Any, ...]]:
            columns = ([None] * len(batch) if at is None else map(itemgetter(at), batch) for at in places)
            return zip(*columns, strict=True)

        values = kept_like(rows, map(itemgetter(slice(len(self.outputs))), rows))
        return values, kept_like(rows, chain.from_iterable(map(margins, batches_of(rows))))


@dataclass(frozen=True, slots=True)
class Plan:
    tables: tuple[Table, ...]  # each after those that it uses
    allocations: Mapping[Step, Allocation]  # each after those that it needs
    result: Finished
    notices: tuple[Notice, ...]
    picks: tuple[Pick, ...] = ()
    inner: tuple[Finished, ...] = ()  # the noisy values that went into private queries
    is_published: bool = False  # whether its margins are those of answers from publications

    @property
    def least_bytes(self) -> int:
        """The least that the result takes, by the number of its public groups."""
        node, most = self.result.tree, math.inf
        while isinstance(node, Project | Window | Sort):
            if isinstance(node, Sort) and (node.offset or node.limit):
                limit = node.limit.value if isinstance(node.limit, Literal) else None
                most = min(most, limit) if isinstance(limit, int) and not node.offset else 0
            node = node.input
        groups = 0
        if isinstance(node, Released):
            listed = (
                one.batch
                for one in self.tables[node.number].sets
                if one.batch.axes is not None and not one.so_far
            )
            groups = sum(math.prod(max(len(values) - 1, 1) for values in one.shown) for one in listed)
        values, margins = len(self.result.outputs), sum(one.margin is not None for one in self.result.outputs)
        return int(max(1, min(groups, most))) * (2 + 2 * values + 9 * margins)  # as pickle writes them

    def allocation(self, batch: QueryBatch, query: ValueQuery) -> Allocation:
        return self.allocations[batch.step_of(query)]

    @property
    def batches(self) -> list[QueryBatch]:
        return [batch for table in self.tables for batch in table.batches]
