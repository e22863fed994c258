"""Operations on literals that need no engine, and PostgreSQL's errors for those that fail."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from adapters.limits import MAX_TEXT_BYTES
from adapters.tree import Call, Literal
from adapters.types import Kind, Value
from gateway.errors import InvalidSql, Refused, TooLarge
from gateway.sql.convert import can_convert, convert
from gateway.sql.literals import EXACT
from gateway.sql.time_zones import session_zone_of

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "not_distinct": operator.eq,
}
_EXACT_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": EXACT.add, "sub": EXACT.subtract, "mul": EXACT.multiply, "neg": EXACT.minus, "abs": EXACT.abs,
    "div": EXACT.divide_int, "mod": EXACT.remainder,
}  # fmt: skip
_MAY_GIVE_NULL = {"nullif", "regex_extract", "to_char", "format_number"}
_LOGARITHM = ("cannot take logarithm of zero or a negative number", "2201E")
_FAILURES = {
    "sqrt": ("cannot take square root of a negative number", "2201F"),
    "power": ("the power is undefined or a complex number", "2201F"),
    **dict.fromkeys(("ln", "log10", "log"), _LOGARITHM),
    "width_bucket": ("width_bucket needs two different finite bounds and a positive count", "2201G"),
    "substring": ("negative substring length not allowed", "22011"),
    "split_part": ("field position must not be zero", "22023"),
    "chr": ("the number is not that of a valid character", "54000"),
    "parse_time": ("the text is not a valid time in that format", "22007"),
    "date_bin": ("the stride of date_bin must be positive, without months or years", "22008"),
}


def computed(call: Call, values: Sequence[Any]) -> Literal | None:
    """The call's result, or None if it takes an engine. A strict operation has no NULL among its values."""
    source = call.args[0].type if call.args else call.type
    value: Value
    if call.op == "array":
        value = tuple(values)
    elif call.op == "not":
        value = not values[0]
    elif call.op == "is_null":
        value = values[0] is None
    elif call.op == "cast" and can_convert(source, call.type):
        value = convert(values[0], source, call.type)
    elif (zone := session_zone_of(call)) and 1 < values[0].year < 9999:
        value = zone.local(values[0]) if call.op == "to_zone" else zone.moment(values[0])
    elif call.op == "concat":
        value = "".join(values)
        if len(value.encode()) > MAX_TEXT_BYTES:
            raise _failure(call, values)
    elif source.kind is Kind.INTERVAL or any(value != value for value in values):
        return None  # NaN and intervals have their own order
    elif call.op in _COMPARISONS:
        value = _COMPARISONS[call.op](*values)
    elif call.op == "in":
        value = None if values[0] is None else values[0] in values[1:] or (None if None in values else False)
    elif call.op in _EXACT_ARITHMETIC and source.is_number and not source.is_float:
        if call.op in ("div", "mod") and values[1] == 0:
            raise _failure(call, values)
        value = convert(_EXACT_ARITHMETIC[call.op](*values), call.type, call.type)
    else:
        return None
    return Literal(call.type, value)


def verified(call: Call, result: Value) -> Literal:
    """An engine's result as a literal. Raises, as PostgreSQL does, if ordinary operands gave NULL or ±∞."""
    values = [arg.value for arg in call.args if isinstance(arg, Literal)]
    if result is None and None not in values and call.op not in _MAY_GIVE_NULL:
        raise _failure(call, values)
    if _is_infinite(result) and not any(map(_is_infinite, values)):
        raise InvalidSql("value out of range: overflow", sqlstate="22003")
    return Literal(call.type, result)


def _is_infinite(value: Value) -> bool:
    return isinstance(value, float) and math.isinf(value)


def _failure(call: Call, values: Sequence[Value]) -> Refused:
    if call.op in ("div", "mod") and values[1] == 0:
        return InvalidSql("division by zero", sqlstate="22012")
    if call.op == "chr" and isinstance(values[0], int) and values[0] < 0:
        return InvalidSql("character number must be positive", sqlstate="22023")
    if call.op in _FAILURES:
        message, sqlstate = _FAILURES[call.op]
        return InvalidSql(message, sqlstate=sqlstate)
    if call.type.kind is Kind.TEXT:
        return TooLarge(f"computed text can have at most {MAX_TEXT_BYTES:,} bytes")
    hint = "Dates lie in the years 1 to 9999." if call.type.is_time else None
    return InvalidSql(
        f"{call.type} out of range", sqlstate="22003" if call.type.is_number else "22008", hint=hint
    )
