"""Linear functions of a publication's cells, with the exact covariances of their noise."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gateway.estimates.intervals import Band, Noisy, Places
from gateway.models.publication import Floats, Names, Publication, subsets


@dataclass(frozen=True, eq=False)
class Form:
    """Some cells of one marginal, each of which adds its count, times a weight, to one of `size` totals."""

    publication: Publication
    names: Names
    cells: Places
    groups: Places
    weights: Floats
    size: int
    _summed: dict[Names, tuple[Places, Floats]] = field(default_factory=dict, init=False)

    def totals(self) -> Floats:
        counts = self.publication.marginal(self.names).ravel()[self.cells]
        return np.bincount(self.groups, counts * self.weights, self.size).astype(np.float64)

    def merged(self, places: Places, size: int, times: Floats | None = None) -> Form:
        """The form with its totals multiplied by `times` and added up by place. A place of -1 drops one."""
        groups = places[self.groups]
        kept, weights = groups >= 0, self.weights if times is None else self.weights * times[self.groups]
        return replace(self, cells=self.cells[kept], groups=groups[kept], weights=weights[kept], size=size)

    def covariance(
        self, other: Form, places: Places | None = None, variances: Mapping[Names, float] | None = None
    ) -> Floats:
        """The covariance of each total with the other form's at the same place, or at `places`.

        Centring multiplies by (δ − 1/n) on each axis. Written out, that leaves one product of the two forms
        for each set of columns that they share, with the other columns summed away.
        """
        publication, found = self.publication, np.zeros(self.size)
        sizes, variances = publication.sizes, variances or publication.variances
        shared = tuple(name for name in self.names if name in other.names)
        both = math.prod(sizes[name] for name in (*self.names, *other.names))
        for kept in subsets(shared):
            factor = sum(
                variances[part] * math.prod(sizes[n] ** 2 if n in kept else -sizes[n] for n in part)
                for part in subsets(shared)
                if set(kept) <= set(part)
            )
            found += factor / both * self._products(other, kept, places)
        return found

    def _products(self, other: Form, kept: Names, places: Places | None) -> Floats:
        (keys, mine), (listed, theirs) = self._summed_to(kept), other._summed_to(kept)
        if not len(listed):
            return np.zeros(self.size)
        groups, cells = np.divmod(keys, count := math.prod(self.publication.sizes[name] for name in kept))
        wanted = keys if places is None else places[groups] * count + cells
        at = np.minimum(np.searchsorted(listed, wanted), len(listed) - 1)
        return np.bincount(groups, mine * theirs[at] * (listed[at] == wanted), self.size).astype(np.float64)

    def _summed_to(self, kept: Names) -> tuple[Places, Floats]:
        """In order, the number of each total and each cell of those columns, with its weight."""
        if kept not in self._summed:
            sizes, keys = self.publication.sizes, self.groups
            for name in kept:
                stride = math.prod(sizes[later] for later in self.names[self.names.index(name) + 1 :])
                keys = keys * sizes[name] + self.cells // stride % sizes[name]
            keys, at = np.unique(keys, return_inverse=True)
            self._summed[kept] = keys, np.bincount(at, self.weights, len(keys)).astype(np.float64)
        return self._summed[kept]


def ceiling(publication: Publication, names: Names) -> dict[Names, float]:
    """Variances under which the marginal's cells are independent, and no sum of them has less noise."""
    cells = {part: math.prod(publication.sizes[name] for name in part) for part in subsets(names)}
    most = max(publication.variances[part] * count for part, count in cells.items())
    return {part: most / count for part, count in cells.items()}


@dataclass(frozen=True, slots=True)
class Correlated(Noisy):
    """Totals whose noise goes with that of other totals from the same publication."""

    form: Form = field(kw_only=True)

    def merged(self, places: Places, cells: int) -> Correlated:
        form = self.form.merged(places, cells)
        return replace(self, totals=form.totals(), variance=variance_of(form), form=form)

    def plus(self, other: Noisy, times: float) -> Noisy:
        apart = Noisy.plus(self, other, times)
        variance = np.maximum(apart.variance + 2 * times * self._covariance(other), 0)
        return Noisy(apart.totals, variance, self.limit, self.tail)

    def over(self, count: Noisy, risk: float) -> Band:
        s, n, squared = self.totals, count.totals, self.tail(risk / 2) ** 2
        of_s, of_n, both = (
            squared * part for part in (self.variance, count.variance, self._covariance(count))
        )
        room = n**2 - of_n
        spread = np.sqrt(np.maximum(of_s * room + of_n * s**2 - 2 * both * s * n + both**2, 0))
        clear = (room > 0) & (n > 0)
        low, high = (
            np.where(clear, (s * n - both + side * spread) / room, side * np.inf) for side in (-1, 1)
        )
        return Band(Noisy.over(self, count, risk).value, low, high)

    def _covariance(self, other: Noisy) -> Floats:
        assert isinstance(other, Correlated)
        return self.form.covariance(other.form)


def variance_of(form: Form) -> Floats:
    return np.maximum(form.covariance(form), 0)
