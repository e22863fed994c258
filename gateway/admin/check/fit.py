"""Counting exactly how much of the data exceeds the policy's limits. The counts are for the owner alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from adapters import build
from adapters.base import Adapter, Control
from adapters.tree import Aggregate, Call, Column, Expr, Fold, Join, Literal, Relation, Scan
from adapters.types import BIGINT, DOUBLE, INTEGER, WIDE_INTEGER, Kind, Type
from gateway.barrier import TEXT_BYTES
from gateway.policy.schema import ColumnSchema, Schema, TableSchema
from gateway.util.figures import counted, rough_percent


@dataclass(frozen=True, slots=True)
class ColumnFit:
    column: ColumnSchema
    nulls: int
    below: int | None  # None where the policy declares no such limit
    above: int | None
    unlisted: int | None
    long: int | None  # texts that are longer than private timing assumes
    holds_total: bool  # one value is the sum of all others


@dataclass(frozen=True, slots=True)
class TableFit:
    rows: int
    people: int | None
    most_rows: int | None  # of one person
    heavy_people: int | None  # who have more than max_rows
    excess_rows: int | None
    columns: list[ColumnFit]


def table_fit(adapter: Adapter, schema: Schema, table: TableSchema) -> TableFit:
    rows, columns = _scan(table)
    folds: dict[object, tuple[Type, Fold]] = {"rows": (BIGINT, Fold("count"))}
    for column in table.columns:
        for name, condition in _conditions(column, columns[column.name]).items():
            folds[column.name, name] = BIGINT, Fold("count", where=condition)
        if table.one_row_per_unit and column.type.is_number:
            value = build.cast(columns[column.name], DOUBLE)
            positive = build.holds("and", build.holds("gt", value, build.double(0)), _moderate(value))
            for name, type in (("sum", DOUBLE), ("max", DOUBLE), ("count", BIGINT)):
                folds[column.name, name] = type, Fold(name, (value,), where=positive)
    found = _folded(adapter, rows, folds)

    def fit(column: ColumnSchema) -> ColumnFit:
        total, most, count = (found.get((column.name, name)) for name in ("sum", "max", "count"))
        holds_total = bool(total and most and (count or 0) > 5 and abs(total - 2 * most) <= 1e-6 * total)
        nulls, below, above, unlisted, long = (
            _whole(found.get((column.name, name))) for name in ("nulls", "below", "above", "unlisted", "long")
        )
        return ColumnFit(column, nulls or 0, below, above, unlisted, long, holds_total)

    count = _whole(found["rows"]) or 0
    people = _people(adapter, schema, table) if table.unit or table.via else {}
    return TableFit(
        count,
        count if table.one_row_per_unit else _whole(people.get("people")),
        _whole(people.get("most")),
        _whole(people.get("heavy")),
        _whole(people.get("excess")),
        list(map(fit, table.columns)),
    )


def exceeded_limits(table: TableSchema, fit: TableFit, used: Collection[str]) -> Iterator[str]:
    """The limits of the table, and of its `used` columns, that some of the data exceeds."""
    if fit.excess_rows:
        yield f"{table.name}.max_rows (it cuts {rough_percent(fit.excess_rows / fit.rows)} of the rows)"
    for it in fit.columns:
        above = 0 if it.column.name == table.time else it.above  # the seal takes the place of its max
        for key, count in (("min", it.below), ("max", above), ("values", it.unlisted)):
            if count and it.column.name in used:
                yield f"{table.name}.{it.column.name}.{key} (with {counted(count, 'value')} outside)"


def _scan(table: TableSchema) -> tuple[Scan, dict[str, Column]]:
    columns = {column.name: build.new_column(column.type) for column in table.columns}
    return Scan(table.name, tuple((column, name) for name, column in columns.items())), columns


def _moderate(value: Expr) -> Expr:
    return build.holds("lt", value, build.double(1e100))


def _conditions(column: ColumnSchema, value: Expr) -> dict[str, Expr]:
    if value.type.is_float:
        value = build.when(build.holds("not", build.holds("is_nan", value)), value)
    conditions: dict[str, Expr] = {"nulls": build.holds("is_null", value)}
    for name, comparison, bound in (("below", "lt", column.low), ("above", "gt", column.high)):
        if bound is not None:
            conditions[name] = build.holds(comparison, value, Literal(value.type, bound))
    if column.values:
        listed = build.holds("in", value, *(Literal(value.type, item) for item in column.values))
        conditions["unlisted"] = build.holds("not", listed)
    if value.type.kind is Kind.TEXT:
        size = build.cast(Call(INTEGER, "octet_length", (value,)), BIGINT)
        conditions["long"] = build.holds("gt", size, build.integer(TEXT_BYTES))
    return conditions


def _people(adapter: Adapter, schema: Schema, table: TableSchema) -> Mapping[object, float]:
    rows: Relation
    rows, columns = _scan(table)
    step, unit = table, None
    while via := step.via:
        step = schema[via.table]
        parent, its = _scan(step)
        child, key = columns[via.column], its[via.key]
        type = BIGINT if key.type.kind is BIGINT.kind else key.type
        rows = Join("inner", rows, parent, build.holds("eq", build.cast(child, type), build.cast(key, type)))
        columns, unit = its, key  # where each row is a person, its unique key stands for them
    unit = columns[step.unit] if step.unit else unit
    if unit is None:
        raise ValueError(f"{table.name} has neither a unit nor a path to one")
    mine = build.new_column(BIGINT)
    each = Aggregate(build.where(rows, build.present(unit)), build.same(unit), ((mine, Fold("count")),))
    folds: dict[object, tuple[Type, Fold]] = {
        "people": (BIGINT, Fold("count")),
        "most": (BIGINT, Fold("max", (mine,))),
    }
    if table.max_rows:
        limit = build.integer(table.max_rows)
        heavy = build.holds("gt", mine, limit)
        folds["heavy"] = BIGINT, Fold("count", where=heavy)
        folds["excess"] = WIDE_INTEGER, Fold("sum", (build.apply("sub", mine, limit),), where=heavy)
    return _folded(adapter, each, folds)


def _folded(
    adapter: Adapter, rows: Relation, folds: Mapping[object, tuple[Type, Fold]]
) -> dict[object, float]:
    tree = Aggregate(rows, (), tuple((build.new_column(type), fold) for type, fold in folds.values()))
    (row,) = adapter.run(tree, Control())
    return {name: float(str(value or 0)) for name, value in zip(folds, row, strict=True)}


def _whole(count: float | None) -> int | None:
    return None if count is None else int(count)
