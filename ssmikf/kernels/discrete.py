"""Kernels that no SDE has, and so are given as chains: white or alternating taps, and a known shape."""

from typing import Any

import numpy as np

from ..kalman import covariance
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


class RankOne(Kernel):
    """A response of known shape and unknown size and sign: ``K(t, s) = g(t) g(s)`` (Remark 2.1).

    Add several to weigh candidate models against each other, and a broad kernel for what they all miss.

    Parameters
    ----------
    response : array_like
        g, from the first lag of the window on. It is zero after its end.

    Examples
    --------
    >>> RankOne([1, 2]).matrix(3).tolist()
    [[1.0, 2.0, 0.0], [2.0, 4.0, 0.0], [0.0, 0.0, 0.0]]
    """

    name = "rank-one"

    def __init__(self, response: Any) -> None:
        self.response = np.array(response, float)
        if self.response.ndim != 1:
            raise ValueError(f"the response must be one series of taps, but has shape {self.response.shape}")
        if not np.isfinite(self.response).all() or not self.response.any():
            raise ValueError("the response must be finite, and not all zero")
        super().__init__()

    def hypers(self, length: int) -> list[Hyper]:
        return []

    def build(self, length: int, stepped: bool, **values: complex) -> Chain:
        one = np.ones((1, 1, 1), complex if stepped else float)
        taps = np.append(self.response, 0.0)[:length]
        if not taps.any():
            raise ValueError(f"the response of a rank-one kernel is zero over the window's {length} lags")
        return Chain(one, 0 * one, one[0], taps[:, None] * one[0], length)

    def transient(self, chain: Chain, mean_lag: complex) -> Chain:
        # A transient adds up shifts of g, so it has the energy of the taps that are left, but not their shape.
        left = np.cumsum(covariance.variances(chain)[::-1])[::-1, None, None].copy()
        one = np.ones((1, 1, 1), left.dtype)
        return Chain(0 * one, np.roll(left, -1), left[0], one[0], chain.length)

    def _verdict(self, **values: float) -> Verdict:
        return Verdict("stable", "its response ends")
