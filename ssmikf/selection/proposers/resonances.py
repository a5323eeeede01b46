"""Proposals of a ringing term, on knots under a carrier."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import fft

from ... import kernels
from ...kalman.compiled import Array
from ...problem.taps import Taps
from ...terms.specification import Branch
from .. import constants
from ..candidate import Candidate, Proposal, Term, time_constant
from ..look import look
from .responses import afresh, first_term

_OSC = kernels.Osc()
_SMOOTH = kernels.SSMiS2()


def _strongest(products: Array, covariances: Array) -> tuple[float, float, float, float]:
    """Match damped sinusoids to x'e by lag. Return the best one's squared score, frequency, decay rate and energy."""
    found = []
    for rate in np.geomspace(1 / len(products), 0.3, int(math.log(len(products))) + 1):
        window = np.exp(-rate * np.arange(min(len(products), int(5 / rate))))
        size = 2 * fft.next_fast_len(len(window), real=True)
        total = window @ window
        powers = 2 * fft.rfft(covariances[: len(window)] * window, size).real - covariances[0]
        powers = np.maximum(powers, 1e-6 * covariances[0]) * total
        scores = 2 * np.abs(fft.rfft(products[: len(window)] * window, size)) ** 2 / powers
        k = int(np.argmax(scores * (2 * np.pi * fft.rfftfreq(size) > 2 * rate)))  # any lower is too damped to ring
        found.append((scores[k], 2 * np.pi * k / size, rate, scores[k] / powers[k] * total))
    return max(found)


def _peak(series: Array, highest: float) -> tuple[float, float]:
    """Return the frequency up to `highest` at which a series' changes have most power, and the peak's prominence."""
    size = 4 * fft.next_fast_len(len(series), real=True)
    power = np.abs(fft.rfft(np.diff(series), size)) ** 2 + 1e-300
    k = 4 + int(power[4 : max(int(highest * size / 2 / np.pi), 5)].argmax())
    return 2 * np.pi * k / size, power[k] / np.median(power[k // 3 : 3 * k + 24])


def resonances(best: Candidate, name: str) -> Iterator[Proposal]:
    """A mode at which the innovations follow the input, or the response, the output or the noise rings."""
    seen = look(best)
    terms = best.terms(name)
    unit = best.problem.scaling.inputs[name].scale ** 2
    first = terms[0][0].delay
    whole = math.log(sum(math.exp(values["snr"]) for _, values in terms))
    products = seen.lags(name)[0][first:]
    modes = [term for term in terms if term[0].carrier]
    if len(products) < 8 or len(terms) >= constants.MOST_BRANCHES:
        return

    def ringing(others: list[Term], frequency: float, rate: float, size: float) -> list[Proposal]:
        frequency = float(np.clip(frequency, 1 / best.length, math.pi - 1e-3))
        branch = Branch(_OSC, first, 2**40, constants.SPACINGS[0], min(1 + 1 / rate, best.length / 4), frequency)
        values = {"snr": size, "alpha": math.log(rate), "delta": math.log(rate / 4), "omega": math.log(frequency)}
        new = all(abs(other.carrier - frequency) > 0.5 / other.offset for other, _ in modes)
        return [best.with_terms(name, [*others, (branch, values)])] * new

    square, frequency, rate, energy = _strongest(products, seen.covariances(name) + 1e-300)
    if square > constants.CLEAR**2 + math.log(len(products)) / 2:
        yield from ringing(terms, frequency, rate, math.log(energy / unit))

    # A flexible term follows a mode at a price, and leaves no trace of it in the innovations.
    every = best.problem.taps(name).spans
    spans = [pair for pair in every if pair[0].lags.step > 0 and not (pair[0].knots and pair[0].knots.carrier)]
    taps = Taps(spans, range(len(products) + first))(best.posterior.mean)[first:]
    taps = taps[: max(np.flatnonzero(np.abs(taps) >= 0.01 * np.abs(taps).max())[-1], 8)]
    plain = len(terms) - len(modes)
    if plain == 1 and best.snr(name, (terms[0][0], {"snr": whole})) * best.problem.design.dof > 30 and taps.any():
        rate = (taps @ taps) / (2 * np.arange(1, len(taps) + 1) @ taps**2)
        power = np.abs(fft.rfft(taps, 4 * len(taps))) ** 2
        if power.max() > 1.5 * power[0]:
            yield from ringing(modes, np.pi * power.argmax() / (2 * len(taps)), rate, whole)
        frequency, height = _peak(np.pad(taps, (0, 3 * len(taps))), np.pi)
        if height > constants.PROMINENT and rate < 0.3:
            smooth = first_term(first)[0]._replace(kernel=_SMOOTH), {"snr": whole, "beta": math.log(rate)}
            branch, values = next(term for term in terms if not term[0].carrier)
            if branch.spacing < constants.SPACINGS[0]:  # it may hold other modes too
                smooth = branch, values | {"snr": values["snr"] - 1}
            yield from ringing([smooth, *modes], frequency, min(rate, frequency / 5), whole - 2)
    if max(map(time_constant, terms)) > best.length / 30 or best.persistence > 2:
        # So does a slow term's transient, or the noise. The output still shows it.
        frequency, height = _peak(
            best.problem.design.target.window(0, seen.length) * np.hanning(seen.length) ** 0.5, 0.3
        )
        if height > 2 * constants.PROMINENT and len(modes) < 2:
            proposals = ringing(
                [first_term(first), *modes], frequency, 2 / best.length, math.log(0.3 / seen.sd**2 / unit)
            )
            yield from (afresh(best, proposal) for proposal in proposals)
    poles = np.roots(seen.filter) if best.spec.noise.autoregressive and best.request.auto_noise else np.zeros(0)
    poles = poles[(poles.imag > 0) & (np.abs(poles) > 0.9)]
    for pole in poles[np.argsort(-np.abs(poles))][:2]:
        rate = max(-math.log(abs(pole)), 0.3 / best.length)
        size = math.log(best.persistence / unit)
        for proposal in ringing(terms, float(np.angle(pole)), rate, size):
            yield proposal._replace(tune="all")
            yield proposal._replace(spec=replace(proposal.spec, noise=replace(best.spec.noise, order=0)))
