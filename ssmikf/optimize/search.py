"""Maximizing any engine's likelihood. It has local optima, so a scan comes before the ascent.

With a convolutional design the scan is over each kernel's shape, and its size follows by MacKay's update. With an
explicit one it is over each parameter in turn.
"""

import contextlib
import copy
import itertools
import math
from collections.abc import Callable, Iterable
from functools import cached_property, partial

import numpy as np

from ..engines.base import Engine, Evaluation
from ..engines.woodbury import by_blocks
from ..kalman.compiled import Array
from ..kernels.base import Hyper
from ..problem.explicit.latent import Latent
from ..progress import tick
from ..terms.prior import Component
from .ascent import TOLERANCE, Optimum, ascend
from .frequencies import pilot, resonances
from .sweep import grids, line_search

_FEW = 6  # components
_SIGNAL = 10.0  # the signal-to-noise ratio of the first look
_WILDEST = 15.0  # the log of the most that AR noise's variance may exceed its innovations'
_COLOURED = math.atanh(0.6)  # the noise's first autocorrelation
_AMPLE = 5  # with this many rows for each coefficient, noise cannot pass for a response
_RIVAL = 4.0  # a second peak of the scan is climbed too if its llf is within this of the first
_RIDGE = 2.0  # the step of all log sizes together
_HOPELESS = 15.0  # a second scan of a size stops once it has lost this much llf


