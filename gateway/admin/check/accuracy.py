"""How far noisy answers lie from the exact one.

Rows are matched by the columns that have no noise. Groups that are missing or truly empty do not count
toward the error. The bias comes mostly from clipping, by declared and found limits alike. Noisy values that
are cut at zero, or picked for being large, add to it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from statistics import fmean, median, stdev
from typing import Any

from adapters.types import Interval, Row
from gateway.admin.check.exact import Shape, Truth

_DAY_SECONDS = 86_400
_Label = tuple[Hashable, int]  # a row's labels, and its rank among the rows that share them


@dataclass(frozen=True, slots=True)
class Accuracy:
    """Of one column, over several runs. A figure that does not apply is None."""

    found: float  # the share of the exact answer's values that a run gives
    error: float | None  # the median, as a share of the value; for a text, the share that is wrong
    absolute_error: float | None  # the median, in the value's own units; for a time, in days
    bias: float | None  # of the column's total, as a share of it
    bias_margin: float | None  # at 95%, for the few runs
    losses: tuple[float, ...]  # of each run: its error, with a missing value counted as at least wholly wrong
    is_time: bool

    @property
    def loss(self) -> float:
        return median(self.losses)


class Comparison:
    """Rows are matched by their labels, and those with equal labels in order of size."""

    def __init__(self, shape: Shape, truth: Truth) -> None:
        self._shape = shape
        self._wanted = self._by_label(truth.rows)
        self._known = self._by_label(truth.others) | self._wanted
        self.has_ties = any(place for _, place in self._wanted)

    def rows_found(self, runs: Iterable[Sequence[Row]]) -> float:
        """How many of the exact answer's rows a run has, on average."""
        return fmean(len(self._by_label(rows).keys() & self._wanted.keys()) for rows in runs)

    def accuracies(self, runs: Iterable[Sequence[Row]]) -> dict[int, Accuracy]:
        """By the place of each noisy column that has an exact value."""
        labelled = list(map(self._by_label, runs))
        found = {place: self._accuracy(place, labelled) for place in self._shape.noisy}
        return {place: accuracy for place, accuracy in found.items() if accuracy}

    def _accuracy(self, place: int, runs: Sequence[dict[_Label, Row]]) -> Accuracy | None:
        known = {label: row[place] for label, row in self._known.items() if _is_known(row[place])}
        if not (wanted := known.keys() & self._wanted.keys()):
            return None
        example = known[next(iter(wanted))]
        is_time, is_choice = isinstance(example, date), isinstance(example, str | bool)
        relative: list[float] = []
        absolute: list[float] = []
        shares, biases, losses = [], [], []
        for run in runs:
            given = {label: row[place] for label, row in run.items() if _is_known(row[place])}
            pairs = [(given[label], known[label]) for label in given.keys() & known.keys()]
            shares.append(share := len(wanted & given.keys()) / len(wanted))
            if is_choice:
                gaps, errors = [], [fmean(value != exact for value, exact in pairs)] if pairs else []
            else:
                vectors = [(_vector(value), _vector(exact)) for value, exact in pairs]
                gaps = [math.dist(*pair) for pair in vectors]
                sizes = [0 if is_time else math.hypot(*exact) for _, exact in vectors]
                errors = [gap / size for gap, size in zip(gaps, sizes, strict=True) if size]
                if errors and not isinstance(example, list | tuple):
                    biases.append(sum(value[0] - exact[0] for value, exact in vectors) / sum(sizes))
            relative += errors
            absolute += gaps
            usual = median(errors or gaps or [0])
            losses.append(share * usual + (1 - share) * max(usual, 1))
        return Accuracy(
            fmean(shares),
            (fmean if is_choice else median)(relative) if relative else None,
            median(absolute) if absolute else None,
            fmean(biases) if biases else None,
            _student(len(biases) - 1) * stdev(biases) / math.sqrt(len(biases)) if len(biases) > 1 else None,
            tuple(losses),
            is_time,
        )

    def _by_label(self, rows: Sequence[Row]) -> dict[_Label, Row]:
        def label(row: Row) -> Hashable:
            return tuple(_hashable(row[place]) for place in self._shape.labels)

        def size(row: Row) -> list[list[float]]:
            values = (row[place] for place in self._shape.noisy)
            return [_vector(it) if _is_known(it) and not isinstance(it, str) else [] for it in values]

        if len(unique := {(label(row), 0): row for row in rows}) == len(rows):
            return unique
        seen: Counter[Hashable] = Counter()
        found: dict[_Label, Row] = {}
        for row in sorted(rows, key=size, reverse=True):
            found[label(row), seen[label(row)]] = row
            seen[label(row)] += 1
        return found


def is_better(trial: Accuracy, usual: Accuracy, ratio: float) -> bool:
    """Whether its loss is below that share of the other's, and by Mann and Whitney's test not by luck."""
    n, m = len(trial.losses), len(usual.losses)
    wins = sum(ours < theirs for ours in trial.losses for theirs in usual.losses)
    return trial.loss < ratio * usual.loss and wins > n * m / 2 + 2 * math.sqrt(n * m * (n + m + 1) / 12)


def _student(freedom: int) -> float:
    """Student's two-sided 95% quantile, within 3%.

    >>> [round(_student(freedom), 1) for freedom in (4, 9, 99)]
    [2.8, 2.3, 2.0]
    """
    return 1.96 + 2.4 / freedom + 3.5 / freedom**2


def _hashable(value: Any) -> Hashable:
    return repr(value) if isinstance(value, list) or value != value else value


def _is_known(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_known, value))
    return math.isfinite(value) if isinstance(value, float | Decimal) else value is not None


def _vector(value: Any) -> list[float]:
    match value:
        case Interval():
            return [(30 * value.months + value.days) * _DAY_SECONDS + value.microseconds / 1e6]
        case list() | tuple():
            return [number for item in value for number in _vector(item)]
        case datetime():
            return [(value - datetime.min).total_seconds() / _DAY_SECONDS]
        case date():
            return [value.toordinal()]
    return [0 if isinstance(value, str) else float(value)]
