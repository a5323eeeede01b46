"""The first candidate for a response of thousands of rough taps, such as a room's.

Knots cannot follow one, and fitting them to a long record only to find that out is slow. Spectral division shows its
onset and decay at the cost of one convolution.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, special

from ... import kernels
from ...data.record import Record
from ...kalman.compiled import Array
from ...optimize.search import Search
from ...problem.rows import moves
from ...terms.specification import LONG, Branch, Past
from .. import constants
from ..candidate import Candidate, Proposal, Request, decay, with_terms
from ..fitting import fit, with_windows
from ..look import look
from ..score import score
from .roughness import stretch

_DC = kernels.DC()
_REST = Past("zero", 0.0)
_UNKNOWN = Past("mean", 1.0)
_BANDS = 256  # of frequency, each of which gets the same weight
_RIDGE = 0.1  # of the input's power in each band
_CAUTION = 1.2  # times the sd of the noise that is seen in the taps
_MARGIN = 32  # lags that are allowed before the onset
_SNR = 50.0  # at which the first window is sized
_DELTA = -1.0  # the log of the rate at which taps decorrelate, at a first guess
_FALL = 3.0  # the least by which the power of the response's first quarter exceeds that of its last
_DISTINCT = 200  # the fewest independent values among its taps, which a few modes do not reach
_DIFFUSE = 0.01  # the least share of its energy that is in no single echo
_MEDIAN = special.ndtri(0.75)  # of the size of a standard normal number
_UNSETTLED = 2.0  # the least power of the first innovations, over that of any later ones, if a transient is missing
_QUIET = 0.4  # the most power in the first rows of a plant at rest, over that in all


class Outline(NamedTuple):
    """The lag at which a response sets in, and the time constant of its power."""

    onset: int
    time: float


def _by_band(power: Array) -> Array:
    """Return a spectrum's local mean, which is smooth so that dividing by it spreads a tap over few lags."""
    edges = np.linspace(0, len(power), _BANDS + 1).astype(int)
    logs = np.log(np.add.reduceat(power, edges[:-1]) / np.diff(edges) + 1e-300)
    return np.exp(np.interp(np.arange(len(power)), (edges[:-1] + edges[1:]) / 2, ndimage.gaussian_filter1d(logs, 1)))


