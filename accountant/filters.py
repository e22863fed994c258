"""The privacy filters of one charge: every balance that it draws on must have room for its part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction

from accountant import scopes, spending
from accountant.book import Page
from accountant.budget import Budget
from accountant.errors import BudgetExhausted
from accountant.exact import approximately
from accountant.records import CAP, Account
from accountant.scopes import LASTING, Purse, Shares
from accountant.spending import Spent
from accountant.standing import Standing

_MOST_NAMED = 6


class Filters:
    """The balances that one charge draws on. Without a standing, only the caps pay.

    Call `require` to check that each has room, and then `pay` with the same shares or fewer.
    """

    def __init__(self, page: Page, cap: Account, standing: Standing | None = None) -> None:
        self._page, self._standing, self._rule = page, standing, cap.budget.rule
        accounts = [cap, standing.balance] if standing else [cap]
        self._lasting = {Purse(one.id): Spent(one.spent, one.delta_spent) for one in accounts}
        self._spent = dict(self._lasting)
        self._limits: dict[str, Spent] = {}  # by payer, in the order in which a denial names them
        if standing:
            self._limits[standing.account] = _limit(standing.budget)
            if (quota := standing.terms.own_quota) is not None:
                self._limits[scopes.member(standing.account, standing.analyst)] = _limit(
                    standing.budget, quota
                )
        self._limits[CAP] = _limit(cap.budget)
        self._limits |= {scopes.data_cap(name): _limit(one.budget) for name, one in page.pins.caps.items()}

    def price(self, costs: Sequence[str]) -> tuple[Fraction, Fraction]:
        return scopes.price(self._rule, tuple(costs))

    def require(self, shares: Shares) -> None:
        self._spent |= spending.read(self._page, shares.keys() - self._lasting.keys())
        short: dict[str, list[Purse]] = {payer: [] for payer in self._limits}
        for purse, costs in sorted(shares.items()):
            after, limit = self._spent[purse].plus(self.price(costs)), self._limits.get(purse.payer)
            if limit and (after.amount > limit.amount or after.delta > limit.delta):
                short[purse.payer].append(purse)
        own = [purse for payer in short if not _is_cap(payer) for purse in short[payer]]
        # The caps are named only to someone who could have paid, or denials would measure them for free.
        if failed := own or [purse for purses in short.values() for purse in purses]:
            periods = tuple(sorted({purse.period for purse in failed} - {LASTING}))
            lasting = any(purse.period == LASTING for purse in failed)
            message = self._denial(failed[0], shares, periods)
            raise BudgetExhausted(message, by_cap=not own, periods=periods, lasting=lasting)

    def pay(self, shares: Shares) -> Mapping[str, Spent]:
        """Update all but the lasting balances, and return by account what is due from those.

        The caller stores each lasting balance together with its tally.
        """
        due = {purse: Spent(*self.price(costs)) for purse, costs in shares.items()}
        others = due.keys() - self._lasting.keys()
        spending.put(self._page, {purse: self._spent[purse].plus(due[purse]) for purse in others})
        return defaultdict(Spent, {purse.payer: due[purse] for purse in due.keys() - others})

    def _denial(self, failed: Purse, shares: Shares, periods: Sequence[str]) -> str:
        """The message of a denial. Its figures come only from the analyst's own balances."""
        when = f" for {_listed(periods)}" if failed.period else ""
        if failed.payer == CAP:
            start = f"the overall privacy budget, which all analysts share, is exhausted{when}"
        elif _is_cap(failed.payer):
            name = failed.payer.partition(":")[2]
            start = f"the privacy budget of the data set {name}, which all analysts share, is exhausted{when}"
        else:
            start = f"privacy budget exhausted{when}"
        if (standing := self._standing) is None:
            return start
        purse = Purse(standing.account, failed.period) if _is_cap(failed.payer) else failed
        (amount, delta), spent, limit = (
            self.price(shares[purse]),
            self._spent[purse],
            self._limits[purse.payer],
        )
        whose = "your budget" if standing.team is None else "your team's budget"
        whose += f" for {purse.period}" * bool(purse.period)
        of_quota = purse.payer != standing.account
        if purse == failed and spent.amount + amount <= limit.amount:
            holder, spare = (
                "your quota" if of_quota else whose,
                float(max(Fraction(0), limit.delta - spent.delta)),
            )
            needs = f"this query needs δ = {float(delta):.4g} to release keys"
            return f"{start}: {needs}, and {holder} has {spare:.4g} left"
        capacity = standing.budget.capacity
        price, left = (
            100 * approximately(amount / capacity),
            100 * float((limit.amount - spent.amount) / capacity),
        )
        left = 0 if left < 1e-9 else left  # what rounding down the noise's prices leaves over
        quota = f" of your quota of {100 * float(limit.amount / capacity):.4g}%" * of_quota
        cost = f"{price:,.0f}" if 1000 <= price < 1e15 else f"{price:.4g}"
        return f"{start}: this query costs {cost}% of {whose}, and {left:.4g}% is left{quota}"


def _limit(budget: Budget, share: Fraction = Fraction(1)) -> Spent:
    return Spent(budget.capacity * share, budget.delta_keys * share)


def _is_cap(payer: str) -> bool:
    return payer == CAP or payer.startswith(scopes.data_cap(""))


def _listed(periods: Sequence[str]) -> str:
    if len(periods) > _MOST_NAMED:
        return f"{len(periods)} periods from {periods[0]} to {periods[-1]}"
    return ", ".join(periods)
