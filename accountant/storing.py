"""Storing and reading answers and mechanisms' states, inside a transaction."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from accountant import balances as secret
from accountant import salts, space
from accountant.balances import Balances
from accountant.book import PAID, Page, decoding
from accountant.chain import OWN, SETTLE, Draft, timestamp
from accountant.cost import Cost, decode
from accountant.errors import KeyConflict, LedgerError, StateConflict
from accountant.records import digest

_AFTER_EVERY_CHARACTER = chr(0x10FFFF)  # not printable, so in no key
_SHARED_ANSWER = f"""
SELECT a.entry, a.answer, a.digest FROM {PAID} AS paid
JOIN ledger_answers AS a ON a.account = paid.account AND a.key = paid.key AND a.cost = paid.cost
WHERE paid.key = ? AND paid.cost = ? AND paid.draw <> '{OWN}' ORDER BY a.entry LIMIT 1
"""
# A shared draw's content is only in the row of the first budget that stored it.
HOLDER = "FROM ledger_answers AS h WHERE h.digest = a.digest AND length(h.answer) > 0"
_CONTENT = (
    f"CASE WHEN length(answer) > 0 THEN answer ELSE coalesce((SELECT h.answer {HOLDER} LIMIT 1), answer) END"
)


class State(NamedTuple):
    """What a mechanism remembers for one budget."""

    version: int  # 0 if nothing was ever stored
    content: bytes


class Shelf(NamedTuple):
    """One account's stored answers, within one transaction."""

    page: Page
    account: str

    def keys(self, prefix: str) -> list[str]:
        """All the answered keys that start with the prefix. It reads only an index."""
        rows = self.page.sql.run(
            "SELECT key FROM ledger_answers WHERE account = ? AND key >= ? AND key < ?",
            [self.account, prefix, prefix + _AFTER_EVERY_CHARACTER],
        )
        return [key for (key,) in rows]

    def heads(self, keys: Iterable[str], length: int) -> dict[str, tuple[str, bytes]]:
        """The answered keys, oldest first, each with its answer's time and first bytes, unverified."""
        time = "(SELECT time FROM ledger_entries WHERE seq = entry)"
        columns = f"entry, key, {time}, substr({_CONTENT}, 1, {length:d})"
        rows = self.page.by_key("ledger_answers", columns, self.account, keys)
        return {key: (time, head or b"") for _, key, time, head in sorted(rows)}

    def last_prune(self, prefix: str) -> int:
        """The entry that last dropped any budget's answer with this prefix, or 0. Show it to no analyst.

        A key that was forgotten may have had any prefix.
        """
        [(entry,)] = self.page.sql.run(
            "SELECT max(pruned_by + 0) FROM ledger_pruned WHERE key >= ? AND key < ?",  # + 0: go by the keys
            [prefix, prefix + _AFTER_EVERY_CHARACTER],
        )
        forgotten = self.page.sql.run("SELECT value FROM ledger_meta WHERE name = 'keys_forgotten'")
        return max([entry or 0, *(int(value) for (value,) in forgotten)])

    def paid(self, prefix: str) -> list[str]:
        return paid_under(self.page, self.account, prefix)

    def answers(self, keys: Iterable[str]) -> dict[str, bytes]:
        return answers_of(self.page, self.account, keys)


def answers_of(page: Page, account: str, keys: Iterable[str]) -> dict[str, bytes]:
    rows = page.by_key("ledger_answers", f"key, entry, {_CONTENT}, digest", account, keys)
    return {key: _answer(page, *stored) for key, *stored in rows}


def shared_answer(page: Page, key: str, cost: str) -> bytes | None:
    """The answer of a draw that budgets share, once any of them has stored it."""
    rows = page.sql.run(_SHARED_ANSWER, [key, cost])
    return _answer(page, *rows[0]) if rows else None


def drawn(page: Page, account: str, keys: Collection[str]) -> dict[str, bytes]:
    charges = page.by_key(PAID, "key, cost, draw", account, keys)
    shared = {key: shared_answer(page, key, cost) for key, cost, draw in charges if draw != OWN}
    found = {key: answer for key, answer in shared.items() if answer is not None}
    return found | answers_of(page, account, keys)


def paid_under(page: Page, account: str, prefix: str) -> list[str]:
    """The keys with this prefix that the account has paid for, answered or not, oldest first."""
    rows = page.sql.run(
        f"SELECT key FROM {PAID} AS paid WHERE key >= ? AND key < ? AND account = ? ORDER BY entry",
        [prefix, prefix + _AFTER_EVERY_CHARACTER, account],
    )
    return [key for (key,) in rows]


