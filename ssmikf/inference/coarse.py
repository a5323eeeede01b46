"""A look at a long record in block means, for a response so slow that the noise model has taken it.

Sampled finely, such a response moves far less in a step than the measurement noise does. An
autoregression follows it, and the innovations show no echo. Block means bring it out at little cost.
"""

import math
from typing import NamedTuple

import numpy as np

from ..data.record import Record, Track
from ..kalman.compiled import Array
from ..kernels import DC
from ..terms.noise import Noise
from ..terms.problem import assemble
from ..terms.specification import Specification
from .residuals import residuals
from .slow_modes import QUIET, SLOW
from .trials import Trial

_BLOCKS, _LAGS, _TAPS = 300, 180, 900  # the most of each; the last is for all inputs together
_MISSED = 0.2  # a fit that leaves less of the block means' variance has found the response
_CLEAR = 4.0  # in sd


class Glimpse(NamedTuple):
    """A response as block means show it: its last lag, and a DC kernel's z by name."""

    last: int
    values: dict[str, float]


def glimpses(trial: Trial) -> dict[str, Glimpse]:
    """Return the responses of the inputs that explain slow residuals."""
    problem, design, noise = trial.problem, trial.problem.design, trial.spec.noise
    k = int(np.argmax([len(record) for record in problem.records]))
    record = problem.records[k]
    if len(record) < 3 * _BLOCKS or not (noise.walk or noise.differences or trial.noise_radius >= SLOW):
        return {}
    size = -(-len(record) // _BLOCKS)

    def row_means(used: Array) -> Array:
        values = np.full(design.rows[-1] + 1, np.nan)
        values[design.rows] = used
        return _means(Track(values, -int(design.starts[k])), len(record), size)

    left = row_means(residuals(problem, trial.posterior.mean[:, None])[:, 0])
    whole = row_means(design.target.window(0, int(design.rows[-1]) + 1)[design.rows])
    if np.isnan(left).all() or np.nanvar(left) <= _MISSED * np.nanvar(whole):
        return {}
    means = {name: _means(track, len(record), size) for name, track in record.inputs.items()}
    inputs = {name: Track(each).trimmed() for name, each in means.items() if np.nanmax(each) > np.nanmin(each)}
    if not inputs:
        return {}
    coarse = Record(record.name, left, inputs, {}, None)
    lags = dict.fromkeys(inputs, range(min(_LAGS, _TAPS // len(inputs) + 1)))
    spec = Specification(lags, {name: DC() for name in inputs}, Noise(1), "c", "auto")
    try:
        fit = Trial.of(assemble([coarse], spec, pads=[problem.pads[k]]), QUIET)
    except ValueError:  # too few block means, or constant ones
        return {}
    found, noises = {}, fit.posterior.evaluation.scale * fit.problem.unit**2 / trial.posterior.evaluation.scale
    for name in inputs:
        mean, sd = fit.taps(name)
        if np.abs(mean / sd).max() > _CLEAR:
            last = int(np.flatnonzero(np.abs(mean) > 0.005 * np.abs(mean).max())[-1]) + 1
            units = {f"{name}.snr": noises, f"{name}.alpha": 1.0, f"{name}.delta": 1.0}
            found[name] = Glimpse(size * last, {k: fit.values[k] + math.log(unit / size) for k, unit in units.items()})
    return found


def _means(track: Track, length: int, size: int) -> Array:
    """Return the means of what is known in each block of `size` rows."""
    blocks = track.window(0, -(-length // size) * size, np.nan).reshape(-1, size)
    counts = np.count_nonzero(~np.isnan(blocks), axis=1)
    return np.nansum(blocks, axis=1) / np.where(counts, counts, np.nan)
