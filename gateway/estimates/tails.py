"""Which contribution bound is best, and how much it cuts, judged from a noisy histogram of people's sizes.

The people past a bound are mostly too few to show in the noise. So a generalised Pareto law (Pickands 1975)
is fitted to the upper part of the histogram, on a grid of shapes and scales, and each fit is weighed by its
posterior probability. No single bin can move that far.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from gateway.barrier import Floats
from gateway.estimates.intervals import Noisy

_FITTED = 90  # the fit takes in this many deviations' worth of people, from the top down
_MOST_FITTED = 1 / 3  # but no more than this share of them, since the law is one of tails
_MOST_SKIPPED = 4  # bins at its start
_SKIP_COST = 6  # in squared deviations of misfit, that leaving out one of them must save
_LEAST_FITTED = 8  # deviations' worth of people who must remain
_EMPTY_BINS = 16  # past the last that stands out; they too are evidence
_MISFIT = 0.03  # the share by which a bin may differ from the law, noise apart
_WIDTHS, _POOR_FIT = (1, 2, 4), 2
_SHAPES = np.linspace(-1.225, 1.325, 52)[:, None, None]  # under 0 it ends; from 1/2 on it has no variance
_SCALES = np.geomspace(0.004, 10, 80)[None, :, None]  # in multiples of the size at which the fit begins
# In logarithms. A shape of 0.15 is about a lognormal's. A Pareto law's shape equals its scale, and one far
# above the scale would be a cliff with a heavy tail behind it.
_PRIOR = -(((_SHAPES - 0.15) / 0.35) ** 2 + (np.maximum(_SHAPES - 1.5 * _SCALES, 0) / 0.08) ** 2)[..., 0] / 2
_REACH = 2 ** (np.arange(81) / 8)  # multiples of the bound at which the law is read
_FAR, _FAR_ROW = 4, 8
_OPEN_SHAPE, _HEAVY_SHAPE = 0.55, 0.6  # with more, tails that plainly thin out would be warned of too
_UNEVEN = 2  # how many times its even part of the excess one cell may lack
_THINNEST = 0.5  # deviations' worth of people in a bin, below which they count as noise
_LEVELS = (np.arange(100) + 0.5) / 100
_NORMAL = np.array(list(map(NormalDist().inv_cdf, _LEVELS)))
_HIDDEN = 5  # deviations' worth of people, whose law the histogram says little about
_PRUDENT_SHAPE = 0.5  # the heaviest tail that has a variance
_WILD = 0.2  # the weight of heavier ones in a margin. They need evidence, and the warning stands for them
_TRIED = 2 ** (np.arange(-48, 137) / 8)  # multiples of the last size that stands out
_CHOSEN = slice(0, 105, 2)  # those at the edges of bins, with room above for what they cut


class Lattice(NamedTuple):
    """A guess at which sizes occur. The empty bins between them must not pass for the end of the tail."""

    root: int  # 1 for whole multiples of the unit, 2 for their square roots too, 0 for any size
    unit: float = 1


class Excess(NamedTuple):
    """The sum, over all people, of how far their size passes the bound."""

    values: Floats  # equally likely ones
    far: float  # the part of it that lies past four times the bound is less than this, 97 times in 100

    def allowance(self, deviation: float, risk: float) -> float:
        """What the margin of noise with this deviation must gain, in order to cover the excess too."""
        noise, level = deviation * _NORMAL, 1 - max(risk, 0.01)
        both = np.quantile(np.abs(self.values[:, None] + noise), level)
        return max(float(both - np.quantile(np.abs(noise), level)), 0)

    def as_shares(self, scale: float) -> Losses:
        return Losses(self.values[2::5] * scale, self.far * scale)


class Losses(NamedTuple):
    """An excess as a share of each total, so that it can be stored with cells that are later used apart."""

    shares: Floats  # equally likely ones
    far: float

    def of(self, noisy: Noisy, weights: Floats) -> Clipped:
        usual = math.sqrt(np.nanmean(noisy.totals**2)) or 1
        return Clipped(Excess(self.shares, self.far), 1, usual, 1, weights)


class Clipped(NamedTuple):
    """An excess, and the totals that it is missing from."""

    excess: Excess
    length: float  # their norm
    least: float  # each one's part of that norm, if they were all alike
    sizes: float  # the sum of people's clipped norms. It passes `length` if they are in different cells
    weights: Floats | float = 1.0  # where the totals come from releases that lost more or less

    def shares(self, totals: Floats) -> Floats:
        """The part of the excess that each of these, or each sum of them, may lack."""
        return np.maximum(np.abs(totals) / (self.length or 1), self.least) * self._apart * self.weights

    @property
    def _apart(self) -> float:
        return min(1.0, _UNEVEN * max(self.length / (self.sizes or math.inf), self.least))

    def losses(self) -> Losses:
        return self.excess.as_shares(self._apart / (self.length or 1))

    def allowances(self, noisy: Noisy, risk: float) -> Floats:
        shares = self.shares(noisy.totals)
        scales = np.sqrt(noisy.variance) / shares
        grid = np.unique(np.geomspace(scales.min(), scales.max(), 8))
        return shares * np.interp(scales, grid, [self.excess.allowance(scale, risk) for scale in grid])

    def biases(self, noisy: Noisy, risk: float) -> Floats:
        """What each may lack, whatever its noise. Unlike allowances, these can be added up."""
        return self.shares(noisy.totals) * float(np.quantile(self.excess.values, 1 - risk))

    def is_large(self, noisy: Noisy) -> bool:
        """Whether more was probably cut than the noise hides."""
        return bool((self.biases(noisy, 0.5) > np.sqrt(noisy.variance)).any())

    def is_unbounded(self, noisy: Noisy) -> bool:
        """Whether enough may lie far past the limit to matter. Only the fitted law speaks for that part."""
        return bool((self.shares(noisy.totals) * self.excess.far > np.sqrt(noisy.variance) / 2).any())


@dataclass(frozen=True)
class Tail:
    """How many people pass each size: as seen up to `start`, and from there by equally likely laws."""

    sizes: Floats  # the middles of the bins below `start`
    people: Floats  # in each of them
    start: float = math.inf
    hidden: float = 1.0  # so few people cannot be told from noise
    laws: Floats = field(default_factory=lambda: np.array([[0.0], [1], [1], [0], [1]]))  # see `_fits`
    most: float = math.inf  # a size that nobody can pass

    def excess(self, bound: float, largest_row: float = 0) -> Excess:
        """One row may lie far past the bound if nothing limits it, and likely does if its bound says so."""
        values = self.excesses(bound * _REACH)
        feared = _OPEN_SHAPE if math.isinf(largest_row) else _HEAVY_SHAPE
        wild = self.excesses(bound * _REACH, feared) if largest_row > _FAR_ROW * bound else values
        weights = np.where(self.laws[1] > _PRUDENT_SHAPE, _WILD, 1)
        likely = np.quantile(values[:, 0], _LEVELS, weights=weights, method="inverted_cdf")
        return Excess(likely, float(np.quantile(wild[:, _REACH.searchsorted(_FAR)], 0.97)))

    def losses(self, bound: float, largest_row: float, times: float) -> Losses:
        """For totals that are not known yet, over which people's sizes are spread."""
        return self.excess(bound, largest_row).as_shares(
            times * _UNEVEN / (self.clipped_sum(bound) or math.inf)
        )

    def best_bound(self, top: float, deviation: float, share: float) -> float:
        """The bound with the least error in a total that bears this `share` of what it cuts.

        `deviation` is the noise for a bound of one. The logarithm makes it the bound that is expected to come
        closest, as a ratio, to the best in hindsight; or the few heaviest laws would decide alone.
        """
        bounds = top * _TRIED
        errors = np.hypot(deviation * bounds, share * self.excesses(bounds, _PRUDENT_SHAPE))
        return float(bounds[_CHOSEN][np.log(errors).mean(axis=0)[_CHOSEN].argmin()])

    def clipped_sum(self, bound: float) -> float:
        """The sum of all people's sizes, each cut to the bound."""
        sizes = np.geomspace(min(self.start, bound), bound, 16)
        cut = self.excesses(sizes)[:, 0] + self.laws[0] * sizes[0]
        seen = np.minimum(self.sizes, sizes[0]) - np.maximum(self.sizes - bound, 0)
        return float(cut.mean() + seen @ self.people)

    def excesses(self, bounds: Floats, least_shape: float = -math.inf) -> Floats:
        """For each law and bound. The bounds rise in small steps, and what lies past the last is left out.

        The few people whom the noise hides are taken to have a tail of at least that shape.
        """
        count, shape, scale, root, unit = self.laws[..., None]
        reach = _reach(bounds / unit, self.start / unit, scale, root)
        bend = (np.maximum(count / self.hidden, 1) ** shape - 1) / shape
        after = np.maximum(reach - bend, 0) / (1 + shape * bend)
        past = (
            count * _beyond(np.minimum(reach, bend), shape) * _beyond(after, np.maximum(shape, least_shape))
        )
        past[(past < 0.5) | (bounds >= self.most)] = 0  # the law goes on for ever, and people do not
        strips = np.pad((past[:, 1:] + past[:, :-1]) / 2 * np.diff(bounds), ((0, 0), (0, 1)))
        seen = np.maximum(np.minimum(self.sizes, self.most) - bounds[:, None], 0) @ self.people
        return np.asarray(strips[:, ::-1].cumsum(axis=1)[:, ::-1] + np.maximum(seen, 0))

    @property
    def everybody(self) -> float:
        return float(self.people.sum() + self.laws[0].mean())


