"""Under private timing: how long a statement would wait, and its refusal if that is too long."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from typing import TYPE_CHECKING, Literal

from accountant import Budget, Pure
from accountant.budget import MOST_EPSILON, epsilon_of
from adapters.tree import Column, Join, Relation, Subquery
from adapters.walk import walk
from gateway.barrier import DEFAULT_ROWS, Bound, Cells, Days, LaplaceNoise, Runs, part_kept
from gateway.errors import TooLarge
from gateway.mechanisms.best_totals import BestTotalQuery
from gateway.mechanisms.choices import ChoiceQuery
from gateway.mechanisms.contribution_bounds import BoundQuery, SpreadQuery
from gateway.mechanisms.descent import DescentQuery
from gateway.mechanisms.distinct import DistinctQuery
from gateway.mechanisms.quantiles import RankQuery
from gateway.mechanisms.sampling import SamplingQuery
from gateway.mechanisms.weighted import WeightedQuery
from gateway.plan.model import Plan, PlanContext, QueryBatch
from gateway.plan.pricing import noise_kind
from gateway.result import Notice, Quote
from gateway.util.figures import figure, megabytes

if TYPE_CHECKING:
    from gateway.answer.route import PlannedStatement

Spending = list[tuple[Fraction, Days]]  # amounts in the rule's currency, and the days that each reads

_SQL_NAMES = {
    **dict.fromkeys(("regex", "regex_extract", "regex_replace"), "the regular expression"),
    **dict.fromkeys(("like", "ilike", "similar"), "the pattern"),
    "format_number": "to_char",
    "parse_time": "to_date or to_timestamp",
    "in": "IN",
    "cast": "the cast",
}
_TO_SPARE = 1.05
_LEAST_EPSILON = 1e-9  # to name, where δ alone would cover the price
_MOST_FILLED = 0.75  # of the memory that is left, so that there is room for the rows


def spending_of(plan: Plan, budget: Budget) -> Spending:
    homes = {step: batch for batch in plan.batches for step in batch.steps.values()}
    parts = ((plan.allocations[step], batch.days) for step, batch in homes.items())
    return [(budget.total(part.costs), days) for part, days in parts if not part.once]


def price_delay(statement: PlannedStatement, spending: Callable[[], Spending]) -> None:
    """Each balance pays for the whole delay, so it is priced by the one that pays least for the answers."""
    if runs := statement.gate.runs:
        amounts = defaultdict[str | None, Fraction](Fraction)
        for amount, days in spending():
            for period in (*days.scope.periods, *[None] * days.scope.lasting):
                amounts[period] += amount
        runs.expect(min(amounts.values(), default=Fraction(0)), statement.request)


def _foreseen(statement: PlannedStatement, runs: Runs, batches: Iterable[QueryBatch]) -> Bound:
    """What one person can add to the batches' scans. Any refusal tells of the one to which they add most."""
    batches = {frozenset(batch.steps.values()): batch for batch in batches}.values()  # copies are read once
    scans = (scan for batch in batches for scan in _scans(runs, batch, statement.blanked(batch.rows)))
    repeated = [it._replace(work=replace(it.work, seconds=times * it.work.seconds)) for times, it in scans]
    return reduce(Bound.then, sorted(repeated, key=lambda it: -it.work.seconds), Bound())


def _scans(runs: Runs, batch: QueryBatch, rows: Relation) -> Iterator[tuple[int, Bound]]:
    keys = tuple(batch.columns[key] for key in batch.keys)
    places = keys if batch.axes is None else Cells(batch.axes)
    clips = 1 + sum(isinstance(query, SpreadQuery) for query in batch.bounds)

    def scan(values: Iterable[Column], form: Literal["totals", "limits", "weights"] = "totals") -> Bound:
        return runs.foreseen(rows, batch.days, places, list(dict.fromkeys(values)), form, clips)

    if batch.selection:
        yield 1, scan(())
    sums = [batch.columns[query.of.value] for query in batch.bounds if isinstance(query, BoundQuery)]
    for query in batch.values:
        values = [batch.columns[value] for value in query.inputs]
        if isinstance(query, DescentQuery):
            yield query.draws, scan(values[:1])
        elif isinstance(query, RankQuery | DistinctQuery):
            yield query.scans if isinstance(query, RankQuery) else 1, scan(values, "weights")
        elif isinstance(query, ChoiceQuery | BestTotalQuery):
            yield 1, scan(values[-1:], "weights")  # a row for each candidate
        elif isinstance(query, SamplingQuery | WeightedQuery):
            yield query.draws, scan(values)
        elif query in batch.steps:
            sums.append(batch.columns[query.weight.value])
    if sums:
        yield 1, scan(sums, "limits" if batch.bounds else "totals")


