"""The Kalman filter for y[t] = g[t] + N(0, variance[t]), on many columns of data at once."""

from typing import NamedTuple

import numpy as np

from .chain import Chain
from .compiled import Array, compiled


class Filtered(NamedTuple):
    """One-step predictions of g, shape (length, k), and their error variances, shape (length,)."""

    predicted: Array
    variance: Array


def predict(chain: Chain, variance: Array, data: Array) -> Filtered:
    """Filter real `data` of shape (length, k).

    `variance` repeats its last entry, as a chain's arrays do. An infinite entry marks a
    position that was not observed.
    """
    return Filtered(*_filter(*chain, variance, np.ascontiguousarray(data)))


def whiten(chain: Chain, data: Array) -> tuple[Array, Array]:
    """Return standardized innovations of data that follow `chain`, and their log variances."""
    predicted, variance = predict(chain, np.zeros(1), data)
    return (data - predicted) / np.sqrt(variance)[:, None], np.log(variance)


@compiled
def _filter(
    transition: Array, noise: Array, initial: Array, output: Array, n: int, variance: Array, data: Array
) -> tuple[Array, Array]:
    p, width = len(initial), data.shape[1]
    predicted = np.zeros((n, width), initial.dtype)
    spread = np.empty(n, initial.dtype)
    state = np.zeros((2, p, width), initial.dtype)
    cov, work = initial.copy(), initial.copy()
    link = np.empty(p, initial.dtype)
    zero = initial[0, 0] * 0
    for t in range(n):
        a, q, c = min(t, len(transition) - 1), min(t, len(noise) - 1), min(t, len(output) - 1)
        now, total = t & 1, zero
        for i in range(p):
            entry = zero
            for j in range(p):
                entry += cov[i, j] * output[c, j]
            link[i] = entry
            total += entry * output[c, i]
            for k in range(width):
                predicted[t, k] += output[c, i] * state[now, i, k]
        spread[t] = total
        extra = variance[min(t, len(variance) - 1)]
        if extra < np.inf:
            precision = 1 / (total + extra)
            for i in range(p):
                gain = link[i] * precision
                for j in range(p):
                    cov[i, j] -= gain * link[j]
                for k in range(width):
                    state[now, i, k] += gain * (data[t, k] - predicted[t, k])
        for i in range(p):
            for j in range(p):
                work[i, j] = zero
            for k in range(width):
                state[1 - now, i, k] = zero
            for j in range(p):
                move = transition[a, i, j]
                if move != 0:
                    for k in range(p):
                        work[i, k] += move * cov[j, k]
                    for k in range(width):
                        state[1 - now, i, k] += move * state[now, j, k]
        for i in range(p):
            for j in range(i + 1):
                entry = noise[q, i, j]
                for k in range(p):
                    entry += work[i, k] * transition[a, j, k]
                cov[i, j] = cov[j, i] = entry
    return predicted, spread
