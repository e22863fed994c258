"""Fitting a linear model by noisy Newton steps, in all cells at once.

Each step measures the loss's Hessian and gradient in coordinates that the step before has whitened, so a
direction that one measurement loses in its noise is magnified for the next. These steps clip tightly, and
only come near the minimum. The last one starts there, with clips that cut next to nothing. Its error is then
that of one draw, whose law is known.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gateway.barrier import Floats
from gateway.estimates.coefficients import inverse
from gateway.estimates.matrices import applied, transposed, with_eigenvalues
from gateway.estimates.size_bins import SizeBins, unseen
from gateway.mechanisms.fit_sums import GRADIENT_EDGES, HESSIAN_EDGES, FitSums, Point
from gateway.mechanisms.losses import Loss
from gateway.mechanisms.vector_sums import Portions, Stage
from gateway.util import progress

# Shares of the price. The last gradient has what is left.
_START, _APPROACH, _SIZES, _HESSIAN, _SCORES = 0.02, 0.5, 0.1, 0.16, 0.06
_NEXT_TO_LAST = 0.22  # of what is left
_PULL, _TIGHTER = 0.025, 6  # the share for a second gradient, and how many times tighter its clip is
_LEAST_STEP, _MOST_STEP = 0.02, 0.07
_BLUR = 0.25  # the noise in a whitened Hessian that a step aims at, as a norm
_QUIET = 0.002  # and one that costs next to nothing, so that the clips may as well be wider
_FAINTEST = 1e-13  # second moment of a scaled feature; below it, rounding would pass for data


@dataclass(frozen=True)
class Problem:
    loss: Loss
    ridge: float
    flags: Floats  # 1 for each term that has only two values
    sampling: bool
    is_weighted: bool

    @property
    def has_tail(self) -> bool:
        """Whether a few rows can have gradients that are far larger than the others' and lean one way."""
        return self.is_weighted or not self.loss.is_of_flag


def minimise(problem: Problem, sums: FitSums, portions: Portions) -> Stage[tuple[dict[str, Floats], float]]:
    """Arrays with a row for each cell, from which `gateway.estimates.coefficients` gives margins.

    With them comes the noise in `totals`, each cell's number of rows.
    """
    size = len(problem.flags)
    penalty = problem.ridge * np.diag([0.0] + [1.0] * (size - 1))
    rows, of_rows, point = yield from _start(problem, sums, portions)
    point, hessian, unsettled = yield from _approach(problem, sums, portions, rows, point, penalty)
    found = {"totals": rows, "theta": point.theta, "unsettled": unsettled}
    if not problem.loss.has_margins:
        return found, of_rows

    closing = portions.noise_for(_HESSIAN), portions.noise_for(float(portions.left) - _SIZES - _HESSIAN)
    noise = portions.take(_SIZES)
    of_hessian, of_gradient, deviation = yield from sums.sizes(noise, point)
    blur, reach = (one.deviation(sums.limit) for one in closing)
    hessian_clip, lost = np.transpose(
        [_hessian_clip(SizeBins(c, HESSIAN_EDGES, deviation, noise.tail), blur, size) for c in of_hessian]
    )
    gradient_clip, cut, heavy_cut = np.transpose(
        [
            _gradient_clip(SizeBins(c, GRADIENT_EDGES, deviation, noise.tail), reach, problem.loss)
            for c in of_gradient
        ]
    )
    cut, heavy_cut = (one * point.gradient_clip / rows for one in (cut, heavy_cut))
    least = problem.loss.least_clip * problem.loss.is_of_flag  # or the rarer label would pass for a tail
    tight_clip = point.gradient_clip * np.maximum(gradient_clip / _TIGHTER, least)
    point = replace(
        point,
        hessian_clip=point.hessian_clip * hessian_clip,
        gradient_clip=point.gradient_clip * gradient_clip,
    )
    if problem.loss.is_curved:  # the last step must be short, and those so far were far noisier
        gradient, _ = yield from sums.gradient([portions.take(float(portions.left) * _NEXT_TO_LAST)], point)
        step = -applied(
            inverse(hessian, 0 * rows + _BLUR / 4), _with_penalty(gradient / rows[:, None], point, penalty)
        )
        point = _moved(problem.loss, point, hessian, step)[0]
    if problem.sampling:
        scores = yield from sums.scores(portions.take(_SCORES), point)
        found["scores"] = scores / rows[:, None, None] ** 2
    hessian, hessian_noise = yield from sums.hessian(portions.take(_HESSIAN), point)
    of_pull = portions.take(_PULL) if problem.has_tail else None
    gradient, gradient_noise = yield from sums.gradient(portions.rest(), point)
    whitening = point.whitening
    hessian = hessian / rows[:, None, None] + whitening @ penalty @ transposed(whitening)
    gradient = _with_penalty(gradient / rows[:, None], point, penalty)
    step = -applied(inverse(hessian, hessian_noise / rows), gradient)
    found |= {
        "theta": point.theta + applied(transposed(whitening), step),
        "unsettled": 0 * unsettled,  # the margins say so
        "whitening": whitening,
        "hessian": hessian,
        "step": step,
        "hessian_noise": hessian_noise / rows,
        "gradient_noise": gradient_noise / rows,
        "hessian_lost": lost,
        "gradient_cut": cut,
        "heavy_cut": heavy_cut,
        "unseen": np.full(len(rows), 2 * unseen(deviation, noise.tail)),
    }
    if of_pull:  # the gradient is now about 0, so one under a tighter clip shows what the large rows add
        point = replace(point, theta=found["theta"], gradient_clip=tight_clip)
        tight, tight_noise = yield from sums.gradient([of_pull], point)
        found["pull"] = _with_penalty(tight / rows[:, None], point, penalty)
        found["pull_noise"] = np.hypot(gradient_noise, tight_noise) / rows
    return found, of_rows


