"""The terms of an `Additive` model.

A term has flat effects, and may have one of two things more: coefficients with a Markov prior, which
become columns of the regression; or a process along time, which the Kalman filter carries.
"""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .. import kernels
from ..data.columns import Column, as_columns
from ..data.frame import Axis, Frame, as_covariate, series_of
from ..data.record import Track, place_column
from ..data.timeline import Timeline, as_stamps
from ..kalman import covariance
from ..kalman.compiled import Array
from ..kernels.base import Kernel
from ..kernels.processes import AtKnots, Cycle, FromKernel, Independent, Memory, Process, Walk
from .gaps import fill_gaps
from .scaling import Unit
from .specification import read_lags, read_seasons

MAX_CELLS = 500_000_000  # of a regression matrix that is written out


class Columns(NamedTuple):
    """A term's part in some rows.

    Attributes
    ----------
    flat : ndarray, shape (rows, effects)
    basis : ndarray or sparse array, shape (rows, coefficients), optional
    loading : ndarray, optional
        What multiplies the process along time, if not 1.
    fresh : ndarray, optional
        Prior variance that the coefficients do not hold, over their mean prior variance.
    """

    flat: Array
    basis: Any = None
    loading: Array | None = None
    fresh: Array | None = None


class Term:
    """One part of the linear predictor. A model works on a copy, so a term can be used again."""

    timed = False  # whether it runs along the model's time
    centred = False  # whether it is shown about its mean over the rows
    size, delay = 0, 0  # its coefficients, and how many of the first are zero

    def __init__(self, data: Any, name: str | None, default: str, **options: Any) -> None:
        self.options = options  # its other arguments, for saving
        label = getattr(data, "name", None)
        self.name = str(next(each for each in (name, label, default) if each is not None))
        self.column = None if data is None else self.name if label is None else str(label)
        self.data = None if data is None else series_of(data, self.name)
        self.effects: list[str] = []
        self.kernels: list[Kernel] = []
        self.processes: list[Process] = []

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"

    def opened(self, frame: Frame) -> Self:
        """Return the copy that belongs to the model of `frame`."""
        return copy.copy(self)

    def read(self, frame: Frame) -> Any:
        """Return what the term needs to know of each row."""
        return np.broadcast_to(1.0, frame.length) if self.column is None else frame.numbers(self.column)

    def unknown(self, values: Any, strict: bool = False) -> Array:
        """Mark the rows that the term cannot give. If `strict`, refuse those that are not merely missing."""
        return np.asarray(pd.isna(values))

    def settle(self, values: Any, time: Axis) -> None:
        """Fix levels, knots and priors, given the rows that are fitted."""

    def columns(self, values: Any, positions: Array) -> Columns:
        """Return the term's part in rows with these values, at these positions in time."""
        raise NotImplementedError

    def units(self, basis: Any) -> Unit:
        """Return the unit of the basis in which the size of the prior is a mean variance."""
        return Unit(0.0, self.size**-0.5)

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        """Return the labels that the term is shown at, and the values that give it there."""
        raise NotImplementedError


class Linear(Term):
    """A coefficient times a covariate.

    Parameters
    ----------
    x : array_like or Series
    name : str, optional
        By default that of the Series. A column of new data goes by the Series' name, or else by this.
    """

    def __init__(self, x: Any, *, name: str | None = None) -> None:
        super().__init__(x, name, "x")
        self.effects = [self.name]

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(values[:, None])

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        return pd.Index([self.name], name="effect"), np.ones(1)


class _Grouped(Term):
    levels: pd.Index

    def read(self, frame: Frame) -> pd.Index:
        return pd.Index(frame.column(str(self.column)))

    def _indicators(self, values: pd.Index) -> Any:
        codes = self.levels.get_indexer(values)
        rows = np.flatnonzero(codes >= 0)
        return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), len(self.levels)))

    def _unlisted(self, values: pd.Index, strict: bool, why: str) -> Array:
        unlisted = self.levels.get_indexer(values) < 0
        if strict and (new := values[unlisted].dropna()).size:
            raise ValueError(f"{self.name!r} has the level {new.tolist()[0]!r}, {why}")
        return unlisted

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        labels = self.levels if at is None else pd.Index(np.ravel(at))
        return labels.rename("level"), labels


def _levels(values: pd.Index) -> pd.Index:
    return pd.Categorical(values).remove_unused_categories().categories


