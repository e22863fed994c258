"""Planning an aggregate that depends on the outer row, such as the average of that row's own region.

It is released once for every value that it could be asked for, and then looked up.
"""

from __future__ import annotations

from typing import Any

from adapters import build
from adapters.tree import (
    TRUE,
    Aggregate,
    Call,
    Column,
    Data,
    Expr,
    Filter,
    Fold,
    Join,
    Node,
    Project,
    Relation,
    Rows,
    Sort,
)
from adapters.types import BIGINT
from adapters.walk import children, free_columns, map_children
from gateway.barrier import MAX_CELLS, canonical, sort_order
from gateway.errors import Refused
from gateway.plan.model import PlanContext
from gateway.queries.normal import flatten
from gateway.queries.relation import Grouping, is_public


def decorrelated(node: Any, context: PlanContext, outer: Relation | None = None) -> Any:
    """The tree with correlated groupings made lookups. The node's expressions are for the rows of `outer`."""
    if isinstance(node, Grouping) and free_columns(node):
        return _looked_up(_within(node, context, outer), context, outer)
    return _within(node, context, outer)


def _within(node: Any, context: PlanContext, outer: Relation | None) -> Any:
    host = node if isinstance(node, Filter | Project) else None
    return map_children(
        node,
        lambda child: decorrelated(child, context, outer if isinstance(child, Relation) else host or outer),
    )


def _looked_up(grouping: Grouping, context: PlanContext, host: Relation | None) -> Relation:
    outer, flat = free_columns(grouping), flatten(grouping.input)
    folds = [flat.inline(fold) for _, fold in grouping.folds]
    tied = [condition for condition in flat.conditions if free_columns(condition) & outer]
    pairs = [pair for condition in tied if (pair := _inner_and_outer(condition, outer))]
    if (
        grouping.keys
        or len(pairs) < len(tied)
        or outer & set().union(*map(free_columns, (flat.joins, *folds)))
    ):
        raise Refused(
            "an aggregate over many people can depend on the outer row only through equalities in its WHERE",
            hint="GROUP BY the matching columns in a WITH query, and join that.",
            position=grouping.position,
        )
    rows = build.where(flat.joins, *(condition for condition in flat.conditions if condition not in tied))
    keys: list[Expr] = [inner for inner, _ in pairs]
    if host is not None and (asked := _public_values([theirs for _, theirs in pairs], host, context)):
        _check_sums(grouping, host)
        matches = (build.holds("eq", *pair) for pair in zip(keys, asked.outputs, strict=True))
        rows, keys = build.where(Join("inner", rows, asked, TRUE), *matches), list(asked.outputs)

    named = tuple((build.new_column(key.type), key) for key in keys)
    values, margins = (
        [build.new_column(c.type) for c in part] for part in (dict(grouping.folds), grouping.margins)
    )
    every = (tuple(range(len(keys))),)
    measured = tuple(zip(values, folds, strict=True))
    grouped = Grouping(
        rows, named, measured, tuple(margins), every, build.new_column(BIGINT), grouping.position
    )
    mine = (build.holds("eq", column, theirs) for (column, _), (_, theirs) in zip(named, pairs, strict=True))
    picked = [(build.new_column(column.type), Fold("max", (column,))) for column in (*values, *margins)]
    results: list[Expr] = [*(column for column, _ in picked), build.integer(0)]
    for place, fold in enumerate(folds):
        if fold.function == "count":
            results[place] = build.apply("coalesce", results[place], build.integer(0))
    one_row = Aggregate(build.where(grouped, *mine), (), tuple(picked))
    return Project(one_row, tuple(zip(grouping.columns, results, strict=True)))


def _inner_and_outer(condition: Expr, outer: set[Column]) -> tuple[Expr, Expr] | None:
    if isinstance(condition, Call) and condition.op == "eq":
        for inner, theirs in (condition.args, condition.args[::-1]):
            if free_columns(theirs) <= outer and free_columns(inner).isdisjoint(outer):
                return inner, theirs
    return None


def _public_values(exprs: list[Expr], host: Relation, context: PlanContext) -> Rows | None:
    """The values that the outer rows can ask for, if public tables alone decide them."""
    flat = flatten(host.input if isinstance(host, Project) else host)
    exprs = [flat.inline(expr) for expr in exprs]
    used = set().union(*map(free_columns, exprs))
    leaves = [leaf for leaf in flat.leaves if used & set(leaf.columns)]
    if len(leaves) != 1 or not used <= set(leaves[0].columns):
        return None
    tests = (test for test in flat.conditions if is_public(Filter(leaves[0], test), context.schema))
    items = tuple((build.new_column(expr.type), canonical(expr)) for expr in exprs)
    unique = Aggregate(build.where(leaves[0], *tests, *map(build.present, exprs)), items, ())
    if not is_public(unique, context.schema):
        return None
    values = context.rows(Sort(unique, (), build.integer(MAX_CELLS)))
    return Rows(unique.columns, Data(sorted(values, key=sort_order))) if len(values) < MAX_CELLS else None


def _check_sums(grouping: Grouping, host: Relation) -> None:
    """A sum of no rows is NULL and fails every test. Here it is zero plus noise, which may well pass."""
    sums = {column for column, fold in grouping.folds if fold.function == "sum"}
    if not isinstance(host, Filter) or not sums:
        return

    def is_bare(node: Node) -> bool:
        if isinstance(node, Grouping) or (isinstance(node, Call) and node.op == "coalesce"):
            return False
        return node in sums if isinstance(node, Column) else any(map(is_bare, children(node)))

    if is_bare(host.condition):
        raise Refused(
            "this condition treats a sum of no rows as NULL, but noise hides whether there are any rows",
            hint="Write coalesce(sum(…), 0) if no rows should count as zero.",
            position=grouping.position,
        )
