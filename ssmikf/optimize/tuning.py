"""Maximizing the likelihood, whichever kind of engine gives it."""

import contextlib

import numpy as np

from ..engines.iterative.engine import Local
from ..kalman.compiled import Array
from ..progress import watching
from .ascent import Optimum
from .search import Search

_MOST_EXPANSIONS = 30
_MOST_STALLS = 3


def tune(search: Search, start: Array | None = None) -> Optimum:
    """Return the best hyperparameters. With a `start`, climb from there and do not scan."""
    with watching("fit"):
        if start is None and search.engine.pilot:
            start = _by_surrogates(search.on(search.engine.pilot), None, pilot=True).z
        if search.engine.direct:
            return search.run() if start is None else search.maximize(start)
        return _by_surrogates(search, start)


def _by_surrogates(search: Search, start: Array | None, pilot: bool = False) -> Optimum:
    """Maximize a cheap surrogate, expand it afresh at its optimum, and repeat. A pilot fit stops once near."""
    engine = search.engine
    z = search.broad() if start is None else np.clip(start, search.lower, search.upper)
    # A gain below this moves the estimate by a few hundredths of its sd.
    enough = 0.03 + 2e-5 * engine.problem.design.size
    if engine.coarse or engine.warm:
        enough = min(30 * enough, 2 + 3 * enough)
    scanning = start is None
    pace = 1.0
    previous = np.zeros(len(z))
    floor = -np.inf
    base = z
    # Under nonstationary noise, a surrogate without probes can lead far down from a good start.
    rough = scanning or not (engine.warm or engine.problem.noise.nonstationary)
    best = Optimum(z, -np.inf, 0, False)
    stalls = 0
    for steps in range(min(_MOST_EXPANSIONS, search.maxiter)):
        local, z = _surrogate(search, z, rough, enough / 3)
        here = local.engine.evaluate(z).llf
        if not rough:
            stalls = stalls + 1 if here < best.llf + enough else 0
            best = max(best, Optimum(z, here, steps, True), key=lambda optimum: optimum.llf)
            if stalls == _MOST_STALLS:  # what the surrogate still promises is the noise of its probes
                return best._replace(steps=steps)
        if here < floor:  # the last move overshot
            z = (base + z) / 2
            continue
        if isinstance(local.engine, Local):
            local.lower = np.maximum(search.lower, z - local.engine.radius)
            local.upper = np.minimum(search.upper, z + local.engine.radius)
        optimum = local.run() if scanning else local.maximize(z)
        gain = optimum.llf - here
        move = optimum.z - z
        if not rough and min(pace, 1) * gain < enough:
            return Optimum(z, here, steps, True)
        # Where the surrogate is too flat the expansion points swing from side to side, and where too sharp they creep.
        repeat = move @ previous / (previous @ previous + 1e-12)
        if not rough and abs(repeat) > 0.5:
            pace = min(2 * pace, 8.0, 2 / np.abs(move).max()) if repeat > 0 else pace / 2
        scanning = scanning and steps == 0 and np.abs(move).max() > 2
        settled = rough and (gain < (10 if engine.coarse else 300) * enough or steps >= 8)
        if settled and pilot:
            return optimum
        # Probes shift the level of the likelihood, and their noise blurs it.
        floor = -np.inf if settled else here - (3 if engine.coarse or engine.warm else 30) * enough
        rough = rough and not settled
        base = z
        z = np.clip(z + pace * move, search.lower, search.upper)
        previous = move
    return Optimum(base, here, steps + 1, False)


def _surrogate(search: Search, z: Array, rough: bool, tolerance: float) -> tuple[Search, Array]:
    """Return the surrogate's search at `z`, or at smaller sizes if double precision cannot solve that prior."""
    z = z.copy()
    sizes = [part.index for part in search.parts]
    for _ in range(6):
        with contextlib.suppress(np.linalg.LinAlgError):
            return search.on(search.engine.approximate(z, rough), tolerance), z
        z[sizes] = np.maximum(z[sizes] - 3, search.lower[sizes])
    return search.on(search.engine.approximate(z, rough), tolerance), z
