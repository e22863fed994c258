"""A test of independence for a table with noise, after Kifer and Rogers (2017).

Each cell's misfit is weighed by its variance from sampling and noise together, and the margins are refitted
under those weights. The least misfit then has the usual chi-square law. Without noise it is Pearson's.
"""

from __future__ import annotations

import numpy as np

from gateway.barrier import Floats

_REFITS = 10
_LEAST_VARIANCE, _SPARSE_SHARE = 5, 0.2


def _shares(table: Floats, deviation: float) -> tuple[Floats, Floats]:
    rows, columns = (np.maximum(table.sum(axis), deviation / 100) for axis in (1, 0))
    return rows / rows.sum(), columns / columns.sum()


def is_sparse(table: Floats, deviation: float) -> bool:
    """Whether too many cells are far from normal: the rule of Cochran (1954), with the noise added.

    >>> [is_sparse(np.array([[90.0, 2], [9, 1]]), deviation) for deviation in (0.1, 10)]
    [True, False]
    """
    variances = table.sum() * np.outer(*_shares(table, deviation)) + deviation**2
    return bool(np.mean(variances < _LEAST_VARIANCE) > _SPARSE_SHARE)


def p_value(table: Floats, deviation: float, kurtosis: float = 0) -> float:
    """`deviation` and the excess `kurtosis` are those of the noise in each cell.

    >>> round(p_value(np.array([[30.0, 10], [20, 40]]), 1e-6), 7)
    4.46e-05
    >>> round(p_value(np.array([[30.0, 10], [20, 40]]), 10), 2)
    0.08
    """
    from scipy.special import chdtrc  # it is slow to import

    (height, width), total = table.shape, table.sum()
    rows, columns = _shares(table, deviation)
    weights = 1 / (total * np.outer(rows, columns) + deviation**2)
    # A rare value's total holds the noise of all its cells. From so poor a start, one step is not enough.
    for _ in range(_REFITS):
        rows = (weights * table) @ columns / (weights @ columns**2)
        columns = rows @ (weights * table) / (rows**2 @ weights)
    expected, spread = np.outer(rows, columns).ravel(), weights.ravel() ** -0.5
    # The ways in which an independent table can change: by one row's share, or by one column's.
    ways = np.hstack([np.kron(np.eye(height), columns[:, None]), np.kron(rows[:, None], np.eye(width))])
    ways = np.delete(ways, np.abs(rows).argmax(), axis=1) / spread[:, None]
    basis = np.linalg.qr(ways / np.linalg.norm(ways, axis=0))[0]
    misfit = (table.ravel() - expected) / spread
    misfit -= basis @ (basis.T @ misfit)
    # Heavy-tailed noise widens the law. It is matched in mean and variance (Satterthwaite 1946).
    freedom, free = (height - 1) * (width - 1), 1 - (basis**2).sum(axis=1)
    scale = 1 + kurtosis * ((free * (deviation / spread) ** 2) ** 2).sum() / (2 * freedom)
    return float(chdtrc(freedom / scale, misfit @ misfit / scale))
