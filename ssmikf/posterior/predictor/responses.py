"""The response G = B / (1 - A) of the predictor form, linearized about the estimate:

G ≈ (B + Ĝ (A - Â)) / (1 - Â)
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft, signal

from ...engines.base import Posterior, Shifted
from ...engines.poles import own_taps, poles_of
from ...kalman.compiled import Array
from ...problem.convolutional import Problem
from ...problem.taps import Taps
from ..marginal import Marginal
from ..mixture import Mixture
from ..responses import Response, Term, lags_seen

_GROWN = 100.0  # an unstable response is reported until it has grown so many times
_FADED = 1e-4  # and a stable one until it has fallen to this
_DIRECT = 200  # taps of A, up to which a recursion is quicker than transforms


class Fraction:
    """B and A of one input, at the estimate. `radius` is the modulus of the largest pole."""

    def __init__(self, posterior: Posterior, name: str) -> None:
        problem = posterior.problem
        self.top = problem.taps(name).over(problem.spec.reach(name))
        self.own = own_taps(problem)
        self.b = self.top(posterior.mean)
        self.a = np.append(0, self.own(posterior.mean[:, None]))
        self.radius = next((abs(pole.value) for pole in poles_of(posterior)), 0.0)

    def numerators(self, theta: Array) -> tuple[Array, Array]:
        """Return B and A for each column of θ, from lag 0."""
        return np.pad(self.top(theta), [(self.top.lags.start, 0), (0, 0)]), np.pad(self.own(theta), [(1, 0), (0, 0)])

    def divided(self, values: Array, count: int) -> Array:
        """Return the first lags of some columns over 1 - Â."""
        values = np.pad(values[:count], [(0, max(count - len(values), 0)), (0, 0)])
        a = self.a[: min(count, np.count_nonzero(np.abs(self.a[::-1]).cumsum() > 1e-14) + 1)]
        bottom = np.append(1, -a[1:])
        if len(a) <= _DIRECT:
            return signal.lfilter([1], bottom, values, axis=0)
        # Weights that fall faster than the response grows make the division on a circle alias by 1e-12.
        size = fft.next_fast_len(4 * count, real=True)
        weights = np.exp(-np.minimum((math.log(max(self.radius, 1)) + 28 / size) * np.arange(count), 700))
        ratio = fft.rfft(values * weights[:, None], size, axis=0) / fft.rfft(bottom * weights[: len(a)], size)[:, None]
        return fft.irfft(ratio, size, axis=0)[:count] / weights[:, None]

    def reach(self, rows: int) -> int:
        """Return how many lags of G are worth reporting."""
        sums = np.abs(self.b[::-1]).cumsum()
        rate = math.log(max(self.radius, 0.1))
        if rate >= 0:
            onset = int(np.argmax(np.abs(self.b) >= 0.1 * np.abs(self.b).max()))
            return self.top.lags.start + onset + int(min(math.log(_GROWN) / (rate + 1e-12), rows)) + 4
        last = self.top.lags.start + np.count_nonzero(sums > _FADED * sums[-1])
        return int(last + min(math.log(_FADED) / rate, 3 * rows)) + 1


class _Divided(Taps):
    """The linear map to G's taps, from a θ whose coefficients of A are counted from their estimates."""

    indices = None

    def __init__(self, spans: list, lags: range, fraction: Fraction) -> None:
        super().__init__(spans, lags)
        self.fraction = fraction

    def over(self, lags: range) -> "_Divided":
        return _Divided(self.spans, lags, self.fraction)

    @cached_property
    def _estimate(self) -> Array:
        fraction = self.fraction
        return fraction.divided(np.pad(fraction.b, (fraction.top.lags.start, 0))[:, None], self.lags.stop)

    def __call__(self, theta: Array) -> Array:
        if theta.ndim == 1:
            return self(theta[:, None])[:, 0]
        count = self.lags.stop
        b, a = (each[:count] for each in self.fraction.numerators(theta))
        top = signal.convolve(self._estimate, a)[:count]
        top[: len(b)] += b
        return self.fraction.divided(top, count)[self.lags.start :]

    def total(self, theta: Array) -> Array:
        fraction = self.fraction
        bottom = 1 - fraction.a.sum()
        b, a = (each.sum(axis=0, keepdims=True) for each in fraction.numerators(theta))
        return (b + fraction.b.sum() / bottom * a) / bottom


