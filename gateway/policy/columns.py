"""A column's type, and its bounds and values converted to that type."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from adapters import types
from adapters.limits import integer_limit
from adapters.types import Kind, Type, Value
from gateway.policy.fields import Constant, Mistake, shown, suggestion
from gateway.policy.model import ColumnPolicy, PmwPolicy, TablePolicy
from gateway.policy.schema import ColumnSchema, Pmw, TableSchema, Via

DEFAULT_SCALE = 8
WHOLE_DIGITS = 16  # of a decimal that is read from text

_TYPES = {
    "integer": types.BIGINT,
    "double": types.DOUBLE,
    "text": types.TEXT,
    "boolean": types.BOOLEAN,
    "date": types.DATE,
    "time": types.TIME,
    "timestamp": types.TIMESTAMP,
    "timestamptz": types.TIMESTAMP,  # it is held as one: see `ColumnSchema.always_zoned`
}
_TYPE_OF_CONSTANT = {
    Decimal: types.DOUBLE,
    int: types.BIGINT,
    datetime: types.TIMESTAMP,
    time: types.TIME,
    date: types.DATE,
    bool: types.BOOLEAN,
    str: types.TEXT,
}


def type_name(type: Type) -> str:
    """The type's name as the policy spells it."""
    names = {Kind.DOUBLE: "double", Kind.NUMERIC: "decimal"}
    return "time" if type.clock else names.get(type.kind, type.kind.value)


def stated_type(key: tuple[str, ...], column: ColumnPolicy) -> Type | None:
    if column.scale is not None and column.type not in (None, "decimal"):
        raise Mistake((*key, "scale"), f'only type = "decimal" has a scale, and this is {column.type}')
    if column.type == "decimal" or column.scale is not None:
        scale = DEFAULT_SCALE if column.scale is None else column.scale
        return types.decimal(WHOLE_DIGITS + scale, scale)
    return _TYPES[column.type] if column.type else None


def implied_type(column: ColumnPolicy) -> Type | None:
    """The type of the bounds and values, for a source that has no types of its own."""
    written = {type(value) for value in (column.min, column.max, *(column.values or ()))}
    return next((found for kind, found in _TYPE_OF_CONSTANT.items() if kind in written), None)


def column_schema(key: tuple[str, ...], column: ColumnPolicy, type: Type) -> ColumnSchema:
    """A column's schema. `key` is its path in the policy, and ends with its name."""
    low: Any = _bound((*key, "min"), column.min, type)
    high: Any = _bound((*key, "max"), column.max, type)
    if type.clock:
        low, high = low or types.CLOCK_DAY, high or datetime.combine(types.CLOCK_DAY, time.max)
    if low is not None and high is not None and low > high:
        raise Mistake((*key, "max"), f"expected at least min, {shown(column.min)}, found {shown(column.max)}")
    values: tuple[Any, ...] | None = None
    if column.values is not None:
        values = tuple(dict.fromkeys(_convert((*key, "values"), value, type) for value in column.values))
        for value in values:
            if (low is not None and value < low) or (high is not None and value > high):
                raise Mistake((*key, "values"), f"expected values within min and max, found {shown(value)}")
        if type.is_number:
            low, high = min(values) if low is None else low, max(values) if high is None else high
    for word in ("grain", "dates"):
        if getattr(column, word) and (type.clock or not type.is_time):
            raise Mistake((*key, word), f"only dates and timestamps have this key, and this is {type}")
    if column.grain in ("minute", "hour") and type.kind is Kind.DATE:
        raise Mistake((*key, "grain"), f'expected "day" or longer for a date, found {shown(column.grain)}')
    return ColumnSchema(
        key[-1],
        type,
        low,
        high,
        values,
        column.description,
        column.grain,
        bool(column.not_null),
        always_zoned=column.type == "timestamptz",
    )


def table_schema(
    name: str, table: TablePolicy, columns: Mapping[str, ColumnPolicy], found: Mapping[str, Type]
) -> TableSchema:
    """A table's schema. `found` gives each column's type in the source."""
    key = ("tables", name)
    schemas = tuple(column_schema((*key, "columns", it), facts, found[it]) for it, facts in columns.items())
    via = Via(link.column, link.table, link.key) if (link := table.unit_via) else None
    pmw = _pmw_schema((*key, "pmw"), table.pmw, schemas) if table.pmw else None
    if table.time:
        check_time(name, table.time, found[table.time])
    return TableSchema(
        name,
        schemas,
        table.entity,
        table.unit,
        via,
        table.max_rows,
        table.description,
        pmw,
        table.holdout_of,
        table.time,
    )


