"""Releases that are made once for everyone, and that only the caps pay for.

A table's publications are charged and stored like other releases, on an account that belongs to no analyst.
That account's budget equals the cap, so it never denies a charge. Its spending is what a reader of the table
has seen for free.
"""

from __future__ import annotations

import json
from dataclasses import replace

from accountant import spending
from accountant.accountant import Accountant
from accountant.admin import record_change
from accountant.book import Page, decoding
from accountant.chain import CHARGE, FREE, OMITTED, OUTCOME, SAVED, SETTLE
from accountant.records import CAP, PUBLISHED, Account
from accountant.standing import Standing

_OF_STATEMENTS = CHARGE, SETTLE, OUTCOME, FREE, OMITTED, SAVED  # the kinds of entry that change no grant


def account_of(table: str) -> str:
    return PUBLISHED + table


class Publisher(Accountant):
    """An open accountant, with one table's publications as the payer of every charge. Do not close it."""

    def __init__(self, accountant: Accountant, table: str) -> None:
        vars(self).update(vars(accountant), _standings={}, _quota=None)
        self._table = table

    def open_account(self, reason: str | None = None) -> None:
        """Create the publications' account, or bring its budget up to the cap. Call it before a charge."""
        with self.book.write() as page:
            standing, cap = self._standing(page, "")
            own = replace(standing.balance, budget=cap.budget)
            notes = [f"the marginals of {self._table} are to be published"]
            record_change(page, "publish", notes, reason, accounts=[own])

    def _standing(self, page: Page, name: str) -> tuple[Standing, Account]:
        self._check_pins(page)
        accounts = page.accounts(CAP, id := account_of(self._table))
        with decoding("the cap"):
            cap = accounts[CAP]
        own = accounts.get(id, Account(id, cap.budget))
        return Standing("", id, own.budget, cap.budget, True, frozenset([self._table]), own), cap


def seen_by(page: Page, account: str) -> list[Account]:
    """The accounts of the publications that any member of this budget could ever read."""
    ids = page.sql.run(
        "SELECT id FROM ledger_accounts WHERE substr(id, 1, ?) = ?", [len(PUBLISHED), PUBLISHED]
    )
    if not (published := {id.removeprefix(PUBLISHED) for (id,) in ids}):
        return []
    members = page.sql.run("SELECT name, tables FROM ledger_analysts WHERE account = ?", [account])
    with decoding("an analyst's tables"):
        grants = [json.loads(tables) for _, tables in members]
        if None not in grants and published.difference(*grants):
            earlier = f"SELECT body FROM ledger_entries WHERE kind NOT IN {_OF_STATEMENTS} AND analyst"
            bodies = page.among(earlier, [], (name for name, _ in members))
            grants += [
                body["analyst"]["tables"] for (text,) in bodies if "analyst" in (body := json.loads(text))
            ]
    seen = published if None in grants else published - published.difference(*grants)
    return list(page.accounts(*map(account_of, sorted(seen))).values()) if seen else []


def with_seen(page: Page, account: Account) -> Account:
    """The account as if it had paid for the publications that it can read, for the bounds on overfitting."""
    for one in seen_by(page, account.id):
        paid = [(one.spent, one.delta_spent), *spending.of_payer(page, one.id).values()]
        amount, delta = (sum(parts[1:], parts[0]) for parts in zip(*paid, strict=True))
        account = account.charged(amount, delta, one.tally.releases, one.tally.exposure)
    return account
