"""A temporary view over growing data is a spelling like any other."""

import pytest

from gateway.session import Session
from tests.identity.support import run


@pytest.mark.integration
def test_a_standing_statement_on_a_view_shares_the_stored_days_of_its_meaning(gateway):
    analyst = gateway.analyst()
    session = Session(gateway.service, analyst.name, variables={"gateway.standing": "on"})
    daily = "SELECT ts::date, count(*) FROM {} ts >= '2026-03-06' AND ts < '2026-03-10' GROUP BY 1 ORDER BY 1"
    for name in ("buy", "cart"):
        before = analyst.spent
        run(session, f"CREATE OR REPLACE TEMP VIEW v AS SELECT * FROM events WHERE name = '{name}'")
        (viewed,), spent = run(session, daily.format("v WHERE")), analyst.spent
        (direct,) = run(session, daily.format(f"events WHERE name = '{name}' AND"))
        assert viewed.result.rows == direct.result.rows and before < spent == analyst.spent
