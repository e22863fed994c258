"""The data is loaded again under the same version. No number mixes two loads."""

import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import pytest

from adapters.base import SourceUnavailable
from gateway.answer.independent import IndependentNoise
from gateway.answer.route import Overtaken
from gateway.barrier import Gate, meter
from gateway.barrier.reader import SnapshotFacts
from gateway.errors import GatewayError
from gateway.plan import reuse
from tests.support.gateway import HUGE, Analyst, serving
from tests.support.policies import write_policy

pytestmark = pytest.mark.integration

TABLE = """
[tables.t]
file = "t.parquet"
one_row_per_unit = true
pmw = { columns = ["age"], share = 0.5 }
columns = { age = { min = 0, max = 100, not_null = true }, k = {} }

[tables.open]
file = "t.parquet"
unit = "id"
entity = "person"
columns = { age = {}, k = {} }
"""


@pytest.fixture
def load(tmp_path):
    def loaded(people, key="'a'", rows=1):
        select = f"SELECT range // {rows} AS id, 20 AS age, {key} AS k FROM range({people * rows})"
        duckdb.execute(f"COPY ({select}) TO '{tmp_path}/t.parquet'")
        return serving(write_policy(tmp_path, TABLE, budget=HUGE))

    return loaded


@pytest.mark.parametrize("mean", ["avg(age)", "sum(age) / count(*)", "sum(age) / (SELECT count(*) FROM t)"])
def test_a_new_sum_is_not_divided_by_an_old_count(load, mean):
    with load(500) as gateway:
        analyst = gateway.exact()
        assert analyst.value("SELECT count(*) FROM t") == 500
    with load(600) as gateway:
        analyst = Analyst(gateway.service, analyst.name)
        assert analyst.value(f"SELECT {mean} FROM t") == pytest.approx(20, abs=0.01)
        stored = analyst.ask("SELECT count(*) FROM t")
        assert (stored.rows, stored.replayed) == ([(500,)], True)
        assert stored.notices[0].message.startswith("Data read at")


def test_a_whole_answer_stays_free_and_a_top_up_starts_afresh(load):
    sql = "SELECT k, count(*), avg(age) FROM t GROUP BY 1"
    with load(5000) as gateway:
        analyst = gateway.analyst(10**6)
        first = analyst.ask(sql, epsilon=5)
        assert "Data read" not in str(first.notices)
    with load(9000) as gateway:
        analyst = Analyst(gateway.service, analyst.name)
        again = analyst.ask(sql, epsilon=5)
        assert (again.rows, again.replayed) == (first.rows, True)
        assert analyst.rows(sql, epsilon=6)[0][1] == pytest.approx(9000, abs=30)


def test_nobody_pays_for_a_draw_of_an_older_load(load):
    with load(500) as gateway:
        assert gateway.exact().value("SELECT count(*) FROM t") == 500
        waiting = gateway.exact().name
    with load(600) as gateway:
        assert Analyst(gateway.service, waiting).value("SELECT count(*) FROM t") == 600


def test_a_new_question_finds_the_new_groups(load):
    with load(500) as gateway:
        analyst = gateway.exact()
        analyst.ask("SELECT k, sum(age) FROM t GROUP BY 1")
    with load(600, "chr(97 + range::int % 2)") as gateway:
        rows = Analyst(gateway.service, analyst.name).rows("SELECT k, sum(age + 1) FROM t GROUP BY 1")
        assert [key for key, _ in rows] == ["a", "b"]


@pytest.mark.parametrize(
    ("key", "value"), [("7", 7), ("DATE '2026-01-02'", date(2026, 1, 2)), ("0.5e0", 0.5)]
)
def test_keys_of_another_type_are_retired(load, key, value):
    with load(500) as gateway:
        analyst = gateway.exact()
        analyst.ask("SELECT k, count(*) FROM t GROUP BY 1")
    with load(600, key) as gateway:
        assert Analyst(gateway.service, analyst.name).rows("SELECT k, count(*) FROM t GROUP BY 1") == [
            (value, 600)
        ]


def test_two_loads_that_race_on_one_budget_pay_once(load, monkeypatch):
    sql, charge = "SELECT count(*), avg(age) FROM t", IndependentNoise.pay
    with load(500) as old, load(600) as new:
        analyst = old.analyst(1000)

        def overtaken(route):
            monkeypatch.setattr(IndependentNoise, "pay", charge)
            first.extend(analyst.rows(sql))
            charge(route)

        first = []
        monkeypatch.setattr(IndependentNoise, "pay", overtaken)
        assert Analyst(new.service, analyst.name).rows(sql) == first
        assert analyst.spent == pytest.approx(0.01)


def test_a_model_does_not_divide_answers_of_two_loads(load):
    with load(500) as gateway:
        analyst = gateway.exact()
        analyst.ask("SELECT count(*) FROM t", mechanism="pmw")
    for people, sql in ((700, "count(*)"), (900, "avg(age) FILTER (WHERE age > 1)"), (900, "avg(age)")):
        with load(people) as gateway:
            value = Analyst(gateway.service, analyst.name).value(f"SELECT {sql} FROM t", mechanism="pmw")
    assert value == pytest.approx(20, abs=0.1)


def interrupt(analyst, sql, stage):
    """Ask, and lose the source just before that stage is released."""
    release, stages = Gate.release, iter(range(1, 100))

    def failing(gate, strategies):
        if next(stages) == stage:
            raise SourceUnavailable("gone")
        return release(gate, strategies)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(GatewayError, match="cannot be reached"):
        patch.setattr(Gate, "release", failing)
        analyst.ask(sql)


