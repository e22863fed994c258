"""Tracing which columns of a relation identify the person whom a row belongs to.

This decides what a query means and whether to refuse it. Privacy does not rest on it: the barrier ties
every private row to its unit whatever is concluded here.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from adapters import build
from adapters.tree import (
    Aggregate,
    Call,
    Case,
    Column,
    Expr,
    Filter,
    Join,
    Node,
    Project,
    Relation,
    Scan,
    SetOperation,
    Sort,
    Window,
)
from adapters.types import Kind
from adapters.walk import free_columns
from gateway.policy.schema import Schema
from gateway.queries.relation import private_scans


@dataclass(frozen=True, slots=True)
class Identity:
    """Two rows that hold the same value of one identity have the same unit."""

    entity: str
    key_of: tuple[str, str] | None = None  # a `unit_via` parent's table and key; None for the unit itself


def identities(schema: Schema, table: str) -> dict[str, Identity]:
    """The table's unit and key columns."""
    own = schema[table]
    if own.entity is None:
        return {}

    def of_key(parent: str, key: str) -> Identity:
        above = schema[parent]
        if above.via is not None and above.via.column == key:
            return of_key(above.via.table, above.via.key)
        return Identity(str(own.entity), None if above.unit == key else (parent, key))

    found = {key: of_key(table, key) for key in unique_keys(schema, table)}
    if own.via is not None:
        found[own.via.column] = of_key(own.via.table, own.via.key)
    if own.unit is not None:
        found[own.unit] = Identity(own.entity)
    return found


def unique_keys(schema: Schema, table: str) -> set[str]:
    return {child.via.key for child in schema.values() if child.via and child.via.table == table}


def equalities(conditions: Iterable[Expr], ops: tuple[str, ...] = ("eq",)) -> list[tuple[Expr, Expr]]:
    return [
        (condition.args[0], condition.args[1])
        for condition in conditions
        if isinstance(condition, Call) and condition.op in ops
    ]


class Lineage:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._identities: dict[Column, Identity] = {}
        self._optional: dict[int, tuple[Relation, frozenset[Column]]] = {}
        self._columns: dict[int, frozenset[Column]] = {}  # of relations that `_optional` keeps alive

    def is_private(self, relation: Relation) -> bool:
        """Whether its rows are people's, leaving aside what its subqueries read."""
        match relation:
            case Scan():
                return not self.schema[relation.table].public
            case _:
                return any(map(self.is_private, inputs(relation)))

    def reads_private(self, node: Node) -> bool:
        return bool(private_scans(node, self.schema))

    def identity(self, expr: Expr) -> Identity | None:
        """The identity that the expression holds unchanged, among the relations learnt so far."""
        if isinstance(expr, Column):
            return self._identities.get(expr)
        if isinstance(expr, Call) and (expr.op == "coalesce" or widens(expr)):
            found = {self.identity(arg) for arg in expr.args}
            return found.pop() if len(found) == 1 else None
        return None

    def identifies(self, expr: Expr, relation: Relation) -> bool:
        """Whether the expression tells the unit of every row: no outer join can have made it NULL."""
        optional = self.learn(relation)
        if self.identity(expr) is None:
            return False
        if isinstance(expr, Call):
            return any(self.identifies(arg, relation) for arg in expr.args)
        if id(relation) not in self._columns:
            self._columns[id(relation)] = frozenset(relation.columns)
        return expr not in optional and expr in self._columns[id(relation)]

    def never_optional(self, expr: Expr) -> bool:
        """Whether no outer join learnt so far can have made it NULL."""
        used = free_columns(expr)
        return all(used.isdisjoint(optional) for _, optional in self._optional.values())

    def is_pinned(self, relation: Relation) -> bool:
        """Whether a condition inside it keeps only the rows of an outer row's unit."""
        self.learn(relation)
        sources = inputs(relation)
        if isinstance(relation, Filter) or (isinstance(relation, Join) and relation.kind == "inner"):
            inner = set(relation.columns)
            for left, right in equalities(build.conjuncts(relation.condition)):
                same = self.identity(left) is not None and self.identity(left) == self.identity(right)
                if same and (left in inner) != (right in inner):
                    return True
        if isinstance(relation, Join) and relation.kind == "left":
            sources = sources[:1]
        return (all if isinstance(relation, SetOperation) else any)(map(self.is_pinned, sources))

    def learn(self, relation: Relation) -> frozenset[Column]:
        """Note the relation's identifying columns, and return those of them that may be NULL."""
        if id(relation) not in self._optional:
            self._optional[id(relation)] = relation, frozenset(self._learn(relation))
        return self._optional[id(relation)][1]

    def _learn(self, relation: Relation) -> set[Column]:
        optional = {column for source in inputs(relation) for column in self.learn(source)}
        match relation:
            case Scan():
                known = identities(self.schema, relation.table)
                self._identities |= {column: known[name] for column, name in relation.fields if name in known}
            case Join(kind="left"):
                optional |= set(relation.right.columns)
            case Join(kind="full"):
                optional |= set(relation.columns)
            case Project() | Aggregate():
                for column, expr in relation.items if isinstance(relation, Project) else relation.keys:
                    self._derive(column, [(expr, relation.input)], optional)
            case SetOperation():
                for place, column in enumerate(relation.outputs):
                    self._derive(column, [(part.columns[place], part) for part in relation.inputs], optional)
        return optional

    def _derive(self, column: Column, sources: list[tuple[Expr, Relation]], optional: set[Column]) -> None:
        found = {self.identity(expr) for expr, _ in sources}
        if len(found) == 1 and (identity := found.pop()) is not None:
            self._identities[column] = identity
            if not all(self.identifies(expr, source) for expr, source in sources):
                optional.add(column)


def inputs(relation: Relation) -> tuple[Relation, ...]:
    """The relations that its rows are made from. A noisy grouping has none: its rows are public."""
    match relation:
        case Filter() | Project() | Aggregate() | Window() | Sort():
            return (relation.input,)
        case Join():
            return relation.left, relation.right
        case SetOperation():
            return relation.inputs
    return ()


def widens(call: Call) -> bool:
    if call.op != "cast" or not call.type.kind == call.args[0].type.kind == Kind.INTEGER:
        return False
    return (call.type.precision or 0) >= (call.args[0].type.precision or 0)


def carries_identity(expr: Expr, lineage: Lineage) -> Column | None:
    """A unit or key column that shows in the expression's value, as opposed to only in a condition."""
    if isinstance(expr, Column):
        return expr if lineage.identity(expr) else None
    if expr.type.kind is Kind.BOOLEAN:
        return None
    parts = (
        [*(arm for _, arm in expr.arms), expr.otherwise]
        if isinstance(expr, Case)
        else getattr(expr, "args", ())
    )
    return next(filter(None, (carries_identity(part, lineage) for part in parts)), None)
