"""Forecasting later refreshes from one simulated month, which works because prices follow the calendar."""

from __future__ import annotations

from calendar import monthrange
from collections.abc import Mapping
from datetime import date
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

from accountant.scopes import period_of
from gateway.admin.check.history import reach_of
from gateway.admin.check.rehearsal import Rehearsal
from gateway.admin.check.script import Question
from gateway.barrier import Span
from gateway.plan.days import days_in, first_day
from gateway.policy.calendar import DAY

Paid: TypeAlias = Mapping[str | None, Fraction]  # by period

_FIRST_DAYS = 2 * DAY  # on which a statement pays for its history
_YOUNG = 62 * DAY  # a standing statement needs a finished month, in which to find its limits
_MONTHS = {"quarter": 3, "year": 12}


class Cycle:
    """A month, or else the period by which budgets renew."""

    def __init__(self, rehearsal: Rehearsal, until: date) -> None:
        self._rehearsal, self._until, self._renew = rehearsal, until, rehearsal.policy.budget.renew
        self._months = _MONTHS.get(self._renew or "", 1)
        schema = rehearsal.schema
        self._starts = [first_day(name, schema) for name, table in schema.items() if table.time]

    def last_to_play(self, question: Question, first: date) -> date:
        """A whole cycle after its prices have settled. They never do if it reads ever more periods."""
        back = 0
        if self._renew:
            if (reach := reach_of(question, self._rehearsal)) is None or reach.fixed:
                return self._until
            back = reach.days
        settled = max(
            [first + _FIRST_DAYS, *(min(it, self._until) + _YOUNG + DAY * back for it in self._starts)]
        )
        return min(settled + DAY * (31 * self._months - 1), self._until)

    def continued(self, played: Mapping[date, Paid]) -> dict[date, Paid]:
        end = max(played)
        recent = [sum(played.get(end - DAY * back, {}).values()) for back in range(31)]
        by_week = self._renew == "week" or (self._renew is None and recent[:-7] == recent[7:])
        found = dict(played)
        for day in days_in(Span(end + DAY, self._until)):
            steps = 1
            while (like := day - 7 * DAY * steps if by_week else _earlier(day, self._months * steps)) > end:
                steps += 1
            found[day] = {it and self._after(it, steps): amount for it, amount in played[like].items()}
        return found

    def _after(self, period: str, steps: int) -> str:
        return self._periods[self._periods.index(period) + steps]

    @cached_property
    def _periods(self) -> list[str]:
        days = days_in(Span(min(self._starts), self._until + 366 * DAY))
        return sorted({period_of(day, self._renew or "") for day in days})


def _earlier(day: date, months: int) -> date:
    """
    >>> str(_earlier(date(2027, 3, 31), 4))
    '2026-11-30'
    """
    year, month = divmod(12 * day.year + day.month - 1 - months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
