"""Limits that follow from the SQL are as low as they can be, and cut nobody who keeps to the policy."""

import os
import random
import re

import psycopg
import pytest

from tests.support import generated, narrowed
from tests.support.compare import close, margins_of, plain
from tests.support.gateway import serving
from tests.support.shop import write_shop

ROUNDS = int(os.environ.get("GENERATED_QUERIES", 20)) // 20
WEEK = "ts >= '2026-11-02' AND ts < '2026-11-09'"
NUMBERED = "(SELECT *, {}() OVER (PARTITION BY user_id ORDER BY ts) n FROM events) t"
DAYS = f"(SELECT user_id, ts::date d, count(*) n FROM events WHERE {WEEK} GROUP BY 1, 2) t"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with serving(write_shop(tmp_path_factory.mktemp("shop"), 100)) as gateway:
        yield gateway.analyst()


@pytest.mark.parametrize(
    ("sql", "l2", "l1"),
    [
        (f"count(*) FROM {NUMBERED.format('row_number')} WHERE n <= 3", 3, 3),
        (f"count(*) FROM {NUMBERED.format('row_number')} WHERE n <= 4 GROUP BY n", 2, 4),
        (f"count(*) FROM {NUMBERED.format('rank')} WHERE n = 1", 200, 200),  # ties
        (f"count(*) FROM {DAYS} GROUP BY d", 7**0.5, 7),
        (f"count(*) FROM {DAYS} GROUP BY n", 7, 7),
        (f"sum(n) FROM {DAYS} GROUP BY d", 200, 200),
        (
            "count(*) FROM (SELECT DISTINCT user_id, ts::date d FROM events) t "
            "GROUP BY date_trunc('week', d)",
            (28 * 7**2 + 4**2) ** 0.5,
            200,
        ),
        ("count(DISTINCT user_id) FROM users JOIN events USING (user_id) GROUP BY country", 1, 1),
        (
            "count(DISTINCT user_id) FROM users JOIN events USING (user_id) "
            "WHERE ts::date - signup BETWEEN 0 AND 27 "
            "GROUP BY date_trunc('month', signup), floor((ts::date - signup) / 7.0)",
            2,
            4,
        ),
        ("count(*) FROM users u LEFT JOIN orders o USING (user_id) WHERE o.amount IS NULL", 1, 1),
        ("count(*) FROM users u LEFT JOIN orders o USING (user_id) WHERE o.product_id IS NULL", 10, 10),
    ],
)  # fmt: skip
def test_sensitivity(shop, sql, l2, l1):
    for mechanism, expected in (("gaussian", l2), ("laplace", l1)):
        (found,) = re.findall(r"change it by ([\d.]+)", shop.explain(f"SELECT {sql}", mechanism=mechanism))
        assert float(found) == pytest.approx(expected, rel=0.005)


def test_only_a_limit_that_rests_on_the_policy_has_a_notice(shop):
    assert "counts for at most" not in shop.explain(f"SELECT count(*) FROM {DAYS} GROUP BY d")
    by_values = "SELECT count(*) FROM (SELECT DISTINCT user_id, name FROM events) t"
    assert "counts for at most 5 rows" in shop.explain(by_values)


def test_many_joins_are_planned_quickly(shop):
    joins = "".join(f" JOIN orders o{n} USING (user_id)" for n in range(12))
    text = shop.explain(f"SELECT count(DISTINCT user_id) FROM users{joins} GROUP BY country")
    assert "change it by 1 " in text


@pytest.fixture(scope="module")
def pair(tmp_path_factory, postgres):
    tables = narrowed.crowded_tables(4)
    config = generated.write_files(tmp_path_factory.mktemp("crowded"), tables)
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection, serving(config) as gateway:
        generated.load_into_postgres(connection, tables)
        yield gateway, connection


def test_a_long_list_of_values_does_not_stand_in_for_max_rows(pair):
    sql = "SELECT count(*) FROM (SELECT DISTINCT pid, {} FROM visits JOIN charges USING (vid) {}) t"
    assert "the limit that the query finds" in pair[0].analyst().explain(
        sql.format("amount::int", "WHERE amount BETWEEN 0 AND 40")
    )
    assert "change it by 3 " in pair[0].analyst().explain(sql.format("kind", ""))


@pytest.mark.parametrize("step", narrowed.STEPS)
def test_nobody_is_cut(pair, step):
    (gateway, connection), draw = pair, random.Random(step)
    for _ in range(ROUNDS):
        sql, keys = narrowed.query(draw, step)
        expected = {tuple(map(plain, row[:keys])): row for row in connection.execute(sql)}
        result = gateway.exact().ask(sql)
        for row, margins in zip(result.rows, margins_of(result), strict=True):
            if (other := expected.pop(tuple(map(plain, row[:keys])), None)) is None:
                assert row[keys] == 0, sql  # an empty public group
                continue
            for ours, theirs, margin in zip(row, other, margins, strict=True):
                assert theirs is None or close(ours, theirs, margin), sql
        assert all(None in key for key in expected), sql
