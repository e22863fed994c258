"""The catalog tells an analyst what the policy grants them, and nothing about the data or anyone else."""

from datetime import datetime
from itertools import product

import pytest

from gateway.caller import Caller
from gateway.errors import GatewayError, Refused
from tests.catalog.twins import EVERY_CALL, EVERY_RELATION
from tests.support.gateway import serving
from tests.support.policies import write_policy
from tests.support.server import ServerProcess, add_analyst, copy_clinic

TABLES = """
[tables.people]
file = "people.csv"
unit = "id"
max_rows = 1
description = "Everyone in the study"
[tables.people.columns]
id = { type = "integer" }
region = { values = ["north", "south"], description = "Where they live" }
age = { min = 0, max = 110 }
town = {}

[tables.wards]
file = "people.csv"
one_row_per_unit = true
columns = { town = {} }
"""
HEADER = "id,region,age,town,diagnosis\n"
SIZES = """SELECT reltuples, relpages, pg_table_size(oid), pg_relation_size(oid), pg_total_relation_size(oid),
    pg_database_size(current_database()), n_live_tup, pg_stat_get_live_tuples(oid)
    FROM pg_class JOIN pg_stat_user_tables ON relid = oid WHERE oid = 'people'::regclass"""


def policy_on(folder, count):
    rows = "".join(f"{n},north,{n % 90},Oakley{n},measles\n" for n in range(count))
    return write_policy(folder, TABLES, people=HEADER + rows)


def everything(analyst, statements=EVERY_RELATION):
    """The rows or the refusal for each statement, at one fixed time."""
    caller, service, found = Caller(analyst.name, now=datetime(2030, 1, 1)), analyst.service, {}
    for sql in statements:
        try:
            found[sql] = list(service.execute(service.prepare(sql, caller), (), caller).rows)
        except GatewayError as error:
            found[sql] = error.sqlstate, error.message, error.hint
    return found


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with serving(policy_on(tmp_path_factory.mktemp("catalog"), 777)) as opened:
        yield opened


@pytest.fixture(scope="module")
def first(gateway):
    return gateway.analyst()


@pytest.mark.integration
def test_every_relation_and_function_is_the_same_whatever_the_data(first, tmp_path_factory):
    statements = EVERY_RELATION + EVERY_CALL
    expected = everything(first, statements)
    for count in (776, 0):
        with serving(policy_on(tmp_path_factory.mktemp("neighbour"), count)) as other:
            assert everything(other.analyst(), statements) == expected


@pytest.mark.integration
def test_nothing_that_another_analyst_does_shows_in_any_relation_or_function(tmp_path):
    def seen(connection):
        found = {}
        for sql in EVERY_RELATION + EVERY_CALL:
            result = connection.pgconn.exec_(sql.encode())
            cells = product(range(result.ntuples), range(result.nfields))
            found[sql] = result.error_message, [result.get_value(*cell) for cell in cells]
            connection.pgconn.exec_(b"ROLLBACK TO start")
        return found

    config = copy_clinic(tmp_path)
    with ServerProcess(config) as server, server.connect() as mine:
        mine.execute("BEGIN; SAVEPOINT start")  # the clock stands still in a transaction
        before = seen(mine)
        add_analyst(config, "rival")
        with server.connect("rival", application_name="rival's tool") as theirs:
            theirs.execute("CREATE TEMPORARY VIEW rivals_view AS SELECT region FROM people")
            theirs.execute("BEGIN; PREPARE rivals AS SELECT 1; SET work_mem = 'rival'")
            theirs.execute("SELECT count(*) FROM people")
            assert "rivals_view" in str(seen_by_them := theirs.execute("TABLE pg_class").fetchall())
            assert "analyst" not in str(seen_by_them)
            assert seen(mine) == before
        assert sum(not error and bool(cells) for error, cells in before.values()) > 100


def test_sizes_and_statistics_are_withheld(first):
    assert first.rows(SIZES) == [(-1, 0, None, None, None, None, None, None)]
    assert first.rows("TABLE pg_stats") == []
    assert first.spent == 0


def test_no_hidden_column_or_table_and_no_other_analyst_appears(gateway, first):
    limited = gateway.analyst(tables=frozenset(["people"]))
    text = str(everything(limited).values())
    assert all(word in text for word in ("people", "region", limited.name))
    assert not [word for word in ("diagnosis", "measles", "Oakley", "wards", first.name) if word in text]
    assert "wards" in str(everything(first, ["TABLE pg_class"]))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT '{}'::regclass",
        "SELECT has_table_privilege('{}', 'select')",
        "SELECT * FROM pg_class, {}",
        "SELECT nspname::regclass FROM (VALUES ('{}')) t(nspname), pg_am",
    ],
)
def test_a_table_that_is_not_granted_looks_like_a_missing_one(gateway, sql):
    limited = gateway.analyst(tables=frozenset(["people"]))
    errors = []
    for name in ("wards", "yards"):
        with pytest.raises(Refused) as caught:
            limited.ask(sql.format(name))
        errors.append((caught.value.sqlstate, caught.value.message.replace(name, ""), caught.value.hint))
    assert errors[0] == errors[1] and errors[0][0] == "42P01"


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        ("SELECT town FROM people, pg_am", "0A000"),
        ("SELECT (SELECT max(age) FROM public.people) FROM pg_am", "0A000"),
        ("SELECT * FROM pg_catalog.pg_statistic", "42501"),
        ("SELECT * FROM pg_catalog.pg_authid", "42501"),
        ("SELECT * FROM pg_am, duckdb_tables()", "42883"),
        ("SELECT * FROM pg_am, read_csv('people.csv')", "42883"),
    ],
)
def test_a_catalog_query_reaches_nothing_but_the_catalog(first, sql, sqlstate):
    with pytest.raises(Refused) as caught:
        first.ask(sql)
    assert caught.value.sqlstate == sqlstate


def test_comments_hold_the_descriptions_bounds_and_values(first):
    table, *columns = first.rows("SELECT description FROM pg_description WHERE objoid = 'people'::regclass")
    assert table[0].startswith("Everyone in the study. Private: aggregates only")
    assert columns == [
        ("Says who is protected: for joins and counts, never shown.",),
        ("Where they live. Values: north, south.",),
        ("Bounds: 0 to 110.",),
    ]
