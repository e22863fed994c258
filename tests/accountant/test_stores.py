"""What is particular to one kind of ledger, and the log's limits."""

import os
import shutil
import stat
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest

from accountant import Accountant, Budget, LedgerError, LedgerMissing, Request, backlog
from accountant.chain import CHARGED_TEXT, FREE_TEXT
from accountant.ledger import connect
from accountant.log import read_log
from accountant.verify import verify
from tests.support.ledgers import buy, run_sql
from tests.support.programs import free_port

on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("location", ["postgres"], indirect=True)


def test_the_file_is_for_its_owner_only_whatever_its_name(tmp_path):
    path = tmp_path / "a ledger?#%41é.db"
    Accountant.create(path, Budget(1, "1e-6")).close()
    assert list(tmp_path.iterdir()) == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@on_sqlite
def test_a_file_that_is_moved_away_denies_until_it_is_back(accountant, location):
    buy(accountant, "alice", "a")
    accountant.flush()
    os.rename(location, f"{location}.away")
    with pytest.raises(LedgerMissing):
        buy(accountant, "alice", "b")
    with Accountant.create(location, Budget(8, "1e-5")) as fresh:
        fresh.admin.add_analyst("alice", Budget(1, "1e-6", queries=10))
        for key in "xyz":
            buy(fresh, "alice", key)
    with pytest.raises(LedgerError, match="replaced or rolled back"):
        buy(accountant, "alice", "b")
    os.rename(f"{location}.away", location)
    assert buy(accountant, "alice", "b").standing.queries_left == 8


@on_sqlite
def test_an_old_copy_written_over_the_file_denies(accountant, location):
    shutil.copy(location, f"{location}.old")
    buy(accountant, "alice", "a")
    accountant.flush()
    shutil.copy(f"{location}.old", location)
    with pytest.raises(LedgerError, match="replaced or rolled back"):
        buy(accountant, "alice", "b")


def test_another_file_is_never_taken_for_a_ledger(tmp_path):
    (text := tmp_path / "notes.txt").write_text("not a database, and longer than its header\n" * 9)
    run_sql(database := str(tmp_path / "other.db"), "CREATE TABLE mine (x)")
    for path in (text, Path(database)):
        before = path.read_bytes()
        with pytest.raises(LedgerError, match="not a ledger"):
            Accountant.create(path, Budget(1, "1e-6"))
        assert path.read_bytes() == before
    with pytest.raises(LedgerError):
        Accountant.create(tmp_path, Budget(1, "1e-6"))


@on_postgres
def test_a_connection_that_died_while_idle_is_replaced(accountant, location):
    buy(accountant, "alice", "a")
    accountant.flush()
    ended = run_sql(
        location,
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'gateway ledger'",
    )
    assert ended == [(True,), (True,)]
    assert buy(accountant, "alice", "b").standing.queries_left == 8


@pytest.mark.parametrize(
    ("default", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")]
)
def test_a_write_is_durable_whatever_the_session_says(postgres, default, used):
    with closing(connect(postgres.url(), create=True)) as store:
        with store.write() as sql:  # as another client of a pooler could, or a reload of the server
            sql.run(f"SET synchronous_commit = {default}")
            sql.run("SET lock_timeout = 0")
        with store.write() as sql:
            assert sql.run("SHOW synchronous_commit") + sql.run("SHOW lock_timeout") == [(used,), ("5s",)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/x@127.0.0.1:{port}/db",
        "postgresql://me:hunter2%zz@127.0.0.1:{port}/db",
        "postgresql://me:hunter2@127.0.0.1:{port}/db?unknown=1",
        "postgresql://127.0.0.1:hunter2/db",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
    ],
)
def test_no_error_shows_the_password_of_a_url(url):
    with pytest.raises(LedgerError) as error:
        Accountant.open(url.format(port=free_port()))
    assert "hunter2" not in "".join(traceback.format_exception(error.value)) + error.value.detail


def test_free_statements_are_logged_within_a_rate_and_the_rest_counted(accountant, location):
    for _ in range(1000):
        accountant.record("alice", Request("SELECT 1"), "replayed")
    accountant.record("alice", Request("SELECT *"), "refused")
    accountant.close()
    with Accountant.open(location) as auditor:
        items = list(read_log(auditor.book, outcomes=["replayed", "refused", "omitted"]))
        assert verify(auditor.book).problem is None
    assert sum(item.outcome == "replayed" for item in items) == backlog.FREE_PER_MINUTE
    assert sum(item.outcome == "refused" for item in items) == 1
    assert sum(item.count for item in items) == 1001


@on_sqlite
def test_long_text_is_cut_to_the_stated_size(accountant):
    long = "x" * 1_000_000
    buy(accountant, "alice", "a", sql=long)
    accountant.record("alice", Request(long), "refused", message=long)
    paid, refused = accountant.history("alice")
    for text, limit in ((paid.sql, CHARGED_TEXT), (refused.sql, FREE_TEXT), (refused.message, FREE_TEXT)):
        assert text.startswith("x" * limit + " … [1000000 characters, SHA-256 ")
        assert len(text) < limit + 100


def test_history_is_the_newest_thousand(accountant, monkeypatch):
    monkeypatch.setattr(backlog, "FREE_PER_MINUTE", 2000)
    for number in range(1100):
        accountant.record("alice", Request(str(number)), "refused")
    assert [int(item.sql) for item in accountant.history("alice")] == list(range(100, 1100))
    assert [item.seq for item in read_log(accountant.book)] == list(range(1, 1103))


@on_sqlite
def test_a_program_that_forgets_to_close_still_logs(accountant, location):
    program = (
        f"from accountant import *; Accountant.open({location!r}).record('alice', Request('q'), 'failed')"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
    assert [item.outcome for item in accountant.history("alice")] == ["failed"]


def test_the_example_runs_out_of_budget_and_remembers_it(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "accountant" / "survey.py"
    first, second = (
        subprocess.run(
            [sys.executable, example, tmp_path / "l.db"], check=True, capture_output=True, text=True
        ).stdout
        for _ in range(2)
    )
    assert first.count("paid 33%") == second.count("paid 0%") == 3
    assert "privacy budget exhausted" in first
    assert first.replace("paid 33%", "paid 0%") == second


def test_the_manuals_example_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "accountant.md").read_text()
    program = manual.split("```python\n")[1].split("```")[0]
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=60)
    with Accountant.open(tmp_path / "ledger.db") as accountant:
        assert [item.outcome for item in accountant.history("alice")] == ["answered"]
