"""Writing one of the owner's changes to the ledger, and describing it in words for the log."""

from __future__ import annotations

import getpass
import os
from collections.abc import Mapping, Sequence

from accountant.book import Book, Page, decoding
from accountant.budget import Budget
from accountant.chain import FREE_TEXT, Draft, clip, timestamp
from accountant.records import CAP, Account, Analyst, Pins, Terms, encode_budget


class AdminBase:
    def __init__(self, book: Book) -> None:
        self._book = book


def record_change(
    page: Page,
    kind: str,
    notes: Sequence[str],
    reason: str | None,
    *,
    analyst: Analyst | None = None,
    accounts: Sequence[Account] = (),
    pins: Pins | None = None,
    about: str = "",
    **more: object,
) -> None:
    """Write the new state, and an entry from which an auditor can rebuild it."""
    body = {"by": _operator(), "reason": clip(reason or "", FREE_TEXT), "change": "; ".join(notes), **more}
    if accounts:
        page.put_accounts(*accounts)
        body["budgets"] = {account.id: encode_budget(account.budget) for account in accounts}
    if analyst is not None:
        page.put_analyst(analyst)
        body["analyst"] = analyst.logged()
    if pins is not None:
        page.put_meta("pins", pins.encode())
        body["pins"] = pins.encode()
    page.append(Draft(timestamp(), kind, analyst.name if analyst else about, body))


def _operator() -> str:
    """The operating system's name for this process's user, which no environment variable changes."""
    if os.name != "posix":
        return getpass.getuser()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


def cap_of(accounts: Mapping[str, Account]) -> Account:
    with decoding("the cap"):
        return accounts[CAP]


def budget_notes(old: Budget, new: Budget) -> list[str]:
    totals = (("ε", old.epsilon, new.epsilon), ("δ", old.delta, new.delta))
    notes = [f"{name} from {float(a):.12g} to {float(b):.12g}" for name, a, b in totals if a != b]
    others = (("rule", old.rule, new.rule), ("queries", old.queries, new.queries))
    return notes + [f"{name} from {a} to {b}" for name, a, b in others if a != b]


def tables_in_words(analyst: Analyst) -> str:
    return "all tables" if analyst.tables is None else f"tables {', '.join(sorted(analyst.tables))}"


def terms_in_words(terms: Terms) -> list[str]:
    words = {
        "standing statements": terms.standing,
        "publications only": terms.published_only,
        f"acts for team {terms.acts_for}": terms.acts_for,
        "enrols members": terms.enrol,
        f"quota {100 * float(terms.quota or 0):.12g}%{' for each' * terms.enrol}": terms.quota is not None,
        "removed": terms.removed,
    }
    return [text for text, holds in words.items() if holds]
