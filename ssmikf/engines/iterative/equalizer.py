"""A change of variables w = T v, under which an input's fine spectrum no longer slows conjugate gradients.

The surrogate has the spectrum P̂ of a short autoregression. The spectrum P of music, speech or a sweep departs from
that by tens of decibels within a few hertz. So near lag t, T is the filter with

    |T|² = (1 + K P̂) / (1 + K P)

where K is the prior's local spectrum, and T'MT is close to the surrogate's M̂. Each filter has minimum phase and runs
backwards along the lags, towards where the prior is wider. That makes T triangular, with a known determinant.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from ...kalman import covariance
from ...kalman.chain import Chain
from ...kalman.compiled import Array
from .spectra import local_spectra
from .surrogate import Surrogate

_ONSET = 64  # lags over which T sets in. A filter that the window's edge cut off would let the strongest band leak.
_ENDING = 256  # and those over which it fades
_PIECES = 6  # the gaps between the filters' lags double, up to this share of the window
_RESOLUTION = 4  # a filter at lag t resolves P as this many times t lags do
_IDLE = 1e-3  # the mean square log gain of a filter that is not worth applying


class _Piece(NamedTuple):
    """One filter less the identity, as its transform of length `size`, and its weights on the lags from `start` on."""

    start: int
    weights: Array
    memory: int
    size: int
    transform: Array


def _rising(length: int) -> Array:
    return np.sin(np.pi / 2 * np.arange(length) / length) ** 2


def _nodes(first: int, length: int) -> Iterator[tuple[int, int, int]]:
    """Yield the lag at which each filter's weight sets in, that at which it is one, and that at which it has gone."""
    lags = [first, first + _ONSET]
    while lags[-2] < length:
        lags.append(lags[-1] + min(lags[-1] - first, length // _PIECES))
    return zip(lags, lags[1:], lags[2:])


class Equalizer:
    """T for one block. Vectors are rows, and `logdet` is log|T|."""

    def __init__(self, surrogate: Surrogate, chain: Chain) -> None:
        length = surrogate.length
        variances = covariance.variances(chain)
        first = int(np.argmax(variances > 0))  # after any delay
        self.onset = np.concatenate([np.zeros(first), _rising(_ONSET), np.ones(length)])[:length]
        ending = np.append(_rising(_ENDING), np.ones(length))[length - 1 :: -1]
        self.pieces = []
        diagonal = np.zeros(length)
        coarse = np.append(np.geomspace(1 / length, 0.2, 32), np.linspace(0.25, np.pi, 32))
        for start, node, stop in _nodes(first, length):
            lag = min(node, length - 1)
            rough, fine = surrogate.spectra(min(_RESOLUTION * (node - first), length))
            size = 2 * len(fine) - 2
            prior = surrogate.scale[lag] ** 2 * local_spectra(chain, np.array([lag]), coarse)[0]
            prior = np.interp(np.linspace(0, np.pi, len(fine)), coarse, prior)
            cepstrum = fft.irfft(np.log((1 + prior * rough) / (1 + prior * fine)))[: size // 2]
            cepstrum[0] /= 2
            if cepstrum @ cepstrum < _IDLE:
                continue
            # In units of the prior's sd, what moves to earlier lags shrinks as that sd grows.
            fall = np.log((variances[start] + 1e-300) / (variances[lag] + 1e-300)) / max(2 * (lag - start), 1)
            cepstrum *= np.exp(-np.minimum(max(fall, 0) * np.arange(len(cepstrum)), 50))
            taps = fft.irfft(np.exp(fft.rfft(cepstrum, size)))[: min(2 * (node - first), length // 5)]
            taps[0] = np.expm1(cepstrum[0])
            weights = np.append(_rising(node - start), 1 - _rising(stop - node))[: length - start] * ending[start:stop]
            diagonal[start:stop] += taps[0] * weights
            size = fft.next_fast_len(len(weights) + len(taps) - 1, real=True)
            self.pieces.append(_Piece(start, weights, len(taps) - 1, size, fft.rfft(taps[::-1], size)))
        self.logdet = float(np.log1p(self.onset * diagonal).sum())

    def apply(self, vectors: Array) -> Array:
        """Return T times each vector."""
        change = np.zeros_like(vectors)
        for start, weights, memory, size, transform in self.pieces:
            stop = start + len(weights)
            filtered = fft.irfft(fft.rfft(vectors[:, start:stop] * weights, size) * transform, size)
            change[:, max(start - memory, 0) : stop] += filtered[:, max(memory - start, 0) : memory + len(weights)]
        return vectors + self.onset * change

    def transposed(self, vectors: Array) -> Array:
        """Return T' times each vector."""
        out = vectors.copy()
        length = len(self.onset)
        padded = np.pad(self.onset * vectors, [(0, 0), (length, 0)])
        for start, weights, memory, size, transform in self.pieces:
            stop = start + len(weights)
            spectrum = fft.rfft(padded[:, length + start - memory : length + stop], size)
            out[:, start:stop] += weights * fft.irfft(spectrum * transform.conj(), size)[:, : len(weights)]
        return out
