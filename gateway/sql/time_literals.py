"""Dates, timestamps and intervals from text, with PostgreSQL's default styles (ISO, month first)."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from fractions import Fraction
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from adapters.notation import BadNotation, zones
from adapters.notation.casts import SPACES
from adapters.notation.formats import MONTHS
from adapters.notation.units import CLOCK, DAY, UNITS
from adapters.types import CLOCK_DAY, INTERVAL, TIME, Interval, Kind, Type
from gateway.errors import InvalidSql, Refused

_MAX_LENGTH = 200
_MONTHS = {key: n for n, name in enumerate(MONTHS.lower().split(), 1) for key in (name, name[:3])} | {
    "sept": 9
}
_DAYS = (
    r"(?P<y>\d{3,7})(?P<by>[-/.])(?P<m>\d\d?|[a-z]+)(?P=by)(?P<d>\d\d?)",
    r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
    r"(?P<m>\d\d?)(?P<by>[-/.])(?P<d>\d\d?)(?P=by)(?P<y>\d{4}|\d\d)",
    r"(?P<m>[a-z]+)[- ]+(?P<d>\d\d?)[-, ]+(?P<y>\d{4})",
    r"(?P<d>\d\d?)[- ]+(?P<m>[a-z]+)[-, ]+(?P<y>\d{4})",
)
_REST = (
    r"(?:(?:\s+|t)(?P<h>\d\d?):(?P<i>\d\d?)(?::(?P<s>\d\d?(?:\.\d*)?))?\s*(?P<half>[ap]m\b)?)?"
    r"\s*(?:(?P<sign>[+-])(?P<zh>\d\d?)(?::?(?P<zm>\d\d)(?::(?P<zs>\d\d))?)?|(?P<zone>[a-z][a-z0-9_/+-]*))?"
)
_TIMES = [re.compile(day + _REST, re.ASCII) for day in _DAYS]
_CLOCK_ALONE = re.compile(_REST, re.ASCII)
_MOVING = {"now", "today", "tomorrow", "yesterday"}

_IN_MONTHS = {"year": 12, "decade": 120, "century": 1200, "millennium": 12_000}
_AMOUNT = r"(?:\d+\.?\d*|\.\d+)"
_PART = re.compile(
    r"[\s,]*(?P<sign>[+-]?)\s*(?:(?P<hour>\d+):(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?"
    rf"|(?P<year>\d+)-(?P<month>\d+)|(?P<amount>{_AMOUNT})\s*(?P<unit>[a-z]*))(?![.:-])",
    re.ASCII,
)
_ISO_UNITS = {"year": "y", "month": "m", "week": "w", "day": "d", "hour": "h", "minute": "m", "second": "s"}
_ISO_PARTS = [rf"(?:(?P<{unit}>-?{_AMOUNT}){letter})?" for unit, letter in _ISO_UNITS.items()]
_ISO = re.compile(f"p(?=.){''.join(_ISO_PARTS[:4])}(?:t{''.join(_ISO_PARTS[4:])})?", re.ASCII)


def invalid_input(text: str, type: Type, sqlstate: str = "22007", hint: str | None = None) -> InvalidSql:
    return InvalidSql(f'invalid input syntax for type {type}: "{text[:60]}"', sqlstate=sqlstate, hint=hint)


def parse_time(text: str, type: Type, zone: tzinfo = UTC) -> date | datetime:
    """A `timestamptz` that names no zone is read in this one."""
    bare = text.strip(SPACES).lower()
    if bare in _MOVING:
        raise Refused(f"'{bare}' is not supported as a {type}", hint="Use now() or current_date.")
    if bare in ("infinity", "-infinity") or bare.endswith(" bc"):
        raise _beyond(text)
    bare = "1970-01-01 00:00+00" if bare == "epoch" else bare
    forms = _TIMES if len(bare) < _MAX_LENGTH else []
    match = next(filter(None, (form.fullmatch(bare) for form in forms)), None)
    if match is None or not (match["m"].isdigit() or match["m"] in _MONTHS):
        raise invalid_input(text, type, hint="Write it as '2024-12-31' or '2024-12-31 23:59:59'.")
    year = int(match["y"])
    if len(match["y"]) == 2:
        year += 2000 if year < 70 else 1900
    if year > 9999:
        raise _beyond(text)
    try:
        day = datetime(year, _MONTHS.get(match["m"]) or int(match["m"]), int(match["d"]))
        clock = _clock(match)
        offset = _offset(match, day + clock, type, zone)
        return day.date() if type.kind is Kind.DATE else day + clock - offset * type.zoned
    except ValueError:
        raise InvalidSql(f'date/time field value out of range: "{text[:60]}"', sqlstate="22008") from None
    except OverflowError:
        raise _beyond(text) from None


def parse_clock(text: str) -> datetime:
    """A time of day. As in PostgreSQL, a date before it and a zone after it are ignored."""
    bare = text.strip(SPACES).lower()
    forms = [*_TIMES, _CLOCK_ALONE] if len(bare) < _MAX_LENGTH else []
    match = next(
        filter(None, (form.fullmatch(f" {bare}" if form is _CLOCK_ALONE else bare) for form in forms)), None
    )
    if match is None or match["h"] is None:
        raise invalid_input(text, TIME, hint="Write it as '13:30' or '1:30:15 pm'.")
    try:
        _offset(match, CLOCK_DAY, TIME)
        return CLOCK_DAY + _clock(match)
    except ValueError:
        raise InvalidSql(f'date/time field value out of range: "{text[:60]}"', sqlstate="22008") from None


def _beyond(text: str) -> Refused:
    return Refused(f'"{text[:60]}" is outside the years 1 to 9999', sqlstate="22008")


def _clock(match: re.Match[str]) -> timedelta:
    hour, minute, second = int(match["h"] or 0), int(match["i"] or 0), float(match["s"] or 0)
    if minute > 59 or second >= 61 or (match["half"] and hour > 12):
        raise ValueError
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    clock = timedelta(hours=hour, minutes=minute, seconds=second)
    if clock > timedelta(days=1):
        raise ValueError
    return clock


def _offset(match: re.Match[str], local: datetime, type: Type, default: tzinfo = UTC) -> timedelta:
    if match["sign"]:
        hours, minutes, seconds = (int(match[part] or 0) for part in ("zh", "zm", "zs"))
        if hours > 15 or minutes > 59 or seconds > 59:
            raise InvalidSql(f'time zone displacement out of range: "{match[0]}"', sqlstate="22009")
        return timedelta(hours=hours, minutes=minutes, seconds=seconds) * int(match["sign"] + "1")
    try:
        zone = zones.zone(match["zone"]) if match["zone"] else None
        if isinstance(zone, int):
            return timedelta(seconds=zone)
        # Where clocks change, PostgreSQL takes the later instant.
        rules = ZoneInfo(zone) if zone else default
        return min(rules.utcoffset(local.replace(fold=fold)) or timedelta() for fold in (0, 1))
    except (BadNotation, ZoneInfoNotFoundError):
        raise invalid_input(match[0], type, "22023" if "/" in match["zone"] else "22007") from None


def parse_interval(text: str, bare_unit: str = "second") -> Interval:
    """
    >>> parse_interval("1.5 months 2:00 ago")
    Interval(months=-1, days=-15, microseconds=-7200000000)
    """
    bare = text.strip(SPACES).lower().removeprefix("@")
    parts = _interval_parts(bare.removesuffix("ago").rstrip(), bare_unit) if len(bare) < _MAX_LENGTH else []
    if not parts or len(dict(parts)) < len(parts):
        raise invalid_input(text, INTERVAL, hint="Write it as '3 days' or '1 year 2 months 03:00:00'.")
    months = days = microseconds = 0
    for unit, amount in parts:
        amount = -amount if bare.endswith("ago") else amount
        if unit in _IN_MONTHS:
            months += round(amount * _IN_MONTHS[unit])
        elif unit in CLOCK:
            microseconds += round(amount * CLOCK[unit])
        else:
            whole_months = int(amount) if unit == "month" else 0
            in_days = (amount - whole_months) * {"month": 30, "week": 7, "day": 1}[unit]
            months, days = months + whole_months, days + int(in_days)
            microseconds += round((in_days - int(in_days)) * DAY)
    if max(abs(months), abs(days)) >= 2**31 or abs(microseconds) >= 2**63:
        raise InvalidSql(f'interval field value out of range: "{text[:60]}"', sqlstate="22015")
    return Interval(months, days, microseconds)


def _interval_parts(text: str, bare_unit: str) -> list[tuple[str, Fraction]]:
    """Units and their amounts; none if the text is not an interval."""
    if iso := _ISO.fullmatch(text):
        return [(unit, Fraction(amount)) for unit, amount in iso.groupdict().items() if amount]
    parts: list[tuple[str, Fraction]] = []
    while text:
        if (match := _PART.match(text)) is None:
            return []
        text = text[match.end() :]
        if match["amount"]:
            implied = "day" if re.match(r"\s*[+-]?\d+:", text) else None if text else bare_unit
            unit = UNITS.get(match["unit"]) if match["unit"] else implied
            if unit is None or unit == "quarter":
                return []
            amounts = {unit: match["amount"]}
        elif (
            int(match["month"] or 0) > 11
            or int(match["minute"] or 0) > 59
            or float(match["second"] or 0) >= 61
        ):
            raise InvalidSql(f'interval field value out of range: "{match[0]}"', sqlstate="22015")
        else:
            named = ("hour", "minute", "second") if match["hour"] else ("year", "month")
            amounts = {unit: match[unit] or "0" for unit in named}
        parts += [(unit, Fraction(match["sign"] + amount)) for unit, amount in amounts.items()]
    return parts
