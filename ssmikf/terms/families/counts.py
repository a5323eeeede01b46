"""Families of counts."""

import numpy as np
from scipy import special

from ...kalman.compiled import Array
from ..parameters import Parameter
from .base import Family, Slopes


class _Counts(Family):
    discrete = True
    typical = np.full(1, -9.0)  # as good as Poisson

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return [((y < 0) | (y % 1 > 0), f"must hold whole numbers from 0 up for the {self.name} family")]

    def guess(self, y: Array, size: Array) -> Array:
        return np.log((y + 0.5) / size)

    def trust(self, y: Array) -> Array:
        return y / (y + 2)  # a count of 0 or 1 says little

    def as_gaussian(self, y: Array, size: Array) -> Array:
        return y * (1 / size)


class Poisson(_Counts):
    """Counts with mean ``size exp(eta)``."""

    name = "poisson"

    def logpdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        return y * (eta + np.log(size)) - size * self.rate(eta) - special.gammaln(y + 1)

    def slopes(self, y: Array, eta: Array, size: Array, z: Array) -> Slopes:
        mean = size * self.rate(eta)
        return Slopes(y - mean, mean, mean)

    def cdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        return special.pdtr(y, size * self.rate(eta))

    def variance(self, eta: Array, size: Array, z: Array) -> Array:
        return size * self.rate(eta)

    def draw(self, rng: np.random.Generator, eta: Array, size: Array, z: Array) -> Array:
        return rng.poisson(size * self.rate(eta))


class NegativeBinomial(_Counts):
    """Counts with mean ``m = size exp(eta)`` and variance ``m + dispersion m²``."""

    name = "negbin"
    parameters = (Parameter.between("dispersion", 1e-7, 1e3)._replace(step=1e-2),)

    def logpdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        shape = np.exp(-z[0])
        odds = eta + np.log(size) + z[0]
        return y * odds - (y + shape) * np.logaddexp(0, odds) - np.log(y + shape) - special.betaln(y + 1, shape)

    def slopes(self, y: Array, eta: Array, size: Array, z: Array) -> Slopes:
        odds = eta + np.log(size) + z[0]
        return _logistic(y, y + np.exp(-z[0]), odds)

    def cdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        return special.betainc(np.exp(-z[0]), y + 1, special.expit(-eta - np.log(size) - z[0]))

    def variance(self, eta: Array, size: Array, z: Array) -> Array:
        mean = size * self.rate(eta)
        return mean * (1 + np.exp(z[0]) * mean)

    def draw(self, rng: np.random.Generator, eta: Array, size: Array, z: Array) -> Array:
        return rng.poisson(rng.gamma(np.exp(-z[0]), np.exp(z[0]) * size * self.rate(eta)))


class Binomial(_Counts):
    """Successes in `size` trials, with log odds `eta`."""

    name = "binomial"
    link = "logit"
    size_name = "trials"

    def misfits(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        return [((y > size) | (size % 1 > 0), "must not exceed its whole number of trials")]

    def events(self, y: Array, size: Array) -> int:
        return int(min(np.count_nonzero(y), np.count_nonzero(size - y)))

    def rate(self, eta: Array) -> Array:
        return special.expit(eta)

    def rate_slope(self, eta: Array) -> Array:
        return special.expit(eta) * special.expit(-eta)

    def guess(self, y: Array, size: Array) -> Array:
        return np.log((y + 0.5) / (size - y + 0.5))

    def logpdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        return y * eta - size * np.logaddexp(0, eta) - np.log1p(size) - special.betaln(y + 1, size - y + 1)

    def slopes(self, y: Array, eta: Array, size: Array, z: Array) -> Slopes:
        return _logistic(y, size, eta)

    def cdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        return np.where(y < size, special.betainc(np.maximum(size - y, 1), y + 1, special.expit(-eta)), 1.0)

    def variance(self, eta: Array, size: Array, z: Array) -> Array:
        return size * self.rate_slope(eta)

    def draw(self, rng: np.random.Generator, eta: Array, size: Array, z: Array) -> Array:
        return rng.binomial(size.astype(int), self.rate(eta))


def _logistic(y: Array, trials: Array, odds: Array) -> Slopes:
    chance = special.expit(odds)
    against = special.expit(-odds)
    weight = trials * chance * against
    return Slopes(y * against - (trials - y) * chance, weight, weight * (against - chance))
