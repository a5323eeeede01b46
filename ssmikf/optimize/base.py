"""What maximizing a likelihood means for any problem: scan for starting points, and ascend from the best."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engines.base import Evaluation
from ..kalman.compiled import Array
from .ascent import TOLERANCE, Summit, ascend


class Optimizer(ABC):
    """Maximizes an engine's likelihood within bounds. Equal bounds fix a parameter.

    Where to look for starting points depends on the design, and is left to `Search` and `Sweep`.
    """

    least = -math.inf  # an ascent that shows no prospect of this llf is given up

    def __init__(
        self, engine: Any, lower: Array, upper: Array, maxiter: int = 200, callback: Callable | None = None
    ) -> None:
        self.engine = engine
        self.lower = lower
        self.upper = upper
        self.maxiter = maxiter
        self.callback = callback
        self.tolerance = TOLERANCE

    @property
    def free(self) -> Array:
        """The coordinates that are not fixed."""
        return np.flatnonzero(self.lower < self.upper)

    def ascend(self, z: Array, differentiate: Callable[[Array], Evaluation]) -> Summit:
        """Take Newton steps from `z`."""
        return ascend(differentiate, z, self.lower, self.upper, self.tolerance, self.maxiter, self.callback, self.least)

    @abstractmethod
    def opening(self) -> Array:
        """Return middling values."""

    @abstractmethod
    def climb(self, z: Array) -> Summit:
        """Return the local optimum that `z` leads to."""

    @abstractmethod
    def run(self) -> Summit:
        """Return the highest optimum found."""
