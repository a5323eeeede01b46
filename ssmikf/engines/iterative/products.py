"""Products with G = Z' Σe⁻¹ Z by FFT, for problems too large to hold G. Vectors are the rows of a 2-D array."""

from functools import cached_property

import numpy as np
from scipy import fft

from ...data.record import Track
from ...kalman.compiled import Array
from ...kalman.filter import smooth
from ...problem.convolution import correlate
from ...problem.design import Design, Span, gather, slices
from ...terms.noise import Noise


def filtered(track: Track, polynomial: Array) -> Track:
    """Return a track passed through the noise's whitening filter."""
    return track if len(polynomial) == 1 else Track(np.convolve(track.values, polynomial), track.start)


class Products:
    """G for one design at one value of the noise parameters, and Z' Σe⁻¹ y."""

    def __init__(self, design: Design, noise: Noise, z: Array) -> None:
        self.design = design
        self.noise = noise
        self.z = z
        self.low = int(design.rows[0])
        self.high = int(design.rows[-1]) + 1
        self.lagged = design.spans[: len(design.spans) - design.flat]
        self.random = design.size - design.flat
        self.chain = None if noise.white else noise.along(z, design.gaps(design.rows))
        self.unbroken = len(design.rows) == self.high - self.low
        self.polynomial = noise.polynomial(z)

        # The flat effects and y are few columns, so their products with all others are kept.
        plain = [span.track for span in design.spans[len(self.lagged) :]] + [design.target]
        series = [track.window(self.low, self.high) for track in plain]
        self.border = np.empty((len(plain), design.size + 1))
        for row, values in zip(self.border, series):
            weighted = self.weigh(values[:, None])[:, 0]
            row[:] = np.concatenate([self._correlate(weighted), [weighted @ other for other in series]])
        widest = max(len(span.lags) for span in self.lagged)
        self.wrapped = None
        if self.unbroken and noise.autoregressive and self.high - self.low > 2 * widest + noise.order:
            spans = [Span(filtered(span.track, self.polynomial), span.lags) for span in self.lagged]
            self.wrapped = _Wrapped(spans, self.low + noise.order, self.high)

    def weigh(self, series: Array) -> Array:
        """Return Σe⁻¹ times columns that run from the first row to the last, with zeros in unused rows."""
        if self.unbroken and self.chain is None:
            return series
        order = self.noise.order
        out = np.zeros_like(series)
        if self.unbroken and self.noise.autoregressive and len(series) > order:
            for k in range(series.shape[1]):
                out[:, k] = np.convolve(np.convolve(series[:, k], self.polynomial, "valid"), self.polynomial[::-1])
            out[:order] += np.linalg.solve(self.noise.chain(self.z).initial, series[:order])
            return out
        rows = self.design.rows - self.low
        out[rows] = series[rows] if self.chain is None else smooth(self.chain, np.zeros(1), series[rows]).solved
        return out

    def _correlate(self, series: Array) -> Array:
        """Return Z' series for the spans that have a prior."""
        pieces = []
        for span in self.lagged:
            if len(span.track.values) == 1:
                origin = span.track.start + span.first
                products = span.track.values[0] * Track(series, self.low).window(origin, origin + len(span.lags))
            else:
                products = correlate(span.track.window(self.low - span.last, self.high - span.first), series)[::-1]
            pieces.append(products[:: span.lags.step])
        return np.concatenate(pieces)

    @cached_property
    def _first_rows(self) -> Array:
        """The rows that the AR polynomial cannot whiten, whitened."""
        rows = gather(self.lagged, self.design.rows[: self.noise.order])
        return np.linalg.solve(np.linalg.cholesky(self.noise.chain(self.z).initial), rows)

    def __call__(self, vectors: Array) -> Array:
        """Return G times each vector."""
        taps = vectors[:, : self.random]
        effects = vectors[:, self.random :]
        border = self.border[:-1, :-1]
        out = np.empty_like(vectors)
        if self.wrapped is not None:
            self.wrapped.multiply(taps, out)
            if self.noise.order:
                first = np.einsum("kd,rd->kr", taps, self._first_rows)
                out[:, : self.random] += np.einsum("kr,rd->kd", first, self._first_rows)
        else:
            theta = np.pad(taps, [(0, 0), (0, self.design.flat)]).T
            for row, series in zip(out, self.weigh(self.design.apply(theta, self.low, self.high)).T):
                row[: self.random] = self._correlate(series)
        if self.design.flat:
            out[:, : self.random] += np.einsum("kf,fd->kd", effects, border[:, : self.random])
            out[:, self.random :] = np.einsum("kd,fd->kf", vectors, border)
        return out

    def energies(self, span: Span) -> Array:
        """Return the sum of squares of each of a span's columns, over the rows used."""
        squares = span.track.window(self.low - span.last, self.high - span.first) ** 2
        if self.unbroken:
            sums = np.append(0.0, np.cumsum(squares))
            energies = sums[self.high - self.low :] - sums[: len(span.lags)]
        else:
            energies = correlate(squares, np.bincount(self.design.rows - self.low).astype(float))
        energies[energies < 1e-12 * energies.max()] = 0.0
        return energies[:: -span.lags.step].copy()


