"""The filters' arithmetic, against published vectors, 200-digit arithmetic and Google's dp-accounting."""

import json
import math
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accountant import Approximate, BoundedRange, Budget, Gaussian, Pure, curves, key_delta
from accountant.cost import decode, encode
from accountant.exact import GRID
from accountant.records import Account
from accountant.rules import RULES
from tests.support.programs import missing

VECTORS = json.loads((Path(__file__).parents[1] / "data" / "vectors.json").read_text())
EPSILONS = ["1e-20", "1e-9", "1e-6", "1e-3", "0.013", "0.1", "1", "8", "100", "750", "1e5", "1e9"]
DELTAS = ["1e-60", "1e-12", "1e-6", "0.01", "0.99"]


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(200):
        yield


def exact(value):
    return mpmath.mpf(value.numerator) / value.denominator


def true_delta(mu, epsilon):
    return mpmath.ncdf(mu / 2 - epsilon / mu) - mpmath.exp(epsilon) * mpmath.ncdf(-mu / 2 - epsilon / mu)


@pytest.mark.parametrize(
    ("section", "output", "function"),
    [
        ("gdp_delta", "delta", lambda mu, eps: math.exp(curves.gaussian_log_delta(mu, eps))),
        ("gdp_mu", "mu", lambda eps, delta: curves.gaussian_mu(eps, delta)),
        ("gdp_eps", "eps", curves.gaussian_epsilon),
        ("pure_mu", "mu", lambda eps: curves.pure_mu(eps)),
        ("zcdp_eps", "eps", curves.zcdp_epsilon),
        ("zcdp_rho", "rho", lambda eps, delta: curves.zcdp_rho(eps, delta)),
        ("advanced_filter", "max_sum_eps_squared", lambda eps, delta: curves.advanced_squares(eps, delta)),
    ],
)
def test_the_vectors(section, output, function):
    for case in VECTORS[section]:
        assert function(**case["inputs"]) == pytest.approx(case["outputs"][output], rel=1e-9, abs=0)


def test_a_bounded_range_is_charged_at_least_its_exact_mu():
    for case in VECTORS["bounded_range_mu"]:
        eta, mu = case["inputs"]["eta"], case["outputs"]["mu"]
        assert mu**2 <= Budget(1, "1e-6").price(BoundedRange(eta)) <= 0.3927 * eta**2
    assert Budget(1, "1e-6", "zcdp").price(BoundedRange(2)) == Fraction(1, 2)
    assert Budget(1, 0, "basic").price(BoundedRange(2)) == 2


def admitted(rule, epsilon=1, delta="1e-6"):
    """Counts with noise of standard deviation 100."""
    budget = Budget(epsilon, delta, rule)
    cost = Gaussian(Fraction(1, 100**2)) if budget.supports_gaussian else Pure(math.sqrt(2) / 100)
    return budget.capacity // budget.price(cost)


def test_counts_of_noise_100():
    assert {rule: admitted(rule) for rule in RULES} == {
        "gaussian": 554,
        "zcdp": 482,
        "advanced": 173,
        "basic": 70,
    }


@pytest.mark.parametrize(("epsilon", "delta"), [(1, 1e-6), (0.5, 1e-9), (3, 1e-5)])
def test_no_rule_is_more_generous_than_dp_accounting(epsilon, delta):
    if find_spec("dp_accounting") is None:
        missing("dp-accounting")
    from dp_accounting import get_sigma_gaussian
    from dp_accounting.pld import common, privacy_loss_distribution

    most = (100 / get_sigma_gaussian(epsilon, delta)) ** 2
    assert 0.98 * most < admitted("gaussian", epsilon, delta) <= most
    assert admitted("zcdp", epsilon, delta) <= most
    worst_pure = privacy_loss_distribution.from_privacy_parameters(
        common.DifferentialPrivacyParameters(math.sqrt(2) / 100, 0), value_discretization_interval=1e-4
    )
    for rule in RULES:
        budget = Budget(epsilon, delta, rule)
        count = budget.capacity // budget.price(Pure(math.sqrt(2) / 100))
        assert worst_pure.self_compose(count).get_delta_for_epsilon(epsilon) <= delta


@pytest.mark.parametrize("epsilon", EPSILONS)
def test_capacities_are_safe_and_tight_over_the_whole_range(epsilon):
    for delta in DELTAS:
        budget = Budget(epsilon, delta)
        e, d = exact(budget.epsilon), exact(budget.delta_noise)
        squared = exact(budget.capacity)
        if squared > 1e-70:  # below that, the grid of balances rounds it down further
            # Nine tenths of the margin are still unused.
            assert true_delta(mpmath.sqrt(squared * (1 + 9e-10)), e) <= d
            assert true_delta(mpmath.sqrt(squared * (1 + 11e-10)), e) > d
        assert true_delta(mpmath.sqrt(squared), e) <= d

        squares = exact(Budget(epsilon, delta, "advanced").capacity)
        assert e * (1 - 2e-9) < mpmath.sqrt(-2 * squares * mpmath.log(d)) + squares / 2 <= e

        rho = exact(Budget(epsilon, delta, "zcdp").capacity)
        low, high = mpmath.mpf("1e-30"), 1 / d
        for _ in range(80):
            u = mpmath.sqrt(low * high)
            low, high = (u, high) if rho * u * u + mpmath.log((1 + u) * d) < 0 else (low, u)
        offset = mpmath.log(u / (1 + u)) - mpmath.log((1 + u) * d) / u
        assert rho * (1 + 9e-10) * (1 + u) + offset <= e < rho * (1 + 11e-10) * (1 + u) + offset


