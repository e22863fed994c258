"""A tree's expressions as Spark SQL: the types, literals, comparisons and casts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from adapters.notation import casts
from adapters.spark.text import quoted
from adapters.spark.times import EPOCH, Times, length_of
from adapters.sql import sizes
from adapters.sql.relations import COMPARISONS
from adapters.sql.scalars import Rule, SizedSql, reach, sized
from adapters.tree import Call
from adapters.types import DATE, Interval, Kind, Type, Value

_INTEGERS = {5: "SMALLINT", 10: "INT", 19: "BIGINT", 38: "DECIMAL(38,0)"}
_NAMES = {
    Kind.BOOLEAN: "BOOLEAN", Kind.TEXT: "STRING", Kind.UNKNOWN: "STRING", Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP", Kind.INTERVAL: "ARRAY<BIGINT>",
}  # fmt: skip


class SparkScalars(Times):
    engine = "Spark"

    def rules(self) -> dict[str, Rule]:
        return super().rules() | {
            "cast": self._cast,
            # Spark's own writes the value twice, without limit.
            "nullif": lambda _, *pair: self.let(lambda x, y: f"if({x} = {y}, NULL, {x})", *pair),
        }

    def call(self, call: Call, operands: list[SizedSql]) -> str:
        if call.op in ("least", "greatest") and len(operands) == 1:
            return operands[0]
        if call.args and call.args[0].type.kind is Kind.INTERVAL:
            if call.op in ("least", "greatest", "nullif"):
                raise self.refuse(f"choosing among intervals with {call.op}", "Use CASE.")
            if call.op in (*COMPARISONS, "not_distinct", "in"):
                operands = [sized(self.let(length_of, operand), sizes.ANY) for operand in operands]
        return super().call(call, operands)

    def type_name(self, type: Type) -> str:
        if type.is_float:
            return "DOUBLE"
        if type.kind is Kind.NUMERIC:
            return f"DECIMAL({type.precision},{type.scale})"
        return _INTEGERS[type.precision or 19] if type.kind is Kind.INTEGER else _NAMES[type.kind]

    def literal(self, value: Value, type: Type) -> str:
        if isinstance(value, Interval):
            return f"array({value.months}L, {value.days}L, {value.microseconds}L)"
        if isinstance(value, datetime):
            return f"timestamp_micros({(value - EPOCH) // timedelta(microseconds=1)}L)"
        if isinstance(value, str):
            return quoted(value)
        return self.typed("NULL" if value is None else quoted(self.spelling(value, type)), type)

    @staticmethod
    def spelling(value: Value, type: Type) -> str:
        if type.is_float and isinstance(value, int | float | Decimal):
            return "NaN" if math.isnan(value) else repr(float(value)).replace("inf", "Infinity")
        return f"{value:f}" if isinstance(value, Decimal) else str(value)

    def bind(self, variables: Mapping[str, str], body: Callable[..., str]) -> str:
        fields = ", ".join(f"'{name}', {value}" for name, value in variables.items())
        row = "r" + "".join(name[1:9] for name in variables)
        inside = body(*(f"{row}.{name}" for name in variables))
        return f"transform(array(named_struct({fields})), {row} -> {inside})[0]"

    def _cast(self, call: Call, operand: str) -> str:
        source, target = call.args[0].type, call.type
        if self.type_name(source) == self.type_name(target):
            return operand
        if source.kind is Kind.TEXT:
            return self.from_text(operand, target)
        if target.kind is Kind.TEXT:
            return self._to_text(operand, source)
        if target.is_float or not (source.is_number and target.is_number):
            return self.typed(operand, target)
        if source.is_float:
            return self.float_cast(call, operand)
        rounds = source.scale and target.kind is Kind.INTEGER
        return self.fitted(f"round({operand})" if rounds else operand, reach(call, operand), target)

    def _to_text(self, operand: str, source: Type) -> str:
        if source.is_float:  # its digits depend on the version of Java
            raise self.refuse("a cast of an approximate number to text", "Cast it to numeric(18, 4) first.")
        text = f"try_cast({operand} AS STRING)"  # a plain cast writes small decimals with an exponent
        return f"concat({text}, '+00')" if source.zoned else text

    def number_from_text(self, text: str, pattern: str, target: Type) -> str:
        number = self.only(text, f"{{0}} RLIKE {_whole(pattern)}")
        return f"try_cast({number} AS {self.type_name(target)})"

    def time_from_text(self, text: str, target: Type) -> str:
        return self.let(lambda named: self._time_from_text(named, target), text)

    def _time_from_text(self, text: str, target: Type) -> str:
        def part(number: int) -> str:
            return f"concat('0', regexp_extract({text}, {_whole(casts.TIME)}, {number}))"

        year, month, day, hour, minute = (f"int({part(number)})" for number in range(1, 6))
        time = self.make_timestamp(year, month, day, hour, minute, f"double({part(6)})")
        if target == DATE:
            return f"if({time} IS NULL, NULL, {self.make_date(year, month, day)})"
        if not target.zoned:
            return time
        minutes = f"(int(concat('0', substring({part(7)}, 3))) * 60 + int({part(8)}))"
        return self.moment(
            f"unix_micros({time}) + if(startswith({part(7)}, '0-'), 60000000L, -60000000L) * {minutes}"
        )


def _whole(pattern: str) -> str:
    return quoted(rf"^(?:{pattern})\z")
