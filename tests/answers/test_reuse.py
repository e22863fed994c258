"""Nothing is paid for twice."""

import itertools
import random
from datetime import datetime
from fractions import Fraction

import psycopg
import pytest

from accountant.records import CAP
from gateway.caller import Caller
from gateway.errors import Refused
from tests.support import generated
from tests.support.compare import assert_same
from tests.support.expressions import Expressions
from tests.support.gateway import CLINIC, Analyst, copied, serving

ONE = Fraction(1, 100)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    config = copied(CLINIC, tmp_path_factory.mktemp("clinic"))
    config.write_text(config.read_text().replace("visited_at = {", 'visited_at = { grain = "day",'))
    with serving(config) as gateway:
        yield gateway


def test_spelling_makes_no_new_query(clinic):
    analyst = clinic.analyst()
    first = analyst.rows(
        "SELECT sex, count(*) FROM people WHERE hours > 20 AND age % 9 IN (1, 2) GROUP BY sex"
    )
    for sql in (
        "select P.SEX as s, COUNT(1) n from PUBLIC.people p where true and "
        "age % 9 in (2, 1) and 20 < hours group by 1",
        "SELECT * FROM (SELECT sex, count(*) FROM (SELECT * FROM people WHERE hours > 20) a "
        "WHERE age % 9 = 1 OR age % 9 = 2 GROUP BY 1) b ORDER BY 1 LIMIT 10 OFFSET 0",
    ):
        assert analyst.rows(sql) == first
    sql = "SELECT sex, count(*) FROM people WHERE hours > $1 AND age % 9 = ANY($2) GROUP BY sex"
    assert analyst.rows(sql, 20.0, (1, 2)) == first
    assert analyst.spent == pytest.approx(ONE)


def test_a_new_column_pays_only_its_part(clinic):
    analyst = clinic.analyst()
    counts = analyst.rows("SELECT region, count(*) FROM people GROUP BY 1")
    both = analyst.rows("SELECT region, count(*), sum(age) FROM people GROUP BY 1")
    assert [row[:2] for row in both] == counts
    assert analyst.spent == pytest.approx(1.5 * ONE)


def test_a_tighter_margin_pays_the_difference_and_leaves_the_old_answer(clinic):
    stepwise, direct, sql = clinic.analyst(9), clinic.analyst(9), "SELECT sum(hours) FROM people"
    first = stepwise.rows(sql, margin=4000)
    assert "more precise" in stepwise.explain(sql, margin=1000)
    for analyst in (stepwise, direct):
        assert analyst.ask(sql, margin=1000).margins[0][0] == pytest.approx(1000, rel=1e-3)
    assert stepwise.spent == pytest.approx(direct.spent)
    assert stepwise.rows(f"{sql} WHERE true", margin=4000) == first


def test_a_dashboard_of_96_loads_costs_at_most_16_queries(clinic):
    analyst, answers = clinic.analyst(), {}
    charts = [
        ("", "count(*)"),
        ("age / 20", "avg(income)"),
        ("employed", "sum(hours), count(*)"),
        ("date_trunc('year', joined)", "count(*)"),
    ]
    settings = itertools.product(charts, [None, "north", "south", "east"], [None, "F", "M"], [False, True])
    for (key, items), region, sex, respelled in settings:
        form = "{0} IN ('{1}')" if respelled else "{0} = '{1}'"
        tests = [form.format(*pair) for pair in (("region", region), ("sex", sex)) if pair[1]]
        where = " AND ".join(["true", *tests[::-1]] if respelled else tests or ["1 = 1"])
        rows = analyst.rows(
            f"SELECT {key}{',' * bool(key)} {items} FROM people WHERE {where}{' GROUP BY 1' * bool(key)}"
        )
        assert answers.setdefault((key, region, sex), rows) == rows
    assert len(answers) == 48
    assert analyst.spent <= 16 * ONE


