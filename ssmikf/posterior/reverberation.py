"""The reverberation time of a response.

Schroeder's integral is the energy that is left after lag k, E(k) = sum over j ≥ k of g(j)². A line is fitted to
10 log10 E(k) / E(0) from -5 dB down, and the reverberation time is how long that line takes to fall by 60 dB.
"""

import numpy as np

from ..kalman.compiled import Array
from .marginal import Marginal, quantile
from .responses import Response

_START = 5.0  # dB; the direct sound is no part of the decay
_DECIBELS = 10 / np.log(10)


def schroeder(energies: Array, fall: float) -> tuple[float, Array]:
    """Return the log of the reverberation time in lags, or NaN if there is none, and its gradient in the `energies`."""
    left = np.cumsum(energies[::-1])[::-1]
    high, low = left[0] * 10 ** (-np.array([_START, _START + fall]) / 10)
    lags = np.flatnonzero((left < high) & (left > low))
    if len(lags) < 2 or left[lags[0]] == left[lags[-1]]:
        return np.nan, np.zeros(len(energies))
    weights = (lags - lags.mean()) / (len(lags) * lags.var())
    slope = weights @ np.log(left[lags])
    pulls = np.zeros(len(energies))
    pulls[lags] = weights / left[lags]
    return float(np.log(-60 / _DECIBELS / slope)), -pulls.cumsum() / slope


def reverberation(response: Response, fall: float) -> Marginal:
    """Return the log of the reverberation time in lags, over a `fall` in dB, from the taps' expected energies."""
    if response.integrates or response.support < response.lags.start + 2:
        return Marginal(np.full(1, np.nan), np.full(1, np.nan))
    response = response.over(range(response.lags.start, response.support))
    taps, sd = response.increments()
    expected, gradient = schroeder(taps**2 + sd**2, fall)
    noise = response.weighted(2 * taps * gradient)[1]
    # The energy in the taps' variance decays as the prior says. A 95% band reaches to the time without any of it.
    supplied = np.nan_to_num(expected - schroeder(taps**2, fall)[0], nan=np.inf, posinf=np.inf)
    return Marginal(np.array([expected]), np.hypot(noise, supplied / quantile(0.05)))
