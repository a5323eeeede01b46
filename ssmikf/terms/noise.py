"""The noise model: e(t) = a1 e(t-1) + ... + ap e(t-p) + innovation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kalman.chain import Chain
from ..kalman.compiled import Array
from .parameters import Parameter, levinson

MAX_ORDER = 100
_EDGE = 6.0  # partial autocorrelations stop at tanh of this


@dataclass(frozen=True)
class Noise:
    """Stationary AR noise with unit innovations; order 0 is white."""

    order: int = 0

    @classmethod
    def parse(cls, noise: Any) -> "Noise":
        """Read the `noise` argument of a model."""
        if isinstance(noise, str) and noise == "white":
            return cls()
        if isinstance(noise, int | np.integer) and 0 <= noise <= MAX_ORDER:
            return cls(int(noise))
        raise ValueError(f"noise must be 'auto', 'white' or an AR order up to {MAX_ORDER}, not {noise!r}")

    def __str__(self) -> str:
        return f"AR({self.order})" if self.order else "white"

    @property
    def parameters(self) -> list[Parameter]:
        """One for each coefficient."""
        return [Parameter(f"ar.L{lag}", -_EDGE, _EDGE) for lag in range(1, self.order + 1)]

    def polynomial(self, z: Array) -> Array:
        """Return the whitening filter 1, -a1, ..., -ap."""
        return np.concatenate([[1], -levinson(np.tanh(z))[0]])

    def chain(self, z: Array, length: int = 1) -> Chain:
        """Return the chain whose state is the last p values."""
        coefficients, autocovariances = levinson(np.tanh(z))
        states = max(self.order, 1)
        transition = np.eye(states, k=-1, dtype=z.dtype)
        transition[0, : self.order] = coefficients
        first, lags = np.eye(1, states, dtype=z.dtype), np.arange(states)
        initial = autocovariances[np.abs(lags[:, None] - lags)]
        return Chain(transition[None], (first.T * first)[None], initial, first, length)
