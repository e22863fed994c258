"""The fields of `to_char` in Spark."""

from __future__ import annotations

from adapters.notation.formats import FRACTIONS, MONTHS, Field

_SECONDS = "hour({0}) * 3600 + minute({0}) * 60 + second({0})"
_HOUR = "(hour({0}) + 11) % 12 + 1"
_NUMBERS = {
    "YYYY": ("year({0})", 4), "YYY": ("year({0}) % 1000", 3), "YY": ("year({0}) % 100", 2),
    "Y": ("year({0}) % 10", 1), "IYYY": ("extract(YEAROFWEEK FROM {0})", 4), "IW": ("weekofyear({0})", 2),
    "ID": ("weekday({0}) + 1", 1), "IDDD": ("weekofyear({0}) * 7 + weekday({0}) - 6", 3),
    "MM": ("month({0})", 2), "DDD": ("dayofyear({0})", 3), "DD": ("day({0})", 2), "D": ("dayofweek({0})", 1),
    "HH24": ("hour({0})", 2), "HH12": (_HOUR, 2), "HH": (_HOUR, 2), "MI": ("minute({0})", 2),
    "SS": ("second({0})", 2), "SSSS": (_SECONDS, 0), "SSSSS": (_SECONDS, 0), "Q": ("quarter({0})", 1),
    "WW": ("(dayofyear({0}) + 6) div 7", 2), "W": ("(day({0}) + 6) div 7", 1),
    "CC": ("(year({0}) + 99) div 100", 2),
}  # fmt: skip
_MONTHS = "month", MONTHS
_DAYS = "dayofweek", "Sunday Monday Tuesday Wednesday Thursday Friday Saturday"
_NAMES = {"MONTH": (*_MONTHS, 9), "MON": (*_MONTHS, 3), "DAY": (*_DAYS, 9), "DY": (*_DAYS, 3)}


def written(field: Field, time: str, zoned: bool) -> str:
    name = field.name

    def cased(word: str) -> str:
        return "'" + (word.upper() if name.isupper() else word.lower() if name.islower() else word) + "'"

    if name in _NUMBERS:
        number, width = _NUMBERS[name]
        return f"format_string('%0{max(width * field.padded, 1)}d', {number.replace('{0}', time)})"
    if name in FRACTIONS:
        return f"left(format_string('%06d', pmod(unix_micros({time}), 1000000)), {FRACTIONS[name]})"
    if name.upper() in _NAMES:
        place, words, width = _NAMES[name.upper()]
        fitted = (word[:width].ljust(width * field.padded) for word in words.split())
        return f"elt({place}({time}), {', '.join(map(cased, fitted))})"
    if name.upper() in ("TZ", "OF"):
        return cased(("+00" if field.padded else "+0") if name == "OF" else "UTC" * zoned)
    return f"if(hour({time}) < 12, {cased('A' + name[1:])}, {cased('P' + name[1:])})"
