"""`fit_linear`, `fit_logistic`, `fit_svm` and `fit_terms`: linear models, their margins and their terms.

The losses are the squared error, the log-loss, and the hinge with its corner rounded. Each feature is scaled
to ±1 by its bounds, and one that is constant by its bounds gets the coefficient 0.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adapters import build
from adapters.tree import Expr, Fold, Literal
from adapters.types import DOUBLE, INTEGER, Kind
from gateway.barrier import Floats, Strategy, pack
from gateway.errors import InvalidSql, Refused, TooLarge
from gateway.estimates.coefficients import margins
from gateway.estimates.estimators import Answers, Estimate, Estimator, Forecast, Known, OfOneQuery
from gateway.mechanisms.descent import BOUND_HINT, DescentQuery, fitted, option, times
from gateway.mechanisms.fit_sums import FitSums
from gateway.mechanisms.known_rows import KnownRows, one_where
from gateway.mechanisms.losses import LOSSES, SquaredOfFlag
from gateway.mechanisms.newton import Problem, minimise
from gateway.mechanisms.vector_sums import Portions, Summing
from gateway.mechanisms.weighted import weight_of
from gateway.queries.canonical import Writer
from gateway.queries.grids import grid_for
from gateway.queries.labels import label
from gateway.queries.objects import Allocation, StrategyContext
from gateway.queries.relation import MARGINS_INSTEAD, Named
from gateway.queries.statistical import StatisticalQuery
from gateway.result import Notice
from gateway.sql.bind.arrays import LONGEST_ARRAY
from gateway.sql.ranges import Range
from gateway.util import progress
from gateway.util.figures import figure

_SVM_RIDGE = 1e-4  # without one, a hinge has many minima
_MUCH_CUT = 0.1  # of a weighted Hessian. The fit then leans towards the one without weights


@dataclass(frozen=True, slots=True)
class FitQuery(DescentQuery):
    """A linear model with an intercept.

    Features lie within ±1, and so does a `linear` label; other labels and the rows' weights in 0..1.
    """

    weight: StatisticalQuery
    loss: str  # one of LOSSES
    label: Expr
    features: tuple[Expr, ...]
    ridge: float
    flags: tuple[bool, ...]  # for each term, whether it has only two values
    label_is_flag: bool
    row_weight: Expr | None = None
    sampling: bool = False

    def text(self, writer: Writer) -> str:
        values = writer.list((self.label, *self.features))
        more = (
            f"; weight {writer.text(self.row_weight)}" * bool(self.row_weight) + "; sampled" * self.sampling
        )
        return f"fit {self.loss}({self.weight.text(writer)}; {values}; ridge {self.ridge!r}{more})"

    @property
    def title(self) -> str:
        return f"Fit {self.weight.label} by noisy Newton steps (minimisation query)"

    @property
    def inputs(self) -> list[Expr]:
        return [self.weight.value, self.label, *self.features, *filter(None, [self.row_weight])]

    @property
    def draws(self) -> int:
        return LOSSES[self.loss].draws

    def stored_numbers(self, allocation: Allocation, cells: int) -> int:
        return cells * (3 * len(self.flags) ** 2 + 3 * len(self.flags) + 20)

    def release(self, context: StrategyContext, allocation: Allocation) -> Strategy:
        if not context.cells.count:
            return pack({})
        limit = grid_for(self.weight, allocation.noise, context.limit(self.weight)).bound
        counted = build.cast(context.columns[self.weight.value], DOUBLE)
        sums = FitSums(
            Summing(context.rows, context.cells, limit),
            SquaredOfFlag() if self.loss == "linear" and self.label_is_flag else LOSSES[self.loss],
            counted,
            times(counted, context.columns[self.row_weight]) if self.row_weight else counted,
            context.columns[self.label],
            [build.double(1), *(context.columns[feature] for feature in self.features)],
        )
        flags = np.array(self.flags, np.float64)
        problem = Problem(sums.loss, self.ridge, flags, self.sampling, self.row_weight is not None)
        found, deviation = yield from minimise(problem, sums, Portions(allocation))
        progress.report("Fitting", 100, 100)
        arrays = {name: np.moveaxis(array, 0, -1) for name, array in found.items()}
        return pack({"limit": limit, "deviation": deviation, "staged": True}, **arrays)


@dataclass(frozen=True)
class Coefficients(OfOneQuery[FitQuery]):
    """The intercept, then each feature's coefficient, in the columns' own units; or the margins of those."""

    scales: tuple[tuple[float, float], ...]  # the middle and half-width of the label, then of each feature
    as_margins: bool
    margin_is_of_value = False
    includes_sampling = True

    @property
    def is_margin(self) -> bool:
        return self.as_margins

    def expected_margin(self, forecast: Forecast) -> None:
        return None

    def estimate(self, answers: Answers) -> Estimate:
        if (stored := answers.searches.get(self.query)) is None:
            return Known(None, None).estimate(answers)
        seen = {name: np.moveaxis(a, -1, 0) for name, a in stored.items() if isinstance(a, np.ndarray)}
        (origin, unit), middles, halves = self.scales[0], *np.array(self.scales[1:]).reshape(-1, 2).T
        slopes = np.eye(len(halves))[:, halves > 0] * unit / halves[halves > 0]
        to_units = np.block([[np.full((1, 1), unit), -middles[None] @ slopes], [0 * halves[:, None], slopes]])
        name, everywhere = self.query.weight.label, np.ones(answers.cells, bool)
        notes: dict[Any, Any] = {
            f"a feature of {name} is constant by its bounds, so its coefficient is 0": not halves.all(),
            f"{name} had not converged: add a ridge penalty, or tighten the bounds": seen["unsettled"],
        }
        widths = np.full((answers.cells, len(to_units)), np.inf)
        if "hessian" in seen:
            widths, pulled = self._margins(seen, to_units, answers)
            is_cut = (seen["hessian_lost"] > _MUCH_CUT) & (self.query.row_weight is not None)
            notes[_pulled_notice(name)] = pulled.any(axis=1) | is_cut
            notes[_lost_notice(name)] = np.isinf(widths).any(axis=1)
            if self.as_margins and (rows := seen["unseen"][0]) >= 1:
                notes[_unseen_notice(name, rows)] = everywhere
        elif "modelled" in stored:
            notes[f"{name} comes from the pmw model, so its margins are infinite"] = self.as_margins
        elif "staged" not in stored:
            notes[_released_notice(name)] = everywhere
        values = seen["theta"] @ to_units.T + origin * (np.arange(len(to_units)) == 0)
        shown = widths if self.as_margins else values
        return fitted(self.query, answers, shown.T, [None] * answers.cells, notes)

    def _margins(self, seen: dict[str, Floats], to_units: Floats, answers: Answers) -> tuple[Floats, Any]:
        deviations = answers.totals[self.query].tail(answers.risk / 2)
        flags = np.array(self.query.flags) if LOSSES[self.query.loss].is_curved else None
        return margins(seen, to_units, answers.risk, deviations, flags)


def _lost_notice(name: str) -> Notice:
    return Notice(
        f"at this price the data cannot support some coefficients of {name}, so their margins are infinite",
        "margin() shows which. Drop features that are rare or nearly collinear, tighten the bounds, "
        "or pay more with gateway.epsilon.",
        warning=True,
    )


def _pulled_notice(name: str) -> Notice:
    return Notice(
        f"{name} may be biased: it depends on rows with extreme values or weights, which were scaled down. "
        "Its margins may not cover that",
        "Take the logarithm of a skewed column, cap it with least(…), or pay more with gateway.epsilon.",
        warning=True,
    )


def _unseen_notice(name: str, rows: float) -> Notice:
    return Notice(
        f"up to {figure(rows)} extreme rows may have been scaled down unnoticed in {name}, "
        "and its margins do not cover their effect",
        "Take the logarithm of a skewed column, or cap it with least(…).",
    )


def _released_notice(name: str) -> Notice:
    return Notice(
        f"{name} was stored by an earlier version, which shrank correlated features and kept no margins",
        "For a fresh fit, ask at a higher price with SET gateway.epsilon.",
        warning=True,
    )


class _Term(NamedTuple):
    name: str
    value: Expr


def plan_terms(rows: KnownRows, fold: Fold) -> Estimator:
    return Known(("(intercept)", *(term.name for term in _terms(rows, fold)[0])), None)


def plan_fit(rows: KnownRows, fold: Fold) -> Estimator:
    as_margins = MARGINS_INSTEAD in fold.args
    fold = replace(fold, args=fold.args[: len(fold.args) - as_margins])
    loss, ridge = fold.function.removeprefix("fit_"), option(fold, "ridge", 0, 1e6)
    terms, declared = _terms(rows, fold)
    weights = [arg.value for arg in fold.args if isinstance(arg, Named)]
    numbers = [arg for arg in fold.args[1:] if not isinstance(arg, Named) and arg.type.is_number]
    counted = build.all_of([rows.counted(replace(fold, args=(*numbers, *weights))), *declared])
    (target, span), *features = (
        _scaled(rows, arg, fold.where) for arg in (numbers[0], *(t.value for t in terms))
    )
    if loss != "linear" and (span.low < 0 or span.high > 1):
        raise InvalidSql(
            f"the label of {fold.function} must lie between 0 and 1, and {label(fold.args[1])} "
            f"goes from {span.low:g} to {span.high:g}",
            hint="Use a condition as the label, as in income > 50000.",
            sqlstate="22023",
        )
    scales = [_scale(span) if loss == "linear" else (0.0, 1.0), *(_scale(known) for _, known in features)]
    varying = [(value, known) for value, known in features if _scale(known)[1]]
    query = FitQuery(
        rows.query("count", one_where(counted), rows.most_rows, 1, label(fold)),
        loss,
        build.when(counted, _within_one(target, scales[0][0], scales[0][1] or 1)),
        tuple(_within_one(value, *_scale(known)) for value, known in varying),
        (_SVM_RIDGE if loss == "svm" else 0.0) if ridge is None else ridge,
        (False, *(_is_flag(known) for _, known in varying)),
        _is_flag(span),
        _row_weight(rows, weights[0], fold.where) if weights else None,
        rows.sampling and LOSSES[loss].has_margins,
    )
    return Coefficients(query, tuple(scales), as_margins)


def _terms(rows: KnownRows, fold: Fold) -> tuple[list[_Term], list[Expr]]:
    """The features, and the conditions that each text has one of its values.

    Text becomes an indicator for each of its values but the first.
    """
    terms, declared = [], list[Expr]()
    for arg in (arg for arg in fold.args[2:] if not isinstance(arg, Named)):
        if arg.type.kind is not Kind.TEXT:
            terms.append(_Term(label(arg), arg))
            continue
        if not (values := rows.values_of(arg)):
            hint = "List them with WHERE … IN (…), write them out in a CASE, or have the owner declare them."
            raise Refused(f"a fit needs the values of {label(arg)} to be public", hint=hint)
        listed = [Literal(arg.type, value) for value in values[: LONGEST_ARRAY + 1]]
        declared.append(build.holds("in", arg, *listed))
        terms += [
            _Term(f"{label(arg)} = {value.value}", build.cast(build.holds("eq", arg, value), INTEGER))
            for value in listed[1:]
        ]
    if len(terms) >= LONGEST_ARRAY:
        hint = "Text counts once for each of its values but one. A CASE can merge them."
        raise TooLarge(f"a fit can have at most {LONGEST_ARRAY - 1} features", hint=hint)
    return terms, declared


def _row_weight(rows: KnownRows, arg: Expr, where: Expr | None) -> Expr:
    value, most = weight_of(rows, arg, where)
    if math.isinf(most):
        raise Refused(f"the weight {label(arg)} has no bounds, and a fit scales it by them", hint=BOUND_HINT)
    return times(value, build.double(1 / most))


def _scaled(rows: KnownRows, arg: Expr, where: Expr | None) -> tuple[Expr, Range]:
    value = build.cast(rows.value(arg, None), DOUBLE)
    known = rows.range(rows.value(arg, where))
    if not known.bounded:
        raise Refused(f"{label(arg)} has no bounds, and a fit scales each value by them", hint=BOUND_HINT)
    return value, known


def _is_flag(known: Range) -> bool:
    return (known.whole and known.high - known.low == 1) or len(known.values or ()) == 2


def _scale(known: Range) -> tuple[float, float]:
    return (known.low + known.high) / 2, (known.high - known.low) / 2


def _within_one(value: Expr, middle: float, half: float) -> Expr:
    return build.apply("mul", build.apply("sub", value, build.double(middle)), build.double(1 / half))
