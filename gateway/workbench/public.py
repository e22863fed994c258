"""Running trees that read nothing private."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from adapters.base import Control
from adapters.columns import columns_of
from adapters.duckdb.expressions import from_engine_rows
from adapters.duckdb.relations import render
from adapters.tree import Column, Project, Relation, Rows
from adapters.types import Row
from gateway.memory import Hold
from gateway.util.packed import BATCH_VALUES, pack, size_of
from gateway.workbench import Workbench
from gateway.workbench.arrays import rendered

_NAMES = re.compile(r"""('[^']*'|"[^"]*")|\bc\d+\b""")  # quoted text, or else a column, whose number varies


@dataclass(frozen=True, slots=True)
class PublicEngine:
    workbench: Workbench
    control: Control
    hold: Hold | None = None

    def rows(self, tree: Relation) -> list[Row]:
        if (direct := _picked(tree)) is not None:
            return direct
        sql, arrays = rendered(tree)
        rows = self.workbench.run(sql, self.control, arrays=arrays)
        return from_engine_rows(rows, [column.type for column in tree.columns])

    def facts(self, tree: Relation) -> list[Row]:
        """Like `rows`, for the planner, which asks the same of the public tables for many statements."""
        if (direct := _picked(tree)) is not None:
            return direct
        numbers: dict[str, int] = {}
        key = _NAMES.sub(lambda it: it[1] or f"c{numbers.setdefault(it[0], len(numbers))}", render(tree))
        if (rows := self.workbench.facts.get(key)) is None:
            rows = self.rows(tree)
            self.workbench.facts.put(key, rows, size_of([key, rows]))
        return list(rows)

    def result(self, tree: Relation) -> Sequence[Row]:
        """The rows that go to the client."""
        types = [column.type for column in tree.columns]
        if (direct := _picked(tree)) is not None:
            return pack(direct) if self.hold and len(direct) * len(types) > BATCH_VALUES else direct
        sql, arrays = rendered(tree)
        return self.workbench.result(
            sql, self.control, self.hold, lambda rows: from_engine_rows(rows, types), arrays=arrays
        )

    def check(self, tree: Relation) -> None:
        if _picked(tree) is None:
            self.workbench.check(render(tree), self.control)


def _picked(tree: Relation) -> list[Row] | None:
    """The rows of a tree that only picks and renames columns of given rows; None for any other tree."""
    wanted: list[Any] = list(tree.columns)
    while isinstance(tree, Project):
        items = dict(tree.items)
        wanted, tree = [items[column] for column in wanted], tree.input
        if not all(isinstance(expr, Column) for expr in wanted):
            return None
    if not isinstance(tree, Rows):
        return None
    place_of = {column: place for place, column in enumerate(tree.outputs)}
    columns = columns_of(tree.data.rows, len(tree.outputs))
    return list(zip(*(columns[place_of[it]] for it in wanted), strict=True)) or [()] * len(tree.data.rows)
