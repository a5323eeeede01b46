"""Kernels for responses that ring. Frequencies are in radians per step."""

import math

from .base import Hyper, SDEKernel, decay_rate
from .decaying import decorrelation
from .sde import SDE


def frequency(length: int) -> Hyper:
    """Return a frequency. Its grid is empty, so the scan takes candidates from the data."""
    return Hyper("omega", 0.1 / length, math.pi, ())


class Osc(SDEKernel):
    """The DC kernel, with its ``alpha`` and ``delta``, times ``cos(omega (t-s))``."""

    name = "osc"

    def hypers(self, length: int) -> list[Hyper]:
        delta = decorrelation(length)
        return [decay_rate("alpha", length, 2), delta._replace(grid=delta.grid[:2]), frequency(length)]

    def sde(self, alpha: complex, delta: complex, omega: complex) -> SDE:
        drift = [[-alpha - delta, omega], [-omega, -alpha - delta]]
        start = 1 / (2 * delta)
        return SDE(drift, [[1, 0], [0, 1]], [(2 * delta) ** 0.5, 0], [[start, 0], [0, start]], alpha)


class Mode(SDEKernel):
    """One damped sinusoid, with poles ``-alpha ± i omega`` and any phase: `Osc` with no ``delta``."""

    name = "mode"

    def hypers(self, length: int) -> list[Hyper]:
        return [decay_rate("alpha", length, 2), frequency(length)]

    def sde(self, alpha: complex, omega: complex) -> SDE:
        return SDE([[-alpha, omega], [-omega, -alpha]], [[0], [0]], [1, 0], [[1, 0], [0, 1]], alpha)


class OscRest(SDEKernel):
    """The paper's (20): an oscillator with poles ``-alpha ± i omega``, driven from rest by ``exp(-gamma t)``."""

    name = "osc-rest"

    def hypers(self, length: int) -> list[Hyper]:
        alpha = decay_rate("alpha", length, 2)
        gamma = decay_rate("gamma", length, 2)
        return [alpha, gamma._replace(grid=[gamma.grid[1], 1.0]), frequency(length)]

    def sde(self, alpha: complex, gamma: complex, omega: complex) -> SDE:
        drift = [[0, 1], [-(alpha**2) - omega**2, -2 * alpha]]
        return SDE(drift, [[0], [1]], [1, 0], [[0, 0], [0, 0]], gamma, slowest=alpha)
