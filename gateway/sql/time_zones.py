"""Time zones as a session names them, and their clocks. Every `datetime` here is naive."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, cached_property, lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from adapters.notation import BadNotation, zones
from adapters.tree import Call, Expr, Literal
from gateway.errors import InvalidSql, Refused
from gateway.sql.time_literals import parse_interval

DAY = timedelta(days=1)
_MINUTE = timedelta(minutes=1)
_EARLIEST, _LATEST = datetime(1, 1, 4), datetime(9999, 12, 28)  # no clock changes beyond these
_MODERN, _FORESEEN = datetime(1980, 1, 1), datetime(2060, 1, 1)  # later years repeat the rules of that one
_DATE_LINE = (datetime(1993, 8, 21), datetime(1994, 12, 31), datetime(2011, 12, 30))  # skipped in the Pacific

_UTC_NAMES = ("UTC", "UCT", "GMT", "GMT0", "GMT+0", "GMT-0", "Greenwich", "Universal", "Zulu")
_OF_UTC = {name.lower(): name for bare in _UTC_NAMES for name in (bare, f"Etc/{bare}")} | {"z": "UTC"}
# The database's names without a region. Engines lack some, and take others for abbreviations.
_LINKS = {
    "CET": "Europe/Brussels", "CST6CDT": "America/Chicago", "Cuba": "America/Havana", "EET": "Europe/Athens",
    "Egypt": "Africa/Cairo", "Eire": "Europe/Dublin", "EST": "America/Panama", "EST5EDT": "America/New_York",
    "GB": "Europe/London", "GB-Eire": "Europe/London", "Hongkong": "Asia/Hong_Kong",
    "HST": "Pacific/Honolulu", "Iceland": "Atlantic/Reykjavik", "Iran": "Asia/Tehran",
    "Israel": "Asia/Jerusalem", "Jamaica": "America/Jamaica", "Japan": "Asia/Tokyo",
    "Kwajalein": "Pacific/Kwajalein", "Libya": "Africa/Tripoli", "MET": "Europe/Brussels",
    "MST": "America/Phoenix", "MST7MDT": "America/Denver", "Navajo": "America/Denver",
    "NZ": "Pacific/Auckland", "NZ-CHAT": "Pacific/Chatham", "Poland": "Europe/Warsaw",
    "Portugal": "Europe/Lisbon", "PRC": "Asia/Shanghai", "PST8PDT": "America/Los_Angeles",
    "ROC": "Asia/Taipei", "ROK": "Asia/Seoul", "Singapore": "Asia/Singapore", "Turkey": "Europe/Istanbul",
    "W-SU": "Europe/Moscow", "WET": "Europe/Lisbon",
}  # fmt: skip
_LINK_NAMED = {name.lower(): name for name in _LINKS}
_HOURS = re.compile(r"\s*[+-]?(?:[0-9]{1,9}\.?[0-9]*|\.[0-9]+)")
_INTERVAL = re.compile(r"(?i)interval\s*'([^']*)'")
_POSIX = re.compile(
    r"(?:<(?P<quoted>[^<>]*)>|(?P<bare>[A-Z]*))(?P<sign>[+-]?)"
    r"(?P<h>[0-9]{1,3})(?::(?P<m>[0-5]?[0-9])(?::(?P<s>[0-5]?[0-9]))?)?(?P<summer>[A-Z<][-+A-Z0-9<>:,./]*)?"
)
_HINT = "Use a place, such as 'Europe/Paris', or whole minutes within 16 hours of UTC."


class UnsupportedZone(Refused):
    """PostgreSQL would take this zone, but not every engine can."""


@dataclass(frozen=True)
class TimeZone:
    """Zones are equal if engines know them by one name."""

    key: str  # as AT TIME ZONE takes it
    name: str = field(compare=False)  # as SHOW gives it
    rules: tzinfo = field(compare=False)

    def offset(self, moment: datetime) -> timedelta:
        """How far the clock is ahead of UTC at that moment."""
        return offset_at(moment, self.rules)

    def abbreviation(self, moment: datetime) -> str:
        return _aware(moment, self.rules).tzname() or ""

    def local(self, moment: datetime) -> datetime:
        return moment + self.offset(moment)

    def moment(self, local: datetime) -> datetime:
        """When the clock shows that time. Where it changes, PostgreSQL takes the later of two candidates."""
        return local - min(self._offsets(local))

    def is_plain(self, local: datetime) -> bool:
        """Whether the clock shows that time exactly once."""
        return len(self._offsets(local)) == 1

    def offsets_near(self, time: datetime) -> set[timedelta]:
        return {self.offset(_within(time) + days * DAY) for days in (-1, 0, 1)}

    @cached_property
    def changes(self) -> tuple[datetime, ...]:
        """The first moment of each offset that it has had since 1980."""
        return (_MODERN, *self._changes())

    @cached_property
    def keeps_days(self) -> bool:
        """Whether it has every date."""
        return all(self.local(self.moment(day)).date() == day.date() for day in _DATE_LINE)

    @cached_property
    def keeps_midnights(self) -> bool:
        """Whether, since 1980, it has shown every midnight once, and never jumped to one."""
        for change in self.changes[1:]:
            before, after = self.local(change - _MINUTE) + _MINUTE, self.local(change)
            if before < after and (before - _MINUTE).date() != after.date():
                return False
            if after < before and (after - _MINUTE).date() != (before - _MINUTE).date():
                return False
        return True

    @cached_property
    def keeps_hours(self) -> bool:
        """Whether, since 1980, it has changed only by whole hours."""
        return len({self.offset(it) % (60 * _MINUTE) for it in self.changes}) == 1

    def _changes(self) -> Iterator[datetime]:
        for week in range((_FORESEEN - _MODERN).days // 6):
            low = _MODERN + 6 * week * DAY
            high, before = low + 6 * DAY, self.offset(low)
            if self.offset(high) != before:
                while high - low > _MINUTE:
                    middle = low + (high - low) // _MINUTE // 2 * _MINUTE
                    low, high = (middle, high) if self.offset(middle) == before else (low, middle)
                yield high

    def _offsets(self, local: datetime) -> set[timedelta]:
        return {self.rules.utcoffset(local.replace(fold=fold)) or timedelta() for fold in (0, 1)}


def offset_at(moment: datetime, rules: tzinfo) -> timedelta:
    return timedelta() if rules is UTC else _aware(moment, rules).utcoffset() or timedelta()


def _aware(moment: datetime, rules: tzinfo) -> datetime:
    return _within(moment).replace(tzinfo=UTC).astimezone(rules)


def _within(time: datetime) -> datetime:
    return min(max(time, _EARLIEST), _LATEST)


UTC_ZONE = TimeZone("UTC", "UTC", UTC)


@lru_cache(maxsize=1024)
def time_zone(text: str) -> TimeZone:
    """The zone that a value of the variable TimeZone stands for. A zone's `name` gives it again.

    >>> [time_zone(it).name for it in ("europe/paris", "-7", "utc+3")]
    ['Europe/Paris', '<-07>+07', 'UTC+3']
    """
    lower = text.lower()
    if lower in _OF_UTC:
        return TimeZone("UTC", _OF_UTC[lower], UTC)
    if _HOURS.fullmatch(text):
        return at_offset(round(float(text) * 3600))
    if interval := _INTERVAL.fullmatch(text):
        span = parse_interval(interval[1])
        if not (span.months or span.days):
            return at_offset(int(span.microseconds / 10**6))
    if lower in _LINK_NAMED:
        return TimeZone(key := _LINKS[_LINK_NAMED[lower]], _LINK_NAMED[lower], _place(key).rules)
    if posix := _POSIX.fullmatch(name := text.upper()):
        if posix["summer"]:
            raise UnsupportedZone(
                f'a time zone with rules of its own is not supported: "{name[:60]}"', hint=_HINT
            )
        west = int(posix["h"]) * 3600 + int(posix["m"] or 0) * 60 + int(posix["s"] or 0)
        return _fixed(west if posix["sign"] == "-" else -west, name, posix["quoted"] or posix["bare"] or "")
    try:
        if "/" in text and isinstance(place := zones.zone(text), str):
            return _place(place)
    except (BadNotation, ZoneInfoNotFoundError):
        pass
    raise InvalidSql(f'invalid value for parameter "TimeZone": "{text[:60]}"', hint=_HINT, sqlstate="22023")


@cache
def _place(key: str) -> TimeZone:
    return TimeZone(key, key, ZoneInfo(key))


def session_zone_of(expr: Expr) -> TimeZone | None:
    """The zone of a conversion that `gateway.sql.zones` wrote. Unlike AT TIME ZONE, it keeps the type."""
    match expr:
        case Call(op="to_zone" | "from_zone" | "stored_moment", args=(time, Literal(value=str(key)), *_)):
            return time_zone(key) if time.type.zoned and expr.type.zoned else None
    return None


def at_offset(east: int) -> TimeZone:
    """The zone that is so many seconds ahead of UTC. Its name is POSIX's, which counts to the west."""
    ahead = offset_text(timedelta(seconds=east))
    return _fixed(east, f"<{ahead}>{'+' if east < 0 else '-'}{ahead[1:]}", ahead)


def _fixed(east: int, name: str, abbreviation: str) -> TimeZone:
    if east % 60 or abs(east) >= 16 * 3600:
        raise UnsupportedZone(f'the time zone "{name[:60]}" is not supported', hint=_HINT)
    key = f"UTC{offset_text(timedelta(seconds=-east))}" if east else "UTC"
    return TimeZone(key, name, timezone(timedelta(seconds=east), abbreviation))


def offset_text(offset: timedelta) -> str:
    """
    >>> [offset_text(timedelta(minutes=n)) for n in (0, 330, -9.35)]
    ['+00', '+05:30', '-00:09:21']
    """
    seconds = int(abs(offset).total_seconds())
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return ("-" if offset < timedelta() else "+") + text.removesuffix(":00").removesuffix(":00")
