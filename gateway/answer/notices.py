"""What an answer says of itself: its margins, its price, and what was chosen privately on the way."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import chain, compress
from operator import itemgetter
from typing import Any

from accountant import Standing
from adapters.types import Kind, Row
from gateway.answer.batch_answers import BatchAnswers
from gateway.answer.tables import EstimatedTable
from gateway.caller import utc_now
from gateway.mechanisms.contribution_bounds import NO_LIMIT_HINT, BoundQuery
from gateway.plan.caveats import DECLARE_KEYS_HINT, DECLARED_LIMIT_HINT, FOUND_LIMIT_HINT
from gateway.plan.model import Finished, Output, Plan, Table
from gateway.queries.statistical import StatisticalQuery
from gateway.result import Notice
from gateway.settings import Settings
from gateway.util.figures import counted, figure, percent
from gateway.util.packed import by_column

WARNING_SHARE = Fraction(4, 5)
_MOST_MARGINS = 8
TIME_UNITS = {Kind.DATE: "days", Kind.TIMESTAMP: "seconds", Kind.INTERVAL: "seconds"}
_UNITS = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}


def margins_text(
    plan: Plan, tables: Sequence[EstimatedTable], margins: Sequence[Row] | None, settings: Settings
) -> str:
    """The margins of the result's columns in words, and those of aggregates that no column has."""
    parts, told = (
        [],
        {
            origin
            for one in (plan.result, *plan.inner)
            for o in one.outputs
            if o.margin
            for origin in o.origins
        },
    )
    column = by_column(margins or ())
    for place, output in enumerate(plan.result.outputs):
        if output.margin is not None:
            parts += _margin_text(output.name, column(place), _unit(plan, output))
    known = {plan.tables[number].names[place] for number, place in told}
    hidden = {table.units for table in plan.tables}
    for number, (table, estimated) in enumerate(zip(plan.tables, tables, strict=True)):
        for place, label in enumerate(() if number in hidden else table.names):
            if label not in known and place not in table.without_margin:
                widths = chain(*(compress(one.folds[place].margins, one.shown) for one in estimated.sets))
                parts += _margin_text(label, widths, table.sets[0].estimators[place].unit)
    parts = list(dict.fromkeys(parts))
    listed = ", ".join(parts[:_MOST_MARGINS]) + ", …" * (len(parts) > _MOST_MARGINS)
    kind = (
        "population margins"
        if settings.population
        else "margins" + " with sampling error" * settings.sampling
    )
    return f"{percent(settings.confidence)} {kind}: {listed}. " if parts else ""


def _margin_text(name: str, margins: Iterable[Any], unit: str) -> list[str]:
    if not (widths := set(margins) - {None}):
        return []
    least, most = (figure(end) if math.isfinite(end) else "∞" for end in (min(widths), max(widths)))
    return [f"{name} ±{least}{f' to ±{most}' * (least != most)} {unit}".rstrip()]


def _unit(plan: Plan, output: Output) -> str:
    """A number's margin is in the number's own unit, which is known only for a plain count."""
    named = (plan.tables[number] for number, _ in output.origins)
    units = [
        t.sets[0].estimators[at].unit for t in named for at, name in enumerate(t.names) if name == output.name
    ]
    return TIME_UNITS.get(output.column.type.kind) or (units[0] if len(output.origins) == 1 and units else "")


def without_margin(plan: Plan) -> Iterator[Notice]:
    def has_own(number: int, place: int) -> bool:
        return not plan.tables[number].sets[0].estimators[place].margin_is_of_value

    lacking = (one for one in plan.result.outputs if one.origins and one.margin is None)
    if names := [one.name for one in lacking if not all(has_own(*origin) for origin in one.origins)]:
        yield Notice(f"these columns are noisy, but have no margin: {', '.join(names[:_MOST_MARGINS])}")


def values_used(inner: Finished, rows: Sequence[Row]) -> Iterator[Notice]:
    """The noisy values of inner aggregates, which the private query around them took as given."""
    values, margins = inner.split(rows)
    for place, output in enumerate(inner.outputs):
        used: list[Any] = [row[place] for row in values if row[place] is not None]
        ends = (
            figure(v) if isinstance(v, float) else str(v) for v in ((min(used), max(used)) if used else ())
        )
        what = " to ".join(dict.fromkeys(ends)) or "NULL"
        unit = TIME_UNITS.get(output.column.type.kind, "")
        margin = "".join(_margin_text("", map(itemgetter(place), margins or ()), unit))
        yield Notice(
            f"the query used {output.name} = {what}{margin}{f' in {len(used):,} rows' * (len(used) > 1)}. "
            "That value is noisy, and the other margins do not allow for its noise"
        )


def hidden_values(hidden: int, share: Fraction) -> Iterator[Notice]:
    if hidden:
        yield Notice(
            f"NULL replaces {counted(hidden, 'value')} whose margin is over {percent(share)} of the value",
            "RESET gateway.max_relative_margin shows them, at no further cost.",
        )


