"""The search for quantiles, in all cells at once.

A probe asks each cell for (the weight at or below a point) - (half of its whole weight). With the cell's
noisy size, that gives the gap at any level. So levels share their probes, and one near an end has no more
noise in them than a median does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from gateway.barrier import Floats, GaussianNoise, Grid, Noise, RankProbe, Ranks, Strategy, pack
from gateway.estimates.crossings import (
    EXACT_RANKS,
    bracket,
    last_place,
    likely,
    median_place,
    next_place,
    runs_among,
)
from gateway.estimates.intervals import Noisy
from gateway.mechanisms.rank_scales import DIGITS_PER_SCAN, Bins, Scale
from gateway.queries.objects import StrategyContext
from gateway.queries.statistical import StatisticalQuery

_RUNAWAY = 1e-3  # the chance that noise carries a search past the last row
_CERTAIN = 1e-3  # about the risk that a 95% margin takes on one probe
_POOLED = 3  # probes that a search has near its rank, at the least
_ASIDE = 1.2  # deviations by which probes aim above and below the rank in turn, so that they show the slope
_FAR = 1.1  # times the least gap that is certain: where a probe aims in order to end a margin
_RUNG = 2.25  # times that gap, within which one does
_FOLLOWED = (1e-4, 0.1, 0.5, 0.9, 1 - 1e-4)  # shares of a posterior: a scan's ends, and where it is fine
_ROOM = 3  # deviations that should fit between a level and the nearer end of the rows
_FAINT = 1.5  # deviations between them, below which the rows beyond a level are lost in the noise
_WORTH_LOWERING = 0.8  # the share of the found limit under which a lower one repays a draw and a scan
_SPARING = 10  # digits from which a search can spare draws; with fewer, it needs each to reach a whole number
_LARGE = 256  # deviations in a cell's size, past which most digits are spent before the noise is felt
_SIZES = 1.3  # draws of the sizes for each probe in doubt, at a level near an end


@dataclass(frozen=True, slots=True)
class Target:
    """One search. A precise interpolated level has two: for the row before it, and for the row after."""

    level: int  # its number
    fraction: float
    precise: bool  # whether the noise lets single rows be told apart
    row: int | None  # 0 or 1, where there are two

    def rank(self, sizes: Floats) -> Floats:
        rows = np.maximum(np.rint(sizes), 1)
        if self.row is not None:
            return np.asarray(np.floor(self.fraction * (rows - 1)) + self.row + 0.5)
        return np.ceil(self.fraction * rows - 1e-9) - 0.5 if self.precise else self.fraction * sizes

    def share(self, sizes: Floats) -> Floats | float:
        """The weight of this target in the value of its level."""
        after = self.fraction * (np.maximum(np.rint(sizes), 1) - 1) % 1
        return 1 if self.row is None else after if self.row else 1 - after


class RankSearch:
    """One search. It draws the sizes, and then a probe, or the sizes again, for each target and digit."""

    def __init__(
        self,
        context: StrategyContext,
        weight: StatisticalQuery,
        targets: Sequence[Target],
        scale: Scale,
        noise: Noise,
    ) -> None:
        self._context, self._weight, self._noise = context, weight, noise
        self._targets, self._scale = targets, scale
        most = len(targets) * scale.digits
        self._places, self._halves = np.zeros((2, most, context.cells.count))
        self._levels = np.full(most, -2)  # for which each probe was made
        self._probes, self._turns = 0, [0] * len(targets)
        self._sizes: list[Floats] = []
        self._certain = noise.tail(_CERTAIN)  # in deviations
        self._deviation = 0.0  # of a probe; that of a size is twice as much

    def run(self, grid_for: Callable[[float | None], Grid]) -> Strategy:
        context, noise, scale = self._context, self._noise, self._scale
        value, everything = context.columns[self._weight.value], np.full(context.cells.count, np.inf)
        grid = grid_for(context.limit(self._weight))

        def scan(bins: Bins) -> tuple[Bins, Ranks]:
            return bins, Ranks(context.rows, context.cells, bins.formula(value), grid)

        # A lone search mostly stays where the scale is straight, and a scan of that part alone is quicker.
        is_lone = len(self._targets) == context.cells.count == 1 and scale.straight_from < 0.25
        bins, ranks = scan(Bins(scale, scale.straight_from if is_lone else 0))
        self._sizes = [(yield RankProbe(noise, ranks, everything, Fraction(0)))]
        if lower := self._lower_limit(grid.bound):
            self._sizes, grid = [], grid_for(lower)
            bins, ranks = scan(Bins(scale))
        self._deviation = noise.deviation(grid.bound) / 2
        for digit in range(scale.digits):
            if digit and digit % DIGITS_PER_SCAN == 0:
                bins, ranks = scan(self._finer(digit))
            for at, target in enumerate(self._targets):
                if self._needs_sizes(target):
                    self._sizes.append((yield RankProbe(noise, ranks, everything, Fraction(0))))
                    continue
                self._turns[at] += 1
                place = self._next_place(target, (-1) ** self._turns[at], is_late=bins.depth > 0)
                if not bins.depth and (place < bins.low).any():
                    bins, ranks = scan(Bins(scale))
                place = bins.nearest_edge(place)
                self._halves[self._probes] = yield RankProbe(noise, ranks, place * bins.parts, Fraction(1, 2))
                self._places[self._probes], self._levels[self._probes] = place, target.level
                self._probes += 1
        return self._packed({"limit": grid.bound, "lowered": bool(lower)})

    def _lower_limit(self, limit: float) -> float | None:
        """A limit with less noise, if even the largest cell would lose a level in that of the found one.

        Clipping only reweights people, and margins allow for that. It stops at the usual person's size.
        """
        usual = self._context.found(self._weight).usual if self._weight.find_limit else 0
        each = self._noise.deviation(1) / 2  # a probe's deviation, for each row of the limit
        if not usual or self._scale.digits < _SPARING or each * limit <= EXACT_RANKS:
            return None
        least, rows = max(math.ceil(usual), 2), float(self._sizes[0].max(initial=0))
        beyond = (rows * min(target.fraction, 1 - target.fraction) for target in self._targets)
        # A level that is lost under any limit has no say.
        wanted = (math.ceil(rows / _ROOM / each) for rows in beyond if rows > least * each)
        lower = max(min(wanted, default=limit), least)
        return lower if lower < _WORTH_LOWERING * limit else None

    @property
    def _size(self) -> Floats:
        return np.asarray(sum(self._sizes) / len(self._sizes))

    @property
    def _guard(self) -> float:
        """The rows by which a search stays clear of either end, past which all probes look alike."""
        return self._deviation * math.sqrt(1 / _POOLED + 1 / len(self._sizes)) * self._noise.tail(_RUNAWAY)

    def _seen(self, target: Target, aside: Floats | float = 0) -> tuple[Floats, Floats]:
        """The places that a search reads, and their gaps in deviations from so far above its rank."""
        size, near = self._size, _near(self._levels, target.level)
        rank = _guarded(target.rank(size), size, self._guard, target.fraction)
        rank = _guarded(rank + aside * self._deviation, size, self._guard)
        return self._places[near], (self._halves[near] + (size / 2 - rank)) / self._deviation

    def _close(self, gaps: Floats) -> Floats:
        """In each cell, how many probes the noise leaves in doubt."""
        return np.asarray((np.abs(gaps) < self._certain).sum(axis=0))

    def _needs_sizes(self, target: Target) -> bool:
        """Whether, in every cell, measuring the size takes more noise from the rank than a probe would."""
        if not self._sizes:
            return True
        worth = _SIZES * abs(2 * target.fraction - 1) * (self._scale.digits >= _SPARING)
        return bool(worth and (len(self._sizes) < worth * self._close(self._seen(target)[1])).all())

    def _next_place(self, target: Target, side: int, *, is_late: bool) -> Floats:
        """Once the noise is felt, it aims to one side: far enough to end the margin there, if none does."""
        places, gaps = self._seen(target)
        if self._scale.digits >= _SPARING:
            aside = np.full(gaps.shape[1], _ASIDE)
            # A margin reaches further by what a found limit cuts, which is not known here.
            for rung in reversed(range(1 + self._weight.find_limit)):
                least = self._certain * _RUNG**rung
                has_end = ((side * gaps > least) & (side * gaps < least * _RUNG)).any(axis=0)
                aside = np.where(has_end, aside, least * _FAR)
            places, gaps = self._seen(target, side * aside * (self._close(gaps) > 0))
        return (next_place if is_late and self._follows_lines else median_place)(places, gaps)

    @property
    def _follows_lines(self) -> bool:
        """That saves digits, which only a large cell is short of. Among whole numbers it would stall."""
        is_large = self._size.max(initial=0) > _LARGE * self._deviation
        return bool(is_large and self._deviation > EXACT_RANKS and not self._scale.is_exhaustive)

    def _finer(self, depth: int) -> Bins:
        far = _FAR * self._certain
        seen = (self._seen(target, aside) for target in self._targets for aside in (-far, 0, far))
        places = np.array([likely(*one, _FOLLOWED) for one in seen])
        roots = [next_place(*self._seen(target)) for target in self._targets if self._follows_lines]
        searched = np.unique(np.append(places[:, 1:-1], roots)).tolist()
        return Bins(self._scale, places.min(initial=1), places.max(initial=0), depth, searched)

    def _packed(self, facts: dict[str, Any]) -> bytes:
        size, made = self._size, slice(self._probes)
        values = np.zeros((self._targets[-1].level + 1, len(size)))
        for target in self._targets:
            place = (last_place if self._deviation > EXACT_RANKS else median_place)(*self._seen(target))
            values[target.level] += target.share(size) * self._scale.value(place)
        facts |= {"deviation": 2 * self._deviation / math.sqrt(len(self._sizes)), "guard": self._guard}
        facts |= {"probe deviation": self._deviation, "levels": self._levels[made].tolist()}
        points = self._scale.value(self._places[made])
        return pack(facts, totals=size, values=values, points=points, halves=self._halves[made])


def _near(levels: Any, number: int) -> Any:
    """A level reads its own probes and its two neighbours'. Reading all would take quadratic time."""
    return np.flatnonzero(np.abs(np.asarray(levels) - number) <= 1)


