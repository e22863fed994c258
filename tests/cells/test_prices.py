"""What final cells and standing statements cost, and that a sealed day's number stays as it is."""

import pytest
from typer.testing import CliRunner

from gateway.cli.main import app
from gateway.errors import Denied, Refused
from tests.support.gateway import Analyst
from tests.support.growing import Shop, ask, day, days, paid, prices, rows
from tests.support.ledgers import run_sql

slow = pytest.mark.integration
MARCH_10 = day(3, 10)
DAILY = "SELECT ts::date, count(*) FROM events WHERE ts >= current_date - 5 AND ts < current_date GROUP BY 1"
SPELLINGS = [
    "SELECT ts::date, count(*) FROM events WHERE ts > (SELECT max(ts) FROM events) - INTERVAL '5 days'"
    " GROUP BY 1",
    "SELECT ts::date, count(*) FROM events WHERE ts::date > (SELECT max(ts)::date FROM events)"
    " - 5 GROUP BY 1",
    "SELECT date_trunc('day', ts), count(*) FROM events WHERE ts >= now() - INTERVAL '5 days' GROUP BY 1",
    "SELECT ts::date, count(*) FROM events WHERE ts::date BETWEEN '2026-03-06' AND '2026-03-10' GROUP BY 1",
    "SELECT to_char(ts, 'YYYY-MM-DD'), count(*) FROM events"
    " WHERE ts BETWEEN '2026-03-06' AND '2026-03-10 23:59:59.999' GROUP BY 1",
    "SELECT floor(extract(epoch FROM ts) / 86400) * 86400, count(*) FROM events"
    " WHERE extract(epoch FROM ts) >= 1772755200 GROUP BY 1",
    "SELECT date_bin('1 day', ts, TIMESTAMP '2001-01-01'), count(*) FROM events WHERE ts >="
    " '2026-03-06' GROUP BY 1",
    "SELECT d, count(*) FROM generate_series(DATE '2026-03-06', DATE '2026-03-31', INTERVAL '1 day') g(d)"
    " JOIN events ON ts >= d AND ts < d + INTERVAL '1 day' GROUP BY 1",
    "SELECT day, count(*) FROM (SELECT ts::date AS day FROM events) e WHERE day > '2026-03-05' GROUP BY 1",
]


def test_stored_days_serve_every_spelling_without_a_scan(gateway, scans):
    analyst = gateway.analyst()
    counts = [row[1] for row in sorted(rows(analyst, DAILY, MARCH_10))]
    scans.clear()
    for sql in SPELLINGS:
        assert [row[1] for row in sorted(rows(analyst, sql, MARCH_10))] == counts, sql
    assert (len(counts), paid(analyst), scans) == (5, 1, [])


def test_a_range_is_the_free_sum_of_stored_days(gateway):
    analyst, sql = gateway.analyst(1000), "SELECT count(*) FROM events WHERE ts >= '2026-03-07'"
    daily, total = ask(analyst, DAILY, MARCH_10), ask(analyst, sql, MARCH_10)
    assert total.rows[0][0] == pytest.approx(sum(row[1] for row in sorted(daily.rows)[1:]), abs=2)
    assert total.margins[0][0] == pytest.approx(2 * daily.margins[0][1], abs=1.5)
    assert total.replayed and paid(analyst) == 1


def test_a_later_day_is_bought_alone_and_the_others_stay(gateway):
    analyst = gateway.analyst(100)
    before = dict(rows(analyst, DAILY, MARCH_10))
    assert "so free: 4 of 5 periods" in str(rows(analyst, f"EXPLAIN {DAILY}", day(3, 11)))
    after = dict(rows(analyst, DAILY, day(3, 11)))
    assert [after[it] for it in days(day(3, 7), MARCH_10)] == [before[it] for it in days(day(3, 7), MARCH_10)]
    assert paid(analyst) == 2


