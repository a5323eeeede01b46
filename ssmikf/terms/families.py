"""Outcomes that are counted. `eta` is the linear predictor, and `size` is the exposure or the trials.

`z` holds the log of the negative binomial's dispersion, and is empty for the others.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from ..kalman.compiled import Array
from .parameters import Parameter

_FAR = 200.0  # keeps the square of a rate finite


class Slopes(NamedTuple):
    """The log density's derivative in `eta`, minus its second derivative, and the derivative of that."""

    score: Array
    weight: Array
    skew: Array


class Family(ABC):
    """A distribution of counts, with its usual link."""

    name: str
    size_name = "exposure"
    parameters: tuple[Parameter, ...] = ()

    def check(self, y: Array, size: Array, name: str, labels: Array) -> None:
        """Refuse counts that the family cannot have produced."""
        for bad, why in self._faults(y, size):
            if bad.any():
                row = int(bad.argmax())
                raise ValueError(
                    f"{name!r} {why}, but row {labels[row]} has {y[row]:g} with {self.size_name} {size[row]:g}"
                )

    def _faults(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        return [
            ((y < 0) | (y % 1 > 0), f"must hold whole numbers from 0 up for the {self.name} family"),
            ((size < 0) | ((size == 0) & (y > 0)), f"needs positive {self.size_name}"),
        ]

    def rate(self, eta: Array) -> Array:
        """Return the mean for one unit of `size`."""
        return np.exp(np.minimum(eta, _FAR))

    def rate_slope(self, eta: Array) -> Array:
        """Return the derivative of `rate`."""
        return self.rate(eta)

    def guess(self, y: Array, size: Array) -> Array:
        """Return the `eta` that each count suggests alone."""
        return np.log((y + 0.5) / size)

    @abstractmethod
    def logpdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        """Return the log probabilities."""

    @abstractmethod
    def slopes(self, y: Array, eta: Array, size: Array, z: Array) -> Slopes:
        """Return the derivatives of `logpdf`."""

    @abstractmethod
    def cdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        """Return the probability of at most `y`, which must not be negative."""

    @abstractmethod
    def variance(self, eta: Array, size: Array, z: Array) -> Array:
        """Return the variance of the counts."""


class Poisson(Family):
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


class NegativeBinomial(Family):
    """Counts with mean ``m = size exp(eta)`` and variance ``m + dispersion m²``."""

    name = "negbin"
    parameters = (Parameter.between("dispersion", 1e-7, 1e3)._replace(step=1e-2),)

    def logpdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        shape, odds = np.exp(-z[0]), eta + np.log(size) + z[0]
        return y * odds - (y + shape) * np.logaddexp(0, odds) - np.log(y + shape) - special.betaln(y + 1, shape)

    def slopes(self, y: Array, eta: Array, size: Array, z: Array) -> Slopes:
        odds = eta + np.log(size) + z[0]
        return _logistic(y, y + np.exp(-z[0]), odds)

    def cdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        return special.betainc(np.exp(-z[0]), y + 1, special.expit(-eta - np.log(size) - z[0]))

    def variance(self, eta: Array, size: Array, z: Array) -> Array:
        mean = size * self.rate(eta)
        return mean * (1 + np.exp(z[0]) * mean)


class Binomial(Family):
    """Successes in `size` trials, with log odds `eta`."""

    name, size_name = "binomial", "trials"

    def _faults(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        return [*super()._faults(y, size), ((y > size) | (size % 1 > 0), "must not exceed its whole number of trials")]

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


def _logistic(y: Array, trials: Array, odds: Array) -> Slopes:
    chance, against = special.expit(odds), special.expit(-odds)
    weight = trials * chance * against
    return Slopes(y * against - (trials - y) * chance, weight, weight * (against - chance))


COUNTS: dict[str, Family] = {family.name: family for family in (Poisson(), Binomial(), NegativeBinomial())}
