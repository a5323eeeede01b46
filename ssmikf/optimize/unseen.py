"""The size of a prior that the likelihood does not depend on."""

import math
from collections.abc import Collection

import numpy as np

from ..engines.base import Engine
from ..kalman.compiled import Array


def sized_by_output(engine: Engine, z: Array, fixed: Collection[str]) -> Array:
    """Return z with the prior of each constant input wide enough to explain the whole output.

    Every size is an optimum for such an input, and a search would leave it wherever rounding led.
    """
    problem = engine.problem
    moving = {block.input for block, span in zip(problem.prior.blocks, problem.design.spans) if span.track.values.any()}
    parts = [part for part in problem.prior.components if part.owner not in moving and not part.pulse]
    sizes = [part.index for part in parts if problem.space.names[part.index] not in fixed]
    if not sizes:
        return z
    z = z.copy()
    z[sizes] = -math.log(engine.evaluate(z).scale)  # the standardized output has a variance of one
    return np.clip(z, problem.space.lower, problem.space.upper)
