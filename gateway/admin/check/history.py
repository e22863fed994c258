"""Finding how far back a statement reads. One that reads all history exhausts even budgets that renew."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

from adapters.tree import Literal
from adapters.walk import walk
from gateway.admin.check.names import as_typed
from gateway.admin.check.rehearsal import Rehearsal
from gateway.admin.check.script import Question
from gateway.barrier import Days, Span
from gateway.errors import Refused, TimedOut
from gateway.plan.days import hull, length
from gateway.plan.model import Plan
from gateway.policy.calendar import DAY, local_now

# By then a moving range has left the first days behind. Two years apart, one from 1 January has moved too.
_LATER = 800 * DAY, 1600 * DAY
_USUAL_DAYS = 90


@dataclass(frozen=True)
class Reach:
    """Which days a refresh reads, once the data is old."""

    fixed: dict[str, date]  # by table, the first day of a range that only grows
    days: int  # that the other ranges go back
    is_lasting: bool  # it reads days, and yet people without a dated row count in it


def reach_of(question: Question, rehearsal: Rehearsal) -> Reach | None:
    """From its plans on two far days, if it has them. No row is read."""
    asked = [replace(question, now=question.now + later) for later in _LATER]
    try:
        with rehearsal.loading_daily():
            early, late = (list(_read_again(rehearsal.plan(it))) for it in asked)
    except (Refused, TimedOut):
        return None
    before = _spans(early)
    pairs = [(name, before[name], span) for name, span in _spans(late).items() if name in before]
    return Reach(
        {name: old.first for name, old, new in pairs if old.first == new.first and old.last < new.last},
        max((length(new) for _, old, new in pairs if old.first < new.first), default=0),
        any(days.scope.lasting for days in late if days.spans),
    )


def renewal_notes(question: Question, rehearsal: Rehearsal) -> Iterator[str]:
    if not (reach := reach_of(question, rehearsal)):
        return
    for name, first in reach.fixed.items():
        table, renew = rehearsal.schema[name], rehearsal.policy.budget.renew
        if table.max_rows == 1:
            remedy = f"Leave {name} without a time, since it has one row for each person"
        else:
            remedy = (
                f"If older rows cannot matter, give {name} a moving start in WHERE or in the ON of its join, "
                f"such as {as_typed(table.time or '')} >= current_date - {_days_back(question, rehearsal)}"
            )
        yield (
            f"It reads all history of {name}, so every {renew} since {first} pays for each refresh, and the "
            f"oldest runs out. {remedy}."
        )
    if reach.is_lasting:
        yield "People without a dated row count in it, so the balance that never renews pays for it too."


def _read_again(plan: Plan) -> Iterator[Days]:
    """What a refresh reads, leaving out the days that stored cells stand for."""
    for batch in plan.batches:
        if not (series := batch.series):
            yield batch.days
        elif series.spans:
            through = series.seal.through
            adds_up = all(query.adds_up for query in series.queries)
            newest = max(series.spans, key=lambda span: span.last)
            if newest.last == through:
                yield series.days(Span(through, through) if adds_up else newest, through)


def _spans(read: list[Days]) -> dict[str, Span]:
    pairs = [pair for days in read for pair in days.spans]
    return {name: hull(span for other, span in pairs if other == name) for name, _ in pairs}


def _days_back(question: Question, rehearsal: Rehearsal) -> int:
    """The furthest that the statement's own moving dates reach, or else a usual figure."""
    backs = []
    for day in range(25, 32):  # the start of a week, a month or a year is furthest on one of these
        now = (question.now + _LATER[0]).replace(month=12, day=day)
        with rehearsal.loading_daily():
            tree = rehearsal.tree(replace(question, now=now))
        times = (it.value for it in walk(tree) if isinstance(it, Literal) and isinstance(it.value, date))
        backs += [local_now(rehearsal.policy, now).toordinal() - it.toordinal() for it in times]
    return max((back for back in backs if 1 < back < _LATER[0].days - 366), default=_USUAL_DAYS)
