"""The SDE behind a kernel, and its exact discretization at lags t = 1, 2, ...

    dx = A x dt + B(t) exp(-fade t) dW,    x(0) ~ N(0, O),    g = C x

The chain's state is x exp(rate t). With rate = fade and a constant B it is time-invariant,
and nothing in it underflows however long the window is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from ..kalman.chain import Chain
from ..kalman.compiled import Array, compiled

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_TIMES = np.arange(1.0, 1025)
NEGLIGIBLE = 160  # an envelope below exp(-this) is zero, which keeps subnormal numbers out


class SDE(NamedTuple):
    """A linear SDE with ``p`` states and ``m`` Wiener processes.

    Attributes
    ----------
    A, O : array_like, shape (p, p)
    B : array_like of shape (p, m), or a function from k times to shape (k, p, m)
    C : array_like, shape (p,)
    fade : float
        The exponential decay of the diffusion, kept apart from `B`.
    slowest : float, optional
        The slowest decay rate of `A`, where that can be below `fade`.
    """

    A: Any
    B: Any
    C: Any
    O: Any
    fade: complex = 0.0
    slowest: complex | None = None


def discretize(sde: SDE, length: int, stepped: bool = False) -> Chain:
    """Return the chain of g(1), ..., g(length). It is complex if the SDE is `stepped`."""
    rate, drift = _frame(sde)
    if callable(sde.B):
        transition = _step(drift, np.zeros((len(drift), 1), complex))[0]
        noise = _quadrature(drift, sde.B, sde.fade - rate, length)
    else:
        transition, spread = _step(drift, np.array(sde.B, complex))
        noise = spread[None]
        if rate != sde.fade:
            # Over one step the diffusion fades by its own rate, so integrate in that frame.
            own = drift + (sde.fade - rate) * np.eye(len(drift))
            faded = envelope(np.ones(1, complex), complex(2 * (sde.fade - rate)), length)
            noise = faded[:, :, None] * _step(own, np.array(sde.B, complex))[1]
    initial = transition.dot(sde.O).dot(transition.T) + noise[0]
    if stepped:
        output = envelope(np.array(sde.C, complex), rate, length)
    else:
        transition = transition.real.copy()
        noise = noise.real.copy()
        initial = initial.real.copy()
        output = envelope(np.array(sde.C, float), rate, length)
    return Chain(transition[None], noise[1:] if len(noise) > 1 else noise, initial, output, length)


def discretize_at(sde: SDE, times: Array) -> Chain:
    """Return the complex chain of g at increasing `times`, which start from 0 or later and may tie."""
    (rate, drift) = _frame(sde)
    starts = np.append(0.0, times[:-1])
    gaps, which = np.unique(times - starts, return_inverse=True)
    own = drift + (sde.fade - rate) * np.eye(len(drift))
    silent = np.zeros((len(drift), 1), complex)
    transition = _steps(drift, silent, gaps)[0][which]
    if callable(sde.B):
        # Panels shrink towards both ends of a step, where the flow and the diffusion change fastest.
        stiffness = gaps[-1] * (np.abs(drift).sum(axis=1).max() + abs(sde.fade) + 1)
        edges = np.append(0, 0.5 ** np.arange(int(np.log2(1 + stiffness)), 0, -1))
        edges = np.append(edges, 1 - edges[::-1])
        noise = np.zeros_like(transition)
        for low, width in zip(edges, np.diff(edges)):
            for node, weight in zip(low + width * (_NODES + 1) / 2, width * _WEIGHTS / 2):
                when = starts + node * gaps[which]
                shock = _steps(drift, silent, (1 - node) * gaps)[0][which] @ sde.B(when)
                size = weight * gaps[which] * np.exp(-2 * (sde.fade - rate) * when)
                noise += size[:, None, None] * shock @ shock.transpose(0, 2, 1)
    else:
        noise = _steps(own, np.array(sde.B, complex), gaps)[1][which]
        noise *= np.exp(-2 * (sde.fade - rate) * times)[:, None, None]
    initial = transition[0].dot(sde.O).dot(transition[0].T) + noise[0]
    output = np.where(rate.real * times > NEGLIGIBLE, 0, np.exp(-rate * times + 0j))[:, None] * sde.C
    return Chain(transition[1:], noise[1:], initial, output, len(times))


def discretize_lags(sde: SDE, lags: Array, stepped: bool = False) -> Chain:
    """Return the chain of g(1 + lags), for whole `lags` that rise from 0. It is `discretize_at`, but far quicker."""
    rate, drift = _frame(sde)
    if callable(sde.B) or rate != sde.fade:
        chain = discretize_at(sde, lags + 1.0)
    else:
        arrays = (np.array(each, complex) for each in (sde.B, sde.O, sde.C))
        chain = Chain(*_leaps(drift, *arrays, complex(rate), lags), len(lags))  # type: ignore[call-arg, arg-type]
    return chain if stepped else chain.real


@compiled
def _leaps(
    drift: Array, diffusion: Array, start: Array, output: Array, rate: complex, lags: Array
) -> tuple[Array, Array, Array, Array]:
    """Build each leap from those of 1, 2, 4, ... steps."""
    p = len(drift)
    count = len(lags)
    flows, noises = np.zeros((2, max(count - 1, 1), p, p), np.complex128)
    outputs = np.zeros((count, p), np.complex128)
    work = np.empty((p, p), np.complex128)
    leap, spread = _step(drift, diffusion)
    _advance(leap, spread, leap.copy(), start, work)
    longest = 0
    for k in range(count):
        for i in range(p):
            flows[min(k, len(flows) - 1), i, i] = 1.0
            if rate.real * (lags[k] + 1) <= NEGLIGIBLE:
                outputs[k, i] = output[i] * np.exp(-rate * (lags[k] + 1))
        longest = max(longest, lags[k] - lags[max(k - 1, 0)])
    bit = 1
    while bit <= longest:
        for k in range(count - 1):
            if (lags[k + 1] - lags[k]) & bit:
                _advance(leap, spread, flows[k], noises[k], work)
        _advance(leap.copy(), spread.copy(), leap, spread, work)
        bit *= 2
    return flows, noises, start, outputs


@compiled
def _advance(leap: Array, spread: Array, flow: Array, noise: Array, work: Array) -> None:
    """Overwrite `flow` with leap flow, and `noise` with leap noise leap' + spread."""
    _multiply(leap, noise, work)
    _multiply(work, leap.T, noise)
    _multiply(leap, flow, work)
    for i in range(len(leap)):
        for j in range(len(leap)):
            noise[i, j] += spread[i, j]
            flow[i, j] = work[i, j] if abs(work[i, j].real) > 1e-100 else 0j


