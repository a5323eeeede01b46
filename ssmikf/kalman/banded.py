"""The Kalman filter and smoother for a chain observed through moving-average noise.

    ζ[t] = scale[t] g[t] + η[t],      cov(η) = R, banded

The state is the chain's and the next q + 1 values of η. Those only shift, so a step costs
O(q²) once and O(q) for each vector after that.
"""

from typing import NamedTuple

import numpy as np

from .chain import Chain
from .compiled import Array, TooWide, compiled, unrolled


class Band(NamedTuple):
    """R[t, t - j] at `rows[t, j]`, for the first q rows and the last q. The middle row stands for all between."""

    rows: Array

    @classmethod
    def inverse_of_ar(cls, polynomial: Array, variance: float, length: int) -> "Band":
        """Return the precision matrix of `length` values of a stationary AR process (Gohberg and Semencul)."""
        order = len(polynomial) - 1
        size = min(length, 2 * order + 1)
        early = np.pad(polynomial, (0, size - order - 1))
        late = np.pad(polynomial[:0:-1], (size - order, 0))
        rows = np.zeros((size, order + 1))
        for j in range(order + 1):
            rows[j:, j] = np.cumsum(early[j:] * early[: size - j] - late[j:] * late[: size - j])
        return cls(rows / variance)

    def multiply(self, vector: Array) -> Array:
        """Return R times a vector."""
        out = np.zeros(len(vector))
        middle = len(self.rows) // 2
        for j, stored in enumerate(self.rows.T):
            diagonal = np.full(len(vector), stored[middle])
            diagonal[:middle] = stored[:middle]
            diagonal[len(vector) - middle :] = stored[len(stored) - middle :]
            out[j:] += diagonal[j:] * vector[: len(vector) - j]
            if j:
                out[:-j] += diagonal[j:] * vector[j:]
        return out


class Innovations(NamedTuple):
    """Σ = cov(ζ) = Λ Λ', with Λ lower triangular and never formed. Vectors are the rows of a 2-D array."""

    transition: Array
    output: Array
    scale: Array
    gains: Array
    precisions: Array  # 1 / diag(Λ)
    crosses: Array

    def whiten(self, vectors: Array) -> Array:
        """Return Λ⁻¹ times each vector."""
        return _forwards(*self._sizes(), *self[:5], np.ascontiguousarray(vectors))

    def unwind(self, vectors: Array) -> Array:
        """Return Λ⁻ᵀ times each vector."""
        return _backwards(*self._sizes(), *self[:5], np.ascontiguousarray(vectors))

    def solve(self, vectors: Array) -> Array:
        """Return Σ⁻¹ times each vector."""
        return self.unwind(self.whiten(vectors))

    def variances(self) -> Array:
        """Return var(g[t] | ζ). The filter must have been run with `keep` of 2."""
        return _variances(*self._sizes(), *self)

    def _sizes(self) -> tuple[tuple, tuple]:
        p = self.output.shape[1]
        (n, size) = self.gains.shape
        return unrolled(p, n), unrolled(size - p, n)


def run(chain: Chain, scale: Array, band: Band, data: Array, keep: int = 0) -> tuple[float, float, Innovations]:
    """Return data' Σ⁻¹ data, log|Σ| and the factor. `keep` is 0 to store nothing, 1 to solve, 2 for variances too."""
    n = chain.length
    p = chain.states
    slots = band.rows.shape[1]
    stored = np.empty((n * (keep > 0), p + slots)), np.empty(n * (keep > 0)), np.empty((n * (keep > 1), p + slots))
    square, logdet = _filter(unrolled(p, n), unrolled(slots, n), *chain, scale, band.rows, data, *stored)
    if not np.isfinite(square + logdet):
        raise TooWide
    return square, logdet, Innovations(chain.transition, chain.output, scale, *stored)


@compiled
def _filter(
    fixed_p: tuple,
    fixed_slots: tuple,
    transition: Array,
    noise: Array,
    initial: Array,
    output: Array,
    n: int,
    scale: Array,
    band: Array,
    data: Array,
    gains: Array,
    precisions: Array,
    crosses: Array,
) -> tuple[float, float]:
    p = len(fixed_p) or len(initial)
    slots = len(fixed_slots) or band.shape[1]
    size = p + slots
    last = p + slots - 1
    middle = len(band) // 2
    # Only the upper triangle of the covariance is kept among the noise's slots.
    cov = np.zeros((size, size))
    work = np.empty((p, size))
    cross = np.empty(size)
    link = np.empty(size)
    state = np.zeros(size)
    moved = np.empty(p)
    for i in range(p):
        for j in range(p):
            cov[i, j] = initial[i, j]
    for j in range(min(slots, n)):
        for i in range(j + 1):
            cov[p + i, p + j] = band[j, j - i]
    square = 0.0
    logdet = 0.0
    product = 1.0
    for t in range(n):
        a = min(t, len(transition) - 1)
        q = min(t, len(noise) - 1)
        c = min(t, len(output) - 1)
        for j in range(size):
            entry = 0.0
            for i in range(p):
                entry += output[c, i] * cov[i, j]
            cross[j] = entry
        total = 0.0
        error = data[t] - state[p]
        for j in range(slots):
            link[p + j] = scale[t] * cross[p + j] + cov[p, p + j]
        for i in range(p):
            link[i] = scale[t] * cross[i] + cov[i, p]
            total += scale[t] * output[c, i] * link[i]
            error -= scale[t] * output[c, i] * state[i]
        total += link[p]
        if not total > 0:
            return np.nan, np.nan
        precision = 1 / total
        square += error * error * precision
        product *= total
        if not 1e-100 < product < 1e100:
            logdet = logdet + np.log(product)
            product = 1.0
        if len(gains):
            precisions[t] = np.sqrt(precision)
            for j in range(size):
                gains[t, j] = link[j] * precision
        if len(crosses):
            for j in range(size):
                crosses[t, j] = cross[j]

        for i in range(p):
            moved[i] = 0.0
            for j in range(size):
                work[i, j] = 0.0
            for k in range(p):
                move = transition[a, i, k]
                gain = link[k] * precision
                moved[i] += move * (state[k] + gain * error)
                for j in range(size):
                    work[i, j] += move * (cov[k, j] - gain * link[j])
        for i in range(p):
            state[i] = moved[i]
            for j in range(i + 1):
                entry = noise[q, i, j]
                for k in range(p):
                    entry += work[i, k] * transition[a, j, k]
                cov[i, j] = cov[j, i] = entry
            for j in range(slots - 1):
                cov[i, p + j] = work[i, p + j + 1]
        entering = t + slots
        row = min(entering, middle) if entering < n - middle else min(entering - n + len(band), len(band) - 1)
        for i in range(p, last):
            gain = link[i + 1] * precision
            state[i] = state[i + 1] + gain * error
            for j in range(np.uint64(i), np.uint64(last)):  # unsigned indices let the loop vectorize
                cov[np.uint64(i), j] = cov[np.uint64(i + 1), j + np.uint64(1)] - gain * link[j + np.uint64(1)]
            cov[i, last] = band[row, last - i]
        cov[last, last] = band[row, 0]
    return square, logdet + np.log(product)


