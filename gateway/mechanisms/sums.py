"""Counts, sums, averages, spreads and regressions: the aggregates that statistical queries answer."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction

from adapters import build
from adapters.tree import TRUE, Expr, Fold
from adapters.types import DOUBLE
from adapters.walk import free_columns
from gateway.barrier import clamp
from gateway.estimates.estimators import Estimator, Known
from gateway.estimates.scaled import Scaled
from gateway.estimates.sums import Anybody, Count, Mean, Moments, Total
from gateway.mechanisms.distinct import plan_distinct
from gateway.mechanisms.known_rows import FEW, KnownRows, one_where
from gateway.queries.labels import label
from gateway.queries.statistical import Centred, StatisticalQuery
from gateway.sql.bind.aggregates import PAIRED, SPREADS
from gateway.sql.ranges import Range, linear

_MOST_SCALED = 10**15  # a larger multiple may overflow, and be NULL where the value is not
MOMENTS = {  # the means that each is made of
    "avg": "x",
    "regr_avgx": "x",
    "regr_avgy": "y",
    "regr_sxx": "x xx",
    "regr_syy": "y yy",
    **dict.fromkeys(SPREADS, "x xx"),
    **dict.fromkeys(("covar_pop", "covar_samp", "regr_sxy"), "x y xy"),
    **dict.fromkeys(("regr_slope", "regr_intercept"), "x y xx xy"),
    **dict.fromkeys(("corr", "regr_r2"), "x y xx yy xy"),
}


def plan_sums(rows: KnownRows, folds: Sequence[Fold]) -> list[Estimator]:
    """Sums and `MOMENTS` are planned together, since a sum can share the parts of an average."""
    forms = _in_common_terms(folds) if rows.share_sums else [(fold, 1.0, 0.0) for fold in folds]
    means = (
        fold for fold, _, plus in forms if rows.share_sums and (plus or fold.function in ("avg", *SPREADS))
    )
    averaged = {rows.value(fold.args[0], fold.where) for fold in means}
    products = (fold for fold, _, _ in forms if len(MOMENTS.get(fold.function, "").split()) > 1)
    squared = {rows.value(arg, fold.where) for fold in products for arg in fold.args}

    def planned(fold: Fold, times: float, plus: float) -> Estimator:
        if fold.function == "sum":
            found, plus = _total(rows, fold, averaged, squared, plus / times), 0
        else:
            found = _moments(rows, fold, squared)
        if fold.function in SPREADS:
            times, plus = abs(times) if fold.function.startswith("stddev") else times * times, 0
        return found if (times, plus) == (1, 0) else Scaled(found, times, plus)

    return [planned(*form) for form in forms]


def _in_common_terms(folds: Sequence[Fold]) -> list[tuple[Fold, float, float]]:
    """Each over the first argument x of which its own is a·x + b, with a and b."""
    first: dict[Hashable, tuple[Expr, Fraction, Fraction]] = {}
    forms = []
    for fold in folds:
        form = (fold, 1.0, 0.0)
        if fold.function in ("sum", "avg", *SPREADS) and len((own := linear(fold.args[0])).terms) == 1:
            ((part, factor),) = own.terms.items()
            read = frozenset(free_columns(fold.args[0]))  # a term that cancels still brings its NULLs
            arg, its_factor, constant = first.setdefault(
                (part, fold.where, read), (fold.args[0], factor, own.constant)
            )
            times = factor / its_factor
            plus = own.constant - times * constant
            if 1 / _MOST_SCALED < abs(times) < _MOST_SCALED and abs(plus) < _MOST_SCALED:
                form = replace(fold, args=(arg,)), float(times), float(plus)
        forms.append(form)
    return forms


def clipped_with(above: Estimator, below: Estimator) -> Estimator:
    """A ratio's upper part, scaled down with the lower, so that a person who is cut keeps their own ratio."""
    if not (isinstance(above, Count | Total) and isinstance(below, Count | Total)):
        return above
    top, bottom = above.query.weight, below.query.weight
    plain = all(one.query is weight and not weight.follows for one, weight in ((above, top), (below, bottom)))
    if not plain or bottom.rows == 1 or top == bottom or (isinstance(below, Total) and below.sign <= 0):
        return above
    follower = replace(above, query=replace(top, follows=bottom))
    return replace(follower, divided=True) if isinstance(follower, Total) else follower


def plan_count(rows: KnownRows, fold: Fold) -> Estimator:
    if not fold.distinct:
        # Where people are clipped, a part may rightly come out larger than the whole.
        return Count(rows.count(fold), among=rows.count(Fold("count")) if rows.most_rows == 1 else None)
    (arg,) = fold.args
    identity = rows.lineage.identity(arg)
    if identity is not None and identity.key_of is None:
        return Count(_people(rows, rows.counted(fold)))
    value = build.when(fold.where or TRUE, clamp(arg, None, None))
    query = rows.query("distinct", value, rows.most_rows, 1, f"count(DISTINCT {label(arg)})")
    return plan_distinct(rows, arg, query) if identity is None else Count(query)  # no two people share a key


def plan_truth(rows: KnownRows, fold: Fold) -> Estimator:
    negated = fold.function == "bool_and"
    test = build.holds("not", fold.args[0]) if negated else fold.args[0]
    return Anybody(_people(rows, build.all_of([fold.where or TRUE, test])), negated)


