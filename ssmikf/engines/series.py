"""The variances of a long series from a few draws, by pooling neighbours whose errors are nearly independent."""

from collections.abc import Callable

import numpy as np

from ..kalman.compiled import Array, seeded
from ..progress import tick
from .base import sampled_variance

_DEAR = 2**15  # numbers in a draw, from which few are worth the trouble
_DRAWS = 16
_CELL = 64  # neighbours that are pooled
_LIKE_MANY = 0.32  # a cell's relative variance from draw to draw, at which it is known as well as by 100 draws


def pooled_variance(draw: Callable[[np.random.Generator, int], Array], cost: int) -> Array:
    """Return what `sampled_variance` does, and fall back on it unless the draws show that pooling is as accurate.

    A frequency response or a simulated output has errors that change from one entry to the next, under a variance that
    hardly does. A running sum does not. Entries in a cell that is not of that kind keep their own mean squares.
    """
    rng = seeded(2)
    first = draw(rng, 1)[:, 0] ** 2 if cost >= _DEAR else np.empty(0)
    if len(first) < _CELL**2:
        return sampled_variance(draw, cost)
    starts = np.arange(0, len(first), _CELL)
    widths = np.diff(starts, append=len(first))
    total = np.zeros(len(first))
    cells = np.empty((_DRAWS, len(starts)))
    for k in range(_DRAWS):
        tick()
        squares = draw(rng, 1)[:, 0] ** 2 if k else first
        total += squares
        cells[k] = np.add.reduceat(squares, starts) / widths
    means = cells.mean(axis=0)
    spreads = np.var(cells / (means + 1e-300), axis=0, ddof=1)
    if not np.mean(spreads < _LIKE_MANY) > 0.8:
        return sampled_variance(draw, cost)
    own = total / _DRAWS
    pooled = means.repeat(widths)
    # Under an even variance, the entries' own mean squares scatter by 2 / draws.
    uneven = np.add.reduceat(((own - pooled) / (pooled + 1e-300)) ** 2, starts) / widths > 5 / _DRAWS
    return np.where((uneven | ~(spreads < 2 * _LIKE_MANY)).repeat(widths), own, pooled)
