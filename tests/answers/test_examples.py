"""With negligible noise, the examples give the plain engine's answers, NULLs included."""

import pytest

from tests.support.compare import assert_same


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT education, count(*), avg(hours_per_week) FROM census GROUP BY 1",
        "SELECT sex, race AS r, sum(capital_gain - capital_loss), stddev(age) FROM census GROUP BY sex, r",
        "SELECT count(*) FILTER (WHERE age BETWEEN 30 AND 39), var_pop(education_num) FROM census "
        "WHERE occupation LIKE '%-%' AND workclass NOT IN ('Private')",
        "SELECT native_country, count(*) FROM census GROUP BY 1 HAVING count(*) > 1",
        "SELECT income_band, median(age), max(hours_per_week) FROM (SELECT * FROM census) c GROUP BY 1",
    ],
)
def test_census(census, plain, sql):
    assert_same(census.analyst(10**8).ask(sql), plain.execute(sql).fetchall())


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT year, count(*), count(ghindx), count(DISTINCT zper), avg(ghindx) FROM health GROUP BY 1",
        "SELECT ghindx > 70, count(*), sum(meddol), sum(inpdol) FROM health GROUP BY 1",
        "SELECT coins, avg(CASE WHEN mdvis > 0 THEN outpdol / mdvis END) FROM health GROUP BY 1",
        "SELECT n, count(*) FROM (SELECT zper, count(*) AS n FROM health GROUP BY 1) t GROUP BY 1",
    ],
)
def test_health(health, plain, sql):
    assert_same(health.analyst(10**8).ask(sql), plain.execute(sql).fetchall())
