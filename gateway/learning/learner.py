"""The interface of every learner: play, be told a loss, and state a bound on regret."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from gateway.learning import checks
from gateway.learning.checks import Vector
from gateway.learning.stability import GaussianStability, Stability

Play = TypeVar("Play")
Feedback = TypeVar("Feedback")

Seed: TypeAlias = np.random.Generator | int | None


class Learner(ABC, Generic[Play, Feedback]):
    """Call `play` and then `update` in each round. Its randomness protects nothing, so it can be seeded."""

    def __init__(self, seed: Seed) -> None:
        self._random = np.random.default_rng(seed)

    @abstractmethod
    def play(self) -> Play:
        """A fresh draw from this round's distribution."""

    @abstractmethod
    def update(self, feedback: Feedback, /) -> None:
        """End the round."""

    @abstractmethod
    def regret_bound(self, rounds: int, best_loss: float) -> float:
        """Most that the expected total loss exceeds `best_loss`, that of the best fixed play.

        The losses must not depend on the plays.
        """


class StableLearner(Learner[Play, Feedback]):
    """A learner that sees each whole loss, and whose regret bound is the key lemma's."""

    @abstractmethod
    def stability(self, loss: Feedback | None = None) -> Stability | GaussianStability:
        """How far any one loss moves the next play or, scaled by its norm, how far this one does."""

    @property
    @abstractmethod
    def lookahead_regret(self) -> float:
        """A bound on the regret that it would have if it saw each loss one round early."""


class Chooser(Learner[int, Feedback]):
    """A learner that plays one of a few options, numbered from 0, whose losses lie from 0 to 1."""

    def __init__(self, options: int, seed: Seed) -> None:
        super().__init__(seed)
        self.options = checks.count("the number of options", options)

    @abstractmethod
    def probabilities(self) -> Vector:
        """This round's chance of each option."""

    @abstractmethod
    def visible(self, losses: Vector, pick: int) -> Feedback:
        """The part of a round's losses that this learner is told."""

    def play(self) -> int:
        cumulative = self.probabilities().cumsum()
        return int(cumulative.searchsorted(self._random.random() * cumulative[-1], side="right"))


def exponential_weights(totals: Vector, rate: float) -> Vector:
    """Weights in proportion to exp(-rate * total), of which the leader's is 1."""
    weights: Vector = np.exp(rate * (totals.min() - totals))
    return weights
