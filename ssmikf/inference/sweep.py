"""The search for an additive model's hyperparameters: a scan of each in turn, then a climb."""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..kalman.compiled import Array
from ..kernels.base import Hyper
from ..progress import tick
from ..terms.regressors import dense
from .ascent import TOLERANCE, Summit, ascend
from .frequencies import resonances

_STRIDE = 3.0  # between the log sizes that are scanned


class Sweep:
    """A search within bounds. Equal bounds fix a parameter."""

    def __init__(
        self, engine: Any, lower: Array, upper: Array, maxiter: int = 200, callback: Callable | None = None
    ) -> None:
        self.engine, self.lower, self.upper, self.maxiter, self.callback = engine, lower, upper, maxiter, callback
        self.free = np.flatnonzero(lower < upper)

    @cached_property
    def grids(self) -> list[Array]:
        """The values that the scan tries for each parameter of the priors."""
        problem, grids = self.engine.problem, []
        left = problem.y - problem.size * problem.y.sum() / problem.size.sum() if problem.family else problem.y

        def shapes(hypers: list[Hyper], series: Callable[[], Array], spacing: float = 1.0) -> list[Array]:
            values = [np.array(h.grid or np.array(resonances(series(), 4)) / spacing) for h in hypers]
            return [np.log(each) if hyper.lower > 0 else each for hyper, each in zip(hypers, values)]

        for block, where in zip(problem.prior.blocks, problem.design.columns):
            for part, _ in block.sources:
                knots = getattr(part.kernel, "knots", (0, part.length))
                grids.append(np.arange(-math.log(problem.information), 7, _STRIDE))
                grids += shapes(
                    part.hypers, lambda: left @ dense(problem.rows.matrix[:, where]), knots[-1] / part.length
                )  # noqa: B023
        positions = problem.rows.positions
        for path in problem.paths:
            faint, even = problem.faintest(path), np.linspace(positions[0], positions[-1], min(len(left), 2**16))
            top = max(1.0, faint + 12) if problem.family else max(5.0, faint + 15)
            grids.append(np.linspace(faint + 2, top, min(math.ceil((top - faint) / _STRIDE), 12)))
            grids += shapes(path.process.hypers(), lambda: np.interp(even, positions, left), even[1] - even[0])  # noqa: B023
        return grids

    def opening(self) -> Array:
        """Return middling values."""
        z = np.full(len(self.lower), -2.0)
        z[: len(self.grids)] = [grid[(len(grid) - 1) // 2] for grid in self.grids]
        return np.clip(z, self.lower, self.upper)

    def _scan(self, start: Array, margin: float) -> Array:
        """Move each parameter to the best of its grid, if that gains more than `margin`."""
        engine, z = self.engine.near(start, rough=True), start.copy()

        def height(k: int, value: float) -> float:
            tick()
            with contextlib.suppress(np.linalg.LinAlgError):
                return engine.evaluate(np.where(np.arange(len(z)) == k, value, z)).llf
            return -math.inf

        best = height(-1, 0.0)
        for k in self.free[self.free < len(self.grids)]:
            grid = np.clip(self.grids[k], self.lower[k], self.upper[k])
            heights = np.array([best if value == z[k] else height(k, value) for value in grid])
            if heights.max() > best + margin:
                z[k], best = grid[heights.argmax()], heights.max()
        return z

    def climb(self, z: Array) -> Summit:
        """Ascend from `z`."""

        def differentiate(z: Array) -> Any:
            return self.engine.differentiate(z, self.free)

        if len(self.free) == 0:
            return Summit(self.lower.copy(), self.engine.evaluate(self.lower).llf, 0, True)
        return ascend(differentiate, z, self.lower, self.upper, TOLERANCE, self.maxiter, self.callback)

    def run(self) -> Summit:
        """Return the highest summit found."""
        best = self.climb(self._scan(self.opening(), 0.0))
        # The first scan saw each parameter with the others far from their best.
        for _ in range(2 if len(self.free) > 1 else 0):
            z = self._scan(best.z, 0.3)
            if np.array_equal(z, best.z) or (other := self.climb(z)).llf <= best.llf:
                break
            best = other
        return best