def costs_under(page: Page, account: str, prefixes: Iterable[str], most: int) -> dict[str, tuple[Cost, ...]]:
    rows = []
    for prefix in set(prefixes):
        rows += page.sql.run(
            "SELECT entry, key, cost FROM ledger_answers"
            " WHERE account = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?",
            [account, prefix, prefix + _AFTER_EVERY_CHARACTER, most],
        )
    with decoding("a stored answer's cost"):
        return {key: decode(text) for _, key, text in sorted(rows)}


def state_of(page: Page, account: str, name: str) -> State:
    rows = page.sql.run(
        "SELECT entry, content, digest FROM ledger_states WHERE account = ? AND name = ?", [account, name]
    )
    return State(rows[0][0], _answer(page, *rows[0])) if rows else State(0, b"")


def version_of(page: Page, account: str, name: str) -> int:
    rows = page.sql.run("SELECT entry FROM ledger_states WHERE account = ? AND name = ?", [account, name])
    return rows[0][0] if rows else 0


def settle(
    page: Page,
    analyst: str,
    account: str,
    costs: Mapping[str, str],
    answers: Mapping[str, bytes],
    states: Mapping[str, State],
    balances: Mapping[str, Balances],
) -> dict[str, bytes]:
    """Store answers, and return for each key the first that this budget, or one sharing its draw, stored."""
    for name, state in states.items():
        if state.version != version_of(page, account, name):
            raise StateConflict(f"the state {name!r} changed after it was read")
    secret.require_unchanged(page, account, balances)
    rows = page.by_key(PAID, "key, cost, draw", account, answers)
    draws = {key: draw for key, text, draw in rows if text == costs[key]}
    if answers.keys() - draws.keys():
        raise LedgerError("the ledger does not hold the charge that this answer needs")
    old, columns = {}, f"key, cost, entry, {_CONTENT}, digest"
    for key, text, *stored in page.by_key("ledger_answers", columns, account, answers):
        require_same_cost(key, text, costs[key])
        old[key] = _answer(page, *stored)
    new, kept = {}, {}
    for key in (key for key in answers if key not in old):
        drawn = None if draws[key] == OWN else shared_answer(page, key, costs[key])
        new[key], kept[key] = (answers[key], answers[key]) if drawn is None else (drawn, b"")
    if new or states or balances:
        filed = {key: (costs[key], digest(new[key]), kept[key]) for key in new}
        _store(page, analyst, account, filed, states, balances)
    if states or balances:
        space.add(page, account, space.STATE_BYTES * (len(states) + len(balances)))
    if new:  # each budget counts a shared draw in full, or its quota would show who had asked before
        space.fill(page, account, {key: len(answer) for key, answer in new.items()})
    return {key: old[key] if key in old else new[key] for key in answers}


def _store(
    page: Page,
    analyst: str,
    account: str,
    answers: Mapping[str, tuple[str, str, bytes]],  # the cost, the digest, and what this row keeps
    states: Mapping[str, State],
    balances: Mapping[str, Balances],
) -> None:
    logged = {name: answers[key][:2] for key, name in salts.aliases(page, answers).items()}
    digests = {name: digest(state.content) for name, state in states.items()}
    body = {"account": account, "answers": logged} | ({"states": digests} if states else {})
    if balances:
        body["balances"] = {name: one.logged() for name, one in balances.items()}
    entry = page.append(Draft(timestamp(), SETTLE, analyst, body))
    secret.put(page, account, balances)
    page.insert("ledger_answers", [(entry, account, key, *answer) for key, answer in answers.items()])
    for name, state in states.items():
        page.sql.run(
            "INSERT INTO ledger_states VALUES (?, ?, ?, ?, ?) ON CONFLICT (account, name) DO UPDATE"
            " SET entry = excluded.entry, digest = excluded.digest, content = excluded.content",
            [account, name, entry, digests[name], state.content],
        )


def require_same_cost(key: str, stored: str, offered: str) -> None:
    if stored != offered:
        raise KeyConflict(f"the key {key!r} has an answer drawn at another cost; put the cost in the key")


def _answer(page: Page, entry: int, content: bytes, expected: str) -> bytes:
    page.newest_answer = max(page.newest_answer, entry)
    return _intact(content, expected)


def _intact(content: bytes, expected: str) -> bytes:
    if not isinstance(content, bytes) or digest(content) != expected:
        raise LedgerError(
            "the ledger is corrupt", detail="a stored answer or state does not match its digest"
        )
    return content
