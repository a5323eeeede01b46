"""The command that predicts from a saved model."""

import argparse
import sys
from typing import Any

import pandas as pd

import ssmikf

from ..data.timeline import as_stamps
from ..io import plots
from ..terms.covariates import Categorical, Random, Smooth
from .reading import open_files
from .writing import write_plot, write_table

_LIMITS = {"mean": "estimate", "mean_se": "sd", "mean_ci_lower": "lower", "mean_ci_upper": "upper"}


def predict(arguments: argparse.Namespace) -> None:
    """Forecast, or give the response to a record that stands alone."""
    if not arguments.files and arguments.steps is None:
        raise ValueError("give a file of new data, or --steps")
    results = ssmikf.load(arguments.model)
    model = next(iter(getattr(results, "channels", {"": results}).values())).model
    outcome = (_of_fir if hasattr(model, "input_names") else _of_terms)(results, model, arguments)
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
    tables = {name: table.rename_axis(table.index.name or "time") for name, table in tables.items()}

    def draw() -> Any:
        bands = {name: table.sort_index().to_xarray() for name, table in tables.items()}
        return plots.panels(bands, {}, 1, None)

    write_plot(draw, arguments.plot)
    write_table(pd.concat(tables, names=["output"]), arguments.table)
    if hasattr(outcome, "data_vars") and sys.stderr:
        print("ssmikf: the record stands alone, so this is its noise-free response, not a forecast", file=sys.stderr)


def _of_fir(results: Any, model: Any, arguments: argparse.Namespace) -> Any:
    record, steps = model._record, arguments.steps
    sources, sizes = open_files(arguments, [*record.inputs, *record.exog], arguments.time)

    def columns(names: Any) -> dict[str, Any] | None:
        bare = {name: name if sources.has(name) else name.rpartition(":")[2] for name in names}
        return ({name: sources.series(column) for name, column in bare.items()} or None) if arguments.files else None

    inputs, exog = columns(record.inputs), columns(record.exog)
    if steps is None and record.timeline and all(isinstance(each, pd.Series) for each in (inputs or {}).values()):
        spans = [record.timeline.exact(as_stamps(each.index, name), name) for name, each in (inputs or {}).items()]
        reach = int(min(span.max() for span in spans) + 0.5) + 1 - len(record)
        known = all(span.min() < track.stop + 0.5 for span, track in zip(spans, record.inputs.values()))
        steps = reach if reach > 0 and known else None
    if steps is not None:
        return results.get_forecast(steps, inputs, exog=exog, **sizes)
    if not hasattr(model, "to_statespace"):
        raise ValueError("a model of counts forecasts only: give rows that carry on from the sample, or --steps")
    return results.get_response(inputs, exog, alpha=arguments.alpha)


def _of_terms(results: Any, model: Any, arguments: argparse.Namespace) -> Any:
    clock, terms = model._frame.clock, {term.column: term for term in model._terms if term.column}
    sources, sizes = open_files(
        arguments, [*terms, *filter(None, [clock])], arguments.time or ("none" if clock else None)
    )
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
