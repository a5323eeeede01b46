"""Residuals that tests can be run on.

Residuals at the posterior mean are too small and too smooth, so tests on them reject too often.
At a draw from the posterior they are exactly independent and standard normal under the model.
"""

import numpy as np
from scipy import stats

from ..engines.base import Posterior
from ..kalman.chain import thin
from ..kalman.compiled import Array, seeded
from ..kalman.filter import whiten
from ..terms.convolution import correlate
from ..terms.problem import Problem


def innovations(problem: Problem, z: Array, theta: Array) -> Array:
    """Return the whitened residuals of the rows used, for θ of shape (size, k)."""
    design = problem.design
    low, high = int(design.rows[0]), int(design.rows[-1]) + 1
    residuals = (design.target.window(low, high)[:, None] - design.apply(theta, low, high))[design.rows - low]
    if problem.noise.order == 0:
        return residuals
    return whiten(thin(problem.noise.chain(z[problem.noise_index]), design.gaps(design.rows)), residuals)[0]


def drawn_innovations(problem: Problem, posterior: Posterior) -> Array:
    """Return standardized innovations at one seeded draw of θ."""
    theta = posterior.draw(seeded(3), 1)
    return innovations(problem, posterior.z, theta)[:, 0] / posterior.evaluation.scale**0.5


def portmanteau(errors: Array, lags: Array, method: str, fitted: int) -> Array:
    """Return Ljung-Box or Box-Pierce statistics and their p-values, shape (2, len(lags))."""
    count, top = len(errors), int(lags.max())
    if not 0 < lags.min() <= top < count:
        raise ValueError(f"lags must lie between 1 and {count - 1}")
    centred = errors - errors.mean()
    products = correlate(np.append(centred, np.zeros(top)), centred)
    weights = (count + 2) / (count - np.arange(1, top + 1)) if method == "ljungbox" else 1.0
    statistics = count * np.cumsum(weights * (products[1:] / products[0]) ** 2)[lags - 1]
    return np.array([statistics, stats.chi2.sf(statistics, lags - fitted)])
