"""Predictions, forecasts and simulations of a fitted FIR model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.alignment import align
from ..data.continuation import continued
from ..data.record import Record
from ..kalman.compiled import Array
from ..optimize.ascent import Summit
from ..posterior.marginal import Marginal, Normal
from ..posterior.prediction import Predictor
from ..problem.convolutional import Problem, assemble
from ..problem.filtering import reusing_columns
from ..problem.rows import overhang
from .bands import MixturePrediction, labelled
from .estimate import Estimate
from .responses import ResponseResults

_MOST_MODELS = 6  # alternatives, each of which costs a pass over the record


class PredictingResults(ResponseResults):
    """The part of `FIRResults` that predicts the output."""

    def __init__(self, model: Any, estimate: Estimate, summit: Summit | None = None, continues: bool = True) -> None:
        super().__init__(model, estimate, summit, model._record.timeline is not None)
        self._record: Record = model._problem.records[-1]
        self._continues, self._kept = continues, model._problem is not estimate.problem
        if self._kept:
            self.nobs_effective = len(model._rows)
            self.df_resid = self.nobs_effective - self.df_model

    def _position(self, key: Any, last: bool = False) -> int:
        position = self._record.position(key, last)
        return position + self.model._origin if isinstance(key, int | np.integer) and key >= 0 else position

    def _predictor(
        self, low: int, high: int, cutoff: int, inputs: Any = None, exog: Any = None, other: Problem | None = None
    ) -> Predictor:
        """Return the predictor of the chosen model, or of an `other` that was fitted to the same records."""
        own: Problem = self.model._problem
        record, ahead = self._record, max(high - len(self._record), 0)
        if not self.model._origin <= low < high:
            raise ValueError("the rows to predict must not start before the data do, nor end before they start")
        if other is not None:
            own = other if self._continues else self._alone(record, other)
        if ahead or inputs is not None or exog is not None or own.records[0] is not record:
            record = continued(record, inputs, exog, ahead, lead=-min(lags.start for lags in own.spec.lags.values()))
            record = replace(record, output=np.append(record.output, np.full(ahead, np.nan)))
            require_future(record, own, max(low, len(self._record)), high)
            own = assemble([record], own.spec, own.scaling, own.pads[-1:])
        return Predictor(other or self._estimate.problem, own, self._continues, low, high, cutoff)

    def _averaged(self, predictor: Callable[[Problem | None], Predictor], noise: bool, conditional: bool) -> Marginal:
        """Mix the predictions of the chosen model and of its weightiest alternatives."""
        chosen, estimate = predictor(None), self._estimate
        with reusing_columns():
            members = [
                Normal(*estimate.mixture(conditional).spread(chosen.mean, partial(chosen.variance, noise=noise)))
            ]
            others = estimate.alternatives(conditional)[:_MOST_MODELS]
            added = np.maximum(members[0].sd ** 2 - chosen.variance(estimate.posterior, noise), 0) if others else 0.0
            for posterior, odds in others:
                own = predictor(posterior.problem)
                pair = own.mean(posterior), np.sqrt(own.variance(posterior, noise) + added)
                # A longer delay leaves more of the first rows without a prediction.
                members.append(Normal(*np.where(np.isnan(pair[0]), members[0][:2], pair))._replace(odds=odds))
        return Marginal.of(members)

    def _rows(self, start: Any, end: Any, dynamic: Any, signal_only: bool) -> tuple[int, int, int]:
        """Return the first row to predict, the one after the last, and the first whose output is not looked at."""
        low = self._position(0 if start is None else start)
        high = max(len(self._record), low + 1) if end is None else self._position(end, last=True) + 1
        if isinstance(dynamic, bool | np.bool_):
            cutoff = low if dynamic else high
        else:
            cutoff = low + int(dynamic) if isinstance(dynamic, int | np.integer) else self._position(dynamic)
        return low, high, 0 if signal_only else cutoff

    def _wrap(self, values: Array, predictor: Predictor, name: str | None = "predicted_mean") -> Any:
        return self._record.wrap(values, np.arange(predictor.low, predictor.high), name)

    def get_prediction(
        self,
        start: Any = None,
        end: Any = None,
        dynamic: Any = False,
        *,
        inputs: Any = None,
        exog: Any = None,
        signal_only: bool = False,
        conditional: bool = False,
    ) -> PredictionResults:
        """Predict one step ahead within the sample, and forecast beyond it, with intervals.

        Parameters
        ----------
        start, end : int or label, optional
            The first and last rows. By default the whole sample.
        dynamic : bool, int or label
            From this row, or this many after `start`, observed outputs are not looked at.
        inputs, exog : array_like, optional
            Values beyond those that the model holds.
        signal_only : bool
            Leave the noise out of both the prediction and its variance.
        conditional : bool
            Leave out the uncertainty of the hyperparameters. That of the response stays in.

        Returns
        -------
        statsmodels.tsa.base.prediction.PredictionResults
        """
        rows = self._rows(start, end, dynamic, signal_only)
        marginal = self._averaged(partial(self._predictor, *rows, inputs, exog), not signal_only, conditional)
        return MixturePrediction(marginal, lambda values, name: self._record.wrap(values, np.arange(*rows[:2]), name))

    def predict(
        self,
        start: Any = None,
        end: Any = None,
        dynamic: Any = False,
        *,
        inputs: Any = None,
        exog: Any = None,
        signal_only: bool = False,
    ) -> Any:
        """Return the means of `get_prediction`, whose arguments it takes."""
        predictor = self._predictor(*self._rows(start, end, dynamic, signal_only), inputs, exog)
        return self._wrap(predictor.mean(self._estimate.posterior), predictor)

    def _horizon(self, steps: Any) -> tuple[int, Any]:
        if not isinstance(steps, int | np.integer):
            return self.nobs, steps
        if steps < 1:
            raise ValueError(f"steps must be at least 1, not {steps}")
        return self.nobs, self._record.ends_after(int(steps))[-1] - self.model._origin

    def get_forecast(self, steps: Any = 1, inputs: Any = None, **kwargs: Any) -> PredictionResults:
        """Forecast `steps` rows, or up to a label, with intervals. Keywords are those of `get_prediction`."""
        return self.get_prediction(*self._horizon(steps), inputs=inputs, **kwargs)

    def forecast(self, steps: Any = 1, inputs: Any = None, **kwargs: Any) -> Any:
        """Forecast `steps` rows, or up to a label. Keywords are those of `predict`."""
        return self.predict(*self._horizon(steps), inputs=inputs, **kwargs)

    def get_response(
        self, inputs: Any, exog: Any = None, *, alpha: float = 0.05, conditional: bool = False
    ) -> xr.Dataset:
        """Return the noise-free output, trend included, for a record of inputs.

        The record stands alone: what came before it is treated as the model's `initial` says.

        Parameters
        ----------
        inputs, exog : array_like
            As for `FIR`. Columns are matched by name.
        alpha, conditional
            As for `get_impulse_response`.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower`` and ``upper`` over ``time``.
        """
        record = align(None, inputs, exog, like=self._record)
        marginal = self._averaged(partial(self._predictor_alone, record), False, conditional)
        rows, time = record.reported(np.arange(len(record)))
        return labelled(marginal.band(alpha)[:, rows], {"time": time.rename("time")}, alpha)

    def _standing_alone(self, inputs: Any, exog: Any) -> tuple[Record, Predictor]:
        record = align(None, inputs, exog, like=self._record)
        return record, self._predictor_alone(record)

    def _predictor_alone(self, record: Record, other: Problem | None = None) -> Predictor:
        return Predictor(other or self._estimate.problem, self._alone(record, other), False, 0, len(record), 0)

    def simulate(
        self,
        nsimulations: int,
        *,
        anchor: Any = "start",
        repetitions: int | None = None,
        inputs: Any = None,
        exog: Any = None,
        rng: Any = 0,
    ) -> Any:
        """Draw outputs: a response from the posterior for each path, and fresh noise.

        Parameters
        ----------
        nsimulations : int
            The number of rows.
        anchor : "start", "end", int or label
            The first row. The noise carries on from the residuals before it.
        repetitions : int, optional
            The number of paths, which become columns.
        inputs, exog : array_like, optional
            Values beyond those that the model holds.
        rng : int or numpy.random.Generator

        Returns
        -------
        ndarray, Series or DataFrame
        """
        low = self._position({"start": 0, None: 0, "end": self.nobs}.get(anchor, anchor))
        predictor = self._predictor(low, self._record.ends_after(nsimulations, low)[-1] + 1, low, inputs, exog)
        paths = predictor.simulate(self._estimate.posterior, np.random.default_rng(rng), repetitions or 1)
        return self._wrap(paths if repetitions else paths[:, 0], predictor, self._record.name)

    @cached_property
    def _fitted(self) -> Array:
        return self._predictor(*self._rows(None, None, False, False)).mean(self._estimate.posterior)

    def _on_given_rows(self, values: Array) -> Any:
        origin, given = self.model._origin, self._record.given
        rows = np.arange(origin, len(self._record)) if given is None else given[given >= origin]
        return self._record.wrap(values[rows - origin], rows)

    @property
    def fittedvalues(self) -> Any:
        """One-step predictions at the estimated response, on the rows of `endog`."""
        return self._on_given_rows(self._fitted)

    @property
    def resid(self) -> Any:
        """`endog` less `fittedvalues`."""
        return self._on_given_rows(self.model.endog[:, 0] - self._fitted)

    @cached_property
    def _errors(self) -> Array:
        if not self._kept:
            return super()._errors
        sd = self._predictor(*self._rows(None, None, False, False)).variance(self._estimate.posterior) ** 0.5
        return ((self.model.endog[:, 0] - self._fitted) / sd)[self.model._rows]

    def _alone(self, record: Record, fitted: Problem | None = None) -> Problem:
        """Assemble a record of its own. Unless labels place it in time, it comes after every level shift."""
        problem = fitted or self.model._problem
        shifts = problem.spec.shifts if record.timeline else (0.0,) * len(problem.spec.shifts)
        return assemble(
            [record.after(self._record)], replace(problem.spec, settling={}, shifts=shifts), problem.scaling
        )


def require_future(record: Record, problem: Problem, low: int, high: int) -> None:
    """Refuse rows `low` to `high` - 1 if an input or regressor ends too soon for them."""
    needs = [("inputs", name, track, high - overhang(problem.spec, name)) for name, track in record.inputs.items()]
    needs += [("exog", name, track, high) for name, track in record.exog.items()]
    for argument, name, track, stop in needs:
        if low < high and track.stop < stop:
            known, needed = record.labels(np.array([track.stop - 1, stop - 1]))
            raise ValueError(f"{name!r} is known up to {known} but is needed up to {needed}; pass {argument}=")