class Categorical(_Grouped):
    """A free effect for each level but the first, which is the reference.

    Parameters
    ----------
    x : array_like or Series
        Levels are sorted, or keep the order of a pandas Categorical.
    name : str, optional
    """

    def __init__(self, x: Any, *, name: str | None = None) -> None:
        super().__init__(x, name, "category")

    def unknown(self, values: pd.Index, strict: bool = False) -> Array:
        return self._unlisted(values, strict, "which was not fitted") if self.effects else values.isna()

    def settle(self, values: pd.Index, time: Axis) -> None:
        self.levels = _levels(values)
        if len(self.levels) < 2:
            raise ValueError(f"{self.name!r} is constant: it has one level")
        self.effects = [f"{self.name}[{level}]" for level in self.levels[1:]]

    def columns(self, values: pd.Index, positions: Array) -> Columns:
        return Columns(self._indicators(values)[:, 1:].toarray())


class Random(_Grouped):
    """An effect for each group, shrunk towards zero, or towards its neighbours' effects.

    Parameters
    ----------
    groups : array_like or Series
    neighbours : dict, optional
        For each group, the groups next to it. That gives the intrinsic autoregression. Where the
        graph falls into pieces, their means are exchangeable. Add a second term without
        `neighbours` for variation that has no pattern.
    name : str, optional
    """

    def __init__(self, groups: Any, neighbours: Mapping | None = None, *, name: str | None = None) -> None:
        neighbours = neighbours and {group: list(near) for group, near in neighbours.items()}
        super().__init__(groups, name, "group", neighbours=neighbours)
        self.edges = None if neighbours is None else [(a, b) for a, near in neighbours.items() for b in (a, *near)]

    def unknown(self, values: pd.Index, strict: bool = False) -> Array:
        if self.edges is None or not self.size:
            return values.isna()
        return self._unlisted(values, strict, "which is not in the graph")

    def settle(self, values: pd.Index, time: Axis) -> None:
        self.levels = _levels(values if self.edges is None else pd.Index([a for edge in self.edges for a in edge]))
        if len(self.levels) < 2:
            raise ValueError(f"{self.name!r} is constant: it has one group")
        self.size = len(self.levels)
        self.kernels = [AtKnots(Independent(), np.arange(self.size))]
        if self.edges is not None:
            self._unlisted(values, True, "which is not in the graph")
            self._modes = _graph_modes(self.levels.get_indexer([a for edge in self.edges for a in edge]), self.size)

    def columns(self, values: pd.Index, positions: Array) -> Columns:
        indicators = self._indicators(values)
        basis = indicators if self.edges is None else indicators @ self._modes
        return Columns(np.empty((len(values), 0)), basis, fresh=1 - indicators.sum(axis=1))


def _graph_modes(ends: Array, size: int) -> Array:
    """Return a square root of the intrinsic autoregression's covariance, with a mean variance of 1."""
    linked = np.zeros((size, size))
    linked[ends[::2], ends[1::2]] = linked[ends[1::2], ends[::2]] = 1.0
    count, pieces = sparse.csgraph.connected_components(linked, directed=False)
    values, modes = np.linalg.eigh(np.diag(linked.sum(axis=1)) - linked)
    modes[:, count:] /= np.sqrt(values[count:] * (1 / values[count:]).sum() / size)
    modes[:, :count] = (pieces[:, None] == np.arange(count)) * (count > 1)
    return modes


def _read_order(order: Any, kernel: Any) -> tuple[int, Kernel | None]:
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}; pass a kernel for any other prior")
    return (int(order), None) if kernel is None else (0, kernels.get(kernel))


def _processes(order: int, kernel: Kernel | None, axis: Axis) -> list[Process]:
    span = axis.read(axis.labels[-1:]).item()
    return [Walk(order, axis.lattice)] if kernel is None else [FromKernel(part, span) for part in kernel.parts]


