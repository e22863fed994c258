"""Reading a noisy histogram whose bins grow by a constant factor, and whose top is lost in the noise."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gateway.barrier import Floats

# The chances that empty bins pass for full ones: one anywhere, one just above a full one, and several there.
_FALSE_BIN, _FALSE_NEIGHBOUR, _FALSE_TAIL = 5e-6, 0.01, 1e-3
_HEAP, _THIN_TAIL = 4, 8  # bins


def unseen(deviation: float, tail: Callable[[float], float]) -> float:
    """The count that a bin on its own must pass."""
    return max(deviation * tail(_FALSE_BIN), 0.5)


@dataclass(frozen=True)
class SizeBins:
    """Above the bins that stand out, sizes are taken to thin out at least as fast as a `power` of them.

    >>> bins = SizeBins(np.array([900.0, 400, 100, -1, 2]), 2.0 ** np.arange(5), 4, lambda _: 3)
    >>> bins.smoothed(power=2).round().tolist()
    [900.0, 400.0, 100.0, 4.0, 0.0]
    """

    counts: Floats
    edges: Floats  # the upper ones
    deviation: float
    tail: Callable[[float], float]

    def smoothed(self, power: float) -> Floats:
        """The counts, or zeros if none stands out."""
        counts = np.maximum(self.counts, 0)
        if not (seen := np.flatnonzero(counts > unseen(self.deviation, self.tail))).size:
            return 0 * counts
        counts[: seen[0]], last = 0, seen[-1]
        while (further := self._beyond(last)) > last:
            last = further
        if last + 1 < len(counts):
            following = counts[last + 1] + self.deviation
            steps = 2 if last and counts[last - 1] > counts[last] else 1  # one more bin steadies the ratio
            ratio = min((following / counts[last + 1 - steps]) ** (1 / steps), self._growth**-power)
            first = min(following, counts[last] * ratio)
            counts[last + 1 :] = first * ratio ** np.arange(len(counts) - last - 1)
        return counts

    def _beyond(self, last: int) -> int:
        """A later bin that is not empty: the next, alone or as part of a tail, or the end of a low heap."""
        rest = self.counts[last + 1 :]
        if rest.size and rest[0] > max(self.deviation * self.tail(_FALSE_NEIGHBOUR), 0.5):
            return last + 1
        running = rest[:_THIN_TAIL].cumsum()
        needed = self.deviation * self.tail(_FALSE_TAIL) * np.sqrt(np.arange(1, len(running) + 1))
        if (running > np.maximum(needed, 0.5)).any():  # one bin at a time, since noise far out weighs most
            return last + 1
        heaps = np.convolve(rest, np.ones(_HEAP), "valid") if rest.size >= _HEAP else np.zeros(1)
        if heaps.max() <= unseen(self.deviation, self.tail) * math.sqrt(_HEAP):
            return last
        start = int(heaps.argmax())
        return last + 1 + start + int(np.flatnonzero(rest[start : start + _HEAP] > self.deviation)[-1])

    def total(self, power: float) -> float:
        return float(self._middles @ self.smoothed(power))

    def excesses(self, power: float) -> Floats:
        """For each edge, the total by which sizes pass it."""
        return np.asarray(np.maximum(self._middles[None, :] - self.edges[:, None], 0) @ self.smoothed(power))

    @property
    def _growth(self) -> float:
        return float(self.edges[1] / self.edges[0])

    @property
    def _middles(self) -> Floats:
        return np.asarray(self.edges / np.sqrt(self._growth))
