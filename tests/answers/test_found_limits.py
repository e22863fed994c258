"""Limits that are found privately, and counts that release their own keys."""

import re

import duckdb
import numpy as np
import pytest
from scipy import stats

from gateway.barrier import selection
from tests.support.gateway import HUGE, serving
from tests.support.policies import write_policy

KEYS = 800
TABLE = '[tables.t]\nfile = "t.parquet"\nunit = "id"\ncolumns = { k = {}, skewed = {}, tail = {} }\n'


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """20,000 people with a row in each of 16 keys. A tenth of them have 16 `skewed` keys, the others one."""
    folder = tmp_path_factory.mktemp("found")
    with duckdb.connect() as engine:
        engine.execute(
            f"""CREATE TABLE t AS SELECT i // 16 AS id, 'k' || i % {KEYS} AS k,
            CASE WHEN id % 10 = 0 OR i % 16 = 0 THEN 's' || hash(i) % 40 END AS skewed,
            (20000 / (id + 1e0)) ** 1.5 AS tail FROM range(320000) r(i); COPY t TO '{folder}/t.parquet'"""
        )
        with serving(write_policy(folder, TABLE, budget=HUGE)) as gateway:
            yield gateway, engine


def standardised(pair, sql, **settings):
    """The errors over their margins' deviations, those deviations, and all that the answer said."""
    analyst = pair[0].analyst(1, queries=1)
    result, exact = analyst.ask(sql, **settings), dict(pair[1].execute(sql).fetchall())
    assert [key for key, _ in result.rows] == sorted(exact)
    deviation = analyst.rows(sql.replace("count(*)", "noise_margin(count(*))"), **settings)[0][1] / 1.96
    errors = np.array([count - exact[key] for key, count in result.rows]) / deviation
    return errors, deviation, " ".join(notice.message for notice in result.notices)


def test_counts_of_people_alike_get_nearly_the_whole_price(pair):
    errors, deviation, said = standardised(pair, "SELECT k, count(*) FROM t GROUP BY 1")
    assert "its noisy count reaches" in said and "may not cover" not in said
    # Each person has the norm 4, and μ is 1 / 4.22. Noise in the next bin can raise the limit by one, or 19%.
    assert 4 * 4.22 < deviation < 4 * 4.22 * 1.15 * 1.19
    assert abs(errors.mean()) < 6 / KEYS**0.5 and 0.83 < errors.std() < 1.17


@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
def test_a_limit_on_people_is_told_as_a_number_of_groups(pair, mechanism):
    result = (
        pair[0]
        .analyst(1, queries=1)
        .ask("SELECT k, count(DISTINCT id) FROM t GROUP BY 1", mechanism=mechanism)
    )
    groups = re.search(r"counts in full for up to (\d+) groups", str(result.notices))[1]
    assert 16 <= int(groups) <= 32  # everybody is in 16, and noise can raise the limit by a bin or two


def test_people_of_unlike_sizes_vote_as_people(pair):
    errors, _, said = standardised(pair, "SELECT skewed, count(*) FROM t WHERE skewed > '' GROUP BY 1")
    assert "people, or more if" in said
    assert stats.chi2.sf((errors**2).sum(), len(errors)) > 1e-9
    assert stats.chi2.cdf((errors**2).sum(), len(errors)) > 1e-9


def test_a_tail_that_goes_on_past_the_limit_is_warned_of(pair):
    analyst = pair[0].analyst(1, queries=30)
    answers = (analyst.ask(f"SELECT sum(tail) FROM t WHERE id % 2 = 0 AND id > -{n}") for n in range(1, 25))
    # It depends on the noise, and shows about nineteen times in twenty.
    assert any("too low: some people" in notice.message for answer in answers for notice in answer.notices)


def test_too_many_keys_raise_the_threshold(pair, monkeypatch):
    monkeypatch.setattr(selection, "MAX_CELLS", 100)
    assert len(pair[0].analyst(2, queries=1).rows("SELECT k, count(*) FROM t GROUP BY 1")) == 100


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    """9,000 people who are declared to have one row, and have two, in two of three keys."""
    folder = tmp_path_factory.mktemp("twice")
    duckdb.connect().execute(
        "COPY (SELECT i // 2 AS id, chr((97 + i % 3)::int) AS k, 75.0 AS x FROM range(18000) r(i)) "
        f"TO '{folder}/t.parquet'"
    )
    table = TABLE.replace("skewed = {}, tail = {}", "x = { min = 0, max = 100 }") + "max_rows = 1\n"
    with serving(write_policy(folder, table, budget=HUGE)) as gateway:
        yield gateway.analyst(1000)


def test_an_average_is_not_divided_by_votes(twice):
    rows = twice.rows("SELECT k, avg(x) FROM t WHERE x > 0 GROUP BY 1")
    assert [mean for _, mean in rows] == pytest.approx([75] * 3, abs=0.2)


def test_people_past_max_rows_vote_for_their_last_keys_too(twice):
    result = twice.ask("SELECT k, count(*) FROM t GROUP BY 1")
    assert [count for _, count in result.rows] == pytest.approx([6000 / 2**0.5] * 3, abs=10)
    assert "may be too high" in result.notices[0].message


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """With `max_rows = 2`: 5,000 people with one row, and 5,000 with a row in each of ten keys."""
    folder = tmp_path_factory.mktemp("past")
    duckdb.connect().execute(
        "COPY (SELECT i // 10 AS id, 'k' || i % 10 AS k FROM range(50000) r(i) "
        f"UNION ALL SELECT -1 - i, NULL FROM range(5000) r(i)) TO '{folder}/t.parquet'"
    )
    table = TABLE.replace(", skewed = {}, tail = {}", "") + "max_rows = 2\n"
    with serving(write_policy(folder, table, budget=HUGE)) as gateway:
        yield gateway


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_people_far_past_the_declared_limit_count_as_being_at_it(past, mechanism):
    def rows(sql):
        return past.analyst(4, queries=1).rows(sql, bounds="auto", mechanism=mechanism)

    assert rows("SELECT count(*) FROM t") == [(pytest.approx(15_000, abs=300),)]
    assert len(rows("SELECT k, count(*) FROM t WHERE k > '' GROUP BY 1")) == 10
