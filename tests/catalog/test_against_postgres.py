"""The catalog answers as PostgreSQL does, for our own queries and for those that real clients send."""

import asyncio
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import asyncpg
import pytest
import sqlalchemy

from gateway.catalog.builtins import SYSTEM_RELATIONS
from gateway.formats import pgtypes
from gateway.sql.parse import parse
from tests.catalog.dump_builtins import dump
from tests.catalog.twins import CALLER, QUERIES, RELATIONS
from tests.support.programs import missing

HERE = Path(__file__).parent
JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
PSQL_COMMANDS = r"""d; d+; d people; d+ people; d+ "Town's.List"; d+ gateway.budget; dt; dt+;
    dt public.p*; l; l+; dn; dn+; dv gateway.*; df; df+; du; du+; di; ds; dm; dT+; dx; dp; dD; db; dd; dE;
    da; dP; ddp; drds; dy; des; dRp; dX; do; dO; dconfig DateStyle"""

# Rows that differ on purpose: sizes are withheld, views have no SQL, tables have no row types, and the
# database, its schemas and its roles have owners, grants and settings of the gateway's own.
OWN_ROWS = re.compile(
    r"pg_table_size|pg_get_viewdef|version\(\)|datdba|nspacl|spcowner|setconfig|as is_array"
    r"|typrelid, typarray"
)
# Most of PostgreSQL's own views have no fixed OIDs, and one table has a column of a row type.
RENUMBERED = {
    str(relation.oid)
    for relation in SYSTEM_RELATIONS.values()
    if relation.oid >= 10000 or relation.name == "pg_statistic_ext_data"
}
SYSTEM_COLUMNS = {"tableoid", "cmax", "xmax", "cmin", "xmin", "ctid"}
OUR_NAMES = {CALLER.analyst, CALLER.database, "public", "gateway", "synthetic"}
OUR_NAMES |= {name for relation in RELATIONS for name in (relation.name, str(relation.oid))}


@pytest.mark.parametrize(("title", "sql"), QUERIES, ids=[title.split(":")[0] for title, _ in QUERIES])
def test_same_answer(twins, title, sql):
    parameters = title.split(": ")[1].split(" | ") if ": " in title else []
    assert twins.ours(sql, parameters) == twins.theirs(sql, parameters)


def test_built_in_rows_are_postgresqls(twins, postgres):
    for path, text in dump(postgres.url()).items():
        assert path.read_text() == text, path


def psql(port):
    commands = [f"--command=\\{command.strip()}" for command in PSQL_COMMANDS.split(";")]
    subprocess.run(["psql", "-X", url(port), *commands], check=True, capture_output=True)


def sqlalchemy_reflection(port):
    engine = sqlalchemy.create_engine(url(port).replace(":", "+psycopg:", 1))
    inspector = sqlalchemy.inspect(engine)
    for listing in ("schema_names", "view_names", "sequence_names", "enums", "domains"):
        getattr(inspector, f"get_{listing}")()
    inspector.has_table("SELECT 1 FROM people")
    sqlalchemy.MetaData().reflect(engine)
    sqlalchemy.MetaData().reflect(engine, schema="gateway", views=True)
    engine.dispose()


def asyncpg_types(port):
    async def introspect():
        connection = await asyncpg.connect(url(port))
        await connection.fetch("SELECT $1::int4[], $2::date[]", [1], [])
        await connection.close()

    asyncio.run(introspect())


def adbc(port):
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url(port)) as connection:
        connection.adbc_get_objects(catalog_filter="twin").read_all()
        connection.adbc_get_table_schema("people")


def odbc(port):
    if not shutil.which("odbcinst"):
        missing("ODBC")
    import pyodbc

    settings = (
        f"Driver={{PostgreSQL Unicode}};Server=127.0.0.1;Port={port};Database=twin;Uid={CALLER.analyst}"
    )
    connection = pyodbc.connect(settings)
    cursor = connection.cursor()
    for listing in ("tables", "columns", "primaryKeys", "foreignKeys", "statistics", "rowIdColumns"):
        getattr(cursor, listing)("people").fetchall()
    cursor.procedures(schema="public").fetchall()
    cursor.procedureColumns(schema="public").fetchall()
    connection.close()


def jdbc(port):
    if not shutil.which("java") or not JDBC_DRIVER.exists():
        missing("JDBC")
    address = f"jdbc:postgresql://127.0.0.1:{port}/twin?user={CALLER.analyst}"
    subprocess.run(
        [
            "java",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-cp",
            JDBC_DRIVER,
            HERE / "Browse.java",
            address,
        ],
        check=True,
    )


def url(port):
    return f"postgresql://{CALLER.analyst}@127.0.0.1:{port}/twin"


def sent_by(client, postgres):
    """The SELECTs that the client sends, with their parameters, read from the server's log."""
    log = postgres.folder / "log"
    start = log.stat().st_size
    client(postgres.port)
    text = log.read_bytes()[start:].decode().replace("\n\t", "\r")
    pattern = r"LOG:  (?:statement|execute [^:]*): (.*)\n(?:.*DETAIL:  parameters: (.*))?"
    for sql, detail in dict.fromkeys(re.findall(pattern, text)):
        values = re.findall(r"\$\d+ = (?:'((?:[^']|'')*)'|(NULL))", detail)
        if re.match(r"\s*(select|with)", sql, re.IGNORECASE) and "set_config" not in sql:
            yield (
                sql.replace("\r", "\n"),
                [None if null else text.replace("''", "'") for text, null in values],
            )


@pytest.mark.parametrize("client", [psql, sqlalchemy_reflection, asyncpg_types, adbc, odbc, jdbc])
def test_what_clients_send(twins, postgres, client):
    statements = [sent for sent in sent_by(client, postgres) if twins.catalog.claims(parse(sent[0]))]
    assert statements
    for sql, parameters in statements:
        ours, theirs = twins.ours(sql, parameters), twins.theirs(sql, parameters)
        assert ours.columns == theirs.columns, sql
        as_text = {pgtypes.REGCLASS: pgtypes.TEXT}
        assert ours.parameter_types == [as_text.get(oid, oid) for oid in theirs.parameter_types], sql
        if not OWN_ROWS.search(sql):
            # PostgreSQL has more built-in objects, so it may have more rows, but none about our objects.
            lacking = Counter(theirs.rows) - Counter(ours.rows)
            assert not [
                row for row in Counter(ours.rows) - Counter(theirs.rows) if row[0] not in RENUMBERED
            ], sql
            lacking = [row for row in lacking if SYSTEM_COLUMNS.isdisjoint(row)]
            assert not [row for row in lacking if OUR_NAMES.intersection(row)], sql
