import math
from itertools import pairwise

import pytest

from gateway.answer.interactive import median
from gateway.errors import GatewayError, TooLarge
from tests.interactive.tables import exact, exact_value, told

MEDIAN = {"mechanism": "median"}
CONDITIONS = ["a", "d = 'yes'", "a AND d = 'no'", "NOT a AND d = 'yes'", "a OR d = 'yes'", "a = (d = 'yes')"]


def test_the_candidates_are_every_table_of_their_size():
    rows, candidates = median.candidate_rows(4), median.all_candidates(4)
    assert len(set(map(bytes, candidates))) == math.comb(rows + 3, 3) <= median.MAX_CANDIDATES
    assert (candidates.sum(axis=1) == rows).all() and candidates.min() == 0


def test_each_update_halves_the_candidates_until_answers_are_free(gateway, monkeypatch):
    sizes, survivors = [], median.Median.survivors

    def counted(self):
        sizes.append(len(found := survivors(self)))
        return found

    monkeypatch.setattr(median.Median, "survivors", counted)
    analyst, results = gateway.analyst(10**4), []
    for number in range(6):  # each round asks the same things in new words
        for condition in CONDITIONS:
            sql = f"SELECT count(*) FROM pairs WHERE CASE WHEN {condition} THEN {number} END >= 0"
            results.append(result := analyst.ask(sql, **MEDIAN))
            assert abs(result.rows[0][0] - exact_value(sql)) <= max(result.margins[0][0], 5) < 1200
    steps = sorted(set(sizes))
    assert len(steps) > 3 and all(2 * fewer <= more for fewer, more in pairwise(steps))
    assert all("passed the check" in told(result) for result in results[-len(CONDITIONS) :])
    assert analyst.spent <= 0.5


def test_groups_and_a_single_column(gateway):
    rows = gateway.analyst(10**4).rows("SELECT ward, count(*) FROM visits GROUP BY 1", **MEDIAN)
    assert rows[:3] == [(ward, pytest.approx(1000, abs=70)) for ward in (1, 2, 5)]


@pytest.mark.parametrize("table", ["bits", "people", "vast"])
def test_a_larger_domain_is_refused_at_once(gateway, table):
    analyst = gateway.analyst()
    with pytest.raises(TooLarge, match="at most 4 combinations"):
        analyst.ask(f"SELECT count(*) FROM {table}", **MEDIAN)
    assert analyst.spent == 0


RULES = "FROM pairs, generate_series(0, 3) AS s(t)"
LOSS = "CASE WHEN a THEN abs(t - {}) ELSE t END + (d = 'yes')::int"


@pytest.mark.integration
def test_best_totals_are_measured_and_then_guessed(gateway):
    analyst, notices = gateway.analyst(10**4), []
    for number in range(4):  # each round asks the same things in new words
        for end, centre in ("min", 3), ("max", 1):
            loss = f"CASE WHEN t <> {-1 - number} THEN {LOSS.format(centre)} END"
            sums = f"SELECT a, sum({loss}) total {RULES} GROUP BY a, t"
            truths = exact(f"SELECT {end}(total) FROM ({sums}) GROUP BY a ORDER BY a")
            result = analyst.ask(f"SELECT a, {end}_sum(t, {loss}) {RULES} GROUP BY 1", **MEDIAN)
            notices.append(told(result))
            for (_, value), (_, margin), (truth,) in zip(result.rows, result.margins, truths, strict=True):
                assert abs(value - truth) <= max(margin, 20) < 5000
    assert "failed the check" in notices[0] and all("passed the check" in one for one in notices[-2:])


@pytest.mark.integration
def test_what_best_totals_teach_is_stored_and_serves_counts(gateway, monkeypatch):
    analyst, asked = gateway.analyst(10**4), "max_sum(t, (NOT a AND t <> {})::int)"
    monkeypatch.setattr(gateway.service._models, "get", lambda _: None)  # as after a restart
    for number in range(1, 6):
        analyst.ask(f"SELECT {asked.format(-number)} {RULES}", **MEDIAN)
    assert "passed the check" in told(analyst.ask("SELECT count(*) FROM pairs WHERE NOT a", **MEDIAN))
    assert "(low-sensitivity query)" in analyst.explain(f"SELECT {asked.format(0)} {RULES}", **MEDIAN)


@pytest.mark.parametrize(
    ("sql", "mechanism", "words"),
    [
        (f"min_sum(t, t) {RULES}", "pmw", "cannot answer min_sum"),
        ("min_sum(t, t) FROM pairs, generate_series(1, 2001) t", "median", "at most 2,000"),
        ("min_sum(t, t) FROM visits, generate_series(1, 3) t WHERE person > 5", "median", "column person"),
        ("max_sum(v.ward, 1) FROM visits v JOIN visits w USING (person)", "median", "twice"),
    ],
)
def test_best_totals_that_cannot_be_guessed_are_refused_before_the_charge(gateway, sql, mechanism, words):
    analyst = gateway.analyst()
    with pytest.raises(GatewayError, match=words):
        analyst.ask(f"SELECT {sql}", mechanism=mechanism)
    assert analyst.spent == 0
