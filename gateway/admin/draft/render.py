"""The text of a drafted policy."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
from decimal import Decimal

from gateway.admin.draft.model import DraftColumn, DraftTable, Survey
from gateway.policy.columns import type_name
from gateway.util.figures import rough_percent

_OPENING = """\
# The gateway's policy. After each change, `gateway check` says what in the data does not fit it.
#
# Analysts can learn all that this file declares. The commented-out bounds and values were seen in
# the data, so they are private until you say otherwise. Remove the # where you would publish the
# fact anyway, or write limits of your own. Delete the rest. Keep max_rows, min and max generous:
# what lies past them is lost from every answer, and each query finds a tighter limit if that helps.
# not_null says that a column is never empty, which makes its averages more accurate.
"""
_BUDGETS = """\
[budget]  # the most that all analysts together may ever spend
epsilon = 8.0  # lower is more private, and noisier
delta = 1e-5

[analyst]  # what each new analyst gets
epsilon = 1.0
delta = 1e-6
queries = 100  # how many queries the budget pays for; with fewer, each answer is more accurate
bounds = "best"  # a query looks for limits tighter than the declared ones, if that lowers its error

[server]
timing = "private"  # a random delay hides how long a scan takes, which could otherwise give a person away
"""
_SEAL = (
    'seal_after = "2 hours"  # how long after its end a day is complete, and analysts get to see it',
    'time_zone = "UTC"  # where days begin',
)
_WIDTH = 100


def render_policy(survey: Survey) -> str:
    parts = [
        _OPENING,
        *([f"source = {written(survey.source)}\n"] if survey.source else []),
        *_seal(survey),
        _BUDGETS,
    ]
    for table in sorted(survey.tables, key=lambda table: not table.decided):
        lines = list(_table(table))
        if not table.decided:
            lines = [
                "# This table is left out, since no key leads from it to a person. To serve it, remove",
                '# each # and add one of: unit = "COLUMN", one_row_per_unit = true, public = true.',
                *(f"# {line}".rstrip() for line in lines),
            ]
        parts.append("\n".join(lines) + "\n")
    return "\n".join(parts)


def _seal(survey: Survey) -> Iterator[str]:
    if any(table.time for table in survey.tables):
        yield "".join(f"{line}\n" for line in _SEAL)
    elif any(table.suggested_time for table in survey.tables):
        yield (
            "# If tables grow every day, remove the # from these keys, and from each such table's time.\n"
            + ("".join(f"# {line}\n" for line in _SEAL))
        )


def written(value: object) -> str:
    r"""A value in TOML, on one line.

    >>> print(written(("a\nb", Decimal("5E+5"), date(2024, 1, 2), True)))
    ["a\nb", 500_000, 2024-01-02, true]
    """
    if isinstance(value, tuple):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, Decimal):
        return f"{value.normalize():,f}".replace(",", "_" if abs(value) >= 10_000 else "")
    if isinstance(value, date):
        return value.isoformat()
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else written(name)


def _table(table: DraftTable) -> Iterator[str]:
    section = f"tables.{_key(table.name)}"
    yield f"[{section}]"
    if table.file:
        yield f"file = {written(table.file)}"
    yield from _protection(table)
    if table.reading:
        yield from (
            f"read.{key} = {written(it)}" for key, it in asdict(table.reading).items() if it is not None
        )
    yield ""
    yield f"[{section}.columns]  # a column that you delete here does not exist for analysts"
    for column in table.columns:
        yield from _column(column)


def _protection(table: DraftTable) -> Iterator[str]:
    if table.public:
        yield "public = true  # not protected: analysts can read every row"
    if table.one_row_per_unit:
        yield "one_row_per_unit = true  # each row is a different person"
    if table.unit:
        yield f"unit = {written(table.unit)}  # all rows with one value here are one person's"
    if table.entity:
        yield f"entity = {written(table.entity)}  # tables with the same entity hold the same people"
    if via := table.via:
        link = ", ".join(f"{key} = {written(name)}" for key, name in asdict(via).items())
        yield f"unit_via = {{ {link} }}  # a row has the unit of that row"
    if column := table.time or table.suggested_time:
        yield f"{'' if table.time else '# '}time = {written(column)}  # the table grows by this column"
    if limit := table.max_rows or table.suggested_max_rows:
        line = f"max_rows = {limit}  # the rows of one person that count in full"
        line += f"; it cuts {rough_percent(table.rows_cut)} of all rows" if table.rows_cut else ""
        yield line if table.max_rows else f"# {line}"


def _column(column: DraftColumn) -> Iterator[str]:
    """Dotted keys, so that each suggestion is taken by removing one #."""
    key = _key(column.name)
    yield f'{key}.type = "{"timestamptz" if column.has_zone else type_name(column.type)}"'
    if column.dates:
        yield f"{key}.dates = {written(column.dates)}"
    if column.missing is not None:
        yield f"{key}.missing = {written(column.missing)}"
    cut = rough_percent(column.cut or 0)
    remarks = {
        "values": f"  # rare values are left out: {cut} of the cells",
        "max": f"  # the limits cut {cut} of the total",
    }
    for name, value in column.suggested.items():
        line, remark = f"# {key}.{name} = {written(value)}", remarks.get(name, "") if column.cut else ""
        if len(line) <= _WIDTH or not isinstance(value, tuple):
            yield line + remark
            continue
        yield f"# {key}.{name} = [{remark}"
        line = "#    "
        for item in map(written, value):
            if len(line) + len(item) + 2 > _WIDTH and line.strip("# "):
                yield line
                line = "#    "
            line += f" {item},"
        yield line
        yield "# ]"