@slow
def test_a_tighter_margin_is_a_new_release_and_the_usual_answer_stays(gateway):
    analyst = gateway.analyst(10)
    usual = ask(analyst, DAILY, MARCH_10)
    assert ask(analyst, DAILY, MARCH_10, margin=10_000).replayed
    assert ask(analyst, DAILY, MARCH_10, epsilon=0.01).replayed
    assert {row[1] for row in ask(analyst, DAILY, MARCH_10, margin=100).margins} == {100}
    assert ask(analyst, SPELLINGS[3], MARCH_10).rows == usual.rows


@slow
def test_a_cheap_answer_does_not_stand_in_for_the_usual_one(gateway):
    analyst = gateway.analyst()
    ask(analyst, DAILY, MARCH_10, epsilon=0.001)
    assert not ask(analyst, DAILY, MARCH_10).replayed


@slow
@pytest.mark.parametrize("bounds", ["declared", "best"])
def test_a_standing_statement_pays_once_for_its_history_and_once_a_month(gateway, bounds):
    analyst, seen, costs = gateway.analyst(100), {}, []
    for through in (day(3, 2), day(3, 3), day(3, 7), day(3, 27), day(3, 30), day(4, 2), day(4, 3)):
        before = paid(analyst)
        result = ask(analyst, DAILY, through, standing="on", bounds=bounds)
        assert not any("load" in notice.message for notice in result.notices)
        for when, count in result.rows:
            assert seen.setdefault(when, count) == count
        costs.append(round(paid(analyst) - before, 2))
    assert costs == [2, 0, 0, 0, 0, 1, 0]


MOVING = [
    "SELECT median(amount) FROM orders WHERE placed >= current_date - 30",
    "SELECT count(DISTINCT id) FROM events WHERE ts >= current_date - 30",
    "SELECT product, count(*) FROM orders WHERE placed >= current_date - 30 GROUP BY 1",
    "SELECT count(*) FROM users JOIN events USING (id) WHERE signup > current_date - 9 AND ts"
    " > current_date - 3",
    "SELECT count(*) FROM users JOIN events USING (id) WHERE signup > current_date - 9",
    "SELECT date_trunc('week', ts), count(DISTINCT id) FROM events WHERE ts >= '2026-03-09' GROUP BY 1",
]


@slow
@pytest.mark.parametrize("sql", MOVING)
def test_what_is_no_series_of_days_costs_at_most_a_day_of_a_price(gateway, sql):
    analyst = gateway.analyst()
    for through in days(MARCH_10, day(3, 12)):
        assert rows(analyst, sql, through, standing="on") == rows(analyst, f"{sql} ", through, standing="on")
    assert 0 < paid(analyst) <= round(3 / 31, 3)


@slow
@pytest.mark.parametrize(
    "rest",
    [
        "sum(amount) FROM orders WHERE placed >= current_date - 60 AND placed < current_date - 30",
        "count(*) FROM events WHERE ts::date = current_date - 40",
        "sum(product) FROM orders WHERE placed >= current_date - 5",
        "count(*) FROM orders WHERE extract(day FROM placed) < extract(day FROM current_date)",
        "ts::date, count(*) FROM events WHERE to_char(ts, 'YYYY-MM-DD') >= (current_date -"
        " 5)::text GROUP BY 1",
        "date_trunc('week', ts), count(DISTINCT id) FROM events WHERE ts >= current_date - 18 GROUP BY 1",
    ],
)
def test_no_way_of_moving_costs_a_price_a_day(gateway, rest):
    analyst = gateway.analyst()
    for through in days(day(3, 14), day(3, 20)):
        ask(analyst, f"SELECT {rest}", through, standing="on")
    assert paid(analyst) <= 2


@slow
@pytest.mark.parametrize("bounds", ["declared", "auto"])
def test_someone_within_the_limit_counts_in_full_early_in_the_month(tmp_path, bounds):
    shop = Shop(tmp_path)
    shop.change("""DELETE FROM orders; INSERT INTO orders
        SELECT 15 * i + j, i, DATE '2026-01-01' + i::int % 70, 0, 100
        FROM range(2100) t(i), range(15) u(j)""")
    with shop.serving() as gateway:
        sql = "SELECT count(*), sum(amount) FROM orders WHERE placed = current_date - 1"
        (found,) = rows(gateway.analyst(10**6, queries=10), sql, day(3, 1), standing="on", bounds=bounds)
    assert found == pytest.approx((450, 45_000), rel=0.01)


