"""argmin_sum, mode and the fits, against solvers without privacy."""

import numpy as np
import pytest
from scipy.optimize import minimize

from gateway.errors import GatewayError
from gateway.util import progress

FEATURES = "age, education_num, hours_per_week"
LOSSES = {
    "linear": lambda fitted, y: (fitted - y) ** 2,
    "logistic": lambda fitted, y: np.logaddexp(0, fitted) - y * fitted,
    "svm": lambda fitted, y: np.maximum(0, 1 - (2 * y - 1) * fitted),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_fit_at_epsilon_1_is_near_the_exact_one(census, plain, loss):
    y, *columns = np.array(
        plain.execute(f"SELECT income_band = '>50K', 1, {FEATURES} FROM census").fetchall(), float
    ).T
    x, analyst, steps = np.array(columns).T, census.analyst(1, queries=1), []
    with progress.watching(lambda _, done, total: steps.append(done / total)):
        ours = analyst.value(f"SELECT fit_{loss}(income_band = '>50K', {FEATURES}) FROM census")

    def mean_loss(theta):
        return LOSSES[loss](x @ theta, y).mean()

    assert mean_loss(ours) - minimize(mean_loss, ours, method="Nelder-Mead").fun < 0.002
    assert mean_loss(ours) < mean_loss(np.zeros(4)) - 0.05
    assert (analyst.spent, steps[-1]) == (pytest.approx(1), 1)
    assert analyst.rows("SELECT count(*) FROM gateway.history") == [(1,)]


def test_fits_by_group_with_several_rows_a_person_and_a_ridge(health, plain):
    analyst, where = health.analyst(10**7), "FROM health WHERE year < 3 GROUP BY 1 ORDER BY 1"
    exact = plain.execute(
        f"SELECT female, regr_intercept(mhi, xage), regr_slope(mhi, xage) {where}"
    ).fetchall()
    fits = analyst.rows(f"SELECT female, fit_linear(mhi, xage), fit_linear(mhi, xage, ridge => 10) {where}")
    for (_, *line), (_, free, held) in zip(exact, fits, strict=True):
        assert free == pytest.approx(line, abs=1e-3, rel=1e-3)
        assert abs(held[1]) < abs(free[1]) / 10


def test_a_loss_of_ones_own(census, plain):
    fit = "fit_loss(abs(hours_per_week - theta(1, 0, 80)) + power(age - 10 * theta(2, 0, 10), 2) / 50)"
    ((theta, margin),) = census.analyst(10**7).rows(f"SELECT {fit}, margin({fit}) FROM census WHERE age < 25")
    median, mean = plain.execute(
        "SELECT median(hours_per_week), avg(age) FROM census WHERE age < 25"
    ).fetchone()
    assert theta == pytest.approx((median, mean / 10), rel=0.02)
    assert margin > 0


def test_argmin_and_mode(health, plain):
    analyst = health.analyst(10**7)
    sql = (
        "SELECT female, argmin_sum(t, abs(num - t)) FROM health, "
        "generate_series(1, 15) t WHERE year = 1 GROUP BY 1"
    )
    assert (
        analyst.rows(sql)
        == plain.execute(
            "SELECT female, median(num) FROM health WHERE year = 1 GROUP BY 1 ORDER BY 1"
        ).fetchall()
    )
    assert "minimisation query" in analyst.explain(sql)
    assert "score by 70;" in analyst.explain(sql)  # five rows, each with a loss from 0 to 14
    sql = "SELECT site, mode() WITHIN GROUP (ORDER BY coins) FROM health GROUP BY 1 ORDER BY 1"
    assert analyst.rows(sql) == plain.execute(sql).fetchall()


def test_the_margin_bounds_the_excess_loss(census, plain):
    choice = "mode() WITHIN GROUP (ORDER BY occupation)"
    rows = census.analyst(1).rows(
        f"SELECT age, sex, {choice}, margin({choice}) FROM census GROUP BY 1, 2", epsilon=0.5
    )
    counts = plain.execute("SELECT age, sex, histogram(occupation) FROM census GROUP BY 1, 2").fetchall()
    counts = {(age, sex): histogram for age, sex, histogram in counts}
    excess = [
        (max(h.values()) - h.get(chosen, 0), m)
        for age, sex, chosen, m in rows
        if (h := counts.get((age, sex)))
    ]
    assert sum(lost > margin for lost, margin in excess) <= 0.1 * len(excess)
    assert sum(lost > 0 for lost, _ in excess) > 10


def test_a_constant_feature_gets_zero(census):
    result = census.analyst(10**7).ask("SELECT fit_linear(hours_per_week, age) FROM census WHERE age = 30")
    assert result.rows[0][0][1] == 0
    assert "constant" in result.notices[0].message
    fit = "SELECT fit_linear(hours_per_week, age) f FROM census WHERE age = 30"
    assert census.analyst(10**7).rows(f"SELECT f[1], f[2], f[3] FROM ({fit}) t") == [
        (*result.rows[0][0], None)
    ]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("argmin_sum(t, abs(inpdol - t)) FROM health, generate_series(1, 5) t", "has no bound"),
        ("argmin_sum(t, num) FROM health, generate_series(5, 1) t", "no candidates"),
        ("argmin_sum(t, num) FROM health, generate_series(1, 20000) t", "at most 10,000"),
        ("mode() WITHIN GROUP (ORDER BY inpdol) FROM health", "public list"),
        ("fit_logistic(mdvis, xage) FROM health", "between 0 and 1"),
        ("fit_linear(mhi, inpdol) FROM health", "no bounds"),
        ("fit_linear(mhi, xage, ridge => -1) FROM health", "ridge must be"),
        ("fit_linear(mhi, xage) FROM health GROUP BY mdvis, plan", "at most 256 groups"),
        ("fit_loss(abs(mhi - theta(2, 0, 1))) FROM health", "theta.1"),
        ("fit_loss(floor(mhi - theta(1, 0, 1))) FROM health", "gradient"),
        ("fit_loss(power(inpdol - theta(1, 0, 1), 2)) FROM health", "no bound"),
    ],
)
def test_what_cannot_be_minimised_is_refused_before_the_charge(health, sql, words):
    analyst = health.analyst()
    with pytest.raises(GatewayError, match=words):
        analyst.ask(f"SELECT {sql}")
    assert analyst.spent == 0
