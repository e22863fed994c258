"""The rows of the relations that depend on the session or the clock. No other session ever appears."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from gateway.caller import Caller
from gateway.catalog.builtins import Record
from gateway.catalog.snapshot import ANALYST_OID, DATABASE_OID

# These would have rows that the catalog cannot give, so they are refused and not shown as empty.
UNKNOWN_ROWS = {
    "pg_cursors",
    "pg_prepared_statements",
    "sql_features",
    "sql_implementation_info",
    "sql_sizing",
}
_SETTING_NAMES = {name.lower(): name for name in ("DateStyle", "IntervalStyle", "TimeZone")}


def settings_rows(variables: Mapping[str, str]) -> Iterator[Record]:
    for name, value in sorted(variables.items()):
        yield {
            "name": _SETTING_NAMES.get(name, name),
            "setting": value,
            "context": "user",
            "pending_restart": False,
        }


def _activity(caller: Caller) -> Iterator[Record]:
    yield {
        "datid": DATABASE_OID,
        "datname": caller.database,
        "pid": caller.process_id,
        "usesysid": ANALYST_OID if caller.session_user == caller.current_user else None,
        "usename": caller.session_user,
        "application_name": caller.application,
        "state": "active",
        "backend_type": "client backend",
    }


@cache
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in sorted(available_timezones() - {"localtime"})]


def _zone_names(caller: Caller) -> Iterator[Record]:
    for zone in _zones():
        local = caller.now.replace(tzinfo=UTC).astimezone(zone)
        yield {
            "name": zone.key,
            "abbrev": local.tzname(),
            "utc_offset": f"{(local.utcoffset() or timedelta()).total_seconds():.0f} seconds",
            "is_dst": bool(local.dst()),
        }


SESSION_ROWS: dict[str, Callable[[Caller], Iterable[Record]]] = {
    "pg_stat_activity": _activity,
    "pg_stat_gssapi": lambda caller: [
        {"pid": caller.process_id, "gss_authenticated": False, "encrypted": False}
    ],
    "pg_stat_ssl": lambda caller: [{"pid": caller.process_id}],
    "pg_timezone_names": _zone_names,
}
