"""Casts. DuckDB reads text more freely than PostgreSQL (`'2.5'` as an integer), so a pattern comes first."""

from __future__ import annotations

from adapters.duckdb.scalars.base import fitted, let, only, quoted, render_type, typed
from adapters.duckdb.scalars.numbers import round_half_away
from adapters.duckdb.scalars.text import matches
from adapters.duckdb.scalars.times import in_range
from adapters.notation.casts import DECIMAL, FALSE, SPACES, TRUE
from adapters.tree import Call
from adapters.types import BIGINT, NUMERIC, WIDE_INTEGER, Kind, Type

_SPACES = quoted(SPACES)
_FLOAT = rf"{DECIMAL}(?:[eE][+-]?[0-9]+)?"
_DAY = "[0-9]{4}(?:-[0-9]{1,2}-|/[0-9]{1,2}/)[0-9]{1,2}"
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_OFFSET = "Z|UTC|[+-](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?"
_TIME = f"^({_DAY})(?:[ T]({_CLOCK}) ?({_OFFSET})?)?$"


def cast(call: Call, operand: str) -> str:
    source, target = call.args[0].type, call.type
    if render_type(source) == render_type(target):
        return operand
    if source.kind is Kind.TEXT:
        return let(lambda text: _from_text(text, target), f"trim({operand}, {_SPACES})")
    if target.kind is Kind.TEXT:
        return _to_text(operand, source)
    if _always_fits(source, target):
        return typed(operand, target)
    if source == NUMERIC and target.kind is Kind.INTEGER:
        operand = round_half_away(operand)
    # Between integers and decimals, a cast that fails takes DuckDB thirty times as long as these do.
    elif source.kind is Kind.NUMERIC and target.kind is Kind.INTEGER:
        operand = fitted(operand, WIDE_INTEGER if (source.precision or 0) > 18 else BIGINT)
    elif source.kind is Kind.INTEGER and target.kind is Kind.NUMERIC and not target.is_float:
        most = 10 ** ((target.precision or 0) - (target.scale or 0)) - 1
        operand = only(operand, f"{{0}} BETWEEN {-most} AND {most}")
    return fitted(operand, target)


def _always_fits(source: Type, target: Type) -> bool:
    if not (source.is_number and target.is_number) or source.is_float:
        return False
    if target.is_float:
        return True
    if source.precision == 38 or (target.kind is Kind.INTEGER and source.kind is not Kind.INTEGER):
        return False
    more_decimals = (target.scale or 0) - (source.scale or 0)
    return 0 <= more_decimals <= (target.precision or 0) - (source.precision or 0)


def _from_text(text: str, target: Type) -> str:
    if target.kind is Kind.BOOLEAN:
        return f"CASE WHEN lower({text}) IN {TRUE} THEN true WHEN lower({text}) IN {FALSE} THEN false END"
    if target.is_time:
        return _time_from_text(text, target)
    if target.kind is Kind.INTEGER:
        return f"CASE WHEN {matches(text, '^[+-]?[0-9]+$')} THEN {fitted(text, target)} END"
    if target.is_float:
        pattern = f"^(?:{_FLOAT}|(?i:nan|[+-]?inf(?:inity)?))$"
        return f"CASE WHEN {matches(text, pattern)} THEN {fitted(text, target)} END"
    if target.kind is Kind.NUMERIC:
        return (
            f"CASE WHEN {matches(text, f'^{DECIMAL}$')} THEN {fitted(text, target)} "
            f"WHEN {matches(text, f'^{_FLOAT}$')} THEN {fitted(fitted(text, NUMERIC), target)} END"
        )
    raise TypeError(f"text cannot be cast to {target}")


def _time_from_text(text: str, target: Type) -> str:
    def body(day: str, clock: str, offset: str) -> str:
        time = f"TRY_CAST({day} || ' ' || CASE WHEN {clock} = '' THEN '00:00' ELSE {clock} END AS TIMESTAMP)"
        if target.kind is Kind.DATE:
            return f"CASE WHEN {time} IS NOT NULL THEN TRY_CAST({day} AS DATE) END"
        if not target.zoned:
            return time
        hhmm = f"coalesce(TRY_CAST(rpad(replace({offset}, ':', ''), 5, '0') AS BIGINT), 0)"
        return f"TRY({time} - to_minutes({hhmm} // 100 * 60 + {hhmm} % 100))"

    parts = (f"regexp_extract({text}, {quoted(_TIME)}, {group})" for group in (1, 2, 3))
    return in_range(let(body, *parts), target)


def _to_text(operand: str, source: Type) -> str:
    text = f"CAST({operand} AS VARCHAR)"
    if source.is_float:
        return let(_float_text, operand)
    if source.kind is Kind.NUMERIC and source.precision == source.scale:
        return rf"regexp_replace({text}, '^(-?)\.', '\10.')"
    return f"({text} || '+00')" if source.zoned else text


def _float_text(x: str) -> str:
    text = f"CAST({x} AS VARCHAR)"
    digits = rf"regexp_replace(replace({text}, '.', ''), '^(-?[0-9])([0-9]*?)0*$', '\1.\2e+15')"
    return (
        f"CASE WHEN isnan({x}) THEN 'NaN' WHEN isinf({x}) THEN replace({text}, 'inf', 'Infinity') "
        f"WHEN abs({x}) >= 1e15 AND abs({x}) < 1e16 THEN replace({digits}, '.e', 'e') "
        rf"ELSE regexp_replace({text}, '\.0$', '') END"
    )
