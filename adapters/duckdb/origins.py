"""Where a table's rows come from: the attached database, Parquet files or CSV files."""

from __future__ import annotations

import difflib
import glob
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from adapters.base import SourceError
from adapters.duckdb.cells import literal, quote
from adapters.files.delimited import MAX_ROW_BYTES, CsvFile, inspect_csv, line_naming, write_regular
from adapters.files.locate import NotInSource

SOURCE = '"attached source"'
STAGING = "store.staging"
_TOTALS = "('total', 'totals', 'total:', 'grand total', 'sum')"


@dataclass(frozen=True, slots=True)
class SourceColumn:
    name: str
    engine_type: str


@dataclass(frozen=True, slots=True)
class RawRows:
    """The FROM clause that gives some columns as the source has them."""

    sql: str
    cells: Sequence[str]  # the SQL name of each column asked for
    stored: bool = False  # a base table's own columns: safe to scan in place, and in a fixed order
    warnings: list[str] = field(default_factory=list)


class Origin(ABC):
    label: str
    columns: Sequence[SourceColumn]
    has_types = True

    def find(self, name: str) -> SourceColumn:
        """The column that the policy means by `name`: case and stray spaces do not matter."""
        found = [column for column in self.columns if column.name == name] or [
            column for column in self.columns if column.name.strip().lower() == name.lower()
        ]
        if len(found) > 1:
            raise SourceError(f'{self.label} has {len(found)} columns named "{name}"; rename all but one')
        if not found:
            raise NotInSource(f'{self.label} has no column "{name}"; {self._advice(name)}')
        return found[0]

    def _advice(self, name: str) -> str:
        return _nearest(name, [column.name for column in self.columns])

    @abstractmethod
    def read(self, wanted: Sequence[SourceColumn]) -> RawRows: ...


def _nearest(name: str, names: Sequence[str]) -> str:
    by_lower = {other.lower(): other for other in names}
    if close := difflib.get_close_matches(name.lower(), by_lower, n=1):
        return f'did you mean "{by_lower[close[0]]}"?'
    return f"it has {', '.join(other[:40] for other in names[:20]) or 'none'}{', ...' * (len(names) > 20)}"


def fetch_row(connection: duckdb.DuckDBPyConnection, sql: str) -> tuple[Any, ...]:
    return connection.execute(sql).fetchall()[0]


def _describe(connection: duckdb.DuckDBPyConnection, relation: str) -> list[SourceColumn]:
    rows = connection.execute(f"DESCRIBE SELECT * FROM {relation}").fetchall()
    return [SourceColumn(row[0], row[1]) for row in rows]


def _exactly(path: Path) -> str:
    """DuckDB takes every path for a pattern."""
    return literal(glob.escape(str(path)))


