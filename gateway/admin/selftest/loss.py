"""Lower bounds on a privacy loss, from how well scores tell two tables apart (Jagielski et al. 2020)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

Unit = Literal["μ", "ε", "δ"]

_CHOOSING_PART = 0.2  # of the trials choose the test; only the others judge it
_MOST_CUTS = 200


@dataclass(frozen=True, slots=True)
class Claim:
    """μ-Gaussian or ε-private, except with probability δ."""

    unit: Unit
    loss: float
    delta: float

    def most_hits(self, false_alarms: float) -> float:
        """How often a test with these false alarms may find the person, apart from δ."""
        if self.unit == "μ":
            return float(ndtr(ndtri(false_alarms) + self.loss))
        return math.exp(self.loss) * false_alarms

    def needed(self, unit: Unit, hits: float, false_alarms: float) -> float:
        """The least value of one parameter that allows a test with these rates, given the other.

        >>> Claim("ε", 1, 0.25).needed("ε", 0.75, 0.25), Claim("ε", 0, 0).needed("δ", 0.75, 0.25)
        (0.6931471805599453, 0.5)
        """
        if unit == "δ":
            return max(hits - self.most_hits(false_alarms), 0.0)
        if (hits := hits - self.delta) <= false_alarms:
            return 0.0
        return float(ndtri(hits) - ndtri(false_alarms)) if unit == "μ" else math.log(hits / false_alarms)


def least_rate(count: int, trials: int, risk: float) -> float:
    """The true rate is below this with probability at most `risk` (Clopper and Pearson 1934)."""
    return float(betaincinv(count, trials - count + 1, risk)) if count else 0.0


def paired_bound(wins: int, rounds: int, delta: float, risk: float) -> float:
    """The true μ is below this with probability at most `risk`, if the person was found in so many rounds.

    A round has one output from each table, in a random order. Two outputs are √2·μ-private together, so no
    guess of their order is right with a probability above Φ(μ/√2) + 2δ, whatever the earlier rounds gave.

    >>> round(paired_bound(60, 60, 0, 1e-5), 2), paired_bound(40, 60, 0, 1e-5)
    (1.32, 0.0)
    """
    return math.sqrt(2) * float(ndtri(max(least_rate(wins, rounds, risk) - 2 * delta, 0.5)))


def lower_bound(
    present: Sequence[float], absent: Sequence[float], needed: Callable[[float, float], float], risk: float
) -> float:
    """Given independent trials, the true loss is below this with probability at most `risk`.

    Scores run higher when the person is present. A test is a cut, read either from above or from below.
    """

    def shown(high: np.ndarray, low: np.ndarray, cut: float, risk: float) -> float:
        hits = least_rate(int((high >= cut).sum()), len(high), risk / 2)
        return needed(hits, 1 - least_rate(int((low < cut).sum()), len(low), risk / 2))

    def oriented(high: np.ndarray, low: np.ndarray, upward: bool) -> tuple[np.ndarray, np.ndarray]:
        return (high, low) if upward else (-low, -high)

    (early_high, high), (early_low, low) = (
        np.split(np.array(scores, np.float64), [math.ceil(len(scores) * _CHOOSING_PART)])
        for scores in (present, absent)
    )
    tests = []
    for upward in (True, False):
        pair = oriented(early_high, early_low, upward)
        for cut in np.unique(np.quantile(pair[0], np.linspace(0, 1, _MOST_CUTS), method="nearest")):
            # Unless the cuts share the risk, an extreme one often wins by luck and then shows little.
            surest = shown(*pair, cut, risk / (2 * _MOST_CUTS))
            # Where few trials prove nothing yet, the largest difference in rates is the best guess.
            difference = np.mean(pair[0] >= cut) - np.mean(pair[1] >= cut)
            tests.append((surest, shown(*pair, cut, risk), difference, upward, cut))
    *_, upward, cut = max(tests)
    return shown(*oriented(high, low, upward), cut, risk)
