"""Putting a batch's totals together from stored cells, which may come from many releases."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adapters.types import Row
from gateway.answer.batch_answers import BatchAnswers
from gateway.barrier import Floats
from gateway.errors import GatewayError
from gateway.estimates.intervals import Noisy
from gateway.estimates.tails import Clipped, Losses
from gateway.mechanisms.contribution_bounds import NO_LIMIT_HINT
from gateway.plan.caveats import DECLARED_LIMIT_HINT, FOUND_LIMIT_HINT
from gateway.plan.cell_orders import Inventory
from gateway.plan.model import QueryBatch
from gateway.plan.series import Series
from gateway.plan.stored_cells import Cell
from gateway.queries.labels import label
from gateway.result import Notice
from gateway.util.digest import digest

_LABELS = 2**52  # so that doubles hold the sum of two


def labels_of(axes: Sequence[Sequence[Row]]) -> Floats:
    """A number for each combination of values, by which it is found again after a list has grown."""
    labels = np.zeros(1)
    for number, values in enumerate(axes):
        own = [int(digest(repr((number, value)))[:13], 16) for value in values]
        labels = np.add.outer(labels, own).ravel() % _LABELS
    return labels


def assembled(batch: QueryBatch, inventory: Inventory) -> BatchAnswers:
    series, found = batch.series, BatchAnswers(batch.shown, {}, {}, {}, None)
    assert series
    labels = labels_of(series.base.shown)
    for query in series.queries:
        sums = [inventory.cells(series, query, span) if span else [] for span in series.line.spans.values()]
        if any(cells is None for cells in sums):
            raise GatewayError(
                "cells that this statement needs were pruned while it ran",
                hint="Send it again.",
                sqlstate="40001",
            )
        parts = [cells or [] for cells in sums]
        releases = {cell.age: cell.release for cells in parts for cell in cells}
        rows = {age: _rows(release, labels) for age, release in releases.items()}
        totals = [sum((rows[cell.age][cell.row] for cell in cells), np.zeros(len(labels))) for cells in parts]
        variances = [sum(cell.release["deviation"] ** 2 for cell in cells) for cells in parts]
        found.totals[query] = noisy = Noisy(
            np.array(totals, np.float64).ravel(),
            np.repeat(np.array(variances, np.float64), len(labels)),
            max((release["limit"] for release in releases.values()), default=math.inf),
            inventory.noise(series, query).tail,
        )
        if clipped := _clipped(parts, noisy):
            found.clipped[query] = clipped
    return found


def _rows(release: dict[str, Any], labels: Floats) -> Floats:
    """Its totals for these labels. A new value had no rows then, unless it may be an old one renamed."""
    stored: Floats = release["labels"]
    rows: Floats = release["totals"].reshape(-1, len(stored))
    if np.array_equal(stored, labels):
        return rows
    order = stored.argsort()
    places = order[np.minimum(stored.searchsorted(labels, sorter=order), len(stored) - 1)]
    return np.where(stored[places] == labels, rows[:, places], 0 if np.isin(stored, labels).all() else np.nan)


def _clipped(parts: Sequence[Sequence[Cell]], noisy: Noisy) -> Clipped | None:
    cut = [cell.release for cells in parts for cell in cells if "losses" in cell.release]
    if not cut or not (pooled := np.mean([release["losses"] for release in cut], axis=0)).any():
        return None
    means = [np.mean([np.mean(cell.release.get("losses", 0)) for cell in cells] or [0]) for cells in parts]
    weights = np.repeat(np.maximum(means / pooled.mean(), 1e-3), len(noisy.totals) // len(parts))
    return Losses(pooled, float(np.mean([release["far"] for release in cut]))).of(noisy, weights)


def lists_changed(series: Series, releases: Sequence[dict[str, Any]]) -> Iterator[Notice]:
    labels = labels_of(series.base.shown)
    lacking = [it["labels"] for it in releases if not np.isin(labels, it["labels"]).all()]
    if lacking:
        is_unknown = not all(np.isin(stored, labels).all() for stored in lacking)
        yield Notice(
            f"some values of {', '.join(map(label, series.base.keys))} were not listed when earlier days "
            f"were measured, and {'are NULL' if is_unknown else 'count as 0'} on those days",
            "The data's owner can have those days measured again with `gateway policy restate`.",
            warning=is_unknown,
        )


def losses_of(name: str, releases: Sequence[dict[str, Any]]) -> Iterator[Notice]:
    """What the releases behind a query's cells say of their limits."""
    if any(math.isnan(release["deviation"]) for release in releases):
        yield Notice(
            f"{name} is NULL on some days: there were too few people to find a limit on what one person adds",
            NO_LIMIT_HINT,
            warning=True,
        )
    if any(release["fell_back"] for release in releases):
        yield Notice(
            f"on some days there were too few people to find a tighter limit on what one person adds "
            f"to {name}, so the policy's limit is used",
            DECLARED_LIMIT_HINT,
        )
    if any("losses" in release and not release["fell_back"] for release in releases):
        yield Notice(
            f"what one person adds to {name} is limited, and people past the limit are scaled down",
            FOUND_LIMIT_HINT,
        )
    if any(release["balances"] for release in releases):
        yield Notice(
            f"the limit on what one person adds to {name} is for a whole month, "
            "so the most active people count for less late in the month",
            "A slight fall towards a month's end may come from that, and not from the data.",
        )
