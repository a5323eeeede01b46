"""A panel as an explicit problem:  η(i, t) = sum of g(k) u(i, t-k) + constant(i) + transient(i, t) + noise(i, t).

The units lie end to end, and the filter along time carries all that is a unit's own, so the cost is linear in their
number. A constant is a state of diffuse variance. A transient is the response to the errors of a backcast of the input.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, signal

from ...data.frame import Axis, Frame
from ...data.panel import Panel
from ...data.record import Track
from ...kalman.chain import Chain
from ...kalman.compiled import Array
from ...kernels.processes import Process
from ...terms.families import Family
from ...terms.gaps import fill_gaps
from ...terms.specification import TRANSIENT, Specification
from ...terms.term import MAX_CELLS, Columns, Term
from ...terms.timed import Line
from .generalized import terms_of
from .latent import OUTCOME, SIZE, Latent, Layout, pose
from .regressors import RECORD

UNIT = "unit"  # the term of the constants
REACH = 20  # spans of time, past which a row is another unit's
_CLOCK = "position in time"


@dataclass(frozen=True)
class _Within(Process):
    """A process whose correlation over one step is `memory`, and which starts afresh after a gap of over `reach`."""

    memory: float
    reach: float

    def at(self, positions: Array, **values: Any) -> Chain:
        gaps = np.diff(positions)[:, None, None]
        kept = self.memory**gaps * (gaps <= self.reach)
        return Chain(kept, 1 - kept**2, np.ones((1, 1)), np.ones((1, 1)), len(positions))


class _Constants(Line):
    def __repr__(self) -> str:
        return "a constant for each unit"

    def settle(self, values: Array, time: Axis) -> None:
        self.time = time
        self.processes = [_Within(1.0, REACH * time.read(time.labels[-1:]).item())]


class _Transients(Term):
    timed = True

    def __init__(self, memory: float) -> None:
        super().__init__(None, TRANSIENT, TRANSIENT)
        self.column = TRANSIENT
        self.memory = memory

    def __repr__(self) -> str:
        return "its transient"

    def settle(self, values: Array, time: Axis) -> None:
        self.processes = [_Within(self.memory, REACH * time.read(time.labels[-1:]).item())]

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(np.empty((len(values), 0)), loading=values)


class Tails(NamedTuple):
    """Each input's transient: its variance by the rows since a unit's input began, and its correlation over a step."""

    variances: dict[str, Array]
    memory: float


class History:
    """One input, with a row of `table` for each unit that begins at its first value, at the position `starts`."""

    def __init__(self, panel: Panel, name: str) -> None:
        series = panel.inputs[name].dropna()
        units, times = panel.locate(series.index, name)
        known = units >= 0
        if not known.any():
            raise ValueError(f"input {name!r} has none of the output's units")
        units = units[known]
        times = times[known]
        self.starts = np.full(len(panel.units), times.max())
        np.minimum.at(self.starts, units, times)
        self.table = np.full((len(self.starts), (times - self.starts[units]).max() + 1), np.nan)
        self.table[units, times - self.starts[units]] = series.to_numpy()[known]
        inside = np.logical_or.accumulate(~np.isnan(self.table[:, ::-1]), axis=1)[:, ::-1]
        self.means = np.nansum(self.table, axis=1) / np.maximum((~np.isnan(self.table)).sum(axis=1), 1)
        means = self.means[:, None]
        filled = fill_gaps(Track((self.table - means)[inside]))[0].values + (means * inside)[inside]
        self.table[inside] = np.where(np.isnan(self.table[inside]), filled, self.table[inside])
        self.counts = inside.sum(axis=1)

    @cached_property
    def backwards(self) -> tuple[Array, float]:
        """Regress early values on the next two, the mean of all later ones, and 1. Return the error variance too."""
        centre = np.nanmean(self.table)
        table = np.pad(self.table - centre, [(0, 0), (0, 2)], constant_values=np.nan)
        later = np.maximum(self.counts[:, None] - np.arange(1, table.shape[1] - 1), 1)
        means = np.nancumsum(table[:, ::-1], axis=1)[:, ::-1][:, 1:-1] / later
        rows = np.stack([table[:, 1:-1], table[:, 2:], means, table[:, :-2]], axis=-1)
        rows = rows[(later >= 0.75 * self.counts[:, None] - 1) & ~np.isnan(rows).any(axis=-1)]
        if len(rows) < 12:
            return np.array([0, 0, 1, 0.0]), float(np.nanvar(table))
        middle = rows.mean(axis=0)
        slopes = np.linalg.lstsq((rows - middle)[:, :3], (rows - middle)[:, 3], rcond=1e-8)[0]
        slopes[:2] /= max(np.abs(np.roots([1, *-slopes[:2]])).max(), 1) ** np.arange(1, 3)  # it must not explode
        intercept = middle[3] + centre - slopes @ (middle[:3] + centre)
        return np.append(slopes, intercept), float(np.var(rows[:, 3] - rows[:, :3] @ slopes))

    def windows(self, units: Array, times: Array, lags: range, initial: str) -> Array:
        """Return a row of lagged values for each unit and time, with NaN where they are unknown."""
        if len(units) * len(lags) > MAX_CELLS:
            raise ValueError(f"{len(units):,} rows by {len(lags):,} lags pass the limit of {MAX_CELLS:,} cells")
        past = np.full((len(self.table), max(lags[-1], 0) + 2), 0.0 if initial == "pw" else np.nan)
        table = np.hstack([past, self.table, np.full((len(past), 2), np.nan)])
        if initial == "auto":
            first, second, share, intercept = self.backwards[0]
            level = intercept + share * self.means
            for k in range(past.shape[1] - 1, 0, -1):
                table[:, k] = level + first * table[:, k + 1] + second * table[:, k + 2]
        places = (times - self.starts[units] + past.shape[1])[:, None] - np.array(lags)
        return table[units[:, None], places.clip(0, table.shape[1] - 1)]

    def tail(self, taps: Array) -> Array:
        """Return the root of the covariance of the transient over the first rows, given the taps from lag 1 on."""
        slopes, variance = self.backwards
        return variance**0.5 * linalg.hankel(signal.lfilter([1], [1, *-slopes[:2]], taps[::-1])[::-1])


@dataclass(frozen=True)
class PanelProblem(Latent):
    """`count` units have rows that are used. Their constants count as flat effects."""

    count: int

    @property
    def diffuse(self) -> float:
        """The variance of a constant, over the noise's."""
        return 1e3 if self.family else 1e9

    @cached_property
    def design(self) -> Layout:  # type: ignore[override]
        layout = super().design
        return layout._replace(dof=layout.dof - (self.count - 1))

    def on(self, frame: Frame) -> "PanelProblem":
        """Return the problem of other units."""
        problem = super().on(frame)
        return replace(problem, count=len(np.unique(frame.columns[RECORD][problem.used])))

    def joined(self, other: Any, picked: Array) -> tuple[Latent, Array]:
        problem: Any
        problem, new = super().joined(other, picked)
        return replace(problem, count=self.count + other.count), new

    @cached_property
    def log_jacobian(self) -> float:
        return super().log_jacobian + (math.log(self.count) + (self.count - 1) * math.log(self.diffuse)) / 2


