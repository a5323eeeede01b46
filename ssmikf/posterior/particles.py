"""Particle filters for a Smoother, at fixed hyperparameters.

The start is diffuse, so there is no prior to draw from. The first few rows are taken together by
importance sampling from their Gaussian approximation. After that each particle carries the state
and the flat effects.

The bootstrap filter moves particles by the transition and then weighs them by the row. Pitt and Shephard's auxiliary
filter looks at the row first: it selects by p(y | last state), and moves by p(state | last state, y). Both come from
a Laplace approximation for each particle, which is exact for Gaussian rows and otherwise corrected by the weights.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..engines.explicit.laplace import solver
from ..kalman.chain import repeated
from ..kalman.compiled import Array
from ..kalman.factor import roots
from ..problem.explicit.latent import Latent, unbounded
from ..problem.explicit.regressors import Rows
from ..progress import tick, watching
from .sampling import misfit

_EVENTS = 3  # the counts that the opening needs for each flat effect
_WIDER = 1.3  # the proposal's sd for those effects
_MOST_STEPS = 30  # of Newton's method
_SETTLED = 0.05  # in sd


def _opening(problem: Latent) -> Latent:
    """Return the problem of the first rows that fix the flat effects."""
    y = problem.y
    size = problem.size
    rows = problem.rows
    flat = len(problem.offset)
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


class Particles:
    """At the hyperparameters of the posterior `fitted`.

    `llf` is in standardized units, and `seen` holds what `_record` says of each row.
    """

    def __init__(self, fitted: Any, count: int, alpha: float, auxiliary: bool, rng: np.random.Generator) -> None:
        self.problem = problem = fitted.problem
        self.z = z = fitted.z
        self.scale = fitted.evaluation.scale
        self.alpha = alpha
        self.auxiliary = auxiliary
        self.rng = rng
        first = _opening(problem)
        engine = solver(first, None, self.scale)
        joint = engine.posterior(z)
        white = rng.standard_normal((count, joint.freedom))
        flat = len(joint.mean)
        wider = _WIDER if problem.family else 1.0
        self.logs = flat * math.log(wider) - (wider**2 - 1) * (white[:, :flat] ** 2).sum(axis=1) / 2
        white[:, :flat] *= wider

        def packed(white: Array, centred: bool) -> Array:
            theta, states, eta = joint.path(white, centred)
            return np.concatenate([theta, states[-1], eta])

        drawn = packed(np.zeros(joint.freedom), False) + white @ [packed(unit, True) for unit in np.eye(joint.freedom)]
        self.theta, self.states, eta = np.split(drawn, [flat, flat + joint.chain.states], axis=1)
        self.llf = joint.engine.evaluate(z).llf
        self.position = first.rows.positions[-1]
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
        problem = self.problem
        z = self.z
        later = replace(problem, rows=Rows(None, np.append(self.position, positions), problem.rows.loadings, {}))
        chain = later.chain(later.processes(z))
        transition, spread = (repeated(each, len(y)) for each in (chain.transition, roots(self.scale * chain.noise)))
        output = repeated(chain.output, len(y) + 1)[1:]
        base = matrix @ problem.offset
        self.position = positions[-1]
        with watching("particle filter"):
            for t in range(len(y)):
                tick()
                observed = y[t] == y[t] and size[t] > 0
                self.states = self.states @ transition[t].T
                white = self.rng.standard_normal(self.states.shape)
                if observed and self.auxiliary:
                    expected = self.states @ output[t] + self.theta @ matrix[t]
                    self._look_ahead((y[t], size[t], base[t]), expected, output[t] @ spread[t], white)
                self.states += white @ spread[t].T
                eta = self.states @ output[t] + self.theta @ matrix[t]
                if observed:
                    self.logs += self._logpdf(y[t], size[t], base[t], eta)
                self._record(eta, base[t])

    def _logpdf(self, y: float, size: float, base: float, eta: Array) -> Array:
        family: Any = self.problem.family
        if family:
            return family.logpdf(y, base + eta, size, self.z[self.problem.noise_index.stop :])
        return -(math.log(2 * math.pi * self.scale) + size * (y - eta) ** 2 / self.scale) / 2

    def _slopes(self, y: float, size: float, base: float, eta: Array) -> tuple[Array, Array]:
        """Return the derivative of `_logpdf`, and minus its second derivative."""
        family: Any = self.problem.family
        if family:
            return family.slopes(y, base + eta, size, self.z[self.problem.noise_index.stop :])[:2]
        return size * (y - eta) / self.scale, np.full(len(eta), size / self.scale)

    def _look_ahead(self, row: tuple[float, float, float], expected: Array, loading: Array, white: Array) -> None:
        """Select the particles that suit a row, and turn their next shocks, `white`, towards it.

        The row's η is `expected` plus the shocks times `loading`, so only the shock in that direction is changed.
        """
        sd = math.hypot(*loading)
        mode = np.zeros(len(expected))
        stride = 1 / sd if self.problem.family and sd else math.inf  # a Newton step beyond 1 in η may overshoot
        for _ in range(_MOST_STEPS):
            score, weight = self._slopes(*row, expected + sd * mode)
            precision = 1 + sd**2 * weight
            step = np.clip((sd * score - mode) / precision, -stride, stride)
            mode += step
            if (step**2 * precision).max() < _SETTLED**2:
                break
        peak = self._logpdf(*row, expected + sd * mode) - mode**2 / 2
        self.logs += peak - np.log(precision) / 2
        self._normalize()
        kept = self._resample(expected.argsort())
        direction = loading / (sd or 1.0)
        drawn = white @ direction
        shock = mode[kept] + drawn / np.sqrt(precision[kept])
        white += np.outer(shock - drawn, direction)
        self.logs += (drawn**2 - shock**2) / 2 - peak[kept]

    def _normalize(self) -> None:
        """Make the weights add up to 1. What they added up to is a factor of the likelihood."""
        total = self.logs.max() + math.log(np.exp(self.logs - self.logs.max()).sum())
        self.llf += float(total)
        self.logs -= total

    def _resample(self, order: Array) -> Array:
        """Resample systematically in this order if the effective sample size has halved. Return who is kept."""
        weights = np.exp(self.logs[order])
        count = len(weights)
        if weights @ weights <= 2 / count:
            return np.arange(count)
        kept = order[np.cumsum(weights)[:-1].searchsorted((np.arange(count) + self.rng.random()) / count)]
        self.states = self.states[kept]
        self.theta = self.theta[kept]
        self.logs = np.full(count, -math.log(count))
        return kept

    def _record(self, eta: Array, base: float) -> None:
        """Note the mean, sd, limits and effective sample size."""
        self._normalize()
        weights = np.exp(self.logs)
        values = self.problem.unit * eta + base
        values = self.problem.family.rate(values) if self.problem.family else values
        mean = weights @ values
        order = values.argsort()
        limits = np.interp([self.alpha / 2, 1 - self.alpha / 2], np.cumsum(weights[order]), values[order])
        self.seen.append([mean, (weights @ (values - mean) ** 2) ** 0.5, *limits, 1 / (weights @ weights)])
        if not self.auxiliary:  # which waits for the next row
            self._resample(order)
