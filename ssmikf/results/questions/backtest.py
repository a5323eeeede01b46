"""Forecasts from a rolling origin."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...data.record import Record
from ...progress import tick, watching
from ...terms.families import size_name
from ...terms.specification import whole_number
from ..bands import labelled
from .tracking import chosen_again


def backtest(results: Any, start: Any, steps: int, every: int, refit: bool, alpha: float) -> xr.Dataset:
    """Return what `FIRResults.backtest` does."""
    whole_number(steps, "steps")
    whole_number(every, "every")
    if results._kept:
        raise ValueError("backtest needs the results of fitting, and not those of apply or extend")
    setup = results.setup
    if setup.record.forgetting:
        raise ValueError("backtest does not go with forgetting; call forecast and append in turn")
    if any(curve.covariance is not None for curve in setup.record.conventions.curves.values()):
        raise ValueError("the static curve was fitted to all rows; fit the earlier rows alone, and use extend")
    # Student's weights and the outliers were judged with the later rows in view.
    weights = None if setup.request.family == "t" else setup.record.weights
    record = replace(setup.record, outliers=np.arange(0), weights=weights)
    positions = np.arange(setup.rows[-1] + 1)
    picked, labels = record.reported(positions)
    positions = positions[picked]
    first = int(positions.searchsorted(record.position(start)))
    if not 0 < first < len(positions):
        raise ValueError(f"start must lie after the first row, {labels[0]}, and no later than {labels[-1]}")

    records = [*setup.records[:-1], _until(record, positions[first - 1] + 1)]
    model = results.model._with(chosen_again(setup, records))
    fit = results._refit(model, {"cov_type": "approx"} if results.cov_type == "cluster" else {}, warm=False)
    record = replace(record, outliers=fit.setup.record.outliers)

    origins = np.arange(first, len(positions), every)
    values = np.full((5, len(origins), min(steps, len(positions) - first)), np.nan)
    with watching("backtest"):
        for row, origin in enumerate(origins):
            tick()
            fit = fit._grown(_until(record, positions[origin - 1] + 1), {} if refit else None) if row else fit
            ahead = positions[origin : origin + steps]
            sizes = np.nan_to_num(record.sizes(0, len(record))[ahead], nan=1.0)
            forecast = fit.get_forecast(len(ahead), **({} if weights is None else {size_name(setup.family): sizes}))
            limits = np.asarray(forecast.conf_int(alpha)).T
            values[:, row, : len(ahead)] = forecast.predicted_mean, forecast.se_mean, *limits, record.output[ahead]
    out = labelled(values, {"origin": labels[origins].rename("origin"), "step": range(1, values.shape[2] + 1)}, alpha)
    observed = out.estimate.copy(data=values[4])
    error = observed - out.estimate
    inside = ((out.lower <= observed) & (observed <= out.upper)).where(error.notnull())
    rmse = (error**2).mean("origin") ** 0.5
    return out.assign(observed=observed, error=error, rmse=rmse, coverage=inside.mean("origin"))


def _until(record: Record, stop: int) -> Record:
    """Return a record whose output ends early. Its inputs and regressors go on."""
    given = None if record.given is None else record.given[record.given < stop]
    weights = None if record.weights is None else record.weights[:stop]
    return replace(record, output=record.output[:stop], given=given, weights=weights)
