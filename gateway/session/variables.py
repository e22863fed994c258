"""What SET changes and SHOW reads: the `gateway.*` settings and PostgreSQL's own variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from gateway import settings as gateway_settings
from gateway.errors import InvalidSql, Refused, TooLarge
from gateway.settings import SWITCH, Settings, one_of
from gateway.sql.time_zones import UnsupportedZone, time_zone

SERVER_VERSION = "15.18"  # clients choose their catalog queries by it
MAX_VALUE_LENGTH = 1000
MAX_CUSTOM_VARIABLES = 100

# Announced at log-in and after each change.
REPORTED = (
    "application_name", "client_encoding", "DateStyle", "default_transaction_read_only", "in_hot_standby",
    "integer_datetimes", "IntervalStyle", "is_superuser", "server_encoding", "server_version",
    "session_authorization", "standard_conforming_strings", "TimeZone",
)  # fmt: skip
SPELLING = {name.lower(): name for name in REPORTED}
TRANSACTION_MODES = ("transaction_isolation", "transaction_read_only", "transaction_deferrable")
ROLE, AUTHORIZATION, VIA = IDENTITY = ("role", "session_authorization", "gateway.via")  # `Roles` sets these

_SWITCH = {word: "on" if value else "off" for word, value in SWITCH.items()}
_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}
_DURATION = re.compile(r"([0-9]{1,10}(?:\.[0-9]+)?) *(d|h|min|s|ms|)")


class Unchangeable(Refused):
    """PostgreSQL would take this value, but here it would change what answers mean."""


def switch(text: str) -> str:
    return _SWITCH[text.strip().lower()]


def milliseconds(text: str) -> int:
    """
    >>> milliseconds("1.5s"), milliseconds("20")
    (1500, 20)
    """
    match = _DURATION.fullmatch(text.strip())
    if match is None:
        raise ValueError(text)
    return round(float(match[1]) * _MILLISECONDS[match[2] or "ms"])


def _duration(text: str) -> str:
    total = milliseconds(text)
    unit = next(unit for unit, size in _MILLISECONDS.items() if total % size == 0)
    return f"{total // _MILLISECONDS[unit]}{unit}" if total else "0"


def _pinned(name: str, value: str, accepts: Callable[[str], object], hint: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not accepts(text.strip().lower()):
            raise Unchangeable(f'{name} is always "{value}" here and cannot be "{text[:60]}"', hint=hint)
        return value

    return read


def _encoding(text: str) -> str:
    name = re.sub("[^a-z0-9]", "", text.lower())
    if name not in ("utf8", "unicode", "sqlascii"):
        raise Unchangeable(
            f'client_encoding is always "UTF8" here and cannot be "{text[:60]}"',
            hint="Set the client to UTF-8, or use its Unicode driver.",
        )
    return "SQL_ASCII" if name == "sqlascii" else "UTF8"  # SQL_ASCII asks for no conversion


def _zone(text: str) -> str:
    try:
        return time_zone(text).name
    except UnsupportedZone as error:
        raise Unchangeable(error.message, hint=error.hint) from None


def _printable(text: str) -> str:
    return re.sub(b"[^ -~]", b"?", text.encode(errors="replace")[:63]).decode()


def _is_iso(text: str) -> bool:
    return set(re.split("[, ]+", text)) <= {"iso", "mdy", "us", "noneuro", "noneuropean", "default"}


def _fixed(name: str, value: str, hint: str = "Leave it at its default.") -> tuple[str, Callable[[str], str]]:
    return value, _pinned(name, value, lambda text: _SWITCH.get(text, text) == value, hint)


_ISOLATION = one_of("read committed", "read uncommitted", "repeatable read", "serializable")
_READ_ONLY = {
    "block_size": "8192", "in_hot_standby": "off", "integer_datetimes": "on", "is_superuser": "off",
    "lc_collate": "C", "lc_ctype": "C", "max_function_args": "100", "max_identifier_length": "63",
    "max_index_keys": "32", "server_encoding": "UTF8", "server_version": SERVER_VERSION,
    "server_version_num": "1500" + SERVER_VERSION.partition(".")[2],
}  # fmt: skip
# Each has its default, and a reader that gives the value as SHOW prints it.
_CHANGEABLE: dict[str, tuple[str, Callable[[str], str]]] = {
    "application_name": ("", _printable),
    "client_encoding": ("UTF8", _encoding),
    "client_min_messages": (
        "notice",
        one_of("debug", *(f"debug{n}" for n in range(1, 6)), "log", "info", "notice", "warning", "error"),
    ),
    "datestyle": ("ISO, MDY", _pinned("DateStyle", "ISO, MDY", _is_iso, "Write dates as YYYY-MM-DD.")),
    "timezone": ("UTC", _zone),
    "intervalstyle": _fixed("IntervalStyle", "postgres"),
    "standard_conforming_strings": _fixed("standard_conforming_strings", "on", "Write E'...' for escapes."),
    "array_nulls": _fixed("array_nulls", "on"),
    "bytea_output": _fixed("bytea_output", "hex"),
    "transform_null_equals": _fixed("transform_null_equals", "off", "Write IS NULL."),
    "statement_timeout": ("0", _duration),
    "default_transaction_isolation": ("read committed", _ISOLATION),
    "default_transaction_read_only": ("off", switch),
    "default_transaction_deferrable": ("off", switch),
    "transaction_isolation": ("read committed", _ISOLATION),
    "transaction_read_only": ("off", switch),
    "transaction_deferrable": ("off", switch),
    # Clients set the rest out of habit. They are remembered, and change nothing.
    "search_path": ('"$user", public', str),
    "extra_float_digits": ("1", one_of(*map(str, range(-15, 4)))),
    "work_mem": ("4MB", str),
    "max_parallel_workers_per_gather": ("2", lambda text: str(int(text))),
    "plan_cache_mode": ("auto", one_of("auto", "force_generic_plan", "force_custom_plan")),
    "synchronous_commit": ("on", str),
    "xmloption": ("content", one_of("content", "document")),
    **dict.fromkeys(("lc_messages", "lc_monetary", "lc_numeric", "lc_time"), ("C", str)),
    **dict.fromkeys(
        ("lock_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout"), ("0", _duration)
    ),
    **dict.fromkeys(
        ("check_function_bodies", "enable_hashjoin", "enable_indexscan", "enable_mergejoin", "geqo",
         "enable_nestloop", "enable_seqscan", "escape_string_warning", "row_security",
         "synchronize_seqscans"),
        ("on", switch),
    ),
    "jit": ("off", switch),
}  # fmt: skip
_DEFAULTS = _READ_ONLY | {name: default for name, (default, _) in _CHANGEABLE.items()} | {ROLE: "none"}


@dataclass(frozen=True)
class Variables:
    """One state of every variable. It never changes, so a transaction can go back to it."""

    analyst: str  # who is charged
    settings: Settings
    changed: Mapping[str, str]

    @cached_property
    def shown(self) -> Mapping[str, str]:
        shown = _DEFAULTS | {AUTHORIZATION: self.analyst, **self.changed}
        shown |= {name: shown["default_" + name] for name in TRANSACTION_MODES if name not in self.changed}
        return shown | {f"gateway.{name}": self.settings.show(name) for name in gateway_settings.NAMES}

    @cached_property
    def statement_seconds(self) -> float:
        return milliseconds(self.shown["statement_timeout"]) / 1000 or float("inf")

    def show(self, name: str) -> str:
        if name == VIA:
            return self.shown.get(VIA, "")
        if name.startswith("gateway."):
            return self.settings.show(name.removeprefix("gateway."))
        if name not in self.shown:
            raise _unrecognized(name)
        return self.shown[name]

    def with_value(self, name: str, text: str) -> Variables:
        if len(text) > MAX_VALUE_LENGTH or len(name) > MAX_VALUE_LENGTH:
            raise TooLarge(
                f"a setting's name and value may each have {MAX_VALUE_LENGTH:,} characters at most"
            )
        self._check_changeable(name)
        if name.startswith("gateway."):
            return self.with_settings(self.settings.with_value(name.removeprefix("gateway."), text))
        if name in _CHANGEABLE:
            try:
                text = _CHANGEABLE[name][1](text)
            except (ValueError, KeyError):
                message = f'invalid value for parameter "{name}": "{text[:60]}"'
                raise InvalidSql(message, sqlstate="22023") from None
        changed = {**self.changed, name: text}
        if sum("." in key for key in changed) > MAX_CUSTOM_VARIABLES:
            raise TooLarge(
                f"a session may have at most {MAX_CUSTOM_VARIABLES} custom variables", hint="RESET some."
            )
        return Variables(self.analyst, self.settings, changed)

    def with_default(self, name: str, defaults: Variables) -> Variables:
        self._check_changeable(name)
        if name.startswith("gateway."):
            short = name.removeprefix("gateway.")
            restored = self.settings.with_default(short, defaults.settings)
            if short in ("epsilon", "margin") and getattr(restored, short) is not None:
                # A price given at log-in comes back, and replaces one of the other kind.
                restored = replace(
                    restored, epsilon=defaults.settings.epsilon, margin=defaults.settings.margin
                )
            return self.with_settings(restored)
        if name in defaults.changed:
            return self.with_value(name, defaults.changed[name])
        return self.without(name)

    def with_defaults(self, defaults: Variables) -> Variables:
        """After RESET ALL, which leaves the role alone."""
        names = {name: self.changed[name] for name in IDENTITY if name in self.changed}
        return defaults.acting(self.analyst, names)

    def acting(self, analyst: str, names: Mapping[str, str]) -> Variables:
        """The same for `analyst`, with these values for the variables in IDENTITY."""
        return Variables(analyst, self.settings, {**self.without(*IDENTITY).changed, **names})

    def with_settings(self, settings: Settings) -> Variables:
        return Variables(self.analyst, settings, self.changed)

    def without(self, *names: str) -> Variables:
        if self.changed.keys().isdisjoint(names):
            return self
        return Variables(
            self.analyst, self.settings, {k: v for k, v in self.changed.items() if k not in names}
        )

    def _check_changeable(self, name: str) -> None:
        if name in _READ_ONLY:
            raise InvalidSql(f'parameter "{name}" cannot be changed', sqlstate="55P02")
        if name in IDENTITY:
            raise InvalidSql(
                f'parameter "{name}" cannot be set after connection start',
                hint="Give it at log-in, or use SET ROLE.",
                sqlstate="55P02",
            )
        if name in _DEFAULTS or name.startswith("gateway."):
            return
        # PostgreSQL takes any dotted name, but `gatway.epsilon` must not pass for a price.
        prefix, dot, rest = name.partition(".")
        if not (prefix and dot and rest) or rest in gateway_settings.NAMES or _resembles(prefix, ["gateway"]):
            raise _unrecognized(name)


def _resembles(word: str, known: list[str]) -> str | None:
    return next(iter(get_close_matches(word[:63], known, n=1, cutoff=0.7)), None)


def _unrecognized(name: str) -> InvalidSql:
    ours = _resembles(name.rpartition(".")[2], list(gateway_settings.NAMES))
    return InvalidSql(
        f'unrecognized configuration parameter "{name[:63]}"',
        hint=f'Did you mean "gateway.{ours}"?' if ours else "SHOW ALL lists the parameters.",
        sqlstate="42704",
    )
