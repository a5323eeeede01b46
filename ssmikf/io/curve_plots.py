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
    from matplotlib.colors import FuncNorm  # an optional dependency, which `axes_for` has checked for
    from matplotlib.ticker import MaxNLocator

    lags = data.lag.values * step.size
    most = float(np.abs(data.estimate).max()) or 1.0
    # Colour goes by the square root, so that one extreme value does not wash out all the others.
    scale = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
    norm = FuncNorm(scale, -most, most)
    mesh = own.pcolormesh(lags, data.value, data.estimate, cmap="RdBu_r", norm=norm, shading="nearest")
    edges = (lags[:, None] + step.size * np.array([-0.49, 0.49])).ravel()  # lags are whole, so lines follow the cells
    for clear in data.lower.values > 0, data.upper.values < 0:
        if len(clear) > 1 and clear.any() and not clear.all():
            own.contour(edges, data.value, 1.0 * clear.repeat(2, axis=1), [0.5], colors="k", linewidths=0.5)
    own.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    own.figure.colorbar(mesh, ax=own, ticks=MaxNLocator(6, symmetric=True)).set_label(what, parse_math=False)
    plots.label(own, None, f"lag ({step.unit})" if step.unit else "lag", name)
    return own.figure
