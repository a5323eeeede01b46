"""One experiment: an output, its inputs and its regressors on a common grid."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..kalman.compiled import Array
from .conventions import Conventions
from .spectrum import Spectrum
from .time.periods import Periods
from .time.timeline import ROWS, Timeline, check_horizon
from .values.columns import Column


class Track(NamedTuple):
    """Values at positions `start`, `start` + 1, ..."""

    values: Array
    start: int = 0

    @property
    def stop(self) -> int:
        """The position after the last."""
        return self.start + len(self.values)

    def window(self, low: int, high: int, fill: float = 0.0) -> Array:
        """Return positions `low` to `high` - 1, with `fill` outside the track. It may be a view."""
        if self.start <= low and high <= self.stop:
            return self.values[low - self.start : high - self.start]
        out = np.full(high - low, fill)
        first = max(low, self.start)
        last = min(high, self.stop)
        if first < last:
            out[first - low : last - low] = self.values[first - self.start : last - self.start]
        return out

    def trimmed(self) -> "Track":
        """Drop missing values from both ends."""
        if not np.isnan(self.values[0] + self.values[-1]):
            return self
        known = np.flatnonzero(~np.isnan(self.values))
        return Track(self.values[known[0] : known[-1] + 1], self.start + int(known[0])) if len(known) else self

    def updated(self, new: "Track", since: int) -> "Track":
        """Take the values that `new` has from position `since` on, and any that are missing here."""
        low = min(self.start, new.start)
        high = max(self.stop, new.stop)
        old = self.window(low, high, np.nan)
        fresh = new.window(low, high, np.nan)
        keep = np.isnan(fresh) | ((np.arange(low, high) < since) & ~np.isnan(old))
        return Track(np.where(keep, old, fresh), low)


class Forgetting(NamedTuple):
    """A row that lies k rows before position `present` counts `factor`^k times in the likelihood."""

    factor: float
    present: int


@dataclass(frozen=True)
class Record:
    """Series on a grid whose position 0 is the output's first row. NaN marks what is unknown.

    Attributes
    ----------
    name : str
        The output's name.
    output : ndarray
    inputs, exog : dict of Track
    timeline : Timeline or None
        None if no series had labels.
    given : ndarray or None
        The positions that the user's output had rows for; None if it had all.
    epoch : float
        How many steps of a linear trend have passed before position 0.
    outliers : ndarray
        Positions whose output is not to be believed.
    weights : ndarray or None
        The precision of each row's innovation, or its exposure or trials; 1 past its end.
    forgotten : int
        How many rows came before position 0 and are no longer held.
    conventions : Conventions
        How the user's columns were read.
    periods : Periods or None
        Those of an output that is a sum or a mean. Each value is held at the last position of its period.
    constant : str
        Which of the conventions' `constants` is its own, if any.
    means : dict of float
        Where it has a level of its own, what stands for each input before it was recorded.
    forgetting : Forgetting or None
    spectrum : Spectrum or None
        If there is one, the first rows are those of a frequency response, and not times.
    """

    name: str
    output: Array
    inputs: dict[str, Track]
    exog: dict[str, Track]
    timeline: Timeline | None
    given: Array | None = None
    epoch: float = 0.0
    outliers: Array = field(default_factory=lambda: np.arange(0))
    weights: Array | None = None
    forgotten: int = 0
    conventions: Conventions = field(default_factory=Conventions)
    periods: Periods | None = None
    constant: str = ""
    means: dict[str, float] = field(default_factory=dict)
    forgetting: Forgetting | None = None
    spectrum: Spectrum | None = None

    def __len__(self) -> int:
        return len(self.output)

    def constants(self, rows: int) -> dict[str, Array]:
        """Return so many rows of the regressors that give each of several records its own constant."""
        return {name: np.full(rows, float(name == self.constant)) for name in self.conventions.constants}

    def sizes(self, low: int, high: int) -> Array:
        """Return `weights` at positions `low` to `high` - 1."""
        return Track(np.ones(1) if self.weights is None else self.weights).window(low, high, 1.0)

    def discounts(self, positions: Array) -> Array:
        """Return how much forgetting leaves of some rows."""
        factor, present = self.forgetting or (1.0, 0)
        return factor ** np.maximum(present - positions, 0.0)

    def notes(self) -> list[str]:
        """Return lines for a summary on how the data were read."""
        lines = self.conventions.notes(self.name)
        if self.forgetting:
            lines.append(f"Each row counts {self.forgetting.factor:.12g} times the next, but in the residual tests.")
        return lines

    def since(self, first: int, history: int) -> "Record":
        """Return the record from row `first` on, with so many earlier rows of its inputs."""

        def cut(tracks: dict[str, Track]) -> dict[str, Track]:
            lows = {name: min(max(track.start, first - history), track.stop - 1) for name, track in tracks.items()}
            return {name: Track(tracks[name].window(low, tracks[name].stop), low - first) for name, low in lows.items()}

        given = None if self.given is None else self.given[self.given.searchsorted(first) :] - first
        return Record(
            self.name,
            self.output[first:],
            cut(self.inputs),
            cut(self.exog),
            self.timeline and self.timeline.shifted(first),
            given,
            self.epoch + first,
            self.outliers[self.outliers.searchsorted(first) :] - first,
            None if self.weights is None else self.sizes(first, len(self)),
            forgotten=self.forgotten + first,
            conventions=self.conventions,
        )

    def after(self, other: "Record") -> "Record":
        """Return this record with its trend's clock set by another's, where labels allow."""
        mine = self.timeline
        theirs = other.timeline
        if mine and theirs and len(self) > 1 and theirs.comparable(mine):
            return replace(self, epoch=other.epoch + theirs.offset(mine))
        return self

    def labels(self, positions: Array) -> pd.Index:
        """Return the labels of grid positions."""
        return pd.Index(positions + self.forgotten) if self.timeline is None else self.timeline.labels(positions)

    @cached_property
    def period_length(self) -> int:
        """The usual number of steps that a value of the output covers."""
        return 1 if self.periods is None else self.periods.length(self.timeline or ROWS)

    def edges(self, low: int, high: int) -> Array:
        """Return the first position of each period that ends at `low` to `high` - 1, and the one after the last."""
        if self.periods is None:
            return np.arange(low, high + 1)
        return self.periods.between(low, high, self.timeline or ROWS)[1]

    def period_start(self, position: int) -> int:
        """Return the first position, from this one on, at which a period of the output starts."""
        return position if self.periods is None else int(self.ends_after(1, position - 1)[0]) + 1

    def reported(self, positions: Array) -> tuple[Array | slice, pd.Index]:
        """Return which of some sorted positions stand for a value of the output, and the labels of those."""
        if self.periods is None or len(positions) == 0:
            return slice(None), self.labels(positions)
        numbers, edges = self.periods.between(positions[0], positions[-1] + 1, self.timeline or ROWS)
        _, rows, which = np.intersect1d(positions, edges[1:] - 1, return_indices=True)
        return rows, self.periods.stamps.labels(numbers[which])

    def ends_after(self, count: int, start: int | None = None) -> Array:
        """Return the positions of `count` values of the output, from position `start` on or else after its last."""
        start = len(self) if start is None else start
        check_horizon(count * self.period_length, self.forgotten + len(self))
        if self.periods is None:
            return start + np.arange(count)
        grid = self.timeline or ROWS
        first = self.periods.number(start, grid)
        return self.periods.edges(first + 1 + np.arange(count), grid, self.name) - 1

    def pooled(self, track: Track) -> Track:
        """Return a regressor's sum or mean over each period that it covers, where the output's is held."""
        if self.periods is None:
            return track
        edges = self.edges(track.start, track.stop)
        values = np.full(len(track.values), np.nan)
        if len(edges) > 1:
            sums = np.add.reduceat(track.window(edges[0], edges[-1], np.nan), edges[:-1] - edges[0])
            values[edges[1:] - 1 - track.start] = sums / (np.diff(edges) if self.conventions.aggregate == "mean" else 1)
        return Track(values, track.start)

    def per_period(self, column: Column) -> Track:
        """Place a regressor that has a value for each of the output's periods; without labels, for the next ones."""
        if column.labels is None:
            stops = self.ends_after(len(column.values)) + 1
            starts = np.append(len(self), stops[:-1])
        else:
            starts, stops = self.periods.spans(column.labels, self.timeline or ROWS, column.name)  # type: ignore[union-attr]
        values = np.full(stops.max() - starts.min(), np.nan)
        values[stops - 1 - starts.min()] = column.values
        return Track(values, int(starts.min()))

    def wrap(self, values: Array, positions: Array, name: str | None = None) -> Any:
        """Return `values` as pandas if the data were labelled, and unchanged if not."""
        if self.timeline is None:
            return values if self.periods is None else values[self.reported(positions)[0]]
        rows, index = self.reported(positions)
        return pd.Series(values[rows], index, name=name) if values.ndim == 1 else pd.DataFrame(values[rows], index)

    def position(self, key: Any, last: bool = False) -> int:
        """Return the position that a key names. As in statsmodels, an integer is a position."""
        if isinstance(key, int | np.integer):
            return int(key) + (len(self) if key < 0 else 0)
        if self.timeline is None:
            raise ValueError(f"the data have no labels, so {key!r} must be an integer position")
        if self.periods is not None:
            number = self.periods.stamps.position(key, last)
            return int(self.periods.edges(np.array([number + 1]), self.timeline, self.name)[0]) - 1
        return self.timeline.position(key, last)


def spliced(record: Record, pieces: list[Record]) -> Record:
    """Return a record carried on by pieces that `Record.since` and `continued` made from it, in order."""

    def join(tracks: list[Track]) -> Track:
        stop = max(piece.forgotten + track.stop for piece, track in zip(pieces, tracks[1:]))
        out = Track(tracks[0].window(tracks[0].start, max(stop, tracks[0].stop), np.nan).copy(), tracks[0].start)
        for piece, track in zip(pieces, tracks[1:]):
            out.window(piece.forgotten + track.start, piece.forgotten + track.stop)[:] = track.values
        return out

    everything = [record, *pieces]
    given = None
    if any(each.given is not None for each in everything):
        rows = [each.forgotten + (np.arange(len(each)) if each.given is None else each.given) for each in everything]
        given = np.unique(np.concatenate(rows))
    return replace(
        record,
        output=join([Track(each.output) for each in everything]).values,
        inputs={name: join([each.inputs[name] for each in everything]) for name in record.inputs},
        exog={name: join([each.exog[name] for each in everything]) for name in record.exog},
        given=given,
    )
