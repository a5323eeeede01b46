"""Standardized units, so that no result depends on the user's, and the checks that go with them."""

import itertools
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..data.record import Record, Track
from ..kalman.compiled import Array
from ..terms.noise import harmonics
from ..terms.specification import MAX_LAGS, Specification
from ..terms.units import Unit
from .aggregation import EXTRA_STEPS, extra_steps, moving
from .generators import recognize
from .rows import Driver, resting_value


class Unidentified(ValueError):
    """No amount of such data could identify the model."""


def regressors(record: Record, spec: Specification) -> dict[str, Array]:
    """Return the columns with flat priors in the user's units. As in statsmodels, time counts from 1."""
    columns: dict[str, Array] = {"const": np.ones(len(record))} if spec.polynomial else {}
    if len(spec.polynomial) > 1 or spec.noise.seasons or spec.shifts or spec.cycles:
        time = record.epoch + np.arange(1, len(record) + 1)
        seen = set()
        columns |= {"trend": time} if len(spec.polynomial) > 1 else {}
        for period in spec.noise.seasons:
            for k, frequency in enumerate(harmonics(period), 1):
                if round(frequency, 9) not in seen:  # two periods may share a harmonic
                    columns[f"seasonal{period:g}.cos{k}"] = np.cos(frequency * time)
                    columns |= {f"seasonal{period:g}.sin{k}": np.sin(frequency * time)} if 2 * k != period else {}
                seen.add(round(frequency, 9))
        # The constant is the level after the last shift.
        columns |= {f"trend.shift{k}": -1.0 * (time < shift) for k, shift in enumerate(spec.shifts, 1)}
        for k, frequency in enumerate(spec.cycles, 1):
            columns[f"cycles.cos{k}"] = np.cos(frequency * time)
            columns |= {f"cycles.sin{k}": np.sin(frequency * time)} if frequency < np.pi else {}
    if spec.polynomial and record.conventions.aggregate == "sum":
        columns[EXTRA_STEPS] = extra_steps(record)
    columns |= record.constants(len(record)) if spec.polynomial else {}
    if clash := set(columns) & set(record.exog):
        raise ValueError(f"exog has a column {clash.pop()!r}, which the trend supplies already")
    return columns | {name: track.window(0, len(record), np.nan) for name, track in record.exog.items()}


@dataclass(frozen=True)
class Scaling:
    """Units fixed by the records that a model was first given.

    Attributes
    ----------
    inputs, effects : dict of Unit
    means, variances : dict of float
        Of each input: the mean in the user's units and the variance in standardized ones.
    offset : ndarray
        Least-squares effects, taken out of y beforehand so that a large level costs no digits.
    output : float
        The standardized output is (y - effects . offset) / output.
    weight : float
        The mean of the user's weights.
    """

    inputs: dict[str, Unit]
    means: dict[str, float]
    variances: dict[str, float]
    effects: dict[str, Unit]
    offset: Array
    output: float
    weight: float = 1.0

    @classmethod
    def measure(
        cls, records: list[Record], spec: Specification, rows: list[Array], drivers: list[dict[str, Driver]]
    ) -> "Scaling":
        """Choose units, and refuse what no amount of such data could identify."""
        centred = bool(spec.polynomial)
        inputs = {}
        means = {}
        variances = {}
        constant: list[str] = []
        for name in spec.lags:
            values = _join([_used(each[name].track, spec.lags[name], len(r)) for r, each in zip(records, drivers)])
            means[name] = float(values.mean())
            pad = drivers[0][name].pad
            if values.min() == values.max() and pad in (None, values[0]):
                constant.append(name)
                if len(constant) == len(spec.lags):
                    raise Unidentified(_constant(constant[0]))
                inputs[name] = Unit(float(values[0]) * centred, abs(float(values[0])) or 1.0)
                means[name] = float(values[0])
                variances[name] = 1e-12
                continue
            if not centred:
                centre = 0.0
            elif name in spec.pasts and resting_value(values) != pad:
                centre = means[name]
            elif pad is not None and (spec.initial == "auto" or recognize(Track(values), len(values))):
                centre = pad  # measured from its rest, a test signal keeps the generator that the Kalman engine needs
            else:
                centre = means[name]
            inputs[name] = unit = Unit.of(values, centre)
            variances[name] = max(1 - ((means[name] - unit.centre) / unit.scale) ** 2, 1e-12)
            if records[0].periods is not None:  # the output sees moving sums, so those get a mean square of one
                inputs[name] = Unit(centre, Unit.of(moving(records[0], values - centre), 0.0).scale)
                variances[name] *= (unit.scale / inputs[name].scale) ** 2

        y = _join([record.output[used] for record, used in zip(records, rows)])
        tables = [regressors(record, spec) for record in records]
        if EXTRA_STEPS in tables[0] and np.ptp(_join([t[EXTRA_STEPS][used] for t, used in zip(tables, rows)])) == 0:
            del tables[0][EXTRA_STEPS]
        # A record without usable rows has no constant, and the last that has any is the reference.
        measured = [record.constant for record, used in zip(records, rows) if len(used)][:-1]
        for name in set(records[0].conventions.constants).difference(measured):
            tables[0].pop(name, None)
        effects = {}
        basis = np.empty((len(tables[0]), len(y)))
        for k, name in enumerate(tables[0]):
            if centred and k == 0:
                effects[name] = Unit(0.0, 1.0)
                basis[k] = 1.0
                continue
            column = _join([table[name][used] for table, used in zip(tables, rows)])
            effects[name] = Unit.of(column, float(column.mean()) if centred else 0.0)
            if effects[name].scale <= 1e-14 * np.abs(column).max():
                raise Unidentified(f"exog column {name!r} is constant; the trend argument supplies a constant")
            basis[k] = effects[name].standardize(column)
        offset = least_squares(basis, y, list(effects))
        output = Unit.of(y - np.einsum("i,ij->j", offset, basis), 0.0).scale
        if output <= 1e-14 * np.abs(y).max():
            raise Unidentified(f"output {records[0].name!r} is constant, apart from any trend and exog")
        weight = 1.0
        if records[0].weights is not None and spec.df == np.inf:  # Student's weights have their own scale
            weight = float(_join([r.sizes(0, len(r))[~np.isnan(r.output)] for r in records]).mean())
        return cls(inputs, means, variances, effects, offset, output, weight)


