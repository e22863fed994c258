"""Coefficient tables, weights, sampling error and tests, against the textbook's formulas."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from gateway.errors import GatewayError
from tests.support import growing
from tests.support.gateway import Analyst, serving

Z = 1.959964
slow = pytest.mark.integration


def arrays(plain, sql):
    return np.array(plain.execute(sql).fetchall(), float).T


def table_of(fit, arguments):
    call = f"{fit}({arguments})"
    return f"SELECT unnest(fit_terms({arguments})), unnest({call}), unnest(margin({call}))"


def test_a_coefficient_table_with_a_square_a_text_weights_and_clustered_errors(health, plain):
    arguments = "mhi, xage, xage * xage, female::text, weight => num"
    terms, estimates, margins = zip(
        *health.analyst(10**7).rows(f"{table_of('fit_linear', arguments)} FROM health", sampling="on"),
        strict=True,
    )
    person, y, w, *x = arrays(plain, "SELECT zper, mhi, num, 1, xage, xage * xage, female FROM health")
    x, people = np.array(x).T, np.unique(person, return_inverse=True)[1]
    bread = np.linalg.inv((x.T * w) @ x)
    exact = bread @ (x.T * w) @ y
    scores = np.array([np.bincount(people, part * w * (y - x @ exact)) for part in x.T])
    assert terms == ("(intercept)", "xage", "xage * xage", "female = 1")
    assert estimates == pytest.approx(exact, rel=1e-3)
    assert margins == pytest.approx(Z * np.sqrt(np.diag(bread @ scores @ scores.T @ bread)), rel=0.02)


@slow
@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
def test_a_logistic_table_has_the_sandwich_errors(census, plain, mechanism):
    sql = table_of("fit_logistic", "income_band = '>50K', age, age * age, sex")
    rows = census.exact().rows(f"{sql} FROM census", sampling="on", mechanism=mechanism, epsilon=2000)
    _, estimates, margins = zip(*rows, strict=True)
    y, *x = arrays(plain, "SELECT income_band = '>50K', 1, age, age * age, sex = 'Male' FROM census")
    x, exact = np.array(x).T, np.zeros(4)
    for _ in range(20):
        chance = 1 / (1 + np.exp(-x @ exact))
        bread = np.linalg.inv((x.T * chance * (1 - chance)) @ x)
        exact -= bread @ x.T @ (chance - y)
    assert estimates == pytest.approx(exact, rel=5e-3)
    sandwich = bread @ (x.T * (chance - y) ** 2) @ x @ bread
    assert margins == pytest.approx(Z * np.sqrt(np.diag(sandwich)), rel=0.05)


@slow
def test_at_a_real_price_a_square_is_not_shrunk_and_the_margins_hold(census, plain):
    y, *x = arrays(plain, "SELECT hours_per_week, 1, age, age * age, education_num FROM census")
    exact = np.linalg.lstsq(np.array(x).T, y, rcond=None)[0]
    sql = f"{table_of('fit_linear', 'hours_per_week, age, age * age, education_num')} FROM census"
    tables = [census.analyst(1 + run / 1e6, queries=20).rows(sql) for run in range(15)]
    estimates, margins = np.array([[row[1:] for row in rows] for rows in tables]).transpose(2, 0, 1)
    assert np.median(estimates, axis=0)[1:3] == pytest.approx(exact[1:3], rel=0.13)
    assert np.mean(np.abs(estimates - exact) <= margins) > 0.75
    assert (np.median(margins, axis=0)[1:3] < 0.3 * np.abs(exact[1:3])).all()


@slow
def test_what_the_data_cannot_support_has_an_infinite_margin(census):
    sql = table_of("fit_linear", "hours_per_week, age, 2 * age, education_num")
    result = census.analyst(10**4).ask(f"{sql} FROM census WHERE race = 'Black'")
    assert [np.isinf(margin) for *_, margin in result.rows[1:]] == [True, True, False]
    assert any("cannot support" in notice.message and notice.warning for notice in result.notices)


@slow
def test_unnest_keeps_each_group_together_and_pads_with_null(census):
    sql = "SELECT sex, unnest(fit_terms(age, race)), unnest(fit_terms(age, fnlwgt)) FROM census GROUP BY 1"
    rows = census.analyst().rows(f"{sql} ORDER BY 1 DESC LIMIT 6")
    assert [(sex, term) for sex, _, term in rows] == [
        *[("Male", "(intercept)"), ("Male", "fnlwgt"), *[("Male", None)] * 3],
        ("Female", "(intercept)"),
    ]


@slow
def test_a_fit_that_a_release_stored_says_that_it_has_no_margins(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "compatibility" / "abe35f6", tmp_path, dirs_exist_ok=True)
    with serving(tmp_path / "gateway.toml") as gateway:
        result = Analyst(gateway.service, "alice").ask("SELECT margin(fit_linear(hours, age)) FROM people")
    assert result.replayed and result.rows[0][0] in (None, (np.inf, np.inf))


def test_a_paired_difference_has_the_error_of_people_and_not_of_rows(health, plain):
    change = "avg(mdvis) FILTER (WHERE year > 2) - avg(mdvis) FILTER (WHERE year <= 2)"
    margin = health.analyst(10**7).value(f"SELECT margin({change}) FROM health", sampling="on")
    late, n_late, early, n_early = arrays(
        plain,
        "SELECT sum(mdvis * (year > 2)::int), count_if(year > 2), sum(mdvis * (year <= 2)::int), "
        "count_if(year <= 2) FROM health GROUP BY zper",
    )
    pulls = [(s - s.sum() / n.sum() * n) / n.sum() for s, n in ((late, n_late), (early, n_early))]
    assert margin == pytest.approx(Z * np.linalg.norm(pulls[0] - pulls[1]), rel=0.03)


@slow
def test_means_shares_and_differences_between_groups(census, plain):
    share, step = "count(*) / sum(count(*)) OVER ()", "avg(age) - lag(avg(age)) OVER (ORDER BY sex)"
    sql = f"SELECT margin(avg(age)), margin({share}), margin({step}) FROM census GROUP BY sex ORDER BY sex"
    _, men = census.analyst(10**7).rows(sql, sampling="on")
    n, error = arrays(
        plain, "SELECT count(*), stddev(age) / sqrt(count(*)) FROM census GROUP BY sex ORDER BY sex"
    )
    of_share = np.sqrt(n[0] * n[1] / n.sum() ** 3)
    assert men == pytest.approx(Z * np.array([error[1], of_share, np.hypot(*error)]), rel=0.02)


@slow
def test_sampling_buys_only_what_it_adds_and_names_what_it_leaves_out(census):
    analyst = census.analyst(1, queries=10)
    mean = analyst.value("SELECT avg(age) FROM census")
    assert analyst.value("SELECT avg(age) FROM census", sampling="on") == mean
    assert 0.1 < analyst.spent < 0.115
    notices = analyst.ask("SELECT median(age) AS m FROM census", sampling="on").notices
    assert "the margin of m leaves out sampling error" in [notice.message for notice in notices]


def test_weighted_avg_and_independence_p_without_noise(census, plain):
    mean = "weighted_avg(age, fnlwgt)"
    sql = f"SELECT {mean}, margin({mean}), independence_p(race, age % 3) FROM census WHERE age < 30"
    ((value, margin, p_value),) = census.analyst(10**7).rows(sql, sampling="on")
    x, w, race = arrays(
        plain, "SELECT age, fnlwgt, dense_rank() OVER (ORDER BY race) FROM census WHERE age < 30"
    )
    assert value == pytest.approx(np.average(x, weights=w), rel=1e-4)
    assert margin == pytest.approx(Z * np.linalg.norm(w * (x - value)) / w.sum(), rel=0.02)
    assert p_value == pytest.approx(chi2_contingency(np.histogram2d(race, x % 3, (5, 3))[0]).pvalue, rel=0.02)


@slow
def test_a_rare_outcome_under_skewed_weights_stays_possible_and_within_its_margin(health, plain):
    mean, weight = "weighted_avg(hlthp, least(meddol, 5000) + 1)", "(least(meddol, 5000) + 1)"
    (exact,) = plain.execute(f"SELECT sum(hlthp * {weight}) / sum({weight}) FROM health").fetchone()
    sql = f"SELECT {mean}, margin({mean}), noise_margin({mean}) FROM health"
    values, margins, noises = np.array(
        [health.analyst(1 + n / 1e6, queries=2).rows(sql)[0] for n in range(20)]
    ).T
    assert values.min() >= 0 and np.median(np.abs(values - exact)) < np.median(margins)
    # People in poor health spend more, so the margin allows for all the cut weight to be theirs.
    assert np.median(noises) < min(np.median(margins), 0.08) and np.median(margins) < 0.6


@slow
def test_independence_p_counts_people_and_not_rows(health, plain):
    """Sex and site do not change, so a person's further years add no evidence."""
    sql = "SELECT first(female), first(site) FROM health GROUP BY zper"
    exact = chi2_contingency(np.histogram2d(*arrays(plain, sql), (2, 6))[0]).pvalue
    ours = health.analyst(10**7).value("SELECT independence_p(female, site) FROM health")
    assert ours == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(
    ("sql", "words", "settings"),
    [
        ("weighted_avg(inpdol, num)", "no bounds", {}),
        ("weighted_avg(mhi, xage - 1)", "can be negative", {}),
        ("weighted_avg(mhi)", "does not exist", {}),
        ("independence_p(female, income)", "public list", {}),
        ("independence_p(female, mdvis)", "at most 100", {}),
        ("independence_p(female, female)", "two different", {}),
        ("independence_p(female, 1)", "two values", {}),
        ("margin(independence_p(female, site))", "has no margin", {}),
        ("margin(fit_svm(female, xage))", "has no margin", {}),
        ("noise_margin(fit_linear(mhi, xage))", "has no noise_margin", {}),
        ("fit_linear(mhi, xage, weight => greatest(inpdol, 0))", "no bounds", {}),
        ("fit_linear(mhi, weight => 'x'::text)", "must be a number", {}),
        ("fit_linear(mhi, weight => num, weight => num)", "once each", {}),
        ("fit_linear(mhi, income::text)", "to be public", {}),
        ("fit_linear(mhi, plan::text, site::text)", "at most 23", {}),
        ("fit_linear(mhi, xage, weight => num)", "with weights", {"mechanism": "pmw"}),
        ("count(*), unnest(ARRAY[1, 2])", "only the arrays", {}),
        ("unnest(count(*))", "does not exist", {}),
        ("avg(mhi)", "cannot give sampling", {"sampling": "on", "mechanism": "pmw"}),
        ("median(mhi)", "leaves out sampling", {"sampling": "on", "strict": "on"}),
        (
            ", ".join(f"count(*) FILTER (WHERE mhi > {n})" for n in range(25)),
            "at most 24",
            {"sampling": "on"},
        ),
    ],
    ids=lambda part: part[:40] if isinstance(part, str) else "",
)
def test_bad_arguments_are_refused_before_the_charge(health, sql, words, settings):
    analyst = health.analyst()
    with pytest.raises(GatewayError, match=words):
        analyst.ask(f"SELECT {sql} FROM health", **settings)
    assert analyst.spent == 0


