"""Moments on the command line, from a draft of the policy to an answer."""

import duckdb
import pytest

from tests.support.server import add_analyst


@pytest.mark.integration
def test_a_column_with_a_zone_is_drafted_as_one_and_printed_in_the_session_zone(gateway, tmp_path):
    with duckdb.connect(tmp_path / "data.duckdb") as database:
        database.execute(
            "CREATE TABLE t AS SELECT i id, TIMESTAMPTZ '2024-07-01 12:00+00' seen FROM range(9) r(i)"
        )
    assert gateway("init", "data.duckdb", "--unit", "id").status == 0
    config = tmp_path / "gateway.toml"
    text = config.read_text()
    assert 'seen.type = "timestamptz"' in text
    config.write_text(
        text.replace("seen.type", "seen.min = 2024-07-01T12:00:00Z\nseen.max = 2024-08-01\nseen.type")
    )
    add_analyst(config, "analyst")
    script = "SET TIME ZONE -7; SELECT seen::date, count(*) FROM t WHERE seen < '2024-07-03' GROUP BY 1"
    assert gateway("check", "--queries", "-", stdin=script.encode()).status == 0
    for format in ("table", "csv", "json"):
        sql = "SET TIME ZONE -7; SELECT min(seen) FROM t"
        assert "2024-07-01 05:00:00-07" in gateway("query", sql, "--as", "analyst", "-f", format).out
