"""The information engine with fewer rows than coefficients, where it factors the rows' side.

With B = Z L, the covariance of y is Σ = Σe + B B' = C C'.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ...kalman import covariance
from ...kalman.chain import Chain
from ...kalman.compiled import STEP, Array, nudged
from ...kalman.factor import Factor
from ...problem.convolutional import Problem
from ...problem.design import Span, gather, slices
from ..base import AnalyticEngine, Evaluation, Expansion, Linear, Posterior, summed_squares
from ..effects import Effects
from ..score import Linearized
from .moments import square

_NONE = np.empty((0, 0))
_CANCELLED = 1e-7  # a variance below this share of the prior's has lost too much to subtraction


class _System(NamedTuple):
    """B', C, the whitened [X y], and what follows from them."""

    loadings: Array
    root: Array
    white: Array
    effects: Effects
    evaluation: Evaluation

    @property
    def residual(self) -> Array:
        return self.white[:, -1] - self.white[:, :-1] @ self.effects.mean

    def smoothed(self, white: Array) -> Array:
        """Return B' C⁻ᵀ times whitened columns: the w that they imply."""
        return _times(self.loadings, linalg.solve_triangular(self.root, white, trans=1, lower=True, check_finite=False))


def _times(left: Array, right: Array) -> Array:
    return blas.dgemm(1.0, right.T, left.T).T


class FewRows(AnalyticEngine):
    """Exact, at a cost of rows² times coefficients a step."""

    name = "information"

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        design = problem.design
        suits = len(design.rows) < 0.6 * design.size and design.weights is None and not design.on_knots
        return None if suits else "few rows for its coefficients, no weights and no knots"

    @classmethod
    def memory(cls, problem: Problem) -> int:
        return 8 * problem.width * (4 * problem.width + 6 * len(problem.design.rows))

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        design = problem.design
        columns = gather([*design.spans, Span(design.target)], design.rows)
        # Lags that reach back past the record are never seen, and stay out of the likelihood.
        spans = design.columns[: len(problem.prior.blocks)]
        seen = [k.start + np.arange(np.flatnonzero(columns[:, k].any(axis=0)).max(initial=0) + 1) for k in spans]
        self.seen = np.concatenate(seen)
        self.blocks = slices([len(each) for each in seen])
        self.lagged = columns.T[self.seen]
        self.data = columns[:, problem.effects.start :].copy()
        self.gaps = design.gaps(design.rows)
        self.distances = np.abs(design.rows[:, None] - design.rows)

    def noise(self, z: Array) -> Array:
        """Return Σe, which is complex if `z` is."""
        noise = self.problem.noise
        own = z[self.problem.noise_index]
        span = int(self.distances[0, -1]) + 1
        if noise.nonstationary or len(self.problem.records) > 1 or span > self.distances.size:
            return covariance.matrix(noise.along(own, self.gaps))
        return covariance.autocovariances(noise.chain(own, span)).take(self.distances)

    def _solve(self, z: Array, chains: list[Chain]) -> _System:
        loadings = self.lagged.copy()
        for chain, where in zip(chains, self.blocks):
            Factor.of(chain.head(where.stop - where.start)).pull_back(loadings[where])
        sigma = blas.dsyrk(1.0, loadings.T, beta=1.0, c=self.noise(z).T, lower=True)
        root = linalg.cholesky(sigma, lower=True, overwrite_a=True, check_finite=False)
        white = _solved(root, self.data)
        effects = Effects.fit(white)
        evaluation = self.likelihood(effects.residual, 2 * np.log(root.diagonal()).sum() + effects.logdet)
        return _System(loadings, root, white, effects, evaluation)

    def evaluate(self, z: Array) -> Evaluation:
        return self._solve(z, self.problem.prior.chains(z)).evaluation

    def posterior(self, z: Array) -> "_Downdated":
        chains = self.problem.prior.chains(z)
        return _Downdated(self, z, self._solve(z, chains), [Factor.of(chain) for chain in chains])

    def expansion(self, z: Array) -> Expansion:
        centre = self.posterior(z)
        design = self.problem.design
        system = centre.system
        _, root, residual, logdet = system.effects
        basis = system.white[:, :-1] @ root

        @cache
        def white(k: int) -> tuple[Array, Array]:
            """Return a block's whitened columns less their regression on the flat effects, and that regression."""
            columns = _solved(system.root, gather(design.spans[k : k + 1], design.rows))
            return columns - basis @ (basis.T @ columns), root @ (basis.T @ columns)

        @cache
        def carried(k: int) -> Array:
            columns = -centre.implied(white(k)[0])
            columns[self.problem.effects] = -white(k)[1]
            columns[design.columns[k]] += np.eye(columns.shape[1])
            return columns

        alpha = np.concatenate([system.residual @ white(k)[0] for k in range(len(self.blocks))])
        logdet += 2 * np.log(system.root.diagonal()).sum()
        return Expansion(centre, residual, logdet, alpha, cache(lambda k: square(white(k)[0])), carried)

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        problem = self.problem
        linearized = Linearized(self.problem.prior, z)
        system = self._solve(z, linearized.chains())
        # The precision of y with the flat effects integrated out is half half'.
        half = linalg.lapack.dtrtri(system.root, lower=True)[0].T
        basis = system.white[:, :-1] @ system.effects.root
        half = np.ascontiguousarray(half - np.einsum("ik,jk->ij", np.einsum("ij,jk->ik", half, basis), basis))
        root = _times(self.lagged, half)
        residual = system.residual
        alpha = np.einsum("ij,j->i", root, residual)
        weighted = np.einsum("ij,j->i", half, residual)
        traces, moved = linearized.contract(self.blocks, _NONE, root, alpha)
        moved = blas.dgemm(1.0, root.T, moved)
        wanted = [k for k in range(len(z))[problem.noise_index] if free is None or k in free]
        precision = square(half.T) if wanted else _NONE
        for k in wanted:
            slope = self.noise(nudged(z, k)).imag
            traces[k] = -np.einsum("ij,ij", slope, precision) / STEP
            moved[:, k] = np.einsum("i,ij->j", np.einsum("ij,j->i", slope, weighted) / STEP, half)
        return self.scored(system.evaluation, -traces, residual @ moved, moved.T @ moved)


