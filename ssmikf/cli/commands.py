"""What the commands do."""

import argparse
import itertools
import re
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import ssmikf

from ..io import plots
from . import arguments as syntax
from .plant import print_models, validate
from .predict import predict
from .reading import by_unit, open_files
from .sound import as_played, write_wav
from .writing import check_targets, write_plot, write_table

Arguments = argparse.Namespace
Groups = dict[str, list[str]]  # the columns that each name on the command line stands for


def run(arguments: Arguments) -> None:
    """Run the command that the arguments name."""
    check_targets(arguments)
    {"fit": fit, "predict": predict, "smooth": smooth, "compare": compare}[arguments.command](arguments)


def _by_column(settings: list[str], groups: Groups, default: str | None) -> dict[str, str]:
    """Return each column's text, from settings such as "20" for all of the `groups` and "rain=20" for one."""
    texts = {name: text for name, _, text in (setting.rpartition("=") for setting in settings)}
    shared = texts.pop("", default)
    columns = {} if shared is None else dict.fromkeys(itertools.chain(*groups.values()), shared)
    return columns | {column: text for name, text in texts.items() for column in groups.get(name, [name])}


def _model_arguments(arguments: Arguments) -> dict[str, Any]:
    given = [*arguments.output, *arguments.input, *arguments.exog]
    units = getattr(arguments, "groups", None)
    sources, sizes = open_files(arguments, [*given, *filter(None, [units])], arguments.time)
    names = [column for name in given for column in sources.expand(name)]
    if len(set(names)) < len(names):
        raise ValueError(f"the column {max(names, key=names.count)!r} is named twice")
    if stray := {*arguments.categorical} - {*arguments.input, *arguments.exog}:
        raise ValueError(f"--categorical names {stray.pop()!r}, which is neither an --input nor an --exog")

    def read(asked: list[str], words: bool) -> dict[str, Any]:
        pairs = ((column, name in arguments.categorical) for name in asked for column in sources.expand(name))
        return {k: sources.series(k, said or words and sources.is_categorical(k), keep_codes=True) for k, said in pairs}

    endog = read(arguments.output, False)
    inputs = read(arguments.input, True)
    exog = read(arguments.exog, True)
    inputs = as_played(inputs, endog) if all(map(syntax.is_wav, arguments.files)) else inputs
    if units:
        endog, inputs, exog, sizes = (by_unit(each, sources, units) for each in (endog, inputs, exog, sizes))
    # Rows after the last output are the future. Their inputs stay, so that `predict` can forecast them.
    if all(isinstance(each, pd.Series) for each in (*endog.values(), *inputs.values())):
        last = max((y.dropna().index.get_level_values(-1).max() for y in endog.values() if y.count()), default=None)
        endog = (
            endog if last is None else {name: y[~(y.index.get_level_values(-1) > last)] for name, y in endog.items()}
        )
    groups = {name: [k for k in sources.expand(name) if k in inputs] for name in arguments.input}
    options = {name: getattr(arguments, name) for name in ("noise", "trend", "seasonal", "initial", "aggregate")}
    try:
        options["lags"] = {name: syntax.lags(text) for name, text in _by_column(arguments.lags, groups, "auto").items()}
    except ValueError:
        shown = " ".join(arguments.lags)
        raise ValueError(
            f"--lags must be N, FIRST..LAST, a list or a duration, perhaps after INPUT=, not {shown}"
        ) from None
    options["between"] = _by_column(arguments.between, groups, None)
    options["missing"] = {name: codes for name in (*endog, *inputs, *exog) if (codes := sources.codes_of(name))}
    if arguments.command == "fit":
        options["kernel"] = _by_column(arguments.kernel, groups, "auto")
        options["nonlinear"] = _by_column(arguments.nonlinear, groups, None)
    return {"endog": endog, "inputs": inputs, "exog": exog or None} | options | sizes


def _report(results: Any, arguments: Arguments, band: Callable[..., Any]) -> None:
    if arguments.save:
        results.save(arguments.save)
    if arguments.table:
        write_table(
            band(alpha=arguments.alpha).to_dataframe().dropna(how="all", subset=["estimate", "sd"]), arguments.table
        )
    write_plot(lambda: results.plot(alpha=arguments.alpha), arguments.plot)
    print(results.summary(arguments.alpha, full=getattr(arguments, "full", False)))


