"""DuckDB files and Parquet, which bring their own types."""

import re
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest

from adapters import build, types
from adapters.base import Control
from adapters.duckdb.expressions import render_type
from adapters.tree import Aggregate, Filter, Literal
from gateway.errors import GatewayError, UsageError
from tests.support.policies import opened, scan

SOURCE = 'source = "shop.duckdb"'
SINGLE_ROWS = "[tables.t]\none_row_per_unit = true\n[tables.t.columns]\n"
UUID = "00000000-0000-0000-0000-00000000000a"


def database(folder, sql):
    with duckdb.connect(folder / "shop.duckdb") as connection:
        connection.execute(sql)


def engine_rows(source, sql):
    return source.adapter._fetch(sql, Control())


NATIVE = [
    ("TINYINT", "-128", types.SMALLINT, -128),
    ("INTEGER", "7", types.INTEGER, 7),
    ("UINTEGER", "4294967295", types.BIGINT, 2**32 - 1),
    ("UBIGINT", str(2**64 - 1), types.decimal(20, 0), Decimal(2**64 - 1)),
    ("HUGEINT", str(2**127 - 1), types.decimal(38, 0), None),
    ("DECIMAL(9,2)", "1.25", types.decimal(9, 2), Decimal("1.25")),
    ("REAL", "0.5", types.DOUBLE, 0.5),
    ("ENUM('b', 'a')", "a", types.TEXT, "a"),
    ("UUID", UUID, types.TEXT, UUID),
    ("DATE", "9999-12-31", types.DATE, date.max),
    ("DATE", "10000-01-01", types.DATE, None),
    ("DATE", "-infinity", types.DATE, None),
    ("TIMESTAMP", "0001-01-01 (BC)", types.TIMESTAMP, None),
    ("TIMESTAMPTZ", "2024-01-01 01:00:00+02", types.TIMESTAMP, datetime(2023, 12, 31, 23)),
    ("TIMESTAMPTZ", "infinity", types.TIMESTAMP, None),
    ("TIMESTAMP_S", "2024-01-01 01:00:00", types.TIMESTAMP, datetime(2024, 1, 1, 1)),
    ("TIMESTAMP_NS", "1960-01-01 00:00:00.000001", types.TIMESTAMP, datetime(1960, 1, 1, 0, 0, 0, 1)),
    ("TIMESTAMP_NS", "infinity", types.TIMESTAMP, None),
    ("TIMESTAMPTZ_NS", "2024-01-01 01:00:00+02", types.TIMESTAMP, datetime(2023, 12, 31, 23)),
    ("TIMESTAMPTZ_NS", "infinity", types.TIMESTAMP, None),
]


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_each_column_has_exactly_the_type_reported(tmp_path, kind):
    items = ", ".join(f"'{text}'::{name} AS X{n}" for n, (name, text, _, _) in enumerate(NATIVE))
    database(tmp_path, f"CREATE {kind} T AS SELECT {items}, 1 AS hidden")
    columns = "\n".join(f"x{n} = {{}}" for n in range(len(NATIVE)))
    with opened(tmp_path, SINGLE_ROWS + columns, top=SOURCE) as source:
        expected = {f"x{n}": type for n, (_, _, type, _) in enumerate(NATIVE)} | {"__row": types.BIGINT}
        assert source.adapter.column_types("t") == expected
        described = [row[:2] for row in engine_rows(source, "DESCRIBE t")]
        assert described == [(name, render_type(type).replace(" ", "")) for name, type in expected.items()]
        assert source.rows("t") == [(*(value for *_, value in NATIVE), 0)]
        assert len(source.warnings) == sum(value is None for *_, value in NATIVE)


