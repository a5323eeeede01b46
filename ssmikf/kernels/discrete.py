"""Kernels with white or alternating taps. No SDE has them, so they are given as chains."""

import numpy as np

from ..kalman.chain import Chain
from .base import Hyper, Kernel, decay_rate
from .sde import envelope
from .stability import Verdict


class _Autoregressive(Kernel):
    """A stationary AR(1) sequence under an exponential envelope."""

    @staticmethod
    def _chain(length: int, stepped: bool, rate: complex, rho: complex) -> Chain:
        one = np.ones((1, 1, 1), complex if stepped else float)
        return Chain(rho * one, (1 - rho**2) * one, one[0], envelope(one[0, 0], rate * one.item(), length), length)

    def _verdict(self, **values: float) -> Verdict:
        return Verdict("stable", "its prior standard deviation decays exponentially")


class DCSigned(_Autoregressive):
    """Diagonal/correlated (8a): ``rho^|t-s| exp(-alpha (t+s))``, with ``rho`` of either sign."""

    name = "dc-signed"

    def hypers(self, length: int) -> list[Hyper]:
        return [decay_rate("alpha", length, 2), Hyper("rho", -1.0, 1.0, [-0.9, -0.3, 0.3, 0.9])]

    def build(self, length: int, stepped: bool, **values: complex) -> Chain:
        return self._chain(length, stepped, values["alpha"], values["rho"])


class DI(_Autoregressive):
    """Independent taps with variance ``exp(-beta t)``."""

    name = "di"

    def hypers(self, length: int) -> list[Hyper]:
        return [decay_rate("beta", length)]

    def build(self, length: int, stepped: bool, **values: complex) -> Chain:
        return self._chain(length, stepped, values["beta"] / 2, 0.0)


class HF(DI):
    """High-frequency: TC times ``(-1)^(t+s)``."""

    name = "hf"

    def build(self, length: int, stepped: bool, **values: complex) -> Chain:
        return self._chain(length, stepped, values["beta"] / 2, -np.exp(-values["beta"] / 2))
