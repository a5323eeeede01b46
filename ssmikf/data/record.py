"""One experiment: an output, its inputs and its regressors on a common grid."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..kalman.compiled import Array
from .columns import Column, as_columns, match_names
from .timeline import Timeline, as_stamps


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
        first, last = max(low, self.start), min(high, self.stop)
        if first < last:
            out[first - low : last - low] = self.values[first - self.start : last - self.start]
        return out

    def trimmed(self) -> "Track":
        """Drop missing values from both ends."""
        if not np.isnan(self.values[0] + self.values[-1]):
            return self
        known = np.flatnonzero(~np.isnan(self.values))
        return Track(self.values[known[0] : known[-1] + 1], self.start + int(known[0]))

    def updated(self, new: "Track", since: int) -> "Track":
        """Take the values that `new` has from position `since` on, and any that are missing here."""
        low, high = min(self.start, new.start), max(self.stop, new.stop)
        old, fresh = self.window(low, high, np.nan), new.window(low, high, np.nan)
        keep = np.isnan(fresh) | ((np.arange(low, high) < since) & ~np.isnan(old))
        return Track(np.where(keep, old, fresh), low)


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
        The precision of each row's innovation; 1 past its end.
    forgotten : int
        How many rows came before position 0 and are no longer held.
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

    def __len__(self) -> int:
        return len(self.output)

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
            forgotten=self.forgotten + first,
        )

    def after(self, other: "Record") -> "Record":
        """Return this record with its trend's clock set by another's, where labels allow."""
        mine, theirs = self.timeline, other.timeline
        if mine and theirs and len(self) > 1 and theirs.comparable(mine):
            return replace(self, epoch=other.epoch + theirs.offset(mine))
        return self

    def labels(self, positions: Array) -> pd.Index:
        """Return the labels of grid positions."""
        return pd.Index(positions + self.forgotten) if self.timeline is None else self.timeline.labels(positions)

    def wrap(self, values: Array, positions: Array, name: str | None = None) -> Any:
        """Return `values` as pandas if the data were labelled, and unchanged if not."""
        if self.timeline is None:
            return values
        index = self.labels(positions)
        return pd.Series(values, index, name=name) if values.ndim == 1 else pd.DataFrame(values, index)

    def position(self, key: Any, last: bool = False) -> int:
        """Return the position that a key names. As in statsmodels, an integer is a position."""
        if isinstance(key, int | np.integer):
            return int(key) + (len(self) if key < 0 else 0)
        if self.timeline is None:
            raise ValueError(f"the data have no labels, so {key!r} must be an integer position")
        return self.timeline.position(key, last)


def align(endog: Any, inputs: Any, exog: Any = None, like: Record | None = None) -> Record:
    """Put users' series on one grid.

    With `like`, columns are matched to that record's by name, and `endog` may be None.
    """
    if inputs is None:
        raise ValueError("inputs are required")
    drivers = _columns(inputs, "u", None if like is None else like.inputs, "inputs")
    regressors = _columns(exog, "x", None if like is None else like.exog, "exog")
    if endog is None:
        output = drivers[0]._replace(values=np.full(drivers[0].values.shape, np.nan))
    else:
        output = _one_output(endog)
    columns = [output, *drivers, *regressors]
    for column in columns[endog is None :]:
        if column.values.ndim == 0:
            raise ValueError(f"{column.name!r} must be a series, not a single number")
        if np.isnan(column.values).all():
            raise ValueError(f"column {column.name!r} is empty: every value is missing")
    columns = _share_labels(columns)
    timeline, given = None, None
    if columns[0].labels is None:
        tracks = [Track(column.values) for column in columns]
    else:
        finest = max(columns[1 : 1 + len(drivers)], key=lambda column: len(column.values))
        timeline = Timeline.infer(finest.labels, finest.name)
        given = np.sort(timeline.locate(columns[0].labels, output.name))
        timeline, given = timeline.shifted(given[0]), given - given[0]
        tracks = [place_column(column, timeline) for column in columns]
    named = [(column.name, track.trimmed()) for column, track in zip(columns[1:], tracks[1:])]
    record = Record(
        output.name if like is None else like.name,
        tracks[0].values,
        dict(named[: len(drivers)]),
        dict(named[len(drivers) :]),
        timeline,
        None if given is None or len(given) == len(tracks[0].values) else given,
    )
    for name, track in named:
        if track.stop <= 0 or track.start >= len(record):
            ends = record.labels(np.array([track.start, track.stop - 1, 0, len(record) - 1]))
            raise ValueError(
                f"{name!r} ({ends[0]} to {ends[1]}) and {record.name!r} ({ends[2]} to {ends[3]}) have no overlap"
            )
    return record


def continued(record: Record, inputs: Any, exog: Any, steps: int, endog: Any = None, lead: int = 0) -> Record:
    """Return `record` with later data added.

    Labelled series go where their labels say. Others follow the output's last row, and a single
    number holds for `steps` rows and `lead` more.
    """
    end = len(record)

    def place(column: Column, positions: Array | None = None) -> Track:
        if column.values.ndim == 0:
            return Track(np.full(steps + max(lead, 0), column.values), end)
        if column.labels is not None and (record.timeline or column.labels.dtype.kind in "iu"):
            track = place_column(column._replace(labels=as_stamps(column.labels, column.name)), record.timeline)
            return track if record.timeline else track._replace(start=track.start - record.forgotten)
        if positions is not None and len(positions) == len(column.values):
            return _scatter(column, positions)
        if len(column.values) > steps and len(column.values) >= record.forgotten + end + steps:
            return Track(column.values, -record.forgotten)  # the history comes first
        return Track(column.values, end)

    output, given, positions = record.output, record.given, None
    if endog is not None:
        new = _one_output(endog)
        new = new._replace(values=np.atleast_1d(new.values))
        if new.labels is None or record.timeline is None:
            positions = end + np.arange(len(new.values))
        else:
            positions = record.timeline.locate(as_stamps(new.labels, new.name), new.name)
        if positions.min() < end:
            stamps = record.labels(np.array([positions.min(), end - 1]))
            raise ValueError(f"new data start at {stamps[0]}, but the model's already run to {stamps[1]}")
        steps = int(positions.max()) + 1 - end
        output = np.append(output, _scatter(new, positions).window(end, end + steps, np.nan))
        if given is not None or len(positions) < steps:
            given = np.append(np.arange(end) if given is None else given, np.sort(positions))

    def merge(old: dict[str, Track], data: Any, stem: str, what: str) -> dict[str, Track]:
        if data is None:
            return old
        if np.isscalar(data):
            data = dict.fromkeys(old, data)
        columns = _columns(data, stem, old, what)
        return {c.name: old[c.name].updated(place(c, positions), end).trimmed() for c in columns}

    inputs, exog = merge(record.inputs, inputs, "u", "inputs"), merge(record.exog, exog, "x", "exog")
    return replace(record, output=output, inputs=inputs, exog=exog, given=given)


def spliced(record: Record, pieces: list[Record]) -> Record:
    """Return a record carried on by pieces that `Record.since` and `continued` made from it, in order."""

    def join(tracks: list[Track]) -> Track:
        stop = max(piece.forgotten + track.stop for piece, track in zip(pieces, tracks[1:]))
        out = Track(tracks[0].window(tracks[0].start, max(stop, tracks[0].stop), np.nan).copy(), tracks[0].start)
        for piece, track in zip(pieces, tracks[1:]):
            out.window(piece.forgotten + track.start, piece.forgotten + track.stop)[:] = track.values
        return out

    everything, given = [record, *pieces], None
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


def _one_output(endog: Any) -> Column:
    columns = as_columns(endog, "y")
    if len(columns) > 1:
        raise ValueError(f"endog must be one series, but has {len(columns)} columns")
    return columns[0]


def _columns(data: Any, stem: str, known: dict[str, Track] | None, what: str) -> list[Column]:
    columns = [] if data is None else as_columns(data, stem)
    if known is None:
        return columns
    if columns and not known:
        raise ValueError(f"the model has no {what}")
    return match_names(columns, list(known), what)


def _share_labels(columns: list[Column]) -> list[Column]:
    """Give series without labels those of the first series that has some."""
    donor = next((column for column in columns if column.labels is not None), columns[0])
    for column in columns:
        if column.labels is None and len(column.values) != len(donor.values):
            raise ValueError(
                f"{column.name!r} has {len(column.values)} rows and {donor.name!r} has {len(donor.values)}; "
                "series of different lengths need labels to be aligned by"
            )
    if donor.labels is None:
        return columns
    return [c._replace(labels=as_stamps(donor.labels if c.labels is None else c.labels, c.name)) for c in columns]


def place_column(column: Column, timeline: Timeline | None) -> Track:
    """Put a labelled column on a grid, with NaN in its gaps."""
    positions = np.asarray(column.labels) if timeline is None else timeline.locate(column.labels, column.name)
    return _scatter(column, positions)


def _scatter(column: Column, positions: Array) -> Track:
    if (np.diff(positions) == 1).all():
        return Track(column.values, int(positions[0]))
    start = int(positions.min())
    crowded = np.flatnonzero(np.bincount(positions - start) > 1)
    if len(crowded) and column.labels is not None:
        first, second = column.labels[positions == crowded[0] + start][:2]
        raise ValueError(f"{column.name!r} has two stamps within one step of the inputs: {first} and {second}")
    values = np.full(int(positions.max()) + 1 - start, np.nan)
    values[positions - start] = column.values
    return Track(values, start)
