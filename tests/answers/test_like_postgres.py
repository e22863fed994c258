"""With negligible noise, answers are those of a real PostgreSQL."""

import os
import random
import re
from pathlib import Path

import psycopg
import pytest

from gateway.errors import GatewayError
from tests.support import generated, shapes
from tests.support.compare import assert_same, close, margins_of, plain, unmatched
from tests.support.gateway import CLINIC, copied, serving
from tests.support.moments import ZONES
from tests.support.postgres import load_csv_tables

QUERIES = int(os.environ.get("GENERATED_QUERIES", 80))
CHARTS = re.findall(
    r"-- name: (\w+) \| tool: \w+ \| expect: (\w+)\n(.*?;)",
    (Path(__file__).parents[1] / "data/chart_queries.sql").read_text(),
    re.DOTALL,
)
FEW_PEOPLE = 40  # rows: a NULL or private group this small may be one person's, and hidden


@pytest.fixture(scope="module")
def pair(tmp_path_factory, postgres):
    tables = generated.tame_tables(2)
    config = generated.write_files(tmp_path_factory.mktemp("tame"), tables)
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection, serving(config) as gateway:
        generated.load_into_postgres(connection, tables)
        yield gateway.exact(2 * QUERIES + 100), connection


def test_generated_queries(pair):
    draw = random.Random(3)
    assert rows_compared(*pair, (generated.query(draw, wild=False) for _ in range(QUERIES))) > QUERIES


@pytest.mark.integration
@pytest.mark.parametrize("name", shapes.NAMES)
def test_generated_shapes(pair, monkeypatch, name):
    draw, (analyst, connection) = random.Random(name), pair
    monkeypatch.setattr(analyst, "zone", ZONES[shapes.NAMES.index(name) % len(ZONES)])
    with connection.transaction():
        connection.execute("SELECT set_config('timezone', %s, true)", [analyst.zone])
        assert rows_compared(*pair, (shapes.query(draw, name, wild=False) for _ in range(QUERIES // 20 + 1)))


def rows_compared(analyst, connection, queries):
    compared = 0
    for sql, keys in queries:
        expected = {tuple(map(plain, row[:keys])): row for row in connection.execute(sql)}
        result = analyst.ask(sql)
        for row, margins in zip(result.rows, margins_of(result), strict=True):
            other = expected.pop(tuple(map(plain, row[:keys])), None)
            if other is None:
                assert row[keys] == 0, sql  # an empty public group
                continue
            compared += 1
            for column, ours, theirs, margin in zip(result.columns, row, other, margins, strict=True):
                if theirs is None and ours is not None:
                    theirs = {"sum": 0.0, "bool_or": False}.get(column.name)
                assert close(ours, theirs, margin), sql
        thresholded = any("not public" in notice.message for notice in result.notices)
        assert all(
            row[keys] <= FEW_PEOPLE and (thresholded or None in key) for key, row in expected.items()
        ), sql
    return compared


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT region, town, count(*), sum(age), grouping(region, town) FROM people GROUP BY ROLLUP (1, 2)",
        "SELECT region, age > 40, count(*), avg(score) FROM people GROUP BY CUBE (1, 2)",
        "SELECT clinic, count(DISTINCT pid) FROM visits GROUP BY GROUPING SETS (clinic, ())",
        "SELECT region, age / 50, count(*) FROM people WHERE region IN "
        "('east', 'north') GROUP BY ROLLUP (1, 2)",
        "SELECT n, count(*) FROM (SELECT pid, count(*) n FROM visits GROUP BY 1) t GROUP BY 1",
        "SELECT count(*) FROM people WHERE age > (SELECT avg(age) FROM people)",
        "SELECT count(*) FROM people p WHERE age > (SELECT avg(age) FROM people q WHERE q.region = p.region)",
        "SELECT city, (SELECT count(*) FROM visits WHERE clinic = id AND cost > 50) FROM clinics",
        "SELECT id FROM clinics WHERE 1400 * fee < (SELECT coalesce(sum(cost), "
        "0) FROM visits WHERE clinic = id)",
        "SELECT clinic, sum(cost) FROM visits WHERE clinic IN "
        "(SELECT clinic FROM visits GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 2) GROUP BY 1",
        "SELECT region, rank() OVER (ORDER BY sum(age)), 100.0 * count(*) / sum(count(*)) OVER () "
        "FROM people GROUP BY 1 HAVING count(*) > 5 ORDER BY 2 LIMIT 2",
        "SELECT corr(score, age), covar_samp(score, age), regr_slope(score, "
        "age), regr_intercept(score, age), "
        "regr_count(score, age), regr_avgx(score, age), regr_avgy(score, "
        "age), regr_r2(score, age) FROM people",
        "SELECT regr_sxx(cost, wait), regr_syy(cost, wait), regr_sxy(cost, wait), stddev(wait) FROM visits",
        "SELECT clinic, min(cost), max(day), percentile_disc(0.5) WITHIN GROUP (ORDER BY wait), "
        "percentile_cont(0.25) WITHIN GROUP (ORDER BY wait DESC) FROM visits GROUP BY 1",
        "SELECT bool_and(age >= 0), bool_and(smokes), bool_or(smokes), bool_or(age > 90) FROM people",
        "SELECT avg(score), var_samp(score), count(*), percentile_cont(0.5) WITHIN GROUP (ORDER BY age) "
        "FROM people WHERE town = 'nowhere'",
        "SELECT count(*), sum(age), max(age) FROM people WHERE 1 = 0",
        "SELECT kind, count(DISTINCT vid), count(DISTINCT amount) FROM charges GROUP BY 1",
        "SELECT count(*) FROM (SELECT pid FROM people INTERSECT SELECT pid FROM visits WHERE cost > 90) t",
        "SELECT avg(cost) FROM (SELECT DISTINCT ON (pid) pid, cost FROM visits ORDER BY pid, day, vid) t",
        "WITH a AS (SELECT clinic, count(*) n FROM visits GROUP BY 1) SELECT "
        "city, n FROM a JOIN clinics ON id = clinic",
        "SELECT count(*), count(c.vid) FROM visits v LEFT JOIN charges c ON c.vid = v.vid AND c.amount > 30",
        "SELECT count(*) FROM visits v LEFT JOIN clinics k ON v.vid = 5 AND k.id = 1",
        "SELECT count(*) FROM people p FULL JOIN people q ON p.pid = q.pid AND p.age > 50",
        "SELECT count(*) FROM (SELECT pid, stddev(cost + 1e10) s FROM visits "
        "GROUP BY 1) t WHERE s BETWEEN 20 AND 30",
        "SELECT width_bucket(age, 0, 91, 3), count(*) FROM people GROUP BY 1",
        "SELECT city, sum(fee), count(DISTINCT id) FROM clinics GROUP BY 1",
    ],
)
def test_written_queries(pair, sql):
    analyst, connection = pair
    assert_same(analyst.ask(sql), connection.execute(sql).fetchall())


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, postgres):
    config = copied(CLINIC, tmp_path_factory.mktemp("clinic"))
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection, serving(config) as gateway:
        load_csv_tables(connection, config, gateway.service.schema)
        yield gateway.exact(200), connection


