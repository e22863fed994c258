"""Logistic regression by diffprivlib: a JSON request in, and each run's coefficients out, intercept first."""

import json
import sys
import warnings

import numpy as np
from diffprivlib.models import LogisticRegression


def fits(features, labels, bounds, epsilon, runs, inverse_ridge):
    """The features are centred and scaled from their public bounds, as the gateway's are."""
    low, high = np.array(bounds, float).T
    middle, half = (low + high) / 2, (high - low) / 2
    scaled = (np.array(features) - middle) / half
    for _ in range(runs):
        model = LogisticRegression(
            epsilon=epsilon, data_norm=len(half) ** 0.5, C=inverse_ridge, max_iter=1000
        )
        slopes = model.fit(scaled, np.array(labels)).coef_[0] / half
        yield [model.intercept_[0] - slopes @ middle, *slopes]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump(list(fits(**json.load(sys.stdin))), sys.stdout)
