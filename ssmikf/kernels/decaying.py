"""Kernels for responses that decay without ringing. Equation numbers are Chen and Ljung's."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg

from ..kalman.chain import Chain
from ..kalman.compiled import Array
from .base import Hyper, SDEKernel, decay_rate
from .sde import NEGLIGIBLE, SDE


@lru_cache(maxsize=256)
def decorrelation(length: int) -> Hyper:
    """Return the rate at which the correlation between two lags falls with their distance."""
    return Hyper("delta", 1e-3 / length, 10.0, np.geomspace(min(0.5 / length, 0.05), 1.0, 3).tolist())


class TC(SDEKernel):
    """Tuned/correlated (8b): ``min(λ^t, λ^s)`` with ``λ = exp(-beta)``."""

    name = "tc"

    def hypers(self, length: int) -> list[Hyper]:
        return [decay_rate("beta", length)]

    def sde(self, beta: complex) -> SDE:
        return SDE([[-beta]], [[1]], [beta**0.5], [[1 / beta]], beta / 2)


class DC(SDEKernel):
    """Diagonal/correlated (8c): ``ρ^|t-s| λ^((t+s)/2)``, ``λ = exp(-2 alpha)``, ``ρ = exp(-delta)``."""

    name = "dc"

    def hypers(self, length: int) -> list[Hyper]:
        return [decay_rate("alpha", length, 2), decorrelation(length)]

    def sde(self, alpha: complex, delta: complex) -> SDE:
        return SDE([[-alpha - delta]], [[1]], [(2 * delta) ** 0.5], [[1 / (2 * delta)]], alpha)


class SS(SDEKernel):
    """The stable spline of any `order`, with decay rate ``beta``. Order 1 is TC and order 2 is (7b)."""

    name = "ss"

    def __init__(self, order: int = 2, **values: float) -> None:
        if order not in range(1, 9):
            raise ValueError(f"the order of a stable spline must be a whole number from 1 to 8, not {order!r}")
        self.order = int(order)
        self.name = "ss" if order == 2 else f"ss{order}"
        # In units of beta, a cascade of first-order lags with rates order .. 2 order - 1.
        self._drift = np.eye(self.order, k=1) - np.diag(np.arange(self.order) + order)
        self._ends = np.eye(self.order)[[0, -1]]
        faded = self._drift + (order - 0.5) * np.eye(self.order)
        self._start = linalg.solve_continuous_lyapunov(faded, -np.diag(self._ends[1]))
        super().__init__(**values)

    def hypers(self, length: int) -> list[Hyper]:
        return [decay_rate("beta", length, 2 * self.order - 1)]

    def sde(self, beta: complex) -> SDE:
        diffusion = beta**0.5 * self._ends[1, :, None]
        return SDE(beta * self._drift, diffusion, self._ends[0], self._start, (self.order - 0.5) * beta)


class Exp(SDEKernel):
    """One exponential, ``exp(-beta (t+s))``: the response of a first-order system."""

    name = "exp"

    def hypers(self, length: int) -> list[Hyper]:
        return [decay_rate("beta", length, 2)]

    def sde(self, beta: complex) -> SDE:
        return SDE([[-beta]], [[0]], [1], [[1]], beta)


class SSMiS1(TC):
    """The paper's SSMiS1: TC plus ``exp(-beta (t+s))``."""

    name = "ssmis1"

    def sde(self, beta: complex) -> SDE:
        return super().sde(beta)._replace(O=[[2 / beta]])


class SSMiS2(SDEKernel):
    """The paper's SSMiS2, (19b) from rest: ``exp(-beta (t+s)) (1 - 1 / (min(t, s) + 1))``."""

    name = "ssmis2"

    def hypers(self, length: int) -> list[Hyper]:
        # The diffusion fades like 1 / t by itself, so far slower rates than the window's matter.
        beta = decay_rate("beta", length, 2)
        return [beta._replace(grid=[beta.grid[0] / 10, *beta.grid])]

    def sde(self, beta: complex, gamma: complex = 0.0) -> SDE:
        return SDE([[-beta]], lambda t: 1 / (t[:, None, None] + 1), [1], [[gamma]], beta)

    def build_at(self, lags: Array, stepped: bool, **values: Any) -> Chain:
        # The diffusion's integral is known, which spares a quadrature over every gap.
        times = np.append(lags, lags[-1] + 1) + (1 + 0j if stepped else 1.0)
        noise = (1 / (times[:-1] + 1) - 1 / (times[1:] + 1))[:, None, None]
        exponents = values["beta"] * times[:-1, None]
        output = np.exp(-exponents) * (exponents.real < NEGLIGIBLE)
        one = np.ones((1, 1, 1), noise.dtype)
        return Chain(one, noise, one[0] * (values.get("gamma", 0.0) + 0.5), output, len(lags))


class SSMiS1General(SDEKernel):
    """(19a): a pole at ``-beta``, driven by ``exp(-alpha t)`` from a start of variance ``gamma``."""

    name = "ssmis1-general"

    def hypers(self, length: int) -> list[Hyper]:
        alpha = decay_rate("alpha", length, 2)
        beta = decay_rate("beta", length, 2)
        gamma = Hyper("gamma", 1e-3, 1e5 * length, [length**0.5])
        return [alpha, beta._replace(grid=beta.grid[::2]), gamma]

    def sde(self, alpha: complex, beta: complex, gamma: complex) -> SDE:
        return SDE([[-beta]], [[1]], [1], [[gamma]], alpha, slowest=beta)


class SSMiS2General(SSMiS2):
    """(19b): SSMiS2 plus ``gamma exp(-beta (t+s))``."""

    name = "ssmis2-general"

    def hypers(self, length: int) -> list[Hyper]:
        return [*super().hypers(length), Hyper("gamma", 1e-4, 1e6, [1.0])]
