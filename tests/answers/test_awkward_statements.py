"""Awkward statements of analysts and their tools give PostgreSQL's rows, or withhold some and say why."""

from datetime import date

import duckdb
import psycopg
import pytest

from benchmarks.shop import warehouse
from gateway.session import Session
from tests.support.compare import assert_same, unmatched
from tests.support.gateway import CLINIC, HUGE, copied, serving
from tests.support.policies import write_policy
from tests.support.postgres import load_csv_tables

pytestmark = pytest.mark.integration

ON_CLINIC = [
    "SELECT count(DISTINCT region) FROM people",
    "SELECT sex, count(DISTINCT region) FROM people GROUP BY sex",
    "SELECT age, min(age), max(age) FROM people WHERE age BETWEEN 30 AND 45 GROUP BY age ORDER BY age",
    "SELECT avg(hours) FROM people WHERE age = 42 AND sex = 'M' AND region = 'west' HAVING count(1) > 0",
    "SELECT p.sex, avg(t.total) FROM people p JOIN (SELECT person_id, sum(cost) AS total FROM visits "
    "GROUP BY person_id) t ON p.person_id IS NOT DISTINCT FROM t.person_id GROUP BY p.sex ORDER BY 1",
    "SELECT count(*) FROM people p JOIN visits v ON p.person_id = v.person_id OR (p.person_id IS NULL AND"
    " v.person_id IS NULL)",
    "SELECT sex, min(region), max(region) FROM people GROUP BY sex ORDER BY 1",
    "SELECT count(*) FROM people WHERE date_trunc('day', last_seen - joined) > interval '1000 days'",
    "SELECT count(*) FROM visits WHERE visited_at::time < '12:00'",
    "SELECT count(*) FROM visits WHERE extract(hour FROM to_timestamp(to_char(visited_at, 'HH12:MIAM'), "
    "'HH12:MIAM')) = 9",
    "SELECT count(*) FROM people WHERE to_date(to_char(joined, 'IYYY-IW'), 'IYYY-IW') = DATE '2023-01-02'",
    r"SELECT count(*) FROM visits WHERE (SELECT (regexp_matches(clinic, '_(\d)'))[1]) = '3'",
    "SELECT count(*) FROM people WHERE repeat(sex, 2) = 'FF'",
    "SELECT count(xmin) > 0 FROM pg_namespace",
    "SELECT count(age(transactionid)) >= 0 FROM pg_locks",
    "SELECT txid_current() > 0",
    "SELECT information_schema._pg_truetypid(a.*, t.*) FROM pg_attribute a JOIN pg_type t ON t.oid = "
    "a.atttypid WHERE a.attrelid = 'people'::regclass AND a.attname = 'age'",
    "SELECT count(*) FROM pg_stat_activity WHERE pid = pg_backend_pid()",
]
ON_SHOP = [
    "SELECT EXISTS (SELECT 1 FROM orders o WHERE o.user_id = u.user_id), count(*) FROM users u GROUP BY 1",
    "SELECT d::date, count(o.amount) FROM generate_series(DATE '2026-11-01', DATE '2026-11-14', INTERVAL "
    "'1 day') d LEFT JOIN orders o ON o.ordered_at::date = d::date GROUP BY 1",
    "SELECT count(*) FROM users u JOIN LATERAL (SELECT ts FROM events e WHERE e.user_id = u.user_id ORDER"
    " BY ts LIMIT 1) f ON true",
    "SELECT to_char(sum(amount), 'FM999,999') FROM orders",
    "SELECT quote_ident('a b')",
]
SHOP = """
[tables.users]
file = "users.csv"
unit = "user_id"
max_rows = 1
columns = { user_id.type = "integer" }

[tables.events]
file = "events.csv"
unit = "user_id"
max_rows = 2000
columns = { user_id.type = "integer", ts.type = "timestamp", event_name.type = "text" }

[tables.orders]
file = "orders.csv"
unit = "user_id"
max_rows = 30
columns.user_id.type = "integer"
columns.ordered_at = { type = "timestamp", min = 2025-01-01, max = 2026-12-31 }
columns.amount = { type = "decimal", min = 0, max = 1500 }
"""


def twins(config, postgres):
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection, serving(config) as gateway:
        load_csv_tables(connection, config, gateway.service.schema)
        yield gateway, connection


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, postgres):
    yield from twins(copied(CLINIC, tmp_path_factory.mktemp("clinic")), postgres)


