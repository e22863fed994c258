import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from adapters.base import Control
from gateway.errors import Cancelled, Forbidden, GatewayError, Refused, TooLarge
from gateway.workbench import Limits, Workbench
from gateway.workbench.protocol import MEGABYTE, load_rows

ENDLESS = "SELECT max(hash(range)) FROM range(1000000000000000)"  # in no memory at all
PADDING = " " * 200_000
SMALL = Limits(rows=20_000, result_bytes=MEGABYTE, statement_bytes=MEGABYTE, working_bytes=64 * MEGABYTE)


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    path = tmp_path_factory.mktemp("public") / "towns.parquet"
    duckdb.connect().execute(f"COPY (SELECT range AS id FROM range(3)) TO '{path}'")
    return path


@pytest.fixture(scope="module")
def bench(towns):
    with Workbench({'To"wns': towns}, SMALL) as bench:
        yield bench


def run(bench, sql):
    return bench.run(sql, Control())


def test_values_arrive_as_duckdb_gives_them(bench):
    sql = "SELECT 7 / 2, 1.50, DATE '2024-01-02', TIMESTAMP '2024-01-02 03:00', ['é', NULL]"
    assert run(bench, sql) == [(3, Decimal("1.50"), date(2024, 1, 2), datetime(2024, 1, 2, 3), ["é", None])]


def test_public_tables_keep_their_names(bench):
    assert run(bench, 'SELECT sum(id) FROM "To""wns"') == [(3,)]


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE MACRO abs(x) AS 0",
        'DELETE FROM "To""wns"',
        "SET memory_limit = '100GB'",
        "INSTALL httpfs",
        "SELECT 1; SELECT 2",
        "",
    ],
)
def test_only_a_single_select_runs(bench, sql):
    for ask in (bench.run, bench.check):
        with pytest.raises(Forbidden):
            ask(sql, Control())
        with pytest.raises(Refused, match="single SELECT"):
            ask(PADDING + sql, Control())


def test_a_long_statement_keeps_its_order_and_its_columns(bench):
    sql = f"{PADDING} SELECT range AS a, -range AS a FROM range(9000) ORDER BY 2"
    bench.check(sql, Control())
    assert run(bench, sql) == [(n, -n) for n in reversed(range(9000))]


def test_files_are_out_of_reach(bench, towns):
    with pytest.raises(Forbidden):
        run(bench, f"SELECT * FROM read_parquet('{towns}')")


def test_check_binds_without_running(bench):
    bench.check(ENDLESS, Control())
    with pytest.raises(Refused, match="nope"):
        bench.check("SELECT nope", Control())


@pytest.mark.parametrize("count", [0, 8192, 20_000])
def test_results_up_to_the_limit_arrive_whole(bench, count):
    assert run(bench, f"FROM range({count})") == [(n,) for n in range(count)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("FROM range(20001)", "20,000 rows"),
        ("SELECT repeat('x', 2000000)", "larger than 1 MB"),
        ("SELECT count(DISTINCT range) FROM range(1000000000)", "more memory"),
        pytest.param(f"SELECT '{'x' * MEGABYTE}'", "over 1 MB", id="long statement"),
    ],
)
def test_limits_are_stated(bench, sql, message):
    with pytest.raises(TooLarge, match=message):
        run(bench, sql)
    assert run(bench, "SELECT 1") == [(1,)]


def test_a_slow_statement_blocks_nobody_and_can_be_cancelled(bench):
    control = Control()
    with ThreadPoolExecutor(9) as pool:
        slow = pool.submit(bench.run, ENDLESS, control)
        answers = list(pool.map(lambda n: run(bench, f"SELECT {n}"), range(40)))
        control.cancel()
        with pytest.raises(Cancelled, match="user request"):
            slow.result()
    assert answers == [[(n,)] for n in range(40)]


def test_a_deadline_stops_a_statement(bench):
    with pytest.raises(Cancelled, match="statement timeout"):
        bench.run(ENDLESS, Control(0.05))
    with pytest.raises(Cancelled, match="statement timeout"):
        bench.run(ENDLESS, Control(3600), seconds=0.05)


def test_it_is_restarted_with_its_tables(bench):
    bench.wait_until_ready()
    first = bench.process_id
    os.kill(first, signal.SIGKILL)
    assert run(bench, 'SELECT count(*) FROM "To""wns"') == [(3,)]
    assert bench.process_id != first


def test_a_process_that_is_stuck_keeps_no_caller_waiting_and_is_replaced():
    with Workbench({}, Limits(grace_seconds=0.1)) as bench:
        bench.wait_until_ready()
        stuck = bench.process_id
        os.kill(stuck, signal.SIGSTOP)
        with pytest.raises(Cancelled, match="statement timeout"):
            bench.run(f"SELECT '{'x' * MEGABYTE}'", Control(0.05))  # more than the pipe holds
        assert run(bench, "SELECT 1") == [(1,)]
        assert bench.process_id != stuck


def test_closing_ends_running_statements():
    bench = Workbench({})
    bench.wait_until_ready()
    threading.Timer(0.05, bench.close).start()
    with pytest.raises(GatewayError, match="shutting down"):
        run(bench, ENDLESS)


def test_public_tables_past_the_limit_are_reported(tmp_path):
    path = tmp_path / "big.parquet"
    duckdb.connect().execute(f"COPY (FROM range(3000000)) TO '{path}'")
    bench = Workbench({"big": path}, Limits(public_bytes=8 * MEGABYTE))
    with bench, pytest.raises(GatewayError, match='"big" does not fit'):
        bench.wait_until_ready()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_it_sees_no_secrets_and_no_ctrl_c(monkeypatch):
    monkeypatch.setenv("SOURCE_PASSWORD", "hunter2")
    with Workbench({}) as bench:
        bench.wait_until_ready()
        assert b"hunter2" not in Path(f"/proc/{bench.process_id}/environ").read_bytes()
        assert os.getpgid(bench.process_id) != os.getpgid(0)


def test_it_ends_with_its_parent():
    script = "import os, gateway.workbench as w; w.Workbench({}).wait_until_ready(); os.kill(os.getpid(), 9)"
    # The child shares the parent's standard error, so this returns only when both have ended.
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).returncode == -9


def test_replies_cannot_build_other_objects():
    with pytest.raises(pickle.UnpicklingError):
        load_rows(pickle.dumps([(Path("x"),)]))
