"""Delays on tables that grow: who pays for them, and what a day's refresh costs."""

import pytest

from adapters.tree import Filter, Scan
from adapters.walk import free_columns, walk
from gateway.barrier import part_kept
from gateway.barrier.timing.clock import Clock
from gateway.errors import Cancelled
from tests.support.gateway import with_timing
from tests.support.growing import Shop, ask, day, prices

pytestmark = pytest.mark.integration

DAILY = "SELECT ts::date, count(*) FROM events WHERE ts >= '2026-03-01' AND name <> 'cart' GROUP BY 1"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"), budget='renew = "month"')
    (config := shop.config()).write_text(with_timing(config.read_text(), "private"))
    with shop.serving(config=config) as gateway:
        yield gateway


def test_each_month_that_is_read_pays_one_price_with_its_delay(gateway, waits):
    analyst = gateway.analyst(50)
    ask(analyst, DAILY, day(4, 10))
    assert prices(analyst) == {"2026-03": 1, "2026-04": 1} and waits.drawn == 1
    ask(analyst, DAILY.replace("03-01", "03-05"), day(4, 10))
    assert waits.drawn == 1


def test_a_refresh_pays_its_part_of_the_delay_at_every_run(gateway, waits, monkeypatch):
    analyst = gateway.analyst(50)
    ask(analyst, DAILY, day(3, 10), standing="on")
    first = analyst.service.accountant.standings(analyst.name, ["2026-03"])[-1]
    daily = (1 - part_kept(first.budget)) / 31 / first.budget.queries

    def spent():
        return (
            analyst.service.accountant.standings(analyst.name, ["2026-03"])[-1].share_spent
            - first.share_spent
        )

    timed = Clock.timed

    def cancelled(clock, work, pay):
        return timed(clock, lambda: (work(), clock._control.cancel()), pay)

    with monkeypatch.context() as patch, pytest.raises(Cancelled):
        patch.setattr(Clock, "timed", cancelled)
        ask(analyst, DAILY, day(3, 11), standing="on")
    assert not ask(analyst, f"EXPLAIN {DAILY}", day(3, 11), standing="on").quote.stored
    ask(analyst, DAILY, day(3, 11), standing="on")
    assert float(spent()) == pytest.approx(2 * float(daily), rel=1e-3)


def test_no_test_of_the_analyst_sees_a_row_of_another_day(gateway, waits, monkeypatch):
    trees, run = [], Clock.run
    monkeypatch.setattr(
        Clock,
        "run",
        lambda clock, tree, control: trees.append(clock.trees._arranged(tree)) or run(clock, tree, control),
    )
    ask(
        gateway.analyst(50),
        "SELECT count(*) FROM events WHERE ts >= '2026-04-01' AND md5(name) > '5'",
        day(4, 9),
    )
    lowest = next(it for it in walk(trees[0]) if isinstance(it, Filter) and isinstance(it.input, Scan))
    names = {name for column, name in lowest.input.fields if column in free_columns(lowest.condition)}
    assert names == {"id", "ts"}
