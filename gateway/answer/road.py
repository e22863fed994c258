"""The road that every planned statement takes: check, charge, measure, estimate, finish."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, repeat

import numpy as np

from accountant import Standing
from accountant.errors import PriceExceeded
from adapters.base import obeying
from gateway.answer import notices
from gateway.answer.clarity import columns_without_margin, mostly_noise, without_unclear
from gateway.answer.delays import price_delay, with_wait
from gateway.answer.final_cells import FinalCells
from gateway.answer.independent import IndependentNoise
from gateway.answer.picks import for_rows_picked
from gateway.answer.published.route import FromPublications
from gateway.answer.route import Overtaken, PlannedStatement, Provenance, Route, filled
from gateway.answer.tables import EstimatedTable
from gateway.errors import GatewayError, Refused
from gateway.result import Notice, Quote, Result, ResultColumn

_MOST_TRIES = 8


@dataclass(frozen=True, slots=True)
class Outcome:
    """What came of a statement. Its result lacks the notices that depend on the budget at the time."""

    result: Result
    margins: str | None  # in words; None if it needed no noise
    provenance: Provenance
    share: Fraction  # of the budget, that it was charged
    full_price: Fraction

    @property
    def saved(self) -> Fraction:
        """The share of the budget that stored answers spared it."""
        return max(self.full_price - self.share, Fraction(0)) if self.provenance.reused else Fraction(0)

    def again(self) -> Outcome:
        """The outcome of asking it once more, if it is repeatable."""
        provenance = replace(self.provenance, replayed=True, reused=True)
        return replace(self, provenance=provenance, share=Fraction(0))

    def told(self, standing: Standing) -> Result:
        if self.margins is None:
            return self.result
        replayed, read_at = self.provenance.replayed, self.provenance.read_at
        spent = notices.spending(self.margins, self.share, standing, replayed=replayed)
        if self.provenance.published:
            spent = iter([Notice(f"{self.margins}Published, free.")])
        age = [notices.age_notice(read_at)] if read_at else []
        return replace(self.result, notices=(*age, *self.result.notices, *spent), replayed=replayed)


def answer(statement: PlannedStatement, columns: tuple[ResultColumn, ...]) -> Outcome:
    for _ in range(_MOST_TRIES):
        with suppress(Overtaken):
            return _answer(statement, columns)
    raise GatewayError(
        "other processes kept answering parts of this statement from another load of the data",
        hint="Send it again.",
        sqlstate="40001",
    )


def _answer(statement: PlannedStatement, columns: tuple[ResultColumn, ...]) -> Outcome:
    route = _route(statement)
    _check_price(statement, route)
    tables, provenance = route.run(), route.provenance()
    with obeying(statement.public.control):
        result, text = statement.once(
            ("result", route.identity(), provenance.notices),
            lambda: _finished(statement, tables, columns, provenance.notices),
        )
    return Outcome(result, text, provenance, _paid(statement), statement.full_price)


def _paid(statement: PlannedStatement) -> Fraction:
    return sum((receipt.share for receipt in statement.gate.receipts), Fraction(0))


def _check_price(statement: PlannedStatement, route: Route) -> None:
    """Each charge holds to `max_share`. A statement that makes several is refused before the first."""
    makes_several = statement.gate.runs or statement.context.settings.is_interactive
    if makes_several and statement.request.max_share is not None:
        share = _paid(statement) + route.quote().share
        if not statement.request.allows(share):
            raise PriceExceeded(share)


def _finished(
    statement: PlannedStatement,
    tables: list[EstimatedTable],
    columns: tuple[ResultColumn, ...],
    about_draws: tuple[Notice, ...],
) -> tuple[Result, str | None]:
    """The result, and its margins in words."""
    plan, settings = statement.plan, statement.context.settings
    with np.errstate(all="ignore"):  # NaN stands for NULL, and an infinity for no bound
        told = [*plan.notices, *about_draws]
        for inner in plan.inner:
            told += notices.values_used(inner, statement.public.rows(filled(inner.tree, tables)))
        tables, dropped = for_rows_picked(statement, tables)
        rows, margins = plan.result.split(statement.public.result(filled(plan.result.tree, tables)))
        told += chain(*map(notices.choices_made, repeat(plan), plan.tables, tables), dropped)
        text = notices.margins_text(plan, tables, margins, settings) if plan.allocations else None
        told += notices.without_margin(plan)
        told += () if margins is None else mostly_noise(plan, tables, rows, margins, settings)
    if margins is not None and (most := settings.max_relative_margin) is not None:
        rows, margins, hidden = without_unclear(rows, margins, float(most))
        told += notices.hidden_values(hidden, most)
    lacking = tuple(columns_without_margin(plan, rows, margins))
    result = Result(
        columns, rows, tuple(dict.fromkeys(told)), margins, float(settings.confidence), without_margin=lacking
    )
    return result, text


def explain(statement: PlannedStatement) -> Quote:
    """The statement's quote. It is free, and refuses whatever `answer` would refuse before its charge."""
    route = _route(statement)
    statement.check(route.due())
    return with_wait(route.quote(), statement, route.due())


def _route(statement: PlannedStatement) -> Route:
    route = _chosen(statement)
    price_delay(statement, route.spending)
    return route


def _chosen(statement: PlannedStatement) -> Route:
    if statement.plan.is_published and statement.plan.allocations:
        return FromPublications(statement)
    if any(batch.series for batch in statement.plan.batches):
        return FinalCells(statement)
    if statement.context.settings.is_interactive and statement.plan.allocations:
        for table, _ in (span for batch in statement.plan.batches for span in batch.days.spans):
            raise Refused(
                f'"{table}" grows, and the {statement.context.settings.mechanism} mechanism needs fixed rows',
                hint="Use RESET gateway.mechanism. For a dashboard, use SET gateway.standing = on.",
            )
        from gateway.answer.interactive import route_for  # only those who use it pay for importing it

        return route_for(statement)
    return IndependentNoise(statement)
