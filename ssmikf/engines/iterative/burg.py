"""Autoregressions fitted by Burg's method, which is always stable and resolves narrow spectra."""

import numpy as np

from ...data.record import Track
from ...kalman.compiled import Array
from ...problem.design import Span
from ..information.gram import gram


def fit_track(track: Track, order: int, low: int, high: int, floor: float = 1e-8) -> Array:
    """Return the reflection coefficients of a track over positions `low` to `high` - 1."""
    return reflections_of(gram([Span(track, range(order + 1))], low, high), floor)


def prediction_gains(reflections: Array) -> Array:
    """Return the log of the variance over the prediction error's, at orders 0, 1, ..."""
    return -np.cumsum(np.log(np.append(1.0, 1 - reflections**2)))


def reflections_of(products: Array, floor: float = 1e-8) -> Array:
    """Return Burg's reflection coefficients from the Gram matrix of a series' lags, above a spectral `floor`."""
    products = products + (floor * products.diagonal().mean() + 1e-300) * np.eye(len(products))
    forward = np.ones(1)
    reflections = []
    for size in range(2, len(products) + 1):
        forward = np.append(forward, 0)
        backward = forward[::-1]
        block = products[:size, :size]
        ahead = np.einsum("ij,j->i", block, forward)
        behind = np.einsum("ij,j->i", block, backward)
        reflections.append(np.clip(2 * (ahead @ backward) / (ahead @ forward + behind @ backward), -1 + 1e-9, 1 - 1e-9))
        forward = forward - reflections[-1] * backward
    return np.array(reflections)
