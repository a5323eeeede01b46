"""The command that predicts from a saved model."""

import argparse
import sys
from typing import Any

import numpy as np
import pandas as pd

import ssmikf

from ..data.conventions import EVERY
from ..data.record import Record
from ..data.time.periods import instants_on
from ..data.time.stamps import as_stamps
from ..io import plots
from ..terms.covariates import Categorical, Random, Smooth
from .reading import by_unit, missing_codes, open_files
from .writing import write_plot, write_table

_LIMITS = {"mean": "estimate", "mean_se": "sd", "mean_ci_lower": "lower", "mean_ci_upper": "upper"}


def predict(arguments: argparse.Namespace) -> None:
    """Forecast, or give the response to a record that stands alone."""
    if not arguments.files and arguments.steps is None:
        raise ValueError("give a file of new data, or --steps")
    results = ssmikf.load(arguments.model)
    models = [each.model for each in getattr(results, "channels", {"": results}).values()]
    trust(models, arguments.missing)
    model = models[0]
    kind = _of_panel if hasattr(model, "panel") else _of_fir if hasattr(model, "setup") else _of_terms
    outcome = kind(results, model, arguments)
    if hasattr(outcome, "data_vars"):
        parts = outcome.groupby("output") if "output" in outcome.dims else [(model.endog_names, outcome)]
        tables = {
            name: part.squeeze([d for d in part.dims if d == "output"], drop=True).to_pandas() for name, part in parts
        }
    else:
        outcome = outcome if isinstance(outcome, dict) else {model.endog_names: outcome}
        tables = {name: each.summary_frame(arguments.alpha).rename(columns=_LIMITS) for name, each in outcome.items()}
        if arguments.steps and not hasattr(next(iter(outcome.values())).predicted_mean, "index"):
            tables = {name: table.set_axis(table.index + model.nobs) for name, table in tables.items()}
    tables = {name: table.rename_axis([each or "time" for each in table.index.names]) for name, table in tables.items()}

    def draw() -> Any:
        if kind is _of_panel:
            raise ValueError("a panel has a forecast for each unit, too many to draw; use --table")
        bands = {name: table.sort_index().to_xarray() for name, table in tables.items()}
        return plots.panels(bands, {}, 1, None)

    write_plot(draw, arguments.plot)
    write_table(pd.concat(tables, names=["output"]), arguments.table)
    if hasattr(outcome, "data_vars") and sys.stderr:
        print("ssmikf: the record stands alone, so this is its noise-free response, not a forecast", file=sys.stderr)


def trust(models: list[Any], settings: list[str]) -> None:
    """Stop saved models from looking for codes in the columns that --missing says have none."""
    trusted = {name for name, codes in missing_codes(settings)[0].items() if "none" in codes}
    for model in models:
        conventions = (model if hasattr(model, "conventions") else model.problem.frame).conventions
        for name in conventions.extents:
            if trusted & {EVERY, name}:
                conventions.trust(name)


def _steps_covered(record: Record, inputs: dict[str, Any]) -> int | None:
    """Return how many values of the output after the sample the inputs reach, if they carry on from it."""
    grid = record.timeline
    conventions = record.conventions
    if grid is None or not all(isinstance(each, pd.Series) for each in inputs.values()):
        return None
    held = min(track.stop for track in record.inputs.values())
    stops = []
    open_ends = []  # of inputs that are logged only when something happens, and so need not reach the end
    for name, series in inputs.items():
        labels = as_stamps((series.dropna() if conventions.fills(name) else series).index, name).sort_values()
        if len(labels) == 0:
            continue
        if (periods := conventions.periods.get(name)) and (periods.irregular or periods.holds(labels)):
            starts, ends = periods.spans(labels, grid, name, len(record))
        else:
            starts = np.rint(instants_on(grid, labels, name))
            ends = starts + 1
        if periods or not conventions.fills(name):
            if starts[0] > (record.inputs[name].stop if name in record.inputs else held):
                return None
            stops.append(int(ends[-1]))
        else:
            open_ends.append(int(ends[-1]))
    stop = min(stops) if stops else max(open_ends, default=0)
    return len(record.edges(len(record), stop)) - 1 or None if stop > len(record) else None


def _of_fir(results: Any, model: Any, arguments: argparse.Namespace) -> Any:
    record = model.setup.record
    conventions = record.conventions
    names = [conventions.sources(record.inputs), conventions.sources(record.exog)]
    sources, sizes = open_files(arguments, [*names[0], *names[1]], arguments.time)

    def column(name: str) -> Any:
        return sources.series(name if sources.has(name) else name.rpartition(":")[2], name in conventions.levels)

    inputs, exog = ({name: column(name) for name in each} if each and arguments.files else None for each in names)
    steps = arguments.steps or _steps_covered(record, inputs or {})
    if steps is not None:
        return results.get_forecast(steps, inputs, exog=exog, **sizes)
    return results.get_response(inputs, exog, alpha=arguments.alpha)


def _of_panel(results: Any, model: Any, arguments: argparse.Namespace) -> Any:
    if arguments.steps is None:
        raise ValueError("a panel is forecast for so many rows after each unit's last; give --steps")
    if not arguments.files:
        return results.get_forecast(arguments.steps)
    groups = model.panel.output.index.names[0]
    names = [model.conventions.sources(each) for each in (model.panel.inputs, model.panel.exog)]
    sources, sizes = open_files(arguments, [groups, *names[0], *names[1]], arguments.time)
    tables = [{name: sources.series(name, name in model.conventions.levels) for name in each} for each in names]
    inputs, exog, sizes = (by_unit(each, sources, groups) for each in (*tables, sizes))
    return results.get_forecast(arguments.steps, inputs, exog=exog or None, **sizes)


def _of_terms(results: Any, model: Any, arguments: argparse.Namespace) -> Any:
    clock = model.problem.frame.clock
    terms = {name: term for term in model.problem.regressors.terms for name in term.series}
    names = [*terms, *filter(None, [clock])]
    sources, sizes = open_files(arguments, names, arguments.time or ("none" if clock else None))
    data = {}
    for name, term in terms.items() if arguments.files else ():
        levels = isinstance(term, Categorical | Random)
        data[name] = sources.covariate(name) if isinstance(term, Smooth) else sources.series(name, levels)
    if arguments.steps is not None:
        return results.get_forecast(arguments.steps, data, **sizes)
    if clock:
        data[clock] = sources.covariate(clock)
        return results.get_prediction(pd.DataFrame(data).set_index(clock, drop=False), **sizes)
    return results.get_prediction(data or pd.DataFrame(index=sources.times()), **sizes)