class DatabaseTable(Origin):
    """A table or view of the attached file: the one in `main`, or else the only one of that name."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, database: Path, name: str) -> None:
        here = f"WHERE database_name = {literal(SOURCE[1:-1])}"
        known = connection.execute(
            f"SELECT schema_name, table_name, true FROM duckdb_tables() {here} "
            f"UNION ALL SELECT schema_name, view_name, false FROM duckdb_views() {here} AND NOT internal"
        ).fetchall()
        named = [row for row in known if row[1].lower() == name.lower()]
        named = [row for row in named if row[0] == "main"] or named
        if not named:
            raise NotInSource(
                f'{database} has no table "{name}"; {_nearest(name, [row[1] for row in known])}'
            )
        if len(named) > 1:
            raise SourceError(f'several schemas of {database} have a table "{name}"; add a view to "main"')
        schema, table, self._is_table = named[0]
        self.label = f'the table "{table}" of {database}'
        self._sql = f"{SOURCE}.{quote(schema)}.{quote(table)}"
        self.columns = _describe(connection, self._sql)
        generated = connection.execute(
            f"SELECT column_name FROM duckdb_columns() {here} AND schema_name = {literal(schema)} "
            f"AND table_name = {literal(table)} AND is_generated"
        )
        self._generated = {row[0] for row in generated.fetchall()}

    def read(self, wanted: Sequence[SourceColumn]) -> RawRows:
        stored = self._is_table and not any(column.name in self._generated for column in wanted)
        return RawRows(self._sql, [quote(column.name) for column in wanted], stored)


class ParquetFiles(Origin):
    def __init__(self, connection: duckdb.DuckDBPyConnection, paths: Sequence[Path], *, hive: bool) -> None:
        """With `hive`, a folder named like `year=2024` gives its files a text column."""
        self._connection = connection
        self._paths = paths
        self._options = f"hive_partitioning = {hive}" + ", hive_types_autocast = false" * hive
        self.label = str(paths[0])
        self.columns = _describe(connection, self._reader(paths[:1]))

    def _reader(self, paths: Sequence[Path]) -> str:
        return f"read_parquet([{', '.join(map(_exactly, paths))}], union_by_name = true, {self._options})"

    def read(self, wanted: Sequence[SourceColumn]) -> RawRows:
        # DuckDB would round, or fill with NULL, to make the files agree.
        for path in self._paths[1:]:
            columns = _describe(self._connection, self._reader([path]))
            if odd := next((column for column in wanted if column not in columns), None):
                raise SourceError(
                    f'{path} has no column "{odd.name}" of type {odd.engine_type}, as {self.label} has; '
                    "write all files of a table with one schema"
                )
        return RawRows(self._reader(self._paths), [quote(column.name) for column in wanted])


class CsvFiles(Origin):
    """Every cell is read as text into the staging table."""

    has_types = False

    def __init__(self, connection: duckdb.DuckDBPyConnection, paths: Sequence[Path], scratch: Path) -> None:
        self._connection = connection
        self._copy = scratch / "regular.csv"
        self._files = [inspect_csv(path) for path in paths]
        self._header = self._files[0].header
        self.label = str(paths[0])
        self.columns = [SourceColumn(name, "VARCHAR") for name in self._header]
        for file in self._files:
            if [name.lower() for name in file.header] != [name.lower() for name in self._header]:
                raise SourceError(
                    f"{file.path} has another header than {self.label}; give all files the same"
                )

    def _advice(self, name: str) -> str:
        line = line_naming(self._files[0], name)
        return (
            f"line {line} looks like the header, so remove the lines above it"
            if line
            else super()._advice(name)
        )

    def read(self, wanted: Sequence[SourceColumn]) -> RawRows:
        cells = [f"c{self.columns.index(column)}" for column in wanted]
        definitions = "".join(f", {cell} VARCHAR" for cell in cells)
        self._connection.execute(f"CREATE TABLE {STAGING} (oddity VARCHAR{definitions})")
        warnings: list[str] = []
        for file in self._files:
            (start,) = fetch_row(self._connection, f"SELECT count(*) FROM {STAGING}")
            if not self._insert(file.path, file.gzipped, cells, file.lines):
                warnings += self._insert_regular_copy(file, cells)
            self._reject_oddities(file, start)
        (empty,) = fetch_row(self._connection, f"SELECT count(*) FROM {STAGING} WHERE oddity = 'empty'")
        if empty:
            warnings.append(f"rows in which every cell is empty are left out: {empty:,}")
        return RawRows(f"{STAGING} WHERE oddity IS DISTINCT FROM 'empty'", cells, warnings=warnings)

    def _insert_regular_copy(self, file: CsvFile, cells: Sequence[str]) -> list[str]:
        try:
            copy = write_regular(file, self._copy)
            if not self._insert(self._copy, False, cells, copy.rows):
                raise SourceError(f"{file.path} has a row longer than the limit of {MAX_ROW_BYTES:,} bytes")
        finally:
            self._copy.unlink(missing_ok=True)
        return copy.warnings

    def _insert(self, path: Path, gzipped: bool, cells: Sequence[str], expected: int | None) -> bool:
        """Add the file's rows, provided that DuckDB finds just as many as expected."""
        if expected is None:
            return False
        names = [f"c{place}" for place in range(len(self._header))]
        first = f"coalesce({', '.join(names)})"
        repeats = " AND ".join(f"c{i} = {literal(name)}" for i, name in enumerate(self._header) if name)
        oddity = (
            f"CASE WHEN {first} IS NULL THEN 'empty' WHEN lower({first}) IN {_TOTALS} THEN 'total' "
            f"WHEN {repeats if len(names) > 1 and repeats else 'false'} THEN 'header' END"
        )
        reader = (
            f"read_csv({_exactly(path)}, auto_detect = false, header = true, strict_mode = true, "
            f"delim = ',', quote = '\"', escape = '\"', hive_partitioning = false, "
            f"compression = '{'gzip' if gzipped else 'none'}', max_line_size = {MAX_ROW_BYTES}, "
            f"columns = {dict.fromkeys(names, 'VARCHAR')})"
        )
        self._connection.begin()
        try:
            insert = f"INSERT INTO {STAGING} SELECT {', '.join([oddity, *cells])} FROM {reader}"
            complete = fetch_row(self._connection, insert) == (expected,)
        except duckdb.InvalidInputException:
            complete = False
        self._connection.execute("COMMIT" if complete else "ROLLBACK")
        return complete

    def _reject_oddities(self, file: CsvFile, start: int) -> None:
        header, first_total, last = fetch_row(
            self._connection,
            "SELECT min(rowid) FILTER (oddity = 'header'), min(rowid) FILTER (oddity = 'total'), "
            f"max(rowid) FILTER (oddity IS DISTINCT FROM 'empty') FROM {STAGING} WHERE rowid >= {start}",
        )
        if header is not None:
            raise SourceError(
                f"{file.path} repeats its header as row {header - start + 1:,}; remove that row"
            )
        if first_total is not None and first_total == last and len(file.header) > 1:
            raise SourceError(f"{file.path} ends with a totals row; remove it, or move it up if it is data")
