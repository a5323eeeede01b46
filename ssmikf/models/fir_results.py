"""The results of a FIR model: prediction, simulation and new data."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.record import Record, align, continued
from ..engines import stream
from ..engines.choose import make_engine
from ..engines.information import Information
from ..inference.ascent import Summit
from ..inference.checks import Finding, examine
from ..inference.components import components
from ..inference.prediction import Predictor
from ..inference.trials import Trial
from ..kalman.compiled import Array
from ..terms.problem import Problem, assemble
from ..terms.rows import overhang
from .bands import banded
from .fir_responses import ResponseResults
from .refusals import refusing
from .results import Estimate
from .summary import summarize


@refusing("use pickle", "save", "load")
class FIRResults(ResponseResults):
    """A fitted `FIR` model.

    In `predict` and its kin an integer is a position, counted from the output's first row, and
    anything else is a label. Future `inputs` and `exog` are selected by label if they have
    labels, so they may include the history. A single number stands for a constant.
    """

    def __init__(self, model: Any, estimate: Estimate, summit: Summit | None = None, continues: bool = True) -> None:
        super().__init__(model, estimate, summit, model._record.timeline is not None)
        self._record: Record = model._problem.records[-1]
        self._continues, self._kept = continues, model._problem is not estimate.problem
        if self._kept:
            self.nobs_effective = len(model._rows)
            self.df_resid = self.nobs_effective - self.df_model

    @cached_property
    def llf(self) -> float:  # type: ignore[override]
        """The log density of the output, with the response and the flat effects integrated out.

        After `apply` or `extend` it is that of the new rows, given those that were fitted.
        """
        if not self._kept:
            return super().llf
        fitted, own = self._estimate.problem, self.model._problem
        kept = len(fitted.records) - self._continues

        def total(rows: int) -> float:
            last = [replace(self._record, output=self._record.output[:rows])] if rows else []
            problem = assemble(
                fitted.records[:kept] + last, own.spec, own.scaling, fitted.pads[:kept] + own.pads[:rows]
            )
            engine = make_engine(self.model._engine_name, problem, self._estimate.posterior.evaluation.scale)
            return engine.evaluate(self._estimate.z).llf + problem.log_jacobian

        return total(len(self._record)) - total(self.model._origin)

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
            _require_future(record, own, max(low, len(self._record)), high)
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
        problem = self._alone(align(None, inputs, exog, like=self._record))
        rows = len(problem.records[0])
        predictor = Predictor(self._estimate.problem, problem, False, 0, rows, 0)
        mean, sd = self._estimate.mixture(conditional).spread(predictor.mean, partial(predictor.variance, noise=False))
        return banded(mean, sd, {"time": problem.records[0].labels(np.arange(rows)).rename("time")}, alpha)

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

    def _refit(self, model: Any, start: Any, fit_kwargs: dict[str, Any] | None) -> "FIRResults":
        fixed = {name: value for name, value in zip(model.param_names, self._params) if name in self.fixed_params}
        with model.fix_params(fixed):
            if fit_kwargs is None:
                return model.smooth(self._params, includes_fixed=True)
            return model.fit(**{"start_params": start, "includes_fixed": True, **fit_kwargs})

    def apply(
        self, endog: Any, inputs: Any = None, exog: Any = None, refit: bool = False, fit_kwargs: dict | None = None
    ) -> "FIRResults":
        """Carry the fit over to another record, as for validation. The response is kept.

        Parameters
        ----------
        endog, inputs, exog : array_like
            As for `FIR`. Columns are matched by name.
        refit : bool
            Instead fit the same kind of model to the new record alone.
        fit_kwargs : dict, optional
            Passed to `fit`.

        Returns
        -------
        FIRResults
        """
        if refit:
            return self._refit(self.model.clone(endog, inputs, exog), None, fit_kwargs or {})
        problem = self._alone(align(endog, inputs, exog, like=self._record))
        return FIRResults(self.model._derive(problem), self._estimate, continues=False)

    def _longer(self, endog: Any, inputs: Any, exog: Any) -> Record:
        record = continued(self._record, inputs, exog, 0, endog)
        _require_future(record, self.model._problem, len(self._record), len(record))
        return record

    def append(
        self, endog: Any, inputs: Any = None, exog: Any = None, refit: bool = False, fit_kwargs: dict | None = None
    ) -> "FIRResults":
        """Add later rows to the sample, and update the response with them.

        On a long record with white or AR noise, the cost does not grow with the history.

        Parameters
        ----------
        endog, inputs, exog : array_like
        refit : bool
            Estimate the hyperparameters again too.
        fit_kwargs : dict, optional
            Passed to `fit`.

        Returns
        -------
        FIRResults
        """
        latest = None if refit else self._streamed(endog, inputs, exog)
        if latest is not None:
            return self.model._stream(self, ((), latest._record), latest)
        return self._grown(self._longer(endog, inputs, exog), (fit_kwargs or {}) if refit else None)

    def _grown(self, record: Record, fit_kwargs: dict[str, Any] | None) -> "FIRResults":
        """Return results in which `record` has taken the place of this one's."""
        fitted, own = self._estimate.problem, self.model._problem
        kept = len(fitted.records) - self._continues
        problem = assemble(
            [*fitted.records[:kept], record], fitted.spec, own.scaling, fitted.pads[:kept] + own.pads[-1:]
        )
        model = self.model._derive(self.model._reweighted(problem, dict(zip(own.space.names, self._estimate.z))))
        return self._refit(model, self._params, fit_kwargs)

    def _streamed(self, endog: Any, inputs: Any, exog: Any) -> "FIRResults | None":
        """Return results that hold the updated statistics and the end of the record, where that is possible."""
        engine = self._estimate.engine
        tail = None if self._kept else stream.recent(engine)
        if tail is None:
            return None
        longer = continued(tail, inputs, exog, 0, endog)
        _require_future(longer, engine.problem, len(tail), len(longer))
        if any(np.isnan(track.values).any() for track in longer.inputs.values()):
            return None
        engine = stream.extended(cast(Information, engine), tail, longer)
        model = self.model._derive(engine.problem)
        model._engine = engine
        return self._refit(model, self._params, None)

    def extend(self, endog: Any, inputs: Any = None, exog: Any = None) -> "FIRResults":
        """Return results for later rows alone. The response is kept; the history carries over.

        Parameters
        ----------
        endog, inputs, exog : array_like

        Returns
        -------
        FIRResults
        """
        own = self.model._problem
        problem = assemble([self._longer(endog, inputs, exog)], own.spec, own.scaling, own.pads[-1:])
        return FIRResults(self.model._derive(problem, len(self._record)), self._estimate, continues=self._continues)

    def get_components(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Split the output into smoothed parts that add up to it.

        Parameters
        ----------
        alpha, conditional
            As for `get_impulse_response`.

        Returns
        -------
        xarray.Dataset
            Over (``component``, ``time``): each input, "trend", each column of `exog`, each
            seasonal, and "noise". With a constant in the model, inputs and `exog` count from
            their means or resting values.
        """
        problem = self._estimate.problem
        if self._kept or len(problem.records) > 1:
            raise ValueError("components need the results of fitting one record")
        names, estimate, sd = zip(*components(problem, self._estimate.mixture(conditional)))
        time = self._record.labels(np.arange(self.nobs)).rename("time")
        return banded(np.array(estimate), np.array(sd), {"component": list(names), "time": time}, alpha)

    @property
    def selection(self) -> pd.DataFrame:
        """What the automatic choices tried. ``evidence`` is the penalized llf, less that of the one chosen."""
        return pd.DataFrame(
            self.model._selection.tried, columns=["step", "input", "candidate", "llf", "evidence", "chosen"]
        )

    @property
    def outliers(self) -> pd.Index:
        """The rows that were left out as gross outliers."""
        return self._record.labels(self.model._problem.records[-1].outliers)

    @cached_property
    def _findings(self) -> list[Finding]:
        estimate = self._estimate
        trial = Trial(estimate.engine, estimate.z, estimate.posterior.evaluation.llf)
        trial.posterior = estimate.posterior
        automatic = [name for name, lags in self.model._request.lags.items() if lags is None]
        return [] if self._kept else examine(trial, self._errors, automatic)

    @property
    def checks(self) -> pd.DataFrame:
        """What the checks of feedback, window and excitation found. It is empty for a clean record."""
        return pd.DataFrame(self._findings, columns=Finding._fields)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        """Return tables of the model, its gains, effects, hyperparameters and residual tests.

        Parameters
        ----------
        alpha : float
            Intervals cover 1 - `alpha`.
        title : str, optional

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        return summarize(self, alpha, title or "FIR Results")


def _require_future(record: Record, problem: Problem, low: int, high: int) -> None:
    """Refuse rows `low` to `high` - 1 if an input or regressor ends too soon for them."""
    needs = [("inputs", name, track, high - overhang(problem.spec, name)) for name, track in record.inputs.items()]
    needs += [("exog", name, track, high) for name, track in record.exog.items()]
    for argument, name, track, stop in needs:
        if low < high and track.stop < stop:
            known, needed = record.labels(np.array([track.stop - 1, stop - 1]))
            raise ValueError(f"{name!r} is known up to {known} but is needed up to {needed}; pass {argument}=")
