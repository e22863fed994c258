"""A time-out, a cancel or a reload between the stages of a query that finds its limit privately."""

import threading
from contextlib import contextmanager
from itertools import count

import duckdb
import pytest

from adapters.base import Control
from adapters.duckdb.adapter import Statement
from gateway.caller import Caller
from gateway.errors import Cancelled, TimedOut
from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.server.reloading import ReloadingService
from gateway.service import Service
from tests.support.gateway import HUGE, Analyst, Gateway, serving
from tests.support.policies import write_policy

TABLE = """[server]
max_timeouts = 0
[tables.t]
file = "t.parquet"
unit = "id"
columns = { k = {}, listed = { values = [0, 1, 2] }, x = {} }
"""
QUERIES = {  # with the number of their scans
    "SELECT listed, sum(x) FROM t WHERE id > {} GROUP BY 1": 2,
    "SELECT k, count(*) FROM t WHERE id > {} GROUP BY 1": 2,
    "SELECT k, count(*), sum(x) FROM t WHERE id > {} GROUP BY 1": 4,
}
FRESH = count(-1, -1)  # so that no analyst shares another's draws


def written(folder):
    duckdb.connect().execute(
        "COPY (SELECT i // 4 AS id, 'k' || i % 5 AS k, i % 3 AS listed, 2.5e0 AS x FROM range(20000) r(i)) "
        f"TO '{folder}/t.parquet'"
    )
    return write_policy(folder, TABLE, budget=HUGE)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with serving(written(tmp_path_factory.mktemp("interrupted"))) as gateway:
        yield gateway


@contextmanager
def after_scan(number, act):
    """Calls `act` with its control once that scan has its rows, and gives the list of the scans' cursors."""
    run, cursors = Statement.run, []

    def watched(statement, tree, control):
        rows = run(statement, tree, control)
        cursors.append(statement._cursor())
        if len(cursors) == number:
            assert cursors[-1].execute("SELECT count(*) FROM duckdb_tables() WHERE temporary").fetchone()[0]
            act(control)
        return rows

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Statement, "run", watched)
        yield cursors


@pytest.mark.parametrize("timed_out", [False, True])
@pytest.mark.parametrize(
    ("sql", "scan"), [(sql, n) for sql, scans in QUERIES.items() for n in range(1, scans)]
)
def test_a_retry_pays_nothing_and_repeats_no_stage(gateway, sql, scan, timed_out):
    analyst, control, service = gateway.analyst(100, queries=2), Control(), gateway.service
    scans, sql, caller = QUERIES[sql], sql.format(next(FRESH)), Caller(analyst.name, control=control)

    def stop(scanning):
        """The statement waits on another thread, which ends the scan as it leaves."""
        ended = threading.Event()
        with scanning.stoppable(ended.set):
            if timed_out:
                control.restart(0)
                for wake in list(control._stops):
                    wake()
            else:
                control.cancel()
            assert ended.wait(30)

    with after_scan(scan, stop) as cursors, pytest.raises(Cancelled) as raised:
        service.execute(service.prepare(sql, caller), (), caller)
    assert isinstance(raised.value, TimedOut) == timed_out and "stays paid for" in raised.value.hint
    with pytest.raises(duckdb.ConnectionException):  # its temporary tables went with it
        cursors[0].execute("SELECT 1")
    paid = service.accountant.standing(analyst.name).balance
    assert float(paid.share_spent) == pytest.approx(0.5)

    with after_scan(0, None) as cursors:
        assert len(analyst.rows(sql)) in (3, 5)
    assert len(cursors) == scans - scan
    assert service.accountant.standing(analyst.name).balance == paid


def test_a_reload_leaves_a_running_query_its_data(tmp_path):
    policy = load_policy(written(tmp_path))
    open_accountant(policy, create=True).close()
    first, sql = Service(policy), list(QUERIES)[-1].format(-1)
    with ReloadingService(first) as service:
        analyst = Analyst(service, Gateway(first).exact(queries=2).name)
        with after_scan(1, lambda _: service.reload(policy)):
            rows = analyst.rows(sql)
        assert [row[1:] for row in rows] == [pytest.approx((4000, 10000), abs=1)] * 5
        assert analyst.rows(sql) == rows
        assert float(analyst.spent) == pytest.approx(0.5)