def fit(arguments: Arguments) -> None:
    """Fit a FIR."""
    options = {"family": arguments.family, "engine": arguments.engine, "correlated": arguments.correlated}
    options |= {"groups": arguments.groups, "pool": arguments.pool, "period": arguments.period}
    results = ssmikf.FIR(**_model_arguments(arguments), **options).fit(cov_type="HAC" if arguments.hac else "approx")
    _report(results, arguments, results.get_impulse_response)
    if arguments.wav:
        write_wav(results, arguments.wav)
    print_models(results, arguments)
    if arguments.baseline is not None:
        totals = results.get_components(arguments.alpha, baseline=arguments.baseline, totals="all")
        print(f"\nTotals over all rows:\n{totals.isel(period=0, drop=True).to_dataframe().to_string()}")
    if arguments.backtest:
        start = int(arguments.backtest) if re.fullmatch(r"-\d+", arguments.backtest) else arguments.backtest
        scores = results.backtest(start, arguments.steps, alpha=arguments.alpha)[["rmse", "coverage"]]
        print(f"\nBacktest:\n{scores.to_dataframe().to_string()}")


def smooth(arguments: Arguments) -> None:
    """Fit a Smoother."""
    clock = arguments.time or ("none" if arguments.x and len(arguments.files) == 1 else None)
    sources, sizes = open_files(arguments, [arguments.output, *filter(None, [arguments.x])], clock)
    x = arguments.x and pd.Series(sources.covariate(arguments.x), name=arguments.x)
    y = pd.Series(sources.series(arguments.output, keep_codes=True), name=arguments.output)
    options = {name: getattr(arguments, name) for name in ("order", "kernel", "family", "smoothing", "adaptive")}
    missing = {name: codes for name in (arguments.output, arguments.x) if name and (codes := sources.codes_of(name))}
    results = ssmikf.Smoother(y, x, missing=missing, **options, **sizes).fit()
    _report(results, arguments, results.get_curve)


def _settled(results: Any, name: str) -> range:
    """Return a window that holds all but a thousandth of a response.

    An automatic one may be several records long, which is too much for a kernel with a tap at every lag.
    """
    window = results.model.lags[name]
    sizes = results.impulse_responses(min(window[-1], results.nobs), name)
    last = np.searchsorted(np.cumsum(np.abs(sizes)), 0.999 * np.abs(sizes).sum())
    return range(window.start, min(max(int(last), 8), window[-1]) + 1)


def compare(arguments: Arguments) -> None:
    """Fit each kernel with each engine. The windows and the noise are chosen once, so that likelihoods compare."""
    if not (arguments.output or arguments.input):
        return validate(arguments)
    if not (arguments.output and arguments.input):
        raise ValueError("to compare kernels, give both --output and --input")
    if stray := [name for name in ("horizon", "process", "modes", "exposure", "trials") if getattr(arguments, name)]:
        raise ValueError(f"--{stray[0]} goes with a saved model, as in: ssmikf compare MODEL.nc FILE")
    given = _model_arguments(arguments)
    if len(given["endog"]) > 1:
        raise ValueError("compare takes one output")
    kernels = {name: ssmikf.kernels.get(name) for name in arguments.kernels}
    pilot = ssmikf.FIR(**given, pool="none").fit()
    noise = pilot.model.problem.spec.noise
    asked = pilot.model.setup.record.conventions.by_level(given["lags"])
    lags = {name: _settled(pilot, name) if each == "auto" else each for name, each in asked.items()}
    given |= {"lags": lags, "noise": (noise.order, noise.differences, noise.ma)}
    rows = {}
    fits = {}
    for name, engine in itertools.product(kernels, arguments.engines):
        start = time.perf_counter()
        results = ssmikf.FIR(**given, kernel=kernels[name], engine=engine).fit()
        row = {"llf": results.llf, "aic": results.aic, "seconds": time.perf_counter() - start}
        for source, gain in results.get_gain(arguments.alpha).to_pandas().iterrows():
            row |= {f"gain of {source}": gain.estimate, f"sd of {source}": gain.sd}
        rows[name, results.engine] = row
        fits[f"{name}, {results.engine}"] = results
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["kernel", "engine"]).sort_values("aic")

    def draw() -> Any:
        for row, (label, results) in zip(plots.axes_for(None, len(fits), len(lags), 2.2), fits.items()):
            figure = results.plot_impulse_response(row, alpha=arguments.alpha)
            plots.label(row[0], y=label)
        return figure

    if arguments.table:
        write_table(table, arguments.table)
    write_plot(draw, arguments.plot)
    print(table.to_string(float_format="{:.6g}".format))
    windows = (f"{name} at lags {window[0]}..{window[-1]}" for name, window in results.model.lags.items())
    print("; ".join([f"{noise} noise", *windows]))
