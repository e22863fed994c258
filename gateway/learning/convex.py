"""Online convex optimisation by objective perturbation (Kifer, Smith and Thakurta 2012)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit

from gateway.learning import checks
from gateway.learning.checks import Vector
from gateway.learning.learner import Seed, StableLearner
from gateway.learning.stability import Stability, best_epsilon, key_lemma


class Example(NamedTuple):
    features: ArrayLike
    target: float


@dataclass(frozen=True, slots=True)
class SquaredLoss:
    """(prediction - target)² / 2, for targets of size at most `max_target`."""

    max_target: float = 1.0
    curvature = 1.0

    def __post_init__(self) -> None:
        checks.positive("max_target", self.max_target)

    def check(self, target: float) -> None:
        if not abs(target) <= self.max_target:
            raise ValueError(f"the target must lie within ±{self.max_target:g}, not {target}")

    def steepest(self, max_prediction: float) -> float:
        return max_prediction + self.max_target

    def with_slopes(self, predictions: Vector, targets: Vector) -> tuple[Vector, Vector]:
        errors = predictions - targets
        return errors * errors / 2, errors


@dataclass(frozen=True, slots=True)
class LogisticLoss:
    """The log-loss of predicted log-odds, for targets from 0 to 1."""

    curvature = 0.25

    def check(self, target: float) -> None:
        if not 0 <= target <= 1:
            raise ValueError(f"the target must lie from 0 to 1, not {target}")

    def steepest(self, max_prediction: float) -> float:
        return float(expit(max_prediction))

    def with_slopes(self, predictions: Vector, targets: Vector) -> tuple[Vector, Vector]:
        return np.logaddexp(0.0, predictions) - targets * predictions, expit(predictions) - targets


class ObjectivePerturbation(StableLearner[Vector, Example]):
    """Plays the weights x, in the ball of `radius`, that minimise past losses + γ|x|²/ε + <b, x>.

    The proof needs Hessians of rank one, so a loss depends on x only through the prediction <features, x>. G
    bounds a loss's gradient and γ its Hessian; b has density exp(-ε|b| / 2G). Each play refits to all
    distinct examples so far, so T rounds take time in proportion to T².

    The regret bound is `key_lemma`'s, with a lookahead regret of (γ·radius² + 2·dimensions·G·radius) / ε.
    """

    def __init__(
        self,
        dimensions: int,
        loss: SquaredLoss | LogisticLoss,
        epsilon: float,
        *,
        radius: float = 1.0,
        feature_norm: float = 1.0,
        seed: Seed = None,
    ) -> None:
        super().__init__(seed)
        self.dimensions = checks.count("dimensions", dimensions)
        self.epsilon = checks.positive("epsilon", epsilon)
        self.radius = checks.positive("radius", radius)
        self.feature_norm = checks.positive("feature_norm", feature_norm)
        self._loss = loss
        self._gradient, self._hessian = self._limits(feature_norm)
        self._places: dict[bytes, int] = {}
        self._examples = np.zeros((1, dimensions + 2))  # features, target, times seen; grown by doubling

    @classmethod
    def tuned(
        cls,
        dimensions: int,
        loss: SquaredLoss | LogisticLoss,
        best_loss: float,
        *,
        radius: float = 1.0,
        feature_norm: float = 1.0,
        seed: Seed = None,
    ) -> Self:
        """The learner with the least regret bound if the best fixed weights lose `best_loss`."""
        learner = cls(dimensions, loss, 1.0, radius=radius, feature_norm=feature_norm, seed=seed)
        learner.epsilon = best_epsilon(learner.lookahead_regret, best_loss)
        return learner

    def _limits(self, norm: float) -> tuple[float, float]:
        """G and γ for features of this norm."""
        return norm * self._loss.steepest(norm * self.radius), norm * norm * self._loss.curvature

    def _checked(self, example: Example) -> Vector:
        features, target = example
        self._loss.check(target)
        return np.append(checks.in_ball("the features", features, self.dimensions, self.feature_norm), target)

    def loss(self, weights: ArrayLike, example: Example) -> float:
        row = self._checked(example)
        prediction = row[None, :-1] @ checks.array("the weights", weights, self.dimensions)
        return float(self._loss.with_slopes(prediction, row[-1:])[0][0])

    def update(self, example: Example, /) -> None:
        row = self._checked(example)
        place = self._places.setdefault(row.tobytes(), len(self._places))
        if place == len(self._examples):
            self._examples = np.concatenate([self._examples, np.zeros_like(self._examples)])
        self._examples[place, :-1] = row
        self._examples[place, -1] += 1

    def play(self) -> Vector:
        direction = self._random.normal(size=self.dimensions)
        length = self._random.gamma(self.dimensions, 2 * self._gradient / self.epsilon)
        tilt = direction * (length / float(np.linalg.norm(direction)))
        return self._minimiser(self._hessian / self.epsilon, tilt)

    def leader(self) -> Vector:
        """The best fixed weights for the examples so far, against which regret is measured."""
        return self._minimiser(0.0, np.zeros(self.dimensions))

    def _minimiser(self, ridge: float, tilt: Vector) -> Vector:
        seen = self._examples[: len(self._places)]
        features, targets, times = seen[:, :-2], seen[:, -2], seen[:, -1]
        # The solver's tolerance is absolute, so it works in the unit ball on an objective of slope near 1.
        slope = times.sum() * self._gradient + 2 * ridge * self.radius + math.hypot(*tilt) or 1.0

        def objective(point: Vector) -> tuple[float, Vector]:
            x = point * self.radius
            losses, slopes = self._loss.with_slopes(features @ x, targets)
            value = float(times @ losses + ridge * (x @ x) + tilt @ x)
            return value / (slope * self.radius), ((times * slopes) @ features + 2 * ridge * x + tilt) / slope

        ball = {"type": "ineq", "fun": lambda point: 1 - point @ point, "jac": lambda point: -2 * point}
        options = {"ftol": 1e-14, "maxiter": 500}
        start = np.zeros(self.dimensions)
        point: Vector = minimize(
            objective, start, jac=True, method="SLSQP", constraints=ball, options=options
        ).x
        return point * (self.radius / max(1.0, math.hypot(*point)))

    def stability(self, loss: Example | None = None) -> Stability:
        """Half of epsilon covers a loss's gradient and half its Hessian. Smaller features need less."""
        if loss is None:
            return Stability(self.epsilon)
        gradient, hessian = self._limits(math.hypot(*self._checked(loss)[:-1]))
        return Stability(self.epsilon * (gradient / self._gradient + hessian / self._hessian) / 2)

    @property
    def lookahead_regret(self) -> float:
        return (
            self.radius * (self._hessian * self.radius + 2 * self.dimensions * self._gradient) / self.epsilon
        )

    def regret_bound(self, rounds: int, best_loss: float) -> float:
        return key_lemma(self.stability(), self.lookahead_regret, best_loss)
