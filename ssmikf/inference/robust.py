"""Rows that should count for less: outliers, rows after a gap in an input, and Student's t weights."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..data.record import Record, Track
from ..kalman.compiled import Array
from ..kalman.filter import smooth
from ..terms.problem import Problem, assemble
from ..terms.rows import Driver, gap_variance
from .residuals import innovations, noise_chain, residuals
from .trials import Trial

_GROSS = 7.0  # robust standard deviations
_DEGREES = np.array([1, 1.5, 2, 3, 4, 6, 10, 20, 50])


def _by_record(problem: Problem, values: Array) -> list[tuple[Record, Array, Array]]:
    """Split one value for each row used into each record's rows and values."""
    design = problem.design
    cuts = design.rows.searchsorted(design.starts[1:])
    pieces = zip(problem.records, np.split(design.rows, cuts), design.starts, np.split(values, cuts))
    return [(record, rows - start, piece) for record, rows, start, piece in pieces]


def _sizes(errors: Array) -> tuple[Array, float]:
    """Return how far each of a column of errors is from the median, and a robust sd."""
    sizes = np.abs(errors[:, 0] - np.median(errors))
    return sizes, np.quantile(sizes, 0.8) / special.ndtri(0.9)


def _posing_as_transients(trial: Trial) -> Array:
    """Mark lone spikes, far outside the output's range, that a transient has fitted and so hidden."""
    problem, theta = trial.problem, trial.posterior.mean[:, None].copy()
    for block, where in zip(problem.prior.blocks, problem.design.columns):
        theta[where] *= block.input is None
    theta[problem.effects] = 0.0
    sizes, sd = _sizes(residuals(problem, 0 * theta))
    padded = np.pad(sizes, 1)
    lone = (sizes > _GROSS * sd) & (sizes > 5 * np.maximum(padded[:-2], padded[2:]))
    return lone & (np.abs(residuals(problem, theta, data=False)[:, 0]) > sizes / 2)


def _marked(problem: Problem, gross: Array) -> list[Record]:
    return [replace(r, outliers=np.union1d(r.outliers, rows[bad])) for r, rows, bad in _by_record(problem, gross)]


def without_outliers(trial: Trial) -> list[Record] | None:
    """Return the records with gross outliers marked, or None if there are none.

    They are rows far from both the fit and their neighbours, few enough to be exceptions, with
    clear ground between them and the rest. Noise that merely has heavy tails has no such ground.
    """
    problem, posterior = trial.problem, trial.posterior
    if len(problem.design.rows) >= 30 and (hidden := _posing_as_transients(trial)).any():
        return _marked(problem, hidden)
    sizes, sd = _sizes(innovations(posterior, posterior.mean[:, None]))
    if sizes.max() < 0.7 * _GROSS * sd:
        return None
    if not problem.noise.white:  # the errors of interpolation point at the row itself
        sizes, sd = _sizes(
            smooth(noise_chain(posterior), np.zeros(1), residuals(problem, posterior.mean[:, None])).solved
        )
    gross = sizes > _GROSS * sd
    # In coloured noise an outlier drags its neighbours' errors along, so only a local peak counts.
    if not problem.noise.white:
        padded = np.pad(sizes, 1)
        gross &= (sizes >= 0.9 * padded[:-2]) & (sizes >= 0.9 * padded[2:])
    if not gross.any() or sd < 1e-7 or len(sizes) < 30:
        return None
    reach = 2 * problem.noise.order + 1
    near = np.convolve(gross, np.ones(reach), "same") > 0
    middling = np.count_nonzero((sizes > _GROSS / 2 * sd) & ~near) - 5e-4 * len(sizes)
    marked = sum(len(record.outliers) for record in problem.records)
    if middling > max(gross.sum() / 2, 2) or marked + gross.sum() > 0.1 * len(sizes):
        return None
    return _marked(problem, gross)


def gap_costs(trial: Trial) -> dict[str, Track]:
    """Return `Specification.gap_costs`: rows go if filling a gap adds over half the noise variance to them."""
    problem, costs = trial.problem, {}
    for name, lags in trial.spec.lags.items():
        gappy = [record for record in problem.records if np.isnan(record.inputs[name].values).any()]
        if gappy:
            taps = trial.posterior.mean[problem.taps(name)] / problem.scaling.inputs[name].scale
            squares = Track((np.cumsum(taps) if name in trial.spec.integrated else taps) ** 2, lags.start)
            added = np.concatenate([gap_variance(Driver.of(r, name, trial.spec), squares, len(r)) for r in gappy])
            # With gaps everywhere, keep the better rows and let the noise take in the rest.
            most = max(trial.posterior.evaluation.scale / 2, np.quantile(added, 0.4 ** (1 / len(trial.spec.lags))))
            costs[name] = squares._replace(values=squares.values / most)
    return costs


def with_student_weights(trial: Trial) -> Trial:
    """Fit Student's t innovations by variational EM, which leaves a weight on each row."""
    for _ in range(20):
        posterior, before = trial.posterior, trial.problem.design.weights
        squares = innovations(posterior, posterior.mean[:, None])[:, 0] ** 2
        squares += posterior.variance_of(lambda theta: innovations(posterior, theta, data=False))  # noqa: B023
        if before is None:
            hidden = _posing_as_transients(trial)
            squares[hidden] = residuals(trial.problem, 0 * posterior.mean[:, None])[hidden, 0] ** 2
        df, weights = _student(squares)
        if before is not None and np.abs(weights - before).max() < 0.02:
            break
        records = []
        for record, rows, piece in _by_record(trial.problem, weights):
            held = np.ones(len(record))
            held[rows] = piece
            records.append(replace(record, weights=held))
        problem = assemble(records, replace(trial.spec, df=df), trial.problem.scaling)
        # Outliers can have flattened the first fit, so look around again once they are tamed.
        trial = Trial.of(problem, trial.values if before is not None else {})
    return trial


def _student(squares: Array) -> tuple[float, Array]:
    """Return the best degrees of freedom for these expected squares, and the weights that go with them."""
    df, scale = _DEGREES[:, None], np.median(squares) + 1e-16
    for _ in range(30):
        weights = (df + 1) / (df + squares / scale)
        scale = (weights * squares).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    level = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(df * scale) / 2
    best = np.argmax((level - (df + 1) / 2 * np.log1p(squares / (df * scale))).sum(axis=1))
    return float(_DEGREES[best]), np.maximum(weights[best], 1e-10)
