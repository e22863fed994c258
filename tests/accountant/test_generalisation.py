"""The theorems, the two routes, and the certificate's coverage against an analyst who overfits."""

import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

from accountant import Budget, Exposure, Gaussian, Pure
from accountant import generalisation as g
from accountant.exposure import UNBOUNDED
from accountant.generalisation import Accuracy, Cell, ConditionFailed, NoCertificate, certify
from accountant.generalisation.certificate import _nth_part, drift_of
from accountant.generalisation.planning import Planner, width_by_splitting, width_by_theorem
from accountant.generalisation.routes import leakage_bound, sampling_error
from accountant.generalisation.stability import mu_within
from accountant.records import Account

VECTORS = json.loads((Path(__file__).parents[1] / "data" / "vectors.json").read_text())


def after_counts(account, counts, sigma):
    price = account.budget.price(Gaussian(1 / Fraction(sigma) ** 2))
    return account.charged(counts * price, 0, counts, Exposure.gaussian(counts, spread=1, sigma=sigma))


@pytest.mark.parametrize(
    ("section", "output", "function"),
    [
        ("noise_shortfall", "c", g.noise_shortfall),
        ("posterior_drift", "B", g.posterior_drift),
        ("stability_width", "width", g.stability_width),
        ("leakage_width", "width", g.leakage_width),
        ("gdp_tv_kl", "tv", g.gaussian_tv),
        ("gdp_tv_kl", "kl", g.gaussian_kl),
        ("tightness_example", "probability", g.tightness_probability),
    ],
)
def test_the_vectors(section, output, function):
    for case in VECTORS[section]:
        assert function(**case["inputs"]) == pytest.approx(case["outputs"][output], rel=1e-8)


@pytest.mark.parametrize("sensitivity", [1e-6, 3e-6])
def test_the_transfer_theorems_at_their_own_hypotheses(sensitivity):
    n, alpha, beta = 10**6, 0.05, 0.02
    scale = sensitivity * n
    for theorem, c in ((g.low_sensitivity_transfer, 1), (g.minimisation_transfer, 2)):
        stable = alpha / (64 * c * scale), alpha * beta / (32 * c * scale)
        sample = Accuracy(alpha / 8, alpha * beta / (16 * c * scale))
        for arguments in ((*stable, Accuracy(0, 0)), (0, 0, sample), (*stable, sample)):
            assert theorem(*arguments, n, sensitivity) == pytest.approx((alpha, beta))
    assert g.average_transfer(alpha / (4 * scale), alpha / 2, n, sensitivity) == pytest.approx(alpha)
    assert g.overfitting_bound(0.01, 1e-4, n, sensitivity) == pytest.approx((0.18 * scale, 0.01))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: g.low_sensitivity_transfer(0.01, 1e-9, Accuracy(0, 0), 100), "α = 0.64"),
        (lambda: g.low_sensitivity_transfer(1e-3, 1e-3, Accuracy(0, 0), 100), "β = 0.5"),
        (lambda: g.minimisation_transfer(1e-3, 0.1, Accuracy(0, 0), 100), "says nothing"),
        (lambda: g.minimisation_transfer(math.nan, 0, Accuracy(0, 0), 100), "finite"),
        (lambda: g.average_transfer(1.5, 0, 100), "between 0 and 1"),
        (lambda: g.average_transfer(0.1, 0, 0), "at least one unit"),
        (lambda: g.overfitting_bound(0.34, 1e-6, 10**6), "1/3"),
        (lambda: g.overfitting_bound(0.01, 0.0025, 10**6), "ε/4"),
        (lambda: g.overfitting_bound(0.01, 1e-4, 59_914), "at least 59,915 units"),
        (lambda: g.tightness_probability(0.01, 0.1), "δ < α"),
    ],
)
def test_a_theorem_names_the_condition_that_fails(call, message):
    with pytest.raises(ConditionFailed, match=message):
        call()


@pytest.mark.parametrize(("mu", "tightness"), [(0.001, 0.98), (0.03, 0.8), (0.2, 0.3)])
def test_the_drift_bounds_that_of_one_unit_seen_through_noise(mu, tightness):
    def density(y):
        return stats.norm.pdf(y - mu) + stats.norm.pdf(y + mu)

    beta = 0.025
    edge = math.sqrt(stats.ncx2.isf(beta, 1, mu * mu))
    worst = integrate.quad(lambda y: math.tanh(mu * y) / 2 * density(y), edge, 12)[0] / beta
    bound = g.posterior_drift(mu, beta)
    assert tightness * bound <= worst <= bound