def _divisions(output: Array, values: Array) -> Iterator[Array]:
    """Yield the taps by division: with a flat spectrum, and then in the input's strong bands, for music in noise."""
    size = fft.next_fast_len(len(output) * 5 // 4, real=True)
    heard, played = (fft.rfft(np.nan_to_num(each - np.nanmean(each)), size) for each in (output, values))
    cross = heard * played.conj()
    power = np.abs(played) ** 2
    bands = _by_band(power)
    ratio = cross / (power + _RIDGE * bands)
    yield fft.irfft(ratio / np.sqrt(_by_band(np.abs(ratio) ** 2)), size)
    if np.median(bands) < _RIDGE * power.mean():
        yield fft.irfft(cross / (power + _RIDGE**2 * power.mean()), size)


def _read(taps: Array, most: int) -> Outline | None:
    """Return the outline of some taps, if within `most` lags they are long and rough and die away."""
    # Under a sweep the noise varies with the lag, so it is also measured nearby, where no response can be.
    noise = max(np.median(np.abs(each)) for each in (taps[-LONG - _BANDS : -_BANDS], taps[:most:7])) / _MEDIAN
    scores = taps[:most] / (_CAUTION * noise + 1e-300)
    lags, _, distinct = stretch(scores)
    if len(lags) < LONG or distinct < _DISTINCT:
        return None
    # Medians leave out the direct sound and the first echoes. They also see nothing in a few echoes alone, and no
    # decay where a periodic input repeats a short response.
    squares = scores[lags.start : lags.stop] ** 2
    power = np.array([np.median(each) for each in np.array_split(squares, 16)]) / _MEDIAN**2
    if power[:4].mean() < _FALL * max(power[-4:].mean(), 1) or power.mean() < _DIFFUSE * squares.mean():
        return None
    excess = np.maximum(power - _CAUTION**-2, 0.1)
    slope = np.polyfit(np.arange(16), np.log(excess), 1, w=excess / (excess + 1))[0]
    onset = lags.start + int(np.argmax(squares > power[0] / 2))
    return Outline(max(onset - _MARGIN, 0), len(lags) / 16 / max(-slope, 0.1))


def _outline(record: Record, name: str) -> Outline | None:
    """Return that of one input's response, if it reverberates."""
    values = record.inputs[name].window(0, len(record), np.nan)
    if np.isnan(values).all() or np.count_nonzero(moves(values)) < _DISTINCT:
        return None  # division by a few steps shows little but the record's edges
    divisions = _divisions(record.output, values)
    return next(filter(None, (_read(taps, len(record) // 2) for taps in divisions)), None)


def outlines(records: list[Record], request: Request) -> dict[str, Outline]:
    """Return the outline of every response that is left to choose, or nothing unless they all reverberate."""
    record = max(records, key=len)
    if len(record) < 3 * constants.PREVIEW or not request.noise.autoregressive or request.listed or request.start:
        return {}
    if record.weights is not None or record.periods is not None or request.family != "gaussian":
        return {}  # the iterative engine would refuse them
    found = {}
    for name, given in request.lags.items():
        if given and request.kernels[name]:
            continue
        outline = None if given and given.stop < LONG else _outline(record, name)
        if outline is None or (given and given.stop < max(outline.onset, given.start) + LONG):
            return {}
        found[name] = outline
    return found


def _at_rest(record: Record, outline: Outline) -> bool:
    """Return whether the output builds up, as it does if the input was zero before the record."""
    first = record.output[: outline.onset + int(outline.time / 8) + 8]
    first = first[~np.isnan(first)]
    return len(first) > 1 and first.var() < _QUIET * np.nanvar(record.output)


def _off_the_plateau(best: Candidate) -> Candidate:
    """Try correlated taps too. Under a narrow input, a climb can stop on the plateau of independent ones."""
    names = best.problem.space.names
    flat = [k for k, name in enumerate(names) if name.endswith(".delta") and best.z[k] > _DELTA + 1]
    if not flat:
        return best
    z = best.z.copy()
    z[flat] = _DELTA - 1
    near = best.engine.approximate(best.z)
    optimum = Search(near).on(near, 1.0).maximize(z)
    if optimum.llf < near.evaluate(best.z).llf + constants.STALE:
        return best
    start = {name: best.values[name] + move for name, move in zip(names, optimum.z - best.z)}
    return max(best, fit(Proposal(best.spec, start, "all"), best), key=lambda each: each.llf)


def _mended(best: Candidate, found: dict[str, Outline]) -> Proposal:
    """Give a transient to a plant that was not at rest after all, and any lags before the onset that matter."""
    proposal = best.changed("all")
    seen = look(best)
    for name, outline in found.items():
        ((branch, values),) = best.terms(name)
        powers = [np.mean(each**2) for each in np.array_split(seen.errors, max(seen.length // int(outline.time), 8))]
        if name in best.spec.pasts and powers[0] > _UNSETTLED * max(powers[4:]):
            proposal = proposal._replace(spec=replace(proposal.spec, pasts=proposal.spec.pasts | {name: _UNKNOWN}))
        first = max(best.spec.lags[name].start, 0)
        before = np.divide(*seen.lags(name))[first : branch.delay] if branch.delay > first else np.zeros(0)
        if len(before) and (np.abs(before).max() > 2 * constants.CLEAR or stretch(before)[1] > 3 * constants.CLEAR):
            branch = branch._replace(delay=first, length=branch.delay - first + branch.length)
            proposal = with_terms(proposal, name, [(branch, values)])
    return with_windows(proposal, best)


def opened(proposal: Proposal, near: Candidate, found: dict[str, Outline]) -> Candidate:
    """Fit a coefficient for every lag of each outline, in place of a proposal's terms."""
    record = near.problem.records[0]
    pasts = {name: _REST if _at_rest(record, found[name]) else _UNKNOWN for name in proposal.spec.pasts}
    proposal = proposal._replace(spec=replace(proposal.spec, pasts=pasts))
    for name, (onset, time) in found.items():
        size = math.log(_SNR / len(found) / near.problem.scaling.inputs[name].scale ** 2)
        given = near.request.lags[name]
        branch = Branch(_DC, max(onset, given.start), given.stop) if given else Branch(_DC, onset, 1)
        proposal = with_terms(proposal, name, [(branch, {"snr": size} | decay(_DC, time) | {"delta": _DELTA})])
    best = _off_the_plateau(fit(with_windows(proposal, near), near))
    for _ in range(3):
        proposal = _mended(best, found)
        if (proposal.spec.branches, proposal.spec.pasts) == (best.spec.branches, best.spec.pasts):
            break
        best = fit(proposal, best)
    best.score = score(best)
    return best
