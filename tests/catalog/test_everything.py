"""Every relation and function of PostgreSQL's either answers as it does there, or is refused by name."""

import re
from dataclasses import replace
from datetime import date, datetime

import psycopg
import pytest

from gateway.caller import Caller
from gateway.catalog.builtins import SYSTEM_RELATIONS, functions
from gateway.catalog.session_rows import UNKNOWN_ROWS
from gateway.errors import Refused
from tests.catalog.twins import CALLER, ask, call_of
from tests.support.gateway import CLINIC, copied, serving

# The gateway has no row types or locks, and records no dependencies, so these do not mention our tables.
WITHOUT_OUR_TABLES = {"pg_depend", "pg_shdepend", "pg_type", "pg_locks", "pg_stat_activity"}
WITHOUT_OUR_TABLES |= {"data_type_privileges", "udt_privileges"}
# Withheld, or a fact about this moment or this server, whose tables are read-only and have no row types.
OWN_RESULTS = re.compile(
    r"pg_(table|indexes|total_relation|relation|database|tablespace)_size|pg_stat_get_(live_tuples|numscans)"
    r"|version|now|transaction_timestamp|pg_backend_pid|pg_postmaster_start_time|txid_current|pg_current_xact_id"
    r"|pg_show_all_settings|pg_available_extension(_version)?s|pg_lock_status|pg_timezone_(names|abbrevs)"
    r"|pg_jit_available|pg_get_userbyid|pg_tablespace_location|to_regtype"
    r"|pg_(relation|column)_is_(updatable|publishable)"
)


@pytest.mark.integration
def test_every_relation_has_postgresqls_columns_and_its_rows_about_our_tables(twins):
    for (schema, name), relation in SYSTEM_RELATIONS.items():
        sql = f"TABLE {schema}.{name}"
        if not relation.readable or name in UNKNOWN_ROWS:
            with pytest.raises(Refused, match=name) as caught:
                twins.ours(sql)
            assert caught.value.sqlstate == ("0A000" if relation.readable else "42501")
        elif name != "pg_subscription":  # an ordinary role may read all but one of its columns
            ours, theirs = twins.ours(sql), twins.theirs(sql)
            assert ours.columns == theirs.columns, name
            if name not in WITHOUT_OUR_TABLES:
                counts = [sum("people" in row for row in answer.rows) for answer in (ours, theirs)]
                assert bool(counts[0]) == bool(counts[1]), name


@pytest.mark.integration
def test_every_function_gives_postgresqls_result_or_is_refused(twins):
    answered, wrong = 0, []
    for function in functions():
        sql, name = call_of(function), function["proname"]
        if ("NULL::" in sql and not name.startswith("pg_")) or function["prokind"] != "f":
            continue
        try:
            ours = twins.ours(sql)
        except Refused as error:
            if error.sqlstate in ("0A000", "42501") and name not in error.message:
                wrong.append((sql, error.message))
            continue
        answered += 1
        try:
            theirs = twins.theirs(sql)
        except psycopg.Error:  # it checks an argument that makes no sense, such as a privilege named "people"
            continue
        if ours.columns != theirs.columns or (ours.rows != theirs.rows and not OWN_RESULTS.fullmatch(name)):
            wrong.append((sql, ours, theirs))
    assert not wrong
    assert answered > 150


@pytest.mark.parametrize(
    ("sql", "sqlstate", "words"),
    [
        (
            "SELECT pg_is_wal_replay_paused()",
            "0A000",
            "the function pg_is_wal_replay_paused() is not supported",
        ),
        ("SELECT pg_terminate_backend(pid) FROM pg_stat_activity", "0A000", "pg_terminate_backend(integer,"),
        ("SELECT 1 FROM pg_am WHERE initcap(amname) IS NULL", "0A000", "initcap(text)"),
        ("SELECT count(*) FROM pg_stat_get_activity(NULL)", "0A000", "pg_stat_get_activity(integer)"),
        ("SELECT stddev(relnatts) FROM pg_class", "0A000", "stddev(smallint)"),
        ("SELECT pg_read_file('gateway.toml')", "42501", "permission denied for function pg_read_file"),
        ("SELECT pg_backend_id()", "42883", "Did you mean pg_backend_pid?"),
        ("SELECT 'lower'::regproc", "42725", "more than one function"),
        ("SELECT row_to_json(v) FROM pg_am LEFT JOIN pg_views v ON false", "0A000", "outer-joined"),
        ("SELECT xmin FROM pg_roles", "42703", "xmin"),
        ("SELECT set_config('gateway.epsilon', '1', false) FROM pg_am", "0A000", "set_config"),
    ],
)
def test_a_refusal_names_its_cause(catalog, sql, sqlstate, words):
    with pytest.raises(Refused) as caught:
        ask(catalog, sql)
    assert caught.value.sqlstate == sqlstate
    assert words in f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland", "America/Los_Angeles"])
def test_times_follow_the_sessions_zone(catalog, twins, zone):
    sql = """SELECT (TIMESTAMPTZ '2024-04-06 14:30+00')::date::text, (TIMESTAMPTZ '2024-03-10 02:30')::text,
        (TIMESTAMPTZ '2024-11-03 08:30+00')::timestamp::text, (DATE '2024-07-01')::timestamptz::text,
        (TIMESTAMP '2024-11-03 01:30')::timestamptz::text, rolvaliduntil::date::text FROM pg_user u
        JOIN pg_roles ON rolname = usename WHERE usename = current_user"""
    with twins.connection.transaction(force_rollback=True):
        twins.connection.execute(f"SET TIME ZONE '{zone}'")
        assert (
            list(ask(catalog, sql, caller=replace(CALLER, variables={"timezone": zone})).rows)
            == twins.theirs(sql).rows
        )


def test_today_is_the_zones_and_a_column_of_times_is_not_converted_wrongly(catalog):
    caller = Caller("analyst", now=datetime(2030, 1, 1, 20), variables={"timezone": "Asia/Tokyo"})
    assert ask(catalog, "SELECT current_date, version()", caller=caller).rows[0][0] == date(2030, 1, 2)
    with pytest.raises(Refused, match="zone other than UTC"):
        ask(catalog, "SELECT t::date FROM pg_am, (SELECT now() t) x", caller=caller)


def test_transaction_ids_follow_the_clock_and_every_row_looks_new(catalog):
    sql = "SELECT txid_current(), max(age(xmin)) FROM pg_class"
    (first,), (second,) = (
        ask(catalog, sql, caller=Caller("analyst", now=datetime(2030, 1, 1, 0, minute))).rows
        for minute in (0, 1)
    )
    assert (second[0] - first[0], first[1], second[1]) == (60, 0, 0)


def test_what_datagrip_excel_and_looker_ask_of_the_clinic(tmp_path):
    with serving(copied(CLINIC, tmp_path)) as gateway:
        analyst = gateway.analyst()
        assert analyst.value("SELECT count(xmin) > 0 FROM pg_namespace") is True
        assert analyst.value("SELECT count(age(transactionid)) >= 0 FROM pg_locks") is True
        assert analyst.value("SELECT txid_current() > 0") is True
        type_of_age = """SELECT information_schema._pg_truetypid(a.*, t.*) FROM pg_attribute a
            JOIN pg_type t ON t.oid = a.atttypid
            WHERE a.attrelid = 'people'::regclass AND a.attname = 'age'"""
        assert analyst.value(type_of_age) == 20
        assert analyst.value("SELECT count(*) FROM pg_stat_activity WHERE pid = pg_backend_pid()") == 1
        assert analyst.spent == 0
