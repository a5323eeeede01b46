"""Many outputs of one design, under white noise and a prior K = s L L' whose size s alone is free.

A basis B makes both the prior and G = Z'Z diagonal: B'GB = Λ, and B B' = L L' but for the flat effects. So with
c = B'Z'y and v = s / (1 + s λ), which is 1 for a flat effect,

    residual = y'y - Σ v c²,        log|Σ| = Σ log(1 + s λ),        the posterior is N(B v c, σ² B v B')

One decomposition serves every output and every size.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ...kalman.compiled import Array
from ...kalman.factor import Factor
from ...problem.convolutional import Problem
from ...problem.design import Span
from ..base import AnalyticEngine, Evaluation, Posterior, RootPosterior
from .engine import Information
from .gram import first_row
from .moments import Moments
from .pools import Pool
from .reduced import moments_of


def prior_root(problem: Problem, z: Array) -> Array:
    """Return L, written out."""
    root = linalg.block_diag(*(Factor.of(chain).color(np.eye(chain.length)) for chain in problem.prior.chains(z)))
    for pool in Pool.all_of(problem):
        pool.mix(pool.root(z), root)
    return root


class Basis(NamedTuple):
    """G, B, GB, the λ of the coefficients that have a prior, and log|X'X| for the flat effects X."""

    gram: Array
    vectors: Array
    pushed: Array
    values: Array
    logdet: float

    @classmethod
    def of(cls, problem: Problem) -> "Basis":
        """Decompose the design of a problem."""
        gram = moments_of(problem.design, problem.noise).whitened(np.empty(0)).gram[:-1, :-1]
        flat = problem.effects
        triangle = np.linalg.cholesky(gram[flat, flat])
        effects = np.linalg.inv(triangle).T
        root = prior_root(problem, np.zeros(1))
        root = np.vstack([root, -effects @ effects.T @ gram[flat, : flat.start] @ root])
        values, rotation = linalg.eigh(root.T @ gram @ root, driver="evd")
        vectors = np.asfortranarray(np.hstack([root @ rotation, np.pad(effects, [(flat.start, 0), (0, 0)])]))
        logdet = 2 * np.log(triangle.diagonal()).sum()
        return cls(gram, vectors, blas.dgemm(1.0, gram, vectors), np.maximum(values, 0), logdet)


class Diagonal(Information):
    """The information engine for one of those outputs."""

    def __init__(self, problem: Problem, basis: Basis) -> None:
        AnalyticEngine.__init__(self, problem)
        design = problem.design
        self.basis = basis
        rows = int(design.rows[0]), int(design.rows[-1]) + 1
        self.products = np.concatenate([first_row(Span(design.target), span, *rows) for span in design.spans])
        self.pulls = blas.dgemv(1.0, basis.vectors, self.products, trans=True)
        self.total = float(np.square(design.target.values).sum())

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        plain = problem.noise.white and not problem.by_rows and not problem.design.on_knots
        lagged = all(span.lags.step == 1 for span in problem.design.spans)
        return None if plain and lagged and problem.prior.size == 1 else "white noise, and a prior with a size alone"

    @cached_property
    def moments(self) -> Moments:  # type: ignore[override]
        """The output's own statistics, which only new rows and other priors need."""
        return moments_of(self.problem.design, self.problem.noise)

    def variant(self, problem: Problem) -> Any:
        return Information(problem, None, self.moments)

    def variances(self, z: Array) -> Array:
        """Return v."""
        return np.append(1 / (math.exp(-z[0]) + self.basis.values), np.ones(self.problem.design.flat))

    def evaluate(self, z: Array) -> Evaluation:
        logdet = np.log1p(math.exp(z[0]) * self.basis.values).sum() + self.basis.logdet
        return self.likelihood(self.total - self.variances(z) @ self.pulls**2, logdet)

    def posterior(self, z: Array) -> Posterior:
        evaluation = self.evaluate(z)
        variances = self.variances(z)
        mean = blas.dgemv(1.0, self.basis.vectors, variances * self.pulls)
        root = np.multiply(self.basis.vectors, np.sqrt(evaluation.scale * variances), order="C")
        return RootPosterior(self.problem, z, evaluation, mean, root)

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        values = self.basis.values
        variances = self.variances(z)[: len(values)]
        squares = (variances * self.pulls[: len(values)]) ** 2
        shrinkage = variances * math.exp(-z[0])
        terms = [variances @ values], [squares.sum() * math.exp(-z[0])], [[squares @ (values * shrinkage)]]
        return self.scored(self.evaluate(z), *map(np.array, terms))

    def sensitivity(self, z: Array) -> tuple[Array, Array]:
        count = len(self.basis.values)
        slopes = (self.variances(z) ** 2 * self.pulls)[:count] * math.exp(-z[0])
        return blas.dgemv(1.0, self.basis.vectors[:, :count], slopes)[:, None], self.differentiate(z).curvature
