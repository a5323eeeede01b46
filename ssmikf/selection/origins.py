"""Proposals about what lies outside the record: the input's past, an integrator, and tails too faint to see."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import kernels
from ..terms.specification import Branch, Past
from . import constants
from .candidate import Candidate, Proposal, decay, time_constant
from .responses import first_term

_TC = kernels.TC()


def pasts(best: Candidate) -> Iterator[Proposal]:
    """Rest at the first value or at zero, or a transient of another size. Many inputs change together."""
    problem, present = best.problem, best.spec.pasts
    names = [name for name in present if problem.records[0].inputs[name].start > -best.spec.lags[name][-1]]
    for group in [names] * bool(names) if problem.crowded else [[name] for name in names]:
        level, transient = present[group[0]]
        values = problem.records[0].inputs[group[0]].values
        options = [Past(level, 10 * transient), Past(level, transient / 10)] if transient else [Past(level, 0.1)]
        if group[0] in best.spec.integrated:
            options = [*options, Past(level, 0.0)] if transient else [Past(level, 10 / len(values))]
        else:
            options += [Past("first", 0.0), Past("first", transient or 1.0), Past("mean", transient or 1.0)]
            options += [Past("zero", 0.0)] * bool(
                values[0] and np.nanmin(values) - np.nanstd(values) <= 0 <= np.nanmax(values) + np.nanstd(values)
            )
        for past in options:
            yield best.changed(pasts=present | dict.fromkeys(group, past))


def integrators(best: Candidate, name: str) -> Iterator[Proposal]:
    """The input's running sum in its place, or the other way round."""
    spec, record, terms = best.spec, best.problem.records[0], best.terms(name)
    if best.request.lags[name] or name not in spec.pasts or len(best.problem.records) > 1:
        return
    values, fresh = record.inputs[name].values, [first_term(terms[0][0].delay)]
    others = {other: level for other, level in spec.integrated.items() if other != name}
    if name in spec.integrated:
        past = Past("first" if spec.pasts[name].transient == 0 else "mean", float(spec.pasts[name].transient > 0))
        yield best.with_terms(name, fresh, integrated=others, slope=bool(others), pasts=spec.pasts | {name: past})
    elif max(map(time_constant, terms)) < best.length / 30:
        return
    # The input at which the output holds still is its first value, or zero, or is left to a linear trend.
    for level, slope in {(float(values[0]), False), (0.0, False), (float(np.nanmean(values)), True)}:
        if level or abs(np.nanmean(values)) < 3 * np.nanstd(values):
            past = Past("first", 10 / len(values) * slope)
            changes = {"integrated": others | {name: level}, "slope": slope or spec.slope and bool(others)}
            yield best.with_terms(name, fresh, pasts=spec.pasts | {name: past}, **changes)


def tails(best: Candidate, name: str) -> Iterator[Proposal]:
    """A further, slower term whose gain is of the size of the response. One that gains much is tuned as a rival."""
    terms, problem = best.terms(name), best.problem
    if (
        len(terms) >= constants.MOST_BRANCHES
        or problem.design.size > constants.MOST_EXACT / 2
        and not problem.design.on_knots
    ):
        return
    taps, unit = problem.taps(name), problem.scaling.inputs[name].scale ** 2 * best.posterior.evaluation.scale
    mean = taps(best.posterior.mean)
    gain = max(np.abs(mean.cumsum()).max(), problem.design.dof**-0.5 * best.posterior.evaluation.scale**0.5)
    first = terms[0][0].delay
    time = max(np.average(np.arange(len(mean)) + taps.lags.start, weights=np.abs(mean) + 1e-300) - first, 1.5)
    longest, odds = len(best.request.lags[name] or range(2 * best.length)), constants.TAIL
    branch = Branch(_TC, first, 2**40, constants.SPACINGS[0])
    while (time := 4 * time) < longest and odds > constants.LEAST_WEIGHT:
        for share in constants.TAIL_GAINS:
            values = {"snr": math.log((share * gain) ** 2 / (2 * time * unit))} | decay(_TC, time)
            yield best.with_terms(name, [*terms, (branch, values)], tune="none")._replace(odds=odds)
        odds /= 2


def drifts(best: Candidate) -> Iterator[Proposal]:
    """A random walk beside noise that seems stationary."""
    noise = best.spec.noise
    for size in constants.DRIFT_SIZES if not noise.wanders and noise.order <= 2 and best.spec.polynomial else ():
        variance = noise.chain(best.z[best.problem.noise_index]).initial[0, 0]
        start = best.values | {"trend.ratio": math.log(size * variance / best.length)}
        yield Proposal(replace(best.spec, noise=replace(noise, walk=1)), start, "none", constants.DRIFT)
