"""A surrogate for one block of G that the Kalman smoother can solve exactly.

The input is replaced by a fitted AR process, so Ĝ = S Γ S, where Γ is that process's correlation
matrix and S² the true diagonal of G. Γ⁻¹ is banded. Having information Ĝ about g is then the
same as observing S g through moving-average noise.
"""

from functools import cached_property

import numpy as np

from ...kalman import banded
from ...kalman.banded import Band, Innovations
from ...kalman.chain import Chain
from ...kalman.compiled import Array
from ...problem.design import Span
from ...terms.parameters import levinson
from .burg import fit_track, prediction_gains
from .products import Products, filtered

_CHEAP = 4e7  # lags times order², for a pass of the filter
_DEAR = 1e9


class Surrogate:
    """Ĝ for one span. `order` fixes the AR order; otherwise it is chosen."""

    def __init__(self, products: Products, span: Span, whitening: Array, order: int | None = None) -> None:
        track = filtered(span.track, whitening)
        self.length = len(span.lags)
        self.scale = np.sqrt(products.energies(Span(track, span.lags)))
        middle = (span.first + span.last) // 2
        rows = products.low - middle, products.high - middle
        if len(span.track.values) == 1:
            rows = track.start, track.stop + self.length
        if order is None:
            order = _choose_order(Span(track), self.length, *rows)
        reflections = fit_track(track, order, *rows)
        self.order = order
        self.polynomial = np.append(1.0, -levinson(reflections)[0])
        variances = np.cumprod(np.append(1.0, 1 - reflections**2))
        self.band = Band.inverse_of_ar(self.polynomial, variances[-1], self.length)
        self.band_logdet = -np.log(variances).sum() - (self.length - order - 1) * np.log(variances[-1])

    def run(self, chain: Chain, data: Array | None = None, keep: int = 0) -> tuple[float, float, Innovations]:
        """Return data' Σ⁻¹ data, log|I + K Ĝ|, and the factor of Σ = S K S + Γ⁻¹."""
        square, logdet, factor = banded.run(chain, self.scale, self.band, self.scale if data is None else data, keep)
        return square, logdet - self.band_logdet, factor

    @cached_property
    def _noise(self) -> Innovations:
        nothing = np.zeros((1, 1, 1))
        return self.run(Chain(nothing, nothing, nothing[0], nothing[0], self.length), keep=1)[2]

    def multiply(self, vectors: Array) -> Array:
        """Return Ĝ times each row."""
        return self.scale * (self._noise.solve(self.scale * vectors) if self.order else self.scale * vectors)

    def color(self, white: Array) -> Array:
        """Turn rows of white noise into draws from N(0, Ĝ)."""
        return self.scale * (self._noise.unwind(white) if self.order else white)

    def observation(self, mean: Array, pull: Array) -> Array:
        """Return the data under which taps `mean` leave Z' times the residual equal to `pull`."""
        scaled = np.divide(pull, self.scale, out=np.zeros(self.length), where=self.scale > 0)
        return self.scale * mean + self.band.multiply(scaled)


def _choose_order(span: Span, length: int, low: int, high: int) -> int:
    """Return the lowest order that predicts the input about as well as any affordable one."""
    top = min(length - 1, max(int((_CHEAP / length) ** 0.5), 12), 48)
    gains = prediction_gains(fit_track(span.track, top, low, high))
    order = int(np.argmax(gains >= gains[-1] - 0.03))
    # An input that repeats within the window is predictable only from a whole period back.
    longest = min(length - 1, int((_DEAR / length) ** 0.5))
    if longest > top and gains[-1] < 12 and (period := _period(span, longest, high)) > top:
        return period
    return order


def _period(span: Span, longest: int, high: int) -> int:
    """Return the shortest exact period of the input's last stretch, or 0."""
    values = span.track.window(high - 3 * longest, high)
    tolerance = 1e-6 * np.abs(values).max()
    for period in np.flatnonzero(np.abs(values[-2 : -longest - 2 : -1] - values[-1]) < tolerance) + 1:
        if np.abs(values[period:] - values[:-period]).max() < tolerance:
            return int(period)
    return 0
