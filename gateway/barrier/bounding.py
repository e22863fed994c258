"""Limiting what one unit adds to a vector of integers.

Every tree made here has the same claim: adding or removing all the rows of one unit moves its
totals, taken over all cells together, by at most `grid.limit` steps in the chosen norm. Nothing about
the data or the query is assumed. Wherever an expression could give NULL, NULL drops the contribution.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from adapters import build
from adapters.tree import Aggregate, Column, Expr, Fold, Join, Project, Relation, Shared
from adapters.types import BIGINT, DOUBLE, WIDE_INTEGER, Kind
from gateway.barrier.cells import Cells
from gateway.barrier.noise import Norm
from gateway.barrier.units import UnitRelation
from gateway.barrier.values import clamp, extent

MAX_LIMIT = 2**34
CAP = 2**50  # on a unit's sum in one cell, so that the squares of 2**26 cells cannot overflow
_WHOLE = 2**30  # the factor that keeps a contribution as it is


@dataclass(frozen=True, slots=True)
class Grid:
    """Values are whole numbers of steps of 2**exponent, and one unit has at most `limit` steps."""

    exponent: int
    limit: int

    def __post_init__(self) -> None:
        if not 0 < self.limit <= MAX_LIMIT or abs(self.exponent) > 900:
            raise ValueError(f"a limit of {self.limit} steps of 2**{self.exponent} is out of range")

    @property
    def bound(self) -> float:
        """The limit as a value."""
        return self.limit * self.step

    @property
    def step(self) -> float:
        return 2.0**self.exponent

    @property
    def steps_per_row(self) -> int:
        if not -30 <= self.exponent <= 0:
            raise ValueError("a counted row must be a whole number of steps")
        return 1 << -self.exponent


@dataclass(frozen=True, slots=True)
class Amount:
    """What a unit's rows in one cell come to. Rows where `value` is NULL are left out.

    `sum` adds the values; `count` counts them, `distinct` the different ones, and `any` is at most 1.
    """

    kind: Literal["sum", "count", "distinct", "any"]
    value: Column
    bound: float | None = None  # on the size of a value. It only sets the precision

    def counted(self) -> Fold:
        return Fold("count", (self.value,), distinct=self.kind == "distinct")

    def of_count(self, count: Expr) -> Expr:
        return clamp(count, None, 1) if self.kind == "any" else count


@dataclass(frozen=True, slots=True)
class Term:
    """An amount on a grid.

    It shrinks at least as much as the term it `follows`, so that their ratio stays a mean.
    """

    amount: Amount
    grid: Grid
    follows: Term | None = None
    row_limit: int = CAP  # the steps to which each summed row is clamped

    def __post_init__(self) -> None:
        if self.row_limit < 0:
            raise ValueError("a row's limit cannot be negative")

    @property
    def is_whole(self) -> bool:
        """Whether it adds up whole numbers that are on the grid already."""
        type = self.amount.value.type
        on_grid = -30 <= self.grid.exponent <= 0 and self.row_limit % self.grid.steps_per_row == 0
        return self.amount.kind != "sum" or (type.kind is Kind.INTEGER and type != WIDE_INTEGER and on_grid)

    @property
    def steps_each(self) -> int:
        """The steps that a one in a unit's total stands for."""
        return self.grid.steps_per_row if self.is_whole else 1

    def needs_no_clip(self, rows: int | None) -> bool:
        """Whether that many rows stay within the limit, however they fall into cells."""
        each = self.row_limit if self.amount.kind == "sum" else self.steps_each
        followed = self.follows is None or self.follows.needs_no_clip(rows)
        return rows is not None and rows * each <= self.grid.limit and followed

    def adds_up_by_row(self, rows: int | None) -> bool:
        return self.needs_no_clip(rows) and (rows == 1 or self.amount.kind in ("sum", "count"))


