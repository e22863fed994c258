"""The version of the data. When it changes, stored answers are retired."""

from __future__ import annotations

from datetime import datetime

from gateway.policy.model import Policy
from gateway.util.digest import digest

_PERIODS = {"hourly": "%Y-%m-%dT%H", "daily": "%Y-%m-%d", "weekly": "%G-W%V", "monthly": "%Y-%m"}


def data_version(stated: str, refresh: str | None, now: datetime) -> str:
    """The owner's version and the present period. A fingerprint of the data would reveal that it changed.

    >>> data_version("7", "weekly", datetime(2027, 1, 1)), data_version("7", None, datetime(2027, 1, 1))
    ('7@2026-W53', '7')
    """
    return f"{stated}@{now:{_PERIODS[refresh]}}" if refresh else stated


def version_of(policy: Policy, table: str, now: datetime) -> str:
    """The version of one table's data. A table that grows has only its own, since its sealed days stay."""
    own = policy.tables[table].data_version
    shared = "" if policy.grows(table) else data_version(policy.data_version, policy.refresh, now)
    return f"{shared}\0{own}" if own else shared  # no version holds a NUL, so two pairs never meet


def table_version(data_version: str, fingerprint: str) -> str:
    """A table's version, which changes whenever its stored answers and states must be retired."""
    return f"{data_version} {fingerprint}"


def without_data(table_version: str) -> str:
    """The part that changes only with the policy. Final cells outlast changes to a joined table."""
    return table_version.rpartition(" ")[2]


def filed(table_version: str) -> str:
    """How the ledger names a table's version. If this changed, `ledger prune` would drop current answers."""
    return digest(table_version)[:16]
