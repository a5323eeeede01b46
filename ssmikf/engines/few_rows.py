"""The information engine with fewer rows than coefficients, where it factors the rows' side.

With B = Z L, the covariance of y is Σ = Σe + B B' = C C'.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ..kalman import covariance
from ..kalman.chain import Chain
from ..kalman.compiled import STEP, Array, nudged
from ..kalman.factor import Factor
from ..terms.design import Span, gather
from ..terms.problem import Problem
from .base import AnalyticEngine, Evaluation, Posterior, RootPosterior
from .effects import Effects
from .score import Linearized

_NONE = np.empty((0, 0))


class _System(NamedTuple):
    """L by blocks, B', C, the whitened [X y], and what follows from them."""

    factors: list[Factor]
    loadings: Array
    root: Array
    white: Array
    effects: Effects
    evaluation: Evaluation

    @property
    def residual(self) -> Array:
        return self.white[:, -1] - self.white[:, :-1] @ self.effects.mean

    def color(self, columns: Array) -> Array:
        edges = np.cumsum([len(factor.gains) for factor in self.factors])[:-1]
        return np.vstack([factor.color(rows) for factor, rows in zip(self.factors, np.split(columns, edges))])

    def smoothed(self, white: Array) -> Array:
        """Return B' C⁻ᵀ times whitened columns: the w that they imply."""
        return _times(self.loadings, linalg.solve_triangular(self.root, white, trans=1, lower=True, check_finite=False))


def _times(left: Array, right: Array) -> Array:
    return blas.dgemm(1.0, right.T, left.T).T


class FewRows(AnalyticEngine):
    """Exact, at a cost of rows² times coefficients a step."""

    name = "information"

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        design = problem.design
        columns = gather([*design.spans, Span(design.target)], design.rows)
        self.lagged, self.data = columns[:, : problem.effects.start].T.copy(), columns[:, problem.effects.start :]
        self.gaps = design.gaps(design.rows)

    def noise(self, z: Array) -> Chain:
        """Return the noise's chain over the rows."""
        return self.problem.noise.along(z[self.problem.noise_index], self.gaps)

    def _solve(self, z: Array, chains: list[Chain]) -> _System:
        factors, loadings = [Factor.of(chain) for chain in chains], self.lagged.copy()
        for factor, where in zip(factors, self.problem.design.columns):
            factor.pull_back(loadings[where])
        sigma = blas.dsyrk(1.0, loadings.T, beta=1.0, c=covariance.matrix(self.noise(z)).T, lower=True)
        root = linalg.cholesky(sigma, lower=True, overwrite_a=True, check_finite=False)
        white = linalg.solve_triangular(root, self.data, lower=True, check_finite=False)
        effects = Effects.fit(white)
        evaluation = self.likelihood(effects.residual, 2 * np.log(root.diagonal()).sum() + effects.logdet)
        return _System(factors, loadings, root, white, effects, evaluation)

    def evaluate(self, z: Array) -> Evaluation:
        return self._solve(z, self.problem.prior.chains(z)).evaluation

    def posterior(self, z: Array) -> Posterior:
        return _Downdated(self, z, self._solve(z, self.problem.prior.chains(z)))

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        problem, linearized = self.problem, Linearized(self.problem.prior, z)
        system = self._solve(z, linearized.chains())
        # The precision of y with the flat effects integrated out is half half'.
        half, basis = linalg.lapack.dtrtri(system.root, lower=True)[0].T, system.white[:, :-1] @ system.effects.root
        half = np.ascontiguousarray(half - np.einsum("ik,jk->ij", np.einsum("ij,jk->ik", half, basis), basis))
        root, residual = _times(self.lagged, half), system.residual
        alpha, weighted = np.einsum("ij,j->i", root, residual), np.einsum("ij,j->i", half, residual)
        traces, moved = linearized.contract(problem.design.columns, _NONE, root, alpha)
        moved = blas.dgemm(1.0, root.T, moved)
        for k in range(len(z))[problem.noise_index]:
            if free is None or k in free:
                trace, product = covariance.contract(self.noise(nudged(z, k)), _NONE, half, weighted, 0)
                traces[k], moved[:, k] = trace.imag / STEP, np.einsum("i,ij->j", product.imag / STEP, half)
        return self.scored(system.evaluation, -traces, residual @ moved, moved.T @ moved)


class _Downdated(RootPosterior):
    """The mean at once, and on first need Andrews' square root: L (I - B' C⁻ᵀ (C + √Σe)⁻¹ B)."""

    def __init__(self, engine: FewRows, z: Array, system: _System) -> None:
        mean, self.carried = system.effects.join(system.color(system.smoothed(system.white)))
        Posterior.__init__(self, engine.problem, z, system.evaluation, mean)
        self.engine, self.system = engine, system

    @cached_property
    def root(self) -> Array:  # type: ignore[override]
        system, size = self.system, len(self.system.loadings)
        noise = linalg.cholesky(covariance.matrix(self.engine.noise(self.z)), lower=True)
        inner = -system.smoothed(linalg.solve_triangular(system.root + noise, system.loadings.T, lower=True))
        inner[np.diag_indices(size)] += 1
        lagged = np.pad(system.color(inner), [(0, len(self.mean) - size), (0, 0)])
        return self.evaluation.scale**0.5 * np.hstack([lagged, self.carried])
