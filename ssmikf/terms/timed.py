"""Terms that run along the model's time."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.frame import Axis, as_covariate
from ..kalman.chain import Chain
from ..kalman.compiled import Array
from ..kernels.base import Hyper
from ..kernels.processes import Cycle, Memory, Process
from .noise import Noise
from .specification import read_seasons, whole_number
from .term import Columns, Term, processes_along, read_order
from .units import Unit


def require_lattice(time: Axis, what: str) -> None:
    """Refuse times that lie on no grid, since `what` counts its steps."""
    if not time.lattice:
        raise ValueError(f"{what} steps, but {time.name!r} is not on a regular grid")


def whole_steps(positions: Array, name: str) -> Array:
    """Return positions as integers, and refuse those between steps."""
    if (between := positions % 1 != 0).any():
        raise ValueError(f"{name!r} is defined at whole steps, not {positions[between][0]:g} from the first")
    return positions.astype(np.int64)


def read_adaptive(adaptive: Any, kernel: Any = None) -> int:
    """Return the order of the walk of a log variance, or 0 if the variance is constant."""
    if adaptive not in (None, 0, 1, 2):
        raise ValueError(f"adaptive must be True, False, or an order of 1 or 2, not {adaptive!r}")
    if adaptive and kernel is not None:
        raise ValueError("adaptive=True estimates the smoothing of a random walk, so it takes no kernel or smoothing")
    return int(adaptive or 0)


class Timed(Term):
    """A term that is shown along the model's time."""

    timed = True
    time: Axis

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        labels = self.time.labels if at is None else as_covariate(np.atleast_1d(at), self.time.name)
        return labels.rename("time"), np.broadcast_to(1.0, len(labels))


class Trend(Timed):
    """A level that follows a random walk in time. It is shown with the other terms at their means.

    Parameters
    ----------
    order : {1, 2}
    kernel : str or Kernel, optional
        An SDE kernel to use instead of the random walk.
    adaptive : bool, 1 or 2
        Let the variance of the walk change in time, as in `Smoother`. No other term may then run along time.
    name : str

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = 0.1 * np.arange(101) + rng.normal(0, 0.1, 101)
    >>> round(Additive(y, [Trend()]).fit().get_term("trend").estimate[-1].item())
    10
    """

    def __init__(
        self, order: int = 2, *, kernel: Any = None, adaptive: bool | int = False, name: str = "trend"
    ) -> None:
        super().__init__(None, name, name, order=order, kernel=kernel, adaptive=adaptive)
        self.adaptive = read_adaptive(adaptive, kernel)
        self.order, self.kernel = read_order(order, kernel)
        self.effects = [f"{name}.slope"] * (self.order == 2)

    def settle(self, values: Array, time: Axis) -> None:
        self.time = time
        self.processes = processes_along(self.order, self.kernel, time)

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(positions[:, None][:, : len(self.effects)])


class Line(Trend):
    """A straight line in time."""

    def settle(self, values: Array, time: Axis) -> None:
        self.time = time


class Varying(Timed):
    """A covariate whose coefficient follows a random walk in time.

    Parameters
    ----------
    x : array_like or Series
    order : {1, 2}
    adaptive : bool, 1 or 2
        As for `Trend`.
    name : str, optional

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.standard_normal(300)
    >>> y = np.linspace(1, 3, 300) * x + rng.normal(0, 0.1, 300)
    >>> Additive(y, [Varying(x, name="x")]).fit().get_term("x").estimate.values[[0, -1]].round().tolist()
    [1.0, 3.0]
    """

    def __init__(self, x: Any, order: int = 1, *, adaptive: bool | int = False, name: str | None = None) -> None:
        super().__init__(x, name, "x", order=order, adaptive=adaptive)
        self.adaptive = read_adaptive(adaptive)
        self.order = read_order(order, None)[0]
        self.effects = [self.name, f"{self.name}.slope"][: self.order]

    def settle(self, values: Array, time: Axis) -> None:
        self.time = time
        self.processes = processes_along(self.order, None, time)
        self._scale = Unit.of(values, 0.0).scale

    def columns(self, values: Array, positions: Array) -> Columns:
        flat = np.column_stack([values, values * positions])[:, : self.order]
        return Columns(flat, loading=values / (self._scale or 1.0))


