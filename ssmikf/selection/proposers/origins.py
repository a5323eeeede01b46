"""Proposals about what lies outside the record: the input's past, and an integrator."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ... import kernels
from ...problem.rows import moves, resting_value, steadied
from ...terms.noise import Noise
from ...terms.specification import Past
from ..candidate import Candidate, Proposal, Term, decay, time_constant, with_noise
from ..score import may_rest
from .responses import afresh, first_term, outline

_EXP = kernels.Exp()
_SS = kernels.SS()
_SMOOTH = kernels.SSMiS2()


def pasts(best: Candidate) -> Iterator[Proposal]:
    """Rest at the first value or at zero, or a transient of another size. Many inputs change together."""
    problem = best.problem
    present = best.spec.pasts
    names = [name for name in present if problem.records[0].inputs[name].start > -best.spec.lags[name][-1]]
    # Among many changes of an input, the first few rows of a long record hardly matter.
    names = [k for k in names if moves(problem.records[0].inputs[k].values).sum() < 10 * best.spec.lags[k].stop + 1000]
    names = [name for name in names if not best.spec.reverberates(name)]  # the opening fit has seen to those
    for group in [names] * bool(names) if problem.many_inputs else [[name] for name in names]:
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


def _leaks(best: Candidate, name: str, others: dict[str, float]) -> Iterator[Proposal]:
    """A slow response in place of an integrator, or a trend, which may be all that the running sum explained."""
    spec = best.spec
    terms = best.terms(name)
    branch = first_term(terms[0][0].delay)[0]
    time, size = outline(best, name)
    time = max(time, 0.5)
    slow = best.length / 2
    rise = branch._replace(kernel=_SS), {"snr": size + 2 * math.log(time)} | decay(_SS, time / 2)
    fall = branch._replace(kernel=_EXP), {"snr": size + math.log(time * slow)} | decay(_EXP, slow / 2)
    shapes: list[list[Term]] = [
        [rise, fall],
        [(branch._replace(kernel=_SMOOTH), {})],
        [(branch._replace(kernel=_SS), {})],
    ]
    slope = bool(others) and spec.slope
    for past in Past("first", 1.0), Past("first", 0.0), Past("mean", 1.0):
        if past.level == "first" or spec.slope:
            for shape in shapes:
                yield best.with_terms(name, shape, integrated=others, slope=slope, pasts=spec.pasts | {name: past})
    yield best.with_terms(name, [(branch, {})], integrated=others, slope=True)


def integrators(best: Candidate, name: str) -> Iterator[Proposal]:
    """The input's running sum in its place, or the other way round."""
    spec = best.spec
    record = best.problem.records[0]
    terms = best.terms(name)
    if best.request.lags[name] or spec.own or name not in spec.pasts or len(best.problem.records) > 1:
        return
    values = record.inputs[name].values
    (branch, _) = first_term(terms[0][0].delay)
    slow = max(map(time_constant, terms)) > best.length / 30
    smooth = branch._replace(kernel=_SMOOTH)
    others = {other: level for other, level in spec.integrated.items() if other != name}
    if name in spec.integrated:
        yield from _leaks(best, name, others)
    elif not slow and best.persistence < 4:
        return
    # The input at which the output holds still is its first value, or zero, or is left to a linear trend.
    rest = steadied(values[0], values) if may_rest(values) else 0.0
    for level, slope in sorted({(rest, False), (0.0, False), (float(np.nanmean(values)), True)}):
        if level or abs(np.nanmean(values)) < 3 * np.nanstd(values):
            changes = {
                "integrated": others | {name: level},
                "pasts": spec.pasts | {name: Past("first", 10 / len(values) * slope)},
            }
            proposal = best.with_terms(name, terms if name in spec.integrated else [(smooth, {})], **changes)
            proposal = proposal._replace(spec=replace(proposal.spec, slope=slope or (spec.slope and bool(others))))
            if (
                name in spec.integrated
                or (fresh_start := afresh(best, proposal)) is proposal
                or spec.noise.nonstationary
            ):
                yield proposal
            if name not in spec.integrated and fresh_start is not proposal:
                yield fresh_start._replace(spec=replace(fresh_start.spec, slope=proposal.spec.slope))
            # A slow response and its transient are supple enough to hide a drift, and an integrator is not.
            if name not in spec.integrated and best.request.auto_noise and not spec.noise.nonstationary and slow:
                yield with_noise(proposal, Noise(walk=1), {"trend.ratio": -3.0}, 1.0)
