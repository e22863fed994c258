"""Measuring each unit's contribution once, both to vote on a limit and to clip to the limit that is found.

The claim: a unit's sizes are a function of that unit's rows alone, in whatever order they come.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from adapters import build
from adapters.tree import (
    Aggregate,
    Column,
    Expr,
    Fold,
    Join,
    Materialised,
    Project,
    Relation,
    SetOperation,
    Shared,
)
from adapters.types import BIGINT, DOUBLE, WIDE_INTEGER, decimal
from gateway.barrier.bounding import Amount, Term, summed
from gateway.barrier.cells import MAX_CELLS, Cells
from gateway.barrier.noise import Norm
from gateway.barrier.order_independence import float_sum
from gateway.barrier.units import UnitRelation
from gateway.barrier.values import canonical, clamp

BINS_PER_DOUBLING = 4
BINS = range(-24 * BINS_PER_DOUBLING, 62 * BINS_PER_DOUBLING + 1)  # bin b ends at 2**(b / BINS_PER_DOUBLING)
LARGEST = 2.0**62
_MOST_ROWS = 2.0**31  # of one unit in one cell, so that the square is a BIGINT
_ONE_LIMB = 2.0**32  # values up to this keep 30 binary digits after the point in one BIGINT


@dataclass(frozen=True, slots=True)
class Parts:
    """`each` has one row for each unit and place, with the unit's `parts` there."""

    each: Relation
    unit: Column
    places: tuple[Column, ...]
    parts: Mapping[Amount, Column]


@dataclass(frozen=True, slots=True)
class Sizes(Parts):
    """`units` has the norms of each unit's parts, to the power of `norm`."""

    units: Relation
    whose: Column
    powers: Mapping[Amount, Column]
    norm: Norm

    def can_clip(self, term: Term, norm: Norm) -> bool:
        """Whether they are kept, with the range and the precision that `clipped_totals` needs."""
        held = isinstance(self.each, Materialised) and norm == self.norm and term.amount in self.parts
        in_range = 2.0**-12 <= term.grid.bound <= LARGEST / 2
        return held and in_range and (term.follows is None or self.can_clip(term.follows, norm))


def in_cells(
    private: UnitRelation,
    cells: Cells,
    amounts: Sequence[Amount],
    norm: Norm,
    *,
    keep: bool,
    known: Parts | None = None,
) -> Sizes:
    """The place is a cell's number. `keep` says that more than one tree will read them.

    `known` are these rows' `key_parts` for the cells' keys. They spare a scan if no two keys share a cell.
    """
    alone = private.unit.most_rows == 1
    if known and len(cells.axes) == 1 and cells.axes[0].other is None and set(amounts) <= set(known.parts):
        rows, cell = Cells((replace(cells.axes[0], keys=known.places),)).assign(known.each)
        parts = {amount: known.parts[amount] for amount in amounts}
        each = build.keep(rows, (known.unit, cell, *parts.values()))
        found = Parts(Materialised(each) if keep else each, known.unit, (cell,), parts)
    else:
        rows, cell = cells.assign(private.relation)
        found = _parts(UnitRelation(rows, private.unit), (cell,), amounts, keep)
    return _with_norms(found, norm, keep, cells.count > 1 and not alone)


def key_parts(private: UnitRelation, keys: Sequence[Column], amounts: Sequence[Amount]) -> Parts:
    """The place is a key in its one spelling, whether public or not."""
    spelled = tuple(build.new_column(key.type) for key in keys)
    rows = build.extend(private.relation, zip(spelled, map(canonical, keys), strict=True))
    return _parts(UnitRelation(rows, private.unit), spelled, amounts, True)


def by_keys(
    private: UnitRelation, keys: Sequence[Column], count: Amount, norm: Norm, known: Parts | None = None
) -> Sizes:
    """`known` are these rows' `key_parts` for these keys."""
    if count.kind == "sum":
        raise ValueError("nothing limits the keys over which a sum's roundings add up")
    found = known if known and count in known.parts else key_parts(private, keys, [count])
    return _with_norms(
        replace(found, parts={count: found.parts[count]}), norm, True, private.unit.most_rows != 1
    )


