"""min_sum and max_sum, against the least and the greatest of plain sums."""

import re

import numpy as np
import pytest

from gateway.errors import GatewayError
from tests.support.gateway import HUGE, serving
from tests.support.policies import write_policy

SERIES = "health, generate_series(1, 6) AS s(t)"


def told(result):
    return " ".join(notice.message for notice in result.notices)


@pytest.mark.parametrize(
    ("end", "candidate", "loss", "source", "key"),
    [
        ("min", "t", "abs(num - t)", SERIES, "year"),
        ("max", "t", "xage - 10 * t", SERIES, "female"),
        ("min", "t / 3", "t", SERIES, "female"),  # a candidate has several rows for each of a person's
        ("max", "t", "1", SERIES, "t % 2"),  # a person has all their rows in both groups
        ("max", "t", "1", f"{SERIES} WHERE t = year AND t < 6", "year"),
        ("max", "coins", "1", "health", "site"),
    ],
)
def test_it_is_the_best_of_the_plain_sums(health, plain, end, candidate, loss, source, key):
    sums = f"SELECT {key} k, sum({loss}) total FROM {source} GROUP BY 1, {candidate.replace('/', '//')}"
    exact = plain.execute(f"SELECT k, {end}(total) FROM ({sums}) GROUP BY 1 ORDER BY 1").fetchall()
    sql = f"SELECT {key}, {end}_sum({candidate}, {loss}) FROM {source} GROUP BY 1 ORDER BY 1"
    assert health.analyst(10**7, queries=1).rows(sql, bounds="declared") == [
        pytest.approx(row, rel=2e-4, abs=1) for row in exact
    ]


@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
@pytest.mark.parametrize("loss", ["least(abs(num - {}), 9)", "greatest(least(num - {}, 3), -3)"])
def test_its_noise_is_that_of_one_sum_for_any_number_of_candidates(health, mechanism, loss):
    def noise(aggregate, source):
        sql = f"SELECT year, {aggregate} FROM {source} GROUP BY 1"
        text = health.analyst().explain(sql, mechanism=mechanism, bounds="declared")
        return re.search(r"change it by .* noise of standard deviation \S+", text)[0]

    best = {
        noise(f"min_sum(t, {loss.format('t')})", f"health, generate_series(1, {n}) t") for n in (9, 10_000)
    }
    assert best == {noise(f"sum({loss.format(4)})", "health")}


@pytest.mark.integration
def test_the_margin_is_that_of_the_noise_that_is_drawn(census):
    sql = (
        "SELECT g, max_sum(t, t - 20.5) FROM census, generate_series(20, 21) t, "
        "generate_series(1, 2000) g WHERE age < 0 GROUP BY 1"
    )
    result = census.analyst().ask(sql)
    values, margin = np.array([row[1] for row in result.rows]), result.margins[0][1]
    assert len(values) == 2000 and values.std() == pytest.approx(margin / 1.96, rel=0.1)


@pytest.mark.integration
@pytest.mark.parametrize("column", ["meddol", "inpdol"])  # the second has no declared bounds
def test_its_limit_is_found_as_a_sums_is(health, plain, column):
    """It is that of a person's largest sum, and not of all their candidates' sums together."""
    loss, source = f"abs({column} - t)", "health, generate_series(0, 40) AS s(t)"
    analyst = health.analyst(10**6, queries=1)
    result = analyst.ask(f"SELECT min_sum(t, {loss}), noise_margin(min_sum(t, {loss})) FROM {source}")
    one_sum = health.analyst(10**6, queries=1).value(
        f"SELECT noise_margin(sum(abs({column} - 20))) FROM health"
    )
    ((exact,),) = plain.execute(
        f"SELECT min(s) FROM (SELECT sum({loss}) s FROM {source} GROUP BY t)"
    ).fetchall()
    assert "counts in full for up to" in told(result) and result.rows[0][1] == pytest.approx(one_sum, rel=0.5)
    assert result.rows[0][0] == pytest.approx(exact, rel=0.01)


