"""Deciding which final cells a statement lacks, and how to pay for them. No noisy number affects that."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from fractions import Fraction
from functools import cached_property, partial
from itertools import groupby
from typing import Any, cast

from accountant import Budget
from accountant.scopes import period_of
from accountant.storing import Shelf
from gateway.barrier import MAX_CELLS, Account, GaussianNoise, Noise, Span
from gateway.plan.days import days_in, hull, length
from gateway.plan.model import Plan, PlanContext, QueryBatch, Step
from gateway.plan.pricing import DAILY, noise_kind, priced, shares
from gateway.plan.series import Queries, Series
from gateway.plan.stored_cells import Cell, StoredCells, cells_key, releases
from gateway.policy.calendar import DAY
from gateway.queries.objects import Allocation, Query
from gateway.queries.statistical import StatisticalQuery
from gateway.util.digest import digest

_SHORT = 92  # days. A standing range that is no longer is kept by the day, since its start moves too
_HISTORY = 28  # days. So many earlier ones are bought together, and fewer under their months' charges
_RECENT = 7  # days
_AS_PRECISE = 0.98


@dataclass(frozen=True)
class Month:
    """The charge under which a standing measure's days are released."""

    span: Span
    account: Account
    votes: QueryBatch  # on the limits, by the people of the month before. It may have no steps
    budget: Budget  # that set its noise


@dataclass(frozen=True, eq=False)
class Order:
    """Some spans of one measure, to be released together."""

    series: Series
    queries: Queries
    spans: Sequence[Span]
    batch: QueryBatch
    allocations: Mapping[Step, Allocation]  # of the batch's steps, or else of the month's votes
    prices: Mapping[StatisticalQuery, dict[str, Any]]  # what decides whom its cells serve
    part: Fraction  # of the statement's price
    earlier: Mapping[StatisticalQuery, dict[str, Any]]  # releases whose limits serve if none is found
    month: Month | None = None

    @cached_property
    def keys(self) -> dict[StatisticalQuery, str]:
        """Under which each query's cells are stored."""
        paid = self.month.account.key if self.month else [step.subject for step in self.allocations]
        return {
            q: cells_key(self.series.names[q], self.spans, repr((paid, self.prices[q]))) for q in self.queries
        }


