"""State-space realizations of taps, whole or reduced by balanced truncation."""

import bisect
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, linalg
from scipy.sparse.linalg import LinearOperator, svds

from ..kalman.compiled import Array, seeded

MAX_STATES = 4000
_MOST_REDUCED = 500
_FIRST_TRIED = 40
_NEGLIGIBLE = 1e-4  # the relative error at which a reduced system stands for one that is too long to hold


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
    if not (order is None or order == "auto" or (isinstance(order, int | np.integer) and 1 <= order <= _MOST_REDUCED)):
        raise ValueError(f"order must be None, 'auto' or a whole number from 1 to {_MOST_REDUCED}, not {order!r}")
    taps = np.concatenate([taps, 0 * taps[:1]]) if len(taps) == 1 else taps
    if order is None:
        system = _whole(taps)
    else:
        system = _smallest(taps, sd) if order == "auto" else _balanced(taps, sd, int(order))
    if not summed.any():
        return system
    (A, B, C, D) = system
    count = int(summed.sum())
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


def _whole(taps: Array) -> System:
    """Return a shift register if there is room, and else any far smaller system that is all but the same."""
    if (len(taps) - 1) * min(taps.shape[1:]) > MAX_STATES:
        reduced = _reduced(taps, _NEGLIGIBLE * np.abs(taps), _FIRST_TRIED)
        if reduced is not None:
            return reduced
    return _shift_register(taps)


def _smallest(taps: Array, sd: Array) -> System:
    """Return each input's exact delay, followed by the fewest states that keep the taps within `sd` on average."""
    delays = np.maximum(np.argmax(taps.any(axis=1), axis=0) - 1, 0)
    if delays.sum() > MAX_STATES:
        raise ValueError(f"the delays need {delays.sum():,} states and the limit is {MAX_STATES:,}")
    taps, sd = (np.stack([np.roll(a[..., j], -d, axis=0) for j, d in enumerate(delays)], -1) for a in (taps, sd))
    attempts = (_reduced(taps, sd, most) for most in (_FIRST_TRIED, 4 * _FIRST_TRIED, _MOST_REDUCED))
    A, B, C, D = next((each for each in attempts if each is not None), None) or _shift_register(taps)
    lines = [_shift_register(np.eye(delay + 1)[-1, :, None, None]) for delay in delays]
    before = System(*(linalg.block_diag(*parts) for parts in zip(*lines)))
    A = np.block([[A, B @ before.C], [np.zeros((len(before.A), len(A))), before.A]])
    return System(A, np.vstack([B @ before.D, before.B]), np.hstack([C, D @ before.C]), D @ before.D)


def _reduced(taps: Array, sd: Array, most: int) -> System | None:
    """Return the smallest truncation, of up to `most` states, whose taps are on average within `sd`."""
    A, B, C, D = _balanced(taps, sd, most)

    def truncated(size: int) -> System:
        return System(A[:size, :size], B[:size], C[:, :size], D)

    def suffices(size: int) -> bool:
        errors = _response(truncated(size), len(taps)) - taps
        return bool(((errors**2).sum(axis=0) <= (sd**2).sum(axis=0)).all())

    sizes = range(1, len(A) + 1)
    if most <= _FIRST_TRIED:  # the error need not fall with every state, so small sizes are all tried
        return next(map(truncated, filter(suffices, sizes)), None)
    return truncated(sizes[bisect.bisect_left(sizes, True, key=suffices)]) if suffices(len(A)) else None


def _balanced(taps: Array, sd: Array, order: int) -> System:
    """Kung's method. Each input and output is scaled first, so that units do not weigh on it."""
    _, outputs, inputs = taps.shape
    by_output = np.sqrt((sd**2).sum(axis=0)).prod(axis=1) ** (1 / inputs)
    by_output = np.where(by_output > 0, by_output, 1.0)
    by_input = np.sqrt(((taps / by_output[:, None]) ** 2).sum(axis=(0, 1))) + 1e-300
    left, values, right = _hankel_svd(taps[1:] / by_output[:, None] / by_input, order)
    root = np.sqrt(np.maximum(values, 1e-16 * values[0] + 1e-300))
    A = left[:-outputs].T @ left[outputs:] / root[:, None] * root
    B = root[:, None] * right[:, :inputs] * by_input
    return System(A, B, by_output[:, None] * left[:outputs] * root, taps[0])


def as_dlti(system: System, dt: float) -> Any:
    """Return SciPy's state-space system, with a conversion to polynomials that holds at any order.

    SciPy's frequency responses go through `to_tf`, whose numerator is lost past about 50 states. A
    subclass would not do, since SciPy connects only systems of exactly the same class.
    """
    from scipy import signal  # slow to import

    out = signal.dlti(*system, dt=dt)
    out.to_tf = partial(_transfer_function, out)
    return out


def _transfer_function(system: Any, input: int = 0) -> Any:
    """The numerator is the denominator times the impulse response, and needs no roots."""
    from scipy import signal

    poles = np.linalg.eigvals(system.A)
    poles = poles[np.argsort(np.angle(poles))]
    # Taking poles from all round the circle in turn keeps the partial products small.
    denominator = np.poly(poles[np.argsort(np.arange(len(poles)) * (5**0.5 - 1) / 2 % 1)]).real
    states = [system.B[:, input]]
    for _ in poles[1:]:
        states.append(system.A @ states[-1])
    taps = np.column_stack([system.D[:, input], system.C @ np.transpose(states)])
    out = signal.dlti([1.0], denominator, dt=system.dt)
    out.num = np.squeeze(signal.lfilter(denominator, 1.0, taps))  # the constructor would drop taps under 1e-14
    return out


def _response(system: System, lags: int) -> Array:
    """Return the taps, by doubling."""
    power = system.A
    moved = system.B[None]
    while len(moved) < lags - 1:
        moved = np.concatenate([moved, power @ moved[: lags - 1 - len(moved)]])
        power = power @ power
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

    shape = (lags * outputs, lags * inputs)
    across = spectrum.transpose(0, 2, 1)
    hankel = LinearOperator(shape, lambda v: product(v, spectrum), lambda v: product(v, across), dtype=float)
    left, values, right = svds(hankel, count, tol=1e-8, v0=seeded(6).standard_normal(min(shape)))
    order = np.argsort(-values)
    return left[:, order], values[order], right[order]
