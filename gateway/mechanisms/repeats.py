"""Recognising counts and means that are written in other ways, so that each is measured only once."""

from __future__ import annotations

from dataclasses import replace

from adapters import build
from adapters.tree import TRUE, Call, Case, Expr, Fold, Literal
from adapters.types import BOOLEAN
from gateway.estimates.estimators import Estimator
from gateway.estimates.scaled import Scaled, WholeTotal
from gateway.estimates.sums import Count, Total
from gateway.mechanisms.known_rows import KnownRows, one_where
from gateway.mechanisms.sums import plan_sums
from gateway.queries.statistical import StatisticalQuery
from gateway.sql.ranges import linear


def without_repeats(rows: KnownRows, planned: dict[Fold, Estimator]) -> dict[Fold, Estimator]:
    """A count that stands alone is left as it is written, since that is how its stored answer is filed."""
    queries = (query for estimator in planned.values() for query in estimator.queries)
    counts = {q.value: q for q in queries if isinstance(q, StatisticalQuery) and q.kind == "count"}
    found = dict(planned)
    for fold, estimator in sorted(planned.items(), key=lambda pair: pair[0].function != "count"):
        if (tested := _as_count(rows, fold)) is None:
            continue
        test, times = tested
        value = one_where(build.all_of([fold.where or TRUE, test]))
        if isinstance(estimator, Count) and isinstance(estimator.query, StatisticalQuery):
            if not fold.distinct:
                found[fold] = replace(estimator, query=counts.setdefault(value, estimator.query))
            elif value in counts:
                found[fold] = replace(estimator, query=counts[value])
        elif isinstance(estimator, Total) and estimator.query.follows is None:
            own = rows.query("count", value, rows.most_rows, 1, estimator.query.label)
            if value in counts or (estimator.query.find_limit and not own.find_limit):
                total = Total(counts.setdefault(value, own), sign=1)
                found[fold] = total if times == 1 else Scaled(total, times)
    return found


def as_mean(rows: KnownRows, above: Fold, below: Fold) -> Estimator | None:
    """A sum or a count that is only divided by the number of its rows, from the parts of that mean.

    Where a person has several rows, the margins of both parts would allow for the same cut, and be wider.
    """
    whole, part = _rows_counted(rows, below), _rows_counted(rows, above)
    if whole is None or not rows.share_sums or rows.most_rows != 1:
        return None
    if part is not None and set(build.conjuncts(whole)) < set(build.conjuncts(part)):
        flag = build.when(part, build.integer(1), build.integer(0))
        above = Fold("sum", (flag,), where=None if whole == TRUE else whole)
    if above.function != "sum":
        return None
    total, _ = plan_sums(rows, [above, replace(above, function="avg")])
    if not isinstance(total, Total) or total.query.follows != rows.count(Fold("count", where=whole)):
        return None
    return (Total if part is None else WholeTotal)(total.query, total.centre, total.sign, divided=True)


def _rows_counted(rows: KnownRows, fold: Fold) -> Expr | None:
    if fold.function != "count" or (fold.distinct and not _as_count(rows, fold)):
        return None
    tested = _as_count(rows, fold)
    return build.all_of([fold.where or TRUE, tested[0]]) if tested else rows.counted(fold)


def _as_count(rows: KnownRows, fold: Fold) -> tuple[Expr, float] | None:
    """The rows that it counts, and how much each of them adds."""
    if fold.function not in ("count", "sum") or len(fold.args) != 1:
        return None
    (arg,) = fold.args
    if fold.distinct:
        identity = rows.lineage.identity(arg)
        is_person = identity is not None and identity.key_of is None
        return (rows.counted(replace(fold, where=None)), 1) if is_person and rows.most_rows == 1 else None
    is_sum = fold.function == "sum"
    test: Expr = TRUE
    match arg:
        case Case(arms=((condition, Literal() as each),), otherwise=Literal(value=otherwise)):
            if otherwise is not None and not (is_sum and otherwise == 0):
                return None
            test = condition
        case Call(op="cast", args=(condition,)) if condition.type == BOOLEAN and is_sum:
            return condition, 1
        case Literal():
            each = arg
        case _:
            return None
    times = float(linear(each).constant) if is_sum else each.value is not None
    return (test, times) if times else None
