"""How far one loss can move a learner's next play, and the regret bound that follows."""

from __future__ import annotations

import math
from dataclasses import dataclass

from accountant.curves import gaussian_log_delta
from gateway.learning import checks

_LARGEST_EXPONENT = 700


@dataclass(frozen=True, slots=True)
class Stability:
    """P(play in S) <= exp(epsilon) * P(next play in S) + delta for every set S, and the other way round."""

    epsilon: float
    delta: float = 0.0


@dataclass(frozen=True, slots=True)
class GaussianStability:
    """Successive plays are no easier to tell apart than N(0, 1) and N(mu, 1) (Dong, Roth and Su 2022)."""

    mu: float

    def at(self, epsilon: float) -> Stability:
        """The least delta that goes with this epsilon."""
        checks.not_negative("epsilon", epsilon)
        return Stability(epsilon, math.exp(gaussian_log_delta(self.mu, epsilon)) if self.mu else 0.0)


def key_lemma(
    stability: Stability, lookahead_regret: float, best_loss: float, rounds: int = 0, max_loss: float = 0.0
) -> float:
    """A bound on the expected regret of a stable learner, for losses in [0, max_loss] fixed in advance.

    `lookahead_regret` bounds the regret of the same learner when it sees each loss a round early. Each
    round costs at most exp(epsilon) times what it costs that learner, plus delta * max_loss.

    >>> round(key_lemma(Stability(0.05), math.log(10) / 0.05, best_loss=1000), 2)
    99.68
    """
    checks.not_negative("best_loss", best_loss)
    if stability.delta and not (rounds and max_loss):
        raise ValueError("a stability with a delta needs `rounds` and `max_loss`")
    if stability.epsilon > _LARGEST_EXPONENT:
        return math.inf
    growth = math.expm1(stability.epsilon)
    return growth * best_loss + (1 + growth) * lookahead_regret + stability.delta * max_loss * rounds


def best_epsilon(complexity: float, best_loss: float) -> float:
    """The epsilon at which the key lemma is least, when the lookahead regret is complexity / epsilon.

    It is near min(1, sqrt(complexity / best_loss)), which makes the regret grow with sqrt(best_loss).
    """
    checks.not_negative("best_loss", best_loss)
    return 2 / (1 + math.sqrt(1 + 4 * best_loss / complexity)) if complexity else 1.0
