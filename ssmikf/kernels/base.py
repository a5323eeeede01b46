"""What every kernel offers, and sums of kernels."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..kalman import covariance
from ..kalman.chain import Chain, add
from ..kalman.compiled import Array
from ..kalman.factor import Factor
from .sde import SDE, discretize, discretize_lags
from .stability import Verdict, judge, worst


class Hyper(NamedTuple):
    """A hyperparameter: its bounds, and the values that the opening scan tries.

    One with a positive lower bound is searched on a log scale. An empty grid marks a frequency,
    whose candidates come from the data.
    """

    name: str
    lower: float
    upper: float
    grid: Sequence[float]


@lru_cache(maxsize=256)
def decay_rate(name: str, length: int, power: float = 1.0) -> Hyper:
    """Return a rate under which the prior variance falls like exp(-power rate t)."""
    fastest = 2.0 / power
    slowest = min(2.0 / length, 0.5) / power
    count = min(max(round(np.log(fastest / slowest) / 1.1), 1), 9)
    grid = [slowest * (fastest / slowest) ** (k / count) for k in range(count + 1)]
    return Hyper(name, 0.01 / (length * power), 12.0 / power, grid)


class Kernel(ABC):
    """A prior covariance over lags t = 1, 2, ...

    Parameters
    ----------
    **values : float
        Hyperparameters to hold fixed. The rest are estimated.

    Examples
    --------
    A kernel estimates the hyperparameters that it is not given, and ``+`` adds kernels.

    >>> TC(beta=np.log(2)).matrix(2).round(2).tolist()
    [[0.5, 0.25], [0.25, 0.25]]
    >>> len((TC() + Osc(omega=0.5)).parts)
    2
    """

    name: str
    outputs = 1  # how many responses it is the joint prior of

    def __init__(self, **values: float) -> None:
        self.values = {name: float(value) for name, value in values.items()}
        known = {hyper.name: hyper for hyper in self.hypers(1)} if values else {}
        for name, value in self.values.items():
            if name not in known:
                raise TypeError(f"kernel {self.name!r} has no hyperparameter {name!r}; it has {list(known)}")
            _, lower, upper, _ = known[name]
            # Positive bounds only limit the search, but others are the edges of what makes sense.
            if not (0 < value < np.inf if lower > 0 else lower <= value <= upper):
                allowed = "positive and finite" if lower > 0 else f"between {lower:g} and {upper:g}"
                raise ValueError(f"{name} of kernel {self.name!r} must be {allowed}, not {value}")

    @abstractmethod
    def hypers(self, length: int) -> list[Hyper]:
        """Return the hyperparameters, with bounds that suit a window of `length` lags."""

    @abstractmethod
    def build(self, length: int, stepped: bool, **values: Any) -> Chain:
        """Return the chain, given every hyperparameter. It is complex if they are `stepped`."""

    @property
    def parts(self) -> tuple["Kernel", ...]:
        """The terms of a sum; for any other kernel, itself."""
        return (self,)

    def row(self, output: int) -> "Kernel":
        """Return the prior of one of several outputs. That is the kernel itself, unless its C has several rows."""
        return self

    def transient(self, chain: Chain, mean_lag: complex) -> Chain:
        """Return the prior of the response to unknown past input of unit variance, given the response's own."""
        return chain.scaled(mean_lag)

    def fixed(self, **values: float) -> "Kernel":
        """Return a copy that holds these hyperparameters fixed as well."""
        kernel = copy.copy(self)
        Kernel.__init__(kernel, **self.values | values)
        return kernel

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
        return self.build(length, False, **self._complete(values))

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
        ndarray, shape (size, length * outputs)
        """
        white = np.random.default_rng(rng).standard_normal((length * self.outputs, size))
        return Factor.of(self.chain(length, **values)).color(white).T

    def stability(self, **values: float) -> Verdict:
        """Say whether the kernel holds only absolutely integrable responses (Proposition 3.1).

        Parameters
        ----------
        **values : float
            Hyperparameters. Any that are left open are tried at the ends and middle of their bounds.

        Returns
        -------
        Verdict
            ``status`` is "stable", "not stable" or "undecided", and ``reason`` says why.
        """
        known = self.values | values
        trials = {h.name: (h.lower, (h.lower + h.upper) / 2, h.upper) for h in self.hypers(100) if h.name not in known}
        points = [self._complete(known | dict(zip(trials, point))) for point in itertools.product(*trials.values())]
        verdicts = [self._verdict(**point) for point in points]
        if len({verdict.status for verdict in verdicts}) > 1:
            return Verdict("undecided", f"it depends on {', '.join(trials)}; give values for them")
        return verdicts[0]

    @abstractmethod
    def _verdict(self, **values: float) -> Verdict: ...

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

    def build(self, length: int, stepped: bool, **values: Any) -> Chain:
        return discretize(self.sde(**values), length, stepped)

    def build_at(self, lags: Array, stepped: bool, **values: Any) -> Chain:
        """Return the chain of `build` at these of its positions alone, which rise from 0."""
        return discretize_lags(self.sde(**values), lags, stepped)

    def _verdict(self, **values: float) -> Verdict:
        return judge(self.sde(**values))


class Sum(Kernel):
    """A sum of independent kernels, written ``a + b``. A fit gives each term its own size."""

    def __init__(self, *parts: Kernel) -> None:
        self._parts = parts
        self.name = "+".join(map(repr, parts))
        self.outputs = max((part.outputs for part in parts), default=1)
        super().__init__()

    @property
    def parts(self) -> tuple[Kernel, ...]:
        return self._parts

    def hypers(self, length: int) -> list[Hyper]:
        return []

    def row(self, output: int) -> Kernel:
        return Sum(*(part.row(output) for part in self._parts))

    def build(self, length: int, stepped: bool, **values: Any) -> Chain:
        if self.outputs > 1:
            raise ValueError(f"a term of {self.name!r} has several outputs; take one with row()")
        return add([part.build(length, stepped, **part._complete({})) for part in self._parts])

    def _verdict(self, **values: float) -> Verdict:
        # A sum's space holds each term's, so it is as stable as its worst term.
        verdicts = [part.stability() for part in self._parts]
        status, reason = least = worst(verdicts)
        part = self._parts[verdicts.index(least)]
        return Verdict(status, "every term is stable" if status == "stable" else f"in {part}, {reason}")