def _join(pieces: list[Array]) -> Array:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _used(track: Track, lags: range, length: int) -> Array:
    """Return the values that the window reaches."""
    return track.window(max(track.start, min(-lags[-1], 0)), min(track.stop, length - min(lags[0], 0)))


def least_squares(basis: Array, y: Array, names: list[str], what: str = "exog column") -> Array:
    """Regress y on standardized rows of `basis`, and refuse one that the others already give."""
    if len(basis) <= 1:
        return np.einsum("ij,j->i", basis, y) / len(y)
    stacked = np.empty((len(basis) + 1, len(y)))
    stacked[:-1] = basis
    stacked[-1] = y
    triangle = np.triu(lapack.dgeqrf(stacked.T, overwrite_a=True)[0][: len(stacked)])
    redundant = np.abs(np.diag(triangle)[:-1]) < 1e-6 * np.sqrt(len(y))
    if redundant.any():
        k = int(redundant.argmax())
        raise Unidentified(f"{what} {names[k]!r} is a linear combination of {names[:k]}; drop one of them")
    return np.linalg.solve(triangle[:-1, :-1], triangle[:-1, -1])


def _constant(name: str) -> str:
    return (
        f"input {name!r} is constant, so it says nothing about a response; "
        "if it stepped from zero at the first row, pass initial='pw'"
    )


def constant_inputs(records: list[Record], lags: dict[str, range | None], initial: str) -> list[str]:
    """Return the inputs that do not move in the sample, and warn of them unless that is all, which is refused."""
    names = []
    for name, window in lags.items():
        values = _join([_used(record.inputs[name], window or range(2), len(record)) for record in records])
        high = np.fmax.reduce(values, initial=-np.inf)
        if np.fmin.reduce(values, initial=np.inf) == high and not (initial == "pw" and high):
            names.append(name)
    for name in names if len(names) < len(records[0].inputs) else ():
        warnings.warn(f"{_constant(name)}. Its estimate and band are the prior's.", stacklevel=3)
    return names


def warn_of_twins(records: list[Record], lags: dict[str, range | None]) -> None:
    """Warn of inputs that no amount of data could tell apart. A window of None starts at lag 0."""
    names = list(lags)
    if len(names) < 2:
        return
    table = np.hstack([[r.inputs[name].window(0, len(r), np.nan) for name in names] for r in records])
    table = table[:, ~np.isnan(table).any(axis=0)]
    if table.shape[1] < 3:
        return
    with np.errstate(all="ignore"):  # a stepped input can be constant over these rows
        correlation = np.corrcoef(table)
    for (i, one), (j, other) in itertools.combinations(enumerate(names), 2):
        a, b = (lags[name] or range(MAX_LAGS) for name in (one, other))
        if abs(correlation[i, j]) > 1 - 1e-8 and max(a.start, b.start) < min(a.stop, b.stop):
            warnings.warn(
                f"inputs {one!r} and {other!r} are identical but for scale, so the data fix only their "
                "combined response; the prior splits it between them",
                stacklevel=4,
            )
