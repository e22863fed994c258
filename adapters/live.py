"""Sources that change while the gateway runs. An engine of this kind subclasses `LiveAdapter`."""

from __future__ import annotations

import json
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import duckdb

from adapters import build
from adapters.base import Control, EngineError, Interrupted, NotInSource, Reader, SourceChanged, SourceError
from adapters.duckdb.cells import literal, quote
from adapters.duckdb.expressions import render_type
from adapters.tree import ROW_ID, Relation, Scan, Sort
from adapters.types import BIGINT, TIMESTAMP, Row, Type

ENTRY_POINTS = "gateway.engines"  # each is named after a URL's scheme
MAX_PUBLIC_ROWS = 2_000_000
_PROBE_SECONDS = 2
_BUILT_IN = {
    "postgresql": ("adapters.postgres.adapter", "PostgresAdapter", "postgres"),
    "postgres": ("adapters.postgres.adapter", "PostgresAdapter", "postgres"),
    "sc": ("adapters.spark.adapter", "SparkAdapter", "spark"),
}


class NoSuchTable(NotInSource):
    """The policy names something that the source does not have, or does not show to this user."""


class Rejected(EngineError):
    """An error that the engine itself reported, with its SQLSTATE."""

    def __init__(self, sqlstate: str, message: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


@dataclass(frozen=True, slots=True)
class SourceColumn:
    name: str
    engine_type: str
    type: Type | None  # None if we have no such type
    unique: bool = False  # by a constraint that the engine enforces
    loosely_equal: bool = False  # the source holds some different texts to be the same, such as A and a

    @property
    def has_zone(self) -> bool:
        """Whether it holds moments, by the names that DuckDB, PostgreSQL and Spark have for that."""
        is_named = " with time zone" in self.engine_type.lower() or self.engine_type in (
            "TIMESTAMPTZ_NS",
            "timestamp",
        )
        return is_named and self.type == TIMESTAMP


@dataclass(frozen=True, slots=True)
class SourceTable:
    place: str  # how the engine finds it again
    columns: tuple[SourceColumn, ...]
    filtered: bool = False  # by row-level security, so that the gateway may see only some rows


@dataclass(frozen=True, slots=True)
class Field:
    source: SourceColumn
    type: Type
    must_be_unique: bool = False
    zone: str | None = None  # on whose clock a time with a zone is read, if not UTC's


@dataclass(frozen=True, slots=True)
class LiveTable:
    """A source's table with the columns and types that the policy gives it."""

    place: str
    fields: Mapping[str, Field]
    public: bool = False
    row_security: bool = False  # the owner accepts that it is filtered

    def verify(self, now: SourceTable) -> None:
        """Raise SourceChanged if a column is gone, or has lost the type or uniqueness it had at start-up."""
        found = {column.name: column for column in now.columns}
        for field in self.fields.values():
            old, new = field.source, found.get(field.source.name)
            if new is None or (new.engine_type, new.loosely_equal) != (old.engine_type, old.loosely_equal):
                raise SourceChanged(f"the column {old.name} of {self.place} is gone, or has another type")
            if field.must_be_unique and not new.unique:
                raise SourceChanged(f"the column {old.name} of {self.place} has lost its unique constraint")


class LiveAdapter(ABC):
    """An engine, made from the source's URL, which may hold a password. It connects when first used.

    Register a subclass in the entry point group ENTRY_POINTS, under its URL's scheme. It must never show
    the URL. `LiveRenderer`, `Floats`, `TextRules` and `TimeRules`, in `adapters.sql`, write most of the
    SQL, and `adapters.postgres` shows the rest. Where a table's `Field` has a `zone`, a column that stores
    moments must be read on that zone's clock.

    Trees arrive with clamping and clipping already in them. Privacy rests on five duties of the engine:

    1. No row can make `run` raise. `check` raises `Unsupported` for what cannot be made total, and tries
      any constant, such as a pattern, that the engine would read only when a row reaches it.
    2. Sums of integers are exact, and texts are equal only if their bytes are.
    3. A `Shared` relation is computed once, and so is a scan with `ROW_ID`.
    4. No row decides what another gives, not even through statistics by which rows are skipped.
    5. Failures are `SourceUnavailable`, `SourceChanged`, `Interrupted` or `EngineError`, from
      `adapters.base`.

    To compare the engine with DuckDB, add it to `tests/engines/sources.py` and `conftest.py`, and run
    `THOROUGH=1 pytest -m "" tests/engines`.
    """

    def __init__(self, url: str) -> None:
        self.tables: dict[str, LiveTable] = {}

    @abstractmethod
    def describe_table(self, name: str) -> SourceTable:
        """A table or view, by a name such as `sales.orders`. It reads no row."""

    def describe_files(self, path: str) -> SourceTable:
        raise NoSuchTable("this source reads no files; name a table or a view with source_table")

    @abstractmethod
    def snapshot(self, control: Control) -> AbstractContextManager[Reader]:
        """A reader whose trees all see the same rows. It calls `LiveTable.verify` before it uses a table."""

    @abstractmethod
    def close(self) -> None: ...

    def column_types(self, table: str) -> dict[str, Type]:
        return {name: field.type for name, field in self.tables[table].fields.items()} | {ROW_ID: BIGINT}

    def check(self, tree: Relation) -> None:
        with self.snapshot(Control()) as reader:
            reader.check(tree)

    def run(self, tree: Relation, control: Control) -> list[Row]:
        with self.snapshot(control) as reader:
            return reader.run(tree, control)

    def probe(self, table: str, control: Control) -> None:
        """Plan a scan. To be slow at that is no fault: it may be waiting behind analysts' statements."""
        with suppress(Interrupted), self.snapshot(Control(_PROBE_SECONDS)) as reader:
            reader.check(self._scan(table))

    def _scan(self, table: str) -> Scan:
        fields = self.tables[table].fields
        return Scan(table, tuple((build.new_column(field.type), name) for name, field in fields.items()))

    def export(self, table: str, path: Path) -> None:
        if not self.tables[table].public:
            raise ValueError(f"{table} is not a public table")
        types = {name: field.type for name, field in self.tables[table].fields.items()}
        rows = self.run(Sort(self._scan(table), (), build.integer(MAX_PUBLIC_ROWS + 1)), Control())
        if len(rows) > MAX_PUBLIC_ROWS:
            raise SourceError(f"the public table {table} has more than {MAX_PUBLIC_ROWS:,} rows, the limit")
        _write_parquet(rows, types, path)


def connect(url: str) -> LiveAdapter:
    scheme = url.partition("://")[0].lower()
    if scheme in _BUILT_IN:
        module, name, extra = _BUILT_IN[scheme]
        try:
            engine = getattr(import_module(module), name)
        except ImportError as error:
            install = f"in the checkout, run pip install '.[{extra}]', or pipx install --force '.[{extra}]'"
            raise SourceError(f"a {scheme}:// source needs the {extra} extra: {install} ({error})") from None
    elif found := entry_points(group=ENTRY_POINTS, name=scheme):
        engine = next(iter(found)).load()
    else:
        known = sorted({*_BUILT_IN, *entry_points(group=ENTRY_POINTS).names})
        raise NoSuchTable(f"no engine reads {scheme}:// sources; there are {', '.join(known)}")
    adapter: LiveAdapter = engine(url)
    return adapter


def _write_parquet(rows: list[Row], types: Mapping[str, Type], path: Path) -> None:
    items = ", ".join(
        f"CAST(cells[{place}] AS {render_type(type)}) AS {quote(name)}"
        for place, (name, type) in enumerate(types.items(), 1)
    )
    with tempfile.NamedTemporaryFile("w", encoding="ascii") as lines, duckdb.connect() as connection:
        for row in rows:
            print(json.dumps({"cells": [None if it is None else str(it) for it in row]}), file=lines)
        lines.flush()
        source = f"read_ndjson({literal(lines.name)}, columns = {{cells: 'VARCHAR[]'}})"
        connection.execute(f"COPY (SELECT {items} FROM {source}) TO {literal(path)} (FORMAT parquet)")
