"""What results say of their residuals."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from statsmodels.tsa.statespace.mlemodel import MLEResults

from ..engines.residuals import autocorrelations, portmanteau
from ..io import plots
from ..kalman.compiled import Array
from .estimate import Estimate


class Diagnostics:
    """A mixin, which goes before statsmodels' results."""

    model: Any
    nobs: int
    _estimate: Estimate

    @property
    def resid(self) -> Any:
        raise NotImplementedError

    @property
    def sse(self) -> float:
        """The sum of squared residuals."""
        return float(np.nansum(self.resid**2))

    @property
    def mse(self) -> float:
        """The mean squared residual."""
        return float(np.nanmean(self.resid**2))

    @property
    def mae(self) -> float:
        """The mean absolute residual."""
        return float(np.nanmean(np.abs(self.resid)))

    @cached_property
    def _errors(self) -> Array:
        return self._estimate.errors

    @property
    def standardized_forecasts_error(self) -> Array:
        """What the residual tests use, shape (1, nobs): innovations at a seeded posterior draw."""
        out = np.full((1, self.nobs), np.nan)
        out[0, self.model._rows] = self._errors[len(self._errors) - len(self.model._rows) :]
        return out

    @cached_property
    def _testable(self) -> Any:
        """What statsmodels' residual tests and plots read, with the rows that were not used taken out."""
        errors = SimpleNamespace(standardized_forecasts_error=self._errors[None])
        model = SimpleNamespace(k_endog=1, endog_names=self.model.endog_names)
        sizes = {"nobs": len(self._errors), "nobs_effective": len(self._errors), "nobs_diffuse": 0}
        return SimpleNamespace(
            filter_results=errors, model=model, data=None, loglikelihood_burn=0, **vars(errors), **sizes
        )

    def test_normality(self, method: str | None = None) -> Array:
        """Return the Jarque-Bera statistic, its p-value, the skew and the kurtosis, shape (1, 4)."""
        return MLEResults.test_normality(self._testable, method)

    def test_heteroskedasticity(self, method: str | None = None, *args: Any, **kwargs: Any) -> Array:
        """Return the variance ratio of the last third to the first, and its p-value, shape (1, 2)."""
        return MLEResults.test_heteroskedasticity(self._testable, method, *args, **kwargs)

    def test_serial_correlation(self, method: str | None = None, df_adjust: bool = False, lags: Any = None) -> Array:
        """Test the innovations for serial correlation.

        Parameters
        ----------
        method : {"ljungbox", "boxpierce", None}
        df_adjust : bool
            Take the number of noise parameters from the degrees of freedom.
        lags : int or array_like, optional
            The largest lag, or the lags. By default up to 10.

        Returns
        -------
        ndarray, shape (1, 2, lags)
            Statistics and p-values.
        """
        if method not in (None, "ljungbox", "boxpierce"):
            raise ValueError(f"method must be 'ljungbox' or 'boxpierce', not {method!r}")
        lags = max(min(10, len(self._errors) // 5), 1) if lags is None else lags
        lags = np.arange(1, lags + 1) if np.ndim(lags) == 0 else np.asarray(lags)
        noise = self._estimate.problem.noise_index
        fitted = noise.stop - noise.start if df_adjust else 0
        return portmanteau(self._errors, lags, method or "ljungbox", fitted)[None]

    def plot_diagnostics(self, *args: Any, **kwargs: Any) -> Any:
        """Draw statsmodels' four residual plots; the arguments are its own."""
        return MLEResults.plot_diagnostics(self._testable, *args, **kwargs)

    def plot_residuals(self, ax: Any = None) -> Any:
        """Draw the residuals that the tests use, their correlations and their normal quantiles, on three axes."""
        return draw_residuals(self._errors, ax)


def draw_residuals(errors: Array, ax: Any) -> Any:
    """Draw standardized residuals as `plot_residuals` does."""
    return plots.residuals(errors, autocorrelations(errors, max(min(30, len(errors) // 4), 1)), ax)
