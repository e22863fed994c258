"""The random wait before a reply (Haeberlen, Pierce and Narayan 2011; Ratliff and Vadhan 2024).

If one unit moves a run's time by at most `work`, the time of the reply is as private as `Delay.cost` says.
The wait is a shifted Gaussian or Laplace variable, drawn again while it is negative. Where both tables could
have replied, the two laws are those of that mechanism on a half-line, which is no less private (Gopi, Lee and
Liu 2022). The chance of a reply that only the faster table could give is at most δ.

A second draw of the same law, for memory, makes a pair whose `parts` of the strength together cost the same.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from accountant import Approximate, Budget, Exposure, key_delta
from gateway.barrier import sampler
from gateway.barrier.noise import GaussianNoise, Noise, normal_tail
from gateway.barrier.sparse import noise_for
from gateway.errors import Refused

STRENGTH_KEPT = Fraction(963, 1000)  # of an answer's noise, which is then under 4% larger
_STEPS = 2**30  # to one scale of the noise
_RARELY = 1e-4
_LEAST_FOR_MEMORY, _MOST_FOR_MEMORY = 0.0025, 0.5  # of the price
_JUST_UNDER = 1 - Fraction(1, 10**9)  # so that rounding a price up keeps it within its part of a budget


def part_kept(budget: Budget) -> Fraction:
    """The part of a statement's price that buys its answer. The rest buys its delay."""
    return STRENGTH_KEPT if budget.rule == "basic" else STRENGTH_KEPT**2


@dataclass(frozen=True)
class Delay:
    """All of it is public. Times are multiples of one person's work."""

    noise: Noise
    delta: Fraction

    @classmethod
    def beside(cls, amount: Fraction, budget: Budget, cap: Budget) -> Delay:
        """For a statement whose answers cost that amount, in the rule's currency."""
        kept = part_kept(budget)
        noise = noise_for(budget, amount * (1 - kept) / kept * _JUST_UNDER)
        delta = key_delta(budget, cap, [noise.cost])
        if float(delta) < 1e-200:
            raise Refused(
                "the delay that hides the time of a scan needs a δ, and this budget has none for it",
                hint="The owner can give one with `gateway user grant NAME --delta D`.",
            )
        return cls(noise, min(delta, Fraction(1, 100)))

    @property
    def cost(self) -> Approximate:
        return Approximate(self.noise.cost, self.delta)

    @property
    def exposure(self) -> Exposure:
        # Each draw keeps over 0.8 of its law, and the two parts add up to at most √2.
        scale = 1 / self.noise.strength
        if isinstance(self.noise, GaussianNoise):
            return Exposure.gaussian(2, spread=2, sigma=scale)
        return Exposure.laplace(2, spread=2, scale=scale)

    @cached_property
    def shift(self) -> float:
        """In scales. The first `strength` of them hold at most δ/2 of the law.

        A draw with a part of the strength risks that part of δ/2. The two parts add up to at most √2, and at
        least 0.8 of each law is kept, so together they risk less than δ.
        """
        strength, half = self.noise.strength, float(self.delta) / 2
        if not isinstance(self.noise, GaussianNoise):
            return strength + max(1.0, math.log(-math.expm1(-strength) / 2 / half))
        by_density = math.sqrt(2 * max(0.0, math.log(strength / half / math.sqrt(2 * math.pi))))
        return strength + max(1.0, min(normal_tail(half), by_density))

    @property
    def usual(self) -> float:
        return self.shift / self.noise.strength

    @property
    def longest(self) -> float:
        """One wait in ten thousand is longer."""
        return (self.shift + self.noise.largest_of(1, _RARELY)) / self.noise.strength

    def parts(self, share: float) -> tuple[float, float]:
        """Of the strength: for the time, and for the memory, of which one person can take that share.

        The second is enough, if it can be, for its longest draw to take a quarter of the memory.
        """
        power = self.noise.norm
        price = min(max(min(4 * self.longest * share, 1) ** power, _LEAST_FOR_MEMORY), _MOST_FOR_MEMORY)
        return math.pow(1 - price, 1 / power) * (1 - 1e-9), math.pow(price, 1 / power)

    def drawn(self) -> float:
        return self._draw()

    def drawn_for_memory(self) -> float:
        return self._draw()

    def _draw(self) -> float:
        draw = sampler.rounded_normal if isinstance(self.noise, GaussianNoise) else sampler.discrete_laplace
        while (scales := self.shift + int(draw(_STEPS, 1)[0]) / _STEPS) < 0:
            pass
        return scales / self.noise.strength
