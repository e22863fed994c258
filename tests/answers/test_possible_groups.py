"""A result lists the groups that can exist, and loses no rows by that."""

from datetime import date
from functools import partial

import duckdb
import pytest

from gateway.caller import Caller
from tests.support.gateway import serving
from tests.support.shop import TODAY, write_shop

RETENTION = """
SELECT date_trunc('week', signup)::date, floor((ts::date - signup) / 7.0)::int, count(DISTINCT user_id)
FROM users JOIN events USING (user_id)
WHERE signup >= DATE '2026-08-17' AND ts::date - signup BETWEEN 0 AND 55 GROUP BY 1, 2
"""
COHORTS = """
SELECT date_trunc('month', f), date_trunc('month', ts), count(*)
FROM events JOIN (SELECT user_id, min(ts) f FROM events GROUP BY 1) t USING (user_id)
WHERE ts {} f AND f >= '2026-09-01' AND ts < '2026-12-01' GROUP BY 1, 2
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("shop")).parent


@pytest.fixture(scope="module")
def shop(folder):
    with serving(folder / "gateway.toml") as gateway, pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.support.gateway.Caller", partial(Caller, now=TODAY))
        yield gateway


def left_out(result):
    return [notice.message for notice in result.notices if "after today" in notice.message]


@pytest.fixture(autouse=True)
def no_false_alarm(monkeypatch):
    monkeypatch.setattr("gateway.answer.future._CHANCE", 1e-8)


@pytest.mark.parametrize(
    ("sql", "groups"),
    [
        (RETENTION, 76),
        (COHORTS.format(">="), 6),
        (COHORTS.format(">"), 6),  # later in the same month
        (COHORTS.format("- INTERVAL '31 days' >="), 3),
        (
            "SELECT a.name, b.name, count(DISTINCT user_id) FROM events a JOIN events b USING (user_id) "
            "WHERE a.name < b.name GROUP BY 1, 2",
            6,
        ),
        ("SELECT product_id / 10, product_id > 4, count(*) FROM orders "
         "WHERE product_id BETWEEN 0 AND 19999 AND product_id < 20 GROUP BY 1, 2", 3),
    ],
)  # fmt: skip
def test_every_group_can_exist(shop, folder, sql, groups):
    analyst = shop.exact(queries=40)  # with 200 rows a person, the usual price leaves noise that can show
    rows = {tuple(row[:2]): row[2] for row in analyst.rows(sql)}
    with duckdb.connect(folder / "shop.duckdb", read_only=True) as engine:
        true = sorted(row[2] for row in engine.execute(sql.replace(" / 10", " // 10")).fetchall())
    assert len(rows) == groups
    assert sorted(filter(None, rows.values())) == true


def test_an_empty_future_is_left_out_with_a_notice(shop):
    result = shop.analyst().ask(RETENTION)
    assert len(result.rows) == 76 and len(left_out(result)) == 1
    for kept in (
        shop.analyst().ask(RETENTION, strict="on"),
        shop.analyst().ask(
            RETENTION.replace("WHERE", "WHERE signup < '2027-01-01' AND ts < '2027-01-01' AND")
        ),
    ):
        assert len(kept.rows) > 76 and not left_out(kept)


def test_a_future_with_rows_is_shown_even_if_no_day_stands_out(shop):
    result = shop.analyst(1.5).ask("SELECT renews, count(*) FROM users GROUP BY 1")  # about 89 a day
    assert max(day for day, _ in result.rows if day) == date(2027, 12, 31) and not left_out(result)


def test_a_question_about_the_future_alone_gets_its_groups(shop):
    sql = "SELECT signup, count(*) FROM users WHERE signup > '2027-03-21' GROUP BY 1"
    assert len(shop.analyst().rows(sql)) == 10