class _Wrapped:
    """Z'Z over a run of rows, at a cost that does not depend on how many there are.

    If every input repeated, with a few rows added to make room for its history, the Gram matrix
    over one period would be Toeplitz. The product is that, less the part of the added rows.
    """

    def __init__(self, spans: list[Span], low: int, high: int) -> None:
        self.spans = spans
        self.width = max(len(span.lags) for span in spans)
        self.size = fft.next_fast_len(2 * self.width, real=True)
        rows = high - low
        reach = self.width - 1
        # Each period runs from row low - reach to row high - 1, in terms of the span's first lag.
        periods = [span.track.window(low - reach - span.first, high - span.first) for span in spans]
        self.toeplitz = np.empty((len(spans), len(spans), self.size // 2 + 1), complex)
        for i, one in enumerate(periods):
            for j, other in enumerate(periods[: i + 1]):
                column = np.zeros(self.size)
                sparse = len(spans[i].track.values) < 200
                column[: reach + 1] = ahead = _circular(one, other, reach, sparse)
                column[self.size - reach :] = (ahead if i == j else _circular(other, one, reach, sparse))[:0:-1]
                self.toeplitz[i, j] = fft.rfft(column)
                self.toeplitz[j, i] = self.toeplitz[i, j].conj()
        self.seams = np.array([fft.rfft(np.append(period[rows:], period[:reach]), self.size) for period in periods])

    def multiply(self, taps: Array, out: Array) -> None:
        """Write Z'Z times each vector into the first columns of `out`."""
        places = slices([len(span.lags) for span in self.spans])
        spectra = [fft.rfft(taps[:, where][:, :: s.lags.step], self.size) for s, where in zip(self.spans, places)]
        added = fft.irfft(_combine(self.seams, spectra), self.size, overwrite_x=True)
        added[:, : self.width - 1] = added[:, 2 * self.width - 2 :] = 0.0
        added = fft.rfft(added, overwrite_x=True)
        for span, where, row, seam in zip(self.spans, places, self.toeplitz, self.seams):
            total = _combine(row, spectra)
            total -= seam.conj() * added
            out[:, where] = fft.irfft(total, self.size, overwrite_x=True)[:, : len(span.lags)][:, :: span.lags.step]


def _combine(weights: Array, spectra: list[Array]) -> Array:
    total = weights[0] * spectra[0]
    for weight, spectrum in zip(weights[1:], spectra[1:]):
        total += weight * spectrum
    return total


def _circular(one: Array, other: Array, reach: int, sparse: bool) -> Array:
    """Return sum_t one[t] other[t + k] around the circle, for k = 0 .. reach."""
    for pulses, full, sign in ((one, other, 1), (other, one, -1)) if sparse else ():
        places = np.flatnonzero(pulses)
        if len(places) < 200:  # a transient needs no FFT
            lags = sign * np.arange(reach + 1)
            return sum((pulses[t] * full.take(t + lags, mode="wrap") for t in places), np.zeros(reach + 1))
    return correlate(np.append(other, other[:reach]), one)
