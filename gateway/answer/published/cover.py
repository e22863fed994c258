"""Writing a statement's counts and sums as linear functions of published cells, or saying why that fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from adapters import build
from adapters.tree import (
    ONE_ROW,
    TRUE,
    Column,
    Data,
    Expr,
    Join,
    Literal,
    Project,
    Relation,
    Rows,
    Scan,
    Subquery,
)
from adapters.types import BIGINT, BOOLEAN, DOUBLE, Row, Type, Value
from adapters.walk import children, free_columns, substitute, walk
from gateway.answer.published.forms import Form
from gateway.answer.published.places import varies
from gateway.barrier import Axis
from gateway.errors import Refused
from gateway.models.publication import Names, Publication
from gateway.plan.model import QueryBatch
from gateway.policy.schema import in_utc
from gateway.queries.labels import label
from gateway.queries.normal import flatten
from gateway.queries.objects import ValueQuery
from gateway.queries.statistical import StatisticalQuery
from gateway.util.cache import Cache

_MOST_NAMED = 20


class NotCovered(Refused):
    """No publication answers the statement."""


def table_of(batch: QueryBatch) -> str:
    """The one table that the batch reads."""
    flat = flatten(batch.rows)
    exprs = [*flat.conditions, *flat.definitions.values()]
    if not isinstance(flat.joins, Scan) or any(isinstance(n, Subquery) for e in exprs for n in walk(e)):
        raise NotCovered(
            "a publication cannot answer a query with a join, a subquery or an inner grouping",
            hint="It answers aggregates of one table. Their results can be joined.",
        )
    return flat.joins.table


@lru_cache(maxsize=4096)
def _column(name: str, type: Type) -> Column:
    """The same for every statement, so that what is worked out for one serves the next."""
    return build.new_column(type, name)


class Cover:
    """One batch, in terms of a publication's places. An array has an axis for each column that it reads."""

    def __init__(
        self,
        publication: Publication,
        batch: QueryBatch,
        public_rows: Callable[[Relation], list[Row]],
        cache: Cache[Any],
    ) -> None:
        self.publication, self._batch, self._public_rows, self._cache = publication, batch, public_rows, cache
        flat = flatten(batch.rows)
        renamed = {column: _column(name, column.type) for column, name in cast(Scan, flat.joins).fields}
        self._conditions = [substitute(condition, renamed) for condition in flat.conditions]
        self._values = {column: substitute(expr, renamed) for column, expr in flat.definitions.items()}
        self.binned: dict[str, None] = {}  # the columns whose bins' middles were added up
        self.guessed: dict[str, None] = {}  # those whose stray values were taken for their stand-ins
        self._require_columns([*self._conditions, *self._values.values()])
        if batch.axes is None:
            raise NotCovered(
                f"the publication cannot group by {', '.join(map(label, batch.keys))}, whose values are not "
                "public",
                hint="Group by a CASE, or by a date_trunc, that follows the published bins.",
            )
        self._axes = batch.axes
        self.is_filtered = bool(self._conditions)

    def reads(self, name: str | None) -> bool:
        return any(column.name == name for column in _columns([*self._conditions, *self._values.values()]))

    def form(self, query: ValueQuery, one_row_each: bool) -> Form:
        """With one row for each person, a count of people adds up too."""
        kinds = ("count", "sum", "any") if one_row_each else ("count", "sum")
        if not (isinstance(query, StatisticalQuery) and query.kind in kinds):
            raise NotCovered(
                "a publication cannot answer quantiles, distinct counts or others that are not sums",
                hint="It answers counts, sums, and what is made of them, such as averages and variances.",
            )
        value = self._values[self._batch.columns[query.value]]
        keys = [self._values[key] for axis in self._axes for key in axis.keys]
        names = self._marginal([*self._conditions, *keys, value])
        shape = [self.publication.sizes[name] for name in names]

        kept, possible = np.ones(shape, bool), np.ones(shape, bool)
        for condition in self._conditions:
            passes = self._evaluated([condition], lambda row: row[0] is True, "test", names)
            kept &= passes
            possible &= passes | self._is_unsure(condition, names)
        group = np.zeros(shape, np.int64)
        for axis in self._axes:
            group = group * axis.size + self._places(axis, names)
        group = self._batch.view.places(self._batch.layout)[group]
        for condition in self._conditions:
            self._require_whole(condition, possible, names)
        for axis in self._axes:
            for at, key in enumerate(axis.keys):
                self._require_whole(self._values[key], possible, names, [row[at] for row in axis.values])

        if query.kind == "sum":
            for test in _tests_in(value):
                self._require_whole(test, possible, names)
            for name, is_bin in self._unsure_within(value, possible, names):
                (self.binned if is_bin else self.guessed)[name] = None
            weight = self._evaluated([build.cast(value, DOUBLE)], _number, "number", names)
        else:
            counted = build.present(value)
            self._require_whole(counted, possible, names)
            weight = self._evaluated([value], lambda row: float(row[0] is not None), "present", names)
        weights = np.broadcast_to(weight, shape).ravel()
        cells = np.flatnonzero(kept.ravel() & (weights != 0))
        size = math.prod(map(len, self._batch.shown))
        return Form(self.publication, names, cells, np.ravel(group)[cells], weights[cells], size)

    def _require_columns(self, exprs: Iterable[Expr]) -> None:
        publication = self.publication
        published = {(column.name, column.type) for column in publication.columns}
        read = {(column.name, replace(column.type, zoned=False)) for column in _columns(exprs)}
        missing = sorted(name for name, _ in read - published)
        if moment := next((name for name, _ in published if in_utc(name) in missing), None):
            raise NotCovered(
                f"the publication counts {moment} on the clock of the policy's time zone",
                hint="Use whole days of that zone, which RESET TIME ZONE usually returns to.",
            )
        if missing:
            raise NotCovered(
                f'the publication of "{publication.table}" lacks the column{"s" * (len(missing) > 1)} '
                + ", ".join(missing),
                hint=f"It has {', '.join(publication.sizes)}. "
                f"The owner can list more under [tables.{publication.table}.publish].",
            )

    def _marginal(self, exprs: Iterable[Expr]) -> Names:
        publication = self.publication
        names = publication.ordered(column.name for column in _columns(exprs))
        if not publication.covers(names):
            nearest = max((part for part in publication.residuals if set(part) <= set(names)), key=len)
            raise NotCovered(
                f'no published marginal of "{publication.table}" has {", ".join(names)} together: '
                f"beside {', '.join(nearest)}, it lacks {', '.join(n for n in names if n not in nearest)}",
                hint="Filter and group by fewer columns at once. The owner can add that marginal to "
                f"marginals under [tables.{publication.table}.publish].",
            )
        return names

    def _require_whole(
        self, expr: Expr, possible: NDArray[np.bool_], names: Names, listed: Sequence[Value] | None = None
    ) -> None:
        for name, is_bin in self._unsure_within(expr, possible, names, listed):
            if is_bin:
                cuts = [str(cut).removesuffix(" 00:00:00") for cut in self.publication.column(name).cuts]
                shown = cuts if len(cuts) <= _MOST_NAMED else [*cuts[:3], "…", cuts[-1]]
                raise NotCovered(
                    f"the statement cuts through a published bin of {name}",
                    hint=f"Its bins begin at {', '.join(shown)}. Compare it with those, by >= or <.",
                )
            self.guessed[name] = None

    def _unsure_within(
        self, expr: Expr, possible: NDArray[np.bool_], names: Names, listed: Sequence[Value] | None = None
    ) -> Iterator[tuple[str, bool]]:
        """The columns in one of whose possible places it varies, and whether that is a bin."""
        for name, unsure in self._unsure(expr, listed):
            reached = possible.any(tuple(at for at, other in enumerate(names) if other != name))
            bins = len(self.publication.column(name).values)
            yield from ((name, is_bin) for is_bin in set((np.flatnonzero(unsure & reached) < bins).tolist()))

    def _is_unsure(self, expr: Expr, names: Names) -> NDArray[np.bool_]:
        found = np.zeros([1] * len(names), bool)
        for name, unsure in self._unsure(expr):
            found = found | unsure.reshape([-1 if other == name else 1 for other in names])
        return found

    def _unsure(
        self, expr: Any, listed: Sequence[Value] | None = None
    ) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """For each largest part that reads one column, the places in which it varies."""
        if len(columns := free_columns(expr)) != 1:
            for part in children(expr) if columns else ():
                yield from self._unsure(part)
            return
        (column,), key = columns, (self.publication.id, expr, listed and tuple(listed))
        if (unsure := self._cache.get(key)) is None:
            unsure = varies(expr, column, self.publication.column(column.name), listed)
            self._cache.put(key, unsure, unsure.nbytes + _bytes([expr], listed or ()))
        yield column.name, unsure

    def _places(self, axis: Axis, names: Names) -> NDArray[np.int64]:
        places, keys = {row: at for at, row in enumerate(axis.values)}, [self._values[k] for k in axis.keys]
        return self._evaluated(keys, lambda row: places.get(row, axis.other), tuple(axis.values), names)

    def _evaluated(
        self, exprs: Sequence[Expr], read: Callable[[Row], Any], kind: str | tuple[Row, ...], names: Names
    ) -> NDArray[Any]:
        """The workbench computes it for each place, so a place is treated just as a row would be."""
        used = {column.name: column for column in _columns(exprs)}
        key = self.publication.id, tuple(exprs), kind
        if (array := self._cache.get(key)) is None:
            array = np.array(list(map(read, self._rows(exprs, [used[n] for n in names if n in used]))))
            self._cache.put(key, array, array.nbytes + _bytes(exprs, kind))
        return cast("NDArray[Any]", array).reshape(
            [self.publication.sizes[n] if n in used else 1 for n in names]
        )

    def _rows(self, exprs: Sequence[Expr], columns: Sequence[Column]) -> Iterable[Row]:
        match exprs:
            case [Literal(value=value)]:
                return [(value,)]
            case [Column(name=name)]:
                return zip(self.publication.column(name).places)
        rows: Relation = ONE_ROW
        number: Expr = build.integer(0)
        for column in columns:
            place, places = build.new_column(BIGINT), self.publication.column(column.name).places
            listed = Rows((place, column), Data(list(enumerate(places))))
            rows = listed if rows is ONE_ROW else Join("inner", rows, listed, TRUE)
            number = build.apply("add", build.apply("mul", number, build.integer(len(places))), place)
        items = tuple((build.new_column(expr.type), expr) for expr in (number, *exprs))
        found = sorted(self._public_rows(Project(rows, items)), key=lambda row: cast(int, row[0]))
        return (tuple(row[1:]) for row in found)


def _columns(exprs: Iterable[Expr]) -> set[Column]:
    return set().union(*map(free_columns, exprs))


def _tests_in(expr: Any) -> Iterator[Expr]:
    if expr.type == BOOLEAN:
        yield expr
    else:
        for part in children(expr):
            yield from _tests_in(part)


def _number(row: Row) -> float:
    value = cast(float, row[0])
    return value if value is not None and math.isfinite(value) else 0.0


def _bytes(exprs: Iterable[Expr], listed: Collection[object]) -> int:
    return 200 * (sum(1 for expr in exprs for _ in walk(expr)) + len(listed))
