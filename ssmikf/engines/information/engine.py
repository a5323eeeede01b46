"""The Kalman filter in information form: exact, for any input, up to some thousands of coefficients.

With θ = L w for the chains' square root L, and G the whitened Z'Z, the posterior precision of w
is M = I + L'GL; the flat effects have L = I and no I. Bordering M with y makes one Cholesky
factorization yield both the determinant and the residual.
"""

from functools import cache, cached_property

import numpy as np
from scipy.linalg import blas, lapack

from ...kalman import covariance
from ...kalman.chain import Chain
from ...kalman.compiled import Array, TooWide, compiled
from ...kalman.factor import Factor
from ...problem.convolutional import Problem
from ...problem.design import slices
from ..base import AnalyticEngine, Evaluation, Expansion, Posterior, RootPosterior
from ..score import Linearized
from .circular import Circular
from .moments import Moments, square
from .pools import Pool
from .reduced import moments_of

# The prior signal energy, in noise variances, of a tail that is dropped.
_EXACT = 1e-22
_COARSE = 1e-5
_ROUGH = 0.03
_LINEAR = 120  # coefficients


def _needed(chain: Chain, gram: Array, start: int, negligible: float | None) -> int:
    """Return how many of a block's first lags matter."""
    if negligible is None or 0 < negligible * chain.output[0, 0] ** 2 < 1e-3 * chain.output[-1, 0] ** 2:
        return chain.length  # the envelope has hardly fallen, so it is not worth a look
    return _alive(covariance.variances(chain), gram, start, negligible)


class _System:
    """M, factored. Where `negligible` is given, each block stops where its prior has died away."""

    def __init__(self, problem: Problem, gram: Array, z: Array, chains: list[Chain], negligible: float | None) -> None:
        self.pools = [(pool, pool.root(z)) for pool in Pool.all_of(problem)]
        cut = None if self.pools else negligible
        starts = [columns.start for columns in problem.design.columns]
        lengths = [_needed(chain, gram, start, cut) for chain, start in zip(chains, starts)]
        self.factors = [Factor.of(chain.head(length)) for chain, length in zip(chains, lengths)]
        self.blocks = slices(lengths)
        self.random = sum(lengths)
        self.kept = None
        if self.random < problem.effects.start:
            pieces = [np.arange(start, start + length) for start, length in zip(starts, lengths)]
            self.kept = np.concatenate([*pieces, np.arange(problem.effects.start, len(gram))])
            gram = gram.take(self.kept, 0).take(self.kept, 1)
        precision = self._pull_back(gram.copy())
        self.gram = gram
        self.pushed = precision.T.copy()  # GL
        precision[:] = self.pushed
        self._pull_back(precision)
        total = _add_prior(precision, self.random)
        self.root, failed = lapack.dpotrf(precision.T, lower=True, overwrite_a=negligible is not None)
        # A search turns back from a matrix that rounding has made indefinite. A posterior must be had all the same.
        for jitter in np.geomspace(1e-14, 1e-4, 6) if failed and negligible is None else ():
            if failed:
                self.root, failed = lapack.dpotrf(precision + jitter * np.diag(precision.diagonal()), lower=True)
        if failed:
            raise TooWide
        self.fitted, last, self.logdet = _detach_border(self.root.T)
        self.residual = last - total

    def _pull_back(self, rows: Array) -> Array:
        for factor, block in zip(self.factors, self.blocks):
            factor.pull_back(rows[block])
        for pool, root in self.pools:
            pool.mix(root.T, rows)
        return rows

    def color(self, rows: Array) -> Array:
        """Overwrite an array with L times it."""
        for factor, block in zip(self.factors, self.blocks):
            rows[block] = factor.color(rows[block])
        for pool, root in self.pools:
            pool.mix(root, rows)
        return rows

    def mean(self) -> Array:
        """Return the posterior mean of θ."""
        return self.color(blas.dtrsv(self.root, self.fitted, lower=True, trans=True)[:-1, None])[:, 0]

    def moments(self) -> tuple[Array, Array]:
        """Return the posterior mean of θ and a root of its covariance over σ²."""
        inverse = self.color(lapack.dtrtri(self.root, lower=True)[0].T[:-1, :-1].copy())
        return blas.dgemv(1.0, inverse.T, self.fitted[:-1], trans=True), inverse

    def scores(self) -> tuple[Array, Array]:
        """Return α, and the S for which W = G - S S'. Each row of S is C⁻¹ times that of GL, for M = C C'."""
        solved = blas.dtrsm(1.0, self.root, self.pushed.T, lower=True, overwrite_b=True).T
        solved[:, -1] = 0.0
        return self.gram[-1] - blas.dgemv(1.0, solved.T, self.fitted, trans=True), solved


