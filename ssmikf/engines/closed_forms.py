"""Kernels as Chen and Ljung print them. Only the dense engine reads these, so it checks the chains."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kalman.compiled import Array
from ..kernels.base import Kernel


def _ss(t: Array, s: Array, beta: float) -> Array:
    late = np.maximum(t, s)
    return np.exp(-beta * (t + s + late)) / 2 - np.exp(-3 * beta * late) / 6


_FORMS: dict[str, Callable[..., Array]] = {
    "tc": lambda t, s, beta: np.exp(-beta * np.maximum(t, s)),
    "dc": lambda t, s, alpha, delta: np.exp(-alpha * (t + s) - delta * np.abs(t - s)),
    "ss": _ss,
    "ssmis1": lambda t, s, beta: np.exp(-beta * np.maximum(t, s)) + np.exp(-beta * (t + s)),
    "ssmis2": lambda t, s, beta: np.exp(-beta * (t + s)) * (1 - 1 / (np.minimum(t, s) + 1)),
}


def kernel_matrix(kernel: Kernel, length: int, values: dict[str, Any]) -> Array:
    """Return K(t, s) for t, s = 1 .. length."""
    t = np.arange(1.0, length + 1)
    return _FORMS[kernel.name](t[:, None], t, **values)
