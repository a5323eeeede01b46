"""Maximizing the likelihoods of many outputs at once: a scan over a shared grid, and then Newton steps together."""

import numpy as np

from ..engines.information.spectral import SPACINGS, Channels
from ..kalman.compiled import Array
from .ascent import TOLERANCE

_LARGEST = 16.0  # log size; nearly exact fits need a factorization of their own
_REDDEST = 3.5  # the noise's z; beyond it the knots' AR coefficients are too close to interpolate
_RIVAL = 2.0  # a second peak of the scan is climbed too if its llf is within this of the first
_SHORT = 0.02  # a step in z
_MOST_STEPS = 40


def maximize_each(channels: Channels) -> tuple[Array, Array, Array]:
    """Return the outputs whose optimum the shared decompositions reach, those optima, and minus the Hessians there."""
    lower = channels.problem.space.lower.copy()
    upper = channels.problem.space.upper.copy()
    noise = channels.problem.noise_index
    upper[0] = min(upper[0], _LARGEST)
    lower[noise] = -_REDDEST
    upper[noise] = _REDDEST
    faint = -np.log(channels.dof) - 5  # smaller sizes are all alike
    which, starts = _scan(channels, np.append(lower[0], np.arange(faint, upper[0], 0.5)))
    z, llf, curvature, converged = _ascend(channels, which, np.clip(starts, lower, upper), lower, upper)
    order = np.lexsort([-llf, which])
    best = order[np.unique(which[order], return_index=True)[1]]
    inside = (z[:, 0] < upper[0]) & (np.abs(z[:, noise]) < _REDDEST).all(axis=1)
    best = best[(converged & inside)[best]]
    return which[best], z[best], curvature[best]


def _scan(channels: Channels, sizes: Array) -> tuple[Array, Array]:
    """Return each output once or twice, with a point to climb from. The grid takes every second knot."""
    spectra = channels.spectra
    hypers = channels.problem.prior.components[0].hypers
    ends = np.log(hypers[0].grid) / SPACINGS[0] if hypers else np.zeros(1)
    shapes = np.arange(round(ends.min()), round(ends.max()) + 1, 2)
    noises = channels.least_squares_noise() if spectra.order else np.zeros(len(channels))
    tops = [(llf.max(axis=1), sizes[llf.argmax(axis=1)]) for llf in channels.on_grid(sizes, shapes, noises)]
    heights, best = np.transpose(tops, (1, 2, 0))
    padded = np.pad(heights, [(0, 0), (1, 1)], constant_values=-np.inf)
    heights = np.where((heights >= padded[:, :-2]) & (heights > padded[:, 2:]), heights, -np.inf)
    peaks = np.argsort(-heights, axis=1)[:, :2]
    which, rank = np.nonzero(np.take_along_axis(heights, peaks, 1) >= heights.max(axis=1, keepdims=True) - _RIVAL)
    cells = peaks[which, rank]
    others = np.array([shapes[cells] * SPACINGS[0], noises[which]])[spectra.axes]
    return which, np.column_stack([best[which, cells], *others])


def _ascend(channels: Channels, which: Array, z: Array, lower: Array, upper: Array) -> tuple[Array, ...]:
    """Return where each ascent ends, the last likelihood and curvature, and whether it converged."""
    llf, gradient, curvature = channels.differentiate(which, z)
    pace = np.ones((len(z), 1))
    moving = np.arange(len(z))
    for _ in range(_MOST_STEPS):
        here = z[moving]
        slope = gradient[moving]
        held = np.where(slope > 0, here >= upper, here <= lower)
        slope[held] = 0.0
        values, vectors = np.linalg.eigh(curvature[moving] * ~(held[:, None] | held[:, :, None]))
        damping = np.abs(np.einsum("ni,nij->nj", slope, vectors))  # keeps a step near one unit, as in `ascend`
        step = np.einsum("nij,nj,nkj,nk->ni", vectors, 1 / (np.abs(values) + damping + 1e-4), vectors, slope)
        step *= pace[moving]
        trial = np.clip(here + step, lower, upper)
        # Over a short step the quadratic model holds, so its end need not be evaluated.
        done = (slope * step).sum(axis=1) < 2 * TOLERANCE * np.where(np.abs(step).max(axis=1) < _SHORT, 100, 1)
        z[moving[done]] = trial[done]
        moving = moving[~done]
        if not len(moving):
            break
        there = channels.differentiate(which[moving], trial[~done])
        better = there[0] > llf[moving]
        pace[moving, 0] = np.where(better, np.minimum(2 * pace[moving, 0], 1), pace[moving, 0] / 4)
        for kept, new in zip((z, llf, gradient, curvature), (trial[~done], *there)):
            kept[moving[better]] = new[better]
    return z, llf, curvature, ~np.isin(np.arange(len(z)), moving)
