"""Moving subqueries to where an engine accepts them, and runs them as joins instead of once a row."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from adapters import build
from adapters.tree import (
    FALSE,
    TRUE,
    Aggregate,
    Call,
    Case,
    Column,
    Expr,
    Filter,
    Fold,
    Join,
    Literal,
    Node,
    Project,
    Relation,
    Subquery,
)
from adapters.types import BIGINT, BOOLEAN
from adapters.walk import N, children, free_columns, map_children, substitute, walk

_NEVER_FAIL = {"and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge"}


def hoisted(source: Relation, nodes: list[N], *, every: bool = False) -> tuple[Relation, list[N]]:
    """Turn subqueries into columns of the source, unless only logic and comparisons enclose them."""
    lifted: dict[Subquery, Column] = {}

    def lift(node: Node, bare: bool) -> Node:
        nonlocal source
        if isinstance(node, Subquery):
            whole = map_children(
                node, lambda child: child if isinstance(child, Relation) else lift(child, False)
            )
            if bare:
                return whole
            if whole not in lifted:
                lifted[whole] = build.new_column(whole.type)
                source = build.extend(source, [(lifted[whole], whole)])
            return lifted[whole]
        if isinstance(node, Column | Literal):
            return node
        still_bare = bare and isinstance(node, Call) and node.op in _NEVER_FAIL
        return map_children(node, lambda child: lift(child, still_bare))

    changed = [lift(node, not every) for node in nodes]
    # It refers to itself, and so would keep the tree until the garbage collector comes.
    lift = None  # type: ignore[assignment]
    return source, changed  # type: ignore[return-value]


def has_subquery(node: Node) -> bool:
    return any(isinstance(part, Subquery) for part in walk(node))


def as_semi_join(condition: Expr) -> Expr | None:
    """A term of a WHERE clause as [NOT] EXISTS, correlated in its own WHERE; None if it is no such test."""
    match condition:
        case Subquery(form="exists" | "any"):
            negated, test = False, condition
        case Call(op="not", args=(Subquery(form="exists" | "any") as test,)):
            negated = True
        case _:
            return None
    rows, ties = untied(test.relation)
    if test.operand is not None:
        if has_subquery(test.operand) or (negated and not ties):
            return None
        compared: Expr = build.holds(test.comparison, test.operand, test.relation.columns[0])
        ties.append(build.holds("coalesce", compared, TRUE) if negated else compared)
    exists = Subquery(BOOLEAN, "exists", build.where(rows, *ties))
    return build.holds("not", exists) if negated else exists


def joined(source: Relation, nodes: list[N]) -> tuple[Relation, list[N]]:
    """Replace each subquery that is tied to its row by equalities alone with a left join."""

    def visit(node: Any) -> Any:
        nonlocal source
        if isinstance(node, Relation) or not children(node):
            return node
        node = map_children(node, visit)
        if not isinstance(node, Subquery):
            return node
        result = build.new_column(node.type)
        if (found := _by_join(source, node)) is None:
            return node
        source = Project(found[0], (*build.same(*source.columns), (result, found[1])))
        return result

    changed = [visit(node) for node in nodes]
    return source, changed


def _by_join(source: Relation, node: Subquery) -> tuple[Relation, Expr] | None:
    if node.form == "scalar":
        return _scalar_by_join(source, node.relation)
    count = build.new_column(BIGINT)
    if node.operand is None:
        found = _grouped(source, node.relation, ((count, Fold("count")),))
        return (found, build.present(count)) if found else None
    if node.comparison != "eq" or has_subquery(node.relation):  # it would be written twice
        return None
    (value,), known, equal = node.relation.columns, build.new_column(BIGINT), build.new_column(BIGINT)
    counted = _grouped(source, node.relation, ((count, Fold("count")), (known, Fold("count", (value,)))))
    matching = Filter(node.relation, build.holds("eq", value, node.operand))
    found = counted and _grouped(counted, matching, ((equal, Fold("count")),))
    unknown = build.any_of([build.holds("is_null", node.operand), build.holds("lt", known, count)])
    arms = (build.present(equal), TRUE), (build.all_of([build.present(count), unknown]), build.null(BOOLEAN))
    return (found, Case(BOOLEAN, arms, FALSE)) if found else None


def _scalar_by_join(source: Relation, relation: Relation) -> tuple[Relation, Expr] | None:
    above: list[Project] = []
    below = relation
    while isinstance(below, Project):
        above, below = [below, *above], below.input
    if not isinstance(below, Aggregate) or below.keys:
        return None
    raw = tuple((build.new_column(column.type), fold) for column, fold in below.folds)
    if (rows := _grouped(source, below.input, raw)) is None:
        return None
    values = (
        build.apply("coalesce", column, build.integer(0, column.type)) if fold.function == "count" else column
        for column, fold in raw
    )
    for items in (tuple(zip(below.columns, values, strict=True)), *(project.items for project in above)):
        rows = Project(rows, (*build.same(*source.columns), *items))
    return rows, relation.columns[0]


def _grouped(source: Relation, relation: Relation, folds: tuple[tuple[Column, Fold], ...]) -> Relation | None:
    """The source's rows beside the folds of their part of the relation, or NULLs where that is empty."""
    rows, ties = untied(relation)
    pairs = [pair for tie in ties if (pair := sides(tie, rows))]
    keys = tuple((build.new_column(inner.type), inner) for inner, _ in pairs)
    groups = Aggregate(rows, keys, folds)
    if not pairs or len(pairs) < len(ties) or free_columns(groups):
        return None
    if any(free_columns(outer) - set(source.columns) for _, outer in pairs):
        return None
    equal = (build.holds("eq", outer, key) for (key, _), (_, outer) in zip(keys, pairs, strict=True))
    return Join("left", source, groups, build.all_of(equal))


