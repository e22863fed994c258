"""The tables and columns that were found in a source, and how the draft will protect them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from adapters.reading import Reading
from adapters.types import Row, Type, Value
from gateway.policy.schema import Via

PREVIEW_ROWS = 3


@dataclass
class DraftColumn:
    name: str
    type: Type
    is_code: bool = False  # digits, some with leading zeros
    has_out_of_domain: bool = False  # some cells do not fit its type
    dates: str | None = None  # where it differs from the table's
    missing: tuple[str, ...] | None = None  # likewise
    marker: str | None = None  # the one text among its numbers, if the owner has not said what that means
    suggested: dict[str, Value] = field(default_factory=dict)
    cut: float | None = None  # by the suggestion: a share of its total, or with `values` of its cells
    has_zone: bool = False  # the source holds moments in it


@dataclass
class DraftTable:
    name: str
    relation: str  # its SQL in the survey's engine
    columns: list[DraftColumn]
    file: str | None = None
    reading: Reading | None = None
    references: list[Via] = field(default_factory=list)  # declared foreign keys
    preview: list[Row] = field(default_factory=list)
    public: bool = False
    one_row_per_unit: bool = False
    unit: str | None = None
    entity: str | None = None
    via: Via | None = None
    time: str | None = None
    suggested_time: str | None = None
    max_rows: int | None = None
    suggested_max_rows: int | None = None
    rows_cut: float = 0.0  # the share of its rows past that limit

    @property
    def private(self) -> bool:
        return bool(self.one_row_per_unit or self.unit or self.via)

    @property
    def decided(self) -> bool:
        return self.public or self.private

    def find(self, name: str) -> DraftColumn | None:
        wanted = " ".join(name.split()).lower()
        return next((column for column in self.columns if column.name.lower() == wanted), None)


@dataclass
class Survey:
    """`rows` runs SQL that DuckDB and PostgreSQL both understand."""

    rows: Callable[[str], list[Row]]
    source: str | None = None
    tables: list[DraftTable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def table(self, name: str) -> DraftTable | None:
        return next((table for table in self.tables if table.name.lower() == name.lower()), None)

    def counts(self, sql: str) -> list[int]:
        return [int(count or 0) for count in self.rows(sql)[0]]  # type: ignore[arg-type]
