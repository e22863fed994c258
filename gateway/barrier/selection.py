"""Partition selection: releasing the group keys that many units hold (Gopi et al. 2020).

Keys that others hold too form a Gaussian or Laplace mechanism. The threshold is so high that any key
which is one unit's alone appears with probability at most δ.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial
from operator import itemgetter, ne
from typing import NamedTuple, cast

from accountant import Approximate, Budget, Cost
from adapters.columns import ColumnRows, columns_of
from adapters.tree import Column, Relation, Sort, SortKey
from adapters.types import Row
from gateway.barrier.bounding import Amount, Term
from gateway.barrier.cells import MAX_CELLS
from gateway.barrier.measurement import Measurement, noisy_values, perturb
from gateway.barrier.noise import Noise
from gateway.barrier.partitions import Ballot, count_votes, key_votes
from gateway.barrier.reader import PrivateReader
from gateway.barrier.sizes import clipped_totals
from gateway.barrier.stored import Floats
from gateway.barrier.sums import Additive, parts_by_key, sizes_by_key
from gateway.barrier.units import UnitRelation
from gateway.barrier.values import sort_order


class Selected(NamedTuple):
    keys: Sequence[Row]  # in order
    votes: list[int]  # noisy, in steps
    threshold: int


@dataclass(frozen=True, eq=False)
class _Selection(Measurement[Selected]):
    noise: Noise
    delta: Fraction
    rows: Relation
    keys: tuple[Column, ...]

    def costs(self, budget: Budget) -> list[Cost]:
        return [Approximate(self.noise.cost, self.delta)]

    def _passing(self, reader: PrivateReader, votes: Relation, ballot: Ballot) -> Selected:
        if not self.keys or ballot.norm != self.noise.norm:
            raise ValueError("a selection needs keys, and a ballot in the norm of its noise")
        in_order = Sort(votes, tuple(map(SortKey, votes.columns[:-1])))  # only for speed
        return passing(reader.run(in_order), ballot, self.noise, self.delta)


@dataclass(frozen=True, eq=False)
class PartitionSelection(_Selection):
    """Each unit spreads a vote evenly over its keys."""

    ballot: Ballot
    clipped_next: tuple[Amount, ...] = ()  # whose sizes are worth keeping

    def measure(self, reader: PrivateReader) -> Selected:
        private, votes = reader.checked(self.rows), partial(key_votes, keys=self.keys, ballot=self.ballot)
        if known := parts_by_key(reader, private, self.keys, self.clipped_next):
            tree = key_votes(UnitRelation(known.each, private.unit), known.places, self.ballot)
            return self._passing(reader, tree, self.ballot)
        shortcut = (private.unit.usual_rows or math.inf) <= self.ballot.most_keys
        tree = reader.added_up(private, votes, len(self.keys), shortcut=shortcut)
        return self._passing(reader, tree, self.ballot)


@dataclass(frozen=True, eq=False)
class CountSelection(_Selection):
    """Each unit votes with its clipped counts. One of at most a `parts`-th of the limit is not cast."""

    term: Term
    parts: int

    def measure(self, reader: PrivateReader) -> Selected:
        sizes = sizes_by_key(reader, reader.checked(self.rows), self.keys, self.term.amount, self.noise.norm)
        return self._passing(reader, *count_votes(sizes, self.term, self.parts))


@dataclass(frozen=True, eq=False)
class KeyCounts(Additive):
    """The noisy counts of keys that have been released, with each unit clipped over all of its keys."""

    rows: Relation
    keys: tuple[Column, ...]
    term: Term
    released: Sequence[Row]

    def measure(self, reader: PrivateReader) -> Floats:
        wanted = list(map(_matchable, self.released))
        if len(set(wanted)) < len(wanted):
            raise ValueError("a key would be counted twice")
        sizes = sizes_by_key(reader, reader.checked(self.rows), self.keys, self.term.amount, self.noise.norm)
        exact = {_matchable(row[:-1]): row[-1] for row in reader.run(clipped_totals(sizes, [self.term]))}
        return noisy_values(self.noise, [cast(int, exact.get(key) or 0) for key in wanted], self.term.grid)


@lru_cache(maxsize=256)
def threshold(ballot: Ballot, noise: Noise, delta: Fraction) -> int:
    """In steps, with one to spare for the rounding of the noise and one for that of this sum."""
    scale = noise.scale(ballot.limit) * (1 + 1e-12)
    needed = (
        ballot.most_weight(keys) + scale * noise.largest_of(keys, float(delta))
        for keys in range(1 if ballot.even else ballot.most_keys, ballot.most_keys + 1)
    )
    return math.ceil(max(needed)) + 2


def passing(votes: Sequence[Row], ballot: Ballot, noise: Noise, delta: Fraction) -> Selected:
    """`votes` are rows of a key and its exact votes.

    Only the keys that pass are sorted. One person's NULL key would otherwise slow the sorting of them all.
    """
    needed = threshold(ballot, noise, delta)
    noisy = perturb(noise, list(map(itemgetter(-1), votes)), ballot.limit)
    passed = [(*row[:-1], total) for row, total in zip(votes, noisy, strict=True) if total >= needed]
    if len(passed) > MAX_CELLS:  # the threshold rises until few enough pass; that tells only of those above
        needed = sorted(map(itemgetter(-1), passed))[-MAX_CELLS - 1] + 1
        passed = [row for row in passed if row[-1] >= needed]
    if not passed:
        return Selected([], [], needed)
    *keys, totals = columns_of(_in_key_order(passed), len(passed[0]))
    return Selected(ColumnRows(keys), list(totals), needed)


def _matchable(key: Row) -> Row:
    return tuple(value if value == value else math.nan for value in key)  # one NaN, which a dict finds


def _in_key_order(votes: Sequence[Row]) -> list[Row]:
    keys = range(len(votes[0]) - 1 if votes else 1)
    columns = (list(map(itemgetter(at), votes)) for at in keys)
    if any(None in column or any(map(ne, column, column)) for column in columns):
        return sorted(votes, key=lambda row: sort_order(row[:-1]))
    return sorted(votes, key=itemgetter(*keys))
