"""Helpers that build the tree's common expressions, which every engine supports."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count

from adapters.tree import FALSE, TRUE, Call, Case, Column, Expr, Filter, Literal, Project, Relation
from adapters.types import BIGINT, BOOLEAN, DOUBLE, TEXT, Type

_ids = count(1)


def new_column(type: Type, name: str = "") -> Column:
    return Column(type, next(_ids), name)


def null(type: Type) -> Literal:
    return Literal(type, None)


def integer(value: int, type: Type = BIGINT) -> Literal:
    return Literal(type, value)


def double(value: float) -> Literal:
    return Literal(DOUBLE, float(value))


def text(value: str) -> Literal:
    return Literal(TEXT, value)


def cast(expr: Expr, type: Type) -> Expr:
    return expr if expr.type == type else Call(type, "cast", (expr,))


def holds(op: str, *args: Expr) -> Call:
    """A comparison or another operation with a boolean result."""
    return Call(BOOLEAN, op, args)


def number(op: str, *args: Expr) -> Call:
    """An operation whose result is a double."""
    return Call(DOUBLE, op, args)


def apply(op: str, *args: Expr) -> Call:
    """An operation whose result has the type of its first operand."""
    return Call(args[0].type, op, args)


def present(expr: Expr) -> Call:
    return holds("not", holds("is_null", expr))


def when(condition: Expr, result: Expr, otherwise: Expr | None = None) -> Expr:
    if condition == TRUE:
        return result
    return Case(result.type, ((condition, result),), otherwise or null(result.type))


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Call) and condition.op == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition == TRUE else [condition]


def all_of(conditions: Iterable[Expr]) -> Expr:
    parts = tuple(dict.fromkeys(part for condition in conditions for part in conjuncts(condition)))
    return holds("and", *parts) if len(parts) > 1 else parts[0] if parts else TRUE


def any_of(conditions: Iterable[Expr]) -> Expr:
    parts = tuple(dict.fromkeys(conditions))
    return holds("or", *parts) if len(parts) > 1 else parts[0] if parts else FALSE


def where(relation: Relation, *conditions: Expr) -> Relation:
    condition = all_of(conditions)
    return relation if condition == TRUE else Filter(relation, condition)


def same(*columns: Column) -> tuple[tuple[Column, Expr], ...]:
    """Items or keys that pass these columns on unchanged."""
    return tuple((column, column) for column in columns)


def keep(relation: Relation, columns: Iterable[Column]) -> Project:
    return Project(relation, same(*columns))


def extend(relation: Relation, items: Iterable[tuple[Column, Expr]]) -> Project:
    """The relation with these items as further columns."""
    return Project(relation, (*same(*relation.columns), *items))
