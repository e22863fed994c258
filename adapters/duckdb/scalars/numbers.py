"""Arithmetic and mathematical functions."""

from __future__ import annotations

from adapters.duckdb.scalars.base import Rule, attempt, constant, fitted, function, let, only, typed
from adapters.limits import integer_limit
from adapters.sql.floats import NUDGE, TELLING_DIGITS, shared_scale
from adapters.tree import Call, Expr, Literal
from adapters.types import NUMERIC, Kind, decimal

_NUDGE = f"{NUDGE!r}::DOUBLE"


def _magnitude(expr: Expr) -> int:
    """The most that an integer's absolute value can be, as far as types and literals show."""
    match expr:
        case Literal(value=int() as value):
            return abs(value)
        case Call(op="cast", args=(inner,)) if inner.type.kind is Kind.INTEGER:
            return min(_magnitude(inner), integer_limit(expr.type))
    return integer_limit(expr.type)


def _arithmetic(symbol: str) -> Rule:
    def rule(call: Call, left: str, right: str) -> str:
        if call.type.is_float:
            return f"({left} {symbol} {right})"
        if call.type.kind is Kind.NUMERIC:
            return _decimal_arithmetic(call, symbol, left, right)
        a, b = map(_magnitude, call.args)
        if (a * b if symbol == "*" else a + b) < integer_limit(call.type):
            return f"({left} {symbol} {right})"
        return attempt(lambda x, y: f"{x} {symbol} {y}", left, right)

    return rule


def _decimal_arithmetic(call: Call, symbol: str, left: str, right: str) -> str:
    first = call.args[0].type
    if symbol == "*" and (call.type.precision or 0) > 18 >= (first.precision or 0):
        left = typed(left, decimal(19, first.scale or 0))  # or DuckDB would stay within 18 digits, and raise
    return fitted(attempt(lambda x, y: f"{x} {symbol} {y}", left, right), call.type)


def _is_safe_divisor(expr: Expr) -> bool:
    return isinstance(expr, Literal) and expr.value not in (0, -1)


def _in_whole_steps(args: tuple[Expr, ...], operands: tuple[str, ...]) -> tuple[str, ...]:
    if not (scale := shared_scale(args)):
        return operands
    return tuple(f"round({operand} * 1e{scale})" for operand in operands)


def _divide(call: Call, left: str, right: str) -> str:
    if call.type.is_float:
        left, right = _in_whole_steps(call.args, (left, right))
    if _is_safe_divisor(call.args[1]):
        return f"({left} // {right})"
    right = only(right, "{0} <> 0")
    return f"({left} // {right})" if call.type.is_float else attempt(lambda x, y: f"{x} // {y}", left, right)


def _remainder(call: Call, left: str, right: str) -> str:
    if call.type.kind is not Kind.INTEGER:
        return fitted(attempt(lambda x, y: f"{x} % {y}", left, only(right, "{0} <> 0")), call.type)
    if not _is_safe_divisor(call.args[1]):  # the least integer % -1 overflows
        right = let(lambda y: f"CASE WHEN {y} = -1 THEN 1 WHEN {y} <> 0 THEN {y} END", right)
    return typed(f"{left} % {right}", call.type)


def _unary(name: str) -> Rule:
    def rule(call: Call, operand: str) -> str:
        if call.type.kind is Kind.INTEGER:
            operand = only(operand, f"{{0}} >= {1 - integer_limit(call.type)}")
        return f"({name}({operand}))"

    return rule


def round_half_away(operand: str) -> str:
    return let(lambda x: f"round(CASE WHEN abs({x}) < 1e14 THEN {x} * {_NUDGE} ELSE {x} END)", operand)


def _round_half_even(operand: str) -> str:
    return let(
        lambda x: f"CASE WHEN abs({x} - trunc({x})) = 0.5 THEN 2 * round({x} // 2) ELSE round({x}) END",
        operand,
    )