@pytest.mark.parametrize("table", ["people", "seen"])
@pytest.mark.parametrize("collation", ["nocase", "de", "c"])
def test_no_collation_is_left_on_text(tmp_path, table, collation):
    database(
        tmp_path,
        f"CREATE TABLE people (s TEXT COLLATE {collation}); INSERT INTO people VALUES ('a'), ('A'), ('B');"
        "CREATE VIEW seen AS FROM people",
    )
    with opened(tmp_path, f"[tables.{table}]\npublic = true", top=SOURCE) as source:
        rows = scan(source.adapter, table)
        (text,) = rows.columns
        groups = Aggregate(rows, ((build.new_column(types.TEXT), text),), ())
        early = Filter(rows, build.holds("lt", text, Literal(types.TEXT, "a")))
        assert sorted(source.adapter.run(groups, Control())) == [("A",), ("B",), ("a",)]
        assert sorted(source.adapter.run(early, Control())) == [("A",), ("B",)]


def test_a_base_table_is_scanned_in_place_as_it_is(tmp_path):
    database(tmp_path, "CREATE TABLE t AS SELECT 1 AS n, 'a' AS s, DATE '2024-01-01' AS d")
    with opened(tmp_path, SINGLE_ROWS + "n = {}\ns = {}\nd = {}", top=SOURCE) as source:
        assert engine_rows(source, "FROM duckdb_tables() WHERE database_name = 'memory'") == []
        ((view,),) = engine_rows(source, "SELECT sql FROM duckdb_views() WHERE view_name = 't'")
        assert "SELECT n, s, d, rowid FROM" in view


def test_views_and_generated_columns_are_computed_once(tmp_path):
    database(
        tmp_path,
        "CREATE TABLE t (n INTEGER, noise DOUBLE AS (random())); INSERT INTO t VALUES (1), (2);"
        "CREATE VIEW v AS SELECT random() AS noise FROM t",
    )
    with opened(tmp_path, SINGLE_ROWS + "noise = {}\n[tables.v]\npublic = true", top=SOURCE) as source:
        assert source.rows("t") == source.rows("t")
        assert source.rows("v") == source.rows("v")


def test_a_view_that_raises_on_a_row_stops_the_start_not_a_query(tmp_path):
    database(tmp_path, "CREATE TABLE raw AS SELECT 'x' AS s; CREATE VIEW t AS SELECT s::INT AS n FROM raw")
    with (
        pytest.raises(GatewayError, match="cannot read"),
        opened(tmp_path, SINGLE_ROWS + "n = {}", top=SOURCE),
    ):
        pass


def test_a_column_named_rowid_does_not_merge_people(tmp_path):
    database(tmp_path, "CREATE TABLE t AS SELECT 5 AS RowId, range AS n FROM range(3)")
    with opened(tmp_path, SINGLE_ROWS + "n = {}", top=SOURCE) as source:
        assert source.rows("t") == [(0, 0), (1, 1), (2, 2)]


def test_a_stated_type_converts_the_column(tmp_path):
    database(
        tmp_path, "CREATE TABLE t AS FROM (VALUES (7.0::DOUBLE, TIME '10:00', 3), (7.5, NULL, 4)) v(a, b, c)"
    )
    columns = 'a = { type = "integer" }\nb = { type = "text" }\nc = { type = "integer", max = 9.0 }'
    with opened(tmp_path, SINGLE_ROWS + columns, top=SOURCE) as source:
        assert source.rows("t", "a", "b", "c") == [(7, "10:00:00", 3), (None, None, 4)]
        assert source.schema["t"].column("c").type == types.INTEGER
        assert source.warnings[0].startswith("t.a: 1 cell read as NULL")


def test_an_unsupported_type_is_an_error_only_if_listed(tmp_path):
    database(tmp_path, "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS n, [1] AS list")
    with opened(tmp_path, "[tables.t]\npublic = true", top=SOURCE) as source:
        assert source.rows("t") == [(1,)]
        assert source.warnings == ["t.list: left out; INTEGER[] is not supported"]
    message = re.escape("columns.list: its type in the source, INTEGER[], is not supported")
    with pytest.raises(UsageError, match=message), opened(tmp_path, SINGLE_ROWS + "list = {}", top=SOURCE):
        pass


