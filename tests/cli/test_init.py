import json
import os
import pty
import re
import shlex
import subprocess
import tomllib
from datetime import date

import duckdb
import numpy as np
import psycopg
import pytest

from tests.support.policies import Source
from tests.support.saved_files import CLEAN, DAY_FIRST, FORMS, HEADER, MONTH_FIRST, ROWS, text, workbook
from tests.support.server import GATEWAY

SHOP = """
    CREATE TABLE people (id INTEGER PRIMARY KEY, age SMALLINT, tags INTEGER[]);
    CREATE TABLE clinics (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE visits (id INTEGER PRIMARY KEY, patient INTEGER REFERENCES people (id),
                         clinic INTEGER REFERENCES clinics (id), day DATE);
    CREATE TABLE charges (visit INTEGER REFERENCES visits (id), amount DECIMAL(6, 2), kind TEXT);
    INSERT INTO people SELECT n, 20 + n, NULL FROM generate_series(1, 20) t(n);
    INSERT INTO clinics VALUES (1, 'a');
    INSERT INTO visits SELECT n, 1 + n % 20, 1, DATE '2024-03-01' FROM generate_series(1, 40) t(n);
    INSERT INTO charges SELECT 1 + n % 40, 1.25 * n, 'fee' FROM generate_series(1, 80) t(n);
"""


def tables(folder):
    return tomllib.loads((folder / "gateway.toml").read_text())["tables"]


def loaded(folder, table):
    source = Source(folder / "gateway.toml")
    try:
        return source.rows(table), source.warnings
    finally:
        source.adapter.close()


def take_suggestions(folder):
    policy = folder / "gateway.toml"
    policy.write_text(
        re.sub(r'(?m)^# (?=max_rows|\S*\.(min|max|values|not_null) =|".*"\.|   |\])', "", policy.read_text())
    )


def save(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)


DRAFTED = {
    **{
        name: FORMS[name]
        for name in (
            *("pipes", "sep line", "decimal commas", "thousands commas", "utf-16", "windows-1252", "NA"),
            *("padded title", "two header rows", "totals and notes", "month names", "dotted dates"),
            *("yes and no", "xlsx with a title, off the corner"),
        )
    },
    "day first": text(joined=DAY_FIRST),
    "month first": text(joined=MONTH_FIRST),
    "short years": text(joined=["1/2/24", "12/25/23", None, "3/4/22"]),
    "units row": CLEAN.replace("\n", "\n,,,(EUR),(day),,\n", 1),
    "xlsx with dashes for units": workbook(rows=[(None, None, None, "-", "-"), *ROWS]),
}


@pytest.mark.parametrize("form", DRAFTED)
def test_the_draft_reads_each_form_as_the_clean_file(gateway, tmp_path, form):
    save(tmp_path / "t.csv", DRAFTED[form])
    outcome = gateway("init", "t.csv", "--unit", "id")
    assert (outcome.status, outcome.err) == (0, "")
    assert "Zoë €" in outcome.out
    rows, warnings = loaded(tmp_path, "t")
    assert rows == ROWS
    assert bool(warnings) == (form == "NA")


def test_the_way_to_read_the_file_is_pinned(gateway, tmp_path):
    content = "Members\n" + text(";", income=["1.200", "52,5", None, 1], joined=DAY_FIRST) + "Total;;;1;;;\n"
    save(tmp_path / "Our Members (2).CSV", content.encode("cp1252"))
    assert gateway("init", "Our Members (2).CSV", "--unit", "ID").status == 0
    assert tables(tmp_path)["our_members_2"]["read"] == {
        "encoding": "windows-1252",
        "separator": ";",
        "header_line": 2,
        "extra_rows": "drop",
        "decimal": ",",
        "dates": "day-first",
    }


def test_another_code_page_is_pointed_out_and_can_be_named(gateway, tmp_path):
    save(tmp_path / "t.csv", "id,name\n1,Иванова\n".encode("cp1251"))
    assert "--read encoding=cp1251" in gateway("init", "t.csv", "--unit", "id").out
    named = gateway("init", "t.csv", "--unit", "id", "--read", "encoding=cp1251", "--force")
    assert "Иванова" in named.out and "garbles" not in named.out
    assert loaded(tmp_path, "t") == ([(1, "Иванова")], [])


