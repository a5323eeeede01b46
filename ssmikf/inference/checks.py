"""What the data say about a fitted model's assumptions."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..data.record import Track
from ..engines.burg import fit_track
from ..kalman.compiled import Array
from ..terms.parameters import levinson
from ..terms.problem import TooFewRows
from . import windows
from .echoes import Echoes
from .trials import Trial


class Finding(NamedTuple):
    """Something to tell the user. It is `grave` if the data cannot give the answer."""

    input: str
    check: str
    grave: bool
    text: str


def examine(trial: Trial, errors: Array, automatic: Collection[str]) -> list[Finding]:
    """Check each input of a fit, given its drawn innovations and the inputs whose window was automatic."""
    findings = []
    for name, lags in trial.spec.lags.items() if len(errors) >= 30 else ():
        echoes = Echoes(trial.problem, errors, name)
        findings += _feedback(trial, echoes, name) + _unexcited(trial, name)
        if name in trial.spec.integrated:
            findings.append(
                Finding(name, "integrator", False, f"The output integrates {name}, so there is no finite gain.")
            )
        elif lags.stop > 0:
            findings += _window(trial, echoes, name, name in automatic)
    return findings


def _feedback(trial: Trial, echoes: Echoes, name: str) -> list[Finding]:
    chance, sign = echoes.feedback()
    if chance >= 1e-3:
        return []
    text = f"There is feedback: {name} follows earlier disturbances of the output (p = {chance:.1g})."
    if 0 in trial.spec.lags[name]:
        mean, sd = trial.taps(name)
        # Feedback within one step leaves a false tap at lag 0, of the feedback's own sign.
        if chance < 1e-5 and sign * mean[0] > 3 * sd[0]:
            text += " It may act within one step, which would falsify every tap; if the plant cannot, start lags at 1."
            return [Finding(name, "feedback", True, text)]
    return [Finding(name, "feedback", False, text + " The estimate relies on the noise model being right.")]


def _window(trial: Trial, echoes: Echoes, name: str, automatic: bool) -> list[Finding]:
    lags, limit = trial.spec.lags[name], windows.longest_lag(trial, name)
    unfinished = len(lags) >= 8 and windows.lingers(trial, name, 0.1, 4)
    if automatic:
        text = f"The response to {name} has not died away by lag {lags[-1]}, so its gain is only the sum so far."
        return [Finding(name, "window", False, text)] if unfinished else []
    reach = echoes.reach(limit)
    if not reach and unfinished and limit > lags[-1] and trial.spec.initial != "nw":
        try:  # a step test, or slow noise, hides the rest from the innovations
            longer = trial.changed(lags=trial.spec.lags | {name: range(lags.start, min(2 * lags.stop, limit + 1))})
        except TooFewRows:
            return []
        if len(longer.problem.design.rows) == len(trial.problem.design.rows) and longer.llf > trial.llf + 6:
            reach = longer.spec.lags[name][-1]
    text = f"The window of {name} is too short: it ends at lag {lags[-1]}, and the response reaches about lag {reach}."
    return [Finding(name, "window", True, text + " Give more lags, or lags='auto'.")] if reach else []


def _unexcited(trial: Trial, name: str) -> list[Finding]:
    """Look for a band in which the input's changes have a millionth of their mean power."""
    changes = np.nan_to_num(np.diff(trial.problem.records[0].inputs[name].values))
    order = min(24, len(changes) // 8, len(trial.spec.lags[name]) - 1)
    if order < 4 or trial.problem.pads[0][name] is not None or not changes.any():
        return []
    reflections = fit_track(Track(changes / np.abs(changes).max()), order, order, len(changes), 1e-10)
    power = np.prod(1 - reflections**2) / np.abs(fft.rfft(np.append(1, -levinson(reflections)[0]), 512)) ** 2
    dead = (power < 1e-6)[16:]  # differencing itself empties the lowest frequencies
    if dead.mean() < 0.15:
        return []
    low, high = (16 + np.flatnonzero(dead)[[0, -1]]) / 512
    text = (
        f"{name} never excited most frequencies from {low:.2f} to {high:.2f} cycles per step, "
        "so there the response comes from the prior."
    )
    return [Finding(name, "excitation", True, text)]
