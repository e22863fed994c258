"""What the fits share: noisy gradient descent (Bassily, Smith and Thakurta 2014), in all cells at once.

Each step is one clipped sum in the barrier, so neither a poor step nor a loss that is not convex can cost
privacy.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Sequence
from typing import Any, cast

import numpy as np

from adapters import build
from adapters.tree import Column, Expr, Fold, Literal
from adapters.types import DOUBLE, Value
from gateway.barrier import Floats, Formula, Noise, VectorSum
from gateway.errors import InvalidSql
from gateway.estimates.estimators import Answers, Estimate
from gateway.queries.grids import grid_for
from gateway.queries.objects import StrategyContext, ValueQuery
from gateway.util import progress

MAX_GROUPS = 256
MAX_UNKNOWNS = 24
BOUND_HINT = "Bound it, as in least(greatest(x, 0), 100), or have the owner declare its bounds."
_DEVIATIONS_TO_FIT = 5  # by which a group's size must stand out from its noise


class DescentQuery(ValueQuery):
    """The parameter whose total loss is least. `weight` limits what one person adds to a gradient."""

    @property
    def title(self) -> str:
        return f"Fit {self.weight.label} by noisy gradient descent (minimisation query)"

    def group_limit(self) -> tuple[int, str]:
        return MAX_GROUPS, self.weight.label


class NoisyGradients:
    """The noisy sums of one descent."""

    def __init__(self, query: ValueQuery, context: StrategyContext, noise: Noise) -> None:
        self._context, self._noise = context, noise
        self._grid = grid_for(query.weight, noise, context.limit(query.weight))
        self._done, self._draws = 0, query.draws
        self.cells, self.limit = context.cells.count, self._grid.bound
        self.deviation = noise.deviation(self.limit)

    def widening(self, size: int) -> float:
        """How much longer than in the L2 norm a vector can be in the norm that is clipped."""
        return math.sqrt(size) if self._noise.norm == 1 else 1.0

    def of(self, formula: Formula, parameters: Floats) -> Generator[VectorSum, Floats, Floats]:
        totals = yield VectorSum(
            self._noise, self._context.rows, self._context.cells, formula, parameters, self._grid
        )
        self._done += 1
        progress.report("Fitting", self._done, self._draws)
        return totals


def columns(count: int) -> list[Column]:
    return [build.new_column(DOUBLE) for _ in range(count)]


def layer(exprs: Sequence[Expr]) -> tuple[tuple[Column, Expr], ...]:
    return tuple(zip(columns(len(exprs)), exprs, strict=True))


def times(left: Expr, right: Expr) -> Expr:
    return build.apply("mul", left, right)


def fitted(
    query: ValueQuery, answers: Answers, theta: Floats, margins: list[Any], notes: dict[Any, Any]
) -> Estimate:
    """Each cell's parameters, or NULL where it has too few rows."""
    sizes = answers.totals[query]
    enough = (sizes.totals > np.maximum(_DEVIATIONS_TO_FIT * np.sqrt(sizes.variance), 0.5)).tolist()
    values: list[Value] = [
        tuple(row) if fits else None for row, fits in zip(theta.T.tolist(), enough, strict=True)
    ]
    notes = {text: np.logical_and(cells, enough).tolist() for text, cells in notes.items()}
    notes[f"{query.weight.label} is NULL where there are too few rows for a fit at this price"] = [
        not e for e in enough
    ]
    return Estimate(
        values, [margin if fits else None for margin, fits in zip(margins, enough, strict=True)], notes
    )


def option(fold: Fold, name: str, low: float, high: float) -> float | None:
    value: Any = fold.args[0].value if isinstance(fold.args[0], Literal) else math.nan
    if value is not None and not low <= value <= high:
        raise InvalidSql(f"{name} must be a constant from {low:g} to {high:g}", sqlstate="22023")
    return cast("float | None", value)
