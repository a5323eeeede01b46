"""Appending with exponential forgetting: a row that is k rows old counts λ^k times in the likelihood.

Only the rows that still count are held, so the cost depends on the memory, 1 / (1 - λ), and not on the history.
"""

import contextlib
import math
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ...data.record import Forgetting, Record
from ...posterior.cross_correlation import CrossCorrelation
from ...problem.convolutional import Problem, TooFewRows, assemble
from ...problem.scaling import Unidentified
from ...selection.forms.pooling import choose_pooled
from ...selection.setup import Setup

_NEGLIGIBLE = 1e-5  # the weight at which a row is dropped
_FEWEST = 100  # rows from one look at the residuals to the next
_CLEAR = 5.0  # in sd, a correlation of the residuals with an input that is no chance


def tracked(results: Any, record: Record, factor: Any, fit_kwargs: dict[str, Any] | None) -> Any:
    """Return the results once their record has become `record`. A `factor` of None keeps the last one."""
    setup = results.setup
    factor = setup.record.forgetting.factor if factor is None else factor
    _check(results, factor)
    memory = 1 / (1 - factor) if factor < 1 else len(record)
    held = math.ceil(-math.log(_NEGLIGIBLE) * memory)
    history = 2 * max(setup.problem.spec.reach(name).stop for name in record.inputs) + _FEWEST
    record = record.since(max(len(record) - held, 0), max(history, 0))
    record = replace(record, forgetting=Forgetting(float(factor), len(record) - 1))
    latest = results._refit(results.model._with(_posed(setup, record)), None)
    stretch = max(round(memory), _FEWEST)
    due = (record.forgotten + len(record)) // stretch > (setup.record.forgotten + len(setup.record)) // stretch
    if due and not (results.fixed_params or record.conventions.curves) and _lags_behind(latest.estimate, stretch):
        with contextlib.suppress(TooFewRows, Unidentified):
            latest = _chosen_afresh(latest, 2 * stretch)
    return latest if fit_kwargs is None else latest._refit(latest.model, fit_kwargs)


def _check(results: Any, factor: Any) -> None:
    if isinstance(factor, bool) or not isinstance(factor, Real) or not 0 < float(factor) <= 1:
        raise ValueError(f"forgetting must be a number above 0 and at most 1, such as 0.999, not {factor!r}")
    if results.setup.request.family != "gaussian":
        raise ValueError(f"forgetting needs Gaussian noise, and the family is {results.setup.request.family!r}")
    if results.setup.record.periods is not None:
        raise ValueError("forgetting counts rows, so it does not go with aggregate")
    if len(results.estimate.problem.records) > 1 or not results.continues:
        raise ValueError("forgetting needs one record, since separate ones have no order in time")


def _posed(setup: Setup, record: Record) -> Setup:
    """Return the same choices for a record whose first rows may be gone, and with them a level shift."""
    problem = setup.problem
    first = record.epoch + 1 + int(np.isfinite(record.output).argmax())
    spec = replace(problem.spec, shifts=tuple(shift for shift in problem.spec.shifts if shift > first))
    scaling = problem.scaling
    if record.exog or spec.shifts != problem.spec.shifts:
        # The inputs keep their units, in which the priors' sizes are given.
        measured = assemble([record], spec, None, problem.pads).scaling
        scaling = replace(scaling, effects=measured.effects, offset=measured.offset)
    engine = setup.engine_name if setup.engine_name == "dense" else "auto"
    return replace(setup.on(assemble([record], spec, scaling, problem.pads)), engine_name=engine)


def _lags_behind(estimate: Any, rows: int) -> bool:
    """Return whether the residuals of the last rows follow an input at any lag."""
    problem: Problem = estimate.problem
    errors = estimate.errors[-rows:]
    empty = {name: lags[:0] for name, lags in problem.spec.lags.items()}  # so that no lag is taken as fitted
    design = replace(problem.design, rows=problem.design.rows[-rows:])
    recent = replace(problem, design=design, spec=replace(problem.spec, lags=empty))
    for name in problem.spec.inputs:
        lags = problem.spec.lags[name]
        correlation = CrossCorrelation(recent, (errors - errors.mean()) / errors.std(), name)
        searched = estimate.request.lags[name] or range(lags.start, rows)
        if np.abs(correlation.scores(searched)).max() > _CLEAR or correlation.reach(searched[-1]):
            return True
    return False


def _chosen_afresh(results: Any, rows: int) -> Any:
    """Choose and tune the model on the last rows alone, since the old prior may rule the new response out."""
    record = results.setup.record
    first = max(len(record) - rows, 0)
    recent = replace(record.since(first, len(record)), outliers=np.arange(0))
    setup = chosen_again(results.setup, [recent])
    params = results.model._with(setup).fit(return_params=True)
    outliers = np.append(record.outliers[record.outliers < first], first + setup.record.outliers)
    fresh = results.model._with(_posed(setup, replace(record, outliers=outliers))).smooth(params)
    return fresh._with_sandwich(results.estimate.sandwich)


def chosen_again(setup: Setup, records: list[Record]) -> Setup:
    """Make a model's automatic choices on other records, with its inputs pooled as they are."""
    prior = setup.problem.prior
    pool = "smooth" if prior.correlated else "prior" if prior.pooled else "none"
    choose = partial(Setup.choose, engine=setup.engine_name, variance=setup.noise_variance)
    return choose_pooled(choose, pool, records, setup.request)
