"""Positive outcomes whose spread is in proportion to their mean m = size exp(eta).

With the shape k = 1 / dispersion and the ratio r = y / m,

    log p(y) = k log(k r) - k r - log Γ(k) - log y
"""

import numpy as np
from scipy import special

from ...kalman.compiled import Array
from ..parameters import Parameter
from .base import Family, Slopes


class Gamma(Family):
    """The variance is ``dispersion m²``."""

    name = "gamma"
    parameters = (Parameter.between("dispersion", 1e-8, 1e2)._replace(step=1e-2),)
    typical = np.full(1, -2.0)

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return [(y <= 0, "must be positive for the gamma family")]

    def _ratio(self, y: Array, eta: Array, size: Array) -> Array:
        return self.rate(self.guess(y, size) - eta)

    def logpdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        shape = np.exp(-z[0])
        log_ratio = self.guess(y, size) - eta
        return shape * (log_ratio - z[0] - self.rate(log_ratio)) - special.gammaln(shape) - np.log(y)

    def slopes(self, y: Array, eta: Array, size: Array, z: Array) -> Slopes:
        shape = np.exp(-z[0])
        weight = shape * self._ratio(y, eta, size)
        return Slopes(weight - shape, weight, -weight)

    def cdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        shape = np.exp(-z[0])
        return special.gammainc(shape, shape * self._ratio(y, eta, size))

    def variance(self, eta: Array, size: Array, z: Array) -> Array:
        return np.exp(z[0]) * (size * self.rate(eta)) ** 2

    def draw(self, rng: np.random.Generator, eta: Array, size: Array, z: Array) -> Array:
        return rng.gamma(np.exp(-z[0]), np.exp(z[0]) * size * self.rate(eta))