def totals(private: UnitRelation, cells: Cells, terms: Sequence[Term], norm: Norm) -> Relation:
    """Rows of a cell's number and each term's total in steps. A cell without rows is absent; NULL is zero."""
    if all(term.adds_up_by_row(private.unit.most_rows) for term in terms):
        return _unclipped_totals(private, cells, terms)
    needed = list(dict.fromkeys([*terms, *(term.follows for term in terms if term.follows)]))
    rows, cell = cells.assign(private.relation)
    folds = folds_of(needed, private.relation)
    unit = private.unit.column
    amounts = {term: build.new_column(BIGINT) for term in needed}
    each = Aggregate(rows, build.same(unit, cell), tuple(folds.values()))
    within_cap = [(amounts[term], capped(term, column)) for term, (column, _) in folds.items()]
    rows, factors = _with_factors(
        Project(each, (*build.same(unit, cell), *within_cap)), unit, amounts, norm, cells.count
    )
    sums = [summed(scaled(amounts[term], term.steps_each, _factor_of(term, factors))) for term in terms]
    return Aggregate(rows, build.same(cell), tuple(sums))


def weights(private: UnitRelation, cells: Cells, term: Term, norm: Norm) -> Relation:
    """Rows of a cell's number, a value, and that value's weight in steps.

    A `count` term weighs a value by its rows and a `distinct` one by its units. The claim holds for
    the vector of each cell's whole weight, and removing a unit makes no weight larger.
    """
    if term.amount.kind == "sum":
        raise ValueError("only counts weigh values")
    value, unit, mine = term.amount.value, private.unit.column, build.new_column(BIGINT)
    if term.adds_up_by_row(private.unit.most_rows):
        # NULLs are dropped afterwards, or the engine would compute each value twice.
        keys = build.same(*dict.fromkeys((*cells.keys, value)))
        per_key = Aggregate(private.relation, keys, ((mine, Fold("count", (value,))),))
        rows, cell = cells.assign(build.where(per_key, build.holds("gt", mine, build.integer(0))))
        return Aggregate(
            rows, build.same(cell, value), (summed(build.apply("mul", _wide(mine), _wide(term.steps_each))),)
        )
    rows, cell = cells.assign(build.where(private.relation, build.present(value)))
    counted = Aggregate(rows, build.same(unit, cell, value), ((mine, Fold("count")),))
    size = build.integer(1) if term.amount.kind == "distinct" else mine
    each = Shared(Project(counted, (*build.same(unit, cell, value), (mine, size))))
    in_cell = build.new_column(BIGINT)
    per_cell = Aggregate(each, build.same(unit, cell), ((in_cell, Fold("sum", (mine,))),))
    rows, factors = joined_to_factors(each, per_cell, unit, {term: powered(in_cell, norm)}, norm)
    return Aggregate(rows, build.same(cell, value), (summed(scaled(mine, term.steps_each, factors[term])),))


def distinct_totals(weighed: Relation, term: Term) -> Relation:
    """Each cell's number of different values in steps, from their `weights`.

    A value counts by its weight, up to one.
    """
    cell, _, weight = weighed.columns
    return Aggregate(weighed, build.same(cell), (summed(clamp(weight, None, term.steps_each)),))


def summed(value: Expr) -> tuple[Column, Fold]:
    return build.new_column(WIDE_INTEGER), Fold("sum", (value,))


def _wide(value: Expr | int) -> Expr:
    return build.integer(value, WIDE_INTEGER) if isinstance(value, int) else build.cast(value, WIDE_INTEGER)


def folds_of(terms: Sequence[Term], rows: Relation) -> dict[Term, tuple[Column, Fold]]:
    """Each term's fold over these rows. A summed value goes on the grid row by row."""

    def within(term: Term, value: Expr, most: float, step: float) -> Expr:
        """No second clamp where one in `rows` leaves the value less than a rounding from the limit."""
        ends = extent(rows, build.cast(term.amount.value, DOUBLE))
        return value if ends and max(map(abs, ends)) < most + step / 4 else clamp(value, -most, most)

    folds = {}
    for term in terms:
        if term.amount.kind == "sum" and term.is_whole:
            most = min(term.row_limit, CAP) // term.steps_each
            folds[term] = summed(within(term, build.cast(term.amount.value, BIGINT), most, 1))
        elif term.amount.kind == "sum":
            edge = min(term.row_limit, CAP) * term.grid.step  # exact: the step is a power of two
            value = within(term, build.cast(term.amount.value, DOUBLE), edge, term.grid.step)
            folds[term] = summed(
                build.cast(build.apply("mul", value, build.double(1 / term.grid.step)), BIGINT)
            )
        else:
            folds[term] = build.new_column(BIGINT), term.amount.counted()
    return folds


