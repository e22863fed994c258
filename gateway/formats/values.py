"""Values in PostgreSQL's text form."""

from __future__ import annotations

import json
import math
import re
import struct
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from typing import Any

from adapters.types import CLOCK_DAY, Interval, Value
from gateway.errors import InvalidSql
from gateway.formats import pgtypes as pg
from gateway.sql.literals import parse_literal
from gateway.sql.time_zones import offset_at, offset_text

_NEEDS_QUOTES = re.compile(r'[{},"\\ \t\n\r\v\f]|\A(null)?\Z', re.IGNORECASE)
_SPECIAL_FLOATS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_FLOAT4 = struct.Struct("!f")
_NAMED_BY_TEXT = frozenset((pg.REGPROC, pg.REGCLASS, pg.REGTYPE, pg.REGNAMESPACE, pg.REGROLE))


def to_text(value: Any, oid: int, zone: tzinfo = UTC) -> str:
    """PostgreSQL's text for a value that is not NULL.

    >>> to_text(1e15, pg.FLOAT8), to_text(2.0, pg.NUMERIC), to_text(("a b", None), pg.ARRAY_OF[pg.TEXT])
    ('1e+15', '2', '{"a b",NULL}')
    """
    return printer(oid, zone)(value)


def printer(oid: int, zone: tzinfo = UTC) -> Callable[[Any], str]:
    if oid == pg.TIMESTAMPTZ:
        return lambda moment: _moment(moment, zone)
    if oid in pg.ELEMENT_OF:
        element = printer(pg.ELEMENT_OF[oid], zone)
        return lambda items: _array(items, element)
    return _PRINTERS.get(oid, str)


def from_text(text: str, oid: int, zone: tzinfo = UTC) -> Value:
    return text if oid in _NAMED_BY_TEXT else parse_literal(text, pg.type_of(oid), zone)


def decode_utf8(data: bytes) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        bad = data[error.start]
    else:
        if "\0" not in text:
            return text
        bad = 0
    raise InvalidSql(
        f'invalid byte sequence for encoding "UTF8": 0x{bad:02x}',
        hint="Set the client's encoding to UTF-8." if bad else None,
        sqlstate="22021",
    )


def as_decimal(value: Decimal | int | float) -> Decimal:
    return Decimal(repr(float(value)).removesuffix(".0")) if isinstance(value, float) else Decimal(value)


def as_float4(value: Any) -> float:
    try:
        return float(_FLOAT4.unpack(_FLOAT4.pack(value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def _float8(value: Any) -> str:
    number = float(value)
    text = repr(number)
    if -1e15 < number < 1e15:
        return text.removesuffix(".0")
    return _SPECIAL_FLOATS.get(text) or _scientific(text)


def _float4(value: Any) -> str:
    number = as_float4(value)
    if not math.isfinite(number):
        return _float8(number)
    text = next(text for digits in range(1, 10) if as_float4(float(text := f"{number:.{digits}g}")) == number)
    return _float8(float(text)) if abs(number) < 1e6 else _scientific(text)


def _scientific(text: str) -> str:
    digits, _, exponent = f"{Decimal(text).normalize():e}".partition("e")
    return f"{digits}e{int(exponent):+03}"


def _numeric(value: Decimal | int | float) -> str:
    number = as_decimal(value)
    return "NaN" if number.is_nan() else f"{number or number.copy_abs():f}"


def _timestamp(value: datetime) -> str:
    text = value.isoformat(" ")
    return text.rstrip("0") if value.microsecond else text


def _moment(value: datetime, zone: tzinfo) -> str:
    offset = offset_at(value, zone)
    try:
        return _timestamp(value + offset) + offset_text(offset)
    except OverflowError:  # on that clock it lies outside the years 1 to 9999
        return _timestamp(value) + "+00"


def _interval(value: Interval) -> str:
    years = int(value.months / 12)
    parts: list[str] = []
    after_negative = False
    for amount, unit in ((years, "year"), (value.months - 12 * years, "mon"), (value.days, "day")):
        if amount:
            parts.append(f"{'+' * (after_negative and amount > 0)}{amount} {unit}{'s' * (amount != 1)}")
            after_negative = amount < 0
    if value.microseconds or not parts:
        seconds, fraction = divmod(abs(value.microseconds), 10**6)
        sign = "-" if value.microseconds < 0 else "+" * after_negative
        clock = f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        parts.append(clock + f".{fraction:06}".rstrip("0").rstrip("."))
    return " ".join(parts)


def _array(items: Sequence[Any], element: Callable[[Any], str]) -> str:
    def item(value: Any) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, tuple | list):
            return _array(value, element)
        text = element(value)
        return (
            '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' if _NEEDS_QUOTES.search(text) else text
        )

    return "{" + ",".join(map(item, items)) + "}"


def _vector(items: Sequence[int]) -> str:
    return " ".join(map(str, items))


_PRINTERS: dict[int, Callable[[Any], str]] = {
    pg.BOOL: lambda value: "t" if value else "f",
    pg.BYTEA: lambda value: "\\x" + value.hex(),
    pg.FLOAT4: _float4,
    pg.FLOAT8: _float8,
    pg.NUMERIC: _numeric,
    pg.DATE: date.isoformat,
    pg.TIME: lambda value: _timestamp(value)[11:] if value.day == CLOCK_DAY.day else "24:00:00",
    pg.TIMESTAMP: _timestamp,
    pg.INTERVAL: _interval,
    pg.JSON: lambda value: value if isinstance(value, str) else json.dumps(value),
    pg.INT2VECTOR: _vector,
    pg.OIDVECTOR: _vector,
    pg.VOID: lambda _: "",
}
