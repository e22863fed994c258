"""Dates, timestamps and intervals. A result outside the years 1 to 9999 is NULL."""

from __future__ import annotations

from adapters.duckdb.scalars.base import Rule, attempt, constant, fitted, let, only, quoted
from adapters.notation import units, zones
from adapters.tree import Call
from adapters.types import TIMESTAMP, Kind, Type

_DAY = 86_400_000_000
_PERIODS = {"century": 100, "millennium": 1000}


def in_range(value: str, type: Type = TIMESTAMP) -> str:
    if type.kind is Kind.DATE:
        return only(value, "{0} BETWEEN DATE '0001-01-01' AND DATE '9999-12-31'")
    return only(value, "{0} BETWEEN TIMESTAMP '0001-01-01' AND TIMESTAMP '9999-12-31 23:59:59.999999'")


def _sum(symbol: str) -> Rule:
    def rule(call: Call, left: str, right: str) -> str:
        if call.type.kind is Kind.INTEGER:
            return fitted(f"({left} - {right})", call.type)
        if call.type.kind is Kind.DATE:
            right = f"TRY_CAST({right} AS INTEGER)"
        result = attempt(lambda x, y: f"{x} {symbol} {y}", left, right)
        return in_range(result, call.type) if call.type.is_time else result

    return rule


def _scaled(call: Call, interval: str, factor: str) -> str:
    if call.op == "div":
        factor = f"(1 // {only(factor, '{0} <> 0')})"
    return attempt(lambda x, y: f"{x} * {y}", interval, only(factor, "isfinite({0})"))


def _date_trunc(call: Call, _: str, time: str) -> str:
    unit = units.truncation_unit(constant(call, 0), call.type)
    if unit in _PERIODS:  # they start in the year 1, and in DuckDB in the year 0
        first = f"(year({time}) - 1) // {_PERIODS[unit]} * {_PERIODS[unit]} + 1"
        return attempt(lambda year: f"CAST(make_date({year}, 1, 1) AS TIMESTAMP)", first)
    start = fitted(attempt(lambda t: f"date_trunc('{unit}', {t})", time), call.type)
    return in_range(start) if unit == "decade" else start


def _millionths(count: str) -> str:
    return f"(CAST({count} AS DECIMAL(30,0)) * 0.000001)"


def _interval_epoch(span: str) -> str:
    days = f"CAST(day({span}) + month({span}) * 30 AS HUGEINT) * 86400"
    seconds = f"year({span}) * 31557600 + {days} + hour({span}) * 3600 + minute({span}) * 60"
    return _millionths(f"({seconds}) * 1000000 + microsecond({span})")


def _extract(call: Call, _: str, time: str) -> str:
    source = call.args[1].type
    field = units.extraction_field(constant(call, 0), source)
    if field == "epoch" and source.kind is Kind.INTERVAL:
        value = let(_interval_epoch, time)
    elif field in ("epoch", "second"):
        value = _millionths(
            attempt(lambda t: f"{'epoch_us' if field == 'epoch' else 'microsecond'}({t})", time)
        )
    elif field == "millisecond":
        value = f"(microsecond({time}) * 0.001)"
    elif field.startswith("timezone"):
        value = f"CASE WHEN {time} IS NOT NULL THEN 0 END"
    else:
        value = f"date_part('{field}', {time})"
    return fitted(value, call.type)


def _date_bin(_: Call, *operands: str) -> str:
    def body(stride: str, time: str, origin: str) -> str:
        valid = f"year({stride}) = 0 AND month({stride}) = 0 AND {stride} > INTERVAL 0 DAY"
        step = f"CASE WHEN {valid} THEN epoch_us({stride}) END"
        past = f"((epoch_us({time}) - epoch_us({origin})) % {step} + {step}) % {step}"
        return f"TRY(make_timestamp(epoch_us({time}) - {past}))"

    return in_range(let(body, *operands))


def make_timestamp(*parts: str) -> str:
    """From a year, month, day, hour, minute, and seconds as a double."""

    def body(year: str, month: str, day: str, hour: str, minute: str, seconds: str) -> str:
        clock = f"(CAST({hour} AS BIGINT) * 60 + {minute}) * 60000000 + CAST({seconds} * 1e6 AS BIGINT)"
        valid = (
            f"{hour} >= 0 AND {minute} BETWEEN 0 AND 59 AND {seconds} BETWEEN 0 AND 60 AND {clock} <= {_DAY}"
        )
        return f"TRY(make_date({year}, {month}, {day}) + to_microseconds(CASE WHEN {valid} THEN {clock} END))"

    return in_range(let(body, *parts))


def _make_interval(_: Call, *parts: str) -> str:
    def body(years: str, months: str, weeks: str, days: str, hours: str, minutes: str, seconds: str) -> str:
        clock = f"({hours} * 60 + {minutes}) * 60000000 + CAST({seconds} * 1e6 AS BIGINT)"
        return (
            f"to_months({years} * 12 + {months}) + to_days({weeks} * 7 + {days}) + to_microseconds({clock})"
        )

    return attempt(body, *parts)


def _from_epoch(_: Call, seconds: str) -> str:
    def body(s: str) -> str:
        whole, fraction = f"TRY_CAST(floor({s}) AS BIGINT)", f"TRY_CAST(({s} - floor({s})) * 1e6 AS BIGINT)"
        return f"TRY(make_timestamp({whole} * 1000000 + {fraction}))"

    # The guard spares TRY an exception for each row, and leaves every time that is in range.
    return in_range(let(body, only(seconds, "{0} BETWEEN -1e12 AND 1e12")))


def _in_zone(call: Call, time: str, _: str) -> str:
    zone = zones.zone(constant(call, 1))
    if isinstance(zone, int):
        east = zone if call.op == "to_zone" else -zone
        return in_range(attempt(lambda t: f"{t} + to_seconds({east})", time)) if zone else time
    first, second = ("'UTC'", quoted(zone)) if call.op == "to_zone" else (quoted(zone), "'UTC'")
    return in_range(attempt(lambda t: f"timezone({second}, timezone({first}, {t}))", time))


def _extreme(call: Call, *operands: str) -> str:
    """DuckDB's own `least` and `greatest` order intervals by months first, and not by their length."""
    if call.type.kind is not Kind.INTERVAL:
        return f"{call.op}({', '.join(operands)})"
    better = f"best IS NULL OR other {'<' if call.op == 'least' else '>'} best"
    choice = f"lambda best, other: CASE WHEN {better} THEN other ELSE best END"
    return f"list_reduce([{', '.join(operands)}], {choice})"


ARITHMETIC: dict[str, Rule] = {
    "add": _sum("+"),
    "sub": _sum("-"),
    "mul": _scaled,
    "div": _scaled,
    "neg": lambda _, interval: attempt(lambda x: f"-({x})", interval),
}
RULES: dict[str, Rule] = {
    **dict.fromkeys(("least", "greatest"), _extreme),
    "date_trunc": _date_trunc,
    "extract": _extract,
    "date_bin": _date_bin,
    "age": lambda _, *times: attempt(lambda x, y: f"age({x}, {y})", *times),
    "make_date": lambda call, *parts: in_range(
        attempt(lambda *p: f"make_date({', '.join(p)})", *parts), call.type
    ),
    "make_timestamp": lambda _, *parts: make_timestamp(*parts),
    "make_interval": _make_interval,
    "from_epoch": _from_epoch,
    "to_zone": _in_zone,
    "from_zone": _in_zone,
    "stored_moment": lambda _, *operands: operands[-1],  # the others only tell its range
}
