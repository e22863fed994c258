"""Real clients connect, browse the schema and run a parameterised aggregate, with negligible noise."""

import asyncio
import csv
import importlib
import json
import os
import shutil
import subprocess
from collections import Counter
from contextlib import closing
from datetime import date
from pathlib import Path

import adbc_driver_postgresql.dbapi
import asyncpg
import pandas
import psycopg
import psycopg2
import pytest
import sqlalchemy

from tests.support.programs import missing
from tests.support.server import CLINIC, PASSWORD, ServerProcess, copy_clinic

HERE = Path(__file__).parent
JDBC_JAR = Path("/usr/share/java/postgresql.jar")
COLUMNS = ["person_id", "region", "sex", "age", "income", "hours", "joined", "last_seen", "employed"]
COUNTS = """SELECT region, count(*) AS n FROM people
    WHERE age >= {} AND joined >= {} AND region = ANY({}) GROUP BY 1 ORDER BY 1"""
VALUES = (30, date(2021, 1, 1), ["north", "east", "west"])
PERCENT, DOLLAR = COUNTS.format("%s", "%s", "%s"), COUNTS.format("$1", "$2", "$3")
LITERAL = COUNTS.format(30, "'2021-01-01'", "'{north,east,west}'")
COLUMNS_OF = (
    "SELECT column_name FROM information_schema.columns WHERE table_name = {} ORDER BY ordinal_position"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ServerProcess(copy_clinic(tmp_path_factory.mktemp("clients"), exact=True)) as running:
        yield running
    assert "Traceback" not in running.log()


@pytest.fixture(scope="module")
def expected():
    with (CLINIC / "people.csv").open() as file:
        chosen = [p for p in csv.DictReader(file) if int(p["age"] or 0) >= 30 and p["joined"] >= "2021-01-01"]
    return sorted(Counter(p["region"] for p in chosen if p["region"] in VALUES[2]).items())


def run(*command, input=None):
    if shutil.which(command[0]) is None:
        missing(command[0])
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    done = subprocess.run(command, input=input, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def psql(server, script):
    return run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", server.url(), input=script)


def test_psql_browses(server):
    def names(command, field=0):
        return [line.split("|")[field] for line in psql(server, command).stdout.splitlines()]

    assert names(r"\dt", 1) == names(r"\dt+", 1) == ["people", "visits"]
    assert names(r"\d people") == names(r"\d+ people") == COLUMNS
    assert "people" in names(r"\d", 1)
    assert names(r"\l") == ["clinic"]
    assert "public" in names(r"\dn")


def test_psql_queries_pages_and_copies(server, expected):
    lines = "".join(f"{region}|{count}\n" for region, count in expected)
    done = psql(server, f"PREPARE p AS {DOLLAR}; EXECUTE p(30, '2021-01-01', '{{north,east,west}}');")
    assert done.stdout == lines and "NOTICE" in done.stderr
    assert psql(server, f"\\set FETCH_COUNT 2\n{LITERAL};").stdout == lines
    assert psql(server, f"\\copy ({' '.join(LITERAL.split())}) TO STDOUT (DELIMITER '|')").stdout == lines


def test_psycopg2(server, expected):
    with closing(psycopg2.connect(server.url())) as connection:
        connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
        cursor = connection.cursor()
        cursor.execute(COLUMNS_OF.format("%s"), ["people"])
        assert [name for (name,) in cursor] == COLUMNS
        cursor.execute(PERCENT, VALUES)
        assert cursor.fetchall() == expected and connection.notices
        with connection.cursor("pages") as pages:
            pages.execute(PERCENT, VALUES)
            assert pages.fetchmany(2) + pages.fetchall() == expected
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            cursor.execute("SELECT * FROM people")
        connection.reset()


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg3(server, expected, binary):
    with server.connect(autocommit=False) as connection:
        assert [
            name for (name,) in connection.execute(COLUMNS_OF.format("%s"), ["people"], binary=binary)
        ] == COLUMNS
        for _ in range(7):  # the sixth run prepares it
            assert connection.execute(PERCENT, VALUES, binary=binary).fetchall() == expected
        with pytest.raises(psycopg.errors.InsufficientPrivilege), connection.transaction():
            connection.execute("SELECT * FROM people WHERE age > %s", [30])
        with connection.cursor("pages", binary=binary) as pages:
            assert pages.execute(PERCENT, VALUES).fetchmany(2) + pages.fetchall() == expected
        with connection.pipeline():
            cursors = [connection.execute(PERCENT, VALUES, binary=binary) for _ in range(2)]
        assert [cursor.fetchall() for cursor in cursors] == [expected] * 2
        with connection.cursor().copy(f"COPY ({LITERAL}) TO STDOUT {'BINARY' * binary}") as copy:
            copy.set_types(["text", "int8"])
            assert list(copy.rows()) == expected
        connection.rollback()


def test_a_tool_that_hides_notices_finds_them_in_the_history_or_asks_for_strict(server):
    slider = "SELECT min(age), max(age) FROM people"
    spent = server.share_spent()
    with server.connect() as connection:
        assert connection.execute(slider).fetchall() == [(0, 100)]
        (notices,) = connection.execute("SELECT notices FROM gateway.history WHERE query = %s", [slider])
        assert "declared bound" in notices[0]
    strict = server.connect(options="-c gateway.strict=on")
    with strict, pytest.raises(psycopg.errors.FeatureNotSupported, match="declared bound"):
        strict.execute(slider)
    assert server.share_spent() == spent


def test_asyncpg(server, expected):
    async def browse():
        async with asyncpg.create_pool(server.url(), min_size=1, max_size=1) as pool:
            assert [name for (name,) in await pool.fetch(COLUMNS_OF.format("$1"), "people")] == COLUMNS
            assert list(map(tuple, await pool.fetch(DOLLAR, *VALUES))) == expected
            # An int4[] parameter makes the driver look the type up in the catalog.
            assert (
                await pool.fetchval("SELECT count(*) FROM people WHERE age = ANY($1::int4[])", [30, 31]) > 0
            )
            async with pool.acquire() as connection, connection.transaction():
                assert [
                    tuple(row) async for row in connection.cursor(DOLLAR, *VALUES, prefetch=2)
                ] == expected
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await pool.fetch("SELECT * FROM people")

    asyncio.run(browse())


@pytest.mark.parametrize("driver", ["psycopg2", "psycopg"])
def test_sqlalchemy_with_pandas(server, expected, driver):
    engine = sqlalchemy.create_engine(server.url(scheme=f"postgresql+{driver}"), pool_pre_ping=True)
    try:
        assert sorted(sqlalchemy.inspect(engine).get_table_names()) == ["people", "visits"]
        people = sqlalchemy.Table("people", sqlalchemy.MetaData(), autoload_with=engine)
        assert people.columns.keys() == COLUMNS
        assert isinstance(people.c.joined.type, sqlalchemy.Date)
        chosen = (people.c.age >= 30, people.c.joined >= VALUES[1], people.c.region.in_(VALUES[2]))
        counts = sqlalchemy.select(people.c.region, sqlalchemy.func.count()).where(*chosen)
        for query in (counts.group_by(people.c.region).order_by(people.c.region), LITERAL):
            assert list(pandas.read_sql(query, engine).itertuples(index=False, name=None)) == expected
        with pytest.raises(Exception, match="reveal"):
            pandas.read_sql("people", engine)
    finally:
        engine.dispose()


def test_jdbc(server, expected):
    if not JDBC_JAR.exists():
        missing("the PostgreSQL JDBC driver")
    url = f"jdbc:postgresql://{server.host}:{server.port}/clinic"
    options = ["-Duser.timezone=America/New_York", "-XX:TieredStopAtLevel=1", "-cp", JDBC_JAR]
    output = run("java", *options, HERE / "Browse.java", url, "analyst", PASSWORD).stdout
    said = {label: text.split(",") for label, text in (line.split(": ", 1) for line in output.splitlines())}
    assert said["valid"] == ["true"] and said["catalogs"] == ["clinic"] and "public" in said["schemas"]
    assert said["tables"] == ["people", "visits"] and said["columns"] == COLUMNS
    assert said["keys"] == said["foreign keys"] == said["indexes"] == [""] and "float8" in said["types"]
    assert said["described"] == ["int8"]
    assert list(zip(said["run 0"][::3], map(int, said["run 0"][1::3]), strict=True)) == expected
    assert all(said[f"run {run}"] == said["run 0"] for run in range(8))
    assert all(said[f"echo {run}"] == ["-12345.678", "2024-02-29"] for run in range(7))
    assert said["refusal"] == ["42501"] and said["zone"] == ["America/New_York"]


@pytest.mark.parametrize("options", ["", "UseDeclareFetch=1;Fetch=2"])
def test_odbc(server, expected, options):
    try:
        pyodbc = importlib.import_module("pyodbc")
    except ImportError:
        missing("unixODBC")
    if "PostgreSQL Unicode" not in pyodbc.drivers():
        missing("the PostgreSQL ODBC driver")
    place = f"Server={server.host};Port={server.port};Database=clinic;Uid=analyst;Pwd={PASSWORD}"
    with closing(pyodbc.connect(f"Driver={{PostgreSQL Unicode}};{place};{options}")) as connection:
        cursor = connection.cursor()
        assert [row.table_name for row in cursor.tables(schema="public", tableType="TABLE")] == [
            "people",
            "visits",
        ]
        assert [row.column_name for row in cursor.columns("people", schema="public")] == COLUMNS
        assert not cursor.primaryKeys("people").fetchall() and not cursor.statistics("people").fetchall()
        counts = COUNTS.format("?", "?", "ARRAY[?, ?, ?]")
        assert list(map(tuple, cursor.execute(counts, *VALUES[:2], *VALUES[2]))) == expected
        with pytest.raises(pyodbc.Error, match="42501"):
            cursor.execute("SELECT * FROM people")
        assert list(map(tuple, cursor.execute(LITERAL))) == expected
        connection.commit()


def test_node_pg_and_pg_cursor(server, expected):
    if not (HERE / "node" / "node_modules" / "pg-cursor").exists():
        missing("node-pg (npm install --prefix tests/clients/node --no-package-lock)")
    said = json.loads(run("node", HERE / "node" / "browse.js", server.url()).stdout)
    rows = list(map(list, expected))
    assert said.pop("notices") >= 2
    assert said == {"columns": COLUMNS, "counts": rows, "pages": [rows[:2], rows[2:]], "refusal": "42501"}


def test_adbc(server, expected):
    with adbc_driver_postgresql.dbapi.connect(server.url()) as connection, connection.cursor() as cursor:
        (catalog,) = connection.adbc_get_objects(db_schema_filter="public").read_all().to_pylist()
        tables = catalog["catalog_db_schemas"][0]["db_schema_tables"]
        assert sorted(table["table_name"] for table in tables) == ["people", "visits"]
        assert connection.adbc_get_table_schema("people").names == COLUMNS
        for sql, values in ((LITERAL, None), (DOLLAR, VALUES)):  # the first goes through binary COPY
            cursor.execute(sql, values)
            assert [(row["region"], row["n"]) for row in cursor.fetch_arrow_table().to_pylist()] == expected
