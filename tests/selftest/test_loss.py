from functools import partial

import numpy as np
import pytest
from scipy.stats import binom

from gateway.admin.selftest.loss import Claim, least_rate, lower_bound, paired_bound

MU, EPSILON = (partial(Claim(unit, 1, 0).needed, unit) for unit in "με")


@pytest.mark.parametrize(("count", "trials"), [(1, 10), (37, 100), (500, 500)])
def test_the_least_rate_makes_the_count_just_as_rare_as_the_risk(count, trials):
    assert binom.sf(count - 1, trials, least_rate(count, trials, 0.01)) == pytest.approx(0.01)


@pytest.mark.parametrize(("law", "needed"), [("normal", MU), ("laplace", EPSILON)])
def test_many_trials_come_close_to_the_true_loss_from_below(law, needed):
    draw = getattr(np.random.default_rng(0), law)
    assert 0.92 < lower_bound(draw(1, 1, 50_000), draw(0, 1, 50_000), needed, 1e-3) < 1


@pytest.mark.parametrize("loss", [0, 1])
def test_the_bound_is_too_high_no_more_often_than_the_risk(loss):
    draw = np.random.default_rng(1).normal
    assert sum(lower_bound(draw(loss, 1, 60), draw(0, 1, 60), MU, 0.2) > loss for _ in range(200)) <= 40


def test_a_lucky_extreme_cut_does_not_hide_a_loss():
    """Among the trials that choose the cut, the highest scores all happen to be the person's."""
    draw = np.random.default_rng(2).normal
    present, absent = draw(1, 1, 1500), draw(0, 1, 1500)
    present[:45] = 9
    assert lower_bound(present, absent, MU, 0.01) > 0.6


def test_a_score_that_only_the_persons_absence_gives_is_found_too():
    assert lower_bound([1] * 2000, [0, 1] * 1000, EPSILON, 1e-3) > 4


def test_delta_excuses_as_many_certain_hits_and_no_more():
    present, absent = ([1] + [0] * 9) * 2000, [0] * 20_000
    assert lower_bound(present, absent, partial(Claim("ε", 0, 0.1).needed, "ε"), 1e-3) == 0
    assert lower_bound(present, absent, partial(Claim("ε", 0, 0.05).needed, "ε"), 1e-3) > 3
    assert 0.09 < lower_bound(present, absent, partial(Claim("ε", 0, 0).needed, "δ"), 1e-3) < 0.1


def test_paired_rounds_show_nearly_the_true_loss_and_seldom_more():
    draw = np.random.default_rng(3).normal

    def shown(rounds, risk):
        wins = (draw(1, 1, rounds) > draw(0, 1, rounds)).sum()
        return paired_bound(int(wins), rounds, 0, risk)

    assert 0.93 < shown(50_000, 1e-3) < 1
    assert sum(shown(60, 0.2) > 1 for _ in range(200)) <= 40