def test_numbers_that_may_be_dates_are_pointed_out(gateway, tmp_path):
    days = [45293, 45285, None, 44624]
    save(tmp_path / "t.csv", text(joined=days, income=days))
    notes = re.findall(
        r"note: (\S+) may be a spreadsheet's count of days", gateway("init", "t.csv", "--unit", "id").out
    )
    assert notes == ["t.joined"]
    policy = tmp_path / "gateway.toml"
    advised = 'joined.type = "date"\njoined.dates = "serial"'
    policy.write_text(policy.read_text().replace('joined.type = "integer"', advised))
    assert [row[4] for row in loaded(tmp_path, "t")[0]] == [row[4] for row in ROWS]


@pytest.mark.parametrize(("cell", "warned"), [("#DIV/0!", True), ("#N/A", False)])
def test_a_workbooks_error_cell_is_null_and_keeps_the_type(gateway, tmp_path, cell, warned):
    save(tmp_path / "t.xlsx", workbook(lambda book: book.active.cell(4, 4, cell)))
    outcome = gateway("init", "t.xlsx", "--unit", "id")
    assert ("t: t.xlsx has cells with errors" in outcome.out) == warned
    assert loaded(tmp_path, "t")[0] == ROWS


def test_a_file_without_rows_is_pointed_out(gateway, tmp_path):
    save(tmp_path / "t.csv", "id,age\n")
    assert "t has no rows, so its columns are taken for text" in gateway("init", "t.csv", "--unit", "id").out


def test_what_the_rows_show_is_only_suggested(gateway, tmp_path):
    lines = [f'{n},{17 + n},{n * 1371.13},"{"ab"[n % 2]}\n[x]",2021-03-04' for n in range(60)]
    lines += ["99,30,1,secret,2021-03-04"] * 12  # many rows, but of one person
    save(tmp_path / "t.csv", "\n".join(['id,age,"pay ""net""",kind,day', *lines]))
    assert gateway("init", "t.csv", "--unit", "id").status == 0
    policy = tmp_path / "gateway.toml"
    assert all(list(facts) == ["type"] for facts in tables(tmp_path)["t"]["columns"].values())
    assert "max_rows" not in tables(tmp_path)["t"]
    assert "secret" not in policy.read_text()
    assert policy.stat().st_mode & 0o077 == 0
    take_suggestions(tmp_path)
    assert tables(tmp_path)["t"]["columns"] == {
        "id": {"type": "integer"},
        "age": {"type": "integer", "min": 0, "max": 80, "not_null": True},
        'pay "net"': {"type": "double", "min": 0, "max": 90_000, "not_null": True},
        "kind": {"type": "text", "values": ["a\n[x]", "b\n[x]"]},
        "day": {"type": "date", "min": date(2021, 1, 1), "max": date(2021, 12, 31)},
    }
    assert loaded(tmp_path, "t")[1] == ["t.kind: 12 cells (first on line 122) outside the declared values"]