class Inventory:
    """The stored cells that can serve a plan."""

    def __init__(self, plan: Plan, context: PlanContext, shelf: Shelf, own: Sequence[Order] = ()) -> None:
        """The cells of the statement's `own` orders serve, whatever their noise came to."""
        self._plan, self._context, self._settings = plan, context, context.settings
        self._own = {key for order in own for key in order.keys.values()}
        self._measures: defaultdict[Hashable, list[Series]] = defaultdict(list)
        for series in filter(None, (batch.series for batch in plan.batches)):
            self._measures[(*series.base.steps.values(), *series.names.values())].append(series)
        self.releases: dict[str, bytes] = {}
        self._stored: dict[tuple[Series, Query], StoredCells] = {}
        self._unseen: set[Series] = set()
        for together in self._measures.values():
            first, spans = together[0], [span for series in together for span in series.spans]
            for at, query in enumerate(first.queries):
                found = releases(shelf, first.names[query], hull(spans), first.seal.through) if spans else {}
                stored = StoredCells(found, partial(self._serves, first, query), first.restated)
                self._stored |= {(series, series.queries[at]): stored for series in together}
                self._unseen |= {first} if (first.seal.through - stored.seen_on).days > _RECENT else set()
                self.releases |= found

    def cells(self, series: Series, query: StatisticalQuery, span: Span) -> list[Cell] | None:
        return self._stored[series, query].sum_for(span, adds_up=self._adds_up(series, query))

    def noise(self, series: Series, query: StatisticalQuery) -> Noise:
        """What the query would get for a single span, at the statement's whole price."""
        return self._plan.allocation(series.base, query).noise

    def _adds_up(self, series: Series, query: StatisticalQuery) -> bool:
        """A sum of cells has more noise than was paid for, which a stated price or margin does not allow."""
        settings = self._settings
        is_stated = settings.margin is not None or not (settings.epsilon is None or settings.standing)
        return not (is_stated or series.line.cohort) and all(one.adds_up for one in series.family(query))

    def _price(
        self, series: Series, query: StatisticalQuery, part: Fraction, scale: float = 1
    ) -> dict[str, Any]:
        """`scale` is the strength that the cells get, over what the budget now gives."""
        settings, asked = self._settings, self.noise(series, query).strength * scale
        is_usual = settings.epsilon is None and settings.margin is None
        return {"usual": is_usual, "asked": asked, "paid": asked * math.sqrt(part)}

    def _serves(self, series: Series, query: StatisticalQuery, key: str, release: dict[str, Any]) -> bool:
        settings, allocation = self._settings, self._plan.allocation(series.base, query)
        noise = allocation.noise
        if key in self._own:
            return True
        if settings.margin is not None:
            return bool(
                release["deviation"] * _AS_PRECISE <= noise.deviation(query.sensitivity(noise.norm) or 0)
            )
        if settings.epsilon is None and release["usual"]:
            return True
        enough = noise.strength * math.sqrt(allocation.enough) * _AS_PRECISE
        return bool(release["asked" if settings.standing else "paid"] >= enough)

    def orders(self, is_open: Callable[[Account, bool], bool]) -> Iterator[Order]:
        """`is_open` says whether a charge can release days. It is told whether a new one would do."""
        parts = shares(self._plan.tables)
        for together in self._measures.values():
            first = together[0]
            lacking = [
                (series, query, span)
                for series in together
                for query in first.queries
                for span in series.spans
                if self.cells(first, query, span) is None
            ]
            families = {one for _, query, _ in lacking for one in first.family(query)}
            queries = [query for query in first.queries if query in families]
            adds_up = all(self._adds_up(first, query) for query in queries)
            pieces: dict[Span, Fraction] = {}
            for series, query, span in lacking:
                pieces |= self._pieces(series, self._stored[first, query], span, adds_up)
            if (len(pieces) + 1) * math.prod(map(len, first.base.shown)) > MAX_CELLS:
                pieces = {span: _daily_part(series, span) for series, _, span in lacking}
            share = sum(parts[step] for step in first.base.steps.values()) * Fraction(
                len(queries), len(first.queries)
            )
            if first.line.cohort:
                yield from self._of_cohorts(first, queries, sorted(pieces), share)
            else:
                by_day = adds_up or all(length(span) == 1 for series in together for span in series.spans)
                yield from self._of_spans(
                    first, queries, dict(sorted(pieces.items())), share, by_day, is_open
                )

    def _pieces(self, series: Series, stored: StoredCells, span: Span, adds_up: bool) -> dict[Span, Fraction]:
        """What to measure for a span, each with the part of a price that a standing statement pays for it."""
        renew, standing = self._context.renew, self._is_standing(series)
        gaps = list(stored.gaps(span)) if adds_up and (standing or renew) else [span]
        moves = not series.line.keys or series.is_rolling
        by_day = adds_up and standing and (moves or gaps != [span] or span in series.line.growing)
        if not by_day:
            pieces = [piece for gap in gaps for piece in _cut(gap, [renew])] if renew and adds_up else gaps
            return {piece: _daily_part(series, piece) for piece in pieces}
        pieces = [piece for gap in gaps for piece in _cut(gap, ["month", renew or "month"])]
        is_long = length(span) > _SHORT
        whole = [p for p in pieces if is_long and _period(p.last, "month").last <= series.seal.through]
        whole = [p for p in whole if p.first == series.first_day or p.first.day == 1]
        days = [day for piece in pieces if piece not in whole for day in _days(piece)]
        return {piece: DAILY * length(piece) for piece in (*whole, *days)}

    def _is_standing(self, series: Series) -> bool:
        """One that names a time must have been seen lately, or each day could cost a whole price."""
        return self._settings.is_standing and not (series.may_move and series in self._unseen)

    def _of_cohorts(
        self, series: Series, queries: list[StatisticalQuery], cells: list[Span], share: Fraction
    ) -> Iterator[Order]:
        """Under a standing statement, half of each day's part is saved for the cells that stop growing."""
        orders = [(cells, Fraction(1))]
        if self._settings.is_standing:
            since = self._stored[series, queries[0]].closed_on if queries else date.min
            saved = DAILY / 2 * max((series.seal.through - since).days, 1)
            growing = [cell for cell in cells if cell in series.line.growing]
            closed = [cell for cell in cells if cell not in series.line.growing]
            orders = [
                (growing, DAILY / 2),
                (closed, min(saved, Fraction(1)) if self._is_standing(series) else DAILY / 2),
            ]
        return (self._order(series, queries, spans, share, part) for spans, part in orders if spans)

    def _of_spans(
        self,
        series: Series,
        queries: list[StatisticalQuery],
        pieces: dict[Span, Fraction],
        share: Fraction,
        by_day: bool,
        is_open: Callable[[Account, bool], bool],
    ) -> Iterator[Order]:
        unit, is_gaussian = (
            "week" if self._context.renew == "week" else "month",
            noise_kind(self._context) is GaussianNoise,
        )
        has_balances = by_day and self._is_standing(series) and series.unit_kind is not None and is_gaussian
        days = [span for span in pieces if has_balances and length(span) == 1 and not series.restated(span)]
        latest = _period(series.seal.through, unit)
        is_history = sum(day.last < latest.first for day in days) >= _HISTORY
        for span, its in groupby(days, lambda day: _period(day.last, unit)):
            if is_history and span.last < latest.first - DAY:
                continue
            under = partial(self._under_balances, series, queries, list(its), span, share, unit)
            # A month that was opened before a grant goes on at its old noise, so that it is paid for once.
            now, opened = self._context.budget, self._stored[series, queries[0]].budgets_in(span)
            for budget in (*(it for it in opened if it != now), now):
                order, may_be_new = under(budget), budget == now and (span == latest or not is_history)
                if order and order.month and is_open(order.month.account, may_be_new):
                    pieces = {piece: part for piece, part in pieces.items() if piece not in order.spans}
                    yield order
                    break

        def periods(span: Span) -> tuple[str, ...]:
            return series.days(span, series.seal.through).scope.periods

        # Each period has a budget of its own, so a clip of its own costs it no more, and halves the noise.
        is_apart = (
            not series.line.lags and not series.line.beside and all(len(periods(it)) == 1 for it in pieces)
        )
        for _, its in groupby(pieces, periods if is_apart else lambda _: ()):
            spans = list(its)
            part = Fraction(1)
            if self._settings.is_standing and not (
                has_balances and (is_history or any(map(series.restated, spans)))
            ):
                part = (
                    min(sum(map(pieces.__getitem__, spans), Fraction(0)), part)
                    if self._is_standing(series)
                    else DAILY
                )
            yield self._order(series, queries, spans, share, part)

    def _order(
        self,
        series: Series,
        queries: list[StatisticalQuery],
        spans: list[Span],
        share: Fraction,
        part: Fraction,
    ) -> Order:
        earlier = self._earlier(series, queries) if max(map(length, spans)) == 1 else {}
        widened = series.over(queries, spans, {query: it["limit"] for query, it in earlier.items()})
        batch, prices = series.batch(widened, spans), {it: self._price(series, it, part) for it in queries}
        allocations = priced([batch], self._context, share * part)
        return Order(series, widened, spans, batch, allocations, prices, part, earlier)

    def _earlier(
        self, series: Series, queries: list[StatisticalQuery]
    ) -> dict[StatisticalQuery, dict[str, Any]]:
        return {query: release for query in queries if (release := self._stored[series, query].limited)}

    def _under_balances(
        self,
        series: Series,
        queries: list[StatisticalQuery],
        days: list[Span],
        span: Span,
        share: Fraction,
        unit: str,
        budget: Budget,
    ) -> Order | None:
        """The same charge on every day of the month, so nothing in it may depend on the day."""
        before = _period(span.first - DAY, unit)
        can_vote = before.first >= series.first_day
        earlier = self._earlier(series, queries)
        limits = {query: it["limit"] for query, it in earlier.items()}
        widened = series.over(queries, _days(span), limits, find=can_vote)
        too_many = (length(before) + 1) * math.prod(map(len, series.base.shown)) > MAX_CELLS
        if too_many or (not can_vote and any(query.find_limit for query in widened.values())):
            return None
        batch = series.batch(widened, days)
        trial = series.batch(widened, _days(before), for_limits=True) if can_vote else batch
        read = series.days(span, span.last)
        context, whole = replace(self._context, budget=budget), replace(trial, days=read)
        for_votes, for_days = (priced([it], context, share) for it in (trial, whole))
        noises = tuple(cast(GaussianNoise, for_days[trial.steps[query]].noise) for query in widened.values())
        name = digest(repr(([series.names[query] for query in queries], series.unit_kind, span)))
        steps = {query: step for query, step in trial.steps.items() if query not in trial.values}
        month = Month(
            span,
            Account(name, noises, read, max(span.last, series.seal.through) + 31 * DAY),
            replace(trial, values=(), steps=steps),
            budget,
        )
        votes = {step: replace(for_votes[step], once=True) for step in steps.values()}
        today = for_days if budget == self._context.budget else priced([whole], self._context, share)
        prices = {
            query: self._price(
                series, query, Fraction(1), noise.strength / today[trial.steps[it]].noise.strength
            )
            for (query, it), noise in zip(widened.items(), noises, strict=True)
        }
        return Order(series, widened, days, batch, votes, prices, Fraction(1), earlier, month)


def _daily_part(series: Series, span: Span) -> Fraction:
    """A week or a month is measured once it is whole, and each day while a range cuts it. Each takes half."""
    longest = max(map(length, series.spans))
    if not series.line.keys or series.is_rolling or longest == 1:
        return DAILY
    first = min(series.spans)
    edges = series.line.growing | ({first} if length(first) < min(longest, 28) else set())
    return DAILY / 2 / len(edges) if span in edges else DAILY / 2 * length(span)


def _days(span: Span) -> list[Span]:
    return [Span(day, day) for day in days_in(span)]


def _cut(span: Span, units: Sequence[str]) -> list[Span]:
    """The span, cut wherever one of these periods ends."""
    runs = groupby(_days(span), lambda day: [period_of(day.last, unit) for unit in units])
    return [hull(days) for _, days in runs]


def _period(day: date, unit: str) -> Span:
    """The week or the month that it lies in."""
    around = _cut(Span(day - 31 * DAY, day + 31 * DAY), [unit])
    return next(span for span in around if span.last >= day)
