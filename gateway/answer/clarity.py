"""Telling when an answer is mostly noise, and the one change that would help most."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from adapters.types import Row
from gateway.answer.tables import EstimatedTable
from gateway.estimates.assessment import Assessment
from gateway.estimates.estimators import Forecast
from gateway.mechanisms.fits import Coefficients
from gateway.plan.model import GroupingSet, Plan
from gateway.result import Notice
from gateway.settings import Settings
from gateway.util.figures import counted, figure
from gateway.util.packed import by_column, kept_like

_MANY_ROWS = (
    10_000  # EXPLAIN says nothing of a need for fewer, unless it knows that the table has fewer still
)
# By how much each change is likely to shrink a margin against its value.
_BY_PRICE = 3  # at nine times the cost
_BY_GROUPS = 7  # as from days to weeks
_BY_BOUND = 4  # that a usual value lies below its declared bound
_PAY_MORE = "Pay more with SET gateway.epsilon: twice the ε halves the noise, for up to four times the price."


def mostly_noise(
    plan: Plan,
    tables: Sequence[EstimatedTable],
    rows: Sequence[Row],
    margins: Sequence[Row],
    settings: Settings,
) -> Iterator[Notice]:
    columns = by_column(rows), by_column(margins)
    for place, output in enumerate(plan.result.outputs):
        if output.margin is None or not output.column.type.is_number:
            continue
        values, widths = (np.array(list(column(place)), np.float64) for column in columns)
        known, lost = int((widths >= 0).sum()), int((widths > np.abs(values)).sum())
        if 2 * lost > known:  # but an allowance for clipping is not noise, and has a warning of its own
            share = max(_noise_share(tables[number].sets[0].folds[at]) for number, at in output.origins)
            lost = int((widths * share > np.abs(values)).sum())
        if 2 * lost > known:
            where = f" in {lost:,} of {counted(known, 'row')}" if known > 1 else ""
            parts = ((plan.tables[number].sets[0], at) for number, at in sorted(output.origins))
            message = f"{output.name} is mostly noise: its margin is larger than its value{where}"
            yield Notice(message, advice(parts, settings, groups=known), warning=True)


def _noise_share(fold: Assessment) -> float:
    shares = fold.noise / np.array(fold.margins, np.float64)
    return float(np.median(np.nan_to_num(shares, nan=1))) if shares.size else 1


def foreseen(plan: Plan, settings: Settings, rows_of: Callable[[str], float | None]) -> Iterator[str]:
    """For EXPLAIN. `rows_of` gives a table's noisy number of rows, if that is stored."""
    for number, place in sorted({origin for output in plan.result.outputs for origin in output.origins}):
        table, part = plan.tables[number], plan.tables[number].sets[0]
        batch, estimator = part.batch, part.estimators[place]
        weights = [query.weight for query in estimator.queries]
        if (
            batch.axes is None
            or batch.series
            or not estimator.generalises
            or not weights
            or any(w.find_limit for w in weights)
        ):
            continue
        forecast = Forecast(partial(plan.allocation, batch), float(1 - settings.confidence))
        needed = max(forecast.reach(query) / float(query.weight.bound or 1) for query in estimator.queries)
        groups = math.prod(max(len(values) - 1, 1) for values in batch.shown)
        rows = rows_of(*batch.tables) if len(batch.tables) == 1 else None
        start = (
            f"{table.names[place]} is mostly noise in a group of fewer than about {math.ceil(needed):,} rows"
        )
        if rows is not None and rows < needed * groups:
            advised = advice([(part, place)], settings, groups)
            have = f"about {figure(rows)} rows for {counted(groups, 'group')}"
            yield f"{start}, and there are {have}. {advised}"
        elif rows is None and needed * groups >= _MANY_ROWS:
            yield f"{start}, so its {counted(groups, 'group')} need {figure(needed * groups)} rows or more"


def advice(folds: Iterable[tuple[GroupingSet, int]], settings: Settings, groups: int) -> str:
    gains: dict[str, float] = {_PAY_MORE: _BY_PRICE}
    for part, place in folds:
        cells = math.prod(map(len, part.batch.shown)) if part.batch.shown else groups
        if part.batch.keys:
            gains["Use coarser groups, so that each has more people."] = min(cells / 2, _BY_GROUPS)
        for weight in (query.weight for query in part.estimators[place].queries):
            limit = weight.sensitivity(2)
            # What `best` leaves as declared is a narrow range, or a part of a spread.
            setting = "auto" if settings.bounds == "best" else "best"
            found = weight.find_limit and not weight.tied
            if limit and not found and settings.bounds != "auto" and not settings.is_interactive:
                hint = (
                    f"The declared bounds let one person add {figure(limit)} to {weight.label}. "
                    f"SET gateway.bounds = '{setting}' looks for a tighter limit."
                )
                gains[hint] = limit / float(weight.bound or 1) * (_BY_BOUND if weight.kind == "sum" else 1)
    return max(gains, key=gains.__getitem__)


def columns_without_margin(plan: Plan, rows: Sequence[Row], margins: Sequence[Row] | None) -> list[int]:
    """The places of the columns in which a noisy value has no margin, and so could pass for exact."""

    def has_margins_beside(number: int, place: int) -> bool:
        estimators = plan.tables[number].sets[0].estimators
        fit = estimators[place]
        return isinstance(fit, Coefficients) and replace(fit, as_margins=True) in estimators

    outputs = list(enumerate(plan.result.outputs))
    lacking = {
        at for at, one in outputs if not (one.margin or all(has_margins_beside(*it) for it in one.origins))
    }
    usual = [at for at, one in outputs if one.margin]
    for row, widths in zip(rows, margins, strict=True) if margins else ():
        for at in usual:
            if widths[at] is None and row[at] is not None:
                lacking.add(at)
    return sorted(lacking)


def without_unclear(
    rows: Sequence[Row], margins: Sequence[Row], share: float
) -> tuple[Sequence[Row], Sequence[Any], int]:
    """The rows and margins with NULL where a margin passes that share of its value, and how many did."""

    def is_unclear(value: Any, margin: Any) -> bool:
        return (
            margin is not None
            and isinstance(value, int | float | Decimal)
            and margin > share * abs(float(value))
        )

    def without_marked(row: Row, marks: bytes) -> Row:
        return tuple(None if mark else cell for cell, mark in zip(row, marks, strict=True))

    marks = [bytes(map(is_unclear, *pair)) for pair in zip(rows, margins, strict=True)]
    kept, widths = (kept_like(its, map(without_marked, its, marks)) for its in (rows, margins))
    return kept, widths, sum(map(sum, marks))
