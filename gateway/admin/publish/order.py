"""Turning the marginals to publish, and a price, into one measurement. A mistake here costs only accuracy."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from itertools import pairwise
from typing import Any

from accountant import Exposure, Gaussian
from accountant.exposure import total
from adapters import build
from adapters.tree import Case, Column, Expr, Literal, Project, Scan
from adapters.types import BIGINT, DATE, Kind, Value
from gateway.admin.publish.workload import Workload
from gateway.answer.published.shelf import described, packed
from gateway.barrier import MAX_LIMIT, MAX_SCALE, Axis, Days, GaussianNoise, Grid, Residuals, Strategy, clamp
from gateway.errors import UsageError
from gateway.models.publication import Names, PublishedColumn, best_shares, cell_variance, squared_length
from gateway.policy.calendar import DAY, Seal
from gateway.util.digest import digest

# A row is between 2**10 and 2**16 steps where it can be, so that a small weight is not rounded away.
_COARSEST, _FINEST = 10, 16
_FAST_SCALE = 2.0**34  # beyond it, the sampler takes its slow path more often


@dataclass(frozen=True)
class Order:
    table: str
    version: str
    workload: Workload
    cost: Gaussian  # to each balance that pays
    max_rows: int
    days: Days
    seal: Seal | None  # if the table grows

    @property
    def through(self) -> date | None:
        return self.seal.through if self.seal else None

    @cached_property
    def name(self) -> str:
        """A name that is the same for equal orders on one version of the table."""
        return digest(json.dumps([self._description, self.workload.marginals, str(self.cost.mu_squared)]))[
            :24
        ]

    @property
    def deviations(self) -> dict[Names, float]:
        """The noise's standard deviation in the total, and in one cell of each marginal."""
        sizes, marginals = self.workload.sizes, ((), *self.workload.marginals)
        return {one: math.sqrt(cell_variance(sizes, self._variances, one)) for one in marginals}

    @property
    def exposure(self) -> Exposure:
        """Replacing a person moves a residual's cell by at most twice the residual's sensitivity."""
        return total(
            Exposure.gaussian(self.workload.cells(part), spread=2, sigma=1 / noise.strength)
            for part, noise in self._noises.items()
        )

    @cached_property
    def residuals(self) -> Residuals:
        columns = self.workload.columns
        fields = tuple((build.new_column(one.type, one.name), one.name) for one in columns)
        keys, axes = zip(*map(_placed, dict(fields), columns), strict=True)
        items = tuple((axis.keys[0], key) for axis, key in zip(axes, keys, strict=True))
        numbers = {one.name: number for number, one in enumerate(columns)}
        parts = tuple((tuple(numbers[name] for name in part), noise) for part, noise in self._noises.items())
        return Residuals(Project(Scan(self.table, fields), items), axes, self._grid(), parts)

    def strategy(self) -> Strategy:
        return packed(self._description, self._variances, (yield self.residuals))

    @cached_property
    def _description(self) -> dict[str, Any]:
        restated = self.seal.restated(self.table, date.min, self.seal.through) if self.seal else ""
        return described(self.workload.columns, self.max_rows, self.through, restated)

    @cached_property
    def _noises(self) -> dict[Names, GaussianNoise]:
        """Each residual's. Together they are priced at just the cost."""
        shares = best_shares(self.workload.sizes, self.workload.marginals)
        whole = {part: math.ceil(share * 2**40) for part, share in shares.items()}
        each = self.cost.mu_squared / sum(whole.values()) / (4 if self.days.is_mixed else 1)
        return {part: GaussianNoise.with_precision(each * share) for part, share in whole.items()}

    @cached_property
    def _variances(self) -> dict[Names, float]:
        return {
            part: noise.deviation(self.max_rows) ** 2 * squared_length(self.workload.sizes, part)
            for part, noise in self._noises.items()
        }

    def _grid(self) -> Grid:
        rows, cells = self.max_rows, self.workload.cells
        widest = max(noise.deviation(rows * cells(part)) for part, noise in self._noises.items())
        if widest > MAX_SCALE / 2:
            raise UsageError(
                "at this ε the noise would be too large to draw",
                hint="Give a larger --epsilon or a smaller --max-rows, or publish smaller marginals.",
            )
        most, fast = (math.floor(math.log2(scale / widest)) for scale in (MAX_SCALE / 2, _FAST_SCALE))
        bits = min(max(fast, _COARSEST), most, _FINEST, (MAX_LIMIT // rows).bit_length() - 1)
        return Grid(-bits, rows << bits)


def _placed(column: Column, published: PublishedColumn) -> tuple[Expr, Axis]:
    """A key, and the axis on which its values have the column's places."""

    def listed(key: Expr, values: Sequence[Value], other: int) -> tuple[Expr, Axis]:
        return key, Axis((build.new_column(key.type),), [(value,) for value in values], other)

    last, spans = published.size - 1, published.spans
    if not spans:
        return listed(column, published.places, len(published.values))
    starts = [(at, low) for at, (low, _) in enumerate(spans) if low == low]
    rising = sorted(starts, key=lambda start: (start[1] is not None, start[1] if start[1] is not None else 0))
    if whole := _consecutive([low for _, low in rising[1:]], column):  # too many for a CASE
        key = clamp(build.cast(column, DATE) if column.type.is_time else column, whole[0], whole[-1])
        by_place = dict(zip((at for at, _ in rising), whole, strict=True))
        return listed(key, [by_place[at] for at in range(last)], last)
    arms: list[tuple[Expr, Expr]] = [(build.holds("is_null", column), build.integer(last))]
    arms += [(build.holds("is_nan", column), build.integer(last - 1))] * column.type.is_float
    return listed(Case(BIGINT, tuple(arms), _searched(column, rising)), range(last), last)


def _consecutive(cuts: list[Any], column: Column) -> list[Value]:
    """If the cuts are consecutive whole numbers or days: the one before them, and then those."""
    if column.type.kind is Kind.TIMESTAMP and all(cut == datetime.combine(cut, time()) for cut in cuts):
        cuts = [cut.date() for cut in cuts]
    elif column.type.kind not in (Kind.INTEGER, Kind.DATE):
        return []
    step = DAY if column.type.is_time else 1
    return [cuts[0] - step, *cuts] if cuts and all(b - a == step for a, b in pairwise(cuts)) else []


def _searched(column: Column, rising: Sequence[tuple[int, Value]]) -> Expr:
    """The place of the last span that begins at or before the value, by bisection."""
    if len(rising) == 1:
        return build.integer(rising[0][0])
    middle = len(rising) // 2
    below = build.holds("lt", column, Literal(column.type, rising[middle][1]))
    return build.when(below, _searched(column, rising[:middle]), _searched(column, rising[middle:]))
