"""Stability is tested on the ratio of successive play distributions, from above and from below."""

import math

import numpy as np
import pytest
from scipy import stats

from gateway.learning import (
    Example,
    Exp3,
    Exp4,
    ExponentialLeader,
    GaussianLeader,
    GaussianStability,
    Hedge,
    LogisticLoss,
    ObjectivePerturbation,
    SquaredLoss,
    TsallisInf,
)


@pytest.mark.parametrize("kind", [Hedge, ExponentialLeader])
def test_experts_move_by_their_scaled_stability_and_no_more(kind):
    random, learner, shares = np.random.default_rng(1), kind(5, 0.3), []
    for _ in range(300):
        loss = random.integers(0, 2, 5) * random.random()
        before = learner.probabilities()
        learner.update(loss)
        moved, claimed = (
            np.abs(np.log(learner.probabilities() / before)).max(),
            learner.stability(loss).epsilon,
        )
        assert moved <= claimed + 1e-12 and claimed <= learner.stability().epsilon == 0.3
        shares.append(moved / claimed if claimed else 0)
    assert max(shares) > 0.95


def trained(learner):
    if isinstance(learner, Exp4):
        learner.advise([[0.5, 0.5, 0], [0, 0.2, 0.8]])
    for _ in range(4):
        learner.update(learner.visible(np.array([0.1, 0.5, 0.9]), learner.play()))
    return learner


@pytest.mark.parametrize(
    "make",
    [
        lambda rate: Hedge(3, rate, seed=1),
        lambda rate: ExponentialLeader(3, rate, seed=1),
        lambda rate: Exp3(3, rate, seed=1),
        lambda rate: TsallisInf(3, rate, seed=1),
        lambda rate: Exp4(3, 2, rate, seed=1),
    ],
)
def test_plays_follow_the_stated_probabilities(make):
    learner = trained(make(0.5))
    counts = np.bincount([learner.play() for _ in range(3000)])
    assert stats.chisquare(counts, 3000 * learner.probabilities()).pvalue > 1e-6
    assert stats.chisquare(counts, 3000 * trained(make(0.1)).probabilities()).pvalue < 1e-6


def test_probabilities_of_many_exponential_leaders_sum_to_one():
    learner = ExponentialLeader(5000, 1.0)
    learner.update(np.linspace(0, 1, 5000))
    assert learner.probabilities().sum() == pytest.approx(1, abs=1e-9)


def test_the_gaussian_leader_moves_by_its_mu():
    learner, loss = GaussianLeader(2, 1.0, seed=2), [0.6, 0.0]

    def probit():
        return stats.norm.ppf(np.mean([learner.play()[0] < 0 for _ in range(8000)]))

    before = probit()
    learner.update(loss)
    assert probit() - before == pytest.approx(learner.stability(loss).mu, abs=0.08)
    assert (learner.stability(loss).mu, learner.stability().mu) == (0.6, 1.0)


def test_gaussian_stability_as_epsilon_and_delta():
    assert GaussianStability(1.0).at(0).delta == pytest.approx(2 * stats.norm.cdf(0.5) - 1)
    assert GaussianStability(1.0).at(1).delta == pytest.approx(0.126936737506644)


@pytest.mark.parametrize("loss", [SquaredLoss(), LogisticLoss()])
def test_objective_perturbation_moves_by_less_than_its_epsilon(loss):
    learner, example = ObjectivePerturbation(1, loss, 1.0, seed=3), Example([1.0], 1.0)

    def shares():
        return np.histogram([learner.play()[0] for _ in range(1500)], [-2, -0.999, 0.999, 2])[0]

    before = shares()
    learner.update(example)
    moved = np.abs(np.log(shares() / before)).max()
    assert 0.3 < moved < learner.stability(example).epsilon == 1.0
    assert learner.stability(Example([0.5], 1.0)).epsilon < 0.4


def test_objective_perturbation_draws_the_noise_that_its_proof_needs():
    # With no losses and a wide ball, x = -b ε / 2γ; here γ = 1/4 and G = 1.
    learner = ObjectivePerturbation(3, LogisticLoss(), 0.5, radius=200, seed=4)
    lengths = [np.linalg.norm(learner.play()) for _ in range(500)]
    for factor, fits in ((1, True), (0.7, False), (1.4, False)):
        assert (stats.kstest(lengths, stats.gamma(3, scale=4 * factor).cdf).pvalue > 1e-5) == fits


@pytest.mark.parametrize("radius", [0.1, 50])
def test_the_leader_is_the_exact_minimiser(radius):
    random, learner = np.random.default_rng(5), ObjectivePerturbation(3, SquaredLoss(), 1.0, radius=radius)
    features = random.uniform(-0.5, 0.5, (200, 3))
    targets = features @ [0.5, -0.5, 0.2] + random.uniform(-0.1, 0.1, 200)
    for example in zip(features, targets, strict=True):
        learner.update(Example(*example))
    weights = learner.leader()
    descent = features.T @ (targets - features @ weights)
    if radius > 1:
        assert weights == pytest.approx(np.linalg.lstsq(features, targets)[0], abs=1e-4)
    else:
        assert weights == pytest.approx(radius * descent / np.linalg.norm(descent), abs=1e-6)


def test_one_step_stability_does_not_hide_a_loss_from_the_whole_transcript():
    told, untold = Hedge(2, 0.1, seed=6), Hedge(2, 0.1, seed=6)
    told.update([1, 0])
    shares = [np.mean([learner.play() for _ in range(10_000)]) for learner in (told, untold)]
    assert shares[0] > (0.5 + 1 / (1 + math.exp(-0.1))) / 2 > shares[1]