@slow
@pytest.mark.parametrize("epsilon", [0.01, 10, 10**8])
@pytest.mark.parametrize("mechanism", ["gaussian", "laplace"])
@pytest.mark.parametrize("people", ["zper < 0", "zper % 600 = 0"])
def test_degenerate_data_loses_no_charge(health, epsilon, mechanism, people):
    """Nobody, or a few: with a perfect fit, perfect separation, a huge ridge, and weights of zero."""
    calls = (
        "margin(fit_linear(xage, xage, xage * 1e-9, weight => hlthp))",
        "margin(fit_logistic(xage > 30, xage, hlthp))",
        "fit_svm(hlthp > 1, xage, ridge => 1e6)",
        "weighted_avg(xage, hlthp), independence_p(female, site), stddev(xage)",
    )
    sql = f"SELECT {', '.join(calls)} FROM health WHERE {people}"
    (row,) = health.analyst(epsilon, queries=1).rows(
        sql, mechanism=mechanism, sampling="on", bounds="declared"
    )
    numbers = [number for value in row for number in (value if isinstance(value, tuple) else [value])]
    assert all(number == number for number in numbers)


@slow
def test_a_growing_table_gives_sampling_error(tmp_path):
    sql = "SELECT date_trunc('month', placed), margin(avg(amount)) FROM orders "
    sql += "WHERE placed >= DATE '2026-02-01' GROUP BY 1"
    with growing.Shop(tmp_path).serving() as gateway:
        plain, sampled = (
            growing.rows(gateway.analyst(10**7), sql, growing.LAST, sampling=on) for on in ("off", "on")
        )
    assert len(plain) == len(sampled) == 3
    assert all(wide > 3 * narrow for (_, narrow), (_, wide) in zip(plain, sampled, strict=True))
