import csv
import io
import json
import re
import sqlite3
from datetime import date, timedelta

import psycopg
import pytest

from tests.support.gateway import serving
from tests.support.policies import BUDGET, write_policy

# Of 2,000 people, every tenth has 11 rows and the others one: 4,000 rows, of which max_rows cuts 1,800.
ROWS = [
    (n, "abcd"[n % 4], f"city{max(n - 1900, 0)}", 10, date(2024, 1, 1) + timedelta(n % 300))
    for n in range(2000)
]
ROWS += [row for row in ROWS[::10] for _ in range(10)]
VISITS = "person,kind,city,fee,day\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
COLUMNS = """
unit = "person"
max_rows = 2
columns.kind = { values = ["a", "b", "c", "d"] }
columns.city = {}
columns.person = { type = "integer" }
columns.fee = { min = 0, max = 1000 }
columns.day = { min = 2024-01-01, max = 2024-12-31 }
"""
TABLES = f'[tables.visits]\nfile = "visits.csv"\n{COLUMNS}'
QUIET = "[budget]\nepsilon = 1e9\ndelta = 1e-5\n[analyst]\nepsilon = 1e9\n"
PEOPLE = "SELECT count(DISTINCT person) AS n FROM visits"


@pytest.fixture
def check(gateway, tmp_path):
    def run(script, *options, budget=BUDGET, tables=TABLES, status=0, format="json"):
        write_policy(tmp_path, tables, budget=budget, visits=VISITS)
        (tmp_path / "q.sql").write_bytes(script.encode() if isinstance(script, str) else script)
        outcome = gateway("check", "--queries", "q.sql", "-f", format, "--runs", 5, *options)
        assert outcome.status == status, outcome.out + outcome.err
        return json.loads(outcome.out) if format == "json" and outcome.out else outcome

    return run


def columns(report):
    return {column["column"]: column for it in report["statements"] for column in it["columns"]}


def test_the_error_is_that_of_fresh_noise_and_no_ledger_is_made(check, tmp_path):
    report = check("SELECT g, count(DISTINCT person) AS n FROM visits, generate_series(1, 100) g GROUP BY 1")
    assert report["price"] == 0.01 and "has looked at the data" in report["notice"]
    assert not list(tmp_path.glob("ledger*"))
    found = columns(report)["n"]
    # A count's deviation is 42.2 at this price, and ten times that for a person who is in 100 groups.
    assert found["error"] == pytest.approx(0.6745 * 422 / 2000, rel=0.3)
    assert abs(found["bias"]) < 0.05 and found["policy_bias"] == pytest.approx(0, abs=1e-3)
    assert found["bias_margin"] > 1e-4  # runs that shared a draw would have none
    paid = float(re.search(r"Pay more.* the error is ([\d.]+)%", found["advice"])[1])
    assert paid == pytest.approx(0.6745 * 422 / 2000 * 100 / 1.9, rel=0.3)


def test_bias_is_against_the_unclipped_and_unclamped_answer(check):
    sql = "SELECT count(*) AS n, margin(count(*)), avg(fee) / 2 AS half FROM visits"
    found = columns(check(sql, budget=QUIET, tables=TABLES.replace("max = 1000", "max = 8")))
    assert list(found) == ["n", "half"]
    for name, bias in (("n", -0.45), ("half", -0.2)):
        assert [found[name][key] for key in ("bias", "policy_bias")] == pytest.approx([bias] * 2, abs=0.005)
    assert found["n"]["advice"] == (
        "Widen visits.max_rows (it cuts 45% of the rows) or visits.fee.max (with 4,000 values outside): "
        "even without noise it is 45% too low."
    )


def test_a_loose_bound_gets_the_advice_to_find_a_tighter_one(check):
    tables = TABLES.replace("max_rows = 2", "max_rows = 10_000")
    found = columns(check("SELECT sum(fee) AS fees FROM visits", tables=tables))["fees"]
    assert found["policy_bias"] == pytest.approx(0, abs=0.05) and 'bounds = "best"' in found["advice"]


@pytest.mark.integration
def test_groups_that_are_withheld_ranked_or_unlabelled(check):
    script = """
        SELECT city, count(DISTINCT person) AS n FROM visits GROUP BY 1;
        SELECT kind, count(*) AS top FROM visits WHERE person % 10 > 0 AND person < 2000 - 600 * (person % 4)
          GROUP BY 1 ORDER BY 2 DESC LIMIT 2;
        SELECT day, count(*) AS lucky FROM visits GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;
        SELECT count(DISTINCT person) AS bare FROM visits GROUP BY kind"""
    report = check(script, budget=BUDGET + "[analyst]\nepsilon = 8\n")
    withheld, clear, close, bare = report["statements"]
    assert (withheld["rows"], withheld["rows_found"]) == (100, 1)
    assert "99% of the groups are left out" in columns(report)["n"]["advice"]
    assert (clear["rows"], clear["rows_found"]) == (2, 2)
    assert close["rows"] == 10 and close["rows_found"] < 8
    assert "Select its group keys" in bare["notes"] and columns(report)["bare"]["error"] < 0.1


