"""What statements cost, and what is denied or refused."""

from fractions import Fraction

import pytest

from gateway.errors import Denied, GatewayError, Refused
from tests.support.gateway import CLINIC, Analyst, copied, serving

MIXED = [
    "SELECT count(*) FROM people WHERE income > {}",
    "SELECT sex, avg(hours), stddev(age) FROM people WHERE income > {} GROUP BY 1",
    "SELECT visit_id % 7, count(*) FROM visits WHERE cost > {} GROUP BY 1",
    "SELECT median(cost), sum(visit_id) FROM visits WHERE cost > {}",
    "SELECT count(*) FROM people WHERE age > (SELECT avg(age) FROM people WHERE income > {})",
    "SELECT mode() WITHIN GROUP (ORDER BY clinic) FROM visits WHERE cost > {}",
    "SELECT cost, count(*) FROM visits WHERE cost > {} GROUP BY 1",
]


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    with serving(copied(CLINIC, tmp_path_factory.mktemp("clinic"))) as gateway:
        yield gateway


@pytest.mark.parametrize("rule", ["gaussian", "zcdp", "advanced", "basic"])
def test_a_budget_of_n_queries_admits_exactly_n_also_after_a_restart(tmp_path, rule):
    config = copied(CLINIC, tmp_path, rule)
    with serving(config) as gateway:
        analyst = gateway.analyst(3, queries=len(MIXED))
        answers = [analyst.ask(sql.format(number)) for number, sql in enumerate(MIXED)]
        assert [notice.warning for notice in answers[-1].notices][-1]
        with pytest.raises(Denied, match="is left"):
            analyst.ask(MIXED[0].format(99))
    with serving(config) as gateway:
        analyst = Analyst(gateway.service, analyst.name)
        with pytest.raises(Denied):
            analyst.ask(MIXED[0].format(99))
        for number, (sql, first) in enumerate(zip(MIXED, answers, strict=True)):
            again = analyst.ask(sql.format(number))
            assert (again.rows, again.replayed, first.replayed) == (first.rows, True, False)


def test_554_counts_of_noise_100_fit_in_epsilon_1(clinic):
    analyst = clinic.analyst(1)
    # A margin of 196 stands for a deviation of 196.5 / 1.96 = 100.26, so the confidence makes it 100.
    analyst.ask("SELECT count(*) FROM people", margin=195, confidence=0.949418)
    assert "deviation 100;" in analyst.explain("SELECT count(*) FROM people", margin=195, confidence=0.949418)
    assert 1 // analyst.spent == 554


def test_prices(clinic):
    analyst = clinic.analyst(50)
    assert analyst.value("SELECT /*+ margin(50) */ margin(count(*)) FROM visits") == 50
    assert analyst.value("SELECT margin(sum(cost)) FROM visits", margin=5000) == pytest.approx(5000, rel=1e-3)
    analyst = clinic.analyst(1)
    analyst.ask("SELECT count(*), sum(age) FROM people", epsilon=1)
    assert analyst.spent == pytest.approx(1)
    assert analyst.rows("SELECT queries_left FROM gateway.budget") == [(0,)]


def test_laplace_under_basic_spends_the_full_epsilon(tmp_path):
    with serving(copied(CLINIC, tmp_path, "basic")) as gateway:
        analyst = gateway.analyst(1, delta="0", queries=1)
        assert "Laplace noise of standard deviation 1.41;" in analyst.explain("SELECT count(*) FROM people")
        with pytest.raises(Refused, match="cannot charge Gaussian"):
            analyst.ask("SELECT count(*) FROM people", mechanism="gaussian")
        with pytest.raises(Refused, match="keys are not public, and this budget has no δ"):
            analyst.ask("SELECT income, count(*) FROM people GROUP BY 1")
        analyst.ask("SELECT count(*) FROM people")
        assert analyst.spent == Fraction(1)


@pytest.mark.parametrize(
    ("sql", "sensitivity"),
    [
        ("sum(age) FROM people", "100"),
        ("sum(age) FROM people WHERE age < 30", "29"),
        ("sum(CASE WHEN age > 60 THEN 0 ELSE 2 * age - 200 END) FROM people", "200"),
        ("sum(cost) FROM visits", "10,000"),
        ("count(*) FROM visits v JOIN people p USING (person_id)", "20"),
        ("count(*) FROM (SELECT person_id FROM visits UNION ALL SELECT person_id FROM people) t", "21"),
        ("count(DISTINCT person_id) FROM visits", "1"),
        ("count(*) FROM people p FULL JOIN people q ON p.person_id = q.person_id AND p.age > 9", "2"),
    ],
)
def test_explain_shows_the_sensitivity_for_free(clinic, sql, sensitivity):
    analyst = clinic.analyst()
    assert f"by {sensitivity} (L2 sensitivity)" in analyst.explain(f"SELECT {sql}")
    assert analyst.spent == 0


