import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from adapters import build, types
from adapters.base import Control, EngineError, Interrupted
from adapters.tree import ONE_ROW, Aggregate, Filter, Fold, Literal, Project, Scan, Series
from gateway.errors import GatewayError
from tests.support.policies import opened, scan

TABLES = """
[tables.t]
file = "t.csv"
unit = "id"
columns.id.type = "integer"
[tables.'the "clinics"']
file = "t.csv"
public = true
[server]
memory_limit = "256MiB"
"""
ROWS = "id,name\n" + "".join(f"{n},n{n}\n" for n in range(100))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("data"), TABLES, t=ROWS) as source:
        yield source.adapter


def endless():
    number = build.new_column(types.BIGINT)
    series = Series(number, build.integer(1), build.integer(10**15), build.integer(1))
    return Aggregate(series, (), ((build.new_column(types.BIGINT), Fold("max", (number,))),))


def test_threads_get_their_own_rows(adapter):
    def fetch(number):
        rows = scan(adapter, "t")
        return adapter.run(Filter(rows, build.holds("eq", rows.columns[0], build.integer(number))), Control())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fetch, range(100))) == [[(number,)] for number in range(100)]


@pytest.mark.parametrize(
    ("type", "value"),
    [
        (types.INTERVAL, types.Interval(14, 3, 5)),
        (types.array_of(types.BIGINT), (1, None)),
        (types.WIDE_INTEGER, 2**100 + 1),
        (types.NUMERIC, 0.5),
    ],
)
def test_values_arrive_as_the_trees_own(adapter, type, value):
    tree = Project(ONE_ROW, ((build.new_column(type), Literal(type, value)),))
    assert repr(adapter.run(tree, Control())) == repr([(value,)])


def test_a_deadline_stops_a_query(adapter):
    with pytest.raises(Interrupted) as raised:
        adapter.run(endless(), Control(0.05))
    assert raised.value.timed_out


@pytest.mark.parametrize("delay", [0, 0.0002, 0.0005, 0.001, 0.002, 0.05])
def test_a_cancel_is_never_lost_however_early(adapter, delay):
    control = Control(60)
    threading.Timer(delay, control.cancel).start()
    with pytest.raises(Interrupted) as raised:
        adapter.run(endless(), control)
    assert not raised.value.timed_out
    assert control.seconds_left() > 0
    assert len(adapter.run(scan(adapter, "t"), Control())) == 100


def test_check_binds_without_running(adapter):
    adapter.check(endless())
    with pytest.raises(EngineError, match="name"):
        adapter.check(Scan("t", ((build.new_column(types.TEXT), "name"),)))


def test_the_engine_is_locked(adapter, tmp_path):
    (tmp_path / "other.csv").write_text("a\n1\n")
    for sql in (f"FROM '{tmp_path}/other.csv'", "SET enable_external_access = true", "SET threads = 1"):
        with pytest.raises(EngineError, match=r"disabled|locked"):
            adapter._fetch(sql, Control())
    settings = "SELECT current_setting('memory_limit'), current_setting('TimeZone')"
    assert adapter._fetch(settings, Control()) == [("256.0 MiB", "UTC")]


def test_only_a_public_table_is_exported(adapter, tmp_path):
    adapter.export('the "clinics"', tmp_path / "out.parquet")
    assert duckdb.execute(f"FROM '{tmp_path}/out.parquet'").fetchall() == [(n, f"n{n}") for n in range(100)]
    with pytest.raises(ValueError, match="not a public table"):
        adapter.export("t", tmp_path / "private.parquet")


def test_the_engine_spills_to_a_private_folder_that_is_removed(tmp_path, scratch):
    with opened(tmp_path, TABLES.replace("256MiB", "40MB"), t=ROWS) as source:
        (folder,) = scratch.iterdir()
        assert os.stat(folder).st_mode & 0o777 == 0o700
        source.adapter._fetch("CREATE TABLE big AS SELECT hash(range) FROM range(8_000_000)", Control())
        assert list(folder.glob("spill/*"))
    assert list(scratch.iterdir()) == []


def test_a_failed_start_leaves_nothing_behind(tmp_path, scratch):
    with pytest.raises(GatewayError, match="expected 2 cells"), opened(tmp_path, TABLES, t=ROWS + "1,2,3\n"):
        pass
    assert list(scratch.iterdir()) == []


def test_closing_stops_what_runs(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        with opened(tmp_path, TABLES, t=ROWS) as source:
            running = pool.submit(source.adapter.run, endless(), Control(60))
            threading.Event().wait(0.05)
        assert isinstance(running.exception(), Interrupted | EngineError)
