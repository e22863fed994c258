"""Rebuilding a ledger from its log alone, and comparing the two.

A ledger verifies if all of these hold:

- The hash chain is unbroken.
- Each charge is what its raw costs come to, and was made by an enabled analyst. In each of its periods, it
  fitted their budget, their quota and every cap at that time.
- Each statement's text matches its salted digest, or was dropped by a logged prune.
- Secret balances are open or closed as the log left them, and none was opened again.
- Each balance, budget, analyst, token, owner's login, pin, kept encoding and tally of releases is as the
  log left it.
- Each stored answer and each mechanism's state matches its logged digest.
- Each answer that is gone was dropped by a logged prune and left its digest, and its key was paid for again
  before another answer was stored.
- The cap paid for each shared draw, and every budget that shares it holds the same answer.

Two things are not checked: the content of secret balances, which is in no digest, and the counts of bytes,
on which no guarantee of privacy rests.
"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from accountant import spending
from accountant.book import PAID, Book, decode_analyst
from accountant.chain import (
    CHARGE,
    FIRST,
    FORGET,
    FREE,
    JOINED,
    OMITTED,
    OUTCOME,
    OWN,
    PRUNE,
    SAVED,
    SETTLE,
    START,
    Entry,
    Head,
)
from accountant.ledger.base import Row
from accountant.records import (
    PUBLISHED,
    Account,
    Terms,
    decode_account,
    decode_budget,
    decode_login,
    decode_pins,
    decode_terms,
    digest,
    pruned_digest,
)
from accountant.replay import Problem, Purses
from accountant.salts import alias, salted
from accountant.scopes import Item, items_of
from accountant.snapshot import Batch, Progress, Snapshot

_UNREADABLE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_ROWS = {SETTLE: "stored answers", PRUNE: "pruned answers"}
_JOINED_TO_NOTHING = f"""
SELECT min(j.entry) FROM ledger_charges AS j
WHERE j.entry > ? AND j.entry <= ? AND j.draw = '{JOINED}' AND NOT EXISTS (
    SELECT 1 FROM ledger_charges AS f
    WHERE f.key = j.key AND f.cost = j.cost AND f.draw = '{FIRST}' AND f.entry < j.entry AND NOT EXISTS (
        SELECT 1 FROM ledger_pruned AS p WHERE p.key = f.key AND p.account = f.account AND p.cost = f.cost
        AND p.entry > f.entry AND p.pruned_by < j.entry))
"""
_SECOND_DRAW = f"""
SELECT min(a.entry) FROM ledger_answers AS a
JOIN {PAID} AS mine ON mine.key = a.key AND mine.account = a.account AND mine.cost = a.cost
JOIN {PAID} AS other ON other.key = a.key AND other.account <> a.account AND other.cost = a.cost
JOIN ledger_answers AS b ON b.account = other.account AND b.key = a.key AND b.cost = a.cost
WHERE a.entry > ? AND a.entry <= ? AND mine.draw <> '{OWN}' AND other.draw <> '{OWN}'
AND b.entry < a.entry AND b.digest <> a.digest
"""
_DRAWN_AGAIN_FREE = """
SELECT min(a.entry) FROM {} AS a
JOIN ledger_pruned AS p ON p.key = a.key AND p.account = a.account AND p.cost = a.cost AND p.entry < a.entry
WHERE a.entry > ? AND a.entry <= ? AND NOT EXISTS (
    SELECT 1 FROM ledger_charges AS c WHERE c.key = a.key AND c.account = a.account AND c.cost = a.cost
    AND c.entry > p.pruned_by AND c.entry < a.entry)
