"""The problem as one small state-space model along the lag axis.

When an input is the impulse response of B / A, its part of y is g filtered by B / A. So each
block's chain is followed by that filter's states, the noise's chain is added, and y is an
ordinary observation of the whole.
"""

from typing import NamedTuple

import numpy as np

from ...kalman.chain import Chain, add, delayed, ended, repeated
from ...kalman.compiled import Array
from ...problem.convolutional import Problem
from ...problem.design import Span, gather
from ...problem.generators import Generator, recognize


class Reading(NamedTuple):
    """Where a block lies in the joint chain: its positions, its states, and the loadings that give `size` times g."""

    positions: slice
    states: slice
    loadings: Array
    size: float

    def mean(self, states: Array) -> Array:
        """Return g from states of shape (length, p, k)."""
        return np.einsum("ti,tik->tk", self.loadings, states[self.positions, self.states]) / self.size

    def variance(self, covs: Array) -> Array:
        """Return the variances of g from the states' covariances."""
        own = covs[self.positions, self.states, self.states]
        return np.einsum("ti,tij,tj->t", self.loadings, own, self.loadings) / self.size**2


class LagAxis:
    """The layout of the joint chain. Its positions are rows of the record, from `low` on."""

    def __init__(self, problem: Problem, generators: list[Generator]) -> None:
        design = problem.design
        self.problem = problem
        self.generators = generators
        self.starts = [generator.start + span.first for generator, span in zip(generators, design.spans)]
        self.low = min(int(design.rows[0]), *self.starts)
        ends = [start + len(span.lags) for start, span in zip(self.starts, design.spans)]
        self.length = max(int(design.rows[-1]) + 1, *ends) - self.low

    @classmethod
    def of(cls, problem: Problem) -> "LagAxis | None":
        """Return the layout, or None if some input has no small generator."""
        design = problem.design
        generators = []
        if len(design.starts) > 1 or design.weights is not None or design.on_knots or design.irregular:
            return None
        for span, _ in zip(design.spans, problem.prior.blocks):
            generator = recognize(span.track, int(design.rows[-1]) + 1 - span.first) if span.lags.step > 0 else None
            if generator is None:
                return None
            generators.append(generator)
        return cls(problem, generators)

    @property
    def states(self) -> int:
        """About how many states the joint chain has."""
        chains = sum(2 * len(block.sources) for block in self.problem.prior.blocks)
        return chains + sum(generator.states for generator in self.generators) + self.problem.noise.states - 1

    def observations(self) -> tuple[Array, Array]:
        """Return the variance of the white noise at each position, and the columns [X y]."""
        design = self.problem.design
        rows = np.arange(self.low, self.low + self.length)
        variance = np.full(self.length, np.inf)
        variance[design.rows - self.low] = float(self.problem.noise.white)
        data = gather([*design.spans[len(self.generators) :], Span(design.target)], rows)
        return variance[:1] if len(design.rows) == self.length else variance, data

    def chain(self, z: Array, blocks: list[Chain], summed: int | None = None) -> tuple[Chain, list[Reading]]:
        """Return the joint chain. The block `summed` gets one more state, and is read as its running sum."""
        parts = []
        readings = []
        first = 0
        for k, (chain, generator, start) in enumerate(zip(blocks, self.generators, self.starts)):
            # The chain carries the input's size, so that a lone pulse needs no pass over the lags.
            size = generator.numerator[0] or 1.0
            unit = generator._replace(numerator=generator.numerator / size)
            part = delayed(_filtered(ended(chain.scaled(size**2), self.length), unit, k == summed), start - self.low)
            positions = slice(start - self.low, start - self.low + chain.length)
            loadings = chain.output
            if k == summed:
                loadings = np.pad(loadings, [(0, 0), (0, part.states - chain.states)])
                loadings[:, -1] = 1.0
            readings.append(Reading(positions, slice(first, first + loadings.shape[1]), loadings, size))
            parts.append(part.head(self.length))
            first += part.states
        if not self.problem.noise.white:
            noise = self.problem.noise.chain(z[self.problem.noise_index])
            parts.append(delayed(noise, int(self.problem.design.rows[0]) - self.low).head(self.length))
        return add(parts), readings


def _filtered(chain: Chain, generator: Generator, summed: bool) -> Chain:
    """Append the states of B / A in observer form."""
    direct = generator.numerator[0]
    p = chain.states
    extra = generator.states + summed
    if extra == 0 and direct:
        return chain
    own = np.zeros((extra, extra))
    feed = np.ones(extra)
    if generator.states:
        own[: generator.states, : generator.states] = np.eye(generator.states, k=1)
        own[: generator.states, 0] -= generator.denominator[1:]
        feed[: generator.states] = generator.numerator[1:] - direct * generator.denominator[1:]
    if summed:
        own[-1, -1] = 1.0
    steps = len(chain.output)
    transition = np.zeros((steps, p + extra, p + extra), chain.output.dtype)
    transition[:, :p, :p] = chain.transition if len(chain.transition) == 1 else repeated(chain.transition, steps)
    transition[:, p:, :p] = feed[:, None] * chain.output[:, None]
    transition[:, p:, p:] = own
    output = np.pad(direct * chain.output, [(0, 0), (0, extra)])
    output[:, p : p + 1] = generator.states > 0
    noise = np.pad(chain.noise, [(0, 0), (0, extra), (0, extra)])
    return Chain(transition, noise, np.pad(chain.initial, (0, extra)), output, chain.length)