@pytest.mark.parametrize(
    ("content", "options", "status", "message"),
    [
        (CLEAN, [], 2, "Add --unit with the column that identifies a person (perhaps id)"),
        (CLEAN, ["--unit", "idd"], 2, 'did you mean "id"'),
        (CLEAN, ["--unit", "id", "--public", "u"], 2, 'there is no table "u"'),
        (CLEAN, ["--unit", "id", "--read", "date=x"], 2, 'did you mean "dates"'),
        (CLEAN + "5,a,b,c,d,e,f,g\n", ["--unit", "id"], 1, "line 6: expected 7 cells"),
        (CLEAN.partition("\n")[2], ["--one-row-per-unit"], 2, "expected column names"),
        ("id,day\n1,01/02/2024\n", ["--unit", "id"], 2, "--read dates=day-first or --read dates=month-first"),
        ('id,n\n1,"1,200"\n2,3.5e1x\n' + "3,4\n" * 20, ["--unit", "id"], 2, "--read decimal=."),
        ("Staff, March\n\nname,city\nAl,Rome\nBo,Bern\n", ["--unit", "name"], 2, "on line 1 or on line 3"),
        ("", ["--unit", "id"], 1, "is empty"),
        (CLEAN, ["--unit", "id", "--read", "t.pay.missing=N"], 2, 'has no column "pay"'),
        (CLEAN, ["--unit", "id", "--read", "t.id.decimal=,"], 2, "only missing can be given"),
    ],
    ids=range(12),
)
def test_a_failure_names_its_cause_and_leaves_no_file(gateway, tmp_path, content, options, status, message):
    save(tmp_path / "t.csv", content)
    outcome = gateway("init", "t.csv", *options)
    assert outcome.status == status and message in outcome.err
    assert os.listdir(tmp_path) == ["t.csv"]


