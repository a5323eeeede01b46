"""Predictions for one record from a posterior that may have been fitted to another.

A prediction is Z θ plus the noise filter's forecast from the earlier residuals. That is linear
in θ, so its variance is the filter's own plus that of a linear function of the posterior.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ..engines.base import Linear, Posterior
from ..kalman.chain import Chain, delayed
from ..kalman.compiled import Array, seeded
from ..kalman.factor import Factor
from ..kalman.filter import predict, predict_ahead
from ..problem.convolutional import Problem
from ..problem.design import last_run
from ..problem.rows import Driver, usable_rows

_TRANSIENT_DRAWS = 256


class Predictor:
    """Predicts rows `low` to `high` - 1 of the only record of `problem`, in the user's units.

    Parameters
    ----------
    fitted : Problem
        What the posteriors were fitted to.
    problem : Problem
    continues : bool
        Whether the record is the last of `fitted`, carried on. It then shares its transients.
    low, high : int
    cutoff : int
        Outputs from this row on are not looked at.
    weights : ndarray, optional
        The user's, of the rows that are predicted.
    horizon : int
        Nor are those fewer than so many rows before the one that is predicted.
    """

    def __init__(
        self,
        fitted: Problem,
        problem: Problem,
        continues: bool,
        low: int,
        high: int,
        cutoff: int,
        weights: Array | None = None,
        horizon: int = 1,
    ) -> None:
        self.horizon = horizon
        self.problem = problem
        self.low = low
        self.high = high
        design = problem.design
        order = problem.noise.order
        known = _places(fitted, int(fitted.design.starts[-1]), continues)
        places = _places(problem, 0, True)
        self.copies = [(where, known[key]) for key, where in places.items() if key in known]
        self.fresh = [k for k, key in enumerate(places) if key not in known]

        # Under AR noise the filter can start at the last run of p observed rows, which fixes its state.
        rows = design.rows[: 0 if problem.noise.white else design.rows.searchsorted(min(cutoff, high))]
        before = rows[: rows.searchsorted(low)]
        run = last_run(before, order) if problem.noise.autoregressive else None
        self.first = run if run is not None else int(before[0]) if len(before) else low
        self.diffuse = not continues or len(fitted.records) > 1
        self.wait = 0
        if problem.noise.nonstationary and len(design.rows):  # it sets out from the first row that was fitted
            self.first = min(low, int(design.rows[0]))
            self.wait = min(int(design.rows[0]), high - 1) - self.first
        self.diffuse &= cutoff > 0
        self.last = len(fitted.records[-1]) - 1 if continues else high
        self.heaviness = (
            (special.stdtrit(problem.spec.df, 0.975) / special.ndtri(0.975)) ** 2 if problem.spec.df < np.inf else 1.0
        )
        self.spread = np.ones(high - self.first)  # the relative variance of each row's innovation
        if weights is not None:
            self.spread[low - self.first :] = problem.weight / weights
        self.unseen = np.full(high - self.first, np.inf)
        self.unseen[rows[rows.searchsorted(self.first) :] - self.first] = 0.0

        record = problem.records[0]
        blank = replace(record, output=np.zeros(len(record)), outliers=design.rows[:0])
        drivers = {k: Driver.of(record, k, problem.spec)._replace(pad=pad) for k, pad in problem.pads[0].items()}
        predictable = np.zeros(len(record), bool)
        predictable[usable_rows(blank, replace(problem.spec, settling={}, gap_costs={}), drivers)[0]] = True
        self.offset = np.where(
            predictable[low:high], problem.unit * design.apply(problem.offset, low, high)[:, 0], np.nan
        )

    def mean(self, posterior: Posterior) -> Array:
        """Return the predictions."""
        signal = self._signal(self._adopt(posterior.mean[:, None]))
        return self._to_user(signal + self._forecast(posterior, self._target() - signal)[0])[:, 0]

    def variance(self, posterior: Posterior, noise: bool = True) -> Array:
        """Return the variances of the predictions, with or without the noise's own."""

        def effect(theta: Array) -> Array:
            signal = self._signal(theta)
            return (signal - self._forecast(posterior, signal)[0])[self.low - self.first :]

        variance = posterior.variance_of(lambda theta: effect(self._adopt(theta)))
        if self.fresh:
            variance = variance + posterior.evaluation.scale * self._transient_variance(posterior, effect)
        if noise:
            own = self.noise_variance(posterior)
            variance = variance + posterior.evaluation.scale * self.heaviness * own + self._shifts(posterior)
        return variance * self.problem.scaling.output**2 + 0 * self.offset

    def noise_variance(self, posterior: Posterior) -> Array:
        """Return the variance of the noise's own prediction errors, over σ²."""
        return (self.spread * self._forecast(posterior, self._target())[1])[self.low - self.first :]

    def _shifts(self, posterior: Posterior) -> Array:
        """Return what later level shifts add, if they come as often and as large as those that were fitted."""
        fitted = posterior.problem
        sizes = zip(fitted.scaling.effects.items(), (posterior.mean + fitted.offset[:, 0])[fitted.effects])
        squares = sum((size / unit.scale) ** 2 for (name, unit), size in sizes if name.startswith("trend.shift"))
        return np.maximum(np.arange(self.low, self.high) - self.last, 0) * squares / fitted.design.dof

    def simulate(self, posterior: Posterior, rng: np.random.Generator, size: int) -> Array:
        """Draw θ, then noise that carries on from the residuals before the cutoff."""
        sd = posterior.evaluation.scale**0.5
        theta = self._drawn(posterior, rng, size)
        shape = (len(self.unseen), size)
        df = self.problem.spec.df
        shocks = rng.standard_normal(shape) if df == np.inf else rng.standard_t(df, shape)
        shocks *= np.sqrt(self.spread)[:, None]
        paths = self._signal(theta) + sd * Factor.of(self._noise(posterior)).color(shocks)
        return self._to_user(paths + self._forecast(posterior, self._target() - paths)[0])

    def _drawn(self, posterior: Posterior, rng: np.random.Generator, size: int) -> Array:
        """Return columns of θ from the posterior, and from the prior for transients that were never fitted."""
        theta = self._adopt(posterior.draw(rng, size))
        chains = self._chains(posterior) if self.fresh else []
        for k in self.fresh:
            white = posterior.evaluation.scale**0.5 * rng.standard_normal((chains[k].length, size))
            theta[self.problem.design.columns[k]] = Factor.of(chains[k]).color(white)
        return theta

    def _chains(self, posterior: Posterior) -> list[Chain]:
        return self.problem.prior.chains(posterior.z)

    def _adopt(self, theta: Array) -> Array:
        out = np.zeros((self.problem.design.size, theta.shape[1]))
        for here, there in self.copies:
            out[here] = theta[there]
        return out

    def _signal(self, theta: Array) -> Array:
        return self.problem.design.apply(theta, self.first, self.high)

    def _target(self) -> Array:
        return self.problem.design.target.window(self.first, self.high)[:, None]

    def _noise(self, posterior: Posterior) -> Chain:
        chain = self.problem.noise.chain(posterior.z[posterior.problem.noise_index], diffuse=self.diffuse)
        return delayed(chain, self.wait).head(len(self.unseen))

    def _forecast(self, posterior: Posterior, residuals: Array) -> tuple[Array, Array]:
        if self.problem.noise.white:
            return np.zeros(1), np.ones(len(residuals))
        if self.horizon > 1:
            return predict_ahead(self._noise(posterior), self.unseen, residuals, self.horizon)
        return predict(self._noise(posterior), self.unseen, residuals)

    def _to_user(self, values: Array) -> Array:
        return values[self.low - self.first :] * self.problem.scaling.output + self.offset[:, None]

    def _transient_variance(self, posterior: Posterior, effect: Linear) -> Array:
        """Return what the transients that were never fitted add: exactly, or by draws if they are long."""
        chains = self._chains(posterior)
        total = np.zeros(self.high - self.low)
        rng = seeded(4)
        for k in self.fresh:
            length = chains[k].length
            factor = Factor.of(chains[k])
            exact = length <= 4 * _TRANSIENT_DRAWS
            width = 2**22 // (len(self.unseen) + length) + 1
            count = length if exact else _TRANSIENT_DRAWS
            for done in range(0, count, width):
                size = min(width, count - done)
                white = np.eye(length, size, -done) if exact else rng.standard_normal((length, size)) / count**0.5
                theta = np.zeros((self.problem.design.size, size))
                theta[self.problem.design.columns[k]] = factor.color(white)
                total += (effect(theta) ** 2).sum(axis=1)
        return total


def _places(problem: Problem, origin: int, transients: bool) -> dict[object, slice]:
    """Name each span so that the same coefficients have the same name in two problems."""
    places: dict[object, slice] = {}
    design = problem.design
    for block, span, where in zip(problem.prior.blocks, design.spans, design.columns):
        labels = tuple(part.label for part, _ in block.sources)
        if block.input is not None:
            places[block.input, labels] = where
        elif transients:
            places[span.track.start - origin, span.lags, labels] = where
    return places | {"effects": problem.effects}
