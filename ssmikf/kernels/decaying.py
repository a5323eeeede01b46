"""Kernels for responses that decay without ringing. Equation numbers are Chen and Ljung's."""

import numpy as np

from .base import Hyper, SDEKernel, decay_rate
from .sde import SDE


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
    """Second-order stable spline (7b), with decay rate ``beta``."""

    name = "ss"

    def hypers(self, length: int) -> list[Hyper]:
        return [decay_rate("beta", length, 3)]

    def sde(self, beta: complex) -> SDE:
        # The states are g and g' / beta, which stay alike in size however slow the decay.
        drift = [[0, beta], [-6 * beta, -5 * beta]]
        return SDE(drift, [[0], [beta**0.5]], [1, 0], [[1 / 3, -1 / 2], [-1 / 2, 1]], 1.5 * beta)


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

    def sde(self, beta: complex) -> SDE:
        return SDE([[-beta]], lambda t: 1 / (t[:, None, None] + 1), [1], [[0]], beta)
