"""Linear functions of one input's response, with their standard deviations, in the user's units."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from ..data.record import Track
from ..engines.base import Linear, Posterior
from ..kalman.compiled import Array
from ..terms.problem import Problem
from .mixture import Mixture


class Response:
    """The response to one input under a mixture of posteriors."""

    def __init__(self, problem: Problem, mixture: Mixture, name: str) -> None:
        self.mixture, self.taps, self.lags = mixture, problem.taps(name), problem.spec.lags[name]
        self.unit = problem.scaling.output / problem.scaling.inputs[name].scale

    def estimate(self) -> Track:
        """Return the taps alone, placed at their lags."""
        return Track(self.unit * self.mixture.members[0].mean[self.taps], self.lags.start)

    def impulse(self) -> tuple[Array, Array]:
        """Return the taps and their sd."""
        return self._spread(lambda taps: taps, lambda member: member.variance(self.taps))

    def step(self) -> tuple[Array, Array]:
        """Return the running sums of the taps and their sd."""
        return self._spread(np.cumsum, lambda member: member.cumulative_variance(self.taps))

    def gain(self) -> tuple[Array, Array]:
        """Return the sum of the taps and its sd, each of shape (1,)."""
        return self._spread(lambda taps: taps.sum(keepdims=True), lambda member: member.total_variance(self.taps))

    def frequency(self, frequencies: Array | int) -> tuple[Array, Array, Array]:
        """Return the complex response, and its sd along and across its own direction.

        `frequencies` are in cycles per step; an integer n stands for those of an n-point real FFT.
        """
        transform = self._transform(frequencies)
        estimate = transform(self.mixture.members[0].mean[self.taps, None])
        turn = np.exp(-1j * np.angle(estimate))

        def parts(theta: Array) -> Array:
            turned = turn * transform(theta[self.taps])
            return np.vstack([turned.real, turned.imag])

        sd = self.unit * self.mixture.linear(parts)[1]
        return self.unit * estimate[:, 0], sd[: len(turn)], sd[len(turn) :]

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

    def _spread(self, function: Linear, variance: Callable[[Posterior], Array]) -> tuple[Array, Array]:
        estimate, sd = self.mixture.spread(lambda member: function(member.mean[self.taps]), variance)
        return self.unit * estimate, self.unit * sd


def effects(problem: Problem, mixture: Mixture) -> tuple[Array, Array]:
    """Return the trend and exog coefficients and their sd."""
    scaling = problem.scaling
    centres, scales = np.reshape(list(scaling.effects.values()), (-1, 2)).T

    def unscale(theta: Array) -> Array:
        out = scaling.output * theta[problem.effects] / scales[:, None]
        if problem.spec.trend != "n":  # the constant took in every centre
            out[0] -= centres @ out
            for name, unit in scaling.inputs.items():
                out[0] -= scaling.output * unit.centre / unit.scale * theta[problem.taps(name)].sum(axis=0)
        return out

    offset = np.zeros(problem.design.size)
    offset[problem.effects] = scaling.offset / scaling.output
    estimate, sd = mixture.linear(unscale)
    return estimate + unscale(offset[:, None])[:, 0], sd
