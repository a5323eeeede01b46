"""An additive model with Gaussian rows of known weights: the information engine, beside a filter along time.

With K the covariance of the processes along time, Σ = 1 / weights + K. The filter whitens Z and y by
it, as it does under a FIR's noise. The likelihood leaves out the log determinant of the weights.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...kalman.chain import Chain
from ...kalman.compiled import Array, TooWide
from ...kalman.factor import Factor
from ...kalman.filter import predict, reduce, smooth
from ...kalman.simulate import Simulator, output_variances, outputs
from ...problem.explicit.latent import Latent
from ...problem.explicit.regressors import Rows, times
from ..base import Engine, Evaluation, RootPosterior
from ..information.engine import Information
from ..information.moments import Whitened, square

_CHUNK = 2**23  # numbers


class _Products:
    """[Z y]' Σ⁻¹ [Z y] and log|Σ|, for the parameters of the processes."""

    def __init__(self, problem: Latent, weights: Array, target: Array) -> None:
        self.problem = problem
        self.weights = weights
        self.target = target
        self._seen: dict[bytes, Whitened] = {}
        if problem.paths:
            seen = weights > 0
            uniform = 0 < weights.min() == weights.max()
            self.variance = np.divide(1, weights, out=np.full(len(weights), np.inf), where=seen)[
                : 1 if uniform else None
            ]
            self.level = len(weights) * math.log(weights[0]) if uniform else np.log(weights[seen]).sum()
            self.data = np.column_stack([problem.rows.matrix, target])

    def whitened(self, z: Array) -> Whitened:
        if z.tobytes() not in self._seen:
            gram, logdet = self._filtered(z) if self.problem.paths else (self._plain(), 0.0)
            if not np.isfinite(gram[-1, -1] + logdet):
                raise TooWide
            gram[-1, -1] += 1e-30  # so that an exact fit can be factored
            if self.problem.ridge is not None:
                flat = np.arange(len(gram))[self.problem.effects]
                gram[flat, flat] += self.problem.ridge
            # Differences come back to the same few points.
            recent = list(self._seen.items())[-min(1 + len(z) * (len(z) + 3) // 2, _CHUNK // gram.size + 1) :]
            self._seen = dict([*recent, (z.tobytes(), Whitened(gram, logdet, gram[:0]))])
        return self._seen[z.tobytes()]

    def _plain(self) -> Array:
        matrix = self.problem.rows.matrix
        root = np.sqrt(self.weights)[:, None]
        if not sparse.issparse(matrix):
            rows = np.column_stack([matrix, self.target])
            rows *= root
            return square(rows)
        pulled = (self.weights * self.target) @ matrix
        inner = (matrix.T @ matrix.multiply(self.weights[:, None]).tocsr()).toarray()
        return np.block([[inner, pulled[:, None]], [pulled, (self.weights * self.target**2).sum()]])

    def _filtered(self, z: Array) -> tuple[Array, float]:
        chain = self.problem.chain(self.problem.processes(np.append(np.zeros(self.problem.noise_index.start), z)))
        if self.data.shape[1] <= 8:
            gram, logdet = reduce(chain, self.variance, self.data, careful=True)
            return gram, logdet + self.level
        errors, spread = predict(chain, self.variance, self.data, careful=True)
        with np.errstate(invalid="ignore"):
            np.subtract(self.data, errors, out=errors)
            errors /= np.sqrt(spread + self.variance)[:, None]
            return square(errors), np.log1p(spread * self.weights).sum()


def engine_name(problem: Latent) -> str:
    """Return "kalman" if the filter along time carries every prior, and otherwise "information"."""
    return "information" if problem.prior.blocks or not problem.paths else "kalman"


class Weighted(Information):
    """Exact, at a cost of rows times coefficients squared for each size of the processes."""

    problem: Any  # a Latent, which offers what the information engine reads of a FIR's problem
    moments: Any

    def __init__(self, problem: Latent, weights: Array, target: Array, noise_variance: float | None = None) -> None:
        Engine.__init__(self, problem, noise_variance)  # type: ignore[arg-type]
        self.moments = _Products(problem, weights, target)
        self.weights = weights
        self.target = target
        self.name = engine_name(problem)

    def posterior(self, z: Array) -> "Joint":
        system, evaluation = self._solve(z, self.problem.prior.chains(z), None)
        mean, root = system.moments() if self.problem.design.size else (np.empty(0), np.empty((0, 0)))
        return Joint(self, z, evaluation, mean, root * evaluation.scale**0.5, system.logdet)

    def approximate(self, z: Array, rough: bool = False) -> Engine:
        return self

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        """The gradient is analytic for θ's prior, and from differences for the processes."""
        where = self.problem.noise_index
        free = np.arange(len(z)) if free is None else free
        own = free[free < where.start]
        timed = free[(free >= where.start) & (free < where.stop)]
        if len(own) == 0:
            return Engine.differentiate(self, z, timed)
        out = super().differentiate(z, own)
        if len(timed) == 0:
            return out
        rest = Engine.differentiate(self, z, timed)
        return out._replace(gradient=out.gradient + rest.gradient, curvature=out.curvature + rest.curvature)


def _regressed(sums: Array, rows: Array, flat: slice) -> tuple[Array, Array]:
    """Return each row's mean and variance over σ² from its own [X'X X'y]; NaN unless that fixes the `flat` effects."""
    gram = sums[:, :, :-1]
    sizes = np.sqrt(gram.diagonal(axis1=1, axis2=2)[:, flat, None]) + 1e-150
    known = (np.linalg.eigvalsh(gram[:, flat, flat] / sizes / sizes.swapaxes(1, 2)) > 5e-11).all(axis=1)
    gram[~known] = np.eye(rows.shape[1])
    gains = np.linalg.solve(gram, rows[:, :, None])[:, :, 0]
    gains[~known] = np.nan
    return np.einsum("ij,ij->i", gains, sums[:, :, -1]), np.einsum("ij,ij->i", gains, rows)


class Joint(RootPosterior):
    """The posterior of θ and of the processes. Given θ, they are the smoother's of y - Z θ."""

    problem: Any

    def __init__(
        self, engine: Weighted, z: Array, evaluation: Evaluation, mean: Array, root: Array, logdet: float
    ) -> None:
        super().__init__(engine.problem, z, evaluation, mean, root)
        self.engine = engine
        self.logdet = logdet

    @cached_property
    def processes(self) -> list[Chain]:
        """Each process along the rows."""
        return self.problem.processes(self.z)

    @cached_property
    def chain(self) -> Chain:
        """Their part of η."""
        return self.problem.chain(self.processes)

    def smoothed(self, columns: Array, **options: bool) -> Any:
        """Run the smoother on columns of the fitted rows."""
        return smooth(self.chain, self.engine.moments.variance, columns, careful=True, **options)

    @cached_property
    def residual(self) -> Array:
        """y less Z θ at the mean, as a column."""
        return (self.engine.target - times(self.problem.rows.matrix, self.mean))[:, None]

    @cached_property
    def fitted(self) -> Array:
        """The mean of η in the fitted rows."""
        if not self.problem.paths:
            return times(self.problem.rows.matrix, self.mean)
        return self.engine.target + (outputs(self.chain, self.smoothed(self.residual).states) - self.residual)[:, 0]

    def loadings(self, matrix: Any, depth: int = 1) -> Iterator[Array]:
        """Yield `matrix` times the root of θ's covariance, in stretches of columns small enough to work on."""
        width = max(_CHUNK // max(matrix.shape[0] * depth, 1), 2)
        for first in range(0, max(self.root.shape[1], 1), width):
            yield times(matrix, self.root[:, first : first + width])

    def along(self) -> tuple[Array, Array]:
        """Return the mean and variance of η in the fitted rows."""
        matrix = self.problem.rows.matrix
        variance = np.zeros(0)
        if not self.problem.paths:
            return self.read(self.problem.rows)
        for columns in self.loadings(matrix, self.chain.states):
            first = not len(variance)  # the residual rides along with the first stretch
            columns = np.hstack([columns, self.residual]) if first else columns
            states, covs = self.smoothed(columns, covariances=first)[1:3]
            columns -= outputs(self.chain, states)
            if first:
                mean = self.engine.target - columns[:, -1]
                columns = columns[:, :-1]
                variance = self.evaluation.scale * output_variances(self.chain, covs)
            variance += np.einsum("ij,ij->i", columns, columns)
        return mean, variance

    def beside(self, rows: Rows, first: bool = False) -> tuple[Weighted, Array]:
        """Return an engine that has `rows` too, unobserved, and where they lie in it."""
        problem, old, new = self.problem.beside(rows, first)
        weights, target = np.zeros((2, len(old) + len(new)))
        weights[old] = self.engine.weights
        target[old] = self.engine.target
        return Weighted(problem, weights, target, self.evaluation.scale), new

    def given(self, problem: Latent, weights: Array, target: Array) -> "Joint":
        """Return the same posterior of θ, with the processes smoothed on other Gaussian rows that start no sooner."""
        problem = replace(problem, prior=self.problem.prior, paths=self.problem.paths)
        engine = Weighted(problem, weights, target, self.evaluation.scale)
        return Joint(engine, self.z, self.evaluation, self.mean, self.root, self.logdet)

    def over(self, rows: Rows) -> tuple["Joint", Array]:
        """Return the posterior that has `rows` too, unobserved, and where they lie in it."""
        engine, new = self.beside(rows)
        if rows.positions.min() < self.problem.rows.positions[0]:  # flat effects stand for where the processes start
            return engine.posterior(self.z), new
        return Joint(engine, self.z, self.evaluation, self.mean, self.root, self.logdet), new

    def read(self, rows: Rows) -> tuple[Array, Array]:
        """Return the mean and variance of any rows."""
        if rows.loadings and rows is self.problem.rows:
            return self.along()
        if rows.loadings:
            joint, new = self.over(rows)
            mean, variance = (each[new] for each in joint.along())
        else:
            mean = times(rows.matrix, self.mean)
            variance = np.asarray(sum(np.einsum("ij,ij->i", each, each) for each in self.loadings(rows.matrix)))
        for part in self.problem.prior.components:
            if part.owner in rows.fresh:
                variance = variance + self.evaluation.scale * math.exp(self.z[part.index]) * rows.fresh[part.owner]
        return mean, variance

    def forwards(self, rows: Rows, first: bool) -> tuple[Array, Array]:
        """Return the mean and variance of `rows` given the data up to their times, or if `first` before them.

        θ = L w is estimated afresh at each row, with w standard normal but for the flat effects. For those that is
        the exact diffuse start.
        """
        engine, new = self.beside(rows, first)
        problem = engine.problem
        data = engine.moments.data.copy()
        for chain, where in zip(problem.prior.chains(self.z), problem.design.columns):
            data[:, where] = data[:, where] @ Factor.of(chain).color(np.eye(chain.length))
        variance = engine.moments.variance
        predicted, spread = predict(problem.chain(problem.processes(self.z)), variance, data, careful=True)
        errors = data - predicted
        white = errors / np.sqrt(spread + variance)[:, None]
        size = len(self.mean)
        sums = np.eye(size, size + 1)[None] * (np.arange(size + 1) < problem.effects.start)
        mean, unsure = np.empty((2, len(new)))
        stretch = _CHUNK // (size + 1) ** 2 + 1
        for low in range(0, len(white), stretch):
            part = white[low : low + stretch]
            sums = sums[-1] + np.cumsum(part[:, :-1, None] * part[:, None, :], axis=0)
            own = (new >= low) & (new < low + stretch)
            mean[own], unsure[own] = _regressed(sums[new[own] - low], errors[new[own], :-1], problem.effects)
        return predicted[new, -1] + mean, self.evaluation.scale * np.maximum(spread[new] + unsure, 0)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self.chain)

    @property
    def freedom(self) -> int:
        """How many standard normal numbers one draw takes."""
        return len(self.mean) + (self.chain.length + self._simulator.freedom if self.problem.paths else 0)

    def path(self, white: Array, centred: bool = False) -> tuple[Array, Array, Array]:
        """Return the draw that `white` gives: θ, the states of shape (rows, p), and η; if `centred`, less means.

        The processes are drawn given θ, by Durbin and Koopman's filter forwards and smoother backwards.
        """
        theta = self.root @ white[: len(self.mean)] + (0.0 if centred else self.mean)
        eta = times(self.problem.rows.matrix, theta)
        if not self.problem.paths:
            return theta, np.empty((len(eta), 0)), eta
        chain = self.chain
        sd = self.evaluation.scale**0.5
        errors, shocks = np.split(white[len(theta) :], [chain.length])
        states = self._simulator.states(shocks)
        made = outputs(chain, states)[:, 0] + errors * np.sqrt(np.nan_to_num(self.engine.moments.variance, posinf=0.0))
        left = (0.0 if centred else self.engine.target) - eta - sd * made
        states *= sd
        states += self.smoothed(left[:, None]).states
        return theta, states[:, :, 0], eta + outputs(chain, states)[:, 0]