def capped(term: Term, total: Column) -> Expr:
    if term.amount.kind != "sum":
        return term.amount.of_count(total)
    return build.apply("coalesce", build.cast(clamp(total, -CAP, CAP), BIGINT), build.integer(0))


def _unclipped_totals(private: UnitRelation, cells: Cells, terms: Sequence[Term]) -> Relation:
    """Out-of-domain keys find their cell after the rows are added up, which is far less work than before."""
    plain = [
        replace(t, amount=Amount("sum" if t.amount.kind == "sum" else "count", t.amount.value)) for t in terms
    ]
    folds = folds_of(plain, private.relation)
    rows, cell = cells.assign(Aggregate(private.relation, build.same(*cells.keys), tuple(folds.values())))
    sums = (_in_steps(folds[term][0], term.steps_each) for term in plain)
    if not cells.axes:
        return Project(
            rows, (*build.same(cell), *((build.new_column(WIDE_INTEGER), total) for total in sums))
        )
    return Aggregate(rows, build.same(cell), tuple(map(summed, sums)))


def _with_factors(
    each: Relation, unit: Column, amounts: dict[Term, Column], norm: Norm, cells: int
) -> tuple[Relation, dict[Term, Column]]:
    """Each unit's rows, one a cell, beside the factor that brings the unit within each term's limit."""
    if cells > 1:
        shared = Shared(each)
        powers = {term: powered(amount, norm) for term, amount in amounts.items()}
        return joined_to_factors(shared, shared, unit, powers, norm)
    factors = {term: build.new_column(BIGINT) for term in amounts}
    sizes = [(factors[t], _factor(_wide(build.apply("abs", amount)), t, 1)) for t, amount in amounts.items()]
    return build.extend(each, sizes), factors


def powered(amount: Expr, norm: Norm) -> Expr:
    return (
        build.apply("abs", _wide(amount)) if norm == 1 else build.apply("mul", _wide(amount), _wide(amount))
    )


def joined_to_factors(
    rows: Relation, per_cell: Relation, unit: Column, powers: dict[Term, Expr], norm: Norm
) -> tuple[Relation, dict[Term, Column]]:
    """The rows, beside their unit's factors.

    `powers` are what a row of `per_cell` adds to a norm's power.
    """
    sizes = {term: summed(power) for term, power in powers.items()}
    whose, factors = build.new_column(unit.type), {term: build.new_column(BIGINT) for term in powers}
    measured = Aggregate(per_cell, ((whose, unit),), tuple(sizes.values()))
    items = [(factors[term], _factor(size, term, norm)) for term, (size, _) in sizes.items()]
    scaling = Project(measured, (*build.same(whose), *items))
    return Join("inner", rows, scaling, build.holds("eq", unit, whose)), factors


def _factor(size: Expr, term: Term, norm: Norm) -> Expr:
    """At most `_WHOLE` * limit / length, where `size` is the unit's length to the power of the norm."""
    length = build.cast(size, DOUBLE)
    length = build.apply("sqrt", length) if norm == 2 else length
    # Five roundings of 2**-53 each are far inside the 2**-45 taken off.
    most = math.nextafter(term.grid.limit / term.steps_each * _WHOLE * (1 - 2.0**-45), 0)
    shrunk = build.cast(build.apply("floor", build.apply("div", build.double(most), length)), BIGINT)
    fits = build.holds("le", size, _wide(term.grid.limit**norm // term.steps_each**norm))
    return build.when(fits, build.integer(_WHOLE), shrunk)


def _factor_of(term: Term, factors: dict[Term, Column]) -> Expr:
    own = factors[term]
    if term.follows is None:
        return own
    return build.when(build.holds("lt", factors[term.follows], own), factors[term.follows], own)


def _in_steps(amount: Column, steps_each: int) -> Expr:
    return _wide(amount) if steps_each == 1 else build.apply("mul", _wide(amount), _wide(steps_each))


def scaled(amount: Column, steps_each: int, factor: Expr) -> Expr:
    """The amount in steps, times the factor, rounded towards zero."""
    steps = _in_steps(amount, steps_each)
    shrunk = build.apply("div", build.apply("mul", steps, _wide(factor)), _wide(_WHOLE))
    return build.when(build.holds("eq", factor, build.integer(_WHOLE)), steps, shrunk)
