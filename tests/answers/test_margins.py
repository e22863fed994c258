"""At a real ε, the margins of derived values hold the truth at their stated rate, and no more often."""

import random
from collections import Counter

import duckdb
import numpy as np
import pytest
from scipy import stats

from tests.support.gateway import HUGE, serving
from tests.support.policies import write_policy

TABLES = """
[tables.t]
file = "t.parquet"
one_row_per_unit = true
columns.g = { min = 0, max = 1999 }
columns.side = { values = ["a", "b"] }
columns.x = { min = 0.0, max = 10.0, not_null = true }

[tables.v]
file = "v.parquet"
unit = "id"
max_rows = 3
columns = { g = { min = 0, max = 1999 }, side = { values = ["a", "b"] }, x = { min = 0.0, max = 10.0 } }

[tables.skewed]
file = "skewed.parquet"
unit = "id"
entity = "other"
columns = { even = {}, zipf = {} }
"""
CELLS = "SELECT g, count(*) n, count(*) FILTER (WHERE x > 5) high, sum(x) s, avg(x) a FROM t GROUP BY 1"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("margins"), np.random.default_rng(1)
    rows = "i % 2000 AS g, chr(97 + (hash(i) % 2)::int) AS side, hash(-i) % 1000 / 100 AS x"
    people = {"even": draw.uniform(0, 80, 20_000), "zipf": np.minimum(draw.zipf(2, 20_000), 1000) * 1.0}  # noqa: F841
    with duckdb.connect() as engine:
        engine.execute(f"CREATE TABLE t AS SELECT {rows} FROM range(200000) r(i)")
        engine.execute(f"CREATE TABLE v AS SELECT i // 3 AS id, {rows} FROM range(200000) r(i)")
        engine.execute("CREATE TABLE skewed AS SELECT row_number() OVER () AS id, * FROM people")
        for table in ("t", "v", "skewed"):
            engine.execute(f"COPY {table} TO '{folder}/{table}.parquet'")
        with serving(write_policy(folder, TABLES, budget=HUGE)) as gateway:
            yield gateway, engine


def inside(result, truth):
    """For each noisy value, whether its margin holds the truth. The first column is the key."""
    exact = {key: values for key, *values in truth}
    return [
        abs(float(value) - float(true)) <= margin + 1e-9
        for (key, *values), (_, *margins) in zip(result.rows, result.margins, strict=True)
        for value, margin, true in zip(values, margins, exact.get(key, ()), strict=False)
        if None not in (value, true)
    ]


def assert_rate(hits, least=0.95, most=1.0):
    assert stats.binom.cdf(sum(hits), len(hits), least) > 1e-9
    assert stats.binom.sf(sum(hits) - 1, len(hits), most) > 1e-9


@pytest.mark.parametrize(
    "outer",
    [
        "g, high * 1e0 / n FROM c",
        "g, s / nullif(n, 0) FROM c",
        "g, n - high FROM c",
        "g, n + n FROM c",
        "g, a * n FROM c",  # its factors share a draw
        "g, s - 5 * n FROM c",
        "g, sqrt(s) FROM c",
        "g, CASE WHEN g % 2 = 0 THEN n ELSE 3 * high END FROM c",
        "g, n - lag(n) OVER (ORDER BY g) FROM c",
        "g, n / sum(n) OVER (PARTITION BY g - g % 2) FROM c",
        "g, sum(n) OVER (PARTITION BY g - g % 2 ORDER BY g) FROM c",
        "g % 1000, sum(n - high) FROM c GROUP BY 1",
        "g % 1000, avg(s) FROM c GROUP BY 1",
        "g, sum(n) FROM c, (VALUES (1), (2), (3)) r(copy) GROUP BY 1",
        "c.g, c.n + d.n FROM c JOIN c d ON d.g = c.g - c.g % 2",
    ],
)
def test_derived_values(pair, outer):
    sql = f"WITH c AS ({CELLS}) SELECT {outer}"
    hits = inside(pair[0].analyst(60).ask(sql), pair[1].execute(sql).fetchall())
    assert len(hits) >= 1000
    assert_rate(hits, 0.935, 0.975)


def test_margin_gives_what_the_front_ends_show(pair):
    value = "100 * high / sum(n) OVER (ORDER BY g)"
    result = (
        pair[0].analyst(400).ask(f"SELECT {value}, margin({value}), noise_margin({value}) FROM ({CELLS}) c")
    )
    assert [pytest.approx((margin, margin)) for margin, *_ in result.margins] == [
        row[1:] for row in result.rows
    ]


