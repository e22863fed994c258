"""Sending each row to exactly one of a public list of cells."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from adapters import build
from adapters.tree import Aggregate, Column, Data, Expr, Fold, Join, Relation, Rows
from adapters.types import BIGINT, Row

MAX_CELLS = 500_000


@dataclass(frozen=True, slots=True)
class Axis:
    """The public values of some keys.

    Rows with another value go to place `other`, or nowhere if it is None.
    """

    keys: tuple[Column, ...]
    values: Sequence[Row]
    other: int | None

    def __post_init__(self) -> None:
        if (self.other or 0) < 0:
            raise ValueError("a place cannot be negative")

    @property
    def size(self) -> int:
        return max(len(self.values), 0 if self.other is None else self.other + 1)


@dataclass(frozen=True, slots=True, eq=False)
class Cells:
    """Every combination of places on the axes, numbered with the last axis running fastest."""

    axes: tuple[Axis, ...]

    def __post_init__(self) -> None:
        if self.count > MAX_CELLS:
            raise ValueError("too many cells")

    @property
    def count(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def keys(self) -> tuple[Column, ...]:
        return tuple(key for axis in self.axes for key in axis.keys)

    def assign(self, rows: Relation) -> tuple[Relation, Column]:
        """The rows that have a cell, each once, with its number."""
        number: Expr | None = None
        for axis in self.axes:
            rows, place = _placed(rows, axis)
            before = number and build.apply("mul", number, build.integer(axis.size))
            number = place if before is None else build.apply("add", before, place)
        cell = build.new_column(BIGINT)
        return build.extend(rows, [(cell, number or build.integer(0))]), cell


def _placed(rows: Relation, axis: Axis) -> tuple[Relation, Expr]:
    listed, place = [build.new_column(key.type) for key in axis.keys], build.new_column(BIGINT)
    numbered = Rows((*listed, place), Data([(*value, number) for number, value in enumerate(axis.values)]))
    # Grouped by the engine itself, so that no two values that it holds equal can both match a row.
    unique = Aggregate(numbered, build.same(*listed), ((place, Fold("min", (place,))),))
    matches = build.all_of(build.holds("not_distinct", *pair) for pair in zip(axis.keys, listed, strict=True))
    if axis.other is None:
        return Join("inner", rows, unique, matches), place
    return Join("left", rows, unique, matches), build.apply("coalesce", place, build.integer(axis.other))
