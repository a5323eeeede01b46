"""Paths of a chain's state."""

import numpy as np

from .chain import Chain
from .compiled import Array, compiled, unrolled
from .factor import roots


def simulate(chain: Chain, white: Array) -> Array:
    """Return the states that standard normal shocks drive a real chain through. Both have shape (length, p)."""
    spread = roots(np.concatenate([chain.initial[None], chain.noise[: chain.length]]))
    return _simulate(unrolled(chain.states, chain.length), chain.transition, spread, white)


def outputs(chain: Chain, states: Array) -> Array:
    """Return g, shape (length, k), from states of shape (length, p, k)."""
    return _outputs(chain.output, states)


def output_variances(chain: Chain, covs: Array) -> Array:
    """Return the variances of g from the covariances of the states."""
    return np.maximum(_outputs(chain.output, _outputs(chain.output, covs)[:, :, None])[:, 0], 0)


@compiled
def _simulate(fixed_p: tuple, transition: Array, spread: Array, white: Array) -> Array:
    p = len(fixed_p) or white.shape[1]
    states = np.empty(white.shape)
    for t in range(len(white)):
        a, q = min(t - 1, len(transition) - 1), min(t, len(spread) - 1)
        for i in range(p):
            entry = 0.0
            for j in range(p):
                entry += spread[q, i, j] * white[t, j]
                if t:
                    entry += transition[a, i, j] * states[t - 1, j]
            states[t, i] = entry
    return states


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
