"""Many outputs of one design, under white or AR(1) noise and a prior with a size and at most one shape parameter.

With the flat effects projected out, L'GL = V Λ V' depends on the shape and the noise alone. So with B = L V and
c = B'Z'y, the likelihood at size s costs one pass over Λ, whatever the output:

    residual = y'y - Σ s c² / (1 + s λ),        log|Σ| = Σ log(1 + s λ)

The decompositions are shared. They are made at knots of the shape and the noise, and four knots along each are
interpolated. Every method works on many outputs at once: `which` lists some, and z has a row for each.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...kalman.compiled import Array
from ...kalman.factor import Factor
from ...problem.convolutional import Problem
from ...problem.design import gather
from ...progress import tick

SPACINGS = np.array([0.1, 0.4])  # of the knots in z, along the shape and the noise
_LARGEST = 500, 320  # coefficients, under white noise and under AR noise, which has ten times the knots
_CELLS = 3e7  # rows times coefficients
_AMPLE = 5  # rows for each coefficient; with fewer, AR noise can pass for a response
_DEAD = 1e-14  # a column of L with less energy than this, at unit size, is one that the data do not see


class _Knot(NamedTuple):
    values: Array
    basis: Array
    answers: Array  # the taps of each column of the basis, and then their sum


class _Level(NamedTuple):
    """Z'Σe⁻¹Z without the flat effects, what takes them out of Z'Σe⁻¹y and of y'Σe⁻¹y, and log|Σe| + log|X'Σe⁻¹X|."""

    powers: Array  # the weights of `_products`
    gram: Array
    link: Array
    root: Array
    logdet: float


class Posteriors(NamedTuple):
    """For each output: the likelihood, σ², and the means and variances of the taps and then of their sum."""

    llf: Array
    scale: Array
    mean: Array
    variance: Array


def _products(left: Array, right: Array, order: int) -> Array:
    """Return the terms of left Σe⁻¹ right in 1, -a and a², where a is the AR coefficient."""
    plain = left @ right
    if not order:
        return plain[None]
    beside = np.zeros_like(left)
    beside[..., 1:] = left[..., :-1]
    beside[..., :-1] += left[..., 1:]
    return np.array([plain, beside @ right, plain - left[..., [0, -1]] @ right[..., [0, -1], :]])


def _functions(z: Array, noise: bool) -> Array:
    """Return the four functions that interpolate along an axis, and their first two derivatives, shape (3, ..., 4).

    The residual is nearly a quadratic in the AR coefficient, so that axis has it in place of z² and z³.
    """
    one = np.ones_like(z)
    a = np.tanh(z)
    slope = 1 - a * a
    if noise:
        curved = [a, a * a], [slope, 2 * a * slope], [-2 * a * slope, 2 * slope * (1 - 3 * a * a)]
    else:
        curved = [z * z, z**3], [2 * z, 3 * z * z], [2 * one, 6 * z]
    return np.moveaxis(np.array([[one, z, *curved[0]], [0 * z, one, *curved[1]], [0 * z, 0 * z, *curved[2]]]), 1, -1)


def _interpolation(places: Array, axis: int) -> tuple[Array, Array]:
    """Return the first of the four knots around each place, and their weights with two derivatives, shape (3, n, 4)."""
    first = np.floor(places / SPACINGS[axis]).astype(int) - 1
    cells, cell = np.unique(first, return_inverse=True)
    inverses = np.linalg.inv(_functions((cells[:, None] + np.arange(4)) * SPACINGS[axis], axis == 1)[0])
    return first, np.einsum("dni,nik->dnk", _functions(places, axis == 1), inverses[cell])


class Spectra:
    """What the outputs share. A knot has a number along the shape and one along the noise, 0 where there is none."""

    def __init__(self, problem: Problem, name: str) -> None:
        self.problem = problem
        self.taps = problem.taps(name)
        self.order = problem.noise.order
        self.axes = [0] * len(problem.prior.components[0].shape) + [1] * self.order  # of the coordinates after the size
        self.size = problem.effects.start
        columns, flat = np.hsplit(gather(problem.design.spans, problem.design.rows), [self.size])
        self.flat, triangle = np.linalg.qr(flat)
        self.columns = np.hstack([columns - self.flat @ (self.flat.T @ columns), self.flat])
        self.grams = _products(self.columns.T, self.columns, self.order)
        self._logdet = 2 * np.log(np.abs(triangle.diagonal())).sum()
        self._roots: dict[int, Array] = {}
        self._levels: dict[int, _Level] = {}
        self._knots: dict[tuple[int, int], _Knot] = {}

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Return whether a problem has this form, and is small enough to write out."""
        parts = problem.prior.components
        design = problem.design
        order = problem.noise.order
        if not problem.noise.autoregressive or order > 1 or len(parts) > 1 or len(parts[0].shape) > 1:
            return False
        if order and (design.extent > len(design.rows) or design.dof <= _AMPLE * design.size):
            return False
        logged = all(hyper.grid and hyper.lower > 0 for hyper in parts[0].hypers)
        small = design.size <= _LARGEST[order] and design.size * len(design.rows) <= _CELLS
        return logged and small and not design.on_knots and bool(design.spans[0].track.values.any())

    def level(self, number: int) -> _Level:
        """Return the statistics at one knot of the noise."""
        if number not in self._levels:
            z = number * SPACINGS[1]
            powers = (-math.tanh(z)) ** np.arange(len(self.grams))
            gram = np.tensordot(powers, self.grams, 1)
            root = np.linalg.inv(np.linalg.cholesky(gram[self.size :, self.size :]))
            link = root @ gram[self.size :, : self.size]
            logdet = self._logdet + 2 * math.log(math.cosh(z)) - 2 * np.log(root.diagonal()).sum()
            self._levels[number] = _Level(powers, gram[: self.size, : self.size] - link.T @ link, link, root, logdet)
        return self._levels[number]

    def root(self, number: int) -> Array:
        """Return L at one knot of the shape."""
        if number not in self._roots:
            chains = self.problem.prior.chains(np.array([0.0, number * SPACINGS[0]])[: self.problem.prior.size])
            self._roots[number] = linalg.block_diag(*(Factor.of(each).color(np.eye(each.length)) for each in chains))
        return self._roots[number]

    def knot(self, shape: int, noise: int) -> _Knot:
        """Return the decomposition at one knot."""
        if (shape, noise) not in self._knots:
            basis = self.root(shape).copy()
            gram = self.level(noise).gram
            alive = gram.diagonal() @ basis**2 > _DEAD
            root = basis[:, alive]
            values = np.zeros(self.size)
            values[alive], vectors = np.linalg.eigh(root.T @ gram @ root)
            basis[:, alive] = root @ vectors
            answers = np.vstack([self.taps(basis), self.taps.total(basis)])
            self._knots[shape, noise] = _Knot(np.maximum(values, 0), basis, answers)
        return self._knots[shape, noise]

    def summarize(self, outputs: Array) -> tuple[Array, Array, Array]:
        """Return each output's unit, which may be 0, and in that unit the terms of [Z X]'Σe⁻¹y and of y'Σe⁻¹y."""
        left = outputs - (outputs @ self.flat) @ self.flat.T
        peaks = np.abs(outputs).max(axis=1) + 1e-300
        units = peaks * np.sqrt(((left / peaks[:, None]) ** 2).mean(axis=1))
        units[units <= 1e-13 * peaks] = 0.0
        left /= np.where(units > 0, units, 1.0)[:, None]
        totals = _products(left[:, None], left[:, :, None], self.order)[:, :, 0, 0]
        return units, _products(left, self.columns, self.order).swapaxes(0, 1), totals.T

    def innovations(self, outputs: Array, theta: Array, z: Array) -> tuple[Array, Array]:
        """Return the fitted outputs and their whitened residuals, for a row of θ each."""
        errors = outputs - theta @ self.columns[:, : self.size].T
        errors -= (errors @ self.flat) @ self.flat.T
        fitted = outputs - errors
        if self.order:
            errors[:, 1:] -= np.tanh(z[:, -1:]) * errors[:, :-1]
            errors[:, 0] /= np.cosh(z[:, -1])
        return fitted, errors


