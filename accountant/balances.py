"""Secret balances: what each person has used of a standing statement's limit.

Their size would reveal the number of people. So no quota counts their true size, and the log holds neither
their size nor a digest of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from accountant.book import Page, decoding
from accountant.chain import SETTLE, Draft, timestamp
from accountant.errors import LedgerError, StateConflict
from accountant.records import digest

_OF_NAME = "FROM ledger_balances WHERE account = ? AND name = ?"


@dataclass(frozen=True, slots=True)
class Balances:
    """One named set of secret balances, as it is read from the ledger or is to be stored there."""

    version: int  # 0 if nothing was ever stored
    content: bytes | None = field(repr=False)  # None once closed, which is for good
    expires: date | None = None  # the first day on which `close_expired` closes them; open ones need it

    def logged(self) -> str | None:
        """The day on which they expire, or None if they are closed."""
        if self.content is None:
            return None
        if self.expires is None:
            raise ValueError("open balances need a day on which they expire")
        return f"{self.expires:%Y-%m-%d}"


def read(page: Page, account: str, name: str) -> Balances:
    rows = page.sql.run(f"SELECT entry, expires, digest, content {_OF_NAME}", [account, name])
    if not rows:
        return Balances(0, b"")
    [(entry, expires, stated, content)] = rows
    page.newest_answer = max(page.newest_answer, entry)
    if expires is None:
        return Balances(entry, None)
    if not isinstance(content, bytes) or digest(content) != stated:
        raise LedgerError("the ledger is corrupt", detail="secret balances do not match their digest")
    with decoding("the expiry of secret balances"):
        return Balances(entry, content, date.fromisoformat(expires))


def require_unchanged(page: Page, account: str, balances: Mapping[str, Balances]) -> None:
    for name, new in balances.items():
        rows = page.sql.run(f"SELECT entry, expires IS NULL {_OF_NAME}", [account, name])
        version, closed = rows[0] if rows else (0, False)
        if closed or version != new.version:
            raise StateConflict(f"the balances {name!r} {'are closed' if closed else 'have changed'}")


def put(page: Page, account: str, balances: Mapping[str, Balances]) -> None:
    """Store these balances, with the entry that was just appended as their version."""
    for name, new in balances.items():
        content = new.content or b""
        page.sql.run(
            "INSERT INTO ledger_balances VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (account, name) DO UPDATE SET"
            " entry = excluded.entry, expires = excluded.expires, digest = excluded.digest,"
            " content = excluded.content",
            [account, name, page.head.seq, new.logged(), digest(content), content],
        )
        if new.content is None:
            page.sql.shred()


def expired(page: Page, day: date) -> list[tuple[str, str]]:
    return page.sql.run("SELECT account, name FROM ledger_balances WHERE expires <= ?", [f"{day:%Y-%m-%d}"])


def close_expired(page: Page, day: date) -> int:
    closing: defaultdict[str, dict[str, Balances]] = defaultdict(dict)
    for account, name in expired(page, day):
        closing[account][name] = Balances(0, None)
    for account, its in closing.items():
        body = {"account": account, "answers": {}, "balances": dict.fromkeys(its)}
        page.append(Draft(timestamp(), SETTLE, "", body))
        put(page, account, its)
    return sum(map(len, closing.values()))
