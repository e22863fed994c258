"""The law of the delay, against what is charged for it."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from accountant import Budget
from gateway.barrier.timing.delay import Delay, part_kept
from gateway.errors import Refused

RULES = ("gaussian", "zcdp", "advanced", "basic")


def delay_of(rule, epsilon=1, queries=100):
    budget = Budget(Fraction(epsilon), Fraction("1e-6"), rule, queries)
    return budget, Delay.beside(budget.capacity / queries * part_kept(budget), budget, budget)


def law(delay):
    """Of the wait before it is cut at zero, in multiples of one person's work."""
    kind = stats.norm if delay.noise.name == "gaussian" else stats.laplace
    return kind(delay.usual, 1 / delay.noise.strength)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("epsilon", "queries"), [(1, 100), (0.01, 10**4), (20, 1), (10**4, 1)])
def test_a_reply_that_only_the_faster_table_could_give_is_within_delta(rule, epsilon, queries):
    budget, delay = delay_of(rule, epsilon, queries)
    early = (law(delay).cdf(1) - law(delay).cdf(0)) / law(delay).sf(0)
    assert early <= delay.delta <= budget.delta_keys / queries
    assert epsilon > 1 or early > delay.delta / 3  # and it waits no longer than it must
    assert budget.price(delay.cost) <= (1 - part_kept(budget)) * budget.capacity / queries


@pytest.mark.parametrize("rule", ["gaussian", "basic"])
def test_draws_follow_that_law_and_are_never_clamped(rule):
    delay = Delay(delay_of(rule, 20, 1)[1].noise, Fraction(1, 2))  # so that many would be negative
    drawn, whole = np.array([delay.drawn() for _ in range(1500)]), law(delay)
    assert whole.cdf(0) > 0.02 and drawn.min() > 0
    assert stats.kstest(drawn, lambda x: (whole.cdf(x) - whole.cdf(0)) / whole.sf(0)).pvalue > 1e-7


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("epsilon", [1e-7, 1, 10**4])
@pytest.mark.parametrize("share", [0, 1e-6, 1e-4, 1, math.inf])
def test_the_wait_and_the_ballast_together_cost_one_delay(rule, epsilon, share):
    delay = delay_of(rule, epsilon)[1]
    parts, whole = delay.parts(share), law(delay)
    assert min(parts) > 0 and sum(part**delay.noise.norm for part in parts) <= 1
    assert sum(whole.cdf(part) - whole.cdf(0) for part in parts) / whole.sf(0) <= delay.delta
    assert whole.sf(0) > 0.8


@pytest.mark.parametrize("rule", RULES)
def test_noise_is_under_four_percent_larger(rule):
    kept = part_kept(Budget(Fraction(1), Fraction("1e-6"), rule))
    assert 1 < 1 / (kept if rule == "basic" else math.sqrt(kept)) < 1.04


def test_it_needs_a_delta():
    budget = Budget(Fraction(1), Fraction(0), "basic")
    with pytest.raises(Refused, match="needs a δ"):
        Delay.beside(Fraction(1, 100), budget, budget)
