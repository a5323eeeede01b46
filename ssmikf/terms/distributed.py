"""The term of a lagged input."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from .. import kernels
from ..data.frame import Axis, Frame
from ..data.grid import place_column
from ..data.record import Track
from ..data.time.stamps import as_stamps
from ..data.time.timeline import Timeline
from ..data.values.columns import Column, as_columns
from ..kalman.compiled import Array
from .gaps import fill_gaps
from .specification import read_lags, sides
from .term import MAX_CELLS, Columns, Term
from .units import Unit

_PILOT_LAGS = 60  # the window of the first fit, when it is to be chosen


def windows(track: Track, positions: Array, lags: range) -> Array:
    """Return a row of lagged values for each position. It is NaN past the track's ends, or if it is over half gaps."""
    if len(positions) * len(lags) > MAX_CELLS:
        raise ValueError(f"{len(positions):,} rows by {len(lags):,} lags pass the limit of {MAX_CELLS:,} cells")
    if len(positions) == 0:
        return np.empty((0, len(lags)))
    first = positions.min()

    def lagged(track: Track, fill: float) -> Array:
        series = track.window(first - lags[-1], positions.max() - lags[0] + 1, fill)
        return np.lib.stride_tricks.sliding_window_view(series, len(lags))[positions - first, ::-1]

    filled, variances = fill_gaps(track)
    out = lagged(filled, np.nan)
    if variances is not None:
        out[lagged(Track(np.isnan(track.values), track.start), 0.0).mean(axis=1) > 0.5] = np.nan
    return out


class Lags(Term):
    """A distributed lag: an input at earlier times, with a kernel as the prior of its coefficients.

    Rows whose window runs past either end of the input, or is over half gaps, are left out.
    Other gaps are filled from the input's own dynamics.

    Parameters
    ----------
    x : array_like or Series
        A Series is read by its own labels, so it may start earlier and end later than the rows.
    lags : int, range or "auto"
        ``n`` means 0 to n. Negative lags have a prior of their own.
    kernel : str, Kernel or "auto"
    by : array_like or Series, optional
        The season or regime of each row. Each level gets a response of its own, ``name[level]``, and a `Categorical`
        effect unless another term groups the rows by that column.
    name : str, optional

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> res = Additive(y, [Lags(u, 20, name="u")]).fit()
    >>> round(res.get_gain().estimate.item(), 1)
    1.0
    """

    timeline: Timeline
    track: Track
    _home: Frame

    def __init__(self, x: Any, lags: Any, kernel: Any = "dc", *, by: Any = None, name: str | None = None) -> None:
        super().__init__(x, name, "u", lags=lags, kernel=kernel)
        self.by = by
        self.asked_lags = None if isinstance(lags, str) and lags == "auto" else read_lags(lags)
        self.asked_kernel = None if isinstance(kernel, str) and kernel == "auto" else kernels.get(kernel)
        self.kernel = self.asked_kernel or kernels.DC()
        self.kernels = list(self.kernel.parts)
        self._set_window(self.asked_lags or range(_PILOT_LAGS + 1))

    def _set_window(self, lags: range) -> None:
        self.lags = lags
        self.size = len(lags)

    def __repr__(self) -> str:
        delay = f" from lag {max(self.lags[0], 0) + self.delay}" * bool(self.delay)
        return f"Lags({self.name}, {self.lags[0]}..{self.lags[-1]}, {self.kernel!r}{delay})"

    def settled_as(self, lags: range, kernel: Any) -> Self:
        """Return the same term with the window and kernel that were chosen."""
        term = type(self)(self.data, name=self.name, **self.options | {"lags": lags, "kernel": kernel})
        term.column = self.column
        return term

    def acts_on(self, frame: Frame) -> Array:
        """Mark the rows that it has an effect on."""
        return np.ones(frame.length, bool)

    @property
    def automatic(self) -> bool:
        """Whether its window or kernel is still to be chosen."""
        return self.asked_lags is None or self.asked_kernel is None

    @property
    def blocks(self) -> list[tuple[str, int, int]]:
        return [
            (self.name, len(side), self.delay) if side.step > 0 else (f"{self.name}.lead", len(side), 0)
            for side in sides(self.lags)
        ]

    def _column(self, frame: Frame) -> Column:
        data = frame.columns[str(self.column)]
        if isinstance(data, pd.Series) and frame.clock is None:
            return as_columns({self.name: data}, self.name)[0]._replace(labels=as_stamps(data.index, self.name))
        return Column(self.name, frame.numbers(str(self.column)), as_stamps(frame.times, self.name), True)

    def opened(self, frame: Frame) -> Self:
        term = copy.copy(self)
        column = self._column(frame)
        if np.isnan(column.values).all():
            raise ValueError(f"column {self.name!r} is empty: every value is missing")
        if self.asked_lags is None:
            term._set_window(range(min(_PILOT_LAGS, frame.length // 4) + 1))
        term.timeline = Timeline.infer(column.labels, self.name)
        term.track = place_column(column, term.timeline).trimmed()
        term._home = frame
        return term

    def read(self, frame: Frame) -> Array:
        track = self.track
        if frame is not self._home and self.column in frame.columns:
            track = track.updated(place_column(self._column(frame), self.timeline), track.start).trimmed()
        known = np.asarray(frame.times.notna())
        rows = windows(track, self.timeline.locate(frame.times[known], "the row"), self.lags)
        if known.all():
            return rows
        out = np.full((frame.length, self.size), np.nan)
        out[known] = rows
        return out

    def unknown(self, values: Array, strict: bool = False) -> Array:
        return np.isnan(values[:, 0] + values[:, -1])

    def settle(self, values: Array, time: Axis) -> None:
        if values.min() == values.max():
            raise ValueError(f"input {self.name!r} is constant, so it says nothing about a response")

    def columns(self, values: Array, positions: Array) -> Columns:
        if self.lags.start < 0:  # each prior sets out from lag zero
            values = values[:, np.concatenate(sides(self.lags)) - self.lags.start]
        return Columns(np.empty((len(values), 0)), values)

    def units(self, basis: Array) -> Unit:
        ends = np.append(basis[0], basis[:, 0])
        return Unit.of(ends, float(ends.mean()))

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        return pd.Index(self.lags, name="lag"), np.eye(self.size)


class Windows(Lags):
    """The same, where the frame holds each row's lagged values already, as `windows` gives them."""

    def opened(self, frame: Frame) -> Self:
        return copy.copy(self)

    def read(self, frame: Frame) -> Array:
        return frame.columns[self.name]