def check_wait(statement: PlannedStatement, batches: Iterable[QueryBatch]) -> None:
    """Refuse to read the batches if the delay could exceed the time limit, or the ballast fill the memory."""
    if not (runs := statement.gate.runs) or not (scan := _foreseen(statement, runs, batches)).work.seconds:
        return
    if scan.fixed > _MOST_FILLED * runs.memory:
        raise TooLarge(
            f"the steps of this scan set aside {megabytes(scan.fixed)}, "
            f"too much of the {megabytes(runs.memory)} that the engine has",
            hint="Use fewer steps or shorter texts, or have the owner raise server.memory_limit.",
        )
    (wait, ballast), delay, limit = runs.scales(scan), runs.delay, statement.ticket.seconds
    too_long = wait * delay.longest / limit
    too_large = ballast * delay.longest / (_MOST_FILLED * (runs.memory - scan.fixed))
    if max(too_long, too_large) <= 1:
        return
    if too_long > 1:
        adds, setting = f"{figure(1000 * scan.work.seconds)} ms", "statement_seconds"
        problem = (
            f"at this price, the delay that hides the time of this scan could reach "
            f"{figure(wait * delay.longest)} s, and the time limit is {figure(limit)} s"
        )
    else:
        needed = scan.fixed + too_large * (runs.memory - scan.fixed)
        # The rows need room too, and a larger engine has more threads.
        adds, setting = megabytes(scan.work.peak), f"memory_limit to {megabytes(2 * needed)}"
        problem = (
            f"at this price, hiding how much memory this scan takes needs at least {megabytes(needed)}, "
            f"and the engine has {megabytes(runs.memory)}"
        )
    why, forms = f"one person can add {adds} to it", "Use fewer aggregates or simpler expressions"
    if scan.multiplier:
        why = f"{scan.multiplier} can give one person {scan.rows:,.0f} rows"
        forms = "Join on a key, use a shorter series, or aggregate each person's rows before the join"
    elif scan.operation and too_long > 1:
        name = _SQL_NAMES.get(scan.operation, scan.operation)
        why += f", above all through {name}"
        forms = f"Aggregate in a subquery first, and apply {name} to its groups"
    forms += f". The owner can state a lower max_rows, or raise server.{setting}"
    price = _price_that_works(runs, statement.context, max(too_long, too_large), 2 * too_large)
    raise TooLarge(f"{problem}: {why}", hint=f"{forms}. {price}", position=scan.position)


def _price_that_works(runs: Runs, context: PlanContext, excess: float, roomy: float) -> str:
    """It shrinks the draws by `excess`, or by `roomy` if it can, which leaves more memory for the rows.

    A draw shrinks as its noise grows stronger, and only faster than that as its δ grows.
    """
    budget, settings, is_pure = context.budget, context.settings, noise_kind(context) is LaplaceNoise

    def price(epsilon: Fraction) -> Fraction:
        return budget.price(Pure(epsilon) if is_pure else budget.gaussian_at(epsilon))

    if settings.margin:
        now = runs.amount / part_kept(budget)
    else:  # not `runs.amount`, which for a standing statement is one day's
        now = price(settings.epsilon) if settings.epsilon else budget.capacity / budget.queries
    power = 1 if budget.rule == "basic" else 2
    least, better = (now * Fraction(_TO_SPARE * it) ** power for it in (excess, roomy))
    amount = min(max(least, better) if 2 * better <= budget.capacity else least, budget.capacity)
    if is_pure:
        needed = float(budget.pure_for(amount).epsilon)
    else:
        needed = epsilon_of(
            "gaussian", float(budget.gaussian_for(amount).mu_squared), float(budget.delta_noise)
        )
    epsilon = f"{min(_rounded_up(max(needed, _LEAST_EPSILON)), MOST_EPSILON):g}"
    if max(least, cost := price(Fraction(epsilon))) > budget.capacity:
        return "No price within this budget would do."
    return (
        "Or, at the risk of losing the charge if the table is too large to scan in time, "
        f"pay up to {math.ceil(100 * cost / budget.capacity)}% of the budget, with /*+ epsilon({epsilon}) */."
    )


def _rounded_up(epsilon: float) -> float:
    """
    >>> _rounded_up(0.01234), _rounded_up(31.2)
    (0.013, 32.0)
    """
    step = 10.0 ** (math.floor(math.log10(epsilon)) - 1)
    return float(f"{math.ceil(epsilon / step) * step:.2g}")


def with_wait(quote: Quote, statement: PlannedStatement, batches: Sequence[QueryBatch]) -> Quote:
    """The price stays the last line."""
    if not (batches and (runs := statement.gate.runs)):
        return quote
    seconds = runs.scales(_foreseen(statement, runs, batches))[0] * runs.delay.usual
    line = f"Expected delay: about {figure(seconds)} s, to hide how long the scan takes"
    return replace(quote, lines=(*quote.lines[:-1], line, quote.lines[-1]), delay=seconds)


def with_cuts_told(statement: PlannedStatement, runs: Runs) -> PlannedStatement:
    """A stated `max_rows` is known to cut. The default for a table without one is not, so it is told."""
    plan, schema = statement.plan, statement.context.schema

    def is_unstated(name: str) -> bool:
        return not (schema[name].public or schema[name].one_row_per_unit or schema[name].max_rows)

    batches = [batch for batch in plan.batches if batch.steps and any(map(is_unstated, batch.tables))]
    batches = [it for it in batches if any(isinstance(node, Join | Subquery) for node in walk(it.rows))]
    cut = {
        name
        for batch in batches
        for name in runs.cut_tables(statement.blanked(batch.rows), batch.days)
        if is_unstated(name)
    }
    if not cut:
        return statement
    names = " or ".join(f'"{name}"' for name in sorted(cut))
    notice = Notice(
        f"this joins a person's rows to their own, so it may leave out some of those of a person "
        f"with more than {DEFAULT_ROWS} rows in {names}",
        "If people have more, the owner can state max_rows for the table.",
    )
    return replace(statement, plan=replace(plan, notices=(*plan.notices, notice)))
