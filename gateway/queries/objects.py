"""Query objects: what is measured in each cell. Each kind of query is one subclass of `Query`.

The three families are those of Bassily, Nissim, Smith, Steinke, Stemmer and Ullman (2016): statistical,
low-sensitivity and minimisation queries. Nothing here is trusted. A sensitivity only sizes the noise and
the clip, which the barrier enforces, and the gate refuses a draw that the allocation does not cover.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, ClassVar

from accountant import Approximate, BoundedRange, Budget, Cost, Exposure
from adapters.tree import Column, Expr, Relation
from gateway.barrier import MAX_CELLS, Amount, Cells, GaussianNoise, Noise, Norm, Strategy, doubled
from gateway.errors import TooLarge
from gateway.queries.canonical import Writer
from gateway.queries.grids import LEAST_STRENGTH, fits
from gateway.util.figures import figure

if TYPE_CHECKING:
    from gateway.queries.statistical import StatisticalQuery


@dataclass(frozen=True, slots=True)
class Allocation:
    """A query's part of its statement's price: so many draws of one noise."""

    noise: Noise
    draws: int = 1
    delta: Fraction = Fraction(0)
    high_precision: bool = False  # for quantiles: whether the draws pay for telling single rows apart
    eta: Fraction | None = None  # for a choice: the range of the privacy loss, paid for instead of the noise
    once: bool = False  # whether any stored draw serves, however precise
    enough: float = 1  # the share of its precision at which a stored draw serves
    mixed: bool = False  # whether it is charged to several periods, and so at twice its sensitivity

    @property
    def costs(self) -> list[Cost]:
        return [doubled(cost) if self.mixed else cost for cost in self._drawn]

    @property
    def _drawn(self) -> list[Cost]:
        if self.eta is not None:
            return [BoundedRange(self.eta)]
        costs = self.noise.costs(self.draws)
        return [Approximate(costs[0], self.delta), *costs[1:]] if self.delta else [*costs]


@dataclass(frozen=True, slots=True)
class FoundBound:
    """A bound on one person's contribution, as read off a noisy histogram."""

    limit: float | None  # None if too few people stood out from the noise, and nothing is declared
    needed: float  # how many people of about one size would have
    fell_back: bool = False  # to the declared limit
    usual: float = 0  # the mean size of those who stood out
    exceeded: bool = False  # whether many are past the declared limit, which then is the limit


@dataclass(frozen=True, slots=True)
class StrategyContext:
    """What a strategy knows. All of it is public, or has been released."""

    rows: Relation
    columns: Mapping[Expr, Column]  # where `rows` has each key and each query's inputs
    keys: tuple[Column, ...]
    cells: Cells  # without axes until `keys_known`
    keys_known: bool
    due: Sequence[Query]  # those over these rows that have no answer yet
    found: Callable[[StatisticalQuery], FoundBound]

    def amount(self, query: StatisticalQuery) -> Amount:
        return Amount(query.kind, self.columns[query.value], float(query.bound) if query.bound else None)

    @property
    def clipped_next(self) -> tuple[Amount, ...]:
        """The amounts that will be clipped to a limit that is found."""
        return tuple(self.amount(part) for query in self.due for part in query.clipped_by_size)

    def limit(self, query: StatisticalQuery) -> float | None:
        """The bound that was found for it; None if its bound is declared."""
        if query.tied and query.follows:
            return (rows := self.limit(query.follows)) and rows * float(query.bound or 1)
        return self.found(query).limit if query.find_limit else None


def noise_in_words(noise: Noise, sensitivity: float | None) -> str:
    """For EXPLAIN. A sensitivity of None is one that has yet to be found."""
    deviation = noise.deviation(1 if sensitivity is None else sensitivity)
    size = f"{noise.name.capitalize()} noise of standard deviation {figure(deviation)}"
    if sensitivity is None:
        return f"one person can change it by the limit that the query finds; {size} times that limit"
    return f"one person can change it by {figure(sensitivity)} (L{noise.norm} sensitivity); {size}"


