"""The losses of the linear models. Each has its slope twice: for the engine, and for arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from adapters import build
from adapters.tree import Expr
from gateway.barrier import Floats, clamp
from gateway.mechanisms.descent import times

_HINGE_WIDTH = 0.25  # the corner is rounded over this much to either side
_ONE = build.double(1)


class Loss(ABC):
    """A function of the predicted value and the label. Slope and curvature are in the predicted value."""

    steps: ClassVar[int]  # the most on the way to the minimum
    draws: ClassVar[int]  # the most scans. Were it lowered, stored fits with Laplace noise would not serve
    tolerance: ClassVar[float]  # a step this small against the residuals leaves nothing for the next
    has_margins: ClassVar[bool] = True
    is_curved: ClassVar[bool] = False  # whether its curvature depends on the coefficients
    least_clip: ClassVar[float] = 1  # on the last gradient, against that of the steps before
    is_of_flag: ClassVar[bool] = False  # whether the label has two values, so that no residual is extreme

    @abstractmethod
    def slope(self, predicted: Expr, label: Expr) -> Expr: ...

    @abstractmethod
    def curvature(self, predicted: Expr, label: Expr) -> Expr: ...

    @abstractmethod
    def on_arrays(self, predicted: Floats, label: Floats) -> tuple[Floats, Floats]:
        """The losses, and their slopes."""

    @abstractmethod
    def start(self, mean: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        """From the labels' noisy mean: an intercept, the curvature there, and the size of a large slope."""

    def residual(self, mean: Floats, noise: Floats, curvature: Floats) -> Floats:
        """The size of a large slope, from the noisy mean of the slopes' sizes."""
        return np.ones_like(mean)

    def damping(self, moved: Floats, curvature: Floats) -> Floats:
        """The multiple of a Newton step that is safe to take."""
        return np.ones_like(moved)


class Squared(Loss):
    steps, draws, tolerance = 10, 15, 0.02

    def slope(self, predicted: Expr, label: Expr) -> Expr:
        return build.apply("sub", predicted, label)

    def curvature(self, predicted: Expr, label: Expr) -> Expr:
        return _ONE

    def on_arrays(self, predicted: Floats, label: Floats) -> tuple[Floats, Floats]:
        return (predicted - label) ** 2 / 2, predicted - label

    def start(self, mean: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        return np.clip(mean, -1, 1), np.ones_like(mean), np.full_like(mean, 0.4)

    def residual(self, mean: Floats, noise: Floats, curvature: Floats) -> Floats:
        return np.clip(1.5 * np.maximum(mean, noise), 1e-9, 1)


class SquaredOfFlag(Squared):
    """For a label with two values. As in `Logistic`, the rarer has the largest gradients."""

    least_clip, is_of_flag = 1.4, True

    def residual(self, mean: Floats, noise: Floats, curvature: Floats) -> Floats:
        return 1 + np.sqrt(np.clip(1 - mean, 0, 1))


class Logistic(Loss):
    steps, draws, tolerance, is_curved, is_of_flag = 16, 25, 0.002, True, True
    least_clip = 1.4  # the rarer label has the largest gradients, and may be too rare for a histogram to show

    def slope(self, predicted: Expr, label: Expr) -> Expr:
        return build.apply("sub", _chance(predicted), label)

    def curvature(self, predicted: Expr, label: Expr) -> Expr:
        return times(_chance(predicted), _chance(build.apply("neg", predicted)))

    def on_arrays(self, predicted: Floats, label: Floats) -> tuple[Floats, Floats]:
        return np.logaddexp(0, predicted) - label * predicted, np.exp(-np.logaddexp(0, -predicted)) - label

    def start(self, mean: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        least = np.clip(noise, 1e-6, 0.5)
        share = np.clip(mean, least, 1 - least)
        spread = share * (1 - share)
        return np.log(share / (1 - share)), spread, self.residual(mean, noise, spread)

    def residual(self, mean: Floats, noise: Floats, curvature: Floats) -> Floats:
        return 0.5 + np.sqrt(np.maximum(0.25 - curvature, 0))  # that of the rarer label

    def damping(self, moved: Floats, curvature: Floats) -> Floats:
        """The curvature grows at most exponentially with the predicted value (Bach 2010)."""
        change = np.maximum(moved / np.sqrt(curvature), 1e-9)
        return np.asarray(np.log1p(change) / change)


class Hinge(Loss):
    steps, draws, tolerance, has_margins = 16, 33, 0.01, False

    def slope(self, predicted: Expr, label: Expr) -> Expr:
        short = build.apply("add", build.double(_HINGE_WIDTH), _shortfall(predicted, label))
        return times(_side(label), clamp(times(short, build.double(0.5 / _HINGE_WIDTH)), 0.0, 1.0))

    def curvature(self, predicted: Expr, label: Expr) -> Expr:
        """The curvature of a parabola that lies above the loss, so that no step can make the loss worse."""
        distance = clamp(build.apply("abs", _shortfall(predicted, label)), _HINGE_WIDTH, None)
        return build.apply("div", build.double(0.5), distance)

    def on_arrays(self, predicted: Floats, label: Floats) -> tuple[Floats, Floats]:
        side = 1 - 2 * label
        short = 1 + _HINGE_WIDTH + side * predicted
        part = np.clip(short / (2 * _HINGE_WIDTH), 0, 1)
        return part * (short - part * _HINGE_WIDTH), side * part

    def start(self, mean: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        return np.clip(2 * mean - 1, -1, 1), np.ones_like(mean), np.ones_like(mean)

    def damping(self, moved: Floats, curvature: Floats) -> Floats:
        """Under such a parabola, any multiple below 2 goes downhill."""
        return np.full_like(moved, 1.8)


def _chance(predicted: Expr) -> Expr:
    odds_against = build.apply("exp", build.apply("neg", clamp(predicted, -40.0, 40.0)))
    return build.apply("div", _ONE, build.apply("add", _ONE, odds_against))


def _side(label: Expr) -> Expr:
    return build.apply("sub", _ONE, times(label, build.double(2)))


def _shortfall(predicted: Expr, label: Expr) -> Expr:
    return build.apply("add", _ONE, times(_side(label), predicted))


LOSSES = {"linear": Squared(), "logistic": Logistic(), "svm": Hinge()}
