"""Proposals from the look at all lags: a late term, or a long and rough response."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import kernels
from ..kalman.compiled import Array
from ..terms.specification import Branch
from . import constants
from .candidate import Candidate, Proposal, decay, time_constant, with_terms
from .look import look
from .responses import first_term

_DC = kernels.DC()


def _rough_reach(scores: Array) -> tuple[int, float]:
    """Return the lag up to which the scores are too large for chance, by Page's test, and their excess in sd."""
    squares = np.minimum(scores**2, 12.0)
    last = int(np.argmax(np.cumsum(squares - 1.3)))
    return last + 1, float((squares[: last + 1] - 1).sum() / (2 * last + 2) ** 0.5)


def echoes(best: Candidate, name: str) -> Iterator[Proposal]:
    """A term that sets in near the lag which the innovations follow most, beside the others or in their place."""
    seen, terms = look(best), best.terms(name)
    products, sd = seen.lags(name)
    scores = products / sd
    peak = onset = int(np.abs(scores).argmax())
    if abs(scores[peak]) < constants.CLEAR or not all(branch.spacing for branch, _ in terms):
        return
    while onset > max(peak - 12, 0) and scores[onset - 1] / scores[peak] > 0.5:
        onset -= 1
    size = 2 * math.log(abs(scores[peak]) / sd[peak] / best.problem.scaling.inputs[name].scale)
    # A row is an outlier only if no response explains it.
    reached = seen.input(name).window(-peak, seen.length - peak)
    reached = (reached - np.median(reached)) * np.sign(scores[peak]) * seen.errors > 2
    starts, records = best.problem.design.starts, best.problem.records
    kept = [replace(r, outliers=r.outliers[~reached[k + r.outliers]]) for r, k in zip(records, starts)]
    for delay in {peak, onset}:
        term = Branch(_DC, delay, 64, constants.SPACINGS[0]), {"snr": size} | decay(_DC, 0.5 + peak - delay)
        early = [each for each in terms if each[0].delay < delay]
        options = [[term]] + [[*terms, term]] * (
            len(terms) < constants.MOST_BRANCHES and delay not in [b.delay for b, _ in terms]
        )
        if len(early) == 1 and time_constant(early[0]) > (delay - early[0][0].delay) / 10 and not early[0][0].carrier:
            # The earlier term may have stretched to take in the echo.
            options.append([first_term(early[0][0].delay), term])
        for option in options:
            yield best.with_terms(name, option)._replace(records=kept if reached[seen.outliers].any() else None)


def roughness(best: Candidate, name: str) -> Iterator[Proposal]:
    """A coefficient for every lag, as far as the innovations follow the input."""
    products, sd = look(best).lags(name)
    terms = best.terms(name)
    reach, excess = _rough_reach(products / sd)
    if excess < 1.5 * constants.CLEAR or np.count_nonzero(np.abs(products / sd) > 2.5) < 6:
        return
    first = min(branch.delay for branch, _ in terms)
    if not terms[0][0].spacing and reach < first + terms[0][0].length:
        return
    length = min(int(1.5 * max(reach - first, 8)), len(products) - first)
    energy = float(((products / sd**2)[:reach] ** 2).sum()) / best.problem.scaling.inputs[name].scale ** 2
    size = math.log(energy + sum(math.exp(values["snr"]) for _, values in terms)) + 1
    values = {"snr": size, "alpha": math.log(3 / length), "delta": 0.0}
    proposal = best.with_terms(name, [(Branch(_DC, first, max(length, 1)), values)], tune="all")
    for other in set(best.spec.branches) - {name} if length > constants.MOST_EXACT / 2 else ():
        short = [(b._replace(spacing=0.0, carrier=0.0, length=min(b.length, length)), v) for b, v in best.terms(other)]
        proposal = with_terms(proposal, other, short)
    yield proposal
