"""What the log keeps beside a statement's text, so that it can be asked again just as it was."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from decimal import Context
from fractions import Fraction
from functools import lru_cache

from accountant import HistoryItem
from accountant.chain import is_clipped
from accountant.log import ERASED
from adapters.types import Value
from gateway.caller import Caller
from gateway.formats.answers import value_text
from gateway.service.zones import Zones
from gateway.settings import NAMES, Settings
from gateway.sql.synthetic import default_schema

_DIGITS = Context(prec=64)  # a setting is written with at most 60


@dataclass(frozen=True, slots=True)
class Inputs:
    settings: dict[str, str] = field(default_factory=dict)  # as SET takes them; not those of `Settings()`
    parameters: Sequence[str | None] = ()
    parameter_types: Sequence[int] = ()  # the OIDs that the client declared

    @classmethod
    def of(
        cls,
        caller: Caller,
        zones: Zones,
        parameters: Sequence[Value] = (),
        oids: Sequence[int] = (),
        declared: Sequence[int] = (),
    ) -> Inputs:
        settings = dict(_texts(caller.settings).items() - _texts(Settings()).items())
        if zones.differ:
            settings["timezone"] = zones.session.name
        if (schema := default_schema(caller.variables)) != "public":
            settings["search_path"] = schema
        return cls(settings, list(map(value_text, parameters, oids)), declared)

    @property
    def text(self) -> str:
        if not (self.settings or self.parameters):
            return ""
        given = {name: value for name, value in asdict(self).items() if value}
        return json.dumps(given, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def as_asked(item: HistoryItem, defaults: Settings) -> dict[str, object]:
    """A logged statement's parameters, and what to SET for it in a session that starts with `defaults`."""
    is_whole = not (item.sql == ERASED or is_clipped(item.sql) or is_clipped(item.inputs))
    if not (is_whole and item.sql):
        return asdict(Inputs()) | {"whole": is_whole}
    inputs = Inputs(**json.loads(item.inputs or "{}"))
    settings = (_texts(Settings()) | inputs.settings).items() - _texts(defaults).items()
    return asdict(inputs) | {"settings": dict(sorted(settings)), "whole": True}


@lru_cache(maxsize=256)
def _texts(settings: Settings) -> dict[str, str]:
    """SHOW rounds a number, and a price that is rounded up would be charged again."""

    def text(name: str) -> str:
        if isinstance(value := getattr(settings, name), Fraction):
            return str(_DIGITS.divide(value.numerator, value.denominator))
        return settings.show(name)

    return {f"gateway.{name}": text(name) for name in NAMES}
