"""Refusing the queries whose meaning would change if every row were kept with its unit.

The barrier keeps rows apart by unit no matter what. This module makes sure that doing so gives the
answer that the analyst asked for, and says what to write when it would not.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from adapters import build
from adapters.tree import (
    Aggregate,
    Column,
    Expr,
    Join,
    Node,
    Relation,
    Scan,
    SetOperation,
    Sort,
    Subquery,
    Window,
)
from adapters.walk import children, walk
from gateway.errors import Refused
from gateway.queries.lineage import Identity, Lineage, equalities, identities
from gateway.queries.normal import Flat, flatten

_OUTER = "the outer row"


class Classes:
    """Things known to be the same."""

    def __init__(self, pairs: Iterable[tuple[Hashable, Hashable]] = ()) -> None:
        self._parent: dict[Hashable, Hashable] = {}
        for first, second in pairs:
            self.merge(first, second)

    def find(self, item: Hashable) -> Hashable:
        while item in self._parent:
            item = self._parent[item]
        return item

    def merge(self, first: Hashable, second: Hashable) -> None:
        if (a := self.find(first)) != (b := self.find(second)):
            self._parent[a] = b


def check_meaning(relation: Relation, lineage: Lineage) -> None:
    _Checker(lineage).pinned(relation)


class _Checker:
    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage

    def pinned(self, relation: Relation, given: Iterable[Expr] = ()) -> bool:
        """Check the relation, and say whether all its rows belong to an outer row's unit."""
        self.lineage.learn(relation)
        flat = flatten(relation)
        conditions = [*flat.conditions, *(flat.inline(condition) for condition in given)]
        for expr in (*flat.conditions, *flat.definitions.values()):
            self._subqueries(expr)
        self._outer_joins(flat.joins)
        return self._linked(flat, conditions)

    def _linked(self, flat: Flat, conditions: list[Expr]) -> bool:
        private = [leaf for leaf in flat.leaves if self.lineage.is_private(leaf)]
        units = Classes()
        for leaf in flat.leaves:
            if self._leaf(leaf):
                units.merge(id(leaf), _OUTER)
        home: dict[Column, Hashable] = {column: id(leaf) for leaf in private for column in leaf.columns}
        home |= {column: id(leaf) for leaf in flat.optional for column in leaf.columns}
        pairs = equalities(conditions)
        equal = Classes(pairs)
        for expr in {expr for pair in pairs for expr in pair}:
            if (identity := self.lineage.identity(expr)) is not None:
                homes = {home.get(part, _OUTER) for part in walk(expr) if isinstance(part, Column)}
                if len(homes) == 1:
                    units.merge(homes.pop(), (equal.find(expr), identity))
        apart = [leaf for leaf in private if units.find(id(leaf)) != units.find(id(private[0]))]
        if apart:
            raise self._unlinked("a join that can pair different people's rows", private[0], apart[0])
        return bool(private) and units.find(id(private[0])) == units.find(_OUTER)

    def _outer_joins(self, joins: Relation) -> None:
        if isinstance(joins, Join) and joins.kind == "inner":
            self._outer_joins(joins.left)
            self._outer_joins(joins.right)
        elif isinstance(joins, Join) and joins.kind == "left":
            self._outer_joins(joins.left)
            self._outer_join(joins)

    def _outer_join(self, join: Join) -> None:
        self._subqueries(join.condition)
        private = [self.lineage.is_private(side) for side in (join.left, join.right)]
        if private == [False, True] or (join.kind == "full" and private == [True, False]):
            raise Refused(
                "an outer join that keeps a public row when nobody matches it would reveal that nobody does",
                hint="Aggregate right above a LEFT JOIN, grouping by the public table's columns. "
                "Or use an inner join: every public value gets a row.",
                position=join.position,
            )
        # To the right side, the left one is an outer row that its condition must tie it to.
        if not self.pinned(join.right, build.conjuncts(join.condition)) and private[1]:
            raise self._unlinked("an outer join that can pair different people's rows", join.left, join.right)

    def _leaf(self, leaf: Relation) -> bool:
        for part in children(leaf):
            if not isinstance(part, Relation | Column) and not isinstance(leaf, Join):
                self._subqueries(part)
        match leaf:
            case Join():
                self.pinned(leaf.left)
                self._outer_join(leaf)
            case SetOperation():
                return self._set_operation(leaf)
            case Aggregate() | Window() | Sort():
                pinned = self.pinned(leaf.input)
                if not pinned and self.lineage.is_private(leaf):
                    self._stays_within_one_person(leaf)
                return pinned
        return False

    def _stays_within_one_person(self, node: Aggregate | Window | Sort) -> None:
        if isinstance(node, Sort):
            hint = (
                "Filter with WHERE, limit the grouped result, or use "
                "row_number() OVER (PARTITION BY the unit)."
            )
            raise Refused(
                "LIMIT on private rows picks some people over others", hint=hint, position=node.position
            )
        by = node.over.partition if isinstance(node, Window) else [expr for _, expr in node.keys]
        if not any(self.lineage.identifies(expr, node.input) for expr in by):
            what, clause = (
                ("window", "PARTITION BY") if isinstance(node, Window) else ("grouping", "GROUP BY")
            )
            raise Refused(
                f"this {what} runs across people's rows",
                hint="Apply it to aggregates, as in rank() OVER (ORDER BY "
                "count(*)), or compare each row with "
                "a subquery, as in x > (SELECT median(x) FROM …). "
                f"For each person's own rows, add {self._example(node)} to its {clause}.",
                position=node.over.call.position if isinstance(node, Window) else node.position,
            )

    def _set_operation(self, node: SetOperation) -> bool:
        pinned = [self.pinned(part) for part in node.inputs]
        private = [self.lineage.is_private(part) for part in node.inputs]
        if any(private) and not all(private):
            hint = "Aggregate the private rows first, and combine the results."
            raise Refused(
                "private and public rows cannot be put in one list", hint=hint, position=node.position
            )
        matched_by_unit = any(self.lineage.identifies(column, node) for column in node.outputs)
        if any(private) and node.operator != "union" and not matched_by_unit and not all(pinned):
            hint = f"Select {self._example(node)} on both sides."
            message = f"this {node.operator.upper()} compares different people's rows"
            raise Refused(message, hint=hint, position=node.position)
        return all(pinned)

    def _subqueries(self, expr: Node) -> None:
        for node in walk(expr, into=lambda part: not isinstance(part, Relation)):
            if not isinstance(node, Subquery) or not self.lineage.reads_private(node.relation):
                continue
            tied = (
                self.pinned(node.relation)
                or not self.lineage.is_private(node.relation)
                or self._tests_unit(node)
            )
            if not tied:
                name = self._example(node.relation)
                raise Refused(
                    "this subquery reads other people's rows",
                    hint=f"Tie it to the outer row, as in WHERE inner.{name} = outer.{name}, "
                    "or make it an aggregate that uses no outer column.",
                    position=node.position,
                )

    def _tests_unit(self, node: Subquery) -> bool:
        """`unit IN (SELECT unit …)` can only ever match the same person."""
        if node.operand is None or node.comparison != "eq":
            return False
        (column,) = node.relation.columns
        identity = self.lineage.identity(node.operand)
        certain = self.lineage.identifies(column, node.relation) and self.lineage.never_optional(node.operand)
        return identity is not None and identity == self.lineage.identity(column) and certain

    def _names(self, relation: Relation) -> dict[Identity, str]:
        scans = [scan for scan in walk(relation) if isinstance(scan, Scan)]
        return {
            identity: f"{scan.table}.{name}"
            for scan in scans
            for name, identity in identities(self.lineage.schema, scan.table).items()
        }

    def _example(self, relation: Relation) -> str:
        return next((name.rpartition(".")[2] for name in self._names(relation).values()), "the unit column")

    def _unlinked(self, what: str, first: Relation, second: Relation) -> Refused:
        ours, theirs = self._names(first), self._names(second)
        pairs = ((name, theirs[identity]) for identity, name in ours.items() if identity in theirs)
        shared = [f"{a} = {b}" if a != b else f"their {a.rpartition('.')[2]}" for a, b in pairs]
        return Refused(
            f"{what} cannot be answered privately",
            hint=f"Join them on {shared[0]}."
            if shared
            else "These tables share no unit or key column. Aggregate each on its own, and join the results.",
            position=next((scan.position for scan in walk(second) if isinstance(scan, Scan)), None),
        )
