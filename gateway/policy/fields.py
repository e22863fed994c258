"""The types of the values in a policy. Each gives an error that says what it expected."""

from __future__ import annotations

import codecs
import difflib
import json
import re
import zoneinfo
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, TypeAlias

from pydantic import ByteSize, PlainValidator, TypeAdapter

from gateway.settings import MAX_EPSILON

Constant: TypeAlias = (
    bool | int | Decimal | str | date | time | datetime
)  # TOML's floats are read as decimals


class Mistake(Exception):
    """What is wrong at one key of the policy."""

    def __init__(self, key: tuple[str, ...], problem: str) -> None:
        parts = (part if re.fullmatch(r"[A-Za-z0-9_-]+", part) else shown(part) for part in key)
        super().__init__(f"{'.'.join(parts)}: {problem}")


def shown(value: object) -> str:
    """A value much as it is written in TOML."""
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list" if value else "an empty list"
    if isinstance(value, str | bool):
        text = json.dumps(value, ensure_ascii=False)
    else:
        text = value.isoformat() if isinstance(value, date | time) else str(value).lower()
    return text if len(text) <= 70 else f"{text[:67]}..."


def suggestion(word: str, choices: Iterable[str]) -> str:
    """
    >>> suggestion("Max-Row", ["unit", "max_rows"])
    '; did you mean "max_rows"?'
    """
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.strip().lower()[:100], by_lower, n=1)
    return f"; did you mean {shown(by_lower[close[0]])}?" if close else ""


def _expecting(expected: str, fits: Callable[[Any], object], convert: Any = None) -> PlainValidator:
    def validate(value: object) -> object:
        if not fits(value):
            quoted = isinstance(value, str) and re.fullmatch(r"[-+\d.e_]+|true|false", value)
            advice = "; write it without quotes" if quoted and not expected.startswith("a size") else ""
            raise ValueError(f"expected {expected}, found {shown(value)}{advice}")
        return convert(value) if convert else value

    return PlainValidator(validate)


def _is_number(value: object) -> bool:
    # The exponent is checked first: 1e999999999 would take minutes to become a Fraction.
    if isinstance(value, Decimal):
        return value.is_finite() and abs(value.adjusted()) <= 400 and len(value.as_tuple().digits) <= 400
    return type(value) is int


def _is_constant(value: object) -> bool:
    return _is_number(value) or isinstance(value, bool | date | time) or _is_text(value)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def whole(low: int, high: int) -> PlainValidator:
    return _expecting(f"a whole number from {low} to {high:,}", lambda v: type(v) is int and low <= v <= high)


def one_of(*words: str) -> PlainValidator:
    def validate(value: object) -> object:
        if value not in words:
            advice = suggestion(value, words) if isinstance(value, str) else ""
            raise ValueError(f"expected one of {', '.join(map(shown, words))}, found {shown(value)}{advice}")
        return value

    return PlainValidator(validate)


def _constants(value: object) -> tuple[Constant, ...]:
    if not isinstance(value, list) or not value:
        raise ValueError(f'expected a list of values such as ["north", "south"], found {shown(value)}')
    for item in value:
        if not _is_constant(item):
            raise ValueError(f"expected texts, finite numbers, booleans or dates, found {shown(item)}")
    return tuple(value)