def test_every_chart_query_is_found():
    assert len(CHARTS) == 70


@pytest.mark.parametrize(("name", "tag", "sql"), CHARTS, ids=[name for name, _, _ in CHARTS])
def test_chart_queries(clinic, name, tag, sql):
    analyst, connection = clinic
    before = analyst.spent
    if tag == "refuse":
        with pytest.raises(GatewayError) as refusal:
            analyst.ask(sql)
        assert refusal.value.sqlstate in ("42501", "0A000")
        assert analyst.spent == before
        return
    result, cursor = analyst.ask(sql), connection.execute(sql)
    expected = cursor.fetchall()
    assert [column.name for column in result.columns] == [column.name for column in cursor.description]
    if tag == "empty":
        assert (result.rows, analyst.spent) == ([], before)
    elif any("declared bound" in notice.message for notice in result.notices):
        for ours, theirs in zip(result.rows[0], expected[0], strict=True):
            assert plain(min(result.rows[0])) <= plain(theirs) <= plain(max(result.rows[0])), ours
    elif name != "tableau_clock":
        extra, missing = unmatched(result, expected)
        assert missing == []
        for row in () if "running_total" in name else extra:  # empty public groups
            margins = margins_of(result)[[tuple(one) for one in result.rows].index(row)]
            assert all(
                value is None or abs(value) <= 4 * (margin or 0) for value, margin in _noisy(row, margins)
            )


def _noisy(row, margins):
    return [(value, margin) for value, margin in zip(row, margins, strict=True) if margin is not None]
