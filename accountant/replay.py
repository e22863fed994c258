"""Rebuilding every balance from the raw costs in the log, for `verify`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

from accountant import scopes
from accountant.budget import Budget
from accountant.chain import Entry
from accountant.exact import GRID
from accountant.exposure import Exposure, Tally
from accountant.records import CAP, Account, DataCap
from accountant.scopes import Item, Purse, Shares
from accountant.spending import Spent

# Another machine's erfc and log may differ in the last digits. Both are far inside the rules' own margins.
_PRICE_TOLERANCE = Fraction(1, 10**13)
_CAPACITY_TOLERANCE = Fraction(1, 10**10)
_ROUNDING = 10**12  # steps of the grid: each key may have been rounded up alone, or with others

_Steps = tuple[int, int]  # an amount and a δ in whole steps of the grid, which add faster than fractions


class Problem(Exception):
    def __init__(self, message: str, entry: int | None = None) -> None:
        super().__init__(message if entry is None else f"entry {entry} {message}")
        self.entry = entry


class Purses:
    def __init__(self) -> None:
        self._budgets: dict[str, Budget] = {}
        self._limits: dict[str, _Steps] = {}  # of accounts and of data sets' caps
        self._tallies: defaultdict[str, Tally] = defaultdict(Tally)
        self._spent: dict[Purse, _Steps] = {}
        self._priced_here: set[Purse] = set()  # the log states no amount for some of their charges
        self._caps: Mapping[str, DataCap] = {}
        self._by_tables: defaultdict[tuple[frozenset[str], str], _Steps] = defaultdict(lambda: (0, 0))

    def accounts(self) -> dict[str, Account]:
        return {
            id: Account(id, budget, *self._exact(Purse(id)), self._tallies[id])
            for id, budget in self._budgets.items()
        }

    def set_budget(self, entry: Entry, id: str, budget: Budget) -> None:
        if self._budgets.get(id, budget).rule != budget.rule and any(map(any, self._spent.values())):
            raise Problem("changes the rule after budget was spent", entry.seq)
        self._budgets[id], self._limits[id] = budget, _limit(budget)

    def set_caps(self, caps: Mapping[str, DataCap]) -> None:
        self._caps, prefix = caps, scopes.data_cap("")
        self._limits |= {scopes.data_cap(name): _limit(cap.budget) for name, cap in caps.items()}
        self._spent = {purse: it for purse, it in self._spent.items() if not purse.payer.startswith(prefix)}
        for (tables, scope), steps in self._by_tables.items():
            for purse in scopes.of_data_caps([Item("any", scope, tables)], caps):
                self._add(purse, steps)
                self._priced_here.add(purse)

    def charge(self, entry: Entry, body: dict[str, Any], items: list[Item], quota: Fraction | None) -> None:
        account, limits = body["account"], self._limits
        if quota is not None:
            own = {scopes.member(account, entry.analyst): _limit(self._budgets[account], quota)}
            limits = {account: limits[account], **own}
        self._pay(
            entry, account, items, scopes.of_budget(items, account, entry.analyst, entry.time), body, limits
        )
        items = [item for item in items if not item.joined]
        shares = scopes.of_caps(items, self._caps, entry.time)
        self._pay(entry, CAP, items, shares, body.get("cap", body), self._limits)
        for item in items:
            before, steps = (
                self._by_tables[item.tables, item.scope],
                _priced(self._budgets[CAP].rule, (item.cost,)),
            )
            self._by_tables[item.tables, item.scope] = before[0] + steps[0], before[1] + steps[1]

    def _pay(
        self,
        entry: Entry,
        account: str,
        items: list[Item],
        shares: Shares,
        bill: dict[str, Any],
        limits: Mapping[str, _Steps],
    ) -> None:
        rule, whole = self._budgets[CAP].rule, [item.cost for item in items if item.cost]
        if (stated := _stated(rule, tuple(whole), bill["amount"], bill["delta"])) is None:
            raise Problem("charges another amount than its raw costs come to", entry.seq)
        for purse, costs in shares.items():
            if costs != whole or purse.payer != account:
                self._priced_here.add(purse)
            amount, delta = self._add(purse, stated if costs == whole else _priced(rule, tuple(costs)))
            if (limit := limits.get(purse.payer)) and (amount > limit[0] or delta > limit[1]):
                raise Problem(f"overspends the budget {_named(purse)}", entry.seq)
        exposure = Exposure(*bill["exposure"])
        self._tallies[account] = self._tallies[account].after(len(items), exposure, self._budgets[account])

    def _add(self, purse: Purse, steps: _Steps) -> _Steps:
        amount, delta = self._spent.get(purse, (0, 0))
        self._spent[purse] = after = amount + steps[0], delta + steps[1]
        return after

    def _exact(self, purse: Purse) -> Spent:
        return Spent(*(Fraction(steps, GRID) for steps in self._spent.get(purse, (0, 0))))

    def _is_close(self, found: Spent, expected: Spent) -> bool:
        amount, delta = (
            abs(one - other) * GRID <= _ROUNDING for one, other in zip(found, expected, strict=True)
        )
        return delta and (amount or _is_near(self._budgets[CAP].rule, found.amount, expected.amount))

    def compare(self, accounts: Mapping[str, Account], others: Mapping[Purse, Spent]) -> None:
        for id in sorted(accounts.keys() | self._budgets.keys()):
            if id not in accounts or accounts[id].budget != self._budgets.get(id):
                raise Problem(f"the budget {id!r} is not the one that the log granted")
        held = {**others, **{Purse(id): Spent(one.spent, one.delta_spent) for id, one in accounts.items()}}
        for purse in sorted(held.keys() | self._spent.keys()):
            found, expected = held.get(purse, Spent()), self._exact(purse)
            if found != expected and not (purse in self._priced_here and self._is_close(found, expected)):
                raise Problem(f"the balance of {_named(purse)} is not the sum of its charges")
        for id, account in sorted(accounts.items()):
            if account.tally != self._tallies[id]:
                raise Problem(f"the tally of releases of {id!r} is not that of its charges")


def _named(purse: Purse) -> str:
    return f"{purse.payer!r}{purse.period and ' for '}{purse.period}"


def _is_near(rule: str, found: Fraction, expected: Fraction) -> bool:
    return found == expected or (rule == "gaussian" and abs(found - expected) <= expected * _PRICE_TOLERANCE)


@lru_cache(maxsize=4096)
def _limit(budget: Budget, share: Fraction = Fraction(1)) -> _Steps:
    slack = 0 if budget.rule == "basic" else _CAPACITY_TOLERANCE
    limits = budget.capacity * share * (1 + slack), budget.delta_keys * share
    return int(limits[0] * GRID) + _ROUNDING, int(limits[1] * GRID) + _ROUNDING


@lru_cache(maxsize=4096)
def _priced(rule: str, costs: tuple[str, ...]) -> _Steps:
    amount, delta = scopes.price(rule, costs)
    return int(amount * GRID), int(delta * GRID)


@lru_cache(maxsize=4096)
def _stated(rule: str, costs: tuple[str, ...], amount: str, delta: str) -> _Steps | None:
    """The recorded amount and δ, if they are what the raw costs come to."""
    expected, recorded = Spent(*scopes.price(rule, costs)), Spent(Fraction(amount), Fraction(delta))
    if recorded.delta != expected.delta or not _is_near(rule, recorded.amount, expected.amount):
        return None
    return int(recorded.amount * GRID), int(recorded.delta * GRID)
