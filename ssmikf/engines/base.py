"""What an engine offers. Everything is in standardized units.

With Σ = Z K Z' + (noise covariance) in units of σ², and X the flat effects,

    -2 llf = dof log(2π σ²) + residual / σ² + log|Σ| + log|X' Σ⁻¹ X|

where residual is the generalized least-squares sum of squares. Profiling gives σ² = residual / dof.
"""

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ..kalman.compiled import Array, seeded
from ..problem.convolutional import Problem
from ..progress import tick

REGULAR = "shifts of one series as its columns, so it takes neither a list of lags nor periods of unequal length"
Linear = Callable[[Array], Array]  # a linear map, applied to each column of an array


class Evaluation(NamedTuple):
    """The likelihood at one z. `curvature` approximates minus its Hessian, and `error` is Monte Carlo.

    A rough one may hold the terms of MacKay's update in `pulls`. For each block, they are how many of its coefficients
    the data determine, and the squared length of its posterior mean in prior sds. At the best size the two agree.
    """

    llf: float
    scale: float
    gradient: Array = np.empty(0)
    curvature: Array = np.empty((0, 0))
    error: float = 0.0
    pulls: list[tuple[float, float]] | None = None


class Expansion(NamedTuple):
    """The terms of Woodbury's identity about a posterior. `own` gives a block's W, and `carried` its columns of T."""

    centre: "Posterior"
    residual: float
    logdet: float
    alpha: Array
    own: Callable[[int], Array]
    carried: Callable[[int], Array]


class Posterior(ABC):
    """The Gaussian posterior of θ given z and σ². It never changes."""

    own_spread = True  # False if only its mean differs from that of the posterior at the optimum
    baseline: "Posterior | None" = None  # what its variances compare with in a mixture, if not the centre's

    def __init__(self, problem: Problem, z: Array, evaluation: Evaluation, mean: Array) -> None:
        self.problem = problem
        self.z = z
        self.evaluation = evaluation
        self.mean = mean

    @abstractmethod
    def variance_of(self, linear: Linear) -> Array:
        """Return the variance of each entry of linear(θ)."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Return draws of θ, shape (len(θ), size)."""

    def one_draw(self) -> Array:
        """Return a draw of θ that is always the same, as a column."""
        return self.draw(seeded(3), 1)

    def variance(self, taps: Array) -> Array:
        """Return the variances of θ[taps]."""
        return self.variance_of(lambda theta: theta[taps])

    def cumulative_variance(self, taps: Array) -> Array:
        """Return the variances of the running sums of one input's taps."""
        return self.variance_of(lambda theta: np.cumsum(theta[taps], axis=0))

    def total_variance(self, taps: Array) -> Array:
        """Return the variance of the sum of θ[taps], shape (1,)."""
        return self.variance_of(lambda theta: theta[taps].sum(axis=0, keepdims=True))

    def weighted_variance(self, taps: Array, weights: Array) -> Array:
        """Return the variance of weights . θ[taps], shape (1,)."""
        return self.variance_of(lambda theta: weights[None] @ theta[taps])


