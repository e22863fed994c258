"""Each operation that depends on the session's zone, as operations that do not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime
from itertools import groupby

from adapters import build
from adapters.notation.formats import Field, tokens
from adapters.notation.units import CLOCK
from adapters.tree import Call, Case, Expr, Literal
from adapters.types import BIGINT, DATE, INTERVAL, TEXT, TIMESTAMP, Interval, Value, decimal
from gateway.errors import Refused
from gateway.sql.convert import convert
from gateway.sql.literals import parse_literal
from gateway.sql.notation import checked
from gateway.sql.scalars.rules import is_constant, reused
from gateway.sql.time_zones import TimeZone
from gateway.sql.zones.clocks import (
    is_by_day,
    is_midnight,
    moved,
    offset_written,
    reading_of,
    seconds_ahead,
    to_moment,
    to_reading,
    truncated_within_day,
)

_NAMES_ITS_ZONE = r":[0-9.]+ *([ap]m *)?([-+b-oq-z]|[ap][^m])| [-+][0-9]+ *$|^ *epoch"
_CONSTANT_PLACE = {"date_trunc": 0, "extract": 0, "to_char": 1}


def rewritten(call: Call, zone: TimeZone, folded: Callable[[Expr], Expr]) -> Expr:
    """The call's meaning in the zone. Its operands are rewritten already; `folded` computes a constant."""
    if call.op == "cast":
        return _cast(call, zone)
    if call.op == "parse_time":
        return to_moment(call, zone)
    if not any(arg.type.zoned for arg in call.args):
        return call
    if call.op == "age":
        return replace(call, args=tuple(to_reading(arg, zone) for arg in call.args))
    if call.op in ("add", "sub") and call.type.zoned:
        span = call.args[1]
        return _shifted(call.op, call.args[0], folded(span) if is_constant(span) else span, zone)
    if call.op not in _CONSTANT_PLACE:
        return call
    place = _CONSTANT_PLACE[call.op]
    word, moment = folded(call.args[place]), call.args[1 - place]
    try:
        call = checked(replace(call, args=(moment, word) if place else (word, moment)))
    except Refused:
        return call  # folding raises this again, unless the call stands in an arm that is never taken
    match call.op, call.args[place]:
        case "date_trunc", Literal(value=str(unit)) if unit in CLOCK:
            return truncated_within_day(unit, reused(moment), zone)
        case "date_trunc", Literal(value=str()) as named:
            return to_moment(replace(call, args=(named, to_reading(moment, zone, by_day=True))), zone)
        case "extract", Literal(value=str(field)):
            return _extracted(call, field, zone)
        case "to_char", Literal(value=str(format)):
            return _formatted(call, format, zone)
    return call


def _cast(call: Call, zone: TimeZone) -> Expr:
    (operand,), target = call.args, call.type
    source = operand.type
    if target.element and source.element and target.element.zoned != source.element.zoned:
        if isinstance(operand, Call) and operand.op == "array":
            items = (_cast(Call(target.element, "cast", (item,)), zone) for item in operand.args)
            return Call(target, "array", tuple(items))
        if not isinstance(operand, Literal):
            raise Refused("this array cannot be cast outside UTC", hint="Cast its items.")
    if isinstance(operand, Literal) and (target.element or target).is_time:
        try:
            return Literal(target, _converted(operand.value, call, zone))
        except (Refused, OverflowError):
            pass  # folding words it
    if target.zoned and source.is_time:
        return to_moment(call, zone)
    if target.zoned:
        has_zone = build.holds("regex", reused(operand), build.text(_NAMES_ITS_ZONE), build.text("i"))
        return build.when(has_zone, call, to_moment(call, zone))
    if not source.zoned:
        return call
    if target == TEXT:
        clock = build.cast(build.cast(to_reading(reused(operand), zone), TIMESTAMP), TEXT)
        return Call(TEXT, "concat", (clock, offset_written(operand, zone, with_seconds=True)))
    match operand:
        case Call(op="from_zone", args=(Call(op="parse_time") as reading, _)) if target == DATE:
            return build.cast(reading, DATE)  # `to_date`
        case Call(op="nullif", args=(Call(op="from_zone", args=(Call(op="cast", args=(first,)), _)), _)):
            if first.type == target:  # it became a moment only to be compared
                return build.when(build.present(operand), first)
    return build.cast(to_reading(operand, zone, by_day=target == DATE), target)


