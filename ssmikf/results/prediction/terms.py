"""Predictions from the fit of a problem that is written out. Within the sample they are smoothed."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.tsa.base.prediction import PredictionResults

from ...data.frame import Frame
from ...engines.explicit.laplace import solver
from ...kalman.compiled import Array
from ...problem.explicit.latent import SIZE, Latent
from ...problem.explicit.regressors import Rows, times
from ..questions.contributions import counted_from
from ..terms import AdditiveEstimate, drawn_errors
from .families import FamilyPrediction


class TermPredictor:
    """Predicts the rows that a query names. Here a query is their frame.

    Parameters
    ----------
    estimate : AdditiveEstimate
    later : Latent, optional
        Rows that were not fitted. The coefficients stay as they are, and the processes take these rows in.
    known : ndarray, optional
        A mask of those that count as history, in `llf` and `errors`.
    """

    _fresh = False  # whether simulated processes go their own way from the first row on

    def __init__(self, estimate: AdditiveEstimate, later: Latent | None = None, known: Array | None = None) -> None:
        self.estimate = estimate
        self.fitted: Latent = estimate.problem
        self._later: Any = later
        self._known = np.zeros(len(later.used) if later else 0, bool) if known is None else known

    def _frame(self, query: Any) -> Frame:
        return query

    def _wrap(self, query: Any) -> Callable[[Array, str], Any]:
        return query.wrap

    def _with_later(self, picked: Array) -> tuple[Any, Array]:
        """Return the posterior given some of the later rows too, and where they lie in it."""
        if not picked.any():
            return self.estimate.posterior, np.arange(0)
        problem, new = self.fitted.joined(self._later, np.flatnonzero(picked))
        return solver(problem, None, self.estimate.posterior.evaluation.scale).posterior(self.estimate.z), new

    @cached_property
    def _all(self) -> tuple[Any, Array]:
        return self._with_later(np.ones(len(self._known), bool))

    @cached_property
    def llf(self) -> float:
        """The log density of the later rows, given the history."""
        after = self._all[0]
        before = self._with_later(self._known)[0]
        return after.evaluation.llf + after.problem.log_jacobian - before.evaluation.llf - before.problem.log_jacobian

    @cached_property
    def errors(self) -> Array:
        """Their standard normal residuals."""
        joint, new = self._all
        errors = drawn_errors(joint)[new[~self._known]]
        return errors[self._later.used.argsort()] if self.fitted.regressors.carried else errors

    def _informed(self, member: Any, until: float = math.inf) -> Any:
        """Return a posterior whose processes have seen every row before the position `until`."""
        if not self.fitted.paths or (self._later is None and until == math.inf):
            return member
        seen = (member if self._later is None else self._all[0]).engine
        joint = member.given(seen.problem, seen.weights * (seen.problem.rows.positions < until), seen.target)
        # Earlier rows move the start of the processes, which is then all that θ holds.
        moved = seen.problem.rows.positions[0] < self.fitted.rows.positions[0]
        return joint.engine.posterior(member.z) if moved else joint

    def _rows(self, frame: Frame, whole: bool) -> tuple[Rows, Array]:
        """Return the rows of `frame` that can be given, and their numbers. If `whole`, refuse any others."""
        fitted = self.fitted
        if frame is fitted.frame and len(fitted.used) == frame.length:
            return fitted.rows, fitted.used
        rows, known, unknown = fitted.regressors.rows(frame, strict=frame is not fitted.frame)
        for name, mask in unknown.items():
            if whole and mask.any():
                raise ValueError(f"{name!r} is not known far enough for the row {frame.labels[mask.argmax()]}")
        return rows, known

    def spread(self, rows: Rows, known: Array, length: int, conditional: bool, means: bool = False) -> Array:
        """Return the estimate and sd of η, with NaN in the rows that are not `known`."""

        def read(member: Any) -> tuple[Array, Array]:
            member = self._informed(member)
            return (member.fitted, np.zeros(1)) if means and rows is member.problem.rows else member.read(rows)

        out = np.full((2, length), np.nan)
        if len(known):
            out[0, known], out[1, known] = self.estimate.spread(rows, conditional, read)
        return out

    def mean(self, query: Any, signal_only: bool = False, whole: bool = False) -> Array:
        """Return the expected outcome of each row, which is free of noise either way."""
        frame = self._frame(query)
        eta = self.spread(*self._rows(frame, whole), frame.length, conditional=True, means=True)[0]
        sizes = _sizes(frame)
        return sizes * self.fitted.family.rate(eta) if self.fitted.family else eta

    def distribution(self, query: Any, signal_only: bool, conditional: bool, whole: bool = False) -> PredictionResults:
        """Return the same with intervals, for the mean or for a new outcome."""
        frame = self._frame(query)
        wrap = self._wrap(query)
        mean, sd = self.spread(*self._rows(frame, whole), frame.length, conditional)
        if self.fitted.family:
            return FamilyPrediction(self.fitted.family, mean, sd, _sizes(frame), self._dispersion, signal_only, wrap)
        variance = sd**2 + (0 if signal_only else self._noise_variance(_sizes(frame)))
        return PredictionResults(wrap(mean, "predicted_mean"), wrap(variance, "var_pred_mean"))

    @property
    def _dispersion(self) -> Array:
        return self.estimate.z[self.fitted.noise_index.stop :]

    def _noise_variance(self, weights: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.estimate.posterior.evaluation.scale * self.fitted.unit**2 * self.fitted.weight / weights

    def paths(self, query: Any, rng: np.random.Generator, count: int, whole: bool = False) -> Array:
        """Return `count` columns of outcomes, each from one draw of the posterior."""
        frame = self._frame(query)
        fitted = self.fitted
        rows, known = self._rows(frame, whole)
        fitted.regressors.require_groups(rows, "simulate")
        out = np.full((frame.length, count), np.nan)
        if len(known) == 0:
            return out
        joint = self._informed(self.estimate.posterior, rows.positions.min() if self._fresh else math.inf)
        if fitted.paths:
            joint, new = joint.over(rows)
        eta = np.empty((len(known), count))
        for k in range(count):
            theta, _, drawn = joint.path(rng.standard_normal(joint.freedom))
            eta[:, k] = drawn[new] if fitted.paths else times(rows.matrix, theta)
        eta = fitted.unit * eta + times(rows.matrix, fitted.offset)[:, None]
        sizes = _sizes(frame)[known]
        drawn = sizes >= 0 if fitted.family else sizes > 0
        if fitted.family:
            out[known[drawn]] = fitted.family.draw(rng, eta[drawn], sizes[drawn, None], self._dispersion)
        else:
            out[known[drawn]] = rng.normal(eta[drawn], np.sqrt(self._noise_variance(sizes[drawn, None])))
        return out

    def components(self, query: Any, conditional: bool, level: str, baseline: dict[str, float]) -> dict[str, Any]:
        """Return the estimate and sd of each term's part in η. The constant is called `level`."""
        frame = self._frame(query)
        rows, known = self._rows(frame, whole=False)
        parts = counted_from(self.fitted.components(rows, level), self.fitted, baseline, level)
        return {name: self.spread(part, known, frame.length, conditional) for name, part in parts.items()}


def _sizes(frame: Frame) -> Array:
    sizes = frame.numbers(SIZE) if SIZE in frame.columns else np.ones(frame.length)
    if (sizes < 0).any():
        raise ValueError("exposure, trials and weights must not be negative")
    return sizes
