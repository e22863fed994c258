"""Erasing old statements' text, and the keys of answers that are gone, together with their salts."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from accountant.admin import record_change
from accountant.book import PAID, Book, Page, decoding
from accountant.chain import CHARGE, FORGET, FREE, timestamp
from accountant.salts import alias
from accountant.scopes import is_retired
from accountant.snapshot import Progress

_ENTRIES = 2048  # one transaction's work. Gateways wait for it
_PAUSE_SECONDS = 0.002
_OLD = "e.seq > ? AND e.seq <= ? AND e.time < ?"
_TEXTS = (
    f"SELECT e.seq, e.kind FROM ledger_entries AS e JOIN ledger_texts AS t ON t.entry = e.seq WHERE {_OLD}"
)
_CHAINED = f"""
SELECT count(*) FROM ledger_entries AS e WHERE {_OLD} AND e.kind IN ('{CHARGE}', '{FREE}')
AND e.body LIKE ?
"""
# Each key is judged at its last charge, so that no newer statement still needs it. One that names secret
# balances stays, as their mark does.
_KEYS = f"""
SELECT c.key, s.salt, c.entry, e.time,
    EXISTS (SELECT 1 FROM ledger_charges AS o
            JOIN ledger_answers AS a ON a.account = o.account AND a.key = o.key WHERE o.key = c.key),
    EXISTS (SELECT 1 FROM {PAID} AS paid WHERE paid.key = c.key)
FROM ledger_entries AS e JOIN ledger_charges AS c ON c.entry = e.seq JOIN ledger_salts AS s ON s.key = c.key
WHERE {_OLD} AND NOT EXISTS (SELECT 1 FROM ledger_charges AS o WHERE o.key = c.key AND o.entry > c.entry)
AND NOT EXISTS (SELECT 1 FROM ledger_balances AS b WHERE b.account = c.account AND b.name = c.key)
ORDER BY c.entry
"""


@dataclass(slots=True)
class Forgetting:
    """What `forget` did."""

    statements: int = 0
    keys: int = 0
    keys_kept: int = 0  # of stored answers and of open charges
    chained: int = 0  # statements from before format 4, whose text is part of the chain


@dataclass(slots=True)
class _Found:
    texts: dict[int, str]  # the kind of each entry
    keys: dict[str, str] = field(default_factory=dict)  # with their aliases
    kept: int = 0
    can_return: bool = False  # whether a statement could still come to one of the keys


def forget(
    book: Book,
    current: Mapping[str, str],
    before: datetime,
    *,
    stored_before: datetime | None = None,
    dry_run: bool = False,
    reason: str | None = None,
    progress: Progress | None = None,
) -> Forgetting:
    """Drop the text of the statements from `before`, and those of their keys that have no answer.

    Run `prune` first, with the same `current` versions and `stored_before`. A charge that was never answered
    lapses with its key, and so only if it is from before `stored_before` too. It may be stopped at any point.
    """
    cutoff = min(timestamp(before), timestamp(datetime.now(UTC)))
    lapsed, done = timestamp(stored_before) if stored_before else "", Forgetting()
    with book.read() as page:
        last = page.head.seq
    for low in range(0, last, _ENTRIES):
        old = [low, min(low + _ENTRIES, last), cutoff]
        with book.read() as page:
            found = _find(page, old, current, lapsed)
            done.chained += page.sql.run(_CHAINED, [*old, '{"sql":%'])[0][0]
        if (found.texts or found.keys) and not dry_run:
            with book.write() as page:  # again, since a key may have been paid for meanwhile
                _drop(page, found := _find(page, old, current, lapsed), cutoff, reason)
            time.sleep(_PAUSE_SECONDS)
        done.statements += sum(kind in (CHARGE, FREE) for kind in found.texts.values())
        done.keys += len(found.keys)
        done.keys_kept += found.kept
        if progress is not None:
            progress(min(low + _ENTRIES, last), last)
    if (done.statements or done.keys) and not dry_run:
        book.store.compact()
    return done


def _find(page: Page, old: list[object], current: Mapping[str, str], lapsed: str) -> _Found:
    found = _Found(dict(page.sql.run(_TEXTS, old)))
    at, filed = 0, {}
    for key, salt, entry, charged, is_answered, is_open in page.sql.run(_KEYS, old):
        if is_answered:
            found.kept += 1
            continue
        if entry != at:
            at, filed = entry, versions_of(page, entry)
        versions = filed.get(name := alias(key, salt), {})
        if is_open and not versions:  # an epoch's or a run's, which names no statement and may be in use
            continue
        if is_open and charged >= lapsed:
            found.kept += 1
        else:
            found.keys[key] = name
            found.can_return |= not is_retired(versions, current)
    return found


def versions_of(page: Page, charge: int) -> dict[str, dict[str, str]]:
    [(text,)] = page.sql.run("SELECT body FROM ledger_entries WHERE seq = ?", [charge])
    with decoding(f"entry {charge}"):
        body = json.loads(text)
        return dict(zip(body["costs"], body.get("versions", ()), strict=False))


def _drop(page: Page, found: _Found, cutoff: str, reason: str | None) -> None:
    statements = sum(kind in (CHARGE, FREE) for kind in found.texts.values())
    note = f"dropped from before {cutoff[:19]}: statements' texts {statements:,}, keys {len(found.keys):,}"
    record_change(page, FORGET, [note], reason, before=cutoff)
    page.sql.run_many("DELETE FROM ledger_texts WHERE entry = ?", [(entry,) for entry in found.texts])
    renamed = [(name, key) for key, name in found.keys.items()]
    for table in ("ledger_charges", "ledger_pruned"):
        page.sql.run_many(f"UPDATE {table} SET key = ? WHERE key = ?", renamed)
    for table in ("ledger_salts", "ledger_holds"):
        list(page.among(f"DELETE FROM {table} WHERE key", [], found.keys))
    if found.can_return:
        page.put_meta("keys_forgotten", str(page.head.seq))  # see `Shelf.last_prune`
    page.sql.shred()