class Smooth(Term):
    """A smooth function of a covariate, shown about its mean over the rows.

    Parameters
    ----------
    x : array_like or Series
        Numbers or dates.
    order : {1, 2}
        The random walk that is its prior.
    kernel : str or Kernel, optional
        An SDE kernel to use instead.
    knots : int
        With more distinct values than this, the function is a straight line between so many of them.
    name : str, optional
    """

    centred = True

    def __init__(self, x: Any, order: int = 2, *, kernel: Any = None, knots: int = 64, name: str | None = None) -> None:
        super().__init__(x, name, "x", order=order, kernel=kernel, knots=knots)
        if not isinstance(knots, int | np.integer) or knots < 3:
            raise ValueError(f"knots must be a whole number of at least 3, not {knots!r}")
        (self.order, self.kernel), self.most_knots = _read_order(order, kernel), int(knots)
        self.effects = [f"{self.name}.slope"] * (self.order == 2)

    def read(self, frame: Frame) -> pd.Index:
        return frame.covariate(str(self.column))

    def unknown(self, values: pd.Index, strict: bool = False) -> Array:
        if self.kernel is None or not self.size:
            return values.isna()
        positions = self.axis.read(values)
        outside = (positions < 0) | (positions > self.knots[-1] * (1 + 1e-9))
        if strict and outside.any():
            raise ValueError(f"{self.name!r} has a kernel, so it stops with the data, short of {values[outside][0]}")
        return values.isna() | outside

    def settle(self, values: pd.Index, time: Axis) -> None:
        self.axis = Axis.of(values, self.name)
        positions = self.axis.read(self.axis.labels)
        apart = np.flatnonzero(np.diff(positions, prepend=-1) > 1e-9 * positions[-1] / len(positions))
        self.size = min(self.most_knots, len(apart))
        if self.size <= self.order:
            raise ValueError(f"{self.name!r} has only {self.size} values, too few for a curve; make it Linear")
        picked = apart[np.rint(np.linspace(0, len(apart) - 1, self.size)).astype(int)]
        self.labels, self.knots = self.axis.labels[picked], positions[picked]
        self.kernels = [AtKnots(each, self.knots) for each in _processes(self.order, self.kernel, self.axis)]

    def columns(self, values: pd.Index, positions: Array) -> Columns:
        x, rows = self.axis.read(values), np.arange(len(values))
        beyond = np.abs(x - np.clip(x, 0, self.knots[-1]))
        left = np.clip(self.knots.searchsorted(x) - 1, 0, self.size - 2)
        share = (x - self.knots[left]) / np.diff(self.knots)[left]
        share = share if self.order == 2 else np.clip(share, 0, 1)
        entries = np.column_stack([1 - share, share]).ravel(), np.column_stack([left, left + 1]).ravel()
        basis = sparse.csr_array((*entries, 2 * np.append(rows, len(rows))), (len(rows), self.size))
        fresh = None
        if self.order and beyond.any():
            typical = covariance.variances(self.kernels[0].build(self.size, False)).mean()
            fresh = (beyond if self.order == 1 else beyond**3 / 3) / typical
        return Columns(x[:, None][:, : len(self.effects)], basis, fresh=fresh)

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        labels = self.labels if at is None else as_covariate(np.atleast_1d(at), self.name)
        return labels.rename("x"), labels


class Lags(Term):
    """A distributed lag: an input at earlier times, with a kernel as the prior of its coefficients.

    Rows whose window runs past either end of the input, or is over half gaps, are left out.
    Other gaps are filled from the input's own dynamics.

    Parameters
    ----------
    x : array_like or Series
        A Series is read by its own labels, so it may start earlier and end later than the rows.
    lags : int or range
        ``n`` means 0 to n.
    kernel : str or Kernel
    name : str, optional
    """

    timeline: Timeline
    track: Track
    _home: Frame

    def __init__(self, x: Any, lags: Any, kernel: Any = "dc", *, name: str | None = None) -> None:
        super().__init__(x, name, "u", lags=lags, kernel=kernel)
        self.lags, self.kernel = read_lags(lags), kernels.get(kernel)
        if self.lags.start < 0:
            raise ValueError(f"the lags of {self.name!r} must not be negative here")
        self.size, self.kernels = len(self.lags), list(self.kernel.parts)

    def __repr__(self) -> str:
        delay = f" from lag {self.lags[self.delay]}" * bool(self.delay)
        return f"Lags({self.name}, {self.lags[0]}..{self.lags[-1]}, {self.kernel!r}{delay})"

    def _column(self, frame: Frame) -> Column:
        data = frame.columns[str(self.column)]
        if isinstance(data, pd.Series) and frame.clock is None:
            return as_columns({self.name: data}, self.name)[0]._replace(labels=as_stamps(data.index, self.name))
        return Column(self.name, frame.numbers(str(self.column)), as_stamps(frame.times, self.name), True)

    def opened(self, frame: Frame) -> Self:
        term, column = copy.copy(self), self._column(frame)
        if np.isnan(column.values).all():
            raise ValueError(f"column {self.name!r} is empty: every value is missing")
        if frame.length * self.size > MAX_CELLS:
            raise ValueError(f"{frame.length:,} rows by {self.size:,} lags pass the limit of {MAX_CELLS:,} cells")
        term.timeline = Timeline.infer(column.labels, self.name)
        term.track, term._home = place_column(column, term.timeline).trimmed(), frame
        return term

    def read(self, frame: Frame) -> Array:
        track = self.track
        if frame is not self._home and self.column in frame.columns:
            track = track.updated(place_column(self._column(frame), self.timeline), track.start).trimmed()
        times = frame.times
        known = np.asarray(times.notna())
        positions = self.timeline.locate(times[known], "the row")
        low, high = positions.min() - self.lags[-1], positions.max() - self.lags[0] + 1

        def windows(track: Track, fill: float) -> Array:
            return np.lib.stride_tricks.sliding_window_view(track.window(low, high, fill), self.size)[:, ::-1]

        out = np.full((frame.length, self.size), np.nan)
        filled, doubt = fill_gaps(track)
        out[known] = windows(filled, np.nan)[positions - positions.min()]
        if doubt is not None:
            gaps = windows(Track(np.isnan(track.values), track.start), 0.0)[positions - positions.min()].mean(axis=1)
            out[np.flatnonzero(known)[gaps > 0.5]] = np.nan
        return out

    def unknown(self, values: Array, strict: bool = False) -> Array:
        return np.isnan(values[:, 0] + values[:, -1])

    def settle(self, values: Array, time: Axis) -> None:
        if values.min() == values.max():
            raise ValueError(f"input {self.name!r} is constant, so it says nothing about a response")

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(np.empty((len(values), 0)), values)

    def units(self, basis: Array) -> Unit:
        ends = np.append(basis[0], basis[:, 0])
        return Unit.of(ends, float(ends.mean()))

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        return pd.Index(self.lags, name="lag"), np.eye(self.size)