class Search:
    """Maximizes an engine's likelihood within bounds, by default its problem's. Equal bounds fix a parameter."""

    thorough = True  # False to scan once and climb once
    least = -math.inf  # an ascent that shows no prospect of this llf is given up
    tolerance = TOLERANCE

    def __init__(
        self,
        engine: Engine,
        lower: Array | None = None,
        upper: Array | None = None,
        maxiter: int = 200,
        callback: Callable | None = None,
    ) -> None:
        self.engine = engine
        self.lower = engine.problem.space.lower if lower is None else lower
        self.upper = engine.problem.space.upper if upper is None else upper
        self.maxiter = maxiter
        self.callback = callback
        self.explicit = isinstance(engine.problem, Latent)
        self._seen: dict[bytes, Evaluation] = {}

    @property
    def free(self) -> Array:
        """The coordinates that are not fixed."""
        return np.flatnonzero(self.lower < self.upper)

    @property
    def parts(self) -> list[Component]:
        """The components of the prior."""
        return self.engine.problem.prior.components

    @cached_property
    def blocks(self) -> dict[Component, int]:
        """The first block of each."""
        blocks = list(enumerate(self.engine.problem.prior.blocks))[::-1]
        return {source.component: k for k, block in blocks for source in block.sources}

    @cached_property
    def _grids(self) -> list[Array]:
        return grids(self.engine.problem)  # type: ignore[arg-type]

    @cached_property
    def axes(self) -> dict[Component, list[list[float]]]:
        """The values of z that the scan tries for each shape parameter."""

        def axis(hyper: Hyper, part: Component) -> list[float]:
            grid = hyper.grid or np.clip(self._resonances(part), hyper.lower, hyper.upper)
            return [math.log(value) for value in grid] if hyper.lower > 0 else list(grid)

        return {part: [axis(hyper, part) for hyper in part.hypers] for part in self.parts}

    @cached_property
    def _rough(self) -> Array:
        engine = pilot(self.engine)
        noise = self.engine.problem.noise_index
        lower = engine.problem.space.lower.copy()
        upper = engine.problem.space.upper.copy()
        lower[engine.problem.noise_index] = self.lower[noise]
        upper[engine.problem.noise_index] = self.upper[noise]
        search = Search(engine, lower, upper)
        search = search.on(engine.approximate(search.broad(), rough=True))
        return search.engine.posterior(search.scan()[0]).mean

    def _resonances(self, part: Component) -> list[float]:
        problem = self.engine.problem
        block = self.blocks[part]
        return resonances(self._rough[problem.design.columns[block]], 3 + len(problem.prior.blocks[block].sources))

    def _clipped(self, z: Array) -> Array:
        return np.minimum(np.maximum(z, self.lower), self.upper)

    def rough_likelihood(self, z: Array) -> Evaluation:
        """Clip `z` to the bounds, in place, and return its rough likelihood."""
        tick()
        z[:] = self._clipped(z)
        key = z.tobytes()
        if key not in self._seen:
            try:
                self._seen[key] = self.engine.approximate(z, rough=True).evaluate(z)
            except np.linalg.LinAlgError:
                self._seen[key] = Evaluation(-math.inf, 1.0)
        return self._seen[key]

    def best_of(self, z: Array, index: int, values: Iterable[float]) -> Array:
        """Return `z` with the best of some values in one coordinate."""
        return max((_moved(z, index, value) for value in values), key=lambda point: self.rough_likelihood(point).llf)

    def middle(self) -> Array:
        """Return a point with middling shapes and sizes."""
        z = np.zeros(len(self.lower))
        for block in self.engine.problem.prior.blocks[::-1]:
            for rank, (part, _) in enumerate(block.sources, 1):
                place = rank / (len(block.sources) + 1)  # the terms of a sum start apart
                for k, hyper, axis in zip(part.shape, part.hypers, self.axes[part]):
                    middle = int(len(axis) * (place if k == part.shape[0] else 0.5))
                    z[k] = axis[middle if hyper.grid else min(rank, len(axis)) - 1]
        z[self.engine.problem.sizes] = math.log(_SIGNAL / len(self.parts))
        noise = self.engine.problem.noise
        first = self.engine.problem.noise_index.start
        z[first + noise.order + noise.ma :] = -8.0
        if noise.order and noise.ma:  # at zero the two polynomials cancel, and the likelihood is flat
            z[first] = 0.5
        return self._clipped(z)

    def broad(self) -> Array:
        """Return a point whose prior leaves room for most responses: each kernel's slowest decay."""
        z = self.middle()
        for part in self.parts:
            for k, axis in zip(part.shape, self.axes[part]):
                z[k] = axis[0 if k == part.shape[0] else -1]
        return self._clipped(z)

    def on(self, engine: Engine, tolerance: float = TOLERANCE) -> "Search":
        """Return the same search with another engine for the same problem."""
        search = copy.copy(self)
        search.engine = engine
        search.tolerance = tolerance
        search._seen = {}
        return search

    def opening(self) -> Array:
        """Return middling shapes, with sizes that match the share of y that they explain."""
        if self.explicit:
            middles = [grid[(len(grid) - 1) // 2] for grid in self._grids]
            return self._clipped(np.append(middles, np.full(len(self.lower) - len(middles), -2.0)))
        z = self.middle()
        # y has unit variance, so the noise variance that is left tells the signal-to-noise ratio.
        signal = max(1 / self.rough_likelihood(z).scale - 1, 0.05)
        if 0.5 < signal / _SIGNAL < 2:  # close enough, and the scan need not look here again
            return z
        z[self.engine.problem.sizes] = math.log(signal / len(self.parts))
        return self._clipped(z)

    def peaks(self, z: Array, part: Component) -> list[tuple[float, Array]]:
        """Scan one component's shape, and return the local maxima from the highest down."""
        grid = self.axes[part]
        approximations = {}
        points = {}
        for cell in itertools.product(*(range(len(axis)) for axis in grid)):
            points[cell] = z.copy()
            points[cell][part.shape.start : part.shape.stop] = [axis[k] for axis, k in zip(grid, cell)]
            approximations[cell] = self.rough_likelihood(points[cell])
        heights = {cell: approximation.llf for cell, approximation in approximations.items()}
        best = max(heights, key=heights.__getitem__)
        for cell, approximation in approximations.items():
            if math.dist(cell, best) > 1:  # the climb from the best will see to its neighbours
                approximations[cell], points[cell] = self._resized(
                    points[cell], approximation, part, max(heights.values())
                )
                heights[cell] = approximations[cell].llf

        def beside(cell: tuple[int, ...], axis: int) -> list[float]:
            if not part.hypers[axis].grid:  # candidate frequencies are no one's neighbours
                return [-math.inf] * 2
            return [heights.get((*cell[:axis], cell[axis] + k, *cell[axis + 1 :]), -math.inf) for k in (-1, 1)]

        found = []
        for cell, height in heights.items():
            sides = [beside(cell, axis) for axis in range(len(grid))]
            if all(height >= max(pair) for pair in sides):
                for k, axis, place, (left, right) in zip(part.shape, grid, cell, sides):
                    if -math.inf < left + right < 2 * height:  # move to the top of a parabola
                        shift = (right - left) / (2 * height - left - right) / 2
                        points[cell][k] += shift * (axis[place + 1] - axis[place - 1]) / 2
                points[cell][part.index] += 1.3 * self._pull(approximations[cell], part)[0]
                found.append((height, points[cell]))
        return sorted(found, key=lambda peak: -peak[0])

    def _resized(self, z: Array, approximation: Evaluation, part: Component, top: float) -> tuple[Evaluation, Array]:
        """Move a scanned point towards its own best size, while that could bring it level with the `top`.

        A slow decay with a large size is often a separate peak, which one size for all shapes would miss.
        """
        for _ in range(6):
            move, gain = self._pull(approximation, part)
            if gain < 0.5 or approximation.llf + (8 if move > 0 else 1.5) * gain < top - _RIVAL:
                break
            trial = z.copy()
            trial[part.index] += 1.5 * move if move > 0 else move
            seen = self.rough_likelihood(trial)
            if seen.llf <= approximation.llf:
                break
            z = trial
            approximation = seen
        return approximation, z

    def _pull(self, approximation: Evaluation, part: Component) -> tuple[float, float]:
        """Return MacKay's update of a component's log size, and the llf that it should gain."""
        determined, length = approximation.pulls[self.blocks[part]] if approximation.pulls else (0.0, 0.0)
        if min(determined, length) < 1e-3:
            return 0.0, 0.0
        move = math.log(length / determined)
        return move, (length - determined * (1 + move)) / 2

    def maximize(self, z: Array) -> Optimum:
        """Return the local optimum that `z` leads to."""
        if self.explicit and len(self.free) == 0:
            return Optimum(self.lower.copy(), self.engine.evaluate(self.lower).llf, 0, True)
        best = self._ascend(z)
        if not (self.explicit and best.converged) or (z := self._along_ridge(best)) is best.z:
            return best
        other = self._ascend(z)
        return other._replace(steps=best.steps + other.steps)

    def _ascend(self, z: Array) -> Optimum:
        """Take Newton steps from `z`, or from the nearest tamer point if double precision cannot solve that one."""
        free = self.free
        problem = self.engine.problem
        first = problem.noise_index.start
        z = z.copy()
        ar = slice(first, first + problem.noise.order if first in free and not self.explicit else first)

        def differentiate(z: Array) -> Evaluation:
            if ar.stop > ar.start + 1 and 2 * np.log(np.cosh(z[ar])).sum() > _WILDEST:
                raise np.linalg.LinAlgError("the noise is too close to a deterministic process")
            return self.engine.differentiate(z, free)

        settings = self.lower, self.upper, self.tolerance, self.maxiter, self.callback, self.least
        for _ in range(12):
            with contextlib.suppress(np.linalg.LinAlgError):
                return ascend(differentiate, z, *settings)
            z[problem.sizes] -= 1.5
            z[ar] *= 0.8
        return ascend(differentiate, z, *settings)

    def _along_ridge(self, best: Optimum) -> Array:
        """Raise all sizes together, which lowers the noise variance, while the likelihood rises.

        Where a process can take the place of the noise this is a flat ridge. Newton steps do not see it,
        since the engine gives no curvature between the coefficients' priors and the processes.
        """
        sizes = np.intersect1d(self.engine.problem.sizes, self.free).astype(int)
        z, llf = best[:2]
        while len(sizes) > 1 and not self.engine.problem.family and (z[sizes] + _RIDGE <= self.upper[sizes]).all():
            higher = _moved(z, sizes, z[sizes] + _RIDGE)
            if self.rough_likelihood(higher).llf < llf + TOLERANCE:
                break
            z = higher
            llf = self.rough_likelihood(z).llf
        return z

    def _sweep(self, z: Array, margin: float) -> Array:
        """Move each parameter of an explicit design to the best of its grid, if that gains more than `margin`."""
        rough = self.on(self.engine.approximate(z, rough=True))

        def llf(z: Array, index: int, value: float) -> float:
            return rough.rough_likelihood(_moved(z, index, value)).llf

        for k in self.free[self.free < len(self._grids)]:
            grid = np.clip(np.sort(self._grids[k]), self.lower[k], self.upper[k])
            hopeless = _HOPELESS if margin and k in self.engine.problem.sizes else math.inf
            z = _moved(z, k, line_search(partial(llf, z, k), grid, z[k], margin, hopeless))
        return z

    def _scan_noise(self, z: Array) -> Array:
        """Scan the noise parameters whose likelihood is flat at zero or far from it."""
        problem = self.engine.problem
        rows = problem.design.rows
        noise = problem.noise
        first = problem.noise_index.start
        values = {k: np.linspace(-16, 0, 5) for k in range(first + noise.order + noise.ma, len(z))}
        if noise.order and 2 * len(rows) < rows[-1] - rows[0]:
            values[first] = np.linspace(0.5, 3.5, 4)
        elif noise.order and not noise.ma and self.thorough:  # under white noise the scan would find false peaks
            values = {first: np.array([0.0, 0.6, 1.4])} | values
        for k, grid in values.items():
            if self.lower[k] < self.upper[k]:
                z = self.best_of(z, k, grid)
        return z

    def _scan_together(self, z: Array) -> Array:
        """Give every component the same decay, and leave their differences to the climb."""
        points = np.tile(z, (5, 1))
        for part in self.parts:
            for k, axis in zip(part.shape[:1], self.axes[part]):
                points[:, k] = np.linspace(axis[0], axis[-1], 5)
        return max(points, key=lambda point: self.rough_likelihood(point).llf)

    def scan(self) -> list[Array]:
        """Scan each component in turn, and return the points worth climbing from."""
        if self.explicit:
            return [self._sweep(self.opening(), 0.0)]
        starts = [self._scan_noise(self.opening())]
        if len(self.parts) > _FEW:
            return [self._scan_together(starts[0])]
        for part in self.parts:
            if (self.lower < self.upper)[part.index : part.shape.stop].any():
                peaks = self.peaks(starts[0], part)
                starts = [point for height, point in peaks[:3] if height >= peaks[0][0] - _RIVAL]
        return starts

    def run(self) -> Optimum:
        """Return the highest optimum found."""
        if not self.thorough:
            return self.maximize(self.scan()[0])
        best = max(map(self.maximize, self.scan()), key=_height)
        # The first scan saw each parameter with the others far from their best.
        if self.explicit:
            for _ in range(2 if len(self.free) > 1 else 0):
                z = self._sweep(best.z, 0.3)
                if np.array_equal(z, best.z) or (other := self.maximize(z)).llf <= best.llf:
                    break
                best = other
            return best
        best = self._from_white(best)
        if len(best.z) <= 2:
            return best
        if len(self.parts) <= _FEW:
            for part in self.parts:
                best = self._revisit(best, part)
            return best
        # A climb moves every parameter, so one at the end must serve them all.
        z = best.z.copy()
        local = self.on(by_blocks(self.engine, best.z))
        level = local.rough_likelihood(z).llf
        for part in self.parts:
            height, point = max(local._second_look(best.z, part)[0], key=lambda peak: peak[0])
            if height > level + 0.1:
                z[part.index : part.shape.stop] = point[part.index : part.shape.stop]
        return best if np.array_equal(z, best.z) else max(best, self.maximize(z), key=_height)

    def _from_white(self, best: Optimum) -> Optimum:
        """Coloured noise may hold a slow response that the scan missed. Find the white noise's optimum, and go on."""
        problem = self.engine.problem
        ar = slice(problem.noise_index.start, problem.noise_index.start + problem.noise.order)
        coloured = ((best.z[ar] > _COLOURED) & (self.lower[ar] < self.upper[ar]))[:1].any()
        if not coloured or problem.design.dof > _AMPLE * problem.design.size:
            return best
        white = copy.copy(self)
        white.lower = self.lower.copy()
        white.upper = self.upper.copy()
        white.lower[ar] = white.upper[ar] = 0.0
        other = self.maximize(white.maximize(white.scan()[0]).z)
        return other if other.llf > best.llf + self.tolerance else best

    def _second_look(self, z: Array, part: Component) -> tuple[list[tuple[float, Array]], bool]:
        """Return the peaks of a component's scan, and whether it has shrunk to nothing."""
        z = z.copy()
        faint = math.log(10 / (1 if part.pulse else self.engine.problem.design.dof))
        vanished = z[part.index] < faint - 3
        peaks = []
        for size in (faint, 2.0) if vanished else (max(z[part.index], faint),):
            z[part.index] = size
            peaks += self.peaks(z, part)[:2]
        return peaks, vanished

    def _revisit(self, best: Optimum, part: Component) -> Optimum:
        peaks, vanished = self._second_look(best.z, part)
        for height, point in peaks:
            elsewhere = any(
                _apart(point[k], best.z[k], axis) if hyper.grid else abs(point[k] - best.z[k]) > 0.2
                for k, hyper, axis in zip(part.shape, part.hypers, self.axes[part])
            )
            if height > best.llf or (elsewhere and not vanished and height > best.llf - _RIVAL):
                other = self.maximize(point)
                best = other if other.llf > best.llf + self.tolerance else best
        return best


def _moved(z: Array, index: int | Array, value: float | Array) -> Array:
    z = z.copy()
    z[index] = value
    return z


def _height(optimum: Optimum) -> float:
    return optimum.llf


def _apart(scanned: float, found: float, axis: list[float]) -> bool:
    """Return whether two values lie more than one cell of the scan apart."""
    return abs(scanned - min(max(found, axis[0]), axis[-1])) * (len(axis) - 1) > axis[-1] - axis[0]
