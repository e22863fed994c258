"""A table's published marginals, in the residual basis of Xiao, He, Zhang and Kifer (2023). All is public.

The *residual* of some columns is their table of counts, less its mean along each axis in turn. Residuals
have independent noise, and each marginal is a sum of them, so all marginals agree with each other.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from adapters.types import Type, Value

Floats: TypeAlias = NDArray[np.float64]
Names: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class PublishedColumn:
    """A column's places: its values or bins, then those for values outside the policy's, then NULL."""

    name: str
    type: Type
    values: tuple[Value, ...]  # of a bin, the one that stands for it: its middle
    strays: tuple[Value, ...] = ()  # stand-ins: one for all that a list lacks; or below, above and NaN
    cuts: tuple[Value, ...] = ()  # between the bins. A value on a cut is in the bin above
    # Each place's least and greatest value, but for NULL's; None where it has no end. A list has none.
    spans: tuple[tuple[Value, Value], ...] = ()

    @property
    def places(self) -> tuple[Value, ...]:
        return (*self.values, *self.strays, None)

    @property
    def size(self) -> int:
        return len(self.values) + len(self.strays) + 1


@dataclass(frozen=True, eq=False)
class Publication:
    """A table's noisy marginals. Counts are unbiased, so some are negative: add them up before clamping."""

    id: str  # the same in every process, and of no other draw
    table: str
    columns: tuple[PublishedColumn, ...]
    residuals: Mapping[Names, Floats]  # noisy and centred. The names are in the order of `columns`
    variances: Mapping[Names, float]  # of the noise in each cell of a residual, before it was centred
    max_rows: int = 1  # a person with more rows has each of theirs count in part
    through: date | None = None  # of a growing table, the last day that it covers
    read_at: datetime | None = None
    restated: str = ""  # what the seal said of those days then

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {column.name: column.size for column in self.columns}

    @property
    def total(self) -> float:
        """The noisy number of rows."""
        return float(self.residuals[()])

    def column(self, name: str) -> PublishedColumn:
        return next(column for column in self.columns if column.name == name)

    def ordered(self, names: Iterable[str]) -> Names:
        return tuple(sorted(set(names), key=list(self.sizes).index))

    def covers(self, names: Iterable[str]) -> bool:
        """Whether these columns lie inside one published marginal."""
        wanted = set(names)
        return wanted <= self.sizes.keys() and self.ordered(wanted) in self.residuals

    def marginal(self, names: Sequence[str]) -> Floats:
        """The noisy counts, with an axis for each of these columns in the order given."""
        whole = self.ordered(names)
        counts = np.zeros([self.sizes[name] for name in whole])
        for part in subsets(whole):
            residual = self.residuals[part]
            shape = [self.sizes[name] if name in part else 1 for name in whole]
            counts += residual.reshape(shape) * (residual.size / counts.size)
        return counts.transpose([whole.index(name) for name in names])

    def deviation(self, names: Iterable[str]) -> float:
        """The noise's standard deviation in any one cell of that marginal. Cells' errors are correlated."""
        return math.sqrt(cell_variance(self.sizes, self.variances, self.ordered(names)))


def subsets(names: Names) -> Iterator[Names]:
    return (part for length in range(len(names) + 1) for part in combinations(names, length))


def centred(table: Floats, axes: Iterable[int]) -> Floats:
    for axis in axes:
        table = table - table.mean(axis=axis, keepdims=True)
    return table


def squared_length(sizes: Mapping[str, int], part: Names) -> float:
    """The squared length of what one row adds to a residual, wherever the row lies."""
    return math.prod(1 - 1 / sizes[name] for name in part)


def variance_share(sizes: Mapping[str, int], part: Names, whole: Names) -> float:
    """The variance of a marginal's cell for each unit of the variance of one of its residuals."""
    return squared_length(sizes, part) / math.prod(sizes[name] for name in whole if name not in part) ** 2


def cell_variance(sizes: Mapping[str, int], variances: Mapping[Names, float], whole: Names) -> float:
    return sum(variances[part] * variance_share(sizes, part, whole) for part in subsets(whole))


def best_shares(sizes: Mapping[str, int], marginals: Iterable[Names]) -> dict[Names, float]:
    """Each residual's share of μ², for the least sum over the marginals of one cell's variance.

    >>> {part: round(share, 2) for part, share in best_shares({"a": 4}, [("a",)]).items()}
    {(): 0.25, ('a',): 0.75}
    """
    weights: dict[Names, float] = {}
    for whole in marginals:
        for part in subsets(whole):
            weights[part] = weights.get(part, 0) + variance_share(sizes, part, whole)
    roots = {part: math.sqrt(squared_length(sizes, part) * weight) for part, weight in weights.items()}
    total = sum(roots.values())
    return {part: root / total for part, root in roots.items()}