@slow
def test_the_weeks_of_a_cohort_are_final_one_by_one(gateway):
    sql = """SELECT date_trunc('week', signup)::date, (ts::date - signup) / 7, count(DISTINCT id)
        FROM users JOIN events USING (id) WHERE signup >= date_trunc('week', current_date - 28)
        AND ts::date - signup BETWEEN 0 AND 20 GROUP BY 1, 2"""
    analyst, seen = gateway.analyst(1000), {}
    for through in days(day(3, 5), day(3, 16)):
        for cohort, week, people in rows(analyst, sql, through, standing="on"):
            if (through - cohort).days >= 7 * week + 12:
                assert seen.setdefault((cohort, week), people) == people
    assert len(seen) == 12 and 1 < paid(analyst) <= 1 + 12 / 31


@slow
def test_cells_outlive_reloads_new_versions_and_longer_lists_until_they_are_restated(tmp_path):
    sql = "SELECT placed, title, sum(amount) FROM orders JOIN products USING (product) JOIN users USING (id)"
    sql += " WHERE placed >= '2026-03-08' GROUP BY 1, 2"
    shop = Shop(tmp_path)

    def refreshed(through):
        with shop.serving(through) as gateway:
            analyst = Analyst(gateway.service, "analyst0")
            return {row[:2]: row[2] for row in rows(analyst, sql, through, standing="on")}, paid(analyst)

    def command(*words):
        assert CliRunner().invoke(app, ["-c", str(shop.folder), *words]).exit_code == 0

    with shop.serving(MARCH_10) as gateway:
        gateway.analyst(10**6)
    first, _ = refreshed(MARCH_10)
    shop.change("UPDATE orders SET amount = 100; INSERT INTO products VALUES (7, 'new')")
    shop.version = "2"
    second, price = refreshed(day(3, 11))
    assert first.items() <= second.items() and len(second) == 16 and price == 1
    command("ledger", "prune")
    command("policy", "restate", "orders", "--from", "2026-03-09", "--to", "2026-03-09")
    third, price = refreshed(day(3, 11))
    assert {when for (when, title), total in third.items() if second[when, title] != total} == {day(3, 9)}
    assert price == 2
    shop.change("UPDATE products SET title = 'renamed' WHERE product = 0")
    assert refreshed(day(3, 11))[0][day(3, 8), "renamed"] is None


@slow
def test_restating_a_joined_table_measures_its_days_again(tmp_path):
    shop = Shop(tmp_path)
    sql = "SELECT sum(quantity) FROM items JOIN orders USING (order_id) WHERE placed >= '2026-03-01'"
    with shop.serving(MARCH_10) as gateway:
        rows(gateway.exact(10), sql, MARCH_10)
    shop.change("UPDATE items SET quantity = 1")
    words = ["-c", str(tmp_path), "policy", "restate", "items", "--from", "2026-03-01"]
    assert CliRunner().invoke(app, [*words, "--to", "2026-03-10"]).exit_code == 0
    with shop.serving(MARCH_10) as gateway:
        (found,) = rows(Analyst(gateway.service, "analyst0"), sql, MARCH_10)
    assert found == pytest.approx(shop.exact(sql, MARCH_10)[0], abs=0.5)


@slow
def test_balances_are_deleted_with_the_last_day_or_a_month_later(tmp_path):
    shop = Shop(tmp_path)

    def kept():
        return run_sql(
            str(tmp_path / "ledger.db"), "SELECT count(*) FROM ledger_balances WHERE length(content) > 0"
        )

    with shop.serving(day(2, 28)) as gateway:
        punctual, lapsed = gateway.analyst(), gateway.analyst()
        for analyst in (punctual, lapsed):
            ask(analyst, DAILY, day(2, 27), standing="on")
        assert kept() == [(2,)]
        ask(punctual, DAILY, day(2, 28), standing="on")
        assert kept() == [(1,)]
    with shop.serving(day(3, 31)) as gateway:
        ask(Analyst(gateway.service, punctual.name), "SELECT 1", day(3, 31))
        assert kept() == [(0,)]


