"""The room that each budget takes in the ledger. It follows from public facts and released answers alone.

- A stored answer counts its size. A draw that budgets share is stored once but counts for each, so that no
  quota shows who asked first.
- A paid statement counts its text in the log, and KEY_BYTES for each draw. Pruning does not give this back.
- Each change of a mechanism's state counts STATE_BYTES, whether its check passes or fails. So does each
  change of secret balances, whose true size would be a count of people. Pruning does not give this back.
- An answer that is still to be drawn has the size in its `Filing` held for it, until it is stored or
  abandoned. The gateway reckons 8 bytes for each number, and 32 bytes a value for the most private keys
  that may pass: 20 MB for a count by one key.

A budget can pass its quota by what its running statements store beyond that reckoning: longer text keys,
and the answer that closes an epoch. Its next new query is then denied. Free statements count toward no
quota.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from accountant.book import Page
from accountant.chain import timestamp
from accountant.errors import StorageExhausted

KEY_BYTES = 2048  # for a key's rows, their indexes and its mentions in the log
STATE_BYTES = 1024  # for the log's entry of a change of state, whatever the state says

_LEAST_HELD = 16_384  # to hold less room is not worth two more writes
_HELD_FOR = timedelta(minutes=15)  # after which a statement is taken to have been abandoned

ANY_VERSION = "*"  # in a filing: the answer outlives that table's versions, though not the table


@dataclass(frozen=True, slots=True)
class Filing:
    """What is known of a key's answer before it is drawn."""

    size: int = 0  # the most bytes that it should take
    versions: Mapping[str, str] = field(default_factory=dict)  # of what it reads, by name; see `prune`


def used(page: Page, account: str) -> int:
    rows = page.sql.run("SELECT bytes FROM ledger_usage WHERE account = ?", [account])
    return rows[0][0] if rows else 0


def add(page: Page, account: str, size: int) -> None:
    page.sql.run(
        "INSERT INTO ledger_usage VALUES (?, ?) ON CONFLICT (account) DO UPDATE"
        " SET bytes = ledger_usage.bytes + excluded.bytes",
        [account, size],
    )


def require(page: Page, account: str, needed: int, quota: int, held: int = 0) -> None:
    if (stored := used(page, account)) + held + needed > quota:
        message = (
            f"storage quota exhausted: this query may need {in_words(needed)} in the ledger,"
            f" and its budget has used {in_words(stored)} of {in_words(quota)}"
        )
        raise StorageExhausted(message + f", with {in_words(held)} held for unfinished queries" * bool(held))


def hold(page: Page, account: str, sizes: Mapping[str, int], logged: int, quota: int) -> None:
    """Keep room for answers that are about to be drawn, or raise. `logged` bytes go to the log besides."""
    now = datetime.now(UTC)
    rows = page.sql.run("SELECT key, bytes, until FROM ledger_holds WHERE account = ?", [account])
    over = {key for key, _, until in rows if key in sizes or until < timestamp(now)}
    held = sum(size for key, size, _ in rows if key not in over)
    require(page, account, logged + sum(sizes.values()), quota, held)
    _drop_holds(page, account, over)
    until = timestamp(now + _HELD_FOR)
    page.insert("ledger_holds", [(account, key, n, until) for key, n in sizes.items() if n >= _LEAST_HELD])


def fill(page: Page, account: str, sizes: Mapping[str, int]) -> None:
    """Count stored answers, in place of the room that was held for them."""
    _drop_holds(page, account, sizes)
    add(page, account, sum(sizes.values()))


def _drop_holds(page: Page, account: str, keys: Collection[str]) -> None:
    list(page.among("DELETE FROM ledger_holds WHERE account = ? AND key", [account], keys))


def in_words(size: int) -> str:
    """
    >>> in_words(12), in_words(4_000_000_000), in_words(1_234_567), in_words(999_999)
    ('12 bytes', '4 GB', '1.23 MB', '1 MB')
    """
    rounded = float(f"{size:.3g}")
    for unit, name in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if rounded >= unit:
            return f"{rounded / unit:g} {name}"
    return f"{size} bytes"
