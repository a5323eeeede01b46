"""The results of a FIR model: new data, checks and the summary."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary

from ..data.alignment import align
from ..data.continuation import continued
from ..data.record import Record
from ..engines.choose import make_engine
from ..engines.information import stream
from ..engines.information.engine import Information
from ..io import plots
from ..posterior.checks import Finding
from ..posterior.components import components
from ..posterior.responses import effects_of
from ..posterior.sampling import Draw, Sampler
from ..problem.convolutional import assemble
from ..selection.resolve import TRIED
from .bands import banded
from .draws import FLAT
from .fir_prediction import PredictingResults, require_future
from .summary import summarize


class FIRResults(PredictingResults):
    """A fitted `FIR` model.

    In `predict` and its kin an integer is a position, counted from the output's first row, and
    anything else is a label. Future `inputs` and `exog` are selected by label if they have
    labels, so they may include the history. A single number stands for a constant.
    """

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
        require_future(record, self.model._problem, len(self._record), len(record))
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
        model = self.model._derive(self.model._reweighted(problem, self._estimate.z))
        return self._refit(model, self._params, fit_kwargs)

    def _streamed(self, endog: Any, inputs: Any, exog: Any) -> "FIRResults | None":
        """Return results that hold the updated statistics and the end of the record, where that is possible."""
        engine = self._estimate.engine
        tail = None if self._kept else stream.recent(engine)
        if tail is None:
            return None
        longer = continued(tail, inputs, exog, 0, endog)
        require_future(longer, engine.problem, len(tail), len(longer))
        if any(np.isnan(track.values).any() for track in longer.inputs.values()):
            return None
        engine = stream.extended(cast(Information, engine), tail, longer)
        model = self.model._derive(engine.problem)
        model._engine, model._selection.alternatives = engine, []  # those would have to read the history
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
        rows, time = self._record.reported(np.arange(self.nobs))
        axes = {"component": list(names), "time": time.rename("time")}
        return banded(np.array(estimate)[:, rows], np.array(sd)[:, rows], axes, alpha)

    def _sampled(self, priors: Mapping[str, Any]) -> tuple[Callable, Callable, dict[str, pd.Index]]:
        estimate, problem = self._estimate, self._estimate.problem
        if problem.df < np.inf or not estimate.engine.direct:
            raise ValueError("sample needs an exact likelihood, which family='t' and engine='iterative' do not have")
        responses = self._responses(conditional=True)
        axes = {name: pd.Index(response.lags, name=f"{name}.lag") for name, response in responses.items()}

        def values(draw: Draw, rng: np.random.Generator) -> dict[str, Any]:
            mean = draw.posterior.mean[:, None]
            theta = mean + draw.stretch * (draw.posterior.draw(rng, 1) - mean)
            out = {FLAT: effects_of(problem, theta + problem.offset)[:, 0]}
            for name, response in responses.items():
                taps = response.terms[0].unit * response.terms[0].taps(theta[:, 0])
                out[name] = taps.cumsum() if response.integrates else taps
            return out

        sampler = Sampler(estimate.engine, estimate.z, estimate.free, estimate.curvature, self._log_prior(priors))
        return sampler.chain, values, axes | {FLAT: pd.Index(list(problem.scaling.effects), name="effect")}

    @property
    def selection(self) -> pd.DataFrame:
        """What the automatic choices tried. ``evidence`` is the penalized llf, less that of the one chosen."""
        return pd.DataFrame(self.model._selection.tried, columns=TRIED)

    @property
    def outliers(self) -> pd.Index:
        """The rows that were left out as gross outliers."""
        return self._record.reported(np.sort(self.model._problem.records[-1].outliers))[1]

    @property
    def _findings(self) -> list[Finding]:
        return [] if self._kept else self._estimate.findings

    @property
    def checks(self) -> pd.DataFrame:
        """What the checks of feedback, window and excitation found. It is empty for a clean record."""
        return pd.DataFrame(self._findings, columns=Finding._fields).drop(columns="unbounded")

    def _state(self) -> dict[str, Any]:
        kept = self._kept and {"problem": self.model._problem.ingredients(), "origin": self.model._origin}
        return super()._state() | {"applied": kept, "continues": self._continues}

    @property
    def _timeline(self) -> Any:
        return self._record.timeline

    def plot_fit(self, ax: Any = None) -> Any:
        """Draw the output, and what the inputs, trend and `exog` explain of it without the noise's help."""
        rows, labels = self._record.reported(np.arange(self.model._origin, len(self._record)))
        wanders = self._estimate.problem.noise.wanders
        fitted = pd.Series(np.asarray(self.predict(signal_only=not wanders)), labels)
        observed = pd.Series(self.model.endog[rows, 0], labels, name=self.model.endog_names)
        return plots.fit(observed, fitted, "one step ahead" if wanders else "simulated", ax)

    def plot_components(self, ax: Any = None, **options: Any) -> Any:
        """Draw each part of `get_components`, whose `options` it takes, on its own axes."""
        parts = self.get_components(**options)
        return plots.panels({name: parts.sel(component=name) for name in parts.component.values}, {}, 1, ax)

    def plot(self, **options: Any) -> Any:
        """Draw an overview: impulse and step responses, the fit, and the residuals.

        Parameters
        ----------
        **options
            Those of `get_impulse_response`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        inputs = len(self.model.input_names)
        responses, fit, residuals = plots.sections([(inputs, 2), (1, 1), (1, 3)])
        self.plot_impulse_response(responses[:, 0], **options)
        self.plot_step_response(responses[:, 1], **options)
        self.plot_fit(fit)
        return self.plot_residuals(residuals)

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