def test_a_failure_while_writing_keeps_the_old_policy(gateway, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    save(tmp_path / "t.csv", CLEAN)
    save(tmp_path / "gateway.toml", "mine")
    assert "--force" in gateway("init", "t.csv", "--unit", "id").err
    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", full)
        assert "No space left" in gateway("init", "t.csv", "--unit", "id", "--force").err
    assert sorted(os.listdir(tmp_path)) == ["gateway.toml", "t.csv"]
    assert (tmp_path / "gateway.toml").read_text() == "mine"
    assert gateway("init", "t.csv", "--unit", "id", "--force").status == 0
    assert tables(tmp_path)["t"]["unit"] == "id"


def test_at_a_terminal_it_asks(tmp_path):
    rows = ["1,01/02/2024,5,6,N,7", *["2,01/02/2024,N,N,Y,8+"] * 2]
    save(tmp_path / "t.csv", "\n".join(["id,day,pay,rent,smokes,rooms", *rows]))
    screen, terminal = pty.openpty()
    os.write(screen, b"yes\nno\namerican\nmonth-first\nnobody\nid\n")
    done = subprocess.run(
        [GATEWAY, "init", "t.csv"], cwd=tmp_path, stdin=terminal, stdout=terminal, timeout=120
    )
    os.close(terminal)
    shown = b""
    while b"Who is protected?" not in shown:
        shown += os.read(screen, 2**16)
    os.close(screen)
    assert done.returncode == 0
    assert b'every cell of pay, rent is a number or a date, except for "N"' in shown
    day = date(2024, 1, 2)
    assert loaded(tmp_path, "t") == (
        [(1, day, 5, 6, False, "7"), *[(2, day, None, None, True, "8+")] * 2],
        [],
    )


def advised(outcome):
    (options,) = re.findall(r"run init again with (.*)", outcome.out)
    return shlex.split(options)


@pytest.mark.parametrize("marker", ["N", "not asked", "<5"])
@pytest.mark.parametrize(
    ("cell", "value"), [("7718.40", 7718.4), ("12", 12), ("2024-01-31", date(2024, 1, 31))]
)
def test_one_marker_among_numbers_gets_its_option_named(gateway, tmp_path, marker, cell, value):
    save(tmp_path / "t.csv", f"id,x\n1,{cell}\n2,{marker}\n3, {marker}\n4,\n")
    options = advised(gateway("init", "t.csv", "--unit", "id"))
    assert options == ["--force", "--read", f"missing={marker}"]
    assert "note" not in gateway("init", "t.csv", "--unit", "id", *options).out
    assert loaded(tmp_path, "t") == ([(1, value), (2, None), (3, None), (4, None)], [])


def test_a_marker_is_seen_past_the_first_thousands_of_values(gateway, tmp_path):
    save(tmp_path / "t.csv", "id,x\n" + "".join(f"{n},${n}\n{n},N\n" for n in range(5000)))
    assert "missing=N" in advised(gateway("init", "t.csv", "--unit", "id"))


@pytest.mark.parametrize(("other", "kept"), [("Y", False), ("S", "N")])
def test_a_marker_that_is_a_value_elsewhere_stays_one_there(gateway, tmp_path, other, kept):
    save(tmp_path / "t.csv", f"id,net pay,y\n1,5,N\n2,N,{other}\n3,N,N\n")
    options = advised(gateway("init", "t.csv", "--unit", "id"))
    assert options == ["--force", "--read", "t.net pay.missing=N"]
    assert gateway("init", "t.csv", "--unit", "id", *options).status == 0
    assert loaded(tmp_path, "t")[0][::2] == [(1, 5, kept), (3, None, kept)]


@pytest.mark.parametrize("cells", ["1 N M N", "1 2 N", "N N N", "007 N N"])
def test_other_texts_are_no_markers(gateway, tmp_path, cells):
    save(tmp_path / "t.csv", "id,x\n" + "".join(f"1,{cell}\n" for cell in cells.split()))
    assert "missing" not in gateway("init", "t.csv", "--unit", "id").out


def test_a_marker_in_a_typed_source_gets_its_type_named(gateway, tmp_path):
    duckdb.execute(f"COPY (FROM (VALUES (1, '1.5'), (2, 'N'), (3, 'N')) t(id, x)) TO '{tmp_path}/t.parquet'")
    assert 'give the column type = "double"' in gateway("init", "t.parquet", "--unit", "id").out


def test_the_shares_cut_are_those_that_answers_lose(gateway, tmp_path):
    random = np.random.default_rng(1)
    people = np.repeat(np.arange(2000), np.minimum(random.zipf(2, 2000), 900))
    amounts = random.integers(1, 90, len(people))
    save(tmp_path / "t.csv", "id,x\n" + "".join(f"{a},{b}\n" for a, b in zip(people, amounts, strict=True)))
    assert gateway("init", "t.csv", "--unit", "id").status == 0
    take_suggestions(tmp_path)
    assert np.minimum(np.bincount(people), tables(tmp_path)["t"]["max_rows"]).sum() >= 0.999 * len(people)

    shown = gateway("init", "t.csv", "--unit", "id", "--max-rows", 10, "--force").out
    cuts = [float(re.search(rf"([\d.]+)% +the {of}", shown)[1]) for of in ("rows", "total of x")]
    take_suggestions(tmp_path)
    policy = tmp_path / "gateway.toml"
    assert 'bounds = "best"' in policy.read_text()
    policy.write_text(re.sub(r"epsilon = \S+", "epsilon = 1e9", policy.read_text()))
    gateway("user", "add", "alice")
    sql = "/*+ bounds(declared) */ SELECT count(*), sum(x) FROM t"
    (answers,) = json.loads(gateway("query", sql, "--as", "alice", "-f", "json").out)["rows"]
    lost = 100 * (1 - np.divide(answers, [len(people), amounts.sum()]))
    assert cuts == pytest.approx(lost, abs=0.6) and min(cuts) > 10


def test_a_folder_is_linked_by_its_keys(gateway, tmp_path):
    (data := tmp_path / "data").mkdir()
    save(data / "people.csv", "id,age\n007,30\n012,40\n")
    save(data / "visits.tsv", "id\tperson_id\n1\t7\n2\t12\n3\t7\n")
    duckdb.execute(f"COPY (SELECT 1.0::DOUBLE AS visit_id, 5 AS amount) TO '{data}/charges.parquet'")
    save(data / "clinics.csv", "id,name\n1,a\n")
    save(data / "rooms.csv", "id,name\n1,a\n")
    save(data / "notes.md", "hello")
    assert "--unit people.id" in gateway("init", "data", "--unit", "id").err
    outcome = gateway("init", "data", "--unit", "person_id", "--public", "rooms", "--max-rows", 3)
    assert "notes.md is left out" in outcome.out and re.search("clinics +left out", outcome.out)
    drafted = tables(tmp_path)
    assert {name: it.get("unit") or it.get("unit_via") or it["public"] for name, it in drafted.items()} == {
        "people": "id",
        "visits": "person_id",
        "charges": {"column": "visit_id", "table": "visits", "key": "id"},
        "rooms": True,
    }
    assert drafted["people"]["entity"] == drafted["visits"]["entity"]
    assert loaded(tmp_path, "people") == ([(7, 30), (12, 40)], [])


def test_ids_that_are_not_all_numbers_are_text(gateway, tmp_path):
    save(tmp_path / "t.csv", "id\n" + "".join(f"{n}\n" for n in range(30)) + "A7\n")
    assert gateway("init", "t.csv", "--unit", "id").status == 0
    assert loaded(tmp_path, "t")[0][-1] == ("A7",)


def test_rows_taken_for_people_are_questioned_if_an_id_repeats(gateway, tmp_path):
    save(tmp_path / "t.csv", "user_id,n\n1,2\n1,3\n")
    assert "use --unit user_id" in gateway("init", "t.csv", "--one-row-per-unit").out


def test_each_sheet_of_a_workbook_is_a_table(gateway, tmp_path):
    save(tmp_path / "book.xlsx", workbook(lambda book: book.create_sheet("Last year").append(HEADER)))
    assert gateway("init", "book.xlsx", "--unit", "zip").status == 0
    assert [it["read"]["sheet"] for it in tables(tmp_path).values()] == ["Sheet", "Last year"]
    assert list(tables(tmp_path)) == ["sheet", "last_year"]


def assert_the_shop(outcome, folder):
    assert outcome.status == 0, outcome.err
    assert "tags is left out" in outcome.out
    take_suggestions(folder)
    drafted = tables(folder)
    assert {name: it.get("unit") or it["unit_via"] for name, it in drafted.items()} == {
        "people": "id",
        "visits": "patient",
        "charges": {"column": "visit", "table": "visits", "key": "id"},
    }
    assert [drafted[name]["max_rows"] for name in ("people", "visits", "charges")] == [1, 2, 5]
    assert drafted["charges"]["columns"]["amount"] == {
        "type": "decimal",
        "min": 0,
        "max": 110,
        "not_null": True,
    }
    assert drafted["charges"]["columns"]["kind"]["values"] == ["fee"]


def test_a_duckdb_file_is_linked_by_its_foreign_keys(gateway, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as shop:
        shop.execute(SHOP)
    assert_the_shop(gateway("init", "shop.duckdb", "--unit", "people.id"), tmp_path)
    assert gateway("check").out.endswith("with no warnings.\n")


def test_a_postgresql_database_is_linked_by_its_foreign_keys(gateway, tmp_path, postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as shop:
        shop.execute(SHOP)
    outcome = gateway("init", url.replace("@", ":hunter2@"), "--unit", "patient")
    assert "hunter2" not in outcome.out + outcome.err
    assert_the_shop(outcome, tmp_path)
    assert f'source = "{url}"' in (tmp_path / "gateway.toml").read_text()
    assert gateway("check").out.endswith("with no warnings.\n")
    absent = gateway("init", url.replace("@", ":hunter2@") + "x", "--force")
    assert absent.status == 1 and "does not exist" in absent.err and "hunter2" not in absent.err


def test_a_password_in_the_url_serves_until_the_draft_is_written(gateway, tmp_path, postgres, monkeypatch):
    url = postgres.new_database()
    with psycopg.connect(url) as shop:
        shop.execute(SHOP)
    url = postgres.require_password(url, "hunter2")
    outcome = gateway("init", f"{url}?password=hunter2&pool_size=2", "--unit", "patient")
    assert_the_shop(outcome, tmp_path)
    assert f'source = "{url}?pool_size=2"' in (tmp_path / "gateway.toml").read_text()
    assert "PGPASSWORD" in outcome.out and gateway("check").status == 1
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    assert gateway("check").status == 0


@pytest.mark.parametrize("rest", ["127.0.0.1:1/db?password=hun@ter2", "ann:hun/ter2@127.0.0.1:1/db"])
def test_no_part_of_a_password_is_quoted_from_a_malformed_url(gateway, rest):
    outcome = gateway("init", f"postgresql://{rest}", "--unit", "id")
    assert outcome.status == 2 and "percent-encoded" in outcome.err and "ter2" not in outcome.err
