"""Giving a statement the last sealed day: in a notice, and as the value of `max(time)`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime, time
from typing import Any

from adapters import build
from adapters.tree import ONE_ROW, Call, Column, Expr, Fold, Literal, Project, Relation, Scan, Subquery
from adapters.types import Kind
from adapters.walk import rewrite, substitute, walk
from gateway.policy import Policy
from gateway.policy.schema import Schema
from gateway.queries.normal import flatten, size_of
from gateway.queries.relation import Grouping, is_margin
from gateway.result import Notice

_SHORT = 40  # nodes


def seal_notices(tables: Iterable[str], policy: Policy, through: date) -> tuple[Notice, ...]:
    """For a statement that names these tables."""
    if not (growing := sorted(name for name in tables if name in policy.tables and policy.grows(name))):
        return ()
    later = f"later days of {', '.join(growing)} are not sealed yet"
    return (Notice(f"Data through {through} ({policy.time_zone}): {later}."),)


def with_sealed_max(tree: Relation, schema: Schema, through: date) -> Relation:
    """The tree with the end of the last sealed day for the maximum of a whole table's time.

    Call it before constants are folded, so that a range that counts back from it becomes plain dates.
    """
    return rewrite(tree, lambda node: _inlined(_without_max(node, schema, through)))


def _without_max(node: Any, schema: Schema, through: date) -> Any:
    if not isinstance(node, Grouping) or node.keys or len(node.sets) > 1:
        return node
    known: dict[Column, Expr] = {}
    for (column, fold), margin in zip(node.folds, node.margins, strict=True):
        is_max = type(fold) is Fold and fold.function == "max" and fold.where is None
        if is_max and (value := _latest(fold.args[0], node.input, schema, through)):
            known |= {column: build.cast(value, column.type), margin: build.double(0)}
    if not known:
        return node
    folds = tuple(pair for pair in node.folds if pair[0] not in known)
    rest = replace(node, folds=folds, margins=tuple(it for it in node.margins if it not in known))
    known |= {} if folds else {node.set_number: build.integer(0)}
    return Project(rest if folds else ONE_ROW, tuple((it, known.get(it, it)) for it in node.columns))


def _latest(expr: Expr, rows: Relation, schema: Schema, through: date) -> Expr | None:
    """Its value at the end of that day, if it is a table's time or never falls as that rises."""
    match expr, rows:
        case Call(op="cast", args=(inner,)) | Call(op="date_trunc", args=(Literal(), inner)), _:
            value = _latest(inner, rows, schema, through) if expr.type.is_time else None
            return value and substitute(expr, {inner: value})
        case Column(), Project() if defined := dict(rows.items).get(expr):
            return _latest(defined, rows.input, schema, through)
        case Column(), Scan() if rows.table in schema and (expr, schema[rows.table].time) in rows.fields:
            end = through if expr.type.kind is Kind.DATE else datetime.combine(through, time.max)
            return Literal(expr.type, end)
    return None


def _inlined(node: Any) -> Any:
    """`(SELECT max(time) FROM t)` as its expression, if that is short, so that no tree can grow much."""
    if not (isinstance(node, Subquery) and node.form == "scalar") or size_of(node.relation) > _SHORT:
        return node
    flat = flatten(node.relation)
    value = flat.inline(node.relation.columns[0])
    is_plain = flat.relation == ONE_ROW and size_of(value) <= _SHORT
    return (
        value
        if is_plain and not any(is_margin(it) or isinstance(it, Subquery) for it in walk(value))
        else node
    )
