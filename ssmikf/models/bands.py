"""The Dataset form that every estimate with a band is returned in."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ..kalman.compiled import Array

_NAMES = ("estimate", "sd", "lower", "upper")


def quantile(alpha: float) -> float:
    """Return how many standard deviations a 1 - `alpha` band reaches either side."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha}")
    return -float(special.ndtri(alpha / 2))


def banded(estimate: Array, sd: Array, coords: dict[str, Any], alpha: float) -> xr.Dataset:
    """Return `estimate`, `sd`, `lower` and `upper` over `coords`."""
    reach = quantile(alpha) * sd
    small = all(isinstance(labels, tuple | range) and len(labels) < 10_000 for labels in coords.values())
    out = (_cached_frame if small else _frame)(*coords.items())
    out = out.copy(data=dict(zip(_NAMES, (estimate, sd, estimate - reach, estimate + reach))))
    out.attrs = {"alpha": alpha}
    return out


def transformed(band: xr.Dataset, function: Callable[[Array], Array], slope: Callable[[Array], Array]) -> xr.Dataset:
    """Return a band taken through a monotone function. Its sd is that of the delta method."""
    estimate, ends = band.estimate.values, (function(band.lower.values), function(band.upper.values))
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
