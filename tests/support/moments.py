"""Rows around the nights in which clocks change, and seeded queries that depend on the session's zone."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow
import pyarrow.parquet

from tests.support.gateway import HUGE

ZONES = [
    "America/New_York", "Europe/Paris", "Asia/Kolkata", "America/Santiago", "America/Havana",
    "Australia/Lord_Howe", "-3.5", "UTC",
]  # fmt: skip
# In these zones, clocks changed within a day of each.
NIGHTS = [(3, 10), (3, 31), (4, 7), (9, 8), (10, 6), (10, 27), (11, 3)]
TABLES = """
[tables.log]
file = "log.parquet"
unit = "pid"
max_rows = 4
columns.at = { type = "timestamptz", min = 2024-03-01, max = 2024-11-30 }
columns.until = { type = "timestamptz" }
columns.wall = { min = 2024-03-01, max = 2024-11-30 }
columns.day = { min = 2024-03-01, max = 2024-11-30 }
columns.n = { min = -3, max = 3 }
columns.written = {}

[tables.samples]
file = "samples.parquet"
public = true
columns.pid = {}
columns.at.type = "timestamptz"
columns.until.type = "timestamptz"
columns.wall = {}
columns.day = {}
columns.n = {}
columns.written = {}
"""
_TYPES = {"pid": "bigint", "at": "timestamptz", "until": "timestamptz", "wall": "timestamp", "day": "date"}
_TYPES |= {"n": "bigint", "written": "text"}


def rows(seed=1, step=timedelta(minutes=50)):
    draw, found = random.Random(seed), []
    for month, day in NIGHTS:
        for number in range(timedelta(hours=22) // step):
            wall = datetime(2024, month, day) - timedelta(hours=10) + number * step
            at = wall.replace(tzinfo=UTC)
            written = str(wall) + draw.choice(["", "", "Z", "+02", "-03:30"])
            until = at + timedelta(minutes=draw.randint(0, 3000))
            found.append([len(found) // 2, at, until, wall, wall.date(), draw.randint(-3, 3), written])
    return [*found, [len(found), *[None] * 6]]


def write_files(folder, log, zone="UTC"):
    folder.mkdir(exist_ok=True)
    for name, own in (("log", log), ("samples", rows())):
        columns = dict(zip(_TYPES, map(list, zip(*own, strict=True)), strict=True))
        pyarrow.parquet.write_table(pyarrow.table(columns), folder / f"{name}.parquet")
    (folder / "gateway.toml").write_text(f'time_zone = "{zone}"\n{HUGE}{TABLES}')
    return folder / "gateway.toml"


def load_into_postgres(connection):
    for name in ("log", "samples"):
        connection.execute(f"CREATE TABLE {name} ({', '.join(f'{c} {type}' for c, type in _TYPES.items())})")
        with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows():
                copy.write_row(row)


_EDGES = [
    "'2024-03-10'", "'2024-03-10 02:30'", "'2024-03-10 03:10'", "'2024-03-31 02:30'", "'2024-03-31 01:10+00'",
    "'2024-09-08'", "'2024-10-27 02:30'", "'2024-10-27 00:30+00'", "'2024-11-03 01:30'", "'2024-11-03'",
    "'2024-11-03 05:30Z'", "'2024-04-07 01:45'", "'2024-10-06 02:15'",
]  # fmt: skip
_MOMENTS = [
    "{m} + INTERVAL '1 day'", "{m} - INTERVAL '1 month 1 day 2 hours'", "{m} + INTERVAL '24 hours'",
    "date_trunc('day', {m})", "date_trunc('week', {m})", "date_trunc('month', {m})",
    "date_trunc('hour', {m})",
    "({m})::timestamp::timestamptz", "({m})::date::timestamptz",
    "({m}) AT TIME ZONE 'Asia/Tokyo' AT TIME ZONE 'UTC'",
    "date_trunc('hour', {m}, 'Europe/Paris')", "date_bin('6 hours', {m}, '2024-01-01')",
]  # fmt: skip
_KEYS = [
    "({m})::date", "date_trunc('day', {m})", "date_trunc('month', {m})", "date_trunc('hour', {m})",
    "extract(hour FROM {m})", "extract(dow FROM {m})", "to_char({m}, 'YYYY-MM-DD')", "to_char({m}, 'HH24')",
    "extract(timezone_hour FROM {m})", "({m})::time < '12:00'", "{m} >= {edge}",
]  # fmt: skip
_TESTS = [
    "{m} >= {edge}", "{m} < {edge}", "{m} > TIMESTAMPTZ {edge} - INTERVAL '1 day'",
    "{m} BETWEEN {edge} AND '2024-11-04'",
    "({m})::date >= {edge}", "{m} <= wall", "day < {m}", "wall >= TIMESTAMPTZ {edge}",
    "wall < TIMESTAMPTZ {edge}",
    "until - {m} > INTERVAL '1 day'", "{m} + n * INTERVAL '1 day' < until", "date_trunc('day', {m}) = day",
    "extract(hour FROM {m}) < 3", "date_trunc('month', {m}) IN ('2024-03-01', '2024-11-01')",
]  # fmt: skip
_SOURCES = [
    "log", "log", "(SELECT * FROM log WHERE n <> 0) t",
    "(SELECT pid, date_trunc('day', at) AS at, until, wall, day, n FROM log) t",
    "(SELECT pid, min(at) AS at, max(until) AS until, max(wall) wall, min(day) AS day, sum(n)::int n FROM "
    "log GROUP BY 1) t",
    "(SELECT DISTINCT pid, date_trunc('day', at) AS at, date_trunc('day', until) AS until, day::timestamp "
    "wall, day, 1 n FROM log) t",
    "(SELECT pid, at, lead(at) OVER (PARTITION BY pid ORDER BY at) AS until, wall, day, n FROM log) t",
    "(SELECT pid, at, until, wall, day, n FROM log WHERE n > 0 UNION ALL SELECT pid, day, at, wall, day, "
    "n FROM log WHERE n < 0) t",
]  # fmt: skip
_DAYS = (
    "generate_series(TIMESTAMPTZ {edge}, TIMESTAMPTZ {edge} + INTERVAL '3 days', '1 day') d LEFT JOIN log ON "
)
_BY_DAY = [
    "at >= d AND at < d + INTERVAL '1 day'",
    "date_trunc('day', at) = d",
    "at::date = d::date",
    "day = d",
]


def query(draw):
    """The SQL, and its number of keys. A count follows them."""

    def filled(form):
        moment = draw.choice(["at", "at", "at", "wall::timestamptz", "day::timestamptz"])
        moment = draw.choice(_MOMENTS).format(m=moment) if draw.random() < 0.35 else moment
        return form.format(m=moment, edge=draw.choice(_EDGES))

    if draw.random() < 0.15:
        return f"SELECT d, count(pid), count(n) FROM {filled(_DAYS)}{draw.choice(_BY_DAY)} GROUP BY 1", 1
    total = draw.choice(
        ["sum(n)", "sum(extract(hour FROM {m}))", f"count(*) FILTER (WHERE {draw.choice(_TESTS)})"]
    )
    where = f" WHERE {filled(draw.choice(_TESTS))}" if draw.random() < 0.7 else ""
    return (
        f"SELECT {filled(draw.choice(_KEYS))}, count(*), {filled(total)} "
        f"FROM {draw.choice(_SOURCES)}{where} GROUP BY 1",
        1,
    )
