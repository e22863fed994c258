"""How finely an expression looks at a date or timestamp."""

from __future__ import annotations

from adapters.notation.formats import Field, tokens
from adapters.tree import Call, Expr, Literal
from adapters.types import Kind
from gateway.sql.time_zones import time_zone

_FINEST_FIRST = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")

_OF_UNIT = {unit: unit for unit in _FINEST_FIRST} | dict.fromkeys(("decade", "century", "millennium"), "year")
_OF_FIELD = _OF_UNIT | {"isoyear": "week", "dow": "day", "isodow": "day", "doy": "day"}
_OF_FIELD["second"] = ""  # it has a fraction

_FORMAT_FIELDS = {
    "second": "SSSSS SSSS SS",
    "minute": "MI",
    "hour": "HH24 HH12 HH AM PM A.M. P.M.",
    "day": "DAY DY DDD DD D IDDD ID WW W",
    "week": "IYYY IW",
    "month": "MONTH MON MM",
    "quarter": "Q",
    "year": "YYYY YYY YY Y CC",
}
_OF_FORMAT_FIELD = {name: unit for unit, names in _FORMAT_FIELDS.items() for name in names.split()}


def time_grain(expr: Expr) -> tuple[Expr, str] | None:
    """The time that the outermost call reads, and the coarsest unit to which it can first be truncated.

    >>> from adapters import build
    >>> from adapters.types import DATE, TEXT
    >>> time_grain(Call(TEXT, "to_char", (build.new_column(DATE), Literal(TEXT, "YYYY-MM"))))[1]
    'month'
    """
    match expr:
        case Call(op="date_trunc", args=(Literal(value=str(name)), operand)):
            unit = _OF_UNIT.get(name, "")
        case Call(op="extract", args=(Literal(value=str(name)), operand)):
            unit = _OF_FIELD.get(name, "")
        case Call(op="to_char", args=(operand, Literal(value=str(format)))):
            unit = _of_format(format)
        case Call(op="cast", args=(operand,)) if expr.type.kind is Kind.DATE:
            unit = "day"
        case Call(op="sub", args=(operand, Call(op="sub", args=(reading, Call(op="date_trunc") as start)))):
            unit = _of_own_offset(operand, reading, start)
        case _:
            return None
    if operand.type.kind is Kind.DATE and unit in ("", "second", "minute", "hour"):
        unit = "day"
    return (operand, unit) if unit and operand.type.is_time else None


def _of_own_offset(time: Expr, reading: Expr, start: Call) -> str:
    """For the form of `truncated_within_day`."""
    match reading, start.args[0]:
        case Call(op="to_zone", args=(moment, Literal(value=str(key)))), Literal(
            value="hour" | "minute" as unit
        ):
            is_own = time == moment or getattr(moment, "args", ())[:1] == (time,)
            if start.args[1] == reading and is_own and not time.type.zoned and not moment.type.zoned:
                return str(unit) if time_zone(key).keeps_hours else "minute"
    return ""


def _of_format(format: str) -> str:
    names = {token.name.upper() for token in tokens(format) if isinstance(token, Field)}
    units = {_OF_FORMAT_FIELD.get(name, "") for name in names - {"TZ", "OF"}}
    if "" in units:
        return ""
    finest = min(units, key=_FINEST_FIRST.index, default="year")
    return "day" if finest == "week" and len(units) > 1 else finest  # weeks straddle months and years
