"""How the cells that were measured make up the cells that a query asks for."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from gateway.estimates.intervals import Places
from gateway.util.digest import digest

NAME_LENGTH = 16


@dataclass(frozen=True, slots=True)
class CellLayout:
    """The axes that were measured, by name and size, and the choices that WHERE made before measuring."""

    axes: tuple[tuple[str, int], ...]
    choices: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{','.join(f'{name}.{size}' for name, size in self.axes)};{','.join(self.choices)}"

    @classmethod
    def read(cls, text: str) -> CellLayout:
        axes, choices = (tuple(filter(None, part.split(","))) for part in text.split(";"))
        return cls(tuple((name, int(size)) for name, size in (axis.split(".") for axis in axes)), choices)


def choice_name(axis: str, places: tuple[int, ...]) -> str:
    return digest(f"{axis} {places}")[:NAME_LENGTH]


@dataclass(frozen=True, slots=True)
class CellView:
    """The axes that a query groups by, and the places that its WHERE keeps on these and on others."""

    axes: tuple[str, ...]
    chosen: Mapping[str, tuple[int, ...]]
    # The axes on which a person has one place; None if all. Elsewhere, excluded rows use up a limit.
    personal: Collection[str] | None = field(default=None, repr=False)
    clipped_alike: bool = field(default=False, repr=False)  # whether its totals must be, as for an average

    def _left_to_choose(self, layout: CellLayout) -> dict[str, tuple[int, ...]]:
        return {axis: at for axis, at in self.chosen.items() if choice_name(axis, at) not in layout.choices}

    def choices(self) -> set[str]:
        """The names of the choices that WHERE makes. Only a layout that made no other can serve this view."""
        return {choice_name(axis, places) for axis, places in self.chosen.items()}

    def cells_summed(self, layout: CellLayout) -> int | None:
        """How many of the layout's cells make up one of the view's; None if no union of them does."""
        sizes, chosen = dict(layout.axes), self._left_to_choose(layout)
        if len(self.chosen) - len(chosen) != len(layout.choices) or {*self.axes, *chosen} - sizes.keys():
            return None
        dropped = [axis for axis in sizes if axis not in self.axes]
        delicate = dropped if self.clipped_alike else chosen
        if self.personal is not None and any(axis not in self.personal for axis in delicate):
            return None
        return math.prod(len(chosen[axis]) if axis in chosen else sizes[axis] for axis in dropped)

    def places(self, layout: CellLayout) -> Places:
        """For each of the layout's cells, the view's cell that it is part of, or -1.

        >>> CellView(("b",), {"a": (1,)}).places(CellLayout((("a", 2), ("b", 3)))).tolist()
        [-1, -1, -1, 0, 1, 2]
        """
        sizes, chosen = dict(layout.axes), self._left_to_choose(layout)
        count = math.prod(sizes.values())
        grid = np.unravel_index(np.arange(count), tuple(sizes.values())) if sizes else ()
        at = dict(zip(sizes, grid, strict=True))
        cells, kept = np.zeros(count, np.int64), np.ones(count, bool)
        for axis, places in chosen.items():
            renumbered = np.full(sizes[axis], -1)
            renumbered[list(places)] = range(len(places))
            at[axis], sizes[axis] = renumbered[at[axis]], len(places)
            kept &= at[axis] >= 0
        for axis in self.axes:
            cells = cells * sizes[axis] + at[axis]
        return np.where(kept, cells, -1)
