"""Markov priors along time or a covariate, at sorted positions that may tie or be unequally spaced."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kalman.chain import Chain
from ..kalman.compiled import Array
from .base import Hyper, Kernel, SDEKernel
from .sde import discretize_at
from .stability import Verdict


class Process(ABC):
    """A prior of unit size. One that wanders starts at zero, since flat effects stand for where it starts."""

    @property
    def name(self) -> str:
        """What it is called among the terms of a sum."""
        return type(self).__name__.lower()

    def hypers(self) -> list[Hyper]:
        """Return the shape parameters that are estimated."""
        return []

    @abstractmethod
    def at(self, positions: Array, **values: Any) -> Chain:
        """Return the chain at two or more `positions`. It may be complex."""


class LogVariance(NamedTuple):
    """The log of a variance that changes from one knot to the next; `logs` has one entry for each interval."""

    knots: Array
    logs: Array

    def intervals(self, positions: Array) -> Array:
        """Return the interval that follows each position."""
        return np.clip(self.knots.searchsorted(positions, "right") - 1, 0, len(self.logs) - 1)


def _gaps(positions: Array) -> Array:
    """Return the steps between positions, or just one if they are all 1."""
    gaps = np.diff(positions)
    return gaps[:1] if positions[0] % 1 == 0 and (gaps == 1).all() else gaps


@dataclass(frozen=True)
class Walk(Process):
    """Fahrmeir's RW1 and RW2 (4).

    On a `lattice` the slope of RW2 gets a shock at every whole position, which is (4) exactly.
    Otherwise it gets them continuously, which gives the cubic spline.
    """

    order: int
    lattice: bool
    profile: LogVariance | None = None

    def at(self, positions: Array, **values: Any) -> Chain:
        h = _gaps(positions)
        order = self.order
        transition = np.tile(np.eye(order), (len(h) if order == 2 else 1, 1, 1))
        noise = np.empty((len(h), order, order))
        if order == 1:
            noise[:, 0, 0] = h
        elif self.lattice:
            whole = np.floor(positions[: len(h) + 1])
            n = np.diff(whole)  # shocks
            d = positions[1 : len(h) + 1] - whole[1:]  # the time since the last
            noise[:, 0, 0] = n * (d * (d + n - 1) + (n - 1) * (2 * n - 1) / 6)
            noise[:, 0, 1] = n * (d + (n - 1) / 2)
            noise[:, 1, 1] = n
        else:
            noise[:, 0, 0] = h * h * h / 3
            noise[:, 0, 1] = h * h / 2
            noise[:, 1, 1] = h
        if order == 2:
            transition[:, 0, 1] = h
            noise[:, 1, 0] = noise[:, 0, 1]
        if self.profile:
            noise = noise * np.exp(self.profile.logs)[self.profile.intervals(positions[:-1]), None, None]
        return Chain(transition, noise, np.zeros((order, order)), np.eye(1, order), len(positions))


@dataclass(frozen=True)
class Cycle(Process):
    """Sinusoids whose amplitudes and phases follow random walks."""

    frequencies: tuple[float, ...]

    def at(self, positions: Array, **values: Any) -> Chain:
        h = _gaps(positions)
        size = 2 * len(self.frequencies)
        angles = np.outer(h, self.frequencies)
        even = np.arange(0, size, 2)
        transition = np.zeros((len(h), size, size))
        transition[:, even, even] = transition[:, even + 1, even + 1] = np.cos(angles)
        transition[:, even, even + 1] = np.sin(angles)
        transition[:, even + 1, even] = -np.sin(angles)
        output = np.tile([[1.0, 0.0]], len(even))
        return Chain(transition, h[:, None, None] * np.eye(size), np.zeros((size, size)), output, len(positions))


@dataclass(frozen=True)
class Memory(Process):
    """A stationary AR(1) process, whose correlation over one step is exp(-delta)."""

    span: float

    def hypers(self) -> list[Hyper]:
        return [Hyper("delta", 1 / self.span, 8.0, [0.03, 0.3, 3.0])]

    def at(self, positions: Array, **values: Any) -> Chain:
        decay = -values["delta"] * _gaps(positions)[:, None, None]
        return Chain(np.exp(decay), -np.expm1(2 * decay), np.ones((1, 1)), np.ones((1, 1)), len(positions))


class Independent(Process):
    """Exchangeable effects."""

    def at(self, positions: Array, **values: Any) -> Chain:
        return Chain(np.zeros((1, 1, 1)), np.ones((1, 1, 1)), np.ones((1, 1)), np.ones((1, 1)), len(positions))


@dataclass(frozen=True)
class FromKernel(Process):
    """An SDE kernel, with position 0 as its t = 1."""

    kernel: Kernel
    span: float

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, SDEKernel):
            raise ValueError(f"kernel {self.kernel.name!r} is not an SDE, so it is defined at whole lags only")

    @property
    def name(self) -> str:
        return self.kernel.name

    def hypers(self) -> list[Hyper]:
        return [hyper for hyper in self.kernel.hypers(int(self.span) + 1) if hyper.name not in self.kernel.values]

    def at(self, positions: Array, **values: Any) -> Chain:
        if positions[0] < -1:
            raise ValueError(f"kernel {self.kernel.name!r} starts one step before the data, and says nothing earlier")
        return discretize_at(self.kernel.sde(**self.kernel.values | values), positions + 1)  # type: ignore[attr-defined]


class AtKnots(Kernel):
    """A process at fixed knots, posing as a kernel so that its values can be ordinary coefficients."""

    def __init__(self, process: Process, knots: Array) -> None:
        self.process = process
        self.knots = knots
        self.name = process.name
        self._fixed = None if process.hypers() else process.at(knots)
        super().__init__()

    def hypers(self, length: int) -> list[Hyper]:
        return self.process.hypers()

    def build(self, length: int, stepped: bool, **values: Any) -> Chain:
        chain = self._fixed or self.process.at(self.knots, **values)
        return Chain(*(part.astype(complex) for part in chain[:4]), length) if stepped else chain.real  # type: ignore[call-arg, arg-type]

    def _verdict(self, **values: float) -> Verdict:
        return Verdict("undecided", "it is not a prior along lags")