class Query(ABC):
    """A frozen value. A subclass says what it is, what it reads and how it is released."""

    combines: ClassVar[bool] = False  # whether independent draws of it can be averaged into a better one

    @abstractmethod
    def text(self, writer: Writer) -> str:
        """Its canonical text. Stored answers are filed under it, so it must never change."""

    @property
    @abstractmethod
    def title(self) -> str:
        """Its line in EXPLAIN."""

    @property
    @abstractmethod
    def inputs(self) -> list[Expr]:
        """What it reads of each row."""

    @abstractmethod
    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy: ...

    @abstractmethod
    def describe(self, allocation: Allocation) -> str:
        """Its sensitivity and noise, for EXPLAIN."""

    @property
    def bounds_needed(self) -> list[StatisticalQuery]:
        """The queries whose contribution bounds must be found before it is released."""
        return []

    @property
    def clipped_by_size(self) -> list[StatisticalQuery]:
        """The queries whose sizes it reads again after their histograms, so the engine should keep them."""
        return []

    @property
    def adds_up(self) -> bool:
        """Whether its value in a coarser cell is the sum of those in finer ones."""
        return False

    @property
    def draws(self) -> int:
        return 1

    def stored_numbers(self, allocation: Allocation, cells: int) -> int:
        """The most numbers in its stored answer, for the budget's quota of bytes."""
        return cells

    def price_weight(self, others: Iterable[Query]) -> Fraction:
        """Its claim on the statement's price, against 1 for a sum. `others` are over the same rows."""
        return Fraction(1)

    def allocate(self, noise: Noise, budget: Budget) -> Allocation:
        return Allocation(noise, self.draws)

    def allocate_part(self, noise_for: Callable[[int], Noise], budget: Budget) -> Allocation:
        """Its allocation for a part of the price. `noise_for(n)` is the noise at which n draws cost that."""
        return self.allocate(noise_for(self.draws), budget)

    def margin_target(self, margin: float, norm: Norm) -> tuple[float, float]:
        """The sensitivity and the margin that set its noise under `gateway.margin`: those of a count."""
        return 1, math.floor(margin) + 0.4999

    def can_draw(self, noise: Noise) -> bool:
        return noise.halved().strength >= LEAST_STRENGTH

    @property
    def spread(self) -> int:
        """The most that replacing one unit moves a cell, in multiples of what adding one can."""
        return 2

    def exposure(self, allocation: Allocation, cells: int) -> Exposure | None:
        """What it adds to the leakage bound behind population margins; None voids that bound."""
        return None

    def _noise_exposure(self, allocation: Allocation, cells: int) -> Exposure:
        drawn, scale = allocation.draws * cells, 1 / allocation.noise.strength
        if isinstance(allocation.noise, GaussianNoise):
            return Exposure.gaussian(drawn, spread=self.spread, sigma=scale)
        return Exposure.laplace(drawn, spread=self.spread, scale=scale)


class ValueQuery(Query):
    """A query whose answer in each cell goes into an aggregate's value.

    Its stored answer has the `limit` on one person, and for each cell a total or a size in `totals`, with
    their `deviation`. Any other array has a cell's entries at one place of its last axis.
    """

    weight: StatisticalQuery  # whose bound on one person applies

    @property
    def inputs(self) -> list[Expr]:
        parts = self.weight, self.weight.follows, self.weight.centred and self.weight.centred.query
        return [part.value for part in parts if part]

    @property
    def bounds_needed(self) -> list[StatisticalQuery]:
        return [
            part for part in (self.weight, self.weight.follows) if part and part.find_limit and not part.tied
        ]

    def declared_sensitivity(self, norm: Norm) -> float | None:
        return None if self.weight.find_limit else self.weight.sensitivity(norm)

    def describe(self, allocation: Allocation) -> str:
        noise, times = allocation.noise, f", drawn {allocation.draws} times" * (allocation.draws > 1)
        return noise_in_words(noise, self.declared_sensitivity(noise.norm)) + times

    def margin_target(self, margin: float, norm: Norm) -> tuple[float, float]:
        counted = self.weight.follows or self.weight
        return counted.sensitivity(norm) or 1, super().margin_target(margin, norm)[1]

    def can_draw(self, noise: Noise) -> bool:
        return fits(self.weight, noise)

    def group_limit(self) -> tuple[int, str]:
        """The most groups that it can have, and its name in a refusal."""
        return MAX_CELLS, self.weight.label

    def check_groups(self, groups: int) -> None:
        """Refuse too many groups. Their number is public, or has been released."""
        most, name = self.group_limit()
        if groups > most:
            message = f"{name} can have at most {most:,} groups, not {groups:,}"
            raise TooLarge(message, hint="Use coarser groups.")
