"""A catalog relation's rows as SQL, so that a statement carries them and the workbench keeps nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

from gateway.catalog.builtins import Attribute, PgRelation, Record
from gateway.catalog.terms import STRINGS, constant, element_of, list_sql
from gateway.formats import pgtypes as pg
from gateway.sql.synthetic import SYNTHETIC

_SCHEMA_COLUMNS = {"table_schema", "schemaname", "relid"}  # any of them tells the two apart


class TableRows:
    def __init__(self, relation: PgRelation, records: Iterable[Record]) -> None:
        self.relation = relation
        self.records = list(records)
        self._columns: dict[int, tuple[str, frozenset[Any]]] = {}

    def possible(self, place: int) -> frozenset[Any]:
        return self._column(place)[1] - {None}

    def select(self, places: Collection[int]) -> str:
        """A query for these columns alone, named c0, c1, ... by their places, and each row's number n.

        A statement that never reads a table's schema would take the made-up table for a second real one.
        """
        names = (self.relation.attributes[place].name for place in places)
        return (self._real if _SCHEMA_COLUMNS.isdisjoint(names) else self)._select(places)

    @cached_property
    def _real(self) -> TableRows:
        real = (one for one in self.records if SYNTHETIC not in map(one.get, _SCHEMA_COLUMNS))
        return TableRows(self.relation, real)

    def _select(self, places: Collection[int]) -> str:
        items = [f"{self._column(place)[0]} AS c{place}" for place in sorted(places)]
        return f"SELECT {', '.join([*items, f'unnest(range({len(self.records)})) AS n'])}"

    def _column(self, place: int) -> tuple[str, frozenset[Any]]:
        if place not in self._columns:
            attribute = self.relation.attributes[place]
            values = [record.get(attribute.name, _default(attribute)) for record in self.records]
            distinct = frozenset(tuple(value) if isinstance(value, list) else value for value in values)
            if len(distinct) > 1:
                sql = f"unnest({list_sql(values, attribute.type)})"
            else:
                sql = constant(next(iter(distinct), None), attribute.type).sql
            self._columns[place] = sql, distinct
        return self._columns[place]


def _default(attribute: Attribute) -> Any:
    if not attribute.not_null or element_of(attribute.type) is not None:
        return None
    return "" if attribute.type in STRINGS else False if attribute.type == pg.BOOL else 0