def seen_tail(people: Floats, ends: Floats, root: int) -> Tail:
    """People who are known to be there, each taken to be in the middle of their bin."""
    edges = _between(ends[: len(people) + 1], root)
    return Tail(np.minimum((edges[:-1] + edges[1:]) / 2, ends[1 : len(edges)]), people)


def fitted_tail(
    people: Floats, ends: Floats, lattices: Sequence[Lattice], deviation: float, top: int
) -> Tail:
    """`ends` are the bins' edges, and `top` is the last bin that stands out."""
    # Bins count as they are, noise and all, from where the people begin: a cut at zero would bias them.
    lowest = int(np.argmax(np.cumsum(people[top::-1] - _THINNEST * deviation)))
    highest = top + int(np.argmax(np.cumsum(people[top:] - _THINNEST * deviation)))
    seen = np.where(np.arange(len(people)) >= top - lowest, people, 0)[: highest + 1]
    above = np.cumsum(seen[::-1])[::-1]
    enough = above >= min(_FITTED * deviation, _MOST_FITTED * above.max())
    first = min(int(np.flatnonzero(enough)[-1]), top)

    @cache
    def fitted(first: int, width: int) -> tuple[Floats, float]:
        """The fits from that bin on, and a doubt: a poor fit must not make one law look certain."""
        starts = np.arange(first, min(top + 1 + _EMPTY_BINS, len(people)), width)
        edges = ends[np.append(starts, min(starts[-1] + width, len(people)))]
        bins = np.add.reduceat(people[: starts[-1] + width], starts)
        fits = np.stack([_fits(bins, edges, one, deviation * width**0.5) for one in lattices], axis=1)
        return fits, max(1.0, fits[0].min() / len(bins) / 1.5)

    def misfit(at: int) -> float:
        return float((fitted(at, 1)[0][0] - 2 * _PRIOR).min() + _SKIP_COST * at)

    # A heap at the start makes the tail behind it look steep. So the fit leaves out bins that spoil it.
    later = (at for at in range(first + 1, top)[:_MOST_SKIPPED] if above[at] >= _LEAST_FITTED * deviation)
    first = min([first, *(at for at in later if fitted(at, 1)[1] < _POOR_FIT)], key=misfit)
    # Heaped sizes, such as multiples of one price, fit a smooth law only in wider bins.
    for width in _WIDTHS:
        fits, doubt = fitted(first, width)
        if doubt < _POOR_FIT:
            break
    weights = np.exp((fits[0].min() - fits[0]) / 2 / doubt + _PRIOR).cumsum()
    laws = fits[1:].reshape(5, -1)[:, weights.searchsorted(_LEVELS * weights[-1])]
    return replace(
        seen_tail(seen[:first], ends, lattices[0].root),
        start=float(ends[first]),
        hidden=_HIDDEN * deviation,
        laws=laws,
    )


