"""The profile likelihood of one hyperparameter, and the interval that it gives."""

from functools import partial

import numpy as np
from scipy import optimize

from ..engines.base import Engine
from ..kalman.compiled import Array
from .ascent import ascend


class Profile:
    """The likelihood along z[index], maximized over the other coordinates in `free`."""

    def __init__(self, engine: Engine, z: Array, free: Array, index: int) -> None:
        space = engine.problem.space
        self.engine = engine
        self.index = index
        self.lower = z.copy()
        self.upper = z.copy()
        self.lower[free] = space.lower[free]
        self.upper[free] = space.upper[free]
        self.centre = z[index]
        self.visited = {z[index]: z}

    def __call__(self, value: float) -> float:
        lower = self.lower.copy()
        upper = self.upper.copy()
        lower[self.index] = upper[self.index] = value
        start = self.visited[min(self.visited, key=lambda seen: abs(seen - value))]
        try:
            optimum = ascend(
                partial(self.engine.differentiate, free=np.flatnonzero(lower < upper)),
                start,
                lower,
                upper,
                tolerance=1e-4,
            )
        except np.linalg.LinAlgError:  # a prior too wide to solve is far below any level of interest
            return -1e300
        self.visited[value] = optimum.z
        return optimum.llf

    def interval(self, drop: float, sd: float) -> list[float]:
        """Return where the profile is `drop` below its peak, or the bound if it never is."""
        level = self(self.centre) - drop
        limits = []
        for sign, bound in (-1, self.lower[self.index]), (1, self.upper[self.index]):
            inner = self.centre
            step = sd
            while sign * (bound - inner) > 0:
                outer = inner + sign * min(step, abs(bound - inner))
                if self(outer) < level:
                    inner = optimize.brentq(lambda value: self(value) - level, inner, outer, xtol=1e-3 * sd)
                    break
                inner = outer
                step = min(1.5 * step, 2.0)
            limits.append(inner)
        return limits
