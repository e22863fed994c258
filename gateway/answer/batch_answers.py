"""Turning a batch's stored answers into noisy totals for the cells that its query asks for."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from accountant.generalisation import Cell, Certificate, NoCertificate
from adapters.types import Row
from gateway.barrier import Floats, Noise, unpack
from gateway.estimates.intervals import Noisy, combined
from gateway.estimates.tails import Clipped
from gateway.mechanisms.contribution_bounds import BoundQuery, SpreadQuery, cut_by, found_bound
from gateway.mechanisms.partition_selection import released_keys
from gateway.plan.model import Plan, QueryBatch, Step
from gateway.plan.reuse import Draw
from gateway.queries.objects import FoundBound, Query, ValueQuery


@dataclass(frozen=True, slots=True)
class BatchAnswers:
    """A batch's answers, for the cells that its query asks for."""

    axes: tuple[Sequence[Row], ...]
    totals: dict[ValueQuery, Noisy]
    searches: dict[ValueQuery, dict[str, Any]]
    bounds: dict[BoundQuery, FoundBound]
    threshold: float | None  # in people, if the keys had to pass one
    certificate: Certificate | str = ""  # for population margins, or why there is none
    by_counts: bool = False  # whether the threshold is on the group's count instead
    votes_counted: bool = False  # whether a count that is shown is what passed the threshold
    clipped: dict[ValueQuery, Clipped] = field(default_factory=dict)  # by limits that were found
    unchecked: bool = False  # whether the totals are guesses that nothing has tested


def bound_in(batch: QueryBatch, bound: BoundQuery, answer: Callable[[Query], bytes]) -> FoundBound:
    spread = SpreadQuery(bound.of)
    return found_bound(
        bound, answer(bound), answer(spread) if spread in batch.steps else None, bool(batch.keys)
    )


def batch_answers(
    batch: QueryBatch,
    plan: Plan,
    draws: Mapping[Step, Sequence[Draw]],
    answers: Mapping[str, bytes],
    certificate: Certificate | str,
) -> BatchAnswers:
    stored = {query: [answers[draw.key.text] for draw in draws[step]] for query, step in batch.steps.items()}
    found = BatchAnswers(batch.shown, {}, {}, {}, None, certificate)
    found.bounds.update(
        {bound: bound_in(batch, bound, lambda query: stored[query][0]) for bound in batch.bounds}
    )

    def own_up(query: ValueQuery, drawn: Noisy, noise: Noise) -> None:
        weight = query.weight
        if weight.find_limit and not weight.tied and drawn.totals.size and math.isfinite(drawn.limit):
            bound = BoundQuery.for_(weight)
            if drawn.shift is not None:
                found.bounds.pop(bound, None)
                return
            if bound in found.bounds:  # an earlier release may have chosen another limit from the same votes
                found.bounds[bound] = replace(found.bounds[bound], limit=drawn.limit)
            found.clipped[query] = cut_by(bound, stored[bound][0], drawn, noise.norm)

    if selection := batch.selection:
        answer = unpack(stored[selection][0])
        keys = released_keys(answer, batch.keys)
        found = replace(found, axes=(keys,), threshold=answer["threshold"], by_counts="of_counts" in answer)
        if counts := selection.counts:
            found = replace(found, votes_counted=found.by_counts or not counts.find_limit)
            noise = plan.allocations[batch.steps[selection]].noise
            found.totals[counts] = _noisy(answer, len(keys), noise)
            own_up(counts, found.totals[counts], noise)
    cells = math.prod(map(len, found.axes))
    for query in batch.values:
        step, parts = batch.steps[query], list[Noisy]()
        for draw, answer in zip(draws[step], map(unpack, stored[query]), strict=True):
            noisy = _noisy(answer, cells, plan.allocations[step].noise)
            if isinstance(certificate, Certificate) and "totals" in answer:
                try:
                    noisy = replace(noisy, drift=_drift(query, answer, certificate))
                except NoCertificate as error:
                    found = replace(found, certificate=str(error))
            if not parts:
                own_up(query, noisy, plan.allocations[step].noise)
            is_laid_out = batch.axes is not None and "totals" in answer
            parts.append(noisy.merged(batch.view.places(draw.layout), cells) if is_laid_out else noisy)
            if not query.combines and "limit" in answer:
                found.searches[query] = _in_view(answer, batch)
        found.totals[query] = combined(parts)
    return found


def _noisy(stored: dict[str, Any], cells: int, noise: Noise) -> Noisy:
    if "totals" not in stored:  # a choice, or no limit was found
        return Noisy(np.full(cells, np.nan), np.full(cells, np.nan), math.inf, noise.tail)
    totals = stored["totals"]
    return Noisy(
        totals,
        np.full(len(totals), stored["deviation"] ** 2),
        stored["limit"],
        noise.tail,
        shift=stored.get("shift"),
    )


def _drift(query: ValueQuery, stored: dict[str, Any], certificate: Certificate) -> Floats:
    limit = stored["limit"]
    cell = Cell(0, stored["deviation"], query.spread * limit, max(len(stored["totals"]), 1), limit / 100)
    return np.full(len(stored["totals"]), certificate.total_margin(cell))


def _in_view(search: dict[str, Any], batch: QueryBatch) -> dict[str, Any]:
    """A search's cells are those of the view, but their axes may come in another order."""
    if batch.axes is None:
        return search
    order = np.argsort(batch.view.places(batch.layout))
    return {name: part[..., order] if isinstance(part, np.ndarray) else part for name, part in search.items()}
