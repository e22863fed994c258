"""In any session time zone, and under any policy's, answers are those of a real PostgreSQL in that zone."""

import os
import random
import re
from contextlib import ExitStack
from datetime import datetime, timedelta

import psycopg
import pytest

from gateway.caller import Caller
from gateway.errors import Refused
from gateway.formats.answers import texts_of
from gateway.formats.values import to_text
from gateway.session import Session
from gateway.sql.time_zones import time_zone
from tests.engines.sources import PostgreSQL
from tests.publishing.support import EXACT, publish
from tests.support import growing, moments
from tests.support.compare import margins_of
from tests.support.gateway import serving

QUERIES = int(os.environ.get("GENERATED_QUERIES", 80))
POLICY_ZONES = ["UTC", "Europe/Paris"]
PAIRS = [  # of the policy's zone and the session's
    (own, zone)
    for at, zone in enumerate(moments.ZONES)
    for own in (POLICY_ZONES[::-1] if QUERIES > 80 else [POLICY_ZONES[at in (0, 1, 4, 7)]])
]
EXPRESSIONS = r"""
    at ; at::date ; at::timestamp ; at::time ; at::text ; 'at ' || at ; concat(at, wall) ; wall::timestamptz
    day::timestamptz ; written::timestamptz ; written::timestamp ; date(at) ; coalesce(at, wall, day)
    at < wall ; at >= day ; wall = at ; at - wall ; until - at ; at - day ; least(at, wall) ; nullif(wall, at)
    at >= '2024-11-03 01:30' ; at < '2024-10-27 02:30+02' ; at >= '2024-03-10 02:30' ; at > DATE '2024-09-08'
    wall >= TIMESTAMPTZ '2024-03-10 07:10+00' ; wall < TIMESTAMPTZ '2024-11-03 05:30+00'
    day = TIMESTAMPTZ '2024-09-08' ; day::timestamptz = ANY ('{2024-03-10,2024-09-08}')
    date_trunc('day', at) = ANY (ARRAY[DATE '2024-03-10', DATE '2024-11-03'])
    at IN ('2024-03-09 14:00+00', wall)
    date_trunc('second', at) ; date_trunc('minute', at) ; date_trunc('hour', at) ; date_trunc('day', at)
    date_trunc('week', at) ; date_trunc('month', at) ; date_trunc('year', at) ; date_trunc('week', day)
    date_trunc('day', at, 'Asia/Tokyo') ; date_trunc('hour', at, 'America/New_York')
    date_trunc('day', at)::date
    date_trunc('day', at) + INTERVAL '1 day' ; date_trunc('day', at)::timestamp ; date_trunc('h' || 'our', at)
    extract(hour FROM at) ; extract(minute FROM at) ; extract(dow FROM at) ; extract(epoch FROM at)
    extract(timezone FROM at) ; extract(timezone_hour FROM at) ; extract(timezone_minute FROM at)
    date_part('day', at) ; extract(epoch FROM day::timestamptz) ; extract(hour FROM day::timestamptz)
    to_char(at, 'YYYY-MM-DD HH24:MI') ; to_char(at, 'Dy "at" FMHH12 AM OF') ; to_char(at, 'TZ tz FMOF')
    to_char(day, 'DD HH24') ; to_char(wall, 'HH24 TZ') ; to_timestamp(left(written, 16), 'YYYY-MM-DD HH24:MI')
    to_date(left(written, 10), 'YYYY-MM-DD') ; to_timestamp(1711846800 + n * 1800)
    at + INTERVAL '1 day' ; at - INTERVAL '1 day' ; at + INTERVAL '24 hours'
    at + INTERVAL '1 mon -31 days 1:00'
    at + n * INTERVAL '1 day' ; at - n * INTERVAL '1 month 1 day 1 hour' ; at + TIME '12:00'
    day + INTERVAL '1 day'
    age(until, at) ; age(at, day) ; date_bin('1 day', at, '2024-01-01') ; at AT TIME ZONE 'Europe/Paris'
    wall AT TIME ZONE 'Asia/Tokyo' ; at AT TIME ZONE INTERVAL '2 hours' ; wall AT TIME ZONE INTERVAL '2 hours'
    day AT TIME ZONE 'UTC' ; make_timestamptz(2024, 3, 10, (n + 3)::int, 30, 0) ; TIMESTAMPTZ '1890-01-01'
    TIMESTAMPTZ 'epoch' ; ('2024-10-27 ' || '02:30')::timestamptz ; '2024-03-31 02:30'::text::timestamptz
    (SELECT max(s.at) FROM samples s WHERE s.at < samples.at) ; at IN (SELECT day::timestamptz FROM samples)
"""
STATEMENTS = [
    *(
        f"SELECT d, d::date, d + INTERVAL '1 day' FROM generate_series({arguments}) d"
        for arguments in (
            "DATE '2024-03-08', DATE '2024-03-12', '1 day'",
            "DATE '2024-09-06', DATE '2024-09-10', '1 day'",
            "TIMESTAMPTZ '2024-03-08 02:30', '2024-04-02', '1 day'",
            "TIMESTAMPTZ '2024-11-05 01:30', '2024-10-25', '-1 day'",
            "TIMESTAMPTZ '2024-11-03 05:30+00', '2024-11-05', '1 day 1 hour'",
            "TIMESTAMPTZ '2024-10-26 22:00', '2024-10-27 05:00', '1 hour'",
            "TIMESTAMPTZ '2024-01-31', '2024-12-31', '1 month'",
            "TIMESTAMPTZ '2024-02-01', '2024-01-01', '1 day'",
        )
    ),
    "SELECT t, t::date FROM (VALUES (TIMESTAMPTZ '2024-03-10 02:30'), (DATE '2024-09-08')) v(t) ORDER BY 1",
    "SELECT at FROM samples INTERSECT SELECT wall FROM samples ORDER BY 1",
    "SELECT DISTINCT date_trunc('day', at) FROM samples ORDER BY 1 DESC",
    "SELECT wall::timestamptz, count(*) FROM samples GROUP BY 1 ORDER BY 1",
    "WITH d AS (SELECT date_trunc('day', at) t, max(at) m FROM samples GROUP BY 1) "
    "SELECT a.t, a.m, b.t - a.t FROM d a LEFT JOIN d b ON b.t = a.t + INTERVAL '1 day' ORDER BY 1",
    "SELECT current_date, current_date::timestamptz, date_trunc('week', now()), age(DATE '2020-01-01')",
]