"""


@dataclass(frozen=True, slots=True)
class Verification:
    head: Head  # the last entry that was found good
    charges: int
    answers: int
    accounts: dict[str, Account]  # recomputed from the raw costs
    problem: str | None = None
    bad_entry: int | None = None  # None too if the problem lies in no one entry
    known_head_at: int | None = None


def verify(book: Book, *, known_head: str | None = None, progress: Progress | None = None) -> Verification:
    """Check the chain, and that every balance, budget, analyst, charge and stored answer follows from it.

    Whoever can write to the ledger can also rewrite the whole chain, or put an old copy back. Only a head
    hash that was kept somewhere else shows that: pass it as `known_head`.
    """
    snapshot = Snapshot(book)
    replay = _Replay(known_head)
    problem = bad_entry = None
    try:
        for batch in snapshot.batches(progress):
            low = replay.head.seq
            replay.take(batch)
            if replay.has_shared_draws:
                _check_shared_draws(book, low, replay.head.seq)
            if replay.has_pruned:
                _check_pruned_keys(book, low, replay.head.seq)
        replay.compare(snapshot)
    except Problem as found:
        problem, bad_entry = str(found), found.entry
    return Verification(
        replay.head,
        replay.charges,
        replay.answers,
        replay.purses.accounts(),
        problem,
        bad_entry,
        replay.known_head_at,
    )


def _check_shared_draws(book: Book, low: int, high: int) -> None:
    """In the database, since the keys of a long ledger would not fit in memory."""
    with book.read() as page:
        [(unpaid,)], [(redrawn,)] = (page.sql.run(q, [low, high]) for q in (_JOINED_TO_NOTHING, _SECOND_DRAW))
    if unpaid is not None:
        raise Problem("shares a draw that the cap never paid for", unpaid)
    if redrawn is not None:
        raise Problem("stores a second answer for a shared draw", redrawn)


def _check_pruned_keys(book: Book, low: int, high: int) -> None:
    for table in ("ledger_answers", "ledger_pruned"):
        with book.read() as page:
            [(free,)] = page.sql.run(_DRAWN_AGAIN_FREE.format(table), [low, high])
        if free is not None:
            raise Problem("stores a new answer for a pruned key without a new charge", free)


class _Replay:
    def __init__(self, known_head: str | None) -> None:
        self.head = START
        self.charges = self.answers = 0
        self.known_head_at: int | None = None
        self._known_head = known_head
        self.purses = Purses()
        self._secrets: dict[tuple[str, str], tuple[int, str | None, bool]] = {}
        self._analysts: dict[str, dict[str, Any]] = {}
        self._logins: dict[tuple[str, str], object] = {}  # None once removed
        self._terms: dict[str, Terms] = {}
        self._pins = ""
        self._textless = ("", 0)  # the time and number of the latest entry whose text no prune explains yet
        self._encodings: str | None = None
        self._sealed: str | None = None
        self._restated: list[object] = []
        self._states: dict[tuple[str, str], tuple[int, str, str]] = {}  # the entry, and the digest twice
        self.has_shared_draws = self.has_pruned = False

    def take(self, batch: Batch) -> None:
        rows: defaultdict[object, set[Row]] = defaultdict(set)
        texts = {number: salted(salt, text) for number, salt, text in batch.texts}

        def name(key: str) -> str:
            return alias(key, batch.salts.get(key))

        for number, account, key, *rest in batch.charges:
            rows[number].add((CHARGE, account, name(key), *rest))
        for number, account, key, cost, stated, answer in batch.answers:
            elsewhere = answer is None or (number, key) in batch.borrowed
            found = stated if elsewhere else isinstance(answer, bytes) and digest(answer)
            rows[number].add((SETTLE, account, name(key), cost, stated, found))
        for number, account, key, cost, stated, _ in batch.pruned:
            rows[number].add((SETTLE, account, name(key), cost, stated, stated))
        dropped = defaultdict(list)
        for number, _, key, _, _, pruned_by in batch.dropped:
            dropped[pruned_by].append((number, name(key)))
        for pruned_by, answers in dropped.items():
            rows[pruned_by].add((PRUNE, pruned_digest(answers)))
        for entry in batch.entries:
            if entry.seq != self.head.seq + 1:
                raise Problem("is missing", self.head.seq + 1)
            try:
                if entry.hash != entry.hash_after(self.head.hash):
                    raise Problem("was altered: it does not match its hash and the one before", entry.seq)
                body = json.loads(entry.body)
                self._check_text(entry, body, texts.pop(entry.seq, None))
                if self._apply(entry, body) != rows.pop(entry.seq, set()):
                    what = _ROWS.get(entry.kind, "keys marked as paid")
                    raise Problem(f"does not match the {what}: one was altered, added or removed", entry.seq)
            except _UNREADABLE as error:
                raise Problem("cannot be read", entry.seq) from error
            self.head = Head(entry.seq, entry.hash)
            if entry.hash == self._known_head:
                self.known_head_at = entry.seq
        if rows:
            raise Problem("a stored answer or a paid key belongs to no entry")

    def _check_text(self, entry: Entry, body: dict[str, Any], found: str | None) -> None:
        if found is not None and found != body.get("text"):
            raise Problem("was altered: its text does not match its digest", entry.seq)
        if found is None and "text" in body:
            self._textless = max(self._textless, (entry.time, entry.seq))
        if entry.kind == FORGET and self._textless[0] < body["before"]:
            self._textless = ("", 0)

    def _apply(self, entry: Entry, body: dict[str, Any]) -> set[Row]:
        """Replay one entry, and return the rows that it must have left."""
        if entry.kind in (OUTCOME, FREE, OMITTED, SAVED):
            return set()
        if entry.kind == CHARGE:
            self._charge(entry, body, items := list(items_of(body)))
            draws = body.get("draws", {})
            return {
                (CHARGE, body["account"], key, cost, entry.analyst, draws.get(key, OWN), item.scope)
                for (key, cost), item in zip(body["costs"].items(), items, strict=True)
            }
        if entry.kind == SETTLE:
            answers = body["answers"].items()
            self.answers += len(answers)
            for name, logged in body.get("states", {}).items():
                self._states[body["account"], name] = (entry.seq, logged, logged)
            for name, expires in body.get("balances", {}).items():
                if self._secrets.get((body["account"], name), (0, ""))[1] is None:
                    raise Problem("stores secret balances that were closed", entry.seq)
                self._secrets[body["account"], name] = (entry.seq, expires, False)
            return {(SETTLE, body["account"], key, cost, logged, logged) for key, (cost, logged) in answers}
        if entry.kind == PRUNE:
            self.has_pruned = True
            return {(PRUNE, body["pruned"])}
        for id, text in body.get("budgets", {}).items():
            self.purses.set_budget(entry, id, decode_budget(text))
        if "analyst" in body:
            self._analysts[entry.analyst] = body["analyst"]
            self._terms[entry.analyst] = decode_terms(body["analyst"].get("terms", {}))
        if "login" in body:
            id, logged = body["login"]
            self._logins[entry.kind, id] = logged
        if "pins" in body:
            self._pins = body["pins"]
            self.purses.set_caps(decode_pins(self._pins).caps)
        self._encodings = body.get("encodings", self._encodings)
        self._sealed = body.get("sealed_through", self._sealed)
        self._restated += [body["restated"]] if "restated" in body else []
        return set()

    def _charge(self, entry: Entry, body: dict[str, Any], items: list[Item]) -> None:
        account, analyst = body["account"], self._analysts.get(entry.analyst)
        terms = self._terms.get(entry.analyst) or Terms()
        if not entry.analyst and account.startswith(PUBLISHED):
            analyst = {"enabled": True, "account": account}
        if analyst is None or not analyst["enabled"] or analyst["account"] != account or terms.published_only:
            raise Problem("charges a budget that its analyst could not use", entry.seq)
        self.purses.charge(entry, body, items, terms.own_quota)
        self.has_shared_draws |= JOINED in body.get("draws", {}).values()
        self.charges += 1

    def compare(self, snapshot: Snapshot) -> None:
        if self.head == START or snapshot.rows_past_head:
            raise Problem("is missing: the end of the log was cut off", self.head.seq + 1)
        if self._textless[1] and self._textless[0] >= snapshot.forgotten_since():
            raise Problem("has lost its text, which no prune dropped", self._textless[1])
        try:
            accounts = {row[0]: decode_account(*row) for row in snapshot.accounts}
            analysts = {row[0]: decode_analyst(*row).logged() for row in snapshot.analysts}
            logins = {row[:2]: decode_login(*row).logged() for row in snapshot.logins}
        except _UNREADABLE as error:
            raise Problem("an account, an analyst or a login cannot be read") from error
        self.purses.compare(accounts, spending.decoded(iter(snapshot.spending)))
        balances = {
            (account, name): (entry, expires, bool(filled) and expires is None)
            for account, name, entry, expires, _, filled in snapshot.balances
        }
        for account, name in sorted(balances.keys() | self._secrets.keys()):
            if balances.get((account, name)) != self._secrets.get((account, name)):
                raise Problem(f"the secret balances {name!r} of {account!r} are not as the log left them")
        states = {
            (account, name): (entry, stated, isinstance(content, bytes) and digest(content))
            for account, name, entry, stated, content in snapshot.states
        }
        for account, name in sorted(states.keys() | self._states.keys()):
            if states.get((account, name)) != self._states.get((account, name)):
                raise Problem(f"the state {name!r} of {account!r} is not as the log left it")
        for name in sorted(analysts.keys() | self._analysts.keys()):
            if analysts.get(name) != self._analysts.get(name):
                raise Problem(f"the analyst {name!r} is not as the log left them")
        for kind, id in sorted(logins.keys() | self._logins.keys()):
            if logins.get((kind, id)) != self._logins.get((kind, id)):
                raise Problem(f"the {kind} {id!r} is not as the log left it")
        if ("pins", self._pins) not in snapshot.meta:
            raise Problem("the pinned protection of the tables is not as the log left it")
        if self._encodings != next((value for name, value in snapshot.meta if name == "encodings"), None):
            raise Problem("the encodings of the tables are not as the log left them")
        meta: dict[str, str] = dict(snapshot.meta)
        if (self._sealed, json.dumps(self._restated)) != (
            meta.get("sealed_through"),
            meta.get("restated", "[]"),
        ):
            raise Problem("the sealed or restated days are not as the log left them")
        if self._known_head is not None and self.known_head_at is None:
            raise Problem(
                "the given head is not in the log: the ledger was rolled back, rewritten or replaced"
            )
