"""A fit as the regression y = Z θ + noise over its used rows, whether Z is convolutional or written out."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data.record import Track
from ...engines.residuals import residuals
from ...kalman.compiled import Array
from ...kalman.filter import predict, whiten
from ...problem.design import Span, gather
from ...problem.explicit.latent import Latent
from ...problem.explicit.regressors import RECORD, dense, times
from ...terms.distributed import Lags
from ...terms.specification import sides


class Regression(ABC):
    """With a family, y is the working response at the mode.

    Attributes
    ----------
    windows : dict of range
        Each lagged input's lags.
    residual : ndarray, shape (rows, 1)
        y - Z θ at the posterior mean.
    """

    windows: dict[str, range]
    residual: Array

    def __init__(self, posterior: Any) -> None:
        self.posterior = posterior
        self.problem = posterior.problem

    @staticmethod
    def of(posterior: Any, most: int | None = None) -> "Regression":
        """Return the regression behind a posterior. A convolutional one stops after `most` rows."""
        return _Explicit(posterior) if isinstance(posterior.problem, Latent) else _Convolutional(posterior, most)

    @abstractmethod
    def times(self, theta: Array) -> Array:
        """Return Z times each column of `theta`."""

    @abstractmethod
    def whiten(self, columns: Array, z: Array) -> tuple[Array, float]:
        """Return columns in order of time, in which the noise at `z` is white; and log|Σ|, but for the weights."""

    @abstractmethod
    def sums(self, name: str, bins: list[range]) -> Array:
        """Return a column for each bin of lags: the sum of the input at those lags."""

    @abstractmethod
    def controls(self) -> Array:
        """Return the columns of Z that belong to no lagged input."""

    def owned(self, name: str, transient: bool = False) -> Array:
        """Return a mask of the coefficients of an input's response, or of the transients that only it accounts for."""
        mask = np.zeros(self.problem.design.size, bool)
        for block, where in zip(self.problem.prior.blocks, self.problem.design.columns):
            mask[where] = block.input_names == {name} and (block.input is None) == transient
        return mask


class _Convolutional(Regression):
    def __init__(self, posterior: Any, most: int | None) -> None:
        super().__init__(posterior)
        design = self.problem.design
        if most is not None and most < len(design.rows):
            weights = None if design.weights is None else design.weights[:most]
            self.problem = replace(self.problem, design=replace(design, rows=design.rows[:most], weights=weights))
        self.windows = self.problem.spec.lags
        self.residual = residuals(self.problem, posterior.mean[:, None])

    def times(self, theta: Array) -> Array:
        return residuals(self.problem, -theta, data=False)

    def whiten(self, columns: Array, z: Array) -> tuple[Array, float]:
        problem = self.problem
        design = problem.design
        logs = np.zeros(1)
        if not problem.noise.white:
            columns, logs = whiten(problem.noise.along(z[problem.noise_index], design.gaps(design.rows)), columns)
        return columns if design.weights is None else columns * np.sqrt(design.weights)[:, None], logs.sum()

    def sums(self, name: str, bins: list[range]) -> Array:
        design = self.problem.design
        span = next(span for block, span in zip(self.problem.prior.blocks, design.spans) if block.input == name)
        edges = np.unique([(each.start, each.stop) for each in bins])
        low = -int(edges[-1])
        high = int(design.rows[-1]) + 2 - min(int(edges[0]), 0)

        def running(track: Track) -> Track:
            if name in self.problem.spec.integrated:  # the design holds the running sum already
                return track
            return Track(track.window(low, high).cumsum(), low)

        track = running(span.track)
        uneven = span.uneven and span.uneven._replace(track=running(span.uneven.track))
        totals = gather([Span(track, range(lag, lag + 1), uneven=uneven) for lag in edges], design.rows)
        return totals @ np.transpose([1.0 * (edges == each.start) - (edges == each.stop) for each in bins])

    def controls(self) -> Array:
        design = self.problem.design
        return gather(design.spans[len(design.spans) - design.flat :], design.rows)


class _Explicit(Regression):
    def __init__(self, posterior: Any) -> None:
        super().__init__(posterior)
        self.windows = {term.name: term.lags for term in self.problem.regressors.terms if isinstance(term, Lags)}
        self.residual = posterior.residual

    @cached_property
    def order(self) -> Array:
        """What sorts the used rows by record and time."""
        frame = self.problem.frame
        used = self.problem.used
        if self.problem.regressors.timed or RECORD in frame.columns:
            return np.arange(len(used))
        return np.asarray(frame.times[used].argsort(kind="stable")) if self.windows else used.argsort()

    def times(self, theta: Array) -> Array:
        return times(self.problem.rows.matrix, theta)

    def whiten(self, columns: Array, z: Array) -> tuple[Array, float]:
        engine = self.posterior.engine
        if not self.problem.paths:
            return (columns * np.sqrt(engine.weights)[:, None])[self.order], 0.0
        variance = engine.moments.variance
        predicted, spread = predict(self.problem.chain(self.problem.processes(z)), variance, columns, careful=True)
        return ((columns - predicted) / np.sqrt(spread + variance)[:, None])[self.order], np.log1p(
            spread / variance
        ).sum()

    def sums(self, name: str, bins: list[range]) -> Array:
        lags = np.concatenate(sides(self.windows[name]))
        columns = dense(self.problem.rows.matrix[:, self.problem.regressors.places[name][0]])
        return columns @ np.transpose([1.0 * (each.start <= lags) * (lags < each.stop) for each in bins])

    def controls(self) -> Array:
        lagged = np.any([self.owned(name) for name in self.windows], axis=0)
        return dense(self.problem.rows.matrix[:, np.flatnonzero(~lagged)])
