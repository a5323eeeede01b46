"""The state in which a plant enters a new record, estimated as the input that came before it.

That input is taken as constant on stretches that widen into the past, so the residuals of a simulation are

    r = T w + noise,        w ~ N(0, λ σ² I)

where a column of T is the response to one stretch. λ and σ² maximize the likelihood, so a record that starts as the
model assumes keeps that state, and the errors of a poor model are not taken for a transient.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.record import Record, Track
from ...engines.base import Posterior
from ...kalman.compiled import Array
from ...kalman.filter import predict
from ...problem.convolutional import Problem
from ..responses import Response

_MOST_STRETCHES = 256
_MOST_ROWS = 2**14
_RATIOS = np.geomspace(1e-3, 1e12, 46)  # of the largest direction's variance to the noise's
_PENALTY = 4.0  # on -2 llf, for leaving the state that the model assumes
_PRIOR_ROWS = 4  # what the fitted noise's variance counts for


class InitialState(NamedTuple):
    """Each input's estimated past, and at some `rows` the variance that its errors add to a simulation.

    `unresolved` is the part of that variance which comes from changes within a stretch.
    """

    pasts: dict[str, Track]
    rows: Array
    variance: Array
    unresolved: Array


def with_pasts(record: Record, pasts: Mapping[str, Track]) -> Record:
    """Return a record whose inputs reach further back."""
    longer = {
        name: Track(np.append(past.values, record.inputs[name].values), past.start) for name, past in pasts.items()
    }
    return replace(record, inputs=record.inputs | longer)


def assumed_pasts(problem: Problem) -> dict[str, Track]:
    """Return what the model takes each input to have been, as far back as its response reaches."""
    record = problem.records[0]
    pasts = {}
    for name, pad in problem.pads[0].items():
        start = record.inputs[name].start
        length = problem.spec.reach(name).stop - 1 + min(start, 0)
        level = record.means.get(name, problem.scaling.means[name]) if pad is None else pad
        if name in problem.spec.integrated:  # it never forgets
            length = max(length, 1)
            level = problem.spec.integrated[name]
        if length > 0:
            pasts[name] = Track(np.full(length, level), start - length)
    return pasts


class _Stretches:
    """At most `count` stretches of one input's past. Their `edges` count steps back from its first value."""

    def __init__(self, response: Response, past: Track, size: float, count: int, rows: int) -> None:
        length = len(past.values)
        self.past = past
        self.taps = size * response.estimate(max(rows - past.stop, 0) + length + 1)
        self.size = size
        sums = np.abs(self.taps).cumsum()
        self.memory = int(sums.searchsorted(0.9999 * sums[-1])) + 1
        reach = min(self.memory, length)
        count = min(count, reach)
        widening = np.geomspace(1, reach - count + 1, count + 1) - 1
        self.edges = np.arange(count + 1) + widening.round().astype(int)
        self.edges[-1] = length

    def _summed(self, values: Array, rows: Array) -> Array:
        return np.diff(values.cumsum()[np.maximum(rows - self.past.stop, 0)[:, None] + self.edges])

    def columns(self, rows: Array) -> Array:
        """Return T."""
        return self._summed(self.taps, rows)

    def unresolved(self, rows: Array) -> Array:
        """Return the variance that a white input would add by its changes within the stretches."""
        within = self._summed(self.taps**2, rows) - self.columns(rows) ** 2 / np.diff(self.edges)
        return np.maximum(within.sum(axis=1), 0)

    def moved(self, levels: Array) -> Track:
        """Return the past at some w."""
        return Track(self.past.values + self.size * levels.repeat(np.diff(self.edges))[::-1], self.past.start)


def estimate_initial_state(
    problem: Problem, posterior: Posterior, responses: Mapping[str, Response], residuals: Array
) -> InitialState | None:
    """Estimate it for the only record of `problem`, from the residuals of a simulation with the `assumed_pasts`.

    Return None if those will do.
    """
    record = problem.records[0]
    scaling = problem.scaling
    pasts = assumed_pasts(problem)
    seen = np.isfinite(residuals)
    seen[record.outliers[record.outliers < len(seen)]] = False
    seen[: max(0, *(past.stop for past in pasts.values()))] = False
    # A state with as many values as there are rows would make any model fit.
    count = max(min(_MOST_STRETCHES, int(seen.sum()) // 4) // len(pasts), 1)
    sd = posterior.evaluation.scale**0.5 * problem.unit
    sizes = {name: scaling.inputs[name].scale * scaling.variances[name] ** 0.5 for name in pasts}
    parts = [_Stretches(responses[name], past, sizes[name], count, len(seen)) for name, past in pasts.items()]
    last = min(len(seen), max(part.memory + part.past.stop for part in parts) + 4 * count * record.period_length)
    rows = np.arange(min(last, _MOST_ROWS))
    seen = seen[rows]
    if not seen.any():
        return None

    def columns(at: Array) -> Array:
        return np.hstack([part.columns(at) for part in parts])

    def unresolved(at: Array) -> Array:
        return np.sum([part.unresolved(at) for part in parts], axis=0)

    table = columns(rows)
    if record.periods is not None:
        table = np.transpose([record.pooled(Track(column)).values for column in table.T])
    table = np.nan_to_num(np.column_stack([table, residuals[rows]])) / sd
    extra = np.where(seen, unresolved(rows) / sd**2, np.inf)
    chain = problem.noise.chain(posterior.z[posterior.problem.noise_index], len(rows), diffuse=True)
    predicted, spread = predict(chain, extra, table)
    weights = record.sizes(0, len(rows)) / problem.weight
    white = (table - predicted)[seen] / np.sqrt(spread / np.where(weights > 0, weights, 1) + extra)[seen, None]
    found = _regularized(white[:, :-1], white[:, -1])
    if found is None:
        return None
    levels, root = found
    own = np.split(levels, np.cumsum([len(part.edges) - 1 for part in parts]))
    rows = np.union1d(rows, np.geomspace(len(rows), last, 64).round().astype(int) - 1)
    lost = unresolved(rows)
    variance = ((columns(rows) @ root) ** 2).sum(axis=1) + lost
    return InitialState({name: part.moved(w) for name, part, w in zip(pasts, parts, own)}, rows, variance, lost)


def _regularized(columns: Array, target: Array) -> tuple[Array, Array] | None:
    """Return the posterior mean of w and a root of its covariance, or None if w is best left at zero."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    if not values[-1] > 1e-100:
        return None
    values = np.maximum(values, 0)
    pulls = target @ columns @ vectors
    ratios = np.append(0, _RATIOS / values[-1])[:, None]
    shrunk = ratios / (1 + ratios * values)
    rows = len(target) + _PRIOR_ROWS
    scales = (np.maximum(target @ target - shrunk @ pulls**2, 0) + _PRIOR_ROWS) / rows
    deviances = rows * np.log(scales) + np.log1p(ratios * values).sum(axis=1)
    deviances[0] -= _PENALTY
    best = int(deviances.argmin())
    if best == 0:
        return None
    root = vectors * np.sqrt(scales[best] * shrunk[best])
    return vectors @ (shrunk[best] * pulls), root
