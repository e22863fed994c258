"""Limiting what one unit adds to several numbers in each cell: a gradient, or the losses of many
candidates.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adapters import build
from adapters.tree import Aggregate, Column, Data, Expr, Fold, Join, Project, Relation, Rows, Shared
from adapters.types import BIGINT, DOUBLE
from adapters.walk import substitute, walk
from gateway.barrier import bounding
from gateway.barrier.bounding import Amount, Grid, Term
from gateway.barrier.cells import Axis, Cells
from gateway.barrier.noise import Norm
from gateway.barrier.units import UnitRelation
from gateway.barrier.values import clamp


@dataclass(frozen=True, slots=True)
class Formula:
    """A vector made from one row and its cell's public parameters. Each layer may use those before it."""

    parameters: tuple[Column, ...]
    layers: tuple[tuple[tuple[Column, Expr], ...], ...]

    def __post_init__(self) -> None:
        exprs = (expr for layer in self.layers for _, expr in layer)
        if any(isinstance(node, Relation) for expr in exprs for node in walk(expr)):
            raise ValueError("a formula reads no other row")

    @property
    def vector(self) -> list[Column]:
        return [column for column, _ in self.layers[-1]]

    def added_to(self, rows: Relation, constants: Mapping[Column, Expr]) -> Relation:
        for layer in self.layers:
            rows = build.extend(rows, ((column, substitute(expr, constants)) for column, expr in layer))
        return rows


def vector_totals(
    private: UnitRelation,
    cells: Cells,
    formula: Formula,
    values: Sequence[Sequence[float]],
    grid: Grid,
    norm: Norm,
) -> Relation:
    """Rows of a cell's number and its vector's totals in steps. `values` has each cell's parameters.

    A row's vector is cut to length 1, which is `grid.steps_per_row`. One unit moves all the totals of
    all the cells together by at most `grid.limit`.
    """
    rows, cell = cells.assign(private.relation)
    constants: dict[Column, Expr] = {}
    if cells.count == 1:
        constants = dict(zip(formula.parameters, map(build.double, values[0]), strict=True))
    else:
        number = build.new_column(BIGINT)
        listed = Rows((number, *formula.parameters), Data([(at, *row) for at, row in enumerate(values)]))
        rows = Join("inner", rows, listed, build.holds("eq", cell, number))
    per_row = min(grid.steps_per_row, grid.limit)
    rows, steps = _cut(formula.added_to(rows, constants), formula.vector, per_row, norm)
    if (most := private.unit.most_rows) is not None and most * per_row <= grid.limit:
        return Aggregate(rows, build.same(cell), tuple(map(bounding.summed, steps)))

    unit, term = private.unit.column, Term(Amount("sum", formula.vector[0]), grid)
    each = Aggregate(rows, build.same(unit, cell), tuple(map(bounding.summed, steps)))
    amounts = [(build.new_column(BIGINT), bounding.capped(term, total)) for total, _ in each.folds]
    shared = Shared(Project(each, (*build.same(unit, cell), *amounts)))
    size = _sum([bounding.powered(column, norm) for column, _ in amounts])
    rows, factors = bounding.joined_to_factors(shared, shared, unit, {term: size}, norm)
    sums = (bounding.summed(bounding.scaled(column, 1, factors[term])) for column, _ in amounts)
    return Aggregate(rows, build.same(cell), tuple(sums))


def _sum(parts: Sequence[Expr]) -> Expr:
    middle = len(parts) // 2  # balanced, so that a long vector makes a shallow tree
    return build.apply("add", _sum(parts[:middle]), _sum(parts[middle:])) if middle else parts[0]


def _cut(rows: Relation, vector: Sequence[Column], most: int, norm: Norm) -> tuple[Relation, list[Expr]]:
    """Whole steps of norm at most `most`. A vector with a part that is NULL or not finite gives none."""
    parts = [build.apply("mul", part, part) if norm == 2 else build.apply("abs", part) for part in vector]
    length, factor = build.new_column(DOUBLE), build.new_column(DOUBLE)
    rows = build.extend(rows, [(length, build.apply("sqrt", _sum(parts)) if norm == 2 else _sum(parts))])
    # The roundings of a few hundred operations are far inside the 2**-40 taken off.
    scale = build.apply("div", build.double(most * (1 - 2.0**-40)), clamp(length, 1.0, None))
    finite = build.holds("lt", length, build.double(1e300))
    rows = build.extend(rows, [(factor, build.when(finite, scale))])
    return rows, [
        build.cast(build.apply("trunc", build.apply("mul", part, factor)), BIGINT) for part in vector
    ]


def candidate_totals(
    private: UnitRelation, cells: Cells, candidates: Axis, term: Term, norm: Norm, *, by_range: bool
) -> Relation:
    """Rows of a cell's number, a candidate's place, and its total in steps.

    In each cell, one unit moves all the candidates' totals by amounts that lie in one interval around
    zero. The cells' sizes have a norm of at most the grid's limit, where a size is the interval's length
    if `by_range`, and otherwise the distance from zero to its farther end.
    """
    unit, amount = private.unit.column, build.new_column(BIGINT)
    rows, cell = cells.assign(private.relation)
    rows, place = Cells((candidates,)).assign(rows)
    ((total, fold),) = bounding.folds_of([term], private.relation).values()
    grouped = Aggregate(rows, build.same(unit, cell, place), ((total, fold),))
    each = Shared(Project(grouped, (*build.same(unit, cell, place), (amount, bounding.capped(term, total)))))
    least, most = build.new_column(BIGINT), build.new_column(BIGINT)
    ends = Aggregate(
        each, build.same(unit, cell), ((least, Fold("min", (amount,))), (most, Fold("max", (amount,))))
    )
    above, below = clamp(most, 0, None), build.apply("abs", clamp(least, None, 0))
    farther = build.when(build.holds("lt", above, below), below, above)
    size = build.apply("add", above, below) if by_range else farther
    rows, factors = bounding.joined_to_factors(each, ends, unit, {term: bounding.powered(size, norm)}, norm)
    return Aggregate(
        rows,
        build.same(cell, place),
        (bounding.summed(bounding.scaled(amount, term.steps_each, factors[term])),),
    )
