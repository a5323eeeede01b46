"""What every kernel offers, and sums of kernels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kalman import covariance
from ..kalman.chain import Chain, add
from ..kalman.compiled import Array
from ..kalman.factor import Factor
from .sde import SDE, discretize


class Hyper(NamedTuple):
    """A hyperparameter: its bounds, and the values that the opening scan tries.

    One with a positive lower bound is searched on a log scale.
    """

    name: str
    lower: float
    upper: float
    grid: Sequence[float]


def decay_rate(name: str, length: int, power: float = 1.0) -> Hyper:
    """Return a rate under which the prior variance falls like exp(-power rate t)."""
    fastest, slowest = 2.0 / power, min(2.0 / length, 0.5) / power
    count = min(max(round(np.log(fastest / slowest) / 1.1), 1), 9)
    grid = [slowest * (fastest / slowest) ** (k / count) for k in range(count + 1)]
    return Hyper(name, 0.01 / (length * power), 12.0 / power, grid)


class Kernel(ABC):
    """A prior covariance over lags t = 1, 2, ...

    Parameters
    ----------
    **values : float
        Hyperparameters to hold fixed. The rest are estimated.
    """

    name: str

    def __init__(self, **values: float) -> None:
        self.values = {name: float(value) for name, value in values.items()}
        known = {hyper.name: hyper for hyper in self.hypers(1)} if values else {}
        for name, value in self.values.items():
            if name not in known:
                raise TypeError(f"kernel {self.name!r} has no hyperparameter {name!r}; it has {list(known)}")
            if not np.isfinite(value) or (known[name].lower > 0 and value <= 0):
                raise ValueError(f"{name} of kernel {self.name!r} must be positive and finite, not {value}")

    @abstractmethod
    def hypers(self, length: int) -> list[Hyper]:
        """Return the hyperparameters, with bounds that suit a window of `length` lags."""

    @abstractmethod
    def build(self, length: int, **values: Any) -> Chain:
        """Return the chain, in complex arrays, given every hyperparameter."""

    @property
    def parts(self) -> tuple["Kernel", ...]:
        """The terms of a sum; for any other kernel, itself."""
        return (self,)

    def chain(self, length: int, **values: float) -> Chain:
        """Return the Markov chain of lags 1 to `length`.

        Parameters
        ----------
        length : int
        **values : float
            Hyperparameters that the kernel was not made with.

        Returns
        -------
        Chain
        """
        return self.build(length, **self._complete(values)).real

    def matrix(self, length: int, **values: float) -> Array:
        """Return the `length` by `length` kernel matrix. Arguments are those of `chain`."""
        return covariance.matrix(self.chain(length, **values))

    def draw(self, length: int, size: int = 1, *, rng: Any = 0, **values: float) -> Array:
        """Draw responses from the prior.

        Parameters
        ----------
        length : int
        size : int
            The number of draws.
        rng : int or numpy.random.Generator
        **values : float
            Hyperparameters that the kernel was not made with.

        Returns
        -------
        ndarray, shape (size, length)
        """
        white = np.random.default_rng(rng).standard_normal((length, size))
        return Factor.of(self.chain(length, **values)).color(white).T

    def _complete(self, values: dict[str, float]) -> dict[str, float]:
        names = [hyper.name for hyper in self.hypers(1)]
        merged = self.values | values
        if set(merged) != set(names):
            raise TypeError(f"kernel {self.name!r} needs values for {names}, and got {list(merged)}")
        return merged

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(*self.parts, *other.parts) if isinstance(other, Kernel) else NotImplemented

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:g}" for name, value in self.values.items())
        return f"{self.name}({values})" if values else self.name


class SDEKernel(Kernel):
    """A kernel that says what its SDE is and leaves the rest to the discretizer."""

    @abstractmethod
    def sde(self, *args: Any, **values: Any) -> SDE:
        """Return the SDE. It must be analytic in the hyperparameters, which may be complex."""

    def build(self, length: int, **values: Any) -> Chain:
        return discretize(self.sde(**values), length)


class Sum(Kernel):
    """A sum of independent kernels, written ``a + b``. A fit gives each term its own size."""

    def __init__(self, *parts: Kernel) -> None:
        self._parts = parts
        self.name = "+".join(map(repr, parts))
        super().__init__()

    @property
    def parts(self) -> tuple[Kernel, ...]:
        return self._parts

    def hypers(self, length: int) -> list[Hyper]:
        return []

    def build(self, length: int, **values: Any) -> Chain:
        return add([part.build(length, **part._complete({})) for part in self._parts])
