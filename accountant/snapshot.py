"""Reading the whole ledger as it was at one entry, in short transactions, while others go on writing.

That works because entries never change, each row names its entry, and answers, texts and keys are only ever
dropped. The tables that do change are read first, in one transaction.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from accountant.book import ACCOUNT_COLUMNS, ANALYST_COLUMNS, LOGIN_COLUMNS, Book, decoding
from accountant.chain import FORGET, Entry
from accountant.ledger.base import Row
from accountant.storing import HOLDER

Progress = Callable[[int, int], None]  # entries done, entries in all

_ENTRIES = 256
_SMALL_ANSWER = 4096  # a larger one is fetched alone
_LOWEST = -(2**63)
_ANSWERS = f"""
SELECT entry, account, key, cost, digest, CASE WHEN length(answer) <= {_SMALL_ANSWER} THEN answer END
FROM ledger_answers WHERE entry > ? AND entry <= ? ORDER BY entry
"""
_BORROWED = f"""
SELECT entry, key FROM ledger_answers AS a
WHERE entry > ? AND entry <= ? AND length(answer) = 0 AND EXISTS (SELECT 1 {HOLDER})
"""
_PRUNED = "SELECT entry, account, key, cost, digest, pruned_by FROM ledger_pruned"


@dataclass(frozen=True, slots=True)
class Batch:
    """Some consecutive entries, and the rows that name them."""

    entries: list[Entry]
    charges: list[Row]
    answers: Iterator[Row]  # the content is None if it has been pruned since the batch was read
    borrowed: set[Row]  # the entry and key of each answer whose content another row holds
    pruned: list[Row]  # the answers that these entries stored, and that are gone
    dropped: list[Row]  # the answers that these entries pruned
    texts: list[Row]
    salts: dict[str, str]  # of the keys in all these rows


class Snapshot:
    def __init__(self, book: Book, *, with_secrets: bool = False) -> None:
        self._book = book
        with book.read() as page:
            self.head = page.head
            self.meta = page.sql.run("SELECT name, value FROM ledger_meta")
            self.accounts = page.sql.run(f"SELECT {ACCOUNT_COLUMNS} FROM ledger_accounts")
            self.logins = page.sql.run(f"SELECT {LOGIN_COLUMNS} FROM ledger_logins")
            self.states = page.sql.run("SELECT account, name, entry, digest, content FROM ledger_states")
            self.analysts = page.sql.run(f"SELECT {ANALYST_COLUMNS} FROM ledger_analysts")
            self.spending = page.sql.run("SELECT * FROM ledger_spending")
            content = "content" if with_secrets else "length(content) > 0"
            self.balances = page.sql.run(
                f"SELECT account, name, entry, expires, digest, {content} FROM ledger_balances"
            )
            self.usage = page.sql.run("SELECT account, bytes FROM ledger_usage")
            self.rows_past_head = any(
                page.sql.run(f"SELECT 1 FROM ledger_{rows} > ? LIMIT 1", [self.head.seq])
                for rows in (
                    "charges WHERE entry",
                    "answers WHERE entry",
                    "pruned WHERE entry",
                    "pruned WHERE pruned_by",
                )
            )

    def batches(self, progress: Progress | None = None) -> Iterator[Batch]:
        low = _LOWEST
        while low < self.head.seq:
            with self._book.read() as page:
                rows = page.sql.run(
                    "SELECT seq, time, kind, analyst, charge, body, hash FROM ledger_entries"
                    f" WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT {_ENTRIES}",
                    [low, self.head.seq],
                )
                span = [low, rows[-1][0] if rows else self.head.seq]
                charges = page.sql.run(
                    "SELECT entry, account, key, cost, analyst, draw, scope FROM ledger_charges"
                    " WHERE entry > ? AND entry <= ?",
                    span,
                )
                answers = page.sql.run(_ANSWERS, span)
                borrowed = set(page.sql.run(_BORROWED, span))
                pruned = page.sql.run(f"{_PRUNED} WHERE entry > ? AND entry <= ?", span)
                dropped = page.sql.run(f"{_PRUNED} WHERE pruned_by > ? AND pruned_by <= ?", span)
                texts = page.sql.run("SELECT * FROM ledger_texts WHERE entry > ? AND entry <= ?", span)
                keys = {row[2] for rows in (charges, answers, pruned, dropped) for row in rows}
                salts: dict[str, str] = dict(page.among("SELECT * FROM ledger_salts WHERE key", [], keys))
            entries = list(map(Entry._make, rows))
            yield Batch(entries, charges, map(self._whole, answers), borrowed, pruned, dropped, texts, salts)
            low = span[1]
            if progress is not None:
                progress(low, self.head.seq)

    def forgotten_since(self) -> str:
        """The latest time from before which texts and keys were dropped while it was read, if any."""
        with self._book.read() as page:
            query = "SELECT body FROM ledger_entries WHERE seq > ? AND kind = ?"
            rows = page.sql.run(query, [self.head.seq, FORGET])
        with decoding("the log"):
            return max((json.loads(body)["before"] for (body,) in rows), default="")

    def _whole(self, row: Row) -> Row:
        if row[-1] is not None:
            return row
        with self._book.read() as page:
            found = page.sql.run(
                "SELECT answer FROM ledger_answers WHERE entry = ? AND account = ? AND key = ?", row[:3]
            )
        return (*row[:-1], found[0][0] if found else None)
