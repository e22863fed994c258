"""What a private run costs, and what shows of it before its delay is over. No test here reads a clock."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, product

import pytest

from accountant.log import read_log
from adapters.base import Control, EngineError
from adapters.duckdb import adapter
from adapters.duckdb.usage import Room
from gateway.barrier.timing import clock
from gateway.barrier.timing.clock import Clock
from gateway.barrier.timing.delay import Delay
from gateway.caller import Caller
from gateway.errors import AccessRevoked, Cancelled, Denied, TimedOut, TooLarge
from tests.support.gateway import CLINIC, copied, serving

FOR_EVER = 1e12
_ages = count(1000)


def fresh(select="count(*)", rest=""):
    return f"SELECT {select} FROM visits WHERE visit_id <> -{next(_ages)} {rest}"


def is_stored(analyst, sql):
    return analyst.ask(f"EXPLAIN {sql}").quote.stored


@contextmanager
def running(analyst, sql, begun):
    """The statement is cancelled when the block ends."""
    caller = Caller(analyst.name, analyst.service.policy.analyst.settings)
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(analyst.service.run, sql, caller)
        try:
            assert begun.wait(60)
            yield asking
        finally:
            caller.control.cancel()


@pytest.fixture
def scanning(monkeypatch):
    """Holds every scan, deaf to a cancel, until `go` is set."""
    begun, go, run = threading.Event(), threading.Event(), adapter.Statement.run
    monkeypatch.setattr(adapter.Statement, "run", lambda *given: (begun.set(), go.wait(60), run(*given))[2])
    yield begun, go
    go.set()


def spend_a_budget(gateway, waits):
    asked = [fresh(), fresh("visit_id / 9000, count(*)", "GROUP BY 1"), fresh("median(cost)")]
    analyst = gateway.analyst(3, queries=len(asked))
    for sql in asked:
        quote, before = analyst.ask(f"EXPLAIN {sql}").quote, analyst.spent
        assert quote.delay > 0 and quote.lines[-2].startswith("Expected delay")
        analyst.ask(sql)
        assert analyst.spent - before == pytest.approx(quote.share) == pytest.approx(1 / len(asked))
    assert waits.drawn == len(asked)
    with pytest.raises(Denied):
        analyst.ask(fresh())


def test_a_budget_admits_its_queries_and_explain_has_their_price(clinic, waits):
    spend_a_budget(clinic, waits)


@pytest.mark.integration
@pytest.mark.parametrize("rule", ["zcdp", "advanced", "basic"])
def test_so_it_does_under_the_other_rules(tmp_path, waits, rule):
    with serving(copied(CLINIC, tmp_path, rule, "private")) as gateway:
        spend_a_budget(gateway, waits)


def test_stored_answers_and_the_catalog_never_wait(clinic, waits):
    analyst, sql = clinic.analyst(), fresh()
    first = analyst.rows(sql)
    waits.multiple = FOR_EVER
    assert analyst.rows(f"{sql} -- not replayed from memory") == first == clinic.analyst().rows(sql)
    analyst.ask("SELECT count(*) FROM information_schema.tables")
    assert (waits.drawn, analyst.ask(f"EXPLAIN {sql}").quote.delay) == (1, 0)


def after_a_cancel(gateway, waits, begun, resume):
    analyst, sql = gateway.analyst(), fresh("sum(cost)")
    with running(analyst, sql, begun) as asking:
        during = is_stored(analyst, sql), analyst.rows("SELECT outcome FROM gateway.history")[:1]
    error, spent = asking.exception(60), analyst.spent
    resume()
    waits.multiple, stored = 0, is_stored(analyst, sql)
    analyst.ask(sql)
    return during, type(error), error.message, error.hint, stored, float(spent), float(analyst.spent)


def test_a_cancel_in_the_scan_and_one_in_the_delay_look_alike_ever_after(clinic, waits, request):
    waits.multiple = FOR_EVER
    in_delay = after_a_cancel(clinic, waits, waits.begun, lambda: None)
    begun, go = request.getfixturevalue("scanning")
    assert after_a_cancel(clinic, waits, begun, go.set) == in_delay
    during, kind, _, hint, stored, *spent = in_delay
    assert (during, kind, stored) == ((False, [("charged",)]), Cancelled, False)
    assert spent == pytest.approx([0.01, 0.02]) and "new charge" in hint


def test_no_stage_is_stored_before_the_delay_ends(clinic, waits):
    analyst, waits.multiple = clinic.analyst(), FOR_EVER
    sql, ledger = fresh("visit_id / 9000, sum(cost)", "GROUP BY 1"), clinic.service.accountant
    with running(analyst, sql, waits.begun), ledger.shelf(f"analyst:{analyst.name}") as shelf:
        assert len(shelf.paid("")) > 2 and not shelf.keys("")


def test_the_cap_pays_for_each_run_that_draws(clinic, waits):
    first, second, sql, waits.multiple = clinic.analyst(), clinic.analyst(), fresh(), FOR_EVER
    with running(first, sql, waits.begun):
        pass
    waits.multiple = 0
    second.ask(sql)
    (item,) = (it for it in read_log(clinic.service.accountant.book, analyst=second.name) if it.costs)
    assert item.cap_amount == item.amount and second.spent == first.spent


def test_those_who_wait_for_one_scan_get_one_delay(clinic, waits, scanning):
    (begun, go), sql = scanning, fresh()
    first, second = clinic.analyst(), clinic.analyst()
    with running(first, sql, begun) as asking, ThreadPoolExecutor(1) as pool:
        joining = pool.submit(second.rows, sql)
        while not (second.spent or joining.done()):
            go.wait(0.002)
        go.set()
        assert joining.result() == [tuple(row) for row in asking.result().rows]
    assert (waits.drawn, first.spent) == (1, second.spent)


def test_an_error_of_the_engine_waits_for_the_time_limit(clinic, waits, monkeypatch, caplog):
    def fail(*_):
        raise EngineError("no such thing")

    monkeypatch.setattr(adapter.Statement, "run", fail)
    monkeypatch.setattr(clock, "sleep_until", lambda due, _: waited.append(due - time.monotonic()))
    analyst, server, waited = clinic.analyst(), clinic.service.policy.server, []
    for _ in range(server.max_timeouts):
        with pytest.raises(TimedOut):
            analyst.ask(fresh())
    assert min(waited) > server.statement_seconds / 2 and "no such thing" in caplog.text
    with pytest.raises(AccessRevoked):
        analyst.ask("SELECT 1")
    assert f"{analyst.name} is disabled after 5 time-outs" in caplog.text


@pytest.mark.integration
def test_a_place_is_held_until_the_delay_ends_but_no_cursor(tmp_path, waits):
    config = copied(CLINIC, tmp_path, timing="private")
    config.write_text(config.read_text() + "max_scans = 1\n")
    with serving(config) as gateway:
        waits.multiple, other = FOR_EVER, gateway.analyst(10**4)
        engine = gateway.service._barrier._adapter
        with running(gateway.analyst(), fresh("visit_id / 9000, sum(cost)", "GROUP BY 1"), waits.begun):
            assert not engine._watchdog._running
            used = (
                "SELECT sum(memory_usage_bytes) FROM duckdb_memory() WHERE tag IN ('HASH_TABLE', 'ORDER_BY')"
            )
            assert engine.owner_rows(used) == [(0,)]
            with pytest.raises(Cancelled, match="timeout"):
                gateway.service.run(fresh(), Caller(other.name, control=Control(1)))
        assert other.spent == 0


def test_a_refusal_names_the_operation_that_takes_the_time_and_a_form_that_works(clinic, waits):
    analyst, value = clinic.analyst(queries=20_000), "initcap(lpad(cost::text, 900, 'a b'))"
    with pytest.raises(TooLarge, match="above all through initcap") as refusal:
        analyst.ask(f"SELECT {value}, count(*) FROM visits GROUP BY 1")
    assert "apply initcap to its groups" in refusal.value.hint and analyst.spent == 0
    assert analyst.ask(f"SELECT {value}, n FROM (SELECT cost, count(*) n FROM visits GROUP BY 1) t").columns


@pytest.mark.parametrize("rule", ["gaussian", "zcdp", "advanced", "basic"])
def test_a_refusal_names_a_price_that_works_and_costs_what_it_says(tmp_path, waits, rule):
    tried = 0
    with serving(copied(CLINIC, tmp_path, rule, "private")) as gateway:
        gateway.service._barrier._adapter.room = Room(16e9, 64e9, 2)
        analyst = gateway.analyst()
        for rows, settings in product(
            (5000, 40_000, 100_000), ({}, {"mechanism": "laplace"}, {"epsilon": 0.01})
        ):
            sql = f"SELECT count(*) FROM visits, generate_series(1, {rows}) a WHERE cost > a"
            try:
                analyst.ask(f"EXPLAIN {sql}", **settings)
            except TooLarge as refusal:
                for quoted, price in re.findall(r"pay up to (\d+)% of the budget, with (.*)\.", refusal.hint):
                    share = analyst.ask(f"EXPLAIN {price} {sql}", **settings).quote.share
                    assert 0.9 * (int(quoted) - 1) < 100 * share <= int(quoted) <= 100
                    tried += 1
    assert tried >= 3


def test_what_would_wait_too_long_is_refused_free_with_a_price_that_works(clinic, waits):
    analyst = clinic.analyst()
    sql = "SELECT count(*) FROM visits, generate_series(1, 100000) a WHERE cost + a > 5"
    with pytest.raises(
        TooLarge, match="join to generate_series can give one person 2,000,000 rows"
    ) as refusal:
        analyst.ask(sql)
    (hint,) = re.findall(r"/\*\+ epsilon\(.*?\) \*/", refusal.value.hint)
    assert analyst.ask(f"EXPLAIN {hint} {sql}").quote.delay < clinic.service.policy.server.statement_seconds
    with pytest.raises(TooLarge, match="could reach"):
        analyst.ask(fresh(), epsilon="1e-9")
    with pytest.raises(TooLarge, match="of memory"):
        clinic.exact().ask(f"{sql.replace('count(*)', 'median(least(cost + a, 9e5))')}")
    assert analyst.spent == 0


@pytest.mark.integration
def test_a_mechanism_with_a_state_pays_a_delay_for_each_scan(tmp_path, waits):
    config = copied(CLINIC, tmp_path, timing="private")
    config.write_text(config.read_text().replace("max_rows = 1\n", 'max_rows = 1\npmw.columns = ["age"]\n'))
    with serving(config) as gateway:
        analyst = gateway.analyst(3)
        counted, scored = "count(*) FROM people WHERE age > {}", "avg((age > {})::int) FROM people"
        for mechanism, sql, scans in (("pmw", counted, 1), ("ladder", scored, 5)):  # pmw keeps a histogram
            before = waits.drawn
            for age in range(30, 34):
                analyst.ask(f"SELECT {sql.format(age)}", mechanism=mechanism)
            assert waits.drawn - before == scans
        with gateway.service.accountant.shelf(f"analyst:{analyst.name}") as shelf:
            assert len(shelf.paid("run/")) == waits.drawn


@pytest.mark.integration
def test_population_margins_survive_the_delays(clinic, waits):
    result = clinic.analyst().ask("SELECT population_margin(avg(age)) FROM people")
    assert result.rows[0][0] > 0


@pytest.mark.integration
def test_a_check_in_an_open_epoch_is_refused_free_if_it_would_wait_too_long(clinic, waits, monkeypatch):
    analyst, sql = clinic.analyst(300), "SELECT avg(({})::int) FROM people"
    for worse in (90, 20):  # the second passes its check, and so leaves the epoch open
        analyst.ask(sql.format(f"age > {worse}"), mechanism="ladder")
    slow = sql.format("length(initcap(lpad(age::text, 1000, 'a b '))) > 7")
    quote = analyst.ask(f"EXPLAIN {slow}", mechanism="ladder").quote
    assert quote.share < 0.005 and quote.delay > 0  # it would pay for delays alone
    spent = analyst.spent
    monkeypatch.setattr(Delay, "longest", FOR_EVER)
    with pytest.raises(TooLarge, match="and the time limit is"):
        analyst.ask(slow, mechanism="ladder")
    assert analyst.spent == spent


@pytest.mark.integration
def test_what_is_foreseen_to_fit_in_memory_is_not_refused_after_its_charge(clinic, waits, monkeypatch):
    analyst, seen, check = clinic.analyst(3), [], Clock.check_memory
    sql = "SELECT md5((visit_id + a)::text), count(*) FROM visits, generate_series(1, 9) a "
    sql += "WHERE cost < 5 GROUP BY 1"
    with monkeypatch.context() as patch:
        patch.setattr(Clock, "check_memory", lambda *given: seen.append(given[1].work.peak) or check(*given))
        analyst.ask(f"EXPLAIN {sql}")
    monkeypatch.setattr(
        clock, "_MOST_SHARE", 1.001 * max(seen) / clinic.service._barrier._adapter.room.memory
    )
    assert analyst.ask(sql).columns and analyst.spent
