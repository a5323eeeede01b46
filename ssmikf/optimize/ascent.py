"""Local maximization of a likelihood within bounds.

Newton steps use the engine's curvature, corrected by the last changes in gradient, inside a trust region.
There are few parameters and every evaluation is dear, which is where this beats L-BFGS-B.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..engines.base import Evaluation
from ..kalman.compiled import Array, compiled
from ..progress import tick

TOLERANCE = 1e-4  # in llf; a step along a flat ridge promises as little as a tenth of what is left
_LOOSE = 0.01  # from this tolerance up, a fit only ranks candidates, and saving evaluations comes first
_UNSEEN = 0.03  # the damping of the last step, which is not evaluated, since curvature along a ridge is poorly known
_UNSEEN_LOOSE = 0.3  # the same from further away
_FLAT = 1e-4  # the least damping, so that rounding cannot move a coordinate that the likelihood ignores
_MEMORY = 6  # how many earlier secants correct the curvature, beside the last
_LOCAL = 1.2  # a longer step in any coordinate says little about the curvature at its end


class Optimum(NamedTuple):
    """Where an ascent ended, and the likelihood expected there."""

    z: Array
    llf: float
    steps: int
    converged: bool


def ascend(
    differentiate: Callable[[Array], Evaluation],
    start: Array,
    lower: Array,
    upper: Array,
    tolerance: float = TOLERANCE,
    maxiter: int = 200,
    callback: Callable[[Array], None] | None = None,
    least: float = -np.inf,
) -> Optimum:
    """Climb until a step promises less than `tolerance`, or many would not reach `least`.

    Equal bounds fix a coordinate.
    """
    z = np.minimum(np.maximum(start, lower), upper)
    here = differentiate(z)
    radius = 2.0
    trusted = False
    gained = np.inf
    loose = tolerance >= _LOOSE
    tolerance = max(tolerance, 1e-9 * abs(here.llf))  # over millions of rows, rounding hides smaller gains
    secants: list[tuple[Array, Array]] = []

    def step(damping: Array | float, radius: float, corrected: bool = True) -> tuple[Array, float, float]:
        curvature = here.curvature.copy()
        curvature.flat[:: len(z) + 1] += damping
        for secant in secants if corrected else ():
            _correct(curvature, *secant)
        return _propose(z, here.gradient, curvature, lower, upper, radius)

    for steps in range(maxiter):
        tick()
        # Damping keeps a step near one unit, over which a likelihood in log coordinates is still about quadratic.
        trial, promised, stride = step(np.abs(here.gradient) + _FLAT, radius)
        enough = tolerance * (10 if trusted else 1)
        close = promised < enough and stride < 0.15
        # Secants can overstate the curvature along a flat direction, so the engine's own must agree.
        if close and (loose or step(np.abs(here.gradient) + _FLAT, radius, corrected=False)[1] < enough):
            trial, promised, _ = step(_UNSEEN_LOOSE if loose else _UNSEEN, min(radius, 0.2))
            return Optimum(trial, here.llf + promised, steps, True)
        if promised < tolerance / 30 or here.llf + 6 * max(promised, gained) < least:
            return Optimum(z, here.llf, steps, True)
        try:
            there = differentiate(trial)
        except np.linalg.LinAlgError:
            radius = stride / 4
            continue
        gained = there.llf - here.llf
        # With one secant alone, steps zigzag along a ridge that the engine's curvature does not show.
        if loose or stride > _LOCAL or (secants and np.abs(secants[-1][0]).max() > _LOCAL):
            secants.clear()
        secants = [*secants[-_MEMORY:], (trial - z, here.gradient - there.gradient)]
        trusted = abs(gained - promised) < 0.3 * promised  # the quadratic model has just proved right
        trusted = trusted and (loose or stride < 0.3)  # the curvature changes along a longer step
        if gained < 0.1 * promised:
            radius = stride / 3
        elif gained > 0.6 * promised:
            radius = min(max(radius, 2 * stride), 8.0)
        if gained > 0:
            z = trial
            here = there
            if callback:
                callback(z)
    return Optimum(z, here.llf, maxiter, False)


@compiled
def _correct(curvature: Array, step: Array, change: Array) -> None:
    """Apply Powell's damped BFGS update, which keeps the matrix positive definite."""
    size = len(step)
    pushed = np.zeros(size)
    expected = 0.0
    seen = 0.0
    for i in range(size):
        for j in range(size):
            pushed[i] += curvature[i, j] * step[j]
        expected += step[i] * pushed[i]
        seen += step[i] * change[i]
    if expected > 0:
        trust = 1.0 if seen >= 0.2 * expected else 0.8 * expected / (expected - seen)
        for i in range(size):
            for j in range(size):
                blend = (pushed[i] + trust * (change[i] - pushed[i])) * (pushed[j] + trust * (change[j] - pushed[j]))
                curvature[i, j] += blend / max(seen, 0.2 * expected) - pushed[i] * pushed[j] / expected


@compiled
def _propose(
    z: Array, gradient: Array, curvature: Array, lower: Array, upper: Array, radius: float
) -> tuple[Array, float, float]:
    """Maximize the quadratic model within the bounds and the radius, a coordinate at a time.

    Returns the point, the gain it promises, and the largest move.
    """
    trial = np.empty(len(z))
    slope = np.empty(len(z))
    promised = 0.0
    for i in range(len(z)):
        trial[i] = z[i]
        slope[i] = gradient[i]
    for _ in range(5000):
        before = promised
        for i in range(len(z)):
            bend = max(curvature[i, i], 0.0) + 1e-10
            goal = min(max(trial[i] + slope[i] / bend, lower[i], z[i] - radius), upper[i], z[i] + radius)
            move = goal - trial[i]
            trial[i] = goal
            promised += move * (slope[i] - bend * move / 2)
            for j in range(len(z)):
                slope[j] -= curvature[i, j] * move
        if promised - before <= 1e-12 * promised:
            break
    stride = 0.0
    for i in range(len(z)):
        stride = max(stride, abs(trial[i] - z[i]))
    return trial, promised, stride
