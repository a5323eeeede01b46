"""The one score: a log density of all the usable rows, plus the log prior of the structure."""

import math
from dataclasses import replace

import numpy as np

from ..data.record import Track
from ..engines.iterative.burg import fit_track
from ..kalman.compiled import Array
from ..kalman.filter import whiten
from ..problem.convolutional import Problem
from ..problem.rows import Driver, moves, resting_value, usable_rows
from ..terms.noise import Noise
from ..terms.specification import Past, Specification
from . import constants
from .candidate import Candidate, rings, swings, time_constant, unexplained


def cost(spec: Specification, problem: Problem) -> float:
    """Return minus the log prior of a structure. The noise's parameters are charged by Schwarz's rule."""
    rows = math.log(problem.design.dof)
    total = len(spec.noise.parameters) * rows / 2 + constants.INTEGRATOR * len(spec.integrated)
    total += constants.EFFECT * (spec.slope > bool(spec.integrated)) + (constants.EFFECT + rows) * len(
        spec.shifts + spec.cycles
    )
    total += constants.WALK * bool(spec.noise.walk)
    for branches in spec.branches.values():
        total += sum(constants.DELAY + math.log(delay) for delay in {each.delay for each in branches} if delay > 1)
        for branch in branches:
            total += constants.PARAMETER * (len(branch.kernel.hypers(1)) + 1)
            total += constants.KERNEL.get(branch.kernel.name, 0.0) + constants.FREQUENCY * bool(branch.carrier)
    for name, (level, transient) in spec.pasts.items():
        if transient:
            total += constants.TRANSIENT * math.log10(transient) ** 2 * (name not in spec.integrated)
        elif name not in spec.integrated:
            total += constants.REST * (level == "zero" or 2 * (not may_rest(problem.records[0].inputs[name].values)))
    return total


def is_slow(values: Array) -> bool:
    """Return whether a series moves little in a step."""
    return bool(np.nanvar(np.diff(values)) < 0.1 * np.nanvar(values))


def may_rest(values: Array) -> bool:
    """Return whether an input could have rested at its first value: it is slow, or it opens with a plateau."""
    head = values[:2000]
    return is_slow(head) or not moves(head)[0] or resting_value(head) is not None


def first_past(values: Array) -> Past:
    """Return the first guess: an input that moves slowly was near its first value, and any other near its mean."""
    known = values[~np.isnan(values)]
    if (rest := resting_value(known)) is not None:
        return Past("first" if rest == known[0] else "last", 0.0)
    return Past("first" if is_slow(known) else "mean", 1.0)


def score(candidate: Candidate) -> float:
    """Return a candidate's score. Its llf lacks the rows that it leaves out, and a prior on the effects it adds."""
    problem = candidate.problem
    spec = candidate.spec
    total = candidate.llf - cost(candidate.spec, candidate.problem)
    for name in spec.integrated:  # a running sum that comes back to zero is no integrator
        total_of = problem.taps(name).total
        posterior = candidate.posterior
        if total_of(posterior.mean[:, None]).item() ** 2 < constants.LEVEL**2 * posterior.variance_of(total_of).item():
            return -math.inf
    single = [term for name in spec.branches if candidate.is_rough(name) for term in candidate.terms(name)]
    if single and not spec.reverberates() and all(swings(term) < constants.FEWEST_SWINGS for term in single):
        return -math.inf  # knots follow what is so smooth, and leave the other proposers something to work on
    asked = replace(spec, integrated={}, slope=False, noise=candidate.request.noise).polynomial
    optional = [k for k in problem.scaling.effects if k.startswith(("trend.shift", "cycles."))]
    optional += [k for k in spec.polynomial if k not in asked]
    outliers = sum(len(record.outliers) for record in problem.records)
    if optional or outliers:
        unit = math.log(2 * math.pi * candidate.posterior.evaluation.scale * problem.unit**2) / 2
        total -= outliers * (unit + constants.OUTLIER)
        sizes = dict(zip(problem.scaling.effects, (candidate.posterior.mean + problem.offset[:, 0])[problem.effects]))
        for name in optional:  # each has a normal prior of its own size, as a response does
            size = max(abs(sizes[name]) / candidate.posterior.evaluation.scale**0.5, 0.5)
            total -= unit + math.log(size / problem.scaling.effects[name].scale) + 0.5
    for term in (term for name in spec.branches for term in candidate.terms(name)):
        usual = 1.0 if rings(term, candidate.length) else constants.USUAL_TIME
        total -= constants.SLOW * min(max(math.log(time_constant(term) / candidate.length / usual), 0), 6)
    if any(past.transient and spec.onset(name) > 1 for name, past in spec.pasts.items()):
        total += _before_onset(candidate)
    return total


def _before_onset(candidate: Candidate) -> float:
    """Return the log density of the rows that a late response to unknown input puts out of the fit.

    There that response is noise, like what it and the noise make together in the other rows: about AR(3).
    """
    problem = candidate.problem
    spec = candidate.spec
    design = candidate.problem.design
    prompt = replace(spec, pasts={name: past._replace(transient=0) for name, past in spec.pasts.items()})
    lost = []
    for record, start in zip(problem.records, design.starts):
        lost.append(start + usable_rows(record, prompt, {k: Driver.of(record, k, spec) for k in spec.lags})[0])
    rows = np.setdiff1d(np.concatenate(lost), design.rows, assume_unique=True)
    if len(rows) == 0:
        return 0.0
    theta = candidate.posterior.mean.copy()
    for block, span, where in zip(problem.prior.blocks, design.spans, design.columns):
        theta[where] *= not (
            block.input in spec.pasts
            and spec.pasts[block.input].transient
            and span.first > max(spec.onset(block.input) / 2, 1)
        )
    left = unexplained(problem, theta)
    left -= left[design.rows].mean()
    order = (
        min(max(3, problem.noise.order), len(design.rows) // 4)
        if len(design.rows) > 0.8 * (design.rows[-1] - design.rows[0])
        else 0
    )
    reflections = fit_track(Track(left[design.rows]), order, order, len(design.rows))
    variance = max(np.mean(left[design.rows] ** 2) * np.prod(1 - reflections**2), candidate.posterior.evaluation.scale)
    errors, logs = whiten(Noise(order).along(np.arctanh(reflections), design.gaps(rows)), left[rows, None])
    # The other terms' transients are in these rows too. But a change in the noise must not pay for a long, faint delay.
    if variance > 1.5 * candidate.posterior.evaluation.scale or len(rows) < len(design.rows) / 20:
        variance = max(variance, np.mean(errors**2))
    return -float((errors[:, 0] ** 2 / variance + logs + math.log(2 * math.pi * variance * problem.unit**2)).sum()) / 2
