"""Working out what to ask the gate to charge for a statement, and what to suggest if that is denied."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple, cast

from accountant import BudgetExhausted, Cost, Exposure, Filing, Request, Standing
from accountant.scopes import period_of
from gateway.barrier import Account, Days, Gate, all_days
from gateway.errors import Denied
from gateway.plan.days import days_in, hull


class Price(NamedTuple):
    amount: Fraction  # the most that any one balance pays
    standing: Standing  # in the balance that would have the least left
    fits: bool
    periods: tuple[str, ...]
    lasting: bool = True  # whether the balance that never renews pays too


@dataclass(frozen=True)
class Bill:
    costs: dict[str, list[Cost]]
    stems: dict[str, str]
    exposures: dict[str, Exposure] = field(default_factory=dict)
    filings: dict[str, Filing] = field(default_factory=dict)
    days: dict[str, Days] = field(default_factory=dict)
    accounts: list[Account] = field(default_factory=list)

    def pay(self, gate: Gate, request: Request) -> None:
        if not self.costs:
            return
        try:
            gate.charge(
                self.costs, request, self.exposures, self.stems, self.filings, self.days, self.accounts
            )
        except BudgetExhausted as denial:
            if not denial.periods:
                raise
            raise Denied(str(denial), hint=self._range_that_works(denial)) from None

    def price(self, gate: Gate, *, waits: int = 0) -> Price:
        """With this many private runs, each of which may pay for a delay. It reads the ledger alone."""
        budget, amounts = gate.standing.budget, defaultdict[str | None, Fraction](Fraction)
        due = [(costs, self.days.get(key, Days())) for key, costs in self.costs.items() if costs]
        due += [(one.costs, one.days) for one in self.accounts if gate.account_state(one) == "new"]
        if waits and gate.runs:
            read = [*self.days.values(), *(one.days for one in self.accounts)]
            due.append(([gate.runs.delay.cost] * waits, all_days(read)))
        for costs, days in due:
            for period in (*days.scope.periods, *[None] * days.scope.lasting):
                amounts[period] += budget.total(costs)
        periods = tuple(sorted(filter(None, amounts)))
        standings = [one for one in gate.standings(periods) if one.period in amounts] or [gate.standing]
        tightest = min(standings, key=lambda one: one.share_left - amounts[one.period] / budget.capacity)
        fits = amounts[tightest.period] / budget.capacity <= tightest.share_left
        return Price(max(amounts.values()), tightest, fits, periods, None in amounts)

    def _range_that_works(self, denial: BudgetExhausted) -> str:
        """The latest run of the days that were asked for whose periods can all pay."""
        read = [days for days in (*self.days.values(), *(one.days for one in self.accounts)) if days.spans]
        renew, asked = cast(str, read[0].renew), hull(span for days in read for _, span in days.spans)
        runs = groupby(days_in(asked), lambda day: period_of(day, renew) in denial.periods)
        free: list[list[date]] = [list(days) for is_spent, days in runs if not is_spent]
        stored = "What you have already asked stays free."
        if not free or denial.lasting:
            return f"Ask about days after {asked.last}, once they are sealed. {stored}"
        tables = " and ".join(sorted({table for days in read for table, _ in days.spans}))
        return (
            f"A range that works is {free[-1][0]} to {free[-1][-1]}: limit {tables} to it in WHERE. {stored}"
        )
