"""The disturbance: ARIMA noise, plus any stochastic trend and seasonals, as one chain.

Variances are relative to that of the ARIMA innovations. States that wander start at zero, since
flat effects (a constant, a line, sines and cosines) stand for where they start.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..kalman.chain import Chain, add, thin
from ..kalman.compiled import Array
from ..kalman.filter import whiten
from ..kernels.processes import Cycle, Walk
from .parameters import Parameter, levinson

MAX_ORDER = 100
_EDGE = 6.0  # partial autocorrelations stop at tanh of this
_HARMONICS = 12
_WIDE = 1e7  # the variance of a wandering state at the start of a further record


def harmonics(period: float) -> list[float]:
    """Return a seasonal's frequencies, in radians per step."""
    return [2 * math.pi * k / period for k in range(1, min(int(period / 2), _HARMONICS) + 1)]


@dataclass(frozen=True)
class Noise:
    """ARIMA(`order`, `differences`, `ma`) noise, a random walk of order `walk`, and `seasons`."""

    order: int = 0
    differences: int = 0
    ma: int = 0
    walk: int = 0
    seasons: tuple[float, ...] = ()

    @classmethod
    def parse(cls, noise: Any) -> "Noise":
        """Read the `noise` argument of a model."""
        orders = (0, 0, 0) if isinstance(noise, str) and noise == "white" else noise
        orders = tuple(orders) if isinstance(orders, tuple | list) else (orders, 0, 0)
        if len(orders) == 3 and all(isinstance(k, int | np.integer) and 0 <= k <= MAX_ORDER for k in orders):  # noqa: SIM102
            if orders[1] <= 2:
                return cls(int(orders[0]), int(orders[1]), int(orders[2]))
        raise ValueError(
            f"noise must be 'auto', 'white', an AR order, or (p, d, q) with orders up to {MAX_ORDER} "
            f"and d up to 2, not {noise!r}"
        )

    def __str__(self) -> str:
        if self.differences or self.ma:
            return f"ARIMA({self.order},{self.differences},{self.ma})"
        return f"AR({self.order})" if self.order else "white"

    @property
    def nonstationary(self) -> bool:
        """Whether it is not stationary."""
        return bool(self.differences or self.walk or self.seasons)

    @property
    def autoregressive(self) -> bool:
        """Whether `polynomial` whitens it exactly, after `order` rows."""
        return not (self.nonstationary or self.ma)

    @property
    def white(self) -> bool:
        """Whether it needs no filter at all."""
        return self.autoregressive and not self.order

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The AR and MA coefficients, then the variance ratios."""
        lags = [f"ar.L{k + 1}" for k in range(self.order)] + [f"ma.L{k + 1}" for k in range(self.ma)]
        ratios = [Parameter.between(f"{name}.ratio", 1e-20, 1e6) for name in self.part_names[1:]]
        return [Parameter(name, -_EDGE, _EDGE) for name in lags] + ratios

    @property
    def part_names(self) -> list[str]:
        """The names of what `parts` returns."""
        return ["noise", *["trend"] * (self.walk > 0), *(f"seasonal{period:g}" for period in self.seasons)]

    @cached_property
    def states(self) -> int:
        """The number of states."""
        return self.chain(np.zeros(len(self.parameters))).states

    @property
    def poles(self) -> list[float]:
        """The frequencies at which its spectral density is infinite, in radians per step."""
        level = [0.0] * bool(self.walk or self.differences)
        return level + [pole for period in self.seasons for pole in harmonics(period)]

    def walk_densities(self, frequencies: Array) -> Array:
        """Return the spectral density of the trend and of each seasonal, at a variance ratio of one."""
        cos = np.cos(frequencies / 2)
        sin = np.sin(frequencies / 2)

        def walk(pole: float) -> Array:
            return 0.25 / (sin * math.cos(pole / 2) - cos * math.sin(pole / 2)) ** 2

        trend = [walk(0.0) ** self.walk] if self.walk else []
        seasonals = [sum(walk(pole) + walk(-pole) for pole in harmonics(period)) / 2 for period in self.seasons]
        return np.reshape([*trend, *seasonals], (-1, len(frequencies)))

    def polynomial(self, z: Array) -> Array:
        """Return the whitening filter 1, -a1, ..., -ap; unless the noise is AR, a close one."""
        if self.autoregressive:
            return np.concatenate([[1], -levinson(np.tanh(z))[0]])
        size = int(min(16 + 2 * max(self.seasons, default=0), 64))
        return whiten(self.chain(z, size), np.eye(size))[0][-1, ::-1].copy()

    def parts(self, z: Array, length: int = 1) -> list[Chain]:
        """Return the chains of the noise proper, the trend and each seasonal."""
        chains = [self._arima(z, length)]
        for step, ratio in zip(self._steps, np.exp(z[self.order + self.ma :])):
            transition, noise, initial, output = (part.astype(z.dtype) for part in step[:4])
            chains.append(Chain(transition, ratio * noise, initial, output, length))
        return chains

    @cached_property
    def _steps(self) -> list[Chain]:
        """One step of the trend and of each seasonal, which are the processes of an additive model's terms."""
        trend = [Walk(self.walk, lattice=True)] * (self.walk > 0)
        seasonals = [Cycle(tuple(harmonics(period))) for period in self.seasons]
        return [process.at(np.arange(2.0)) for process in (*trend, *seasonals)]

    def chain(self, z: Array, length: int = 1, diffuse: bool = False) -> Chain:
        """Return the chain of the whole. If `diffuse`, nothing is known of where it has wandered to."""
        chain = add(self.parts(z, length))
        return (
            chain._replace(initial=chain.initial + _WIDE * np.diag(chain.initial.diagonal() == 0)) if diffuse else chain
        )

    def along(self, z: Array, gaps: Array) -> Chain:
        """Return the chain at rows that are `gaps` apart."""
        chain = self.chain(z)
        return thin(chain, gaps, self.chain(z, diffuse=True).initial if self.nonstationary else chain.initial)

    def _arima(self, z: Array, length: int) -> Chain:
        """The state is the last values of an AR process, which the MA polynomial combines, and then its sums."""
        lags = max(self.order, self.ma + 1)
        partial = np.zeros(lags, z.dtype)
        size = lags + self.differences
        partial[: self.order] = np.tanh(z[: self.order])
        coefficients, autocovariances = levinson(partial)
        transition, shock, initial = np.zeros((3, size, size), z.dtype)
        transition[0, :lags] = coefficients
        shock[0, 0] = 1.0
        steps = np.arange(lags)
        transition[steps[1:], steps[:-1]] = 1.0
        initial[:lags, :lags] = autocovariances[np.abs(steps[:, None] - steps)]
        output = np.zeros((1, size), z.dtype)
        output[0, 0] = output[0, lags:] = 1.0
        if self.ma:
            output[0, 1 : self.ma + 1] = -levinson(np.tanh(z[self.order : self.order + self.ma]))[0]
        for k in range(lags, size):
            transition[k, :lags] = output[0, :lags]
            transition[k, k:] = 1.0
        return Chain(transition[None], shock[None], initial, output, length)