class _Downdated(Posterior):
    """Given the effects, the covariance over σ² is K - L S S' L', for S = B' C⁻ᵀ. It is never formed."""

    def __init__(self, engine: FewRows, z: Array, system: _System, factors: list[Factor]) -> None:
        self.engine = engine
        self.system = system
        self.factors = factors
        self.lagged = engine.problem.effects.start
        mean, self.carried = system.effects.join(self.implied(system.white)[: self.lagged])
        super().__init__(engine.problem, z, system.evaluation, mean)

    def implied(self, white: Array) -> Array:
        """Return the θ that whitened columns imply, with the effects at zero."""
        return self._colored(self._placed(self.system.smoothed(white)))

    def _placed(self, seen: Array) -> Array:
        white = np.zeros((self.lagged, seen.shape[1]))
        white[self.engine.seen] = seen
        return white

    def _colored(self, white: Array) -> Array:
        design = self.engine.problem.design
        taps = [factor.color(white[where]) for factor, where in zip(self.factors, design.columns)]
        return np.vstack([*taps, np.zeros((design.flat, white.shape[1]))])

    @cached_property
    def _learned(self) -> Array:
        return self._colored(self._placed(_solved(self.system.root, self.system.loadings.T).T))

    @cached_property
    def _prior(self) -> Array:
        variances = [covariance.variances(chain) for chain in self.problem.prior.chains(self.z)]
        return np.concatenate([*variances, np.zeros(self.problem.design.flat)])

    @cached_property
    def _bridge(self) -> Array:
        return self.system.root + linalg.cholesky(self.engine.noise(self.z), lower=True)

    def _errors(self, white: Array) -> Array:
        """Multiply by Andrews' square root, L (I - S (C + √Σe)⁻¹ B)."""
        seen = _solved(self._bridge, _times(white[self.engine.seen].T, self.system.loadings).T)
        return self._colored(white - self._placed(self.system.smoothed(seen)))

    def _through(self, root: Linear, linear: Linear) -> Array:
        def image(columns: range) -> Array:
            return linear(root(np.eye(self.lagged, len(columns), -columns.start)))

        return summed_squares(image, self.lagged, self.lagged)

    def _less_learned(self, prior: Array, linear: Linear) -> Array:
        learned = self._learned
        given = prior - summed_squares(lambda k: linear(learned[:, k.start : k.stop]), *learned.shape[::-1])
        if (given < _CANCELLED * prior).any():
            given = self._through(self._errors, linear)
        return self.evaluation.scale * (given + (linear(self.carried) ** 2).sum(axis=1))

    def variance_of(self, linear: Linear) -> Array:
        return self._less_learned(self._through(self._colored, linear), linear)

    def variance(self, taps: Array) -> Array:
        return self._less_learned(self._prior[taps], lambda theta: theta[taps])

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        white = rng.standard_normal((len(self.mean), size))
        errors = self._errors(white[: self.lagged]) + self.carried @ white[self.lagged :]
        return self.mean[:, None] + self.evaluation.scale**0.5 * errors


def _solved(lower: Array, columns: Array) -> Array:
    return linalg.solve_triangular(lower, columns, lower=True, check_finite=False)
