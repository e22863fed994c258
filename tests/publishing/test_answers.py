"""What a publication answers, and when."""

import random

import pytest

from accountant import Terms
from gateway.errors import Refused
from tests.publishing.support import EXACT, notices, publish, with_sections
from tests.support import generated
from tests.support.gateway import serving


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Values are hostile, and nobody has more rows than the policy says."""
    tables = generated.hostile_tables(3, 0)
    tables["people"] = tables["people"][:60]
    tables["visits"] = [row for row in tables["visits"] if row[1] != generated.STRANGE]
    tables["people"] += [[100 + n, "mars", age, 1.0, "ash", True] for n, age in enumerate((-4, 91, 200))]
    with serving(with_sections(tmp_path_factory.mktemp("published"), tables)) as found:
        for table in ("people", "visits", "survey"):
            publish(found, table, EXACT * 10)
        yield found


def assert_like_paid(gateway, sql):
    """The published answer, unless it says that it leaves something out."""
    analyst = gateway.exact()
    free = analyst.ask(sql, mechanism="published")
    assert analyst.spent == 0
    if "middle of its bin" not in notices(free) and "tell apart" not in notices(free):
        for ours, theirs in zip(free.rows, analyst.rows(sql, mechanism="gaussian"), strict=True):
            for a, b in zip(ours, theirs, strict=True):
                assert a == b or float(a) == pytest.approx(float(b), rel=0.01, abs=0.3), sql
        return True
    return False


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT region, smokes, count(*), count(score) FROM people "
        "GROUP BY 1, 2 HAVING count(*) > 2 ORDER BY 1, 2",
        "SELECT sum(age), avg(age) FILTER (WHERE region <> 'east') FROM people",
        "SELECT count(*) FROM people WHERE score >= 25.5 OR smokes OR region IS NULL",
        "SELECT date_trunc('quarter', day), count(*) FROM visits WHERE wait < 10 GROUP BY 1 ORDER BY 1",
    ],
)
def test_it_gives_what_a_paid_statement_would(gateway, sql):
    assert assert_like_paid(gateway, sql)


@pytest.mark.integration
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT age, count(*) FROM people WHERE score < 10 GROUP BY 1 HAVING count(*) > 0 ORDER BY 1",
        "SELECT stddev(age), count(DISTINCT pid), bool_or(smokes) FROM people WHERE age BETWEEN 20 AND 70",
        "SELECT count(*) FROM people WHERE age > 90",
        "SELECT region, smokes, count(*) FROM people GROUP BY ROLLUP (1, 2) "
        "HAVING count(*) > 4 ORDER BY 3, 1, 2",
        "SELECT region, age > 40, score < 0, count(*) FROM people GROUP BY GROUPING SETS (1, 2, 3) "
        "HAVING count(*) > 7 ORDER BY 4, 1, 2, 3",
        "SELECT to_char(day, 'YYYY-MM'), count(*) FROM visits "
        "WHERE day BETWEEN '2024-02-01' AND '2024-04-30' GROUP BY 1 ORDER BY 1",
        "SELECT CASE WHEN cost < 25 THEN 'low' ELSE 'high' END, sum(clinic) FROM visits "
        "GROUP BY 1 ORDER BY 1",
        "SELECT (SELECT count(*) FROM survey WHERE sleep >= 8) - count(*) FROM people",
        "SELECT mood, count(*)::float / sum(count(*)) OVER () FROM survey WHERE mood BETWEEN 1 AND 5 "
        "GROUP BY 1 ORDER BY 1",
    ],
)
def test_further_statements(gateway, sql):
    assert assert_like_paid(gateway, sql)


@pytest.mark.integration
def test_generated_conditions_are_right_or_refused_or_owned_up_to(gateway):
    draw, exact = random.Random(5), 0
    operands = {
        "score": ["-10", "0", "0.5", "10", "25.5", "50", "'NaN'::float8"],
        "-score": ["0", "-10"],
        "floor(score / 10)": ["0", "1", "5"],
        "age": ["-1", "0", "40", "90", "91", "150"],
        "age / 10": ["0", "4", "9"],
        "age % 2": ["0"],
        "region": ["'north'", "'mars'", "'(other)'"],
        "coalesce(region, 'east')": ["'east'"],
    }

    def condition():
        operand = draw.choice(list(operands))
        tail = f"{draw.choice(['<', '<', '>=', '>=', '=', '<>', '>', '<='])} {draw.choice(operands[operand])}"
        return f"{draw.choice(['', 'NOT'])} ({operand} {'IS NULL' if draw.random() < 0.1 else tail})"

    for _ in range(150):
        test = f" {draw.choice(['AND', 'OR'])} ".join(condition() for _ in range(draw.randint(1, 2)))
        shape = draw.choice(["count(*) FROM people WHERE {}", "sum(({})::int) FROM people"])
        try:
            exact += assert_like_paid(gateway, f"SELECT {shape.format(test)}")
        except Refused as refusal:
            assert "cuts through" in refusal.message or "together" in refusal.message
    assert exact > 20


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT count(*) FROM people WHERE town = 'ash'", "lacks the column town"),
        ("SELECT avg(age) FROM people WHERE smokes GROUP BY region", "age, region, smokes together"),
        ("SELECT count(*) FROM people WHERE score > 10", "cuts through a published bin of score"),
        ("SELECT sum(CASE WHEN score > 3 THEN 1 ELSE 0 END) FROM people", "cuts through"),
        (
            "SELECT count(*) FROM visits GROUP BY date_trunc('week', day)",
            "cuts through a published bin of day",
        ),
        ("SELECT count(*) FROM people GROUP BY score", "not public"),
        ("SELECT count(*) FROM people JOIN visits USING (pid)", "a join"),
        ("SELECT median(age) FROM people", "quantiles"),
        ("SELECT count(DISTINCT pid) FROM visits", "distinct counts"),
        ("SELECT population_margin(count(*)) FROM people", "population"),
        ("SELECT count(*) FROM charges", "nothing is published"),
        ("/*+ strict(on) */ SELECT avg(score) FROM people", "middle of its bin"),
    ],
)
def test_what_is_not_covered_is_refused_for_free(gateway, sql, reason):
    analyst = gateway.analyst()
    with pytest.raises(Refused, match=reason):
        analyst.ask(sql, mechanism="published")
    assert analyst.spent == 0


@pytest.mark.parametrize(
    ("sql", "left_out"),
    [
        ("SELECT count(*) FROM visits", "at most 6 rows"),
        ("SELECT sum(score) FROM people", "middle of its bin"),
        ("SELECT count(*) FROM people WHERE region LIKE '%th'", "tell apart values of region"),
    ],
)
def test_an_answer_that_leaves_something_out_must_be_chosen(gateway, sql, left_out):
    analyst = gateway.analyst()
    assert left_out in notices(analyst.ask(sql, mechanism="published"))
    assert "publication" not in notices(analyst.ask(sql)) and analyst.spent > 0


def test_it_is_used_unasked_only_if_it_is_precise_enough(gateway):
    sql, analyst, rich = "SELECT mood, count(*) FROM survey GROUP BY 1", gateway.analyst(), gateway.exact(3)
    assert "Published, free" in notices(analyst.ask(sql))
    assert "counts of survey(mood)" in analyst.explain(sql) and analyst.spent == 0
    assert "Cost 1%" in notices(analyst.ask(sql, mechanism="gaussian"))
    assert "Cost 33.33%" in notices(rich.ask(sql))


def test_a_reader_without_a_budget_cannot_choose_another_mechanism(gateway):
    reader = gateway.analyst(terms=Terms(published_only=True))
    assert reader.value("/*+ mechanism(gaussian) */ SELECT count(*) FROM survey") == 60
    with pytest.raises(Refused, match="lacks the column job"):
        reader.ask("SELECT count(job) FROM survey", mechanism="laplace")
