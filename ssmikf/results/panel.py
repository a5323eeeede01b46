"""The results of a panel."""

import textwrap
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.frame import Frame
from ..io import plots
from ..posterior.checks import Finding
from ..posterior.inference.panel_checks import PanelChecks
from ..problem.explicit.latent import OUTCOME, SIZE
from ..problem.explicit.panel import UNIT
from ..problem.explicit.regressors import RECORD
from ..terms.distributed import Lags
from ..terms.term import Term
from .additive import AdditiveResults
from .bands import banded
from .refusals import refusing


@refusing("append adds later rows, and backtest scores the forecasts of them", "extend")
@refusing(
    "a panel has none; give long units to FIR.from_records",
    *("get_response", "get_nonlinearity", "get_surface", "plot_nonlinearity", "plot_surface", "get_poles"),
    *("selection", "outliers"),
)
@refusing("use apply for other units, or backtest for later rows", "compare", "plot_compare")
@refusing("a panel's constants are diffuse, so the chains would not mix", "sample")
class PanelResults(AdditiveResults):
    """A fitted `FIR` with `groups`. Predictions in the sample are smoothed, and forecasts are by unit and time."""

    def _frame_of(self, data: Any, size: Any) -> Frame:
        if data is not None:
            raise ValueError("a panel predicts its own rows, those with a missing output too, and forecasts later ones")
        return self._own.frame.updated(SIZE, size)

    def _future(self, steps: int, data: Any, size: dict[str, Any]) -> Frame:
        if self._kept:
            raise ValueError("the results of apply do not forecast; use append")
        return self.model.ahead(steps, size.pop("inputs", data), size.pop("exog", None), size)

    def get_forecast(self, steps: int = 1, inputs: Any = None, **options: Any) -> PredictionResults:  # type: ignore[override]
        """Forecast `steps` rows after each unit's last, with intervals.

        Parameters
        ----------
        steps : int
        inputs : Series, DataFrame, dict or number, optional
            Values beyond those that the model holds: by unit and time, by time alone, or one for all.
        **options
            `exog` in the same form; `signal_only`, `conditional` and the sizes as for `FIRResults.get_prediction`.

        Returns
        -------
        statsmodels.tsa.base.prediction.PredictionResults
        """
        return super().get_forecast(steps, inputs, **options)

    def forecast(self, steps: int = 1, inputs: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Return the means of `get_forecast`."""
        return super().forecast(steps, inputs, **options)

    def apply(  # type: ignore[override]
        self,
        endog: Any,
        inputs: Any = None,
        exog: Any = None,
        refit: bool = False,
        fit_kwargs: dict | None = None,
        *,
        groups: Any = None,
        **size: Any,
    ) -> "PanelResults":
        """Carry the fit over to another panel, as for validation. The response is kept, and each unit gets a constant.

        Parameters
        ----------
        endog, inputs, exog, refit, fit_kwargs, **size
            As for `FIRResults.apply`.
        groups : optional
            As for `FIR`. By default the level of the MultiIndex that named the fitted units.

        Returns
        -------
        PanelResults
        """
        panel = self.model.panel.other(endog, inputs, exog, groups, self._new_sizes(size))
        if refit:
            return self._refit(self.model._with_panel(panel), fit_kwargs or {}, warm=False)
        return type(self)(self.model, self.estimate, applied=self.model.alone(panel))

    def append(  # type: ignore[override]
        self,
        endog: Any,
        inputs: Any = None,
        exog: Any = None,
        refit: bool = False,
        fit_kwargs: dict | None = None,
        *,
        groups: Any = None,
        **size: Any,
    ) -> "PanelResults":
        """Add later rows, or further units, and update the response and the constants with them.

        Parameters
        ----------
        endog, inputs, exog, refit, fit_kwargs, **size
            As for `FIRResults.append`.
        groups : optional
            As for `apply`.

        Returns
        -------
        PanelResults
        """
        if self._kept:
            raise ValueError("append to the results that were fitted, not to those of apply")
        panel = self.model.panel.appended(endog, inputs, exog, groups, self._new_sizes(size))
        return self._refit(self.model._with_panel(panel), (fit_kwargs or {}) if refit else None)

    def _by_time(self) -> xr.DataArray:
        panel = self.model.panel
        units, times = panel.locate(panel.output.index, "the rows")
        rows = np.full((np.ptp(times) + 1, len(panel.units)), -1)
        rows[times - times.min(), units] = np.arange(len(units))
        labels = panel.timeline.labels(times.min() + np.arange(len(rows)))
        return xr.DataArray(rows, [labels.rename("time"), panel.units.rename(UNIT)])

    @cached_property
    def findings(self) -> list[Finding]:
        """What `checks` lists, as named tuples."""
        if self._kept:
            return []
        estimate = self.estimate
        request = self.model.request
        checks = PanelChecks(estimate.posterior, estimate.errors)
        found = checks.findings(self.model.histories, estimate.responses(True), request.lags, request.initial)
        return found + (estimate.change.findings(allowed=True) if estimate.change else [])

    @property
    def checks(self) -> pd.DataFrame:
        """What the checks of feedback, window, linearity and variance found. It is empty for a clean panel."""
        return pd.DataFrame(self.findings, columns=Finding._fields).drop(columns="unbounded")

    def get_effects(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the coefficients of the trend and of `exog`. The constants are in `get_levels`."""
        return super().get_effects(alpha, conditional).drop_sel(effect="const")

    def get_levels(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return each unit's constant, with the inputs and `exog` at their overall means, over ``unit``.

        Arguments are those of `get_impulse_response`.
        """
        problem = self._latent
        units, firsts = np.unique(problem.frame.columns[RECORD][problem.used], return_index=True)
        rows = problem.components(problem.rows.take(firsts), UNIT)[UNIT]
        estimate, sd = self.estimate.spread(rows, conditional)
        return banded(estimate, sd, {UNIT: self.model.panel.units[units].values}, alpha)

    def get_term(self, name: str, *args: Any, **options: Any) -> xr.Dataset:
        """Return a lagged input's or a regressor's term, as for `Additive`."""
        if self._latent.regressors.term(name).timed:
            raise ValueError(f"{name!r} differs between the units; see get_components and get_levels")
        return super().get_term(name, *args, **options)

    def _plotted(self) -> list[Term]:
        return [term for term in self._latent.regressors.terms if isinstance(term, Lags)]

    @property
    def _timeline(self) -> Any:
        return self.model.panel.timeline

    def plot_fit(self, ax: Any = None) -> Any:
        """Draw the output with the fitted means, one unit after another."""
        used = self._own.used
        rows = pd.RangeIndex(len(used), name="rows, by unit and time")
        observed = pd.Series(self._own.frame.numbers(OUTCOME)[used], rows, name=self.model.endog_names)
        return plots.fit(observed, pd.Series(np.asarray(self.fittedvalues)[used], rows), "fitted", ax)

    def _summary(self, alpha: float, title: str, tests: bool) -> Summary:
        summary = super()._summary(alpha, title, tests)
        notes = (textwrap.fill(finding.text, 78) for finding in self.findings)
        summary.add_extra_txt([summary.extra_txt, f"Units: {self.estimate.problem.count:,}", *notes])
        return summary
