"""Rewriting two kinds of join that the gateway often makes into forms that need no join."""

from __future__ import annotations

from adapters import build
from adapters.tree import (
    Aggregate,
    Call,
    Case,
    Expr,
    Fold,
    Join,
    Literal,
    Over,
    Project,
    Relation,
    Rows,
    Shared,
    Window,
)

_FEW_KEYS = 12


def as_case(node: Join) -> Relation | None:
    """A join that looks up a key's least number in a short list, as a CASE; None for any other join."""
    match node:
        case Join(
            kind="inner" | "left",
            right=Aggregate(input=Rows() as listed, keys=((key, _),), folds=((number, fold),)),
            condition=Call(op="not_distinct", args=(value, other)),
        ) if (
            (listed.outputs, node.right.keys) == ((key, number), build.same(key))  # type: ignore[attr-defined]
            and (other, fold) == (key, Fold("min", (number,)))
            and value in node.left.columns
            and 0 < len(listed.data.rows) <= _FEW_KEYS
            and all(isinstance(place, int) for _, place in listed.data.rows)
        ):
            arms = tuple(
                (_is(value, Literal(key.type, found)), Literal(number.type, place))
                for found, place in sorted(listed.data.rows, key=lambda row: int(str(row[1])))
            )
            numbered = build.extend(node.left, [(number, Case(number.type, arms, build.null(number.type)))])
            rows = build.extend(numbered, [(key, build.when(build.present(number), value))])
            return build.where(rows, build.present(number)) if node.kind == "inner" else rows
    return None


def as_window(node: Join) -> Relation | None:
    """A join of shared rows to their own group's totals, as windows that read them once; or else None."""
    match node:
        case Join(
            kind="inner",
            left=Shared() as rows,
            right=Project(input=Aggregate(keys=((group, key),)) as totals) as derived,
            condition=Call(op="eq") as condition,
        ) if totals.input is rows and condition.args == (key, group) and (group, group) in derived.items:
            beside: Relation = build.extend(build.where(rows.input, build.present(key)), [(group, key)])
            for column, fold in totals.folds:
                beside = Window(beside, column, Over(fold, (key,)))
            return Project(beside, (*build.same(*rows.columns), *derived.items))
    return None


def _is(value: Expr, literal: Literal) -> Expr:
    return build.holds("is_null", value) if literal.value is None else build.holds("eq", value, literal)
