"""The results of a panel."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.frame import Frame
from ..io import plots
from ..problem.explicit import SIZE
from ..problem.panel import UNIT
from ..problem.regressors import RECORD
from ..terms.distributed import Lags
from ..terms.term import Term
from .additive import AdditiveResults
from .bands import banded
from .refusals import refusing


@refusing("fit the panel again with the new rows", "append", "apply", "extend")
@refusing("a panel's constants are diffuse, so the chains would not mix", "sample")
class PanelResults(AdditiveResults):
    """A fitted `FIR` with `groups`. Predictions in the sample are smoothed, and forecasts are by unit and time."""

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in super()._state().items() if name != "applied_to"}

    def _frame_of(self, data: Any, size: Any) -> Frame:
        if data is not None:
            raise ValueError("a panel predicts its own rows, those with a missing output too, and forecasts later ones")
        return self._own.frame.updated(SIZE, size)

    def _future(self, steps: int, data: Any, size: dict[str, Any]) -> Frame:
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
        used = self._latent.used
        rows = pd.RangeIndex(len(used), name="rows, by unit and time")
        observed = pd.Series(self.model.endog[used, 0], rows, name=self.model.endog_names)
        return plots.fit(observed, pd.Series(np.asarray(self.fittedvalues)[used], rows), "fitted", ax)

    def _summary(self, alpha: float, title: str, tests: bool) -> Summary:
        summary = super()._summary(alpha, title, tests)
        summary.add_extra_txt([summary.extra_txt, f"Units: {self.estimate.problem.count:,}"])
        return summary
