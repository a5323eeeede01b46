"""Many outputs of one design, under white noise and a prior with a size and at most one shape parameter.

With the flat effects projected out, L'GL = V Λ V' depends on the shape alone. So with B = L V and
c = B'Z'y, the likelihood at size s costs one pass over Λ, whatever the output:

    residual = y'y - Σ s c² / (1 + s λ),        log|Σ| = Σ log(1 + s λ)

The decompositions are shared. They are made at knots of the shape, and cubics join the knots.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...kalman.compiled import Array
from ...kalman.factor import Factor
from ...problem.convolutional import Problem
from ...problem.design import gather
from ..base import AnalyticEngine, Evaluation, Linear, Posterior

_SPACING = 0.1  # of the knots in z
_LARGEST = 500  # coefficients
_CELLS = 3e7  # rows times coefficients
# The coefficients of 1, x, x² and x³ in the weights of knots -1, 0, 1 and 2.
_CUBIC = np.linalg.inv(np.vander([-1, 0, 1, 2], increasing=True))


class _Knot(NamedTuple):
    values: Array
    basis: Array
    squares: Array  # of the basis, in the rows of the taps
    total: Array  # the square of the sum of those rows


class Spectra:
    """What the outputs share."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._knots = dict[int, _Knot]()
        self._slopes = dict[int, Array]()
        self.columns, flat = np.hsplit(gather(problem.design.spans, problem.design.rows), [problem.effects.start])
        self.flat, triangle = np.linalg.qr(flat)
        self.columns = self.columns - self.flat @ (self.flat.T @ self.columns)
        self.gram = self.columns.T @ self.columns
        self.logdet = 2 * np.log(np.abs(triangle.diagonal())).sum()

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Return whether a problem has this form, and is small enough to write out."""
        parts = problem.prior.components
        design = problem.design
        simple = problem.noise.white and len(parts) == 1 and len(parts[0].shape) <= 1
        logged = all(hyper.grid and hyper.lower > 0 for hyper in parts[0].hypers)
        return simple and logged and design.size <= _LARGEST and design.size * len(design.rows) <= _CELLS

    def knot(self, number: int) -> _Knot:
        """Return the decomposition at one knot."""
        if number not in self._knots:
            chains = self.problem.prior.chains(np.array([0.0, number * _SPACING])[: len(self.problem.space.names)])
            root = linalg.block_diag(*(Factor.of(chain).color(np.eye(chain.length)) for chain in chains))
            values, vectors = np.linalg.eigh(root.T @ self.gram @ root)
            basis = root @ vectors
            taps = basis[self.problem.design.columns[0]]
            self._knots[number] = _Knot(np.maximum(values, 0), basis, taps**2, taps.sum(axis=0, keepdims=True) ** 2)
        return self._knots[number]

    def slope(self, number: int) -> Array:
        """Return the derivative of the prior covariance in the shape, at one knot."""
        if number not in self._slopes:
            before, after = (self.knot(number + side).basis for side in (-1, 1))
            self._slopes[number] = (after @ after.T - before @ before.T) / (2 * _SPACING)
        return self._slopes[number]

    def engines(self, outputs: Array) -> list[tuple["Spectral", float]]:
        """Return an engine and the unit of each row of `outputs`, which holds the design's rows. A unit may be 0."""
        left = outputs - (outputs @ self.flat) @ self.flat.T
        peaks = np.abs(outputs).max(axis=1, keepdims=True) + 1e-300
        units = peaks[:, 0] * np.sqrt(((left / peaks) ** 2).mean(axis=1))
        units[units <= 1e-13 * peaks[:, 0]] = 0.0
        pulls = (left / np.where(units > 0, units, 1.0)[:, None]) @ self.columns
        return [(Spectral(self, pull), unit) for pull, unit in zip(pulls, units.tolist())]


class _Near(NamedTuple):
    """The knots around a shape, their weights and the slopes of those, and each one's Λ and c."""

    knots: list[_Knot]
    weights: Array
    slopes: Array
    values: Array
    pulls: Array


