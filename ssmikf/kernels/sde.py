"""The SDE behind a kernel, and its exact discretization at lags t = 1, 2, ...

    dx = A x dt + B(t) exp(-fade t) dW,    x(0) ~ N(0, O),    g = C x

The chain's state is x exp(rate t). With rate = fade and a constant B it is time-invariant,
and nothing in it underflows however long the window is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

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
        steps = np.zeros((2, max(len(lags) - 1, 1), *drift.shape), complex)
        start = np.array(sde.O, complex)
        outputs = np.tile(np.array(sde.C, complex), (len(lags), 1))
        _leaps(_stepped(drift, np.array(sde.B, complex)), complex(rate), lags, steps[0], steps[1], start, outputs)
        chain = Chain(steps[0], steps[1], start, outputs, len(lags))
    return chain if stepped else chain.real


# The compiled functions here allocate nothing and take no transposes, since each adds to the first run's compilation.
@compiled
def _leaps(room: Array, rate: complex, lags: Array, flows: Array, noises: Array, start: Array, outputs: Array) -> None:
    """Build each leap from those of 1, 2, 4, ... steps, given `_stepped`. Also move `start` on and fade `outputs`."""
    count, p = outputs.shape
    _advance(room[0], room[1], room[2], start, room)
    bits = 0
    for k in range(count):
        level = np.exp(-rate * (lags[k] + 1)) if rate.real * (lags[k] + 1) <= NEGLIGIBLE else 0j
        for i in range(p):
            outputs[k, i] *= level
            if k < len(flows):
                flows[k, i, i] = 1.0
        if k:
            bits |= lags[k] - lags[k - 1]
    bit = 1
    while bit <= bits:
        for k in range(count - 1):
            if (lags[k + 1] - lags[k]) & bit:
                _advance(room[0], room[1], flows[k], noises[k], room)
        _advance(room[0], room[1], room[0], room[1], room)
        bit *= 2


@compiled
def _advance(leap: Array, spread: Array, flow: Array, noise: Array, room: Array) -> None:
    """Overwrite `flow` with leap flow, and `noise` with leap noise leap' + spread. They may be `leap` and `spread`."""
    p = len(leap)
    for i in range(p):
        for j in range(p):
            moved = carried = 0j
            for k in range(p):
                moved += leap[i, k] * noise[k, j]
                carried += leap[i, k] * flow[k, j]
            room[4, i, j] = moved
            room[5, i, j] = carried
    for i in range(p):
        for j in range(p):
            entry = spread[i, j]
            for k in range(p):
                entry += room[4, i, k] * leap[j, k]
            noise[i, j] = entry
    for i in range(p):
        for j in range(p):
            flow[i, j] = room[5, i, j] if abs(room[5, i, j].real) > 1e-100 else 0j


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


def _step(drift: Array, diffusion: Array) -> tuple[Array, Array]:
    """Return exp(A) and the integral of exp(At) B B' exp(A't) over one step."""
    room = _stepped(drift, diffusion)
    return room[0], room[1]


def _stepped(drift: Array, diffusion: Array) -> Array:
    """Return the same two matrices, followed by four to work in."""
    room = np.zeros((6, *drift.shape), complex)
    _integrate(drift, diffusion, 1.0, room)
    return room


@compiled
def _integrate(drift: Array, diffusion: Array, length: float, room: Array) -> None:
    """Fill a `room` of zeros as `_stepped` does, for a step of some length.

    Taylor series over a short time, then doubling. Unlike Van Loan's block exponential it
    never forms exp(-A), so a fast decay costs no accuracy.
    """
    p = len(drift)
    size = 0.0
    for i in range(p):
        room[2, i, i] = 1.0  # the flow's next term, as room[3] is the noise's
        for j in range(p):
            size += abs(drift[i, j].real) + abs(drift[i, j].imag)
            for k in range(diffusion.shape[1]):
                room[3, i, j] += diffusion[i, k] * diffusion[j, k]
    time = length
    while np.inf > size * time > 0.25:
        time /= 2
    for order in range(1, 15 + 2 * p if size else 2):
        weight = time / order
        for i in range(p):
            for j in range(p):
                power = moved = 0j
                for k in range(p):
                    power += drift[i, k] * room[2, k, j]
                    moved += drift[i, k] * room[3, k, j]
                room[4, i, j] = weight * power
                room[5, i, j] = weight * moved
        for i in range(p):
            for j in range(p):
                room[0, i, j] += room[2, i, j]
                room[1, i, j] += weight * room[3, i, j]
                room[2, i, j] = room[4, i, j]
                room[3, i, j] = room[5, i, j] + room[5, j, i]
    while time < length:
        _advance(room[0], room[1], room[0], room[1], room)
        time *= 2


def _steps(drift: Array, diffusion: Array, lengths: Array) -> tuple[Array, Array]:
    """Return `_step` for steps of each length."""
    if len(drift) > 1:
        rooms = np.zeros((len(lengths), 6, *drift.shape), complex)
        _integrate_each(drift, diffusion, lengths.astype(float), rooms)
        return rooms[:, 0], rooms[:, 1]
    times = lengths[:, None, None]
    spans = np.expm1(2 * drift * times) / (2 * drift) if abs(drift.item()) > 1e-100 else times
    return np.exp(drift * times), spans * (diffusion**2).sum()


@compiled
def _integrate_each(drift: Array, diffusion: Array, lengths: Array, rooms: Array) -> None:
    for k in range(len(lengths)):
        _integrate(drift, diffusion, lengths[k], rooms[k])
