"""Learning from experts: every expert's loss is seen in each round."""

from __future__ import annotations

import math
from abc import abstractmethod
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import roots_sh_legendre

from gateway.learning import checks
from gateway.learning.checks import Vector
from gateway.learning.learner import Chooser, Seed, StableLearner, exponential_weights
from gateway.learning.stability import Stability, best_epsilon, key_lemma


class _Leader(Chooser[ArrayLike]):
    def __init__(self, experts: int, *, seed: Seed = None) -> None:
        super().__init__(experts, seed)
        self._totals = np.zeros(experts)

    def visible(self, losses: Vector, pick: int) -> Vector:
        return losses

    def update(self, losses: ArrayLike, /) -> None:
        self._totals += checks.in_unit_interval("the losses", losses, self.options)


class FollowTheLeader(_Leader):
    """Plays the first expert with the least loss so far. It is the baseline, and is not stable."""

    def probabilities(self) -> Vector:
        chances = np.zeros(self.options)
        chances[self._totals.argmin()] = 1.0
        return chances

    def regret_bound(self, rounds: int, best_loss: float) -> float:
        """The trivial bound, since this learner can lose in every round."""
        return rounds - best_loss


class _PerturbedLeader(_Leader, StableLearner[int, ArrayLike]):
    """Plays argmin(totals - Z), for independent Z whose hazard rate is at most epsilon."""

    def __init__(self, experts: int, epsilon: float, *, seed: Seed = None) -> None:
        super().__init__(experts, seed=seed)
        self.epsilon = checks.positive("epsilon", epsilon)

    @classmethod
    def tuned(cls, experts: int, best_loss: float, *, seed: Seed = None) -> Self:
        """The learner with the least bound if the best expert loses `best_loss`, at most one a round."""
        lead = cls._lead(checks.count("the number of options", experts))
        return cls(experts, best_epsilon(lead, best_loss), seed=seed)

    @staticmethod
    @abstractmethod
    def _lead(experts: int) -> float:
        """E max Z - E Z, at epsilon = 1."""

    def stability(self, loss: ArrayLike | None = None) -> Stability:
        """The norm of a loss is its largest entry less its smallest, which is at most 1."""
        norm = 1.0 if loss is None else np.ptp(checks.in_unit_interval("the losses", loss, self.options))
        return Stability(self.epsilon * float(norm))

    @property
    def lookahead_regret(self) -> float:
        return self._lead(self.options) / self.epsilon

    def regret_bound(self, rounds: int, best_loss: float) -> float:
        return key_lemma(self.stability(), self.lookahead_regret, best_loss)


class Hedge(_PerturbedLeader):
    """The leader under Gumbel noise, which picks experts in proportion to exp(-epsilon * total).

    When tuned, its regret is at most about 2 * sqrt(a * best_loss) + a, for a = ln(experts).
    """

    @staticmethod
    def _lead(experts: int) -> float:
        return math.log(experts)

    def probabilities(self) -> Vector:
        weights = exponential_weights(self._totals, self.epsilon)
        return weights / float(weights.sum())


class ExponentialLeader(_PerturbedLeader):
    """The leader under exponential noise of mean 1 / epsilon.

    Its bound is Hedge's with a = 1/2 + ... + 1/experts, which is a little lower.
    """

    @staticmethod
    def _lead(experts: int) -> float:
        return math.fsum(1 / rank for rank in range(2, experts + 1))

    def play(self) -> int:
        return int((self._totals - self._random.exponential(1 / self.epsilon, self.options)).argmin())

    def probabilities(self) -> Vector:
        """With weights w, expert i has w[i] times the integral over [0, 1] of prod(1 - u * w[j], j != i)."""
        weights = exponential_weights(self._totals, self.epsilon)
        chances = np.zeros(self.options)
        for node, width in zip(*_quadrature(self.options), strict=True):
            factors = 1 - node * weights
            chances += width * factors.prod() / factors
        return chances * weights


@cache
def _quadrature(experts: int) -> tuple[Vector, Vector]:
    """Gauss-Legendre nodes and weights: exact for few experts, and enough for exp(-experts * u) if many."""
    nodes, widths = roots_sh_legendre(min(experts // 2 + 1, 16 + 3 * math.isqrt(experts)))
    return nodes, widths
