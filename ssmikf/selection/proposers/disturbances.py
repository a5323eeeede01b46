"""Proposals about the disturbance: its colour and drift, a slope, level shifts, cycles and outliers."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import fft, ndimage, special

from ...data.record import Track
from ...engines.information.moments import Moments
from ...engines.iterative.burg import prediction_gains, reflections_of
from ...kalman.compiled import Array
from ...kalman.filter import reduce
from ...problem.design import Design
from ...terms.noise import Noise
from ...terms.parameters import levinson
from .. import constants
from ..candidate import Candidate, Proposal, time_constant, unexplained, with_noise
from ..fitting import fitted, with_windows
from ..look import look
from ..partial import ordered
from .echoes import echoes
from .resonances import resonances
from .responses import first_term


def _autoregression(design: Design, residuals: Array) -> Array:
    """Return the partial autocorrelations, by Burg's method, up to the order that Schwarz's rule picks."""
    rows = design.rows
    most = min(constants.MOST_ORDER, len(design.rows) // 15)
    while most and np.count_nonzero(rows[most:] - rows[:-most] == most) < len(rows) / 3:
        most -= 1
    values = np.zeros(rows[-1] + 1)
    values[rows] = residuals
    alone = Design([], 0, Track(values), rows, design.starts)
    partial = reflections_of(Moments(alone, Noise(most), since=0).patterns[-1].lagged)
    # What a few rows set ringing is a response that has not been fitted yet, and no noise of high order.
    squares = np.sort(np.convolve(residuals, np.append(1, -levinson(partial)[0]), "valid") ** 2)
    if squares[-len(squares) // 20 :].sum() > constants.BURST * squares.sum():
        partial = partial[:1]
    return partial[
        : np.argmax(len(rows) * prediction_gains(partial) - np.arange(len(partial) + 1) * math.log(len(rows)))
    ]


def noises(best: Candidate) -> Iterator[Proposal]:
    """The few models of noise and drift that suit the residuals best."""
    design = best.problem.design
    asked = best.request.noise
    residuals = look(best).drawn
    gaps = design.gaps(design.rows)
    rows = len(design.rows)
    partial = np.arctanh(_autoregression(design, residuals))[: 2 if asked.nonstationary else None]
    firsts = partial[:1] if rows > design.rows[-1] / 2 and len(partial) else np.array([0.3, 1.0, 2.0, 3.0])
    ratios = np.linspace(2 - 2 * math.log(rows), 2, 6)
    options: dict[Noise, list] = {asked: [[]], replace(asked, order=1): [[first] for first in firsts]}
    options[replace(asked, order=len(partial))] = options.get(replace(asked, order=len(partial)), []) + [partial]
    if (
        not asked.nonstationary
        and best.spec.polynomial
        and not best.large
        and (len(partial) or best.spec.noise.walk or rows < design.rows[-1] / 2)
    ):
        options[Noise(walk=1)] = [[ratio] for ratio in ratios]
        options[Noise(1, walk=1)] = [[first / 2, ratio] for first in firsts[:2] for ratio in ratios[1:5]]
        options[Noise(1, 0, 1)] = [[ar, ma] for ar, ma in [(1.0, 0.5), (1.5, 0.7), (2.0, 1.0), (2.5, 1.5)]]
    found = []
    data = np.column_stack([np.ones(rows), residuals])
    for noise, starts in options.items():
        names = [parameter.name for parameter in noise.parameters]
        fits = []
        for start in starts:
            z = np.append(start, [best.values[name] for name in names[len(start) :]])
            gram, logdet = reduce(noise.along(z, gaps), np.zeros(1), data)
            variance = max((gram[1, 1] - gram[0, 1] ** 2 / gram[0, 0]) / rows, best.problem.floor)
            fits.append((-(rows * math.log(variance) + logdet + len(z) * math.log(rows)) / 2, variance, z.tolist()))
        height, variance, z = max(fits)
        found.append((height, noise, dict(zip(names, z)), variance))
    found.sort(key=lambda each: -each[0])
    for height, noise, start, variance in found[: 1 if best.spec.reverberates() else 3]:
        if height > found[0][0] - constants.HOPELESS / 2 - rows / 200 and noise != best.spec.noise:
            yield with_noise(best.changed(), noise, start, best.posterior.evaluation.scale / variance)


def _with_effect(best: Candidate, proposal: Proposal) -> Iterator[Proposal]:
    """Yield a proposal under the present noise, and under plain noise in case that had taken up the effect."""
    yield proposal._replace(tune="all")
    if best.spec.noise != best.request.noise:
        yield with_noise(proposal, best.request.noise, {}, 1.0)


def _takes_effects(best: Candidate) -> bool:
    return len(best.problem.records) == 1 and bool(best.spec.polynomial) and not best.request.noise.nonstationary


def cycles(best: Candidate) -> Iterator[Proposal]:
    """A sinusoid that the residuals show, or one in place of a mode whose transient lasts like one."""
    if not _takes_effects(best):
        return
    if frequency := _cycle(best, look(best).left):
        yield from _with_effect(best, best.changed(cycles=(*best.spec.cycles, frequency)))
    for name in best.spec.branches:
        terms = best.terms(name)
        lasting = [term for term in terms if term[0].carrier and time_constant(term) > best.length / 10]
        others = [term for term in terms if term not in lasting] or [first_term(terms[0][0].delay)]
        if lasting and (frequency := _cycle(best, unexplained(best.problem, _without_modes(best, name)))):
            yield best.with_terms(name, others, tune="all", cycles=(*best.spec.cycles, frequency))


def _without_modes(best: Candidate, name: str) -> Array:
    theta = best.posterior.mean.copy()
    for block, span, where in zip(best.problem.prior.blocks, best.problem.design.spans, best.problem.design.columns):
        theta[where] *= not (name in block.input_names and span.knots and span.knots.carrier)
    return theta


def effects(best: Candidate) -> Iterator[Proposal]:
    """A slope or a level shift that the innovations show; or one of them, or a cycle, fewer."""
    seen = look(best)
    spec = best.spec
    epoch = best.problem.records[0].epoch
    if not _takes_effects(best):
        return
    for field in "shifts", "cycles":
        present = getattr(spec, field)
        for k in range(len(present)):
            yield best.changed(**{field: present[:k] + present[k + 1 :]})
    scores = np.abs(np.divide(*seen.scan(Track(np.ones(seen.length)))))
    scores[: best.problem.design.rows[2] + 1] = scores[best.problem.design.rows[-2] :] = 0.0
    if scores.max() > constants.CLEAR and len(spec.shifts) < constants.MOST_BRANCHES:
        yield from _with_effect(best, best.changed(shifts=(*spec.shifts, epoch + 1.0 + int(scores.argmax()))))
    products, sd = seen.scan(Track(np.arange(seen.length) / seen.length))
    if len(spec.polynomial) == 1 and abs(products[0] / sd[0]) > constants.CLEAR - 1:
        yield from _with_effect(best, best.changed(slope=True))
    elif spec.slope and not spec.integrated:
        yield best.changed(slope=False)


def swaps(best: Candidate) -> Iterator[Proposal]:
    """A level shift in place of a late term, and the reverse, or a mode for a cycle. Neither shows beside the other."""
    for name in best.spec.branches:
        terms = best.terms(name)
        for k in range(1, len(terms)):
            if simpler := fitted(with_windows(best.with_terms(name, terms[:k] + terms[k + 1 :]), best), best):
                yield from effects(simpler)
    if (best.spec.shifts or best.spec.cycles) and (simpler := fitted(best.changed("all", shifts=(), cycles=()), best)):
        for name in ordered(simpler)[:3]:
            yield from (echoes if best.spec.shifts else resonances)(simpler, name)


def _cycle(best: Candidate, left: Array) -> float:
    """Return the frequency of some residuals' strongest line, if it stands out from those around it."""
    rows = best.problem.design.rows
    series = np.zeros(rows[-1] + 1)
    series[rows] = left[rows] - left[rows].mean()
    size = 4 * fft.next_fast_len(len(series), real=True)
    power = np.abs(fft.rfft(series, size)) ** 2
    power[:14] = 0.0  # under three or four turns it is a drift
    peak = int(power.argmax())
    around = power[max(peak - 48, 14) : peak + 48]
    if len(best.spec.cycles) >= 2 * constants.MOST_BRANCHES or power[peak] <= 2 * (math.log(len(rows)) + 2) * np.median(
        around
    ):
        return 0.0
    frequency = 2 * np.pi * peak / size
    width = 2 * np.pi / size
    if any(abs(frequency - other) < 12 * width for other in best.spec.cycles):
        return 0.0  # a line that is not steady leaves others beside it, and is no cycle
    for _ in range(3):  # to the top of a parabola
        grid = frequency + width * np.array([-1, 0, 1])
        waves = np.exp(1j * np.outer(grid, rows))
        basis = np.stack([waves.real, waves.imag], axis=1) - [[[w.real.mean()], [w.imag.mean()]] for w in waves]
        low, mid, high = ((b @ series[rows]) @ np.linalg.pinv(b @ b.T) @ (b @ series[rows]) for b in basis)
        frequency += width * np.clip((high - low) / (2 * max(2 * mid - low - high, 1e-300)), -1, 1)
        width /= 4
    return float(np.pi if frequency > np.pi - 0.5 / len(series) else frequency)


