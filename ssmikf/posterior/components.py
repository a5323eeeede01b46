"""The output of one record split into smoothed parts: each input's, the trend, the seasonals and the noise."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engines.base import Posterior, sampled_variance
from ..kalman.chain import Chain, delayed
from ..kalman.compiled import Array
from ..kalman.factor import Factor
from ..kalman.filter import smooth
from ..problem.aggregation import extra_steps, level_gain
from ..problem.convolutional import Problem
from ..problem.design import slices
from .mixture import Mixture


def components(
    problem: Problem, mixture: Mixture, sums: Any, baseline: dict[str, float], unsure: dict[str, float]
) -> Iterator[tuple[str, Array, Array]]:
    """Yield the name, estimate and sd of each part, in the user's units. They add up to the output.

    The sparse matrix `sums` picks rows, or adds them up. An input with a `baseline` is counted from that level, which
    moves a multiple of its gain out of the trend. `unsure` is the variance that other models add to that gain.
    """
    scaling = problem.scaling
    names = [*problem.spec.lags, *["trend"] * bool(problem.spec.polynomial or baseline), *problem.records[0].exog]
    names += ["cycles"] * bool(problem.spec.cycles)
    names += [name for name in problem.noise.part_names[::-1] if name != "trend"]
    for name in names:
        moved = {
            key: (scaling.inputs[key].centre - level) * (1 if key == name else -1)
            for key, level in baseline.items()
            if name in (key, "trend")
        }
        part = _Part(problem, name, sums, moved)
        estimate, sd = mixture.spread(part.mean, part.variance)
        further = (sums @ part.steps) * sum(
            unsure[key] * distance**2 for key, distance in moved.items() if distance
        ) ** 0.5
        estimate = estimate + sums @ part.regression(problem.offset)[:, 0]
        yield name, scaling.output * estimate, np.hypot(scaling.output * sd, further)


class _Part:
    """Some columns of Z times their coefficients, plus the smoothed output of one of the noise's chains."""

    def __init__(self, problem: Problem, name: str, sums: Any, moved: dict[str, float]) -> None:
        design = problem.design
        record = problem.records[0]
        self.sums = sums
        self.moved = moved
        self.steps = level_gain(record) + extra_steps(record) * (record.conventions.aggregate == "sum")
        self._within: Array | None = None
        self.problem = problem
        self.length = len(problem.records[0])
        self.own = np.zeros((design.size, 1))
        for block, where in zip(problem.prior.blocks, design.columns):
            # A transient that several inputs share is shown with the first of them.
            sharing = [each for each in problem.spec.lags if each in block.input_names] or list(problem.spec.lags)
            self.own[where] = sharing[0] == name
        owners = dict.fromkeys(problem.spec.polynomial, "trend") | {label: label for label in problem.records[0].exog}
        labels = [owners.get(label, label.rsplit(".", 1)[0]) for label in problem.scaling.effects]
        self.own[problem.effects, 0] = [label == name for label in labels]
        self.index = problem.noise.part_names.index(name) if name in problem.noise.part_names else None
        self.unseen = np.full(self.length, np.inf)
        self.unseen[design.rows] = 0.0

    def regression(self, theta: Array) -> Array:
        problem = self.problem
        out = problem.design.apply(self.own * theta, 0, self.length)
        for name, distance in self.moved.items():
            out += self.steps[:, None] * (
                distance / problem.scaling.inputs[name].scale * problem.taps(name).total(theta)
            )
        return out

    def _placed(self, chain: Chain) -> Chain:
        """Return a chain over the record. Noise that wanders sets out from the first row that is used."""
        return delayed(chain, int(self.problem.design.rows[0]) * self.problem.noise.nonstationary).head(self.length)

    def _smoothed(self, posterior: Posterior, data: Array, covariances: bool = False) -> tuple[Array, Array]:
        noise = self.problem.noise
        if noise.white:
            seen = self.unseen == 0
            return data * seen[:, None], 1.0 - seen
        z = posterior.z[posterior.problem.noise_index]
        parts = noise.parts(z)
        where = slices([part.states for part in parts])[self.index or 0]
        loading = parts[self.index or 0].output[0]
        _, states, covs, _ = smooth(self._placed(noise.chain(z)), self.unseen, data, covariances)
        variances = np.einsum("i,tij,j->t", loading, covs[:, where, where], loading)
        return np.einsum("i,tik->tk", loading, states[:, where]), variances

    def _linear(self, posterior: Posterior, theta: Array, data: Array | float = 0.0) -> Array:
        if self.index is None:
            return self.sums @ self.regression(theta)
        left = data - self.problem.design.apply(theta, 0, self.length)
        return self.sums @ (self.regression(theta) + self._smoothed(posterior, left)[0])

    def mean(self, posterior: Posterior) -> Array:
        return self._linear(posterior, posterior.mean[:, None], self.problem.design.target.values[:, None])[:, 0]

    def variance(self, posterior: Posterior) -> Array:
        if self.index is None and not self.moved and self.own.sum() == 1:  # such as a constant
            column = self._linear(posterior, self.own)[:, 0]
            return column**2 * posterior.weighted_variance(np.flatnonzero(self.own), np.ones(1))
        variance = posterior.variance_of(lambda theta: self._linear(posterior, theta))
        if self.index is None:
            return variance
        if self.sums.nnz == len(variance):
            own = self.sums @ self._smoothed(posterior, np.zeros((self.length, 1)), covariances=True)[1]
        else:  # draws are dear, so those of the first posterior serve the others
            own = self._within = self._summed_errors(posterior) if self._within is None else self._within
        return variance + posterior.evaluation.scale * np.maximum(own, 0)

    def _summed_errors(self, posterior: Posterior) -> Array:
        """Return the variance of the totals of the smoother's errors, from draws of the noise."""
        chains = self.problem.noise.parts(posterior.z[posterior.problem.noise_index])
        factors = [Factor.of(self._placed(chain)) for chain in chains]

        def errors(rng: np.random.Generator, count: int) -> Array:
            paths = [factor.color(rng.standard_normal((self.length, count))) for factor in factors]
            return self.sums @ (paths[self.index or 0] - self._smoothed(posterior, np.sum(paths, axis=0))[0])

        return sampled_variance(errors, self.length * self.problem.noise.states)
