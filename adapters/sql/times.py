"""Dates, timestamps and intervals: the rules that engines without TRY share."""

from __future__ import annotations

from abc import abstractmethod

from adapters.notation import formats, units, zones
from adapters.sql.floats import Floats
from adapters.sql.scalars import Rule, constant
from adapters.tree import Call
from adapters.types import TIMESTAMP, Type


class TimeRules(Floats):
    """Each result is in the years 1 to 9999, or an interval of at most `sizes.LONGEST` days, or NULL."""

    @abstractmethod
    def in_range(self, value: str, type: Type = TIMESTAMP) -> str: ...

    @abstractmethod
    def time_sum(self, call: Call, left: str, right: str) -> str:
        """The call `add` or `sub`, on times or intervals."""

    @abstractmethod
    def stretched(self, span: str, factor: str) -> str: ...

    @abstractmethod
    def negated(self, span: str) -> str: ...

    @abstractmethod
    def date_trunc(self, unit: str, time: str) -> str: ...

    @abstractmethod
    def extract(self, field: str, time: str, source: Type, type: Type) -> str: ...

    @abstractmethod
    def date_bin(self, stride: str, time: str, origin: str) -> str:
        """The start of the time's bin. This SQL may repeat its operands, as may that of `age`."""

    @abstractmethod
    def age(self, first: str, second: str) -> str: ...

    @abstractmethod
    def make_date(self, year: str, month: str, day: str) -> str: ...

    @abstractmethod
    def make_timestamp(self, *parts: str) -> str:
        """A timestamp from a year, month, day, hour, minute, and seconds as a double."""

    @abstractmethod
    def make_interval(self, *parts: str) -> str:
        """An interval from years, months, weeks, days, hours, minutes, and seconds as a double."""

    @abstractmethod
    def from_epoch(self, seconds: str) -> str:
        """A timestamp from seconds since 1970: a double below 1e12 in absolute value."""

    @abstractmethod
    def shifted(self, time: str, seconds: int) -> str: ...

    @abstractmethod
    def in_place(self, time: str, place: str, *, to_local: bool) -> str:
        """Convert a time from UTC to a named zone's clock, or back."""

    @abstractmethod
    def to_char(self, time: str, tokens: list[formats.Field | str], *, zoned: bool) -> str: ...

    def rules(self) -> dict[str, Rule]:
        return super().rules() | {
            "date_trunc": lambda call, _, time: self.date_trunc(
                units.truncation_unit(constant(call, 0), call.type), time
            ),
            "extract": self._extract,
            "date_bin": self.repeating(self.date_bin),
            "age": self.repeating(self.age),
            "make_date": lambda _, *parts: self.make_date(*parts),
            "make_timestamp": lambda _, *parts: self.make_timestamp(*parts),
            "make_interval": lambda _, *parts: self.make_interval(*parts),
            "from_epoch": lambda _, seconds: self.from_epoch(self.only(seconds, "abs({0}) < 1e12")),
            **dict.fromkeys(("to_zone", "from_zone"), self._in_zone),
            "stored_moment": lambda _, *operands: operands[-1],  # the others only tell its range
            "to_char": lambda call, time, _: self.to_char(
                time, formats.tokens(constant(call, 1)), zoned=call.args[0].type.zoned
            ),
        }

    def time_rules(self) -> dict[str, Rule]:
        return {
            **dict.fromkeys(("add", "sub"), self.time_sum),
            "mul": lambda _, span, factor: self.stretched(span, factor),
            "div": lambda _, span, divisor: self.stretched(
                span, self.float_quotient(self.double(1), divisor)
            ),
            "neg": lambda _, span: self.negated(span),
        }

    def _extract(self, call: Call, _: str, time: str) -> str:
        source = call.args[1].type
        field = units.extraction_field(constant(call, 0), source)
        if field.startswith("timezone"):
            return self.typed(f"CASE WHEN {time} IS NOT NULL THEN 0 END", call.type)
        return self.extract(field, time, source, call.type)

    def _in_zone(self, call: Call, time: str, _: str) -> str:
        zone, to_local = zones.zone(constant(call, 1)), call.op == "to_zone"
        if isinstance(zone, int):
            return self.shifted(time, zone if to_local else -zone) if zone else time
        return self.in_range(self.in_place(time, zone, to_local=to_local))
