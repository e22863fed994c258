"""`bounds = 'best'`, at a real ε. The data is seeded and the noise is real."""

import re
from itertools import pairwise

import duckdb
import numpy as np
import pyarrow
import pytest

from tests.support.gateway import HUGE, serving
from tests.support.policies import write_policy

pytestmark = pytest.mark.integration

PEOPLE = 20_000
POLICY = """[analyst]
bounds = "best"

[tables.orders]
file = "orders.parquet"
unit = "id"
max_rows = 1000
columns.day = { min = 0, max = 29 }
columns.product = { min = 0, max = 299 }
columns.rare = { min = 0, max = 999 }
columns.amount = { min = 0, max = 5000, not_null = true }
columns.flag = { min = 0, max = 1, not_null = true }

[tables.people]
file = "people.parquet"
unit = "id"
max_rows = 1
columns.region = { min = 0, max = 9 }
columns.age = { min = 0, max = 100 }
columns.even = { min = 0, max = 1000, not_null = true }
columns.income = { min = 0, max = 1e7, not_null = true }
columns.capped = { min = 0, max = 1e5, not_null = true }
columns.stays = { min = 0, max = 1000, not_null = true }
"""


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("best"), np.random.default_rng(0)
    owners = np.repeat(np.arange(PEOPLE), np.minimum(random.zipf(2.5, PEOPLE), 1000))
    size = len(owners)
    liking = 1 / np.arange(1, 301)
    tables = {
        "orders": {
            "id": owners,
            "day": random.integers(0, 30, size),
            "product": random.choice(300, size, p=liking / liking.sum()),
            "rare": np.zeros(size, int),
            "amount": random.lognormal(3, 0.7, size),
            "flag": (random.random(size) < 0.1) * 1,
        },
        "people": {
            "id": np.arange(PEOPLE),
            "region": random.integers(0, 10, PEOPLE),
            "age": random.integers(18, 90, PEOPLE),
            "even": random.uniform(0, 1000, PEOPLE),
            "income": random.lognormal(10, 0.4, PEOPLE),
            "capped": np.where(np.arange(PEOPLE) < 400, 1e5, random.lognormal(9.3, 0.3, PEOPLE)),
            "stays": np.repeat([0, 1, 2, 3], [17_400, 2_000, 450, 150]) * 9.99,
        },
    }
    with duckdb.connect() as engine:
        for name, columns in tables.items():
            engine.register(name, pyarrow.table(columns))
            engine.execute(f"COPY {name} TO '{folder}/{name}.parquet'")
        with serving(write_policy(folder, POLICY, budget=HUGE)) as gateway:
            yield gateway, engine


def answers(pair, sql, runs, **settings):
    return [pair[0].analyst(1 + np.random.random() / 1e4).ask(sql, **settings) for _ in range(runs)]


def error(pair, sql, runs=9, **settings):
    """The median relative error."""
    truth = {row[:-1]: row[-1] for row in pair[1].execute(sql).fetchall()}
    rows = (row for answer in answers(pair, sql, runs, **settings) for row in answer.rows)
    return np.median([abs(row[-1] / truth[row[:-1]] - 1) for row in rows if row[:-1] in truth])


def noise(pair, value, table, runs=9, **settings):
    found = answers(pair, f"SELECT noise_margin({value}) FROM {table}", runs, **settings)
    return np.median([answer.rows[0][0] for answer in found])


def limit(pair, sql, runs=7):
    told = (notice.message for answer in answers(pair, sql, runs) for notice in answer.notices)
    return np.median([float(n.replace(",", "")) for t in told for n in re.findall(r"up to \D*([\d.,]+)", t)])


def test_skewed_totals_are_useful_where_the_declared_limit_is_hopeless(pair):
    sql = "SELECT day, sum(amount) FROM orders GROUP BY 1"
    assert error(pair, sql, 3) < 0.45 and error(pair, sql, 1, bounds="declared") > 0.9
    assert error(pair, "SELECT count(*) FROM orders", 45) < 0.15


def test_the_limit_is_lower_the_more_groups_share_what_it_cuts(pair):
    by = {key: limit(pair, f"SELECT {key}, sum(amount) FROM orders GROUP BY 1") for key in ("day", "rare")}
    assert by["rare"] > 2 * by["day"]  # of a thousand possible groups, one has everybody