def _float_to_digits(name: str, operand: str, digits: int) -> str:
    if digits not in TELLING_DIGITS:
        zero = let(lambda x: f"CASE WHEN isfinite({x}) THEN 0e0 ELSE {x} END", operand)
        return operand if digits > 0 else zero
    up, down = ("*", "//") if digits >= 0 else ("//", "*")
    factor = f"1e{min(abs(digits), 308)}"

    def body(x: str) -> str:
        scaled = f"({x} {up} {factor})"
        nudged = f"{name}({scaled} * {_NUDGE}) {down} {factor}"
        return f"CASE WHEN abs({scaled}) < 1e14 THEN {nudged} ELSE {name}({x}, {digits}) END"

    return let(body, operand)


def _rounding(name: str) -> Rule:
    def rule(call: Call, operand: str, _: str | None = None) -> str:
        source = call.args[0].type
        digits = constant(call, 1) if len(call.args) > 1 else None
        if source.is_float:
            if digits is not None:
                return _float_to_digits(name, operand, digits)
            if name == "round":
                return round_half_away(operand) if source == NUMERIC else _round_half_even(operand)
            return f"{name}({operand})"
        if digits is None:
            return fitted(attempt(lambda x: f"{name}({x})", operand), call.type)
        roomy = typed(operand, decimal(min(38, (source.precision or 0) + 1), source.scale or 0))
        return fitted(attempt(lambda x: f"{name}({x}, {max(-40, min(digits, 40))})", roomy), call.type)

    return rule


def _defined_where(name: str, test: str) -> Rule:
    return lambda _, operand: f"{name}({only(operand, test)})"


def _logarithm(_: Call, base: str, operand: str) -> str:
    ratio = f"ln({only(operand, '{0} > 0')}) // ln({only(base, '{0} > 0 AND {0} <> 1')})"
    return f"round({ratio}, 14)"  # so that log(10, 1000) is 3


def _power(_: Call, base: str, exponent: str) -> str:
    def body(x: str, y: str) -> str:
        undefined = f"(({x} = 0 AND {y} < 0) OR ({x} < 0 AND {y} <> floor({y})))"
        return f"TRY(pow(CASE WHEN NOT {undefined} THEN {x} END, {y}))"

    return let(body, base, exponent)


def _width_bucket(call: Call, *operands: str) -> str:
    def body(x: str, low: str, high: str, count: str) -> str:
        valid = f"{count} > 0 AND NOT isnan({x}) AND isfinite({low}) AND isfinite({high})"
        inside = (
            f"least(floor({count} * ({x} - {low}) // {only(f'({high} - {low})', '{0} <> 0')}) + 1, {count})"
        )
        return (
            f"CASE WHEN NOT coalesce({valid} AND {low} <> {high}, false) THEN NULL "
            f"WHEN ({low} < {high} AND {x} < {low}) OR ({low} > {high} AND {x} > {low}) THEN 0 "
            f"WHEN ({low} < {high} AND {x} >= {high}) OR ({low} > {high} AND {x} <= {high}) "
            f"THEN CAST({count} AS DOUBLE) + 1 ELSE {inside} END"
        )

    return fitted(let(body, *_in_whole_steps(call.args[:3], operands[:3]), operands[3]), call.type)


RULES: dict[str, Rule] = {
    "add": _arithmetic("+"),
    "sub": _arithmetic("-"),
    "mul": _arithmetic("*"),
    "div": _divide,
    "mod": _remainder,
    "neg": _unary("-"),
    "abs": _unary("abs"),
    "sign": lambda call, operand: typed(f"sign({operand})", call.type),
    "is_nan": lambda call, x: (
        f"isnan({x})" if call.args[0].type.is_float else let(lambda v: f"({v} <> {v})", x)
    ),
    **{name: _rounding(name) for name in ("round", "trunc", "floor", "ceil")},
    "sqrt": _defined_where("sqrt", "{0} >= 0"),
    "ln": _defined_where("ln", "{0} > 0"),
    "log10": _defined_where("log10", "{0} > 0"),
    "log": _logarithm,
    "power": _power,
    "width_bucket": _width_bucket,
    **{name: function(name) for name in ("exp", "cbrt", "atan", "atan2")},
    **{name: _defined_where(name, "NOT isinf({0})") for name in ("sin", "cos", "tan")},
    **{name: _defined_where(name, "abs({0}) <= 1 OR isnan({0})") for name in ("asin", "acos")},
}
