"""Reading and writing the ledger's tables, in transactions that notice a replaced or rolled-back ledger."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from accountant.chain import START, Draft, Head
from accountant.errors import LedgerError, UnknownAnalyst
from accountant.ledger.base import Row, Sql, Store, check_format
from accountant.records import (
    NAME,
    Account,
    Analyst,
    Login,
    Pins,
    decode_account,
    decode_login,
    decode_pins,
    decode_terms,
    encode_account,
    is_analyst_name,
)
from accountant.salts import without_text

ACCOUNT_COLUMNS = "id, budget, spent, delta_spent, tally"
ANALYST_COLUMNS = "name, account, enabled, tables, credential, terms"
LOGIN_COLUMNS = "kind, id, analyst, credential, label, created, expires"
# The charges that still cover their keys. One whose answer was pruned would otherwise buy a second draw.
PAID = """(SELECT * FROM ledger_charges AS c WHERE NOT EXISTS (
    SELECT 1 FROM ledger_pruned AS p
    WHERE p.key = c.key AND p.account = c.account AND p.cost = c.cost AND p.entry > c.entry))"""
_KEYS_AT_ONCE = 500
_STATE = """
SELECT (SELECT max(seq) FROM ledger_entries),
       (SELECT hash FROM ledger_entries ORDER BY seq DESC LIMIT 1),
       (SELECT hash FROM ledger_entries WHERE seq = ?),
       (SELECT value FROM ledger_meta WHERE name = 'format'),
       (SELECT value FROM ledger_meta WHERE name = 'pins')
"""


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turn a failure to decode a row of the ledger into a LedgerError that says it is corrupt."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise LedgerError("the ledger is corrupt", detail=f"{what} cannot be read") from error


class Page:
    """One transaction's view of the ledger."""

    def __init__(self, sql: Sql, head: Head, pins: str) -> None:
        self.sql = sql
        self.head = head
        self.pins_text = pins
        self.newest_answer = 0  # the latest entry whose stored answer or state it has read

    @property
    def pins(self) -> Pins:
        with decoding("the pinned policy"):
            return decode_pins(self.pins_text)

    def accounts(self, *ids: str) -> dict[str, Account]:
        """The accounts with these ids, or all of them if no id is given. Unknown ids are left out."""
        where = f" WHERE id IN ({_marks(ids)})" if ids else ""
        rows = self.sql.run(f"SELECT {ACCOUNT_COLUMNS} FROM ledger_accounts{where}", ids)
        with decoding("an account"):
            return {row[0]: decode_account(*row) for row in rows}

    def analysts(self, *names: str) -> dict[str, Analyst]:
        """The analysts with these names, or all of them if no name is given. Unknown names are left out."""
        where = f" WHERE name IN ({_marks(names)})" if names else ""
        rows = self.sql.run(f"SELECT {ANALYST_COLUMNS} FROM ledger_analysts{where}", names)
        with decoding("an analyst"):
            return {row[0]: decode_analyst(*row) for row in sorted(rows)}

    def analyst(self, name: str) -> Analyst:
        found = self.analysts(name) if is_analyst_name(name) else {}
        if name not in found:
            raise UnknownAnalyst(name)
        return found[name]

    def analyst_by_credential(self, credential: str) -> Analyst | None:
        """The analyst who has this credential, even one who is disabled or removed."""
        rows = self.sql.run("SELECT min(name) FROM ledger_analysts WHERE credential = ?", [credential])
        return self.analyst(rows[0][0]) if credential and rows[0][0] else None

    def logins(self, kind: str, id: str | None = None) -> list[Login]:
        """The log-ins of one kind, oldest first. With an id, only the log-in that has it."""
        if id is not None and not NAME.fullmatch(id):
            return []
        where, given = ("kind = ?", [kind]) if id is None else ("kind = ? AND id = ?", [kind, id])
        rows = self.sql.run(f"SELECT {LOGIN_COLUMNS} FROM ledger_logins WHERE {where}", given)
        with decoding("a login"):
            return sorted((decode_login(*row) for row in rows), key=lambda login: (login.created, login.id))

    def by_key(self, table: str, columns: str, account: str, keys: Iterable[str]) -> Iterator[Row]:
        """An account's rows with these keys, from `PAID` or `ledger_answers`, which is called `a`."""
        return self.among(f"SELECT {columns} FROM {table} AS a WHERE account = ? AND key", [account], keys)

    def among(self, query: str, parameters: Sequence[object], keys: Iterable[str]) -> Iterator[Row]:
        """The rows of `<query> IN (<keys>)`, fetched in batches so that there may be any number of keys."""
        wanted = list(keys)
        for start in range(0, len(wanted), _KEYS_AT_ONCE):
            part = wanted[start : start + _KEYS_AT_ONCE]
            yield from self.sql.run(f"{query} IN ({_marks(part)})", [*parameters, *part])

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            self.sql.run_many(f"INSERT INTO {table} VALUES ({_marks(rows[0])})", rows)

    def append(self, *drafts: Draft) -> int:
        """Add entries to the log, and return the number of the last."""
        entries, texts = [], []
        for draft, text in map(without_text, drafts):
            entries.append(entry := draft.after(self.head))
            texts += [] if text is None else [(entry.seq, *text)]
            self.head = Head(entry.seq, entry.hash)
        self.insert("ledger_entries", entries)
        self.insert("ledger_texts", texts)
        return self.head.seq

    def put_accounts(self, *accounts: Account) -> None:
        self.sql.run_many(
            "INSERT INTO ledger_accounts VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
            " SET budget = excluded.budget, spent = excluded.spent, delta_spent = excluded.delta_spent,"
            " tally = excluded.tally",
            [encode_account(one) for one in accounts],
        )

    def put_analyst(self, analyst: Analyst) -> None:
        tables = json.dumps(None if analyst.tables is None else sorted(analyst.tables))
        terms = json.dumps(analyst.terms.logged())
        self.sql.run(
            "INSERT INTO ledger_analysts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE"
            " SET account = excluded.account, enabled = excluded.enabled, tables = excluded.tables,"
            " credential = excluded.credential, terms = excluded.terms",
            [analyst.name, analyst.account, int(analyst.enabled), tables, analyst.credential, terms],
        )

    def put_meta(self, name: str, value: str) -> None:
        self.sql.run(
            "INSERT INTO ledger_meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            [name, value],
        )


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def decode_analyst(
    name: str, account: str, enabled: int, tables: str, credential: str, terms: str = "{}"
) -> Analyst:
    granted = None if (listed := json.loads(tables)) is None else frozenset(listed)
    return Analyst(name, account, enabled == 1, granted, credential, decode_terms(json.loads(terms)))


