"""The statistics of a design on knots, from those of its single lags: B' G B.

That needs only correlations, so it is the cheaper way when the windows are short beside the record.
"""

import copy
from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ...kalman.compiled import Array
from ...problem.design import Design
from ...terms.noise import Noise
from .moments import Moments, Whitened


def moments_of(design: Design, noise: Noise) -> Moments:
    """Return a design's statistics, by the cheaper way."""
    lags = sum(len(span.lags) for span in design.spans)
    correlates = design.on_knots and not design.irregular and noise.autoregressive and design.weights is None
    return (Reduced if correlates and 2 * lags**2 < len(design.rows) * design.size else Moments)(design, noise)


def _single_lags(design: Design) -> Design:
    return replace(design, spans=[span._replace(knots=None) for span in design.spans])


def _congruent(basis: Array, matrix: Array) -> Array:
    return blas.dgemm(1.0, basis, blas.dgemm(1.0, matrix.T, basis), trans_a=True).T


class Reduced(Moments):
    """`Moments` that hold every lag, and answer in terms of the knots."""

    def __init__(self, design: Design, noise: Noise) -> None:
        self.noise = noise
        self.lagged = Moments(_single_lags(design), noise)
        self.written = False
        blocks = [span.knots.expand(np.eye(span.size)) if span.knots else np.eye(span.size) for span in design.spans]
        self.basis = np.asfortranarray(linalg.block_diag(*blocks, 1.0))
        self._last = None

    def joined(self, design: Design, since: int) -> "Reduced":
        out = copy.copy(self)
        out.lagged = self.lagged.joined(_single_lags(design), since)
        out._last = None
        return out

    def whitened(self, z: Array) -> Whitened:
        last = self._last
        if last is None or last[0] != z.tobytes():
            whole = self.lagged.whitened(z)
            last = self._last = z.tobytes(), whole._replace(gram=_congruent(self.basis, whole.gram))
        return last[1]

    def gradient(self, z: Array, weights: Array) -> tuple[Array, Array]:
        return self.lagged.gradient(z, _congruent(self.basis.T, weights))
