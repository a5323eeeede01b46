"""Rows that count for less: those after a gap in an input, and those that Student's t weighs down."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..data.record import Track
from ..engines.base import Posterior
from ..engines.choose import make_engine
from ..engines.residuals import innovations, residuals
from ..kalman.compiled import Array
from ..problem.aggregation import moving
from ..problem.convolutional import Problem, assemble
from ..problem.rows import Driver, gap_variance
from .search import Search
from .tuning import tune

_GROSS = 7.0  # robust standard deviations
_DEGREES = np.array([1, 1.5, 2, 3, 4, 6, 10, 20, 50])
_TOLERANCE = 0.05
_MOST_STEPS = 40


def pilot_fit(problem: Problem, start: Array | None = None) -> Posterior:
    """Return the posterior after a quick tuning, which scans only if there is no `start`."""
    engine = make_engine("auto", problem)
    engine.coarse = True
    search = Search(engine, maxiter=_MOST_STEPS).on(engine, _TOLERANCE)
    search.thorough = False
    return engine.posterior(tune(search, start).z)


def gap_costs(posterior: Posterior) -> dict[str, Track]:
    """Return `Specification.gap_costs`: rows go if filling a gap adds over half the noise variance to them."""
    problem = posterior.problem
    spec = posterior.problem.spec
    costs = {}
    for name, lags in spec.lags.items():
        gappy = [record for record in problem.records if np.isnan(record.inputs[name].values).any()]
        if gappy:
            longest = max(len(record.inputs[name].values) for record in gappy)
            taps = problem.taps(name).over(lags[:longest])(posterior.mean) / problem.scaling.inputs[name].scale
            squares = Track(moving(gappy[0], np.cumsum(taps) if name in spec.integrated else taps) ** 2, lags.start)
            added = np.concatenate([gap_variance(Driver.of(r, name, spec), squares, len(r)) for r in gappy])
            # With gaps everywhere, keep the better rows and let the noise take in the rest.
            most = max(posterior.evaluation.scale / 2, np.quantile(added, 0.4 ** (1 / len(spec.lags))))
            costs[name] = squares._replace(values=squares.values / most)
    return costs


def _posing_as_transients(posterior: Posterior) -> Array:
    """Mark lone spikes, far outside the output's range, that a transient has fitted and so hidden."""
    problem = posterior.problem
    theta = posterior.mean[:, None].copy()
    for block, where in zip(problem.prior.blocks, problem.design.columns):
        theta[where] *= block.input is None
    theta[problem.effects] = 0.0
    output = residuals(problem, 0 * theta)[:, 0]
    sizes = np.abs(output - np.median(output))
    padded = np.pad(sizes, 1)
    lone = sizes > np.maximum(
        _GROSS * np.quantile(sizes, 0.8) / special.ndtri(0.9), 5 * np.maximum(padded[:-2], padded[2:])
    )
    return lone & (np.abs(residuals(problem, theta, data=False)[:, 0]) > sizes / 2)


def with_student_weights(posterior: Posterior) -> Posterior:
    """Fit Student's t innovations by variational EM, which leaves a weight on each row."""
    for _ in range(20):
        problem = posterior.problem
        design = posterior.problem.design
        squares = innovations(posterior, posterior.mean[:, None])[:, 0] ** 2
        squares += posterior.variance_of(lambda theta: innovations(posterior, theta, data=False))  # noqa: B023
        if design.weights is None:
            hidden = _posing_as_transients(posterior)
            squares[hidden] = residuals(problem, 0 * posterior.mean[:, None])[hidden, 0] ** 2
        df, weights = _student(squares)
        if design.weights is not None and np.abs(weights - design.weights).max() < 0.02:
            break
        held = np.ones(design.starts[-1] + len(problem.records[-1]))
        held[design.rows] = weights
        records = [replace(r, weights=held[k : k + len(r)]) for r, k in zip(problem.records, design.starts)]
        problem = assemble(records, replace(problem.spec, df=df), problem.scaling)
        # Outliers can have flattened the first fit, so look around again once they are tamed.
        posterior = pilot_fit(problem, None if design.weights is None and not design.on_knots else posterior.z)
    return posterior


def _student(squares: Array) -> tuple[float, Array]:
    """Return the best degrees of freedom for these expected squares, and the weights that go with them."""
    df = _DEGREES[:, None]
    scale = np.median(squares) + 1e-16
    for _ in range(30):
        weights = (df + 1) / (df + squares / scale)
        scale = (weights * squares).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    level = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(df * scale) / 2
    best = np.argmax((level - (df + 1) / 2 * np.log1p(squares / (df * scale))).sum(axis=1))
    return float(_DEGREES[best]), np.maximum(weights[best], 1e-10)
