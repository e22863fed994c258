import json
import re

from tests.support.policies import BUDGET, write_policy

TABLES = """
[tables.visits]
file = "visits.csv"
unit = "person"
max_rows = 2
columns.age = { min = 18, max = 100 }
columns.kind = { values = ["a", "b"] }
columns.stars = { values = [1, 5] }
[tables.charges]
file = "charges.csv"
unit_via = { column = "visit", table = "visits", key = "visit" }
max_rows = 1
"""
VISITS = "visit,person,age,kind,stars\n1,x,5,a,1\n2,x,101,B,3\n3,x,200,c,5\n4,x,old,d,5\n5,y,,a,5\n6,,30,,\n"
CHARGES = "visit\n1\n2\n5\n6\n99\n"
SURVEY = '[tables.t]\nfile = "t.csv"\none_row_per_unit = true\ncolumns.n = { min = 0, max = 1000 }'
NUMBERS = "n\n1\n2\n3\n4\n5\n6\n"


def cells(output, start):
    return re.split("  +", re.search(rf"(?m)^{re.escape(start)} .*", output)[0])


def test_it_counts_what_does_not_fit(gateway, tmp_path):
    write_policy(tmp_path, TABLES, visits=VISITS, charges=CHARGES)
    outcome = gateway("check")
    assert outcome.status == 0
    for line in (
        "visits: 6 rows of 2 people (by person), at most 4 each; 1 over max_rows = 2; 1 row without a unit",
        "charges: 5 rows of 2 people (through visits), at most 2 each; 1 over max_rows = 1; 2 rows without",
        "visits: 1 person has more than max_rows, so a count of all rows falls short by 2",
        "visits.age: 3 values outside the bounds",
        "visits.stars: 1 cell outside the declared values",
    ):
        assert line in outcome.out
    assert cells(outcome.out, "age") == ["age", "integer", "18 to 100", "1", "1", "1", "2"]
    assert cells(outcome.out, "kind") == ["kind", "text", "2 values", "1", "0", "2"]
    assert outcome.out.count("warning: visits.kind") == 1


def test_a_repeated_key_fails_after_the_report(gateway, tmp_path):
    write_policy(tmp_path, TABLES, visits=VISITS + "5,z,30,a,1\n", charges=CHARGES)
    outcome = gateway("check")
    assert outcome.status == 1
    assert "visits: 7 rows" in outcome.out and "visits.visit must be unique" in outcome.err


def test_nulls_in_a_column_declared_not_null(gateway, tmp_path):
    write_policy(tmp_path, SURVEY.replace("1000", "1000, not_null = true"), t=NUMBERS + "NaN\nmany\n")
    assert "t.n: 2 NULLs despite not_null" in gateway("check").out


def test_texts_longer_than_private_timing_covers(gateway, tmp_path):
    table, rows = f"{SURVEY}\ncolumns.note = {{}}\n", f"n,note\n1,{'é' * 50}\n2,{'é' * 51}\n"
    write_policy(tmp_path, table, t=rows)
    assert "100 bytes" not in gateway("check").out
    write_policy(tmp_path, f'{table}[server]\ntiming = "private"\n', t=rows)
    assert "t.note: 1 text of more than 100 bytes" in gateway("check").out


def test_more_rows_than_private_timing_covers(gateway, tmp_path):
    table = '[tables.t]\nfile = "t.csv"\nunit = "id"\ncolumns.n = {}\n[server]\ntiming = "private"\n'
    for rows in (256, 257):
        write_policy(tmp_path, table, t="id,n\n" + "1,1\n" * rows)
        assert ("private timing covers only 256" in gateway("check").out) == (rows > 256)


def test_a_total_without_a_label_is_noticed(gateway, tmp_path):
    write_policy(tmp_path, SURVEY, t=NUMBERS + "21\n")
    assert "t.n: one value is the sum of all others" in gateway("check").out


def test_the_margins_are_those_of_real_answers(gateway, tmp_path):
    write_policy(tmp_path, TABLES, visits=VISITS, charges=CHARGES)
    report = gateway("check").out
    gateway("user", "add", "alice")
    for sql in ("SELECT count(*) FROM visits", "SELECT sum(age) FROM visits"):
        ((margin,),) = json.loads(gateway("query", sql, "--as", "alice", "-f", "json").out)["margins"]
        promised = float(cells(report, sql)[1].removeprefix("±").replace(",", ""))
        assert 0.99 * margin <= promised <= 1.01 * margin


def test_no_typical_query_is_on_a_key(gateway, tmp_path):
    tables = TABLES.replace("columns.age", "columns.visit = { min = 1, max = 9 }\ncolumns.age")
    write_policy(tmp_path, tables, visits=VISITS, charges=CHARGES)
    assert re.findall(r"(?:sum|avg)\(\w+\)", gateway("check").out) == ["sum(age)", "avg(age)"]


def test_a_better_rule_is_named_until_something_is_spent(gateway, tmp_path):
    write_policy(tmp_path, SURVEY, t=NUMBERS)
    assert "composition" not in gateway("check").out
    write_policy(tmp_path, SURVEY, budget=BUDGET + "[analyst]\nqueries = 2\n")
    assert 'composition = "basic"' in gateway("check").out
    write_policy(tmp_path, SURVEY, budget=BUDGET + 'composition = "advanced"\n')
    gateway("user", "add", "alice")
    assert 'composition = "gaussian"' in gateway("check").out
    assert gateway("query", "SELECT count(*) FROM t", "--as", "alice").status == 0
    assert "composition" not in gateway("check").out


def test_a_policy_that_disagrees_with_its_ledger(gateway, tmp_path):
    write_policy(tmp_path, SURVEY, t=NUMBERS)
    gateway("user", "add", "alice")
    write_policy(tmp_path, SURVEY, budget=BUDGET.replace("8.0", "9.0"))
    assert "gateway policy apply" in gateway("check").out


def test_a_policy_that_does_not_choose_its_bounds_is_told(gateway, tmp_path):
    write_policy(tmp_path, SURVEY, t=NUMBERS)
    assert 'add bounds = "best"' in gateway("check").out
    write_policy(tmp_path, SURVEY, budget=BUDGET + '[analyst]\nbounds = "declared"\n')
    assert '"best"' not in gateway("check").out
