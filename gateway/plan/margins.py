"""Carrying each aggregate's margin along with it to the result, for front ends that show both."""

from __future__ import annotations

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
from gateway.queries.relation import Released

Margins = dict[Column, Column]


def with_margins(relation: Relation, folds: dict[int, int]) -> tuple[Relation, Margins]:
    """The relation with more columns, and which of them is the margin of which.

    `folds` gives the number of aggregates in each `Released`. A value made from several has no margin.
    """
    match relation:
        case Released():
            count = folds[relation.number]
            last = len(relation.outputs) - 1
            values, margins = (
                relation.outputs[last - 2 * count : last - count],
                relation.outputs[last - count : last],
            )
            return relation, dict(zip(values, margins, strict=True))
        case Filter() | Sort() | Window():
            source, carried = with_margins(relation.input, folds)
            return replace(relation, input=source), carried
        case Join():
            (left, first), (right, second) = (
                with_margins(side, folds) for side in (relation.left, relation.right)
            )
            return replace(relation, left=left, right=right), first | second
        case Project():
            source, carried = with_margins(relation.input, folds)
            found = {c: margin for c, expr in relation.items if (margin := _margin(expr, carried))}
            added = {column: build.new_column(DOUBLE) for column in found}
            return Project(source, (*relation.items, *((added[c], found[c]) for c in found))), added
        case SetOperation(operator="union"):
            return _union(relation, folds)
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


def _union(union: SetOperation, folds: dict[int, int]) -> tuple[Relation, Margins]:
    carried = [with_margins(part, folds) for part in union.inputs]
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
