"""`gateway serve --workers 2`, as its users meet it. Budgets are dealt to the two workers in turn."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import duckdb
import psycopg
import pytest

from gateway.barrier import load_of
from tests.support.ledgers import KINDS, new_location, run_sql
from tests.support.server import ENDLESS, GATEWAY, PASSWORD, add_analyst
from tests.web.support import WebProcess, eventually

pytestmark = pytest.mark.integration

POLICY = """
source = "data.duckdb"
ledger = "{ledger}"
data_version = "1"
sealed_through = 2026-03-01
budget = {{ epsilon = 1e9, delta = 1e-5 }}
analyst = {{ epsilon = 1e7, delta = 1e-6, queries = 100 }}

[server]
probe_seconds = 0.2
{server}

[tables.people]
unit = "id"
max_rows = 1
columns.age = {{ min = 0, max = 100 }}

[tables.visits]
unit = "id"
max_rows = 1
time = "day"
columns.day.min = 2026-03-01
"""
COUNT = "SELECT count(*) FROM people"


def publish(folder, people):
    with duckdb.connect(folder / "next.duckdb") as built:
        built.execute(f"CREATE TABLE people AS SELECT range AS id, range % 100 AS age FROM range({people})")
        built.execute(
            "CREATE TABLE visits AS SELECT id, DATE '2026-03-01' + (id % 2)::int AS day FROM people"
        )
    (folder / "next.duckdb").replace(folder / "data.duckdb")


def example(folder, ledger="ledger.db", server=""):
    publish(folder, 100)
    (config := folder / "gateway.toml").write_text(POLICY.format(ledger=ledger, server=server))
    for name in ("ann", "bob"):
        add_analyst(config, name)
    return config


@contextmanager
def serving(config):
    """Ann's budget is on the first worker, and Bob's on the second."""
    (temporary := config.with_name("temporary")).mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(temporary))
        server = WebProcess(config, "--workers", "2", "--log-format", "json")
    with server:
        assert [server.share_spent(name) for name in ("ann", "bob")] == [0, 0]
        yield server
        if server.process.poll() is None:
            assert server.stop() == 0
        eventually(lambda: not any(map(is_running, started(server))))
        assert not list(temporary.iterdir())
        assert "Traceback" not in server.log() and "internal error" not in server.log()
        assert server.command("audit", "verify").exit_code == 0


def started(server, worker=None):
    """The ids of the worker processes that have loaded, oldest first."""
    lines = [json.loads(line) for line in server.log().splitlines() if "a worker is ready" in line]
    return [line["pid"] for line in lines if worker in (None, line["worker"])]


def is_running(pid):
    try:
        return not re.search(r"State:\s*Z", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return False


def value(server, name, sql):
    with server.connect(name) as connection:
        return connection.execute(sql).fetchone()[0]


def edit(server, old, new):
    text = server.config.read_text()
    assert old in text
    server.config.write_text(text.replace(old, new))


@pytest.mark.parametrize("kind", KINDS)
def test_a_crowd_on_one_budget_pays_once_and_workers_share_no_draw(request, tmp_path, kind):
    ledger = new_location(request, kind, tmp_path)
    spellings = [f"SELECT avg(age) AS a{n % 4} FROM people" for n in range(8)]
    with serving(example(tmp_path, ledger, "pad_seconds = 0.3")) as server, ThreadPoolExecutor(16) as threads:
        asked = {
            name: [threads.submit(value, server, name, sql) for sql in spellings] for name in ("ann", "bob")
        }
        for name, answers in asked.items():
            assert len({answer.result() for answer in answers}) == 1
            assert server.share_spent(name) == pytest.approx(0.01)
        stored = run_sql(ledger, "SELECT account, key, answer FROM ledger_answers")
        loads = {(account, load_of(bytes(answer))) for account, _, answer in stored}
        assert len(loads) == len({load for _, load in loads}) == 2
        assert len({key for _, key, _ in stored}) == len(stored)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(example(tmp_path_factory.mktemp("workers"), server='result_memory = "40MB"')) as running:
        yield running


def test_parameters_errors_and_the_catalog_cross_over(server):
    with server.connect("bob") as connection:
        older = connection.execute(f"{COUNT} WHERE age >= %s", [60], prepare=True).fetchone()
        names = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", ["public"])
        assert (older, sorted(names)) == ((40,), [("people",), ("visits",)])
        with pytest.raises(psycopg.errors.UndefinedColumn) as raised:
            connection.execute("SELECT avg(agee) FROM people")
        assert raised.value.diag.statement_position == "12" and "age" in raised.value.diag.message_hint


def test_a_prepared_statement_keeps_its_view_and_the_zone_of_its_literals(server):
    with server.connect("ann") as connection:
        connection.execute("SET TIME ZONE 9; CREATE TEMP VIEW young AS SELECT * FROM people WHERE age < 30")
        connection.execute(
            "PREPARE p AS SELECT count(*), extract(epoch FROM TIMESTAMPTZ '1970-01-01') FROM young"
        )
        connection.execute("SET TIME ZONE 'Europe/Paris'")
        assert connection.execute("EXECUTE p").fetchall() == [(30, -9 * 3600)]


def test_a_sign_in_the_history_and_the_metrics_cover_both_workers(server):
    before = server.metric('gateway_statements_total{outcome="run"}')
    for name in ("ann", "bob"):
        key = server.http.post("/v1/session", auth=(name, PASSWORD)).json()["key"]
        signed_in, sql = {"Authorization": f"Bearer {key}"}, "SELECT avg(age) FROM people"
        answer = server.http.post("/v1/query", json={"sql": sql, "details": True}, headers=signed_in).json()
        assert answer["details"]["labels"] == ["avg"] and answer["margins"][0][0] > 0
        (last,) = server.http.get("/v1/history?limit=1", headers=signed_in).json()["history"]
        assert (last["query"], last["outcome"]) == (sql, "answered")
    assert server.metric('gateway_statements_total{outcome="run"}') == before + 2


def test_a_time_out_reaches_the_worker(server):
    with (
        server.connect("bob") as connection,
        pytest.raises(psycopg.errors.QueryCanceled, match="timeout"),
    ):
        connection.execute(f"SET statement_timeout = 200; {ENDLESS}")


def test_the_workers_share_one_allowance_for_results(server):
    large = "SELECT x, repeat('y', 140) || x FROM generate_series(1, 100000) AS t(x)"
    with server.connect("ann", autocommit=False) as holder, server.connect("bob") as other:
        with holder.cursor("held") as cursor:
            assert cursor.execute(large).fetchone() == (1, "y" * 140 + "1")
            with pytest.raises(psycopg.errors.OutOfMemory):
                other.execute(large)
        assert other.execute(large).rowcount == 100_000


def test_a_reload_switches_every_worker_or_none(server):
    def counts():
        tables = ("people", "visits")
        return {
            tuple(one.execute(f"SELECT count(*) FROM {it}").fetchone()[0] for it in tables) for one in both
        }

    with server.connect("ann") as first, server.connect("bob") as second:
        both, old = (first, second), started(server)
        assert counts() == {(100, 50)}
        publish(server.config.parent, 300)
        edit(server, 'data_version = "1"', 'data_version = "2"')
        edit(server, "sealed_through = 2026-03-01", "sealed_through = 2026-03-02")
        edit(server, "columns.age", "columns.aeg")
        assert not server.reload() and counts() == {(100, 50)}
        edit(server, "columns.aeg", "columns.age")
        assert server.reload() and counts() == {(300, 300)}
        eventually(lambda: not any(map(is_running, old)))
        eventually(lambda: "days are sealed through 2026-03-02" in server.log())


def test_a_delayed_run_keeps_its_place_from_the_other_worker_until_it_is_cancelled_or_dies(tmp_path):
    config = example(
        tmp_path, server='timing = "private"\nmax_scans = 1\npad_seconds = 100\nmax_timeouts = 0'
    )
    with serving(config) as server, ThreadPoolExecutor() as threads, server.connect("ann") as ann:
        waiting = threads.submit(ann.execute, COUNT)
        eventually(lambda: server.spent("ann"))
        statements = server.metric('gateway_statements_total{outcome="run"}')
        with server.connect("bob") as bob:
            with pytest.raises(psycopg.errors.QueryCanceled, match="timeout"):
                bob.execute(f"SET statement_timeout = 1500; {COUNT}")
            assert server.spent("bob") == 0
            assert server.metric('gateway_statements_total{outcome="run"}') == statements + 1
            assert not server.ask("ann", COUNT, "/v1/explain").json()["stored"]

            queued = threads.submit(bob.execute, COUNT)
            ann.cancel_safe()
            assert isinstance(waiting.exception(), psycopg.errors.QueryCanceled)
            eventually(lambda: server.spent("bob"))

            spent, waiting = server.spent("ann"), threads.submit(ann.execute, COUNT)
            os.kill(started(server, 2)[0], signal.SIGKILL)
            assert "has stopped" in str(queued.exception())
            eventually(lambda: server.spent("ann") > spent)  # it has the place, and pays for its second run
            assert bob.execute("SELECT 1").fetchone() == (1,) and len(started(server, 2)) == 2
            eventually(lambda: server.http.get("/health").is_success)

        assert server.stop() == 0
        assert isinstance(waiting.exception(), psycopg.OperationalError)
        assert run_sql(str(tmp_path / "ledger.db"), "SELECT count(*) FROM ledger_answers") == [(0,)]


def test_a_worker_that_cannot_be_replaced_fails_its_budgets_alone_and_none_outlives_the_server(tmp_path):
    with serving(example(tmp_path)) as server:
        (tmp_path / "data.duckdb").unlink()
        os.kill(started(server, 1)[0], signal.SIGKILL)
        eventually(lambda: "cannot be replaced" in server.log())
        with pytest.raises(psycopg.OperationalError, match="is not running"):
            value(server, "ann", COUNT)
        assert value(server, "bob", COUNT) == 100
        assert server.http.get("/health").status_code == 503
        server.stop(signal.SIGKILL)


def test_every_worker_stops_using_a_file_that_was_written_to_and_none_dies_of_a_hang_up(tmp_path):
    with serving(example(tmp_path)) as server:
        for pid in started(server):
            os.kill(pid, signal.SIGHUP)
        os.utime(tmp_path / "data.duckdb")
        eventually(lambda: "was written to" in server.log())
        for name in ("ann", "bob"):
            with pytest.raises(psycopg.OperationalError, match="cannot be reached"):
                value(server, name, COUNT)
        assert "has stopped" not in server.log()


def test_a_replacement_never_serves_new_files_under_an_old_policy(tmp_path):
    config, shops, names = example(tmp_path), tmp_path / "shops.csv", "SELECT name FROM shops"
    config.write_text(f'{config.read_text()}[tables.shops]\nfile = "shops.csv"\npublic = true\n')
    shops.write_text("name\nnorth\n")
    with serving(config) as server:

        def kill(worker):
            before = server.log().count("is being replaced")
            os.kill(started(server, worker)[-1], signal.SIGKILL)
            eventually(lambda: server.log().count("is being replaced") > before)

        shops.write_text("name\nnorth-east\n")  # as a restart would find it
        kill(1)
        assert value(server, "ann", names) == "north-east"

        edit(server, "public = true", 'unit = "name"')
        shops.write_text("name\na private name\n")
        assert not server.reload()
        kill(1)
        with pytest.raises(psycopg.OperationalError, match="is not running"):
            value(server, "ann", names)
        assert value(server, "bob", names) == "north" and "reload the gateway" in server.log()

        assert server.command("policy", "apply").exit_code == 0 and server.reload()
        assert value(server, "ann", "SELECT count(*) FROM shops") == 1


def test_a_worker_that_hangs_holds_up_no_cancel_no_history_and_no_exit(tmp_path):
    with ThreadPoolExecutor() as threads, serving(example(tmp_path)) as server, server.connect("ann") as ann:
        os.kill(started(server, 1)[0], signal.SIGSTOP)
        waiting = threads.submit(ann.execute, COUNT)
        assert server.get("bob", "/v1/history").is_success
        ann.cancel_safe()
        assert isinstance(waiting.exception(30), psycopg.errors.QueryCanceled)
        eventually(lambda: server.http.get("/health").status_code == 503)


def test_a_first_load_that_fails_is_reported_as_without_workers(tmp_path):
    config = example(tmp_path)
    config.write_text(config.read_text().replace("columns.age", "columns.aeg"))
    one, two = (
        subprocess.run([GATEWAY, "serve", "-c", config, "--port", "0", "--workers", n], capture_output=True)
        for n in "12"
    )
    assert b"aeg" in one.stderr and (two.returncode, two.stderr) == (one.returncode, one.stderr)