def _between(sizes: Any, root: Any) -> Floats:
    """Where a smooth law has to be read, so that it counts the people past each size."""
    power = np.maximum(root, 1)
    return np.asarray(np.where(root, (np.floor(sizes**power * (1 + 1e-9)) + 0.5) ** (1 / power), sizes))


def _reach(sizes: Floats, start: Any, scale: Floats, root: Any) -> Floats:
    """How far each size lies past the start, in scales."""
    return np.asarray(np.maximum(_between(sizes, root) / _between(start, root) - 1, 0) / scale)


def _beyond(reach: Floats, shape: Floats) -> Floats:
    """The share of a law's people who pass that."""
    base = 1 + shape * reach
    return np.where(base > 1e-3, np.maximum(base, 1e-3) ** (-1 / shape), 0)


def _fits(people: Floats, ends: Floats, lattice: Lattice, deviation: float) -> Floats:
    """For each shape and scale: the squared misfit in deviations, then the law in full."""
    root, unit = lattice
    shares = -np.diff(_beyond(_reach(ends / unit, ends[0] / unit, _SCALES, root), _SHAPES))
    weights = 1 / (deviation**2 + (_MISFIT * np.maximum(people, 0)) ** 2)
    matched = (shares * people * weights).sum(axis=2)
    count = np.maximum(matched / ((shares**2 * weights).sum(axis=2) + 1e-300), 0)
    misfit = (people**2 * weights).sum() - count * matched
    return np.array(np.broadcast_arrays(misfit, count, _SHAPES[..., 0], _SCALES[..., 0], root, unit))
