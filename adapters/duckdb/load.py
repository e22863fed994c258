"""Making a source's table reachable under its policy name, with just its visible columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from adapters import types
from adapters.duckdb import cells
from adapters.duckdb.cells import Conversion, literal, quote
from adapters.duckdb.origins import STAGING, Origin, RawRows, SourceColumn, fetch_row
from adapters.tree import ROW_ID
from adapters.types import Kind, Type


@dataclass(frozen=True, slots=True)
class ColumnSpec:
    name: str
    source: SourceColumn
    type: Type | None  # None: detect it from the cells, which only a public table may ask for
    is_key: bool = False
    labels: tuple[str, ...] = ()  # the texts that the owner expects


@dataclass(frozen=True, slots=True)
class TableSpec:
    name: str
    origin: Origin
    columns: Sequence[ColumnSpec]
    public: bool = False
    numbered: bool = False  # whether it has a ROW_ID column


@dataclass(frozen=True, slots=True)
class _Column:
    spec: ColumnSpec
    cell: str
    type: Type
    conversion: Conversion
    parsed: bool  # from text, which is too slow to do in every scan


def load_table(connection: duckdb.DuckDBPyConnection, table: TableSpec) -> tuple[dict[str, Type], list[str]]:
    """Create the table's view. Gives its columns' types, and warnings for the owner."""
    raw = table.origin.read([column.source for column in table.columns])
    columns = [_plan(connection, table, raw, *pair) for pair in zip(table.columns, raw.cells, strict=True)]
    findings = _findings(connection, table, raw, columns)
    values = [_value(column, clean=raw.stored and column.spec.name not in findings) for column in columns]
    hides_rowid = any(column.name.lower() == "rowid" for column in table.origin.columns)
    rows = raw.sql
    if not raw.stored or any(column.parsed for column in columns) or (table.numbered and hides_rowid):
        rows = f"store.{quote('rows of ' + table.name)}"
        items = [f"{value} AS v{place}" for place, value in enumerate(values)] or ["true AS present"]
        connection.execute(f"CREATE TABLE {rows} AS SELECT {', '.join(items)} FROM {raw.sql}")
        connection.execute(f"DROP TABLE IF EXISTS {STAGING}")
        values = [f"v{place}" for place in range(len(values))]
    found = {column.spec.name: column.type for column in columns}
    if table.numbered:
        found[ROW_ID] = types.BIGINT
        values.append("rowid")
    names = ", ".join(map(quote, found))
    connection.execute(f"CREATE VIEW {quote(table.name)} ({names}) AS SELECT {', '.join(values)} FROM {rows}")
    warnings = [f"{table.name}: {warning}" for warning in raw.warnings]
    return found, warnings + [f"{table.name}.{name}: {text}" for name in findings for text in findings[name]]


def _value(column: _Column, *, clean: bool) -> str:
    """A stored date that is known to be in range needs no guard: nothing can write to a file held open."""
    unchanged = clean and column.type.is_time and column.spec.source.engine_type in ("DATE", "TIMESTAMP")
    return column.cell if unchanged and not column.parsed else column.conversion.value


def _plan(
    connection: duckdb.DuckDBPyConnection, table: TableSpec, raw: RawRows, spec: ColumnSpec, cell: str
) -> _Column:
    engine_type = spec.source.engine_type
    if spec.type is None and not table.public:
        raise ValueError("the types of a private table must not depend on its rows")
    type = spec.type or _detect(connection, raw, cell)
    if not table.origin.has_types:
        # Otherwise "7" and " 7" would be protected as two people.
        text = cells.trimmed(cell) if spec.is_key and type.kind is Kind.TEXT else cell
        return _Column(spec, cell, type, cells.from_text(text, type), parsed=True)
    plain = cells.without_collation(cell) if _is_collated(connection, raw, spec.source, cell) else cell
    if cells.native_type(engine_type) == type:
        return _Column(spec, cell, type, cells.from_native(plain, engine_type, type), parsed=False)
    return _Column(spec, cell, type, cells.from_text(f"TRY_CAST({plain} AS VARCHAR)", type), parsed=True)


def _is_collated(
    connection: duckdb.DuckDBPyConnection, raw: RawRows, source: SourceColumn, cell: str
) -> bool:
    """No catalog shows collations, but DuckDB refuses to compare texts that have different ones."""
    if source.engine_type != "VARCHAR":
        return False
    try:
        connection.execute(f"DESCRIBE SELECT {cell} = '' COLLATE c, {cell} = '' COLLATE posix FROM {raw.sql}")
    except duckdb.BinderException:
        return True
    return False


def _detect(connection: duckdb.DuckDBPyConnection, raw: RawRows, cell: str) -> Type:
    """The first type that holds every cell of the column."""
    text = cells.trimmed(cell)
    tests = ", ".join(
        f"bool_and(CASE WHEN {cells.matches(text, pattern)} THEN NOT ({cells.from_text(cell, type).unfit}) "
        f"WHEN {text} IS NOT NULL THEN false END)"
        for type, pattern in cells.DETECTED.items()
    )
    fits = fetch_row(connection, f"SELECT {tests} FROM (SELECT DISTINCT {cell} FROM {raw.sql})")
    return next((type for type, fit in zip(cells.DETECTED, fits, strict=True) if fit), types.TEXT)


def _findings(
    connection: duckdb.DuckDBPyConnection, table: TableSpec, raw: RawRows, columns: Sequence[_Column]
) -> dict[str, list[str]]:
    """By column, what did not arrive as it was written. No cell is quoted, since these go to logs."""
    probes = [(column.spec.name, *probe) for column in columns for probe in _probes(column)]
    if not probes:
        return {}
    place = "NULL" if table.origin.has_types else "rowid + 1"
    tests = ", ".join(f"{test} AS t{number}" for number, (_, test, _) in enumerate(probes))
    counts = ", ".join(f"count_if(t{number}), min(place) FILTER (t{number})" for number in range(len(probes)))
    row = fetch_row(connection, f"SELECT {counts} FROM (SELECT {place} AS place, {tests} FROM {raw.sql})")
    findings: dict[str, list[str]] = {}
    for (name, _, text), count, first in zip(probes, row[::2], row[1::2], strict=True):
        if count:
            amount = "1 cell" if count == 1 else f"{count:,} cells"
            where = f" ({'first in ' * (count > 1)}row {first:,})" if first else ""
            findings.setdefault(name, []).append(f"{amount}{where} {text}")
    return findings


def _probes(column: _Column) -> list[tuple[str, str]]:
    conversion, type = column.conversion, column.type
    probes = []
    if conversion.unfit:
        probes.append((conversion.unfit, f"read as NULL; expected {cells.written_form(type)}"))
    if conversion.rounded:
        loss = {
            Kind.NUMERIC: f"rounded to {type.scale} decimals; raise its scale to keep the digits",
            Kind.DATE: 'lost a time of day; write type = "timestamp" to keep it',
            Kind.TIMESTAMP: "lost digits below the microsecond",
        }
        probes.append((conversion.rounded, loss[type.kind]))
    if column.parsed and column.spec.labels:
        outside = f"{conversion.value} NOT IN ({', '.join(map(literal, column.spec.labels))})"
        probes.append((outside, "outside the declared values; case and spaces count"))
    elif column.parsed and type.kind is Kind.TEXT and not column.spec.is_key:
        padded = f"starts_with({conversion.value}, ' ') OR ends_with({conversion.value}, ' ')"
        probes.append((padded, "kept with a space at the start or the end"))
    return probes
