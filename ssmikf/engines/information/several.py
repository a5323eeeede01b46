"""A pilot's likelihood for several outputs of one design, with the same hyperparameters and a σ² each.

They share the factorization. With A the outputs' columns α / σ, the gradient of `engines.score` sums to

    2 d llf = -m trace((W - A A' / m) dK)
"""

import numpy as np
from scipy.linalg import blas

from ...kalman.compiled import Array
from ...problem.convolutional import Problem
from ..base import Evaluation
from ..score import Linearized
from .engine import Information
from .reduced import moments_of


class Several(Information):
    """The problems have the same rows and AR(1) noise. Its coefficient is held at their outputs' autocorrelation."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems[0])
        targets = [each.design.target.values for each in problems]
        correlation = np.mean([np.einsum("i,i", y[1:], y[:-1]) / (np.einsum("i,i", y, y) + 1e-300) for y in targets])
        self.noise = np.arctanh(np.clip([correlation], -0.999, 0.999))
        moments = [self.moments, *(moments_of(each.design, each.noise) for each in problems[1:])]
        self.borders = np.array([each.whitened(self.noise).gram[-1] for each in moments]).T

    def evaluate(self, z: Array) -> Evaluation:
        return self.differentiate(z)

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        z = np.append(z[:-1], self.noise)
        linearized = Linearized(self.problem.prior, z, free)
        system, _ = self._solve(z, linearized.chains(), None)
        root = system.moments()[1]
        halves = root.T @ self.borders[:-1]
        fits = [self.likelihood(each, system.logdet) for each in self.borders[-1] - (halves**2).sum(axis=0)]
        alphas = (self.borders - system.gram[:, :-1] @ (root @ halves)) / np.sqrt([fit.scale for fit in fits])
        solved = system.scores()[1]
        both = np.ascontiguousarray(np.hstack([solved, alphas / len(fits) ** 0.5]))
        first = alphas[:, 0].copy()  # its average information stands for all
        traces, moved = linearized.contract(system.blocks, system.gram, both, first)
        for pool, _ in system.pools:
            pool.contract(z, system.gram, both, first, traces, moved)
        half = blas.dgemm(1.0, solved.T, moved)
        information = moved.T @ system.gram @ moved - half.T @ half
        llf = sum(fit.llf for fit in fits)
        return Evaluation(llf, fits[0].scale, -len(fits) * traces / 2, len(fits) * information / 2)
