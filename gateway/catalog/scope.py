"""The names that an expression can see, and a translated query."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gateway.catalog.terms import RECORD, UNSUPPORTED, PgTerm, check_length, constant, record_sql
from gateway.errors import InvalidSql, Refused


class Output(NamedTuple):
    name: str
    term: PgTerm


@dataclass(frozen=True, slots=True)
class Selection:
    """`SELECT <head> <outputs> <tail>`, kept apart so that a UNION can still give the outputs their types."""

    outputs: Sequence[Output]
    tail: str = ""
    head: str = ""
    prefix: str = ""  # a WITH clause
    empty: bool = False  # it can have no rows, so it need not be run

    def sql(self) -> str:
        terms = [constant(None, term.type) if self.empty else term for _, term in self.outputs]
        items = ", ".join(f"{term.sql} AS c{place}" for place, term in enumerate(terms)) or "1"
        if self.empty:
            return f"SELECT {items} WHERE false"
        return check_length(f"{self.prefix} SELECT {self.head} {items} {self.tail}")

    def seen_as(self, alias: str) -> list[Output]:
        """The outputs, as an outer query sees them when this one is in its FROM under `alias`."""
        return [
            Output(name, PgTerm(f"{alias}.c{place}", term.type, possible=term.possible, fields=term.fields))
            for place, (name, term) in enumerate(self.outputs)
        ]


@dataclass(frozen=True, slots=True)
class VisibleColumn:
    table: str | None
    name: str
    term: Callable[[], PgTerm]  # asking for it notes that the column is used
    bare: bool = True  # False once USING has merged it
    starred: bool = True  # False for a system column
    padded: bool = False  # an outer join may have made up its row

    def nulled(self) -> VisibleColumn:
        return replace(self, term=lambda: constant(None, self.term().type))


def column_of(table: str | None, output: Output) -> VisibleColumn:
    return VisibleColumn(table, output.name, lambda: output.term)


@dataclass(slots=True)
class PgScope:
    columns: Sequence[VisibleColumn] = ()
    outer: PgScope | None = None
    named_queries: dict[str, tuple[str, Selection]] = field(
        default_factory=dict
    )  # with their names in the SQL
    aggregated: bool = False

    def named_query(self, name: str) -> tuple[str, Selection] | None:
        return self.named_queries.get(name) or (self.outer.named_query(name) if self.outer else None)

    def matches(self, name: str, table: str | None = None) -> list[VisibleColumn]:
        return [c for c in self.columns if c.name == name and (c.table == table if table else c.bare)]

    def find(self, name: str, table: str | None = None) -> PgTerm:
        scope: PgScope | None = self
        while scope is not None:
            found = scope.matches(name, table)
            if len(found) > 1:
                raise InvalidSql(f'column reference "{name}" is ambiguous', sqlstate="42702")
            if found:
                return found[0].term()
            if table and any(column.table == table for column in scope.columns):
                raise InvalidSql(f"column {table}.{name} does not exist", sqlstate="42703")
            scope = scope.outer
        raise _no_table(table) if table else InvalidSql(f'column "{name}" does not exist', sqlstate="42703")

    def whole_row(self, table: str) -> PgTerm:
        """A table's row as one value, which is NULL where an outer join found none."""
        columns = [column for column in self.columns if column.table == table]
        if not columns and self.outer:
            return self.outer.whole_row(table)
        outputs = self.star(table)
        sql = record_sql(term.sql for _, term in outputs)
        if columns[0].padded:
            if columns[-1].starred:
                raise Refused(f"the whole row of an outer-joined view or subquery {UNSUPPORTED}")
            sql = f"CASE WHEN {self.find('tableoid', table).sql} IS NOT NULL THEN {sql} END"
        return PgTerm(sql, RECORD, fields=tuple((name, term.type) for name, term in outputs))

    def has_column(self, name: str) -> bool:
        return bool(self.matches(name) or (self.outer and self.outer.has_column(name)))

    def star(self, table: str | None) -> list[Output]:
        columns = [c for c in self.columns if c.starred and (c.table == table if table else c.bare)]
        if not columns:
            raise _no_table(table) if table else InvalidSql("SELECT * with no tables specified is not valid")
        return [Output(column.name, column.term()) for column in columns]


def _no_table(table: str) -> InvalidSql:
    return InvalidSql(f'missing FROM-clause entry for table "{table}"', sqlstate="42P01")
