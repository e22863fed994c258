"""Estimating a quantile from noisy probes. A probe's gap is the weight up to a point, less the rank sought.

Arrays of probes have a row for each probe and a column for each cell.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gateway.barrier import Floats

EXACT_RANKS = 2  # with less noise than this, a search sees the steps between rows

_MISFIT = 2.33  # deviations by which one true line in a hundred misses its probes
_LEAST_SLOPE = 3  # in its own standard errors
_CERTAIN = 100  # deviations
_LEAST_GAP = 0.5  # in deviations, of a probe that the posterior puts on one side of the crossing
_POOLED = (1, 2, 4, 8, 16)
_PLAUSIBLE = (0.02, 0.5, 0.98)  # a line's root must lie within these shares of the posterior


def likely(places: Floats, gaps: Floats, shares: Sequence[float]) -> Floats:
    """These quantiles of the posterior of each cell's crossing, which at first is anywhere from 0 to 1.

    A gap, in deviations, gives odds on the side of its probe that the crossing is on (Horstein 1963). So
    clear gaps bisect, and later probes can outvote one that the noise turned.

    >>> likely(np.array([[0.5], [0.25]]), np.array([[40.0], [-40.0]]), [0.5])
    array([[0.375]])
    """
    order, cells = np.argsort(places, axis=0), np.arange(places.shape[1])
    zeros = np.zeros((1, len(cells)))
    edges = np.concatenate([zeros, places[order, cells], zeros + 1])
    gaps = gaps[order, cells].clip(-_CERTAIN, _CERTAIN)
    odds = np.concatenate([zeros, gaps * (1.6 + np.abs(gaps) / 3)])  # near ln Φ(gap) - ln Φ(-gap)
    widths = edges[1:] - edges[:-1]
    logarithms = np.where(widths > 0, -odds.cumsum(axis=0), -np.inf)
    densities = np.exp((logarithms - logarithms.max(axis=0)).clip(-200))
    running = (widths * densities).cumsum(axis=0)
    wanted = np.multiply.outer(shares, running[-1])
    at = (running < wanted[:, None]).sum(axis=1)
    return np.asarray(edges[at + 1, cells] - (running[at, cells] - wanted) / densities[at, cells])


def median_place(places: Floats, gaps: Floats) -> Floats:
    return np.asarray(likely(places, gaps, [0.5])[0])


def next_place(places: Floats, gaps: Floats) -> Floats:
    """The root of the probes around the posterior's median if they lie on a line, or else that median."""
    low, middle, high = likely(places, gaps, _PLAUSIBLE)
    return np.asarray(_root_near(middle, places, gaps).clip(low, high))


def last_place(places: Floats, gaps: Floats) -> Floats:
    """Like `next_place`, but the median, which knows only signs, moves to the smaller gap beside it."""
    low, middle, high = likely(places, gaps, _PLAUSIBLE)
    if len(places):
        cells, is_before = np.arange(len(middle)), places <= middle
        before = np.where(is_before, places, -1).argmax(axis=0), cells
        after = np.where(is_before, 2, places).argmin(axis=0), cells
        short, past = (-gaps[before]).clip(_LEAST_GAP), gaps[after].clip(_LEAST_GAP)
        between = (places[before] * past + places[after] * short) / (short + past)
        middle = np.where(is_before[before] & ~is_before[after], between, middle)
    return np.asarray(
        _root_near(middle, places, gaps).clip(np.minimum(low, middle), np.maximum(high, middle))
    )


def _root_near(guess: Floats, places: Floats, gaps: Floats) -> Floats:
    order = np.argsort(-np.abs(places - guess), axis=0), np.arange(len(guess))
    return crossing(guess, places[order], gaps[order])


def crossing(end: Floats, points: Floats, gaps: Floats) -> Floats:
    """Each cell's crossing, from a first guess at it, and each probe's point and gap in deviations.

    A line is fitted to the last three probes, the last four, and so on. Those that fit and clearly rise give
    the mean of their roots. On smooth data that halves the error. At a tie none fits, and the guess stands.

    >>> points = np.array([[8.0], [4.0], [2.0], [3.0]])
    >>> crossing(np.array([2.5]), points, 10 * (points - 2.2)).round(6)
    array([2.2])
    >>> crossing(np.array([2.5]), points, 100 * np.sign(points - 2.2))
    array([2.5])
    """
    x, y, count = (points - end)[::-1], gaps[::-1], np.arange(1.0, len(points) + 1)[:, None]
    with np.errstate(all="ignore"):
        mean_x, mean_y = x.cumsum(axis=0) / count, y.cumsum(axis=0) / count
        xx = (x * x).cumsum(axis=0) - count * mean_x * mean_x
        xy = (x * y).cumsum(axis=0) - count * mean_x * mean_y
        yy = (y * y).cumsum(axis=0) - count * mean_y * mean_y
        slope, spread = xy / xx, 2 / (9 * (count - 2))
        most = (count - 2) * (1 - spread + _MISFIT * np.sqrt(spread)) ** 3  # χ², by Wilson and Hilferty 1931
        fits = (count > 2) & (yy - slope * xy < most) & (xy > _LEAST_SLOPE * np.sqrt(xx))
        shift = np.where(fits, mean_x - mean_y / slope, 0).sum(axis=0) / fits.sum(axis=0)
    return np.asarray(end + np.where(np.isfinite(shift), shift, 0))


def runs_among(probes: int) -> int:
    """How many runs `bracket` tests among so many probes."""
    return sum(max(probes - run + 1, 0) for run in _POOLED)


def bracket(points: Floats, gaps: Floats, reach: Callable[[int], Floats]) -> tuple[Floats, Floats]:
    """The nearest points that are certainly below the crossing, and certainly at or above it.

    Gaps only rise, so a run of neighbouring probes whose mean gap is certainly positive ends above the
    crossing. `reach(n)` is how far from the truth the mean of n gaps may be.

    >>> bracket(np.arange(6.0)[:, None], np.array([[-9, -3, -3, 0, 3, 9.0]]).T, lambda n: 4 / n**0.5)
    (array([1.]), array([5.]))
    """
    order = np.argsort(points, axis=0)
    points, gaps = (np.take_along_axis(part, order, 0) for part in (points, gaps))
    low, high = np.full((2, points.shape[1]), [[-np.inf], [np.inf]])
    for run in (run for run in _POOLED if run <= len(points)):
        means = np.lib.stride_tricks.sliding_window_view(gaps, run, axis=0).mean(axis=-1)
        low = np.maximum(low, np.where(means < -reach(run), points[: len(means)], -np.inf).max(axis=0))
        high = np.minimum(high, np.where(means > reach(run), points[run - 1 :], np.inf).min(axis=0))
    return low, high
