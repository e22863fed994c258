"""The `Accountant`: it charges budgets, and stores the answers that were paid for. It is thread-safe."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from fractions import Fraction
from itertools import islice
from typing import Self

from accountant import balances as secret
from accountant import charging, space, spending, storing
from accountant.admin import Admin, start_ledger
from accountant.backlog import Backlog
from accountant.balances import Balances
from accountant.book import PAID, Book, Page, decoding
from accountant.budget import Budget
from accountant.chain import CHARGED_TEXT, FREE, FREE_TEXT, OUTCOME, Draft, Head, Request, clip, timestamp
from accountant.cost import Cost
from accountant.errors import (
    AnalystDisabled,
    BudgetExhausted,
    LedgerError,
    LedgerMissing,
    PolicyChanged,
    UnknownAnalyst,
)
from accountant.exposure import Exposure
from accountant.ledger import Location, connect
from accountant.ledger.base import MIGRATIONS, Store
from accountant.log import OUTCOMES, REPORTED, HistoryItem, read_log
from accountant.pace import Pace, pace_of
from accountant.records import CAP, Account, Calendar, Login, Pins, is_analyst_name, origin_of
from accountant.scopes import Scope
from accountant.space import Filing
from accountant.standing import Standing, by_period, lasting_standing, spent_caps, tightest
from accountant.storing import State

HISTORY_LENGTH = 1000
LONGEST_KEY = 256
MOST_NOTICES = 16


@dataclass(frozen=True, slots=True)
class Receipt:
    """Proof that some keys are paid for."""

    standing: Standing  # after the charge
    share: Fraction  # of the budget, newly charged: the most that any one of its balances paid
    costs: Mapping[str, str]  # every key that it covers, with the cost as the ledger writes it
    entry: int | None  # None if every key had been paid for already


class Accountant:
    """One open ledger. Get it from `open` or `create`, and close it so that the last outcomes are logged."""

    def __init__(self, store: Store, *, created: bool = False) -> None:
        self.created = created  # whether opening it made the ledger
        self.location = store.label
        self.book = Book(store)
        self.admin = Admin(self.book)
        self._backlog = Backlog(self.book)
        self._protection: Mapping[str, str] = {}
        self._calendar: Calendar | None = None
        self._accepted_pins = ""
        self._quota: int | None = None
        self._standings: dict[str, tuple[Head, Standing]] = {}
        with self.book.read() as page, decoding("the secret"):
            [(text,)] = page.sql.run("SELECT value FROM ledger_meta WHERE name = 'secret'")
            self.secret = bytes.fromhex(text)  # random, and the same for every process of this ledger

    @classmethod
    def open(cls, location: Location) -> Self:
        """Open the ledger in a SQLite file, or at a postgresql:// URL. An older format is migrated."""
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
                    elif found < 4:
                        [(last,)] = sql.run("SELECT max(seq) FROM ledger_entries")
                        spending.count_from_log(Page(sql, Head(last or 0, ""), ""))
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

    def rely_on(self, protection: Mapping[str, str], calendar: Calendar | None = None) -> None:
        """From now on, raise PolicyChanged whenever the ledger pins one of these tables otherwise.

        The same goes for the calendar, if budgets renew under either.
        """
        self._protection, self._calendar, self._accepted_pins = dict(protection), calendar, ""

    def probe(self) -> None:
        """Raise LedgerError if a charge could not be committed now. The ledger holds the same afterwards."""
        with self.book.write() as page:
            self._check_pins(page)
            page.put_meta("probe", "")
            page.sql.run("DELETE FROM ledger_meta WHERE name = 'probe'")
        with suppress(OSError):  # it is no file. In one, that write needed no new block, as a charge may
            if shutil.disk_usage(self.location).free < 2**20:
                raise LedgerError("the ledger cannot be written: its disk is full", detail=self.location)

    def limit_storage(self, quota: int | None) -> None:
        """From now on, raise StorageExhausted for a charge that could take its budget past so many bytes."""
        self._quota = quota

    def credential(self, analyst: str) -> str | None:
        """What the analyst's password is checked against, or None if they cannot log in with one."""
        try:
            with self.book.read() as page:
                found = page.analyst(analyst)
        except UnknownAnalyst:
            return None
        return found.credential if found.enabled and origin_of(analyst) is None else None

    def login(self, kind: str, id: str) -> Login | None:
        """A token or an owner's log-in. The caller checks its expiry, and that its analyst is enabled."""
        with self.book.read() as page:
            return next(iter(page.logins(kind, id)), None)

    def logins(self, kind: str) -> list[Login]:
        """All the log-ins of one kind, oldest first."""
        with self.book.read() as page:
            return page.logins(kind)

    def standing(self, analyst: str) -> Standing:
        """The analyst's budget, and how much of it is left."""
        with self.book.read() as page:
            self._check_pins(page)
            head, known = self._standings.get(analyst, (None, None))
            if known is None or head != page.head:  # every change of an analyst or an account adds an entry
                known = tightest(page, self._standing(page, analyst)[0])
                self._standings[analyst] = page.head, known
            return known

    def standings(self, analyst: str, periods: Collection[str] | None = None) -> list[Standing]:
        """The standing in the lasting balance, and then in these periods, or in all that were spent on."""
        with self.book.read() as page:
            lasting = self._standing(page, analyst)[0]
            wanted = spending.of_payer(page, lasting.account) if periods is None else periods
            return by_period(page, lasting, {"", *wanted})

    def spent_caps(self, standing: Standing, tables: Collection[str], periods: Collection[str]) -> list[str]:
        """The caps on these tables that cannot pay for a query at the default price in one of the periods.

        Each is `CAP` or a data set's name. The caller picks no price, or asking would measure a cap for free.
        """
        with self.book.read() as page:
            return spent_caps(page, self._standing(page, standing.analyst)[1], standing, tables, periods)

    def pace(self, account: str, today: date | None = None) -> Pace:
        """A budget's spending by month, and when it will run out. That of the cap is not for analysts."""
        with self.book.read() as page, decoding("an account"):
            return pace_of(page, page.accounts(account)[account], today or datetime.now(UTC).date())

    @contextmanager
    def shelf(self, account: str) -> Iterator[storing.Shelf]:
        """Read any number of stored answers in one transaction. Keep it short, since writers may wait."""
        with self.book.read() as page:
            self._check_pins(page)
            yield storing.Shelf(page, account)

    def stored(self, account: str, keys: Iterable[str]) -> dict[str, bytes]:
        """The answers that these keys already have. Giving them out again costs nothing."""
        with self.book.read() as page:
            self._check_pins(page)
            return storing.answers_of(page, account, _checked(keys))

    def drawn(self, account: str, keys: Iterable[str]) -> dict[str, bytes]:
        """For these paid keys, the answers that are fixed already, such as draws shared by another budget.

        `settle` would return these whatever it was given. Settle them before giving them out.
        """
        with self.book.read() as page:
            return storing.drawn(page, account, _checked(keys))

    def stored_under(
        self, account: str, prefixes: Iterable[str], most: int = 256
    ) -> dict[str, tuple[Cost, ...]]:
        """The keys that have an answer and start with one of the prefixes, with their costs, oldest first.

        Of each prefix, only the `most` keys that sort first are found.
        """
        with self.book.read() as page:
            self._check_pins(page)
            return storing.costs_under(page, account, _checked(prefixes), most)

    def state(self, account: str, name: str) -> State:
        """What `settle` last stored under this name."""
        with self.book.read() as page:
            self._check_pins(page)
            return storing.state_of(page, account, _checked([name])[0])

    def state_version(self, account: str, name: str) -> int:
        """The version of a state, which tells whether it has changed without reading its content."""
        with self.book.read() as page:
            self._check_pins(page)
            return storing.version_of(page, account, _checked([name])[0])

    def balances(self, account: str, name: str) -> Balances:
        """The secret balances that `settle` last stored under this name. Guard them like the data."""
        with self.book.read() as page:
            self._check_pins(page)
            return secret.read(page, account, _checked([name])[0])

    def close_expired(self, day: date) -> int:
        """Close the secret balances that expire on this day or before, and return how many sets they were."""
        with self.book.read() as page:
            if not secret.expired(page, day):
                return 0
        with self._backlog.write() as page:
            return secret.close_expired(page, day)

    def require_room(self, standing: Standing, request: Request) -> None:
        """Deny a change of state that the quota has no room for. `settle` itself never refuses one."""
        if self._quota is None:
            return
        try:
            with self.book.read() as page:
                space.require(page, standing.account, space.STATE_BYTES, self._quota)
        except BudgetExhausted as denial:
            self.record_denial(standing.analyst, request, str(denial))
            raise

    def unpaid(self, account: str, keys: Iterable[str]) -> set[str]:
        """Those of the keys that this budget has not paid for."""
        wanted = set(_checked(keys))
        with self.book.read() as page:
            return wanted - {key for (key,) in page.by_key(PAID, "key", account, wanted)}

    def charge(
        self,
        analyst: str,
        costs: Mapping[str, Sequence[Cost]],
        request: Request,
        *,
        exposures: Mapping[str, Exposure] | None = None,
        shareable: Collection[str] = (),
        stems: Mapping[str, str] | None = None,
        head: bytes = b"",
        filings: Mapping[str, Filing] | None = None,
        scopes: Mapping[str, Scope] | None = None,
        to_draw: Collection[str] = (),
        paid: Fraction = Fraction(0),
    ) -> Receipt:
        """Pay for every key from the analyst's budget and from the cap, durably, or pay for none.

        A key names one release. It is free if this budget has paid the same cost for it before, so give out
        only what `settle` returns for it, never a second draw.

        Every budget that pays the same cost for a key in `shareable` gets one draw, and the cap pays once. If
        that draw is stored already and does not begin with `head`, this budget gets one of its own. A key
        without an exposure rules out the leakage bound for this budget; see `generalisation`. `stems` gives
        keys a prefix each. Another paid key with that prefix raises KeyConflict, and so does a key that has a
        stem and was ever pruned. `filings` tell the quota and `prune` about the answers.

        `scopes` say which balances pay for a key; by default the lasting ones do. A key that this budget has
        paid for under another scope raises KeyConflict. A key with no costs is free, and is never shared. A
        key in `to_draw` will be drawn on this very charge: one that is paid for already raises KeyConflict,
        and it shares only a draw that is stored.

        It raises PriceExceeded if the request's `max_share` is less than this charge and `paid`, the share
        that the same statement has paid already.

        To share draws only within one version of the data, end each key with that version and give the rest
        as its stem. Two processes with different versions then cannot both pay for one release. End the key
        with the shelf's `last_prune(prefix)` too, so that no two draws ever have one name. With no keys, the
        receipt is free, and serves to settle a state.
        """
        _checked(costs)
        order = charging.Purchase(
            costs,
            exposures or {},
            frozenset(shareable),
            stems or {},
            head,
            filings or {},
            self._quota,
            scopes or {},
            frozenset(to_draw),
            paid,
        )
        try:
            with self._backlog.write() as page:
                before, cap = self._standing(page, analyst)
                if not before.enabled:
                    raise AnalystDisabled(analyst)
                balance, share, entry = charging.charge(page, before, cap, order, request)
                after = tightest(page, replace(before, balance=balance), order.periods)
        except BudgetExhausted as denial:
            self.record_denial(analyst, request, str(denial))
            raise
        return Receipt(after, share, order.texts, entry)

    def settle(
        self,
        receipt: Receipt,
        answers: Mapping[str, bytes],
        *,
        states: Mapping[str, State] | None = None,
        balances: Mapping[str, Balances] | None = None,
    ) -> dict[str, bytes]:
        """Store answers durably, and return the ones to give out: for each key, the first ever stored.

        Each of `states` holds the version that was read, and the content to replace it with. If any has
        changed since, this raises StateConflict and stores nothing. The same goes for `balances`, also if
        they are closed. Content None closes them: their bytes are deleted, and a mark stays for good.
        """
        if unknown := answers.keys() - receipt.costs.keys():
            raise ValueError(f"the receipt does not cover the key {min(unknown)!r}")
        _checked([*(states or ()), *(balances or ())])
        payer = receipt.standing
        with self._backlog.write() as page:
            self._check_pins(page)
            return storing.settle(
                page, payer.analyst, payer.account, receipt.costs, answers, states or {}, balances or {}
            )

    def record(
        self,
        analyst: str,
        request: Request,
        outcome: str,
        *,
        receipt: Receipt | None = None,
        notices: Iterable[str] = (),
        message: str = "",
        saved: Fraction = Fraction(0),
    ) -> None:
        """Log how a statement ended. This neither waits for the ledger nor fails with it.

        `saved` is the share of the budget that it would have paid for what stored answers gave it.
        """
        if outcome not in REPORTED:
            raise ValueError(f"the outcome must be one of {', '.join(REPORTED)}, not {outcome!r}")
        ending = {
            "outcome": outcome,
            "notices": [clip(notice, FREE_TEXT) for notice in islice(notices, MOST_NOTICES)],
            "message": clip(message, FREE_TEXT),
        }
        if saved > 0:
            self._backlog.save(_loggable(analyst), saved)
        if receipt is None or receipt.entry is None:
            self._log_free(analyst, request, ending)
        else:
            self._backlog.add(Draft(timestamp(), OUTCOME, receipt.standing.analyst, ending, receipt.entry))

    def record_denial(self, analyst: str, request: Request, message: str) -> None:
        """Log that a budget or a cap stopped a statement. `charge` logs its own denials."""
        self._log_free(analyst, request, {"outcome": "denied", "message": message})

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
        name, body = _loggable(analyst), request.logged(FREE_TEXT)
        longer = [len(text) for text in (request.sql, request.inputs) if len(text) > FREE_TEXT]
        if longer and max(longer) <= CHARGED_TEXT and self._backlog.admits_text(name, sum(longer)):
            body |= {"sql": request.sql, "inputs": request.inputs}
        self._backlog.add(Draft(timestamp(), FREE, name, {**body, **ending}))

    def _standing(self, page: Page, name: str) -> tuple[Standing, Account]:
        self._check_pins(page)
        return lasting_standing(page, name)

    def _check_pins(self, page: Page) -> None:
        if page.pins_text != self._accepted_pins:
            changed, mine, pinned = page.pins.conflicts(self._protection), self._calendar, page.pins.calendar
            if mine and (mine.renew or pinned.renew):
                changed += [what for what, _, _ in mine.differences(pinned, self._protection)]
            if changed:
                raise PolicyChanged(
                    "the owner has applied a new policy, so this gateway must be reloaded or restarted",
                    detail=f"the ledger pins another protection for {', '.join(changed)}",
                )
            self._accepted_pins = page.pins_text


def _checked(keys: Iterable[str]) -> list[str]:
    listed = list(keys)
    if not all(len(key) <= LONGEST_KEY and key.isprintable() for key in listed):
        raise ValueError(f"a key is printable text of at most {LONGEST_KEY} characters; hash a longer one")
    return listed


def _loggable(analyst: str) -> str:
    return analyst if is_analyst_name(analyst) else "?"
