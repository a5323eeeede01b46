"""The results of an additive model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.conventions import Conventions
from ..data.frame import Axis, Frame, series_of
from ..data.values.tables import as_mapping
from ..io import plots
from ..kalman.compiled import Array
from ..optimize.ascent import Optimum
from ..problem.explicit.latent import OUTCOME, SIZE, coded_columns
from ..terms.distributed import Lags
from ..terms.families import size_name, size_of
from ..terms.specification import choice, whole_number
from .prediction.terms import TermPredictor
from .questions.backtest import backtest_rows
from .questions.contributions import read_baseline, refuse_totals
from .refusals import refusing
from .terms import AdditiveEstimate, TermResults


@refusing("apply places new rows by their times, and keeps the fit too", "extend")
class AdditiveResults(TermResults):
    """A fitted `Additive` model. The methods for responses describe its `Lags` terms.

    With a family, terms and responses are on the scale of the link, and predictions on that of the outcome.
    """

    def __init__(
        self, model: Any, estimate: AdditiveEstimate, optimum: Optimum | None = None, applied: Frame | None = None
    ) -> None:
        later = None if applied is None else estimate.problem.on(applied)
        self._own = later or estimate.problem
        self._predictions = TermPredictor(estimate, later)
        super().__init__(model, estimate, optimum, estimate.problem.frame.labelled, later and len(later.used))
        self.nobs = self._own.frame.length

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"applied_to": self._own.frame if self._kept else None}

    @property
    def _used(self) -> Array:
        return np.sort(self._own.used) if self._own.regressors.carried else self._own.used

    def _frame_of(self, data: Any, size: Any) -> Frame:
        own = self._latent.frame
        if data is None:
            return self._own.frame.updated(SIZE, size)
        data = data.to_frame() if isinstance(data, pd.Series) else as_mapping(data)
        if isinstance(data, pd.DataFrame):
            frame = Frame({str(k): v for k, v in data.items()}, data.index, len(data), own.clock)
        elif isinstance(data, Mapping):
            frame = Frame.of({str(k): v for k, v in data.items()}, own.clock, own.length)
        else:
            raise TypeError(f"data must be a DataFrame, or a dict by column name, not {type(data).__name__}")
        return frame.without_codes(own.conventions, coded_columns(own, self._latent.regressors.terms)).updated(
            SIZE, size
        )

    def get_prediction(
        self, data: Any = None, *, signal_only: bool = False, conditional: bool = False, **size: Any
    ) -> PredictionResults:
        """Predict rows from all the data that were fitted, with intervals.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The terms' columns by name. By default the fitted rows. Times are read as for the model;
            rows without labels follow the fitted ones. A lagged input is added to its history.
        signal_only : bool
            Give intervals for the mean, and not for a new outcome.
        conditional : bool
            Leave out the uncertainty of the hyperparameters.
        **size
            `weights`, `exposure` or `trials`. For new data it is 1 by default.

        Returns
        -------
        statsmodels.tsa.base.prediction.PredictionResults
        """
        frame = self._frame_of(data, size_of(self._latent.family, **size))
        return self._predictions.distribution(frame, signal_only, conditional)

    def predict(self, data: Any = None, **size: Any) -> Any:
        """Return the means of `get_prediction`, whose arguments it takes."""
        frame = self._frame_of(data, size_of(self._latent.family, **size))
        return frame.wrap(self._predictions.mean(frame), "predicted_mean")

    def _next_times(self, steps: int) -> pd.Index:
        regressors = self._latent.regressors
        return (regressors.time if regressors.timed else Axis.of(self._latent.frame.times, "time")).ahead(steps)

    def _future(self, steps: int, data: Any, size: dict[str, Any]) -> Frame:
        whole_number(steps, "steps")
        if self._kept:
            raise ValueError("the results of apply have no end to go on from; use append, or predict rows by label")
        own = self._latent.frame
        given = self._frame_of({} if data is None else data, size_of(self._latent.family, **size))
        stamps = self._next_times(steps)
        # With times in a column of their own, the labels of new rows mean nothing.
        columns = {name: np.asarray(v) if own.clock else v for name, v in given.columns.items()}
        unlabelled = own.index is None and own.clock is None
        return Frame(columns, None if unlabelled else stamps, steps, None, own.length)

    def get_forecast(
        self, steps: int = 1, data: Any = None, *, signal_only: bool = False, conditional: bool = False, **size: Any
    ) -> PredictionResults:
        """Predict the next `steps` times, with intervals. A single number in `data` holds for them all."""
        frame = self._future(steps, data, size)
        return self._predictions.distribution(frame, signal_only, conditional, whole=True)

    def forecast(self, steps: int = 1, data: Any = None, **size: Any) -> Any:
        """Return the means of `get_forecast`."""
        frame = self._future(steps, data, size)
        return frame.wrap(self._predictions.mean(frame, whole=True), "predicted_mean")

    def simulate(
        self,
        nsimulations: int | None = None,
        data: Any = None,
        *,
        anchor: str = "start",
        repetitions: int | None = None,
        rng: Any = 0,
        **size: Any,
    ) -> Any:
        """Draw outcomes from the posterior predictive distribution: every term from the posterior, and fresh noise.

        Parameters
        ----------
        nsimulations : int, optional
            The number of rows. By default all those of `data`.
        data, **size
            As for `get_prediction`, or with ``anchor="end"`` as for `get_forecast`.
        anchor : {"start", "end"}
            The first rows of `data`, or the times that follow the fitted ones.
        repetitions : int, optional
            The number of paths, which become columns.
        rng : int or numpy.random.Generator

        Returns
        -------
        ndarray, Series or DataFrame
        """
        ahead = choice(anchor, ("start", "end"), "anchor") == "end"
        if ahead or nsimulations is not None:
            whole_number(nsimulations, "nsimulations")
        whole_number(1 if repetitions is None else repetitions, "repetitions")
        if ahead:
            frame = self._future(nsimulations or 1, data, size)
        else:
            frame = self._frame_of(data, size_of(self._latent.family, **size))
        if (nsimulations or 0) > frame.length:
            raise ValueError(f"the data have only {frame.length} rows; anchor='end' simulates the times after them")
        paths = self._predictions.paths(frame, np.random.default_rng(rng), repetitions or 1, whole=ahead)
        wrapped = frame.wrap(paths if repetitions else paths[:, 0], self.model.endog_names)
        return getattr(wrapped, "iloc", wrapped)[:nsimulations]

    def _new_sizes(self, size: dict[str, Any]) -> Any:
        """Return the weights, exposure or trials of new rows: those given, or the one number of the sample."""
        family = self._latent.family
        sizes = size_of(family, **size)
        columns = self._latent.frame.columns
        if sizes is None and SIZE in columns and np.ndim(sizes := columns[SIZE]):
            raise ValueError(f"the new rows need {size_name(family)}=")
        return sizes

    def _observed(self, endog: Any, data: Any, size: dict[str, Any]) -> Frame:
        """Return the frame of new rows. Those without labels follow the fitted ones."""
        own = self._latent.frame
        given = self._frame_of({} if data is None else data, self._new_sizes(size))
        outcome = series_of(endog, self._latent.name)
        columns = {OUTCOME: outcome if outcome.ndim else outcome[None]} | dict(given.columns)
        frame = Frame.of(columns, own.clock, own.length)
        if given.clock != own.clock:  # a Smoother's values of x
            times = given.times
            frame = frame.updated(own.clock, times) if own.clock else replace(frame, index=times)
        if frame.index is None and own.index is not None and own.clock is None:
            frame = replace(frame, index=self._next_times(frame.length))
        return frame.without_codes(own.conventions, {OUTCOME: self._latent.name})

    def apply(
        self, endog: Any, data: Any = None, refit: bool = False, fit_kwargs: dict | None = None, **size: Any
    ) -> "AdditiveResults":
        """Carry the fit over to other rows, as for validation. Coefficients are kept; terms along time follow the rows.

        Parameters
        ----------
        endog : array_like or Series
        data, **size
            As for `get_prediction`. Weights, exposure or trials that varied in the sample must be given.
        refit : bool
            Instead fit the same terms to the new rows alone.
        fit_kwargs : dict, optional
            Passed to `fit`.

        Returns
        -------
        results
            Their `model` is still the one that was fitted, unless `refit`.
        """
        frame = self._observed(endog, data, size)
        if refit:
            return self._refit(self.model._restated(frame), fit_kwargs or {}, warm=False)
        return type(self)(self.model, self.estimate, applied=frame)

    def append(
        self, endog: Any, data: Any = None, refit: bool = False, fit_kwargs: dict | None = None, **size: Any
    ) -> "AdditiveResults":
        """Add rows to the sample, and update every term with them. Knots and levels are chosen afresh.

        Parameters
        ----------
        endog, data, **size
            As for `apply`.
        refit : bool
            Estimate the hyperparameters again too.
        fit_kwargs : dict, optional
            Passed to `fit`.

        Returns
        -------
        results
        """
        if self._kept:
            raise ValueError("append to the results that were fitted, not to those of apply")
        histories = {term.column for term in self._latent.regressors.terms if isinstance(term, Lags)}
        frame = self._latent.frame.followed_by(self._observed(endog, data, size), histories, {SIZE: 1.0})
        return self._refit(self.model._restated(frame), (fit_kwargs or {}) if refit else None)

    def backtest(
        self, start: Any, steps: int = 1, *, every: int = 1, refit: bool = False, alpha: float = 0.05
    ) -> xr.Dataset:
        """Forecast from each of a series of times, with only the earlier outcomes and with the terms' columns known.

        The arguments and the result are those of `FIRResults.backtest`, with steps from one time of the data to the
        next. The hyperparameters come from the rows before `start`. A panel's result is also over ``unit``.
        """
        return backtest_rows(self, self._by_time(), start, steps, every, refit, alpha)

    def _by_time(self) -> xr.DataArray:
        """Return the number of the row at each time."""
        times = self._latent.frame.times
        rows = pd.Series(np.arange(len(times)), times)[times.notna()].sort_index()
        if not rows.index.is_unique:
            raise ValueError(
                f"backtest needs one row at each time, and {rows.index[rows.index.duplicated()][0]} has several"
            )
        return xr.DataArray(rows.rename_axis("time"))

    @cached_property
    def fittedvalues(self) -> Any:
        """The smoothed mean of each row."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """`endog` less `fittedvalues`."""
        return self._own.frame.numbers(OUTCOME) - self.fittedvalues

    def _components(
        self, conditional: bool, baseline: Any, totals: Any
    ) -> tuple[dict[str, tuple[Array, Array]], pd.Index]:
        frame = self._own.frame
        refuse_totals(totals)
        inputs = [term.name for term in self._latent.regressors.terms if isinstance(term, Lags)]
        parts = self._predictions.components(
            frame, conditional, "const", read_baseline(baseline, inputs, Conventions())
        )
        if not self._latent.family:
            signal = self.get_prediction(signal_only=True, conditional=conditional)
            name = "resid.values" if "resid" in parts else "resid"
            parts[name] = np.asarray(self.resid), np.sqrt(np.asarray(signal.var_pred_mean))
        return parts, frame.labels.to_flat_index().rename("row")

    @property
    def _timeline(self) -> Any:
        timelines = [term.timeline for term in self._latent.regressors.terms if isinstance(term, Lags)]
        return timelines[0] if timelines and (self._latent.frame.labelled or self._latent.frame.clock) else None

    def plot_fit(self, ax: Any = None) -> Any:
        """Draw the outcome with the fitted means: along time, or for a cross-section in order of those means."""
        frame = self._own.frame
        y = frame.numbers(OUTCOME)
        fitted = np.asarray(self.fittedvalues)
        in_time = self._latent.regressors.timed or any(isinstance(term, Lags) for term in self._plotted())
        order = np.asarray(frame.times.argsort(kind="stable")) if in_time else np.argsort(fitted)
        labels = frame.times[order] if in_time else pd.RangeIndex(len(y), name="rows, by fitted value")
        observed = pd.Series(y[order], labels, name=self.model.endog_names)
        return plots.fit(observed, pd.Series(fitted[order], labels), "fitted", ax)

    def plot(self, **options: Any) -> Any:
        """Draw an overview: the terms, the fit and the residuals. `options` are those of `get_term`."""
        count = len(self._plotted())
        *terms, fit, residuals = plots.sections([(-(-count // 3), min(count, 3))] * (count > 0) + [(1, 1), (1, 3)])
        for grid in terms:
            self.plot_terms(grid.ravel()[:count], **options)
            for unused in grid.ravel()[count:]:
                unused.set_axis_off()
        self.plot_fit(fit)
        return self.plot_residuals(residuals)
