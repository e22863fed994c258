"""Ballots in which each owner has a bounded vote, cast from their own rows alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from adapters import build
from adapters.tree import (
    Aggregate,
    Column,
    Expr,
    Fold,
    Join,
    Over,
    Project,
    Relation,
    SetOperation,
    Shared,
    SortKey,
    Window,
)
from adapters.types import BIGINT, DOUBLE, WIDE_INTEGER, decimal
from gateway.core.bounding import Amount, Norm
from gateway.core.cells import Cells
from gateway.core.ownership import OwnedRelation
from gateway.core.steady import float_sum
from gateway.core.values import canonical, clamp

BINS_PER_DOUBLING = 4
LARGEST = 2.0**62
BINS = range(-24 * BINS_PER_DOUBLING, 62 * BINS_PER_DOUBLING + 1)  # bin b ends at 2**(b / BINS_PER_DOUBLING)


@dataclass(frozen=True, slots=True)
class KeyBallot:
    """An owner votes for at most `most_keys` keys, with at most `full` steps each and `limit` in all."""

    most_keys: int
    full: int
    limit: int
    norm: Norm

    def most_weight(self, keys: int) -> float:
        """No vote of an owner who has this many keys weighs more."""
        return min(self.full, self.limit / keys ** (1 / self.norm))


def key_votes(owned: OwnedRelation, keys: Sequence[Column], ballot: KeyBallot) -> Relation:
    """Rows of a key, in its one spelling, and the steps of its votes."""
    spelled = [build.new_column(key.type) for key in keys]
    items, votes = tuple(zip(spelled, map(canonical, keys), strict=True)), build.new_column(WIDE_INTEGER)
    spare = ballot.limit * (1 - 2.0**-45)  # far more than the roundings below can add
    if owned.owner.most_rows == 1:
        weight: Expr = build.integer(min(ballot.full, math.floor(spare)))
        return Aggregate(owned.relation, items, ((votes, Fold("sum", (weight,))),))
    owner, held, place = owned.owner.column, build.new_column(BIGINT), build.new_column(BIGINT)
    pairs, whose = (
        Shared(Aggregate(owned.relation, (*build.same(owner), *items), ())),
        build.new_column(owner.type),
    )
    counts = Aggregate(pairs, ((whose, owner),), ((held, Fold("count")),))
    rows: Relation = Join("inner", pairs, counts, build.holds("eq", owner, whose))
    if (owned.owner.most_rows or math.inf) > ballot.most_keys:  # only those with too many keys are sorted
        most, wanted = build.integer(ballot.most_keys), (held, *spelled)
        many = build.where(rows, build.holds("gt", held, most))
        first = Window(many, place, Over(Fold("row_number"), (owner,), tuple(map(SortKey, spelled))))
        parts = (
            build.where(rows, build.holds("le", held, most)),
            build.where(first, build.holds("le", place, most)),
        )
        rows = SetOperation("union", tuple(build.keep(part, wanted) for part in parts), wanted)
    kept = build.cast(clamp(held, None, ballot.most_keys), DOUBLE)
    spread = build.apply("sqrt", kept) if ballot.norm == 2 else kept
    share = build.apply("floor", build.apply("div", build.double(spare), spread))
    weight = clamp(build.cast(share, BIGINT), None, ballot.full)
    return Aggregate(rows, build.same(*spelled), ((votes, Fold("sum", (weight,))),))


def size_votes(owned: OwnedRelation, cells: Cells, amounts: Sequence[Amount], norm: Norm) -> Relation:
    """Rows of an amount's place in the list, one of `BINS`, and the number of owners of that size.

    For each amount, an owner has one vote, for the norm of their whole contribution; none if it is zero.
    """
    rows, cell = cells.assign(owned.relation)
    owner = owned.owner.column
    rows, sizes = _per_group(rows, (owner, cell), amounts)
    if cells.count > 1:
        parts = [build.apply("mul", s, s) if norm == 2 else build.apply("abs", s) for s in sizes]
        columns = [build.new_column(DOUBLE) for _ in parts]
        rows = Project(rows, (*build.same(owner), *zip(columns, parts, strict=True)))
        rows, sizes = _per_group(rows, (owner,), [Amount("sum", column) for column in columns], LARGEST**2)
    bins = [build.new_column(BIGINT) for _ in sizes]
    power = norm if cells.count > 1 else 1
    ballots = Shared(
        Project(rows, tuple((b, _bin(size, power)) for b, size in zip(bins, sizes, strict=True)))
    )
    outputs = tuple(build.new_column(BIGINT) for _ in range(3))
    counts = (
        Aggregate(
            build.where(ballots, build.present(bin)),
            ((outputs[0], build.integer(place)), (outputs[1], bin)),
            ((outputs[2], Fold("count")),),
        )
        for place, bin in enumerate(bins)
    )
    return SetOperation("union", tuple(counts), outputs)


def _per_group(
    rows: Relation, keys: Sequence[Column], amounts: Sequence[Amount], most: float = LARGEST
) -> tuple[Relation, list[Column]]:
    """Each amount for each group, as a double that does not depend on the order of the rows."""
    folds: list[tuple[Column, Fold]] = []
    clamped: list[tuple[Column, Expr]] = []

    def emit(fold: Fold, scale: int | None = None) -> Column:
        total = decimal(38, scale) if scale else WIDE_INTEGER
        folds.append((build.new_column(total if fold.function == "sum" else BIGINT), fold))
        return folds[-1][0]

    def size(amount: Amount) -> Expr:
        if amount.kind != "sum":
            return build.cast(amount.of_count(emit(amount.counted())), DOUBLE)
        if not amount.value.type.is_float and (amount.value.type.precision or 0) <= 19:
            exact = emit(Fold("sum", (amount.value,)), amount.value.type.scale)
            return clamp(build.cast(exact, DOUBLE), -most, most)
        clamped.append((build.new_column(DOUBLE), clamp(build.cast(amount.value, DOUBLE), -most, most)))
        return float_sum(clamped[-1][0], lambda limb: emit(Fold("sum", (limb,))), small=most <= LARGEST)

    sizes = [(build.new_column(DOUBLE), size(amount)) for amount in amounts]
    grouped = Aggregate(build.extend(rows, clamped), build.same(*keys), tuple(folds))
    return Project(grouped, (*build.same(*keys), *sizes)), [column for column, _ in sizes]


def _bin(size: Column, power: int) -> Expr:
    """The bin of the size's `power`-th root; NULL for zero."""
    scale = build.double(BINS_PER_DOUBLING / math.log(2) / power)
    place = build.apply("mul", build.apply("ln", build.apply("abs", size)), scale)
    on_an_edge_rounds_down = build.apply("ceil", build.apply("sub", place, build.double(1e-9)))
    return build.cast(clamp(on_an_edge_rounds_down, float(BINS[0]), float(BINS[-1])), BIGINT)
