"""Noise whose variance changes with an input, with the fitted output or with time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ...engines.base import Posterior, RootPosterior
from ...engines.residuals import residuals
from ...kalman.compiled import Array
from ...problem.explicit import Latent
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
    rows = problem.design.rows
    tracks = {block.input: span.track for block, span in zip(problem.prior.blocks, problem.design.spans) if block.input}
    series = {name: track.window(0, rows[-1] + 1)[rows] for name, track in tracks.items()}
    return series | {"the fitted output": -residuals(problem, posterior.mean[:, None], data=False)[:, 0]}


def _regressors(posterior: Posterior, count: int, units: Array | None) -> Iterator[tuple[str, Array]]:
    for name, values in _series(posterior).items():
        yield name, values
        yield name, np.abs(values - values.mean())
        if units is not None:  # only what moves within a unit tells the response
            within = np.abs(values - _unit_means(values, units))
            yield name, within
            yield "the unit", _unit_means(within, units)
    times = np.arange(0.5, count) / count
    if units is not None:
        problem: Any = posterior.problem
        times = stats.rankdata(np.asarray(problem.frame.times)[problem.used]) / count
    for k in range(1, _COSINES + 1):
        yield "time", np.cos(np.pi * k * times)


def _unit_means(values: Array, units: Array) -> Array:
    return np.bincount(units, values)[units] / np.bincount(units)[units]


def change_in_variance(posterior: Posterior, errors: Array, units: Array | None = None) -> Change | None:
    """Test the squares of standardized innovations. Return None if their variance seems constant.

    `units` has the unit of each row of a panel.
    """
    if len(errors) < _FEWEST or posterior.problem.df < np.inf:
        return None
    squares = errors**2 - np.mean(errors**2)
    scores = []
    for cause, values in _regressors(posterior, len(errors), units):
        values = values - values.mean()
        spread = np.einsum("i,i", values, values) * np.mean(squares**2)
        scores.append((abs(np.einsum("i,i", values, squares)) / (spread**0.5 + 1e-9 * len(errors)), cause))
    score, cause = max(scores)
    pvalue = 2 * len(scores) * float(special.ndtr(-score))
    return Change(cause, pvalue) if pvalue < _LEVEL else None


def can_allow(posterior: Posterior) -> bool:
    """Return whether `allowing_for_change` can serve a posterior."""
    design = posterior.problem.design
    return isinstance(posterior, RootPosterior) and not design.forgotten and design.dof * design.size <= _MOST_CELLS


def allowing_for_change(mixture: Mixture) -> Mixture:
    """Add to each variance what the sandwich covariance (HC3) adds to the model's own."""
    robust = Sandwich().posterior(mixture.members[0], jackknife=True)
    return mixture._replace(members=[*mixture.members, robust], weights=[*mixture.weights, 1.0])
