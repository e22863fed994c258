"""What one row in a cell of a domain adds to each candidate's total, for `min_sum` and `max_sum`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from adapters import build
from adapters.tree import ONE_ROW, Aggregate, Fold, Literal, Project, Relation, Scan
from adapters.types import DOUBLE, Row, Value
from adapters.walk import free_columns, rewrite, walk
from gateway.barrier import BestTotals, Cells, Floats
from gateway.errors import Refused
from gateway.models.domain import ModelDomain
from gateway.policy.schema import described
from gateway.queries.normal import flatten


def candidate_effects(
    best: BestTotals,
    table: str,
    domain: ModelDomain,
    cells: Sequence[int],
    public_rows: Callable[[Relation], list[Row]],
    cannot: Callable[..., Refused],
) -> Floats:
    """By group, candidate and cell. The workbench runs the query on a table of one row, for each cell."""
    flat = flatten(best.of.rows)
    scans = [node for node in walk(flat.relation) if isinstance(node, Scan) and node.table == table]
    exprs = [*flat.conditions, *flat.definitions.values()]
    nested = any(isinstance(node, Scan) and node.table == table for expr in exprs for node in walk(expr))
    if nested or len(scans) != 1 or not any(leaf is scans[0] for leaf in flat.leaves):
        raise cannot(f'answer a query that reads "{table}" twice, or in a subquery or an inner grouping')
    used = {*set().union(*map(free_columns, exprs)), *walk(flat.joins)}
    if others := sorted({name for column, name in scans[0].fields if column in used} - {*domain.names}):
        hint = f"Its model has {', '.join(domain.names)}."
        raise cannot(f"use the column {', '.join(map(described, others))}", hint)

    effects = np.zeros((best.of.cells.count, best.candidates.size, len(cells)))
    for number, cell in enumerate(cells):
        places = np.unravel_index(cell, domain.shape)
        row = {one.column.name: one.values[at] for one, at in zip(domain.dimensions, places, strict=True)}
        for group, candidate, total in cast("list[Any]", public_rows(_on_one_row(best, table, row))):
            effects[group, candidate, number] = total or 0
    return np.nan_to_num(effects)


def _on_one_row(best: BestTotals, table: str, row: Mapping[str, Value]) -> Relation:
    """Rows of a group's number, a candidate's place, and its total."""

    def swap(node: Any) -> Any:
        if isinstance(node, Scan) and node.table == table:
            return Project(ONE_ROW, tuple((c, Literal(c.type, row.get(name))) for c, name in node.fields))
        return node

    rows, group = best.of.cells.assign(rewrite(best.of.rows, swap))
    rows, place = Cells((best.candidates,)).assign(rows)
    total = Fold("sum", (build.cast(best.of.term.amount.value, DOUBLE),))
    return Aggregate(rows, build.same(group, place), ((build.new_column(DOUBLE), total),))