def test_a_sum_of_cells_near_zero_is_unbiased(pair):
    cells = "(SELECT g, count(*) n, sum(x) s FROM t WHERE x > 9.9 GROUP BY 1) c"
    for sql in (f"SELECT avg(n), avg(s) FROM {cells}", f"SELECT sum(n + 0), sum(2 * s) FROM {cells}"):
        result, (truth,) = pair[0].analyst().ask(sql), pair[1].execute(sql).fetchall()
        for value, margin, true in zip(result.rows[0], result.margins[0], truth, strict=True):
            assert abs(float(value) - true) < 3.1 * margin  # cut cells would be off by nine margins


@pytest.mark.parametrize("picking", ["ORDER BY 2 DESC LIMIT 10", "HAVING count(*) > 200"])
def test_rows_that_noise_picked(pair, picking):
    sql = "SELECT g, count(*) FROM t GROUP BY 1"
    truth = pair[1].execute(sql).fetchall()
    runs = [all(inside(pair[0].analyst(1 + n / 1000).ask(f"{sql} {picking}"), truth)) for n in range(25)]
    assert_rate(runs)
    for idle in ("ORDER BY 2 LIMIT 5000", "ORDER BY 1 LIMIT 5", "HAVING count(*) >= 0"):
        assert {margin for _, margin in pair[0].analyst().ask(f"{sql} {idle}").margins} == {83}


@pytest.mark.integration
def test_a_heavy_tail_is_allowed_for_or_warned_of_and_a_cliff_is_not(pair):
    def outcomes(column):
        sql = f"SELECT sum({column}), noise_margin(sum({column})) FROM skewed"
        ((truth,),) = pair[1].execute(f"SELECT sum({column}) FROM skewed").fetchall()
        for result in (pair[0].analyst(1 + n / 1000).ask(sql) for n in range(40)):
            (value, noise), (margin, _) = result.rows[0], result.margins[0]
            warned = any("too low: some people" in notice.message for notice in result.notices)
            yield abs(value - truth) <= margin, warned, margin / noise

    covered, warned, wider = zip(*outcomes("zipf"), strict=True)
    assert_rate([any(pair) for pair in zip(covered, warned, strict=True)])
    assert np.median(wider) > 1.6  # with a light tail it is 1
    covered, warned, wider = zip(*outcomes("even"), strict=True)
    assert_rate(covered)
    assert_rate([not one for one in warned])
    assert np.median(wider) < 1.5


@pytest.mark.integration
def test_generated_statements_in_any_order(pair):
    """Later statements reuse, top up and add up what earlier ones bought."""
    draw, hits, reused = random.Random(17), Counter(), 0
    parts = ["count(*)", "count(*) FILTER (WHERE x > 5)", "sum(x)", "avg(x)", "sum(x - 5)"]
    forms = [
        "{0}",
        "{0}",
        "{0} - {1}",
        "{0} + {1}",
        "{0} * 1e0 / nullif({1}, 0)",
        "sum({0}) OVER (PARTITION BY g - g % 2)",
    ]
    for _ in range(4):
        analyst = pair[0].analyst(4000)
        for _ in range(15):
            value = draw.choice(forms).format(*draw.sample(parts, 2))
            where = draw.choice(["true", "side = 'a'", "side = 'b'", "side IN ('a', 'b')"])
            key, by = draw.choice([("g", "g"), ("g", "g"), ("g::text || side", "g, side")])
            sql = (
                f"SELECT {key}, {value}, min(x), max(x) FROM {draw.choice('tv')} WHERE {where} GROUP BY {by}"
            )
            sql = sql if draw.random() < 0.1 else sql.replace(", min(x), max(x)", "")
            price = draw.choice([2, 5, 20])
            reused += "stored" in analyst.explain(sql, epsilon=price)
            result = analyst.ask(sql, epsilon=price)
            found = inside(result, pair[1].execute(sql).fetchall())
            assert np.mean(found) > 0.91, sql  # five deviations or more
            hits.update(found)
            for _, shown, *ends in result.rows:
                assert " - " in value.partition("OVER")[0] or shown is None or shown >= 0, sql
                assert None in ends or ends == sorted(ends), sql
    assert reused > 10 and 0.945 < hits[True] / hits.total() < 0.985