def _converted(value: Value, cast: Call, zone: TimeZone) -> Value:
    source, target = (type.element or type for type in (cast.args[0].type, cast.type))
    if isinstance(value, tuple):
        return tuple(_converted(item, cast, zone) for item in value)
    if isinstance(value, str):
        return parse_literal(value, cast.type if cast.args[0].type.element is None else target, zone.rules)
    if isinstance(value, datetime) and source.zoned:
        value = zone.local(value)
    value = convert(value, source, target) if isinstance(value, date) else value
    return zone.moment(value) if isinstance(value, datetime) and target.zoned else value


def _extracted(call: Call, field: str, zone: TimeZone) -> Expr:
    unit, moment = call.args
    if field == "epoch":
        return call
    if not field.startswith("timezone"):
        return replace(call, args=(unit, to_reading(moment, zone, by_day=is_by_day(call))))
    value = seconds_ahead(reused(moment), zone)
    if field != "timezone":
        value = build.apply("div", value, build.integer(3600 if field == "timezone_hour" else 60))
    if field == "timezone_minute":
        value = build.apply("mod", value, build.integer(60))
    return build.cast(value, call.type)


def _formatted(call: Call, format: str, zone: TimeZone) -> Expr:
    def names_zone(token: Field | str) -> bool:
        return isinstance(token, Field) and token.name.upper() in ("TZ", "OF")

    moment, found = call.args[0], tokens(format)
    if not any(map(names_zone, found)):
        return replace(call, args=(to_reading(moment, zone, by_day=is_by_day(call)), call.args[1]))
    parts: list[Expr] = []
    for of_zone, run in groupby(found, names_zone):
        if of_zone:
            parts += [_zone_written(it, reused(moment), zone) for it in run if isinstance(it, Field)]
        else:
            text = build.text("".join(map(_spelled, run)))
            parts.append(Call(TEXT, "to_char", (to_reading(moment, zone), text)))
    return Call(TEXT, "concat", tuple(parts)) if len(parts) > 1 else parts[0]


def _spelled(token: Field | str) -> str:
    if isinstance(token, Field):
        return "FM" * (not token.padded) + token.name
    is_plain = not any(it.isalpha() or it in '"\\' for it in token)
    return token if is_plain else '"' + token.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _zone_written(field: Field, moment: Expr, zone: TimeZone) -> Expr:
    if field.name == "OF":
        text = offset_written(moment, zone, with_seconds=False)
        if field.padded:
            return text
        return Call(TEXT, "regex_replace", (text, *map(build.text, ("^([-+])0", r"\1", ""))))
    names = {(zone.offset(it), zone.abbreviation(it)) for it in zone.changes}
    if len(dict(names)) < len(names):
        raise Refused(f"the field TZ is not supported in the time zone {zone.name}", hint="Use OF.")
    ahead = seconds_ahead(moment, zone)
    arms = (
        (
            build.holds("eq", ahead, build.integer(int(offset.total_seconds()))),
            build.text(name if field.name == "TZ" else name.lower()),
        )
        for offset, name in sorted(names)
    )
    return Case(TEXT, tuple(arms), build.null(TEXT))


def _shifted(op: str, moment: Expr, span: Expr, zone: TimeZone) -> Expr:
    """PostgreSQL moves the clock by the months, then by the days, and then adds the rest as elapsed time."""

    def stepped(moment: Expr, step: Expr) -> Expr:
        found = reading_of(moment)
        is_whole_day = bool(found and is_midnight(found[0])) and zone.keeps_midnights
        return to_moment(build.apply(op, to_reading(moment, zone, by_day=is_whole_day), step), zone)

    if isinstance(span, Literal):
        if not isinstance(value := span.value, Interval):
            return build.apply(op, moment, span)
        for step in (Interval(months=value.months), Interval(days=value.days)):
            moment = moment if step == Interval() else stepped(moment, Literal(INTERVAL, step))
        return moved(op, moment, value.microseconds)

    def field(name: str) -> Expr:
        return build.cast(Call(decimal(10, 0), "extract", (build.text(name), reused(span))), BIGINT)

    zero, rest = build.integer(0), span
    for wholes in ((field("year"), field("month"), zero, zero), (zero, zero, zero, field("day"))):
        part = Call(INTERVAL, "make_interval", (*wholes, zero, zero, build.double(0)))
        is_none = build.holds("eq", part, Literal(INTERVAL, Interval()))
        moment, rest = (
            build.when(is_none, reused(moment), stepped(moment, part)),
            build.apply("sub", rest, part),
        )
    return build.apply(op, moment, rest)
