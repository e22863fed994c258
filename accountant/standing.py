"""What an analyst may know of their budget."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from fractions import Fraction

from accountant import spending
from accountant.book import Page
from accountant.budget import Budget
from accountant.errors import LedgerError
from accountant.records import CAP, Account, Terms, origin_of, team_of
from accountant.scopes import LASTING, Purse, data_cap, member


@dataclass(frozen=True, slots=True)
class Standing:
    """An analyst's budget and spending. It holds no cap's balance, so the analyst may see all of it.

    Where budgets renew, its figures are those of the balance with the least left. A receipt picks among the
    balances that its keys draw on. Otherwise the choice is between the lasting balance and that of the newest
    period that was spent on.
    """

    analyst: str
    account: str  # the budget that pays: their own, or their team's
    budget: Budget
    cap: Budget
    enabled: bool
    tables: frozenset[str] | None  # None means all
    balance: Account  # the lasting one
    terms: Terms = field(default_factory=Terms)
    period: str | None = None  # that the figures are of; None for the lasting balance
    period_spent: Fraction = Fraction(0)
    quota_spent: Fraction = Fraction(0)  # this member's share of that same balance, if they have a quota
    has_renewed: bool = False  # whether any period has paid, so that `balance` is not all that was spent

    @property
    def team(self) -> str | None:
        return team_of(self.account)

    @property
    def share_spent(self) -> Fraction:
        return self._spent / self.budget.capacity

    @property
    def epsilon_spent(self) -> float:
        return self.budget.epsilon_at(self._spent)

    @property
    def share_left(self) -> Fraction:
        """What this analyst may still spend, within their quota too."""
        quota = Fraction(0) if self.terms.published_only else self.terms.own_quota
        left = 1 - self.share_spent
        return max(Fraction(0), left if quota is None else min(left, quota - self.quota_spent))

    @property
    def queries_left(self) -> int:
        return self.share_left * self.budget.queries // 1

    def admits(self, amount: Fraction) -> bool:
        """Whether the lasting balance has room. This only predicts a denial; the charge itself decides."""
        quota = self.terms.own_quota if self.period is None else None
        within = quota is None or self.quota_spent + amount / self.budget.capacity <= quota
        return within and self.balance.admits(amount, Fraction(0))

    @property
    def _spent(self) -> Fraction:
        return self.balance.spent if self.period is None else self.period_spent


def lasting_standing(page: Page, name: str) -> tuple[Standing, Account]:
    """The standing before any period or quota is looked at, and the cap."""
    analyst = page.analyst(name)
    accounts = page.accounts(analyst.account, CAP)
    if len(accounts) != 2 or accounts[analyst.account].budget.rule != accounts[CAP].budget.rule:
        raise LedgerError("the ledger is corrupt", detail=f"the account of {name} does not fit the cap")
    own, cap = accounts[analyst.account], accounts[CAP].budget
    rate = min((one.budget.key_rate for one in page.pins.caps.values()), default=cap.key_rate)
    if rate < cap.key_rate:  # or a data set's δ would run out before its ε
        cap = replace(cap, key_rate_limit=rate)
    tables = analyst.tables
    service = page.analysts(origin).get(origin) if (origin := origin_of(name)) else None
    if service and service.terms.acts_for and service.tables is not None:
        tables = service.tables if tables is None else tables & service.tables
    found = Standing(name, own.id, own.budget, cap, analyst.enabled, tables, own, analyst.terms)
    return found, accounts[CAP]


def by_period(page: Page, lasting: Standing, periods: Collection[str] = ()) -> list[Standing]:
    """The standing in each of these periods, by default in the lasting balance and the newest period."""
    account, newest = lasting.account, spending.newest_period(page, lasting.account)
    periods, own = sorted(periods or {LASTING, newest}), member(account, lasting.analyst)
    purses = [Purse(account, period) for period in periods if period != LASTING]
    if lasting.terms.own_quota is not None:
        purses += [Purse(own, period) for period in periods]
    spent = {purse: one.amount for purse, one in spending.read(page, purses).items()}
    return [
        replace(
            lasting,
            period=period or None,
            period_spent=spent.get(Purse(account, period), Fraction(0)),
            quota_spent=spent.get(Purse(own, period), Fraction(0)) / lasting.budget.capacity,
            has_renewed=newest != LASTING,
        )
        for period in periods
    ]


def spent_caps(
    page: Page, cap: Account, standing: Standing, tables: Collection[str], periods: Collection[str]
) -> list[str]:
    caps = {CAP: (CAP, cap.budget)}
    caps |= {
        data_cap(name): (name, it.budget) for name, it in page.pins.caps.items() if it.tables & {*tables}
    }
    spent = spending.read(page, [Purse(payer, period) for payer in caps for period in periods])
    if LASTING in periods:
        spent[Purse(CAP)] = spending.Spent(cap.spent)
    price = standing.budget.capacity / standing.budget.queries * Fraction(999_999, 10**6)  # noise rounds down
    short = {payer for (payer, _), one in spent.items() if one.amount + price > caps[payer][1].capacity}
    return [name for payer, (name, _) in caps.items() if payer in short]


def tightest(page: Page, lasting: Standing, periods: Collection[str] = ()) -> Standing:
    """The standing in the balance that has the least left."""
    return min(reversed(by_period(page, lasting, periods)), key=lambda one: one.share_left)
