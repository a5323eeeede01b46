"""Local maximization of a likelihood within bounds.

Newton steps use the engine's curvature, corrected by recent gradients, inside a trust region.
There are few parameters and every evaluation is dear, which is where this beats L-BFGS-B.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..engines.base import Evaluation
from ..kalman.compiled import Array


class Summit(NamedTuple):
    """Where an ascent ended."""

    z: Array
    evaluation: Evaluation
    steps: int
    converged: bool


def ascend(
    differentiate: Callable[[Array], Evaluation],
    start: Array,
    lower: Array,
    upper: Array,
    tolerance: float = 1e-6,
    maxiter: int = 200,
    callback: Callable[[Array], None] | None = None,
) -> Summit:
    """Climb until a step promises less than `tolerance`. Equal bounds fix a coordinate."""
    z = np.minimum(np.maximum(start, lower), upper)
    here, radius = differentiate(z), 2.0
    secants: list[tuple[Array, Array]] = []
    for steps in range(maxiter):
        gradient = here.gradient
        curvature = _corrected(here.curvature, secants, len(z))
        step = _step(gradient, curvature, np.maximum(lower - z, -radius), np.minimum(upper - z, radius))
        promised = step @ (gradient - curvature @ step / 2)
        if promised < tolerance:
            return Summit(z, here, steps, True)
        trial = np.minimum(np.maximum(z + step, lower), upper)
        try:
            there = differentiate(trial)
        except np.linalg.LinAlgError:
            radius = np.abs(step).max() / 4
            continue
        gained = there.llf - here.llf
        memory = 1 if here.curvature is not None else 30
        secants = [*secants, (step, gradient - there.gradient)][-memory:]
        if gained < 0.1 * promised:
            radius = np.abs(step).max() / 3
        elif gained > 0.6 * promised:
            radius = min(max(radius, 2 * np.abs(step).max()), 8.0)
        if gained > 0:
            z, here = trial, there
            if callback:
                callback(z)
    return Summit(z, here, maxiter, False)


def _corrected(guess: Array | None, secants: list[tuple[Array, Array]], size: int) -> Array:
    """Apply damped BFGS updates, which keep the matrix positive definite."""
    curvature = 5.0 * np.eye(size) if guess is None else guess + np.diag(1e-9 * guess.diagonal() + 1e-10)
    for step, change in secants:
        pushed = curvature @ step
        expected, seen = step @ pushed, step @ change
        if not expected > 0:
            continue
        if seen < 0.2 * expected:
            change = pushed + 0.8 * expected / (expected - seen) * (change - pushed)
            seen = 0.2 * expected
        curvature = curvature + change[:, None] * (change / seen) - pushed[:, None] * (pushed / expected)
    return curvature


def _step(gradient: Array, curvature: Array, low: Array, high: Array) -> Array:
    """Maximize the quadratic model in a box: go towards its peak, holding each coordinate that hits a wall."""
    step = np.zeros(len(gradient))
    free = np.flatnonzero(np.where(gradient > 0, high > 0, low < 0))
    while len(free):
        slope, block = (gradient - curvature @ step)[free], curvature[free][:, free]
        _, move, failed = lapack.dposv(block, slope)
        if failed:
            move = slope / (np.abs(block).sum(axis=1) + 1e-10)
        room = np.abs(np.where(move > 0, high[free], low[free]) - step[free]) / (np.abs(move) + 1e-300)
        wall = room.argmin()
        step[free] += min(room[wall], 1.0) * move
        if room[wall] >= 1:
            break
        free = np.delete(free, wall)
    return step