def choices_made(plan: Plan, table: Table, tabulated: EstimatedTable) -> Iterator[Notice]:
    yield from tabulated.notes
    names = {  # a limit goes by the analyst's name for a count or a sum that has no other
        BoundQuery.for_(estimator.queries[0].weight): name
        for name, estimator in zip(table.names, table.sets[0].estimators, strict=True)
        if estimator.has_uncut and len(estimator.queries) == 1
    }
    for measured in tabulated.measured:
        yield from _threshold(measured, ", ".join(table.key_labels))
        limits = {
            names.get(query, query.of.label): (query, found) for query, found in measured.bounds.items()
        }
        if chosen := [
            f"{_limit_text(query.of, found.limit, _norm(plan))} in {label}"
            for label, (query, found) in limits.items()
            if found.limit and not found.fell_back
        ]:
            yield Notice(
                f"each person counts in full for up to {', and '.join(chosen)}. "
                "People with more may be scaled down",
                FOUND_LIMIT_HINT,
            )
        for label, (_, found) in limits.items():
            if found.fell_back:
                yield Notice(
                    f"there are too few people to find a tighter limit on what one person adds to {label}, "
                    "so the policy's limit is used",
                    DECLARED_LIMIT_HINT,
                )
            elif found.limit is None and all(measured.axes):
                yield Notice(
                    f"{label} is NULL: there are too few people to find a limit on what one person adds. "
                    f"That takes about {figure(found.needed)} people who add similar amounts",
                    NO_LIMIT_HINT,
                    warning=True,
                )
    yield from _unbounded(table, tabulated)  # last, since it speaks of the limits that are named above


def _threshold(measured: BatchAnswers, keys: str) -> Iterator[Notice]:
    if measured.threshold is None:
        return
    shown, needed = len(measured.axes[0]), figure(math.ceil(measured.threshold))
    test = (
        f"its noisy count reaches {needed}"
        if measured.by_counts
        else f"it has about {needed} people, or more if they are also in other groups"
    )
    outcome = f"{counted(shown, 'group')} passed that test" if shown else "No group passed that test"
    if shown and measured.votes_counted:
        outcome += ". A count near that threshold may be too high by more than its margin"
    yield Notice(
        f"the values of {keys} are not public, so a group is shown only if {test}. {outcome}",
        DECLARE_KEYS_HINT,
        warning=not shown,
    )


def _norm(plan: Plan) -> int:
    """A statement's noise is all of one kind."""
    return next(iter(plan.allocations.values())).noise.norm


def _limit_text(query: StatisticalQuery, limit: float, norm: int) -> str:
    """A limit on the norm of a person's totals by group, as an amount that it never cuts."""
    if query.kind == "sum":
        return f"a total of {figure(limit)}"
    noun = {"any": "group", "count": "row", "distinct": "value"}[query.kind]
    whole = math.floor((limit**norm if query.kind == "any" else limit) + 1e-6)
    return counted(whole, noun) if whole else f"{figure(limit)} of a {noun}"


def _unbounded(table: Table, tabulated: EstimatedTable) -> Iterator[Notice]:
    for one in tabulated.sets:
        for name, fold in zip(table.names, one.folds, strict=True):
            sums = [query for query in fold.unbounded if query.weight.kind == "sum"]
            seen = any(fold.clipped[query].is_large(fold.answers.totals[query]) for query in fold.unbounded)
            is_, are = ("is probably", "seem to be") if seen else ("may be", "could be")
            if sums and len(fold.estimator.queries) <= 2:
                way = f"{is_} too {'high' if fold.answers.totals[sums[0]].totals.sum() < 0 else 'low'}"
            elif fold.unbounded and fold.estimator.has_uncut:
                way = f"{is_} too low"
            elif fold.unbounded:
                way = "may be biased towards people with few rows and ordinary values"
            else:
                continue
            counts_rows = fold.estimator.has_uncut and all(it.weight.kind == "count" for it in fold.unbounded)
            yield Notice(
                f"{name} {way}: some people {are} far above the limit on what one person adds. "
                "Their excess is left out, and the margin may not cover it",
                "Pay more with SET gateway.epsilon, so that the limit can be higher."
                + " Or cap each value with least(…)." * bool(sums)
                + " Or count people instead of rows, with count(DISTINCT …)." * counts_rows,
                warning=True,
            )


def spending(margins: str, share: Fraction, standing: Standing, *, replayed: bool) -> Iterator[Notice]:
    cost = "Stored answer, free" if replayed else f"Cost {percent(share)} of the budget"
    left = standing.share_left if standing.share_left > 1e-9 else Fraction(0)
    queries = f"{standing.queries_left:,} {'query' if standing.queries_left == 1 else 'queries'}"
    period, quota = f" for {standing.period}" * bool(standing.period), standing.terms.own_quota
    yield Notice(f"{margins}{cost}; {percent(left)} left{period} ({queries}).")
    spent, what = min(standing.share_spent, Fraction(1)), "privacy budget"
    if quota and standing.quota_spent / quota > spent:
        spent, what = min(standing.quota_spent / quota, Fraction(1)), "quota"
    if spent >= WARNING_SHARE * (1 - Fraction(1, 10**9)):
        yield Notice(
            f"{percent(spent if left else Fraction(1))} of your {what}{period} is spent",
            "Repeating an earlier query is free. EXPLAIN shows what a new one would cost.",
            warning=True,
        )


def age_notice(read_at: datetime) -> Notice:
    age = utc_now() - read_at
    unit = next((name for name, length in _UNITS.items() if age >= length), None)
    if unit is None:
        return Notice(f"Data read at {read_at:%Y-%m-%d %H:%M} UTC, just now.")
    count = age // _UNITS[unit]
    return Notice(
        f"Data read at {read_at:%Y-%m-%d %H:%M} UTC, {count} {unit}{'s' * (count != 1)} ago.",
        "This answer is reused until the policy's refresh period ends, or the owner changes data_version.",
    )
