"""Later data for a record: more rows of its output, or the future of its inputs."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..kalman.compiled import Array
from .alignment import by_period, matched, one_output
from .between import filled, refuse_sparse
from .conventions import Conventions
from .grid import refuse_strays, scatter
from .record import Record, Track
from .time.stamps import as_stamps
from .time.timeline import ROWS, check_horizon
from .values.codes import certain, customary
from .values.columns import Column

_FARTHEST = 1_000_000  # steps that new data may skip, if that is over ten times the record


def continued(record: Record, inputs: Any, exog: Any, steps: int, endog: Any = None, lead: int = 0) -> Record:
    """Return `record` with later data added.

    Labelled series go where their labels say. Others follow the output's last row, and a single
    number holds for `steps` rows and `lead` more.
    """
    end = len(record)
    check_horizon(steps, record.forgotten + end)
    longer = record
    positions = None
    if endog is not None:
        longer, positions = _with_output(record, endog)
        steps = len(longer) - end
    placer = _Placer(record, steps, max(lead, 0), positions)
    return replace(longer, inputs=placer.merged(inputs, "inputs"), exog=placer.merged(exog, "exog"))


def later_output(column: Column, conventions: Conventions) -> Column:
    """Read more values of an output, as `split_columns` gives them, and screen them for codes."""
    column = conventions.read_output(column)
    column = column._replace(values=np.atleast_1d(column.values))
    conventions.screened(column, lambda value: value > 0 and not customary(value))
    return column


def _with_output(record: Record, endog: Any) -> tuple[Record, Array]:
    """Return the record with more rows of output, and their positions."""
    end = len(record)
    new = later_output(one_output(endog, record), record.conventions)
    if new.labels is None or record.timeline is None:
        positions = record.ends_after(len(new.values))
    elif record.periods is not None:
        new = by_period(new._replace(labels=as_stamps(new.labels, new.name)), record.timeline)
        positions = record.periods.spans(new.labels, record.timeline, new.name)[1] - 1
    else:
        positions = record.timeline.locate(as_stamps(new.labels, new.name), new.name)
    if positions.min() < end:
        stamps = record.labels(np.array([positions.min(), end - 1]))
        raise ValueError(f"new data start at {stamps[0]}, but the model's already run to {stamps[1]}")
    _refuse_far(record, new, positions)
    stop = int(positions.max()) + 1
    output = np.append(record.output, scatter(new, positions).window(end, stop, np.nan))
    given = record.given
    if given is not None or len(positions) < stop - end:
        given = np.append(np.arange(end) if given is None else given, np.sort(positions))
    return replace(record, output=output, given=given), positions


def _refuse_far(record: Record, column: Column, positions: Array) -> None:
    rows = record.forgotten + len(record) + len(positions)
    refuse_strays(column, positions, (-rows, 2 * rows + 1000))
    row = int(np.abs(positions).argmax())
    if abs(positions[row]) > max(10 * rows, _FARTHEST):
        raise ValueError(
            f"{column.name!r} is stamped {column.label(row)}, {abs(positions[row]):,} steps from the model's data"
        )


class _Placer:
    """Adds to the tracks of a record that runs on for `steps` rows. `positions` are those of any new output."""

    def __init__(self, record: Record, steps: int, lead: int, positions: Array | None) -> None:
        self.record = record
        self.steps = steps
        self.lead = lead
        self.positions = positions
        self.grid = record.timeline or ROWS.shifted(record.forgotten)

    def merged(self, data: Any, what: str) -> dict[str, Track]:
        """Return the record's "inputs" or "exog" with `data` added."""
        record = self.record
        conventions = record.conventions
        tracks: dict[str, Track] = dict(getattr(record, what))
        for column in [] if data is None else matched(data, record, what):
            name = column.name
            column = conventions.read(column)
            if column.values.ndim:
                conventions.screened(column, lambda value: False)
            elif conventions.screens(name) and np.isfinite(column.values) and certain(float(column.values)):
                conventions.screened(column._replace(values=column.values[None]), lambda value: False)
            for each in conventions.expanded(column):
                old = tracks[each.name]
                new = self._placed(each, name, old, what == "inputs")
                if what == "exog" and not self._by_period(name):
                    new = record.pooled(new)
                tracks[each.name] = old.updated(new, len(record)).trimmed()
        return tracks

    def _by_period(self, source: str) -> bool:
        """Return whether a regressor has a value for each period of an aggregated output."""
        return source in self.record.conventions.periods and not self.record.conventions.fills(source)

    def _placed(self, column: Column, source: str, old: Track, lagged: bool) -> Track:
        record = self.record
        conventions = record.conventions
        end = len(record)
        rule = conventions.between.get(source)
        labelled = column.labels is not None and (record.timeline is not None or column.labels.dtype.kind in "iu")
        if rule == "spread" and record.timeline is not None and not labelled:
            raise ValueError(f"{source!r} holds totals, so its new values need the labels of their periods")
        if column.values.ndim == 0:
            return Track(np.full(self.steps + self.lead, column.values), end)
        if labelled:
            column = column._replace(labels=as_stamps(column.labels, source) if len(column.values) else column.labels)
        if self._by_period(source):
            return record.per_period(by_period(column, self.grid) if labelled else column._replace(labels=None))
        if conventions.fills(source):
            grid = self.grid
            if not labelled:
                positions = self._positions(column, old)
                column = column._replace(labels=grid.labels(positions))
            periods = conventions.periods.get(source)
            return filled(column.written(), str(rule), grid, periods, end + self.steps + self.lead, old)
        if labelled:
            positions = self.grid.locate(column.labels, source)
            _refuse_far(record, column, positions)
        else:
            positions = self._positions(column, old)
        track = scatter(column, positions)
        if lagged and rule is None and not np.isnan(track.values).all():
            refuse_sparse(source, track.trimmed().values, later=True)
        return track

    def _positions(self, column: Column, old: Track) -> Array:
        """Return where values without labels go: after the last row, unless the history comes first."""
        record = self.record
        count = len(column.values)
        history = record.forgotten + len(record)
        if self.positions is not None and len(self.positions) == count and record.periods is None:
            return self.positions
        if count > self.steps and count >= history + self.steps:
            return np.arange(count) - record.forgotten
        if count > self.steps + self.lead and _repeats(column.values, old, record):
            raise ValueError(
                f"the {count:,} values of {column.name!r} repeat the history, and {self.steps:,} more are needed after "
                "it; pass the future values, alone or after the whole history"
            )
        return len(record) + np.arange(count)


def _repeats(values: Array, old: Track, record: Record) -> bool:
    """Return whether `values` are the old ones again: from the first row on, or up to the last."""
    for start in {-record.forgotten, old.start, len(record) - len(values), old.stop - len(values)}:
        known = old.window(start, start + len(values), np.nan)
        both = ~np.isnan(known + values)
        if both.sum() >= min(8, len(record)) and np.array_equal(known[both], values[both]):
            return bool(np.nanmin(values) < np.nanmax(values))  # a constant may well go on
    return False
