"""The building blocks of the rules that bind operators and functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from sqlglot import exp

from adapters.tree import Call, Column, Expr, Literal, Subquery
from adapters.types import Type
from adapters.walk import walk
from gateway.errors import InvalidSql, Refused, TooComplex
from gateway.queries.normal import size_of
from gateway.sql.coerce import Parameters, coerce, is_implicit
from gateway.sql.notation import CONSTANT_ARGUMENTS, checked

MAX_REUSED = 200  # nodes; nested calls would otherwise multiply them without end


class Binder(Parameters, Protocol):
    def special(self, node: exp.Expression) -> Expr | None:
        """A column, aggregate, window call or subquery; None for any other node."""

    def bind(self, node: exp.Expression) -> Expr:
        """`bind_scalar` in this scope."""


Form: TypeAlias = Callable[[Any, Binder], Expr]
Function: TypeAlias = Callable[[list[Expr], Binder], Expr | None]  # None: no such signature


def operands(node: exp.Expr, scope: Binder, *keys: str) -> list[Expr]:
    """The node's parts under these keys, bound. A part that is absent is left out."""
    return [scope.bind(node.args[key]) for key in keys if node.args.get(key) is not None]


def is_constant(expr: Expr) -> bool:
    return not any(isinstance(node, Column | Subquery) for node in walk(expr))


def reused(expr: Expr) -> Expr:
    """An operand that a rule writes several times."""
    if size_of(expr) > MAX_REUSED:
        hint = "Compute it in a subquery, and pass its column."
        raise TooComplex(f"this function's argument has more than {MAX_REUSED} parts", hint=hint)
    return expr


def call(type: Type, op: str, *args: Expr) -> Expr:
    """A call whose patterns, units and formats are constants, checked at once if they are literals."""
    for place, what in CONSTANT_ARGUMENTS.get(op, {}).items():
        if place < len(args) and not is_constant(args[place]):
            raise Refused(
                f"{what} must be a constant or a parameter", hint="Choose among constants with CASE."
            )
    return checked(Call(type, op, args))


def fitting(args: Sequence[Expr], wanted: Sequence[Type], scope: Binder) -> list[Expr] | None:
    if len(args) != len(wanted) or not all(map(is_implicit, (arg.type for arg in args), wanted)):
        return None
    return [coerce(arg, type, scope) for arg, type in zip(args, wanted, strict=True)]


def plain(op: str, result: Type, *wanted: Type, defaults: Sequence[Literal] = ()) -> Function:
    """A function with one signature. The defaults stand for its last arguments."""

    def rule(args: list[Expr], scope: Binder) -> Expr | None:
        missing = len(wanted) - len(args)
        filled = [*args, *defaults[-missing:]] if missing > 0 else args
        found = fitting(filled, wanted, scope)
        return None if found is None else call(result, op, *found)

    return rule


def either(*rules: Function) -> Function:
    return lambda args, scope: next(filter(None, (rule(args, scope) for rule in rules)), None)


def no_function(name: str, args: Sequence[Expr]) -> InvalidSql:
    shown = ", ".join(str(arg.type) for arg in args[:20])
    hint = "No function matches the given name and argument types. You might need to add explicit type casts."
    return InvalidSql(f"function {name[:64]}({shown}) does not exist", sqlstate="42883", hint=hint)


def applied(name: str, rule: Function, args: list[Expr], scope: Binder) -> Expr:
    found = rule(args, scope)
    if found is None:
        raise no_function(name, args)
    return found