def check_time(table: str, column: str, type: Type) -> None:
    if type.clock or not type.is_time:
        advice = '; if it holds times, list it with type = "timestamp"' if type.kind is Kind.TEXT else ""
        problem = f"expected a date or timestamp column, but {shown(column)} is {type_name(type)}{advice}"
        raise Mistake(("tables", table, "time"), problem)


def _pmw_schema(key: tuple[str, ...], pmw: PmwPolicy, columns: Sequence[ColumnSchema]) -> Pmw:
    by_name = {column.name: column for column in columns}
    if not pmw.columns:
        raise Mistake((*key, "columns"), "expected at least one column")
    for name in pmw.columns:
        if (column := by_name.get(name)) is None:
            problem = f"the table lists no column {shown(name)}{suggestion(name, by_name)}"
            raise Mistake((*key, "columns"), problem)
        whole_range = column.type.kind is Kind.INTEGER and None not in (column.low, column.high)
        if not (column.values or whole_range or column.type.kind is Kind.BOOLEAN):
            problem = f"{shown(name)} needs values, or to be a boolean or an integer with min and max"
            raise Mistake((*key, "columns"), problem)
    return Pmw(tuple(dict.fromkeys(pmw.columns)), pmw.share)


def _bound(key: tuple[str, ...], value: Constant | None, type: Type) -> Value:
    if value is None:
        return None
    if not (type.is_number or type.is_time):
        advice = "; write it without quotes" if isinstance(value, str) else ""
        raise Mistake(key, f"only numbers, dates and timestamps have bounds, and this is {type}{advice}")
    if type.is_number and not type.is_float and _is_number(value):
        # A round bound may lie beyond what a narrow type can hold, and then says no more than the type does.
        least, most = _limits(type)
        number = Decimal(value)  # type: ignore[arg-type]
        value = max(number, least) if key[-1] == "min" else min(number, most)
    return _convert(key, value, type)


def _convert(key: tuple[str, ...], value: Constant, type: Type) -> Value:
    converted: Value = None
    if type.is_number and _is_number(value):
        converted = _number(Decimal(value), type)  # type: ignore[arg-type]
    elif type.clock:
        converted = _clock(value)
    elif type.is_time:
        converted = _time(value, type, end_of_day=key[-1] == "max")
    elif isinstance(value, str if type.kind is Kind.TEXT else bool) and not type.is_number:
        converted = value
    if converted is None:
        raise Mistake(key, f"the column is {type}: expected {_expected(type)}, found {shown(value)}")
    return converted


def _is_number(value: Constant) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def _limits(type: Type) -> tuple[Decimal, Decimal]:
    if type.kind is Kind.INTEGER:
        return Decimal(-integer_limit(type)), Decimal(integer_limit(type) - 1)
    most = Decimal(f"{'9' * (type.precision or 0)}e-{type.scale}")
    return most.copy_negate(), most


def _number(value: Decimal, type: Type) -> Value:
    value = value or Decimal(0)  # not -0.0
    if type.is_float:
        return float(value) if math.isfinite(float(value)) else None
    least, most = _limits(type)
    if not least <= value <= most or (Fraction(value) * 10 ** (type.scale or 0)).denominator != 1:
        return None
    return int(value) if type.kind is Kind.INTEGER else value.quantize(most, context=Context(prec=38))


def _clock(value: Constant) -> Value:
    if isinstance(value, str):
        with suppress(ValueError):
            value = time.fromisoformat(value)
    return datetime.combine(types.CLOCK_DAY, value) if isinstance(value, time) and not value.tzinfo else None


def _time(value: Constant, type: Type, *, end_of_day: bool) -> Value:
    if isinstance(value, str):
        with suppress(ValueError):
            value = date.fromisoformat(value) if len(value) <= 10 else datetime.fromisoformat(value)
    if isinstance(value, datetime):
        try:
            moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        except OverflowError:
            return None
        if type.kind is Kind.DATE:
            return moment.date() if moment.time() == time.min else None
        return moment
    if isinstance(value, date):
        return (
            value if type.kind is Kind.DATE else datetime.combine(value, time.max if end_of_day else time.min)
        )
    return None


def _expected(type: Type) -> str:
    match type.kind:
        case Kind.INTEGER:
            return "a whole number from {:,} to {:,}".format(*_limits(type))
        case Kind.NUMERIC if type.precision and type.scale is not None:
            return f"a number with at most {type.precision - type.scale} digits and {type.scale} decimals"
        case Kind.TEXT:
            return "a text in quotes"
        case Kind.BOOLEAN:
            return "true or false"
        case Kind.DATE:
            return "a date such as 2024-12-31"
        case Kind.TIMESTAMP if type.clock:
            return "a time such as 23:59:59"
        case Kind.TIMESTAMP:
            return "a date or a timestamp such as 2024-12-31T23:59:59"
    return "a finite number"
