"""Rows that noisy values picked, as by HAVING or LIMIT. They tend to be the lucky ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from gateway.answer.route import PlannedStatement, filled
from gateway.answer.tables import EstimatedTable
from gateway.plan.errors import Origin
from gateway.plan.model import Plan
from gateway.result import Notice
from gateway.util.figures import counted


def for_rows_picked(
    statement: PlannedStatement, tables: Sequence[EstimatedTable]
) -> tuple[list[EstimatedTable], list[Notice]]:
    """The tables with margins that hold whichever rows were picked, and what to say of rows that were not."""
    plan, origins, notices = statement.plan, set[Origin](), []
    for pick in plan.picks:
        if pick.probe is None:
            drops = any(sum(len(one.shown) for one in tables[n].sets) > pick.limit for n, _ in pick.origins)
        else:
            ((drops, close),) = cast(
                "list[tuple[bool, int]]", statement.public.rows(filled(pick.probe, tables))
            )
            if close:
                left_out = f"{pick.condition} left out {counted(close, 'row')}"
                message = f"{left_out} that may have failed it only because of the noise"
                notices.append(Notice(message, "Without the condition, every row shows with its margin."))
        origins |= pick.origins if drops else set()
    subjects = set().union(*(_subjects(plan, *origin) for origin in origins))
    if not subjects:
        return list(tables), notices
    return [
        table.picked({at for at in range(len(planned.labels)) if _subjects(plan, number, at) & subjects})
        for number, (table, planned) in enumerate(zip(tables, plan.tables, strict=True))
    ], notices


def _subjects(plan: Plan, number: int, place: int) -> set[str]:
    """Folds that share one share their noise."""
    sets = plan.tables[number].sets
    return {part.batch.step_of(query).subject for part in sets for query in part.estimators[place].queries}