class _Factored(RootPosterior):
    """The mean at once, and the root of the covariance on first need."""

    def __init__(self, problem: Problem, z: Array, evaluation: Evaluation, system: _System) -> None:
        Posterior.__init__(self, problem, z, evaluation, system.mean())
        del system.gram, system.pushed
        self._system = system

    @cached_property
    def root(self) -> Array:  # type: ignore[override]
        root = self._system.moments()[1]
        root *= self.evaluation.scale**0.5
        del self._system
        return root


class Information(AnalyticEngine):
    """The default engine."""

    name = "information"
    circular: Circular | None = None  # quicker statistics, where only the likelihood is wanted

    def __init__(self, problem: Problem, noise_variance: float | None = None, moments: Moments | None = None) -> None:
        super().__init__(problem, noise_variance)
        self.moments = moments or moments_of(problem.design, problem.noise)
        if moments is None:
            self.circular = Circular.of(self.moments, problem.design)

    @classmethod
    def memory(cls, problem: Problem) -> int:
        return 8 * problem.width * (10 * problem.width + 8 * len(problem.design.rows) * problem.by_rows)

    def _solve(self, z: Array, chains: list[Chain], negligible: float | None) -> tuple[_System, Evaluation]:
        moments = self.moments if negligible is None else self.circular or self.moments
        whitened = moments.whitened(z[self.problem.noise_index])
        system = _System(self.problem, whitened.gram, z, chains, negligible)
        system.logdet += whitened.logdet
        return system, self.likelihood(system.residual, system.logdet)

    def evaluate(self, z: Array) -> Evaluation:
        system, evaluation = self._solve(z, self.problem.prior.chains(z), _ROUGH if self.rough else _EXACT)
        if not self.rough:
            return evaluation
        white = blas.dtrsv(system.root, system.fitted, lower=True, trans=True)
        pulls = [_pull(system.root.T, white, evaluation.scale, k.start, k.stop) for k in system.blocks]
        return evaluation._replace(pulls=pulls)

    def posterior(self, z: Array) -> Posterior:
        system, evaluation = self._solve(z, self.problem.prior.chains(z), None)
        return _Factored(self.problem, z, evaluation, system)

    def expansion(self, z: Array) -> Expansion | None:
        if self.linear:
            return None
        system, evaluation = self._solve(z, self.problem.prior.chains(z), None)
        alpha, solved = system.scores()
        gram = system.gram
        blocks = system.blocks

        @cache
        def own(k: int) -> Array:
            return gram[blocks[k], blocks[k]] - square(solved[blocks[k]].T)

        @cache
        def carried(k: int) -> Array:
            columns = -system.color(blas.dtrsm(1.0, system.root, solved[blocks[k]].T, lower=True, trans_a=True)[:-1])
            columns[blocks[k]] += np.eye(columns.shape[1])
            return columns

        centre = _Factored(self.problem, z, evaluation, system)
        return Expansion(centre, system.residual, system.logdet, alpha, own, carried)

    def _prior_score(
        self, z: Array, free: Array | None, negligible: float | None
    ) -> tuple[_System, Evaluation, Array, Array]:
        """Differentiate in the prior's parameters. Also return the columns dK α, and S' times them."""
        linearized = Linearized(self.problem.prior, z, free)
        system, evaluation = self._solve(z, linearized.chains(), negligible)
        alpha, solved = system.scores()
        traces, moved = linearized.contract(system.blocks, system.gram, solved, alpha)
        for pool, _ in system.pools:
            pool.contract(z, system.gram, solved, alpha, traces, moved)
        half = blas.dgemm(1.0, solved.T, moved)
        products = moved.T.dot(blas.dgemm(1.0, system.gram.T, moved)) - half.T.dot(half)
        return system, self.scored(evaluation, traces, alpha.dot(moved), products), moved, half

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        system, out, _, _ = self._prior_score(z, free, _COARSE if self.coarse else _EXACT)
        noise = self.problem.noise_index
        if noise.stop > noise.start and (free is None or free.max(initial=0) >= noise.start):
            moments = self.circular or self.moments
            slopes, curvature = moments.gradient(z[noise], self._second_moment(system, out.scale))
            out.gradient[noise] = -slopes / 2
            out.curvature[noise, noise] = curvature + 0.1 * np.eye(len(slopes))
        return out

    def negative_hessian(self, z: Array, free: Array) -> Array:
        if self.linear:  # the average information, since differences would take a solve for every parameter
            return self.differentiate(z, free).curvature[np.ix_(free, free)]
        return super().negative_hessian(z, free)

    @property
    def linear(self) -> bool:
        """Whether the problem has so many knots that the hyperparameters' uncertainty is best linearized."""
        prior = self.problem.prior
        return self.problem.design.size > _LINEAR and (prior.pooled or any(part.knots for part in prior.components))

    def sensitivity(self, z: Array) -> tuple[Array, Array]:
        """Return the posterior mean's derivatives, (I - C G) dK α, and the curvature, in the prior's parameters."""
        system, evaluation, moved, half = self._prior_score(z, None, None)
        undone = system.color(blas.dtrsm(1.0, system.root, half, lower=True, trans_a=True)[:-1])
        return moved[:-1] - undone, evaluation.curvature

    def _second_moment(self, system: _System, scale: float) -> Array:
        """Return E[v v'] / σ² for v = (θ, -1)."""
        half = lapack.dpotri(system.root, lower=True)[0].T  # one triangle of M⁻¹
        half.flat[:: len(half) + 1] /= 2
        half[-1, -1] = 0.0
        mean = np.append(system.mean(), -1.0)
        half = system.color(system.color(half).T.copy())
        moment = blas.dger(1 / scale, mean, mean, a=(half + half.T).T, overwrite_a=True).T
        if system.kept is None:
            return moment
        out = np.zeros((self.problem.design.size + 1,) * 2)
        out[np.ix_(system.kept, system.kept)] = moment
        return out