@pytest.fixture(scope="module")
def reference(postgres):
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection:
        moments.load_into_postgres(connection)
        yield connection


@pytest.fixture(scope="module")
def analysts(tmp_path_factory):
    """For each policy's zone, an analyst with negligible noise."""
    with ExitStack() as stack:
        found = {}

        def analyst(policy_zone, zone):
            if policy_zone not in found:
                config = moments.write_files(tmp_path_factory.mktemp("moments"), moments.rows(), policy_zone)
                found[policy_zone] = stack.enter_context(serving(config)).exact(20 * QUERIES + 100)
            found[policy_zone].zone = zone
            return found[policy_zone]

        yield analyst


def theirs(connection, zone, sql):
    connection.execute("SELECT set_config('timezone', %s, false)", [zone])
    result = connection.pgconn.exec_(sql.encode())
    assert result.nfields, (sql, result.error_message)
    cells = ([result.get_value(row, at) for at in range(result.nfields)] for row in range(result.ntuples))
    return [[None if cell is None else cell.decode() for cell in row] for row in cells]


def printed(result, zone):
    rules, oids = time_zone(zone).rules, [column.oid for column in result.columns]
    return [
        [None if value is None else to_text(value, oid, rules) for value, oid in zip(row, oids, strict=True)]
        for row in result.rows
    ]


def plain(text):
    return float(text) if text and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else text


@pytest.mark.parametrize(
    ("policy_zone", "zone"),
    [PAIRS[0], *(pytest.param(*it, marks=pytest.mark.integration) for it in PAIRS[1:])],
)
def test_expressions_and_series(analysts, reference, policy_zone, zone):
    analyst, texts = analysts(policy_zone, zone), re.split(r"\s+;\s+|\s*\n\s*", EXPRESSIONS.strip())
    if zone == "America/Santiago":  # its hours have had two names
        texts = [text.replace("TZ tz ", "") for text in texts]
    if zone == "America/Havana":  # PostgreSQL borrows a month where a later moment has an earlier reading
        texts.remove("age(at, day)")
    sql = f"SELECT {', '.join(texts)} FROM samples ORDER BY pid, samples.wall"
    for ours, other in zip(printed(analyst.ask(sql), zone), theirs(reference, zone, sql), strict=True):
        for text, value, expected in zip(texts, ours, other, strict=True):
            assert plain(value) == plain(expected), (text, other[0])
    for sql in STATEMENTS:
        assert printed(analyst.ask(sql), zone) == theirs(reference, zone, sql), sql


def assert_same_groups(analyst, reference, zone, sql):
    expected = {plain(key): rest for key, *rest in theirs(reference, zone, sql)}
    result = analyst.ask(sql)
    for (key, count, total), margins in zip(printed(result, zone), margins_of(result), strict=True):
        other = expected.pop(plain(key), ["0", None])
        assert count == other[0], (sql, key)
        assert other[1] is None or float(total) == pytest.approx(
            float(other[1]), abs=0.01 + 4 * (margins[-1] or 0)
        ), (sql, key)
    # Only a private key, or NULL, may be hidden: a public key that is missing has fallen out of its domain.
    is_private = any("not public" in notice.message for notice in result.notices)
    assert all(int(count) <= 12 and (is_private or key is None) for key, (count, _) in expected.items()), sql
    return is_private


