"""The lower-triangular square root of a chain's covariance, K = L L'.

    L[t, s] = output[t] . transition[t-1] ... transition[s] gain[s]

The gains are those of a square-root Kalman filter that observes g without noise. It uses
rotations alone, so singular chains need no jitter.
"""

from typing import NamedTuple

import numpy as np

from .chain import Chain
from .compiled import Array, compiled, unrolled


class Factor(NamedTuple):
    """L in innovations form. `gains` has shape (length, p)."""

    transition: Array
    output: Array
    gains: Array

    @classmethod
    def of(cls, chain: Chain) -> "Factor":
        """Factor the covariance of a real chain."""
        return cls(chain.transition, chain.output, _gains(unrolled(chain.states, chain.length), *chain))

    def color(self, white: Array) -> Array:
        """Return L times an array of shape (length, k); white noise gives draws of the chain."""
        return _color(*self, np.ascontiguousarray(white))

    def pull_back(self, rows: Array) -> None:
        """Overwrite a C-contiguous array of shape (length, k) with L' times it."""
        _pull_back(*self, rows)

    def color_rows(self, vectors: Array) -> Array:
        """Return L times each row. For a few long vectors this is faster than `color`."""
        return _along_rows(unrolled(*self.gains.shape[::-1]), *self, np.ascontiguousarray(vectors), False)

    def pull_back_rows(self, vectors: Array) -> Array:
        """Return L' times each row."""
        return _along_rows(unrolled(*self.gains.shape[::-1]), *self, np.ascontiguousarray(vectors), True)


@compiled
def roots(covariances: Array) -> Array:
    """Cholesky factors, pivoted so that semidefinite matrices are safe."""
    steps, p, _ = covariances.shape
    out = np.zeros((steps, p, p))
    left = np.empty((p, p))
    for t in range(steps):
        for i in range(p):
            for j in range(p):
                left[i, j] = covariances[t, i, j]
        for column in range(p):
            pivot = -1
            share = 1e-15
            for i in range(p):
                if left[i, i] > share * covariances[t, i, i] > 0:
                    pivot = i
                    share = left[i, i] / covariances[t, i, i]
            if pivot < 0:
                break
            size = np.sqrt(left[pivot, pivot])
            for i in range(p):
                out[t, i, column] = left[i, pivot] / size
            for i in range(p):
                for j in range(p):
                    left[i, j] -= out[t, i, column] * out[t, j, column]
    return out


@compiled
def _gains(fixed_p: tuple, transition: Array, noise: Array, initial: Array, output: Array, n: int) -> Array:
    p = len(fixed_p) or len(initial)
    noise_root = roots(noise[:n])
    initial_root = roots(initial.reshape(1, p, p))[0]
    gains = np.empty((n, p))
    # Row 0 is g and rows 1..p are x, in terms of 2p independent shocks.
    array = np.zeros((p + 1, 2 * p))
    moved = np.empty((p, p))
    for i in range(p):
        for j in range(p):
            array[i + 1, j] = initial_root[i, j]
    for t in range(n):
        a = min(t, len(transition) - 1)
        q = min(t, len(noise_root) - 1)
        c = min(t, len(output) - 1)
        for j in range(2 * p):
            entry = 0.0
            for i in range(p):
                entry += output[c, i] * array[i + 1, j]
            array[0, j] = entry
        for row in range(p + 1):
            for j in range(row + 1, 2 * p):
                size = np.sqrt(array[row, row] ** 2 + array[row, j] ** 2)
                if array[row, j] != 0 and size > 1e-150:
                    cos = array[row, row] / size
                    sin = array[row, j] / size
                    for i in range(row, p + 1):
                        first = array[i, row]
                        second = array[i, j]
                        array[i, row] = cos * first + sin * second
                        array[i, j] = cos * second - sin * first
        for i in range(p):
            gains[t, i] = array[i + 1, 0]
            for j in range(p):
                entry = 0.0
                for k in range(p):
                    entry += transition[a, i, k] * array[k + 1, j + 1]
                moved[i, j] = entry
        for i in range(p):
            for j in range(p):
                array[i + 1, j] = moved[i, j]
                array[i + 1, p + j] = noise_root[q, i, j]
    return gains


@compiled
def _color(transition: Array, output: Array, gains: Array, white: Array) -> Array:
    n, p = gains.shape
    width = white.shape[1]
    out = np.zeros((n, width))
    state = np.zeros((2, p, width))
    for t in range(n):
        a = min(max(t - 1, 0), len(transition) - 1)
        c = min(t, len(output) - 1)
        shock = white[t]
        row = out[t]
        for i in range(p):
            new = state[t & 1, i]
            gain = gains[t, i]
            weight = output[c, i]
            for k in range(width):
                new[k] = gain * shock[k]
            for j in range(p):
                move = transition[a, i, j]
                old = state[1 - (t & 1), j]
                if move != 0:
                    for k in range(width):
                        new[k] += move * old[k]
            for k in range(width):
                row[k] += weight * new[k]
    return out


@compiled
def _pull_back(transition: Array, output: Array, gains: Array, rows: Array) -> None:
    n, p = gains.shape
    width = rows.shape[1]
    state = np.zeros((2, p, width))
    for t in range(n - 1, -1, -1):
        a = min(t, len(transition) - 1)
        c = min(t, len(output) - 1)
        row = rows[t]
        for i in range(p):
            new = state[t & 1, i]
            weight = output[c, i]
            for k in range(width):
                new[k] = weight * row[k]
            for j in range(p):
                move = transition[a, j, i]
                old = state[1 - (t & 1), j]
                if move != 0:
                    for k in range(width):
                        new[k] += move * old[k]
        for k in range(width):
            row[k] = 0.0
        for i in range(p):
            new = state[t & 1, i]
            gain = gains[t, i]
            for k in range(width):
                row[k] += gain * new[k]


@compiled
def _along_rows(fixed_p: tuple, transition: Array, output: Array, gains: Array, vectors: Array, back: bool) -> Array:
    n = len(gains)
    p = len(fixed_p) or gains.shape[1]
    out = np.empty((len(vectors), n))
    for k in range(len(vectors)):
        state = np.zeros(p)
        old = np.empty(p)
        for step in range(n):
            t = n - 1 - step if back else step
            a = min(t if back else max(t - 1, 0), len(transition) - 1)
            c = min(t, len(output) - 1)
            for i in range(p):
                old[i] = state[i]
            total = 0.0
            for i in range(p):
                entry = (output[c, i] if back else gains[t, i]) * vectors[k, t]
                for j in range(p):
                    entry += (transition[a, j, i] if back else transition[a, i, j]) * old[j]
                state[i] = entry
                total += (gains[t, i] if back else output[c, i]) * entry
            out[k, t] = total
    return out
