from fractions import Fraction

import pytest

from gateway.errors import Denied, Refused
from tests.interactive.tables import PRECISE, exact, exact_value, told
from tests.support.gateway import serving

HOLDOUT, LADDER = {"mechanism": "thresholdout"}, {"mechanism": "ladder"}
HONEST = "SELECT avg(((x > 0.5) = (y = 1))::int) FROM {}"
OVERFIT = "SELECT avg((leak = y)::int) FROM {}"


def error_of(rule):
    return f"SELECT avg((({rule}) <> (y = 1))::int) FROM holdout"


def test_where_the_tables_agree_the_training_table_answers_for_nothing(gateway):
    analyst = gateway.analyst(10**5)
    for sql in (HONEST, "SELECT y, avg(x), var_pop(x) FROM {} WHERE x > 0.1 GROUP BY 1 ORDER BY 1"):
        result = analyst.ask(sql.format("holdout"), **HOLDOUT)
        assert result.rows == [pytest.approx(row) for row in exact(sql.format("training"))]
        assert abs(result.rows[0][-1] - exact(sql.format("holdout"))[0][-1]) < result.margins[0][-1] < 0.1
        assert float(analyst.spent) == pytest.approx(0.02)  # the number of rows, and one epoch


def test_overfitting_is_caught_and_costs_an_epoch(gateway):
    analyst = gateway.analyst(10)
    result = analyst.ask(OVERFIT.format("holdout"), **HOLDOUT)
    assert result.rows[0][0] == pytest.approx(exact_value(OVERFIT.format("holdout")), abs=0.01)
    assert "was measured" in told(result) and exact_value(OVERFIT.format("training")) == 1
    analyst.ask(HONEST.format("holdout"), **HOLDOUT)
    assert float(analyst.spent) == pytest.approx(0.03)


def test_without_budget_for_an_epoch_a_holdout_denies(gateway):
    analyst = gateway.analyst(10, queries=2)
    first = analyst.rows(OVERFIT.format("holdout"), **HOLDOUT)
    with pytest.raises(Denied):
        analyst.ask(HONEST.format("holdout"), **HOLDOUT)
    assert analyst.rows(OVERFIT.format("holdout"), **HOLDOUT) == first


def test_epsilon_prices_an_epoch_as_it_does_a_query(gateway):
    ordinary, analyst = gateway.analyst(1), gateway.analyst(1)
    ordinary.ask("SELECT count(*) FROM holdout", epsilon=0.3)
    analyst.ask("SELECT count(*) FROM holdout", epsilon=0.3, **HOLDOUT)
    assert float(analyst.spent / ordinary.spent) == pytest.approx(2)


def test_the_ladder_publishes_only_improvements(gateway):
    analyst = gateway.analyst(1000)
    first = analyst.ask(error_of("x > 0.9"), **LADDER)
    assert first.rows[0][0] == pytest.approx(exact_value(error_of("x > 0.9")), abs=0.001)
    for worse in ("x < 0.5", "x > 0.95"):
        result = analyst.ask(error_of(worse), **LADDER)
        assert result.rows == first.rows and "does not beat" in told(result)
    better = analyst.ask(error_of("x > 0.5"), **LADDER)
    assert better.rows[0][0] == pytest.approx(exact_value(error_of("x > 0.5")), abs=0.001)
    assert "new best" in told(better) and 0 < better.margins[0][0] < 0.001
    assert analyst.rows(error_of("x > 0.9"), **LADDER) == better.rows
    assert analyst.rows("SELECT avg(5 + x) FROM holdout", **LADDER) == better.rows  # outside its own bounds


def test_a_null_loss_counts_as_the_worst(gateway):
    sql = "SELECT avg(CASE WHEN x < 0.1 THEN y {} END) FROM holdout"
    assert gateway.analyst(PRECISE).value(sql.format(""), **LADDER) == pytest.approx(
        exact_value(sql.format("ELSE 1")), abs=1e-4
    )


def test_a_team_has_one_leaderboard_and_others_their_own(gateway):
    first, rival, outsider = (gateway.analyst(1000, team=team) for team in ("contest", "contest", None))
    best = first.value(error_of("x > 0.5"), **LADDER)
    assert rival.value(error_of("x > 0.9"), **LADDER) == best
    assert outsider.value(error_of("x > 0.9"), **LADDER) > best + 0.1


def test_states_survive_a_restart_and_their_cost_is_in_the_ledger(gateway, config):
    analyst = gateway.analyst(1000)
    best = analyst.value(error_of("x > 0.5"), **LADDER)
    caught = analyst.value(OVERFIT.format("holdout"), **HOLDOUT)
    analyst.ask(error_of("x > 0.9"), **LADDER)
    analyst.ask(HONEST.format("holdout"), **HOLDOUT)
    with serving(config) as restarted:
        again = type(analyst)(restarted.service, analyst.name)
        assert again.value(error_of("x > 0.8"), **LADDER) == best
        assert again.value(OVERFIT.format("holdout"), **HOLDOUT) == caught
        assert "passed" in told(again.ask("SELECT avg(x) FROM holdout", **HOLDOUT))
        assert Fraction(599, 10_000) < again.spent <= Fraction(6, 100)  # each: a count and two epochs


@pytest.mark.parametrize(
    ("sql", "settings", "message"),
    [
        ("SELECT count(*) FROM people", HOLDOUT, "not a holdout"),
        ("SELECT avg(extra) FROM holdout", HOLDOUT, "no such column"),
        ("SELECT count(*) FROM holdout", HOLDOUT | {"epsilon": "1e-9"}, "too large to draw"),
        ("SELECT sum(x) FROM holdout", LADDER, "one average"),
        ("SELECT avg(x), avg(y) FROM holdout", LADDER, "one average"),
        ("SELECT y FROM holdout WHERE x < (SELECT avg(x) FROM holdout) GROUP BY y", LADDER, "one average"),
        ("SELECT avg(x) FROM holdout WHERE y = 1", LADDER, "part of the table"),
        ("SELECT avg(x) FROM holdout GROUP BY y", LADDER, "a group"),
        ("SELECT avg(1) FROM holdout", LADDER, "constant"),
        ("SELECT avg(1 / x) FROM holdout", LADDER, "find a limit"),
    ],
)
def test_refusals_are_free_and_have_a_hint(gateway, sql, settings, message):
    analyst = gateway.analyst()
    with pytest.raises(Refused, match=message) as refusal:
        analyst.ask(sql, **settings)
    assert refusal.value.hint and analyst.spent == 0


def test_a_training_table_that_is_not_granted_does_not_answer(gateway):
    with pytest.raises(Refused, match="not a holdout") as refusal:
        gateway.analyst(tables=["holdout"]).ask(HONEST.format("holdout"), **HOLDOUT)
    assert '"training"' not in refusal.value.message
