"""Which noise model the residuals call for."""

import math
from dataclasses import replace

import numpy as np

from ..data.record import Track
from ..engines.burg import prediction_gains, reflections_of
from ..engines.moments import Moments
from ..terms.design import Design
from ..terms.noise import Noise
from .residuals import residuals
from .trials import Trial

_MOST = 12  # the highest AR order tried
_AFFORDABLE = 1e6  # rows times coefficients, for noise that needs Z written out


def penalty(trial: Trial) -> float:
    """Return what a trial's noise parameters cost in llf, by Schwarz's rule."""
    return len(trial.spec.noise.parameters) * math.log(trial.problem.design.dof) / 2


def evidence(trial: Trial) -> float:
    """Return a trial's llf less that cost."""
    return trial.llf - penalty(trial)


def suggestion(trial: Trial) -> tuple[Noise, dict[str, float]]:
    """Return the autoregression that Schwarz's rule picks for the residuals, and its z by name."""
    rows, noise = trial.problem.design.rows, trial.spec.noise
    most = min(_MOST, len(rows) // 15)
    while most > 1 and np.count_nonzero(rows[most:] - rows[:-most] == most) < len(rows) / 3:
        most -= 1
    if most == 0:
        return replace(noise, order=0, ma=0, differences=0), {}
    if noise.walk or noise.seasons or np.count_nonzero(np.diff(rows) == 1) < len(rows) / 3:
        return noise, trial.noise_values
    values = np.zeros(rows[-1] + 1)
    values[rows] = residuals(trial.problem, trial.posterior.mean[:, None])[:, 0]
    alone = Design([], 0, Track(values), rows, trial.problem.design.starts)
    reflections = reflections_of(Moments(alone, Noise(most), since=0).patterns[-1].lagged)
    order = int(np.argmax(len(rows) * prediction_gains(reflections) - np.arange(most + 1) * math.log(len(rows))))
    return Noise(order), {f"ar.L{k + 1}": math.atanh(value) for k, value in enumerate(reflections[:order])}


def rivals(trial: Trial) -> list[tuple[Noise, dict[str, float]]]:
    """Return other noise models that are worth a fit, each with a start."""
    noise, design, first = trial.spec.noise, trial.problem.design, trial.noise_values.get("ar.L1", 0.0)
    found = [suggestion(trial)]
    partial = np.tanh([trial.noise_values[f"ar.L{k + 1}"] for k in range(noise.order)])
    if noise.order and design.dof * prediction_gains(partial)[-1] < 6 * penalty(trial):
        found.append((replace(noise, order=0), trial.noise_values if noise.wanders else {}))
    # An MA term takes at most half off the variance that AR(1) leaves, so it cannot stand in for much more.
    modest = noise.order < 2 or np.ptp(prediction_gains(partial)[1:]) < 1
    if len(design.rows) * design.size <= _AFFORDABLE and modest and not noise.wanders:
        # A slow disturbance under measurement noise is ARMA, and only a long autoregression mimics it.
        if noise.order >= 3 or (first > 1 and found[0][0] is noise):
            found.append((Noise(1, 0, 1), {"ar.L1": max(first, 1.0) + 0.5, "ma.L1": 0.5}))
        if noise.order >= 3 and abs(partial.sum()) > 0.8:
            found.append((Noise(0, 1, 1), {"ma.L1": 0.7}))
    return [(other, start) for other, start in found if other != noise and (trial.spec.polynomial or not other.wanders)]