def _start(problem: Problem, sums: FitSums, portions: Portions) -> Stage[tuple[Floats, float, Point]]:
    """Each cell's rows, their noise, and its best model without features."""
    size, (totals, deviation) = len(problem.flags), (yield from sums.start(portions.take(_START)))
    rows, weights = np.maximum(totals[:, :2], max(deviation, 1e-9)).T
    theta = np.zeros((len(rows), size))
    theta[:, 0], curvature, residual = problem.loss.start(totals[:, 2] / rows, deviation / rows)
    whitening = np.eye(size) / np.sqrt(curvature)[:, None, None]
    hessian_clip = np.full(len(rows), float(size))
    gradient_clip = residual * np.sqrt(size / curvature)
    return (
        rows,
        deviation,
        Point(theta, whitening, np.maximum(rows / weights, 1), hessian_clip, gradient_clip),
    )


def _approach(
    problem: Problem, sums: FitSums, portions: Portions, rows: Floats, point: Point, penalty: Floats
) -> Stage[tuple[Point, Floats, Floats]]:
    """Steps until one changes little, or their share is spent.

    With the point come the Hessian there, and 1 for each cell that was still changing.
    """
    loss, size = problem.loss, len(problem.flags)
    usual, norm = 1.5 * size + 1, math.sqrt(2 * size)  # of a row's Hessian; of noise, over its deviation
    whole = portions.noise_for(1).deviation(sums.limit) * usual * norm / rows
    typical = float(np.average(whole, weights=rows))
    share = min(max(1.5 * (typical / _BLUR) ** 2, _LEAST_STEP), _MOST_STEP)
    share = share if loss.has_margins else 0.98 / loss.steps - 0.001  # there is no last step to save for
    wider = np.clip(_QUIET * math.sqrt(share) / whole, 1, 1e4)
    closing = 4 + loss.is_curved + problem.has_tail  # the most draws that follow
    kept = max(1 - _APPROACH, closing * float(portions.cost_of(_SIZES))) if loss.has_margins else 0.0
    done = np.zeros(len(rows), bool)
    for _ in range(loss.steps):
        if portions.left - portions.cost_of(share) < kept or done.all():
            break
        wide = replace(
            point, hessian_clip=point.hessian_clip * wider, gradient_clip=point.gradient_clip * np.sqrt(wider)
        )
        seen = yield from sums.step(portions.take(share), wide)
        progress.report("Fitting", round(100 * (1 - portions.left)), 100)
        whitening, blur = point.whitening, seen.hessian_noise / rows * norm
        own = whitening @ penalty @ transposed(whitening)
        hessian = (
            with_eigenvalues(seen.hessian / rows[:, None, None], partial(_denoised, blur[:, None])) + own
        )
        gradient = _with_penalty(seen.gradient / rows[:, None], point, penalty)
        step = -applied(inverse(hessian, blur / 2), gradient)
        ahead, moved, curvature = _moved(loss, point, hessian, step)

        # A rare flag is not magnified in full, or its few rows would set the clip for all.
        caps = curvature[:, None, None] * np.diag(problem.flags * 4 / usual + _FAINTEST)
        capped = hessian + whitening @ caps @ transposed(whitening)
        residual = loss.residual(seen.residual / rows, seen.residual_noise / rows, curvature)
        gradient_clip = residual * np.sqrt(usual / curvature)
        change = np.abs(np.log(np.linalg.eigvalsh(capped))).max(axis=1)
        is_near = moved < np.maximum(
            2 * seen.gradient_noise / rows * math.sqrt(size), loss.tolerance * residual
        )
        done = is_near & (change < 0.7 + blur) & (gradient_clip > point.gradient_clip / 2)
        further = np.linalg.inv(np.linalg.cholesky(capped))
        hessian = further @ hessian @ transposed(further)
        point = Point(
            ahead.theta, np.tril(further @ whitening), point.scale, np.full(len(rows), usual), gradient_clip
        )
    return point, hessian, (~done).astype(np.float64)


