"""Proposals of a coefficient for every lag, for a response that knots cannot follow."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ... import kernels
from ...kalman.compiled import Array
from ...problem.convolution import correlate
from ...terms.specification import Branch
from .. import constants
from ..candidate import Candidate, Proposal, decay, swings, time_constant, with_noise
from ..look import look

_DC = kernels.DC()


def stretch(scores: Array) -> tuple[range, float, float]:
    """Return the lags whose scores are too large, by Page's test, their excess in sd, and how many are distinct."""
    squares = np.minimum(scores**2, 12.0)
    sums = np.append(0, np.cumsum(squares - 1.3))
    stop = max(int(np.argmax(sums - np.minimum.accumulate(sums))), 1)
    start = int(sums[:stop].argmin())
    # Under a slow input or a resonance the scores repeat one another, and count for fewer.
    clipped = np.clip(scores[start:stop], -4, 4)
    count = stop - start
    own = correlate(np.pad(clipped, (0, count // 4)), clipped)
    repeats = 1 + 2 * max(((own[1:] / (own[0] + 1e-300)) ** 2 - 1 / count).sum(), 0)
    return range(start, stop), float((squares[start:stop] - 1).sum() / (2 * count * repeats) ** 0.5), count / repeats


def _every_lag(best: Candidate, name: str, lags: range) -> Iterator[Proposal]:
    """One term in place of all, under plain noise: what the old terms missed had passed for a disturbance."""
    products, sd = look(best).lags(name)
    terms = best.terms(name)
    given = best.request.lags[name]
    first = min(lags.start, terms[0][0].delay)
    first = max(first - 3 - len(lags) // 20, given.start if given else 0, 0)
    length = min(int(1.5 * max(lags.stop - first, 8)), len(products) - first)
    energy = ((products / sd**2)[lags] ** 2).sum() / best.problem.scaling.inputs[name].scale ** 2
    size = math.log(energy + sum(math.exp(values["snr"]) for _, values in terms))
    term = Branch(_DC, first, length), {"snr": size} | decay(_DC, length / 6) | {"delta": 0.0}
    proposal = best.with_terms(name, [term], tune="all")
    plain = replace(best.request.noise, order=1)
    if length > 0 and best.request.auto_noise and best.spec.noise != plain:
        yield with_noise(proposal, plain, {"ar.L1": 0.3}, 1.0)
    if length > 0 and (not best.request.auto_noise or best.spec.noise == plain or length < constants.MOST_EXACT / 2):
        yield proposal


def reverberations(best: Candidate, name: str) -> Iterator[Proposal]:
    """Every lag at once, if the innovations follow the input at more lags than a few terms could explain."""
    if best.is_rough(name):
        return
    scores = np.divide(*look(best).lags(name))
    lags, excess, distinct = stretch(scores)
    # One lag that stands far above all others is an echo, and the rest may be its doing.
    highest = np.sort(scores**2)[-8:]
    echo = highest[-1] > 6 * highest[0]
    if excess > 2 * constants.CLEAR and distinct > constants.MOST_DISTINCT and not echo:
        yield from _every_lag(best, name, lags)


def roughness(best: Candidate, name: str) -> Iterator[Proposal]:
    """Every lag, as far as the innovations follow the input or the prior outruns its knots."""
    scores = np.divide(*look(best).lags(name))
    terms = best.terms(name)
    lags, excess, _ = stretch(scores)
    # A stretch far out had many places to be, and a window of single lags already follows its own decay.
    least = constants.CLEAR - 1 + math.log(1 + lags.start / len(lags)) + constants.CLEAR * best.is_rough(name)
    ends = [lags.stop] if excess > least and np.count_nonzero(np.abs(scores[lags]) > 2.5) > 3 else []
    for term in terms:
        jagged = term[0].spacing and swings(term) > constants.FEWEST_SWINGS / 3
        if jagged and best.snr(name, term) * best.problem.design.dof > 30:
            ends.append(term[0].delay + int(4 * time_constant(term)))
    first = terms[0][0]
    if ends and max(ends) > first.delay + first.length * (not first.spacing) and first.delay < len(scores):
        yield from _every_lag(best, name, range(first.delay, min(max(ends), len(scores))))