def _frame(sde: SDE) -> tuple[complex, Array]:
    """Return the rate that the chain's state is scaled up by, and its drift."""
    rate = sde.slowest if sde.slowest is not None and sde.slowest.real < sde.fade.real else sde.fade
    drift = np.array(sde.A, complex)
    for i in range(len(drift)):
        drift[i, i] += rate
    return rate, drift


def envelope(output: Array, rate: complex, length: int) -> Array:
    """Return output * exp(-rate t) for t = 1 .. length."""

    def falling(times: Array) -> Array:
        levels = np.exp(-rate * times)
        if rate.real * times[-1] > NEGLIGIBLE:
            levels[rate.real * times > NEGLIGIBLE] = 0.0
        return levels[:, None]

    first = falling(_TIMES[:length]) * output
    if length <= len(_TIMES):
        return first
    # Later stretches are multiples of the first, which saves nearly all the exponentials.
    return (falling(np.arange(0.0, length, len(_TIMES))) * first.ravel()).reshape(-1, len(output))[:length]


def _quadrature(drift: Array, diffusion: Callable[[Array], Array], fade: complex, length: int) -> Array:
    """Integrate the noise of every step by Gauss-Legendre panels short enough for the drift."""
    panels = 1 + int((np.abs(drift).sum(axis=1).max() + abs(fade)) / 3)
    nodes = ((np.arange(panels)[:, None] + (_NODES + 1) / 2) / panels).ravel()
    carried = _flows(drift, 1 - nodes) * np.sqrt(np.tile(_WEIGHTS, panels) / (2 * panels))[:, None, None]
    pieces = []
    chunk = max(1, 2**18 // len(nodes))
    for first in range(0, length, chunk):
        times = (np.arange(first, min(first + chunk, length))[:, None] + nodes).ravel()
        values = diffusion(times) * np.exp(-fade * times)[:, None, None] if fade else diffusion(times)
        pieces.append(_accumulate(carried, np.ascontiguousarray(values, complex)))
    return np.concatenate(pieces)


@compiled
def _accumulate(carried: Array, values: Array) -> Array:
    nodes, p, _ = carried.shape
    out = np.zeros((len(values) // nodes, p, p), np.complex128)
    shock = np.empty(p, np.complex128)
    for t in range(len(out)):
        for node in range(nodes):
            for source in range(values.shape[2]):
                for i in range(p):
                    entry = 0j
                    for j in range(p):
                        entry += carried[node, i, j] * values[t * nodes + node, j, source]
                    shock[i] = entry
                    for j in range(i + 1):
                        out[t, i, j] += entry * shock[j]
                        out[t, j, i] = out[t, i, j]
    return out


def _flows(drift: Array, times: Array) -> Array:
    """Return exp(drift t) for each time."""
    if len(drift) == 1:
        return np.exp(drift * times[:, None, None])
    silent = np.zeros((len(drift), 1), complex)
    return np.array([_step(drift * time, silent)[0] for time in times])


@compiled
def _step(drift: Array, diffusion: Array) -> tuple[Array, Array]:
    """Return exp(A) and the integral of exp(At) B B' exp(A't) over one step.

    Taylor series over a short time, then doubling. Unlike Van Loan's block exponential it
    never forms exp(-A), so a fast decay costs no accuracy.
    """
    p = len(drift)
    size = 0.0
    for entry in drift.flat:
        size += abs(entry)
    doublings = 0
    while size > 0.25 * 2.0**doublings:
        doublings += 1
    time = 0.5**doublings
    power = np.zeros((p, p), np.complex128)
    for i in range(p):
        power[i, i] = 1
    term = _product(diffusion, diffusion.T)
    flow = np.zeros((p, p), np.complex128)
    noise = np.zeros((p, p), np.complex128)
    weight = 1.0
    for order in range(1, 15 + 2 * p):
        moved = _product(drift, term)
        for i in range(p):
            for j in range(p):
                flow[i, j] += weight * power[i, j]
                noise[i, j] += weight * time / order * term[i, j]
                term[i, j] = moved[i, j] + moved[j, i]
        if size == 0:
            break
        power = _product(drift, power)
        weight *= time / order
    for _ in range(doublings):
        moved = _product(_product(flow, noise), flow.T)
        for i in range(p):
            for j in range(p):
                noise[i, j] += moved[i, j]
        flow = _product(flow, flow)
    return flow, noise


def _steps(drift: Array, diffusion: Array, lengths: Array) -> tuple[Array, Array]:
    """Return `_step` for steps of each length."""
    if len(drift) > 1:
        return _each_step(drift, diffusion, lengths)
    times = lengths[:, None, None]
    spans = np.expm1(2 * drift * times) / (2 * drift) if abs(drift.item()) > 1e-100 else times
    return np.exp(drift * times), spans * (diffusion**2).sum()


@compiled
def _each_step(drift: Array, diffusion: Array, lengths: Array) -> tuple[Array, Array]:
    out = np.empty((2, len(lengths), len(drift), len(drift)), np.complex128)
    for k, length in enumerate(lengths):
        flow, noise = _step(drift * length, diffusion * length**0.5)
        for i, j in np.ndindex(flow.shape):
            out[0, k, i, j] = flow[i, j]
            out[1, k, i, j] = noise[i, j]
    return out[0], out[1]


@compiled
def _product(left: Array, right: Array) -> Array:
    out = np.empty((len(left), len(left)), np.complex128)
    _multiply(left, right, out)
    return out


@numba.njit(inline="always")  # a call would cost more than a product of so few states
def _multiply(left: Array, right: Array, out: Array) -> None:
    """Overwrite the square matrix `out` with left right."""
    for i in range(len(out)):
        for j in range(len(out)):
            entry = 0j
            for k in range(len(right)):
                entry += left[i, k] * right[k, j]
            out[i, j] = entry
