"""The results of a FIR model."""

from collections.abc import Callable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.alignment import align
from ..data.continuation import continued
from ..data.record import Record, spliced
from ..engines.information import stream
from ..engines.information.engine import Information
from ..io import plots
from ..kalman.compiled import Array
from ..optimize.ascent import Optimum
from ..posterior.checks import Finding
from ..posterior.components import components
from ..posterior.predictor.responses import determined
from ..posterior.responses import effects_of
from ..posterior.sampling import Draw, Sampler
from ..selection.resolve import TRIED
from ..selection.setup import Setup
from ..terms.specification import whole_number
from .bands import banded, labelled
from .base import EngineResults
from .curves import CurveViews
from .draws import FLAT
from .estimate import Estimate
from .plant.validation import comparison, cross_correlations, draw_comparison, draw_residuals, unstable
from .prediction.fir import GaussianPredictor, Window, require_future
from .questions.backtest import backtest
from .questions.contributions import further_variance, read_baseline, summing
from .questions.tracking import tracked
from .summary import summarize


class FIRResults(CurveViews, EngineResults):
    """A fitted `FIR` model.

    In `predict` and its kin an integer is a position, counted from the output's first row, and
    anything else is a label. Future `inputs` and `exog` are selected by label if they have
    labels, so they may include the history. A single number stands for a constant.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> res = FIR(y, u, 20, kernel="tc", noise="white").fit()
    >>> res.get_impulse_response().estimate.sel(lag=[0, 1]).values.round(1).tolist()
    [[0.3, 0.2]]
    >>> round(float(res.forecast(30, inputs=2.0)[-1]), 1)
    2.0
    """

    _predictor: Any = GaussianPredictor

    def __init__(
        self,
        model: Any,
        setup: Setup,
        estimate: Estimate,
        optimum: Optimum | None = None,
        continues: bool = True,
        initial_rows: int = 0,
    ) -> None:
        """`setup` is the model's. `continues` says whether its record is the last that was fitted, carried on.

        If it is not, its first `initial_rows` give its initial state.
        """
        kept = None if setup.problem is estimate.problem else len(setup.rows)
        super().__init__(model, estimate, optimum, setup.record.timeline is not None, kept)
        self.setup = setup
        self.continues = continues
        self._record = setup.record
        self._predictions = self._predictor(estimate, setup, continues, initial_rows)

    @property
    def _used(self) -> Array:
        return self.setup.rows

    def _position(self, key: Any, last: bool = False) -> int:
        position = self._record.position(key, last)
        return position + self.setup.origin if isinstance(key, int | np.integer) and key >= 0 else position

    def _window(self, start: Any, end: Any, dynamic: Any, inputs: Any, exog: Any, size: dict[str, Any]) -> Window:
        low = self._position(0 if start is None else start)
        high = max(len(self._record), low + 1) if end is None else self._position(end, last=True) + 1
        if not self.setup.origin <= low < high:
            raise ValueError("the rows to predict must not start before the data do, nor end before they start")
        if isinstance(dynamic, bool | np.bool_):
            cutoff = low if dynamic else high
        else:
            cutoff = low + int(dynamic) if isinstance(dynamic, int | np.integer) else self._position(dynamic)
        return Window(low, high, cutoff, inputs, exog, self.setup.size_of(size))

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
        **size: Any,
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
            Leave the noise out of both the prediction and its variance. With a family, give intervals for
            the mean, and not for a new outcome.
        conditional : bool
            Leave out the uncertainty of the hyperparameters. That of the response stays in.
        **size
            `weights`, `exposure` or `trials` of the rows beyond the sample.

        Returns
        -------
        statsmodels.tsa.base.prediction.PredictionResults
        """
        window = self._window(start, end, dynamic, inputs, exog, size)
        return self._predictions.distribution(window, signal_only, conditional)

    def predict(
        self,
        start: Any = None,
        end: Any = None,
        dynamic: Any = False,
        *,
        inputs: Any = None,
        exog: Any = None,
        signal_only: bool = False,
        **size: Any,
    ) -> Any:
        """Return the means of `get_prediction`, whose arguments it takes."""
        window = self._window(start, end, dynamic, inputs, exog, size)
        means = self._predictions.mean(window, signal_only)
        return self._record.wrap(means, np.arange(window.low, window.high), "predicted_mean")

    def _horizon(self, steps: Any) -> tuple[int, Any]:
        if not isinstance(steps, int | np.integer):
            return self.nobs, steps
        if steps < 1:
            raise ValueError(f"steps must be at least 1, not {steps}")
        return self.nobs, self._record.ends_after(int(steps))[-1] - self.setup.origin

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

        The record stands alone: what came before it is treated as the model's `initial` says. With a
        family it is the rate, and terms along time stay where they started.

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
        rows, time = record.reported(np.arange(len(record)))
        band = self._predictions.response(record, alpha, conditional)
        return labelled(band[:, rows], {"time": time.rename("time")}, alpha)

    def _standing_alone(self, inputs: Any) -> tuple[Record, Array]:
        """Return the record of `get_response` and its estimate, without the cost of a band."""
        record = align(None, inputs, None, like=self._record)
        return record, self._predictions.mean_alone(record)

    def simulate(
        self,
        nsimulations: int,
        *,
        anchor: Any = "start",
        repetitions: int | None = None,
        inputs: Any = None,
        exog: Any = None,
        rng: Any = 0,
        **size: Any,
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
        **size
            `weights`, `exposure` or `trials` of the rows beyond the sample.

        Returns
        -------
        ndarray, Series or DataFrame
        """
        window = self._window({"start": 0, "end": self.nobs}.get(anchor, anchor), None, True, inputs, exog, size)
        whole_number(nsimulations, "nsimulations")
        window = window._replace(high=self._record.ends_after(nsimulations, window.low)[-1] + 1)
        paths = self._predictions.paths(window, np.random.default_rng(rng), repetitions or 1)
        rows = np.arange(window.low, window.high)
        return self._record.wrap(paths if repetitions else paths[:, 0], rows, self._record.name)

    @cached_property
    def _fitted(self) -> Array:
        return self._predictions.mean(self._window(None, None, False, None, None, {}))

    @property
    def _one_step(self) -> bool:
        """Whether a simulation would stray from the output: the noise holds the trend, or the plant is unstable."""
        return self.setup.problem.spec.noise.nonstationary or unstable(self.estimate)

    @property
    def _compared(self) -> tuple[Array, Array, Array | None]:
        window = self._window(None, None, False, None, None, {})
        fitted = self._predictions.mean(window, not self._one_step)[self._used]
        weights = self._record.sizes(self.setup.origin, len(self._record))[self._used]
        return self.model.endog[self._used, 0], fitted, None if self.model.family == "t" else weights

    def _on_given_rows(self, values: Array) -> Any:
        origin = self.setup.origin
        given = self._record.given
        rows = np.arange(origin, len(self._record)) if given is None else given[given >= origin]
        return self._record.wrap(values[rows - origin], rows)

    @property
    def fittedvalues(self) -> Any:
        """One-step predictions at the estimated response, on the rows of `endog`. With a family, smoothed."""
        return self._on_given_rows(self._fitted)

    @property
    def resid(self) -> Any:
        """`endog` less `fittedvalues`."""
        return self._on_given_rows(self.model.endog[:, 0] - self._fitted)

    def _keeping(self, setup: Setup, continues: bool, initial_rows: int) -> "FIRResults":
        """Return the results of this fit for other rows."""
        return type(self)(self.model._with(setup), setup, self.estimate, None, continues, initial_rows)

    def apply(
        self,
        endog: Any,
        inputs: Any = None,
        exog: Any = None,
        refit: bool = False,
        fit_kwargs: dict | None = None,
        *,
        estimate_initial: bool = True,
        **size: Any,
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
        estimate_initial : bool
            Estimate the state in which the plant enters the record, from its first outputs. Otherwise what came
            before is treated as the model's `initial` says, as it is with a family or ``initial="nw"``.
        **size
            `weights`, `exposure` or `trials` of the new rows.

        Returns
        -------
        FIRResults
        """
        if refit:
            return self._refit(self.model.clone(endog, inputs, exog, **size), fit_kwargs or {}, warm=False)
        record = self.setup.sized(align(endog, inputs, exog, like=self._record), endog, size)
        return self._keeping(self.setup.on(self._predictions.alone(record)), False, len(record) * estimate_initial)

    def compare(
        self,
        endog: Any = None,
        inputs: Any = None,
        horizon: int | None = None,
        *,
        alpha: float | None = 0.05,
        **options: Any,
    ) -> xr.Dataset:
        """Set the model's output beside that of a record, whose initial state is estimated.

        Parameters
        ----------
        endog, inputs : array_like, optional
            As for `apply`. By default the rows of these results.
        horizon : int, optional
            Predict from the outputs so many steps earlier. By default simulate, from the inputs alone.
        alpha : float or None
            The band covers 1 - `alpha`: of the noise-free output, or with a `horizon` of the measured one.
            None leaves it out, which is quicker.
        **options
            `exog`, `estimate_initial` and the sizes, as for `apply`.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower``, ``upper``, ``observed`` and ``error`` over ``time``; and ``fit``, which is
            ``100 (1 - |error| / |observed - its mean|)``. The error is NaN in rows that do not count.

        Examples
        --------
        >>> import numpy as np, ssmikf
        >>> u, noise = np.random.default_rng(0).standard_normal((2, 400))
        >>> y = np.convolve(u, 0.8 ** np.arange(40))[:400] + 0.1 * noise
        >>> res = ssmikf.FIR(y[:300], u[:300]).fit()
        >>> bool(res.compare(y[300:], u[300:]).fit > 90)
        True
        """
        if endog is not None:
            return self.apply(endog, inputs, **options).compare(horizon=horizon, alpha=alpha)
        if inputs is not None or options:
            raise ValueError("compare needs the output, endog, that belongs to the new inputs")
        return comparison(self.setup, self._predictions, horizon, alpha)

    def _longer(self, endog: Any, inputs: Any, exog: Any, size: dict[str, Any]) -> Record:
        record = continued(self._record, inputs, exog, 0, endog)
        require_future(record, self.setup.problem, len(self._record), len(record))
        return self.setup.sized(record, endog, size)

    def append(
        self,
        endog: Any,
        inputs: Any = None,
        exog: Any = None,
        refit: bool = False,
        fit_kwargs: dict | None = None,
        *,
        forgetting: float | None = None,
        **size: Any,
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
        forgetting : float, optional
            Track a response that changes: a row that is k rows old counts ``forgetting**k`` times. Later calls keep
            the factor. The results hold only the rows that still count, and the model is chosen and tuned again
            when the latest rows no longer fit it.
        **size
            `weights`, `exposure` or `trials` of the new rows.

        Returns
        -------
        FIRResults
        """
        if forgetting is not None or self._record.forgetting:
            longer = self._longer(endog, inputs, exog, size)
            return tracked(self, longer, forgetting, (fit_kwargs or {}) if refit else None)
        latest = None if refit or size else self._streamed(endog, inputs, exog)
        if latest is not None:
            return Streamed(self, ((), latest.setup.record), latest)
        return self._grown(self._longer(endog, inputs, exog, size), (fit_kwargs or {}) if refit else None)

    def _grown(self, record: Record, fit_kwargs: dict[str, Any] | None) -> "FIRResults":
        """Return results in which `record` has taken the place of this one's."""
        return self._refit(self.model._with(self.setup.on(self._predictions.appended(record))), fit_kwargs)

    def _streamed(self, endog: Any, inputs: Any, exog: Any) -> "FIRResults | None":
        """Return results that hold the updated statistics and the end of the record, where that is possible."""
        engine = self.estimate.engine
        tail = None if self._kept or self.setup.family or self.estimate.sandwich else stream.recent(engine)
        if tail is None:
            return None
        longer = continued(tail, inputs, exog, 0, endog)
        require_future(longer, engine.problem, len(tail), len(longer))
        if any(np.isnan(track.values).any() for track in longer.inputs.values()):
            return None
        engine = stream.extended(cast(Information, engine), tail, longer)
        # The alternatives would have to read the history.
        return self._refit(self.model._with(self.setup.alone(engine.problem, engine)), None)

    def extend(self, endog: Any, inputs: Any = None, exog: Any = None, **size: Any) -> "FIRResults":
        """Return results for later rows alone. The response is kept; the history carries over.

        Parameters
        ----------
        endog, inputs, exog : array_like
        **size
            `weights`, `exposure` or `trials` of the new rows.

        Returns
        -------
        FIRResults
        """
        problem = self._predictions.extended(self._longer(endog, inputs, exog, size))
        return self._keeping(self.setup.on(problem, len(self._record)), self.continues, self._predictions.initial_rows)

    def _applied(self, saved: dict[str, Any], continues: bool) -> "FIRResults":
        """Return the results of `apply` or `extend` that were saved with this fit."""
        problem = self._predictions.restored(saved["problem"], continues)
        return self._keeping(self.setup.on(problem, saved["origin"]), continues, saved.get("initial_rows", 0))

    def _components(
        self, conditional: bool, baseline: Any, totals: Any
    ) -> tuple[dict[str, tuple[Array, Array]], pd.Index]:
        problem = self.estimate.problem
        if self._kept or len(problem.records) > 1:
            raise ValueError("components need the results of fitting one record")
        rows, time = self._record.reported(np.arange(self.nobs))
        sums, axis = summing(totals, np.arange(self.nobs)[rows], time, self.nobs)
        levels = read_baseline(baseline, list(problem.spec.lags), self._record.conventions)
        unsure = {name: further_variance(self.estimate.response(name, conditional), name) for name in levels}
        parts = components(problem, self.estimate.mixture(conditional), sums, levels, unsure)
        return {name: (estimate, sd) for name, estimate, sd in parts}, axis

    def backtest(
        self, start: Any, steps: int = 1, *, every: int = 1, refit: bool = False, alpha: float = 0.05
    ) -> xr.Dataset:
        """Forecast from each of a series of origins, with only the earlier outputs and with the inputs known.

        The automatic choices and the hyperparameters come from the rows before `start`. The response is updated at
        each origin.

        Parameters
        ----------
        start : int or label
            The first row to forecast.
        steps : int
            How many rows each forecast has.
        every : int
            The rows from one origin to the next.
        refit : bool
            Estimate the hyperparameters again at each origin too.
        alpha : float
            The intervals cover 1 - `alpha`.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower``, ``upper``, ``observed`` and ``error`` over (``origin``, ``step``), where an
            origin is the label of step 1; and ``rmse`` and ``coverage`` over ``step``.
        """
        return backtest(self, start, steps, every, refit, alpha)

    def _sampled(self, priors: Mapping[str, Any]) -> tuple[Callable, Callable, dict[str, pd.Index]]:
        estimate = self.estimate
        problem = self.estimate.problem
        if problem.df < np.inf or not estimate.engine.direct:
            raise ValueError("sample needs an exact likelihood, which family='t' and engine='iterative' do not have")
        responses = self._responses(conditional=True)
        axes = {name: pd.Index(response.lags, name=f"{name}.lag") for name, response in responses.items()}

        def values(draw: Draw, rng: np.random.Generator) -> dict[str, Any]:
            mean = draw.posterior.mean[:, None]
            theta = mean + draw.stretch * (draw.posterior.draw(rng, 1) - mean)
            out = {FLAT: effects_of(problem, theta + problem.offset)[:, 0]}
            return out | {name: response.at(theta) for name, response in responses.items()}

        sampler = Sampler(estimate.engine, estimate.z, estimate.free, estimate.curvature, self._log_prior(priors))
        return sampler.chain, values, axes | {FLAT: pd.Index(list(problem.scaling.effects), name="effect")}

    def get_poles(self, alpha: float = 0.05) -> xr.Dataset:
        """Return the poles of the predictor form that the data pin down, the largest first.

        Parameters
        ----------
        alpha : float
            The intervals cover 1 - `alpha`.

        Returns
        -------
        xarray.Dataset
            Over ``pole``: the modulus as ``estimate``, ``sd``, ``lower`` and ``upper``, and the complex ``value``.
            A conjugate pair appears once. The plant is unstable if a modulus is above 1.
        """
        if not self.model.predictor:
            raise ValueError("a FIR has no poles: use get_modes or get_process, or fit with predictor=True")
        values, moduli = determined(self.estimate.mixture(conditional=False))
        return banded(*moduli, {"pole": range(len(values))}, alpha).assign(value=("pole", values))

    @property
    def selection(self) -> pd.DataFrame:
        """What the automatic choices tried. ``evidence`` is the penalized llf, less that of the one chosen."""
        return pd.DataFrame(self.setup.selection.tried, columns=TRIED)

    @property
    def outliers(self) -> pd.Index:
        """The rows that were left out as gross outliers."""
        return self._record.reported(np.sort(self._record.outliers))[1]

    @property
    def _findings(self) -> list[Finding]:
        return [] if self._kept else self.estimate.findings

    @property
    def checks(self) -> pd.DataFrame:
        """What the checks of feedback, window and excitation found. It is empty for a clean record."""
        return pd.DataFrame(self._findings, columns=Finding._fields).drop(columns="unbounded")

    def _state(self) -> dict[str, Any]:
        own = {"origin": self.setup.origin, "initial_rows": self._predictions.initial_rows}
        kept = self._kept and {"problem": self.setup.problem.ingredients()} | own
        return super()._state() | {"applied": kept, "continues": self.continues}

    @property
    def _timeline(self) -> Any:
        return self._record.timeline

    def _input_values(self) -> dict[str, Array]:
        records = self.estimate.problem.records
        return {name: track.values for name, track in records[0].inputs.items() if len(records) == 1}

    def plot_fit(self, ax: Any = None) -> Any:
        """Draw the output and its simulation: what the inputs, trend and `exog` explain without the noise's help.

        An unstable plant has none, and is predicted one step ahead.
        """
        return self.plot_compare(horizon=1 if unstable(self.estimate) else None, ax=ax, alpha=None)

    def plot_compare(
        self, endog: Any = None, inputs: Any = None, horizon: int | None = None, *, ax: Any = None, **options: Any
    ) -> Any:
        """Draw `compare`, whose arguments it takes, with its band and its fit."""
        return draw_comparison(self.compare(endog, inputs, horizon, **options), self.model.endog_names, ax)

    def plot_residuals(self, ax: Any = None) -> Any:
        """Draw the tests' residuals, their correlations, their quantiles, and their correlations with the inputs.

        Given three axes rather than four, it leaves out the last.
        """
        crossed = cross_correlations(self.standardized_forecasts_error[0], self._record, self._responses(True))
        return draw_residuals(self._errors, ax, crossed)

    def plot(self, **options: Any) -> Any:
        """Draw an overview: impulse and step responses, or for many inputs their heat map; the fit; and the residuals.

        Parameters
        ----------
        **options
            Those of `get_impulse_response`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if self._record.conventions.curves:
            return self._plot_curves(**options)
        inputs = len(self.model.input_names)
        many = inputs > plots.MOST_PANELS
        responses, fit, residuals = plots.sections([(1, 1) if many else (inputs, 2), (1, 1), (1, 4)])
        if many:
            self.plot_heatmap(responses, **options)
        else:
            self.plot_impulse_response(responses[:, 0], **options)
            self.plot_step_response(responses[:, 1], **options)
        self.plot_fit(fit)
        return self.plot_residuals(residuals)

    def _summary(self, alpha: float, title: str, tests: bool) -> Summary:
        started = self._predictions.initial_state is not None
        return summarize(self, self.setup, started, self._findings, alpha, title, tests)


class Streamed(FIRResults):
    """The results of `append` on a long record, which read the history only if they are asked about it.

    `first` are the last results that held the whole record, and `latest` hold only its end. The members in
    `_FROM_STATISTICS` are those of `latest`, and any others rest on `_whole`.
    """

    def __init__(self, first: FIRResults, pieces: tuple, latest: FIRResults) -> None:
        self._first = first
        self._pieces = pieces
        self._latest = latest
        self.nobs = latest.setup.record.forgotten + len(latest.setup.record)

    def append(
        self, endog: Any, inputs: Any = None, exog: Any = None, refit: bool = False, fit_kwargs: Any = None, **size: Any
    ) -> Any:
        latest = None if refit or size else self._latest._streamed(endog, inputs, exog)
        if latest is None:
            return self._whole.append(endog, inputs, exog, refit, fit_kwargs, **size)
        return Streamed(self._first, (self._pieces, latest.setup.record), latest)

    append.__doc__ = FIRResults.append.__doc__

    def _spliced(self) -> Record:
        records = []
        link = self._pieces
        while link:
            link, record = link
            records.append(record)
        return spliced(self._first.setup.record, records[::-1])

    @cached_property
    def _whole(self) -> FIRResults:
        return self._first._grown(self._spliced(), None)

    def _keeping(self, setup: Setup, continues: bool, initial_rows: int) -> FIRResults:
        return self._whole._keeping(setup, continues, initial_rows)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_first", "_whole"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._whole, name)

    def __reduce__(self) -> tuple:
        # A long chain of pieces would overflow pickle's recursion.
        return FIRResults._grown, (self._first, self._spliced(), None)


_FROM_STATISTICS = """aic aicc bic bse conf_int cov_params df_model df_resid engine fixed_params forecast get_effects
get_forecast get_frequency_response get_gain get_impulse_response get_response get_reverberation
get_step_response hqic impulse_responses kernels llf llf_se nobs_effective param_names params scale selection"""

for _name in _FROM_STATISTICS.split():
    _help = getattr(getattr(FIRResults, _name, None), "__doc__", None)
    setattr(Streamed, _name, property(attrgetter(f"_latest.{_name}"), doc=_help))
