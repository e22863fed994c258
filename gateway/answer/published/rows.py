"""Extra columns that carry the errors of published values through the rest of a statement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import numpy as np

from gateway.answer.published.forms import Correlated, Form, ceiling
from gateway.answer.tables import EstimatedSet
from gateway.barrier import GaussianNoise
from gateway.estimates.estimators import nullable
from gateway.estimates.intervals import Places
from gateway.models.publication import Floats, Names
from gateway.queries.relation import Detail, Sum


@dataclass(frozen=True, slots=True)
class PublishedSet(EstimatedSet):
    def column(self, detail: Detail) -> Sequence[Any]:
        of = Sum(detail.fold, detail.within)
        with np.errstate(all="ignore"):
            match detail.kind:
                case "spread":
                    return nullable(self._spread(of))
                case "correlation":
                    assert detail.beside
                    return nullable(self._correlation(of, detail.beside))
                case "slack":
                    return nullable(self._slack(of))
        return EstimatedSet.column(self, detail)

    def _spread(self, of: Sum) -> Floats:
        fold = self.folds[of.fold]
        if of.within is None:
            return fold.reaches[0] if len(set(fold.estimator.queries)) == 1 else fold.noise
        places, forms = self._places(of), self._forms(of)
        rounding = np.bincount(places, self.shown) / 12 * (fold.estimator.unit == "rows")
        variance = np.maximum(_covariance(forms, forms), 0) + rounding
        return np.sqrt(variance)[places] * GaussianNoise.tail(fold.risk / 2)

    def _correlation(self, of: Sum, beside: Sum) -> Floats:
        """`beside` is of single cells, or else of the same partitions."""
        mine, theirs, places = self._forms(of), self._forms(beside), self._places(of)
        both = (
            _covariance(theirs, mine, places) if beside.within is None else _covariance(theirs, mine)[places]
        )
        sizes = _covariance(mine, mine)[places] * _covariance(theirs, theirs)[self._places(beside)]
        return np.clip(np.nan_to_num(both / np.sqrt(sizes), posinf=0, neginf=0), -1, 1)

    def _slack(self, of: Sum) -> Floats:
        forms = self._forms(of)
        publication = forms[0].publication
        most = ceiling(publication, publication.ordered(name for form in forms for name in form.names))
        ratio = _covariance(forms, forms, None, most) / _covariance(forms, forms)
        return np.maximum(np.nan_to_num(ratio, posinf=0, neginf=0) - 1, 0)

    def _places(self, of: Sum) -> Places:
        """The partition of each cell."""
        if of.within is None:
            return np.arange(len(self.shown))
        numbers: dict[tuple[Any, ...], int] = {}
        keys = (tuple(self.keys[at][cell] for at in of.within) for cell in range(len(self.shown)))
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    def _forms(self, of: Sum) -> list[Form]:
        """Those whose sum moves as the value does. A total takes in only the cells that show."""
        fold, places = self.folds[of.fold], self._places(of)
        size = int(places.max()) + 1
        places = places if of.within is None else np.where(self.shown, places, -1)
        return [
            cast(Correlated, fold.answers.totals[query]).form.merged(places, size, fold.slope(query))
            for query in dict.fromkeys(fold.estimator.queries)
        ]


def _covariance(
    these: Sequence[Form],
    those: Sequence[Form],
    places: Places | None = None,
    variances: Mapping[Names, float] | None = None,
) -> Floats:
    return sum((a.covariance(b, places, variances) for a, b in product(these, those)), np.zeros(1))