def _driven(best: Candidate, gross: Array) -> Array:
    """Mark the rows where an input is large, if gross errors gather there: then the noise grows with that input."""
    seen = look(best)
    rows = best.problem.design.rows
    driven = np.zeros(seen.length, bool)
    for name in best.spec.lags if gross.sum() > 1 else ():
        values = seen.input(name).window(0, seen.length)
        sizes = np.abs(values - np.median(values[rows]))
        large = sizes > np.quantile(sizes[rows], 0.9) + 1e-6
        chance = special.bdtrc(np.count_nonzero(gross & large) - 1, np.count_nonzero(gross), large[rows].mean())
        driven |= large & (chance < 0.01)
    return driven


def outliers(best: Candidate) -> Iterator[Proposal]:
    """The rows far from all that the others predict, if they are few and stand clear of the rest."""
    seen = look(best)
    problem = best.problem
    rows = problem.design.rows
    sizes = np.abs(np.divide(*seen.scan(Track(np.ones(1)))))
    sd = max(np.quantile(sizes[rows], 0.8) / special.ndtri(0.9), (problem.floor / seen.sd**2) ** 0.5)
    sizes /= sd
    sizes[seen.outliers] = np.abs(seen.left[seen.outliers] - np.median(seen.left[rows])) / seen.left[rows].std()
    gross = sizes > (2 * constants.OUTLIER) ** 0.5
    if not problem.noise.white:  # an outlier drags its neighbours' errors along, so only a local peak counts
        padded = np.pad(sizes * ~np.isin(np.arange(len(sizes)), seen.outliers), 1)
        gross &= (sizes >= 0.9 * padded[:-2]) & (sizes >= 0.9 * padded[2:])
    gross[seen.outliers] |= sizes[seen.outliers] > (0 if len(problem.noise.parameters) else 4)
    gross &= ~_driven(best, gross)
    near = np.convolve(gross, np.ones(2 * len(problem.noise.parameters) + 1), "same") > 0
    middling = np.count_nonzero((sizes > constants.CLEAR) & ~near) - 5e-4 * len(rows)
    if gross.sum() > 0.1 * len(rows) or middling > max(gross.sum() / 2, 2):
        return
    # A transient can fit a spike in the first rows, and so hide it.
    output = problem.design.target.window(0, seen.length)[rows]
    spikes = np.abs(output - ndimage.median_filter(output, 5, mode="mirror"))
    hidden = gross.copy()
    hidden[rows[:5]] |= spikes[:5] > 2 * constants.CLEAR * np.quantile(spikes, 0.8) + 1e-6
    options = {each.tobytes(): each for each in (gross, hidden, np.zeros_like(gross))}
    for marked in options.values():
        if not np.array_equal(np.flatnonzero(marked), seen.outliers):
            pieces = zip(problem.records, problem.design.starts)
            records = [replace(r, outliers=np.flatnonzero(marked[k : k + len(r)])) for r, k in pieces]
            yield best.changed("all")._replace(records=records)
