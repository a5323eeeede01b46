"""The search for an additive model's hyperparameters: a scan of each in turn, then a climb."""

import contextlib
import math
from functools import cached_property
from typing import Any

import numpy as np

from ..kalman.compiled import Array
from ..kernels.base import Hyper
from ..problem.explicit import Latent
from ..progress import tick
from .ascent import TOLERANCE, Summit
from .base import Optimizer
from .frequencies import resonances
from .search import Search

_STRIDE = 3.0  # between the log sizes that are scanned
_RIDGE = 2.0  # the step of all log sizes together
_HOPELESS = 15.0  # a second scan of a size stops once it has lost this much llf


class Sweep(Optimizer):
    """For an explicit design, whose sizes span many decades: it scans each parameter over a grid of its own."""

    @cached_property
    def _sizes(self) -> list[int]:
        problem = self.engine.problem
        return [part.index for part in (*problem.prior.components, *problem.paths)]

    @cached_property
    def grids(self) -> list[Array]:
        """The values that the scan tries for each parameter of the priors."""
        problem = self.engine.problem
        grids = []
        left = problem.y - problem.size * problem.y.sum() / problem.size.sum() if problem.family else problem.y

        def shapes(hypers: list[Hyper], series: Array, spacing: float) -> list[Array]:
            values = [np.array(h.grid or np.array(resonances(series, 4)) / spacing) for h in hypers]
            return [np.log(each) if hyper.lower > 0 else each for hyper, each in zip(hypers, values)]

        for block, where in zip(problem.prior.blocks, problem.design.columns):
            for part, _ in block.sources:
                grids.append(np.arange(-math.log(problem.information), 7 + problem.headroom(part), _STRIDE))
                if part.hypers:
                    spacing = getattr(part.kernel, "knots", [part.length])[-1] / part.length
                    grids += shapes(part.hypers, left @ problem.rows.matrix[:, where], spacing)
        positions = problem.rows.positions
        for path in problem.paths:
            faint = problem.faintest(path)
            top = max(path.origin + 1, faint + 12) if problem.family else max(path.origin + 5, faint + 15)
            beyond = np.arange(top, top + problem.headroom(path), _STRIDE)[1:]
            grids.append(np.append(np.linspace(faint + 2, top, min(math.ceil((top - faint) / _STRIDE), 12)), beyond))
            if hypers := path.process.hypers():
                even = np.linspace(positions[0], positions[-1], len(left))
                grids += shapes(hypers, np.interp(even, positions, left), even[1] - even[0])
        return grids

    def opening(self) -> Array:
        """Return middling values."""
        z = np.full(len(self.lower), -2.0)
        z[: len(self.grids)] = [grid[(len(grid) - 1) // 2] for grid in self.grids]
        return np.clip(z, self.lower, self.upper)

    def _scan(self, start: Array, margin: float) -> Array:
        """Move each parameter to the best of its grid, if that gains more than `margin`."""
        engine = self.engine.near(start, rough=True)
        z = start.copy()

        def height(k: int, value: float) -> float:
            tick()
            with contextlib.suppress(np.linalg.LinAlgError):
                return engine.evaluate(np.where(np.arange(len(z)) == k, value, z)).llf
            return -math.inf

        best = height(-1, 0.0)
        for k in self.free[self.free < len(self.grids)]:
            grid = np.clip(np.sort(self.grids[k]), self.lower[k], self.upper[k])
            heights = np.full(len(grid), -math.inf)
            middle = int(np.searchsorted(grid, z[k]))
            for side in range(middle, len(grid)), range(middle - 1, -1, -1):
                for cell in side:
                    heights[cell] = best if grid[cell] == z[k] else height(k, grid[cell])
                    if margin and heights[cell] < best - _HOPELESS and k in self._sizes:
                        break
            if heights.max() > best + margin:
                top = int(heights.argmax())
                z[k] = grid[top]
                best = heights[top]
                if 0 < top < len(grid) - 1 and np.isfinite(heights[top - 1 : top + 2]).all():
                    # Far from its peak the likelihood falls exponentially, so fit a parabola to the log of the fall.
                    left, right = np.log1p(best - heights[[top - 1, top + 1]])
                    between = grid[top] + (left - right) / (left + right + 1e-9) * (grid[top + 1] - grid[top - 1]) / 4
                    best, z[k] = max((best, z[k]), (height(k, between), between))
        return z

    def climb(self, z: Array) -> Summit:
        """Ascend from `z`."""

        def differentiate(z: Array) -> Any:
            return self.engine.differentiate(z, self.free)

        if len(self.free) == 0:
            return Summit(self.lower.copy(), self.engine.evaluate(self.lower).llf, 0, True)
        best = self.ascend(z, differentiate)
        if not best.converged or (z := self._along_ridge(best)) is best.z:
            return best
        other = self.ascend(z, differentiate)
        return other._replace(steps=best.steps + other.steps)

    def _along_ridge(self, best: Summit) -> Array:
        """Raise all sizes together, which lowers the noise variance, while the likelihood rises.

        Where a process can take the place of the noise this is a flat ridge. Newton steps do not see it,
        since the engine gives no curvature between the coefficients' priors and the processes.
        """
        sizes = np.intersect1d(self._sizes, self.free)
        z = best.z
        llf = best.llf
        if len(sizes) < 2 or self.engine.problem.family:
            return z
        with contextlib.suppress(np.linalg.LinAlgError):
            while (z[sizes] + _RIDGE <= self.upper[sizes]).all():
                tick()
                trial = z.copy()
                trial[sizes] += _RIDGE
                gain = self.engine.evaluate(trial).llf - llf
                if gain < TOLERANCE:
                    break
                z = trial
                llf += gain
        return z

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


def search_for(engine: Any, *args: Any) -> Any:
    """Return the search that suits an engine's problem, given the bounds and the other arguments of either."""
    return (Sweep if isinstance(engine.problem, Latent) else Search)(engine, *args)
