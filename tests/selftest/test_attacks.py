import pytest

from examples.attacks import attacks


@pytest.mark.integration
def test_the_attacks_beat_duckdb_and_not_the_gateway(monkeypatch):
    monkeypatch.setattr(attacks, "QUERIES", 105)
    monkeypatch.setattr(attacks, "POLICY", attacks.POLICY.replace("queries = 200", "queries = 101"))
    found = attacks.shares_guessed()
    assert found.keys() == {"differencing", "averaging", "reconstruction"}
    for shares in found.values():
        assert shares["DuckDB"] == 1
        assert shares["gateway"] < 0.8  # five deviations above the 55% that the budget allows a sum
    assert found["averaging"]["DuckDB with noise"] > 0.9