def _with_penalty(gradient: Floats, point: Point, penalty: Floats) -> Floats:
    return gradient + applied(point.whitening, point.theta @ penalty)


def _moved(loss: Loss, point: Point, hessian: Floats, step: Floats) -> tuple[Point, Floats, Floats]:
    """The point after a damped step; the whole step's length in the Hessian's norm; the mean curvature."""
    curvature = hessian[:, 0, 0] / point.whitening[:, 0, 0] ** 2  # since the whitening is triangular
    length = np.sqrt((step * applied(hessian, step)).sum(axis=1))
    change = applied(transposed(point.whitening), step) * loss.damping(length, curvature)[:, None]
    return replace(point, theta=point.theta + change), length, curvature


def _denoised(blur: Floats, values: Floats) -> Floats:
    """Eigenvalues that would be 1 if the whitening were right. Noise alone spreads them over ±`blur`."""
    off = values - 1
    kept = np.maximum(np.sqrt(np.maximum(off**2 - blur**2, 0)), np.abs(off) / 2)
    return np.asarray(np.maximum(1 + np.sign(off) * kept, np.clip(0.4 * blur, 1e-7, 0.5)))


def _hessian_clip(bins: SizeBins, deviation: float, size: int) -> tuple[float, float]:
    """The clip at which the noise and the share that is cut off come to least, and that share."""
    if not (whole := bins.total(power=1)):
        return 1.0, 0.0
    lost = bins.excesses(power=1) / whole
    best = np.argmin(lost + deviation * bins.edges * size * math.sqrt(size) / whole)
    return bins.edges[best], lost[best]


def _gradient_clip(bins: SizeBins, deviation: float, loss: Loss) -> tuple[float, float, float]:
    """The least clip that is likely to cut off far less than the noise.

    With it comes the most that it may cut off: from an ordinary tail, and from one without a variance.
    """
    if not bins.total(power=3):
        return 2.0, 0.0, 0.0
    best = np.argmax((bins.excesses(power=4) <= deviation * bins.edges / 2) & (bins.edges >= loss.least_clip))
    hidden = math.floor(unseen(bins.deviation, bins.tail)) * bins.edges[best]  # rows at twice the clip
    return bins.edges[best], bins.excesses(power=3)[best], max(bins.excesses(power=1.5)[best], hidden)
