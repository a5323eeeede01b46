"""Predictions of the predictor form, in which each takes the place of an output that is not seen."""

from typing import Any

import numpy as np
from scipy import signal

from ...engines.base import Posterior
from ...engines.poles import own_taps
from ...kalman.compiled import Array, compiled
from ..prediction import Predictor


@compiled
def _fed_back(a: Array, unseen: Array, values: Array) -> Array:
    """Return x(t) = values(t) + the sum of a(k) x(t-k) over the rows t-k that are `unseen`, for each column."""
    out = values.copy()
    for t in range(len(out)):
        if unseen[t]:
            for k in range(min(len(a), len(out) - 1 - t)):
                for j in range(out.shape[1]):
                    out[t + 1 + k, j] += a[k] * out[t, j]
    return out


class Recursion(Predictor):
    """The design holds a stand-in for each output that is not seen, and a recursion corrects for the difference."""

    def __init__(self, fitted: Any, problem: Any, continues: bool, low: int, high: int, cutoff: int, *_: Any) -> None:
        output = problem.records[0].output[:high]
        unseen = np.isnan(output) | (np.arange(high) >= cutoff)
        self.shown = slice(low, None)
        super().__init__(fitted, problem, continues, 0, high, 0)
        self.hidden = unseen & ~np.isnan(self.offset)
        self.resting = bool(np.isnan(output).all())
        own = problem.spec.own
        unit = problem.scaling.inputs[own]
        self.held = (problem.taps(own).spans[0][0].track.window(1, high + 1) * unit.scale + unit.centre) / problem.unit
        self.own = own_taps(problem)

    def _taps(self, theta: Array) -> Array:
        a = self.own(theta)[:, 0]
        return a[: np.count_nonzero(np.abs(a[::-1]).cumsum() > 1e-12)]

    def _rest(self, theta: Array) -> float:
        """Return how far above the stand-in the output rests, under the inputs from before the record."""
        problem = self.problem
        effects = problem.offset.copy()
        effects[problem.effects] += theta[problem.effects]
        level = problem.design.apply(effects, 0, 1).item() - self.held[0]
        for taps in map(problem.taps, problem.spec.lags):
            level += taps.total(theta).item() * taps.spans[0][0].track.window(-1, 0).item()
        return level / (1 - self.own(theta).sum())

    def _errors(self, theta: Array, shocks: Array | float = 0.0) -> Array:
        """Return the predictions less the stand-ins, in standardized units, for one column of θ."""
        a = self._taps(theta)
        errors = self._signal(theta) + np.nan_to_num(self.offset / self.problem.unit - self.held)[:, None] + shocks
        if self.resting:
            errors[: len(a), 0] += self._rest(theta) * a[::-1].cumsum()[::-1][: len(errors)]
        return _fed_back(a, self.hidden, errors)

    def _shown(self, errors: Array) -> Array:
        return ((errors + (self.held + 0 * self.offset)[:, None]) * self.problem.unit)[self.shown]

    def mean(self, posterior: Posterior) -> Array:
        return self._shown(self._errors(self._adopt(posterior.mean[:, None])))[:, 0]

    def variance(self, posterior: Posterior, noise: bool = True) -> Array:
        centre = self._adopt(posterior.mean[:, None])
        a = self._taps(centre)
        errors = np.append(0, self._errors(centre)[:-1, 0] * self.hidden[:-1])[:, None]

        def effect(theta: Array) -> Array:
            moved = signal.convolve(errors, self.own(theta)[: self.high])[: self.high] if errors.any() else 0.0
            return _fed_back(a, self.hidden, self._signal(theta) + moved)

        scale = posterior.evaluation.scale
        variance = posterior.variance_of(lambda theta: effect(self._adopt(theta)))
        if self.fresh:
            variance = variance + scale * self._transient_variance(posterior, effect)
        if noise:
            times = np.arange(self.high)
            run = times - np.maximum.accumulate(times * ~np.append(False, self.hidden[:-1]))  # of unseen rows before
            weights = _fed_back(a, np.ones(run.max() + 1, bool), np.eye(run.max() + 1, 1))[:, 0]
            variance = variance + scale * np.cumsum(weights**2)[run]
        return (variance * self.problem.unit**2 + 0 * self.offset)[self.shown]

    def simulate(self, posterior: Posterior, rng: np.random.Generator, size: int) -> Array:
        sd = posterior.evaluation.scale**0.5
        thetas = self._drawn(posterior, rng, size).T[:, :, None]
        shocks = sd * rng.standard_normal((size, self.high, 1))
        return self._shown(np.hstack([self._errors(*pair) for pair in zip(thetas, shocks)]))
