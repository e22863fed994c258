"""Playing one audit's trials, and setting the loss that they show beside the charge."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from accountant.log import HistoryItem
from accountant.rules import RULES
from gateway import progress
from gateway.selftest.audits import Audit
from gateway.selftest.laboratory import ABSENT, NOWHERE, PRESENT, Laboratory, laboratory
from gateway.selftest.loss import Claim, Unit, lower_bound

_PILOT_TRIALS = 10  # for each size of crowd that is tried


@dataclass(frozen=True, slots=True)
class Finding:
    audit: str
    trials: int  # on each table
    unit: Unit
    charged: float
    measured: float  # the true loss is at least this

    @property
    def leaks(self) -> bool:
        return self.measured > self.charged


def run_audit(audit: Audit, effort: float, risk: float) -> Finding:
    """A gateway that keeps its word is found to leak with probability at most `risk`."""
    rounds = math.ceil(audit.rounds * effort)
    scores: dict[str, list[float]] = {PRESENT: [], ABSENT: []}
    with laboratory(audit.tables, audit.rule, audit.price, _most_statements(audit, rounds)) as lab:
        for table in scores if audit.opening else ():
            lab.ask(str(audit.opening), table)
        crowd = _balanced_crowd(audit, lab, rounds) if audit.balanced else NOWHERE - 1
        earlier = len(lab.charges())
        for done in range(1, rounds + 1):
            for table in scores:
                scores[table] += audit.play(lab, table, crowd)
            progress.report(audit.name, done, rounds)
        claim = _claim(audit, lab.charges()[earlier:])
    measured = lower_bound(scores[PRESENT], scores[ABSENT], partial(claim.needed, audit.unit), risk)
    charged = claim.delta if audit.unit == "δ" else claim.loss
    return Finding(audit.name, len(scores[PRESENT]), audit.unit, charged, measured)


def _most_statements(audit: Audit, rounds: int) -> int:
    """No more than needed, since a budget's δ is spread over them all."""
    pilot = len(audit.tables.crowd).bit_length() * _pilot_rounds(audit, rounds) if audit.balanced else 0
    return 2 * rounds + pilot + 1 + 200 * bool(audit.opening)


def _pilot_rounds(audit: Audit, rounds: int) -> int:
    return min(math.ceil(_PILOT_TRIALS / (audit.tables.trials * audit.shares)), rounds)


def _balanced_crowd(audit: Audit, lab: Laboratory, rounds: int) -> int:
    """The largest crowd that is mostly missed. One more person then matters most."""

    def is_seen(crowd: int) -> bool:
        play = audit.tipping or audit.play
        return fmean(s for _ in range(_pilot_rounds(audit, rounds)) for s in play(lab, ABSENT, crowd)) >= 0.5

    return bisect_left(range(1, len(audit.tables.crowd) + 1), True, key=is_seen)


def _claim(audit: Audit, charges: Sequence[HistoryItem]) -> Claim:
    """The most that the ledger took for a trial, less the stages whose output the score does not use."""
    convert = RULES[audit.rule].convert
    amounts = (one.amount - sum(audit.unseen(sorted(map(convert, one.costs)))) for one in charges)
    amount = float(max(amounts, default=0)) / audit.shares
    delta = float(max((one.delta for one in charges), default=0))
    return Claim("μ", math.sqrt(amount), delta) if audit.rule == "gaussian" else Claim("ε", amount, delta)