@pytest.mark.parametrize(
    ("sql", "sqlstate", "words"),
    [
        ("SELEC 1", "42601", "syntax error"),
        ("SELECT agee FROM people", "42703", '"age"'),
        ("SELECT count(*) FROM peple", "42P01", '"people"'),
        ("SELECT nonsense(age) FROM people", "42883", "nonsense"),
        ("SELECT * FROM people", "42501", "GROUP BY 1"),
        ("DELETE FROM people", "42501", "SELECT"),
        ("SELECT max(person_id) FROM people", "42501", "identifies people"),
        ("SELECT age, count(*) FROM people", "42803", "GROUP BY"),
        ("SELECT count(*) FROM people a JOIN people b ON a.age = b.age", "0A000", "their person_id"),
        ("SELECT avg(age) FROM (SELECT age FROM people ORDER BY income LIMIT 5) t", "0A000", "LIMIT"),
        ("SELECT sum(r) FROM (SELECT rank() OVER (ORDER BY age) r FROM people) t", "0A000", "PARTITION BY"),
        ("SELECT count(*) FROM people WHERE age IN (SELECT cost FROM visits)", "0A000", "outer"),
        (
            "SELECT count(*) FROM generate_series(1, 3) n LEFT JOIN people ON age = n WHERE age IS NULL",
            "0A000",
            "inner",
        ),
        ("SELECT sum(DISTINCT age) FROM people", "0A000", "DISTINCT"),
        ("SELECT count(*) FROM people WHERE region LIKE 'a\\'", "22025", "escape"),
        ("SELECT count(*) FROM people WHERE CASE WHEN age = 3 THEN 1 / 0 END = 1", "22012", "zero"),
        ("SELECT count(*) FROM people GROUP BY age * interval '1 day'", "0A000", "interval"),
        ("SELECT /*+ margin(5) */ sum(visit_id) FROM visits", "0A000", "epsilon"),
        ("SELECT /*+ epsilon(1e-9) mechanism(laplace) */ sum(cost) FROM visits", "0A000", "Pay more"),
        ("SELECT /*+ speed(1) */ 1", "42704", "hints are"),
        ("SELECT percentile_cont(2) WITHIN GROUP (ORDER BY age) FROM people", "22003", "between"),
        ("SELECT count(*) FROM people, generate_series(1, 99999999)", "54000", "at most"),
        ("SELECT /*+ strict(on) */ max(age) FROM people", "0A000", "declared bound"),
        ("SELECT /*+ strict(on) */ income, count(*) FROM people GROUP BY 1", "0A000", "few people"),
        ("SELECT /*+ strict(on) */ * FROM people LIMIT 1", "0A000", "LIMIT 0"),
    ],
)
def test_refusals_teach_and_are_free(clinic, sql, sqlstate, words):
    analyst = clinic.analyst()
    with pytest.raises(GatewayError) as refusal:
        analyst.ask(sql)
    assert refusal.value.sqlstate == sqlstate
    assert words in f"{refusal.value.message} {refusal.value.hint}"
    assert analyst.spent == 0
    assert analyst.rows("SELECT outcome FROM gateway.history") == [("refused",)]


def test_a_table_that_is_not_granted_does_not_exist(clinic):
    with pytest.raises(Refused, match='"visits" does not exist'):
        clinic.analyst(tables=["people"]).ask("SELECT count(*) FROM visits")


def test_a_result_emptied_by_the_threshold_says_so(clinic):
    result = clinic.analyst().ask("SELECT income, count(*) FROM people GROUP BY 1")
    assert result.rows == []
    assert result.notices[0].warning
    assert "No group passed" in result.notices[0].message
    assert "declare" in result.notices[0].hint


def test_too_few_people_to_find_a_limit_gives_null_and_says_so(clinic):
    result = clinic.analyst().ask("SELECT sum(visit_id) FROM visits WHERE visit_id < 20")
    assert result.rows == [(None,)]
    assert "too few" in result.notices[0].message


def test_a_domain_too_large_to_list_is_thresholded(clinic):
    sql = "SELECT date_trunc('second', visited_at), cost::int, count(*) FROM visits GROUP BY 1, 2"
    assert "that enough people have" in clinic.analyst().explain(sql)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("count(*) FROM people WHERE region IN ('north', 'South')", "Perhaps you meant 'south'"),
        ("avg(age) FROM people WHERE age > 200", "outside its declared bounds"),
        ("count(*) AS visits FROM visits", "counts for at most 20 rows in visits"),
        ("/*+ bounds(auto) */ sum(cost) FROM visits WHERE visit_id < 20", "the policy's limit is used"),
    ],
)
def test_advice(clinic, sql, words):
    assert words in " ".join(f"{n.message} {n.hint}" for n in clinic.analyst().ask(f"SELECT {sql}").notices)
