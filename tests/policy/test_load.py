import re
import shutil
from fractions import Fraction
from pathlib import Path

import pytest

from gateway.errors import UsageError
from gateway.policy import load_policy
from tests.support.policies import BUDGET, write_policy

PEOPLE = '[tables.people]\nfile = "people.csv"\nunit = "id"\n'
VIA = '[tables.{}]\nfile = "x.csv"\nunit_via = {{ column = "parent", table = "{}", key = "key" }}\n'


def load(folder, tables=PEOPLE, **options):
    return load_policy(write_policy(folder, tables, **options))


def test_defaults(tmp_path):
    policy = load(tmp_path)
    assert policy.ledger == str(tmp_path / "ledger.db")
    assert (policy.data_version, policy.budget.composition) == ("", "gaussian")
    assert dict(policy.analyst) == {
        "epsilon": 1,
        "delta": Fraction(1, 10**6),
        "queries": 100,
        "strict": False,
        "bounds": "declared",
        "standing": False,
        "previews": "refuse",
        "storage": "4GB",
    }
    assert (policy.server.host, policy.server.port, policy.server.memory_limit) == ("127.0.0.1", 6543, None)
    assert policy.tables["people"].entity == "id"
    assert policy.warnings() == []


def test_epsilon_and_delta_never_pass_through_a_float(tmp_path):
    policy = load(tmp_path, budget="[budget]\nepsilon = 0.100_000_000_000_000_000_1\ndelta = 1e-30")
    assert policy.budget.epsilon == Fraction(10**18 + 1, 10**19)
    assert policy.budget.delta == Fraction(1, 10**30)
    assert (policy.analyst.epsilon, policy.analyst.delta) == (policy.budget.epsilon, policy.budget.delta)


def test_a_huge_epsilon_is_accepted_with_a_warning(tmp_path):
    policy = load(tmp_path, budget="[budget]\nepsilon = 1e9\ndelta = 1e-5\n[analyst]\nepsilon = 10")
    assert policy.budget.epsilon == 10**9
    assert [warning.split()[0] for warning in policy.warnings()] == ["budget.epsilon"]


def test_basic_composition_allows_no_delta(tmp_path):
    policy = load(tmp_path, budget='[budget]\nepsilon = 2\ndelta = 0\ncomposition = "basic"')
    assert policy.analyst.delta == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "gateway.toml"
    path.write_bytes((BUDGET + PEOPLE).replace("\n", "\r\n").encode(encoding))
    assert load_policy(path).tables["people"].unit == "id"


def test_a_policy_in_another_encoding_names_the_line(tmp_path):
    (path := tmp_path / "gateway.toml").write_bytes(("\n# Zoë\n" + BUDGET + PEOPLE).encode("cp1252"))
    with pytest.raises(UsageError, match="line 2 is not UTF-8"):
        load_policy(path)


def test_where_the_policy_is_found(tmp_path, monkeypatch):
    path = write_policy(tmp_path, PEOPLE)
    other = Path(shutil.copy(path, tmp_path / "other.toml"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GATEWAY_CONFIG", raising=False)
    assert load_policy().path == load_policy(tmp_path).path == path
    monkeypatch.setenv("GATEWAY_CONFIG", "other.toml")
    assert load_policy().path == other
    assert load_policy(path).path == path
    with pytest.raises(UsageError, match="there is no policy at"):
        load_policy(tmp_path / "absent.toml")


def test_the_environment_is_read_and_its_secrets_are_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    policy = load(tmp_path, top='ledger = "postgresql://u:${SECRET}@db/ledger"')
    assert policy.ledger == "postgresql://u:hunter2@db/ledger"
    assert "hunter2" not in repr(policy)
    live = load(tmp_path, top='source = "postgresql://u:${SECRET}@db/shop"')
    assert (live.source, live.source_url) == (None, "postgresql://u:hunter2@db/shop")
    assert "hunter2" not in repr(live)


def test_another_server_retires_answers_but_another_password_does_not(tmp_path):
    def fingerprint(url):
        return load(tmp_path, top=f'source = "postgresql://{url}"').fingerprint("people")

    assert fingerprint("u:a@db/shop") == fingerprint("v:b@db/shop?password=c@d") == fingerprint("db/shop")
    assert len(set(map(fingerprint, ["db/shop", "db/test", "db:5433/shop", "staging/shop"]))) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('decimal = ","', "write read.decimal here"),
        ('read.encoding = "rot13"', "read.encoding: expected an encoding"),
        ('read.separator = "tab"', "read.separator: expected one character"),
        ('holdout_of = "people"', "holdout_of: expected a public table"),
        ('source_table = "a.b"', "only for a source that is a URL"),
        ('pmw = { columns = ["a"], share = 2 }', "pmw.share: expected a share"),
        ('columns.a.grain = "fortnight"', "grain: expected one of"),
    ],
)
def test_mistakes_in_a_tables_options(tmp_path, keys, message):
    path = write_policy(tmp_path, f'[tables.people]\nfile = "people.csv"\nunit = "id"\n{keys}')
    with pytest.raises(UsageError, match=message):
        load_policy(path)


