"""Starting a pmw model from a publication, by laying its graphical model over the pmw domain's cells."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

import numpy as np

from gateway.models.domain import Dimension, ModelDomain
from gateway.models.graphical import fitted_model
from gateway.models.publication import Floats, Publication, PublishedColumn

_DOUBT = 1e-3  # the part of the rows that stays independent, so that later evidence can correct any cell


def published_start(domain: ModelDomain, publication: Publication) -> dict[str, Floats]:
    """The chances of the published places, and each value's place. An unpublished column has just one."""
    model = fitted_model(publication, publication.sizes.keys() & domain.names)
    order = [list(model.places).index(name) for name in domain.names if name in model.places]
    # A last place on each axis stands for the values that the model lacks.
    chances = np.pad(model.joint().transpose(order), (0, 1))
    start = {"published": chances.reshape([len(model.places.get(name, ())) + 1 for name in domain.names])}
    for axis, (name, dimension) in enumerate(zip(domain.names, domain.dimensions, strict=True)):
        places = np.zeros(len(dimension.values))
        if name in model.places:
            places[:] = _places(dimension, publication.column(name), model.places[name].tolist())
        start[f"places {axis}"] = places
    return start


def as_published(independent: Floats, start: Mapping[str, Any]) -> Floats:
    """The counts, moved to where the publication has them. Within a published bin they keep their shares."""
    places = [start[f"places {axis}"].astype(np.int64) for axis in range(independent.ndim)]
    cells = np.ix_(*places)
    sums = np.zeros(start["published"].shape)
    np.add.at(sums, cells, independent)
    counts: Floats = independent * (_DOUBT + start["published"][cells] * sums.sum() / sums[cells])
    counts *= start.get("total", sums.sum()) / counts.sum()
    return counts


def _places(dimension: Dimension, column: PublishedColumn, modelled: list[int]) -> list[int]:
    published = {value: place for place, value in enumerate(column.places)}
    kept = {place: at for at, place in enumerate(modelled)}
    cuts: Any = column.cuts
    declared: Any = dimension.declared
    if cuts:
        published |= {value: bisect_right(cuts, value) for value in declared}
    return [kept.get(published.get(value, -1), len(modelled)) for value in dimension.values]
