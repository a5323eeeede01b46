"""Proposals from the look at all lags: a late term, or a long and rough response."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import fft

from .. import kernels
from ..kalman.compiled import Array
from ..problem.convolution import correlate
from ..terms.specification import Branch
from . import constants
from .candidate import Candidate, Proposal, decay, time_constant, with_noise
from .look import look
from .resonances import resonances
from .responses import first_term, resolutions

_DC = kernels.DC()


def _rough_reach(scores: Array) -> tuple[int, float]:
    """Return the lag up to which the scores are too large for chance, by Page's test, and their excess in sd."""
    squares = np.minimum(scores**2, 12.0)
    reach = int(np.argmax(np.cumsum(squares - 1.3))) + 1
    # Under a slow input the scores repeat one another, and count for fewer.
    own = correlate(np.pad(scores[:reach], (0, reach // 8)), scores[:reach])
    repeats = 1 + 2 * np.maximum((own[1:] / (own[0] + 1e-300)) ** 2 - 2 / reach, 0).sum()
    return reach, float((squares[:reach] - 1).sum() / (2 * reach * repeats) ** 0.5)


def echoes(best: Candidate, name: str) -> Iterator[Proposal]:
    """A term that sets in near the lag which the innovations follow most, beside the others or in their place."""
    seen, terms = look(best), best.terms(name)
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
    starts, records = best.problem.design.starts, best.problem.records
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


def broadband(values: Array) -> bool:
    """Return whether an input has power at all frequencies, and throughout the record."""
    centred = np.nan_to_num(values - np.nanmean(values))[:100_000]
    if len(centred) < 256:
        return False
    power = np.abs(fft.rfft(centred[: len(centred) // 128 * 128].reshape(8, -1))[:, 1:]) ** 2
    cells = power.reshape(8, 8, -1).mean(axis=-1)  # eight stretches by eight bands
    return bool(cells.min() > constants.FLAT * cells.mean())


def roughness(best: Candidate, name: str) -> Iterator[Proposal]:
    """A coefficient for every lag, as far as the innovations follow the input or the prior outruns its knots."""
    products, sd = look(best).lags(name)
    terms, unit = best.terms(name), best.problem.scaling.inputs[name].scale ** 2
    first, (reach, excess) = terms[0][0].delay, _rough_reach(products / sd)
    if excess < constants.CLEAR or np.count_nonzero(np.abs(products / sd) > 2.5) < 6:
        reach = 0
    for term in terms:
        if (
            not term[0].spacing
            or term[0].spacing * time_constant(term) * math.exp(term[1].get("delta", -math.inf)) > 0.2
        ):
            reach = max(reach, term[0].delay + int(5 * time_constant(term)))
    if reach <= first + terms[0][0].length * (not terms[0][0].spacing) or first >= len(products):
        return
    length = min(
        int(1.5 * max(reach - first, 8)), len(products) - first, best.request.lags[name] and 2**40 or best.length // 2
    )
    energy = float(((products / sd**2)[:reach] ** 2).sum()) / unit
    values = {
        "snr": math.log(energy + sum(math.exp(v["snr"]) for _, v in terms)),
        "alpha": math.log(3 / length),
        "delta": 0.0,
    }
    proposal = best.with_terms(name, [(Branch(_DC, first, length), values)], tune="all")
    if length > constants.MOST_EXACT:  # conjugate gradients would chase a noise-free record for minutes
        floor = max(best.spec.floor, best.variance / constants.MOST_FALL)
        proposal = proposal._replace(spec=replace(proposal.spec, floor=floor))
    if best.request.auto_noise and not best.spec.noise.autoregressive and 2 * length > constants.MOST_EXACT:
        proposal = with_noise(proposal, replace(best.request.noise, order=2), {"ar.L1": 0.5, "ar.L2": 0.3}, 1.0)
    yield proposal
