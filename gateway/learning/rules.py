"""Choosing among rules from a table of their released losses. It is post-processing, and free.

Under `clipped-exp4`, each rule is an expert that always advises itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gateway.learning.bandits import Advised, ClippedExp4, Exp3, LogBarrier, TsallisInf
from gateway.learning.checks import Vector
from gateway.learning.experts import ExponentialLeader, FollowTheLeader, Hedge
from gateway.learning.learner import Chooser
from gateway.learning.trace import Trace, follow

# Each takes the number of rules, the number of periods and the best rule's loss.
LEARNERS: dict[str, Callable[[int, int, float], Chooser[Any]]] = {
    "hedge": lambda rules, _, best_loss: Hedge.tuned(rules, best_loss),
    "exponential": lambda rules, _, best_loss: ExponentialLeader.tuned(rules, best_loss),
    "exp3": lambda rules, periods, _: Exp3.tuned(rules, periods),
    "tsallis": lambda rules, periods, _: TsallisInf.tuned(rules, periods),
    "log-barrier": LogBarrier.tuned,
    "clipped-exp4": lambda rules, _, best_loss: ClippedExp4.tuned(rules, rules, best_loss),
    "leader": lambda rules, *_: FollowTheLeader(rules),
}


@dataclass(frozen=True, slots=True, eq=False)
class RuleChoice:
    trace: Trace  # in the losses' own units
    next_chances: Vector  # of each rule, in the period after the last


def choose(learner_name: str, losses: ArrayLike) -> RuleChoice:
    """Follow the best rule through finite losses of any size and sign, with a row for each period.

    Regret depends only on differences within a period, so each period's least loss is subtracted and
    the largest difference is the unit. Nothing is clipped, and the bound holds for the losses as given.

    >>> choice = choose("leader", [[30, 20], [-5, 45], [7, 7]])
    >>> choice.trace.picks, choice.trace.regret, choice.trace.best
    ((0, 1, 0), 50.0, 0)
    """
    table = np.asarray(losses, dtype=np.float64)
    excess = table - table.min(axis=1, keepdims=True)
    unit = float(excess.max()) or 1.0
    scaled = excess / unit
    periods, rules = scaled.shape
    learner = LEARNERS[learner_name](rules, periods, float(scaled.sum(axis=0).min()))
    own_advice = np.broadcast_to(np.eye(rules), (periods, rules, rules))  # each rule is an expert
    run = follow(learner, scaled, own_advice if isinstance(learner, Advised) else None)
    trace = Trace(run.picks, run.regrets * unit, run.expected_regrets * unit, run.best, run.bound * unit)
    return RuleChoice(trace, learner.probabilities())
