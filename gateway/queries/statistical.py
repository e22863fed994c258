"""Statistical queries: counts and sums. Every other kind of query takes its bound on a person from one."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

from accountant import Exposure
from adapters.tree import Expr, Relation
from gateway.barrier import CAP, Amount, BoundedSum, Grid, Noise, Norm, Strategy, Term, Totals, pack
from gateway.queries.canonical import Writer
from gateway.queries.grids import grid_for
from gateway.queries.objects import Allocation, StrategyContext, ValueQuery

_FOR_THE_CUT = 1.15  # what the bias at a found limit usually adds to the error


@dataclass(frozen=True, slots=True)
class Centred:
    """A mean's sum, taken around the middle of its values' range."""

    query: StatisticalQuery
    shift: float  # by which its values are lower than those that it stands in for


@dataclass(frozen=True, slots=True)
class StatisticalQuery(ValueQuery):
    """A sum over people of a bounded function of each one's rows.

    `kind` says what a person's rows in one cell come to: the `sum` of `value`, the `count` of rows
    where it is not NULL, the number of `distinct` values, or 1 if there is `any`.

    >>> from adapters.build import integer
    >>> StatisticalQuery("sum", integer(1), rows=4, bound=Fraction(5)).sensitivity(2)
    20.0
    >>> StatisticalQuery("any", integer(1), rows=4).sensitivity(2)
    2.0
    >>> StatisticalQuery("count", integer(1), rows=27, per_cell=3).sensitivity(2)
    9.0
    """

    kind: Literal["sum", "count", "distinct", "any"]
    value: Expr
    rows: int | None  # of one person, that count in full
    bound: Fraction | None = Fraction(1)  # on the size of one row's value
    find_limit: bool = False  # whether a person's limit is found privately, and not declared
    follows: StatisticalQuery | None = None  # the count that it will be divided by
    label: str = field(default="", compare=False)
    per_cell: int | None = None  # of those rows, the most that lie in one cell, if that is fewer
    coarse: bool = False  # whether that is from wide bins, in which fewer people stand out
    tied: bool = False  # whether its limit is the one found for `follows`, times `bound`
    centred: Centred | None = None  # it is measured instead, if the limits that are found favour it
    daily: bool = False  # whether its cells are days, which are kept and later added up
    earlier: float | None = field(default=None, compare=False)  # a limit to use if none stands out
    combines = True

    @property
    def weight(self) -> StatisticalQuery:  # type: ignore[override]
        return self

    def sensitivity(self, norm: Norm) -> float | None:
        """What follows from the declared bounds, over all cells together; None if nothing does."""
        if self.rows is None or self.bound is None:
            return None
        if self.kind == "any":
            return float(self.rows ** (1 / norm))
        if self.per_cell is None or norm == 1:
            return float(self.rows * self.bound)
        return math.sqrt(self.squared_rows(norm)) * float(self.bound)

    def squared_rows(self, norm: Norm) -> int:
        """The square of the norm of a person's rows by cell, which is largest where they fill few cells."""
        rows = self.rows or 1
        each = self.per_cell if self.per_cell and norm == 2 else rows
        return rows // each * each**2 + (rows % each) ** 2

    def text(self, writer: Writer) -> str:
        follows = f" along with {self.follows.text(writer)}" if self.follows else ""
        rows = f"{self.rows} per cell {self.per_cell}" if self.per_cell else self.rows
        limit = f"rows {rows} bound {self.bound}{' found' * self.find_limit}"
        limit += f"{' coarsely' * self.coarse}{' tied' * self.tied}{' daily' * self.daily}"
        follows += f" or {self.centred.query.text(writer)}" if self.centred else ""
        return f"{self.kind}({writer.text(self.value)}; {limit}{follows})"

    @property
    def title(self) -> str:
        scaled = f", scaling people down as {self.follows.label} does" if self.follows else ""
        return f"Measure {self.label}{scaled} (statistical query)"

    @property
    def clipped_by_size(self) -> list[StatisticalQuery]:
        parts = self, self.follows, self.centred and self.centred.query
        return [part for part in parts if part and self.find_limit]

    @property
    def adds_up(self) -> bool:
        return self.kind in ("sum", "count")

    @property
    def spread(self) -> int:
        return 2 if self.kind == "sum" else 1

    def exposure(self, allocation: Allocation, cells: int) -> Exposure:
        return self._noise_exposure(allocation, cells)

    def margin_target(self, margin: float, norm: Norm) -> tuple[float, float]:
        if self.kind == "sum" and self.follows is None:
            return (self.sensitivity(norm) or 1) * 1.00001, margin  # what the grid may add
        return ValueQuery.margin_target(self, margin, norm)

    def sized(self, context: StrategyContext) -> tuple[Relation, Amount]:
        """The rows and the amount whose norm, over the cells, is the size that a found limit bounds."""
        return context.rows, context.amount(self)

    def term(self, context: StrategyContext, noise: Noise) -> Term:
        grid = grid_for(self, noise, context.limit(self))
        row_limit = CAP
        if self.rows and (self.rows == 1 or not self.find_limit):
            row_limit = math.isqrt(grid.limit**2 // self.squared_rows(noise.norm))
        follows = self.follows.term(context, noise) if self.follows else None
        return Term(context.amount(self), grid, follows, row_limit)

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        noise, centred = allocation.noise, self.centred_if_better(context, allocation.noise.norm)
        term = (centred.query if centred else self).term(context, noise)
        totals = yield BoundedSum(noise, Totals(context.rows, context.cells, term))
        return pack(
            noise_facts(noise, term.grid) | ({"shift": centred.shift} if centred else {}), totals=totals
        )

    def centred_if_better(self, context: StrategyContext, norm: Norm) -> Centred | None:
        """A mean has its sum's noise, and its count's in proportion to how far it lies from the centre."""
        if not (self.centred and self.follows):
            return None
        found, rows = context.found(self), context.limit(self.follows) or self.follows.sensitivity(norm) or 1
        mean = found.usual / (context.found(self.follows).usual or 1 if self.follows.find_limit else 1)
        as_found = math.hypot((found.limit or math.inf) * _FOR_THE_CUT, mean * rows)
        as_centred = math.hypot(float(self.centred.query.bound or 0), mean - abs(self.centred.shift)) * rows
        return self.centred if found.fell_back or as_centred < as_found else None


def noise_facts(noise: Noise, grid: Grid) -> dict[str, Any]:
    """What a stored answer says of its bound on one person, and of its noise."""
    return {"limit": grid.bound, "deviation": noise.deviation(grid.bound)}