def test_the_way_to_read_a_file_is_part_of_its_fingerprint(tmp_path):
    table = '[tables.people]\nfile = "people.csv"\nunit = "id"\n'
    policies = [load_policy(write_policy(tmp_path, table + keys)) for keys in ("", 'read.decimal = ","')]
    assert len({policy.fingerprint("people") for policy in policies}) == 2


def test_tls_paths_are_relative_to_the_policy(tmp_path):
    server = load(tmp_path, PEOPLE + '[server]\ntls_cert = "a.pem"\ntls_key = "b.pem"').server
    assert (server.tls_cert, server.tls_key) == (tmp_path / "a.pem", tmp_path / "b.pem")


def test_a_path_of_any_length_leads_to_the_entity(tmp_path):
    chain = "".join(VIA.format(f"t{n + 1}", f"t{n}") for n in range(30))
    policy = load(tmp_path, chain + '[tables.t0]\nfile = "x.csv"\nunit = "id"\nentity = "person"')
    assert {table.entity for table in policy.tables.values()} == {"person"}
    assert list(policy.tables["t0"].columns) == ["id", "key"]
    assert list(policy.tables["t30"].columns) == ["parent"]


def test_each_table_of_single_rows_has_its_own_entity(tmp_path):
    table = '[tables.{}]\nfile = "x.csv"\none_row_per_unit = true\n'
    a, b, c = load(tmp_path, "".join(map(table.format, "abc")) + 'entity = "person"').tables.values()
    assert a.entity != b.entity
    assert (a.max_rows, c.entity) == (1, "person")


def test_the_pinned_protection_keeps_its_wording(tmp_path):
    others = '[tables.s]\nfile = "s.csv"\none_row_per_unit = true\n[tables.p]\nfile = "p.csv"\npublic = true'
    assert load(tmp_path, PEOPLE + "max_rows = 3\n" + VIA.format("v", "people") + others).protection() == {
        "people": 'entity "id", unit "id"',
        "v": 'entity "id", via "parent" to "people"."key", unit "id"',
        "s": 'entity "row of s", one row per unit',
        "p": "public",
    }


