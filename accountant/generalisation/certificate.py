"""Margins for the population's values, from one budget's tally and a noisy count of the units.

The proofs in `routes` assume facts that a gateway does not have. A certificate supplies each of them:

- The number of units is private. One noisy count gives an interval for it, for a tenth of the chance of
  failure β, and each term takes the worse end.
- Either route may turn out the better. Each gets half of the rest of β, split evenly into β₁ and β₂.
- The number of answers is unknown. `_nth_part` gives each its βⱼ. Route A numbers the releases, and divides
  each one's part among its cells. Cells that HAVING or LIMIT hides count too.
- Route A needs a cap on μ that was fixed in advance. It takes the lowest of `RUNGS` caps that covers the
  spending, with that fraction of β₁ and all of the δ for keys. The top cap is the budget at its first charge.
- Route B's Λ depends on the order of the answers. `leakage_bound` bounds it from a few running sums.

The ledger updates those sums with each charge, so a certificate takes the same time however long the log is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from accountant.errors import AccountantError
from accountant.generalisation.routes import (
    leakage_bound,
    noise_shortfall,
    posterior_drift,
    sampling_error,
    upper_quantile,
)
from accountant.generalisation.stability import mu_within
from accountant.records import Account

RUNGS = 16  # caps on μ, each √2 below the last
COUNT_PART = 0.1
_ROUTE_PART = (1 - COUNT_PART) / 4
_COUNT_SHARE = Fraction(1, 20)


class NoCertificate(AccountantError):
    """Nothing useful can be said of the population. The message tells the analyst why."""


class Cell(NamedTuple):
    """A sum over units, released with rounded Gaussian noise."""

    value: float
    sigma: float
    spread: float  # the length of the range in which one unit's contribution lies, 0 included
    siblings: int = 1  # the cells released under its key, itself included
    step: float = 1.0  # at least that of the grid to which the noise was rounded


def unit_count_share(queries: int) -> Fraction:
    """The share of a budget of this many queries to pay, once, for the noisy count of the units."""
    return max(Fraction(1, queries), _COUNT_SHARE)


def queries_beside_count(wanted: int) -> int:
    """The least `queries` of a budget that admits `wanted` queries and the count of the units."""
    return max(wanted + 1, math.ceil(wanted / (1 - _COUNT_SHARE)))


def drift_of(account: Account, confidence: float = 0.95) -> float:
    """Route A's sampling error, as a share of a query's range. It does not depend on the number of units."""
    first = account.tally.first_budget or account.budget
    if account.spent > first.capacity or account.delta_spent > first.delta_keys:
        return 1.0
    spent, cap = mu_within(first.rule, account.spent), mu_within(first.rule, first.capacity)
    rung = min(mu for step in range(RUNGS) if (mu := cap * 2 ** (-step / 2)) >= spent)
    return posterior_drift(rung, _route_beta(confidence) / RUNGS, float(first.delta_keys))


def leakage_error_of(account: Account, fewest: float, most: float, confidence: float = 0.95) -> float:
    """Route B's sampling error, as a share of a query's range, for a number of units between these."""
    exposure = account.tally.exposure
    beta = _route_beta(confidence) * _nth_part(account, exposure.cells)
    return min(1.0, sampling_error(leakage_bound(exposure, most, beta), fewest, beta))


@dataclass(frozen=True, slots=True)
class Certificate:
    """Population margins for every Gaussian cell that a budget had paid for when this was made.

    With probability `confidence`, every margin of every certificate of one budget and sample holds at once.
    The margins of several cells add up in full, not in squares: an analyst may pick the cells by their noise.
    """

    account: Account
    confidence: float
    units: float
    fewest: float
    most: float
    drift: float  # route A
    leakage_error: float  # route B

    def total_margin(self, cell: Cell) -> float:
        """The margin around a noisy count or sum that covers its mean over all samples of this size."""
        margin = self._margin(cell)
        if margin >= self.fewest * cell.spread:
            raise self._too_wide()
        return margin

    def mean_interval(self, cell: Cell) -> tuple[float, float]:
        """An interval for one unit's mean contribution in the population: for a count, the share of units."""
        margin = self.total_margin(cell)
        ends = [(cell.value + side * margin) / n for side in (-1, 1) for n in (self.fewest, self.most)]
        return min(ends), max(ends)

    def ratio_interval(self, top: Cell, bottom: Cell) -> tuple[float, float]:
        """An interval for a ratio of population means, such as an average. The caller clamps it."""
        above, below = self.total_margin(top), self.total_margin(bottom)
        if bottom.value <= below:
            raise NoCertificate(
                "the group is too small a part of the sample to be told from an empty one in the population"
            )
        ends = [(top.value + a) / (bottom.value + b) for a in (-above, above) for b in (-below, below)]
        return min(ends), max(ends)

    def choice_margin(self, scale: float, candidates: int, spread: float, siblings: int = 1) -> float:
        """By route A: how much more total loss a choice has, in the population, than the best candidate.

        The exponential mechanism chose it with odds exp(-total loss / `scale`). `spread` is the range of one
        unit's loss, and `siblings` counts the choices released under its key.
        """
        if self.drift >= 0.5:
            raise NoCertificate(
                "this budget has spent too much to say how good a choice is for the population"
            )
        beta = _route_beta(self.confidence) * _nth_part(self.account, self.account.tally.releases) / siblings
        margin = 2 * self.drift * self.most * spread + scale * (1 + math.log(candidates / beta))
        if margin >= self.fewest * spread:
            raise NoCertificate("there are too few people for this much noise")
        return margin

    def best_total_margin(self, cell: Cell, candidates: int) -> float:
        """By route B: the margin around the noisy least, or greatest, of so many candidates' totals.

        It covers that statistic's mean over all samples of this size, and the expected total of the
        population's best candidate. `cell.spread` is the range of one unit's total for any candidate.
        """
        if self.account.tally.exposure.unbounded:
            raise NoCertificate(
                "this budget has paid for private GROUP BY keys, a fit or the like, after which the best"
                " candidate's total can have no such margin"
            )
        if self.leakage_error >= 0.5:
            raise NoCertificate("this budget has released too much for a sample of this size")
        luck = cell.spread * math.sqrt(self.most * math.log(candidates) / 2)
        margin = self._by_leakage(cell) + luck + cell.step / 2
        if margin >= self.fewest * cell.spread:
            raise NoCertificate("there are too few people for this much noise")
        return margin

    def _by_leakage(self, cell: Cell) -> float:
        beta = _route_beta(self.confidence) * _nth_part(self.account, self.account.tally.exposure.cells)
        return self.leakage_error * (self.most * cell.spread) + cell.sigma * upper_quantile(beta / 2)

    def _margin(self, cell: Cell) -> float:
        beta, tally = _route_beta(self.confidence), self.account.tally
        # Route A numbers the releases, not the cells: those of private keys are not known at the charge.
        shortfall = noise_shortfall(beta * _nth_part(self.account, tally.releases) / cell.siblings)
        by_stability = self.drift * (self.most * cell.spread) + cell.sigma * shortfall
        return min(by_stability, self._by_leakage(cell)) + cell.step / 2

    def _too_wide(self) -> NoCertificate:
        if min(self.drift, self.leakage_error) < 0.5:
            return NoCertificate("there are too few people for this much noise")
        if self.account.tally.exposure.unbounded:
            return NoCertificate(
                "this budget has paid for private GROUP BY keys, a fit or the like. After that only a small"
                " budget gives such margins, and this one has spent too much"
            )
        return NoCertificate("this budget has released too much for a sample of this size")


def certify(account: Account, units: float, sigma: float, confidence: float = 0.95) -> Certificate:
    """The account's certificate. `units` counts all units, with Gaussian noise of deviation `sigma`.

    Use one such count for a budget and a sample, and an account that has paid for the cells to certify.
    """
    reach = sigma * upper_quantile(_beta(confidence) * COUNT_PART / 2) + 0.5
    fewest, most = units - reach, units + reach
    if not 1 <= fewest <= most < math.inf:
        raise NoCertificate("there are too few people to count them through the noise")
    errors = drift_of(account, confidence), leakage_error_of(account, fewest, most, confidence)
    return Certificate(account, confidence, units, fewest, most, *errors)


def _beta(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError("the confidence must lie between 0 and 1")
    return 1 - confidence


def _route_beta(confidence: float) -> float:
    return _beta(confidence) * _ROUTE_PART


def _nth_part(account: Account, n: int) -> float:
    """Release n's part of β. The parts sum to 1: half favours the first few, half the expected number."""
    n, expected = max(1, n), (account.tally.first_budget or account.budget).queries
    return (1 / (n * (n + 1)) + expected / ((expected + n - 1) * (expected + n))) / 2