class Rational(Response):
    """The response to one input in the predictor form. If it is unstable it has no gain."""

    fraction: Fraction

    @classmethod
    def of(cls, problem: Problem, mixture: Mixture, name: str) -> "Rational":
        centre = mixture.members[0]
        fraction = Fraction(centre, name)
        own = problem.taps(problem.spec.own).spans
        shift = np.zeros(len(centre.mean))
        for _, where in own:
            shift[where] = centre.mean[where]
        members: list[Posterior] = [Shifted(m, problem, m.z, m.evaluation, m.mean - shift) for m in mixture.members]
        seen = lags_seen(problem, name)
        lags = range(problem.spec.lags[name].start, fraction.reach(seen))
        taps = _Divided(problem.taps(name).spans + own, lags, fraction)
        unit = problem.scaling.output / problem.scaling.inputs[name].scale
        response = cls([Term(mixture._replace(members=members), taps, unit)], lags, False)
        response.fraction = fraction
        response.seen = seen
        return response

    def over(self, lags: range) -> "Rational":
        response = Rational([term._replace(taps=term.taps.over(lags)) for term in self.terms], lags, False)
        response.fraction = self.fraction
        response.seen = self.seen
        return response

    @property
    def support(self) -> int:
        """No tap is quite zero, so it is the end of the axis."""
        return self.lags.stop

    def estimate(self, count: int) -> Array:
        return Response.estimate(self.over(range(self.lags.start, max(count, self.lags.stop))), count)

    def at(self, theta: Array) -> Array:
        b, a = (each[: self.lags.stop, 0] for each in self.fraction.numerators(theta))
        taps = signal.lfilter(b, np.append(1, -a[1:]), np.eye(1, self.lags.stop)[0])
        return self.terms[0].unit * taps[self.lags.start :]

    def gain(self) -> Marginal:
        if self.fraction.radius >= 1:
            return Marginal(np.full(1, np.nan), np.full(1, np.inf))
        return super().gain()

    def transfer(self, frequencies: Array | int, theta: Array | None = None) -> Array:
        """Return G at some frequencies, or its linearization for each column of θ, in standardized units."""
        fraction = self.fraction

        def transform(values: Array) -> Array:
            return Response([], range(len(values)), False)._transform(frequencies)(values)

        bottom = 1 - transform(fraction.a[:, None])
        value = transform(np.pad(fraction.b, (fraction.top.lags.start, 0))[:, None]) / bottom
        if theta is None:
            return value
        b, a = map(transform, fraction.numerators(theta))
        return (b + value * a) / bottom

    def frequency(self, frequencies: Array | int) -> tuple[Array, Marginal, Marginal]:
        estimate = self.terms[0].unit * self.transfer(frequencies)[:, 0]
        turn = np.exp(-1j * np.angle(estimate))[:, None]

        def part(sign: complex) -> Marginal:
            def answer(each: Any) -> tuple[Array, Array]:
                term = each.terms[0]
                value, sd = term.mixture.linear(lambda theta: (sign * turn * each.transfer(frequencies, theta)).real)
                return term.unit * value, term.unit * sd

            return self._averaged(answer, ("all",))

        return estimate, part(1), part(-1j)


def response_of(problem: Problem, mixture: Mixture, name: str) -> Response:
    """Return the response to an input, in either form."""
    return (Rational if problem.spec.own else Response).of(problem, mixture, name)


def determined(mixture: Mixture) -> tuple[Array, tuple[Array, Array]]:
    """Return some poles, and their moduli with sd: the largest, and those whose error is small beside their spacing.

    The others only trace the prior's tail.
    """
    centre = mixture.members[0]
    own = own_taps(centre.problem)
    poles = poles_of(centre)
    values = np.array([pole.value for pole in poles], complex)
    if not poles:
        return values, (values.real, values.real)
    slopes = np.array([pole.slopes * abs(pole.value) / pole.value for pole in poles])
    along, across = (mixture.linear(lambda theta: part @ own(theta))[1] for part in (slopes.real, slopes.imag))  # noqa: B023
    gaps = np.abs(values[:, None] - np.concatenate([values, values.conj(), [0]]))
    kept = np.hypot(along, across) < np.where(gaps > 0, gaps, np.inf).min(axis=1) / 8
    kept[0] = True
    return values[kept], (np.abs(values[kept]), along[kept])