@settings(max_examples=150)
@given(st.floats(-9, 12))
def test_a_pure_release_pays_its_exact_mu_rounded_up(exponent):
    epsilon = Fraction(10**exponent)
    squared = exact(Budget(1, "1e-6").price(Pure(epsilon)))

    def covered(squared):
        x = mpmath.sqrt(squared) / 2
        return mpmath.log(mpmath.ncdf(x) / mpmath.ncdf(-x)) >= exact(epsilon)

    assert covered(squared)
    assert not covered(squared * (1 - 2e-12))
    if epsilon > 1e-6:
        assert curves.pure_epsilon(curves.pure_mu(float(epsilon))) == pytest.approx(epsilon, rel=1e-14, abs=0)


@settings(max_examples=120)
@given(
    rule=st.sampled_from(list(RULES)),
    epsilon=st.sampled_from(EPSILONS) | st.floats(1e-4, 1e9),
    queries=st.integers(1, 30) | st.integers(1, 10**9),
    parts=st.sampled_from([1, 2, 3, 7, 300]),
    pure=st.booleans(),
)
def test_a_budget_of_n_queries_admits_exactly_n(rule, epsilon, queries, parts, pure):
    budget = Budget(epsilon, "1e-6", rule, queries)
    strongest = budget.pure_for if pure or not budget.supports_gaussian else budget.gaussian_for
    weights = [Fraction(math.sqrt(1 + part % 5)) for part in range(parts)]
    whole = sum(weights)
    costs = [strongest(budget.capacity / queries * weight / whole) for weight in weights]
    amount, delta = budget.total(costs), key_delta(budget, budget, costs)
    assert delta > 0
    for asked in {0, min(1, queries), queries // 2, queries - 1, queries}:
        account = Account("a", budget, asked * amount, asked * delta)
        assert account.queries_left == queries - asked
        assert account.admits(amount, delta) == (asked < queries)


def test_basic_spends_all_of_epsilon_and_keeps_all_of_delta_for_keys():
    budget = Budget("0.3", "1e-6", "basic", queries=1)
    assert budget.pure_for(budget.capacity) == Pure(Fraction("0.3"))
    assert (budget.delta_noise, budget.delta_keys) == (0, Fraction("1e-6"))
    assert budget.total([Pure(Fraction(1, 70))] * 21) == budget.capacity
    assert key_delta(Budget(1, 0, "basic"), budget, [Pure(1)]) == 0


@pytest.mark.parametrize("rule", ["basic", "advanced"])
def test_rules_for_pure_releases_refuse_gaussian_noise(rule):
    budget = Budget(1, "1e-6", rule)
    assert not budget.supports_gaussian
    with pytest.raises(ValueError, match="cannot charge Gaussian"):
        budget.price(Approximate(Gaussian(1), 0))
    with pytest.raises(ValueError, match="cannot charge Gaussian"):
        budget.gaussian_for(Fraction(1))


@pytest.mark.parametrize("cap", [Budget(8, "1e-5"), Budget(1, "1e-9"), Budget("0.5", "1e-3")])
def test_key_delta_outlasts_both_budgets(cap):
    budget = Budget(1, "1e-6")
    costs = [budget.gaussian_for(budget.capacity / 100)]
    delta, amount = key_delta(budget, cap, costs), budget.total(costs)
    ratios = [delta / one.delta_keys / (amount / one.capacity) for one in (budget, cap)]
    assert 1 - Fraction(1, 10**20) < max(ratios) <= 1


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("epsilon", ["1e-3", "1", "1e9"])
def test_progress_runs_from_zero_to_epsilon(rule, epsilon):
    budget = Budget(epsilon, "1e-6", rule)
    figures = [budget.epsilon_at(budget.capacity * tenth / 10) for tenth in range(11)]
    assert figures == sorted(set(figures))
    assert (figures[0], figures[-1]) == (0, pytest.approx(float(epsilon), rel=1e-11))


def test_a_query_at_the_budgets_own_epsilon_takes_all_of_it():
    for epsilon in EPSILONS:
        budget = Budget(epsilon, "1e-6")
        assert budget.price(budget.gaussian_at(budget.epsilon)) == budget.capacity


@pytest.mark.parametrize("rule", RULES)
def test_prices_lie_on_one_grid_whatever_the_cost(rule):
    budget = Budget(1, "1e-6", rule)
    for epsilon in (Fraction(1, 7919), Fraction(1, 10**500), Fraction(10**500), Fraction(0.1)):
        price = budget.price(Pure(epsilon))
        assert price > 0
        assert GRID % price.denominator == 0
        assert budget.price(budget.pure_for(price)) <= price
        assert budget.epsilon_at(price) >= 0


def test_costs_survive_the_ledgers_text_exactly():
    costs = [Gaussian(0.1), Pure("1/3"), BoundedRange(2), Approximate(Pure(1), "1e-9")]
    costs.append(Approximate(Gaussian(3), "1e-9"))
    assert set(decode(encode(costs))) == set(costs)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Pure(-1),
        lambda: Gaussian(math.nan),
        lambda: Gaussian(math.inf),
        lambda: BoundedRange(None),
        lambda: Pure(Fraction(1, 10**5000)),
        lambda: Approximate(Pure(1), -1e-9),
        lambda: Approximate(Pure(1), 2),
        lambda: Approximate(BoundedRange(1), 0),
        lambda: Budget(0, "1e-6"),
        lambda: Budget("2e9", "1e-6"),
        lambda: Budget(math.nan, "1e-6"),
        lambda: Budget(1, 0),
        lambda: Budget(1, 1),
        lambda: Budget(1, -1, "basic"),
        lambda: Budget(1, "1e-6", "renyi"),
        lambda: Budget(1, "1e-6", queries=0),
        lambda: Budget(1, 0, "basic").gaussian_at(1),
    ],
)
def test_impossible_values_are_refused(make):
    with pytest.raises(ValueError):
        make()
