"""Paths of a chain's state."""

import numpy as np

from .chain import Chain
from .compiled import Array, compiled, unrolled
from .factor import roots


class Simulator:
    """Turns `freedom` standard normal numbers into a path of a real chain."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.start = roots(chain.initial[None])[0]
        spread = roots(chain.noise[: chain.length])
        self.spread = np.ascontiguousarray(spread[:, :, : np.count_nonzero(spread.any(axis=(0, 1)))])
        self.freedom = chain.states + (chain.length - 1) * self.spread.shape[2]

    def states(self, white: Array) -> Array:
        """Return the states, shape (length, p, 1)."""
        chain = self.chain
        states = np.empty((self.chain.length, self.chain.states))
        states[0] = self.start @ white[: chain.states]
        shocks = white[chain.states :].reshape(chain.length - 1, -1)
        _simulate(unrolled(chain.states, chain.length), chain.transition, self.spread, shocks, states)
        return states[:, :, None]


def outputs(chain: Chain, states: Array) -> Array:
    """Return g, shape (length, k), from states of shape (length, p, k). It may be a view."""
    if len(chain.output) == 1 and chain.output[0, 0] == 1 and not chain.output[0, 1:].any():
        return states[:, 0]
    return _outputs(chain.output, np.ascontiguousarray(states))


def output_variances(chain: Chain, covs: Array) -> Array:
    """Return the variances of g from the covariances of the states."""
    return np.maximum(outputs(chain, outputs(chain, covs)[:, :, None])[:, 0], 0)


@compiled
def _simulate(fixed_p: tuple, transition: Array, spread: Array, shocks: Array, states: Array) -> None:
    p = len(fixed_p) or states.shape[1]
    for t in range(len(shocks)):
        a = min(t, len(transition) - 1)
        q = min(t, len(spread) - 1)
        for i in range(p):
            entry = 0.0
            for j in range(shocks.shape[1]):
                entry += spread[q, i, j] * shocks[t, j]
            for j in range(p):
                entry += transition[a, i, j] * states[t, j]
            states[t + 1, i] = entry


@compiled
def _outputs(output: Array, states: Array) -> Array:
    n, p, width = states.shape
    out = np.zeros((n, width))
    for t in range(n):
        for i in range(p):
            weight = output[min(t, len(output) - 1), i]
            if weight != 0:
                for k in range(width):
                    out[t, k] += weight * states[t, i, k]
    return out