@pytest.mark.parametrize("seed", range(10))
def test_the_leakage_from_sums_is_at_least_that_of_the_cells_in_order(seed):
    random = np.random.default_rng(seed)
    n, beta = 10 ** random.integers(2, 8), 1e-6
    sigmas = 10 ** random.uniform(0, 3.5, random.integers(1, 300)) if seed % 2 else [200.0] * 300
    leakage, exposure = 0.0, Exposure()
    for sigma in sigmas:
        exposure += Exposure.gaussian(1, spread=1, sigma=sigma)
        assert leakage_bound(exposure, n, beta) >= leakage * (1 - 1e-12)
        window = min(1, 2 * sampling_error(leakage, n, beta)) * n
        leakage += math.log1p(window / (sigma * math.sqrt(2 * math.pi)))
    assert seed % 2 or leakage_bound(exposure, n, beta) < 1.5 * leakage


@pytest.mark.parametrize("queries", [1, 100, 5000])
def test_the_chances_of_failure_fall_and_add_up_to_the_whole(queries):
    account = Account("a", Budget(1, "1e-6", queries=queries))
    parts = [_nth_part(account, n) for n in range(1, 100_000)]
    assert parts == sorted(parts, reverse=True)
    assert 0.97 < sum(parts) < 1


@pytest.mark.parametrize("rule", ["zcdp", "advanced", "basic"])
def test_another_rules_spending_bounds_mu(rule):
    costs = [Pure("0.01"), Pure("0.2"), Pure(3)]
    for some in (costs[:1], costs):
        exact = math.sqrt(Budget(1, "1e-6").total(some))
        assert exact <= mu_within(rule, Budget(1, "1e-6", rule).total(some)) * (1 + 1e-12) < 1.3 * exact


def test_stability_doubles_for_a_replaced_unit_and_keys_void_kl():
    account = after_counts(Account("a", Budget(1, "1e-6")), 1, 100)
    found = g.stability_of(account)
    assert (found.kl, found.tv) == pytest.approx((0.01, VECTORS["gdp_tv_kl"][0]["outputs"]["tv"]))
    assert found.epsilon == 2 * account.epsilon_spent
    assert found.delta == pytest.approx((1 + math.exp(account.epsilon_spent)) * 9e-7)
    with_keys = g.stability_of(account.charged(0, Fraction("1e-7"), 1, UNBOUNDED))
    assert (with_keys.kl, with_keys.tv) == (None, pytest.approx(found.tv + 2e-7, abs=1e-12))


def test_the_drift_climbs_a_ladder_that_a_grant_does_not_extend():
    account = Account("a", Budget("0.05", "1e-8"))
    drifts = []
    while account.share_spent < 0.99:
        account = after_counts(account, 1, 3000)
        assert drift_of(account) >= g.posterior_drift(math.sqrt(account.spent), 0.05)
        drifts.append(drift_of(account))
    assert drifts == sorted(drifts) and 5 < len(set(drifts)) <= 16
    granted = account.with_total(Budget(1, "1e-6"))
    assert drift_of(granted) == drifts[-1]
    assert drift_of(after_counts(granted, 100, 3000)) == 1
    assert drift_of(granted.charged(0, Fraction("1e-8"), 1, UNBOUNDED)) == 1


def test_no_certificate_says_why():
    spent = after_counts(Account("a", Budget(1, "1e-6")), 500, 100)
    cell = Cell(500_000, 100, 1)
    assert 38_000 < certify(spent, 10**6, 100).total_margin(cell) < 42_000
    for call, why in (
        (lambda: certify(spent, 250, 100), "too few people to count"),
        (lambda: certify(spent, 600, 100).total_margin(cell), "released too much"),
        (lambda: certify(spent.charged(0, 0, 1, UNBOUNDED), 10**6, 100).total_margin(cell), "GROUP BY keys"),
        (
            lambda: certify(spent, 10**6, 100).total_margin(Cell(1, 10**6, 1)),
            "too few people for this much noise",
        ),
        (lambda: certify(spent, 10**6, 100).ratio_interval(cell, Cell(900, 100, 1)), "too small a part"),
    ):
        with pytest.raises(NoCertificate, match=why):
            call()


