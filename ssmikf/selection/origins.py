"""Proposals about what lies outside the record: the input's past, an integrator, and tails too faint to see."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import kernels
from ..problem.rows import moves, resting_value, steadied
from ..terms.specification import Branch, Past
from . import constants
from .candidate import Candidate, Proposal, Term, Values, decay, time_constant
from .responses import afresh, first_term
from .score import restless

_TC, _DC, _SS, _OSC = kernels.TC(), kernels.DC(), kernels.SS(), kernels.Osc()
_SMOOTH = kernels.SSMiS2()


def pasts(best: Candidate) -> Iterator[Proposal]:
    """Rest at the first value or at zero, or a transient of another size. Many inputs change together."""
    problem, present = best.problem, best.spec.pasts
    names = [name for name in present if problem.records[0].inputs[name].start > -best.spec.lags[name][-1]]
    # Among many changes of an input, the first few rows of a long record hardly matter.
    names = [k for k in names if moves(problem.records[0].inputs[k].values).sum() < 10 * best.spec.lags[k].stop + 1000]
    for group in [names] * bool(names) if problem.crowded else [[name] for name in names]:
        level, transient = present[group[0]]
        values = problem.records[0].inputs[group[0]].values
        if moves(values)[0] and resting_value(values) is not None:
            continue  # no rows come before the test, so the data cannot tell
        options = [Past(level, 10 * transient), Past(level, transient / 10)] if transient else [Past(level, 0.1)]
        if group[0] in best.spec.integrated:
            options = [*options, Past(level, 0.0)] if transient else [Past(level, 10 / len(values))]
        else:
            options += [Past("first", 0.0), Past("first", transient or 1.0), Past("mean", transient or 1.0)]
            options += [Past("zero", 0.0)] * bool(
                steadied(values[0], values)
                and np.nanmin(values) - np.nanstd(values) <= 0 <= np.nanmax(values) + np.nanstd(values)
            )
        for past in (past for past in options if not (best.large and past.transient)):
            yield best.changed("none", pasts=present | dict.fromkeys(group, past))
        # A transient that was left out looks like slow noise, and cannot gain while that noise stays.
        unsettled = best.changed(pasts=present | dict.fromkeys(group, Past(level, 1.0)))
        if not transient and not best.large and (fresh := afresh(best, unsettled)) is not unsettled:
            yield fresh


def integrators(best: Candidate, name: str) -> Iterator[Proposal]:
    """The input's running sum in its place, or the other way round."""
    spec, record, terms = best.spec, best.problem.records[0], best.terms(name)
    if best.request.lags[name] or name not in spec.pasts or len(best.problem.records) > 1:
        return
    values, (branch, _) = record.inputs[name].values, first_term(terms[0][0].delay)
    others = {other: level for other, level in spec.integrated.items() if other != name}
    if name in spec.integrated:
        # A trend may be all that the running sum explained.
        shapes = [(_SMOOTH, bool(others)), (_SS, bool(others)), (_TC, True)]
        for past, (kernel, slope) in itertools.product(
            [Past("first", 1.0), Past("first", 0.0), Past("mean", 1.0)], shapes
        ):
            fresh: list[Term] = [(branch._replace(kernel=kernel), {})]
            yield best.with_terms(name, fresh, integrated=others, slope=slope, pasts=spec.pasts | {name: past})
    elif max(map(time_constant, terms)) < best.length / 30 and best.persistence < 4:
        return
    # The input at which the output holds still is its first value, or zero, or is left to a linear trend.
    rest = 0.0 if restless(values) else steadied(values[0], values)
    for level, slope in sorted({(rest, False), (0.0, False), (float(np.nanmean(values)), True)}):
        if level or abs(np.nanmean(values)) < 3 * np.nanstd(values):
            changes = {
                "integrated": others | {name: level},
                "pasts": spec.pasts | {name: Past("first", 10 / len(values) * slope)},
            }
            proposal = best.with_terms(name, terms if name in spec.integrated else [(branch, {})], **changes)
            proposal = proposal._replace(spec=replace(proposal.spec, slope=slope or (spec.slope and bool(others))))
            if name in spec.integrated or (fresh_start := afresh(best, proposal)) is proposal or spec.noise.wanders:
                yield proposal
            if name not in spec.integrated and fresh_start is not proposal:
                yield fresh_start._replace(spec=replace(fresh_start.spec, slope=proposal.spec.slope))


