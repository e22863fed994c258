"""Playing one audit's trials, and setting the loss that they show beside the charge."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from accountant.log import HistoryItem
from accountant.rules import RULES
from gateway.admin.selftest.audits import Audit
from gateway.admin.selftest.laboratory import ABSENT, NOWHERE, PRESENT, Laboratory, laboratory
from gateway.admin.selftest.loss import Claim, Unit, lower_bound
from gateway.util import progress

_DECISIVE = 14  # the lead in a pilot's trials that settles it early
_SITTING = 50  # rounds for one analyst, since a state grows with each epoch and is written at each test


@dataclass(frozen=True, slots=True)
class AuditResult:
    audit: str
    trials: int  # on each table
    unit: Unit
    charged: float
    measured: float  # the true loss is at least this
    refused: bool = False  # on either table, before any charge
    could_leak: bool = False  # of a probe of the clock: whether it had enough rounds to show a leak

    @property
    def leaks(self) -> bool:
        return self.measured > self.charged


def run_audit(audit: Audit, effort: float, risk: float) -> AuditResult:
    """A gateway that keeps its word is found to leak with probability at most `risk`."""
    rounds = math.ceil(audit.rounds * effort)
    scores: dict[str, list[float]] = {PRESENT: [], ABSENT: []}
    charges: list[HistoryItem] = []
    with laboratory(audit.tables, audit.rule, audit.price, _most_statements(audit, rounds)) as lab:
        progress.report(audit.name, 0, rounds)
        _open(audit, lab)
        crowd = _balanced_crowd(audit, lab, rounds) if audit.balanced else NOWHERE - 1
        for first in range(0, rounds, _SITTING):
            if first and audit.opening:
                _open(audit, lab)
            earlier = len(lab.charges())
            for done in range(first, min(first + _SITTING, rounds)):
                for table in scores:
                    scores[table] += audit.play(lab, table, crowd)
                progress.report(audit.name, done + 1, rounds)
            charges += lab.charges()[earlier:]
    claim = _claim(audit, charges)
    measured = lower_bound(scores[PRESENT], scores[ABSENT], partial(claim.needed, audit.unit), risk)
    charged = claim.delta if audit.unit == "δ" else claim.loss
    return AuditResult(audit.name, len(scores[PRESENT]), audit.unit, charged, measured)


def _open(audit: Audit, lab: Laboratory) -> None:
    lab.new_analyst()
    if audit.opening:
        for table in (PRESENT, ABSENT):
            lab.ask(audit.opening, table)


def _most_statements(audit: Audit, rounds: int) -> int:
    """No more than needed, since a budget's δ is spread over them all."""
    pilot = len(audit.tables.crowd).bit_length() * _pilot_rounds(audit, rounds) if audit.balanced else 0
    return 2 * rounds + pilot + 1 + 200 * bool(audit.opening) * math.ceil(rounds / _SITTING)


def _pilot_rounds(audit: Audit, rounds: int) -> int:
    return min(math.ceil(audit.pilot_trials / (audit.tables.trials * audit.shares)), rounds)


def _balanced_crowd(audit: Audit, lab: Laboratory, rounds: int) -> int:
    """The largest crowd that is mostly missed. One more person then matters most."""

    def is_seen(crowd: int) -> bool:
        play, lead = audit.tipping or audit.play, 0.0
        for _ in range(_pilot_rounds(audit, rounds)):
            lead += sum(2 * score - 1 for score in play(lab, ABSENT, crowd))
            if abs(lead) >= _DECISIVE:
                break
        return lead >= 0

    return bisect_left(range(1, len(audit.tables.crowd) + 1), True, key=is_seen)


def _claim(audit: Audit, charges: Sequence[HistoryItem]) -> Claim:
    """The most that the ledger took for a trial, less the stages whose output the score does not use."""
    convert = RULES[audit.rule].convert
    amounts = (one.amount - sum(audit.unseen(sorted(map(convert, one.costs)))) for one in charges)
    amount = float(max(amounts, default=0)) * audit.allotted / audit.shares
    delta = float(max((one.delta for one in charges), default=0))
    return Claim("μ", math.sqrt(amount), delta) if audit.rule == "gaussian" else Claim("ε", amount, delta)