def test_a_ratio_covers_every_pair_of_totals_within_their_margins():
    certificate = certify(after_counts(Account("a", Budget(1, "1e-6")), 3, 100), 10**6, 100)
    top, bottom = Cell(-200_000, 100, 2), Cell(400_000, 100, 1)
    above, below = certificate.total_margin(top), certificate.total_margin(bottom)
    assert 1.8 * below < above < 2 * below
    assert certificate.ratio_interval(top, bottom) == pytest.approx(
        ((-200_000 - above) / (400_000 - below), (-200_000 + above) / (400_000 + below))
    )


def test_a_choices_margin_covers_its_excess_loss_in_the_population():
    random, n, scale = np.random.default_rng(3), 10**6, 2000
    losses = np.linspace(0.3, 0.7, 200)
    certificate = certify(after_counts(Account("a", Budget("0.01", "1e-9")), 2, 1000), n, 1000)
    margin = certificate.choice_margin(scale, len(losses), 1)
    scores = random.gumbel(0, scale, (2000, len(losses))) - random.binomial(n, losses, (2000, len(losses)))
    assert margin / 5 < n * (losses[scores.argmax(axis=1)].max() - 0.3) < margin
    with pytest.raises(NoCertificate, match="too few people for this much noise"):
        certificate.choice_margin(n, 2, 1)
    with pytest.raises(NoCertificate, match="spent too much"):
        certify(after_counts(Account("a", Budget(1, "1e-6")), 500, 100), n, 100).choice_margin(1, 2, 1)


def overfit(random, n, k, sigma):
    """Each coin's agreement with a coin label, then that of their vote. Every population value is ½."""
    agrees = np.unpackbits(random.integers(0, 256, (k, n // 8), dtype=np.uint8), axis=1)
    answers = agrees.sum(axis=1, dtype=np.int32) + np.rint(random.normal(0, sigma, k))
    votes = (agrees ^ (answers < n / 2)[:, None]).sum(axis=0, dtype=np.int32)
    return np.append(answers, np.count_nonzero(votes > k / 2) + np.rint(random.normal(0, sigma)))


def test_ordinary_intervals_miss_an_overfitted_answer_and_certificates_do_not():
    random, n, k, runs = np.random.default_rng(7), 10_000, 299, 60
    ordinary = stats.norm.isf(0.025 / (k + 1)) / (2 * math.sqrt(n))  # even corrected for all the answers
    assert all(abs(overfit(random, n, k, 0)[-1] / n - 0.5) > ordinary for _ in range(runs))

    plan = Planner().best(n, k + 1)
    count_sigma = 1 / math.sqrt(plan.budget.capacity * g.unit_count_share(plan.budget.queries))
    account = after_counts(after_counts(Account("a", plan.budget), 1, count_sigma), k + 1, plan.sigma * 1.001)
    misses = 0
    for _ in range(runs):
        certificate = certify(account, n + round(random.normal(0, count_sigma)), count_sigma)
        answers = overfit(random, n, k, plan.sigma * 1.001)
        intervals = [certificate.mean_interval(Cell(y, plan.sigma, 1)) for y in (min(answers), max(answers))]
        misses += not all(low <= 0.5 <= high for low, high in intervals)
        assert all(high - low <= 2.02 * plan.width for low, high in intervals)
    assert misses <= 0.05 * runs


def test_the_plan_for_a_million_rows_beats_splitting_and_the_theorem():
    plan = Planner().best(10**6, 1000)
    assert g.stability_width(10**6, 1000, 3155, 0.05) < plan.width <= 0.04
    assert math.floor(plan.budget.queries * (1 - g.unit_count_share(plan.budget.queries))) == 1000
    assert width_by_splitting(10**6, 1000, 0.95) == pytest.approx(0.073, abs=5e-4)
    assert width_by_theorem(10**6, 1000, 0.95) == pytest.approx(0.112, abs=1e-3)


def test_the_planners_three_questions_agree():
    planner = Planner()
    fewest, most = planner.fewest_units(50, 0.1), planner.most_queries(20_000, 0.1)
    assert fewest.width <= 0.1 < planner.best(fewest.units - 1, 50).width
    assert most.width <= 0.1 < planner.best(20_000, most.queries + 1).width
    widths = [planner.best(20_000, queries).width for queries in range(1, 62)]
    assert widths == sorted(widths)
    assert planner.best(100, 1000) is planner.most_queries(100, 0.01) is None
