"""Choosing the `time` column by which each table of a draft grows."""

from __future__ import annotations

from collections.abc import Iterable

from gateway.admin.draft.model import Survey
from gateway.errors import UsageError
from gateway.policy.columns import type_name
from gateway.policy.growth import likely_time


def choose_times(survey: Survey, named: Iterable[str]) -> None:
    """Take the owner's times, and suggest others. The policy has suggestions as comments."""
    for table in survey.tables:
        if table.private:
            table.suggested_time = likely_time({column.name: column.type for column in table.columns})
    for name in named:
        _grow_by(survey, name)


def _grow_by(survey: Survey, name: str) -> None:
    """`name` is TABLE.COLUMN, or a column of any number of tables."""
    private = [table for table in survey.tables if table.private]
    owner, _, rest = name.partition(".")
    found = [(table, column) for table in private if (column := table.find(name))] or [
        (table, column) for table in private if table is survey.table(owner) and (column := table.find(rest))
    ]
    if not found:
        times = [f"{table.name}.{it.name}" for table in private for it in table.columns if it.type.is_time]
        hint = f"Their times are {', '.join(times)}." if times else "They have no date or timestamp column."
        raise UsageError(f'--time: no protected table has a column "{name}"', hint=hint)
    for table, column in found:
        if not column.type.is_time or column.type.clock:
            problem = f"{table.name}.{column.name} is {type_name(column.type)}, and not a date or a timestamp"
            raise UsageError(f"--time: {problem}")
        if table.time not in (None, column.name):
            raise UsageError(f"--time: {table.name} cannot grow by both {table.time} and {column.name}")
        table.time = column.name
        column.suggested.pop("max", None)  # the seal ends its range
