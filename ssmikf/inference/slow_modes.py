"""Slow or lightly damped modes that the noise model may have taken from the plant.

Once the noise holds such a mode it whitens it away, and no step of the search sees a reason to
move it. So the responses are offered it outright, with long windows and the noise started afresh.
"""

import math
from dataclasses import replace

from ..kernels import Kernel, Osc
from ..optimize.frequencies import resonances
from ..terms.problem import TooFewRows, assemble
from . import noise_choice, prior_choice, windows
from .residuals import residuals
from .trials import Trial

SLOW = 0.95  # the radius of a pole
QUIET = {"ar.L1": 0.3}  # where noise starts afresh
_AFFORDABLE = 900  # taps


def evidence(trial: Trial) -> float:
    """Return the llf less the costs of the noise and of each input's prior."""
    costs = sum(trial.llf - prior_choice.candidate_of(trial, name).evidence for name in trial.spec.lags)
    return trial.llf - costs - noise_choice.penalty(trial)


def label(trial: Trial) -> str:
    """Describe a trial's priors and noise."""
    return ", ".join([*(repr(trial.spec.kernels[name]) for name in trial.spec.lags), str(trial.spec.noise)])


def handovers(
    trial: Trial, given: dict[str, range | None], kernels: dict[str, Kernel | None]
) -> list[tuple[str, Trial]]:
    """Return `trial` with long windows, then fits in which an input, named beside each, starts with the mode."""
    problem, spec = trial.problem, trial.spec
    names = [name for name, lags in given.items() if lags is None]
    if not names or spec.integrated or trial.noise_radius < SLOW:
        return []
    lags = spec.lags | {name: range(windows.longest_lag(trial, name) + 1) for name in names}
    if sum(map(len, lags.values())) > _AFFORDABLE or any(len(k.parts) > 3 for k in spec.kernels.values()):
        return []
    try:
        long = assemble(problem.records, replace(spec, lags=lags))
    except TooFewRows:
        return []
    if not long.design.same_rows(problem.design):
        return []
    held = trial if lags == spec.lags else Trial.of(long, trial.values)
    spec = replace(long.spec, noise=replace(spec.noise, order=1, differences=0, ma=0))
    plain = Trial.of(long.variant(spec), trial.noise_values | QUIET)
    found, left = [(names[0], held), (names[0], plain)], residuals(problem, trial.posterior.mean[:, None])[:, 0]
    mode = {"snr": left.var() / trial.posterior.evaluation.scale, "omega": resonances(left, 1)[0]}
    for name in names:
        if kernels[name] is None:
            kernel, length = spec.kernels[name] + Osc(), len(lags[name])
            start = trial.values | QUIET | prior_choice.as_terms(prior_choice.candidate_of(trial, name))
            for hyper, value in (mode | {"alpha": 2 / length, "delta": 0.5 / length}).items():
                start[f"{name}.osc{len(kernel.parts)}.{hyper}"] = math.log(value)
            other = long.variant(replace(spec, kernels=spec.kernels | {name: kernel}))
            found.append((name, Trial.tuned(plain.engine.variant(other), start)))
    return found


def restated(trial: Trial, chosen: Trial, name: str) -> dict[str, float] | None:
    """Return a trial's z by name under the noise model of `chosen`, or None if that cannot mimic it."""
    ours, theirs = trial.spec.noise, chosen.spec.noise
    if any(trial.spec.kernels[other] is not chosen.spec.kernels[other] for other in trial.spec.lags if other != name):
        return None
    if ours != theirs and (ours.ma or ours.differences or theirs.differences or ours.order > max(theirs.order, 1)):
        return None
    return dict.fromkeys(chosen.noise_values, 0.0) | trial.values
