"""Implicit casts: how operands of different types, and of no type yet, come to share one."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import tzinfo
from decimal import Decimal
from typing import Protocol

from adapters import build, types
from adapters.sql.relations import COMPARISONS
from adapters.tree import Call, Expr, Literal, Parameter
from adapters.types import BOOLEAN, NUMERIC, TEXT, Kind, Type
from gateway.errors import InvalidSql, Refused
from gateway.sql.convert import can_convert, convert, exactly_as, numeric_literal
from gateway.sql.literals import parse_literal

SYMBOLS = COMPARISONS | {"not_distinct": "=", "in": "="}
_RANKS = {Kind.INTEGER: 0, Kind.NUMERIC: 1, Kind.DOUBLE: 2}


class Parameters(Protocol):
    @property
    def zone(self) -> tzinfo:
        """In which a literal `timestamptz` is read."""

    def parameter_type(self, number: int) -> Type: ...

    def infer_parameter(self, number: int, type: Type) -> None: ...


def is_unknown(expr: Expr) -> bool:
    return expr.type.kind is Kind.UNKNOWN


def converted(expr: Expr, type: Type) -> Expr:
    """A cast, done at once on a literal unless it depends on the zone in which the statement runs."""
    if expr.type == type or not (isinstance(expr, Literal) and can_convert(expr.type, type)):
        return build.cast(expr, type)
    if expr.value is not None and _is_zoned(expr.type) != _is_zoned(type):
        return build.cast(expr, type)
    return Literal(type, convert(expr.value, expr.type, type))


def _is_zoned(type: Type) -> bool:
    return (type.element or type).zoned


def adopt(expr: Expr, type: Type, scope: Parameters) -> Expr:
    """Give an untyped expression the type of its neighbour. A numeric keeps its own digits."""
    if not is_unknown(expr):
        return expr
    if isinstance(expr, Parameter):
        if scope.parameter_type(expr.number).kind is Kind.UNKNOWN:
            scope.infer_parameter(expr.number, _without_digits(type))
        return Parameter(scope.parameter_type(expr.number), expr.number)
    if not isinstance(expr, Literal):
        return Call(TEXT, "cast", (expr,))
    if type.kind is Kind.NUMERIC and isinstance(expr.value, str):
        number = parse_literal(expr.value, NUMERIC)
        assert isinstance(number, Decimal)
        return numeric_literal(number)
    if _is_zoned(type) and isinstance(expr.value, str):
        return Literal(type, parse_literal(expr.value, type, scope.zone))
    return converted(expr, type if expr.value is None else _without_digits(type))


def _without_digits(type: Type) -> Type:
    if type.element is not None:
        return types.array_of(_without_digits(type.element))
    return NUMERIC if type.kind is Kind.NUMERIC else type


def is_implicit(source: Type, target: Type) -> bool:
    """Whether a cast is implicit. Any between integers is, since arithmetic widens to bigint."""
    if source.is_number and target.is_number:
        return _RANKS[source.kind] <= _RANKS[target.kind]
    if source.element is not None and target.element is not None:
        return is_implicit(source.element, target.element)
    is_moment = source.is_time and target.kind is Kind.TIMESTAMP and not (source.clock or target.clock)
    return source == target or source.kind is Kind.UNKNOWN or is_moment


def coerce(expr: Expr, type: Type, scope: Parameters) -> Expr:
    expr = adopt(expr, type, scope)
    if not is_implicit(expr.type, type):
        raise InvalidSql(
            f"argument must be type {type}, not type {expr.type}", sqlstate="42804", hint="Add a cast."
        )
    return converted(expr, type)


def resolved(expr: Expr, scope: Parameters) -> Expr:
    return adopt(expr, TEXT, scope)


def as_condition(expr: Expr, scope: Parameters, context: str) -> Expr:
    expr = adopt(expr, BOOLEAN, scope)
    if expr.type != BOOLEAN:
        hint = "Compare it with something, as in x <> 0."
        message = f"argument of {context} must be type boolean, not type {expr.type}"
        raise InvalidSql(message, sqlstate="42804", hint=hint)
    return expr


def as_exact(expr: Expr) -> Type:
    """The narrowest numeric that holds an integer or exact numeric."""
    if isinstance(expr, Literal) and expr.type.kind is Kind.INTEGER and isinstance(expr.value, int | None):
        return types.decimal(len(str(abs(expr.value or 0))), 0)
    return types.decimal(expr.type.precision or 0, expr.type.scale or 0)


def common_type(exprs: Sequence[Expr]) -> Type | None:
    """The type to which all can be cast, if there is one. All must have a type already."""
    found = {expr.type for expr in exprs}
    if len(found) == 1:
        return exprs[0].type
    if all(type.is_time and not type.clock for type in found):
        return types.TIMESTAMPTZ if types.TIMESTAMPTZ in found else types.TIMESTAMP
    if not all(type.is_number for type in found):
        return None
    if any(type.is_float for type in found):
        return types.DOUBLE if types.DOUBLE in found else NUMERIC
    if all(type.kind is Kind.INTEGER for type in found):
        return max(found, key=lambda type: type.precision or 0)
    exact = set(map(as_exact, exprs))
    scale = max(type.scale or 0 for type in exact)
    return types.decimal(max((type.precision or 0) - (type.scale or 0) for type in exact) + scale, scale)


def typed_alike(exprs: Sequence[Expr], scope: Parameters) -> list[Expr]:
    """The expressions, with the untyped ones read in the others' type."""
    known = [expr for expr in exprs if not is_unknown(expr)]
    type = (common_type(known) or known[0].type) if known else TEXT
    return [adopt(expr, type, scope) for expr in exprs]


