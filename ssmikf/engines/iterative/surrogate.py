"""A surrogate for one block of G that the Kalman smoother can solve exactly.

The input is replaced by a fitted AR process, so Ĝ = S Γ S, where Γ is that process's correlation
matrix and S² the true diagonal of G. Γ⁻¹ is banded. Having information Ĝ about g is then the
same as observing S g through moving-average noise.
"""

from functools import cached_property

import numpy as np
from scipy import fft

from ...kalman import banded
from ...kalman.banded import Band, Innovations
from ...kalman.chain import Chain
from ...kalman.compiled import Array
from ...problem.convolution import correlate
from ...problem.design import Span
from ...terms.parameters import levinson
from .burg import fit_track, prediction_gains
from .products import Products, filtered

_CHEAP = 5e6  # lags times order², for a pass of the filter
_DEAR = 1e9
_ORDERS = 8, 48  # the least and the most that a window can afford
_SHORTEST = 400  # lags, for the fine spectrum to be worth following
_UNEVEN = 0.1  # the mean square of its log over the autoregression's, beyond what chance gives


class Surrogate:
    """Ĝ for one span. `order` fixes the AR order; otherwise it is chosen."""

    def __init__(self, products: Products, span: Span, whitening: Array, order: int | None = None) -> None:
        track = filtered(span.track, whitening)
        self.length = len(span.lags)
        self.scale = np.sqrt(products.energies(Span(track, span.lags)))
        # The end of a sweep may reach the output only through the first lags, where the prior is widest.
        rows = products.low - (span.first + span.last) // 2, products.high - span.first - self.length // 32
        if len(span.track.values) == 1:
            rows = track.start, track.stop + self.length
        if order is None:
            order = _choose_order(Span(track), self.length, *rows)
        reflections = fit_track(track, order, *rows)
        self.order = order
        self.polynomial = np.append(1.0, -levinson(reflections)[0])
        variances = np.cumprod(np.append(1.0, 1 - reflections**2))
        self._innovation = variances[-1]
        self._seen = track, rows
        self._spectra: dict[int, tuple[Array, Array]] = {}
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

    def spectrum(self, frequencies: Array) -> Array:
        """Return that of Γ, at frequencies in radians."""
        return self._innovation / np.abs(np.polyval(self.polynomial, np.exp(1j * frequencies))) ** 2

    @cached_property
    def _leftover(self) -> Array:
        """The autocovariances of what the autoregression leaves of the input, over the variance that it should have."""
        track, (low, high) = self._seen
        values = track.window(low - self.order, high)
        errors = np.convolve(values, self.polynomial, "valid") if self.order else values
        expected = self._innovation * np.einsum("i,i", values, values) + 1e-300
        return correlate(np.pad(errors, (0, self.length)), errors) / expected

    def spectra(self, reach: int) -> tuple[Array, Array]:
        """Return the spectrum of Γ, and the input's own as so many lags resolve it, on an even grid from 0 to π."""
        if reach not in self._spectra:
            size = 2 * fft.next_fast_len(reach // 2 + self.order + 1, real=True)
            share = np.arange(reach) / reach
            parzen = np.where(share < 0.5, 1 - 6 * share**2 * (1 - share), 2 * (1 - share) ** 3)
            ratio = 2 * fft.rfft(self._leftover[:reach] * parzen, size).real - self._leftover[0]
            rough = self._innovation / np.abs(fft.rfft(self.polynomial, size)) ** 2
            self._spectra[reach] = rough, rough * np.maximum(ratio, 1e-8)
        return self._spectra[reach]

    @cached_property
    def uneven(self) -> bool:
        """Whether the input's spectrum has peaks or gaps that the autoregression misses."""
        track, (low, high) = self._seen
        if self.length < _SHORTEST or len(track.values) == 1 or self.order > _ORDERS[1]:
            return False
        rough, fine = self.spectra(self.length)
        logs = np.log(fine / rough)
        return bool(np.mean(logs**2) > _UNEVEN + self.length / (high - low) or logs.max() > 3)

    def whiten(self, data: Array) -> Array:
        """Return data whose noise is white."""
        return self._noise.whiten(data[None])[0] if self.order else data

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
    top = min(length - 1, max(int((_CHEAP / length) ** 0.5), _ORDERS[0]), _ORDERS[1])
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