def _people(rows: KnownRows, condition: Expr) -> StatisticalQuery:
    known = [most for most in (rows.most_rows, rows.most_cells) if most is not None]
    most = min(known) if rows.most_rows is not None or min(known, default=math.inf) <= FEW else None
    return rows.query("any", one_where(condition), most, 1, "people")


def _total(rows: KnownRows, fold: Fold, averaged: set[Expr], squared: set[Expr], plus: float) -> Estimator:
    """The sum of the argument with `plus` added to each value."""
    value, name = rows.value(fold.args[0], fold.where), f"sum({label(fold.args[0])})"
    known = rows.range(value)
    sign = (known.low + plus >= 0) - (known.high + plus <= 0)
    if value in averaged:
        mean = _own_mean(rows, fold.args[0], value, rows.count(fold), value in squared)
        if mean.query is not None:
            return Total(mean.query, mean.centre + plus, sign)
        if plus:
            return Scaled(Total(rows.count(fold), sign=1), mean.centre + plus)
    size = max(abs(known.low), abs(known.high))
    if not size:
        return Known(0.0)
    query = rows.query("sum", value, rows.most_rows, size, name)
    return Total(_of_subtotals(rows, fold.args[0], value, query) or query, sign=sign)


def _of_subtotals(
    rows: KnownRows, arg: Expr, value: Expr, other: StatisticalQuery
) -> StatisticalQuery | None:
    """A person's own subtotals come to no more than their total. None if the other query's limit is lower."""
    if (other.rows or 1) == 1 or not 0 < (total := rows.total_of(arg)) < (other.sensitivity(2) or 0):
        return None
    return replace(rows.query("sum", value, 1, total, other.label), find_limit=other.find_limit)


def _own_mean(rows: KnownRows, arg: Expr, value: Expr, count: StatisticalQuery, of_spread: bool) -> Mean:
    mean = _mean(rows, value, rows.range(value), count, f"sum({label(arg)})", of_spread)
    if mean.query and not of_spread and (query := _of_subtotals(rows, arg, value, mean.query)):
        return replace(mean, query=replace(query, follows=count), centre=0.0)
    return mean


def _mean(
    rows: KnownRows, value: Expr, known: Range, count: StatisticalQuery, name: str, of_spread: bool
) -> Mean:
    """The midpoint halves a declared sensitivity. A found limit fits skewed values best near their floor.

    Where the best is to be chosen, a plain mean has both. The parts of a spread share their count's clip
    alone, since clipping squares would take away the very spread.
    """
    low, high = float(known.low), float(known.high)
    if low == high:
        return Mean(None, low, low, high)

    def around(centre: float, find: bool | None = None) -> StatisticalQuery:
        size = max(high - centre, centre - low)
        query = rows.query("sum", _less(value, centre), rows.most_rows, size, name, find=find)
        return replace(query, follows=count)

    floor, middle = min(max(0.0, low), high), (low + high) / 2
    centred = around(middle, find=False) if known.bounded else None
    if (
        centred is None
        or centred.bound is None
        or rows.bounds == "auto"
        or (rows.bounds == "declared" and rows.most_rows is None)
    ):
        return Mean(around(floor), floor, low, high)
    centred = replace(centred, find_limit=count.find_limit, tied=count.find_limit)
    if of_spread or not rows.may_gain("sum", value, rows.most_rows):
        return Mean(centred, middle, low, high)
    return Mean(
        replace(around(floor), find_limit=True, centred=Centred(centred, middle - floor)), floor, low, high
    )


def _moments(rows: KnownRows, fold: Fold, squared: set[Expr]) -> Estimator:
    paired, needed = fold.function in PAIRED, MOMENTS[fold.function].split()
    count, where = rows.count(fold), rows.counted(fold) if paired else fold.where
    args = dict(zip("yx" if paired else "x", fold.args, strict=True))
    values, ranges, origins, means = {}, {}, {}, {}
    for name, arg in args.items():
        value = rows.value(arg, where)
        mean = _own_mean(rows, arg, value, count, value in squared or len(needed) > 1)
        origins[name], values[name] = mean.centre, build.cast(_less(value, mean.centre), DOUBLE)
        ranges[name] = mean.low - mean.centre, mean.high - mean.centre
        means[name] = Mean(mean.query, 0.0, *ranges[name])
    for a, b in (tuple(pair) for pair in needed if len(pair) == 2):
        if a == b and (square := _square(rows.range(rows.value(args[a], where)), means[a])):
            means[a + b] = square
            continue
        corners = [x * y if x and y else 0.0 for x in ranges[a] for y in ranges[b]]
        known = Range(0 if a == b else min(corners), max(corners))
        name = f"sum({label(args[a])} * {label(args[b])})"
        means[a + b] = _mean(rows, build.apply("mul", values[a], values[b]), known, count, name, True)
    return Moments(fold.function, count, {name: means[name] for name in needed}, origins)


def _square(known: Range, centred: Mean) -> Mean | None:
    """The mean square of a value that is always at one of its ends, such as a flag, needs no query."""
    if not (known.whole and known.high - known.low == 1) and len(known.values or ()) != 2:
        return None
    if centred.low == -centred.high:
        return Mean(None, *[centred.high**2] * 3)
    return centred if (centred.low, centred.high) == (0, 1) else None


def _less(value: Expr, centre: float) -> Expr:
    return build.apply("sub", build.cast(value, DOUBLE), build.double(centre)) if centre else value
