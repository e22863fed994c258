import json
import re

import pytest

from gateway.cli.answers import show_notices
from gateway.result import Notice
from tests.support.policies import BUDGET, write_policy
from tests.support.server import ServerProcess, add_analyst

TABLE = """
[tables.t]
file = "t.csv"
one_row_per_unit = true
columns.age = { min = 0, max = 100 }
columns.team = { values = ["=red", "blue"] }
"""
ROWS = "age,team\n" + "30,=red\n" * 300 + "50,blue\n" * 200
COUNTS = "SELECT team, count(*) AS n FROM t GROUP BY 1 ORDER BY 1"


@pytest.fixture
def config(tmp_path):
    budget = BUDGET.replace("8.0", "10") + "[analyst]\nepsilon = 10\nqueries = 2"
    path = write_policy(tmp_path, TABLE, budget=budget, t=ROWS)
    add_analyst(path, "analyst")
    return path


@pytest.fixture
def query(gateway, config):
    return lambda *arguments, **options: gateway("query", "--as", "analyst", *arguments, **options)


def test_one_answer_in_each_format_until_the_budget_is_gone(query):
    first = query(COUNTS, "--format", "json")
    answer = json.loads(first.out)
    assert list(answer) == ["columns", "rows", "margins", "confidence", "replayed", "notices", "budget"]
    assert (answer["columns"], answer["confidence"], answer["replayed"]) == (["team", "n"], 0.95, False)
    (_, red), (_, blue) = answer["rows"]
    assert abs(red - 300) < 30 and abs(blue - 200) < 30
    assert answer["margins"][0][0] is None and answer["margins"][0][1] > 0
    assert list(answer["budget"]) == ["epsilon_total", "epsilon_spent", "share_spent", "queries_left"]
    assert (answer["budget"]["share_spent"], answer["budget"]["queries_left"]) == (pytest.approx(0.5), 1)
    assert answer["notices"] and first.err == ""

    table = query(COUNTS)
    assert re.search(rf"^=red +{red} ± [\d.]+\nblue +{blue} ± [\d.]+\n\Z", table.out, re.MULTILINE)
    assert table.err.startswith("notice: ")
    assert (
        query("-", "--format", "csv", stdin=COUNTS.encode("utf-8-sig")).out
        == f"team,n\n'=red,{red}\nblue,{blue}\n"
    )

    denied = query("SELECT avg(age) FROM t; SELECT sum(age) FROM t WHERE age > 40", "--format", "json")
    assert denied.status == 4
    assert json.loads(denied.out)["budget"]["queries_left"] == 0
    assert denied.err.startswith("error 53400: ")


def test_a_value_without_a_population_margin_does_not_look_exact(query):
    sql = "SELECT median(age) AS middle, population_margin(count(*)) AS width FROM t"
    answer = query(sql, "--population")
    middle = re.match(r" *([\d.]+) ± \?[^±]*$", answer.out.splitlines()[-1])[1]
    assert len(middle.replace(".", "")) <= 4
    assert "the population margin of median(age) is NULL" in answer.err
    assert json.loads(query(sql, "--population", "--format", "json").out)["without_margin"] == [0]


@pytest.mark.integration
def test_coefficients_are_marked_only_where_their_margins_are_missing(query):
    fit = "fit_linear(age, team)"
    alone = query(f"SELECT unnest({fit}) AS estimate FROM t")
    assert alone.out.count("± ?") == 2
    table = query(f"SELECT unnest({fit}) AS estimate, unnest(margin({fit})) AS margin FROM t")
    assert [len(line.split()) for line in table.out.splitlines()] == [2] * 4


def test_a_hint_is_shown_once(capsys):
    show_notices([Notice("a", "Do this."), Notice("b", "Do this."), Notice("c", "Do that.")])
    assert re.findall("hint: (.*)", capsys.readouterr().err) == ["Do this.", "Do that."]


def test_a_query_far_past_the_budget_says_how_far_and_what_to_do(query):
    denied = query("SELECT count(*) FROM t", "--epsilon", "100")
    assert re.search(r"costs \d+,\d{3}[\d,]*% of your budget, and 100% is left\nhint: .* wider", denied.err)


def test_the_price_is_set_by_epsilon_or_by_margin(query):
    by_epsilon = json.loads(query("SELECT count(*) FROM t", "--epsilon", "0.5", "--format", "json").out)
    assert by_epsilon["budget"]["epsilon_spent"] == pytest.approx(0.5, rel=0.02)
    by_margin = json.loads(
        query("SELECT count(age) FROM t WHERE age > 40", "--margin", "50", "--format", "json").out
    )
    assert 48 <= by_margin["margins"][0][0] <= 50


def test_exact_values_in_json(query):
    sql = "SELECT DATE '2024-01-02', 'NaN'::float8, 1.50, true, NULL, INTERVAL '1 day'"
    answer = json.loads(query(sql, "--format", "json").out)
    assert answer["rows"] == [["2024-01-02", "NaN", 1.5, True, None, "1 day"]]
    assert answer["margins"] == [[None] * 6]


def test_a_refusal_points_at_its_cause(query):
    outcome = query("SELECT 1;\nSELECT avg(agee) FROM t")
    error, line, caret, *_ = outcome.err.splitlines()
    assert (outcome.status, error[:12]) == (3, "error 42703:")
    assert (line, caret.index("^")) == ("LINE 2: SELECT avg(agee) FROM t", line.index("agee"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((COUNTS, "--epsilon", "1", "--margin", "5"), "give only one"),
        ((COUNTS, "--epsilon", "0"), "invalid value for --epsilon"),
        ((COUNTS, "--margin", ""), "invalid value for --margin"),
        ((COUNTS, "--as", "nobody"), "gateway user list"),
        ((" ",), "the query is empty"),
        (("SELECT '\udce9'",), "not UTF-8"),
    ],
)
def test_wrong_usage(query, arguments, message):
    outcome = query(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_it_shares_a_running_servers_ledger_and_shows_analysts_no_load_warning(query, config):
    config.with_name("t.csv").write_text(ROWS + "old,blue\n")
    with ServerProcess(config) as server, server.connect() as connection:
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        over_the_wire = connection.execute(COUNTS).fetchall()
        outcome = query(COUNTS, "--format", "json")
        assert "read as NULL" in server.log()
    answer = json.loads(outcome.out)
    assert (answer["replayed"], list(map(tuple, answer["rows"]))) == (True, over_the_wire)
    assert "gateway check" in outcome.err
    assert "read as NULL" not in outcome.out + outcome.err + "".join(notices)
