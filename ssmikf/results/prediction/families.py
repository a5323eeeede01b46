"""Predictions under a family, whose intervals are not normal."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tsa.base.prediction import PredictionResults

from ...kalman.compiled import Array
from ...terms.families import Family
from ..bands import quantile

_WIDEST = 256.0  # how far, in its logarithm, a limit may lie below Chebyshev's bound


class FamilyPrediction(PredictionResults):
    """The mean at the estimated linear predictor, with intervals for it or for a new outcome.

    The linear predictor is normal with this `mean` and `sd`. The limits for a new count are whole numbers.
    """

    def __init__(
        self, family: Family, mean: Array, sd: Array, size: Array, z: Array, signal_only: bool, wrap: Callable
    ) -> None:
        self._family = family
        self._mean = mean
        self._sd = sd
        self._size = size
        self._z = z
        self._signal = signal_only
        nodes, weights = np.polynomial.hermite_e.hermegauss(41)
        self._nodes = nodes[9:-9]
        self._weights = weights[9:-9] / weights[9:-9].sum()
        expected = size * family.rate(mean)
        variance = self._average(lambda eta: (size * family.rate(eta) - expected) ** 2)
        if not signal_only:
            variance += self._average(lambda eta: family.variance(eta, size, z))
        super().__init__(wrap(expected, "predicted_mean"), wrap(variance, "var_pred_mean"))

    def _average(self, function: Callable[[Array], Array]) -> Array:
        return np.asarray(
            sum(w * function(self._mean + node * self._sd) for node, w in zip(self._nodes, self._weights))
        )

    def _quantile(self, chance: float) -> Array:
        """Return the smallest outcome at which the predictive distribution reaches `chance`, by bisection."""
        size = np.where(self._size > 0, self._size, np.nan)
        spread = np.sqrt(np.asarray(self.var_pred_mean) / min(chance, 1 - chance))
        high = np.asarray(self.predicted_mean) + spread  # Chebyshev's bound

        def reached(y: Array) -> Array:
            return self._average(lambda eta: self._family.cdf(y, eta, size, self._z)) >= chance

        if not self._family.discrete:
            step = _WIDEST  # in the logarithm
            while (step := step / 2) > 1e-8:
                lower = high * np.exp(-step)
                high = np.where(reached(lower), lower, high)
            return high
        high = np.ceil(np.minimum(high, 2.0**52))
        low = np.full(len(high), -1.0)
        while (high - low > 1).any():
            middle = np.ceil((low + high) / 2)
            enough = reached(middle)
            low = np.where(enough, low, middle)
            high = np.where(enough, middle, high)
        return np.abs(high)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Return the lower and upper limits, as two columns."""
        reach = quantile(alpha) * self._sd
        if self._signal:
            limits = [self._size * self._family.rate(self._mean + sign * reach) for sign in (-1, 1)]
        else:
            limits = [self._quantile(alpha / 2), self._quantile(1 - alpha / 2)]
        if isinstance(self.predicted_mean, pd.Series):
            return pd.DataFrame(dict(zip(("lower", "upper"), limits)), self.predicted_mean.index)
        return np.column_stack(limits)