def _parts(private: UnitRelation, places: tuple[Column, ...], amounts: Sequence[Amount], keep: bool) -> Parts:
    unit, parts = private.unit.column, {amount: build.new_column(DOUBLE) for amount in amounts}
    folds: list[tuple[Column, Fold]] = []
    if alone := private.unit.most_rows == 1:
        rows, sizes = private.relation, list(map(_of_one_row, parts))
    else:
        clamped: list[tuple[Column, Expr]] = []
        sizes = [_of_rows(amount, clamped, folds) for amount in parts]
        rows = build.extend(private.relation, clamped) if clamped else private.relation
        rows = Aggregate(rows, build.same(unit, *places), tuple(folds))
    raw = [build.new_column(DOUBLE) for _ in sizes]
    rows = Project(rows, (*build.same(unit, *places), *zip(raw, sizes, strict=True)))
    capped = [(part, _capped(amount, size)) for (amount, part), size in zip(parts.items(), raw, strict=True)]
    each: Relation = Project(rows, (*build.same(unit, *places), *capped))
    return Parts(Materialised(each) if keep and not alone else each, unit, places, parts)


def _with_norms(found: Parts, norm: Norm, keep: bool, several_places: bool) -> Sizes:
    each, unit, parts, whose = found.each, found.unit, found.parts, build.new_column(found.unit.type)
    powers = {amount: build.new_column(DOUBLE) for amount in parts}
    powered = [
        (powers[amount], build.apply("mul", part, part) if norm == 2 else build.apply("abs", part))
        for amount, part in parts.items()
    ]
    units: Relation = Project(each, ((whose, unit), *powered))
    if several_places:
        folds: list[tuple[Column, Fold]] = []
        added = [(build.new_column(DOUBLE), _added(amount, powers[amount], folds)) for amount in parts]
        units = Project(Aggregate(units, build.same(whose), tuple(folds)), (*build.same(whose), *added))
        units = Materialised(units) if keep else units
        powers = {amount: column for amount, (column, _) in zip(parts, added, strict=True)}
    return Sizes(each, unit, found.places, parts, units, whose, powers, norm)


def _of_one_row(amount: Amount) -> Expr:
    if amount.kind == "sum":
        return build.cast(amount.value, DOUBLE)
    return build.when(build.present(amount.value), build.double(1))


def _of_rows(amount: Amount, items: list[tuple[Column, Expr]], folds: list[tuple[Column, Fold]]) -> Expr:
    """A double that does not depend on the order of the rows. It adds the row's `items` and the `folds`."""
    type = amount.value.type
    if amount.kind != "sum":
        folds.append((build.new_column(BIGINT), amount.counted()))
        return build.cast(amount.of_count(folds[-1][0]), DOUBLE)
    if not type.is_float and (type.precision or 0) <= 19:
        total = build.new_column(decimal(38, type.scale) if type.scale else WIDE_INTEGER)
        folds.append((total, Fold("sum", (amount.value,))))
        return build.cast(total, DOUBLE)
    value = build.cast(amount.value, DOUBLE)
    if amount.bound is None or amount.bound > _ONE_LIMB:
        items.append((build.new_column(DOUBLE), clamp(value, -LARGEST, LARGEST)))
        return float_sum(items[-1][0], lambda limb: _summed(limb, folds), small=True)
    edge = 2.0 ** max(math.ceil(math.log2(amount.bound)), -62)
    steps = build.cast(build.apply("mul", clamp(value, -edge, edge), build.double(LARGEST / edge)), BIGINT)
    return build.apply("mul", build.cast(_summed(steps, folds), DOUBLE), build.double(edge / LARGEST))


def _capped(amount: Amount, size: Column) -> Expr:
    return clamp(size, -LARGEST, LARGEST) if amount.kind == "sum" else clamp(size, 0.0, _MOST_ROWS)


def _added(amount: Amount, power: Column, folds: list[tuple[Column, Fold]]) -> Expr:
    if amount.kind == "sum":
        return float_sum(power, lambda limb: _summed(limb, folds))
    return build.cast(_summed(build.cast(power, BIGINT), folds), DOUBLE)


