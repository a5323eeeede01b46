"""Convolutions and correlations, each by the cheapest method for its size."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.linalg import blas

from ..kalman.compiled import Array

_THREADED = 10_000  # a longer dot product wakes NumPy's BLAS threads, which then spin in the way of SciPy's


def convolve(series: Array, taps: Array) -> Array:
    """Return the fully overlapping part of `series` convolved with each column of `taps`."""
    count, width = taps.shape
    rows = len(series) - count + 1
    if width == 1 and 12 <= count <= 64 and rows > _THREADED:
        return _by_blocks(series, taps[:, 0])[:rows, None]
    if width == 1 and (count <= 48 or count * rows <= 400_000):
        return np.convolve(series, taps[:, 0], "valid")[:, None]
    if width > 1 and min(count, rows) <= 256:
        windows = sliding_window_view(series, count)
        backwards = np.ascontiguousarray(taps[::-1])
        chunk = 2**20 // count + 1
        pieces = [blas.dgemm(1.0, backwards.T, windows[k : k + chunk].copy().T).T for k in range(0, rows, chunk)]
        return np.concatenate(pieces)
    size, hop, blocks = _overlap(rows, count)
    spectra = fft.rfft(_frames(series, size, hop, blocks))
    frames = fft.irfft(spectra * fft.rfft(taps.T, size)[:, None], size)[:, :, count - 1 :]
    return frames.reshape(width, -1)[:, :rows].T


def _by_blocks(series: Array, taps: Array) -> Array:
    """Cut the series into blocks as long as the taps. A block of the result is two of them times Toeplitz matrices."""
    count = len(taps)
    blocks = np.append(series, np.zeros(count + -len(series) % count)).reshape(-1, count).T
    padded = np.concatenate([np.zeros(count), taps[::-1], np.zeros(count)])
    toeplitz = padded[count + np.arange(2 * count)[:, None] - np.arange(count)].T
    out = blas.dgemm(1.0, toeplitz[:, :count], blocks[:, :-1])
    return blas.dgemm(1.0, toeplitz[:, count:], blocks[:, 1:], 1.0, out, overwrite_c=True).T.ravel()


def correlate(long: Array, short: Array) -> Array:
    """Return sum_t long[t + k] short[t] for k = 0 .. len(long) - len(short)."""
    count = len(long) - len(short) + 1
    if count <= 24 or count * len(short) <= 1_000_000:
        if len(short) > _THREADED:
            starts = range(0, len(short), _THREADED)
            pieces = [np.correlate(long[k : k + _THREADED + count - 1], short[k : k + _THREADED]) for k in starts]
            return np.sum(pieces, axis=0)
        return np.correlate(long, short, "valid")
    size, hop, blocks = _overlap(len(short), count)
    total = np.zeros(size // 2 + 1, complex)
    group = 2**17 // size + 1  # frames that fit the cache together
    for first in range(0, blocks, group):
        frames = min(group, blocks - first)
        left = fft.rfft(_frames(long[first * hop :], size, hop, frames))
        right = fft.rfft(_frames(short[first * hop :], hop, hop, frames), size)
        left *= np.conjugate(right, out=right)
        total += left.sum(axis=0)
    return fft.irfft(total, size)[:count]


def _overlap(rows: int, count: int) -> tuple[int, int, int]:
    """Choose a frame size for overlap-save; return it, the hop and the number of frames."""
    blocks = -(-rows // max(3 * count, 2048))
    size = fft.next_fast_len(-(-rows // blocks) + count - 1, real=True)
    hop = size - count + 1
    return size, hop, -(-rows // hop)


def _frames(series: Array, size: int, hop: int, frames: int) -> Array:
    needed = (frames - 1) * hop + size
    if len(series) < needed:
        series = np.append(series, np.zeros(needed - len(series)))
    return sliding_window_view(series[:needed], size)[::hop]
