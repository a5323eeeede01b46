"""Maximizing the likelihood, whichever kind of engine gives it."""

import contextlib

import numpy as np

from ..kalman.compiled import Array
from ..progress import watching
from .ascent import Summit
from .search import Search

_MOST_ANCHORS, _MOST_STALLS = 30, 3


def tune(search: Search, start: Array | None = None) -> Summit:
    """Return the best hyperparameters. With a `start`, climb from there and do not scan."""
    with watching("fit"):
        if start is None and search.engine.pilot:
            start = _by_anchors(search.on(search.engine.pilot), None, scouting=True).z
        if search.engine.direct:
            return search.run() if start is None else search.climb(start)
        return _by_anchors(search, start)


def _by_anchors(search: Search, start: Array | None, scouting: bool = False) -> Summit:
    """Climb the likelihood of a cheap stand-in, anchor it afresh at the top, and repeat. A scout stops once near."""
    engine = search.engine
    z = search.broad() if start is None else np.clip(start, search.lower, search.upper)
    # A gain below this moves the estimate by a few hundredths of its sd.
    enough = (0.03 + 2e-5 * engine.problem.design.size) * (30 if engine.coarse or engine.warm else 1)
    scanning, pace, previous, floor, base = start is None, 1.0, np.zeros(len(z)), -np.inf, z
    # Under noise that wanders, a stand-in without probes can lead far down from a good start.
    rough = scanning or not (engine.warm or engine.problem.noise.wanders)
    best, stalls = Summit(z, -np.inf, 0, False), 0
    for steps in range(min(_MOST_ANCHORS, search.maxiter)):
        local, z = _anchor(search, z, rough, enough / 3)
        here = local.engine.evaluate(z).llf
        if not rough:
            stalls = stalls + 1 if here < best.llf + enough else 0
            best = max(best, Summit(z, here, steps, True), key=lambda summit: summit.llf)
            if stalls == _MOST_STALLS:  # what the stand-in still promises is the noise of its probes
                return best._replace(steps=steps)
        if here < floor:  # the last move overshot
            z = (base + z) / 2
            continue
        summit = local.run() if scanning else local.climb(z)
        gain, move = summit.llf - here, summit.z - z
        if not rough and min(pace, 1) * gain < enough:
            return Summit(z, here, steps, True)
        # Where the stand-in is too flat the anchors swing from side to side, and where too sharp they creep.
        repeat = move @ previous / (previous @ previous + 1e-12)
        if not rough and abs(repeat) > 0.5:
            pace = min(2 * pace, 8.0, 2 / np.abs(move).max()) if repeat > 0 else pace / 2
        scanning = scanning and steps == 0 and np.abs(move).max() > 2
        settled = rough and (gain < (10 if engine.coarse else 300) * enough or steps >= 8)
        if settled and scouting:
            return summit
        # Probes shift the level of the likelihood, and their noise blurs it.
        floor, rough = (
            -np.inf if settled else here - (3 if engine.coarse or engine.warm else 30) * enough,
            rough and not settled,
        )
        base, z, previous = z, np.clip(z + pace * move, search.lower, search.upper), move
    return Summit(base, here, steps + 1, False)


def _anchor(search: Search, z: Array, rough: bool, tolerance: float) -> tuple[Search, Array]:
    """Return the stand-in's search at `z`, or at smaller sizes if double precision cannot solve that prior."""
    z, sizes = z.copy(), [part.index for part in search.parts]
    for _ in range(6):
        with contextlib.suppress(np.linalg.LinAlgError):
            return search.on(search.engine.approximate(z, rough), tolerance), z
        z[sizes] = np.maximum(z[sizes] - 3, search.lower[sizes])
    return search.on(search.engine.approximate(z, rough), tolerance), z