def _guarded(rank: Floats, sizes: Floats, guard: float, fraction: float = 0.5) -> Floats:
    """The rank, so far from both ends. The minimum and maximum stay twice as far, so that margins can end."""
    room = np.maximum(sizes / 2 - max(0.5, guard * (1 + (fraction in (0, 1)))), 0)
    return np.asarray(rank.clip(sizes / 2 - room, sizes / 2 + room))


def searched(
    seen: dict[str, Any], number: int, q: float, sizes: Noisy, risk: float, *, whole: bool
) -> Floats:
    """A level's value and the two ends of its interval, in each cell."""
    near, size, inner = _near(seen["levels"], number), sizes.totals, 0 < q < 1
    # The ends are only ever quantiles near the ends, and their margins are about those.
    rank = q * size if inner else _guarded(q * size, size, seen["guard"], q)
    of_size = (0.5 - q) ** 2 * sizes.variance * inner
    # Only a probe with a gap near zero can mislead. Where few rows lie beyond the level, all have such gaps,
    # so the risk is divided among all the runs of probes that are read, and not just among the probes.
    is_faint = np.minimum(rank, size - rank) < _FAINT * seen["probe deviation"]

    def reach(run: int) -> Floats:
        return np.where(is_faint, reach_of(run, runs_among(len(near))), reach_of(run, len(near)))

    def reach_of(run: int, tests: int) -> Floats:
        each = risk / max(tests, 1)
        # The mean of many Laplace draws is nearly normal.
        tail = GaussianNoise.tail(each) + (sizes.tail(each) - GaussianNoise.tail(each)) / math.sqrt(run)
        noise = np.sqrt((tail * seen["probe deviation"]) ** 2 / run + sizes.tail(each) ** 2 * of_size)
        return np.asarray(noise + sizes.allowance * max(q, 1 - q) + inner)

    low, high = bracket(seen["points"][near], seen["halves"][near] + (size / 2 - rank), reach)
    if whole:
        low, high = np.ceil(low), np.floor(high)
    value = seen["values"][number]
    if seen["probe deviation"] > EXACT_RANKS:
        value = value.clip(low, high)
    return np.array([value, low, high])
