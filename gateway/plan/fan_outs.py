"""Bounding the number of combinations of some values, from how many values each allows the others.

This is the chain bound under degree constraints: a shortest path through the sets of things that are fixed.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from adapters.base import checkpoint

Things = frozenset[Hashable]

_MOST_TRIED = 256  # paths; past this the search takes the cheapest next step, and may find a looser bound


@dataclass(frozen=True, slots=True)
class FanOut:
    """For one value of `needs`, `gives` has at most so many. That may depend on what else is fixed."""

    needs: Things
    gives: Things
    most: Callable[[Things], float]


class Dependencies:
    """What has one value once some other things have."""

    def __init__(self) -> None:
        self._free: list[Hashable] = []
        self._waiting: dict[Hashable, list[tuple[Things, Things]]] = defaultdict(list)

    def add(self, needs: Iterable[Hashable], gives: Iterable[Hashable]) -> None:
        pair = frozenset(needs), frozenset(gives)
        for thing in pair[0]:
            self._waiting[thing].append(pair)
        if not pair[0]:
            self._free += pair[1]

    def closure(self, more: Iterable[Hashable], closed: Things = frozenset()) -> Things:
        checkpoint()
        fixed, pending = set(closed), [*more, *self._free]
        while pending:
            if (thing := pending.pop()) not in fixed:
                fixed.add(thing)
                for needs, gives in self._waiting.get(thing, ()):
                    pending += gives if needs <= fixed else ()
        return frozenset(fixed)


def combinations(
    wanted: Things,
    given: Things,
    dependencies: Dependencies,
    fan_outs: Sequence[FanOut],
    known: float = math.inf,
) -> float:
    """The most values of `wanted` for one value of `given`, if that is below what is `known`."""
    order, tried = count(), set[Things]()
    paths = [(1.0, next(order), frozenset[Hashable](), given)]
    taken = 0
    while paths:
        taken += 1
        size, _, before, more = heapq.heappop(paths)
        if (fixed := dependencies.closure(more, before)) in tried:
            continue
        if wanted <= fixed:
            return size
        tried.add(fixed)
        if taken > _MOST_TRIED:
            paths.clear()
        steps = [(s.most(fixed), s.gives) for s in fan_outs if s.needs <= fixed and not s.gives <= fixed]
        if free := [gives for most, gives in steps if most <= 1]:  # no order of these is better than another
            steps = [(1, frozenset().union(*free))]
        for most, gives in steps:
            if size * most < known:
                heapq.heappush(paths, (size * most, next(order), fixed, gives))
    return known
