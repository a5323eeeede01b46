"""Maximizing the likelihood, whichever kind of engine gives it."""

import numpy as np

from ..kalman.compiled import Array
from ..progress import watching
from .ascent import Summit
from .search import Search

_MOST_ANCHORS = 30


def tune(search: Search, start: Array | None = None) -> Summit:
    """Return the best hyperparameters. With a `start`, climb from there and do not scan."""
    with watching("fit"):
        if search.engine.direct:
            return search.run() if start is None else search.climb(start)
        return _by_anchors(search, start)


def _by_anchors(search: Search, start: Array | None) -> Summit:
    """Climb the likelihood of a cheap stand-in, anchor it afresh at the top, and repeat."""
    engine = search.engine
    z = search.broad() if start is None else np.clip(start, search.lower, search.upper)
    # A gain below this moves the estimate by a few hundredths of its sd.
    enough = 0.03 + 2e-5 * engine.problem.design.size
    scans, rough, pace, previous = 2 * (start is None), True, 1.0, np.zeros(len(z))
    for steps in range(min(_MOST_ANCHORS, search.maxiter)):
        local = search.on(engine.near(z, rough), tolerance=enough / 3)
        summit = local.run() if steps < scans and (steps == 0 or np.abs(previous).max() > 2) else local.climb(z)
        here = local.engine.evaluate(z).llf
        gain, move = summit.llf - here, summit.z - z
        if not rough and pace * gain < enough:
            return Summit(z, here, steps, True)
        # Where the stand-in is too flat the anchors swing from side to side, so shorten the stride.
        if not rough and move @ previous < -0.5 * previous @ previous:
            pace /= 2
        rough = rough and gain > 300 * enough and steps < 6
        z, previous = z + pace * move, pace * move
    return Summit(z, summit.llf, steps + 1, False)
