"""Noise whose variance changes with an input, with the fitted output or with time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ...engines.base import Posterior, RootPosterior
from ...engines.residuals import residuals
from ...kalman.compiled import Array
from ...problem.convolutional import Problem
from ...problem.explicit.latent import Latent
from ..checks import Finding
from ..mixture import Mixture
from .regression import Regression
from .sandwich import Sandwich

_LEVEL = 0.01  # a false alarm widens the bands by a few percent, so the test need not be strict
_CLEAR = 1e-4  # the p-value below which a change is reported
_FEWEST = 20  # rows
_MOST_CELLS = 10**8  # rows times coefficients, which the sandwich writes out
_COSINES = 4


class Change(NamedTuple):
    """What the variance follows most closely, and the p-value of Koenker's test, with Bonferroni's correction."""

    cause: str
    pvalue: float

    def findings(self, allowed: bool) -> list[Finding]:
        """Return what is reported of it, given whether the bands allow for it."""
        text = "The noise's variance changes with {} (p = {:.1g}).".format(*self)
        text += f" The response's bands {'allow' if allowed else 'do not allow'} for that."
        return [Finding("", "variance", False, text)] * (self.pvalue < _CLEAR)


def _series(posterior: Posterior) -> dict[str, Array]:
    """Return each input and the fitted output, in the rows used."""
    problem = posterior.problem
    if isinstance(problem, Latent):
        regression = Regression.of(posterior)
        nearest = {name: min(lags, key=abs) for name, lags in regression.windows.items()}
        series = {name: regression.sums(name, [range(lag, lag + 1)])[:, 0] for name, lag in nearest.items()}
        return series | {"the fitted output": regression.times(posterior.mean)}
    return _lagged_series(problem, -residuals(problem, posterior.mean[:, None], data=False)[:, 0])


def _lagged_series(problem: Problem, fitted: Array) -> dict[str, Array]:
    rows = problem.design.rows
    tracks = {block.input: span.track for block, span in zip(problem.prior.blocks, problem.design.spans) if block.input}
    series = {name: track.window(0, rows[-1] + 1)[rows] for name, track in tracks.items()}
    return series | {"the fitted output": fitted}


def _regressors(problem: Any, series: dict[str, Array], count: int, units: Array | None) -> Iterator[tuple[str, Array]]:
    for name, values in series.items():
        yield name, values
        yield name, np.abs(values - values.mean(axis=-1, keepdims=True))
        if units is not None:  # only what moves within a unit tells the response
            within = np.abs(values - _unit_means(values, units))
            yield name, within
            yield "the unit", _unit_means(within, units)
    times = np.arange(0.5, count) / count
    if units is not None:
        times = stats.rankdata(np.asarray(problem.frame.times)[problem.used]) / count
    for k in range(1, _COSINES + 1):
        yield "time", np.cos(np.pi * k * times)


def _unit_means(values: Array, units: Array) -> Array:
    return np.bincount(units, values)[units] / np.bincount(units)[units]


def change_in_variance(posterior: Posterior, errors: Array, units: Array | None = None) -> Change | None:
    """Test the squares of standardized innovations. Return None if their variance seems constant.

    `units` has the unit of each row of a panel.
    """
    if posterior.problem.df < np.inf:
        return None
    return _changes(_regressors(posterior.problem, _series(posterior), len(errors), units), errors[None])[0]


def changes_in_variance(problem: Problem, fitted: Array, errors: Array) -> list[Change | None]:
    """Make the same test for many outputs of one design, given a row of `fitted` and of `errors` for each."""
    return _changes(_regressors(problem, _lagged_series(problem, fitted), errors.shape[1], None), errors)


def _changes(regressors: Iterator[tuple[str, Array]], errors: Array) -> list[Change | None]:
    count = errors.shape[1]
    if count < _FEWEST:
        return [None] * len(errors)
    squares = errors**2
    squares -= squares.mean(axis=1, keepdims=True)
    variance = np.einsum("ij,ij->i", squares, squares) / count
    causes = []
    scores = []
    for cause, values in regressors:
        values = values - values.mean(axis=-1, keepdims=True)
        spread = np.einsum("...i,...i", values, values) * variance
        causes.append(cause)
        scores.append(abs(np.einsum("...i,...i", values, squares)) / (spread**0.5 + 1e-9 * count))
    pvalues = 2 * len(scores) * special.ndtr(-np.max(scores, axis=0))
    return [Change(causes[k], p) if p < _LEVEL else None for k, p in zip(np.argmax(scores, axis=0), pvalues.tolist())]


def can_allow(posterior: Posterior) -> bool:
    """Return whether `allowing_for_change` can serve a posterior."""
    design = posterior.problem.design
    return isinstance(posterior, RootPosterior) and not design.forgotten and design.dof * design.size <= _MOST_CELLS


def allowing_for_change(mixture: Mixture) -> Mixture:
    """Add to each variance what the sandwich covariance (HC3) adds to the model's own."""
    robust = Sandwich().posterior(mixture.members[0], jackknife=True)
    return mixture._replace(members=[*mixture.members, robust], weights=[*mixture.weights, 1.0])
