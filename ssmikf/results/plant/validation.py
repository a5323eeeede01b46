"""A model's output beside a record's, and what its residuals still have to do with the inputs."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data.record import Record, Track
from ...engines.poles import instability
from ...engines.residuals import autocorrelations
from ...io import plots
from ...kalman.compiled import Array
from ...posterior.cross_correlation import prewhitened, scores
from ...posterior.responses import Response
from ...selection.setup import Setup
from ...terms.specification import whole_number
from ..bands import labelled

_FEWEST_LAGS = 30


def unstable(estimate: Any) -> bool:
    """Return whether a fit has the predictor form and a pole that makes a simulation diverge."""
    return bool(estimate.problem.spec.own and instability(estimate.posterior))


def comparison(setup: Setup, predictor: Any, horizon: int | None, alpha: float | None) -> xr.Dataset:
    """Return what `FIRResults.compare` does, for the rows of a setup."""
    horizon = None if horizon is None else whole_number(horizon, "horizon")
    record = setup.record
    band, informative = predictor.compared(horizon, alpha)
    used = np.zeros(len(record), bool)
    used[setup.rows + setup.origin] = True
    error = np.where(used & informative, record.output - band[0], np.nan)
    positions = np.arange(setup.origin, len(record))
    picked, time = record.reported(positions)
    rows = positions[picked]
    out = labelled(band[:, rows], {"time": time.rename("time")}, alpha or np.nan)
    out.attrs["horizon"] = horizon or np.inf
    return scored(out, record.output[rows], error[rows])


def scored(band: xr.Dataset, observed: Array, error: Array) -> xr.Dataset:
    """Add the data, the errors that count, and the fit 100 (1 - |error| / |y - mean of y|)."""
    counted = ~np.isnan(error)
    spread = np.std(observed[counted]) if counted.any() else 0.0
    fit = 100 * (1 - np.sqrt(np.mean(error[counted] ** 2)) / spread) if spread else np.nan
    return band.assign(observed=("time", observed), error=("time", error), fit=fit)


def draw_comparison(data: xr.Dataset, output: str, ax: Any) -> Any:
    """Draw a comparison, with each output on its own axes."""
    data = data if "output" in data.dims else data.expand_dims(output=[output])
    steps = data.horizon
    what = "simulated" if steps == np.inf else f"{steps} step{'s' * (steps > 1)} ahead"
    time = data.indexes["time"]
    for own, name in zip(plots.axes_for(ax, data.sizes["output"], 1).flat, data.output.values):
        part = data.sel(output=name)
        limits = None if np.isnan(data.alpha) else (part.lower.values, part.upper.values)
        observed = pd.Series(part.observed.values, time, name=name)
        fitted = pd.Series(part.estimate.values, time)
        figure = plots.fit(observed, fitted, f"{what}, fit {float(part.fit):.1f}%", own, limits)
    return figure


def cross_correlations(errors: Array, record: Record, responses: dict[str, Response]) -> pd.DataFrame:
    """Return by lag the correlations of each prewhitened input with standardized errors in a record's last rows.

    NaN marks a row that has none. The lags reach as far as the responses do, and a little below zero.
    """
    rows = np.flatnonzero(~np.isnan(errors))
    values = (errors[rows] - errors[rows].mean()) / (errors[rows].std() + 1e-300)
    most = max(len(errors) // 4, 1)
    reach = min(max(_FEWEST_LAGS, *(int(1.2 * each.extent(0.95)) for each in responses.values())), most)
    lags = range(-min(_FEWEST_LAGS, most), reach + 1)
    table = {}
    for name in responses:
        track = record.inputs[name]
        centred = np.nan_to_num(track.values - np.nanmean(track.values))
        white = prewhitened(Track(centred / max(np.abs(centred).max(), 1e-300), track.start))
        table[name] = scores(white, rows + len(record) - len(errors), values, lags, robust=False) / len(rows) ** 0.5
    return pd.DataFrame(table, lags)


def draw_residuals(errors: Array, ax: Any, crossed: pd.DataFrame | None = None) -> Any:
    """Draw standardized residuals as `plot_residuals` does."""
    return plots.residuals(errors, autocorrelations(errors, max(min(30, len(errors) // 4), 1)), crossed, ax)
