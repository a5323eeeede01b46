"""The poles of the predictor form: the roots p of 1 - sum over k ≥ 1 of a(k) p^-k."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..kalman.compiled import Array
from ..problem.convolutional import Problem
from ..problem.taps import Taps
from .base import Linear, Posterior

_CIRCLES = 0.004, 0.016, 0.064  # the logs of their radii
_HEAD = 48  # taps whose roots are starting points


class Pole(NamedTuple):
    """A root, and how it moves with a(1), a(2), ..."""

    value: complex
    slopes: Array

    def modulus(self, own: Linear) -> Linear:
        """Return the change in its modulus as a function of θ, given the taps a as one."""
        return lambda theta: (self.slopes * abs(self.value) / self.value).real[None] @ own(theta)


def own_taps(problem: Problem) -> Linear:
    """Return what reads a(1), a(2), ... from θ. They have no units."""
    name = problem.spec.own
    taps: Taps = problem.taps(name).over(problem.spec.reach(name))
    return lambda theta: taps(theta) * (problem.unit / problem.scaling.inputs[name].scale)


def poles(a: Array) -> list[Pole]:
    """Return one of each conjugate pair, the largest first.

    A slow tail makes the polynomial too long to factor. Newton's method sets out from the roots of its head, and from
    the dips of the whole on the unit circle and just outside it, where the slow poles lie.
    """
    a = a[: max(np.count_nonzero(np.abs(a[::-1]).cumsum() > 1e-12), 1)]
    lags = np.arange(1.0, len(a) + 1)
    size = fft.next_fast_len(8 * len(a) + 64, real=True)
    head = np.roots(np.append(1, -a[:_HEAD])).astype(complex)
    logs = np.log(head[(head.imag >= 0) & (head != 0)])
    for growth in 1 / size, *_CIRCLES:
        circle = np.abs(fft.rfft(np.append(1, -a * np.exp(-growth * lags)), size))
        padded = np.pad(circle, 1, constant_values=np.inf)
        dips = np.flatnonzero((circle < padded[:-2]) & (circle <= padded[2:]))
        logs = np.append(logs, growth + 2j * np.pi * dips[circle[dips].argsort()[:5]] / size)
    with np.errstate(all="ignore"):
        for _ in range(40):
            powers = np.exp(-np.outer(logs, lags))
            slopes = powers @ (lags * a)
            steps = (1 - powers @ a) / slopes
            logs = logs - steps
            if not (np.abs(steps) > 1e-12).any():
                break
        slopes = powers * (np.exp(logs) / slopes)[:, None]
    found: list[Pole] = []
    for k in np.argsort(-logs.real):
        value = np.exp(logs[k]) if abs(steps[k]) < 1e-9 else 0j
        value = complex(value.real, value.imag * (abs(value.imag) > 1e-7))
        pole = Pole(value, slopes[k]) if value.imag >= 0 else Pole(value.conjugate(), slopes[k].conj())
        if value and np.isfinite(slopes[k]).all() and all(abs(pole.value - each.value) > 1e-6 for each in found):
            found.append(pole)
    return found


def poles_of(posterior: Posterior) -> list[Pole]:
    """Return those of a fit, with slopes for all its taps."""
    a = own_taps(posterior.problem)(posterior.mean[:, None])[:, 0]
    return [pole._replace(slopes=np.pad(pole.slopes, (0, len(a) - len(pole.slopes)))) for pole in poles(a)]


def instability(posterior: Posterior) -> float:
    """Return by how many standard deviations a pole lies outside the unit circle. It is 0 if none does."""
    own = own_taps(posterior.problem)
    outside = [pole for pole in poles_of(posterior) if abs(pole.value) > 1]
    scores = ((abs(pole.value) - 1) / posterior.variance_of(pole.modulus(own)).item() ** 0.5 for pole in outside)
    return max(scores, default=0.0)