@pytest.mark.integration
def test_texts_times_and_fits(check):
    script = """
        SELECT mode() WITHIN GROUP (ORDER BY kind) AS usual FROM visits WHERE kind = 'b' OR person < 9;
        SELECT CASE WHEN count(*) > 3000 THEN 'many' ELSE 'few' END AS size FROM visits;
        SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY day) AS middle FROM visits WHERE person % 10 > 0;
        SELECT fit_linear(fee, 1) AS fit FROM visits"""
    report = check(script, budget=QUIET)
    found = columns(report)
    assert (found["usual"]["error"], found["size"]["error"]) == (0, 1)
    assert found["middle"]["error"] is None and found["middle"]["absolute_error"] <= 1
    assert found["fit"]["error"] < 0.1 and "no exact answer" in report["statements"][3]["notes"]


SCRIPT = f"""-- A header.

-- name: Zoë's people
{PEOPLE}; -- not a name
{PEOPLE};
BEGIN; SET gateway.epsilon = 0.8;
/* rows */ SELECT * FROM visits;
PREPARE by_kind AS {PEOPLE} WHERE person < $1;
EXECUTE by_kind(500);
/*+ epsilon(0.7) */ {PEOPLE} WHERE day >= current_date;
-- =1+1
SELECT 1;
/*+ epsilon(2) */ {PEOPLE} WHERE person > 7
"""


def test_a_script_is_read_as_a_session_would_run_it(check):
    report = check(SCRIPT, "--today", "2024-10-01", status=3)
    statements = report["statements"]
    assert [(it["statement"][:14], it["line"]) for it in statements[:4]] == [
        ("Zoë's people", 4),
        ("SELECT count(D", 5),
        ("rows", 7),
        ("EXECUTE by_kin", 9),
    ]
    prices = [it["price"] and round(it["price"], 2) for it in statements]
    assert prices == [0.01, 0, None, 0.66, 0.51, 0, None]
    assert "would reveal rows" in statements[2]["refused"] and "exhausted" in statements[6]["refused"]
    assert statements[4]["columns"][0]["error"] is not None  # some rows are that late
    assert report["budget"]["runs_out_at_line"] == 10


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_file_as_windows_saves_it(check, encoding, newline):
    script = "-- Zoë\nSELECT 1;\n\n-- =1+1\nSELECT 2;\n".replace("\n", newline).encode(encoding)
    outcome = check(script, format="csv")
    rows = csv.DictReader(io.StringIO(outcome.out))
    assert [(row["statement"], row["line"]) for row in rows] == [("Zoë", "2"), ("1+1", "5")]
    assert "has looked at the data" in outcome.err


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("-- nothing\n", 2, "holds no statement"),
        ("SELECT 1;\nSELECT 'é'".encode("cp1252"), 2, "line 2 is not UTF-8"),
        ("SELECT 1;\nSELECT 'a", 3, "LINE 2"),
        ("SELECT 1;" * 300_000, 2, "longer than the limit"),
    ],
    ids=range(4),
)
def test_a_bad_file_is_named(check, script, status, message):
    assert message in check(script, status=status).err


def test_options_that_need_queries(gateway):
    assert "go with --queries" in gateway("check", "--as", "alice").err


def test_an_analysts_budget_is_assumed_and_the_ledger_is_untouched(check, gateway, tmp_path):
    tables = TABLES.replace("unit =", 'read.encoding = "utf-8"\nunit =')
    write_policy(tmp_path, tables, visits=VISITS)
    gateway("user", "add", "alice", "--queries", 4)
    gateway("query", PEOPLE, "--as", "alice")
    with serving(tmp_path / "gateway.toml"), sqlite3.connect(tmp_path / "ledger.db") as ledger:
        before = list(ledger.iterdump())
        shown = check(f"-- people\n{PEOPLE}", "--as", "alice", tables=tables, format="table").out
        assert list(ledger.iterdump()) == before
    ledger.close()
    assert "costs 25% of alice's budget" in shown and "75% is left. That pays for it 3 times" in shown
    assert "has looked at the data" in shown
    assert "bob" in check(PEOPLE, "--as", "bob", tables=tables, status=2).err


@pytest.mark.integration
def test_on_a_live_source(gateway, tmp_path, postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as database:
        database.execute("CREATE TABLE visits (person int, kind text, city text, fee int, day date)")
        database.cursor().executemany("INSERT INTO visits VALUES (%s, %s, %s, %s, %s)", ROWS[::10])
    (tmp_path / "gateway.toml").write_text(f'source = "{url}"\n{QUIET}[tables.visits]\n{COLUMNS}')
    sql = b"SELECT kind, sum(fee) / 7 AS fees, max(day) FROM visits GROUP BY 1 ORDER BY 2 DESC LIMIT 3"
    report = json.loads(gateway("check", "--queries", "-", "--runs", 5, "-f", "json", stdin=sql).out)
    assert report["statements"][0]["notes"] is None
    assert columns(report)["fees"]["error"] < 0.01
