"""Linear functions of one input's response, with their standard deviations, in the user's units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..data.record import Track
from ..engines.base import Linear, Posterior
from ..kalman.compiled import Array
from ..terms.problem import Problem
from .mixture import Mixture


class Term(NamedTuple):
    """One fit's response to an input: where its taps lie in θ, and what takes them to the user's units."""

    mixture: Mixture
    taps: Array
    unit: float


class Response:
    """The response to one input, as a sum of independent terms. If it `integrates`, the taps are its increments."""

    def __init__(self, terms: list[Term], lags: range, integrates: bool) -> None:
        self.terms, self.lags, self.integrates = terms, lags, integrates

    @classmethod
    def of(cls, problem: Problem, mixture: Mixture, name: str) -> "Response":
        """Return the response that a mixture of posteriors gives."""
        term = Term(mixture, problem.taps(name), problem.scaling.output / problem.scaling.inputs[name].scale)
        return cls([term], problem.spec.lags[name], name in problem.spec.integrated)

    def _taps(self) -> Array:
        return np.asarray(sum(term.unit * term.mixture.members[0].mean[term.taps] for term in self.terms))

    def estimate(self, count: int) -> Array:
        """Return the response at lags 0 to `count` - 1."""
        taps = Track(self._taps(), self.lags.start).window(0, count)
        return taps.cumsum() if self.integrates else taps

    def impulse(self) -> tuple[Array, Array]:
        """Return the response and its sd."""
        return self._summed() if self.integrates else self.increments()

    def increments(self) -> tuple[Array, Array]:
        """Return the taps as they were fitted, and their sd."""
        return self._spread(np.asarray, lambda member, taps: member.variance(taps))

    def step(self) -> tuple[Array, Array]:
        """Return the running sum of the response and its sd."""
        return self._linear(lambda taps: taps.cumsum(axis=0).cumsum(axis=0)) if self.integrates else self._summed()

    def gain(self) -> tuple[Array, Array]:
        """Return the sum of the response and its sd, each of shape (1,)."""
        total, sd = self._spread(lambda taps: taps.sum(keepdims=True), lambda m, taps: m.total_variance(taps))
        return (np.copysign(np.inf, total), np.nan * sd) if self.integrates else (total, sd)

    def frequency(self, frequencies: Array | int) -> tuple[Array, Array, Array]:
        """Return the complex response, and its sd along and across its own direction.

        `frequencies` are in cycles per step; an integer n stands for those of an n-point real FFT.
        """
        transform = self._transform(frequencies)
        estimate = transform(self._taps()[:, None])[:, 0]
        turn = np.exp(-1j * np.angle(estimate))[:, None]

        def parts(taps: Array) -> Array:
            turned = turn * transform(taps)
            return np.vstack([turned.real, turned.imag])

        along, across = self._linear(parts)[1].reshape(2, -1)
        if not self.integrates:
            return estimate, along, across
        difference = 1 - np.exp(
            -2j * np.pi * (fft.rfftfreq(frequencies) if isinstance(frequencies, int) else frequencies)
        )
        summing = np.divide(1, difference, out=np.full(len(difference), np.nan + 0j), where=difference != 0)
        return estimate * summing, along * np.abs(summing), across * np.abs(summing)

    def _transform(self, frequencies: Array | int) -> Linear:
        if isinstance(frequencies, int):
            delay = np.exp(-2j * np.pi * fft.rfftfreq(frequencies) * self.lags.start)[:, None]
            return lambda taps: delay * fft.rfft(taps, frequencies, axis=0)
        # Lags go in equal stretches, so that one small table of phases serves them all.
        width = min(len(self.lags), 2**20 // len(frequencies) + 1)
        table = np.exp(-2j * np.pi * np.outer(frequencies, np.arange(width)))

        def transform(taps: Array) -> Array:
            pieces = ((self.lags[k], taps[k : k + width]) for k in range(0, len(taps), width))
            terms = (np.exp(-2j * np.pi * frequencies * lag)[:, None] * (table[:, : len(g)] @ g) for lag, g in pieces)
            return np.asarray(sum(terms))

        return transform

    def _summed(self) -> tuple[Array, Array]:
        return self._spread(np.cumsum, lambda member, taps: member.cumulative_variance(taps))

    def _linear(self, function: Linear) -> tuple[Array, Array]:
        return self._spread(
            lambda taps: function(taps[:, None])[:, 0],
            lambda member, taps: member.variance_of(lambda theta: function(theta[taps])),
        )

    def _spread(self, function: Linear, variance: Callable[[Posterior, Array], Array]) -> tuple[Array, Array]:
        def one(term: Term) -> Array:
            spread = term.mixture.spread(lambda m: function(m.mean[term.taps]), lambda m: variance(m, term.taps))
            return term.unit * np.array(spread)

        pairs = np.array([one(term) for term in self.terms])
        return pairs[:, 0].sum(axis=0), np.hypot.reduce(np.abs(pairs[:, 1]), axis=0)


def effects_of(problem: Problem, theta: Array) -> Array:
    """Return the trend and exog coefficients in the user's units, but for their offset, for each column of θ."""
    scaling = problem.scaling
    centres, scales = np.reshape(list(scaling.effects.values()), (-1, 2)).T
    out = scaling.output * theta[problem.effects] / scales[:, None]
    if problem.spec.polynomial:  # the constant took in every centre
        out[0] -= centres @ out
        for name, unit in scaling.inputs.items():
            out[0] -= scaling.output * unit.centre / unit.scale * theta[problem.taps(name)].sum(axis=0)
    return out


def effects(problem: Problem, mixture: Mixture) -> tuple[Array, Array]:
    """Return the trend and exog coefficients and their sd."""
    estimate, sd = mixture.linear(lambda theta: effects_of(problem, theta))
    return estimate + effects_of(problem, problem.offset)[:, 0], sd
