"""Forecasts from a rolling origin."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data.record import Record
from ...kalman.compiled import Array
from ...progress import tick, watching
from ...terms.families import size_name
from ...terms.specification import whole_number
from ..bands import labelled
from .tracking import chosen_again


def backtest(results: Any, start: Any, steps: int, every: int, refit: bool, alpha: float) -> xr.Dataset:
    """Return what `FIRResults.backtest` does."""
    _check(results, steps, every)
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
    _check_start(first, labels)

    records = [*setup.records[:-1], _until(record, positions[first - 1] + 1)]
    model = results.model._with(chosen_again(setup, records))
    fit = _first_fit(results, model)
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
    return _scored(values, labels[origins], {}, alpha)


def backtest_rows(
    results: Any, grid: xr.DataArray, start: Any, steps: int, every: int, refit: bool, alpha: float
) -> xr.Dataset:
    """The same for a model that predicts its rows without an outcome.

    `grid` has the number of the row at each time, and in a panel of each unit; or -1 where there is none.
    """
    _check(results, steps, every)
    observed = np.append(results.model.endog[:, 0], np.nan)
    rows = grid.values.reshape(len(grid), -1)
    rows = rows[: np.flatnonzero(~np.isnan(observed[rows]).all(axis=1))[-1] + 1]
    labels = grid.indexes["time"][: len(rows)]
    first = int(start + len(rows) * (start < 0) if isinstance(start, int | np.integer) else labels.slice_locs(start)[0])
    _check_start(first, labels)

    def before(origin: int) -> Array:
        return np.where(np.isin(np.arange(len(observed)), rows[:origin]), observed, np.nan)[:-1]

    fit = _first_fit(results, results.model._with_outcome(before(first), afresh=True))
    origins = np.arange(first, len(rows), every)
    values = np.full((5, len(origins), min(steps, len(rows) - first), rows.shape[1]), np.nan)
    with watching("backtest"):
        for row, origin in enumerate(origins):
            tick()
            if row:
                fit = fit._refit(fit.model._with_outcome(before(int(origin)), afresh=False), {} if refit else None)
            forecast = fit.get_prediction()
            table = np.array([forecast.predicted_mean, forecast.se_mean, *np.asarray(forecast.conf_int(alpha)).T])
            ahead = rows[origin : origin + steps]
            begun = ~np.isnan(observed[rows[:origin]]).all(axis=0)  # a unit's constant needs an earlier row
            values[:4, row, : len(ahead)] = np.where(begun & (ahead >= 0), table[:, ahead], np.nan)
            values[4, row, : len(ahead)] = observed[ahead]
    units = {str(dim): grid.indexes[dim] for dim in grid.dims[1:]}
    return _scored(values if units else values[..., 0], labels[origins], units, alpha)


def _check(results: Any, steps: int, every: int) -> None:
    whole_number(steps, "steps")
    whole_number(every, "every")
    if results._kept:
        raise ValueError("backtest needs the results of fitting, and not those of apply or extend")


def _check_start(first: int, labels: pd.Index) -> None:
    if not 0 < first < len(labels):
        raise ValueError(f"start must lie after the first row, {labels[0]}, and no later than {labels[-1]}")


def _first_fit(results: Any, model: Any) -> Any:
    return results._refit(model, {"cov_type": "approx"} if results.cov_type == "cluster" else {}, warm=False)


def _scored(values: Array, origins: pd.Index, units: dict[str, pd.Index], alpha: float) -> xr.Dataset:
    """Label the forecasts, their sds, their limits and what was observed, and add the errors."""
    out = labelled(values, {"origin": origins.rename("origin"), "step": range(1, values.shape[2] + 1)} | units, alpha)
    observed = out.estimate.copy(data=values[4])
    error = observed - out.estimate
    inside = ((out.lower <= observed) & (observed <= out.upper)).where(error.notnull())
    rmse = (error**2).mean(["origin", *units]) ** 0.5
    return out.assign(observed=observed, error=error, rmse=rmse, coverage=inside.mean(["origin", *units]))


def _until(record: Record, stop: int) -> Record:
    """Return a record whose output ends early. Its inputs and regressors go on."""
    given = None if record.given is None else record.given[record.given < stop]
    weights = None if record.weights is None else record.weights[:stop]
    return replace(record, output=record.output[:stop], given=given, weights=weights)
