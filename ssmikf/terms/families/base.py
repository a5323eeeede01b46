"""What a family offers. `eta` is the linear predictor, and `size` is the exposure or the trials.

`z` holds the log of the dispersion, and is empty for a family that has none.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ...kalman.compiled import Array
from ..parameters import Parameter

_FAR = 200.0  # keeps the square of a rate finite


class Slopes(NamedTuple):
    """The log density's derivative in `eta`, minus its second derivative, and the derivative of that."""

    score: Array
    weight: Array
    skew: Array


class Family(ABC):
    """A distribution whose log density is concave in `eta`, with its link. The default link is the logarithm.

    Attributes
    ----------
    discrete : bool
        Whether outcomes are whole numbers.
    typical : ndarray
        The z at which the information in the data is judged, before the dispersion is estimated.
    """

    name: str
    link = "log"
    size_name = "exposure"
    discrete = False
    parameters: tuple[Parameter, ...] = ()
    typical = np.zeros(1)

    def check(self, y: Array, size: Array, name: str, labels: Array) -> None:
        """Refuse outcomes that the family cannot have produced."""
        unsized = (size < 0) | ((size == 0) & (y > 0))
        for bad, why in (*self.faults(y), (unsized, f"needs positive {self.size_name}"), *self.misfits(y, size)):
            if bad.any():
                row = int(bad.argmax())
                raise ValueError(
                    f"{name!r} {why}, but row {labels[row]} has {y[row]:g} with {self.size_name} {size[row]:g}"
                )

    @abstractmethod
    def faults(self, y: Array) -> list[tuple[Array, str]]:
        """Return masks of the outcomes that are impossible, each with the rule that they break."""

    def misfits(self, y: Array, size: Array) -> list[tuple[Array, str]]:
        """Return the same for outcomes that their size rules out."""
        return []

    def rate(self, eta: Array) -> Array:
        """Return the mean for one unit of `size`."""
        return np.exp(np.minimum(eta, _FAR))

    def rate_slope(self, eta: Array) -> Array:
        """Return the derivative of `rate`."""
        return self.rate(eta)

    def guess(self, y: Array, size: Array) -> Array:
        """Return the `eta` that each outcome suggests alone."""
        return np.log(y / size)

    def trust(self, y: Array) -> Array:
        """Return how far, from 0 to 1, the search for the mode starts towards each `guess`."""
        return np.ones(len(y))

    def as_gaussian(self, y: Array, size: Array) -> Array:
        """Return the series that stands for the outcome where a Gaussian model chooses windows and kernels."""
        return self.guess(y, size)

    def events(self, y: Array, size: Array) -> int:
        """Return how many rows keep `eta` away from infinity."""
        return int(np.count_nonzero(y))

    @abstractmethod
    def logpdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        """Return the log densities or probabilities."""

    @abstractmethod
    def slopes(self, y: Array, eta: Array, size: Array, z: Array) -> Slopes:
        """Return the derivatives of `logpdf`."""

    @abstractmethod
    def cdf(self, y: Array, eta: Array, size: Array, z: Array) -> Array:
        """Return the probability of at most `y`, which must not be negative."""

    @abstractmethod
    def variance(self, eta: Array, size: Array, z: Array) -> Array:
        """Return the variance of the outcomes."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, eta: Array, size: Array, z: Array) -> Array:
        """Return an outcome for each `eta`."""
