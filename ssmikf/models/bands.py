"""The Dataset form that every estimate with a band is returned in."""

from typing import Any

import xarray as xr
from scipy import special

from ..kalman.compiled import Array


def quantile(alpha: float) -> float:
    """Return how many standard deviations a 1 - `alpha` band reaches either side."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha}")
    return -float(special.ndtri(alpha / 2))


def banded(estimate: Array, sd: Array, coords: dict[str, Any], alpha: float) -> xr.Dataset:
    """Return `estimate`, `sd`, `lower` and `upper` over `coords`."""
    reach, dims = quantile(alpha) * sd, tuple(coords)
    values = {"estimate": estimate, "sd": sd, "lower": estimate - reach, "upper": estimate + reach}
    return xr.Dataset({name: (dims, value) for name, value in values.items()}, coords, {"alpha": alpha})
