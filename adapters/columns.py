"""Many rows, kept column by column, so that a large answer needs no Python object for each row."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from adapters.types import Row


class Numbers(Sequence[Any]):
    """An array, read as Python's numbers with None for NaN. They are integers if `whole`.

    >>> list(Numbers(np.array([1.0, np.nan]), whole=True))
    [1, None]
    """

    def __init__(self, array: NDArray[Any], *, whole: bool = False) -> None:
        self.array, self.whole = array, whole

    @cached_property
    def _listed(self) -> list[Any]:
        if np.isnan(self.array).any():
            return [None if math.isnan(x) else int(x) if self.whole else x for x in self.array.tolist()]
        return list((self.array.astype(np.int64) if self.whole else self.array).tolist())

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        return self._listed[place]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._listed)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.array, dtype, copy=copy)


class ColumnRows(Sequence[Row]):
    """The rows of one or more columns of equal length.

    >>> list(ColumnRows([[1, 2, 3], "abc"]).only(np.array([True, False, True])))
    [(1, 'a'), (3, 'c')]
    """

    def __init__(self, columns: Sequence[Sequence[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, place: Any) -> Any:
        picked = [column[place] for column in self.columns]
        return ColumnRows(picked) if isinstance(place, slice) else tuple(picked)

    def __iter__(self) -> Iterator[Row]:
        return zip(*self.columns, strict=True)

    def __repr__(self) -> str:
        return repr(list(self))  # canonical texts hold a digest of it

    def only(self, kept: NDArray[np.bool_]) -> ColumnRows:
        if kept.all():
            return self
        return ColumnRows(
            [
                Numbers(it.array[kept], whole=it.whole) if isinstance(it, Numbers) else [*compress(it, kept)]
                for it in self.columns
            ]
        )


def columns_of(rows: Sequence[Row], width: int) -> Sequence[Sequence[Any]]:
    if isinstance(rows, ColumnRows):
        return rows.columns
    return [list(map(itemgetter(at), rows)) for at in range(width)]


def are_null(values: Sequence[Any]) -> NDArray[np.bool_]:
    if isinstance(values, Numbers):
        return np.asarray(np.isnan(values.array))
    return np.array([value is None for value in values], bool)
