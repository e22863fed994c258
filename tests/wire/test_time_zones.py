"""A session's time zone over the wire, beside a real PostgreSQL."""

import pytest

from tests.support.raw_client import RawClient
from tests.support.server import PASSWORD
from tests.wire.test_like_postgres import (  # noqa: F401
    SYNC,
    assert_same_replies,
    bind,
    both,
    describe,
    execute,
    parse,
    query,
)

AT = "SELECT TIMESTAMPTZ '2024-07-01 12:00+00' AS t, ARRAY[TIMESTAMPTZ '2024-01-01 12:00'] AS a"
SHOWN = f"SHOW timezone; {AT}, to_char(TIMESTAMPTZ '2024-07-01 12:00+00', 'HH24 TZ OF') AS c"
VALUES = [
    "'Europe/Paris'", "'america/st_johns'", '"Asia/Tokyo"', "japan", "'CET'", "'PST8PDT'", "'US/Eastern'",
    "'Etc/UTC'", "'Etc/GMT+5'", "-7", "5.75", "'+3'", "'+02:00'", "'utc+3'", "'GMT-05:30'", "'<+04>-04'",
    "INTERVAL '-08:00' HOUR TO MINUTE", "INTERVAL '5' HOUR", "INTERVAL '90 minutes'", "INTERVAL '1 day'",
    "'Nowhere/Land'", "'PST'", "''", "'../etc'", "DEFAULT", "LOCAL",
]  # fmt: skip
SCRIPTS = {
    "forms": [part for value in VALUES for part in (f"SET TIME ZONE {value}", SHOWN)],
    "other ways": [
        "SET timezone TO 'Asia/Kolkata'", SHOWN, "SELECT set_config('TimeZone', 'europe/london', false)",
        SHOWN,
        "SELECT current_setting('timezone')", "RESET TIME ZONE", SHOWN,
        "SET TIME ZONE gmt; SHOW timezone", "SET TIME ZONE 0",
        "SET SESSION timezone = 2", "RESET ALL",
        SHOWN, "SET TIME ZONE 3", "DISCARD ALL", SHOWN,
    ],
    "transactions": [
        f"SET LOCAL TIME ZONE 'Asia/Tokyo'; {AT}",
        SHOWN, "BEGIN; SET TIME ZONE 1; SAVEPOINT s; SET LOCAL TIME ZONE 2",
        SHOWN, "ROLLBACK TO s", SHOWN, "SELECT set_config('timezone', '3', true)", SHOWN, "COMMIT", SHOWN,
        "BEGIN; SET TIME ZONE 4", "SELECT nothing", "ROLLBACK", SHOWN,
    ],
    "copy and cursors": [
        "SET TIME ZONE 'America/New_York'", *(f"COPY ({AT}) TO STDOUT {it}" for it in ("", "CSV", "BINARY")),
        f"DECLARE c CURSOR WITH HOLD FOR {AT}, TIMESTAMPTZ '2024-01-01'::date AS d", "SET TIME ZONE -10",
        "FETCH c",
    ],
    "prepared": [
        "SET TIME ZONE 'Asia/Tokyo'",
        "PREPARE p(timestamptz) AS SELECT $1 AS p, TIMESTAMPTZ '2024-01-01'::date AS d, DATE "
        "'2024-01-01'::timestamptz",
        "EXECUTE p('2024-03-10')", "SET TIME ZONE 'America/New_York'", "EXECUTE p('2024-03-10')",
    ],
}  # fmt: skip


@pytest.mark.integration
@pytest.mark.parametrize("name", SCRIPTS)
def test_scripts(both, name):  # noqa: F811
    for sql in SCRIPTS[name]:
        assert_same_replies(both, [query(sql)])


def test_a_statement_that_is_prepared_in_one_zone_and_bound_in_others(both):  # noqa: F811
    sql = "SELECT $1::timestamptz AS p, $1::date AS d, TIMESTAMPTZ '2024-03-10' + INTERVAL '1 day' AS t"
    assert_same_replies(both, [query("SET TIME ZONE 'America/New_York'")])
    assert_same_replies(both, [parse(sql, "s"), describe("S", "s"), SYNC])
    for zone in ("America/New_York", "UTC", "Pacific/Auckland"):
        assert_same_replies(both, [query(f"SET TIME ZONE '{zone}'")])
        for value, code in ((b"2024-11-03 01:30", 0), (b"2024-11-03 23:00-08", 0), (bytes(8), 1)):
            steps = [bind(value, statement="s", formats=[code], results=[code]), execute(), SYNC]
            assert_same_replies(both, steps)


@pytest.mark.parametrize("given", [{"TimeZone": "asia/tokyo"}, {"options": "-c timezone=GMT+03:00"}])
def test_a_zone_at_log_in_is_the_default(server, postgres, given):
    with RawClient(server.port) as ours, RawClient(postgres.port) as theirs:
        replies = ours.log_in("analyst", PASSWORD, **given), theirs.log_in("postgres", "", **given)
        first, second = ([body for _, body in it if body.startswith(b"TimeZone")] for it in replies)
        assert first == second != []
        for sql in (SHOWN, "SET TIME ZONE 'UTC'", "SET TIME ZONE DEFAULT", SHOWN):
            assert_same_replies((ours, theirs), [query(sql)])
