"""The record reduced to [Z y]' Σe⁻¹ [Z y], for any noise parameters, with no new pass over it.

A row that follows p observed ones is whitened by the AR polynomial, so its part comes from
correlations at p more lags. The few others go through the noise's Kalman filter.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from ..kalman.chain import RESTART, thin
from ..kalman.compiled import STEP, Array, compiled, nudged
from ..kalman.filter import whiten
from ..terms.design import Design, Span, gather, slices
from ..terms.noise import Noise
from .gram import gram


class Whitened(NamedTuple):
    """The products, log|Σe|, and the rows that went through the filter."""

    gram: Array
    logdet: float
    rows: Array


def square(rows: Array) -> Array:
    """Return rows' rows, in SciPy's BLAS so that one thread pool does all the work."""
    return blas.dgemm(1.0, rows.T, rows.T, trans_b=True).T


class Moments:
    """The statistics of one design under one kind of noise."""

    def __init__(self, design: Design, noise: Noise) -> None:
        self.noise = noise
        spans, order, rows = [*design.spans, Span(design.target)], noise.order, design.rows
        regular = np.ones(len(rows), bool)
        regular[:order] = False
        if order and rows[-1] - rows[0] >= len(rows):
            regular[order:] = rows[order:] - rows[:-order] == order
        wide = [Span(span.track, range(span.first, span.last + order + 1)) for span in spans]
        places = slices([len(span.lags) for span in wide])
        self.base = np.concatenate([np.arange(k.start, k.stop - order)[:: s.lags.step] for k, s in zip(places, spans)])
        self.lagged = _gram_of_rows(wide, rows[regular] if order else rows)
        self._last: tuple[bytes, Whitened] | None = None
        if order:
            # The p rows before an irregular one fix the noise's state, so the filter needs no others.
            picked = np.unique(np.maximum(np.flatnonzero(~regular)[:, None] - np.arange(order + 1), 0))
            self.gaps = np.where(np.diff(picked) > 1, RESTART, design.gaps(rows[picked]))
            self.rows, self.counted = gather(spans, rows[picked]), ~regular[picked]

    def whitened(self, z: Array) -> Whitened:
        """Return the statistics at the noise parameters `z`."""
        last = self._last
        if last is None or last[0] != z.tobytes():
            products = _filtered(self.lagged, self.base, self.noise.polynomial(z))
            rows, logdet = self._irregular(z) if len(z) else (products[:0], 0.0)
            if len(rows):
                products += square(rows)
            last = self._last = z.tobytes(), Whitened(products, logdet, rows)
        return last[1]

    def gradient(self, z: Array, weights: Array) -> Array:
        """Return the gradient of trace(weights gram) + logdet, for symmetric `weights`."""
        pairs = _shifted_traces(self.lagged, self.base, self.noise.order, weights)
        pulled = blas.dgemm(2.0, weights.T, self.whitened(z).rows.T).T
        slopes = np.empty(len(z))
        for k in range(len(z)):
            polynomial, (rows, logdet) = self.noise.polynomial(nudged(z, k)), self._irregular(nudged(z, k))
            slopes[k] = ((polynomial @ pairs @ polynomial + logdet).imag + np.einsum("ij,ij", pulled, rows.imag)) / STEP
        return slopes

    def _irregular(self, z: Array) -> tuple[Array, float]:
        rows, logs = whiten(thin(self.noise.chain(z), self.gaps), self.rows)
        return rows[self.counted], logs[self.counted].sum()


def _gram_of_rows(spans: list[Span], rows: Array) -> Array:
    """Take the whole run and remove the rows not wanted, unless those are the most."""
    size = sum(len(span.lags) for span in spans)
    if len(rows) == 0 or 2 * len(rows) < rows[-1] - rows[0]:
        total, sign = np.zeros((size, size)), 1
    else:
        low, high = int(rows[0]), int(rows[-1]) + 1
        total, sign = gram(spans, low, high), -1
        if len(rows) == high - low:
            return total
        skipped = np.ones(high - low, bool)
        skipped[rows - low] = False
        rows = low + np.flatnonzero(skipped)
    chunk = max(2**21 // size, 256)
    for first in range(0, len(rows), chunk):
        total += sign * square(gather(spans, rows[first : first + chunk]))
    return total


@compiled
def _filtered(lagged: Array, base: Array, polynomial: Array) -> Array:
    out = np.zeros((len(base), len(base)))
    row = np.empty(len(lagged))
    for c in range(len(base)):
        for k in range(len(row)):
            row[k] = 0.0
        for i in range(len(polynomial)):
            source = lagged[base[c] + i]
            for k in range(len(row)):
                row[k] += polynomial[i] * source[k]
        for j in range(len(polynomial)):
            for d in range(len(base)):
                out[c, d] += polynomial[j] * row[base[d] + j]
    return out


@compiled
def _shifted_traces(lagged: Array, base: Array, order: int, weights: Array) -> Array:
    out = np.zeros((order + 1, order + 1))
    spread = np.zeros(len(lagged) - order)
    for c in range(len(base)):
        for d in range(len(base)):
            spread[base[d]] = weights[c, d]
        for i in range(order + 1):
            for j in range(i + 1):
                row, total = lagged[base[c] + i, j:], 0.0
                for k in range(len(spread)):
                    total += spread[k] * row[k]
                out[i, j] += total
                out[j, i] = out[i, j]
    return out
