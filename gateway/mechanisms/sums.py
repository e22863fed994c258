"""Noisy totals for every cell, empty ones included."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from adapters.tree import Relation
from adapters.types import Row
from gateway.core import bounding
from gateway.core.bounding import CAP, Term
from gateway.mechanisms.grids import grid_for
from gateway.mechanisms.noise import Noise
from gateway.mechanisms.reading import Reading
from gateway.mechanisms.stored import pack
from gateway.queries.objects import DistinctQuery, StatisticalQuery

Limits = Mapping[StatisticalQuery, float | None]  # for each query: the limit found, or None if declared


def term_for(query: StatisticalQuery, noise: Noise, reading: Reading, limits: Limits) -> Term:
    follows = term_for(query.follows, noise, reading, limits) if query.follows else None
    grid = grid_for(query, noise, limits[query])
    row_limit = grid.limit // query.rows if query.rows and (query.rows == 1 or not query.find_limit) else CAP
    return Term(reading.amount(query), grid, follows, row_limit)


def release_sums(
    reading: Reading, wanted: Sequence[tuple[StatisticalQuery, Noise]], limits: Limits
) -> list[bytes]:
    """One scan serves them all. Each answer costs its own noise's `cost`."""
    (norm,) = {noise.norm for _, noise in wanted}
    terms = {query: term_for(query, noise, reading, limits) for query, noise in wanted}
    for query, term in terms.items():  # where the count is measured too, the engine clips it only once
        if query.follows in terms:
            terms[query] = replace(term, follows=terms[query.follows])
    totals = partial(bounding.totals, cells=reading.cells, terms=list(terms.values()), norm=norm)
    shortcut = all(term.adds_up_by_row(reading.owned.owner.usual_rows) for term in terms.values())
    rows = reading.run(reading.added_up(totals, 1, shortcut=shortcut))
    places = {query: place for place, query in enumerate(terms, 1)}
    return [_noisy(rows, places[query], reading.cells.count, terms[query], noise) for query, noise in wanted]


def release_distinct(reading: Reading, query: DistinctQuery, noise: Noise, limits: Limits) -> bytes:
    term = term_for(query.weight, noise, reading, limits)
    rows = reading.run(bounding.distinct_totals(weights_of(reading, term, noise), term))
    return _noisy(rows, 1, reading.cells.count, term, noise)


def weights_of(reading: Reading, term: Term, noise: Noise) -> Relation:
    weights = partial(bounding.weights, cells=reading.cells, term=term, norm=noise.norm)
    return reading.added_up(weights, 2, shortcut=term.adds_up_by_row(reading.owned.owner.usual_rows))


def _noisy(rows: list[Row], place: int, cells: int, term: Term, noise: Noise) -> bytes:
    exact = [0] * cells
    for row in cast("list[tuple[int, ...]]", rows):
        exact[row[0]] = row[place] or 0
    grid = term.grid
    totals = np.array(noise.perturb(exact, grid.limit), np.float64) * grid.step
    limit = grid.limit * grid.step
    return pack({"limit": limit, "deviation": noise.deviation(limit)}, totals=totals)
