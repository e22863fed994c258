"""Spending by month, and the day on which a budget runs out at the present pace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction

from accountant import spending
from accountant.book import Page, decoding
from accountant.records import CAP, Account
from accountant.scopes import LASTING, diary, period_of

WINDOW = timedelta(days=91)  # three monthly prices of a standing statement
_HORIZON_DAYS = 36_500


@dataclass(frozen=True, slots=True)
class Pace:
    """How fast a budget is being spent. The shares are of the budget at its present size."""

    by_month: dict[str, Fraction]  # of the lasting balance, by the month of the charge, in UTC
    by_period: dict[str, Fraction]  # of each period's own balance
    runs_out_on: date | None  # None if nothing was spent lately, or if the budget renews first

    @property
    def shown(self) -> dict[str, Fraction]:
        """The spending to show: by period of the data where budgets renew, and otherwise by month."""
        return self.by_period or self.by_month


def pace_of(page: Page, account: Account, today: date) -> Pace:
    capacity, renew = account.budget.capacity, page.pins.calendar.renew
    periods = {name: one.amount / capacity for name, one in spending.of_payer(page, account.id).items()}
    days = _by_day(page, account, LASTING)
    months: defaultdict[str, Fraction] = defaultdict(Fraction)
    for day, share in days.items():
        months[period_of(day, "month")] += share
    # A month that was paid for today is not a day's spending.
    is_early = len(days) == 1 and account.share_spent < 1 - 1e-9 and _pays_by_month(page, account)
    ends = [None if is_early else runs_out_on(days, 1 - account.share_spent, today)]
    if renew and (current := period_of(today, renew)) in periods:
        end = runs_out_on(_by_day(page, account, current), 1 - periods[current], today)
        ends += [end] if end and period_of(end, renew) == current else []
    return Pace(dict(months), periods, min(filter(None, ends), default=None))


def runs_out_on(days: Mapping[date, Fraction], left: Fraction, today: date) -> date | None:
    """At the mean pace of the last 91 days. The very first day buys history, so it counts only if alone.

    >>> days = {date(2026, 3, 1): Fraction(4, 10), date(2026, 3, 11): Fraction(1, 10)}
    >>> str(runs_out_on(days, Fraction(1, 2), date(2026, 3, 11)))
    '2026-04-30'
    """
    if not days:
        return None
    if left < 1e-9:
        return max(days)
    before = max(today - WINDOW, min(days) - timedelta(days=len(days) == 1))
    spent = sum((share for day, share in days.items() if day > before), Fraction(0))
    lasts = round(left / spent * max(1, (today - before).days)) if spent else None
    return None if lasts is None or lasts > _HORIZON_DAYS else today + timedelta(days=lasts)


def _pays_by_month(page: Page, account: Account) -> bool:
    if account.id == CAP:
        return bool(page.sql.run("SELECT 1 FROM ledger_balances LIMIT 1"))
    return bool(page.sql.run("SELECT 1 FROM ledger_balances WHERE account = ? LIMIT 1", [account.id]))


def _by_day(page: Page, account: Account, period: str) -> dict[date, Fraction]:
    found = spending.of_payer(page, diary(account.id, period))
    with decoding("a day's spending"):
        return {date.fromisoformat(day): one.amount / account.budget.capacity for day, one in found.items()}
