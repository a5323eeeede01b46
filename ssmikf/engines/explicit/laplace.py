"""Counts: the posterior mode by iterated Kalman smoothing, and the Laplace likelihood.

At each step the counts are replaced by the Gaussian rows whose log density has the same slope and
curvature. At the mode, with f the part of η that has a prior, K its covariance and W those weights,

    llf = log p(y | η) - f' K⁻¹ f / 2 - log|I + W K| / 2
"""

import math
from typing import Any, cast

import numpy as np

from ...kalman.compiled import Array
from ...problem.explicit.latent import Latent
from ...progress import tick
from ...terms.families import Family
from ..base import AnalyticEngine, Engine, Evaluation
from .weighted import Joint, Weighted, engine_name

_SETTLED = 1e-6  # in η, where it has any weight
_MOST_STEPS = 200
_LIGHTEST = 1e-10


class Laplace(AnalyticEngine):
    """Each mode is sought from the last one."""

    problem: Any
    _tangent: tuple[Array, Array, dict[int, Array]] | None = None  # a z, its mode, and the mode's slopes

    def __init__(self, problem: Latent, start: Array | None = None) -> None:
        super().__init__(problem, 1.0)  # type: ignore[arg-type]
        self.family = cast(Family, problem.family)
        self.name = engine_name(problem)
        self.eta = (self.family.guess(problem.y, problem.size) - problem.base) * self.family.trust(problem.y)
        self.eta = self.eta if start is None else start
        self._last = dict[bytes, Joint]()

    def logpdf(self, eta: Array, z: Array) -> Array:
        """Return the log probability of each count."""
        problem = self.problem
        return self.family.logpdf(problem.y, problem.base + eta, problem.size, z[problem.noise_index.stop :])

    def _slopes(self, eta: Array, z: Array) -> Any:
        problem = self.problem
        return self.family.slopes(problem.y, problem.base + eta, problem.size, z[problem.noise_index.stop :])

    def _linearized(self, eta: Array, z: Array) -> Weighted:
        score, weights, _ = self._slopes(eta, z)
        weights = np.maximum(weights, _LIGHTEST)
        return Weighted(self.problem, weights, eta + score / weights, 1.0)

    def posterior(self, z: Array) -> Joint:
        if z.tobytes() in self._last:
            return self._last[z.tobytes()]
        # `pull` is K⁻¹ f, which is known at zero and after each step, and mixes as η does.
        eta = self.eta
        here = 0 * self.eta
        pull = 0 * self.eta
        if self._tangent and np.abs(z - self._tangent[0]).max() < 1:
            eta = self._tangent[1] + sum((z - self._tangent[0])[k] * slope for k, slope in self._tangent[2].items())
        height = self.logpdf(here, z).sum()
        for _ in range(_MOST_STEPS):
            tick()
            joint = self._linearized(eta, z).posterior(z)
            there = joint.fitted
            pulled = joint.engine.weights * (joint.engine.target - joint.fitted)
            settled = (np.abs(there - eta) * np.minimum(1e4 * joint.engine.weights, 1)).max() < _SETTLED
            for _ in range(40):
                top = self.logpdf(there, z).sum() - (pulled * there).sum() / 2
                if settled or top > height - 1e-7 * (1 + abs(height)):
                    break
                there = (here + there) / 2
                pulled = (pull + pulled) / 2
            if settled:
                break
            eta = there
            here = there
            pull = pulled
            height = top
        else:
            raise np.linalg.LinAlgError("the mode of the counts' posterior was not found")
        llf = top - joint.logdet / 2 + len(self.problem.regressors.effects) * math.log(2 * math.pi) / 2
        joint.evaluation = Evaluation(float(llf), 1.0)
        self.eta = there
        self._last = {z.tobytes(): joint}
        return joint

    def evaluate(self, z: Array) -> Evaluation:
        return self.posterior(z).evaluation

    def approximate(self, z: Array, rough: bool = False) -> Engine:
        """If `rough`, return the Gaussian rows of the mode at `z`."""
        return self.posterior(z).engine if rough else self

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        free = np.arange(len(z)) if free is None else free
        joint = self.posterior(z)
        shared = free[free < self.problem.noise_index.stop]
        own = free[free >= self.problem.noise_index.stop]
        gradient, curvature = joint.engine.differentiate(z, shared)[2:4]
        # The weights move with the mode, and the determinant with them.
        eta, variance = joint.along()
        sway = -variance * self._slopes(eta, z).skew / 2
        slopes = {}
        for k in shared:
            step = self.problem.space.steps[k] * np.eye(len(z))[k]
            slopes[k] = (joint.engine.posterior(z + step).fitted - eta) / step[k]
            gradient[k] += (sway * slopes[k]).sum()
        self._tangent = z.copy(), eta, slopes
        for k in own:
            weights = joint.engine.weights
            step = self.problem.space.steps[k] * np.eye(len(z))[k]
            carried = Weighted(self.problem, weights, sway / weights, 1.0).posterior(z).fitted
            heights = []
            for point in z - step, z, z + step:
                score, weight, _ = self._slopes(eta, point)
                heights.append((self.logpdf(eta, point) - variance * weight / 2 + carried * score).sum())
            gradient[k] = (heights[2] - heights[0]) / (2 * step[k])
            curvature[k, k] = abs(np.diff(heights, 2)[0]) / step[k] ** 2
        return joint.evaluation._replace(gradient=gradient, curvature=curvature)


def solver(problem: Latent, start: Array | None = None, noise_variance: float | None = None) -> Any:
    """Return the engine of an explicit problem. With a family, `start` is a guess at η."""
    return Laplace(problem, start) if problem.family else Weighted(problem, problem.size, problem.y, noise_variance)
