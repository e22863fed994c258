"""Turning a cell's text, as it was written, into a plain form that any engine's cast reads exactly."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from enum import Enum, auto
from functools import partial
from typing import TypeAlias
from zoneinfo import ZoneInfo

from adapters.files.dates import ANY_STYLE, read_day, read_serial, split_clock
from adapters.files.numbers import number_readings
from adapters.reading import DAY_FIRST, MONTH_FIRST, SERIAL, YEAR_FIRST, Reading
from adapters.types import CLOCK_DAY, Kind, Type

SPACES = " \t\r\n\0\x1a\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"  # 1A ends a DOS file
TRUE = ("true", "t", "yes", "y", "on", "1", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si")
FALSE = ("false", "f", "no", "n", "off", "0", "falsch", "nein", "faux", "non", "falso")
# Few, since in text "None" or "-" may be meant. Where a number is expected, they cannot be.
MISSING_TEXTS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "\\N")
_MISSING = {marker.lower() for marker in MISSING_TEXTS} | {
    *("none", "nil", "nat", "n.a.", "#nv", "missing", "-", "--", "–", "—", ".", "..", "?")
}
_BOOLEANS = dict.fromkeys((*TRUE, "1.0"), "true") | dict.fromkeys((*FALSE, "0.0"), "false")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_EXACT = Context(prec=80, rounding=ROUND_HALF_UP)


class Remark(Enum):
    """What is to be known about a cell besides its value."""

    UNFIT = auto()
    ROUNDED = auto()
    UNLISTED = auto()
    MARKER = auto()  # a text that was taken for a missing value
    # The rest arise only where the reading leaves a setting open.
    POINT = auto()  # decimals must follow a point here
    COMMA = auto()
    POINT_OR_GROUP = auto()  # 1.234
    COMMA_OR_GROUP = auto()  # 1,234
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    DOTTED = auto()  # 01.02.2024, which is day-first wherever it is written so
    EITHER_ORDER = auto()
    SHORT_YEAR = auto()
    SERIAL = auto()


Spelt: TypeAlias = tuple[str | None, tuple[Remark, ...]]
_UNFIT: Spelt = (None, (Remark.UNFIT,))


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def cell_reader(type: Type, reading: Reading, labels: Sequence[str] = ()) -> Callable[[str], Spelt]:
    """`labels` are the texts that the owner declared.

    >>> from adapters import types
    >>> cell_reader(types.DOUBLE, Reading(decimal=","))(" 1.234,5")
    ('1234.5', ())
    """
    markers = {"", *(reading.missing or ())}
    if type.kind is Kind.TEXT:
        parse = _text_reader(labels, reading)
    elif type.kind is Kind.BOOLEAN:
        parse = _boolean
    elif type.clock:
        parse = _time_of_day
    else:
        parse = partial(_number if type.is_number else _moment, type, reading)

    def read(cell: str) -> Spelt:
        text = cell.strip(SPACES)
        if text in markers and text not in labels:
            return None, ()
        if type.kind is not Kind.TEXT and (len(text) > 400 or is_missing(text)):
            return _UNFIT if len(text) > 400 else (None, ())
        return parse(text)

    return read


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _text_reader(labels: Sequence[str], reading: Reading) -> Callable[[str], Spelt]:
    exact = {unicodedata.normalize("NFC", label): label for label in labels}
    alike: dict[str, str | None] = {}
    for label in labels:  # where "a" and "A" are both declared, neither stands for the other
        alike[_folded(label)] = None if _folded(label) in alike else label

    def read(text: str) -> Spelt:
        text = unicodedata.normalize("NFC", text.replace("\0", ""))
        if labels and (label := exact.get(text) or alike.get(_folded(text))):
            return label, ()
        if reading.missing is None and text in MISSING_TEXTS:
            return None, () if labels else (Remark.MARKER,)
        return text, (Remark.UNLISTED,) if labels else ()

    return read


def _boolean(text: str) -> Spelt:
    value = _BOOLEANS.get(text.lower())
    return (value, ()) if value else _UNFIT


def _number(type: Type, reading: Reading, text: str) -> Spelt:
    if type.is_float and _INFINITY.fullmatch(text):
        return text, ()
    by_point, by_comma = number_readings(text)
    remarks: tuple[Remark, ...] = ()
    if reading.decimal:
        plain = by_point if reading.decimal == "." else by_comma
    else:
        plain = by_point or by_comma
        if by_point is None or by_comma is None:
            remarks = (Remark.POINT,) if by_point else (Remark.COMMA,) if by_comma else ()
        elif by_point != by_comma:
            remarks = (Remark.POINT_OR_GROUP,) if "." in by_point else (Remark.COMMA_OR_GROUP,)
            if type.kind is Kind.INTEGER and "." in by_comma and not by_comma.endswith("000"):
                remarks += (Remark.POINT,)  # 1,200 is whole only as 1200
    value, more = _fitted(plain, type) if plain else _UNFIT
    return value, remarks + more


def _fitted(plain: str, type: Type) -> Spelt:
    if type.is_float:
        return (plain, ()) if math.isfinite(float(plain)) else _UNFIT
    if len(plain.lower().partition("e")[2]) > 4:
        return _UNFIT
    number = Decimal(plain)
    if type.kind is Kind.INTEGER:
        # A spreadsheet shortens a long id to 1.23457E+11, and so makes many people one.
        shortened = "e" in plain.lower() and "." in plain and number.adjusted() >= 11
        whole = -(2**63) <= number < 2**63 and number == int(number)
        return (str(int(number)), ()) if whole and not shortened else _UNFIT
    limit = 10 ** ((type.precision or 0) - (type.scale or 0))
    if number.copy_abs() >= limit:
        return _UNFIT
    rounded = number.quantize(Decimal(1).scaleb(-(type.scale or 0)), context=_EXACT)
    if rounded.copy_abs() >= limit:
        return _UNFIT
    return f"{rounded:f}", () if rounded == number else (Remark.ROUNDED,)


def _time_of_day(text: str) -> Spelt:
    # A spreadsheet may put its day zero before a time, and a person may leave the minutes out: 4 PM.
    day, clock = split_clock("at " + re.sub(r"(?i)^(\d\d?) ?(?=[ap]\.?m)", r"\1:00", text))
    if clock is None or clock.zoned or day not in ("at", "at 1899-12-30", "at 1899-12-31"):
        return _UNFIT
    return (CLOCK_DAY + clock.time).isoformat(" "), (Remark.ROUNDED,) * clock.too_fine


def _moment(type: Type, reading: Reading, text: str) -> Spelt:
    day_text, clock = split_clock(text)
    day, remarks = _day(day_text, reading)
    if day is not None:
        moment = datetime.combine(day, time.min)
    elif serial := read_serial(text):
        if reading.dates != SERIAL:
            return None, (Remark.UNFIT, Remark.SERIAL)
        moment = serial
    else:
        return None, remarks or (Remark.UNFIT,)
    if type.kind is Kind.DATE:
        lost = bool(clock and clock.time) or moment.time() != time.min
        return moment.date().isoformat(), remarks + (Remark.ROUNDED,) * lost
    try:
        moment = moment + (clock.time - clock.offset) if clock else moment
        if clock and clock.zoned and reading.zone:
            moment = moment.replace(tzinfo=UTC).astimezone(ZoneInfo(reading.zone)).replace(tzinfo=None)
    except OverflowError:
        return _UNFIT
    return moment.isoformat(" "), remarks + (Remark.ROUNDED,) * bool(clock and clock.too_fine)


def _day(text: str, reading: Reading) -> tuple[date | None, tuple[Remark, ...]]:
    day = read_day(text, reading.first_year or 2000)
    readings = day.readings
    remarks = (Remark.SHORT_YEAR,) * bool(readings and day.short_year and not reading.first_year)
    if reading.dates in readings or ANY_STYLE in readings:
        return readings.get(reading.dates or ANY_STYLE) or readings[ANY_STYLE], remarks
    if reading.dates in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST) or not readings:
        return None, ()
    if len(readings) == 1 and YEAR_FIRST not in readings:
        ((style, only),) = readings.items()
        return only, (*remarks, Remark.DAY_FIRST if style == DAY_FIRST else Remark.MONTH_FIRST)
    if len(set(readings.values())) == 1 and YEAR_FIRST not in readings:
        return readings[DAY_FIRST], remarks
    if day.dotted and not day.short_year:
        return readings[DAY_FIRST], (Remark.DOTTED,)
    # 13/04/24 could be in 2013, so it settles nothing; but it does speak against month-first.
    leaning = [Remark.DAY_FIRST] * (DAY_FIRST in readings) + [Remark.MONTH_FIRST] * (MONTH_FIRST in readings)
    return None, (*remarks, Remark.EITHER_ORDER, *(leaning if len(leaning) == 1 else ()))
