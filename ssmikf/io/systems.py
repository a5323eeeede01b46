"""State-space realizations of taps, whole or reduced by balanced truncation."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, svds

from ..kalman.compiled import Array, seeded

MAX_STATES, _MOST_TRIED = 4000, 40


class System(NamedTuple):
    """x' = A x + B u and y = C x + D u."""

    A: Array
    B: Array
    C: Array
    D: Array


def realize(taps: Array, sd: Array, summed: Array, order: int | str | None) -> System:
    """Return a system with the response `taps`, of shape (lags, outputs, inputs), from lag 0.

    The inputs marked in `summed` are integrated first. With `order="auto"` it is the smallest whose
    taps are on average within one `sd`.
    """
    if not (order is None or order == "auto" or (isinstance(order, int | np.integer) and 1 <= order <= 500)):
        raise ValueError(f"order must be None, 'auto' or a whole number from 1 to 500, not {order!r}")
    taps = np.concatenate([taps, 0 * taps[:1]]) if len(taps) == 1 else taps
    system = _shift_register(taps) if order is None else _truncated(taps, sd, order)
    if not summed.any():
        return system
    (A, B, C, D), count = system, int(summed.sum())
    A = np.block([[A, B[:, summed]], [np.zeros((count, len(A))), np.eye(count)]])
    return System(A, np.vstack([B, np.eye(len(summed))[summed]]), np.hstack([C, D[:, summed]]), D)


def _shift_register(taps: Array) -> System:
    lags, outputs, inputs = taps.shape
    if inputs < outputs:
        A, B, C, D = _shift_register(taps.transpose(0, 2, 1))
        return System(A.T, C.T, B.T, D.T)
    states = (lags - 1) * outputs
    if states > MAX_STATES:
        raise ValueError(f"the whole response needs {states:,} states and the limit is {MAX_STATES:,}; pass order=")
    return System(np.eye(states, k=outputs), taps[1:].reshape(states, inputs), np.eye(outputs, states), taps[0])


def _truncated(taps: Array, sd: Array, order: int | str) -> System:
    """Kung's method. Each input and output is scaled first, so that units do not weigh on it."""
    by_output = np.sqrt((sd**2).sum(axis=0)).prod(axis=1) ** (1 / taps.shape[2])
    by_output = np.where(by_output > 0, by_output, 1.0)
    by_input = np.sqrt(((taps / by_output[:, None]) ** 2).sum(axis=(0, 1))) + 1e-300
    scaled, (_, outputs, inputs) = taps[1:] / by_output[:, None] / by_input, taps.shape
    left, values, right = _hankel_svd(scaled, _MOST_TRIED if order == "auto" else int(order))
    root = np.sqrt(np.maximum(values, 1e-16 * values[0] + 1e-300))
    A = left[:-outputs].T @ left[outputs:] / root[:, None] * root
    B, C = root[:, None] * right[:, :inputs] * by_input, by_output[:, None] * left[:outputs] * root
    for size in range(1, len(A) + 1) if order == "auto" else [len(A)]:
        system = System(A[:size, :size], B[:size], C[:, :size], taps[0])
        if order == "auto":
            errors = ((_response(system, len(taps)) - taps) ** 2).sum(axis=0)
            if (errors <= (sd**2).sum(axis=0)).all():
                break
    return system


def _response(system: System, lags: int) -> Array:
    """Return the taps, by doubling."""
    power, moved = system.A, system.B[None]
    while len(moved) < lags - 1:
        moved, power = np.concatenate([moved, power @ moved[: lags - 1 - len(moved)]]), power @ power
    return np.concatenate([system.D[None], system.C @ moved])


def _hankel_svd(taps: Array, count: int) -> tuple[Array, Array, Array]:
    """Return the leading singular triplets of the block Hankel matrix, with zeros past the last tap."""
    lags, outputs, inputs = taps.shape
    if lags * min(outputs, inputs) <= max(300, 2 * count):
        blocks = np.concatenate([taps, 0 * taps])[np.add.outer(np.arange(lags), np.arange(lags))]
        left, values, right = np.linalg.svd(blocks.transpose(0, 2, 1, 3).reshape(lags * outputs, -1), False)
        return left[:, :count], values[:count], right[:count]
    size = fft.next_fast_len(2 * lags, real=True)
    spectrum = fft.rfft(taps, size, axis=0)

    def product(vector: Array, spectrum: Array) -> Array:
        turned = fft.rfft(vector.reshape(lags, -1), size, axis=0).conj()
        return fft.irfft(np.einsum("fij,fj->fi", spectrum, turned), size, axis=0)[:lags].ravel()

    shape, across = (lags * outputs, lags * inputs), spectrum.transpose(0, 2, 1)
    hankel = LinearOperator(shape, lambda v: product(v, spectrum), lambda v: product(v, across), dtype=float)
    left, values, right = svds(hankel, count, tol=1e-8, v0=seeded(6).standard_normal(min(shape)))
    order = np.argsort(-values)
    return left[:, order], values[order], right[order]
