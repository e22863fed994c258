"""Every kind of source gives PostgreSQL's answers in a session's time zone."""

import random

import pytest

from tests.answers.test_time_zones import assert_same_groups, reference  # noqa: F401
from tests.engines.sources import THOROUGH
from tests.support import moments
from tests.support.gateway import serving

WRITTEN = [
    "SELECT date_trunc('hour', at), count(*), sum(n) FROM log WHERE at >= '2024-10-27 00:30+00' "
    "AND at < '2024-10-28' GROUP BY 1",
    "SELECT (at + n * INTERVAL '1 day')::date, count(*), "
    "sum(extract(timezone_hour FROM written::timestamptz)) "
    "FROM log WHERE at::text LIKE '%-04' OR wall::timestamptz < until GROUP BY 1",
]


@pytest.mark.integration
def test_queries(live_engine, reference, tmp_path):  # noqa: F811
    config, draw = moments.write_files(tmp_path, moments.rows(), "Europe/Paris"), random.Random(7)
    queries = [*WRITTEN, *(moments.query(draw)[0] for _ in range(60 if THOROUGH else 6))]
    with serving(live_engine.policy(config)) as gateway:
        analyst = gateway.exact()
        for number, sql in enumerate(queries[: 1 if live_engine.name == "spark" and not THOROUGH else None]):
            analyst.zone = moments.ZONES[max(number - 1, 0) % len(moments.ZONES)]
            assert_same_groups(analyst, reference, analyst.zone, sql)