def frame_of(
    panel: Panel, histories: dict[str, History], spec: Specification, tails: Tails | None, rows: pd.MultiIndex
) -> Frame:
    """Return the regressors of some rows."""
    units, times = panel.locate(rows, "the rows")
    if (units < 0).any():
        raise ValueError(f"the unit {rows[int(units.argmin())][0]!r} was not fitted, so its constant is unknown")
    own = {RECORD: units, _CLOCK: times, TRANSIENT: np.zeros(len(rows))}
    for name, variances in tails.variances.items() if tails else ():
        own[TRANSIENT] += np.append(variances, 0).take(times - histories[name].starts[units], mode="clip")
    own[TRANSIENT] **= 0.5
    columns = {name: histories[name].windows(units, times, lags, spec.initial) for name, lags in spec.lags.items()}
    columns |= {name: series.reindex(rows).to_numpy() for name, series in panel.exog.items()}
    if clash := {*own, OUTCOME, SIZE, UNIT} & columns.keys():
        raise ValueError(f"the name {clash.pop()!r} is reserved; rename that column")
    return Frame(own | columns, rows, len(rows), _CLOCK)


def standing_alone(panel: Panel, spec: Specification, tails: Tails | None, fitted: PanelProblem) -> Frame:
    """Return the rows of another panel, as those of further units that start when the fitted ones do."""
    frame = _observed(panel, {name: History(panel, name) for name in panel.inputs}, spec, tails)
    times = frame.columns[_CLOCK] - frame.columns[_CLOCK].min()
    first, last = fitted.regressors.time.labels[[0, -1]]
    if times.max() > (most := (REACH - 1) * int(last - first)):
        raise ValueError(f"the new rows span {times.max():,} steps, and this fit can be applied to {most:,}")
    units = frame.columns[RECORD] + fitted.frame.columns[RECORD].max() + 1
    return frame.updated(_CLOCK, times + int(first)).updated(RECORD, units)


def _observed(panel: Panel, histories: dict[str, History], spec: Specification, tails: Tails | None) -> Frame:
    frame = frame_of(panel, histories, spec, tails, panel.output.index)
    frame = frame.updated(OUTCOME, panel.output.to_numpy()).updated(SIZE, np.asarray(panel.sizes))
    return replace(frame, index=panel.labels)


def pose_panel(
    panel: Panel, histories: dict[str, History], spec: Specification, tails: Tails | None, family: Family | None
) -> PanelProblem:
    """Build the problem."""
    frame = _observed(panel, histories, spec, tails)
    for name, series in panel.exog.items():
        if (series.groupby(level=0, observed=True).nunique() <= 1).all():
            raise ValueError(f"exog column {name!r} is constant in each unit, and each unit has a constant already")
    terms = terms_of(spec, list(panel.exog))
    terms[len(spec.lags) : len(spec.lags)] = [_Constants(1, name=UNIT), *([_Transients(tails.memory)] if tails else [])]
    posed = pose(frame, str(panel.output.name), terms, family)
    count = len(np.unique(frame.columns[RECORD][posed.used]))
    problem = PanelProblem(**{each.name: getattr(posed, each.name) for each in fields(posed)}, count=count)
    if problem.design.dof < 2:
        raise ValueError(f"{len(posed.used)} rows can be used, too few for the constants of {count} units")
    return problem
