"""The margins of a linear model's coefficients, from what its last Newton step measured.

The step's error is the inverse Hessian times the gradient's noise, and times the Hessian's noise over the
distance to the minimum. Arrays have a row for each cell, and lie in whitened coordinates.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gateway.barrier import Floats
from gateway.estimates.matrices import applied, square_root, transposed, with_eigenvalues
from gateway.estimates.sampled import normal_reach

_FLATTEST = 1e-6  # eigenvalue that is more than rounding
_LOST_SHARE = 0.5  # of a coefficient's variance, from directions that are lost in the noise


def _least(noise: Floats, size: int) -> Floats:
    """The eigenvalue below which a Hessian's noise could be all that there is."""
    return np.maximum(noise * max(2.0, math.sqrt(size)), _FLATTEST)[:, None]


def inverse(hessian: Floats, noise: Floats) -> Floats:
    return with_eigenvalues(hessian, lambda values: 1 / np.maximum(values, _least(noise, hessian.shape[-1])))


def margins(
    seen: Mapping[str, Floats], to_units: Floats, risk: float, deviations: float, flags: Floats | None
) -> tuple[Floats, NDArray[np.bool_]]:
    """Half-widths of `to_units` times the scaled coefficients. They are infinite where nothing can be said.

    If the rows just within the clip pull a coefficient one way, those past it may pull it as far again. The
    half-widths allow for that. With them comes where that allowance is most of the half-width.

    The noise passes so many `deviations` with probability `risk`.
    `flags` is given for a logistic loss, whose curvature changes on the way. It marks the two-valued terms.
    """
    hessian, step, blur = seen["hessian"], seen["step"], seen["hessian_noise"]
    size = step.shape[1]
    values, axes = np.linalg.eigh(hessian)
    is_lost, values = values < _least(blur, size), np.maximum(values, _least(blur, size))
    # As in the interval of Fieller (1954), a divisor that may be smaller than it seems widens the margin.
    doubt = np.where(is_lost, 0, np.minimum((deviations * blur[:, None] / values) ** 2, 0.9))
    noise = np.hypot(seen["gradient_noise"], seen["gradient_cut"])
    distance = (step**2).sum(axis=1) + noise**2 * np.where(is_lost, 0, values**-2.0).sum(axis=1)
    noise = np.sqrt(noise**2 + distance * (blur**2 / 2 + (seen["hessian_lost"] / deviations) ** 2))
    if flags is not None:  # what a Newton step leaves is of the second order in the change of the log-odds
        squared = np.abs(step * applied(hessian, step)).sum(axis=1)
        noise = np.hypot(noise, squared * seen["whitening"][:, 0, 0] / math.sqrt(size) / 2)
    solving = transposed(seen["whitening"]) @ axes / values[:, None, :]  # from each axis to the coefficients
    reaches = solving * (noise[:, None] / np.sqrt(1 - doubt))[:, None, :]
    lost = ((to_units @ solving) ** 2 * is_lost[:, None, :]).sum(axis=2) > _LOST_SHARE * (
        (to_units @ solving) ** 2
    ).sum(axis=2)
    widths = deviations * np.linalg.norm(to_units @ reaches, axis=2)
    if flags is not None:
        widths = widths * _for_curvature(seen, deviations * reaches, to_units, flags)
    allowances = np.zeros_like(widths)
    if "pull" in seen:
        gains = np.linalg.norm(to_units @ solving, axis=2)
        pulls = np.abs(applied(to_units @ solving @ transposed(axes), seen["pull"]))
        beyond_noise = np.sqrt(np.maximum(pulls**2 - (gains * seen["pull_noise"][:, None]) ** 2, 0))
        allowances = np.minimum(beyond_noise, gains * seen["heavy_cut"][:, None])
    if "scores" in seen:  # the sandwich of Liang and Zeger (1986)
        sampling = to_units @ solving @ transposed(axes) @ square_root(seen["scores"])
        widths = np.hypot(widths, normal_reach(risk) * np.linalg.norm(sampling, axis=2))
    return np.where(lost, np.inf, widths + allowances), ~lost & (allowances > widths)


def _for_curvature(seen: Mapping[str, Floats], reaches: Floats, to_units: Floats, flags: Floats) -> Floats:
    """How much longer an interval is on the side where the loss flattens out.

    If the log-odds that a coefficient rests on can move by d, that is about 1 / (1 - d/2).
    """
    root = np.asarray(np.linalg.inv(seen["whitening"]), np.float64)
    moments = root @ transposed(root)
    means = moments[:, 0] / moments[:, :1, 0]
    spreads = np.sqrt(np.maximum(np.einsum("cii->ci", moments) / moments[:, :1, 0] - means**2, 0))
    # Each feature's effect over a usual change in it, and in the intercept's place the mean log-odds.
    effects = np.eye(len(flags)) * np.where(flags, 2, 2 * spreads)[:, None, :]
    effects[:, 0] = means
    of_effects, of_coefficients = effects @ reaches, to_units @ reaches
    sizes = np.linalg.norm(of_effects, axis=2)
    together = of_coefficients @ transposed(of_effects)
    together /= np.maximum(np.linalg.norm(of_coefficients, axis=2)[:, :, None] * sizes[:, None, :], 1e-300)
    change = (np.abs(together) ** 3 * sizes[:, None, :]).max(axis=2)
    return np.where(change < 2, 1 / np.maximum(1 - change / 2, 1e-9), np.inf)