def sampled_variance(draw: Callable[[np.random.Generator, int], Array], cost: int) -> Array:
    """Return the mean square of seeded draws: 100 to 2,000 of them, fewer the more numbers each `cost`s."""
    count = int(np.clip(2**23 // cost, 100, 2000))
    rng = seeded(2)
    total = 0.0
    done = 0
    batch = 1
    while done < count:
        tick()
        image = draw(rng, min(batch, count - done))
        total = total + np.einsum("ij,ij->i", image, image)
        done = done + image.shape[1]
        batch = 2**21 // max(cost, len(image)) + 1
    return np.asarray(total) / count


def summed_squares(image: Callable[[range], Array], count: int, height: int) -> Array:
    """Return the row sums of squares of a matrix of `count` columns, each made from `height` numbers, in batches."""
    total = 0.0
    done = 0
    width = min(max(2**17 // height, 8), 128)
    while done < count:
        columns = image(range(done, min(done + width, count)))
        total = total + np.einsum("ij,ij->i", columns, columns)
        done = done + width
        width = max(1, 2**21 // max(len(columns), height))
    return np.asarray(total)


class RootPosterior(Posterior):
    """A posterior whose covariance is root root'."""

    def __init__(self, problem: Problem, z: Array, evaluation: Evaluation, mean: Array, root: Array) -> None:
        super().__init__(problem, z, evaluation, mean)
        self.root = root

    @classmethod
    def from_covariance(
        cls, problem: Problem, z: Array, evaluation: Evaluation, mean: Array, cov: Array
    ) -> "RootPosterior":
        """Factor a covariance that rounding may have left slightly indefinite."""
        sd = np.sqrt(np.abs(cov.diagonal()))[:, None] + 1e-150
        values, vectors = np.linalg.eigh(np.clip(cov / sd / sd.T, -1, 1))
        return cls(problem, z, evaluation, mean, sd * vectors * np.sqrt(np.maximum(values, 0)))

    def variance_of(self, linear: Linear) -> Array:
        return summed_squares(lambda k: linear(self.root[:, k.start : k.stop]), *self.root.shape[::-1])

    def variance(self, taps: Array) -> Array:
        rows = self.root[taps]
        return np.einsum("ij,ij->i", rows, rows)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return self.mean[:, None] + self.root @ rng.standard_normal((self.root.shape[1], size))


class Shifted(Posterior):
    """A posterior close to `centre`, of which only the mean is kept."""

    own_spread = False

    def __init__(self, centre: Posterior, problem: Problem, z: Array, evaluation: Evaluation, mean: Array) -> None:
        super().__init__(problem, z, evaluation, mean)
        self.centre = centre

    def variance_of(self, linear: Linear) -> Array:
        return self.centre.variance_of(linear)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return self.centre.draw(rng, size) + (self.mean - self.centre.mean)[:, None]


class Engine(ABC):
    """A way of solving a problem. `noise_variance` fixes σ²; None profiles it out."""

    name: str
    coarse = False  # True to allow errors of about 0.01 in llf, for speed
    warm = False  # True if a search will start close to the top
    direct = True  # False if the search should maximize `approximate` and not the engine itself
    pilot: "Engine | None" = None  # a cheaper engine that `choose` may add, for a warm start

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        self.problem = problem
        self.noise_variance = noise_variance

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        """Return what it needs and the problem lacks, or None if it can solve the problem."""
        return None

    @classmethod
    def memory(cls, problem: Problem) -> int:
        """Return roughly the bytes that it would need."""
        raise NotImplementedError

    @abstractmethod
    def evaluate(self, z: Array) -> Evaluation:
        """Return the likelihood and σ²."""

    @abstractmethod
    def posterior(self, z: Array) -> Posterior:
        """Return the posterior of θ."""

    def variant(self, problem: Problem) -> Self:
        """Return an engine that shares this one's statistics, for the same design and noise under another prior."""
        engine = copy.copy(self)
        engine.problem = problem
        engine.pilot = self.pilot and self.pilot.variant(problem)
        return engine

    def approximate(self, z: Array, rough: bool = False) -> "Engine":
        """Return a cheaper engine that is right around `z`; if `rough`, only well enough to rank starting points."""
        return self

    def expansion(self, z: Array) -> Expansion | None:
        """Return the posterior in the form that `BlockUpdate` reads, if the engine has it."""
        return None

    def groups(self, free: Array) -> list[Array]:
        """Split coordinates into groups that hardly interact."""
        return [free]

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        """Return the likelihood with its gradient and a curvature that is not negative.

        Entries outside the coordinates `free` may be left at zero.
        """
        free = np.arange(len(z)) if free is None else free
        here = self._differences(z, free)
        gradient = np.zeros(len(z))
        curvature = np.zeros((len(z), len(z)))
        values, vectors = np.linalg.eigh(here.curvature)
        gradient[free] = here.gradient
        curvature[np.ix_(free, free)] = vectors * np.abs(values) @ vectors.T
        return here._replace(gradient=gradient, curvature=curvature)

    def negative_hessian(self, z: Array, free: Array) -> Array:
        """Return minus the Hessian in the coordinates `free`."""
        return self._differences(z, free).curvature

    def _differences(self, z: Array, free: Array) -> Evaluation:
        here = self.evaluate(z)
        sizes = self.problem.space.steps[free]
        steps = sizes[:, None] * np.eye(len(z))[free]

        def rise(step: Array) -> float:
            tick()
            return self.evaluate(z + step).llf - here.llf

        up = np.array([rise(step) for step in steps])
        down = np.array([rise(-step) for step in steps])
        second = np.diag(up + down)
        for group in self.groups(free):
            for i, j in itertools.combinations(np.flatnonzero(np.isin(free, group)), 2):
                second[i, j] = second[j, i] = rise(steps[i] + steps[j]) - up[i] - up[j]
        return here._replace(gradient=(up - down) / (2 * sizes), curvature=-second / np.outer(sizes, sizes))

    def likelihood(self, residual: float, logdet: float) -> Evaluation:
        """Put the likelihood together."""
        dof = self.problem.design.dof
        residual = max(float(residual), 1e-16 * dof)  # an exact fit is known only to rounding
        scale = self.noise_variance or max(residual / dof, self.problem.floor)
        return Evaluation(-0.5 * (dof * math.log(2 * math.pi * scale) + residual / scale + float(logdet)), scale)


class AnalyticEngine(Engine):
    """An engine whose gradient is analytic."""

    rough = False  # True to let `evaluate` cut corners

    def approximate(self, z: Array, rough: bool = False) -> Engine:
        engine = copy.copy(self)
        engine.rough = rough
        return engine

    def scored(self, evaluation: Evaluation, traces: Array, pulls: Array, products: Array) -> Evaluation:
        """Add the gradient and the average information, from trace(W dK), α' dK α and (dK α)' W (dK α)."""
        pulls = pulls / evaluation.scale
        curvature = products / (2 * evaluation.scale)
        if self.noise_variance is None and evaluation.scale > self.problem.floor:
            curvature -= pulls[:, None] * pulls / (2 * self.problem.design.dof)
        return Evaluation(evaluation.llf, evaluation.scale, (pulls - traces) / 2, curvature)

    def negative_hessian(self, z: Array, free: Array) -> Array:
        steps = self.problem.space.steps[free, None] / 10 * np.eye(len(z))[free]
        rows = [
            self.differentiate(z - step, free).gradient - self.differentiate(z + step, free).gradient for step in steps
        ]
        matrix = np.reshape(rows, (len(free), len(z)))[:, free] / (2 * steps.sum(axis=1)[:, None])
        return (matrix + matrix.T) / 2
