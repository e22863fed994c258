"""Charging, and storing the answers that were paid for. Everything here is thread-safe."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import Self

from accountant.admin import Admin, start_ledger
from accountant.backlog import Backlog
from accountant.book import Book, Page, decoding
from accountant.budget import Budget
from accountant.chain import (
    CHARGE,
    CHARGED_TEXT,
    FREE,
    FREE_TEXT,
    OUTCOME,
    SETTLE,
    Draft,
    Request,
    clip,
    timestamp,
)
from accountant.cost import Approximate, Cost, Pure, delta_of, encode
from accountant.errors import (
    AnalystDisabled,
    BudgetExhausted,
    KeyConflict,
    LedgerError,
    LedgerMissing,
    PolicyChanged,
    UnknownAnalyst,
)
from accountant.exact import approximately, round_up
from accountant.ledger import Location, connect
from accountant.ledger.base import MIGRATIONS, Store
from accountant.log import OUTCOMES, REPORTED, HistoryItem, read_log
from accountant.records import CAP, NAME, Account, Pins, digest, team_of

HISTORY_LENGTH = 1000
LONGEST_KEY = 256
MOST_NOTICES = 16


@dataclass(frozen=True, slots=True)
class Standing:
    """What an analyst may know of their budget. It holds nothing of the cap's balance."""

    analyst: str
    account: str  # the budget that pays: their own, or their team's
    budget: Budget
    cap: Budget
    enabled: bool
    tables: frozenset[str] | None  # None means all
    balance: Account

    @property
    def team(self) -> str | None:
        return team_of(self.account)

    @property
    def share_spent(self) -> Fraction:
        return self.balance.share_spent

    @property
    def epsilon_spent(self) -> float:
        return self.balance.epsilon_spent

    @property
    def queries_left(self) -> int:
        return self.balance.queries_left


@dataclass(frozen=True, slots=True)
class Receipt:
    """Proof that some keys are paid for."""

    standing: Standing  # after the charge
    share: Fraction  # of the budget, newly charged
    costs: Mapping[str, str]  # every key that it covers, with the cost as the ledger writes it
    entry: int | None  # None if every key had been paid for already


