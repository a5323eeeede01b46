"""A bootstrap particle filter for a Smoother, at fixed hyperparameters.

The start is diffuse, so there is no prior to draw from. The first few rows are taken together by
importance sampling from their Gaussian approximation. After that each particle carries the state
and the flat effects.
"""

import math
from dataclasses import replace

import numpy as np

from ..engines.explicit.laplace import solver
from ..kalman.chain import repeated
from ..kalman.compiled import Array
from ..kalman.factor import roots
from ..problem.explicit import Latent, unbounded
from ..problem.regressors import Rows
from ..progress import tick, watching
from .sampling import misfit

_EVENTS, _WIDER = 3, 1.3  # the counts that the opening needs for each flat effect; the proposal's sd for them


def _opening(problem: Latent) -> Latent:
    """Return the problem of the first rows that fix the flat effects."""
    y, size, rows, flat = problem.y, problem.size, problem.rows, len(problem.offset)
    count = int(rows.positions.searchsorted(np.unique(rows.positions)[:2][-1])) + 1
    if problem.family and problem.ridge is None:
        for informative in y > 0, (y < size) | (problem.family.name != "binomial"):
            count = max(count, int(np.cumsum(informative).searchsorted(_EVENTS * flat)) + 1)
        while count < len(y) and unbounded(
            problem.family, y[:count], size[:count], rows.matrix[:count], problem.offset
        ):
            count *= 2
    count = max(count, flat + 1)
    first = rows._replace(matrix=rows.matrix[:count], positions=rows.positions[:count])
    return replace(problem, rows=first, used=problem.used[:count], y=y[:count], size=size[:count])


class Cloud:
    """Weighted particles. `llf` is in standardized units, and `seen` holds what `_record` says of each row."""

    def __init__(
        self, problem: Latent, z: Array, scale: float, count: int, alpha: float, rng: np.random.Generator
    ) -> None:
        self.problem, self.z, self.scale, self.rng, self.alpha = problem, z, scale, rng, alpha
        first = _opening(problem)
        engine = solver(first)
        engine.noise_variance = scale
        joint = engine.posterior(z)
        white, flat = rng.standard_normal((count, joint.freedom)), len(joint.mean)
        wider = _WIDER if problem.family else 1.0
        self.logs = flat * math.log(wider) - (wider**2 - 1) * (white[:, :flat] ** 2).sum(axis=1) / 2
        white[:, :flat] *= wider

        def packed(white: Array, centred: bool) -> Array:
            theta, states, eta = joint.path(white, centred)
            return np.concatenate([theta, states[-1], eta])

        drawn = packed(np.zeros(joint.freedom), False) + white @ [packed(unit, True) for unit in np.eye(joint.freedom)]
        self.theta, self.states, eta = np.split(drawn, [flat, flat + joint.chain.states], axis=1)
        self.llf, self.position = joint.engine.evaluate(z).llf, first.rows.positions[-1]
        if problem.family:
            self.logs += engine.logpdf(eta, z).sum(axis=1) + misfit(joint.engine, eta)
            self.llf += len(first.y) * math.log(2 * math.pi) / 2
        self.logs -= math.log(count)
        self.seen = [[math.nan] * 5] * (len(first.y) - 1)
        self._record(eta[:, -1], first.base[-1])
        rest = slice(len(first.y), None)
        self.advance(problem.rows.matrix[rest], problem.rows.positions[rest], problem.y[rest], problem.size[rest])

    def advance(self, matrix: Array, positions: Array, y: Array, size: Array) -> None:
        """Take in later rows. Where `y` is missing the particles only move."""
        if len(y) == 0:
            return
        problem, z = self.problem, self.z
        later = replace(problem, rows=Rows(None, np.append(self.position, positions), problem.rows.loadings, {}))
        chain = later.chain(later.processes(z))
        transition, spread = (repeated(each, len(y)) for each in (chain.transition, roots(self.scale * chain.noise)))
        output, base, self.position = repeated(chain.output, len(y) + 1)[1:], matrix @ problem.offset, positions[-1]
        with watching("particle filter"):
            for t in range(len(y)):
                tick()
                self.states = self.states @ transition[t].T + self.rng.standard_normal(self.states.shape) @ spread[t].T
                eta = self.states @ output[t] + self.theta @ matrix[t]
                if y[t] == y[t] and size[t] > 0 and problem.family:
                    self.logs += problem.family.logpdf(y[t], base[t] + eta, size[t], z[problem.noise_index.stop :])
                elif y[t] == y[t] and size[t] > 0:
                    self.logs -= (math.log(2 * math.pi * self.scale) + size[t] * (y[t] - eta) ** 2 / self.scale) / 2
                self._record(eta, base[t])

    def _record(self, eta: Array, base: float) -> None:
        """Note the mean, sd, limits and effective sample size; and resample if that has halved."""
        total = self.logs.max() + math.log(np.exp(self.logs - self.logs.max()).sum())
        self.llf, self.logs = self.llf + float(total), self.logs - total
        weights, values = np.exp(self.logs), self.problem.unit * eta + base
        values = self.problem.family.rate(values) if self.problem.family else values
        mean, order, effective = weights @ values, values.argsort(), 1 / (weights @ weights)
        running = np.cumsum(weights[order])
        limits = np.interp([self.alpha / 2, 1 - self.alpha / 2], running, values[order])
        self.seen.append([mean, (weights @ (values - mean) ** 2) ** 0.5, *limits, effective])
        if effective < len(eta) / 2:
            picked = order[running[:-1].searchsorted((np.arange(len(eta)) + self.rng.random()) / len(eta))]
            self.states, self.theta = self.states[picked], self.theta[picked]
            self.logs = np.full(len(eta), -math.log(len(eta)))
