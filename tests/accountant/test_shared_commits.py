"""Threads that write to a SQLite ledger at the same time share a commit, and only its fate."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from accountant import LedgerError
from accountant.ledger import connect
from tests.support.ledgers import run_sql


@pytest.fixture
def store(tmp_path):
    with closing(connect(str(tmp_path / "ledger.db"), create=True)) as store:
        with store.write() as sql:
            sql.run("CREATE TABLE t (x INTEGER PRIMARY KEY)")
        yield store


def together(store, first, second):
    """The second body runs in the first one's commit. Each gives what another process then sees."""

    def write(body):
        with store.write() as sql:
            body(sql)
        return run_sql(store.label, "SELECT x FROM t")

    def leading(sql):
        futures.append(pool.submit(write, second))
        while not store._writer._waiting:
            time.sleep(0.001)
        first(sql)

    futures = []
    with ThreadPoolExecutor(2) as pool:
        leader = pool.submit(write, leading)
        leader.exception()
    return leader, futures[0]


def insert(number, then=None):
    def body(sql):
        sql.run("INSERT INTO t VALUES (?)", [number])
        if then:
            raise then

    return body


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr("accountant.ledger.sqlite._PATIENCE_SECONDS", 60)


def test_nobody_returns_before_the_commit(store):
    assert [one.result() for one in together(store, insert(1), insert(2))] == [[(1,), (2,)]] * 2


@pytest.mark.parametrize("failing", [0, 1])
def test_one_that_gives_up_takes_back_only_its_own_writes(store, failing):
    bodies = [insert(number, KeyError() if number == failing else None) for number in (0, 1)]
    ended = together(store, *bodies)
    assert isinstance(ended[failing].exception(), KeyError)
    assert ended[1 - failing].result() == [(1 - failing,)]


def test_a_failure_of_the_database_fails_them_all(store):
    ended = together(store, insert(1), insert(2, sqlite3.OperationalError("disk I/O error")))
    assert [type(one.exception()) for one in ended] == [LedgerError] * 2
    with store.write() as sql:
        assert sql.run("SELECT x FROM t") == []


def test_closing_leaves_the_one_file(store, tmp_path):
    store.close()
    assert [path.name for path in tmp_path.iterdir()] == ["ledger.db"]


def test_a_write_to_a_file_that_was_replaced_meanwhile_fails(store, tmp_path):
    shutil.copy(store.label, tmp_path / "copy")
    with pytest.raises(LedgerError, match="replaced"), store.write() as sql:
        sql.run("INSERT INTO t VALUES (1)")
        (tmp_path / "copy").replace(store.label)


def test_a_refusal_that_rests_on_lost_writes_is_a_failure(store):
    def spoil(sql):
        sql.run("ROLLBACK")
        raise KeyError

    assert [type(one.exception()) for one in together(store, insert(1), spoil)] == [LedgerError] * 2


def test_a_file_that_a_tool_left_in_wal_mode_can_be_written(store):
    store.close()
    run_sql(store.label, "PRAGMA journal_mode = WAL")
    with store.read() as sql:
        assert sql.run("SELECT x FROM t") == []
    with store.write() as sql:
        sql.run("INSERT INTO t VALUES (1)")
    assert run_sql(store.label, "PRAGMA journal_mode") == [("delete",)]


def test_a_file_that_a_tool_switches_to_wal_mode_while_it_is_open_is_switched_back(store):
    for number in range(3):
        with store.read() as sql:
            assert len(sql.run("SELECT x FROM t")) == number
        with store.write() as sql:
            sql.run("INSERT INTO t VALUES (?)", [number])
        if number == 0:
            assert run_sql(store.label, "PRAGMA journal_mode = WAL") == [("wal",)]
    assert run_sql(store.label, "PRAGMA journal_mode") == [("delete",)]