class _Timed(Term):
    timed = True
    time: Axis

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        labels = self.time.labels if at is None else as_covariate(np.atleast_1d(at), self.time.name)
        return labels.rename("time"), np.broadcast_to(1.0, len(labels))


class Trend(_Timed):
    """A level that follows a random walk in time. It is shown with the other terms at their means.

    Parameters
    ----------
    order : {1, 2}
    kernel : str or Kernel, optional
        An SDE kernel to use instead of the random walk.
    name : str
    """

    def __init__(self, order: int = 2, *, kernel: Any = None, name: str = "trend") -> None:
        super().__init__(None, name, name, order=order, kernel=kernel)
        self.order, self.kernel = _read_order(order, kernel)
        self.effects = [f"{name}.slope"] * (self.order == 2)

    def settle(self, values: Array, time: Axis) -> None:
        self.time, self.processes = time, _processes(self.order, self.kernel, time)

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(positions[:, None][:, : len(self.effects)])


class Line(Trend):
    """A straight line in time."""

    def settle(self, values: Array, time: Axis) -> None:
        self.time = time


class Varying(_Timed):
    """A covariate whose coefficient follows a random walk in time.

    Parameters
    ----------
    x : array_like or Series
    order : {1, 2}
    name : str, optional
    """

    def __init__(self, x: Any, order: int = 1, *, name: str | None = None) -> None:
        super().__init__(x, name, "x", order=order)
        self.order = _read_order(order, None)[0]
        self.effects = [self.name, f"{self.name}.slope"][: self.order]

    def settle(self, values: Array, time: Axis) -> None:
        self.time, self.processes, self._scale = time, _processes(self.order, None, time), Unit.of(values, 0.0).scale

    def columns(self, values: Array, positions: Array) -> Columns:
        flat = np.column_stack([values, values * positions])[:, : self.order]
        return Columns(flat, loading=values / (self._scale or 1.0))


class Seasonal(_Timed):
    """A periodic pattern that may change slowly.

    Parameters
    ----------
    period : float
        In steps of the model's time.
    harmonics : int
        How many sinusoids it has, at most.
    name : str, optional
    """

    def __init__(self, period: float, harmonics: int = 6, *, name: str | None = None) -> None:
        (self.period,) = read_seasons([period])
        super().__init__(None, name, f"seasonal{self.period:g}", period=period, harmonics=harmonics)
        if not isinstance(harmonics, int | np.integer) or not 1 <= harmonics <= 100:
            raise ValueError(f"harmonics must be a whole number from 1 to 100, not {harmonics!r}")
        self.harmonics = min(int(harmonics), int(self.period / 2))

    def settle(self, values: Array, time: Axis) -> None:
        if not time.lattice:
            raise ValueError(f"a period counts steps, but {time.name!r} is not on a regular grid")
        turns = range(1, self.harmonics + 1)
        self.time, self._frequencies = time, tuple(2 * math.pi * k / self.period for k in turns)
        self.processes = [Cycle(self._frequencies)]
        self.effects = [f"{self.name}.{wave}{k}" for k in turns for wave in ("cos", "sin")]
        if 2 * self.harmonics == self.period:  # that sine is zero at whole steps
            self.effects.pop()

    def columns(self, values: Array, positions: Array) -> Columns:
        waves = np.exp(1j * np.outer(positions, self._frequencies))
        return Columns(waves.view(float)[:, : len(self.effects)])


class AR(_Timed):
    """A stationary disturbance in time, whose correlation over one step is ``exp(-delta)``.

    Parameters
    ----------
    name : str
    """

    def __init__(self, *, name: str = "ar") -> None:
        super().__init__(None, name, name)

    def settle(self, values: Array, time: Axis) -> None:
        self.time, self.processes = time, [Memory(time.read(time.labels[-1:]).item())]

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(np.empty((len(values), 0)))