def test_choices_and_unions_of_stored_cells_are_exact(clinic):
    analyst, fresh = clinic.analyst(10**8), clinic.analyst(10**8)
    analyst.ask("SELECT sex, region, employed, count(*) FROM people GROUP BY 1, 2, 3", epsilon=10**7)
    spent = analyst.spent
    for sql in (
        "SELECT count(*) FROM people",
        "SELECT region, sex, count(*) FROM people GROUP BY 1, 2",
        "SELECT sex, count(*) FROM people WHERE region IN ('north', 'west') AND NOT employed GROUP BY 1",
        "SELECT region, count(*) FROM people WHERE region IN ('north', 'west') GROUP BY 1",
    ):
        assert "added up from stored answers" in analyst.explain(sql, epsilon=1000)
        assert_same(
            analyst.ask(sql, epsilon=1000),
            fresh.rows(f"SELECT * FROM ({sql}) t".replace("people", "people, (SELECT 1) x")),
        )
    assert analyst.spent == spent
    analyst.ask(
        "SELECT count(*) FROM people WHERE region <> 'west'", epsilon=1000
    )  # keys outside the list count
    assert analyst.spent > spent


def test_a_moving_range_snaps_to_the_grain(clinic):
    analyst, results = clinic.analyst(), []
    sql = "SELECT count(*) FROM visits WHERE visited_at > now() - interval '30 days' AND visited_at <= now()"
    for now in (datetime(2026, 3, 9, 8, 15), datetime(2026, 3, 9, 17, 40), datetime(2026, 3, 10, 8, 15)):
        caller = Caller(analyst.name, now=now)
        results.append(clinic.service.execute(clinic.service.prepare(sql, caller), (), caller))
    assert [result.replayed for result in results] == [False, True, False]
    told = " ".join(notice.message for notice in results[0].notices)
    assert "from 2026-02-07 00:00:00" in told
    assert "before 2026-03-10 00:00:00" in told
    with pytest.raises(Refused, match="whole days"):
        analyst.ask(sql, strict="on")
    assert analyst.ask("SELECT count(*) FROM visits WHERE visited_at >= '2025-01-01'", strict="on").rows


def test_two_analysts_share_a_draw_and_the_cap_pays_once(clinic):
    def cap_spent():
        with clinic.service.accountant.book.read() as page:
            return page.accounts(CAP)[CAP].spent

    sql = "SELECT clinic, sum(cost) FROM visits WHERE cost > 77 GROUP BY 1"
    first, second = clinic.analyst(2), clinic.analyst(2)
    answer = first.ask(sql)
    spent = cap_spent()
    assert second.ask(sql) == answer
    assert (second.spent, cap_spent()) == (first.spent, spent)


def test_a_change_of_policy_retires_the_answers_that_depend_on_it(tmp_path):
    config, sql = (
        copied(CLINIC, tmp_path),
        "SELECT count(*) FROM visits WHERE cost < (SELECT max(age) FROM people)",
    )
    with serving(config) as gateway:
        analyst = gateway.exact()
        before = analyst.value(sql)
    config.write_text(
        config.read_text().replace("age = { min = 0, max = 100 }", "age = { min = 0, max = 15 }")
    )
    with serving(config) as gateway:
        analyst = Analyst(gateway.service, analyst.name)
        assert analyst.value(sql) == analyst.value("SELECT count(*) FROM visits WHERE cost < 15") < before


def test_queries_that_share_an_answer_have_the_same_exact_answer(tmp_path, postgres):
    """Many small conditions and sums, so that different spellings of one meaning turn up."""
    tables, draw, reused = generated.tame_tables(5), random.Random(5), 0
    maker = Expressions(draw, {"age": "integer", "smokes": "boolean"}, risky=False)
    tests = [
        "age > 40",
        "40 < age",
        "age >= 40",
        "smokes",
        "smokes = true",
        "NOT smokes",
        "smokes <> true",
        "true",
    ]
    tests += [
        "region = 'east'",
        "region IN ('east')",
        "region IN ('east', 'south')",
        "region IN ('south', 'east')",
    ]
    with (
        psycopg.connect(postgres.new_database()) as connection,
        serving(generated.write_files(tmp_path, tables)) as gateway,
    ):
        generated.load_into_postgres(connection, tables)
        analyst = gateway.exact()
        for _ in range(120):
            where = draw.choice([" AND ", " OR "]).join(draw.sample(tests, 2))
            value = draw.choice(
                ["count(*)", "count(1)", "count(*)", "count(score)", f"count({maker.make('integer', 1)})"]
            )
            sql = f"SELECT {value} FROM people WHERE {where}"
            result = analyst.ask(sql)
            reused += result.replayed
            assert result.rows == connection.execute(sql).fetchall(), sql
    assert reused > 25
