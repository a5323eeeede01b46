"""Proposals from the look at all lags: a term that sets in late."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import constants
from ..candidate import Candidate, Proposal, decay, time_constant
from ..look import look
from .resonances import resonances
from .responses import first_term, resolutions


def echoes(best: Candidate, name: str) -> Iterator[Proposal]:
    """A term that sets in near the lag which the innovations follow most, beside the others or in their place."""
    seen = look(best)
    terms = best.terms(name)
    products, sd = seen.lags(name)
    # An echo stands out from the other lags, whatever a poor noise model has added to all of them.
    scores = products / sd
    scores /= max(np.median(np.abs(scores[sd < np.inf])) / 0.6745, 1) if (sd < np.inf).any() else 1
    # A later lag had more chances to stand out, and costs more.
    heights = scores**2 / 2 - np.log(np.arange(len(scores)) + 3)
    peak = onset = int(heights.argmax())
    if heights[peak] < 1 or abs(scores[peak]) < constants.CLEAR - 0.5 or not all(branch.spacing for branch, _ in terms):
        return
    # What is left may be one of many taps, or the first swing of a resonance.
    if (scores**2).sum() - len(scores) > 3 * scores[peak] ** 2:
        yield from resonances(best, name)
        yield from resolutions(best, name)
    while onset > max(peak - 12, 0) and scores[onset - 1] / scores[peak] > 0.5:
        onset -= 1
    size = 2 * math.log(abs(scores[peak]) / sd[peak] / best.problem.scaling.inputs[name].scale)
    # A row is an outlier only if no response explains it.
    reached = seen.input(name).window(-peak, seen.length - peak)
    reached = (reached - np.median(reached)) * np.sign(scores[peak]) * seen.errors > 2
    starts = best.problem.design.starts
    records = best.problem.records
    kept = [replace(r, outliers=r.outliers[~reached[k + r.outliers]]) for r, k in zip(records, starts)]
    for delay in sorted({peak, onset}):
        term = first_term(delay)[0], {"snr": size} | decay(first_term()[0].kernel, 0.3 + peak - delay)
        early = [each for each in terms if each[0].delay < delay]
        options = [[term]] * (
            size > max(values["snr"] for _, values in terms) - 3 or delay < 3 * time_constant(terms[0])
        )
        options += [[*terms, term]] * (len(terms) < constants.MOST_BRANCHES and all(b.delay != delay for b, _ in terms))
        if len(early) == 1 and time_constant(early[0]) > (delay - early[0][0].delay) / 10 and not early[0][0].carrier:
            # The earlier term may have stretched to take in the echo.
            options.append([first_term(early[0][0].delay), term])
        for option in options:
            yield best.with_terms(name, option)._replace(records=kept if reached[seen.outliers].any() else None)
