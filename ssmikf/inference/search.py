"""The global search. The likelihood has local optima, so it scans before it climbs."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from ..engines.base import Engine, Evaluation
from ..kalman.compiled import Array
from ..terms.prior import Component
from .ascent import Summit, ascend

_RIVAL = 4.0  # a second peak of the scan is climbed too if its llf is within this of the first


def shapes(part: Component) -> tuple[Array, tuple[int, ...]]:
    """Return a component's grid of shape parameters, one point a row, and the grid's shape."""
    axes = [[math.log(value) for value in h.grid] if h.lower > 0 else h.grid for h in part.hypers]
    return np.array(list(itertools.product(*axes))), tuple(map(len, axes))


class Search:
    """A search within bounds. Equal bounds fix a parameter."""

    def __init__(self, engine: Engine, lower: Array, upper: Array) -> None:
        self.engine, self.lower, self.upper = engine, lower, upper
        self.parts = engine.problem.prior.components
        self.evaluations = 0

    def glance(self, z: Array) -> Evaluation:
        """Clip `z` to the bounds, in place, and return its rough likelihood."""
        np.minimum(np.maximum(z, self.lower, out=z), self.upper, out=z)
        self.evaluations += 1
        try:
            return self.engine.glance(z)
        except np.linalg.LinAlgError:
            return Evaluation(-math.inf, 1.0)

    def opening(self) -> Array:
        """Return a point with middling shapes, and sizes that match the share of y they explain."""
        z = np.zeros(len(self.lower))
        for part in self.parts:
            siblings = [
                other for other in self.parts if other.label.split(".")[0] == part.label.split(".")[0]
            ]
            place = (siblings.index(part) + 1) / (len(siblings) + 1)
            grid, counts = shapes(part)
            point = [int(count * (place if axis == 0 else 0.5)) for axis, count in enumerate(counts)]
            z[part.shape.start : part.shape.stop] = grid[np.ravel_multi_index(point, counts) if counts else 0]
        sizes = [part.index for part in self.parts]
        z[sizes] = math.log(10 / len(sizes))
        # y has unit variance, so the noise variance that is left tells the signal-to-noise ratio.
        z[sizes] = math.log(max(1 / self.glance(z).scale - 1, 0.05) / len(sizes))
        return np.clip(z, self.lower, self.upper)

    def peaks(self, z: Array, part: Component) -> Iterator[tuple[float, Array]]:
        """Scan one component's shape, and yield the local maxima from the highest down."""
        grid, counts = shapes(part)
        points = np.tile(z, (len(grid), 1))
        points[:, part.shape.start : part.shape.stop] = grid
        heights = np.array([self.glance(point).llf for point in points])
        cells = np.indices(counts).reshape(len(counts), len(grid)).T
        for k in np.argsort(-heights, kind="stable"):
            if heights[k] >= heights[np.abs(cells - cells[k]).sum(axis=1) <= 1].max():
                yield heights[k], points[k]

    def climb(self, z: Array, tolerance: float, maxiter: int, callback: Callable | None = None) -> Summit:
        """Ascend from `z`."""
        summit = ascend(self.engine.differentiate, z, self.lower, self.upper, tolerance, maxiter, callback)
        self.evaluations += summit.steps + 1
        return summit

    def run(self, tolerance: float = 1e-6, maxiter: int = 200, callback: Callable | None = None) -> Summit:
        """Return the highest summit found."""
        z, starts = self.opening(), []
        for part in self.parts:
            peaks = list(self.peaks(z, part))
            z = peaks[0][1]
            starts = [point for height, point in peaks[:3] if height >= peaks[0][0] - _RIVAL]
        best = max((self.climb(z, tolerance, maxiter, callback) for z in starts), key=_height)
        if len(z) <= 2:
            return best
        # With more parameters the first scan saw each shape with the others far from their best.
        for part in self.parts:
            best = self._revisit(best, part, tolerance, maxiter, callback)
        return best

    def _revisit(
        self, best: Summit, part: Component, tolerance: float, maxiter: int, callback: Callable | None
    ) -> Summit:
        z, where = best.z.copy(), slice(part.shape.start, part.shape.stop)
        faint = math.log(10 / self.engine.problem.design.dof)
        vanished = z[part.index] < faint - 3
        z[part.index] = max(z[part.index], faint)
        spacing = np.array([np.ptp(axis) / max(len(set(axis)) - 1, 1) for axis in shapes(part)[0].T])
        for height, point in itertools.islice(self.peaks(z, part), 2):
            elsewhere = (np.abs(point[where] - best.z[where]) > 1.01 * spacing).any()
            if height > _height(best) or (elsewhere and not vanished and height > _height(best) - _RIVAL):
                best = max(best, self.climb(point, tolerance, maxiter, callback), key=_height)
        return best


def _height(summit: Summit) -> float:
    return summit.evaluation.llf