class Book:
    """Opens transactions on a ledger. It refuses one that lacks the newest entry that it has seen there."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._seen = START
        self._durable = 0  # the latest entry that is known to survive a failover
        self._seen_lock = threading.Lock()
        self._closed = False

    @property
    def seen(self) -> Head:
        """The newest entry that any of its transactions has seen. It reads nothing."""
        return self._seen

    def read(self) -> AbstractContextManager[Page]:
        return self._page(self.store.read())

    def write(self) -> AbstractContextManager[Page]:
        return self._page(self.store.write())

    def close(self) -> None:
        self._closed = True
        self.store.close()

    @contextmanager
    def _page(self, transaction: AbstractContextManager[Sql]) -> Iterator[Page]:
        if self._closed:
            raise LedgerError("the ledger is closed")
        seen = self._seen  # taken first, so that the transaction's view cannot be older
        with transaction as sql:
            [(seq, newest, hash_at_seen, stated_format, pins)] = sql.run(_STATE, [seen.seq])
            check_format(stated_format)
            if seen != START and hash_at_seen != seen.hash:
                raise LedgerError(
                    "the ledger was replaced or rolled back while in use",
                    detail=f"{self.store.label} no longer holds entry {seen.seq} with hash {seen.hash}",
                )
            page = Page(sql, START if seq is None else Head(seq, newest), pins)
            yield page
        durable = page.head.seq if page.head.seq > (seq or 0) else self._durable  # by its own commit
        if page.newest_answer > durable:  # if a failover lost that answer, its charge would buy a second
            self.store.confirm()
            durable = page.head.seq
        with self._seen_lock:
            self._seen, self._durable = max(self._seen, page.head), max(self._durable, durable)
