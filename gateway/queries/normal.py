"""Rewriting the rows under a grouping into one normal form, however they were nested and named."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from adapters import build
from adapters.tree import (
    TRUE,
    Aggregate,
    Column,
    Expr,
    Filter,
    Join,
    Literal,
    Node,
    Project,
    Relation,
    Scan,
    SetOperation,
    Sort,
    Subquery,
    Window,
)
from adapters.walk import children, free_columns, map_children, substitute, window_run
from gateway.errors import TooComplex
from gateway.queries.relation import Released

N = TypeVar("N", bound=Node)

MAX_INLINED = 50_000  # nodes; each level of subselect can double an expression


@dataclass
class Flat:
    """Joins of leaves, the conditions on their rows, and what each projected column stands for."""

    joins: Relation
    leaves: list[Relation]  # in every row
    optional: list[Relation] = field(default_factory=list)  # on the right of a left join
    conditions: list[Expr] = field(default_factory=list)
    definitions: dict[Column, Expr] = field(default_factory=dict)

    @property
    def relation(self) -> Relation:
        return build.where(self.joins, *self.conditions)

    def inline(self, node: N) -> N:
        """The node in terms of the leaves' columns."""
        inlined = substitute(node, self.definitions)
        if inlined is not node and size_of(inlined) > MAX_INLINED:
            raise TooComplex(
                f"an expression has more than {MAX_INLINED} parts once its subselects are merged"
            )
        return inlined


def flatten(relation: Relation) -> Flat:
    match relation:
        case Project():
            flat = flatten(relation.input)
            flat.definitions = {column: flat.inline(expr) for column, expr in relation.items}
            return flat
        case Filter():
            flat = flatten(relation.input)
            flat.conditions += build.conjuncts(flat.inline(relation.condition))
            return flat
        case Sort(limit=None, offset=None):
            return flatten(relation.input)
        case Join(kind="inner"):
            left, right = flatten(relation.left), flatten(relation.right)
            flat = Flat(
                Join("inner", left.joins, right.joins, TRUE, relation.position),
                left.leaves + right.leaves,
                left.optional + right.optional,
                left.conditions + right.conditions,
                left.definitions | right.definitions,
            )
            flat.conditions += build.conjuncts(flat.inline(relation.condition))
            return flat
        case Join(
            kind="left"
        ):  # the right side stays whole: its expressions must be NULL where it has no match
            flat = flatten(relation.left)
            flat.joins = replace(relation, left=flat.joins, condition=flat.inline(relation.condition))
            flat.optional.append(relation.right)
            return flat
    return Flat(relation, [relation])


def size_of(node: Node, known: dict[int, int] | None = None) -> int:
    """The nodes that it would have if written out, found without writing it out."""
    if type(node) is Literal or type(node) is Column:
        return 1
    known = {} if known is None else known
    if id(node) not in known:
        known[id(node)] = 1 + sum(size_of(child, known) for child in children(node))
    return known[id(node)]


def pruned(node: Relation, needed: set[Column]) -> Relation:
    """The relation without the columns that nothing uses."""
    match node:
        case Scan():
            return replace(node, fields=tuple(pair for pair in node.fields if pair[0] in needed))
        case Released():
            return replace(node, details=tuple(one for one in node.details if one.column in needed))
        case Window():
            run = window_run(node)
            kept = [one for one in run if one.output in needed]
            rows = pruned(run[0].input, needed.union(*(free_columns(one.over) for one in kept)))
            for one in kept:
                rows = replace(one, input=rows, over=_within(one.over))
            return rows
        case Project():
            node = replace(node, items=tuple(item for item in node.items if item[0] in needed))
        case Aggregate():
            node = replace(node, folds=tuple(item for item in node.folds if item[0] in needed))
        case SetOperation():
            return replace(node, inputs=tuple(_whole(part) for part in node.inputs))
    own = [child for child in children(node) if not isinstance(child, Relation)]
    below = needed.union(*map(free_columns, own))
    return map_children(
        node, lambda child: pruned(child, below) if isinstance(child, Relation) else _within(child)
    )


def _whole(relation: Relation) -> Relation:
    return pruned(relation, set(relation.columns))


def _within(node: Any) -> Any:
    if isinstance(node, Subquery):
        return replace(node, relation=_whole(node.relation), operand=node.operand and _within(node.operand))
    return map_children(node, _within)
