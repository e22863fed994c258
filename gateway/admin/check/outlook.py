"""Forecasting when daily refreshes will exhaust a budget, and what would make it last."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from gateway.admin.check.forecast import Forecast
from gateway.admin.check.refreshes import MOST_DAYS, Refreshes, refreshed
from gateway.admin.check.rehearsal import Asker, Rehearsal
from gateway.errors import UsageError
from gateway.policy import Policy
from gateway.util.figures import counted, rough_percent


@dataclass(frozen=True)
class Outlook:
    policy: Policy
    asker: Asker
    statements: Sequence[Forecast]
    refreshes: Refreshes
    if_standing: Refreshes | None  # where the budget ends, and not all statements are standing ones


def check_until(today: date, until: date) -> None:
    if until < today:
        raise UsageError(f"--until {until} is before the first refresh, on {today}", hint="See --today.")
    if (until - today).days >= MOST_DAYS:
        raise UsageError(f"--until can be at most {MOST_DAYS:,} days ahead, and {until} is further")


def look_ahead(forecasts: Sequence[Forecast], rehearsal: Rehearsal, today: date, until: date) -> Outlook:
    """Simulate daily refreshes through `until`. This also adds notes to the statements' forecasts."""
    policy = rehearsal.policy
    questions = {it: it.question for it in forecasts if it.question and not it.error}
    found, if_standing = refreshed(questions, rehearsal, today, until), None
    for statement, (day, error) in found.failures.items():
        statement.notes.append(f"From {day} it would fail: {error.message}. {error.hint or ''}".strip())
    could_stand = policy.is_sealed and rehearsal.asker.budget.supports_gaussian
    if found.denial and could_stand and not all(it.settings.standing for it in questions.values()):
        standing = {
            it: replace(question, settings=replace(question.settings, standing=True))
            for it, question in questions.items()
        }
        if_standing = refreshed(standing, rehearsal, today, until)
    return Outlook(policy, rehearsal.asker, list(questions), found, if_standing)


def conclusions(outlook: Outlook) -> Iterator[str]:
    found, policy, name = outlook.refreshes, outlook.policy, outlook.asker.name
    needed, queries, renew = found.queries_needed, found.budget.queries, policy.budget.renew
    whose, what = f"{name}'s" if name else "a new analyst's", "most used balance" if renew else "budget"
    yield (
        f"The refreshes take {rough_percent(found.share())} of {whose} {what} "
        f"(epsilon {float(found.budget.epsilon):g} for {counted(queries, 'query', 'queries')})."
    )
    if not (policy.is_sealed or policy.refresh):
        yield "That assumes a new data_version every day."
    if (denial := found.denial) is None:
        yield f"The budget lasts through {found.last}." + (
            f" It would with queries = {needed}, at {_noise(needed, queries)}, and nothing to spare."
            if needed and found.charges and needed < queries
            else ""
        )
        return
    entry, balance = (
        denial.statement.entry,
        f"balance of {denial.period}" if denial.period else "lasting balance",
    )
    yield f"The {balance if renew else 'budget'} ends on {denial.day}, at {entry.name} (line {entry.line})."
    if needed is None:
        yield "No number of queries makes it last: lower the prices that the statements state, or grant more."
    else:
        how = (
            f"`gateway user grant {name} --queries {needed}`"
            if name
            else f"queries = {needed} under [analyst]"
        )
        yield f"It would last with {how}, at {_noise(needed, queries)}."
    if (other := outlook.if_standing) and (fewer := other.queries_needed) and fewer < (needed or math.inf):
        yield (
            f"As standing statements they need only queries = {fewer}: write standing = true under "
            "[analyst], or add the dashboard's account with --standing."
        )
    if not policy.is_sealed:
        yield "No table has a time, so each day pays for all earlier ones again. `gateway check` offers one."


def outlook_fields(outlook: Outlook) -> dict[str, object]:
    found, denial = outlook.refreshes, outlook.refreshes.denial
    return {
        "from": str(found.first),
        "until": str(found.last),
        "price": round(found.share(), 6),
        "ends_on": denial and str(denial.day),
        "ends_at_line": denial and denial.statement.entry.line,
        "ends_in_period": denial and denial.period,
        "queries_needed": found.queries_needed,
        "queries_needed_if_standing": outlook.if_standing and outlook.if_standing.queries_needed,
    }


def _noise(needed: int, queries: int) -> str:
    return f"about {math.sqrt(needed / queries):.2g} times the noise"
