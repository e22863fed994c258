"""Types and literals as DuckDB SQL, and the ways in which rules use an operand."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from decimal import Decimal
from hashlib import blake2b

from adapters.base import checkpoint
from adapters.sql.scalars import Rule as Rule
from adapters.sql.scalars import constant as constant
from adapters.sql.scalars import function as function
from adapters.types import Interval, Kind, Type, Value

_INTEGERS = {5: "SMALLINT", 10: "INTEGER", 19: "BIGINT", 38: "HUGEINT"}
_NAMES = {
    Kind.BOOLEAN: "BOOLEAN", Kind.TEXT: "VARCHAR", Kind.UNKNOWN: "VARCHAR", Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP", Kind.INTERVAL: "INTERVAL",
}  # fmt: skip


class Name(str):
    """The SQL of a column or variable, which costs nothing to repeat."""


class Constant(str):
    """The SQL of a literal."""


def render_type(type: Type) -> str:
    """A timestamp with a zone is a plain TIMESTAMP in UTC."""
    if type.element is not None:
        return f"{render_type(type.element)}[]"
    if type.is_float:
        return "DOUBLE"
    if type.kind is Kind.NUMERIC:
        return f"DECIMAL({type.precision},{type.scale})"
    return _INTEGERS[type.precision or 19] if type.kind is Kind.INTEGER else _NAMES[type.kind]


def quoted(text: str) -> Constant:
    if "\0" in text:  # in one piece, since a chain of as many as a row likes would pass the limit on depth
        return Constant(f"decode(unhex('{text.encode().hex()}'))")
    return Constant("'" + text.replace("'", "''") + "'")


def render_value(value: Value, type: Type) -> Constant:
    if value is None:
        text = "NULL"
    elif isinstance(value, tuple):
        text = f"[{', '.join(render_value(item, type.element or type) for item in value)}]"
    elif isinstance(value, Interval):
        parts = f"to_months({value.months}) + to_days({value.days}) + to_microseconds({value.microseconds})"
        return Constant(f"({parts})")
    elif type.is_float and isinstance(value, int | float | Decimal):
        if 1e-300 < abs(float(value)) < 1e300:  # an exponent makes it a DOUBLE, and a cast slows planning
            return Constant(f"({float(value):.16e})")
        text = f"'{float(value)!r}'"
    elif isinstance(value, int):
        text = str(value)
    else:
        text = quoted(f"{value:f}" if isinstance(value, Decimal) else str(value))
    # An engine computes a constant only when a row reaches it, so one that does not fit must not raise.
    return Constant(fitted(text, type))


def as_texts(values: Iterable[Value]) -> list[str | None]:
    # With an exponent, DuckDB reads a decimal that fills its whole scale as NULL.
    return [None if v is None else f"{v:f}" if isinstance(v, Decimal) else str(v) for v in values]


def render_list(values: Iterable[Value]) -> str:
    """Many values as a list of texts, which parses far faster than a literal for each."""
    checkpoint()
    return f"from_json({quoted(json.dumps(as_texts(values), separators=(',', ':')))}, '[\"VARCHAR\"]')"


def typed(sql: str, type: Type) -> str:
    """A cast that the caller knows cannot fail."""
    return f"CAST({sql} AS {render_type(type)})"


def fitted(sql: str, type: Type) -> str:
    return f"TRY_CAST({sql} AS {render_type(type)})"


def let(body: Callable[..., str], *operands: str) -> str:
    """SQL that may use each operand many times, although it is written and computed once."""
    if all(isinstance(operand, Name | Constant) for operand in operands):
        return body(*operands)
    # Named after its text, a variable can only hide another that has the same value.
    names = {
        operand: Name("v" + blake2b(operand.encode(), digest_size=8).hexdigest())
        for operand in operands
        if not isinstance(operand, Constant)
    }
    inside = body(*(names.get(operand, operand) for operand in operands))
    return f"invoke(lambda {', '.join(names.values())}: {inside}, {', '.join(names)})"


def attempt(body: Callable[..., str], *operands: str) -> str:
    """NULL where the body raises.

    TRY cannot hold a subquery, and after an error it computes all that it holds again, which would
    double the time at each level of nesting. Such operands are computed outside it.
    """
    if any("TRY(" in operand or "SELECT " in operand for operand in operands):
        return let(lambda *names: f"TRY({body(*names)})", *operands)
    return f"TRY({body(*operands)})"


def only(operand: str, test: str) -> str:
    """The operand if it passes the test, in which `{0}` stands for it, and otherwise NULL."""
    return let(lambda x: f"CASE WHEN {test.format(x)} THEN {x} END", operand)