def unify(exprs: Sequence[Expr], scope: Parameters, context: str) -> list[Expr]:
    typed = typed_alike(exprs, scope)
    type = common_type(typed)
    if type is None:
        first, other = typed[0].type, _stranger(typed)
        message = f"{context} types {first} and {other} cannot be matched"
        raise InvalidSql(message, sqlstate="42804", hint="Cast one to the other's type.")
    return [converted(expr, type) for expr in typed]


def _stranger(exprs: Sequence[Expr]) -> Type:
    return next(expr.type for expr in exprs if common_type([exprs[0], expr]) is None)


def no_operator(symbol: str, *operands: Type) -> InvalidSql:
    shown = f"{operands[0]} {symbol} {operands[1]}" if len(operands) == 2 else f"{symbol} {operands[0]}"
    hint = "No operator matches the given name and argument types. You might need to add explicit type casts."
    return InvalidSql(f"operator does not exist: {shown}", sqlstate="42883", hint=hint)


def comparable(op: str, exprs: Sequence[Expr], scope: Parameters) -> tuple[Expr, ...]:
    """Operands of one type: that of the only one that is not a literal, if the literals fit it."""
    typed = typed_alike(exprs, scope)
    type = common_type(typed)
    if type is None:
        raise no_operator(SYMBOLS[op], typed[0].type, _stranger(typed))
    if type.kind is Kind.ARRAY:
        raise Refused("arrays cannot be compared", hint="Use x = ANY (array).")
    varying = {expr.type for expr in typed if not isinstance(expr, Literal)}
    may_narrow = len(varying) == 1 and all(expr.type.zoned == type.zoned for expr in typed)
    return (may_narrow and narrowed(typed, *varying)) or tuple(converted(expr, type) for expr in typed)


def narrowed(exprs: Sequence[Expr], type: Type) -> tuple[Expr, ...] | None:
    """The expressions with each literal in the given type, unless that would change one."""
    found = [exactly_as(e, type) if isinstance(e, Literal) and e.type != type else e for e in exprs]
    kept = tuple(expr for expr in found if expr is not None)
    return kept if len(kept) == len(exprs) else None


def compare(op: str, left: Expr, right: Expr, scope: Parameters) -> Call:
    return build.holds(op, *comparable(op, (left, right), scope))
