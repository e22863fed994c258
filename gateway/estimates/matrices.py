"""Linear algebra on one vector or one symmetric matrix for each cell."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gateway.barrier import Floats


def applied(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(-1, -2)


def with_eigenvalues(matrices: Floats, change: Callable[[Floats], Floats]) -> Floats:
    values, axes = np.linalg.eigh(matrices)
    return np.asarray((axes * change(values)[..., None, :]) @ transposed(axes))


def square_root(covariances: Floats) -> Floats:
    """The square root of the nearest valid covariance matrix, since noise may have made these invalid."""
    return with_eigenvalues(covariances, lambda values: np.sqrt(np.maximum(values, 0)))
