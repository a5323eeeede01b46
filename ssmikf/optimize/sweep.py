"""Starting points for an explicit design, whose sizes span many decades: each parameter has a grid of its own."""

import math
from collections.abc import Callable

import numpy as np

from ..kalman.compiled import Array
from ..kernels.base import Hyper
from ..problem.explicit.latent import Latent
from .frequencies import resonances

_STRIDE = 3.0  # between the log sizes that are scanned


def grids(problem: Latent) -> list[Array]:
    """Return the values of z that the scan tries for each parameter of the priors."""
    out: list[Array] = []
    left = problem.y - problem.size * problem.y.sum() / problem.size.sum() if problem.family else problem.y

    def shapes(hypers: list[Hyper], series: Array, spacing: float) -> list[Array]:
        values = [np.array(h.grid or np.array(resonances(series, 4)) / spacing) for h in hypers]
        return [np.log(each) if hyper.lower > 0 else each for hyper, each in zip(hypers, values)]

    for block, where in zip(problem.prior.blocks, problem.design.columns):
        for part in (part for part, _ in block.sources if part.index == len(out)):  # blocks may share one
            out.append(np.arange(-math.log(problem.information), 7 + problem.headroom(part), _STRIDE))
            if part.hypers:
                spacing = getattr(part.kernel, "knots", [part.length])[-1] / part.length
                out += shapes(part.hypers, left @ problem.rows.matrix[:, where], spacing)
    positions = problem.rows.positions
    for path in problem.paths:
        faint = problem.faintest(path)
        top = max(path.origin + 1, faint + 12) if problem.family else max(path.origin + 5, faint + 15)
        beyond = np.arange(top, top + problem.headroom(path), _STRIDE)[1:]
        out.append(np.append(np.linspace(faint + 2, top, min(math.ceil((top - faint) / _STRIDE), 12)), beyond))
        if hypers := path.process.hypers():
            even = np.linspace(positions[0], positions[-1], len(left))
            out += shapes(hypers, np.interp(even, positions, left), even[1] - even[0])
    return out


def line_search(llf: Callable[[float], float], grid: Array, start: float, margin: float, hopeless: float) -> float:
    """Return the best value about a sorted grid, or `start` unless that gains more than `margin`.

    It goes outwards from `start`, and stops on each side once the likelihood has fallen by `hopeless`.
    """
    level = llf(start)
    heights = np.full(len(grid), -math.inf)
    middle = int(np.searchsorted(grid, start))
    for side in range(middle, len(grid)), range(middle - 1, -1, -1):
        for cell in side:
            heights[cell] = llf(grid[cell])
            if heights[cell] < level - hopeless:
                break
    top = int(heights.argmax())
    if not heights[top] > level + margin:
        return start
    if not (0 < top < len(grid) - 1 and np.isfinite(heights[top - 1 : top + 2]).all()):
        return grid[top]
    # Far from its peak the likelihood falls exponentially, so fit a parabola to the log of the fall.
    left, right = np.log1p(heights[top] - heights[[top - 1, top + 1]])
    between = grid[top] + (left - right) / (left + right + 1e-9) * (grid[top + 1] - grid[top - 1]) / 4
    return max(grid[top], between, key=llf)