def test_each_month_pays_for_its_own_days(renewing):
    analyst, sql = renewing.analyst(queries=2), "SELECT ts::date, count(*) FROM events WHERE {} GROUP BY 1"
    alone = ask(analyst, sql.format("ts >= '2026-02-27'"), MARCH_10)
    assert prices(analyst) == {"2026-02": 1, "2026-03": 1}
    rows(
        analyst, "SELECT sum(amount) FROM orders JOIN users USING (id) WHERE placed = '2026-02-01'", MARCH_10
    )
    with pytest.raises(Denied, match="2026-02") as denial:
        rows(analyst, "SELECT count(DISTINCT id) FROM events", MARCH_10)
    assert "2026-03-01 to 2026-03-10" in denial.value.hint
    assert "would be denied" in str(rows(analyst, "EXPLAIN SELECT count(DISTINCT id) FROM events", MARCH_10))
    assert prices(analyst) == {"2026-02": 2, "2026-03": 1} and len(alone.rows) == 12


@slow
@pytest.mark.parametrize(
    ("rest", "charged", "noise"),
    [
        ("events WHERE ts >= '2026-03-01'", ["2026-03"], 1),
        ("events WHERE ts >= '2026-02-28'", ["2026-02", "2026-03"], 2),
        (
            "users JOIN events USING (id) WHERE signup >= '2026-03-01' AND ts::date - signup >= 0",
            ["2026-03"],
            1,
        ),
        (
            "users JOIN events USING (id) WHERE signup < '2026-01-20' AND ts::date - signup < 13",
            ["2026-01"],
            1,
        ),
        ("users", [None], 1),
        ("users JOIN events USING (id) WHERE signup >= '2026-03-01' AND ts >= signup", ["2026-03"], 1),
        (
            "users LEFT JOIN (SELECT id FROM events WHERE ts >= '2026-03-01') e USING (id)",
            [None, "2026-03"],
            2,
        ),
        ("users WHERE id NOT IN (SELECT id FROM orders)", [None, "2026-01", "2026-02", "2026-03"], 2),
    ],
)
def test_what_several_budgets_pay_for_has_twice_the_noise(renewing, rest, charged, noise):
    analyst = renewing.analyst()
    result = ask(analyst, f"SELECT count(DISTINCT id) FROM {rest}", MARCH_10)
    assert prices(analyst) == dict.fromkeys(charged, 1)
    assert result.margins[0][0] == pytest.approx(83 * noise, abs=1.5)


@slow
@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
def test_every_kind_of_release_fits_a_doubled_charge(renewing, mechanism):
    analyst = renewing.analyst(10)
    for select in (
        "median(amount)",
        "mode() WITHIN GROUP (ORDER BY amount::int)",
        "fit_linear(amount, placed::date - DATE '2026-01-01')",
    ):
        ask(
            analyst,
            f"SELECT {select} FROM orders WHERE placed >= '2026-02-20'",
            MARCH_10,
            mechanism=mechanism,
        )
    ask(
        analyst,
        "SELECT product, sum(amount) FROM orders WHERE placed >= '2026-02-20' GROUP BY 1",
        MARCH_10,
        mechanism=mechanism,
        bounds="best",
    )
    assert prices(analyst).keys() == {"2026-02", "2026-03"} and 3 < prices(analyst)["2026-03"] <= 4.01


def test_what_needs_one_fixed_table_is_refused_or_null(gateway):
    analyst = gateway.analyst()
    with pytest.raises(Refused, match="grows"):
        ask(analyst, "SELECT count(*) FROM events", MARCH_10, mechanism="ladder")
    result = ask(analyst, "SELECT population_margin(count(*)) FROM events", MARCH_10)
    assert list(result.rows) == [(None,)] and "not one fixed sample" in str(result.notices)
