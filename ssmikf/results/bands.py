"""The Dataset form that every estimate with a band is returned in."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.tsa.base.prediction import PredictionResults

from ..kalman.compiled import Array
from ..posterior.marginal import Marginal, quantile

_NAMES = ("estimate", "sd", "lower", "upper")


def banded(estimate: Array, sd: Array, coords: dict[str, Any], alpha: float) -> xr.Dataset:
    """Return `estimate`, `sd`, `lower` and `upper` over `coords`, for a normal distribution."""
    half = quantile(alpha) * sd
    return labelled((estimate, sd, estimate - half, estimate + half), coords, alpha)


def labelled(band: Iterable[Array], coords: dict[str, Any], alpha: float) -> xr.Dataset:
    """Return the same from all four arrays."""
    small = all(isinstance(labels, tuple | range) and len(labels) < 10_000 for labels in coords.values())
    out = (_cached_frame if small else _frame)(*coords.items())
    out = out.copy(data=dict(zip(_NAMES, band)))
    out.attrs = {"alpha": alpha}
    return out


def in_time(data: xr.Dataset, seconds: float) -> xr.Dataset:
    """Add the coordinate ``seconds`` beside ``lag``, or ``hertz`` beside ``frequency``, if a step takes any time."""
    if not seconds:
        return data
    if "lag" in data.dims:
        return data.assign_coords(seconds=("lag", data.indexes["lag"].to_numpy() * seconds))
    if "frequency" in data.dims:
        return data.assign_coords(hertz=("frequency", data.indexes["frequency"].to_numpy() / seconds))
    return data


class MixturePrediction(PredictionResults):
    """Predictions whose intervals are quantiles of a mixture. `wrap` labels an array, given a name for it."""

    def __init__(self, marginal: Marginal, wrap: Callable[[Array, str], Any]) -> None:
        super().__init__(wrap(marginal.estimate, "predicted_mean"), wrap(marginal.sd**2, "var_pred_mean"))
        self._marginal = marginal
        self._wrap = wrap

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Return the lower and upper limits of intervals that cover 1 - `alpha`."""
        normal = super().conf_int(alpha)
        limits = np.asarray(self._wrap(self._marginal.band(alpha)[2:].T, ""))
        return pd.DataFrame(limits, normal.index, normal.columns) if isinstance(normal, pd.DataFrame) else limits


def transformed(band: xr.Dataset, function: Callable[[Array], Array], slope: Callable[[Array], Array]) -> xr.Dataset:
    """Return a band taken through a monotone function. Its sd is that of the delta method."""
    estimate = band.estimate.values
    ends = (function(band.lower.values), function(band.upper.values))
    values = function(estimate), np.abs(slope(estimate)) * band.sd.values, np.minimum(*ends), np.maximum(*ends)
    return band.copy(data=dict(zip(_NAMES, values)))


def _frame(*coords: tuple[str, Any]) -> xr.Dataset:
    def labels(given: Any) -> Any:
        if not isinstance(given, range):
            return list(given) if isinstance(given, tuple) else given
        lags = np.arange(given.start, given.stop)
        lags.flags.writeable = False  # results share them, and older xarray lets them be changed
        return lags

    axes = {dim: labels(given) for dim, given in coords}
    blank = np.broadcast_to(np.nan, [len(axis) for axis in axes.values()])
    return xr.Dataset(dict.fromkeys(_NAMES, (tuple(axes), blank)), axes)


# Making a Dataset's indexes takes as long as a tenth of a small fit.
_cached_frame = lru_cache(maxsize=32)(_frame)
