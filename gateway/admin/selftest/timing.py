"""Timing each probe on two tables, and setting the loss that its times show beside the charge for them.

In a round, both gateways are asked once, in a random order, and the slower is guessed to have the person. The
order is new each round, so neither load nor drift can pass for a leak, and no threshold has to be chosen.
"""

from __future__ import annotations

import logging
import math
import secrets
import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace

from accountant import Approximate, Cost, Gaussian
from gateway.admin.selftest.bench import Bench, gateways
from gateway.admin.selftest.loss import paired_bound
from gateway.admin.selftest.probes import (
    AIMING,
    Probe,
    aimed,
    failed,
    impatient,
    queued,
    retried,
    stopwatch,
    with_crowd,
)
from gateway.admin.selftest.running import AuditResult
from gateway.barrier import STRENGTH_KEPT
from gateway.errors import Refused
from gateway.service import Service
from gateway.util import progress

_ROUNDS, _WARM_UP = 60, 8 + AIMING
_STRENGTH = 0.5  # the μ of a statement's delay. At so high a price the delay is short, and hides little.
PRICE = _STRENGTH**2 / float(1 - STRENGTH_KEPT**2)  # a statement's μ²
_ALONE_SECONDS = 0.2  # for which a statement has the machine to itself


def run_probes(probes: Sequence[Probe], timing: str, effort: float, risk: float) -> list[AuditResult]:
    """A gateway that keeps its word is found to leak by one probe with probability at most `risk`.

    Probes with long delays wait at the same time. Their scans still take turns, and the little work that
    follows a delay is small beside the delay's own deviation. The others run alone.
    """
    rounds, results, slow = math.ceil(_ROUNDS * effort), dict[str, AuditResult](), []
    amount = 2 * sum(probe.price for probe in probes) * PRICE * (rounds + _WARM_UP)
    with gateways(timing, amount) as pair:
        for probe in (it for it in probes if it.reading is not failed):
            game = _Game(probe, pair, rounds, risk)
            if probe.reading not in (queued, retried) and game.delay > _ALONE_SECONDS:
                slow.append(probe)
            else:
                results |= _played([game], game.name, rounds, None)
    if slow:
        with gateways(timing, amount, places=len(slow)) as pair:
            games = sorted((_Game(it, pair, rounds, risk) for it in slow), key=lambda game: -game.delay)
            results |= _played(games, "timing: long delays", rounds, _ALONE_SECONDS)
    for probe in (it for it in probes if it.reading is failed):
        with gateways(timing, amount, cramped=True) as pair, _unlogged():
            game = _Game(probe, pair, rounds, risk)
            results |= _played([game], game.name, rounds, None)
    return [results[probe.name] for probe in probes]


@contextmanager
def _unlogged() -> Iterator[None]:
    """For failures that are sought."""
    log = logging.getLogger("gateway")
    log.disabled, before = True, log.disabled
    try:
        yield
    finally:
        log.disabled = before


def _played(
    games: Sequence[_Game], title: str, rounds: int, patience: float | None
) -> dict[str, AuditResult]:
    """A statement is sent once the one before it is answered, or has had `patience` seconds."""
    with ThreadPoolExecutor(2 * len(games)) as pool:
        for done in range(-1, rounds):  # the first fills caches and starts mechanisms, and is not scored
            progress.report(title, max(done, 0), rounds)
            playing, readings = [game for game in games if not game.is_over], {}
            for game in playing:
                for bench in game.benches[:: secrets.choice((1, -1))]:
                    readings[bench] = pool.submit(game.probe.reading, bench, bench.fresh(game.probe.sql))
                    wait([readings[bench]], patience)
            wait(readings.values())
            for game in playing:
                present, absent = (readings[bench].result() for bench in game.benches)
                costs = game.benches[0].new_costs()
                if done >= 0:
                    game.score(present, absent, costs)
    return {game.probe.name: game.result() for game in games}


class _Game:
    """One probe's rounds. They end early once the rest could no longer show a leak."""

    def __init__(self, probe: Probe, pair: Sequence[Service], rounds: int, risk: float) -> None:
        self.probe, self.name, self._rounds, self._risk = probe, f"timing.{probe.name}", rounds, risk
        price, statements = PRICE * probe.price, rounds + _WARM_UP
        self.benches = [Bench(service, probe.name, price, statements, probe.settings) for service in pair]
        self._wins = [0, 0]  # the rounds in which each gateway was the slower
        self._strength = self._delta = self.delay = 0.0
        self._refusals = list(map(self._refusal, self.benches))
        if probe.reading is failed and not any(self._refusals):
            self.probe = replace(probe, sql=aimed(self.benches[1], probe.sql))
        if probe.reading in (impatient, retried) and not any(self._refusals):
            absent, sql = self.benches[1], "SELECT count(*) FROM few WHERE {new}"
            idle = statistics.median(stopwatch(absent, absent.fresh(sql)) for _ in range(5))
            for bench in self.benches:
                bench.idle = idle

    def _refusal(self, bench: Bench) -> tuple[str, str | None] | None:
        try:
            self.delay = bench.quote(bench.fresh(with_crowd(self.probe.sql, 1))).delay
        except Refused as refusal:
            return refusal.message, refusal.hint
        return None

    def score(self, present: float, absent: float, costs: Sequence[Cost]) -> None:
        """The claim is what the ledger took for delays. No score uses an answer, so the rest is left out."""
        self._wins[secrets.randbelow(2) if present == absent else present < absent] += 1
        delays = [  # a selection of keys has a δ too, but a larger part of the price
            (float(cost.base.mu_squared), float(cost.delta))
            for cost in costs
            if isinstance(cost, Approximate) and isinstance(cost.base, Gaussian)
            if cost.base.mu_squared <= 1.01 * _STRENGTH**2
        ]
        excess = self.probe.excess
        self._strength = max(self._strength, excess * math.sqrt(sum(amount for amount, _ in delays)))
        self._delta = max(self._delta, excess * sum(delta for _, delta in delays))

    def _shown(self, wins: int) -> float:
        """The person may make a statement slower or faster, so each has half of the risk."""
        return paired_bound(wins, self._rounds, self._delta, self._risk / 2)

    @property
    def _has_power(self) -> bool:
        return self._shown(self._rounds) > self._strength

    @property
    def is_over(self) -> bool:
        if any(self._refusals):
            return True
        return self._has_power and self._shown(self._rounds - min(self._wins)) <= self._strength

    def result(self) -> AuditResult:
        if any(self._refusals):
            is_alike = self._refusals[0] == self._refusals[1]
            return AuditResult(self.name, 1, "μ", 0, 0 if is_alike else math.inf, refused=True)
        # Rounds that were not played count as lost, so that stopping early keeps the bound valid.
        found = AuditResult(self.name, sum(self._wins), "μ", self._strength, self._shown(max(self._wins)))
        return replace(found, could_leak=self._has_power)
