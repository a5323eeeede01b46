"""State-space realizations of taps, whole or reduced by balanced truncation, in discrete or continuous time."""

import bisect
import itertools
import math
from collections.abc import Callable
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
_SHARES = 0.003, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3  # of a step response, which a longer delay may pass over
_LOW = 4  # states, up to which a longer delay is tried
_INSTANT = 1e-6  # the modulus of a pole that is all but zero

Delays = tuple[tuple[int, ...], tuple[int, ...]]  # in steps, of each input and of each output


class System(NamedTuple):
    """x' = A x + B u and y = C x + D u."""

    A: Array
    B: Array
    C: Array
    D: Array


def realize(
    taps: Array,
    sd: Array,
    summed: Array,
    order: int | str | None,
    interval: float | None = None,
    pade: int = 6,
    growth: float = 1.0,
) -> System:
    """Return a system with the response `taps`, of shape (lags, outputs, inputs), from lag 0.

    The inputs marked in `summed` are integrated first. A reduced system keeps the sum of the taps, and has `order`
    states beside its delays. With "auto" it is the smallest whose taps are on average within one `sd`. Given the
    `interval` between samples it is continuous, and each delay is Padé's approximation of order `pade`.

    An unstable response is reduced as g(k) / `growth`^k, which must die away.
    """
    if not (order is None or order == "auto" or (isinstance(order, int | np.integer) and 1 <= order <= _MOST_REDUCED)):
        raise ValueError(f"order must be None, 'auto' or a whole number from 1 to {_MOST_REDUCED}, not {order!r}")
    taps, sd = (np.concatenate([each, 0 * each[:1]]) if len(each) == 1 else each for each in (taps, sd))
    if order is None:
        return _integrating(_whole(taps), summed)
    taps, sd = (each * (growth ** -np.arange(len(each)))[:, None, None] for each in (taps, sd))
    (A, B, C, D), delays = _smallest(taps, sd) if order == "auto" else _of_order(taps, sd, int(order))
    into, out = (growth ** np.array(each) for each in delays)
    system = _integrating(System(growth * A, growth * B * into, out[:, None] * C, out[:, None] * D * into), summed)
    if interval:
        system = _continuous(system, interval)
        before, after = ([_pade(delay * interval, pade) for delay in each] for each in delays)
    elif (states := sum(map(sum, delays))) > MAX_STATES:
        raise ValueError(
            f"the delays need {states:,} states and the limit is {MAX_STATES:,}; export in continuous time"
        )
    else:
        before, after = ([_shift_register(np.eye(1, k + 1, k)[0, :, None, None]) for k in each] for each in delays)
    return _series(_series(_parallel(before), system), _parallel(after))


def _integrating(system: System, summed: Array) -> System:
    if not summed.any():
        return system
    (A, B, C, D) = system
    count = int(summed.sum())
    A = np.block([[A, B[:, summed]], [np.zeros((count, len(A))), np.eye(count)]])
    return System(A, np.vstack([B, np.eye(len(summed))[summed]]), np.hstack([C, D[:, summed]]), D)


def _parallel(systems: list[System]) -> System:
    return System(*(linalg.block_diag(*parts) for parts in zip(*systems)))


def _series(first: System, second: System) -> System:
    (A, B, C, D) = second
    A = np.block([[A, B @ first.C], [np.zeros((len(first.A), len(A))), first.A]])
    return System(A, np.vstack([B @ first.D, first.B]), np.hstack([C, D @ first.C]), D @ first.D)


def _continuous(system: System, interval: float) -> System:
    """Return the system in modal form that has the same samples under a held input.

    A negative pole has no real logarithm, and becomes a pair at half the sampling rate.
    """
    poles, vectors = np.linalg.eig(system.A)
    modes = []
    for pole, into, out in zip(poles.astype(complex), np.linalg.solve(vectors, system.B), (system.C @ vectors).T):
        if pole.imag < 0:
            continue
        rate = np.log(pole if abs(pole) > _INSTANT else _INSTANT + 0j)
        into = into * (rate / (pole - 1) if abs(pole - 1) > 1e-12 else 1 + 0j) / interval
        out = out * (2 if pole.imag else 1)
        rate /= interval
        size = 2 if rate.imag else 1
        A = np.array([[rate.real, -rate.imag], [rate.imag, rate.real]])[:size, :size]
        modes.append((A, np.array([into.real, into.imag])[:size], np.array([out.real, -out.imag])[:size].T))
    blocks, inputs, outputs = zip(*modes)
    return System(linalg.block_diag(*blocks), np.vstack(inputs), np.hstack(outputs), system.D)


def _pade(delay: float, order: int) -> System:
    """Return Padé's approximation of a delay, p(-s) / p(s), as a chain of all-pass sections."""
    system = System(np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.ones((1, 1)))
    coefficients = [math.comb(order, k) / math.perm(2 * order, k) for k in range(order + 1)]
    for pole in np.roots(coefficients[::-1]) / delay if delay else ():
        size = abs(pole)
        if pole.imag > 0:
            parts = [[2 * pole.real, -size], [size, 0]], [[1], [0]], [[4 * pole.real, 0]], [[1]]
            system = _series(system, System(*map(np.array, parts)))
        elif pole.imag == 0:
            system = _series(system, System(*np.reshape([-size, 1, 2 * size, -1], (4, 1, 1))))
    return system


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
        reduced = _reduced(taps, _NEGLIGIBLE * np.abs(taps), _FIRST_TRIED, taps.sum(axis=0))
        if reduced is not None:
            return reduced
    return _shift_register(taps)


