"""The cross-check: (4b), (22) and (23) with every matrix written out. Plain and slow on purpose."""

import numpy as np
from scipy import linalg

from ...kalman.compiled import Array
from ...kernels import RankOne
from ...problem.convolutional import Problem
from ...problem.design import Span, gather
from ...terms.noise import harmonics
from ..base import Engine, Evaluation, Posterior, RootPosterior
from ..effects import Effects
from .closed_forms import kernel_matrix, knot_matrix


class Dense(Engine):
    """Closed-form kernels and an N by N covariance."""

    name = "dense"

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        design = problem.design
        columns = gather([*design.spans, Span(design.target)], design.rows)
        self.phi, self.data = np.hsplit(columns, [problem.effects.start])

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        several = problem.noise.nonstationary and len(problem.records) > 1
        return "one record, if the noise is not stationary" if several else None

    @classmethod
    def memory(cls, problem: Problem) -> int:
        return 40 * (len(problem.design.rows) + problem.width) ** 2

    def _kernel(self, z: Array) -> Array:
        blocks = []
        for block, span in zip(self.problem.prior.blocks, self.problem.design.spans):
            total = 0.0
            for part, tied in block.sources:
                if part.knots:
                    matrix = knot_matrix(part.kernel, part.knots, part.values(z))
                    variance, moment = part.knots.moments @ np.diag(matrix)
                else:
                    matrix = kernel_matrix(part.kernel, part.length, part.values(z))
                    variance = np.trace(matrix)
                    moment = np.arange(1, part.length + 1) @ np.diag(matrix)
                weight = np.exp(z[part.index]) / variance * (1 if tied is None else tied * moment / variance)
                matrix = np.pad(matrix, (part.delay, span.size - part.delay - len(matrix)))
                if tied is not None and isinstance(part.kernel, RankOne):
                    matrix = np.diag(np.cumsum(np.diag(matrix)[::-1])[::-1]) * variance / moment
                total = total + weight * matrix
            blocks.append(total)
        whole = linalg.block_diag(*blocks)
        for part, members in self.problem.prior.correlated.items():
            own = np.r_[tuple(self.problem.design.columns[k] for k in members)]
            across = part.kernel.correlation(part.values(z)["across"])  # type: ignore[attr-defined]
            whole[np.ix_(own, own)] = np.kron(across, blocks[members[0]])
        return whole

    def _noise(self, z: Array) -> Array:
        from statsmodels.tsa.arima_process import arma_acovf  # slow to import

        design = self.problem.design
        noise = self.problem.noise
        blocks = []
        params = self.problem.space.to_params(z)[self.problem.noise_index]
        ar, ma, ratios = np.split(params, [noise.order, noise.order + noise.ma])
        for rows in np.split(design.rows, design.rows.searchsorted(design.starts[1:])):
            if len(rows) == 0:
                continue
            seen = rows - rows[0]
            t = np.arange(seen[-1] + 1) if noise.differences else seen
            cov = arma_acovf(np.append(1, -ar), np.append(1, ma), seen[-1] + 1)[np.abs(t[:, None] - t)]
            for _ in range(noise.differences):
                cov = cov.cumsum(axis=0).cumsum(axis=1)
            cov = cov[np.ix_(seen, seen)] if noise.differences else cov
            early = np.minimum.outer(seen, seen)
            apart = np.abs(seen[:, None] - seen)
            shapes = [early * sum(np.cos(w * apart) for w in harmonics(period)) for period in noise.seasons]
            if noise.walk:
                shapes.insert(0, early if noise.walk == 1 else early * (early - 1) * (2 * early - 1 + 3 * apart) / 6)
            blocks.append(cov + sum(ratio * shape for ratio, shape in zip(ratios, shapes)))
        if design.weights is None:
            return linalg.block_diag(*blocks)
        root = linalg.cholesky(linalg.block_diag(*blocks), lower=True)
        return root / design.weights @ root.T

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
        return RootPosterior.from_covariance(self.problem, z, evaluation, mean, evaluation.scale * cov)
