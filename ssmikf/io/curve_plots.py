"""Pictures of inputs that do not act linearly."""

from typing import Any

import numpy as np
import xarray as xr

from . import plots


def curve(data: xr.Dataset, name: str, what: str, ax: Any) -> Any:
    """Draw a function of an input's value with its band."""
    own = plots.axes_for(ax, 1, 1)[0, 0]
    plots.curve(own, data, name, what)
    return own.figure


def surface(data: xr.Dataset, name: str, what: str, step: plots.Step, ax: Any) -> Any:
    """Draw an effect over lag and value in colour, with a line around where its band excludes zero."""
    own = plots.axes_for(ax, 1, 1)[0, 0]
    lags = data.lag.values * step.size
    most = float(np.abs(data.estimate).max()) or 1.0
    mesh = own.pcolormesh(lags, data.value, data.estimate, cmap="RdBu_r", vmin=-most, vmax=most, shading="nearest")
    clear = np.maximum(data.lower, -data.upper).values
    if min(clear.shape) > 1 and clear.min() < 0 < clear.max():
        own.contour(lags, data.value, clear, [1e-9 * most], colors="k", linewidths=0.5)
    own.figure.colorbar(mesh, ax=own).set_label(what, parse_math=False)
    plots.label(own, None, f"lag ({step.unit})" if step.unit else "lag", name)
    return own.figure