def test_a_database_that_cannot_be_used(tmp_path):
    def failure():
        with pytest.raises(GatewayError) as raised, opened(tmp_path, SINGLE_ROWS, top=SOURCE):
            pass
        return raised.value.message

    assert "source: there is no file" in failure()
    database(tmp_path, "CREATE TABLE tt (n INTEGER)")
    assert 'has no table "t"; did you mean "tt"?' in failure()
    hold = "import duckdb; held = duckdb.connect('shop.duckdb'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], cwd=tmp_path, stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        assert "another process has it open for writing" in failure()
        writer.communicate(b"\n")
    (tmp_path / "shop.duckdb").write_text("not a database")
    assert "not a valid DuckDB database" in failure()


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1000], lambda data: data[:-400_000] + bytes(8) + data[-399_992:]]
)
def test_a_damaged_database_stops_the_start_not_a_query(tmp_path, damage):
    database(tmp_path, "CREATE TABLE t AS SELECT hash(range)::text AS n FROM range(100000)")
    (path := tmp_path / "shop.duckdb").write_bytes(damage(path.read_bytes()))
    with (
        pytest.raises(GatewayError, match="cannot read"),
        opened(tmp_path, SINGLE_ROWS + "n = {}", top=SOURCE),
    ):
        pass


def test_parquet_files_are_loaded_once(tmp_path):
    rows = "SELECT range AS n, 2020 + range % 2 AS year FROM range(4)"
    duckdb.execute(f"COPY ({rows}) TO '{tmp_path}/data' (FORMAT parquet, PARTITION_BY year)")
    table = '[tables.t]\nfile = "data/**/*.parquet"\nunit = "n"\ncolumns.year = { type = "integer" }'
    with opened(tmp_path, table) as source:
        for file in tmp_path.glob("data/*/*"):
            file.unlink()
        assert source.rows("t") == [(0, 2020), (2, 2020), (1, 2021), (3, 2021)]


def test_parquet_as_pandas_and_arrow_write_it(tmp_path):
    moment = datetime(2024, 6, 1, 12)
    cells = [
        *((moment, pa.timestamp(unit, zone)) for unit in ("s", "ms", "us", "ns") for zone in (None, "CET")),
        *((moment.date(), type) for type in (pa.date32(), pa.date64())),
        *(("a", type) for type in (pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.utf8()))),
        *((7, type) for type in (pa.int8(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64())),
        *((0.5, type) for type in (pa.float16(), pa.float32())),
    ]
    columns = {f"x{n}": pa.array([value], type) for n, (value, type) in enumerate(cells)}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    with opened(tmp_path, '[tables.t]\nfile = "t.parquet"\npublic = true') as source:
        assert source.rows("t") == [tuple(value for value, _ in cells)]


def test_parquet_files_must_agree_on_the_visible_columns(tmp_path):
    duckdb.execute(f"COPY (SELECT 1 AS n, 1 AS x) TO '{tmp_path}/a.parquet'")
    duckdb.execute(f"COPY (SELECT 1.7 AS x, 2 AS n) TO '{tmp_path}/b.parquet'")
    table = '[tables.t]\nfile = "*.parquet"\nunit = "n"\n'
    with opened(tmp_path, table) as source:
        assert source.rows("t") == [(1,), (2,)]
    with (
        pytest.raises(GatewayError, match='no column "x" of type'),
        opened(tmp_path, table + "columns.x = {}"),
    ):
        pass


def test_grain_and_pmw_reach_the_schema_if_the_types_allow(tmp_path):
    database(tmp_path, "CREATE TABLE t (n INTEGER, d DATE)")
    columns = 'n = { min = 0, max = 9 }\nd.grain = "week"\n[tables.t.pmw]\ncolumns = ["n"]'
    with opened(tmp_path, SINGLE_ROWS + columns, top=SOURCE) as source:
        table = source.schema["t"]
        assert (table.column("d").grain, table.pmw.columns, table.pmw.share) == ("week", ("n",), 0.5)
    for old, new, message in (
        ('["n"]', '["d"]', "needs values"),
        ("week", "hour", "or longer for a date"),
        ("max = 9", "max = 9, missing = []", "only for CSV files"),
    ):
        wrong = SINGLE_ROWS + columns.replace(old, new)
        with pytest.raises(UsageError, match=message), opened(tmp_path, wrong, top=SOURCE):
            pass
