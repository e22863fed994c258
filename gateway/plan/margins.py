"""Carrying each aggregate's margin along with it to the result, for front ends that show both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from adapters import build
from adapters.tree import (
    Call,
    Column,
    Expr,
    Filter,
    Join,
    Literal,
    Project,
    Relation,
    SetOperation,
    Sort,
    Window,
)
from adapters.types import DOUBLE
from gateway.plan.model import Table
from gateway.queries.relation import Released

Margins = dict[Column, Column]


def with_margins(relation: Relation, tables: Sequence[Table]) -> tuple[Relation, Margins]:
    """The relation with more columns, and which of them is the margin of which.

    A value made from several has no margin.
    """
    match relation:
        case Released():
            table, outputs = tables[relation.number], relation.outputs
            values = outputs[len(table.key_labels) :]
            margins = zip(table.sets[0].estimators, values, values[len(table.labels) :], strict=False)
            return relation, {
                value: margin for estimator, value, margin in margins if estimator.margin_is_of_value
            }
        case Filter() | Sort() | Window():
            source, carried = with_margins(relation.input, tables)
            return replace(relation, input=source), carried
        case Join():
            (left, first), (right, second) = (
                with_margins(side, tables) for side in (relation.left, relation.right)
            )
            return replace(relation, left=left, right=right), first | second
        case Project():
            source, carried = with_margins(relation.input, tables)
            found = {c: margin for c, expr in relation.items if (margin := _margin(expr, carried))}
            added = {column: build.new_column(DOUBLE) for column in found}
            return Project(source, (*relation.items, *((added[c], found[c]) for c in found))), added
        case SetOperation(operator="union"):
            return _union(relation, tables)
    return relation, {}


def _margin(expr: Expr, carried: Margins) -> Expr | None:
    match expr:
        case Column():
            return carried.get(expr)
        case Call(op="cast" | "round" | "neg" | "abs" | "coalesce") if expr.type.is_number:
            return _margin(expr.args[0], carried)
        case Call(op="add" | "sub", args=(operand, Literal()) | (Literal(), operand)) if expr.type.is_number:
            return _margin(operand, carried)
        case (
            Call(op="mul" | "div", args=(operand, Literal() as factor))
            | Call(op="mul", args=(Literal() as factor, operand))
        ) if factor.type.is_number and (margin := _margin(operand, carried)):
            return build.apply(expr.op, margin, build.apply("abs", build.cast(factor, DOUBLE)))
    return None


def _union(union: SetOperation, tables: Sequence[Table]) -> tuple[Relation, Margins]:
    carried = [with_margins(part, tables) for part in union.inputs]
    pairs = list(zip(union.inputs, carried, strict=True))
    places = [
        at for at in range(len(union.outputs)) if any(part.columns[at] in found for part, (_, found) in pairs)
    ]
    if not places:
        return union, {}
    parts = []
    for part, (source, found) in pairs:
        margins = (
            (build.new_column(DOUBLE), found.get(part.columns[at], build.null(DOUBLE))) for at in places
        )
        parts.append(Project(source, (*build.same(*part.columns), *margins)))
    added = {union.outputs[at]: build.new_column(DOUBLE) for at in places}
    return SetOperation("union", tuple(parts), (*union.outputs, *added.values())), added