@compiled
def _alive(variances: Array, gram: Array, start: int, negligible: float) -> int:
    tail = 0.0
    for t in range(len(variances) - 1, 0, -1):
        tail += variances[t] * gram[start + t, start + t]
        if tail > negligible:
            return t + 1
    return 1


@compiled
def _add_prior(precision: Array, random: int) -> float:
    """Add I, and return y'y. That is doubled, to keep the last pivot positive when the fit is exact."""
    for i in range(random):
        precision[i, i] += 1
    precision[-1, -1] *= 2
    return precision[-1, -1] / 2


@compiled
def _detach_border(upper: Array) -> tuple[Array, float, float]:
    """Return the border, its squared pivot and log|M|. An identity is left, so that solves need no copy."""
    border = np.zeros(len(upper))
    last = upper[-1, -1] ** 2
    logdet = 0.0
    for i in range(len(upper) - 1):
        border[i] = upper[i, -1]
        upper[i, -1] = 0.0
        logdet += 2 * np.log(upper[i, i])
    upper[-1, -1] = 1.0
    return border, last, logdet


@compiled
def _pull(root: Array, white: Array, scale: float, low: int, high: int) -> tuple[float, float]:
    determined = length = 0.0
    for i in range(low, high):
        determined += 1 - 1 / root[i, i] ** 2
        length += white[i] ** 2 / scale
    return determined, length
