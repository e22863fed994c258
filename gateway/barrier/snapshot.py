"""A shortcut for data that cannot change: units within `max_rows` need no clip, so they need no grouping.

Which way a unit's rows go depends on the data, so both ways must give the very same integers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from adapters import build
from adapters.tree import (
    Aggregate,
    Data,
    Expr,
    Fold,
    Literal,
    Relation,
    Rows,
    Scan,
    SetOperation,
    Sort,
    Subquery,
)
from adapters.types import BIGINT, BOOLEAN, Row
from gateway.barrier.bounding import summed
from gateway.barrier.units import UnitRelation, with_units
from gateway.policy.schema import Schema

MOST_HEAVY = 20_000  # past this many, listing them costs more than it saves
_FEW_HEAVY = 5  # DuckDB compares with so many directly, which is faster than a join


def heavy_units(table: str, schema: Schema) -> Relation:
    """The units with more than `max_rows` rows: all of them, or else more than MOST_HEAVY."""
    private, rows = with_units(Scan(table, ()), schema), build.new_column(BIGINT)
    counted = Aggregate(private.relation, build.same(private.unit.column), ((rows, Fold("count")),))
    heavy = build.where(counted, build.holds("gt", rows, build.integer(schema[table].max_rows or 0)))
    return Sort(build.keep(heavy, [private.unit.column]), (), build.integer(MOST_HEAVY + 1))


def split(private: UnitRelation, heavy_in: Callable[[str], Sequence[Row]]) -> list[UnitRelation]:
    """Parts that share no unit. `heavy_in` gives a table's `heavy_units` in this very snapshot."""
    unit = private.unit
    if unit.most_rows is not None or unit.usual_rows is None:
        return [private]
    heavy = list({row for table in unit.tables for row in heavy_in(table)})
    if len(heavy) > MOST_HEAVY:
        return [private]
    light = replace(unit, most_rows=unit.usual_rows)
    if not heavy:
        return [UnitRelation(private.relation, light)]
    listed = Rows((build.new_column(unit.column.type),), Data(heavy))
    is_heavy: Expr = Subquery(BOOLEAN, "any", listed, unit.column)
    if len(heavy) <= _FEW_HEAVY:
        is_heavy = build.holds("in", unit.column, *(Literal(unit.column.type, id) for (id,) in heavy))
    return [
        UnitRelation(build.where(private.relation, build.holds("not", is_heavy)), light),
        UnitRelation(build.where(private.relation, is_heavy), unit),
    ]


def added_up(parts: Sequence[Relation], keys: int) -> Relation:
    """The parts' totals together. The first `keys` columns say what each total is of."""
    if len(parts) == 1:
        return parts[0]
    outputs = tuple(build.new_column(column.type) for column in parts[0].columns)
    rows = SetOperation("union", tuple(parts), outputs)
    return Aggregate(rows, build.same(*outputs[:keys]), tuple(map(summed, outputs[keys:])))
