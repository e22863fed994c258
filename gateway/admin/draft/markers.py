"""Finding columns that would be numbers or dates, except for one word that marks a missing value."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from adapters.duckdb.cells import literal, quote
from adapters.files.spelling import FALSE, TRUE
from adapters.types import Kind
from gateway.admin.draft.model import DraftColumn, DraftTable, Survey

_NUMBER = r"^-?(0|[1-9][0-9]{0,17})([.][0-9]+)?$"  # with a leading zero it is a code


def described(table: str, columns: Sequence[str], marker: str) -> str:
    return f'{table}: every cell of {", ".join(columns)} is a number or a date, except for "{marker}"'


def note_markers(survey: Survey) -> None:
    """Name the option or the key that gives each such column its type."""
    for table in survey.tables:
        if not table.reading:
            survey.notes += filter(None, (_stored_as_text(survey, table, it) for it in table.columns))
        for marker in dict.fromkeys(column.marker for column in table.columns if column.marker):
            names = [column.name for column in table.columns if column.marker == marker]
            if any(_has_value(survey, table, it, marker) for it in table.columns if it.marker != marker):
                scopes = [f"{table.name}.{name}." for name in names]
            else:
                scopes = [f"{table.name}." * (len(survey.tables) > 1)]
            markers = ",".join([*((table.reading and table.reading.missing) or ()), marker])
            options = " ".join(f"--read {shlex.quote(f'{scope}missing={markers}')}" for scope in scopes)
            survey.notes.append(
                f"{described(table.name, names, marker)}, which makes it text. "
                f"If that marks a missing value, run init again with --force {options}"
            )


def _has_value(survey: Survey, table: DraftTable, column: DraftColumn, marker: str) -> bool:
    """Whether the marker means something in this column, as N does beside Y."""
    if column.type.kind is Kind.BOOLEAN:
        return marker.lower() in (*TRUE, *FALSE)
    same = f"{quote(column.name)} = {literal(marker)}"
    return column.type.kind is Kind.TEXT and survey.counts(
        f"SELECT count(*) FROM {table.relation} AS t WHERE {same}"
    ) != [0]


def _stored_as_text(survey: Survey, table: DraftTable, column: DraftColumn) -> str | None:
    if column.type.kind is not Kind.TEXT or column.name in (table.unit, table.via and table.via.column):
        return None
    ((numbers, fractions, others, first, last),) = survey.rows(
        "SELECT count(*) FILTER (WHERE fits), count(*) FILTER (WHERE fits AND cell LIKE '%.%'), "
        "count(*) FILTER (WHERE NOT fits), min(cell) FILTER (WHERE NOT fits), "
        f"max(cell) FILTER (WHERE NOT fits) FROM (SELECT cell, cell ~ '{_NUMBER}' AS fits "
        f"FROM (SELECT CAST({quote(column.name)} AS text) AS cell FROM {table.relation} AS t) AS t) AS t"
    )
    if not numbers or others in (0, 1) or first != last:
        return None
    return (
        f"{described(table.name, [column.name], str(first)[:40])}. If that marks a missing value, "
        f'give the column type = "{"double" if fractions else "integer"}"'
    )
