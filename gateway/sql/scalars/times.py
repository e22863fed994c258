"""Functions of dates, timestamps and intervals. `gateway.sql.zones` later puts them in the session's zone."""

from __future__ import annotations

from sqlglot import exp

from adapters import build, types
from adapters.notation import zones
from adapters.notation.numbers import number_format
from adapters.notation.units import UNITS
from adapters.tree import Call, Expr, Literal, Parameter
from adapters.types import (
    BIGINT,
    DATE,
    DOUBLE,
    INTERVAL,
    TEXT,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    Interval,
    Kind,
    Type,
)
from gateway.errors import Refused
from gateway.sql.coerce import adopt, converted, is_implicit
from gateway.sql.parse import check_args
from gateway.sql.scalars import clock, maths, spans
from gateway.sql.scalars.casts import cast
from gateway.sql.scalars.rules import (
    Binder,
    Form,
    Function,
    applied,
    call,
    either,
    fitting,
    operands,
    plain,
    reused,
)
from gateway.sql.time_literals import parse_interval
from gateway.sql.time_zones import time_zone
from gateway.sql.zones.clocks import relabelled, truncated_within_day

_NOW = Call(TIMESTAMPTZ, "now", ())
_ANY_FIELD = types.decimal(24, 6)
_FIELD_TYPES = {
    "second": types.decimal(8, 6), "millisecond": types.decimal(8, 3), "microsecond": types.decimal(8, 0),
    "timezone": types.decimal(5, 0),
}  # fmt: skip
_MICROSECONDS = {"hour": 3_600_000_000, "minute": 60_000_000, "second": 1}


def _timestamp_type(*args: Expr) -> Type:
    """The common type of these times. As in PostgreSQL, dates alone become timestamps with a zone."""
    found = {arg.type for arg in args}
    return TIMESTAMP if TIMESTAMP in found and TIMESTAMPTZ not in found else TIMESTAMPTZ


def _date_trunc(args: list[Expr], scope: Binder) -> Expr | None:
    if len(args) == 2 and args[1].type in (INTERVAL, TIME) and is_implicit(args[0].type, TEXT):
        return spans.truncated(adopt(args[0], TEXT, scope), cast(args[1], INTERVAL, scope))
    if len(args) == 3 and (found := fitting(args, [TEXT, TIMESTAMPTZ, TEXT], scope)):
        unit, time, zone = found
        if not isinstance(zone, Literal | Parameter):  # it stands twice in the result
            raise Refused("the time zone of date_trunc must be a literal or a parameter")
        if clock.is_clock_unit(unit) and isinstance(zone, Literal) and isinstance(zone.value, str):
            call(TIMESTAMP, "to_zone", time, zone)  # words an unknown zone
            if isinstance(place := zones.zone(zone.value), str):
                name = UNITS[str(getattr(unit, "value", "")).lower()]
                return truncated_within_day(name, reused(time), time_zone(place))
        local = call(TIMESTAMP, "date_trunc", unit, call(TIMESTAMP, "to_zone", time, zone))
        return call(TIMESTAMPTZ, "from_zone", local, zone)
    return plain("date_trunc", _timestamp_type(*args), TEXT, _timestamp_type(*args))(args, scope)


def _field_type(field: Expr, source: Type) -> Type:
    if not isinstance(field, Literal):
        return _ANY_FIELD
    name = str(field.value).lower()
    if name == "epoch":
        return {Kind.DATE: types.decimal(12, 0), Kind.TIMESTAMP: types.decimal(18, 6)}.get(
            source.kind, _ANY_FIELD
        )
    return _FIELD_TYPES.get(UNITS.get(name, name), types.decimal(10 if source == INTERVAL else 4, 0))


def _extract(args: list[Expr], scope: Binder) -> Expr | None:
    if len(args) != 2 or not is_implicit(args[0].type, TEXT):
        return None
    field, time = adopt(args[0], TEXT, scope), args[1]
    if not (time.type.is_time or time.type == INTERVAL):
        return None
    if clock.is_clock_unit(field):
        time = clock.as_timestamp(time) if time.type == TIME else clock.without_day(time)
    elif time.type == TIME:
        if str(getattr(field, "value", "")).lower() != "epoch":
            raise Refused("a time has only the fields hour, minute, second, their fractions, and epoch")
        time = converted(time, TIMESTAMP)
    return call(_field_type(field, time.type), "extract", field, time)


def _date_part(args: list[Expr], scope: Binder) -> Expr | None:
    found = _extract([converted(arg, TIMESTAMP) if arg.type == DATE else arg for arg in args], scope)
    return None if found is None else build.cast(found, DOUBLE)


def _extract_form(node: exp.Extract, scope: Binder) -> Expr:
    return applied("extract", _extract, [Literal(TEXT, node.this.name), scope.bind(node.expression)], scope)


def _to_char(args: list[Expr], scope: Binder) -> Expr | None:
    if len(args) != 2 or (formats := fitting(args[1:], [TEXT], scope)) is None:
        return None
    value, format = args[0], formats[0]
    if value.type.is_number:
        return _number_to_char(value, format, scope)
    if value.type.is_time and clock.is_clock_format(format):
        args = [clock.as_timestamp(value) if value.type == TIME else clock.without_day(value), format]
    elif value.type in (INTERVAL, TIME):
        hint = "Use extract, or a time with a literal format such as 'HH24:MI'."
        raise Refused(f"to_char of {value.type} is not supported in this form", hint=hint)
    return plain("to_char", TEXT, _timestamp_type(*args), TEXT)(args, scope)


