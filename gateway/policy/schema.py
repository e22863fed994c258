"""The policy joined with the source's column types: all that analysts may know without paying."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

from adapters.types import TIMESTAMPTZ, Type, Value


@dataclass(frozen=True, slots=True)
class ColumnSchema:
    """A column's public facts. `low`, `high` and `values` have its type; numeric `values` set bounds too."""

    name: str
    type: Type
    low: Value = None
    high: Value = None
    values: tuple[Value, ...] | None = None
    description: str | None = field(default=None, compare=False, repr=False)
    grain: str | None = None  # ranges on a date or timestamp snap to it
    not_null: bool = False  # the owner's word, on which accuracy may rest but privacy may not
    # A moment is held as what the policy's clock showed. Sessions in other zones see it as `timestamptz`.
    stored_with_zone: bool = field(default=False, repr=False)
    always_zoned: bool = field(default=False, repr=False)  # so do those in the policy's zone

    @property
    def is_moment(self) -> bool:
        return self.stored_with_zone or self.always_zoned


@dataclass(frozen=True, slots=True)
class Pmw:
    """The columns that a table's PMW model covers. Each has `values` or whole bounds, or is boolean."""

    columns: tuple[str, ...]
    share: Fraction


@dataclass(frozen=True, slots=True)
class Via:
    """A link by which a row has the unit of the row of `table` whose `key` equals its `column`."""

    column: str
    table: str
    key: str


@dataclass(frozen=True)
class TableSchema:
    """A table is public when it has no `entity`; with neither `unit` nor `via`, each row is a unit."""

    name: str
    columns: tuple[ColumnSchema, ...]  # unit and key columns included
    entity: str | None = None
    unit: str | None = None
    via: Via | None = None
    max_rows: int | None = None
    description: str | None = field(default=None, compare=False, repr=False)
    pmw: Pmw | None = None
    holdout_of: str | None = None  # the public table that this one is a holdout for
    time: str | None = None  # the date or timestamp column by which the table grows

    @property
    def public(self) -> bool:
        return self.entity is None

    @property
    def one_row_per_unit(self) -> bool:
        return not self.public and self.unit is None and self.via is None

    def column(self, name: str) -> ColumnSchema:
        return self.with_twins[name]

    @cached_property
    def with_twins(self) -> Mapping[str, ColumnSchema]:
        """Every column that a scan can read, by name."""
        hidden = (ColumnSchema(in_utc(it.name), it.type) for it in self.columns if it.is_moment)
        return {column.name: column for column in (*hidden, *self.columns)}


Schema: TypeAlias = Mapping[str, TableSchema]


def in_utc(column: str) -> str:
    """The name of a moment's hidden twin. A clock that goes back shows an hour twice, and UTC's does not."""
    return f"__utc_{column}"


def described(column: str) -> str:
    """A column as a message names it: analysts know nothing of the twins."""
    own = column.removeprefix(in_utc(""))
    return own if own == column else f"{own} (except on the clock of the policy's time zone)"


def with_moments(schema: Schema, *, in_policy_zone: bool) -> Schema:
    """The tables with the types that a session sees. Those that it sees as they are stay the same objects."""

    def shown(table: TableSchema) -> TableSchema:
        names = {it.name for it in table.columns if (it.always_zoned if in_policy_zone else it.is_moment)}
        if not (names := names - identifying_columns(schema, table)):
            return table
        columns = (replace(it, type=TIMESTAMPTZ) if it.name in names else it for it in table.columns)
        return replace(table, columns=tuple(columns))

    return {name: shown(table) for name, table in schema.items()}


def identifying_columns(schema: Schema, table: TableSchema) -> set[str]:
    """The table's unit column, its link to a unit, and the keys that other tables link to."""
    keys = [via.key for other in schema.values() if (via := other.via) and via.table == table.name]
    return {name for name in (table.unit, table.via.column if table.via else None, *keys) if name}
