"""The guarantee as figures and in plain words: for everyone, and for the people of one table."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from accountant import Accountant, seals
from accountant.guarantee import Guarantee
from accountant.records import CAP
from accountant.scopes import LASTING, data_cap, period_of
from accountant.spending import Spent
from accountant.summary import Summary, TableSpending, spent_on
from gateway.errors import UsageError
from gateway.util.figures import counted

if TYPE_CHECKING:
    from gateway.policy import Policy

Figures = dict[str, Any]


def opened_periods(accountant: Accountant, policy: Policy | None) -> set[str]:
    """The periods that hold a sealed day. It is public which they are, unlike those that a person is in."""
    renew, through = accountant.pinned()[1].calendar.renew, seals.read(accountant.book).through
    tables = policy.tables.values() if policy else ()
    starts = [table.columns[table.time].min for table in tables if table.time]
    days = [date.fromisoformat(str(start)[:10]) for start in starts if start is not None]
    if not (renew and through and days) or min(days) > through:
        return set()
    weekly = (min(days) + timedelta(days=n) for n in range(0, (through - min(days)).days, 7))
    return {period_of(day, renew) for day in (*weekly, through)}


@dataclass(frozen=True, slots=True)
class Horizon:
    """How many balances of each budget can have paid for a row, and for a person."""

    periods: int
    for_period: int | None  # None if no guarantee holds for one period's rows
    renew: str | None
    is_timing_open: bool = False

    @classmethod
    def of(cls, summary: Summary, opened: Collection[str], policy: Policy | None = None) -> Horizon:
        renew = summary.pins.calendar.renew
        changes = [event.renewal for event in summary.events if event.renewal]
        began_late = len(changes) == 1 and changes[0][0].renew is None
        for_period = None if renew is None or (changes and not began_late) else 1 + began_late
        is_timing_open = policy is not None and policy.server.timing == "open"
        return cls(len({*opened, *summary.balances(CAP)} - {LASTING}), for_period, renew, is_timing_open)


def as_json(guarantee: Guarantee) -> Figures:
    return {"epsilon": guarantee.epsilon, "delta": guarantee.delta, "best_guess": guarantee.best_guess}


def of_budget(summary: Summary, id: str, horizon: Horizon) -> Guarantee:
    """For a whole person, against all who share the budget, with the publications that they could read."""
    cap = of_cap(summary) * (1 + horizon.periods)
    members = [one for one in summary.analysts.values() if one.account == id]
    has_budget = summary.accounts[id].tally.releases or not all(one.terms.published_only for one in members)
    own = Guarantee.of(summary.accounts[id].budget) * ((1 + horizon.periods) * bool(has_budget))
    for published in summary.seen.get(id, ()):
        whole = summary.whole(published)
        own = own.plus(whole.spent, whole.delta_spent)
    return cap if id == CAP or own.amount > cap.amount else own


def of_cap(summary: Summary) -> Guarantee:
    """The cap; or the highest that it has been, if it was lowered below what had been spent."""
    now = Guarantee.of(summary.accounts[CAP].budget)
    if _holds(now, summary.balances(CAP).values()):
        return now
    caps = [Guarantee.of(event.cap) for event in summary.events if event.cap and event.cap.rule == now.rule]
    amount, delta = max(one.amount for one in caps), max(one.delta_keys for one in caps)
    return Guarantee(now.rule, amount, max(one.delta_noise for one in caps), delta)


def of_grants(summary: Summary, horizon: Horizon) -> Guarantee:
    """All the budgets that exist, spent in full and pooled, with what has been published."""
    total = Guarantee.of(summary.accounts[CAP].budget) * 0
    holders = {one.account for one in summary.analysts.values() if not one.terms.published_only}
    for id, account in summary.accounts.items():
        whole, its = summary.whole(id), Guarantee.of(account.budget) * (1 + horizon.periods)
        if id != CAP:
            total = total.plus(
                *((its.amount, its.delta_keys) if id in holders else (whole.spent, whole.delta_spent))
            )
    return total


def overall(summary: Summary, horizon: Horizon) -> Figures:
    return _figures(summary, of_cap(summary), summary.balances(CAP).values(), horizon, "one person")


def _figures(
    summary: Summary, limit: Guarantee, spent: Iterable[Spent], horizon: Horizon, who: str
) -> Figures:
    whole, so_far, granted = limit * (1 + horizon.periods), limit * 0, of_grants(summary, horizon)
    for one in spent:
        so_far = so_far.plus(*one)
    period = limit * horizon.for_period if horizon.for_period else None
    words = [
        f"Suppose that someone has every answer, knows everyone else's rows, and must guess whether {who} is"
        f" in the data. From even odds, they can be right {_at_most(whole)}."
    ]
    if horizon.periods:
        count = counted(horizon.periods, horizon.renew or "period")
        words[0] += f" That is for a person present throughout: the {count} so far, and the lasting budget."
        words[0] += f" It weakens with each new {horizon.renew}." * bool(horizon.renew)
    if period:
        words.append(
            f"A guess about a person's rows of any one {horizon.renew} can be right {_at_most(period)}."
            " That does not cover lasting facts, such as being a customer."
        )
    if horizon.is_timing_open:
        words.append(
            "That covers the answers, and not how long they take. Timing is open in this policy, so an"
            " analyst who times their statements can learn more."
        )
    if 0 < granted.amount < whole.amount:
        words.append(
            "The budgets granted so far allow less than the cap. With all of them spent and pooled, a guess"
            f" about a whole person can be right {_at_most(granted)}."
        )
    words.append(
        f"What has been spent so far would allow {chance(so_far.best_guess)} (ε = {_up(so_far.epsilon)})."
        " That figure only tracks spending; quote the guarantee above."
        if so_far.amount
        else "Nothing has been spent so far."
    )
    return {
        "whole_person": as_json(whole),
        "one_period": period and as_json(period),
        "granted": as_json(granted),
        "so_far": as_json(so_far),
        "renew": horizon.renew,
        "periods": horizon.periods,
        "words": words,
    }


def of_table(
    accountant: Accountant, summary: Summary, table: str, horizon: Horizon
) -> tuple[Figures, TableSpending]:
    pins = summary.pins
    if table not in pins.protection:
        known = ", ".join(sorted(pins.protection))
        raise UsageError(f"the ledger has no table named {table!r}", hint=f"Its tables are {known}.")
    entities = _entities(summary)
    people = sorted(name for name, its in entities.items() if its & entities[table])
    spent = spent_on(accountant.book, table, people)
    share = max((one.amount for one in spent.by_payer[CAP].values()), default=Fraction(0))
    facts: Figures = {
        "name": table,
        "paid_queries": spent.statements.total(),
        "share_of_cap": float(share / summary.accounts[CAP].budget.capacity),
        "same_people": people,
        "bound_by": [],
    }
    if pins.protection[table] == "public":
        words = [f"The table {table} is public: analysts can read its rows exactly, so it has no guarantee."]
        return facts | {"guarantee": {"words": words}}, spent
    limit, facts["bound_by"] = _tightest(summary, people)
    guarantee = _figures(summary, limit, spent.of_people.values(), horizon, f"one person of {table}")
    others = ", ".join(name for name in people if name != table)
    where = f"Its people are also in {others}, and what follows counts those too." if others else ""
    caps = f"the cap{'s' * (len(facts['bound_by']) > 1)} {', '.join(facts['bound_by'])}"
    busiest = " in its busiest period" * bool(horizon.periods)
    guarantee["words"][:0] = [
        f"{counted(facts['paid_queries'], 'paid query', 'paid queries')} read {table}, for"
        f" {100 * facts['share_of_cap']:.3g}% of the overall cap{busiest}."
        f" {where or 'No other table has the same entity.'}"
        f" The limit is {caps if facts['bound_by'] else 'the overall cap'}."
    ]
    if len({*map(frozenset, filter(None, entities.values()))}) > 1:
        guarantee["words"].append(
            "Tables of another entity are not counted. If they hold the same people, quote the overall"
            " guarantee."
        )
    return facts | {"guarantee": guarantee}, spent


def _entities(summary: Summary) -> dict[str, set[str]]:
    """By table, every entity that it has ever protected."""
    pinned = list(summary.pins.protection.items())
    pinned += [(table, old) for event in summary.events for table, (old, _) in event.reprotected.items()]
    found: dict[str, set[str]] = {table: set() for table, _ in pinned}
    for table, who in pinned:
        if who != "public":
            is_named = who.startswith('entity "')
            found[table].add(json.JSONDecoder().raw_decode(who, len("entity "))[0] if is_named else who)
    return found


def _tightest(summary: Summary, tables: Collection[str]) -> tuple[Guarantee, list[str]]:
    """The overall cap, or caps of data sets that cover all these tables and are less together."""
    caps = {name: Guarantee.of(cap.budget) for name, cap in summary.pins.caps.items()}
    caps = {name: it for name, it in caps.items() if _holds(it, summary.balances(data_cap(name)).values())}
    whole, left, chosen = of_cap(summary), set(tables), []
    while left:
        gains = {name: len(left & summary.pins.caps[name].tables) for name in caps}
        if not any(gains.values()):
            return whole, []
        chosen.append(min((name for name in caps if gains[name]), key=lambda it: caps[it].amount / gains[it]))
        left -= summary.pins.caps[chosen[-1]].tables
    limit = caps[chosen[0]]
    for name in chosen[1:]:
        limit = limit.plus(caps[name].amount, caps[name].delta_keys)
    return (limit, sorted(chosen)) if limit.amount < whole.amount else (whole, [])


def _holds(limit: Guarantee, spent: Iterable[Spent]) -> bool:
    return all(one.amount <= limit.amount and one.delta <= limit.delta_keys for one in spent)


def chance(best_guess: float) -> str:
    """
    >>> chance(0.54701), chance(0.5), chance(0.9999)
    ('54.8%', '50%', '100%')
    """
    return f"{math.ceil(round(1000 * best_guess, 6)) / 10:g}%"


def _at_most(guarantee: Guarantee) -> str:
    often = "nearly all" if guarantee.best_guess > 0.999 else f"at most {chance(guarantee.best_guess)} of"
    return f"{often} the time (ε = {_up(guarantee.epsilon)}, δ = {_up(guarantee.delta)})"


def _up(value: float) -> str:
    """To three digits, and never below the value.

    >>> _up(3.9412), _up(8.0), _up(1.1e-5)
    ('3.95', '8', '1.1e-05')
    """
    if not 0 < value < math.inf:
        return f"{value:g}"
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return f"{math.ceil(round(value / step, 4)) * step:g}"