@pytest.mark.integration
def test_without_enough_people_to_find_a_limit_it_is_null(health):
    best = "max_sum(t, inpdol * t)"
    sql = f"SELECT {best}, population_margin({best}) FROM {SERIES} WHERE xage > {{}}"
    analyst = health.analyst()
    assert (None, None) in [
        analyst.rows(sql.format(age))[0] for age in (99, 100)
    ]  # noise may pass for people


@pytest.mark.integration
def test_a_candidate_without_rows_is_pointed_out(health):
    analyst, best = health.analyst(100), "min_sum(t, abs(num - t))"
    notices = ""
    for sql in (f"{best} FILTER (WHERE t > 2) FROM {SERIES}", f"{best} FROM {SERIES} GROUP BY t > 2"):
        result = analyst.ask(f"SELECT {sql}")
        assert 0 <= result.rows[0][0] < 3 * result.margins[0][0]
        notices += told(result)
    assert "cannot be told apart from 0" in notices
    result = analyst.ask(f"SELECT {best} FROM {SERIES} WHERE t % 2 = 0")
    assert result.rows[0][0] > 20_000 and "cannot be told" not in told(result)


def test_it_is_stored_and_takes_a_margin_and_arithmetic(health):
    analyst, best = health.analyst(100), "min_sum(t, abs(num - t))"
    result = analyst.ask(f"SELECT {best} FROM {SERIES}", margin=300)
    assert result.margins[0][0] == pytest.approx(300, rel=0.01)
    spent = analyst.spent
    halved = analyst.rows(f"SELECT {best} / 2, margin({best} / 2) FROM {SERIES}", margin=300)
    assert halved == [pytest.approx((result.rows[0][0] / 2, 150), rel=0.01)] and analyst.spent == spent
    assert analyst.value(f"SELECT max_sum(t, abs(num - t)) FROM {SERIES}") > 1.5 * result.rows[0][0]


@pytest.mark.integration
def test_the_population_margin_covers_the_luck_of_the_best_of_many_useless_rules(tmp_path):
    """Each rule is a coin, and errs on half of the population. The best of them does better in the sample."""
    people, coins = 4000, 40
    tosses = np.random.default_rng(0).integers(2**coins, size=people)
    table = '[tables.t]\nfile = "t.csv"\none_row_per_unit = true\ncolumns.tosses = { type = "integer" }\n'
    config = write_policy(tmp_path, table, budget=HUGE, t="\n".join(["tosses", *map(str, tosses)]))
    best = "min_sum(c, (floor(tosses / power(2, c))::bigint % 2 = 1)::int)"
    sql = (
        f"SELECT {best}, margin({best}), population_margin({best}) FROM t, generate_series(0, {coins - 1}) c"
    )
    with serving(config) as gateway:
        analyst = gateway.analyst(100, queries=10)
        ((least, noise, population),) = analyst.rows(sql)
        assert 10 * noise < people / 2 - least < population < people / 12

        analyst.ask("SELECT tosses, count(*) FROM t GROUP BY 1")
        result = analyst.ask(sql.replace("min_sum", "max_sum"))
        assert result.rows[0][2] is None and "has paid for private GROUP BY keys" in told(result)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("min_sum(t, num) FROM health, generate_series(5, 1) t", "no candidates"),
        ("max_sum(t, num) FROM health, generate_series(1, 20000) t", "at most 10,000"),
        ("min_sum(t, num) FROM health, generate_series(1, 10000) t GROUP BY mdvis", "at most 100 groups"),
        ("min_sum(inpdol, num) FROM health", "public list"),
        ("min_sum(zper, num) FROM health", "identifies people"),
        ("min_sum(num) FROM health", "does not exist"),
        ("min_sum(year, 'a'::text) FROM health", "does not exist"),
        ("min_sum(DISTINCT year, num) FROM health", "DISTINCT"),
    ],
)
def test_bad_arguments_are_refused_before_the_charge(health, sql, words):
    analyst = health.analyst()
    with pytest.raises(GatewayError, match=words):
        analyst.ask(f"SELECT {sql}")
    assert analyst.spent == 0