class Channels:
    """The likelihoods and posteriors of outputs that `Spectra.summarize` has reduced. θ leaves out the flat effects."""

    def __init__(self, spectra: Spectra, crosses: Array, totals: Array) -> None:
        self.spectra = spectra
        self.problem = spectra.problem
        self.dof = spectra.problem.design.dof
        self.crosses = crosses
        self.totals = totals
        self._pulls = cache(self._projected)

    def __len__(self) -> int:
        return len(self.totals)

    def _projected(self, noise: int) -> tuple[Array, Array]:
        """Return Z'Σe⁻¹y and y'Σe⁻¹y without the flat effects."""
        level = self.spectra.level(noise)
        pulls, flat = np.hsplit(level.powers @ self.crosses, [self.spectra.size])
        flat = flat @ level.root.T
        return pulls - flat @ level.link, self.totals @ level.powers - (flat**2).sum(axis=1)

    def _llf(self, residual: Array, logdet: Array) -> Array:
        return -0.5 * (self.dof * (np.log(2 * math.pi * np.maximum(residual / self.dof, 1e-16)) + 1) + logdet)

    def least_squares_noise(self) -> Array:
        """Return the z of the first autocorrelation of each output's least-squares residuals."""
        grams = self.spectra.grams
        theta = self.crosses[:, 0] @ linalg.pinvh(grams[0], rtol=1e-10)
        own, beside = (self.totals[:, k] + (theta * (theta @ grams[k] - 2 * self.crosses[:, k])).sum(1) for k in (0, 1))
        return np.arctanh(np.clip(beside / np.maximum(2 * own, 1e-300), -0.998, 0.998))

    def on_grid(self, sizes: Array, shapes: Array, noises: Array) -> Iterator[Array]:
        """For each of some knots of the shape, yield every output's likelihood at its own noise and each log size."""
        first = np.zeros(len(self), int)
        weights = np.ones((1, len(self), 1))
        if self.spectra.order:
            first, weights = _interpolation(noises, 1)
        numbers = (first[:, None] + np.arange(weights.shape[2]))[:, :, None] * [0, 1]
        for shape in shapes.tolist():
            residual, logdet = np.zeros((2, len(self), len(sizes)))
            for _, noise, rows, columns in self._by_knot(numbers):
                knot = self.spectra.knot(shape, noise)
                pulls, totals = self._pulls(noise)
                grown = 1 + np.outer(knot.values, np.exp(sizes))
                weight = weights[0, rows, columns, None]
                fitted = (pulls[rows] @ knot.basis) ** 2 @ (np.exp(sizes) / grown)
                residual[rows] += weight * (totals[rows, None] - fitted)
                logdet[rows] += weight * (np.log(grown).sum(axis=0) + self.spectra.level(noise).logdet)
            yield self._llf(residual, logdet)

    def _stencil(self, z: Array) -> tuple[Array, list[Array]]:
        """Return the knots around each z, shape (n, k, 2), and for each axis their weights and two derivatives."""
        axes = self.spectra.axes
        offsets = np.array(list(itertools.product(range(4), repeat=len(axes))), int)
        numbers = np.zeros((len(z), len(offsets), 2), int)
        factors = []
        for axis, places, offset in zip(axes, z[:, 1:].T, offsets.T):
            first, weights = _interpolation(places, axis)
            numbers[:, :, axis] = first[:, None] + offset
            factors.append(weights[:, :, offset])
        return numbers, factors

    def _by_knot(self, numbers: Array) -> Iterator[tuple[int, int, Array, Array]]:
        """Yield each knot that `numbers` holds, with the rows and the columns where it does."""
        tick()
        keys = (numbers @ [2**16, 1]).ravel()
        order = keys.argsort(kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
            rows, columns = np.divmod(group, numbers.shape[1])
            shape, noise = numbers[rows[0], columns[0]].tolist()
            yield shape, noise, rows, columns

    def _solve(self, which: Array, z: Array, shape: int, noise: int) -> tuple[Array, Array, Array, Array]:
        """Return at one knot c, 1 / (1 + s λ), the posterior mean along B, and the residual beside log|Σ|."""
        knot = self.spectra.knot(shape, noise)
        pulls, totals = self._pulls(noise)
        sizes = np.exp(z[:, :1])
        along = pulls[which] @ knot.basis
        kept = 1 / (1 + sizes * knot.values)
        shares = sizes * kept * along
        logdet = self.spectra.level(noise).logdet - np.log(kept).sum(axis=1)
        return along, kept, shares, np.column_stack([totals[which] - _dot(shares, along), logdet])

    def differentiate(self, which: Array, z: Array) -> tuple[Array, Array, Array]:
        """Return the likelihood, its gradient and minus its Hessian."""
        numbers, weights = self._stencil(z)
        terms = np.empty((3, *numbers.shape))  # the residual and log|Σ|, and their derivatives in the log size
        for shape, noise, rows, columns in self._by_knot(numbers):
            along, kept, shares, terms[0, rows, columns] = self._solve(which[rows], z[rows], shape, noise)
            fitted = shares * along * kept
            slope = fitted.sum(axis=1)
            left = kept.sum(axis=1)
            terms[1, rows, columns] = np.column_stack([-slope, kept.shape[1] - left])
            terms[2, rows, columns] = np.column_stack([slope - 2 * _dot(fitted, kept), left - _dot(kept, kept)])

        def derivative(*coordinates: int) -> Array:
            factors = (each[coordinates.count(k)][:, :, None] for k, each in enumerate(weights, 1))
            return math.prod(factors, start=terms[coordinates.count(0)]).sum(axis=1)

        coordinates = range(z.shape[1])
        residual, logdet = derivative().T
        residual = np.maximum(residual, 1e-16 * self.dof)
        first = np.array([derivative(i) for i in coordinates]).T
        second = np.array([[derivative(i, j) for i in coordinates] for j in coordinates]).T
        relative = first[0] / residual[:, None]
        bend = second[0] / residual[:, None, None] - relative[:, None] * relative[:, :, None]
        return self._llf(residual, logdet), -(self.dof * relative + first[1]) / 2, (self.dof * bend + second[1]) / 2

    def posteriors(self, which: Array, z: Array, taps: bool = True) -> Posteriors:
        """Return the posteriors at `z`, or without `taps` only the likelihoods and σ².

        Variances are joined on a log scale, on which even those of late lags are smooth in the shape.
        """
        numbers, factors = self._stencil(z)
        weights = math.prod((each[0] for each in factors), start=np.ones(numbers.shape[:2]))
        terms = np.zeros((len(z), 2))
        mean, logs = np.zeros((2, len(z), (len(self.spectra.taps.lags) + 1) * taps))
        for shape, noise, rows, columns in self._by_knot(numbers):
            weight = weights[rows, columns, None]
            _, kept, shares, own = self._solve(which[rows], z[rows], shape, noise)
            terms[rows] += weight * own
            if taps:
                answers = self.spectra.knot(shape, noise).answers.T
                mean[rows] += weight * (shares @ answers)
                logs[rows] += weight * np.log(kept @ answers**2 + 1e-300)
        scale = terms[:, 0] / self.dof
        return Posteriors(self._llf(*terms.T), scale, mean, scale[:, None] * np.exp(z[:, :1] + logs))

    def nearest(self, which: Array, z: Array) -> tuple[Array, Array]:
        """Return the posterior mean of θ and the average information in the prior's parameters, at the nearest knot."""
        spectra = self.spectra
        numbers = np.zeros((len(z), 1, 2), int)
        numbers[:, 0, spectra.axes] = np.rint(z[:, 1:] / SPACINGS[spectra.axes])
        theta = np.empty((len(z), spectra.size))
        information = np.empty((len(z), *[self.problem.prior.size] * 2))
        for shape, noise, rows, _ in self._by_knot(numbers):
            basis = spectra.knot(shape, noise).basis
            gram = spectra.level(noise).gram
            sizes = np.exp(z[rows, :1])
            _, kept, shares, own = self._solve(which[rows], z[rows], shape, noise)
            theta[rows] = shares @ basis.T
            alpha = self._pulls(noise)[0][which[rows]] - theta[rows] @ gram
            moved = [theta[rows]]  # dK α
            if 0 in spectra.axes:
                before, after = (alpha @ root @ root.T for root in map(spectra.root, (shape - 1, shape + 1)))
                moved.append(sizes * (after - before) / (2 * SPACINGS[0]))
            pushed = moved @ gram
            along = pushed @ basis
            products = np.einsum("ink,jnk->nij", pushed, moved) - np.einsum("ink,jnk->nij", along * sizes * kept, along)
            pulls = np.einsum("ink,nk->ni", moved, alpha)
            residual = own[:, :1, None]
            information[rows] = self.dof / (2 * residual) * (products - pulls[:, None] * pulls[:, :, None] / residual)
        return theta, information


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)