def test_a_ranking_takes_a_lower_limit_and_picks_the_right_groups(pair):
    sql = "SELECT product, sum(amount) FROM orders GROUP BY 1 ORDER BY 2 DESC"
    assert limit(pair, f"{sql} LIMIT 10") < limit(pair, sql) / 1.3
    right = {key for key, _ in pair[1].execute(f"{sql} LIMIT 10").fetchall()}
    picked = [{key for key, _ in answer.rows} for answer in answers(pair, f"{sql} LIMIT 10", 5)]
    assert np.mean([len(keys & right) for keys in picked]) > 7


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(DISTINCT id) FROM orders",
        "SELECT flag, count(DISTINCT id) FROM orders GROUP BY 1",
        "SELECT region, count(*), avg(age), stddev(income) FROM people GROUP BY 1",
    ],
)
def test_no_vote_is_paid_for_where_the_declared_limit_is_plainly_right(pair, sql):
    analyst = pair[0].analyst()
    assert analyst.explain(sql) == analyst.explain(sql, bounds="declared")


def test_a_mean_is_taken_around_the_middle_or_the_floor_whichever_has_less_noise(pair):
    def against_declared(value):
        return noise(pair, value, "people") / noise(pair, value, "people", 1, bounds="declared")

    assert against_declared("avg(even)") < 1.1 and against_declared("avg(income)") < 0.05
    assert error(pair, "SELECT avg(even) FROM people") < 0.015
    assert error(pair, "SELECT avg(income) FROM people") < 0.04
    ((mean, total),) = pair[0].analyst().rows("SELECT avg(even), sum(even) FROM people")
    assert (mean, total / PEOPLE) == pytest.approx((500, 500), abs=20)


def test_people_heaped_at_a_bound_are_not_cut_off(pair):
    assert error(pair, "SELECT sum(capped) FROM people", 15) < 0.05  # a limit below them loses 11%


def test_the_gap_after_the_commonest_sum_does_not_pass_for_the_end(pair):
    ((truth,),) = pair[1].execute("SELECT sum(stays) FROM people").fetchall()
    found = answers(pair, "SELECT sum(stays) FROM people", 15)
    assert sum(abs(answer.rows[0][0] - truth) <= answer.margins[0][0] for answer in found) >= 6


def test_the_parts_of_a_ratio_share_a_clip(pair):
    share = "count(*) FILTER (WHERE flag = 1) * 1.0 / nullif(count(*), 0)"
    analyst = pair[0].analyst()
    assert "scaling people down as count(*) does" in analyst.explain(
        f"SELECT {share}, margin({share}) FROM orders"
    )
    assert "scaling people down" not in analyst.explain(
        f"SELECT {share}, count(*) FILTER (WHERE flag = 1) FROM orders"
    )
    assert "scaling people down" not in analyst.explain(f"SELECT {share} FROM orders", bounds="declared")


def test_a_share_is_not_overstated_where_only_its_divisor_would_be_cut(tmp_path):
    rows = "SELECT i // 50 AS id, (i % 50 = 0)::int AS flag FROM range(100000) r(i)"
    duckdb.connect().execute(f"COPY ({rows}) TO '{tmp_path}/t.parquet'")
    table = '[tables.t]\nfile = "t.parquet"\nunit = "id"\nmax_rows = 5\ncolumns.flag = { min = 0, max = 1 }'
    with serving(write_policy(tmp_path, table, budget=HUGE)) as gateway:
        sql = "SELECT count(*) FILTER (WHERE flag = 1) / count(*)::float8 FROM t"
        assert gateway.exact().value(sql, bounds="best") == pytest.approx(0.02, abs=1e-3)


def test_a_later_statement_uses_a_vote_again(pair):
    def votes_due(analyst, sql):
        lines = analyst.explain(sql).splitlines()
        return sum("a limit on" in line and "costs" in after for line, after in pairwise(lines))

    analyst = pair[0].analyst()
    analyst.ask("SELECT sum(income), count(*) FROM people")
    assert votes_due(analyst, "SELECT sum(income) FROM people") == 0
    assert votes_due(analyst, "SELECT region, sum(income) FROM people GROUP BY 1") == 0
    assert votes_due(analyst, "/*+ epsilon(1) */ SELECT sum(income) FROM people") == 1
    assert len(analyst.rows("SELECT region, sum(income) FROM people GROUP BY 1")) == 10
    analyst.ask("SELECT sum(amount) FROM orders")
    assert votes_due(analyst, "SELECT day, sum(amount) FROM orders GROUP BY 1") == 1  # sizes differ by day


def test_a_promised_margin_takes_the_declared_limits(pair):
    result = pair[0].analyst(100).ask("SELECT count(*) FROM orders", margin=5000)
    assert result.margins == [(5000,)]
