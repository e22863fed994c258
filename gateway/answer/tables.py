"""Building the rows of a grouping from its stored answers."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adapters.base import checkpoint
from adapters.columns import ColumnRows, columns_of
from adapters.tree import Expr
from adapters.types import BIGINT, Row
from gateway.answer.batch_answers import BatchAnswers
from gateway.answer.future import ahead_notice, empty_future
from gateway.barrier import sort_order
from gateway.estimates.assessment import Assessment
from gateway.estimates.estimators import Answers, nullable, whole_numbers
from gateway.estimates.intervals import Noisy, Places
from gateway.estimates.sampled import Sampled, with_sampling
from gateway.mechanisms.sampling import SamplingQuery
from gateway.plan.model import GroupingSet, QueryBatch, Table
from gateway.queries.relation import Detail
from gateway.result import Notice

_DEVIATIONS_TO_SHOW = 5  # by which a NULL group must exceed one person's limit


@dataclass(frozen=True, slots=True)
class EstimatedSet:
    """The cells of one grouping set."""

    part: GroupingSet
    keys: list[Sequence[Any]]  # the values of each
    folds: list[Assessment]
    shown: NDArray[np.bool_]
    ahead: int = 0  # the groups after today that are left out

    def column(self, detail: Detail) -> Sequence[Any]:
        if detail.kind == "cell":
            return whole_numbers(np.arange(len(self.shown), dtype=np.float64))
        fold = self.folds[detail.fold]
        match detail.kind:
            case "uncut" if (uncut := fold.estimate.uncut) is not None:
                return whole_numbers(uncut) if detail.column.type == BIGINT else nullable(uncut)
            case "uncut":
                return fold.estimate.values
            case "reach":
                return nullable(fold.reaches[detail.query])
            case "sampling" if isinstance(fold, Sampled):
                return nullable(fold.sampling[detail.query])
        return nullable(fold.noise if detail.kind == "noise" else fold.bias)

    def rows(self, details: Sequence[Detail]) -> Sequence[Row]:
        checkpoint()
        columns = [
            *self.keys,
            *(fold.estimate.values for fold in self.folds),
            *(fold.margins for fold in self.folds),
            whole_numbers(np.full(len(self.shown), float(self.part.number))),
            *map(self.column, details),
        ]
        return ColumnRows(columns).only(self.shown)


@dataclass(frozen=True, slots=True)
class EstimatedTable:
    sets: list[EstimatedSet]
    measured: list[BatchAnswers]

    def rows(self, details: Sequence[Detail] = ()) -> Sequence[Row]:
        """The rows of its `Released`."""
        parts = [one.rows(details) for one in self.sets]
        return parts[0] if len(parts) == 1 else list(chain(*parts))

    def picked(self, places: Collection[int]) -> EstimatedTable:
        """The table with margins for these folds that hold in all its cells at once."""
        sets = [
            replace(
                one, folds=[replace(f, picked=True) if at in places else f for at, f in enumerate(one.folds)]
            )
            for one in self.sets
        ]
        return replace(self, sets=sets)

    @property
    def notes(self) -> Iterator[Notice]:
        if ahead := sum(one.ahead for one in self.sets):
            yield ahead_notice(ahead)
        for one in self.sets:
            notes = (note for fold in one.folds for note in fold.estimate.notes.items())
            for note in (note for note, about in notes if any(compress(about, one.shown))):
                yield Notice(note) if isinstance(note, str) else note


def estimate(table: Table, found: Mapping[QueryBatch, BatchAnswers], risk: float) -> EstimatedTable:
    return EstimatedTable([_cells(part, found[part.batch], risk) for part in table.sets], [*found.values()])


def _cells(part: GroupingSet, measured: BatchAnswers, risk: float) -> EstimatedSet:
    checkpoint()
    keys, axes, totals = list(part.batch.keys), measured.axes, dict(measured.totals)
    if dropped := set(keys) - set(part.keys):
        axes, places = _coarser(axes, [key not in dropped for key in keys])
        keys = [key for key in keys if key not in dropped]
        totals = {query: noisy.merged(places, math.prod(map(len, axes))) for query, noisy in totals.items()}
    for query, clipped in measured.clipped.items():
        totals[query] = replace(totals[query], allowance=clipped.allowances(totals[query], risk))
    cells: Sequence[Row] = axes[0] if len(axes) == 1 else [tuple(chain(*values)) for values in product(*axes)]
    answers = Answers(len(cells), risk, totals, measured.searches, measured.certificate)
    folds = [Assessment(one, answers, measured.clipped, False, measured.unchecked) for one in part.estimators]
    for query in (query for query in part.batch.values if isinstance(query, SamplingQuery)):
        folds = with_sampling(folds, query.of, measured.searches.get(query))

    values: dict[Expr | None, Sequence[Any]] = dict(zip(keys, columns_of(cells, len(keys)), strict=True))
    shown = np.full(len(cells), measured.threshold is not None)
    if measured.threshold is None:
        shown |= np.array([None not in cell for cell in cells], bool)
    for noisy in totals.values():
        least = noisy.limit + _DEVIATIONS_TO_SHOW * np.sqrt(noisy.variance) + _dust(noisy)
        shown |= np.abs(noisy.totals) > least
    ahead = empty_future(part.so_far, values, shown, totals.values())
    columns = [values[key] if key in values else [None] * len(cells) for key in part.keys]
    return EstimatedSet(part, list(columns), folds, shown & ~ahead, int(ahead.sum()))


def _dust(noisy: Noisy) -> float:
    return noisy.limit * 1e-6  # what rounding to the grid may add to one person


def _coarser(axes: tuple[Sequence[Row], ...], kept: list[bool]) -> tuple[tuple[list[Row], ...], Places]:
    """The axes with only the kept keys, and the place among their cells of each finer cell."""
    places, coarser, start = np.zeros(1, np.int64), [], 0
    for values in axes:
        mine, start = kept[start : start + len(values[0])], start + len(values[0])
        reduced = [tuple(compress(value, mine)) for value in values]
        numbers = {value: number for number, value in enumerate(sorted(set(reduced), key=sort_order))}
        places = (places[:, None] * len(numbers) + np.array([numbers[value] for value in reduced])).ravel()
        coarser.append(list(numbers))
    return tuple(coarser), places
