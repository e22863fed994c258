"""A tree's expressions as PostgreSQL's SQL: the types, literals and casts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from decimal import Decimal

from adapters.notation import casts
from adapters.postgres.text import plain, quoted
from adapters.postgres.times import Times
from adapters.sql.scalars import Rule, reach, size_of
from adapters.sql.sizes import ANY, Size
from adapters.tree import Call
from adapters.types import BIGINT, BOOLEAN, DATE, WIDE_INTEGER, Interval, Kind, Type, Value

_INTEGERS = {5: "smallint", 10: "integer", 19: "bigint", 38: "numeric"}
_NAMES = {Kind.UNKNOWN: "text", Kind.NUMERIC: "numeric", Kind.TIMESTAMP: "timestamp"}


class PostgresScalars(Times):
    engine = "PostgreSQL"

    def rules(self) -> dict[str, Rule]:
        return super().rules() | {"cast": self._cast}

    def format_number(self, call: Call, number: str, format: str) -> str:
        self.trials[f"to_char(0, {format})"] = None
        is_float = call.args[0].type.is_float
        finite = (
            self.only(number, f"abs({{0}}) < {self.double(math.inf)}") if is_float else f"{number}::numeric"
        )
        return plain(f"to_char({finite}, {format})")

    def type_name(self, type: Type) -> str:
        if type.is_float:
            return "float8"
        if type.kind is Kind.INTEGER:
            return _INTEGERS[type.precision or 19]
        return _NAMES.get(type.kind, type.kind.value)

    def literal(self, value: Value, type: Type) -> str:
        name = self.type_name(type)
        if type == WIDE_INTEGER and isinstance(value, int) and abs(value) < 2**62:
            name = "bigint"
        text = "NULL" if value is None else self.string(self.spelling(value, type))
        return plain(f"{text}::text") if name == "text" else f"{text}::{name}"

    @staticmethod
    def spelling(value: Value, type: Type) -> str:
        if isinstance(value, Interval):
            return f"{value.months:+} months {value.days:+} days {_clock(value.microseconds)}"
        if type.is_float and isinstance(value, int | float | Decimal):
            return repr(float(value))
        return f"{value:f}" if isinstance(value, Decimal) else str(value)

    def bind(self, variables: Mapping[str, str], body: Callable[..., str]) -> str:
        items = ", ".join(f"{value} AS {name}" for name, value in variables.items())
        return f"(SELECT {body(*variables)} FROM (SELECT {items} OFFSET 0) AS named)"

    def _cast(self, call: Call, operand: str) -> str:
        source, target = call.args[0].type, call.type
        if source.kind is Kind.TEXT:
            return operand if target.kind is Kind.TEXT else self.from_text(operand, target)
        if target.kind is Kind.TEXT:
            return plain(self._to_text(operand, source))
        if target == BOOLEAN:
            return f"({operand} <> 0)"
        if source == BOOLEAN:
            return self.typed(f"{operand}::integer", target)
        if target.is_float and source.scale is not None and size_of(operand).most * 10**source.scale < 2**53:
            steps = 10**source.scale  # the plain cast has the same result, but goes through text
            return (
                f"(({operand} * {steps})::bigint::float8 / {steps})"
                if source.scale
                else f"{operand}::bigint::float8"
            )
        if target.is_float or not target.is_number:
            return self.typed(operand, target)
        if source.kind is Kind.INTEGER and source != target == WIDE_INTEGER:
            return self.typed(operand, BIGINT)
        if not source.is_float:
            return self.from_exact(operand, reach(call, operand), source.scale or 0, target)
        return self.float_cast(call, operand)

    def from_exact(self, operand: str, size: Size, scale: int | None, target: Type) -> str:
        if scale is None or scale > (target.scale or 0):
            operand = f"round({operand}, {target.scale or 0})"
        return self.fitted(operand, size, target)

    def from_numeric(self, value: str, target: Type) -> str:
        """Cast a `numeric` that may hold anything, even NaN, without raising."""
        if not target.is_float:
            return self.from_exact(self.only(value, "abs({0}) < 1e39"), ANY, None, target)
        return self.let(
            lambda x: (
                f"CASE WHEN abs({x}) < 2.5e-324 THEN 0 "
                f"WHEN abs({x}) <= 1.7976931348623158e308 OR {x} = 'NaN' "
                f"THEN {x}::float8 ELSE sign({x})::float8 * {self.double(math.inf)} END"
            ),
            value,
        )

    def _to_text(self, operand: str, source: Type) -> str:
        if source.kind is Kind.NUMERIC and not source.is_float:
            return f"round({operand}, {source.scale})::text"
        return f"({operand}::text || '+00')" if source.zoned else f"{operand}::text"

    def number_from_text(self, text: str, pattern: str, target: Type) -> str:
        number = self.only(text, f"{{0}} ~ {quoted(f'^(?:{pattern})$')}")
        return self.from_numeric(f"{number}::numeric", target)

    def time_from_text(self, text: str, target: Type) -> str:
        found = f"(regexp_match({text}, {quoted(f'^{casts.TIME}$')}))"
        return self.let(lambda parts: self._time_from_parts(parts, target), found)

    def _time_from_parts(self, parts: str, target: Type) -> str:
        year, month, day, hour, minute = (f"coalesce({parts}[{n}]::integer, 0)" for n in range(1, 6))
        time = self.make_timestamp(year, month, day, hour, minute, f"coalesce({parts}[6]::float8, 0)")
        if target == DATE:
            return f"CASE WHEN {time} IS NOT NULL THEN {self.make_date(year, month, day)} END"
        if not target.zoned:
            return time
        offset = f"coalesce(({parts}[7] || ':' || coalesce({parts}[8], '00'))::interval, interval '0')"
        return self.in_range(f"({time} - {offset})")


def _clock(microseconds: int) -> str:
    minutes, rest = divmod(abs(microseconds), 60_000_000)
    sign = "-" if microseconds < 0 else "+"
    return f"{sign}{minutes // 60}:{minutes % 60:02}:{rest // 10**6:02}.{rest % 10**6:06}"
