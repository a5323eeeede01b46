"""Full Bayes for an adaptive walk: its log variance h, the variance τ² of h's own shocks, and σ².

The curve is integrated out. With D the differences of h's walk, and Gaussian rows of weights W that approximate the
likelihood in h, the posterior of h has about the precision D'D / τ² + W = U'U, which is banded. So in

    h = mean(τ²) + U(τ²)⁻¹ white

`white` is nearly standard normal and nearly independent of τ². Hamiltonian Monte Carlo moves it: the normal part
turns it on a circle, and the gradient of the rest kicks it. τ² then moves thrice: with `white` held,
with the peak of h held, and with all of h held.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..engines.explicit.laplace import solver
from ..kalman.compiled import Array
from ..optimize.adaptive import Adapted, shock_statistics, with_profile
from ..progress import tick
from .sampling import Draw, LogPrior, llf_at, next_scale, require_weight, slice_step

_MOST_LEAPS = 16
_ACCEPTED = 0.7, 0.4, 0.4  # the shares of each kind of move that the warm-up aims to accept
_HIGHEST = 100.0  # in h


class _Point(NamedTuple):
    """h, its z and posterior, and for each interval the squared smoothed shock and how much of it is determined."""

    logs: Array
    z: Array
    posterior: Any
    length: Array
    determined: Array

    def gradient(self, scale: float) -> Array:
        """Return the slope of the likelihood in h."""
        return (self.length * self.posterior.evaluation.scale / scale - self.determined) / 2


class _Normal:
    """The approximate posterior of h at one log τ². Any would leave the sampler exact."""

    def __init__(self, order: int, roughness: float, weights: Array, target: Array) -> None:
        self.order = order
        self.roughness = roughness
        difference = np.diff(np.eye(order + 1), order, axis=0)[0]
        bands = np.zeros((order + 1, len(weights)))
        for i, j in zip(*np.triu_indices(order + 1)):
            bands[order + i - j, j : len(weights) - order + j] += difference[i] * difference[j] * math.exp(-roughness)
        bands[order] += weights + 1e-13 * math.exp(-roughness)  # the last keeps rounding from making it indefinite
        self.root = lapack.dpbtrf(bands)[0]
        self.mean = self.color(self.pull_back(weights * target))

    def color(self, white: Array) -> Array:
        return lapack.dtbtrs(self.root, white)[0]

    def pull_back(self, gradient: Array) -> Array:
        return lapack.dtbtrs(self.root, gradient, trans="T")[0]

    def whiten(self, logs: Array) -> Array:
        return blas.dtbmv(self.order, self.root, logs - self.mean)


class AdaptiveChain:
    """One chain. `prior` is that of σ² and of the ratio at the mean of h, and `inner` that of τ²."""

    def __init__(self, adapted: Adapted, z: Array, prior: LogPrior, inner: LogPrior, rng: np.random.Generator) -> None:
        self.adapted = adapted
        self.z = z
        self.prior = prior
        self.inner = inner
        self.rng = rng
        self.rows = adapted.posterior.engine.weights, adapted.posterior.engine.target
        self.normal = _Normal(adapted.order, adapted.posterior.z[0], *self.rows)
        self.point = self._solve(adapted.logs)
        self.scale = self.point.posterior.evaluation.scale

    def _solve(self, logs: Array) -> _Point:
        if not logs.max() - min(logs.mean(), 0) < _HIGHEST:
            raise np.linalg.LinAlgError("the variance of the walk overflows")
        z = self.z + logs.mean()
        posterior = solver(with_profile(self.adapted.problem, logs - logs.mean())).posterior(z)
        return _Point(logs, z, posterior, *shock_statistics(posterior))

    def _walk_density(self, logs: Array, roughness: float) -> float:
        """Return the log prior of h and log τ²."""
        shocks = np.diff(logs, self.adapted.order)
        return self.inner(np.array([roughness])) - (len(shocks) * roughness + shocks @ shocks / math.exp(roughness)) / 2

    def _density(self, point: _Point, normal: _Normal) -> float:
        """Return the log posterior of the white noise and log τ²."""
        llf = llf_at(point.posterior.evaluation, self.adapted.problem.design.dof, self.scale)
        prior = self.prior(point.z, self.scale) + self._walk_density(point.logs, normal.roughness)
        return llf + prior - np.log(normal.root[-1]).sum()

    def _accept(self, point: _Point, normal: _Normal, gain: float = 0.0) -> float:
        """Move by Metropolis' rule, and return the chance of that."""
        there = self._density(point, normal)
        chance = math.exp(min(there + gain - self._density(self.point, self.normal), 0)) if there > -math.inf else 0.0
        if self.rng.random() < chance:
            self.point = point
            self.normal = normal
        return chance

    def _kick(self, point: _Point) -> Array:
        weights, target = self.rows
        return self.normal.pull_back(point.gradient(self.scale) - weights * (target - point.logs))

    def _move_logs(self, angle: float) -> float:
        point = self.point
        angle *= self.rng.uniform(0.5, 1.5)
        white = self.normal.whiten(point.logs)
        momentum = self.rng.standard_normal(len(white))
        energy = float(momentum @ momentum) / 2
        for _ in range(min(math.ceil(1.5 / angle), _MOST_LEAPS)):
            turned = (white + 1j * (momentum + angle / 2 * self._kick(point))) * np.exp(-1j * angle)
            white = turned.real
            point = self._solve(self.normal.mean + self.normal.color(white))
            momentum = turned.imag + angle / 2 * self._kick(point)
        return self._accept(point, self.normal, energy - float(momentum @ momentum) / 2)

    def _move_roughness(self, sd: float) -> float:
        normal = _Normal(self.adapted.order, self.normal.roughness + sd * self.rng.standard_normal(), *self.rows)
        return self._accept(self._solve(normal.mean + normal.color(self.normal.whiten(self.point.logs))), normal)

    def _stretch(self, sd: float) -> float:
        """Scale τ, and h about its peak. The data fix h at a jump, and elsewhere often only keep it low."""
        change = sd * self.rng.standard_normal()
        logs = self.point.logs
        normal = _Normal(self.adapted.order, self.normal.roughness + 2 * change, *self.rows)
        jacobian = (len(logs) - 1) * change + np.log(normal.root[-1] / self.normal.root[-1]).sum()
        return self._accept(self._solve(logs.max() + (logs - logs.max()) * math.exp(change)), normal, jacobian)

    def run(self, draws: int, warmup: int) -> Iterator[Draw]:
        """Yield the draws. The warm-up tunes the steps, and halfway fits the Gaussian rows to what it has seen."""
        sizes = np.array([0.3, 0.5, 0.1])
        sums = np.zeros((3, len(self.point.logs)))
        for step in range(-warmup, draws):
            tick()
            for k, move in enumerate((self._move_logs, self._move_roughness, self._stretch)):
                try:
                    chance = move(sizes[k])
                except np.linalg.LinAlgError:
                    chance = 0.0
                if step < 0:
                    sizes[k] = min(sizes[k] * math.exp((chance - _ACCEPTED[k]) / (step + warmup + 4) ** 0.5), 1.5)
            point = self.point
            self.scale = next_scale(point.posterior, self.prior, point.z, self.scale, self.rng)
            density = partial(self._walk_density, point.logs)
            roughness = slice_step(density, self.normal.roughness, 12 / len(point.logs) ** 0.5, self.rng)
            if step < 0:
                sums += point.determined / 2, point.logs, point.gradient(self.scale)
            if step + warmup + 1 == warmup // 2 >= 20:
                weights, logs, gradient = sums / (warmup // 2)
                self.rows = weights, logs + gradient / weights
            self.normal = _Normal(self.adapted.order, roughness, *self.rows)
            if step >= 0:
                require_weight(self._density(point, self.normal))
                stretch = (self.scale / point.posterior.evaluation.scale) ** 0.5
                yield Draw(point.z, point.posterior, stretch, roughness=math.exp(roughness))
