"""Values in PostgreSQL's binary form, and the choice between that and text."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeAlias

from adapters.types import CLOCK_DAY, Interval, Value
from gateway.errors import InvalidSql, Refused
from gateway.formats import pgtypes as pg
from gateway.formats.values import as_decimal, as_float4, decode_utf8, from_text, printer

Encoder: TypeAlias = Callable[[Any], bytes]

TEXT, BINARY = 0, 1
with_length = struct.Struct("!i").pack
NULL = with_length(-1)

_EPOCH = datetime(2000, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_INTERVAL = struct.Struct("!qii")
_NUMERIC_HEAD = struct.Struct("!HhHH")  # digits in base 10,000, weight of the first, sign, decimal places
_POSITIVE, _NEGATIVE = 0, 0x4000
_NUMERIC_WORDS = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}
_PLACES_OF_INFINITY = 32  # meaningless, but PostgreSQL sends it
_MAX_NUMERIC_DIGITS = 250
_CODES = {pg.BOOL: "?", pg.INT2: "h", pg.INT4: "i", pg.INT8: "q", pg.OID: "I", pg.FLOAT4: "f", pg.FLOAT8: "d"}
_NUMBERS = {oid: struct.Struct("!" + code) for oid, code in _CODES.items()}
_TEXTS = (pg.CHAR, pg.NAME, pg.TEXT, pg.BPCHAR, pg.VARCHAR, pg.UNKNOWN, pg.JSON, pg.VOID, pg.NODE_TREE)
_VECTORS = {pg.INT2VECTOR: pg.INT2, pg.OIDVECTOR: pg.OID}


def formats_for(codes: Sequence[int], count: int, what: str) -> Sequence[int]:
    """One format for each of `count` values, from Bind's none, one, or one each."""
    for code in codes:
        if code not in (TEXT, BINARY):
            raise InvalidSql(f"unsupported format code: {code}", sqlstate="22023")
    if len(codes) <= 1:
        return [codes[0] if codes else TEXT] * count
    if len(codes) != count:
        raise InvalidSql(f"bind message has {len(codes)} formats for {count} {what}", sqlstate="08P01")
    return codes


@lru_cache(maxsize=4096)
def encoder(oid: int, format: int, zone: tzinfo = UTC) -> Encoder:
    if format == TEXT or oid in _TEXTS:
        show = printer(oid, zone)
        if oid in (pg.INT2, pg.INT4, pg.INT8):
            return b"%d".__mod__
        return lambda value: show(value).encode("utf-8", "replace")
    if oid in pg.ELEMENT_OF or oid in _VECTORS:
        element = pg.ELEMENT_OF.get(oid) or _VECTORS[oid]
        encode, first_index = encoder(element, BINARY), int(oid not in _VECTORS)
        return lambda items: _write_array(items, element, encode, first_index)
    if oid not in _WRITERS:
        raise Refused(
            f"no binary output function available for the type with OID {oid}",
            hint="Cast the column to text or oid.",
            sqlstate="42883",
        )
    return _WRITERS[oid]


def read_parameter(data: bytes | None, oid: int, format: int, number: int, zone: tzinfo = UTC) -> Value:
    if data is None:
        return None
    if format == TEXT:
        return from_text(decode_utf8(data), oid, zone)
    try:
        return _read(data, oid)
    except (struct.error, ValueError):
        message = f"incorrect binary data format in bind parameter {number}"
        raise InvalidSql(message, sqlstate="22P03") from None


def _read(data: bytes, oid: int) -> Value:
    if oid in _NUMBERS:
        number: int | float = _NUMBERS[oid].unpack(data)[0]
        return number
    if oid in _TEXTS:
        return decode_utf8(data)
    if oid in pg.ELEMENT_OF:
        return _read_array(data, pg.ELEMENT_OF[oid])
    if oid == pg.NUMERIC:
        return from_text(_read_numeric(data), oid)
    if oid == pg.INTERVAL:
        microseconds, days, months = _INTERVAL.unpack(data)
        return Interval(months, days, microseconds)
    if oid == pg.TIME:
        if not 0 <= (clock := _NUMBERS[pg.INT8].unpack(data)[0]) <= timedelta(1) // _MICROSECOND:
            raise InvalidSql("time out of range", sqlstate="22008")
        return CLOCK_DAY + int(clock) * _MICROSECOND
    if oid not in (pg.DATE, pg.TIMESTAMP, pg.TIMESTAMPTZ):
        raise Refused(
            f"binary parameters of the type with OID {oid} are not supported", hint="Send it as text."
        )
    count: int = _NUMBERS[pg.INT4 if oid == pg.DATE else pg.INT8].unpack(data)[0]
    try:
        return _EPOCH.date() + timedelta(count) if oid == pg.DATE else _EPOCH + count * _MICROSECOND
    except OverflowError:
        raise InvalidSql("date out of range", hint="Years run from 1 to 9999.", sqlstate="22008") from None


