"""Fourier transforms of taps at uneven frequencies, by Gaussian gridding.

    sum over k of g(k) exp(-2πi f k)  =  sum over j of φ(f M - j) FFT[g / φ̂](j)

for a Gaussian φ with transform φ̂, and an FFT of M points, at least twice the taps. The relative error is about 1e-12.
"""

import numpy as np
from scipy import fft, sparse

from ..data.spectrum import Spectrum
from ..kalman.compiled import Array

_REACH = 14  # points of the grid on either side of a frequency
_VARIANCE = 3.0  # of φ; it balances what that reach cuts off against aliasing


class Fourier:
    """The rows that a spectrum makes of the taps at some consecutive lags."""

    def __init__(self, spectrum: Spectrum, lags: range) -> None:
        frequencies = spectrum.frequencies[:, None]
        self.size = fft.next_fast_len(2 * len(lags))
        centre = len(lags) // 2  # φ̂ is smallest at the ends, so it is centred on the window
        points = np.rint(frequencies * self.size).astype(int) + np.arange(-_REACH, _REACH + 1)
        distances = frequencies * self.size - points
        turns = frequencies * lags.start + distances * (centre / self.size)
        entries = spectrum.excitation[:, None] * np.exp(-(distances**2) / (2 * _VARIANCE) - 2j * np.pi * turns)
        starts = np.arange(len(frequencies) + 1) * points.shape[1]
        self.gridding = sparse.csr_array(
            (entries.ravel(), points.ravel() % self.size, starts), (len(frequencies), self.size)
        )
        angles = 2 * np.pi * (np.arange(len(lags)) - centre) / self.size
        self.deconvolution = np.exp(_VARIANCE / 2 * angles**2) / (2 * np.pi * _VARIANCE) ** 0.5

    def __call__(self, taps: Array) -> Array:
        """Return the rows for each column of `taps`."""
        values = self.gridding @ fft.fft(taps.T * self.deconvolution, self.size).T
        return np.vstack([values.real, values.imag])

    def adjoint(self, rows: Array) -> Array:
        """Return the products of each column of `rows` with the rows of each single tap."""
        real, imaginary = np.split(rows, 2)
        spread = self.gridding.T @ (real - 1j * imaginary)
        return (fft.fft(spread.T)[:, : len(self.deconvolution)].real * self.deconvolution).T