@compiled
def _forwards(
    fixed_p: tuple,
    fixed_slots: tuple,
    transition: Array,
    output: Array,
    scale: Array,
    gains: Array,
    precisions: Array,
    vectors: Array,
) -> Array:
    p = len(fixed_p) or output.shape[1]
    slots = len(fixed_slots) or gains.shape[1] - p
    n = len(gains)
    out = np.empty((len(vectors), n))
    for k in range(len(vectors)):
        state = np.zeros(p)
        updated = np.empty(p)
        ahead = np.zeros(n + slots)
        for t in range(n):
            a = min(t, len(transition) - 1)
            c = min(t, len(output) - 1)
            error = vectors[k, t] - ahead[t]
            for i in range(p):
                error -= scale[t] * output[c, i] * state[i]
            out[k, t] = error * precisions[t]
            for j in range(1, slots):
                ahead[np.uint64(t + j)] += gains[t, np.uint64(p + j)] * error
            for i in range(p):
                updated[i] = state[i] + gains[t, i] * error
            for i in range(p):
                entry = 0.0
                for j in range(p):
                    entry += transition[a, i, j] * updated[j]
                state[i] = entry
    return out


@compiled
def _backwards(
    fixed_p: tuple,
    fixed_slots: tuple,
    transition: Array,
    output: Array,
    scale: Array,
    gains: Array,
    precisions: Array,
    vectors: Array,
) -> Array:
    p = len(fixed_p) or output.shape[1]
    slots = len(fixed_slots) or gains.shape[1] - p
    n = len(gains)
    out = np.zeros((len(vectors), n + slots))
    for k in range(len(vectors)):
        r = np.zeros(p)
        back = np.empty(p)
        for t in range(n - 1, -1, -1):
            a = min(t, len(transition) - 1)
            c = min(t, len(output) - 1)
            solved = vectors[k, t] * precisions[t]
            for j in range(1, slots):
                solved -= gains[t, np.uint64(p + j)] * out[k, np.uint64(t + j)]
            for i in range(p):
                entry = 0.0
                for j in range(p):
                    entry += transition[a, j, i] * r[j]
                back[i] = entry
                solved -= gains[t, i] * entry
            out[k, t] = solved
            for i in range(p):
                r[i] = back[i] + scale[t] * output[c, i] * solved
    return out[:, :n]


@compiled
def _variances(
    fixed_p: tuple,
    fixed_slots: tuple,
    transition: Array,
    output: Array,
    scale: Array,
    gains: Array,
    precisions: Array,
    crosses: Array,
) -> Array:
    p = len(fixed_p) or output.shape[1]
    size = p + (len(fixed_slots) or gains.shape[1] - p)
    n = len(gains)
    weight = np.zeros((size, size))
    work = np.zeros((size, size))
    loading = np.zeros(size)
    pushed = np.empty(size)
    out = np.empty(n)
    loading[p] = 1.0
    for t in range(n - 1, -1, -1):
        a = min(t, len(transition) - 1)
        c = min(t, len(output) - 1)
        # Carry N back a step: first its rows, into `work`, then its columns.
        for j in range(size):
            for i in range(p):
                entry = 0.0
                for k in range(p):
                    entry += transition[a, k, i] * weight[k, j]
                work[i, j] = entry
        for i in range(p + 1, size):
            for j in range(size):
                work[i, j] = weight[i - 1, j]
        total = precisions[t] ** 2
        for i in range(size):
            for j in range(p):
                entry = 0.0
                for k in range(p):
                    entry += work[i, k] * transition[a, k, j]
                weight[i, j] = entry
            weight[i, p] = 0.0
            for j in range(p + 1, size):
                weight[i, j] = work[i, j - 1]
            entry = 0.0
            for j in range(size):
                entry += weight[i, j] * gains[t, j]
            pushed[i] = entry
            total += entry * gains[t, i]
        variance = 0.0
        for i in range(p):
            loading[i] = scale[t] * output[c, i]
            variance += output[c, i] * crosses[t, i]
        for i in range(size):
            entry = 0.0
            for j in range(size):
                weight[i, j] += loading[i] * (total * loading[j] - pushed[j]) - pushed[i] * loading[j]
                entry += weight[i, j] * crosses[t, j]
            variance -= entry * crosses[t, i]
        out[t] = max(variance, 0.0)
    return out