def _texts(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(_is_text(item) or type(item) is int for item in value):
        raise ValueError(f'expected a list of texts such as ["NA", "-"], found {shown(value)}')
    return tuple(str(item).strip() for item in value)


def _is_encoding(value: object) -> bool:
    try:
        return isinstance(value, str) and bool("a".encode(codecs.lookup(value).name))
    except (LookupError, ValueError):
        return False


def _day(value: object) -> date:
    if isinstance(value, str):
        with suppress(ValueError):
            value = date.fromisoformat(value.strip())
    if type(value) is not date or value.year < 1000:
        raise ValueError(f"expected a date such as 2026-11-14, found {shown(value)}")
    return value


_DELAY_PART = (
    r"(\d{1,6}(?:\.\d{1,6})?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"
)
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def _delay(value: object) -> timedelta:
    """
    >>> _delay("1 day 2.5 hours") == _delay("26h 30min")
    True
    """
    text = value.strip().lower() if isinstance(value, str) else ""
    if len(text) > 100 or not re.fullmatch(f"(?:{_DELAY_PART})+", text):
        raise ValueError(f'expected a delay such as "30 minutes", "2 hours" or "1 day", found {shown(value)}')
    parts = re.findall(_DELAY_PART, text)
    delay = timedelta(seconds=sum(float(number) * _SECONDS_IN[unit[0]] for number, unit in parts))
    if delay > timedelta(days=366):
        raise ValueError(f"expected a delay of at most 366 days, found {shown(value)}")
    return delay


def _zone(value: object) -> str:
    if value in ("UTC", "utc", "Etc/UTC"):
        return "UTC"
    known = {name for name in zoneinfo.available_timezones() if "/" in name}  # engines disagree on CET
    if not isinstance(value, str) or value not in known:
        advice = suggestion(value, known) if isinstance(value, str) else ""
        raise ValueError(
            f'expected a time zone such as "UTC" or "Europe/Paris", found {shown(value)}{advice}'
        )
    return value


def _names(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(_is_text(item) and item.strip() for item in value):
        raise ValueError(f'expected a list of names such as ["a", "b"], found {shown(value)}')
    return tuple(value)


def _name_lists(value: object) -> tuple[tuple[str, ...], ...]:
    if not isinstance(value, list) or not all(isinstance(item, list) for item in value):
        raise ValueError(f'expected a list of lists such as [["a", "b", "c"]], found {shown(value)}')
    return tuple(map(_names, value))


Day = Annotated[date, PlainValidator(_day)]
Delay = Annotated[timedelta, PlainValidator(_delay)]
Zone = Annotated[str, PlainValidator(_zone)]
Names = Annotated[tuple[str, ...], PlainValidator(_names)]
NameLists = Annotated[tuple[tuple[str, ...], ...], PlainValidator(_name_lists)]
Texts = Annotated[tuple[str, ...], PlainValidator(_texts)]
Encoding = Annotated[str, _expecting('an encoding such as "utf-8" or "windows-1252"', _is_encoding)]
Separator = Annotated[
    str,
    _expecting(
        'one character such as ";" or "\\t"',
        lambda v: isinstance(v, str) and re.fullmatch(r"[\t\x01\x1f!#-/:-@[-`{-~]", v),
    ),
]
Text = Annotated[str, _expecting("a text in quotes", _is_text)]
Name = Annotated[str, _expecting("a text in quotes that is not empty", lambda v: _is_text(v) and v.strip())]
Flag = Annotated[bool, _expecting("true or false", lambda v: isinstance(v, bool))]
Bound = Annotated[Constant, _expecting("a finite number, a date or a timestamp", _is_constant)]
Constants = Annotated[tuple[Constant, ...], PlainValidator(_constants)]
Version = Annotated[
    str, _expecting("a text in quotes", lambda v: _is_text(v) or type(v) in (int, date, datetime), str)
]
Epsilon = Annotated[
    Fraction,
    _expecting(
        "a number from 1e-9 to 1e9", lambda v: _is_number(v) and Decimal("1e-9") <= v <= MAX_EPSILON, Fraction
    ),
]
Delta = Annotated[
    Fraction,
    _expecting(
        "a number from 1e-100 to below 1, such as 1e-6",
        lambda v: _is_number(v) and (v == 0 or Decimal("1e-100") <= v < 1),
        Fraction,
    ),
]
Share = Annotated[
    Fraction,
    _expecting(
        "a share from 0.001 to 1, such as 0.5", lambda v: _is_number(v) and 1 <= v * 1000 <= 1000, Fraction
    ),
]
Seconds = Annotated[
    float,
    _expecting(
        "a number of seconds from 0.001 to 1e9", lambda v: _is_number(v) and 1 <= v * 1000 <= 1e12, float
    ),
]
Padding = Annotated[
    float, _expecting("a number of seconds from 0 to 3600", lambda v: _is_number(v) and 0 <= v <= 3600, float)
]


def bytes_of(size: str) -> int:
    """
    >>> bytes_of("1.5 GB"), bytes_of("2MiB")
    (1500000000, 2097152)
    """
    return int(TypeAdapter(ByteSize).validate_python(size))


Size = Annotated[
    str,
    _expecting(
        'a size such as "512MB" or "4GB"',
        lambda v: isinstance(v, str) and re.fullmatch(r"(?i)[1-9][0-9]{0,6}(\.[0-9]+)? ?[MGT]i?B", v),
    ),
]
