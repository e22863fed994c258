"""How many rows of a relation one person can have, and how many a public relation has.

The figures depend on the tree, the policy and public tables, and on no private row.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from adapters import build
from adapters.base import checkpoint
from adapters.tree import (
    ROW_ID,
    Aggregate,
    Call,
    Column,
    Expr,
    Filter,
    Fold,
    Join,
    Literal,
    Node,
    Project,
    Relation,
    Rows,
    Scan,
    Series,
    SetOperation,
    Shared,
    Sort,
    Window,
)
from adapters.types import BIGINT, Interval, Kind, Row
from adapters.walk import children, free_columns
from gateway.policy.schema import Schema

P = ParamSpec("P")
T = TypeVar("T")
N = TypeVar("N", bound=Node)
S = TypeVar("S", bound="Memory")

DEFAULT_ROWS = 256  # of one person, in a table without `max_rows`
_MOST_COUNTED = 5_000_000  # public rows that the engine is asked to group; past it, all are taken to match
_DAY = 86_400


class Memory:
    """A pass that visits each node once, however often it stands in a tree."""

    def __init__(self) -> None:
        self.known: dict[Hashable, tuple[Node, Any]] = {}  # holding a node keeps its id taken


def remembered(method: Callable[Concatenate[S, N, P], T]) -> Callable[Concatenate[S, N, P], T]:
    @wraps(method)
    def once(self: S, node: N, /, *args: P.args, **options: P.kwargs) -> T:
        if (key := (method, id(node), *args, *options.items())) not in self.known:
            checkpoint()
            self.known[key] = node, method(self, node, *args, **options)
        return cast(T, self.known[key][1])

    return once


def inputs(node: Relation) -> list[Relation]:
    return [child for child in children(node) if isinstance(child, Relation)]


def equalities(left: Relation, right: Relation, tests: Iterable[Expr]) -> dict[Expr, tuple[Expr, Expr]]:
    """The tests by which a hash table can match the two, each with its left and its right operand."""
    ours, theirs, found = set(left.columns), set(right.columns), dict[Expr, tuple[Expr, Expr]]()
    for test in tests:
        if isinstance(test, Call) and test.op in ("eq", "not_distinct"):
            for first, second in (test.args, test.args[::-1]):
                used, other = free_columns(first), free_columns(second)
                if used and other and used <= ours and other <= theirs:
                    found[test] = first, second
    return found


class FanOuts(Memory):
    """For the trees of one statement, which have no correlated subquery."""

    def __init__(self, schema: Schema, public_rows: Callable[[Relation], list[Row]]) -> None:
        super().__init__()
        self.schema, self._public_rows = schema, public_rows
        self._keys = {(via.table, via.key) for table in schema.values() if (via := table.via)}

    def stated_rows(self, table: str) -> int:
        """The rows of one person that the delay covers in full."""
        return 1 if self.schema[table].one_row_per_unit else self.schema[table].max_rows or DEFAULT_ROWS

    @remembered
    def tables(self, node: Node) -> frozenset[str]:
        """The private ones that it reads."""
        if isinstance(node, Scan):
            return frozenset(() if self.schema[node.table].public else [node.table])
        return frozenset[str]().union(*map(self.tables, children(node)))

    @remembered
    def units(self, node: Relation) -> tuple[Column, ...]:
        """The columns that hold each row's unit. In the barrier's trees, none is ever NULL."""
        match node:
            case Scan() if self.tables(node):
                table = self.schema[node.table]
                name = ROW_ID if table.one_row_per_unit else table.unit
                return tuple(column for column, field in node.fields if field == name)
            case Project(items=items) | Aggregate(keys=items):
                held: set[Expr] = set(self.units(node.input))
                if isinstance(join := node.input, Join) and join.kind == "full":
                    sides = self.units(join.left), self.units(join.right)
                    held = {build.apply("coalesce", a, b) for a in sides[0] for b in sides[1]}
                return tuple(column for column, expr in items if expr in held)
            case Join(kind="inner"):
                return self.units(node.left) + self.units(node.right)
            case Join(kind="left"):
                return self.units(node.left)
            case Filter() | Window() | Sort() | Shared():
                return self.units(node.input)
            case SetOperation():
                places = [{part.columns.index(unit) for unit in self.units(part)} for part in node.inputs]
                return tuple(node.outputs[place] for place in sorted(set.intersection(*places)))
        return ()

    def rows(self, node: Relation, given: Iterable[Expr] = (), *, certain: bool = False) -> float:
        """The most rows that agree in `given`: of one person, or in all if the relation is public.

        Those that are `certain` hold even for a person with more rows than the policy states.
        """
        given = frozenset(given)
        most = self._rows(node, given, certain)
        if most <= 1 or self.tables(node) or self._largest(node) > _MOST_COUNTED:
            return most
        return self._counted(node, given)

    def matches(self, left: Relation, right: Relation, tests: Iterable[Expr], *, certain: bool) -> float:
        """The rows of `right` that one row of `left` meets, before any test but an equality."""
        return self.rows(right, (key for _, key in equalities(left, right, tests).values()), certain=certain)

    @remembered
    def _rows(self, node: Relation, given: frozenset[Expr], certain: bool) -> float:
        match node:
            case Scan() if not self.tables(node):
                return self._counted(node, frozenset())
            case Scan():
                keyed = any(
                    column in given and (node.table, name) in self._keys for column, name in node.fields
                )
                if keyed or self.schema[node.table].one_row_per_unit:
                    return 1
                return math.inf if certain else self.stated_rows(node.table)
            case Rows():
                return len(node.data.rows)
            case Series():
                return 1 if node.output in given else _length(node)
            case Filter(input=Window() as window, condition=Call(op="le", args=(place, Literal() as top))):
                numbers = place == window.output and window.over.call.function == "row_number"
                whole = window.over.partition and set(window.over.partition) <= set(self.units(window))
                if numbers and whole and isinstance(top.value, int):
                    return min(max(top.value, 0), self._rows(window, given, certain))
            case Project():
                return self._rows(node.input, frozenset(e for c, e in node.items if c in given), certain)
            case Aggregate():
                others = [key for column, key in node.keys if column not in given]
                groups = self._values(node.input, others, certain)
                fixed = frozenset(key for column, key in node.keys if column in given)
                return 1 if groups <= 1 else min(groups, self._rows(node.input, fixed, certain))
            case Join():
                return self._joined(node, given, certain)
            case SetOperation():
                places = [place for place, column in enumerate(node.outputs) if column in given]
                return sum(
                    self._rows(part, frozenset(part.columns[at] for at in places), certain)
                    for part in node.inputs
                )
        return self._rows(inputs(node)[0], given, certain)

    def _joined(self, node: Join, given: frozenset[Expr], certain: bool) -> float:
        def through(first: Relation, second: Relation) -> float:
            keys = [key for _, key in equalities(first, second, build.conjuncts(node.condition)).values()]
            own, other = (given.intersection(side.columns) for side in (first, second))
            rows = self.rows(first, own, certain=certain)
            return rows and rows * max(1, self.rows(second, [*other, *keys], certain=certain))

        if node.kind == "full":
            return through(node.left, node.right) + self.rows(node.right, certain=certain)
        if node.kind == "inner" and self.tables(node.right):
            return min(through(node.left, node.right), through(node.right, node.left))
        return through(node.left, node.right)

    def _values(self, node: Relation, exprs: list[Expr], certain: bool) -> float:
        """The most combinations of values that they have in one person's rows."""

        def of(some: list[Expr]) -> float:
            return self._values_of(node, frozenset[Column]().union(*map(free_columns, some)), certain)

        others = [expr for expr in exprs if expr.type.kind is not Kind.BOOLEAN]
        return min(of(exprs), math.pow(3, min(len(exprs) - len(others), 600)) * of(others))

    @remembered
    def _values_of(self, node: Relation, columns: frozenset[Column], certain: bool) -> float:
        if not (columns := columns.difference(self.units(node))):
            return 1
        rows, below = max(1, self._rows(node, frozenset(), certain)), inputs(node)
        if not self.tables(node) or isinstance(node, SetOperation):
            return rows
        if isinstance(node, Project | Aggregate):
            made = dict(node.items if isinstance(node, Project) else node.keys)
            if not columns <= made.keys():
                return rows
            return min(rows, self._values(node.input, [made[column] for column in columns], certain))
        if not columns <= {column for side in below for column in side.columns}:
            return rows
        padded = isinstance(node, Join) and node.kind != "inner"
        parts = ((side, columns.intersection(side.columns)) for side in below)
        return min(rows, math.prod(self._values_of(*part, certain) + padded for part in parts if part[1]))

    @remembered
    def _largest(self, node: Node) -> float:
        """The most rows at any step of a public relation."""
        own = self._rows(node, frozenset(), False) if isinstance(node, Relation) else 0
        if isinstance(node, Join):
            own = self.rows(node.left) * self.matches(
                node.left, node.right, build.conjuncts(node.condition), certain=False
            )
        return max([own, *map(self._largest, children(node))])

    @remembered
    def _counted(self, node: Relation, given: frozenset[Expr]) -> float:
        if not given and isinstance(node, Rows | Series | Aggregate):
            return self._rows(node, given, False)
        size, most = build.new_column(BIGINT), build.new_column(BIGINT)
        keys = tuple((build.new_column(key.type), key) for key in given)
        groups = Aggregate(node, keys, ((size, Fold("count")),))
        ((found,),) = self._public_rows(Aggregate(groups, (), ((most, Fold("max", (size,))),)))
        return cast(int, found or 0)


def _length(series: Series) -> float:
    ends = series.start, series.stop, series.step
    if not all(isinstance(end, Literal) for end in ends):
        return math.inf
    start, stop, step = (cast(Any, end).value for end in ends)
    if None in (start, stop, step):
        return 0
    if isinstance(step, Interval):  # of the shortest months, or the longest if they take away from the rest
        rest = step.days * _DAY + step.microseconds / 1e6
        least, most = sorted(step.months * days * _DAY + rest for days in (28, 31))
        span, step = (stop - start).total_seconds(), max(least, -most, 0)
        return math.floor(abs(span) / step) + 1 if step else math.inf
    return max(0, (stop - start) // step + 1) if step else 0
