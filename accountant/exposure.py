"""How much a release can reveal of the sample, for the bounds on overfitting. Privacy does not rest on it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from accountant.budget import Budget

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@dataclass(frozen=True, slots=True)
class Exposure:
    """What one release adds to the leakage bound. The exposures of its parts add up.

    A cell is a statistic plus noise. Its `spread` is the most that replacing one unit by another moves the
    statistic: C for a count or a sum in [0, C], and 2C for a signed sum.

    >>> (Exposure.gaussian(16, spread=1, sigma=100) + Exposure.choice(1024)).cells
    16
    """

    cells: int = 0
    peaks: float = 0.0  # over the cells, the sum of the spread times the noise's highest density
    nats: float = 0.0  # the logarithm of the number of outcomes of the choices
    unbounded: int = 0  # releases that nothing above describes; one is enough to void the bound

    def __post_init__(self) -> None:
        if not all(0 <= part < math.inf for part in self.parts()):
            raise ValueError("the parts of an exposure must be finite, and not negative")

    @classmethod
    def gaussian(cls, cells: int, *, spread: float, sigma: float) -> Self:
        return cls(cells, float(cells * spread / (sigma * _ROOT_TWO_PI)))

    @classmethod
    def laplace(cls, cells: int, *, spread: float, scale: float) -> Self:
        return cls(cells, float(cells * spread / (2 * scale)))

    @classmethod
    def choice(cls, outcomes: int, *, times: int = 1) -> Self:
        """The exposure of picking from a public list of outcomes, such as a quantile on a grid."""
        return cls(nats=times * math.log(outcomes))

    def parts(self) -> tuple[int, float, float, int]:
        return self.cells, self.peaks, self.nats, self.unbounded

    def __add__(self, other: Exposure) -> Exposure:
        return Exposure(
            self.cells + other.cells,
            self.peaks + other.peaks,
            self.nats + other.nats,
            self.unbounded + other.unbounded,
        )


UNBOUNDED = Exposure(unbounded=1)  # of a release that states none


def total(exposures: Iterable[Exposure]) -> Exposure:
    return sum(exposures, Exposure())


class Tally(NamedTuple):
    """A summary of a budget's releases, of constant size, from which certificates are made."""

    releases: int = 0
    exposure: Exposure = Exposure()
    first_budget: Budget | None = None  # as it was before any answer, which a later grant does not change

    def after(self, releases: int, exposure: Exposure, budget: Budget) -> Tally:
        if not releases:
            return self
        return Tally(self.releases + releases, self.exposure + exposure, self.first_budget or budget)
