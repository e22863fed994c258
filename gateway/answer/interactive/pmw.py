"""Private multiplicative weights (Hardt and Rothblum 2010), with a warm start and refitting.

The start buys noisy marginals of one, two and three columns, and a noisy histogram, and fits the model to
them. After each epoch the model is refitted on all that was measured.

If the table has a publication that is no noisier than those marginals, a new model starts from the graphical
model of the columns that they share. It does not pay for a marginal that is published as finely and as
precisely, over the same rows. A model that has started keeps what it started from.

A column has a place for each declared value and for NULL. A list has one more for unlisted values, and a
range one below it and one above. The model cannot tell two values in one place apart, so it may guess badly
for them, but the check runs on the real rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from adapters.base import obeying
from gateway.answer.interactive.guessing import Marginals, measured_part, state_name, stored_answers
from gateway.answer.interactive.modelled import Modelled
from gateway.barrier import Bins, Epoch, EpochState, Floats, Gate, Noise, Totals, noise_for
from gateway.errors import UsageError
from gateway.models.domain import ModelDomain, domain_of
from gateway.models.linear import Linear
from gateway.models.model import Evidence, Model, first_model
from gateway.models.publication import Publication
from gateway.models.published_start import published_start
from gateway.policy.schema import TableSchema
from gateway.util.cache import Cache

START_PART = Fraction(2, 5)  # of the share; epochs take the rest
FEWEST_EPOCHS, MOST_EPOCHS = 8, 100

_ORDERS, _WHOLE = {1: 2, 2: 8, 3: 8}, 2  # how the start is divided among marginals of so many columns
_MOST_MARGINALS = 60  # of one order
_RANGE_BINS = 14
_AIM = 0.01  # more epochs are taken once the threshold is below this part of the people


class NoModel(UsageError):
    pass


class MultiplicativeWeights(Modelled):
    source = "the model"

    def start(self) -> tuple[Totals, Marginals]:
        return self.domain.histogram, [one for one in self._marginals() if not self._published(*one)]

    def start_notes(self) -> Mapping[str, Floats]:
        """All that the model takes from a publication, which may later be replaced or withdrawn."""
        if (publication := self._publication) is None:
            return {}
        spared = [
            [*(len(starts) > 1 for starts in bins), deviation]
            for bins, noise in self._marginals()
            if (deviation := self._published(bins, noise))
        ]
        with obeying(self.statement.public.control):
            notes = published_start(self.domain, publication) | {"spared": np.array(spared)}
        return notes | ({"total": np.array(max(publication.total, 1.0))} if self._has_same_rows else {})

    @cached_property
    def _publication(self) -> Publication | None:
        """The table's, if it tells more of some column than the model's own noisiest marginal would."""
        if (publication := self.statement.publications.get(self.table.name)) is None:
            return None
        own = max(noise.deviation(self.domain.histogram.grid.bound) for _, noise in self._marginals())
        shared = publication.sizes.keys() & self.domain.names
        return publication if any(publication.deviation([name]) <= own for name in shared) else None

    @property
    def _has_same_rows(self) -> bool:
        """Whether the publication counted the rows that the model is of, with the same weights."""
        publication = self._publication
        return (
            publication is not None
            and not publication.through
            and publication.max_rows == self.table.max_rows
        )

    def _marginals(self) -> Marginals:
        shares = start_marginals(self.domain)
        each = self.amount * START_PART / sum(share for _, share in shares)
        return [(bins, noise_for(self.budget, each * share)) for bins, share in shares]

    def _published(self, bins: Bins, noise: Noise) -> float | None:
        """The deviation of a published marginal that is as fine and as precise as this one would be."""
        publication = self._publication if self._has_same_rows else None
        used = [one for one, starts in zip(self.domain.dimensions, bins, strict=True) if len(starts) > 1]
        names = [one.column.name for one in used]
        if publication is None or not (1 < len(used) < len(bins) and publication.covers(names)):
            return None
        is_fine = all(
            len(publication.column(name).values) >= min(len(one.declared), _RANGE_BINS)
            for one, name in zip(used, names, strict=True)
        )
        deviation = publication.deviation(names)
        return (
            deviation if is_fine and deviation <= noise.deviation(self.domain.histogram.grid.bound) else None
        )

    def epoch_part(self) -> Fraction:
        """Few epochs make a sharp check, and many make many corrections."""
        rest, epochs = 1 - START_PART, FEWEST_EPOCHS
        if self.epochs.state.start is not None:
            first = self._model(replace(self.epochs.state, closed=[]))
            people = float(first.counts.sum()) / self.domain.histogram.grid.bound
            for epochs in (MOST_EPOCHS, 50, 25, 12, FEWEST_EPOCHS):
                if (
                    Epoch.costing(self.budget, self.amount * rest / epochs).calm(self.calm_tests)
                    < _AIM * people
                ):
                    break
        return rest / epochs

    def counts(self) -> Floats:
        return self._model(self.epochs.state).counts

    def guesses(self) -> Mapping[str, Floats]:
        counts = self.counts()
        return {name: linear.totals(counts) for name, linear in self.linears.items()}

    def _model(self, state: EpochState) -> Model:
        return model_of(
            self.domain, state, self.gate, self.statement.models, self.statement.public.control.check
        )


def start_marginals(domain: ModelDomain) -> list[tuple[Bins, Fraction]]:
    """The first marginals, with their weights."""
    axes, marginals = range(len(domain.shape)), list[tuple[Bins, Fraction]]()
    for order, weight in _ORDERS.items():
        if order < len(axes) and (many := math.comb(len(axes), order)) <= _MOST_MARGINALS:
            marginals += ((_bins(domain, kept), Fraction(weight, many)) for kept in combinations(axes, order))
    return [*marginals, ([list(range(length)) for length in domain.shape], Fraction(_WHOLE))]


def _bins(domain: ModelDomain, kept: Collection[int]) -> Bins:
    """Beside other columns a range is binned, for less noise."""
    fine = [list(range(length)) for length in domain.shape]
    coarse = [
        sorted({len(one.declared) * n // _RANGE_BINS for n in range(_RANGE_BINS)})
        + places[len(one.declared) :]
        if one.is_range
        else places
        for one, places in zip(domain.dimensions, fine, strict=True)
    ]
    return [one if axis in kept else [0] for axis, one in enumerate(coarse if len(kept) > 1 else fine)]


def current_model(
    table: TableSchema, version: str, gate: Gate, cache: Cache[Any]
) -> tuple[ModelDomain, Model]:
    """The gate's budget's model of the table. It reads stored answers only, so it is free."""
    domain = domain_of(table, cache)
    epochs = gate.epochs(state_name("pmw", table.name, version, *domain.names))
    epochs.refresh()
    if epochs.state.start is None:
        raise NoModel(
            f'{gate.standing.analyst} has no model of "{table.name}" yet',
            hint="Their first query after SET gateway.mechanism = 'pmw' starts one.",
        )
    return domain, model_of(domain, epochs.state, gate, cache, lambda: None)


def model_of(
    domain: ModelDomain, state: EpochState, gate: Gate, cache: Cache[Any], check: Callable[[], None]
) -> Model:
    """A function of the stored answers alone, so every process comes to the same one."""
    identity = state.identity, len(state.closed)
    model: Model | None = cache.get(identity)
    if model is not None:
        return model
    answers = stored_answers(gate, [key for key, _ in state.closed] or [state.start])
    if state.closed:
        first = model_of(domain, replace(state, closed=[]), gate, cache, check)
        learnt = [evidence for answer in answers for evidence in _evidence(answer, domain)]
        model = Model(first.refitted(learnt, check).counts, ())
    else:
        spared = [(_bins(domain, np.flatnonzero(row[:-1])), row[-1]) for row in answers[0].get("spared", ())]
        model = first_model(domain, answers[0], check, spared)
    cache.put(identity, model, model.counts.nbytes + sum(2 * one.totals.nbytes for one in model.evidence))
    return model


def _evidence(answer: Mapping[str, Any], domain: ModelDomain) -> Iterator[Evidence]:
    for name in answer["limits"]:
        noisy, linear = measured_part(answer, name), Linear.noted(answer, name, domain.shape)
        if largest := float(np.abs(linear.weight).max()):
            scaled = replace(linear, weight=linear.weight / largest)
            yield Evidence(noisy.totals / largest, math.sqrt(noisy.variance[0]) / largest, scaled)