def _simple(term: Term) -> bool:
    time = time_constant(term)
    return term[0].kernel.name == "exp" or time < 0.3 or math.exp(term[1].get("delta", 0.0)) * time < 0.02


def tails(best: Candidate, name: str) -> Iterator[Proposal]:
    """A further term, slower or rougher, of a size that the response or the disturbance suggests."""
    terms, problem, taps = best.terms(name), best.problem, best.problem.taps(name)
    variance, mean = best.posterior.evaluation.scale, taps(best.posterior.mean)
    unit = problem.scaling.inputs[name].scale ** 2 * variance
    # Whatever is slow in the disturbance could be a response.
    gain = (
        max(np.abs(mean.cumsum()).max() ** 2, variance * (best.persistence - 1), variance / problem.design.dof) ** 0.5
    )
    first = terms[0][0].delay
    time = max(np.average(np.arange(len(mean)) + taps.lags.start, weights=np.abs(mean) + 1e-300) - first, 1.5)

    # A clear response that is one tap, exponential or mode is evidence of a simple plant.
    simple = all(_simple(term) and best.snr(name, term) * problem.design.dof > 100 for term in terms)

    def beside(branch: Branch, energy: float, shape: Values, odds: float) -> Proposal:
        """The branch's `delay` says how much earlier than the response it sets in."""
        branch = branch._replace(delay=max(first - branch.delay, taps.lags.start, 0), length=2**40)
        term = branch, {"snr": math.log(energy / unit + 1e-300)} | shape
        proposal = best.with_terms(name, [*terms, term], tune="none")
        label = proposal.spec.labels(name)[[each is term[0] for each in proposal.spec.branches[name]].index(True)]
        return proposal._replace(odds=odds * (constants.SIMPLE if simple else 1), size=f"{label}.snr")

    energy, early = max(float(mean @ mean), variance / problem.design.dof), 2 + int(time / 2)
    shape = decay(_DC, min(constants.RIPPLE_TIME * (time + 0.5), best.length)) | {"delta": -math.log(2 + time / 8)}
    yield beside(Branch(_DC, early, 0, constants.SPACINGS[1]), energy, shape, constants.RIPPLE)
    shape = decay(_OSC, min(time + 1, best.length)) | {"delta": -1.0, "omega": math.log(3.1)}
    yield beside(Branch(_OSC, early, 0, constants.SPACINGS[0], 1.0, 3.1), 2 * energy, shape, constants.ROUGHNESS)
    longest, odds = len(best.request.lags[name] or range(2 * best.length)), constants.TAIL
    while (time := 4 * time) < longest and odds > constants.LEAST_WEIGHT:
        yield beside(
            Branch(_TC, 0, 0, constants.SPACINGS[0]),
            (constants.TAIL_GAIN * gain) ** 2 / (2 * time),
            decay(_TC, time),
            odds,
        )
        odds *= constants.TAIL_FALL
        gain *= constants.TAIL_FALL


def drifts(best: Candidate) -> Iterator[Proposal]:
    """A random walk beside noise that seems stationary."""
    noise = best.spec.noise
    if not noise.wanders and noise.order <= 2 and best.spec.polynomial:
        variance = constants.DRIFT_VARIANCE * noise.chain(best.z[best.problem.noise_index]).initial[0, 0]
        start = best.values | {"trend.ratio": math.log(variance / best.length)}
        yield Proposal(
            replace(best.spec, noise=replace(noise, walk=1)), start, "none", constants.DRIFT, size="trend.ratio"
        )
