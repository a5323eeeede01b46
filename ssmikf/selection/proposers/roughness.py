"""Proposals of a coefficient for every lag, for a response that knots cannot follow."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import fft

from ... import kernels
from ...engines.residuals import autocorrelations
from ...kalman.compiled import Array
from ...problem.convolution import correlate
from ...terms.specification import Branch
from .. import constants
from ..candidate import Candidate, Proposal, decay, swings, time_constant, with_noise
from ..look import look

_DC = kernels.DC()
_BAND = kernels.OscRest()
_LINGERS = 2.5  # how many times as long low frequencies last, at a first guess
_SEEN = 8  # time constants of a response in which its shape is judged
_COLOURED = 0.1  # the sum of the squares of the first autocorrelations
_MISFIT = 100.0  # of a chi-squared statistic with eight degrees of freedom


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


def _disturbed(best: Candidate, name: str) -> bool:
    """Return whether the innovations are coloured even without all that a far longer response could explain."""
    seen = look(best)
    played = fft.rfft(seen.whitened(seen.input(name))[-seen.length :], seen.size)
    power = np.abs(played) ** 2
    taps = fft.irfft(seen.spectra[0] * played.conj() / (power + power.mean() / 100), seen.size)
    taps[min(int(_LINGERS * best.spec.reach(name).stop), seen.length // 2) :] = 0.0
    left = seen.errors - fft.irfft(fft.rfft(taps) * played, seen.size)[: seen.length]
    return bool((autocorrelations(left, 8) ** 2).sum() > _COLOURED)


def _richer(best: Candidate, name: str) -> list[Proposal]:
    """More freedom for a response that reverberates."""
    return list(_two_decays(best, name)) or list(_longer(best, name))


def _two_decays(best: Candidate, name: str) -> Iterator[Proposal]:
    """A band that dies quickly and low frequencies that linger, as in a room, if one DC term does not fit the taps."""
    (branch, values), *others = best.terms(name)
    if others or "delta" not in values:
        return
    taps = best.problem.taps(name).over(range(branch.delay, branch.delay + branch.length))(look(best).draw)[:, 0]
    time = time_constant((branch, values))
    level = (taps * np.exp(np.minimum(np.arange(len(taps)) / (2 * time), 50)))[: int(_SEEN * time)]
    # Under the prior these are white, early and late.
    shocks = level[1:] - math.exp(-math.exp(values["delta"])) * level[:-1]
    if sum(len(half) * (autocorrelations(half, 4) ** 2).sum() for half in np.array_split(shocks, 2)) < _MISFIT:
        return
    omega = max(math.acos(np.clip(autocorrelations(taps, 1)[0], -1, 1)), 0.01)
    size = math.log(taps @ taps / best.posterior.evaluation.scale / best.problem.scaling.inputs[name].scale ** 2)
    band = {"snr": size, "alpha": math.log(omega / 4), "gamma": math.log(0.6 / time), "omega": math.log(omega)}
    low = {"snr": size - 4} | decay(_DC, _LINGERS * time) | {"delta": math.log(omega / 40)}
    longer = branch._replace(length=int(_LINGERS * branch.length))
    yield best.with_terms(name, [(branch._replace(kernel=_BAND), band), (longer, low)], tune="all")


def _longer(best: Candidate, name: str) -> Iterator[Proposal]:
    """A slower decay for the last term, if the innovations plainly follow the input beyond the window."""
    terms = best.terms(name)
    end = best.spec.reach(name).stop
    scores = np.divide(*look(best).lags(name))[end:]
    lags, excess, _ = stretch(scores) if len(scores) else (range(0), 0.0, 0.0)
    if excess > 3 * constants.CLEAR and np.mean(scores[lags] ** 2) > 3:
        branch, values = terms.pop()
        length = end + lags.stop - branch.delay
        rate, slow = next(iter(decay(branch.kernel, length / (2 * _SEEN)).items()))
        slower = branch._replace(length=length), values | {rate: min(values[rate], slow)}
        yield best.with_terms(name, [*terms, slower], tune="all")


def reverberations(best: Candidate, name: str) -> Iterator[Proposal]:
    """Every lag at once, if the innovations follow the input at more lags than a few terms could explain."""
    # A hum or a rumble would pass for lingering low frequencies, so the disturbance's proposers go first.
    if best.spec.reverberates(name) and (richer := _richer(best, name)):
        yield from () if best.request.auto_noise and _disturbed(best, name) else richer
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
    if best.spec.reverberates(name):
        yield from _richer(best, name)
        return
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
