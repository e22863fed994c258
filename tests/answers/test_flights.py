"""Who waits for which scan. Scans are held at the engine's door, so that nothing depends on the clock."""

import pkgutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import count

import pytest

from adapters.base import Control, EngineError
from adapters.duckdb.adapter import Statement
from gateway.answer.route import Route
from gateway.errors import Cancelled, Forbidden, GatewayError
from tests.engines.waiting import ask, wait_until
from tests.support.gateway import CLINIC, copied, serving

NUMBERS = count()


def fresh(what="sum(income)"):
    return f"SELECT {what} FROM people WHERE hours > {next(NUMBERS)}.5e-3"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    config = copied(CLINIC, tmp_path_factory.mktemp("flights"))
    config.write_text(f"{config.read_text()}\n[server]\nmax_scans = 2\nmax_timeouts = 1\n")
    with serving(config) as gateway:
        gateway.analyst().ask(fresh())  # the first also lists the people past max_rows
        yield gateway


class Door:
    """Holds every scan until it is opened, or until the scan is stopped."""

    def __init__(self, gateway, threads):
        self.scans, self.is_open, self.error = [], False, None
        self._flights, self._threads, self.controls = gateway.service._flights, threads, {}

    def hold(self, control):
        self.scans.append(control)
        wait_until(lambda: control.check() or self.is_open)
        if self.error:
            raise self.error

    def start(self, analyst, sql, seconds=None, **state):
        control = Control(seconds)
        future = self._threads.submit(ask, analyst, sql, control=control, **state)
        self.controls[future] = control
        return future

    def wait_for(self, scans, parties):
        """Until so many scans have begun, and so many parties wait for them."""
        wait_until(
            lambda: len(self.scans) >= scans and sum(f.parties for f in self._flights.running) >= parties
        )

    def expire(self, future):
        self.controls[future].restart(0)
        with self._flights.lock:
            for flight in self._flights.running:
                flight.changed.notify_all()
        with pytest.raises(Cancelled, match="timeout"):
            future.result(30)

    def cancel(self, future):
        self.controls[future].cancel()
        with pytest.raises(Cancelled, match="user request"):
            future.result(30)


@pytest.fixture
def door(gateway, monkeypatch):
    run = Statement.run
    with ThreadPoolExecutor(20) as threads:
        door = Door(gateway, threads)
        monkeypatch.setattr(Statement, "run", lambda *given: door.hold(given[2]) or run(*given))
        yield door
        door.is_open = True


@pytest.mark.parametrize("follower", ["a copy", "another text", "another budget"])
def test_a_scan_outlives_the_statement_that_began_it(gateway, door, follower):
    first, sql = gateway.analyst(), fresh()
    second = gateway.analyst() if follower == "another budget" else first
    leader = door.start(first, sql)
    door.wait_for(1, 1)
    waiting = door.start(second, sql + " " * (follower == "another text"))
    if follower == "a copy":
        wait_until(lambda: [len(it.controls) for it in gateway.service._flights._parties.values()] == [2])
    else:
        door.wait_for(1, 2)
    assert second.spent == pytest.approx(0.01)  # before it waits
    door.cancel(leader)
    door.is_open = True
    assert list(waiting.result().rows) == first.rows(sql) == gateway.analyst().rows(sql)
    assert len(door.scans) == 1 and first.spent == second.spent == pytest.approx(0.01)


def test_a_scan_ends_when_nobody_waits_and_its_charges_stay_good(gateway, door):
    analysts, sql = [gateway.analyst() for _ in range(3)], fresh()
    waiting = [door.start(analysts[0], sql)]
    door.wait_for(1, 1)
    waiting += [door.start(analyst, sql) for analyst in analysts[1:]]
    door.wait_for(1, 3)
    for future in (waiting[1], waiting[0], waiting[2]):
        assert not door.scans[0].cancelled
        door.cancel(future)
    assert door.scans[0].cancelled
    door.is_open = True
    assert len({analyst.value(sql) for analyst in analysts}) == 1 and len(door.scans) == 2
    assert [analyst.spent for analyst in analysts] == pytest.approx([0.01] * 3)


def test_a_failed_scan_fails_all_who_waited_for_it(gateway, door):
    sql = fresh()
    waiting = [door.start(gateway.analyst(), sql)]
    door.wait_for(1, 1)
    waiting.append(door.start(gateway.analyst(), sql))
    door.wait_for(1, 2)
    door.error, door.is_open = EngineError("out of memory"), True
    for future in waiting:
        with pytest.raises(GatewayError, match="the database failed"):
            future.result()
    assert len(door.scans) == 1


def test_nobody_waits_for_a_scan_that_does_more_than_they_need(gateway, door):
    sql = fresh()
    both = door.start(gateway.analyst(queries=50), f"{sql} UNION ALL {fresh()}")
    door.wait_for(1, 1)
    one = door.start(gateway.analyst(queries=100), sql)
    door.wait_for(2, 2)
    door.is_open = True
    assert one.result().rows[0] in both.result().rows  # the draw is shared all the same