def _delays(onsets: Array) -> Delays:
    """Split the lags at which each output's response to each input sets in, or infinity, into what they share."""
    inputs = np.nan_to_num(onsets.min(axis=0), posinf=0)
    outputs = np.nan_to_num((onsets - inputs).min(axis=1), posinf=0)
    return tuple(inputs.astype(int).tolist()), tuple(outputs.astype(int).tolist())


def _last_before(reached: Array) -> Array:
    """Return the last lag before a mask is first true, or infinity."""
    return np.where(reached.any(axis=0), np.maximum(reached.argmax(axis=0) - 1, 0), np.inf)


def _advanced(taps: Array, delays: Delays) -> Array:
    """Return the taps that follow the delays. Those that had any start with a zero."""
    out = np.zeros_like(taps)
    for (j, first), (i, second) in itertools.product(*map(enumerate, delays)):
        delay = first + second
        out[: max(len(taps) - delay, 0), i, j] = taps[delay:, i, j]
        out[0, i, j] *= delay == 0
    return out


def _dead_times(taps: Array, sd: Array) -> Delays:
    """Return the longest delays that leave out no tap which is clear of zero, and little beside the taps' errors."""
    clear = np.abs(taps) > 3 * sd
    costly = (taps**2).cumsum(axis=0) > 0.25 * (sd**2).sum(axis=0)
    return _delays(np.where(clear.any(axis=0), _last_before(clear | costly), np.inf))


def _smallest(taps: Array, sd: Array) -> tuple[System, Delays]:
    """Return the fewest states that, after the delays, keep the taps within `sd` on average."""
    delays = _dead_times(taps, sd)
    later = _advanced(taps, delays)
    attempts = (_reduced(later, sd, most, taps.sum(axis=0)) for most in (_FIRST_TRIED, 4 * _FIRST_TRIED, _MOST_REDUCED))
    found = next((each for each in attempts if each is not None), None)
    return (found, delays) if found else (_shift_register(taps), _delays(np.zeros(taps.shape[1:])))


def _of_order(taps: Array, sd: Array, order: int) -> tuple[System, Delays]:
    """Return `order` states and the delays with which they follow the step responses best.

    A delay may stand for the lags that too few states leave out, but only if it clearly helps.
    """
    steps = taps.cumsum(axis=0)
    peaks = np.abs(steps).max(axis=0)
    scales = (sd**2).sum(axis=0) + 1e-12 * peaks**2 + 1e-300
    clear = (np.abs(taps) > 3 * sd).any(axis=0)
    later = (_delays(_last_before(clear & (np.abs(steps) > share * peaks))) for share in _SHARES)
    best: Any = None
    trials: list[tuple[Delays, Callable]] = [(_dead_times(taps, sd), balanced)]
    if order <= _LOW * min(taps.shape[1:]):
        trials += [(delays, _balanced_steps) for delays in dict.fromkeys([trials[0][0], *later])]
    for delays, reduction in trials:
        system = _with_gain(reduction(_advanced(taps, delays), sd, order), steps[-1])
        errors = _response(system, len(taps))
        for (j, first), (i, second) in itertools.product(*map(enumerate, delays)):
            errors[:, i, j] = np.pad(errors[:, i, j], (first + second, 0))[: len(taps)] - taps[:, i, j]
        loss = np.sum(errors.cumsum(axis=0) ** 2 / scales)
        if best is None or loss < 0.7 * best[0]:
            best = loss, system, delays
        if ((errors**2).sum(axis=0) <= scales).all():
            break
    return best[1:]


def _balanced_steps(taps: Array, sd: Array, order: int) -> System:
    """Reduce what the step response has still to go, which weighs the low frequencies more."""
    A, B, C, _ = balanced(taps[::-1].cumsum(axis=0)[::-1], sd, order)
    return System(A, B - A @ B, C, taps[0])


def _with_gain(system: System, gain: Array, direct: bool = False) -> System:
    """Return the system with this steady-state gain whose taps are nearest.

    C changes, and D only where it must; or if `direct`, D alone.
    """
    (A, B, C, D) = system
    sizes = np.linalg.norm(B, axis=0) + 1e-300
    steady = np.linalg.solve(np.eye(len(A)) - A, B / sizes)
    gramian = linalg.solve_discrete_lyapunov(A, (B / sizes) @ (B / sizes).T)
    moves = np.linalg.pinv(gramian, 1e-12, hermitian=True) @ steady
    C = (
        C
        + (not direct)
        * ((gain - D) / sizes - C @ steady)
        @ np.linalg.pinv(steady.T @ moves, 1e-3, hermitian=True)
        @ moves.T
    )
    left = gain - D - C @ steady * sizes
    return System(A, B, C, D + np.where(np.abs(left) > 1e-10 * np.abs(gain), left, 0))


def _reduced(taps: Array, sd: Array, most: int, gain: Array) -> System | None:
    """Return the smallest truncation with `gain` and up to `most` states whose taps are on average within `sd`."""
    A, B, C, D = balanced(taps, sd, most)

    allowed = (sd**2).sum(axis=0)

    def truncated(size: int) -> System | None:
        plain = System(A[:size, :size], B[:size], C[:, :size], D)
        # Where no change of C will do, lag zero takes what is left of the gain, if that is within the gain's error.
        for system in (_with_gain(plain, gain, direct) for direct in (False, True)):
            errors = (_response(system, len(taps)) - taps) ** 2
            if ((errors[1:].sum(axis=0) <= allowed) & (errors[0] <= 9 * allowed)).all():
                return system
        return None

    sizes = range(1, len(A) + 1)
    if most <= _FIRST_TRIED:  # the error need not fall with every state, so small sizes are all tried
        return next(filter(None, map(truncated, sizes)), None)
    return truncated(len(A)) and truncated(sizes[bisect.bisect_left(sizes, True, key=lambda k: bool(truncated(k)))])


def balanced(taps: Array, sd: Array, order: int) -> System:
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
