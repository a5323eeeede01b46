"""The average over hyperparameters that `mixture.around` takes for one output, taken for many at once."""

import math
from collections.abc import Iterator

import numpy as np

from ..engines.information.spectral import Channels, Posteriors
from ..kalman.compiled import Array
from .mixture import NARROW, SHORT, SURE, UNSEEN, WIDEST

Members = Iterator[tuple[Array, Array, Array, Array]]  # some rows, and their weights, means and variances


def averaged_sd(
    channels: Channels, which: Array, z: Array, centre: Posteriors, information: Array, hessian: Array
) -> Array:
    """Return the sd about the centre's mean, given the information in the prior's parameters and minus the Hessian."""
    curvature = hessian if channels.spectra.order and channels.dof <= SURE else information
    within = centre.variance.copy()
    between = np.zeros_like(within)
    for members in _axes(channels, which, z, centre, curvature), _unseen(channels, which, z, centre):
        for rows, weights, mean, variance in members:
            between[rows] += weights[:, None] * (mean - centre.mean[rows]) ** 2
            within[rows] += weights[:, None] * (variance - centre.variance[rows])
    return np.sqrt((1 + 2 / max(channels.dof - 2, 1)) * np.maximum(within, centre.variance) + between)


def _axes(channels: Channels, which: Array, z: Array, centre: Posteriors, curvature: Array) -> Members:
    """A three-point Gauss-Hermite rule on each principal axis, or a tangent on one that moves the AR coefficient."""
    space = channels.problem.space
    values, vectors = np.linalg.eigh(curvature)
    vectors = np.pad(vectors, [(0, 0), (0, z.shape[1] - values.shape[1]), (0, 0)])
    for value, vector in zip(values.T, np.moveaxis(vectors, 2, 0)):
        tangent = (value > 1) & (np.abs(vector[:, channels.problem.noise_index]).sum(axis=1) > 0.1)
        rows = np.flatnonzero(tangent)
        near = channels.posteriors(which[rows], z[rows] + SHORT * vector[rows] / value[rows, None] ** 0.5)
        yield rows, np.full(len(rows), SHORT**-2), near.mean, centre.variance[rows]
        reach = vector * np.sqrt(3 / np.maximum(value, WIDEST**-2))[:, None]
        shares, drops = np.zeros((2, 2, len(z)))
        means, variances = np.zeros((2, 2, *centre.mean.shape))
        for side, sign in enumerate((-1, 1)):
            for share in 1.0, 0.4:
                rows = np.flatnonzero(~tangent & (shares[side] == 0))
                points = np.clip(z[rows] + sign * share * reach[rows], space.lower, space.upper)
                llf, _, means[side, rows], variances[side, rows] = channels.posteriors(which[rows], points)
                drops[side, rows] = centre.llf[rows] - llf
                shares[side, rows] = share * (drops[side, rows] < 5)
        weights = shares * np.exp(1.5 * shares**2 - np.maximum(drops, 0)) / 6
        weights /= 2 / 3 + weights.sum(axis=0)
        narrow = (value > NARROW) & (shares[0] == shares[1]) & (shares[0] > 0)
        weights[:, narrow] = 1 / np.maximum(2 * drops.sum(axis=0), 4 * shares[0] ** 2 / 6)[narrow]
        for weight, mean, variance in zip(weights, means, variances):
            rows = np.flatnonzero(weight)
            yield rows, weight[rows], mean[rows], variance[rows]


def _unseen(channels: Channels, which: Array, z: Array, centre: Posteriors) -> Members:
    """Where a response shrank to nothing, add the largest of a middling shape that the data allow."""
    faint = -math.log(channels.dof)
    rows = np.flatnonzero(z[:, 0] < faint)
    points = z.copy()
    for hyper in channels.problem.prior.components[0].hypers:
        points[:, 1] = math.log(hyper.grid[len(hyper.grid) // 2])
    allowed = np.full(len(z), np.nan)
    for size in np.arange(max(faint - 8, channels.problem.space.lower[0]), 8, 1.5):
        points[:, 0] = size
        rows = rows[channels.posteriors(which[rows], points[rows], taps=False).llf >= centre.llf[rows] - 1.5]
        allowed[rows] = size
    rows = np.flatnonzero(~np.isnan(allowed))
    points[:, 0] = allowed
    yield rows, np.full(len(rows), UNSEEN), *channels.posteriors(which[rows], points[rows])[2:]