class Accountant:
    """Use `open` or `create`, and close it, or the last moments' outcomes may miss the log."""

    def __init__(self, store: Store, *, created: bool = False) -> None:
        self.created = created  # whether opening it made the ledger
        self.location = store.label
        self.book = Book(store)
        self.admin = Admin(self.book)
        self._backlog = Backlog(self.book)
        self._protection: Mapping[str, str] = {}
        self._accepted_pins = ""
        with self.book.read() as page, decoding("the secret"):
            [(secret,)] = page.sql.run("SELECT value FROM ledger_meta WHERE name = 'secret'")
            self.secret = bytes.fromhex(secret)  # random, and the same for every process of this ledger

    @classmethod
    def open(cls, location: Location) -> Self:
        """The ledger in a SQLite file, or at a postgresql:// URL. An older format is brought up to date."""
        return cls._open(location, None, {})

    @classmethod
    def create(cls, location: Location, cap: Budget, protection: Mapping[str, str] | None = None) -> Self:
        """Like `open`, but makes the ledger if there is none. One that exists keeps its cap and spending."""
        return cls._open(location, cap, protection or {})

    @classmethod
    def _open(cls, location: Location, cap: Budget | None, protection: Mapping[str, str]) -> Self:
        store = connect(location, create=cap is not None)
        try:
            with store.read() as sql:
                found = store.format(sql)
            if found < len(MIGRATIONS):
                with store.write() as sql:
                    found = store.format(sql)  # another process may have been first
                    store.migrate(sql)
                    if found == 0:
                        if cap is None:
                            raise LedgerMissing("the database holds no ledger", detail=store.label)
                        start_ledger(sql, cap, protection)
            return cls(store, created=found == 0)
        except BaseException:
            store.close()
            raise

    def close(self) -> None:
        self._backlog.close()
        self.book.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def pinned(self) -> tuple[Budget, Pins]:
        """The cap, and who each table protects."""
        with self.book.read() as page, decoding("the cap"):
            return page.accounts(CAP)[CAP].budget, page.pins

    def rely_on(self, protection: Mapping[str, str]) -> None:
        """From now on, raise PolicyChanged whenever the ledger pins one of these tables otherwise."""
        self._protection, self._accepted_pins = dict(protection), ""

    def credential(self, analyst: str) -> str | None:
        """What was stored for an enabled analyst to log in with."""
        try:
            with self.book.read() as page:
                found = page.analyst(analyst)
        except UnknownAnalyst:
            return None
        return found.credential if found.enabled else None

    def standing(self, analyst: str) -> Standing:
        with self.book.read() as page:
            return self._standing(page, analyst)[0]

    def stored(self, account: str, keys: Iterable[str]) -> dict[str, bytes]:
        """The answers that these keys already have. Giving them out again costs nothing."""
        with self.book.read() as page:
            self._check_pins(page)
            rows = list(page.by_key("ledger_answers", "key, answer, digest", account, _checked(keys)))
        return {key: _intact(answer, expected) for key, answer, expected in rows}

    def unpaid(self, account: str, keys: Iterable[str]) -> set[str]:
        wanted = set(_checked(keys))
        with self.book.read() as page:
            return wanted - {key for (key,) in page.by_key("ledger_charges", "key", account, wanted)}

    def charge(self, analyst: str, costs: Mapping[str, Sequence[Cost]], request: Request) -> Receipt:
        """Pay for every key from the analyst's budget and from the cap, durably, or pay for none.

        A key names one release. It is free if this budget has paid the same cost for it before, so give out
        only what `settle` returns for it, never a second draw.
        """
        texts = {key: encode(costs[key]) for key in _checked(costs)}
        try:
            with self._backlog.write() as page:
                return self._charge(page, analyst, costs, texts, request)
        except BudgetExhausted as denial:
            self._log_free(analyst, request, {"outcome": "denied", "message": str(denial)})
            raise

    def _charge(
        self,
        page: Page,
        analyst: str,
        costs: Mapping[str, Sequence[Cost]],
        texts: dict[str, str],
        request: Request,
    ) -> Receipt:
        standing, cap = self._standing(page, analyst)
        if not standing.enabled:
            raise AnalystDisabled(analyst)
        own, budget = standing.balance, standing.budget
        for key, text in page.by_key("ledger_answers", "key, cost", own.id, texts):
            _require_same_cost(key, text, texts[key])
        paid = set(page.by_key("ledger_charges", "key, cost", own.id, texts))
        due = {key: text for key, text in texts.items() if (key, text) not in paid}
        if not due:
            return Receipt(standing, Fraction(0), texts, None)

        raw = [cost for key in due for cost in costs[key]]
        amount, delta = budget.total(raw), round_up(delta_of(raw))
        if not (own.admits(amount, delta) and cap.admits(amount, delta)):
            raise _denial(own, amount, delta)
        share = amount / budget.capacity
        body = request.logged(CHARGED_TEXT) | {
            "account": own.id,
            "costs": due,
            "amount": str(amount),
            "delta": str(delta),
            "share": float(share),
            "epsilon": _own_epsilon(budget, raw, amount),
        }
        entry = page.append(Draft(timestamp(), CHARGE, analyst, body))
        page.insert("ledger_charges", [(entry, own.id, key, text, analyst) for key, text in due.items()])
        own = own.charged(amount, delta)
        page.put_accounts(own, cap.charged(amount, delta))
        return Receipt(
            Standing(analyst, own.id, budget, cap.budget, True, standing.tables, own), share, texts, entry
        )

    def settle(self, receipt: Receipt, answers: Mapping[str, bytes]) -> dict[str, bytes]:
        """Store answers durably, and return the ones to give out: for each key, the first ever stored."""
        if unknown := answers.keys() - receipt.costs.keys():
            raise ValueError(f"the receipt does not cover the key {min(unknown)!r}")
        account = receipt.standing.account
        digests = {key: digest(answer) for key, answer in answers.items()}
        final = dict(answers)
        with self._backlog.write() as page:
            self._check_pins(page)
            paid = set(page.by_key("ledger_charges", "key, cost", account, answers))
            if any((key, receipt.costs[key]) not in paid for key in answers):
                raise LedgerError("the ledger does not hold the charge that this answer needs")
            for key, text, answer, expected in page.by_key(
                "ledger_answers", "key, cost, answer, digest", account, answers
            ):
                _require_same_cost(key, text, receipt.costs[key])
                final[key] = _intact(answer, expected)
                del digests[key]
            if digests:
                stored = {key: [receipt.costs[key], digests[key]] for key in digests}
                body = {"account": account, "answers": stored}
                entry = page.append(Draft(timestamp(), SETTLE, receipt.standing.analyst, body))
                page.insert("ledger_answers", [(entry, account, k, *stored[k], answers[k]) for k in stored])
        return final

    def record(
        self,
        analyst: str,
        request: Request,
        outcome: str,
        *,
        receipt: Receipt | None = None,
        notices: Iterable[str] = (),
        message: str = "",
    ) -> None:
        """Log how a statement ended. This neither waits for the ledger nor fails with it."""
        if outcome not in REPORTED:
            raise ValueError(f"the outcome must be one of {', '.join(REPORTED)}, not {outcome!r}")
        ending = {
            "outcome": outcome,
            "notices": [clip(notice, FREE_TEXT) for notice in islice(notices, MOST_NOTICES)],
            "message": clip(message, FREE_TEXT),
        }
        if receipt is None or receipt.entry is None:
            self._log_free(analyst, request, ending)
        else:
            self._backlog.add(Draft(timestamp(), OUTCOME, receipt.standing.analyst, ending, receipt.entry))

    def flush(self) -> None:
        """Return once every outcome recorded so far is in the log."""
        self._backlog.flush()

    def history(self, analyst: str) -> list[HistoryItem]:
        """The analyst's newest statements, oldest first."""
        self.flush()
        outcomes = set(OUTCOMES) - {"admin", "omitted"}
        items = read_log(self.book, analyst=_loggable(analyst), outcomes=outcomes, newest_first=True)
        return list(islice(items, HISTORY_LENGTH))[::-1]

    def _log_free(self, analyst: str, request: Request, ending: Mapping[str, object]) -> None:
        self._backlog.add(
            Draft(timestamp(), FREE, _loggable(analyst), {**request.logged(FREE_TEXT), **ending})
        )

    def _standing(self, page: Page, name: str) -> tuple[Standing, Account]:
        self._check_pins(page)
        analyst = page.analyst(name)
        accounts = page.accounts(analyst.account, CAP)
        if len(accounts) != 2 or accounts[analyst.account].budget.rule != accounts[CAP].budget.rule:
            raise LedgerError("the ledger is corrupt", detail=f"the account of {name} does not fit the cap")
        own, cap = accounts[analyst.account], accounts[CAP]
        return Standing(name, own.id, own.budget, cap.budget, analyst.enabled, analyst.tables, own), cap

    def _check_pins(self, page: Page) -> None:
        if page.pins_text != self._accepted_pins:
            if tables := page.pins.conflicts(self._protection):
                raise PolicyChanged(
                    "the owner has applied a new policy, and this gateway must be restarted with it",
                    detail=f"the ledger pins another protection for {', '.join(tables)}",
                )
            self._accepted_pins = page.pins_text


