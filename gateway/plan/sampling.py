"""What `gateway.sampling` adds to a plan: a query for each grouping, and further terms in each error."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from adapters.tree import Column, Fold
from gateway.errors import Refused
from gateway.estimates.estimators import Estimator
from gateway.estimates.population import Population
from gateway.estimates.sampled import is_of_totals
from gateway.mechanisms.sampling import SamplingQuery
from gateway.plan.caveats import Caveats
from gateway.plan.errors import Source
from gateway.plan.model import QueryBatch
from gateway.queries.objects import ValueQuery
from gateway.queries.statistical import StatisticalQuery
from gateway.result import Notice
from gateway.settings import Settings


def wants_sampling(settings: Settings) -> bool:
    """Population margins include it already."""
    if settings.sampling and (settings.is_interactive or settings.is_published):
        raise Refused(
            f"the {settings.mechanism} mechanism cannot give sampling error",
            hint="Use RESET gateway.mechanism, or SET gateway.sampling = off.",
        )
    return settings.sampling and not settings.population


def sampling_queries(estimators: Iterable[Estimator], *, apart: bool) -> list[ValueQuery]:
    """`apart` says that nobody is in two cells."""
    queries = (query for one in estimators if is_of_totals(one) for query in one.queries)
    totals = tuple(dict.fromkeys(query for query in queries if isinstance(query, StatisticalQuery)))
    return [SamplingQuery(totals, apart)] if totals else []


def tell_of_sampling(
    caveats: Caveats, folds: Sequence[Fold], estimators: Sequence[Estimator], *, apart: bool
) -> None:
    for fold, one in zip(folds, estimators, strict=True):
        if one.queries and not (is_of_totals(one) or one.includes_sampling or isinstance(one, Population)):
            hint = "Counts, sums, means, spreads, weighted_avg and the linear and logistic fits include it."
            caveats.add(f"the margin of {caveats.name(fold)} leaves out sampling error", hint, fold.position)
    if not apart and any(one.queries for one in estimators):
        caveats.tell(
            Notice(
                "a person may be in several groups, but the margin of a difference between groups "
                "assumes that they hold different people",
                "For a paired comparison, write both sides in one row with FILTER.",
            )
        )


def sampling_terms(
    batch: QueryBatch, estimator: Estimator, cell: Column, grid: object, detail: Callable[[int], Column]
) -> dict[Source, Column]:
    """The independent parts of the sampling error. Those of other groupings may go along with them."""
    query = next((query for query in batch.values if isinstance(query, SamplingQuery)), None)
    if query is None or not is_of_totals(estimator):
        return {}
    where = batch.steps[query].subject, grid
    return {Source(("sampling", at), where, cell, query.apart): detail(at) for at in range(len(query.of))}
