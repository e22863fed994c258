"""How many rows of a relation one person may have before they are clipped.

A wrong figure costs only accuracy.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from adapters import build
from adapters.tree import (
    Aggregate,
    Column,
    Expr,
    Fold,
    Join,
    Literal,
    Relation,
    Scan,
    SetOperation,
    Sort,
    Window,
)
from adapters.types import BIGINT, Row
from adapters.walk import free_columns
from gateway.queries.lineage import Lineage, equalities, unique_keys
from gateway.queries.normal import flatten
from gateway.queries.relation import Released, is_public

PublicRows = Callable[[Relation], list[Row]]  # runs a tree that reads nothing private


class Contribution:
    def __init__(self, lineage: Lineage, public_rows: PublicRows) -> None:
        self.lineage = lineage
        self.public_rows = public_rows
        self.released_keys: dict[int, frozenset[Column]] = {}  # the columns that tell a grouping's rows apart

    def rows(self, relation: Relation, fixed: Collection[Column] = ()) -> int | None:
        """The product of the joined tables' limits; None if one has none. Only for one value of `fixed`."""
        self.lineage.learn(relation)
        flat = flatten(relation)
        pairs = _both_ways(flat.conditions)
        for join in _left_joins(flat.joins):  # its condition limits the right side, and drops no left row
            pairs += [
                pair for pair in _both_ways(build.conjuncts(join.condition)) if pair[0] in join.right.columns
            ]
        known: set[Column] = set()
        product = 1
        for waiting in (flat.leaves, *([leaf] for leaf in flat.optional)):
            while waiting:
                matched = dict(_matched(waiting, known, pairs))
                leaf = min(waiting, key=lambda leaf: self._urgency(leaf, matched[id(leaf)], bool(known)))
                factor = self._factor(leaf, matched[id(leaf)] | set(fixed).intersection(leaf.columns))
                if factor is None:
                    return None
                product *= max(factor, 1)
                known.update(leaf.columns)
                waiting = [other for other in waiting if other is not leaf]
        return product

    def _urgency(self, leaf: Relation, matched: set[Column], started: bool) -> tuple[bool, ...]:
        """Start from a child, so that its parents are met by their keys; public tables come last."""
        private = self.lineage.is_private(leaf)
        return (
            not private,
            started and not matched,
            bool(self._keys(leaf)) and not self._is_key(leaf, matched),
        )

    def _factor(self, leaf: Relation, matched: set[Column]) -> int | None:
        if self._is_key(leaf, matched):
            return 1
        if not self.lineage.is_private(leaf):
            return self._fan_out(leaf, matched)
        match leaf:
            case Scan():
                return self.lineage.schema[leaf.table].max_rows
            case Aggregate() if all(self._is_unit(expr) for _, expr in leaf.keys):
                return 1
            case Aggregate() | Window() | Sort():
                return self.rows(leaf.input)
            case SetOperation():
                return _total(
                    self.rows(part) for part in (leaf.inputs if leaf.operator == "union" else leaf.inputs[:1])
                )
            case Join(kind="full"):
                left, right = self.rows(leaf.left), self.rows(leaf.right)
                return None if left is None or right is None else max(left * right, left + right)
        return self.rows(leaf)

    def _is_unit(self, expr: Expr) -> bool:
        identity = self.lineage.identity(expr)
        return identity is not None and identity.key_of is None

    def _is_key(self, leaf: Relation, matched: set[Column]) -> bool:
        return any(key <= matched for key in self._keys(leaf))

    def _keys(self, relation: Relation) -> list[frozenset[Column]]:
        """Sets of columns in which no two of its rows agree."""
        match relation:
            case Scan():
                names = unique_keys(self.lineage.schema, relation.table)
                return [frozenset([column]) for column, name in relation.fields if name in names]
            case Aggregate():
                return [frozenset(column for column, _ in relation.keys)]
            case Released() if relation.number in self.released_keys:
                return [self.released_keys[relation.number]]
            case Window():
                return self._keys(relation.input)
            case Sort() if relation.limit is not None or relation.offset is not None:
                return self._keys(relation.input)
        flat = flatten(relation)
        if flat.joins is relation or isinstance(flat.joins, Join):
            return []
        renamed: dict[Expr, Column] = {flat.inline(column): column for column in relation.columns}
        return [frozenset(renamed[c] for c in key) for key in self._keys(flat.joins) if key <= renamed.keys()]

    def _fan_out(self, leaf: Relation, matched: set[Column]) -> int | None:
        """The most rows of a public relation that one row can meet."""
        if isinstance(leaf, Sort) and isinstance(leaf.limit, Literal) and isinstance(leaf.limit.value, int):
            return leaf.limit.value
        if not is_public(leaf, self.lineage.schema):
            return None
        size, most = build.new_column(BIGINT), build.new_column(BIGINT)
        keys = sorted(matched, key=lambda column: column.id)
        groups = Aggregate(
            build.where(leaf, *map(build.present, keys)), build.same(*keys), ((size, Fold("count")),)
        )
        ((largest,),) = self.public_rows(Aggregate(groups, (), ((most, Fold("max", (size,))),)))
        return largest if isinstance(largest, int) else 1


def _matched(
    leaves: list[Relation], known: set[Column], pairs: list[tuple[Expr, Expr]]
) -> Iterable[tuple[int, set[Column]]]:
    """For each leaf, the columns whose values are fixed by the rows met before it."""
    fixed = {left for left, right in pairs if isinstance(left, Column) and free_columns(right) <= known}
    return ((id(leaf), fixed.intersection(leaf.columns)) for leaf in leaves)


def _both_ways(conditions: Iterable[Expr]) -> list[tuple[Expr, Expr]]:
    pairs = equalities(conditions, ("eq", "not_distinct"))
    return [*pairs, *((right, left) for left, right in pairs)]


def _left_joins(joins: Relation) -> list[Join]:
    if not isinstance(joins, Join) or joins.kind == "full":
        return []
    return [*_left_joins(joins.left), *(_left_joins(joins.right) if joins.kind == "inner" else [joins])]


def _total(parts: Iterable[int | None]) -> int | None:
    known = list(parts)
    return None if None in known else sum(part or 0 for part in known)
