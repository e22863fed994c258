"""The balances other than an account's lasting one: those of periods, of teams' members and of data sets."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from accountant.book import Page, decoding
from accountant.chain import CHARGE, Entry
from accountant.records import CAP
from accountant.scopes import LASTING, Purse, Shares, items_of, of_budget, of_caps, price

_ENTRIES_AT_ONCE = 2000


class Spent(NamedTuple):
    amount: Fraction = Fraction(0)  # in the rule's currency
    delta: Fraction = Fraction(0)

    def plus(self, other: tuple[Fraction, Fraction]) -> Spent:
        return Spent(self.amount + other[0], self.delta + other[1])


def read(page: Page, purses: Collection[Purse]) -> dict[Purse, Spent]:
    payers = sorted({purse.payer for purse in purses})
    query = f"SELECT * FROM ledger_spending WHERE payer IN ({', '.join('?' * len(payers))}) AND period"
    found = decoded(page.among(query, payers, {purse.period for purse in purses}))
    return {purse: found.get(purse, Spent()) for purse in purses}


def of_payer(page: Page, payer: str) -> dict[str, Spent]:
    """A payer's spending in each period, in order."""
    rows = page.sql.run("SELECT * FROM ledger_spending WHERE payer = ? ORDER BY period", [payer])
    return {purse.period: spent for purse, spent in decoded(iter(rows)).items()}


def newest_period(page: Page, payer: str) -> str:
    [(period,)] = page.sql.run("SELECT max(period) FROM ledger_spending WHERE payer = ?", [payer])
    return period or LASTING


def decoded(rows: Iterator[tuple[str, str, str, str]]) -> dict[Purse, Spent]:
    with decoding("a balance"):
        return {Purse(payer, period): Spent(Fraction(a), Fraction(d)) for payer, period, a, d in rows}


def put(page: Page, balances: Mapping[Purse, Spent]) -> None:
    if balances:
        page.sql.run_many(
            "INSERT INTO ledger_spending VALUES (?, ?, ?, ?) ON CONFLICT (payer, period) DO UPDATE"
            " SET spent = excluded.spent, delta_spent = excluded.delta_spent",
            [(*purse, *map(str, spent)) for purse, spent in balances.items()],
        )


class Recount:
    """Adds up the log's charges for balances that were not kept when those were made."""

    def __init__(self, rule: str, shares: Callable[[Entry, dict[str, Any]], Shares]) -> None:
        self._rule, self._shares, self._done = rule, shares, 0
        self.totals: defaultdict[Purse, Spent] = defaultdict(Spent)

    def step(self, page: Page) -> bool:
        """Count some more entries, and return whether any are left."""
        span = [self._done, min(self._done + _ENTRIES_AT_ONCE, page.head.seq)]
        query = f"SELECT * FROM ledger_entries WHERE seq > ? AND seq <= ? AND kind = '{CHARGE}'"
        for entry in map(Entry._make, page.sql.run(query, span)):
            with decoding(f"entry {entry.seq}"):
                for purse, costs in self._shares(entry, json.loads(entry.body)).items():
                    self.totals[purse] = self.totals[purse].plus(price(self._rule, tuple(costs)))
        self._done = span[1]
        return self._done < page.head.seq

    def finish(self, page: Page) -> dict[Purse, Spent]:
        while self.step(page):
            pass
        return self.totals


def count_from_log(page: Page) -> None:
    """For a ledger from before format 4: what each member has spent, and what was spent on each day."""

    def shares(entry: Entry, body: dict[str, Any]) -> Shares:
        items, account = list(items_of(body)), body["account"]
        found = of_budget(items, account, entry.analyst, entry.time) | of_caps(items, {}, entry.time)
        return {purse: costs for purse, costs in found.items() if purse.payer not in (account, CAP)}

    with decoding("the cap"):
        rule = page.accounts(CAP)[CAP].budget.rule
    put(page, Recount(rule, shares).finish(page))
