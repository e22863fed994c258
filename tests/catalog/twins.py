"""One schema twice: in the gateway's catalog, and as real tables in a real PostgreSQL."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import sql

from adapters import types
from gateway.caller import Caller
from gateway.catalog.builtins import SYSTEM_RELATIONS, TYPES, functions
from gateway.catalog.snapshot import PgSnapshot
from gateway.errors import Refused
from gateway.formats.values import from_text, to_text
from gateway.own_tables import OWN_TABLES
from gateway.policy.schema import ColumnSchema, TableSchema
from gateway.sql.parse import parse
from gateway.wire.backend import data_rows
from gateway.wire.binary import BINARY, encoder

_BLOCKS = Path(__file__).with_name("queries.sql").read_text().split("\n\n-- ")[1:]
QUERIES = [block.split("\n", 1) for block in _BLOCKS]  # each is a title and its SQL
PEOPLE = TableSchema(
    "people",
    (
        ColumnSchema("person_id", types.INTEGER),
        ColumnSchema("region", types.TEXT, values=("north", "south"), description="Where they live"),
        ColumnSchema("age", types.SMALLINT, 0, 100),
        ColumnSchema("income", types.decimal(12, 2)),
        ColumnSchema("hours", types.DOUBLE, 0.0, 80.5),
        ColumnSchema("joined", types.DATE),
        ColumnSchema("last_seen", types.TIMESTAMP),
        ColumnSchema("employed", types.BOOLEAN),
    ),
    entity="person",
    unit="person_id",
    max_rows=1,
    description='Everyone\'s \\ "details"',
)
TOWNS = TableSchema(
    "Town's.List",
    (
        ColumnSchema("order", types.BIGINT),
        ColumnSchema('Größe "m²"', types.NUMERIC),
        ColumnSchema("founded", types.TIMESTAMPTZ),
    ),
)
SCHEMA = {table.name: table for table in (PEOPLE, TOWNS)}
CALLER = Caller("twin_analyst", database="twin", variables={"datestyle": "ISO, MDY"})
RELATIONS = PgSnapshot(SCHEMA, CALLER.analyst, CALLER.database).user_relations

_ARGUMENTS = {
    "oid": "'people'::regclass::oid", "regclass": "'people'", "text": "'people'",
    "name": "'twin'", "bool": "true",
    **{name: f"1::{name}" for name in ("int2", "int4", "int8", "numeric", "float4", "float8")},
}  # fmt: skip


def call_of(function):
    """A statement that calls it, on the table `people` where it can. An argument of a rare type is NULL."""
    types = [TYPES[oid]["typname"] for oid in function["proargtypes"]]
    arguments = (_ARGUMENTS.get(type, "1" if type.startswith("any") else f'NULL::"{type}"') for type in types)
    call = f'pg_catalog."{function["proname"]}"({", ".join(arguments)})'
    return f"SELECT x.* FROM pg_am, {call} x WHERE amname = 'heap'"


EVERY_RELATION = [f"TABLE {schema}.{name}" for schema, name in SYSTEM_RELATIONS]
EVERY_CALL = [
    call_of(one) for one in functions() if re.match("pg_|txid_|has_|current_|inet_[cs]", one["proname"])
]


def ask(catalog, text, parameters=(), schema=SCHEMA, caller=CALLER):
    statement = parse(text)
    assert catalog.claims(statement)
    return catalog.execute(catalog.prepare(statement, schema, caller), parameters, schema, caller)


def create_twin(postgres):
    """The analyst's URL for a database that has the same tables, with the same comments."""
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {CALLER.analyst} LOGIN")
        connection.execute("CREATE DATABASE twin")
        connection.execute("ALTER DATABASE twin SET log_statement = 'all'")
    with psycopg.connect(postgres.url("twin")) as connection:
        for schema in ("gateway", "synthetic"):
            connection.execute(f"CREATE SCHEMA {schema} AUTHORIZATION pg_database_owner")
        connection.execute("GRANT USAGE ON SCHEMA gateway, synthetic TO PUBLIC; SET ROLE pg_database_owner")
        for relation, table in zip(RELATIONS, [*OWN_TABLES.values(), *[*SCHEMA.values()] * 2], strict=True):
            _create(connection, relation, table)
    return postgres.url("twin").replace("postgres@", f"{CALLER.analyst}@")


def _create(connection, relation, table):
    def quoted(*parts):
        return sql.Identifier(*parts).as_string()

    def comment(target, text):
        connection.execute(f"COMMENT ON {target} IS {sql.Literal(text).as_string()}")

    name = quoted(relation.schema, relation.name)
    columns = [
        (quoted(c.name), f"numeric({c.type.precision}, {c.type.scale})" if c.type.scale else c.type)
        for c in table.columns
    ]
    if relation.kind == "v":
        connection.execute(f"CREATE VIEW {name} AS SELECT " + ", ".join(f"NULL::{t} {c}" for c, t in columns))
    else:
        connection.execute(f"CREATE TABLE {name} ({', '.join(f'{c} {t}' for c, t in columns)})")
    connection.execute(f"REVOKE ALL ON {name} FROM pg_database_owner")
    connection.execute(f"GRANT SELECT ON {name} TO {CALLER.analyst}")
    comment(f"{'VIEW' if relation.kind == 'v' else 'TABLE'} {name}", relation.comment)
    for attribute in relation.attributes:
        comment(f"COLUMN {name}.{quoted(attribute.name)}", attribute.comment)


@dataclass
class Answer:
    parameter_types: list
    columns: list
    rows: list


def _succeeded(result):
    if result.error_message:
        raise psycopg.errors.error_from_result(result)


class Twins:
    """Gives both answers as they are on the wire, with the gateway's OIDs for the tables."""

    def __init__(self, catalog, connection):
        self.catalog = catalog
        self.connection = connection
        found = dict(connection.execute("SELECT relnamespace::regnamespace || relname, oid FROM pg_class"))
        self._oids = {str(found[one.schema + one.name]): str(one.oid) for one in RELATIONS}

    def _renumbered(self, text):
        return text and re.sub(r"\b\d{5}\b", lambda number: self._oids.get(number[0], number[0]), text)

    def ours(self, text, parameters=()):
        statement = parse(self._renumbered(text))
        assert self.catalog.claims(statement)
        query = self.catalog.prepare(statement, SCHEMA, CALLER)
        values = [
            None if value is None else from_text(self._renumbered(value), oid)
            for value, oid in zip(parameters, query.parameter_oids, strict=False)
        ]
        found = self.catalog.execute(query, values, SCHEMA, CALLER).rows
        with suppress(Refused):  # some types have no binary form; the others must fit theirs
            data_rows(found, [encoder(column.oid, BINARY) for column in query.columns])
        rows = [
            tuple(None if v is None else to_text(v, c.oid) for v, c in zip(row, query.columns, strict=True))
            for row in found
        ]
        return Answer(list(query.parameter_oids), [(c.name, c.oid) for c in query.columns], rows)

    def theirs(self, text, parameters=()):
        wire = self.connection.pgconn
        _succeeded(wire.prepare(b"", text.encode()))
        described = wire.describe_prepared(b"")
        result = wire.exec_prepared(b"", [None if value is None else value.encode() for value in parameters])
        _succeeded(result)
        places = range(result.nfields)
        cells = ([result.get_value(row, place) for place in places] for row in range(result.ntuples))
        return Answer(
            [described.param_type(place) for place in range(described.nparams)],
            [(result.fname(place).decode(), result.ftype(place)) for place in places],
            [
                tuple(None if cell is None else self._renumbered(cell.decode()) for cell in row)
                for row in cells
            ],
        )
