"""The output of one record split into smoothed parts: each input's, the trend, the seasonals and the noise."""

from collections.abc import Iterator

import numpy as np

from ..engines.base import Posterior
from ..kalman.chain import delayed
from ..kalman.compiled import Array
from ..kalman.filter import smooth
from ..problem.convolutional import Problem
from ..problem.design import slices
from .mixture import Mixture


def components(problem: Problem, mixture: Mixture) -> Iterator[tuple[str, Array, Array]]:
    """Yield the name, estimate and sd of each part, in the user's units. They add up to the output."""
    scaling = problem.scaling
    names = [*problem.spec.lags, *["trend"] * bool(problem.spec.polynomial), *problem.records[0].exog]
    names += ["cycles"] * bool(problem.spec.cycles)
    names += [name for name in problem.noise.part_names[::-1] if name != "trend"]
    for name in names:
        part = _Part(problem, name)
        estimate, sd = mixture.spread(part.mean, part.variance)
        yield name, scaling.output * (estimate + part.regression(problem.offset)[:, 0]), scaling.output * sd


class _Part:
    """Some columns of Z times their coefficients, plus the smoothed output of one of the noise's chains."""

    def __init__(self, problem: Problem, name: str) -> None:
        design = problem.design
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
        return self.problem.design.apply(self.own * theta, 0, self.length)

    def _smoothed(self, posterior: Posterior, data: Array, covariances: bool = False) -> tuple[Array, Array]:
        noise = self.problem.noise
        z = posterior.z[posterior.problem.noise_index]
        parts = noise.parts(z)
        wait = int(self.problem.design.rows[0]) * noise.wanders
        where = slices([part.states for part in parts])[self.index or 0]
        loading = parts[self.index or 0].output[0]
        _, states, covs, _ = smooth(delayed(noise.chain(z), wait).head(self.length), self.unseen, data, covariances)
        variances = np.einsum("i,tij,j->t", loading, covs[:, where, where], loading)
        return np.einsum("i,tik->tk", loading, states[:, where]), variances

    def _linear(self, posterior: Posterior, theta: Array, data: Array | float = 0.0) -> Array:
        if self.index is None:
            return self.regression(theta)
        left = data - self.problem.design.apply(theta, 0, self.length)
        return self.regression(theta) + self._smoothed(posterior, left)[0]

    def mean(self, posterior: Posterior) -> Array:
        return self._linear(posterior, posterior.mean[:, None], self.problem.design.target.values[:, None])[:, 0]

    def variance(self, posterior: Posterior) -> Array:
        variance = posterior.variance_of(lambda theta: self._linear(posterior, theta))
        if self.index is None:
            return variance
        own = self._smoothed(posterior, np.zeros((self.length, 1)), covariances=True)[1]
        return variance + posterior.evaluation.scale * np.maximum(own, 0)
