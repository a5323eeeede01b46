"""The cross-check: (4b), (22) and (23) with every matrix written out. Plain and slow on purpose."""

import numpy as np
from scipy import linalg

from ..kalman.compiled import Array
from ..terms.design import Span, gather
from ..terms.problem import Problem
from .base import Engine, Evaluation, Posterior, RootPosterior
from .closed_forms import kernel_matrix
from .effects import Effects


class Dense(Engine):
    """Closed-form kernels and an N by N covariance."""

    name = "dense"

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        design = problem.design
        columns = gather([*design.spans, Span(design.target)], design.rows)
        self.phi, self.data = np.hsplit(columns, [problem.effects.start])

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

    def _solve(self, z: Array) -> tuple[Evaluation, Effects, Array, Array, Array]:
        kernel = self._kernel(z)
        root = linalg.cholesky(self.phi @ kernel @ self.phi.T + self._noise(z), lower=True)
        white = linalg.solve_triangular(root, self.data, lower=True)
        effects = Effects.fit(white)
        logdet = 2 * np.log(np.diag(root)).sum() + effects.logdet
        return self.likelihood(effects.residual, logdet), effects, kernel, root, white

    def evaluate(self, z: Array) -> Evaluation:
        return self._solve(z)[0]

    def posterior(self, z: Array) -> Posterior:
        evaluation, effects, kernel, root, white = self._solve(z)
        link = linalg.solve_triangular(root, self.phi @ kernel, lower=True).T
        mean, cov = effects.moments(link @ white, kernel - link @ link.T)
        return RootPosterior.from_covariance(z, evaluation, mean, evaluation.scale * cov)