@pytest.mark.integration
@pytest.mark.parametrize(("policy_zone", "zone"), PAIRS)
def test_generated_queries(analysts, reference, policy_zone, zone):
    draw, analyst = random.Random(policy_zone + zone), analysts(policy_zone, zone)
    for _ in range(QUERIES // 16):
        assert_same_groups(analyst, reference, zone, moments.query(draw)[0])


@pytest.mark.integration
@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Australia/Lord_Howe", "America/Havana"])
def test_keys_stay_public_and_the_range_has_no_further_groups(analysts, reference, zone):
    where = "FROM log WHERE at >= '2024-10-05' AND at < '2024-11-05' GROUP BY 1"
    for own in POLICY_ZONES:
        for key in ("at::date", "date_trunc('hour', at)", "to_char(at, 'Mon DD')"):
            sql = f"SELECT {key}, count(*), sum(n) {where}"
            assert not assert_same_groups(analysts(own, zone), reference, zone, sql), sql
        assert len(analysts(own, zone).rows(f"SELECT date_trunc('day', at), count(*) {where}")) == 31


@pytest.mark.integration
@pytest.mark.parametrize(
    ("sql", "matters"),
    [
        ("SELECT count(*) FROM log WHERE at >= '2024-04-01 00:00+00' AND until > at", False),
        ("SELECT date_trunc('month', day), count(*) FROM log WHERE wall >= '2024-04-01' GROUP BY 1", False),
        ("SELECT count(*) FROM log WHERE at >= '2024-04-01'", True),
        ("SELECT at::date, count(*) FROM log GROUP BY 1", True),
    ],
)
def test_a_stored_answer_serves_another_zone_unless_the_zone_matters(analysts, sql, matters):
    first = analysts("Europe/Paris", "UTC").ask(sql)
    second = analysts("Europe/Paris", "America/New_York").ask(sql)
    assert (first.replayed, second.replayed) == (False, not matters)
    assert matters or [row[-1] for row in first.rows] == [row[-1] for row in second.rows]


def test_a_statement_that_cannot_be_done_in_a_zone_is_refused_alone(analysts):
    analyst = analysts("Europe/Paris", "America/Santiago")
    spent, session = (
        analyst.spent,
        Session(analyst.service, analyst.name, variables={"TimeZone": analyst.zone}),
    )
    with pytest.raises(Refused, match="must have constant arguments"):
        list(session.run("SELECT * FROM generate_series((SELECT min(at) FROM samples), now(), '1 day')"))
    assert last(session, "SHOW timezone") == [["America/Santiago"]] and analyst.spent == spent


@pytest.mark.integration
def test_a_statement_that_a_zone_makes_too_large_is_refused(analysts):
    items = ", ".join(f"to_char(at + INTERVAL '{n} days', '{'OF ' * 60}')" for n in range(40))
    with pytest.raises(Refused, match="adds more than 50,000 operations"):
        analysts("Europe/Paris", "Asia/Tokyo").ask(f"SELECT {items} FROM samples")


def last(session, script):
    *_, reply = session.run(script)
    return list(texts_of(reply.result)[1])


def test_a_session_starts_in_the_zone_of_the_policy(analysts):
    analyst = analysts("Europe/Paris", None)
    session = Session(analyst.service, analyst.name)
    assert last(session, "SET TIME ZONE 'UTC'; RESET ALL; SHOW timezone") == [["Europe/Paris"]]
    assert last(session, "SELECT min(at) FROM samples") == [["2024-03-09 15:00:00+01"]]


@pytest.mark.integration
def test_a_column_without_the_type_is_a_timestamp_only_in_the_zone_of_the_policy(tmp_path):
    config = moments.write_files(tmp_path, moments.rows())
    config.write_text(config.read_text().replace('at.type = "timestamptz"', "at = {}"))
    with serving(config) as gateway:
        session = Session(gateway.service, gateway.exact().name)
        first = "SELECT min(at) AS at FROM samples WHERE at > TIMESTAMPTZ '2024-03-09 14:00'"
        assert last(session, f"PREPARE p AS {first}; CREATE TEMP VIEW v AS TABLE samples; EXECUTE p") == [
            ["2024-03-09 14:50:00"]
        ]
        assert last(session, f"SET TIME ZONE 9; {first}") == [["2024-03-09 23:00:00+09"]]
        assert last(session, "EXECUTE p") == [["2024-03-09 23:50:00"]]  # its type and its literal stay
        assert last(session, "SET search_path = synthetic; EXECUTE p") == [["2024-03-09 23:50:00"]]
        assert last(session, "RESET search_path; SELECT min(at)::timestamp FROM v") == [
            ["2024-03-09 23:00:00"]
        ]
        described = "SELECT DISTINCT data_type FROM information_schema.columns WHERE column_name = 'at'"
        assert last(session, f"DROP VIEW v; {described}") == [["timestamp with time zone"]]


@pytest.mark.integration
def test_made_up_rows_have_moments_too(analysts):
    analyst = analysts("Europe/Paris", "Asia/Tokyo")
    for table, settings in (("synthetic.log", {}), ("log", {"previews": "synthetic"})):
        rows = analyst.rows(f"SELECT at, at::timestamp FROM {table} WHERE at IS NOT NULL LIMIT 5", **settings)
        assert [local - at for at, local in rows] == [timedelta(hours=9)] * 5


@pytest.mark.integration
def test_a_noisy_moment_keeps_its_margin_on_any_clock(analysts):
    result = analysts("Europe/Paris", "Asia/Tokyo").ask("SELECT median(at), median(at)::timestamp FROM log")
    ((moment, local),), ((margin, same),) = result.rows, result.margins
    assert local - moment == timedelta(hours=9) and margin == same is not None


@pytest.mark.integration
@pytest.mark.parametrize("own", POLICY_ZONES)
def test_a_publication_serves_the_days_of_the_policy_alone(tmp_path, reference, own):
    config = moments.write_files(tmp_path, moments.rows(), own)
    config.write_text(config.read_text() + '[tables.log.publish]\ncolumns = ["at"]\n')
    sql = "SELECT date_trunc('month', at), count(*) FROM log WHERE at >= '2024-09-01' GROUP BY 1 ORDER BY 1"
    with serving(config) as gateway:
        publish(gateway, "log", EXACT)
        analyst = gateway.exact()
        assert printed(analyst.ask(sql, mechanism="published"), own) == theirs(reference, own, sql)
        analyst.zone = "Asia/Tokyo"
        with pytest.raises(Refused, match=r"cuts through a published bin|the policy's time zone"):
            analyst.ask(sql, mechanism="published")


DASHBOARD = [
    "SELECT ts::date, count(*) FROM events WHERE ts >= current_date - 12 GROUP BY 1",
    "SELECT date_trunc('week', ts)::date, count(DISTINCT id) FROM (SELECT * FROM events) e "
    "WHERE ts >= '2026-03-02' GROUP BY 1",
    "SELECT d::date, count(DISTINCT id) FROM generate_series(current_date - 9, current_date - 2, '1 day') d "
    "JOIN events ON ts >= d - INTERVAL '6 days' AND ts < d + INTERVAL '1 day' GROUP BY 1",
    "SELECT d::date, count(id) FROM generate_series(current_date - 9, current_date - 2, '1 day') d "
    "LEFT JOIN events ON ts::date = d::date GROUP BY 1",
]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("own", "zone"),
    [("Europe/Paris", "Europe/Paris"), ("Europe/Paris", "Asia/Tokyo"), ("UTC", "America/Denver")],
)
def test_a_dashboard_keeps_its_days_in_the_zone_of_the_policy_and_is_right_in_others(
    tmp_path, postgres, own, zone
):
    shop = growing.Shop(tmp_path)
    shop.change("SET TimeZone = 'UTC'; ALTER TABLE events ALTER ts TYPE timestamptz")
    text = (config := shop.config()).read_text()
    config.write_text(
        f'time_zone = "{own}"\n' + text.replace("ts.min", 'ts.type = "timestamptz"\ncolumns.ts.min')
    )
    with (
        shop.serving(config=config) as gateway,
        psycopg.connect(postgres.new_database(), autocommit=True) as other,
    ):
        PostgreSQL.load(other, "events", tmp_path / "events.parquet")
        other.execute(f"DELETE FROM events WHERE ts >= '2026-04-03 00:00 {own}'")
        name = gateway.exact().name
        caller = Caller(name, now=datetime(2026, 4, 3, 9), variables={"timezone": zone})
        for sql in DASHBOARD:
            result = gateway.service.run(sql, caller)
            expected = theirs(other, zone, sql.replace("current_date", "DATE '2026-04-03'") + " ORDER BY 1")
            assert sorted(printed(result, zone)) == expected, sql
            assert any("not the sealed days" in it.message for it in result.notices) == (own != zone)
            earlier = gateway.service.run(
                sql.replace("- 12", "- 5").replace("- 9", "- 5").replace("03-02", "03-09"), caller
            )
            assert earlier.replayed or own != zone, sql
