"""The regression y = Z θ + noise, held as series and lag windows so that Z is never needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np

from ..data.record import Track
from ..data.spectrum import Spectrum
from ..kalman.chain import RESTART
from ..kalman.compiled import Array
from ..terms.knots import Knots
from .convolution import convolve
from .filtering import column_ends, filtered, filtered_basis, reusing_columns
from .fourier import Fourier

_MOST_CELLS = 2**22
_TRANSFORM_CELLS = 2**17


class Uneven(NamedTuple):
    """Periods of unequal length: the row at each of `ends` is a weighted sum of so many rows of `track`'s columns."""

    track: Track
    ends: Array
    lengths: Array
    weights: Array

    def summed(self, rows: Array, columns: Callable[[int, int], Array]) -> Array:
        """Return the sums at some of `ends`, given what writes out a range of the rows that they are made from."""
        which = self.ends.searchsorted(rows)
        firsts = rows + 1 - self.lengths[which]
        block = columns(int(firsts[0]), int(rows[-1]) + 2)
        sums = np.add.reduceat(block, np.column_stack([firsts, rows + 1]).ravel() - firsts[0])[::2]
        return self.weights[which, None] * sums


class Span(NamedTuple):
    """Columns track(t - lag) of Z, one for each lag. Leads run downwards: -1, -2, ...

    With `knots` they are multiplied by its B, which leaves a column for each of its coefficients. With `kept`,
    a 0 or 1 for each lag, the others' columns are zero. With `uneven`, only the ends of periods have rows. With a
    `spectrum` the rows are its lines, and the track plays no part.
    """

    track: Track
    lags: range = range(1)
    knots: Knots | None = None
    kept: Array | None = None
    uneven: Uneven | None = None
    spectrum: Spectrum | None = None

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

    @property
    def irregular(self) -> bool:
        """Whether the columns are more than shifts of the track, even before any knots."""
        return self.kept is not None or self.uneven is not None or self.spectrum is not None

    def taps(self, coefficients: Array, count: int | None = None) -> Array:
        """Return the first `count` taps, by increasing lag, for each column of `coefficients`."""
        taps = self.knots.expand(coefficients, count) if self.knots else coefficients[:: self.lags.step][:count]
        return taps if self.kept is None else self.kept[: len(taps), None] * taps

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
        if span.irregular:
            out[:, columns] = _gather_irregular(span, rows)
            continue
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


def _transformed(span: Span, coefficients: Array) -> Array:
    """Return all the rows of a span with a spectrum, times `coefficients`."""
    width = _TRANSFORM_CELLS // len(span.lags) + 1
    pieces = []
    for batch in np.split(coefficients, range(width, coefficients.shape[1], width), axis=1):
        # Most columns of B end long before the window does.
        count = int(column_ends(span.knots)[batch.any(axis=1)].max(initial=1)) if span.knots else len(span.lags)
        fourier = Fourier(cast(Spectrum, span.spectrum), range(span.first, span.first + count))
        pieces.append(fourier(span.taps(batch, count)))
    return np.hstack(pieces)


def _lines(span: Span) -> Array:
    """Return the same for its own columns. On knots a search finds them once, since a delay only turns each line."""
    memory = reusing_columns.get()
    spectrum = cast(Spectrum, span.spectrum)
    if memory is None or not span.knots or span.kept is not None:
        return _transformed(span, np.eye(span.size))
    key = span.knots, spectrum.excitation.tobytes()
    if key not in memory:
        memory[key] = 0, _transformed(span._replace(lags=range(len(span.lags))), np.eye(span.size))
    real, imaginary = np.split(memory[key][1], 2)
    turned = np.exp(-2j * np.pi * spectrum.frequencies * span.first)[:, None] * (real + 1j * imaginary)
    return np.vstack([turned.real, turned.imag])


def _gather_irregular(span: Span, rows: Array) -> Array:
    if span.spectrum:
        return _lines(span)[rows]
    if span.uneven:
        steps = span._replace(track=span.uneven.track, uneven=None)
        # Without knots a row is as wide as the window, so the steps are written out a stretch at a time.
        stretches = 1 if span.knots else min((rows[-1] - rows[0]) * span.size // _MOST_CELLS + 1, len(rows))
        pieces = np.array_split(rows, stretches)
        return np.vstack([span.uneven.summed(each, lambda *ends: gather([steps], np.arange(*ends))) for each in pieces])
    lags = span.first + np.flatnonzero(np.asarray(span.kept))
    kept = gather([Span(span.track, range(lag, lag + 1)) for lag in lags], rows)
    return kept @ span.taps(np.eye(span.size))[lags - span.first]


def _applied(span: Span, coefficients: Array, low: int, high: int) -> Array:
    """Return rows `low` to `high` - 1 of one span's columns times `coefficients`."""
    if not span.irregular:
        return Design([span], 0, span.track, np.arange(0), np.zeros(1)).apply(coefficients, low, high)
    if span.spectrum:
        kept = span.knots and reusing_columns.get() is not None
        lines = _lines(span) @ coefficients if kept else _transformed(span, coefficients)
        return np.pad(lines, [(0, max(high - len(lines), 0)), (0, 0)])[low:high]
    if span.uneven is None:
        return _applied(Span(span.track, range(span.first, span.last + 1)), span.taps(coefficients), low, high)
    steps = span._replace(track=span.uneven.track, uneven=None)
    rows = span.uneven.ends[slice(*span.uneven.ends.searchsorted((low, high)))]
    out = np.zeros((high - low, coefficients.shape[1]))
    if len(rows):
        out[rows - low] = span.uneven.summed(rows, partial(_applied, steps, coefficients))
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
    discounts : ndarray or None
        The part of `weights` that is due to forgetting. Such a row counts for less, and is no noisier.
    forgetting : float
        Below 1 if the weights are just its powers, counted back from the last row, so that correlations still serve.
    """

    spans: list[Span]
    flat: int
    target: Track
    rows: Array
    starts: Array
    weights: Array | None = None
    forgotten: int = 0
    discounts: Array | None = None
    forgetting: float = 1.0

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

    @cached_property
    def irregular(self) -> bool:
        """Whether any span is, so that Z must be written out."""
        return any(span.irregular for span in self.spans)

    @property
    def extent(self) -> int:
        """The positions from the first row that is used to the last."""
        return int(self.rows[-1] - self.rows[0] + 1)

    @property
    def dof(self) -> int:
        """The rows that are left once the flat effects are integrated out."""
        return self.forgotten + (len(self.rows) if self.discounts is None else round(self.discounts.sum())) - self.flat

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights that correlations of the series cannot allow for."""
        return self.weights is not None and self.forgetting == 1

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
            if span.irregular:
                out += _applied(span, coefficients[columns], low, high)
                continue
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
