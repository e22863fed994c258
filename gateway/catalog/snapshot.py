"""The database as one analyst may know it. It is made from public facts, and never from data."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from gateway.caller import View
from gateway.catalog.builtins import SYSTEM_RELATIONS, Attribute, PgRelation
from gateway.catalog.comments import column_comment, made_up_column_comment, made_up_comment, table_comment
from gateway.catalog.tables import TableRows
from gateway.formats import pgtypes
from gateway.models.publication import Publication
from gateway.own_tables import OWN_SCHEMA, OWN_TABLES
from gateway.policy.schema import ColumnSchema, Schema, identifying_columns
from gateway.sql.synthetic import SYNTHETIC

NAMESPACES = {
    "pg_catalog": 11,
    "public": 2200,
    "information_schema": 13000,
    OWN_SCHEMA: 16384,
    SYNTHETIC: 16387,
}
TEMPORARY, TEMPORARY_OID = "pg_temp_1", 16388  # the same for every session, which sees only its own
OWNER, OWNER_OID = "pg_database_owner", 6171
DATABASE_OID, ANALYST_OID = 16385, 16386
_FIRST_TABLE_OID = 20000
_serials = itertools.count()


class PgSnapshot:
    def __init__(
        self,
        schema: Schema,
        analyst: str,
        database: str,
        published: Mapping[str, Publication] | None = None,
        views: Iterable[View] = (),
    ) -> None:
        self._published = published or {}
        self._views = tuple(views)
        self.namespaces = NAMESPACES | ({TEMPORARY: TEMPORARY_OID} if self._views else {})
        self.schema = dict(schema)
        self.analyst = analyst
        self.database = database
        self.roles = {OWNER_OID: OWNER, ANALYST_OID: analyst}
        self.user_relations = tuple(self._user_relations())
        self.relations = (*self.user_relations, *SYSTEM_RELATIONS.values())
        self.serial = next(_serials)  # stands for this snapshot in the keys of caches
        self.tables: dict[int, TableRows] = {}  # by OID, each added when a query first needs it

    def _user_relations(self) -> Iterator[PgRelation]:
        taken: set[int] = set()
        for full_name, view in OWN_TABLES.items():
            schema, name = full_name.split(".")
            attributes = tuple(_attribute(column, column.description) for column in view.columns)
            yield PgRelation(_oid(full_name, taken), schema, name, "v", attributes, view.description)
        for name, table in self.schema.items():
            attributes = tuple(_attribute(column, column_comment(table, column)) for column in table.columns)
            yield PgRelation(_oid(name, taken), "public", name, "r", attributes, table_comment(table))
        for name, table in self.schema.items():
            published = self._published.get(name)
            keys = identifying_columns(self.schema, table)
            attributes = tuple(
                _attribute(column, made_up_column_comment(keys, table, column, published))
                for column in table.columns
            )
            oid, comment = _oid(f"{SYNTHETIC}.{name}", taken), made_up_comment(table, published)
            yield PgRelation(oid, SYNTHETIC, name, "r", attributes, comment)
        for own in self._views:
            attributes = tuple(Attribute(column.name, column.oid) for column in own.columns)
            oid = _oid(f"{TEMPORARY}.{own.name}", taken)
            yield PgRelation(oid, TEMPORARY, own.name, "v", attributes, definition=own.sql)

    @cached_property
    def grant(self) -> str:
        """The analyst's right to read a relation, which is the only access privilege in the catalog."""
        in_quotes = '"' + self.analyst.replace('"', '""') + '"'
        return f"{self.analyst if self.analyst.isidentifier() else in_quotes}=r/{OWNER}"

    @cached_property
    def comments(self) -> dict[tuple[int, int], str]:
        """The comments, by relation's OID and column number, which is 0 for the relation itself."""
        return {
            (relation.oid, number): item.comment
            for relation in self.user_relations
            for number, item in enumerate[PgRelation | Attribute]((relation, *relation.attributes))
            if item.comment
        }


def owner_of(relation: PgRelation) -> int:
    return ANALYST_OID if relation.schema == TEMPORARY else OWNER_OID


def definition_of(view: PgRelation) -> str:
    return f" {view.definition or '/* built into the gateway */'};"


def _oid(name: str, taken: set[int]) -> int:
    """A new OID, hashed from the name: gaps in a count would betray tables that are not granted."""
    oid = _FIRST_TABLE_OID + zlib.crc32(name.encode()) % 2**30
    while oid in taken:
        oid += 1
    taken.add(oid)
    return oid


def _attribute(column: ColumnSchema, comment: str | None) -> Attribute:
    type, oid = column.type, pgtypes.oid_of(column.type)
    modifier = -1
    if oid == pgtypes.NUMERIC and type.precision is not None and type.scale is not None:
        modifier = (type.precision << 16 | type.scale) + 4
    return Attribute(column.name, oid, modifier=modifier, comment=comment)
