"""Terms too faint to see, which the bands allow for beside the best candidate. Each shrinks until it goes unnoticed."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from ... import kernels
from ...kalman.compiled import Array
from ...terms.specification import Branch
from .. import constants
from ..candidate import Candidate, Proposal, Term, Values, decay, rings, swings, time_constant, unexplained
from ..look import look

_TC = kernels.TC()
_DC = kernels.DC()
_OSC = kernels.Osc()


class _Outline(NamedTuple):
    """A response's sum of squares, largest step response and mean lag from its onset, for an input of unit variance."""

    energy: float
    gain: float
    time: float

    @classmethod
    def of(cls, best: Candidate, name: str) -> "_Outline":
        """A response that is lost in the noise could have any lag, and a size up to the noise's."""
        taps = best.problem.taps(name)
        mean = taps(best.posterior.mean)
        variance = best.posterior.evaluation.scale
        lags = np.arange(len(mean)) + taps.lags.start - best.spec.branches[name][0].delay
        if not best.sees(name):
            return cls(variance, variance**0.5, max(best.length / 40, 1.5))
        time = np.average(lags, weights=np.abs(mean) + 1e-300)
        return cls(float(mean @ mean), float(np.abs(mean.cumsum()).max()), max(float(time), 1.5))


def _simple(best: Candidate, name: str, term: Term) -> bool:
    """Return whether a term is clearly one tap, exponential or mode, which is evidence of a simple plant."""
    time = time_constant(term)
    mode = term[0].kernel.name == "exp" or (rings(term, best.length) and swings(term) < 0.02)
    return (mode or time < 0.3) and best.snr(name, term) * best.problem.design.dof > (3000 if mode else 100)


def _beside(best: Candidate, name: str, branch: Branch, energy: float, shape: Values, odds: float) -> Proposal:
    """Propose a further term. The branch's `delay` says how much earlier than the response it sets in."""
    terms = best.terms(name)
    unit = best.problem.scaling.inputs[name].scale ** 2 * best.posterior.evaluation.scale
    branch = branch._replace(delay=max(terms[0][0].delay - branch.delay, best.spec.lags[name].start, 0), length=2**40)
    term = branch, {"snr": math.log(energy / unit + 1e-300)} | shape
    proposal = best.with_terms(name, [*terms, term], tune="none")
    label = proposal.spec.labels(name)[[each is branch for each in proposal.spec.branches[name]].index(True)]
    simple = all(_simple(best, name, each) for each in terms)
    return proposal._replace(odds=odds * (constants.SIMPLE if simple else 1), size=f"{label}.snr")


def onsets(best: Candidate, name: str) -> Iterator[Proposal]:
    """A quick mode in the first few taps."""
    energy, _, time = _Outline.of(best, name)
    if time > 3:
        yield _beside(
            best, name, Branch(_TC, 0, 0, constants.SPACINGS[0]), energy / time, decay(_TC, 1), constants.ONSET
        )


def ripples(best: Candidate, name: str) -> Iterator[Proposal]:
    """A ripple as large as the response, which outlasts it."""
    energy, _, time = _Outline.of(best, name)
    shape = decay(_DC, min(constants.RIPPLE_TIME * (time + 0.5), best.length)) | {"delta": -math.log(2 + time / 8)}
    yield _beside(best, name, Branch(_DC, 2 + int(time / 2), 0, constants.SPACINGS[1]), energy, shape, constants.RIPPLE)


def alternations(best: Candidate, name: str) -> Iterator[Proposal]:
    """Taps that alternate about the response, which a slow input hides."""
    energy, _, time = _Outline.of(best, name)
    branch = Branch(_OSC, 2 + int(time / 2), 0, constants.SPACINGS[0], 1.0, 3.1)
    shape = decay(_OSC, min(time + 1, best.length)) | {"delta": -1.0, "omega": math.log(3.1)}
    yield _beside(best, name, branch, 2 * energy, shape, constants.ALTERNATION)


def tails(best: Candidate, name: str) -> Iterator[Proposal]:
    """Ever slower tails, with a gain like the response's, or one that would explain all else that is as slow."""
    (_, gain, time) = _Outline.of(best, name)
    branch = Branch(_TC, 0, 0, constants.SPACINGS[0])
    # Slow noise takes up part of a slow response, which then seems to end sooner than it does.
    hidden = constants.TAIL * (min(best.persistence, constants.HIDDEN) - 1)
    if time > 3:  # a stiff kernel can be wrong on its own scale too
        yield _beside(best, name, branch, gain**2 / (2 * time), decay(_TC, time), constants.TAIL + max(hidden, 0))
    if hidden > constants.TAIL and 4 * time < len(best.request.lags[name] or range(2 * best.length)):
        yield _beside(best, name, branch, gain**2 / (2 * time), decay(_TC, 4 * time), hidden)
    powers, frequencies = _powers(best, name)
    gain *= constants.TAIL_GAIN
    odds = constants.TAIL
    while (time := 4 * time) < len(best.request.lags[name] or range(2 * best.length)):
        rest, signal = powers @ (1 / (1 + (frequencies * time) ** 2))
        if rest > gain**2 * signal > 0 and (best.persistence > 1.5 or len(best.spec.lags) > 1):
            energy = rest / signal / (2 * time)
            yield _beside(best, name, branch, energy, decay(_TC, time), constants.TAIL / 2)
        elif odds > constants.LEAST_WEIGHT:
            yield _beside(best, name, branch, gain**2 / (2 * time), decay(_TC, time), odds)
        odds *= constants.TAIL_FALL
        gain *= constants.TAIL_FALL


def _powers(best: Candidate, name: str) -> tuple[Array, Array]:
    """Return the periodograms of the output less an input's response and of that input, and their frequencies."""
    problem = best.problem
    theta = best.posterior.mean.copy()
    for block, where in zip(problem.prior.blocks, problem.design.columns):
        theta[where] *= name in block.input_names
    theta[problem.effects] = -problem.offset[problem.effects, 0]
    left = unexplained(problem, theta)[problem.design.rows]
    pair = np.array([left, look(best).input(name).window(0, problem.design.rows[-1] + 1)[problem.design.rows]])
    spacing = (problem.design.rows[-1] - problem.design.rows[0] + 1) / len(left)
    return np.abs(fft.rfft(pair - pair.mean(axis=1, keepdims=True))) ** 2, 2 * np.pi * fft.rfftfreq(len(left), spacing)


def drifts(best: Candidate) -> Iterator[Proposal]:
    """A random walk beside noise that seems stationary."""
    noise = best.spec.noise
    if not noise.nonstationary and noise.order <= 2 and best.spec.polynomial:
        variance = constants.DRIFT_VARIANCE * noise.chain(best.z[best.problem.noise_index]).initial[0, 0]
        start = best.values | {"trend.ratio": math.log(variance / best.length)}
        yield Proposal(
            replace(best.spec, noise=replace(noise, walk=1)), start, "none", constants.DRIFT, size="trend.ratio"
        )
