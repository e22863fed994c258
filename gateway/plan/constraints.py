"""Deriving from a relation's shape which values of one person's rows determine or limit which others.

Every expression is put in terms of the tables' columns, through groupings and windows too: a group stands
for any one of its rows. A plain `object()` stands for which row of a table or a grouping it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple

from adapters import build
from adapters.tree import (
    Aggregate,
    Call,
    Column,
    Expr,
    Filter,
    Fold,
    Join,
    Literal,
    Over,
    Project,
    Relation,
    Scan,
    SetOperation,
    Sort,
    Subquery,
    Window,
)
from adapters.types import DATE, Kind
from adapters.walk import children, free_columns, substitute, walk
from gateway.plan.fan_outs import Dependencies, FanOut, Things, combinations
from gateway.plan.value_counts import Period, period_of, value_count
from gateway.queries.lineage import equalities, unique_keys
from gateway.queries.normal import flatten, size_of
from gateway.queries.relation import Released, is_public
from gateway.sql.ranges import Band, Facts, Range, bands, linear, narrow, range_of

if TYPE_CHECKING:
    from gateway.plan.contribution import Contribution

_LARGEST = 200  # nodes of an expression that is looked into
_RANKS = ("row_number", "rank", "dense_rank")
_BY_PLACE = (*_RANKS, "percent_rank", "cume_dist", "ntile", "lag", "lead")
_NOTHING: Things = frozenset()


class Basis(NamedTuple):
    """What a figure may rest on, besides the SQL and a `max_rows` of 1."""

    max_rows: bool = True
    bounds: bool = True  # and the values that are declared
    counting: bool = True  # how many values a key can take


POLICY = Basis()


@dataclass
class _Side:
    """The rows themselves, or the right side of a left join, of which things hold once `needs` are fixed."""

    needs: Things = _NOTHING  # whether each left join around it found a match
    columns: set[Column] = field(default_factory=set)
    conditions: list[Expr] = field(default_factory=list)
    ranges: dict[Expr, Range] = field(default_factory=dict)

    def owns(self, expr: Expr) -> bool:
        return not self.needs or free_columns(expr) <= self.columns

    @cached_property
    def facts(self) -> Facts:
        allowed = narrow({}, build.all_of(self.conditions))
        met = {expr: self.ranges.get(expr, Range()).meet(known) for expr, known in allowed.items()}
        return self.ranges | {expr: allowed[expr] if known.empty else known for expr, known in met.items()}


class Constraints:
    def __init__(self, relation: Relation, of: Contribution, basis: Basis = POLICY) -> None:
        self._of, self._lineage = of, of.lineage
        self._basis = basis
        self._fixes = Dependencies()
        self._of_rows: list[FanOut] = []
        self._of_values: list[FanOut] = []
        self._definitions: dict[Column, Expr] = {}
        self._seen: dict[Expr, None] = {}
        self._compared: set[Expr] = set()  # which therefore are not NULL
        self._differences: list[tuple[Expr, list[Expr]]] = []
        self._listed: dict[Column, Callable[[Expr], float]] = {}  # counts the values of an expression of it
        self._public: list[tuple[Relation, Hashable, _Side]] = []
        self._folds: dict[Expr, tuple[Aggregate, Fold, Things]] = {}
        self._unmatched: dict[Expr, Things] = {}  # what is NULL too if this column of a left join is
        self._lineage.learn(relation)
        self._root = _Side()
        self._row = self._add(relation, self._root)
        self._finish(self._root)

    def most(self, wanted: Iterable[Expr] | None, given: Collection[Expr]) -> float:
        """The combinations of `wanted`, or else the rows, for one value of `given`."""
        goal = self._row if wanted is None else self._keys(wanted, self._root)
        return self._search(goal, frozenset(self._noted(self._inline(expr)) for expr in given))

    def repeated(self, expr: Expr) -> tuple[Aggregate, Fold, int] | None:
        if (found := self._folds.get(_bare(self._inline(expr)))) is None:
            return None
        times = self._search(self._row, found[2])
        return None if math.isinf(times) else (found[0], found[1], int(times))

    def public_origin(self, column: Column) -> tuple[Relation, Expr] | None:
        """The public rows from which alone a column is computed, and how."""
        expr = self._inline(column)
        if expr.type.kind in (Kind.INTERVAL, Kind.ARRAY):
            return None
        for node, _, side in self._public:
            if _is_over(expr, set(node.columns)) and (side is self._root or isinstance(expr, Column)):
                return _filtered(node, side), expr
        return None

    def _search(self, goal: Things, given: Things) -> float:
        self._relate_periods()
        while self._differences:  # x - y and y fix x, unless y is NULL
            expr, parts = self._differences.pop()
            for part, other in permutations(parts, 2):
                if any(
                    e in self._compared or not range_of(e, self._root.facts).nullable for e in (expr, other)
                ):
                    self._fixes.add([expr, other], [part])
        most = combinations(goal, given, self._fixes, self._of_rows)
        if most > 1 and self._of_values and self._basis.counting:
            return combinations(goal, given, self._fixes, self._of_rows + self._of_values, most)
        return most

    def _add(self, node: Relation, side: _Side) -> Things:
        """Note what holds of its rows, and give the things that tell them apart."""
        side.columns.update(node.columns)
        is_leaf = not isinstance(node, Project | Filter | Join) or getattr(node, "kind", "") == "full"
        if (is_leaf or side.needs) and self._is_public(node):
            return self._add_public(node, side)
        match node:
            case Project():
                row = self._add(node.input, side)
                self._define(node.items)
                return row
            case Filter():
                row = self._add(node.input, side)
                side.conditions += build.conjuncts(self._inline(node.condition))
                return row
            case Sort():
                row = self._add(node.input, side)
                if isinstance(node.limit, Literal) and isinstance(node.limit.value, int):
                    self._at_most(side, row, node.limit.value)
                return row
            case Join(kind="inner"):
                row = self._add(node.left, side) | self._add(node.right, side)
                side.conditions += build.conjuncts(self._inline(node.condition))
                return row
            case Join(kind="left"):
                return self._add(node.left, side) | self._add_optional(node, side)
            case Window():
                return self._add_window(node, side)
        row = frozenset([object()])
        self._fixes.add(row | side.needs, node.columns)
        match node:
            case Scan():
                self._add_scan(node, row, side)
            case Aggregate():
                self._add_groups(node, row, side)
            case SetOperation():
                self._add_parts(node, row, side)
            case Join():
                self._of_rows.append(FanOut(side.needs, row, lambda _: self._rows_of_full_join(node)))
            case Released() if node.number in self._of.released_keys:
                self._fixes.add(self._of.released_keys[node.number] | side.needs, row)
        return row

    def _is_public(self, node: Relation) -> bool:
        return not self._lineage.is_private(node) and is_public(node, self._lineage.schema)

    def _add_scan(self, node: Scan, row: Things, side: _Side) -> None:
        table, unique = self._lineage.schema[node.table], unique_keys(self._lineage.schema, node.table)
        if table.max_rows is not None and (self._basis.max_rows or table.max_rows == 1):
            self._at_most(side, row, table.max_rows)
        self._fixes.add(side.needs, (column for column in node.columns if self._is_unit(column)))
        for column, name in node.fields:
            if name in unique:
                self._fixes.add({column, *side.needs}, row)
            if self._basis.bounds:
                side.ranges[column] = self._of.declared(node.table, name)

    def _add_groups(self, node: Aggregate, row: Things, side: _Side) -> None:
        keys = _NOTHING
        if node.keys:  # without any, it has a row even if its input has none
            below = self._add(node.input, side)
            keys = self._keys((expr for _, expr in node.keys), side)
            self._define(node.keys)
            self._fixes.add(row | side.needs, keys | below)
        self._fixes.add(keys | side.needs, row)
        self._folds |= {column: (node, fold, row | side.needs) for column, fold in node.folds}

    def _add_window(self, node: Window, side: _Side) -> Things:
        row, over = self._add(node.input, side), node.over
        partition = self._keys(over.partition, side) | side.needs
        self._fixes.add(partition if _is_of_partition(over) else row | side.needs, [node.output])
        if over.call.function in _RANKS:
            side.ranges[node.output] = Range(1, nullable=False)
            ties = (self._noted(self._inline(key.expr)) for key in over.order)
            placed = row if over.call.function == "row_number" else ties
            self._fixes.add(partition | self._keys([node.output], side), placed)
        return row

    def _add_optional(self, join: Join, outer: _Side) -> Things:
        matched = frozenset([object()])
        side = _Side(outer.needs | matched)
        row = self._add(join.right, side)
        condition = self._inline(join.condition)
        side.conditions += build.conjuncts(condition)
        self._fixes.add(outer.needs | (free_columns(condition) - side.columns), matched)
        self._of_values.append(FanOut(outer.needs, matched, lambda _: 2))
        self._finish(side)
        inner = {column: self._definitions.pop(column, column) for column in join.right.columns}
        for column, expr in inner.items():  # outside, it is NULL where its expression need not be
            if expr != column:
                self._same(side, column, self._noted(expr))
                if _bare(expr) in self._folds:
                    self._folds[column] = self._folds[_bare(expr)]
        tested = {part for pair in equalities(side.conditions) for part in pair}
        for column, expr in inner.items():
            is_given = expr in tested or self._lineage.identifies(column, join.right)
            if (
                is_given
                or (isinstance(expr, Literal) and expr.value is not None)
                or not side.ranges.get(expr, Range()).nullable
            ):
                self._unmatched[column] = row | matched
        outer.columns |= side.columns
        outer.ranges |= {expr: known.or_null() for expr, known in side.ranges.items()}
        return row

    def _add_parts(self, node: SetOperation, row: Things, side: _Side) -> None:
        parts = node.inputs if node.operator == "union" else node.inputs[:1]

        def within(part: Relation, expr: Expr) -> Expr:
            return substitute(expr, dict(zip(node.outputs, part.columns, strict=True)))

        @cache
        def is_tag(column: Column) -> bool:
            """Whether each part gives it a constant of its own."""
            values = {flatten(part).inline(within(part, column)) for part in parts}
            return len(values) == len(parts) and all(isinstance(value, Literal) for value in values)

        def rows(fixed: Things) -> float:
            given = [column for column in node.outputs if column in fixed]
            each = [self._most_of(part, None, [within(part, c) for c in given]) for part in parts]
            return max(each) if any(map(is_tag, given)) else sum(each)

        def values(expr: Expr) -> float:
            return sum(self._most_of(part, (within(part, expr),)) for part in parts) + bool(side.needs)

        self._of_rows.append(FanOut(side.needs, row, rows))
        self._listed |= dict.fromkeys(node.outputs, _of_only(node, values))
        units = (c for c in node.outputs if self._is_unit(c) and self._lineage.identifies(c, node))
        self._fixes.add(side.needs, units)

    def _rows_of_full_join(self, join: Join) -> float:
        left, right = self._most_of(join.left, None), self._most_of(join.right, None)
        parts = build.conjuncts(join.condition)
        pairs = [pair for pair in equalities(parts) if all(map(self._is_unit, pair))]
        always_match = len(pairs) == len(parts) and all(
            any(self._lineage.identifies(expr, part) for expr in pair)
            for pair in pairs
            for part in (join.left, join.right)
        )
        return left * right if always_match else max(left * right, left + right)

    def _add_public(self, node: Relation, side: _Side) -> Things:
        row, columns = frozenset([token := object()]), set(node.columns)
        self._fixes.add(row | side.needs, columns)
        self._public.append((node, token, side))

        @cache
        def is_own(expr: Expr) -> bool:
            return _is_over(expr, columns)

        def rows(fixed: Things) -> float:
            matched = [expr for expr in self._seen if expr in fixed and is_own(expr)]
            present = [expr for expr in matched if expr in self._compared]
            return self._of.fan_out(_filtered(node, side), matched, present)

        def values(expr: Expr) -> float:
            return self._of.public_values(_filtered(node, side), expr) + bool(side.needs)

        self._of_rows.append(FanOut(side.needs, row, rows))
        self._listed |= dict.fromkeys(columns, _of_only(node, values))
        return row

    def _finish(self, side: _Side) -> None:
        """Note what its conditions say."""
        for pair in equalities(side.conditions, ("eq", "not_distinct")):
            self._same(side, *map(self._noted, pair))
        self._compared.update(
            expr for pair in equalities(side.conditions) for expr in pair if side.owns(expr)
        )
        for test in side.conditions:
            if isinstance(test, Call) and test.op == "is_null" and side.owns(test):
                self._fixes.add(side.needs, self._unmatched.get(test.args[0], ()))
        small = (condition for condition in side.conditions if size_of(condition) <= _LARGEST)
        for band in bands(small):
            if side.owns(band.part):
                self._add_band(band, side)

    def _add_band(self, band: Band, side: _Side) -> None:
        needs, part = side.needs | {self._noted(band.given)}, self._noted(band.part)
        for node, token, home in self._public:
            if home is side and _is_over(part, set(node.columns)) and band.width:
                rows = _once(partial(self._of.fullest_span, _filtered(node, side), band))
                self._of_rows.append(FanOut(needs, frozenset([token]), rows))
        counts: dict[Expr, int] = {}
        if part.type.kind in (Kind.INTEGER, Kind.DATE):
            counts[part] = math.ceil(band.width) if band.is_open else math.floor(band.width) + 1
        if part.type.kind is Kind.TIMESTAMP:
            day = self._noted(Call(DATE, "cast", (part,)))
            counts[day] = Period(part, "day").across(band.width)
        for expr, most in counts.items():
            self._of_values.append(FanOut(needs, frozenset([expr]), _always(most)))

    def _relate_periods(self) -> None:
        periods = [(expr, period) for expr in self._seen if (period := period_of(expr))]
        for (first, known), (second, period) in permutations(periods, 2):
            if known.time == period.time and (most := period.within(known)) == 1:
                self._fixes.add([first], [second])
            elif known.time == period.time:
                self._of_values.append(FanOut(frozenset([first]), frozenset([second]), _always(most)))

    def _keys(self, exprs: Iterable[Expr], side: _Side) -> Things:
        """The expressions as things whose values are worth counting."""
        keys = list(dict.fromkeys(self._noted(self._inline(expr)) for expr in exprs))
        for key in keys:
            if size_of(key) <= _LARGEST and not self._is_unit(key):
                self._of_values.append(
                    FanOut(side.needs, frozenset([key]), _once(partial(self._count, key, side)))
                )
        return frozenset(keys)

    def _count(self, key: Expr, side: _Side) -> float:
        return value_count(key, side.facts, self._known_count)

    def _known_count(self, expr: Expr) -> float:
        counters = {self._listed.get(column) for column in free_columns(expr)}
        return counter(expr) if len(counters) == 1 and (counter := counters.pop()) else math.inf

    def _noted(self, expr: Expr) -> Expr:
        """The expression, once it is known to follow from its parts, and they from it where they do."""
        if expr in self._seen:
            return expr
        self._seen[expr] = None
        if isinstance(expr, Column):
            return expr
        if isinstance(expr, Subquery) or size_of(expr) > _LARGEST:  # a subquery reads the person's own rows
            self._fixes.add(free_columns(expr), [expr])
            return expr
        self._fixes.add([self._noted(part) for part in children(expr) if isinstance(part, Expr)], [expr])
        parts = [self._noted(part) for part in linear(expr).terms if part != expr]
        if len(parts) == 2:
            self._differences.append((expr, parts))
        elif len(parts) == 1 and free_columns(expr) == free_columns(parts[0]):  # or a NULL may have cancelled
            self._fixes.add([expr], parts)
        return expr

    def _same(self, side: _Side, first: Expr, second: Expr) -> None:
        for known, other in ((first, second), (second, first)):
            if side.owns(other):
                self._fixes.add({known, *side.needs}, [other])

    def _at_most(self, side: _Side, row: Things, most: int) -> None:
        if most <= 1:
            self._fixes.add(side.needs, row)
        else:
            self._of_rows.append(FanOut(side.needs, row, _always(most)))

    def _define(self, items: Iterable[tuple[Column, Expr]]) -> None:
        for column, expr in [(column, self._inline(expr)) for column, expr in items if column != expr]:
            if size_of(expr) <= _LARGEST:
                self._definitions[column] = expr
            else:
                self._fixes.add(free_columns(expr), [column])

    def _inline(self, expr: Expr) -> Expr:
        return (
            self._definitions.get(expr, expr) if type(expr) is Column else substitute(expr, self._definitions)
        )

    def _is_unit(self, expr: Expr) -> bool:
        identity = self._lineage.identity(expr)
        return identity is not None and identity.key_of is None

    def _most_of(
        self, part: Relation, wanted: tuple[Expr, ...] | None, given: Collection[Expr] = ()
    ) -> float:
        return self._of.most(part, wanted, given, self._basis)


def _is_of_partition(over: Over) -> bool:
    """Whether all the rows of a partition get one value."""
    frame = over.frame
    start, end = (frame.start, frame.end) if frame else (None, 0 if over.order else None)
    if over.call.function == "first_value":
        return start is None and (end is None or end >= 0)
    return over.call.function not in _BY_PLACE and start is None and end is None


def _bare(expr: Expr) -> Expr:
    """What a value is, casts aside, wherever it is not zero."""
    match expr:
        case Call(op="coalesce", args=(inner, Literal(value=0))):
            return _bare(inner)
        case Call(op="cast", args=(inner,)) if linear(expr) == linear(inner):
            return _bare(inner)
    return expr


def _is_over(expr: Expr, columns: set[Column]) -> bool:
    used = free_columns(expr)
    return bool(used) and used <= columns and not any(isinstance(part, Subquery) for part in walk(expr))


def _of_only(node: Relation, count: Callable[[Expr], float]) -> Callable[[Expr], float]:
    return lambda expr: count(expr) if _is_over(expr, set(node.columns)) else math.inf


def _filtered(public: Relation, side: _Side) -> Relation:
    columns = set(public.columns)
    return build.where(public, *(test for test in side.conditions if _is_over(test, columns)))


def _always(most: float) -> Callable[[Things], float]:
    return lambda _: most


def _once(find: Callable[[], float]) -> Callable[[Things], float]:
    """Most figures are never needed."""
    found = cache(find)
    return lambda _: found()