def warnings(result):
    return " ".join(notice.message for notice in result.notices if notice.warning)


def test_a_limit_from_another_load_is_told_until_a_higher_price_replaces_it(load):
    sql = "SELECT count(*) FROM open"
    with load(500) as gateway:
        analyst = gateway.analyst(10**6)
        interrupt(analyst, sql, stage=2)
    with load(600, rows=10) as gateway:
        analyst, read_at = Analyst(gateway.service, analyst.name), gateway.service._barrier._facts.load
        resumed = analyst.ask(sql)
        assert "beyond the earlier limit" in warnings(resumed) and "Data read" not in str(resumed.notices)
        assert analyst.spent == pytest.approx(0.01)
    with load(600, rows=10) as gateway:
        analyst = Analyst(gateway.service, analyst.name)
        again = analyst.ask(sql)
        assert (again.rows, again.replayed, warnings(again)) == (resumed.rows, True, warnings(resumed))
        ((_, outcome), _), *_ = gateway.service._replays._items.values()
        assert read_at.startswith(outcome.provenance.read_at.isoformat(timespec="microseconds"))
        fresh = analyst.ask(sql, epsilon=50_000)
        assert fresh.rows[0][0] == pytest.approx(6000, abs=5) and not warnings(fresh)


@pytest.mark.parametrize("stages", [[2], [3], [2, 2]])
def test_a_retry_goes_on_from_the_keys_that_it_paid_for_and_says_so(load, stages):
    sql = "SELECT k, sum(age + 1) FROM open GROUP BY 1"
    with load(500) as gateway:
        name = gateway.analyst(10**6).name
        Analyst(gateway.service, name).ask("SELECT k, sum(age) FROM open GROUP BY 1")
    for stage in stages:
        with load(500) as gateway:
            interrupt(Analyst(gateway.service, name), sql, stage)
    for replayed in (False, True):
        with load(600, "chr(97 + range::int % 2)") as gateway:
            analyst = Analyst(gateway.service, name)
            result = analyst.ask(sql)
            assert "groups that are new in the data" in warnings(result)
            assert (result.replayed, analyst.spent) == (replayed, pytest.approx(0.02))


def test_keys_that_are_counted_come_from_the_load_of_the_other_numbers(load):
    with load(500) as gateway:
        analyst = gateway.exact()
        analyst.ask("SELECT k FROM t GROUP BY 1")
    with load(600, "chr(97 + range::int % 6)") as gateway:
        analyst = Analyst(gateway.service, analyst.name)
        analyst.ask("SELECT count(*) FROM t")
        keys = "SELECT count(*) FROM (SELECT k FROM t GROUP BY 1) s"
        assert analyst.value(f"SELECT (SELECT count(*) FROM t) / ({keys})") == 100


def test_nobody_joins_a_draw_that_an_older_process_answered(load):
    sql = "SELECT count(*) FROM t"
    with load(500) as old, load(600) as new:
        first, second = old.exact(), old.exact()
        interrupt(Analyst(new.service, first.name), sql, stage=1)
        assert first.value(sql) == 500
        assert Analyst(new.service, second.name).value(sql) == 600


def test_the_search_grows_with_the_loads_and_no_faster(load, monkeypatch):
    loads, draws, calls = 12, reuse._draws, []
    monkeypatch.setattr(reuse, "_draws", lambda *arguments: calls.append(1) or draws(*arguments))
    with load(500) as gateway:
        analyst = gateway.exact()
        for number in range(loads):
            gateway.service._barrier._facts = SnapshotFacts()
            calls.clear()
            analyst.ask(f"SELECT count(*), sum(age + {number}) FROM open")
    assert loads < len(calls) < 6 * loads


def test_a_model_s_answer_with_only_a_time_tells_its_age(load, monkeypatch):
    def timed(answer, _):
        return answer.replace(b"}\n", b', "read_at": "2026-01-02T03:04:05"}\n', 1)

    monkeypatch.setattr(meter, "stamped", timed)
    with load(500) as gateway:
        analyst = gateway.exact()
        analyst.ask("SELECT count(*) FROM t", mechanism="pmw")
    with load(700) as gateway:  # the model's guess now fails, so the answer is measured and stored
        result = Analyst(gateway.service, analyst.name).ask("SELECT count(*) FROM t", mechanism="pmw")
    assert result.notices[0].message.startswith("Data read at 2026-01-02 03:04")


def test_a_statement_that_is_always_overtaken_says_so(load, monkeypatch):
    def overtaken(_):
        raise Overtaken

    monkeypatch.setattr(IndependentNoise, "pay", overtaken)
    with load(500) as gateway, pytest.raises(GatewayError, match="from another load") as raised:
        gateway.exact().ask("SELECT count(*) FROM t")
    assert raised.value.sqlstate == "40001"


def test_a_damaged_stamp_is_a_corrupt_ledger(load, tmp_path):
    with load(500) as gateway:
        analyst = gateway.exact()
        analyst.ask("SELECT count(*) FROM t")
        with closing(sqlite3.connect(gateway.service.policy.ledger)) as ledger, ledger:
            ledger.execute("UPDATE ledger_answers SET answer = ?", [b'{"load": "20x6"}'])
        with pytest.raises(GatewayError, match="the ledger is corrupt"):
            analyst.ask("SELECT count(*) AS n FROM t")
