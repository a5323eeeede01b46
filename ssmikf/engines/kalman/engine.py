"""The Kalman filter and smoother along the lag axis: exact and linear in time, for inputs with few states."""

from functools import cached_property
from typing import cast

import numpy as np

from ...kalman.chain import Chain, delayed
from ...kalman.compiled import Array
from ...kalman.factor import Factor
from ...kalman.filter import reduce, smooth
from ...problem.convolutional import Problem
from ...problem.generators import MAX_STATES
from ..base import REGULAR, Engine, Evaluation, Linear, Posterior, sampled_variance
from ..effects import Effects
from .lag_axis import LagAxis


class Kalman(Engine):
    """For test signals that start from rest."""

    name = "kalman"

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        self.axis = cast(LagAxis, LagAxis.of(problem))
        self.variance, self.data = self.axis.observations()

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        if problem.design.irregular:
            return REGULAR
        if LagAxis.of(problem) is None:
            return (
                "one record, no weights, no negative lags, and inputs that start from rest and that at most "
                f"{MAX_STATES} states generate, such as a pulse, step, ramp or burst; use engine='iterative'"
            )
        return None

    @classmethod
    def memory(cls, problem: Problem) -> int:
        axis = LagAxis.of(problem)
        return 32 * axis.length * (axis.states + 1) ** 2 if axis else 0

    def variant(self, problem: Problem) -> "Kalman":
        engine = super().variant(problem)
        engine.axis = LagAxis(problem, self.axis.generators)
        return engine

    def solve(self, z: Array, blocks: list[Chain]) -> tuple[Evaluation, Effects]:
        """Run the filter."""
        gram, logdet = reduce(self.axis.chain(z, blocks)[0], self.variance, self.data)
        effects = Effects.from_gram(gram)
        return self.likelihood(effects.residual, logdet + effects.logdet), effects

    def evaluate(self, z: Array) -> Evaluation:
        return self.solve(z, self.problem.prior.chains(z))[0]

    def posterior(self, z: Array) -> Posterior:
        return _Smoothed(self, z)


class _Smoothed(Posterior):
    """Taps and their running sums have exact variances. Those of other functions come from exact draws."""

    def __init__(self, engine: Kalman, z: Array) -> None:
        self.engine = engine
        self.z = z
        blocks = engine.problem.prior.chains(z)
        evaluation, self.effects = engine.solve(z, blocks)
        mean, self.carried = self.effects.join(self._smooth(blocks, engine.data))
        super().__init__(engine.problem, z, evaluation, mean)

    def _smooth(self, blocks: list[Chain], data: Array) -> Array:
        """Return the taps that each column of data implies."""
        chain, readings = self.engine.axis.chain(self.z, blocks)
        states = smooth(chain, self.engine.variance, data).states
        return np.vstack([reading.mean(states) for reading in readings])

    def _given_effects(self, summed: int | None = None) -> list[Array]:
        chain, readings = self.engine.axis.chain(self.z, self.engine.problem.prior.chains(self.z), summed)
        covs = smooth(chain, self.engine.variance, self.engine.data, True).covs
        return [reading.variance(covs) for reading in readings]

    @cached_property
    def _variances(self) -> Array:
        return self._with_effects(np.concatenate([*self._given_effects(), 0 * self.effects.mean]), self.carried)

    def _with_effects(self, variance: Array, carried: Array) -> Array:
        return self.evaluation.scale * (np.maximum(variance, 0) + (carried**2).sum(axis=1))

    def variance(self, taps: Array) -> Array:
        return self._variances[taps]

    def cumulative_variance(self, taps: Array) -> Array:
        block = [columns.start for columns in self.engine.problem.design.columns].index(taps[0])
        return self._with_effects(self._given_effects(block)[block], self.carried[taps].cumsum(axis=0))

    def total_variance(self, taps: Array) -> Array:
        whole = any(columns.start == taps[0] for columns in self.problem.design.columns)
        return self.cumulative_variance(taps)[len(taps) - 1 :][:1] if whole else super().total_variance(taps)

    def variance_of(self, linear: Linear) -> Array:
        length = self.engine.axis.length * self.engine.axis.states
        given = sampled_variance(lambda rng, size: linear(self._errors(rng, size)), length)
        return self._with_effects(given, linear(self.carried))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        errors = self._errors(rng, size) + self.carried @ rng.standard_normal((self.carried.shape[1], size))
        return self.mean[:, None] + self.evaluation.scale**0.5 * errors

    def _errors(self, rng: np.random.Generator, size: int) -> Array:
        """Simulate from the prior with known effects, and return what smoothing gets wrong."""
        problem = self.engine.problem
        axis = self.engine.axis
        blocks = problem.prior.chains(self.z)
        theta = np.zeros((problem.design.size, size))
        for chain, where in zip(blocks, problem.design.columns):
            theta[where] = Factor.of(chain).color(rng.standard_normal((chain.length, size)))
        noise = delayed(problem.noise.chain(self.z[problem.noise_index]), int(problem.design.rows[0]) - axis.low)
        data = problem.design.apply(theta, axis.low, axis.low + axis.length)
        data += Factor.of(noise.head(axis.length)).color(rng.standard_normal(data.shape))
        theta[: problem.effects.start] -= self._smooth(blocks, data)
        return theta
