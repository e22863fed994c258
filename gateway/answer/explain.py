"""EXPLAIN: a plan's query objects, sensitivities, mechanisms, prices and expected margins."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from accountant import Budget
from gateway.answer.bills import Price
from gateway.answer.route import PlannedStatement
from gateway.estimates.estimators import BY_GROUP_SIZE, Estimator, Forecast
from gateway.plan.model import Plan, QueryBatch
from gateway.plan.reuse import Draw, DrawPlan
from gateway.queries.labels import label
from gateway.queries.objects import ValueQuery
from gateway.result import Quote
from gateway.util.figures import figure, percent

READS_NOTHING = "Price: free, since it reads no private data"
ALL_STORED = "Price: free, since it is answered from stored answers"
_DEPENDS = "known only once the query has found its limit on what one person adds"
_LONGEST = 300


class Foreseen(NamedTuple):
    """What is known of a batch that is put together from final cells."""

    lines: Sequence[str]
    deviations: Mapping[ValueQuery, float]  # the largest in any cell; NaN if a limit has yet to be found


@dataclass(frozen=True, slots=True)
class _CellForecast(Forecast):
    deviations: Mapping[ValueQuery, float]

    def reach(self, query: ValueQuery) -> float:
        return self.deviations[query] * self.allocation(query).noise.tail(self.risk / 2)


def explain(
    statement: PlannedStatement,
    drawn: Plan,
    draw_plan: DrawPlan,
    price: Price,
    final: Mapping[QueryBatch, Foreseen],
    warnings: Sequence[str],
) -> Quote:
    plan, confidence, budget = statement.plan, statement.context.settings.confidence, price.standing.budget
    share, epsilon = price.amount / budget.capacity, budget.epsilon_at(price.amount) if price.amount else 0.0
    margins, notes = (
        tuple(_margins(plan, confidence, final)),
        (*(notice.message for notice in plan.notices), *warnings),
    )
    if not plan.allocations:
        last = READS_NOTHING
    elif not share:
        last = ALL_STORED
    else:
        periods = " to ".join(dict.fromkeys(price.periods[:1] + price.periods[-1:]))
        whose = f"each budget from {periods}" if len(price.periods) > 1 else f"the {periods} budget"
        alone, left = f"ε = {figure(epsilon)} for this query on its own", percent(price.standing.share_left)
        last = f"Price: {percent(share)} of {whose if periods else 'the budget'} ({alone}); "
        last += f"{left} is left now{', and it would be denied' * (not price.fits)}"
    lines = (
        *(
            line
            for batch, it in final.items()
            for line in (*_heading(batch), *(f"  {one}" for one in it.lines))
        ),
        *_batches(drawn, draw_plan, budget),
        *(f"Expected {percent(confidence)} margin of {name}: {margin}" for name, margin in margins),
        *(f"Note: {note}" for note in notes),
        last,
    )
    return Quote(
        *(lines, confidence, notes, margins, share, epsilon),
        stored=bool(plan.allocations) and not share,
        periods=("",) * price.lasting + price.periods,
        share_left=price.standing.share_left,
    )


def _heading(batch: QueryBatch) -> Iterator[str]:
    text = batch.text
    yield f"Scan {', '.join(sorted(batch.tables))}"
    yield f"  Key of its stored answers: {text if len(text) <= _LONGEST else text[:_LONGEST] + '…'}"
    yield f"  Groups: {_groups(batch)}"
    for table, (first, last) in batch.days.spans:
        yield f"  Reads {table} from {'its beginning' if first == date.min else first} to {last}"
    if batch.days.is_mixed:
        yield "  It is charged to more than one budget, which doubles its noise"


def _batches(plan: Plan, draw_plan: DrawPlan, budget: Budget) -> Iterator[str]:
    for batch in plan.batches:
        if not batch.steps:
            continue
        yield from _heading(batch)
        for query, step in batch.steps.items():
            bought = _bought(draw_plan.draws[step], batch, budget)
            yield f"  {query.title}"
            yield f"    {query.describe(plan.allocations[step])}; {bought}"


def _margins(
    plan: Plan, confidence: Fraction, final: Mapping[QueryBatch, Foreseen]
) -> Iterator[tuple[str, str]]:
    risk = float(1 - confidence)
    for table in plan.tables:
        for part in table.sets[:1]:
            for name, estimator in zip(table.labels, part.estimators, strict=True):
                if part.batch not in final:
                    expected = expected_margin(estimator, part.batch, plan, risk)
                elif any(math.isnan(final[part.batch].deviations[query]) for query in estimator.queries):
                    expected = _DEPENDS
                else:
                    forecast = _CellForecast(
                        partial(plan.allocation, part.batch), risk, final[part.batch].deviations
                    )
                    expected = estimator.expected_margin(forecast) if estimator.queries else None
                if expected:
                    yield name, expected


def _groups(batch: QueryBatch) -> str:
    keys = ", ".join(map(label, batch.keys))
    if batch.axes is None:
        return f"the values of {keys} that enough people have; rarer ones are left out"
    cells, shown = math.prod(axis.size for axis in batch.axes), math.prod(map(len, batch.shown))
    others = f"; {cells:,} are measured, so that the same query with other values in WHERE is free"
    null = ", counting NULL" * any(None in row for values in batch.shown for row in values)
    return (f"{shown:,} possible values of {keys}{null}" if keys else "one") + others * (cells > shown)


def _bought(draws: Sequence[Draw], batch: QueryBatch, budget: Budget) -> str:
    last = draws[-1]
    if last.allocation is None:
        return (
            "already stored, so free"
            if last.layout == batch.layout
            else "added up from stored answers, so free"
        )
    share = percent(budget.total(last.allocation.costs) / budget.capacity)
    return f"costs {share}" + (", to make a stored answer more precise" if len(draws) > 1 else "")


def expected_margin(estimator: Estimator, batch: QueryBatch, plan: Plan, risk: float) -> str | None:
    if not estimator.queries:
        return None
    weights = [query.weight for query in estimator.queries]
    if any(weight.find_limit and weight.sensitivity(2) is None for weight in weights):
        return _DEPENDS
    expected = estimator.expected_margin(Forecast(partial(plan.allocation, batch), risk))
    if expected == BY_GROUP_SIZE:
        return expected
    if expected and any(weight.find_limit for weight in weights):
        return f"{_DEPENDS}; with the policy's limit, {expected}"
    return expected
