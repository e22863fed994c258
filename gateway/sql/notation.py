"""Checking the arguments that must be constants, so that a fault in one never waits for a row to show it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from adapters.limits import MAX_PADDING
from adapters.notation import BadNotation, formats, numbers, patterns, units, zones
from adapters.tree import Call, Literal
from adapters.types import TEXT
from gateway.errors import InvalidSql, Refused, TooLarge

_PATTERN = {1: "a pattern", 2: "an escape character"}
CONSTANT_ARGUMENTS: dict[str, dict[int, str]] = {
    **dict.fromkeys(("like", "ilike", "similar"), _PATTERN),
    "regex": {1: "a pattern", 2: "a pattern's flags"},
    "regex_extract": {1: "a pattern"},
    "regex_replace": {1: "a pattern", 2: "a replacement", 3: "a pattern's flags"},
    **{op: {0: "a unit"} for op in ("date_trunc", "extract")},
    **{op: {1: "a format"} for op in ("to_char", "parse_time", "format_number")},
    **{op: {1: "a time zone"} for op in ("to_zone", "from_zone")},
    **{op: {1: "a padded length"} for op in ("lpad", "rpad")},
    **{op: {1: "a number of digits"} for op in ("round", "trunc")},
}


def _padding(length: int) -> None:
    if length > MAX_PADDING:
        raise BadNotation(f"text can be padded to at most {MAX_PADDING:,} characters", "54000")


_CHECKS: dict[str, Callable[..., object]] = {
    "like": patterns.like_parts, "ilike": patterns.like_parts, "similar": patterns.similar_regex,
    "regex": patterns.regex, "regex_extract": patterns.extracting_regex,
    "regex_replace": patterns.replacing_regex, "to_char": formats.tokens,
    "parse_time": formats.reading_tokens, "format_number": numbers.number_format,
    "to_zone": zones.zone, "from_zone": zones.zone, "lpad": _padding, "rpad": _padding,
}  # fmt: skip
_UNITS = {"date_trunc": units.truncation_unit, "extract": units.extraction_field}


def checked(call: Call) -> Call:
    """Check a call's constant arguments, once all are literals, and give its unit one spelling."""
    if call.op == "without_day":
        hint = "Add the year, or take its time alone: cast it to time, or extract the hour."
        raise Refused(
            "a timestamp that is read without a year lies in 1 BC, which is not supported", hint=hint
        )
    if call.op not in _CHECKS and call.op not in _UNITS:
        return call
    args = [call.args[place] for place in CONSTANT_ARGUMENTS[call.op]]
    values = [arg.value for arg in args if isinstance(arg, Literal) and arg.value is not None]
    if len(values) < len(args):
        return call
    try:
        if call.op in _CHECKS:
            _CHECKS[call.op](*values)
            return call
        unit = _UNITS[call.op](str(values[0]), call.args[1].type)
        return call if unit == values[0] else replace(call, args=(Literal(TEXT, unit), call.args[1]))
    except BadNotation as error:
        kind = {"0A000": Refused, "54000": TooLarge}.get(error.sqlstate, InvalidSql)
        raise kind(str(error), sqlstate=error.sqlstate, hint=error.hint) from None
