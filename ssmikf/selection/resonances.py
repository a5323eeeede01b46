"""Proposals of a ringing term, on knots under a carrier."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import fft

from .. import kernels
from ..kalman.compiled import Array
from ..terms.specification import Branch
from . import constants
from .candidate import Candidate, Proposal, Term
from .look import look

_OSC = kernels.Osc()


def _ringing(best: Candidate, delay: int, frequency: float, rate: float, size: float) -> Term:
    frequency = min(max(frequency, 1 / best.length), math.pi - 1e-3)
    branch = Branch(_OSC, delay, 2**40, constants.SPACINGS[0], min(1 + 1 / rate, best.length / 4), frequency)
    return branch, {"snr": size, "alpha": math.log(rate), "delta": math.log(rate / 4), "omega": math.log(frequency)}


def _strongest(products: Array, covariances: Array) -> tuple[float, float, float, float]:
    """Match damped sinusoids to x'e by lag. Return the best one's squared score, frequency, decay rate and energy."""
    size = 2 * fft.next_fast_len(len(products), real=True)
    rates = np.geomspace(1 / len(products), 0.3, int(math.log(len(products))) + 1)[:, None]
    windows = np.exp(-np.minimum(rates * np.arange(len(products)), 50))
    powers = 2 * fft.rfft(covariances * windows, size).real - covariances[0]
    powers = np.maximum(powers, 1e-6 * covariances[0]) * (windows**2).sum(axis=1, keepdims=True)
    scores = 2 * np.abs(fft.rfft(products * windows, size)) ** 2 / powers
    scores[2 * np.pi * fft.rfftfreq(size) < 2 * rates] = 0.0  # too damped to ring
    k, j = np.unravel_index(scores.argmax(), scores.shape)
    return scores[k, j], 2 * np.pi * j / size, rates[k, 0], scores[k, j] / powers[k, j] * (windows[k] ** 2).sum()


def resonances(best: Candidate, name: str) -> Iterator[Proposal]:
    """A mode at which the innovations follow the input, the response itself rings, or the noise does."""
    seen, terms, unit = look(best), best.terms(name), best.problem.scaling.inputs[name].scale ** 2
    first = terms[0][0].delay
    products = seen.lags(name)[0][first:]
    if len(products) < 8 or len(terms) >= constants.MOST_BRANCHES:
        return
    series = seen.whitened(seen.input(name))[-seen.length :]
    covariances = fft.irfft(np.abs(fft.rfft(series - series.mean(), seen.size)) ** 2, seen.size)[: len(products)]
    square, frequency, rate, energy = _strongest(products, covariances * seen.seen.mean() + 1e-300)
    whole = math.log(sum(math.exp(values["snr"]) for _, values in terms))
    smooth = [term for term in terms if term[0].spacing]
    if square > constants.CLEAR**2 + math.log(len(products)):
        mode = _ringing(best, first, frequency, rate, math.log(energy / unit))
        yield best.with_terms(name, [*smooth, mode])
    if len(terms) == 1 and not terms[0][0].carrier:
        taps = best.problem.taps(name)(best.posterior.mean)[-terms[0][0].length :][: len(products)]
        power = np.abs(fft.rfft(taps, 4 * len(taps))) ** 2
        if power.max() > 1.5 * power[0]:
            rate = (taps @ taps) / (2 * np.arange(1, len(taps) + 1) @ taps**2)
            yield best.with_terms(name, [_ringing(best, first, np.pi * power.argmax() / (2 * len(taps)), rate, whole)])
    poles = np.roots(seen.filter) if best.spec.noise.autoregressive and best.request.auto_noise else np.zeros(0)
    poles = poles[(poles.imag > 0) & (np.abs(poles) > 0.9)]
    for pole in poles[np.argsort(-np.abs(poles))][:2]:
        if all(abs(branch.carrier - np.angle(pole)) > 2 / branch.offset or not branch.carrier for branch, _ in terms):
            size = math.log(seen.drawn.var() / seen.sd**2 / unit)
            mode = _ringing(best, first, np.angle(pole), max(-math.log(abs(pole)), 0.3 / best.length), size)
            proposal = best.with_terms(name, [*smooth, mode], tune="all")
            yield proposal
            yield proposal._replace(spec=replace(proposal.spec, noise=replace(best.spec.noise, order=0)))