def test_the_fingerprint_follows_what_affects_answers(tmp_path):
    def fingerprint(people, folder=tmp_path):
        folder.mkdir(exist_ok=True)
        return load(folder, people + "\n" + VIA.format("visits", "people")).fingerprint("visits")

    base = PEOPLE + "columns.age = { min = 0, max = 90 }"
    assert fingerprint(base) == fingerprint(base, tmp_path / "moved")
    assert fingerprint(base) == fingerprint(base.replace("{", '{ description = "x",') + '\ndescription = "y"')
    changed = [base.replace("90", "91"), base.replace(".csv", "2.csv"), base + "\nmax_rows = 2"]
    assert len({fingerprint(text) for text in [base, base.replace('"id"', '"id2"'), *changed]}) == 5


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"budget": ""}, "budget: this section is missing"),
        ({"budget": "[budget]\nepsilon = 1"}, "budget.delta: this key is missing"),
        (
            {"budget": BUDGET.replace("epsilon", "epsilom")},
            'budget.epsilom: unknown key; did you mean "epsilon"',
        ),
        ({"budget": BUDGET.replace("8.0", '"8"')}, 'to 1e9, found "8"; write it without quotes'),
        *(
            ({"budget": BUDGET.replace("8.0", bad)}, "budget.epsilon: expected a number from 1e-9 to 1e9")
            for bad in ("0", "-1", "nan", "inf", "true", "1.1e9", "1e999999999", "[1]")
        ),
        *(
            ({"budget": BUDGET.replace("1e-5", bad)}, "budget.delta: expected a number")
            for bad in ("0", "1", "-1e-5", "1e-999999999")
        ),
        ({"budget": BUDGET + "[analyst]\ndelta = 0"}, "analyst.delta: expected a number above 0"),
        ({"budget": BUDGET + "[analyst]\nqueries = 1.5"}, "analyst.queries: expected a whole number"),
        ({"budget": BUDGET + 'composition = "Gausian"'}, 'did you mean "gaussian"?'),
        ({"budget": BUDGET + 'ledger = "x.db"'}, "budget.ledger: this key belongs at the top"),
        ({"budget": "budget = 3"}, "budget: expected a table of keys"),
        ({"top": f"data_version = [0x{'f' * 5000}]"}, "a number is far too large"),
        ({"top": 'refresh = "dayly"'}, 'refresh: expected one of "hourly", "daily"'),
        ({"top": 'ledger = "mysql://x"'}, "ledger: expected a path or a postgresql:// URL"),
        ({"top": 'ledger = "${NO_SUCH_VARIABLE}"'}, "ledger: the environment variable NO_SUCH_VARIABLE"),
        ({"top": "a = " + "[" * 5000}, "nested too deeply"),
        ({"top": "a = " + "9" * 5000}, "far too large"),
        ({"top": "ledger = x"}, "not valid TOML: Invalid value (at line 1"),
    ],
)
def test_mistakes_outside_the_tables(tmp_path, options, expected):
    with pytest.raises(UsageError, match=re.escape(expected)) as raised:
        load(tmp_path, **options)
    assert raised.value.message.startswith(str(tmp_path / "gateway.toml"))


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ("[tables]", "tables: expected at least one table"),
        ('[tables.t]\nunit = "id"', 'tables.t: expected file = "..."'),
        ('[tables.t]\nfile = "t.csv"', "tables.t: expected exactly one of unit, unit_via"),
        (PEOPLE + "public = true", "found unit and public"),
        (PEOPLE + "maxrows = 1", 'tables.people.maxrows: unknown key; did you mean "max_rows"?'),
        (PEOPLE + "max_rows = 0", "tables.people.max_rows: expected a whole number from 1"),
        (PEOPLE + "max_rows = true", "tables.people.max_rows: expected a whole number from 1"),
        (
            PEOPLE + "[tables.people.pmw]",
            "tables.people.pmw.columns: this key is missing",
        ),
        (PEOPLE + 'columns."a b" = 3', 'tables.people.columns."a b": expected a table of keys'),
        (PEOPLE + "columns.a = { minimum = 0 }", 'columns.a.minimum: unknown key; did you mean "min"?'),
        (PEOPLE + 'columns.a = { type = "int" }', 'columns.a.type: expected one of "integer"'),
        (PEOPLE + "columns.a = { values = [] }", "columns.a.values: expected a list of values"),
        (PEOPLE + "columns.a = { values = [nan] }", "columns.a.values: expected texts, finite numbers"),
        (PEOPLE + "columns.a = { max = inf }", "columns.a.max: expected a finite number"),
        (PEOPLE + "columns = { a = {}, A = {} }", 'columns.A: differs only by case from "a"'),
        (PEOPLE + "columns.ID = {}", 'columns.ID: differs only by case from "id"'),
        (PEOPLE + "columns.__ROW = {}", "this name is reserved"),
        (
            PEOPLE + PEOPLE.replace("s.people", "s.People"),
            'tables.People: differs only by case from "people"',
        ),
        (PEOPLE + '[tables.t]\nfile = "t.csv"\nunit = "ID"', 'differs only by case from the entity "id"'),
        (
            '[tables.t]\nfile = "t.csv"\npublic = true\nmax_rows = 1',
            "max_rows: a public table protects nobody",
        ),
        ('[tables.t]\nfile = "t.csv"\none_row_per_unit = true\nmax_rows = 2', "max_rows: expected 1"),
        (PEOPLE + VIA.format("v", "peple"), 'unit_via.table: the policy has no table "peple"; did you mean'),
        (PEOPLE + VIA.format("v", "people") + 'entity = "firm"', 'tables.v.entity: expected "id"'),
        (VIA.format("a", "b") + VIA.format("b", "a"), "found a cycle: a -> b -> a"),
        (VIA.format("a", "a"), "found a cycle: a -> a"),
        (VIA.format("a", "p") + '[tables.p]\nfile = "p.csv"\npublic = true', 'but "p" is public'),
        (PEOPLE + '[server]\ntls_cert = "a.pem"', "server.tls_key: this key is missing"),
        (PEOPLE + "[server]\nport = 70000", "server.port: expected a whole number from 0 to 65,535"),
        (PEOPLE + '[server]\nmemory_limit = "lots"', "server.memory_limit: expected a size"),
    ],
)
def test_mistakes_in_the_tables(tmp_path, tables, expected):
    with pytest.raises(UsageError, match=re.escape(expected)):
        load(tmp_path, tables)


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("ledger = “a.db”", "straight quotes"),
        (r'ledger = "C:\data"', "single quotes"),
        ("a = 0,5", "point"),
        ("# Zoë’s\ra = 1", "line endings"),
        ('a\u00a0= "Zoë’s"', "no-break space"),
    ],
)
def test_syntax_errors_name_a_likely_cause(tmp_path, line, hint):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, top=line)
    assert hint in raised.value.hint
