"""Residuals that tests can be run on.

Residuals at the posterior mean are too small and too smooth, so tests on them reject too often.
At a draw from the posterior they are exactly independent and standard normal under the model.
"""

import numpy as np
from scipy import special, stats

from ..kalman.chain import Chain
from ..kalman.compiled import Array
from ..kalman.filter import whiten
from ..problem.convolution import correlate
from ..problem.convolutional import Problem
from .base import Posterior


def residuals(problem: Problem, theta: Array, data: bool = True) -> Array:
    """Return y - Z θ in the rows used, or without `data` just -Z θ, for θ of shape (size, k)."""
    design = problem.design
    low = int(design.rows[0])
    high = int(design.rows[-1]) + 1
    return (data * design.target.window(low, high)[:, None] - design.apply(theta, low, high))[design.rows - low]


def noise_chain(posterior: Posterior) -> Chain:
    """Return the noise's chain over the rows used."""
    problem = posterior.problem
    return problem.noise.along(posterior.z[problem.noise_index], problem.design.gaps(problem.design.rows))


def innovations(posterior: Posterior, theta: Array, data: bool = True) -> Array:
    """Return `residuals`, whitened. The user's weights count, and Student's, which come from these, do not."""
    problem = posterior.problem
    values = residuals(problem, theta, data)
    values = values if problem.noise.white else whiten(noise_chain(posterior), values)[0]
    weights = problem.design.weights
    return values if weights is None or problem.df < np.inf else values * np.sqrt(weights)[:, None]


def drawn_innovations(posterior: Posterior) -> Array:
    """Return standard normal innovations at one seeded draw of θ."""
    errors = innovations(posterior, posterior.one_draw())[:, 0] / posterior.evaluation.scale**0.5
    df = posterior.problem.spec.df
    return errors if df == np.inf else -np.sign(errors) * special.ndtri(special.stdtr(df, -np.abs(errors)))


def autocorrelations(errors: Array, top: int) -> Array:
    """Return those at lags 1 to `top`."""
    centred = errors - errors.mean()
    products = correlate(np.append(centred, np.zeros(top)), centred)
    return products[1:] / products[0]


def portmanteau(errors: Array, lags: Array, method: str, fitted: int) -> Array:
    """Return Ljung-Box or Box-Pierce statistics and their p-values, shape (2, len(lags))."""
    count = len(errors)
    top = int(lags.max())
    if not 0 < lags.min() <= top < count:
        raise ValueError(f"lags must lie between 1 and {count - 1}")
    weights = (count + 2) / (count - np.arange(1, top + 1)) if method == "ljungbox" else 1.0
    statistics = count * np.cumsum(weights * autocorrelations(errors, top) ** 2)[lags - 1]
    return np.array([statistics, stats.chi2.sf(statistics, lags - fitted)])
