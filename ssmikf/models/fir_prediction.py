"""Predictions, forecasts and simulations of a fitted FIR model."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.record import Record, align, continued
from ..inference.prediction import Predictor
from ..kalman.compiled import Array
from ..optimize.ascent import Summit
from ..terms.problem import Problem, assemble
from ..terms.rows import overhang
from .bands import banded
from .estimate import Estimate
from .fir_responses import ResponseResults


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

    def _predictor(self, low: int, high: int, cutoff: int, inputs: Any = None, exog: Any = None) -> Predictor:
        own: Problem = self.model._problem
        record, ahead = self._record, max(high - len(self._record), 0)
        if not self.model._origin <= low < high:
            raise ValueError("the rows to predict must not start before the data do, nor end before they start")
        if ahead or inputs is not None or exog is not None or len(own.records) > 1:
            record = continued(record, inputs, exog, ahead, lead=-min(lags.start for lags in own.spec.lags.values()))
            record = replace(record, output=np.append(record.output, np.full(ahead, np.nan)))
            require_future(record, own, max(low, len(self._record)), high)
            own = assemble([record], own.spec, own.scaling, own.pads[-1:])
        return Predictor(self._estimate.problem, own, self._continues, low, high, cutoff)

    def _request(self, start: Any, end: Any, dynamic: Any, inputs: Any, exog: Any, signal_only: bool) -> Predictor:
        low = self._position(0 if start is None else start)
        high = max(len(self._record), low + 1) if end is None else self._position(end, last=True) + 1
        if isinstance(dynamic, bool | np.bool_):
            cutoff = low if dynamic else high
        else:
            cutoff = low + int(dynamic) if isinstance(dynamic, int | np.integer) else self._position(dynamic)
        return self._predictor(low, high, 0 if signal_only else cutoff, inputs, exog)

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
        predictor = self._request(start, end, dynamic, inputs, exog, signal_only)
        mean, sd = self._estimate.mixture(conditional).spread(
            predictor.mean, partial(predictor.variance, noise=not signal_only)
        )
        return PredictionResults(self._wrap(mean, predictor), self._wrap(sd**2, predictor, "var_pred_mean"))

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
        predictor = self._request(start, end, dynamic, inputs, exog, signal_only)
        return self._wrap(predictor.mean(self._estimate.posterior), predictor)

    def _horizon(self, steps: Any) -> tuple[int, Any]:
        if not isinstance(steps, int | np.integer):
            return self.nobs, steps
        if steps < 1:
            raise ValueError(f"steps must be at least 1, not {steps}")
        return self.nobs, self.nobs + steps - 1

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
        record, predictor = self._standing_alone(inputs, exog)
        mean, sd = self._estimate.mixture(conditional).spread(predictor.mean, partial(predictor.variance, noise=False))
        return banded(mean, sd, {"time": record.labels(np.arange(len(record))).rename("time")}, alpha)

    def _standing_alone(self, inputs: Any, exog: Any) -> tuple[Any, Predictor]:
        problem = self._alone(align(None, inputs, exog, like=self._record))
        return problem.records[0], Predictor(self._estimate.problem, problem, False, 0, len(problem.records[0]), 0)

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
        predictor = self._predictor(low, low + nsimulations, low, inputs, exog)
        paths = predictor.simulate(self._estimate.posterior, np.random.default_rng(rng), repetitions or 1)
        return self._wrap(paths if repetitions else paths[:, 0], predictor, self._record.name)

    @cached_property
    def _fitted(self) -> Array:
        return np.asarray(self.predict())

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
        sd = np.asarray(self.get_prediction(conditional=True).se_mean)
        return ((self.model.endog[:, 0] - self._fitted) / sd)[self.model._rows]

    def _alone(self, record: Record) -> Problem:
        """Assemble a record of its own."""
        problem = self.model._problem
        return assemble([record.after(self._record)], replace(problem.spec, settling={}), problem.scaling)


def require_future(record: Record, problem: Problem, low: int, high: int) -> None:
    """Refuse rows `low` to `high` - 1 if an input or regressor ends too soon for them."""
    needs = [("inputs", name, track, high - overhang(problem.spec, name)) for name, track in record.inputs.items()]
    needs += [("exog", name, track, high) for name, track in record.exog.items()]
    for argument, name, track, stop in needs:
        if low < high and track.stop < stop:
            known, needed = record.labels(np.array([track.stop - 1, stop - 1]))
            raise ValueError(f"{name!r} is known up to {known} but is needed up to {needed}; pass {argument}=")
