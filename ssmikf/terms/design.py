"""The regression y = Z θ + noise, held as series and lag windows so that Z is never needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..data.record import Track
from ..kalman.chain import RESTART
from ..kalman.compiled import Array
from .convolution import convolve
from .filtering import filtered, filtered_basis
from .knots import Knots


class Span(NamedTuple):
    """Columns track(t - lag) of Z, one for each lag. Leads run downwards: -1, -2, ...

    With `knots` they are multiplied by its B, which leaves a column for each of its coefficients.
    """

    track: Track
    lags: range = range(1)
    knots: Knots | None = None

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.knots.size if self.knots else len(self.lags)

    @property
    def first(self) -> int:
        """The smallest lag."""
        return min(self.lags[0], self.lags[-1])

    @property
    def last(self) -> int:
        """The largest lag."""
        return max(self.lags[0], self.lags[-1])

    def reach(self, low: int, high: int) -> tuple[int, int]:
        """Narrow a range of rows to those where some column is not zero."""
        return max(low, self.track.start + self.first), min(high, self.track.stop + self.last)


def slices(sizes: Sequence[int]) -> list[slice]:
    """Return consecutive slices of the given sizes."""
    edges = [0, *accumulate(sizes)]
    return [slice(low, high) for low, high in zip(edges, edges[1:])]


def last_run(rows: Array, length: int) -> int | None:
    """Return the first row of the last `length` consecutive ones, which fix an AR process's state."""
    lead = max(length - 1, 0)
    runs = np.flatnonzero(rows[lead:] - rows[: max(len(rows) - lead, 0)] == lead)
    return int(rows[runs[-1]]) if len(runs) else None


def gather(spans: Sequence[Span], rows: Array) -> Array:
    """Write out the given rows, which are sorted."""
    out = np.zeros((len(rows), sum(span.size for span in spans)))
    if len(rows) == 0:
        return out
    for span, columns in zip(spans, slices([span.size for span in spans])):
        low, high = span.reach(rows[0], rows[-1] + 1)
        first, last = rows.searchsorted((low, high))
        if first < last and span.knots:
            block = filtered_basis(span.track, span.knots, span.first, int(low), int(high))
            out[first:last, columns] = block if len(block) == last - first else block[rows[first:last] - low]
        elif first < last and len(span.lags) == 1:
            out[first:last, columns.start] = span.track.values[rows[first:last] - span.first - span.track.start]
        elif first < last:
            series = span.track.window(low - span.last, high - span.first)
            lags = np.arange(span.lags.start, span.lags.stop, span.lags.step)
            out[first:last, columns] = series[(rows[first:last] - low + span.last)[:, None] - lags]
    return out


@dataclass(frozen=True)
class Design:
    """The columns of Z, the output, and the rows to use.

    Attributes
    ----------
    spans : list of Span
        Those with a prior, then one for each effect with a flat prior.
    flat : int
        The number of flat effects.
    target : Track
        y, zero in rows that are not used.
    rows : ndarray
    starts : ndarray
        The position of each record's first row.
    weights : ndarray or None
        The precision of each used row's innovation.
    forgotten : int
        How many earlier rows live on only in an engine's statistics.
    """

    spans: list[Span]
    flat: int
    target: Track
    rows: Array
    starts: Array
    weights: Array | None = None
    forgotten: int = 0

    @cached_property
    def columns(self) -> list[slice]:
        """Where each span lies in θ."""
        return slices([span.size for span in self.spans])

    @property
    def size(self) -> int:
        """The length of θ."""
        return self.columns[-1].stop

    @cached_property
    def on_knots(self) -> bool:
        """Whether any span has knots."""
        return any(span.knots for span in self.spans)

    @property
    def dof(self) -> int:
        """The rows that are left once the flat effects are integrated out."""
        return self.forgotten + len(self.rows) - self.flat

    def same_rows(self, other: "Design") -> bool:
        """Return whether both use the same rows of each record. How far apart records lie depends on the windows."""
        ours, theirs = (d.rows - d.starts[d.starts.searchsorted(d.rows, "right") - 1] for d in (self, other))
        return np.array_equal(ours, theirs)

    def gaps(self, rows: Array) -> Array:
        """Return the steps between successive `rows`, with RESTART where a new record begins."""
        gaps = np.diff(rows)
        if len(self.starts) > 1:
            gaps[np.diff(self.starts.searchsorted(rows, "right")) > 0] = RESTART
        return gaps

    def apply(self, coefficients: Array, low: int, high: int) -> Array:
        """Return rows `low` to `high` - 1 of Z times an array of shape (size, k)."""
        out = np.zeros((high - low, coefficients.shape[1]))
        for span, columns in zip(self.spans, self.columns):
            first, last = span.reach(low, high)
            taps = coefficients[columns][:: span.lags.step]
            if first >= last or not taps.any():
                continue
            if span.knots:
                out[first - low : last - low] += filtered(span.track, span.knots, span.first, first, last, taps)
            elif len(span.track.values) == 1:  # a pulse
                origin = span.track.start + span.first
                out[first - low : last - low] += span.track.values[0] * taps[first - origin : last - origin]
            else:
                series = span.track.window(first - span.last, last - span.first)
                out[first - low : last - low] += convolve(series, taps)
        return out