def _read_numeric(data: bytes) -> str:
    count, weight, sign, places = _NUMERIC_HEAD.unpack_from(data)
    digits = struct.unpack(f"!{count}H", data[_NUMERIC_HEAD.size :])
    if sign in _NUMERIC_WORDS:
        return _NUMERIC_WORDS[sign]
    if sign not in (_POSITIVE, _NEGATIVE) or any(digit > 9999 for digit in digits):
        raise ValueError(sign)
    if max(count, abs(weight), places // 4) > _MAX_NUMERIC_DIGITS:
        raise InvalidSql("value overflows numeric format", sqlstate="22003")
    text = "".join(f"{digit:04}" for digit in digits) or "0"
    size = Decimal(f"{text}e{4 * (weight + 1 - count)}")
    return f"{'-' if sign else ''}{size:.{places}f}"


def _read_array(data: bytes, element: int) -> Value:
    dimensions, _, sent_element = struct.unpack_from("!iiI", data)
    if dimensions > 1:
        raise Refused("arrays of more than one dimension are not supported")
    if dimensions < 0 or sent_element != element:
        raise ValueError(sent_element)
    count = struct.unpack_from("!I", data, 12)[0] if dimensions else 0
    at = 12 + 8 * dimensions
    items: list[Value] = []
    for _ in range(count):
        (length,) = struct.unpack_from("!i", data, at)
        if length < -1:
            raise ValueError(length)
        start, at = at + 4, at + 4 + max(length, 0)
        items.append(None if length < 0 else _read(data[start:at], element))
    if at != len(data):
        raise ValueError(at)
    return tuple(items)


def _write_numeric(value: Decimal | int | float) -> bytes:
    number = as_decimal(value)
    if not number.is_finite():
        sign = 0xC000 if number.is_nan() else 0xD000 if number > 0 else 0xF000
        return _NUMERIC_HEAD.pack(0, 0, sign, 0 if number.is_nan() else _PLACES_OF_INFINITY)
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    text = "0" * (-len(whole) % 4) + whole + fraction + "0" * (-len(fraction) % 4)
    digits = [int(text[at : at + 4]) for at in range(0, len(text), 4)]
    used = [index for index, digit in enumerate(digits) if digit]
    if not used:
        return _NUMERIC_HEAD.pack(0, 0, _POSITIVE, len(fraction))
    digits = digits[used[0] : used[-1] + 1]
    weight, sign = (len(whole) - 1) // 4 - used[0], _NEGATIVE if number < 0 else _POSITIVE
    return _NUMERIC_HEAD.pack(len(digits), weight, sign, len(fraction)) + struct.pack(
        f"!{len(digits)}H", *digits
    )


def _write_array(items: Sequence[Any], element: int, encode: Encoder, first_index: int) -> bytes:
    sizes = [len(items)]
    while items and isinstance(items[0], tuple | list):
        sizes.append(len(items[0]))
        items = [item for inner in items for item in inner]
    bounds = [number for size in sizes for number in (size, first_index)] if items else []
    head = struct.pack(f"!iiI{len(bounds)}i", len(bounds) // 2, None in items, element, *bounds)
    return head + b"".join(NULL if v is None else with_length(len(data := encode(v))) + data for v in items)


def _write_timestamp(value: datetime) -> bytes:
    return ((value - _EPOCH) // _MICROSECOND).to_bytes(8, signed=True)


_WRITERS: dict[int, Encoder] = {
    **{oid: layout.pack for oid, layout in _NUMBERS.items()},
    pg.BYTEA: bytes,
    pg.FLOAT4: lambda value: _NUMBERS[pg.FLOAT4].pack(as_float4(value)),
    pg.NUMERIC: _write_numeric,
    pg.DATE: lambda value: (date.toordinal(value) - _EPOCH_DAY).to_bytes(4, signed=True),
    pg.TIME: lambda value: ((value - CLOCK_DAY) // _MICROSECOND).to_bytes(8),
    pg.TIMESTAMP: _write_timestamp,
    pg.TIMESTAMPTZ: _write_timestamp,
    pg.INTERVAL: lambda value: _INTERVAL.pack(value.microseconds, value.days, value.months),
}
