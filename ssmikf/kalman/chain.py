"""The Gaussian Markov chain that priors and noise models are reduced to.

x[0] ~ N(0, initial)
x[t+1] = transition[t] x[t] + N(0, noise[t])
g[t] = output[t] . x[t],        t = 0 .. length - 1
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .compiled import Array

RESTART = -1  # a gap after which the chain forgets its past


class Chain(NamedTuple):
    """A chain with ``p`` states and a scalar output.

    The first axis of `transition`, `noise` and `output` runs along the chain. Where it is too
    short its last entry repeats, so a time-invariant part is stored once.

    Attributes
    ----------
    transition, noise : ndarray, shape (steps, p, p)
    initial : ndarray, shape (p, p)
    output : ndarray, shape (steps, p)
    length : int
    """

    transition: Array
    noise: Array
    initial: Array
    output: Array
    length: int

    @property
    def states(self) -> int:
        """The number of states."""
        return self.initial.shape[0]

    @property
    def real(self) -> "Chain":
        """The chain without its complex step."""
        transition, noise, initial, output, length = self
        if initial.dtype.kind == "f":
            return self
        return Chain(transition.real.copy(), noise.real.copy(), initial.real.copy(), output.real.copy(), length)

    def scaled(self, variance: complex) -> "Chain":
        """Return the chain whose covariance is `variance` times this one's."""
        return Chain(self.transition, self.noise * variance, self.initial * variance, self.output, self.length)

    def head(self, length: int) -> "Chain":
        """Return the first `length` positions."""
        return Chain(self.transition, self.noise, self.initial, self.output, length)


def repeated(part: Array, steps: int) -> Array:
    """Write out the first `steps` entries of one of a chain's arrays."""
    return part[:steps] if len(part) >= steps else part[np.minimum(np.arange(steps), len(part) - 1)]


def ended(chain: Chain, length: int) -> Chain:
    """Make a chain's output zero after its end, if that comes before `length`."""
    if chain.length >= length:
        return chain
    return chain._replace(output=np.vstack([repeated(chain.output, chain.length), np.zeros(chain.states)]))


def add(chains: Sequence[Chain]) -> Chain:
    """Return the sum of independent chains. One that is shorter than the others ends in zeros."""
    if len(chains) == 1:
        return chains[0]
    length = max(chain.length for chain in chains)
    chains = [ended(chain, length) for chain in chains]
    edges = np.cumsum([0] + [chain.states for chain in chains])
    dtype = np.result_type(*(chain.output for chain in chains))

    def diagonal(parts: list[Array]) -> Array:
        out = np.zeros((max(map(len, parts)), edges[-1], edges[-1]), dtype)
        for part, low, high in zip(parts, edges, edges[1:]):
            out[:, low:high, low:high] = part if len(part) == 1 else repeated(part, len(out))
        return out

    steps = max(len(chain.output) for chain in chains)
    return Chain(
        diagonal([chain.transition for chain in chains]),
        diagonal([chain.noise for chain in chains]),
        diagonal([chain.initial[None] for chain in chains])[0],
        np.concatenate([repeated(chain.output, steps) for chain in chains], axis=1),
        length,
    )


def thin(chain: Chain, gaps: Array, restart: Array) -> Chain:
    """Return a time-invariant chain as seen at positions `gaps` steps apart.

    After a RESTART the state is independent of the past, with covariance `restart`.
    """
    if (gaps == 1).all():
        return chain.head(len(gaps) + 1)
    sizes, which = np.unique(gaps, return_inverse=True)
    transition = np.tile(np.eye(chain.states, dtype=chain.transition.dtype), (len(sizes), 1, 1))
    noise = np.zeros_like(transition)
    leap = chain.transition[0]
    spread = chain.noise[0]
    for bit in range(int(sizes[-1]).bit_length()):
        use = (sizes >> bit) & 1 == 1
        transition[use] = leap @ transition[use]
        noise[use] = leap @ noise[use] @ leap.T + spread
        leap, spread = leap @ leap, leap @ spread @ leap.T + spread
    transition[sizes == RESTART] = 0
    noise[sizes == RESTART] = restart
    return Chain(transition[which], noise[which], chain.initial, chain.output, len(gaps) + 1)


def delayed(chain: Chain, steps: int) -> Chain:
    """Return a chain that is zero for some steps first."""
    if steps == 0:
        return chain

    def shifted(part: Array) -> Array:
        return np.concatenate([np.zeros((steps, *part.shape[1:]), part.dtype), part])

    noise = shifted(chain.noise)
    noise[steps - 1] = chain.initial
    return Chain(shifted(chain.transition), noise, 0 * chain.initial, shifted(chain.output), chain.length + steps)
