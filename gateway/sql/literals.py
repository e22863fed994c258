"""Text to values, as PostgreSQL's input functions read it."""

from __future__ import annotations

import math
import re
from datetime import UTC, tzinfo
from decimal import ROUND_HALF_UP, Context, Decimal

from adapters.limits import integer_limit
from adapters.notation.casts import FALSE, SPACES, TRUE
from adapters.types import Kind, Type, Value
from gateway.errors import InvalidSql, Refused
from gateway.sql.time_literals import invalid_input, parse_clock, parse_interval, parse_time

EXACT = Context(prec=200, rounding=ROUND_HALF_UP)  # holds any product of two exact numerics

_INTEGER = re.compile(r"([+-]?)([0-9]+)")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,9})?")
_NOT_FINITE = re.compile(r"nan|[+-]?inf(?:inity)?", re.IGNORECASE | re.ASCII)
_BOOLEANS = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)
_ITEM = re.compile(r'\s*+(?:"((?:[^"\\]|\\.)*+)"\s*+|((?:[^"\\,{}]|\\.)++))(,|\Z)', re.DOTALL | re.ASCII)
_MAX_EXPONENT = 1000


def parse_literal(text: str, type: Type, zone: tzinfo = UTC) -> Value:
    """The text's value. Even an approximate numeric is a Decimal, so that no digit is lost yet.

    >>> from adapters import types
    >>> parse_literal(" 1.005", types.decimal(5, 2)), parse_literal("{1,NULL}", types.array_of(types.BIGINT))
    (Decimal('1.01'), (1, None))
    """
    if type.kind in (Kind.TEXT, Kind.UNKNOWN):
        return text
    if type.element is not None:
        return _array(text, type.element, zone)
    if type.clock:
        return parse_clock(text)
    if type.is_time:
        return parse_time(text, type, zone)
    if type.kind is Kind.INTERVAL:
        return parse_interval(text)
    bare = text.strip(SPACES)
    if type.kind is Kind.BOOLEAN and bare.lower() in _BOOLEANS:
        return _BOOLEANS[bare.lower()]
    if type.kind is Kind.INTEGER and (match := _INTEGER.fullmatch(bare)):
        value = int(match[1] + (match[2].lstrip("0")[:50] or "0"))
        if not -integer_limit(type) <= value < integer_limit(type):
            raise InvalidSql(f'value "{bare[:60]}" is out of range for type {type}', sqlstate="22003")
        return value
    if type.kind in (Kind.NUMERIC, Kind.DOUBLE) and (_NUMBER.fullmatch(bare) or _NOT_FINITE.fullmatch(bare)):
        return _fraction(Decimal(bare), type)
    raise invalid_input(text, type, "22P02")


def _fraction(number: Decimal, type: Type) -> Decimal | float:
    if number.is_finite():
        near = float(number)
        beyond = math.isinf(near) or (near == 0 and number != 0)
        if abs(number.adjusted()) > _MAX_EXPONENT or (type.kind is Kind.DOUBLE and beyond):
            raise InvalidSql(f'"{str(number)[:60]}" is out of range for type {type}', sqlstate="22003")
    if type.kind is Kind.DOUBLE:
        return float(number)
    return number if type.is_float else to_scale(number, type)


def to_scale(number: Decimal, type: Type) -> Decimal:
    """The number rounded, half away from zero, to fit an exact numeric."""
    if number.is_nan():
        raise Refused(f"numeric({type.precision},{type.scale}) cannot hold NaN", hint="Use double precision.")
    digits = (type.precision or 0) - (type.scale or 0)
    if number.copy_abs() < 10**digits:
        number = number.quantize(Decimal(1).scaleb(-(type.scale or 0)), context=EXACT)
    if number.copy_abs() >= 10**digits:
        hint = f"numeric({type.precision},{type.scale}) holds values below 10^{digits}."
        raise InvalidSql("numeric field overflow", sqlstate="22003", hint=hint)
    return number or number.copy_abs()


def _array(text: str, element: Type, zone: tzinfo) -> tuple[Value, ...]:
    bare = text.strip(SPACES)
    malformed = InvalidSql(f'malformed array literal: "{text[:60]}"', sqlstate="22P02", hint="Write '{1,2}'.")
    if bare[:1] != "{" or bare[-1] != "}":
        raise malformed
    body, offset = bare[1:-1], 0
    if body.lstrip(SPACES).startswith("{"):
        raise Refused("arrays of more than one dimension are not supported")
    items: list[Value] = []
    more = bool(body.strip(SPACES))
    while more:
        if (match := _ITEM.match(body, offset)) is None:
            raise malformed
        raw = match[1] if match[2] is None else _without_trailing_spaces(match[2])
        is_null = match[2] is not None and raw.lower() == "null"
        items.append(None if is_null else parse_literal(re.sub(r"(?s)\\(.)", r"\1", raw), element, zone))
        offset, more = match.end(), bool(match[3])
    return tuple(items)


def _without_trailing_spaces(item: str) -> str:
    bare = item.rstrip(SPACES)
    last_is_escaped = (len(bare) - len(bare.rstrip("\\"))) % 2
    return item[: len(bare) + last_is_escaped]
