"""Measurements that add noise to bounded sums."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, cast

import numpy as np

from accountant import Budget, Cost
from adapters.tree import Column, Relation
from gateway.barrier import bounding
from gateway.barrier.bounding import Amount, Grid, Term
from gateway.barrier.cells import Cells
from gateway.barrier.measurement import Measurement, noisy_values
from gateway.barrier.noise import Noise, Norm
from gateway.barrier.reader import PrivateReader
from gateway.barrier.sizes import BINS, Parts, Sizes, by_keys, in_cells, key_parts, size_votes
from gateway.barrier.stored import Floats
from gateway.barrier.totals import Statistic, Totals, by_cell, exact_totals
from gateway.barrier.units import UnitRelation
from gateway.barrier.vectors import Formula, vector_totals


@dataclass(frozen=True, eq=False)
class Additive(Measurement[Floats]):
    """One draw of the noise, on a vector that one unit moves by at most the sensitivity given to it."""

    noise: Noise

    def costs(self, budget: Budget) -> list[Cost]:
        return [self.noise.cost]


@dataclass(frozen=True, eq=False)
class BoundedSum(Additive):
    """A noisy total for every cell, empty ones included."""

    of: Statistic
    l1: bool = False  # clips in the L1 norm whatever the noise, which bounds the L2 norm too

    @property
    def norm(self) -> Norm:
        return 1 if self.l1 else self.noise.norm

    @classmethod
    def read_together(cls, batch: Sequence[Self], reader: PrivateReader) -> None:
        for norm in {one.norm for one in batch}:
            exact_totals(reader, [one.of for one in batch if one.norm == norm], norm)

    def measure(self, reader: PrivateReader) -> Floats:
        return noisy_values(self.noise, exact_totals(reader, [self.of], self.norm)[0], self.of.grid)


@dataclass(frozen=True, eq=False)
class DistinctCount(Additive):
    """Each cell's noisy number of different values. A value counts by its clipped weight, up to 1."""

    of: Totals

    def measure(self, reader: PrivateReader) -> Floats:
        cells, term = self.of.cells, self.of.term
        weighed = value_weights(reader, reader.checked(self.of.rows), cells, term, self.noise.norm)
        (exact,) = by_cell(reader.run(bounding.distinct_totals(weighed, term)), cells, 1)
        return noisy_values(self.noise, exact, term.grid)


def value_weights(
    reader: PrivateReader, private: UnitRelation, cells: Cells, term: Term, norm: Norm
) -> Relation:
    weights = partial(bounding.weights, cells=cells, term=term, norm=norm)
    return reader.added_up(private, weights, 2, shortcut=term.adds_up_by_row(private.unit.usual_rows))


@dataclass(frozen=True, eq=False)
class VectorSum(Additive):
    """The noisy sum of a formula's vector over the rows of each cell: one row of the result for each cell."""

    rows: Relation
    cells: Cells
    formula: Formula
    parameters: Floats  # the formula's, one row for each cell
    grid: Grid

    def measure(self, reader: PrivateReader) -> Floats:
        private, grid, size = reader.checked(self.rows), self.grid, len(self.formula.vector)
        values = np.nan_to_num(self.parameters, posinf=0, neginf=0).tolist()

        def totals(part: UnitRelation) -> Relation:
            return vector_totals(part, self.cells, self.formula, values, grid, self.noise.norm)

        shortcut = (private.unit.usual_rows or np.inf) * grid.steps_per_row <= grid.limit
        columns = by_cell(
            reader.run(reader.added_up(private, totals, 1, shortcut=shortcut)), self.cells, size
        )
        exact = [total for cell in zip(*columns, strict=True) for total in cell]
        return noisy_values(self.noise, exact, grid).reshape(self.cells.count, size)


@dataclass(frozen=True, eq=False)
class SizeHistogram(Additive):
    """For each of `BINS`, the noisy number of units whose whole contribution has that norm.

    A unit is in one bin. The sizes stay in the engine, so that clipping to a bound that is chosen from
    the histogram needs no second scan.
    """

    rows: Relation
    places: Cells | tuple[Column, ...]  # public cells, or keys that are not public yet
    amount: Amount
    clipped_next: tuple[Amount, ...] = ()  # whose sizes are worth keeping
    width: int = 1  # so many bins are added up, down from each whose place is a multiple of it

    @classmethod
    def read_together(cls, batch: Sequence[Self], reader: PrivateReader) -> None:
        scans = defaultdict(list)
        for one in batch:
            alone = None if isinstance(one.places, Cells) else one
            scans[reader.checked(one.rows), one.places, one.noise.norm, alone].append(one)
        for (private, places, norm, _), together in scans.items():
            amounts, later = (
                [one.amount for one in together],
                [a for one in together for a in one.clipped_next],
            )
            if isinstance(places, Cells):
                known = parts_by_key(reader, private, places.keys)
                sizes = in_cells(private, places, [*amounts, *later], norm, keep=bool(later), known=known)
                reader.memory[private, places] = sizes
            else:
                parts_by_key(reader, private, places, [*amounts, *later])  # kept, for the next line too
                sizes = sizes_by_key(reader, private, places, amounts[0], norm)
            exact = [[0] * len(BINS) for _ in together]
            for at, bin, units in cast("list[tuple[int, ...]]", reader.run(size_votes(sizes, amounts))):
                if bin is not None:
                    exact[at][bin - BINS[0]] = units
            reader.memory.update(zip(together, exact, strict=True))

    def measure(self, reader: PrivateReader) -> Floats:
        people = [0] * len(range(0, len(BINS) + self.width - 1, self.width))
        for place, units in enumerate(reader.memory[self]):
            people[-(-place // self.width)] += units
        return noisy_values(self.noise, people, Grid(0, 1))


def sizes_by_key(
    reader: PrivateReader, private: UnitRelation, keys: tuple[Column, ...], amount: Amount, norm: Norm
) -> Sizes:
    """The same object each time, so that the engine computes it once."""
    sizes: Sizes = reader.memory.setdefault(
        (private, keys, amount, norm),
        by_keys(private, keys, amount, norm, parts_by_key(reader, private, keys)),
    )
    return sizes


def parts_by_key(
    reader: PrivateReader, private: UnitRelation, keys: tuple[Column, ...], wanted: Sequence[Amount] = ()
) -> Parts | None:
    """One scan for a statement's keys, limits and totals. The first to want any amounts chooses them."""
    if wanted and keys and reader.takes_shortcuts and private.unit.most_rows != 1:
        reader.memory.setdefault((private, keys), key_parts(private, keys, wanted))
    return reader.memory.get((private, keys))
