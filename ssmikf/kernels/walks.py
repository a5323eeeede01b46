"""Kernels that do not decay, for integrating plants and for lags that are merely smooth."""

from .base import Hyper, SDEKernel
from .sde import SDE


class RW1(SDEKernel):
    """A random walk, as uncertain at lag zero as after ``gamma`` steps: ``gamma + min(t, s)``."""

    name = "rw1"

    def hypers(self, length: int) -> list[Hyper]:
        return [Hyper("gamma", 1e-2, 1e6 * length, [1.0, 10.0 * length])]

    def sde(self, gamma: complex) -> SDE:
        return SDE([[0]], [[1]], [1], [[gamma]])


class RW2(SDEKernel):
    """An integrated random walk, the cubic spline (6), whose level and slope start as after ``gamma`` steps."""

    name = "rw2"

    def hypers(self, length: int) -> list[Hyper]:
        return [Hyper("gamma", 1e-2, 1e3 * length, [1.0, length**0.5 + 1, 3.0 * length])]

    def sde(self, gamma: complex) -> SDE:
        return SDE([[0, 1], [0, 0]], [[0], [1]], [1, 0], [[gamma**3 / 3, 0], [0, gamma]])
