"""The term of a lagged input."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from .. import kernels
from ..data.columns import Column, as_columns
from ..data.frame import Axis, Frame
from ..data.grid import place_column
from ..data.record import Track
from ..data.time.stamps import as_stamps
from ..data.time.timeline import Timeline
from ..kalman.compiled import Array
from .gaps import fill_gaps
from .specification import read_lags
from .term import MAX_CELLS, Columns, Term
from .units import Unit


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