class Seasonal(Timed):
    """A periodic pattern that may change slowly.

    Parameters
    ----------
    period : float
        In steps of the model's time.
    harmonics : int
        How many sinusoids it has, at most.
    name : str, optional

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.cos(2 * np.pi * np.arange(120) / 12) + rng.normal(0, 0.05, 120)
    >>> res = Additive(y, [Seasonal(12, name="year")]).fit()
    >>> res.get_term("year").estimate.values[[0, 6]].round(1).tolist()
    [1.0, -1.0]
    """

    def __init__(self, period: float, harmonics: int = 6, *, name: str | None = None) -> None:
        (self.period,) = read_seasons([period])
        super().__init__(None, name, f"seasonal{self.period:g}", period=period, harmonics=harmonics)
        self.harmonics = min(whole_number(harmonics, "harmonics", 1, 100), int(self.period / 2))

    def settle(self, values: Array, time: Axis) -> None:
        require_lattice(time, "a period counts")
        turns = range(1, self.harmonics + 1)
        self.time = time
        self._frequencies = tuple(2 * math.pi * k / self.period for k in turns)
        self.processes = [Cycle(self._frequencies)]
        self.effects = [f"{self.name}.{wave}{k}" for k in turns for wave in ("cos", "sin")]
        if 2 * self.harmonics == self.period:  # that sine is zero at whole steps
            self.effects.pop()

    def columns(self, values: Array, positions: Array) -> Columns:
        waves = np.exp(1j * np.outer(positions, self._frequencies))
        return Columns(waves.view(float)[:, : len(self.effects)])


class AR(Timed):
    """A stationary disturbance in time, whose correlation over one step is ``exp(-delta)``.

    Parameters
    ----------
    name : str

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> slow = np.convolve(rng.standard_normal(2000), 0.8 ** np.arange(50))[:2000]
    >>> res = Additive(slow + rng.standard_normal(2000), [AR()]).fit()
    >>> round(float(np.exp(-res.params[-1])), 1)
    0.8
    """

    def __init__(self, *, name: str = "ar") -> None:
        super().__init__(None, name, name)

    def settle(self, values: Array, time: Axis) -> None:
        self.time = time
        self.processes = [Memory(time.read(time.labels[-1:]).item())]

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(np.empty((len(values), 0)))


@dataclass(frozen=True)
class Innovations(Process):
    """ARIMA noise with innovations of unit variance. Its shape parameters are the z of `noise`."""

    noise: Noise

    def hypers(self) -> list[Hyper]:
        return [Hyper(each.name, each.lower, each.upper, [-0.8, 0.0, 0.3, 0.8, 1.5]) for each in self.noise.parameters]

    def at(self, positions: Array, **values: Any) -> Chain:
        z = np.array([values[each.name] for each in self.noise.parameters], float)
        return self.noise.along(z, np.diff(np.rint(positions).astype(np.int64)))


class ARIMA(Timed):
    """An ARIMA disturbance in time. Gaussian rows keep their own white noise beside it.

    Parameters
    ----------
    order : (p, d, q) or int
        As the `noise` of a `FIR`.
    name : str

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> slow = np.convolve(rng.standard_normal(2000), 0.8 ** np.arange(50))[:2000]
    >>> res = Additive(slow + rng.standard_normal(2000), [ARIMA((1, 0, 0))]).fit()
    >>> bool(np.corrcoef(res.get_term("noise").estimate, slow)[0, 1] > 0.8)
    True
    """

    def __init__(self, order: Any, *, name: str = "noise") -> None:
        super().__init__(None, name, name, order=order)
        self.noise = Noise.parse(order)
        if self.noise.white:
            raise ValueError("ARIMA needs an order that is not all zeros; for white noise use Random, a group a row")
        self.effects = [f"{name}.slope"] * (self.noise.differences == 2)

    def __repr__(self) -> str:
        return f"{self.noise} {self.name}"

    def settle(self, values: Array, time: Axis) -> None:
        require_lattice(time, "ARIMA orders count")
        self.time = time
        self.processes = [Innovations(self.noise)]

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(1.0 * whole_steps(positions, self.name)[:, None][:, : len(self.effects)])
