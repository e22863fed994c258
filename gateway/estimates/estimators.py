"""How each aggregate is worked out from its query objects' answers."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from accountant.generalisation import Certificate
from adapters.columns import Numbers
from adapters.types import Value
from gateway.barrier import Floats
from gateway.estimates.intervals import Band, Noisy
from gateway.queries.objects import Allocation, ValueQuery
from gateway.result import Notice

Q = TypeVar("Q", bound=ValueQuery)

BY_GROUP_SIZE = "it depends on the group's size"


@dataclass(frozen=True, slots=True)
class Answers:
    """The noisy answers of some queries, cell by cell."""

    cells: int
    risk: float  # the chance that a margin misses
    totals: Mapping[ValueQuery, Noisy]  # for quantiles and fits, the size of each cell
    searches: Mapping[ValueQuery, dict[str, Any]]  # all else that those stored
    certificate: Certificate | str = ""  # or why there is none


@dataclass(frozen=True, slots=True)
class Estimate:
    values: Sequence[Value]
    margins: Sequence[float | None]
    # Each with the cells that it is about.
    notes: Mapping[str | Notice, Sequence[bool]] = field(default_factory=dict)
    uncut: Floats | None = None  # unbiased values, where those shown were cut to what is possible
    allowance: Floats | None = None  # the part of the margins that is for a limit of its own finding


@dataclass(frozen=True, slots=True)
class Forecast:
    """What is known of a statement's noise before it runs."""

    allocation: Callable[[ValueQuery], Allocation]
    risk: float

    def reach(self, query: ValueQuery) -> float:
        """The margin of one of its draws, at the declared limit."""
        noise = self.allocation(query).noise
        return noise.deviation(query.weight.sensitivity(noise.norm) or math.nan) * noise.tail(self.risk / 2)


def nullable(numbers: Floats) -> Sequence[Any]:
    """The numbers, with None for NaN."""
    return Numbers(numbers)


def whole_numbers(numbers: Floats) -> Sequence[Any]:
    return Numbers(numbers, whole=True)


def from_interval(interval: Band) -> Estimate:
    return Estimate(nullable(interval.value), nullable(interval.margin))


def fewer_than(rows: int, count: Noisy, risk: float) -> Any:
    """Where there are certainly too few rows for a value to exist."""
    return ~(count.totals + count.reach(min(risk, 1e-3)) >= rows - 0.5)


class Estimator(ABC):
    margin_is_of_value: ClassVar[bool] = True  # and not of a loss, or of a number of people
    has_uncut: ClassVar[bool] = False  # whether its estimates have
    has_allowance: ClassVar[bool] = False  # the same
    includes_sampling: ClassVar[bool] = False  # by itself, under `gateway.sampling`

    @property
    def is_margin(self) -> bool:
        """Whether its values are another's margins, which need none of their own."""
        return False

    @property
    def unit(self) -> str:
        """Of its margin, unless that is the unit of its argument."""
        return ""

    @property
    @abstractmethod
    def queries(self) -> tuple[ValueQuery, ...]: ...

    @abstractmethod
    def estimate(self, answers: Answers) -> Estimate: ...

    def expected_margin(self, forecast: Forecast) -> str | None:
        """The margin to expect, in words, for EXPLAIN."""
        return BY_GROUP_SIZE

    def caveat(self) -> tuple[str, str] | None:
        """How the value differs from what SQL defines, and a hint. `gateway.strict` refuses such a value."""
        return None

    @property
    def generalises(self) -> bool:
        """Whether it has `population_margins`: only sums over people do, and choices made by such sums."""
        return False

    def population_margins(self, answers: Answers, certificate: Certificate) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True)
class OfOneQuery(Estimator, Generic[Q]):
    query: Q

    @property
    def queries(self) -> tuple[ValueQuery, ...]:
        return (self.query,)


@dataclass(frozen=True)
class Known(Estimator):
    """A value that follows from the policy and the query."""

    value: Value
    margin: float | None = 0.0

    @property
    def queries(self) -> tuple[ValueQuery, ...]:
        return ()

    def estimate(self, answers: Answers) -> Estimate:
        return Estimate([self.value] * answers.cells, [self.margin] * answers.cells)
