"""The cross-check: (4b), (22) and (23) with every matrix written out. Plain and slow on purpose."""

import numpy as np
from scipy import linalg

from ..kalman.compiled import Array
from ..terms.design import gather
from ..terms.problem import Problem
from .base import Engine, Evaluation, Posterior, RootPosterior
from .closed_forms import kernel_matrix


class Dense(Engine):
    """Closed-form kernels and an N by N covariance."""

    name = "dense"

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        design = problem.design
        regressors = gather(design.spans, design.rows)
        self.phi, self.x = regressors[:, : problem.effects.start], regressors[:, problem.effects]
        self.y = design.target.values[design.rows]

    def _kernel(self, z: Array) -> Array:
        blocks = []
        for block in self.problem.prior.blocks:
            total = 0.0
            for part, tied in block.sources:
                matrix = kernel_matrix(part.kernel, part.length, part.values(z))
                weight = np.exp(z[part.index])
                if tied is not None:
                    weight *= tied * np.average(np.arange(1, part.length + 1), weights=np.diag(matrix))
                total = total + weight * matrix / np.trace(matrix)
            blocks.append(total)
        return linalg.block_diag(*blocks)

    def _noise(self, z: Array) -> Array:
        from statsmodels.tsa.arima_process import arma_acovf  # slow to import

        design = self.problem.design
        record = design.starts.searchsorted(design.rows, "right")
        distance = np.abs(design.rows[:, None] - design.rows)
        polynomial = self.problem.noise.polynomial(z[self.problem.noise_index])
        return arma_acovf(polynomial, [1], distance.max() + 1)[distance] * (record[:, None] == record)

    def _solve(self, z: Array) -> tuple[Evaluation, Array, Array, Array, Array]:
        kernel = self._kernel(z)
        root = linalg.cholesky(self.phi @ kernel @ self.phi.T + self._noise(z), lower=True)
        x, y = (linalg.solve_triangular(root, columns, lower=True) for columns in (self.x, self.y))
        effects = np.linalg.solve(x.T @ x, x.T @ y)
        residual = y - x @ effects
        logdet = 2 * np.log(np.diag(root)).sum() + np.linalg.slogdet(x.T @ x)[1]
        return self.likelihood(residual @ residual, logdet), kernel, root, x, y

    def evaluate(self, z: Array) -> Evaluation:
        return self._solve(z)[0]

    def posterior(self, z: Array) -> Posterior:
        evaluation, kernel, root, x, y = self._solve(z)
        link = linalg.solve_triangular(root, self.phi @ kernel, lower=True).T
        spread = np.linalg.inv(x.T @ x)
        effects = spread @ x.T @ y
        mean = np.concatenate([link @ (y - x @ effects), effects])
        carried = np.vstack([-link @ x, np.eye(len(effects))])
        cov = carried @ spread @ carried.T
        cov[: len(kernel), : len(kernel)] += kernel - link @ link.T
        return RootPosterior.from_covariance(z, evaluation, mean, evaluation.scale * cov)