def _checked(keys: Iterable[str]) -> list[str]:
    listed = list(keys)
    if not all(len(key) <= LONGEST_KEY and key.isprintable() for key in listed):
        raise ValueError(f"a key is printable text of at most {LONGEST_KEY} characters; hash a longer one")
    return listed


def _loggable(analyst: str) -> str:
    return analyst if NAME.fullmatch(analyst) else "?"


def _intact(answer: bytes, expected: str) -> bytes:
    if not isinstance(answer, bytes) or digest(answer) != expected:
        raise LedgerError("the ledger is corrupt", detail="a stored answer does not match its digest")
    return answer


def _require_same_cost(key: str, stored: str, offered: str) -> None:
    if stored != offered:
        raise KeyConflict(f"the key {key!r} has an answer drawn at another cost; put the cost in the key")


def _own_epsilon(budget: Budget, costs: Sequence[Cost], amount: Fraction) -> float:
    """The ε of one statement alone. For pure releases, their sum is one too, and often the smaller."""
    bases = [cost.base if isinstance(cost, Approximate) else cost for cost in costs]
    pure = [base.epsilon for base in bases if isinstance(base, Pure)]
    by_rule = budget.epsilon_at(amount)
    return min(by_rule, float(sum(pure))) if len(pure) == len(bases) else by_rule


def _denial(own: Account, amount: Fraction, delta: Fraction) -> BudgetExhausted:
    """Made from the analyst's own balance alone."""
    price = 100 * approximately(amount / own.budget.capacity)
    left = 100 * float(max(Fraction(0), 1 - own.share_spent))
    left = 0 if left < 1e-9 else left  # what rounding down the noise's prices leaves over
    whose = "your budget" if team_of(own.id) is None else "your team's budget"
    figures = f"this query costs {price:.4g}% of {whose}, and {left:.4g}% is left"
    if own.admits(amount, delta):
        message = f"the overall privacy budget, which all analysts share, is exhausted: {figures}"
        return BudgetExhausted(message, by_cap=True)
    if own.admits(amount, Fraction(0)):
        spare = float(own.budget.delta_keys - own.delta_spent)
        figures = f"this query needs δ = {float(delta):.4g} to release keys, and {whose} has {spare:.4g} left"
    return BudgetExhausted(f"privacy budget exhausted: {figures}")
