"""Noise whose variance changes with an input, with the fitted output or with time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from ...engines.base import Posterior, RootPosterior
from ...engines.residuals import residuals
from ...kalman.compiled import Array
from ..mixture import Mixture
from .sandwich import Sandwich

_LEVEL = 0.01  # a false alarm widens the bands by a few percent, so the test need not be strict
_FEWEST = 20  # rows
_MOST_CELLS = 10**8  # rows times coefficients, which the sandwich writes out
_COSINES = 4


class Change(NamedTuple):
    """What the variance follows most closely, and the p-value of Koenker's test, with Bonferroni's correction."""

    cause: str
    pvalue: float


def _regressors(posterior: Posterior) -> Iterator[tuple[str, Array]]:
    problem = posterior.problem
    rows = problem.design.rows
    tracks = {block.input: span.track for block, span in zip(problem.prior.blocks, problem.design.spans) if block.input}
    series = {name: track.window(0, rows[-1] + 1)[rows] for name, track in tracks.items()}
    series["the fitted output"] = -residuals(problem, posterior.mean[:, None], data=False)[:, 0]
    for name, values in series.items():
        yield name, values
        yield name, np.abs(values - values.mean())
    for k in range(1, _COSINES + 1):
        yield "time", np.cos(np.pi * k / len(rows) * np.arange(0.5, len(rows)))


def change_in_variance(posterior: Posterior, errors: Array) -> Change | None:
    """Test the squares of standardized innovations. Return None if their variance seems constant."""
    if len(errors) < _FEWEST or posterior.problem.df < np.inf:
        return None
    squares = errors**2 - np.mean(errors**2)
    scores = []
    for cause, values in _regressors(posterior):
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
