"""The route that answers from publications, and when a statement takes it unasked."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from adapters.base import obeying
from adapters.tree import Relation
from gateway.answer.batch_answers import BatchAnswers
from gateway.answer.published.cover import Cover, NotCovered, table_of
from gateway.answer.published.forms import Correlated, variance_of
from gateway.answer.published.rows import PublishedSet
from gateway.answer.route import PlannedStatement, Provenance, Route
from gateway.answer.tables import EstimatedTable
from gateway.barrier import GaussianNoise
from gateway.errors import Refused
from gateway.estimates.population import Population
from gateway.models.publication import Publication
from gateway.plan.caveats import Caveats, one_row_notice
from gateway.plan.model import Plan, PlanContext, QueryBatch, Table
from gateway.plan.planner import plan
from gateway.queries.objects import ValueQuery
from gateway.result import Notice, Quote
from gateway.settings import PUBLISHED
from gateway.util.cache import Cache
from gateway.util.figures import counted, figure, percent


class Reading:
    """A plan's totals, from its tables' publications. It raises NotCovered."""

    def __init__(
        self, publications: Mapping[str, Publication], planned: Plan, context: PlanContext, cache: Cache[Any]
    ) -> None:
        self._publications, self._plan, self._context = publications, planned, context
        self.covers: dict[QueryBatch, Cover] = {}
        self.totals: dict[QueryBatch, dict[ValueQuery, Correlated]] = {}
        estimators = (one for table in planned.tables for part in table.sets for one in part.estimators)
        if any(isinstance(one, Population) for one in estimators):
            raise NotCovered(
                "a publication gives no population margins", hint="Its margins are of its noise."
            )
        for batch in (batch for batch in planned.batches if batch.steps):
            self.covers[batch] = cover = Cover(self._of(table_of(batch)), batch, context.rows, cache)
            if self._is_behind(batch) and cover.reads(context.schema[cover.publication.table].time):
                raise _behind(cover.publication)
            self.totals[batch] = {query: self._totals(cover, query) for query in batch.values}

    def _of(self, table: str) -> Publication:
        if (publication := self._publications.get(table)) is None:
            raise NotCovered(
                f'nothing is published of the present version of "{table}"',
                hint="The owner can publish it with `gateway publish`.",
            )
        return publication

    def _is_behind(self, batch: QueryBatch) -> bool:
        """Whether the batch asks for days that were sealed after its publication was made."""
        through = self.covers[batch].publication.through
        return through is not None and any(span.last > through for _, span in batch.days.spans)

    def _totals(self, cover: Cover, query: ValueQuery) -> Correlated:
        form = cover.form(query, self._context.schema[cover.publication.table].max_rows == 1)
        limit = cover.publication.max_rows * float(np.abs(form.weights).max(initial=0))
        return Correlated(form.totals(), variance_of(form), limit, GaussianNoise.tail, form=form)

    def caveats(self) -> Iterator[Notice]:
        """What the margins leave out. With any, the analyst must have chosen this route."""
        for batch, cover in self.covers.items():
            publication = cover.publication
            if self._is_behind(batch):
                yield Notice(
                    f"the answer and its margins leave out the days of {publication.table} after "
                    f"{publication.through}, where its publication ends",
                    "The owner can run `gateway publish` again.",
                    warning=True,
                )
            if (publication.max_rows, self._context.schema[publication.table].max_rows) != (1, 1):
                yield Notice(
                    f"in the publication of {publication.table}, each person counts for at most "
                    f"{counted(publication.max_rows, 'row')} of the whole table. People with more are "
                    "scaled down, whatever the filter, and the margins do not cover that loss",
                    "The owner chooses that limit with `gateway publish --max-rows`.",
                )
            if cover.binned:
                yield Notice(
                    f"each value of {', '.join(cover.binned)} is taken to be the middle of its bin. "
                    "The margins leave out that error, of up to half a bin in each row",
                    "Counts by bin have no such error.",
                )
            if cover.guessed:
                yield Notice(
                    f"the publication does not tell apart values of {', '.join(cover.guessed)} that the "
                    "policy does not declare, and the margins leave out the error from rows that have one",
                    "The owner's `gateway check` tells whether there are any.",
                )

    def is_as_precise(self) -> bool:
        """As the noise that the statement would pay for, in each group but that of NULL."""
        for batch, found in self.totals.items():
            named = np.ones(1, bool)
            for values in batch.shown:
                named = np.outer(named, [None not in row for row in values]).ravel()
            for query, noisy in found.items():
                noise = self._plan.allocation(batch, query).noise
                asked = noise.deviation(query.declared_sensitivity(noise.norm) or 0)
                if noisy.variance[named].max(initial=0) > asked**2:
                    return False
        return True


def _behind(publication: Publication) -> NotCovered:
    return NotCovered(
        f'the publication of "{publication.table}" ends on {publication.through}, and this asks for more',
        hint="End the range of days there in WHERE. The owner can run `gateway publish` again.",
    )


def plan_with(
    publications: Mapping[str, Publication], tree: Relation, context: PlanContext, cache: Cache[Any]
) -> Plan:
    """The plan. Unless a mechanism is chosen, it is from publications if that loses nothing."""
    settings = context.settings
    if settings.mechanism is None and publications:
        # Its noise is compared with that of the statement's whole price, spent at once on one budget.
        trying = replace(context, settings=replace(settings, mechanism=PUBLISHED, standing=False), renew=None)
        try:
            reading = Reading(publications, found := plan(tree, trying), trying, cache)
        except Refused:
            pass  # the usual plan has its own reasons
        else:
            if not any(reading.caveats()) and reading.is_as_precise():
                return found
    return plan(tree, context)


class FromPublications(Route):
    def __init__(self, statement: PlannedStatement) -> None:
        super().__init__(statement)
        with obeying(statement.public.control):
            self._reading, self._notices = statement.once("published", self._read)

    def _read(self) -> tuple[Reading, tuple[Notice, ...]]:
        context = self.statement.context
        reading = Reading(self.statement.publications, self.statement.plan, context, self.statement.models)
        caveats = Caveats(self.settings.strict)
        for cover in reading.covers.values():
            publication, table = cover.publication, context.schema[cover.publication.table]
            caveats.tell(Notice(f"answered from the publication of {table.name}, {_made(publication)}"))
            if (
                cover.is_filtered
                and table.max_rows == publication.max_rows == 1
                and not table.one_row_per_unit
            ):
                caveats.tell(one_row_notice(table.name))
        for notice in reading.caveats():
            caveats.add(notice.message, notice.hint or "", shown=False)
            caveats.tell(notice)
        return reading, caveats.notices

    def due(self) -> list[QueryBatch]:
        return []

    def run(self) -> list[EstimatedTable]:
        self.statement.check_room()
        with obeying(self.statement.public.control):
            return self.statement.once(("estimates", self.identity()), super().run)

    def identity(self) -> Hashable:
        return tuple(cover.publication.id for cover in self._reading.covers.values())

    def measure(self, table: Table, earlier: Sequence[EstimatedTable]) -> dict[QueryBatch, BatchAnswers]:
        totals = self._reading.totals
        return {one: BatchAnswers(one.shown, {**totals.get(one, {})}, {}, {}, None) for one in table.batches}

    def estimate(self, table: Table, answers: Mapping[QueryBatch, BatchAnswers]) -> EstimatedTable:
        found = super().estimate(table, answers)
        sets = (PublishedSet(*(getattr(one, part.name) for part in fields(one))) for one in found.sets)
        return replace(found, sets=[*sets])

    def provenance(self) -> Provenance:
        return Provenance(self._notices, True, True, True, None, published=True)

    def quote(self) -> Quote:
        confidence, margins = self.settings.confidence, tuple(self._margins())
        notes = tuple(notice.message for notice in (*self.statement.plan.notices, *self._notices))
        read = (
            f"Read {query.weight.label} from the published counts of "
            f"{cover.publication.table}({', '.join(noisy.form.names)})"
            for batch, cover in self._reading.covers.items()
            for query, noisy in self._reading.totals[batch].items()
        )
        lines = (
            *dict.fromkeys(read),
            *(f"Expected {percent(confidence)} margin of {name}: {margin}" for name, margin in margins),
            *(f"Note: {note}" for note in notes),
            "Price: free, since it is answered from a publication",
        )
        return Quote(lines, confidence, notes, margins, stored=True)

    def _margins(self) -> Iterator[tuple[str, str]]:
        """They are the answer's own, since that is free."""
        for table, found in zip(self.statement.plan.tables, self.run(), strict=True):
            first = found.sets[0]
            for name, fold in zip(table.labels, first.folds, strict=True):
                shown = (
                    m for m, shows in zip(fold.margins, first.shown, strict=True) if shows and m is not None
                )
                if fold.estimator.queries and (widths := list(shown)):
                    ends = (figure(end) if math.isfinite(end) else "∞" for end in (min(widths), max(widths)))
                    yield name, " to ".join(f"±{end}" for end in dict.fromkeys(ends))


def _made(publication: Publication) -> str:
    return f"made on {publication.read_at:%Y-%m-%d}" + (
        f" of the days through {publication.through}" if publication.through else ""
    )
