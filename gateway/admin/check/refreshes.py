"""Finding what statements cost when they are asked each day, by simulating those days on the real service."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from fractions import Fraction

from accountant import Budget
from accountant.budget import MOST_EPSILON, MOST_QUERIES
from gateway.admin.check.cycles import Cycle, Paid
from gateway.admin.check.forecast import Forecast
from gateway.admin.check.rehearsal import Rehearsal
from gateway.admin.check.script import Question
from gateway.errors import Denied, GatewayError, Refused, TimedOut
from gateway.policy.calendar import DAY
from gateway.util.progress import report

MOST_DAYS = 1100
_ROUNDING = 1e-6  # prices are rounded up


@dataclass(frozen=True, slots=True)
class Charge:
    day: date
    statement: Forecast
    period: str | None  # None: the balance that never renews
    share: float  # of the budget
    is_fixed: bool  # its price is a stated one, which `queries` does not change


@dataclass
class Refreshes:
    first: date
    last: date
    budget: Budget
    left: Mapping[str | None, float]  # of each balance, before the first day
    charges: list[Charge] = field(default_factory=list)  # in order, as if none were denied
    failures: dict[Forecast, tuple[date, GatewayError]] = field(default_factory=dict)

    @property
    def denial(self) -> Charge | None:
        """The first charge that its balance cannot pay."""
        spent: defaultdict[str | None, float] = defaultdict(float)
        for charge in self.charges:
            spent[charge.period] += charge.share
            if spent[charge.period] > self.left.get(charge.period, 1) + _ROUNDING:
                return charge
        return None

    @property
    def queries_needed(self) -> int | None:
        """The fewest with which every balance lasts. None if stated prices alone exhaust one."""
        needed, fixed = 1, self.totals(fixed=True)
        for period, share in self.totals().items():
            room, default = self.left.get(period, 1) - fixed[period], share - fixed[period]
            if default > _ROUNDING and room > 0:
                needed = max(needed, math.ceil(default * self.budget.queries / room - 1e-3))
            elif share > self.left.get(period, 1) + _ROUNDING:
                return None
        return needed

    def totals(self, statement: Forecast | None = None, *, fixed: bool = False) -> dict[str | None, float]:
        """By balance."""
        found: defaultdict[str | None, float] = defaultdict(float)
        for charge in self.charges:
            if statement in (None, charge.statement) and (charge.is_fixed or not fixed):
                found[charge.period] += charge.share
        return found

    def share(self, statement: Forecast | None = None) -> float:
        """The share that the refreshes take of the balance that pays most."""
        return max(self.totals(statement).values(), default=0.0)


def refreshed(
    questions: Mapping[Forecast, Question], rehearsal: Rehearsal, first: date, last: date
) -> Refreshes:
    """Each statement is played until its prices repeat. Days to come have no rows, which changes no price."""
    asker, roomy = rehearsal.asker, _roomy(rehearsal.asker.budget)
    found, cycle = Refreshes(first, last, asker.budget, asker.shares_left), Cycle(rehearsal, last)
    usual = roomy.capacity * asker.budget.queries / roomy.queries  # the budget, in default prices
    rehearsal.start_afresh(roomy)
    ends = {it: cycle.last_to_play(question, first) for it, question in questions.items()}
    days = (max(ends.values(), default=first) - first).days + 1
    paid: dict[Forecast, dict[date, Paid]] = {it: {} for it in questions}
    with rehearsal.loading_daily():
        for number in range(days):
            report("Refreshing", number, days)
            day = first + DAY * number
            for it, question in questions.items():
                if it not in found.failures and day <= ends[it]:
                    try:
                        paid[it][day] = rehearsal.answer(replace(question, now=question.now + DAY * number))[
                            1
                        ]
                    except (Refused, Denied, TimedOut) as error:
                        found.failures[it] = day, error
    for it, question in questions.items():
        is_fixed = bool(question.settings.epsilon or question.settings.margin)
        whole = asker.budget.capacity if is_fixed else usual
        found.charges += [
            Charge(day, it, period, float(amount / whole), is_fixed)
            for day, amounts in (paid[it] if it in found.failures else cycle.continued(paid[it])).items()
            for period, amount in amounts.items()
        ]
    found.charges.sort(key=lambda charge: charge.day)
    return found


def _roomy(budget: Budget) -> Budget:
    """One that does not run out, and has the same default price if there is room for that."""
    large = replace(budget, epsilon=min(budget.epsilon * 10**6, Fraction(MOST_EPSILON)))
    queries = round(budget.queries * large.capacity / budget.capacity)
    return replace(large, queries=min(max(queries, 10**7), MOST_QUERIES))