@pytest.fixture(scope="module")
def shop(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("shop")
    warehouse.write(folder / "shop.duckdb", date(2026, 11, 15), people=1000)
    with duckdb.connect(folder / "shop.duckdb") as engine:
        for table, columns in (
            ("users", "user_id"),
            ("events", "DISTINCT ON (user_id, ts) user_id, ts, event_name"),  # so that paths have one order
            ("orders", "user_id, ordered_at, round(amount, -1) AS amount"),
        ):
            engine.execute(f"COPY (SELECT {columns} FROM {table}) TO '{folder}/{table}.csv'")
    yield from twins(write_policy(folder, SHOP, budget=HUGE), postgres)


def both(pair, script, queries=100):
    gateway, connection = pair
    *_, reply = Session(gateway.service, gateway.exact(queries).name).run(script)
    with connection.transaction(force_rollback=True):
        *_, cursor = map(connection.execute, script.split(";"))
        return reply.result, cursor.fetchall()


def said(result):
    return " ".join(f"{notice.message} {notice.hint}" for notice in result.notices)


@pytest.mark.parametrize("sql", ON_CLINIC)
def test_on_the_clinic(clinic, sql):
    assert_same(*both(clinic, sql))


@pytest.mark.parametrize("sql", ON_SHOP)
def test_on_the_shop(shop, sql):
    result, expected = both(shop, sql, queries=10)
    if "to_char" in sql:  # a little noise is left in the sum
        assert result.rows[0][0][:-3] == expected[0][0][:-3] and len(result.rows[0][0]) > 4
    else:
        assert_same(result, expected)


def test_a_session_zone(clinic):
    sql = "SELECT count(*) FROM visits WHERE extract(hour FROM visited_at AT TIME ZONE 'UTC') = 9"
    result, expected = both(clinic, f"SET TIME ZONE 'Europe/Lisbon'; {sql}")
    assert result.rows == expected != both(clinic, sql)[1]


def test_an_average_of_intervals(clinic):
    result, ((expected,),) = both(clinic, "SELECT avg(last_seen - joined) FROM people")
    ((span,),), ((margin,),) = result.rows, result.margins
    seconds = (span.months * 30 + span.days) * 86_400 + span.microseconds / 1e6
    assert abs(seconds - expected.total_seconds()) < 4 * margin < 4000


def test_the_least_of_a_repeated_average_has_that_average_s_margin(clinic):
    means = "(SELECT region, avg(age) AS mean_age FROM people GROUP BY region) r"
    sql = f"SELECT p.region, {{}} FROM people p JOIN {means} ON r.region = p.region GROUP BY p.region"
    result, expected = both(clinic, sql.format("min(r.mean_age)"))
    assert_same(result, expected)
    for region, mean, margin in clinic[0].analyst(3).rows(sql.format("min(mean_age), margin(min(mean_age))")):
        assert abs(mean - float(dict(expected)[region])) < 3 * margin < 10


def test_a_guard_that_noise_fails_is_told(clinic):
    sql = "SELECT avg(hours) FROM people WHERE age = 42 AND sex = 'M' AND region = 'west' HAVING count(1) > 0"
    results = (clinic[0].analyst(1 + n / 1000).ask(sql) for n in range(60))
    assert "count(1) > 0" in said(next(result for result in results if not result.rows))


def test_groups_of_one_person_are_withheld_with_the_reason(clinic, shop):
    paths = "(SELECT user_id, string_agg(event_name, '>' ORDER BY ts) path FROM events GROUP BY 1) t"
    for pair, sql, shows_some in (
        (clinic, "SELECT hours, count(*) FROM people GROUP BY hours", False),
        (shop, f"SELECT path, count(*) FROM {paths} GROUP BY 1", True),
    ):
        result, expected = both(pair, sql)
        extra, absent = unmatched(result, expected)
        assert not extra and absent and all(people <= 2 for _, people in absent)
        assert bool(result.rows) == shows_some and "not public" in said(result)


def test_public_groups_without_rows_have_sums_near_zero_and_never_below(clinic):
    result, expected = both(clinic, "SELECT age, sum(income) FROM people WHERE age < 6 GROUP BY age")
    assert not expected and len(result.rows) == 6
    for (_, income), (_, margin) in zip(result.rows, result.margins, strict=True):
        assert 0 <= income < 4 * margin
