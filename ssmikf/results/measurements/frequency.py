"""The results of a fit to a measured frequency response."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary

from ...data.spectrum import Spectrum
from ...data.values.columns import as_columns
from ...engines.residuals import residuals
from ...io import measurement_plots, plots
from ...kalman.compiled import Array
from ...posterior.checks import Finding
from ...posterior.responses import Response
from ..estimate import FIREstimate
from ..fir import FIRResults
from ..plant.validation import draw_residuals
from ..refusals import refusing
from .tables import summarize

_MISFIT = 2.0  # the residuals' sd over the one that was given, from which it is reported


class FrequencyEstimate(FIREstimate):
    """The posterior of such a fit. The checks of a record in time do not apply."""

    @property
    def spectrum(self) -> Spectrum:
        """The lines."""
        return self.problem.records[0].spectrum

    @cached_property
    def findings(self) -> list[Finding]:
        (name,) = self.problem.spec.lags
        findings = []
        if self.spectrum.summed:
            text = f"The output integrates {name}, or settles too slowly for the lowest frequency to show."
            findings.append(Finding(name, "integrator", False, text))
        if self.spectrum.sd and (ratio := self.noise_sd / self.spectrum.sd) > _MISFIT:
            text = f"The residuals are {ratio:.3g} times as large as sd says, and the bands allow for that."
            findings.append(Finding(name, "variance", False, text))
        return findings

    def _rounded(self) -> float:
        return 0.0  # no line repeats another's rounding

    @property
    def noise_sd(self) -> float:
        """The root mean square error of a line of weight 1."""
        return (2 * self.posterior.evaluation.scale) ** 0.5 * self.problem.unit

    def response(self, name: str, conditional: bool) -> Response:
        response = super().response(name, conditional)
        for each in response, *(other for other, _ in response.alternatives):
            each.integrates = self.spectrum.summed
        return response


@refusing(
    "the model was fitted to a frequency response, and has no record in time; get_response takes inputs",
    *("append", "apply", "backtest", "compare", "extend", "forecast", "get_components", "get_forecast"),
    *("get_prediction", "plot_compare", "plot_components", "plot_contributions", "predict", "simulate", "test_input"),
)
class FrequencyResults(FIRResults):
    """A fitted `FIR.from_frequency_response`. It has the responses, plots and exports of `FIRResults`."""

    def _by_frequency(self, values: Array) -> pd.Series:
        return pd.Series(values, pd.Index(self.estimate.spectrum.frequencies, name="frequency"))

    @property
    def measured(self) -> pd.Series:
        """The complex response that was given, by frequency in cycles per step."""
        return self._by_frequency(self.estimate.spectrum.response(self.setup.record.output))

    @property
    def noise_sd(self) -> pd.Series:
        """The root mean square error of each line, as given or as estimated."""
        return self._by_frequency(self.estimate.noise_sd / self.estimate.spectrum.weights)

    @property
    def resid(self) -> pd.Series:
        """`measured` less `fittedvalues`."""
        problem = self.estimate.problem
        rows = np.zeros(len(self.setup.record))
        rows[problem.design.rows] = problem.unit * residuals(problem, self.estimate.posterior.mean[:, None])[:, 0]
        return self._by_frequency(self.estimate.spectrum.response(rows))

    @property
    def fittedvalues(self) -> pd.Series:
        """The estimated complex response at the frequencies that were measured."""
        return self.measured - self.resid

    @property
    def sse(self) -> float:
        """The sum of the residuals' squared moduli."""
        return float(np.sum(self.resid.abs() ** 2))

    @property
    def mse(self) -> float:
        """Their mean."""
        return self.sse / len(self.resid)

    @property
    def rsquared(self) -> float:
        """The share of the measured response's weighted energy that is explained."""
        left, whole = (np.sum((each.abs() / self.noise_sd) ** 2) for each in (self.resid, self.measured))
        return float(1 - left / whole)

    def get_response(self, inputs: Any, exog: Any = None, **options: Any) -> xr.Dataset:
        """Return the noise-free output for a record of the input, from rest. See `FIRResults.get_response`."""
        if self.estimate.spectrum.summed:
            inputs = {each.name: pd.Series(each.values.cumsum(), each.labels) for each in as_columns(inputs, "u")}
            inputs = {
                name: each.values if isinstance(each.index, pd.RangeIndex) else each for name, each in inputs.items()
            }
        return super().get_response(inputs, exog, **options)

    def plot_fit(self, ax: Any = None, alpha: float = 0.05) -> Any:
        """Draw the measured magnitude and phase under the estimate and its band, on two axes."""
        measured = self.measured[self.measured.index > 0]
        grid = np.union1d(measured.index, np.geomspace(measured.index[0], measured.index[-1], 300).clip(max=0.5))
        fitted = self.get_frequency_response(grid, alpha).isel(input=0)
        return measurement_plots.magnitude_and_phase(fitted, self._step, ax, measured)

    def plot_residuals(self, ax: Any = None) -> Any:
        """Draw the weighted residuals, first the real parts and then the imaginary ones, on three axes."""
        return draw_residuals(self._errors, ax)

    def _unexcited(self) -> dict[str, Array]:
        low, high = self.estimate.spectrum.frequencies[[0, -1]]
        bands = np.array([[0.0, low], [high, 0.5]])
        return dict.fromkeys(self.model.input_names, bands[bands[:, 0] < bands[:, 1]])

    def plot(self, **options: Any) -> Any:
        """Draw the impulse and step responses, the fit and the residuals. `options` are `get_impulse_response`'s."""
        responses, fit, errors = plots.sections([(1, 2), (1, 2), (1, 3)])
        self.plot_impulse_response(responses[:, 0], **options)
        self.plot_step_response(responses[:, 1], **options)
        self.plot_fit(fit, options.get("alpha", 0.05))
        return self.plot_residuals(errors)

    def _summary(self, alpha: float, title: str, tests: bool) -> Summary:
        spectrum = self.estimate.spectrum
        spec = self.setup.problem.spec
        (name,) = spec.lags
        step = self._step
        unit, interval = step.frequency_unit
        low, high = spectrum.frequencies[[0, -1]] / interval
        sd = self.noise_sd
        facts = {
            "Lines": f"{len(sd):,}",
            f"Frequencies ({unit})": f"{low:.4g} to {high:.4g}",
            **({"Step (s)": f"{step.seconds:.6g}"} if step.seconds else {}),
            f"Noise sd ({'from sd' if spectrum.sd else 'estimated'})": f"{sd.min():.3g} to {sd.max():.3g}",
        }
        notes = [
            f"{'The increments of g' if spectrum.summed else 'g'} ~ {spec.describe(name)}",
            "Beyond the frequencies that were measured, the response comes from the prior.",
            *(finding.text for finding in self.estimate.findings),
        ]
        return summarize(self, title, facts, {f"gain of {name}": self.get_gain(alpha)}, notes)