def _summed(value: Expr, folds: list[tuple[Column, Fold]]) -> Column:
    folds.append(summed(value))
    return folds[-1][0]


def size_votes(sizes: Sizes, amounts: Sequence[Amount]) -> Relation:
    """Rows of an amount's place in the list, one of `BINS` or NULL, and the number of units of that size.

    For each amount, a unit has one vote, for the norm of their whole contribution; NULL if it is zero.
    """
    scale = build.double(BINS_PER_DOUBLING / math.log(2) / sizes.norm)
    exact, bins = ([build.new_column(type) for _ in amounts] for type in (DOUBLE, BIGINT))
    logarithms = (build.apply("mul", build.apply("ln", sizes.powers[amount]), scale) for amount in amounts)
    on_an_edge_rounds_down = (
        build.apply("ceil", build.apply("sub", x, build.double(1e-9))) for x in logarithms
    )
    rows = Project(sizes.units, tuple(zip(exact, on_an_edge_rounds_down, strict=True)))
    within = (build.cast(clamp(bin, float(BINS[0]), float(BINS[-1])), BIGINT) for bin in exact)
    rows = Project(rows, tuple(zip(bins, within, strict=True)))
    ballots = Shared(rows) if len(bins) > 1 else rows
    outputs = tuple(build.new_column(BIGINT) for _ in range(3))
    counts = (
        Aggregate(
            ballots, ((outputs[0], build.integer(at)), (outputs[1], bin)), ((outputs[2], Fold("count")),)
        )
        for at, bin in enumerate(bins)
    )
    return SetOperation("union", tuple(counts), outputs)


def clipped_totals(sizes: Sizes, terms: Sequence[Term], least: int = 0) -> Relation:
    """Rows of a place and each term's total in steps. NULL is zero.

    One unit moves a term's totals, over all places together, by at most its grid's limit in the norm.
    With `least`, a unit is left out of each place where the first term has fewer of their steps.
    """
    needed = dict.fromkeys([*terms, *(term.follows for term in terms if term.follows)])
    factors = {term: build.new_column(DOUBLE) for term in needed}
    scaling = Project(
        sizes.units, (*build.same(sizes.whose), *((factors[t], _factor(sizes, t)) for t in needed))
    )
    # Few units pass a limit that was found, so only they are looked up. No factor is NULL.
    clipped = build.where(
        scaling, build.any_of(build.holds("lt", f, build.double(1)) for f in factors.values())
    )
    rows: Relation = Join("left", sizes.each, clipped, build.holds("eq", sizes.unit, sizes.whose))

    def steps(term: Term) -> Expr:
        own, followed = factors[term], factors[term.follows or term]
        factor = own if own is followed else build.when(build.holds("lt", followed, own), followed, own)
        part = build.apply("mul", sizes.parts[term.amount], build.apply("coalesce", factor, build.double(1)))
        return build.cast(
            build.apply("trunc", build.apply("mul", part, build.double(1 / term.grid.step))), BIGINT
        )

    columns = [build.new_column(BIGINT) for _ in terms]
    rows = Project(rows, (*build.same(*sizes.places), *zip(columns, map(steps, terms), strict=True)))
    if least:
        rows = build.where(rows, build.holds("ge", columns[0], build.integer(least)))
    return Aggregate(rows, build.same(*sizes.places), tuple(map(summed, columns)))


def _factor(sizes: Sizes, term: Term) -> Expr:
    """At most 1, and at most the limit over the unit's length."""
    power: Expr = build.apply("coalesce", sizes.powers[term.amount], build.double(0))
    if term.amount.kind == "sum":  # all that `float_sum` can have lost below its last digit
        power = build.apply("add", power, build.double(MAX_CELLS * 2.0**-61))
    length = build.apply("sqrt", power) if sizes.norm == 2 else power
    # A dozen roundings of 2**-53 each are far inside the 2**-45 taken off.
    most = build.double(term.grid.bound * (1 - 2.0**-45))
    shrunk = build.apply("coalesce", build.apply("div", most, length), build.double(0))
    return build.when(build.holds("le", length, most), build.double(1), shrunk)