class Spectral(AnalyticEngine):
    """One output, of mean square 1, whose Z'y is `pull`. θ leaves out the flat effects."""

    name = "information"

    def __init__(self, spectra: Spectra, pull: Array) -> None:
        super().__init__(spectra.problem)
        self.spectra = spectra
        self.pull = pull
        self._pulls = dict[int, Array]()

    def _near(self, z: Array, rough: bool = False) -> _Near:
        place = z[1] / _SPACING if len(z) > 1 else 0.0
        if rough or len(z) == 1:
            numbers = [round(place)]
            weights = np.ones(1)
            slopes = np.zeros(1)
        else:
            first = math.floor(place) - 1
            x = place % 1
            numbers = list(range(first, first + 4))
            weights, slopes = np.array([[1, x, x * x, x**3], [0, 1, 2 * x, 3 * x * x]]).dot(_CUBIC)
        knots = [self.spectra.knot(number) for number in numbers]
        for number, knot in zip(numbers, knots):
            if number not in self._pulls:
                self._pulls[number] = self.pull.dot(knot.basis)
        pulls = np.array([self._pulls[number] for number in numbers])
        return _Near(knots, weights, slopes / _SPACING, np.array([knot.values for knot in knots]), pulls)

    def _solve(self, z: Array, near: _Near) -> tuple[Evaluation, Array, Array, Array]:
        """Also return at each knot the posterior variances along B, the fitted sum of squares, and log|Σ|."""
        grown = 1 + math.exp(z[0]) * near.values
        variances = math.exp(z[0]) / grown
        fitted = (variances * near.pulls**2).sum(axis=1)
        logdets = np.log(grown).sum(axis=1)
        residual = len(self.problem.design.rows) - near.weights.dot(fitted)
        return self.likelihood(residual, near.weights.dot(logdets) + self.spectra.logdet), variances, fitted, logdets

    def evaluate(self, z: Array) -> Evaluation:
        near = self._near(z, self.rough)
        evaluation, variances, *_ = self._solve(z, near)
        if not self.rough:
            return evaluation
        length = ((variances * near.pulls) ** 2).sum() / math.exp(z[0]) / evaluation.scale
        return evaluation._replace(pulls=[(variances[0].dot(near.values[0]), length)] * len(self.problem.prior.blocks))

    def posterior(self, z: Array) -> "_Blended":
        near = self._near(z)
        evaluation, variances, *_ = self._solve(z, near)
        return _Blended(self.problem, z, evaluation, near, variances)

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        near = self._near(z)
        size = math.exp(z[0])
        gram = self.spectra.gram
        evaluation, variances, fitted, logdets = self._solve(z, near)
        traces = [near.weights.dot((variances * near.values).sum(axis=1)), near.slopes.dot(logdets)]
        pulls = [near.weights.dot(((variances * near.pulls) ** 2).sum(axis=1)) / size, near.slopes.dot(fitted)]
        # The curvature is that of the closest knot.
        closest = near.weights.argmax()
        basis = near.knots[closest].basis
        shares = variances[closest] * near.pulls[closest]
        moved = [basis.dot(shares)]
        along = [near.values[closest] * shares]
        pushed = [gram.dot(moved[0])]
        if len(z) > 1:
            moved.append(size * self.spectra.slope(round(z[1] / _SPACING)).dot(self.pull - pushed[0]))
            pushed.append(gram.dot(moved[1]))
            along.append(pushed[1].dot(basis))
        products = np.inner(pushed, moved) - np.inner(along * variances[closest], along)
        return self.scored(evaluation, np.array(traces[: len(z)]), np.array(pulls[: len(z)]), products)


class _Blended(Posterior):
    """Variances are joined on a log scale, on which even those of late lags are smooth in the shape."""

    def __init__(self, problem: Problem, z: Array, evaluation: Evaluation, near: _Near, variances: Array) -> None:
        shares = near.weights[:, None] * variances * near.pulls
        super().__init__(problem, z, evaluation, np.sum([k.basis.dot(s) for k, s in zip(near.knots, shares)], axis=0))
        self.near = near
        self.variances = evaluation.scale * variances

    def _joined(self, at_knots: list[Array]) -> Array:
        return np.exp(self.near.weights.dot(np.log(np.array(at_knots) + 1e-300)))

    def variance(self, taps: Array) -> Array:
        return self._joined([k.squares.dot(v) for k, v in zip(self.near.knots, self.variances)])[taps]

    def total_variance(self, taps: Array) -> Array:
        return self._joined([k.total.dot(v) for k, v in zip(self.near.knots, self.variances)])

    def variance_of(self, linear: Linear) -> Array:
        return self._joined([(linear(k.basis) ** 2).dot(v) for k, v in zip(self.near.knots, self.variances)])

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        closest = self.near.weights.argmax()
        white = rng.standard_normal((len(self.mean), size)) * np.sqrt(self.variances[closest])[:, None]
        return self.mean[:, None] + self.near.knots[closest].basis @ white
