"""The typed, immutable tree that engines run.

Every column has an id that is unique in its statement, so an expression means the same wherever it
stands and a subquery refers to an outer row just by naming its columns. Nothing is coerced
implicitly: operands already have the types that their operation expects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Literal as OneOf

from adapters.types import BOOLEAN, Row, Type, Value

_first = itemgetter(0)


@dataclass(frozen=True, slots=True)
class Node:
    pass


@dataclass(frozen=True, slots=True)
class Expr(Node):
    type: Type


@dataclass(frozen=True, slots=True)
class Column(Expr):
    id: int
    name: str = field(default="", compare=False)  # for messages only; it never reaches an engine

    def __hash__(self) -> int:
        return self.id


@dataclass(frozen=True, slots=True)
class Literal(Expr):
    value: Value


@dataclass(frozen=True, slots=True)
class Parameter(Expr):
    """`$n`, counted from 1. It is replaced by a literal before anything runs."""

    number: int


@dataclass(frozen=True, slots=True)
class Call(Expr):
    """A scalar operation. It is total: where PostgreSQL would raise, it gives NULL."""

    op: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Case(Expr):
    arms: tuple[tuple[Expr, Expr], ...]  # (condition, result)
    otherwise: Expr


@dataclass(frozen=True, slots=True)
class Subquery(Expr):
    """EXISTS, a scalar subquery of at most one row, or `operand <comparison> ANY (relation)`."""

    form: OneOf["exists", "scalar", "any"]
    relation: Relation
    operand: Expr | None = None
    comparison: str = "eq"
    position: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Fold(Node):
    """A call of an aggregate or window function."""

    function: str
    args: tuple[Expr, ...] = ()
    distinct: bool = False
    where: Expr | None = None
    position: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class SortKey(Node):
    expr: Expr
    descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True, slots=True)
class Frame:
    """Offsets from the current row, negative before it; None is unbounded."""

    rows: bool  # ROWS, or else RANGE, whose offsets can only be 0 or None
    start: int | None
    end: int | None


@dataclass(frozen=True, slots=True)
class Over(Node):
    call: Fold
    partition: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    frame: Frame | None = None


@dataclass(frozen=True, slots=True)
class Relation(Node):
    @property
    def columns(self) -> tuple[Column, ...]:
        raise NotImplementedError


ROW_ID = "__row"  # a row's place in its table: the same in every scan of one snapshot
UNIT_ID = "__row unit"  # the unit at the end of a row's links, where an engine has stored it beside the row


@dataclass(frozen=True, slots=True)
class Scan(Relation):
    table: str
    fields: tuple[tuple[Column, str], ...]  # (column, its name in the table)
    position: int | None = field(default=None, compare=False)

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(map(_first, self.fields))


@dataclass(frozen=True, slots=True, eq=False)
class Data:
    """Rows inside a tree. They compare by identity, so that walking a tree never walks them."""

    rows: Sequence[Row]


@dataclass(frozen=True, slots=True)
class Rows(Relation):
    """Public rows that the gateway supplies: a list of keys, or answers already released."""

    outputs: tuple[Column, ...]
    data: Data

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.outputs


@dataclass(frozen=True, slots=True)
class Series(Relation):
    """`generate_series` of integers or timestamps, both ends included."""

    output: Column
    start: Expr
    stop: Expr
    step: Expr

    @property
    def columns(self) -> tuple[Column, ...]:
        return (self.output,)


@dataclass(frozen=True, slots=True)
class Filter(Relation):
    input: Relation
    condition: Expr

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.input.columns


@dataclass(frozen=True, slots=True)
class Gauge(Filter):
    """It passes every row. DuckDB's profile gives their count, under this number."""

    number: int
    is_private: bool


@dataclass(frozen=True, slots=True)
class Project(Relation):
    input: Relation
    items: tuple[tuple[Column, Expr], ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(map(_first, self.items))


@dataclass(frozen=True, slots=True)
class Join(Relation):
    kind: OneOf["inner", "left", "full"]
    left: Relation
    right: Relation
    condition: Expr
    position: int | None = field(default=None, compare=False)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.left.columns + self.right.columns


@dataclass(frozen=True, slots=True)
class Aggregate(Relation):
    """One row for each group; without keys, exactly one row."""

    input: Relation
    keys: tuple[tuple[Column, Expr], ...]
    folds: tuple[tuple[Column, Fold], ...]
    position: int | None = field(default=None, compare=False)

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(map(_first, self.keys + self.folds))


@dataclass(frozen=True, slots=True)
class Window(Relation):
    """The input's rows with one more column."""

    input: Relation
    output: Column
    over: Over

    @property
    def columns(self) -> tuple[Column, ...]:
        node, added = self.input, [self.output]
        while isinstance(node, Window):
            added.append(node.output)
            node = node.input
        return (*node.columns, *reversed(added))


@dataclass(frozen=True, slots=True)
class Sort(Relation):
    """ORDER BY, LIMIT and OFFSET. The order lasts through the projections and filters above it."""

    input: Relation
    order: tuple[SortKey, ...]
    limit: Expr | None = None
    offset: Expr | None = None
    position: int | None = field(default=None, compare=False)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.input.columns


@dataclass(frozen=True, slots=True)
class SetOperation(Relation):
    """UNION, INTERSECT or EXCEPT, keeping duplicates. Each input matches `outputs` in number and type."""

    operator: OneOf["union", "intersect", "except"]
    inputs: tuple[Relation, ...]
    outputs: tuple[Column, ...]
    position: int | None = field(default=None, compare=False)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.outputs


@dataclass(frozen=True, slots=True)
class Shared(Relation):
    """A relation that stands more than once in a tree and is computed once. It uses no outer column."""

    input: Relation

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.input.columns


@dataclass(frozen=True, slots=True)
class Materialised(Shared):
    """A relation that stands in several trees of one statement. An engine may compute it once for all."""


Kept = Materialised  # a released name

TRUE = Literal(BOOLEAN, True)
FALSE = Literal(BOOLEAN, False)
ONE_ROW = Rows((), Data([()]))