def test_time_in_the_queue_for_a_scan_is_given_back_and_others_go_first(gateway, door):
    busy, other = gateway.analyst(), gateway.analyst()
    first = door.start(busy, fresh())
    door.wait_for(1, 1)
    with pytest.raises(Cancelled, match="timeout"):
        door.start(busy, fresh(), 0.2).result()
    assert busy.spent == pytest.approx(0.01)
    queued = door.start(busy, fresh(), 1000)
    door.start(other, fresh())
    door.wait_for(2, 2)
    assert other.spent and busy.spent == pytest.approx(0.01)  # half of the places are all that one gets
    time.sleep(0.1)
    freed = time.monotonic()
    door.cancel(first)
    door.wait_for(3, 2)
    assert door.controls[queued].seconds_left() >= 1000 - (time.monotonic() - freed)
    assert gateway.service.accountant.standing(busy.name).enabled


@pytest.mark.parametrize("is_own", [True, False])
def test_a_time_out_while_waiting_counts_only_in_a_scan_of_ones_own_budget(gateway, door, is_own):
    patient, sql = gateway.analyst(), fresh()
    hasty = patient if is_own else gateway.analyst()
    leader = door.start(patient, sql)
    door.wait_for(1, 1)
    waiting = door.start(hasty, sql + " ", 1000)
    door.wait_for(1, 2)
    door.expire(waiting)
    assert gateway.service.accountant.standing(hasty.name).enabled != is_own
    door.is_open = True
    assert leader.result().rows and len(door.scans) == 1


def test_a_scan_after_a_shared_one_has_all_of_its_time(gateway, door):
    sql = fresh()
    door.start(gateway.analyst(queries=100), sql)
    door.wait_for(1, 1)
    both = door.start(gateway.analyst(queries=50), f"{sql} UNION ALL {fresh()}", 1000)
    door.wait_for(1, 2)
    opened, door.is_open = time.monotonic(), True
    assert len(both.result().rows) == len(door.scans) == 2
    assert door.controls[both].seconds_left() >= 1000 - (time.monotonic() - opened) - 1e-4


def test_nobody_waits_while_anothers_tables_are_estimated(gateway, door, monkeypatch):
    first, stored, sql, estimate = gateway.analyst(queries=50), fresh(), fresh(), Route.estimate
    door.is_open = True
    first.ask(f"{stored} UNION ALL {fresh()}")
    door.is_open, door.scans, done = False, [], threading.Event()

    def held(route, *given):
        assert route.gate.standing.analyst != first.name or done.wait(10)
        return estimate(route, *given)

    monkeypatch.setattr(Route, "estimate", held)
    leader = door.start(first, f"{stored} UNION ALL {sql}")
    door.wait_for(1, 1)
    waiting = door.start(gateway.analyst(queries=100), sql)
    door.wait_for(1, 2)
    door.is_open = True
    (row,) = waiting.result().rows
    done.set()
    assert row in leader.result().rows and len(door.scans) == 1


def test_copies_on_other_budgets_get_the_same_numbers_and_their_own_notices(gateway, door):
    door.is_open = True
    fresh_one, used, sql = gateway.analyst(), gateway.analyst(), fresh("avg(hours)")
    for _ in range(5):
        used.ask(fresh("avg(hours)"))
    door.is_open, door.scans = False, []
    waiting = [door.start(fresh_one, sql)]
    door.wait_for(1, 1)
    waiting.append(door.start(used, sql))
    door.wait_for(1, 2)
    door.is_open = True
    first, second = (future.result() for future in waiting)
    assert first.rows == second.rows and first.margins == second.margins and first.notices != second.notices


def test_a_result_is_replayed_for_a_day_only_if_it_reads_no_more_than_the_date(gateway):
    analyst = gateway.analyst()
    times = datetime(2026, 1, 1, 5), datetime(2026, 1, 1, 6), datetime(2026, 1, 2, 6)
    for what, distinct in (("current_date", 2), ("current_date, now()", 3), ("localtimestamp", 3)):
        assert len({tuple(ask(analyst, f"SELECT {what}", now=now).rows) for now in times}) == distinct


def test_a_revoked_grant_reaches_queued_statements_and_copies(gateway, door):
    analyst, sql, flights = gateway.analyst(), fresh(), gateway.service._flights
    running = door.start(analyst, sql)
    door.wait_for(1, 1)
    queued = [door.start(analyst, sql), door.start(analyst, fresh())]
    wait_until(
        lambda: flights.scans._queues and sum(len(it.controls) for it in flights._parties.values()) == 3
    )
    gateway.service.accountant.admin.grant(analyst.name, tables=["visits"])
    door.is_open = True
    for future in queued:
        with pytest.raises(Forbidden, match='"people" was revoked'):
            future.result()
    assert running.result().rows and len(door.scans) == 1 and analyst.spent == pytest.approx(0.01)


@pytest.mark.parametrize("step", ["gateway.answer.route.estimate", "gateway.workbench.public.rendered"])
def test_a_cancel_stops_the_work_after_the_scan(gateway, monkeypatch, step):
    analyst, control, finished = gateway.analyst(), Control(), []
    sql, work = fresh("age, count(*) + 1") + " GROUP BY age", pkgutil.resolve_name(step)

    def cancelled(*given):
        if analyst.spent:
            control.cancel()
        result = work(*given)
        finished.append(control.cancelled)
        return result

    monkeypatch.setattr(step, cancelled)
    with pytest.raises(Cancelled, match="user request"):
        ask(analyst, sql, control=control)
    monkeypatch.undo()
    assert not any(finished) and analyst.ask(sql).replayed