def sides(tie: Expr, rows: Relation) -> tuple[Expr, Expr] | None:
    """The side of an equality that reads only these rows, and the side that reads none of them."""
    if isinstance(tie, Call) and tie.op == "eq" and not has_subquery(tie):
        own = set(rows.columns)
        for inner, outer in (tie.args, tie.args[::-1]):
            if free_columns(inner) <= own and free_columns(outer).isdisjoint(own):
                return inner, outer
    return None


def untied(node: Relation) -> tuple[Relation, list[Expr]]:
    """The relation without the conditions on outer columns that can wait until its end, and those.

    It has further columns, where the conditions need them.
    """
    match node:
        case Filter():
            rows, ties = untied(node.input)
            own, more = _split(node.condition, rows)
            return build.where(rows, *own), ties + more
        case Project():
            rows, ties = untied(node.input)
            needed = dict.fromkeys(c for tie in ties for c in rows.columns if c in free_columns(tie))
            copies = {column: build.new_column(column.type) for column in needed}
            items = (*node.items, *((copy, column) for column, copy in copies.items()))
            return Project(rows, items), [substitute(tie, copies) for tie in ties]
        case Join(kind="inner"):
            (left, first), (right, second) = untied(node.left), untied(node.right)
            both = replace(node, left=left, right=right)
            own, more = _split(node.condition, both)
            return replace(both, condition=build.all_of(own)), first + second + more
        case Join(kind="left"):
            left, ties = untied(node.left)
            return replace(node, left=left), ties
        case Aggregate() if node.keys:
            rows, ties = untied(node.input)
            pairs = [pair for tie in ties if (pair := sides(tie, rows))]
            if len(pairs) == len(ties):
                keys = [(build.new_column(inner.type), inner) for inner, _ in pairs]
                ties = [build.holds("eq", key, pair[1]) for (key, _), pair in zip(keys, pairs, strict=True)]
                return Aggregate(rows, (*node.keys, *keys), node.folds), ties
    return node, []


def _split(condition: Expr, rows: Relation) -> tuple[list[Expr], list[Expr]]:
    """The terms that read only these rows, and those that read an outer one."""
    own = set(rows.columns)
    terms = [(term, free_columns(term) <= own) for term in build.conjuncts(condition)]
    return [term for term, local in terms if local], [term for term, local in terms if not local]