def _number_to_char(number: Expr, format: Expr, scope: Binder) -> Expr:
    found = call(TEXT, "format_number", number, format)
    if number.type.kind is not Kind.NUMERIC:
        return found
    if not isinstance(format, Literal):
        raise Refused("the format of a numeric must be a literal", hint="Or cast the number to float8.")
    places = len(number_format(format.value).decimals) if isinstance(format.value, str) else 0
    rounded = applied("round", maths.FUNCTIONS["round"], [number, build.integer(places)], scope)
    return call(TEXT, "format_number", rounded, format)


_PARSE_TIME = plain("parse_time", TIMESTAMPTZ, TEXT, TEXT)


def _to_timestamp(args: list[Expr], scope: Binder) -> Expr | None:
    match fitting(args, [TEXT, TEXT], scope):
        case [text, Literal() as format] if clock.is_clock_format(format):
            return clock.read_without_day(text, format)
    return _PARSE_TIME(args, scope)


def _make_time(args: list[Expr], scope: Binder) -> Expr | None:
    day = map(build.integer, types.CLOCK_DAY.timetuple()[:3])
    found = _MAKE_TIMESTAMP([*day, *args], scope)
    return found and build.cast(found, TIME)


def _make_timestamptz(args: list[Expr], scope: Binder) -> Expr | None:
    found = _MAKE_TIMESTAMP(args[:6], scope)
    return found and (_timezone([*args[6:], found], scope) if args[6:] else cast(found, TIMESTAMPTZ, scope))


_MAKE_TIMESTAMP = plain("make_timestamp", TIMESTAMP, *[BIGINT] * 5, DOUBLE)


def _to_date(args: list[Expr], scope: Binder) -> Expr | None:
    found = _PARSE_TIME(args, scope)
    return None if found is None else build.cast(found, DATE)


def _age(args: list[Expr], scope: Binder) -> Expr | None:
    type = _timestamp_type(*args)
    today = [build.cast(_NOW, DATE)] if len(args) == 1 else []
    return plain("age", INTERVAL, type, type)([*today, *args], scope)


def _date_bin(args: list[Expr], scope: Binder) -> Expr | None:
    type = _timestamp_type(*args)
    return plain("date_bin", type, INTERVAL, type, type)(args, scope)


def _timezone(args: list[Expr], scope: Binder) -> Expr | None:
    if len(args) != 2 or (times := fitting(args[1:], [_timestamp_type(args[1])], scope)) is None:
        return None
    zone, (time,) = adopt(args[0], TEXT, scope), times
    result = TIMESTAMP if time.type.zoned else TIMESTAMPTZ
    if zone.type == INTERVAL:
        return relabelled(build.apply("add" if time.type.zoned else "sub", time, zone), result)
    return (
        call(result, "to_zone" if time.type.zoned else "from_zone", time, zone) if zone.type == TEXT else None
    )


def _interval(node: exp.Interval, _: Binder) -> Expr:
    """`INTERVAL '90' DAY`: the field names a bare number's unit, and drops all that is finer."""
    unit = node.text("unit").lower() or "second"
    value = parse_interval(node.this.this, unit)
    months = int(value.months / 12) * 12 if unit == "year" else value.months
    step = _MICROSECONDS.get(unit)
    clock = abs(value.microseconds) // step * step * (-1 if value.microseconds < 0 else 1) if step else 0
    return Literal(INTERVAL, Interval(months, 0 if unit in ("year", "month") else value.days, clock))


def _clock(type: Type) -> Form:
    def rule(node: exp.Expr, scope: Binder) -> Expr:
        check_args(node)
        return cast(_NOW, type, scope)

    return rule


FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("now", "transaction_timestamp", "statement_timestamp"), plain("now", TIMESTAMPTZ)),
    "date": lambda args, scope: cast(args[0], DATE, scope) if len(args) == 1 else None,
    "date_trunc": _date_trunc,
    "date_part": _date_part,
    "date_bin": _date_bin,
    "age": _age,
    "timezone": _timezone,
    "to_char": _to_char,
    "to_date": _to_date,
    "to_timestamp": either(_to_timestamp, plain("from_epoch", TIMESTAMPTZ, DOUBLE)),
    "make_date": plain("make_date", DATE, *[BIGINT] * 3),
    "make_time": _make_time,
    "make_timestamp": _MAKE_TIMESTAMP,
    "make_timestamptz": _make_timestamptz,
    "make_interval": plain("make_interval", INTERVAL, *[BIGINT] * 6, DOUBLE, defaults=[build.integer(0)] * 7),
}
FORMS: dict[type[exp.Expr], Form] = {
    exp.Interval: _interval,
    exp.Extract: _extract_form,
    exp.AtTimeZone: lambda node, scope: applied(
        "timezone", _timezone, operands(node, scope, "zone", "this"), scope
    ),
    exp.CurrentDate: _clock(DATE),
    exp.CurrentTimestamp: _clock(TIMESTAMPTZ),
    exp.Localtime: _clock(TIME),
    exp.Localtimestamp: _clock(TIMESTAMP),
}
