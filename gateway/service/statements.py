"""Preparing a statement: parsing and binding it, which is free and reads nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from adapters import build
from adapters.tree import Call, Column, Expr, Node, Project, Scan
from adapters.types import DATE
from adapters.walk import children, walk
from gateway.answer.made_up import can_be_previewed
from gateway.caller import Caller, View
from gateway.catalog import Catalog, CatalogQuery
from gateway.errors import InvalidSql
from gateway.formats import pgtypes
from gateway.mechanisms.table import private_signatures
from gateway.own_tables import OWN_TABLES
from gateway.policy.schema import Schema
from gateway.result import ResultColumn
from gateway.settings import NAMES, Settings
from gateway.sql.bind import Bound, bind
from gateway.sql.parse import parse
from gateway.sql.scalars.session import is_name
from gateway.sql.synthetic import default_schema
from gateway.sql.time_zones import UTC_ZONE, TimeZone

_EXPLAIN_COLUMNS = (ResultColumn("QUERY PLAN", pgtypes.TEXT),)


@dataclass(frozen=True, slots=True)
class DataQuery:
    bound: Bound
    hints: dict[str, str]
    explain: bool
    tables: frozenset[str]
    reads_clock: bool  # for more than the date
    can_be_previewed: bool = False
    reads_name: bool = False  # of whoever asks
    has_moments: bool = False  # without a timestamptz, no time zone has a say

    def settings(self, session: Settings) -> Settings:
        for name, text in self.hints.items():
            session = session.with_value(name, text)
        return session


@dataclass(frozen=True, slots=True, eq=False)
class PreparedQuery:
    sql: str
    columns: tuple[ResultColumn, ...]
    parameter_oids: tuple[int, ...]
    body: DataQuery | CatalogQuery
    declared_oids: tuple[int, ...]
    granted: frozenset[str] | None  # the tables that the analyst had then; None means all
    default_schema: str = "public"  # of the search path then
    views: tuple[View, ...] = ()  # those that it may depend on, as they were then
    written_in: TimeZone = UTC_ZONE  # as in PostgreSQL, its literals stay in the zone of its preparation
    hides_moments: bool = False  # it has as timestamp a column that other zones see as timestamptz

    def author(self, caller: Caller) -> Caller:
        """The caller for whom to prepare its text again, so that its literals stay in their zone."""
        return replace(caller, variables={**caller.variables, "timezone": self.written_in.name})


def visible(schema: Schema, granted: frozenset[str] | None) -> Schema:
    return schema if granted is None else {name: table for name, table in schema.items() if name in granted}


def prepare(
    sql: str,
    oids: Sequence[int],
    schema: Schema,
    granted: frozenset[str] | None,
    catalog: Catalog,
    caller: Caller,
    views: tuple[View, ...] = (),
    zone: TimeZone = UTC_ZONE,
) -> PreparedQuery:
    statement, seen = parse(sql), visible(schema, granted)
    default = default_schema(caller.variables)
    if catalog.claims(statement):
        query = catalog.prepare(statement, seen, caller, oids)
        return PreparedQuery(
            sql, query.columns, query.parameter_oids, query, tuple(oids), granted, default, views, zone
        )

    if unknown := statement.hints.keys() - set(NAMES):
        raise InvalidSql(
            f'unknown hint "{min(unknown)[:60]}"', hint=f"The hints are {', '.join(NAMES)}.", sqlstate="42704"
        )
    if {"epsilon", "margin"} <= statement.hints.keys():
        raise InvalidSql("a statement takes the hint epsilon or the hint margin, not both", sqlstate="22023")
    bound = bind(
        statement.tree,
        {**schema, **OWN_TABLES},
        {**seen, **OWN_TABLES},
        list(map(pgtypes.type_of, oids)),
        private_signatures(),
        default,
        views,
        zone.rules,
    )
    nodes = list(walk(bound.relation))
    tables = frozenset(node.table for node in nodes if isinstance(node, Scan))
    readers = [it for it in nodes if any(map(_is_now, children(it)))] if any(map(_is_now, nodes)) else []
    reads_clock = not all(
        isinstance(node, Call) and (node.op, node.type) == ("cast", DATE) for node in readers
    )
    is_row_level = can_be_previewed(bound.relation, schema)
    reads_name = any(map(is_name, nodes))
    has_moments = any(isinstance(it, Expr) and (it.type.element or it.type).zoned for it in nodes)
    body = DataQuery(
        bound, statement.hints, statement.explain, tables, reads_clock, is_row_level, reads_name, has_moments
    )
    body.settings(Settings())  # a bad hint is an error now, and not only when it runs
    types = (pgtypes.oid_of(column.type) for column in bound.relation.columns)
    columns = _EXPLAIN_COLUMNS if statement.explain else tuple(map(ResultColumn, bound.names, types))
    parameters = tuple(map(pgtypes.oid_of, bound.parameter_types))
    scans = (it for it in nodes if isinstance(it, Scan) and it.table in schema)
    plain = {
        c
        for it in scans
        for c, name in it.fields
        if schema[it.table].column(name).is_moment and not c.type.zoned
    }
    hides = any(isinstance(it, Column) and it in plain for it in nodes)
    return PreparedQuery(sql, columns, parameters, body, tuple(oids), granted, default, views, zone, hides)


def with_columns(query: PreparedQuery, columns: tuple[ResultColumn, ...]) -> PreparedQuery:
    """The query with the columns that a client was told of in a zone where its moments had another type."""
    if query.columns == columns or not isinstance(body := query.body, DataQuery):
        return query
    rows = body.bound.relation
    types = (
        own.type if new == old else pgtypes.type_of(old.oid)
        for own, new, old in zip(rows.columns, query.columns, columns, strict=True)
    )
    items = (
        (own, own) if type == own.type else (build.new_column(type, own.name), build.cast(own, type))
        for own, type in zip(rows.columns, types, strict=True)
    )
    bound = replace(body.bound, relation=Project(rows, tuple(items)))
    return replace(query, columns=columns, body=replace(body, bound=bound))


def _is_now(node: Node) -> bool:
    return isinstance(node, Call) and node.op == "now"
