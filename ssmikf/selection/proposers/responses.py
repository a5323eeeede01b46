"""Proposals that change the terms of one input's response: their kernels, delays, knots and number."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ... import kernels
from ...terms.noise import Noise
from ...terms.specification import Branch, Past
from .. import constants
from ..candidate import Candidate, Proposal, Term, decay, rings, time_constant, with_noise, with_terms
from ..score import first_past, is_slow

_KERNELS = {name: kernels.get(name) for name in ("ssmis2", "dc", "ss", "tc", "exp")}


def first_term(delay: int = 0, length: int = 2**40) -> Term:
    """Return a term that could have any decay."""
    return Branch(_KERNELS["tc"], delay, length, constants.SPACINGS[0]), {}


def _each(best: Candidate, name: str) -> Iterator[tuple[Term, list[Term]]]:
    """Yield each term on knots that has not shrunk to nothing, with the others."""
    terms = best.terms(name)
    for k, term in enumerate(terms):
        if term[0].spacing and best.snr(name, term) * best.problem.design.dof > 1:
            yield term, terms[:k] + terms[k + 1 :]


def outline(best: Candidate, name: str) -> tuple[float, float]:
    """Return the mean lag of a response of one term, from its delay, and the log size that suits its taps."""
    taps = np.abs(best.problem.taps(name)(best.posterior.mean))[-best.spec.branches[name][0].length :] + 1e-100
    energy = taps @ taps / best.posterior.evaluation.scale / best.problem.scaling.inputs[name].scale ** 2
    return 2 * float(np.average(np.arange(len(taps)), weights=taps**2)), math.log(energy)


def afresh(best: Candidate, proposal: Proposal) -> Proposal:
    """Start a proposal under white noise with no trend of its own, so that a slow response is not left to them."""
    if not best.request.auto_noise or best.persistence < 1.5:
        return proposal
    proposal = proposal._replace(spec=replace(proposal.spec, shifts=(), slope=proposal.spec.slope > best.spec.slope))
    noise = replace(best.request.noise, order=1)
    return with_noise(proposal, noise, {"ar.L1": 0.0}, 1 / best.persistence)._replace(tune="both")


def restarts(best: Candidate) -> Iterator[Proposal]:
    """Scan the decays afresh: under other noise or beside other terms, another peak may be higher."""
    proposal = best.changed()
    for name in best.spec.branches:
        (branch, _), *others = best.terms(name)
        if branch.spacing and not branch.carrier:
            proposal = with_terms(proposal, name, [first_term(branch.delay), *others])
    if proposal.start != best.values:
        yield proposal
        if (fresh := afresh(best, proposal)) is not proposal:
            pasts = {name: Past(past.level, min(past.transient, 1.0)) for name, past in best.spec.pasts.items()}
            yield fresh._replace(spec=replace(fresh.spec, pasts=pasts))


def slow_noises(best: Candidate) -> Iterator[Proposal]:
    """The reverse: quick responses, and slow noise for the rest. A slow term and its transient can pass for a drift."""
    proposal = best.changed()
    quick = max(constants.USUAL_TIME * best.length / 4, 1)
    for name in best.spec.branches:
        terms = best.terms(name)
        kept = [term for term in terms if time_constant(term) <= 4 * quick or term[0].carrier * best.length > 40]
        if not kept:
            size = min(terms[0][1]["snr"] - math.log(1 + time_constant(terms[0]) / quick), 8.0)
            kept = [(first_term(terms[0][0].delay)[0], {"snr": size} | decay(_KERNELS["tc"], quick))]
        proposal = with_terms(proposal, name, kept) if kept != terms else proposal
    if proposal.start != best.values and best.spec.polynomial and not best.request.noise.nonstationary:
        ratio = math.log(1 / best.posterior.evaluation.scale / best.length)
        yield with_noise(proposal, Noise(walk=1), {"trend.ratio": min(ratio, 2.0)}, 1.0)
        yield with_noise(proposal, Noise(1), {"ar.L1": 2.0}, 1.0)


def smooth_drifts(best: Candidate) -> Iterator[Proposal]:
    """Plain responses beside a smooth drift, which is what a real plant's slight nonlinearity leaves of a step test.

    Without it, further terms and integrators would have to explain that misfit, and would extrapolate it.
    """
    spec = best.spec
    record = best.problem.records[0]
    ornate = spec.integrated or spec.slope or any(len(each) > 1 for each in spec.branches.values())
    if not (spec.polynomial and len(best.problem.records) == 1) or best.request.noise.nonstationary or best.rough:
        return
    if (
        spec.noise.walk == 2
        or not (ornate or spec.noise.walk)
        or not all(is_slow(u.values) for u in record.inputs.values())
    ):
        return
    pasts = {name: first_past(record.inputs[name].values) for name in spec.pasts}
    proposal = best.changed(integrated={}, slope=False, pasts=pasts)
    for name, branches in spec.branches.items():
        branch = first_term(branches[0].delay)[0]._replace(kernel=_KERNELS["ssmis2"])
        proposal = with_terms(proposal, name, [(branch, {})])
    # It starts as large as the output, since the likelihood is flat in a drift that is too small.
    ratio = 3 / best.posterior.evaluation.scale / best.length**3
    yield with_noise(proposal, Noise(walk=2), {"trend.ratio": math.log(ratio)}, 1.0)


def shapes(best: Candidate, name: str) -> Iterator[Proposal]:
    """Another kernel with the same decay."""
    for term, others in _each(best, name):
        for kernel in () if term[0].carrier else list(_KERNELS.values())[not (others or term[0].kernel.values) :]:
            if kernel.name != term[0].kernel.name or term[0].kernel.values:
                values = {"snr": term[1]["snr"]} | decay(kernel, time_constant(term))
                if kernel.name == "exp" and not others:  # its likelihood is sharp, so start from the taps themselves
                    time, size = outline(best, name)
                    values = {"snr": size} | decay(kernel, time / 2 + 0.05)
                yield best.with_terms(name, [(term[0]._replace(kernel=kernel), values), *others])


def smooth(best: Candidate, name: str) -> Iterator[Proposal]:
    """A smoother kernel with any decay. Under a rough one, a slow tail can pass for an integrator or for noise."""
    term, *others = best.terms(name)
    if others or term[0].carrier:
        return
    branch = term[0]._replace(length=2**40)
    if branch.kernel.name != "ssmis2" or time_constant(term) < best.length / 20:
        yield best.with_terms(name, [(branch._replace(kernel=_KERNELS["ssmis2"]), {})], tune="all")
    if best.persistence > constants.PROMINENT or time_constant(term) > best.length / 30:
        yield afresh(best, best.with_terms(name, [(branch._replace(kernel=_KERNELS["ss"]), {})]))


def splits(best: Candidate, name: str) -> Iterator[Proposal]:
    """A quick start and a slow tail, as two terms."""
    for (branch, values), others in _each(best, name):
        if others or rings((branch, values), best.length):
            return
        slow = Branch(branch.kernel, branch.delay, 2**40, branch.spacing)
        time, size = outline(best, name)
        time /= 2.5
        if (
            branch.kernel.name != "exp"
            and time > 0.5
            and best.snr(name, (branch, values)) * best.problem.design.dof > 100
        ):
            for quick, late in ("exp", "exp"), ("ss", "exp"), ("tc", "ss"):
                pairs = (_KERNELS[quick], time / 5, size - 1), (_KERNELS[late], min(time, best.length / 4), size)
                yield best.with_terms(name, [(slow._replace(kernel=k), {"snr": s} | decay(k, t)) for k, t, s in pairs])


def resolutions(best: Candidate, name: str) -> Iterator[Proposal]:
    """Closer knots, under the same kernel and under one that allows a rougher response."""
    for term, others in _each(best, name):
        branch, values = term
        for spacing in [each for each in constants.SPACINGS if each < branch.spacing][:1]:
            finer = branch._replace(spacing=spacing)
            if time_constant(term) * branch.spacing > 0.1 and finer.knots.size <= constants.MOST_KNOTS:  # type: ignore[union-attr]
                yield best.with_terms(name, [(finer, values), *others])
                if not branch.carrier and branch.kernel.name != "dc":
                    rough = {"snr": values["snr"]} | decay(_KERNELS["dc"], time_constant(term))
                    yield best.with_terms(name, [(finer._replace(kernel=_KERNELS["dc"]), rough), *others])


def delays(best: Candidate, name: str) -> Iterator[Proposal]:
    """A term sets in a step earlier or later, or where it first stands clear of zero, or halfway there."""
    window = best.request.lags[name] or range(int(0.9 * best.length))
    problem = best.problem
    posterior = best.posterior
    for k, (term, others) in enumerate(_each(best, name)):
        branch = term[0]
        taps = problem.taps(name)
        own = next(pair for pair in taps.spans if pair[0].knots == branch.knots and pair[0].first == branch.delay)
        where = np.arange(own[1].start, own[1].stop)
        sizes = np.abs(posterior.mean[where])
        clear = (sizes > 2.5 * np.sqrt(posterior.variance(where))) & (sizes > 0.1 * sizes.max())
        lags = branch.knots.lags.repeat(1 + bool(branch.carrier))  # type: ignore[union-attr]
        onset = int(lags[clear.argmax()])
        moves = {0: [-1, -3 * (branch.delay > 3)], 1: [1, -1]}.get(onset, [1, onset // 2, onset - 1, onset])
        if time_constant(term) > 8 and not others:
            stride = max(int(min(time_constant(term), branch.delay) / 8), 2)
            moves += [1, -1, stride, -stride] + [-4 * stride] * (branch.delay > 8 * stride)
        for delay in sorted({branch.delay + move for move in moves} | ({0, branch.delay // 2} if k == 0 else set())):
            if delay != branch.delay and max(window.start, 0) <= delay < window.stop - 1 + (len(window) == 1):
                tune = "prior" if delay - branch.delay in (onset, -branch.delay) else "none"
                yield best.with_terms(name, [(branch._replace(delay=delay), term[1]), *others], tune=tune)


def pruning(best: Candidate, name: str) -> Iterator[Proposal]:
    """One term fewer, one term for many, or a plain term for a mode that does not ring."""
    terms = best.terms(name)
    for k in range(len(terms)) if len(terms) > 1 else ():
        yield best.with_terms(name, terms[:k] + terms[k + 1 :])
    for term, others in _each(best, name):
        for kernel in ("dc", "exp") if term[0].carrier and not rings(term, best.length) else ():
            values = (
                {"snr": term[1]["snr"]} | decay(_KERNELS[kernel], time_constant(term)) | {"delta": term[1]["delta"]}
            )
            yield best.with_terms(
                name, [(first_term(term[0].delay)[0]._replace(kernel=_KERNELS[kernel]), values), *others]
            )
    if len(terms) > 2:
        yield best.with_terms(
            name,
            [
                (
                    terms[0][0]._replace(
                        kernel=_KERNELS["dc"], spacing=constants.SPACINGS[2], offset=1.0, carrier=0.0, length=2**40
                    ),
                    {},
                )
            ],
        )
