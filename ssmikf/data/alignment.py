"""From a user's series to a record."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .between import advice, filled, find_periods, refuse_sparse
from .conventions import Conventions
from .grid import choose_grid, locate_output, refuse_strays, scatter
from .periodic import in_steady_state
from .record import Record, Track
from .time.periods import Periods, instants_on, own_timeline
from .time.stamps import as_stamps
from .time.timeline import MONTHLY, ROWS, Timeline
from .values.categories import joined
from .values.codes import Extent, customary, jumps_with
from .values.columns import Column, match_names, refuse_single_row, split_columns

_MANY_INPUTS = 50
_CALENDAR_UNITS = 1, 60, 3600, 86_400, 604_800  # a second to a week
_STEMS = {"inputs": "u", "exog": "x"}


def align(
    endog: Any, inputs: Any, exog: Any = None, like: Record | None = None, conventions: Conventions | None = None
) -> Record:
    """Put users' series on one grid.

    With `like`, columns are matched to that record's by name and read as its were, and `endog` may be None.
    """
    if inputs is None:
        raise ValueError("inputs are required")
    output = None if endog is None else one_output(endog, like)
    if like is None:
        drivers = _first_columns(inputs, "inputs")
        regressors = _first_columns(exog, "exog")
        conventions = (conventions or Conventions()).settled(output, drivers, regressors)  # type: ignore[arg-type]
    else:
        drivers = matched(inputs, like, "inputs")
        regressors = matched(exog, like, "exog")
        conventions = like.conventions
    columns = [conventions.read(column) for column in (*drivers, *regressors)]
    output = output and conventions.read_output(output)
    given = [*filter(None, [output]), *columns]
    for column in given:
        if column.values.ndim == 0:
            raise ValueError(f"{column.name!r} must be a series, not a single number")
        if np.isnan(column.values).all() and not (like and conventions.between.get(column.name) == "zero"):
            raise ValueError(f"column {column.name!r} is empty: every value is missing")
    conventions = replace(conventions, coded={column.name: column.coded for column in given if column.coded})
    labelled = any(column.labels is not None for column in given)
    output, columns = _share_labels(output, columns, conventions)
    record = _frame(output, columns[: len(drivers)], conventions, labelled, like)
    record = _filled_in(record, output, columns[: len(drivers)], columns[len(drivers) :])
    return in_steady_state(record, required=like is None)


def align_records(records: Sequence[Sequence[Any]], conventions: Conventions) -> list[Record]:
    """Align several (endog, inputs) or (endog, inputs, exog). A category has the levels that occur in any of them."""
    triples = [(*record, None)[:3] for record in records]
    for place, what in (1, "inputs"), (2, "exog"):
        tables = [_first_columns(triple[place], what) for triple in triples]
        names = [column.name for column in tables[0]]
        for columns in zip(*(match_names(table, names, what) for table in tables)):
            conventions = conventions.with_levels(joined(columns), what == "inputs")
    first = align(*triples[0], conventions=conventions)  # type: ignore[misc]
    return [first, *(align(*triple, like=first).after(first) for triple in triples[1:])]  # type: ignore[misc]


def _first_columns(data: Any, what: str) -> list[Column]:
    refuse_single_row(data, what)
    return [] if data is None else split_columns(data, _STEMS[what])


def _filled_in(record: Record, output: Column | None, inputs: list[Column], exog: list[Column]) -> Record:
    """Add the inputs and regressors to a record from `_frame`, and screen every series for codes."""
    conventions = record.conventions
    tracks: dict[str, dict[str, Track]] = {"inputs": {}, "exog": {}}
    periods = {}
    extents = {}
    for what, columns in ("inputs", inputs), ("exog", exog):
        for column in columns:
            placed, own = _tracks(column, record, what == "inputs")
            tracks[what] |= {name: track.trimmed() for name, track in placed.items()}
            if own is not None:
                periods[column.name] = own
            answered = partial(_answered, next(iter(placed.values())), [Track(record.output)], True, len(record))
            extents[column.name] = conventions.screened(column, answered)
    record = replace(record, inputs=tracks["inputs"], exog=tracks["exog"])
    _refuse_disjoint(record)
    if output is not None:
        causes = [*record.inputs.values(), *record.exog.values()]
        answered = partial(_answered, Track(record.output), causes, False, len(record))
        extents[output.name] = conventions.screened(output, answered)
    return replace(record, conventions=replace(conventions, extents=extents | conventions.extents, periods=periods))


def _tracks(column: Column, record: Record, lagged: bool) -> tuple[dict[str, Track], Periods | None]:
    """Return the tracks that a column gives, one for each level of a category, and any periods that it has."""
    conventions = record.conventions
    grid = record.timeline or ROWS
    name = column.name
    if conventions.fills(name):
        column = column.written()
        rule = conventions.between[name]
        periods = _known(conventions.periods.get(name), column) or find_periods(
            column, rule, grid, (0, len(record) - 1)
        )
        tracks = {each.name: filled(each, rule, grid, periods, len(record)) for each in conventions.expanded(column)}
    else:
        # A regressor may have a value for each period of an aggregated output, and not for each step.
        by_periods = record.periods is not None and not lagged and name not in conventions.between
        coarse = by_period(column, grid) if by_periods else column
        periods = record.periods if record.periods and by_periods and record.periods.holds(coarse.labels) else None
        whole = record.per_period(coarse) if periods else _placed(column, record, lagged)
        parts = conventions.expanded(column._replace(values=whole.values))
        tracks = {each.name: Track(each.values, whole.start) for each in parts}
        if periods:
            return tracks, periods
    return tracks if lagged else {each: record.pooled(track) for each, track in tracks.items()}, periods


def _known(periods: Periods | None, column: Column) -> Periods | None:
    """Return the periods of an earlier record, if they suit this one. It may be too short to tell."""
    return periods if periods and not periods.irregular and periods.holds(column.labels) else None


def one_output(endog: Any, like: Record | None = None) -> Column:
    """Return the output as `split_columns` gives it, under the name that it has in `like`."""
    columns = split_columns(endog, "y")
    if len(columns) > 1:
        refuse_single_row(endog, "endog")
        raise ValueError(f"endog must be one series, but has {len(columns)} columns")
    return columns[0] if like is None else columns[0]._replace(name=like.name)


def matched(data: Any, like: Record, what: str) -> list[Column]:
    """Return new "inputs" or "exog" as `split_columns` gives them, in the order of a record's."""
    names = like.conventions.sources(getattr(like, what))
    if data is not None and not names:
        inputs = like.conventions.sources(like.inputs)
        raise ValueError(f"the model has no exog, only the inputs {inputs}; pass their values as inputs=")
    if np.isscalar(data):
        data = dict.fromkeys(names, data)
    return match_names([] if data is None else split_columns(data, _STEMS[what]), names, what)


def refuse_crowd(records: list[Record]) -> None:
    """Refuse more inputs than rows, which would take hours to say nothing."""
    inputs = len(records[0].inputs)
    rows = sum(np.count_nonzero(~np.isnan(record.output)) for record in records)
    if inputs > max(rows, _MANY_INPUTS):
        raise ValueError(
            f"there are {inputs:,} inputs and only {rows:,} rows, too few for a response to each; "
            "use fewer inputs, or transpose the table if time runs along its rows"
        )


def _answered(track: Track, others: list[Track], later: bool, length: int, value: float) -> bool:
    """Return whether any of the `others` jumps when `track` takes a value, in the first `length` positions."""
    if not later and (value < 0 or customary(value)) and Extent.of(track.values).varied:
        return False  # nature does not choose round numbers for an output
    there = track.window(0, length, np.nan) == value
    onsets = np.flatnonzero(np.diff(there, prepend=False) & there)
    for other in others:
        values = other.window(0, length, np.nan)
        # When a logger fails, every series takes its code at once, and that is no answer.
        meanwhile = np.unique(values[there & ~np.isnan(values)])
        coded = len(meanwhile) == 1 and (there.sum() > 1 or customary(meanwhile[0])) and meanwhile[0] != 0
        if jumps_with(onsets, np.where((values == value) | (there & coded), np.nan, values), later):
            return True
    return False


def _frame(
    output: Column | None, drivers: list[Column], conventions: Conventions, labelled: bool, like: Record | None
) -> Record:
    """Return a record that holds only the output, or blank rows for the span of the inputs if there is none."""
    grid = choose_grid(output, drivers, conventions) if labelled else ROWS
    plain = [column for column in drivers if not conventions.fills(column.name)]
    if output is None and like is not None and like.timeline is not None and labelled and not plain:
        grid = like.timeline
    if grid is None:
        raise ValueError(f"no series is regular enough to give the step; resample {drivers[0].name!r} first")
    name = like.name if like else output.name  # type: ignore[union-attr]
    periods: Periods | None = None
    given = None
    if output is None:
        low, high = _covered(plain[:1] or drivers, grid)
        if plain and labelled:
            given = grid.locate(plain[0].labels, plain[0].name)
            refuse_strays(plain[0], given)
            given = np.sort(given)
        track = Track(np.full(high + 1 - low, np.nan), low)
        periods = like.periods if like else None
        if like and periods and not grid.comparable(like.timeline or ROWS):
            raise ValueError("the output is aggregated, so the inputs must be labelled as the model's were")
    elif conventions.aggregate in ("sum", "mean"):
        output = by_period(output, grid)
        periods = _known(like.periods, output) if like else None
        periods = periods or Periods.find(output.labels, name, grid, _covered(plain or drivers, grid))
        refuse_strays(output, periods.stamps.locate(output.labels, name))
        starts, stops = periods.spans(output.labels, grid, name)
        if (stops - starts).min() < 1 or (stops - starts).max() < 2:
            raise ValueError(f"aggregate needs an output that is coarser than the inputs, and {name!r} is not")
        given = np.sort(stops - 1)
        track = Track(scatter(output, stops - 1).window(starts.min(), stops.max(), np.nan), int(starts.min()))
    elif not labelled:
        track = Track(output.values)
    else:
        positions = locate_output(output, plain or drivers, grid)
        sparse = np.ptp(positions) >= len(positions)
        for column in plain if sparse else ():  # their span excuses the output's, so it must be sound first
            refuse_strays(column, instants_on(grid, column.labels, column.name).astype(np.int64))
        refuse_strays(output, positions, _covered(plain or drivers, grid) if sparse else None)
        given = np.sort(positions)
        track = scatter(output, positions)
        if conventions.aggregate is None and like is None and (sparse or np.isnan(output.values).mean() > 0.6):
            _warn_of_periods(by_period(output, grid), grid)
    if not labelled and track.start:  # the first period would begin before the first row
        track = Track(track.window(0, track.stop, np.nan))
    given = None if given is None or len(given) == len(track.values) else given - track.start
    timeline = grid.shifted(track.start) if labelled else None
    return Record(name, track.values, {}, {}, timeline, given, conventions=conventions, periods=periods)


def by_period(column: Column, grid: Timeline) -> Column:
    """Drop the blank rows of a coarse series that shares a table with finer ones."""
    blanks = np.isnan(column.values).mean() >= 0.5
    own = own_timeline(column.labels, column.name) if blanks else None
    return column.written() if own is not None and own.seconds() < 1.5 * grid.seconds() else column


def _covered(columns: list[Column], grid: Timeline) -> tuple[int, int]:
    """Return the first and last positions that any of the columns has a stamp for."""
    ends = [
        instants_on(grid, column.labels[[column.labels.argmin(), column.labels.argmax()]], column.name)
        if column.labels is not None
        else np.array([0, len(column.values) - 1])
        for column in columns
    ]
    return int(np.floor(np.min(ends))), int(np.floor(np.max(ends)))


def _placed(column: Column, record: Record, lagged: bool) -> Track:
    """Put a column that has no rule between its stamps on a record's grid."""
    name = column.name
    grid = record.timeline or ROWS
    conventions = record.conventions
    if column.labels is None:
        track = Track(column.values)
    else:
        try:
            positions = grid.locate(column.labels, name)
        except ValueError as error:
            if "steps from" in str(error):
                raise
            raise ValueError(f"{error}; if it is coarser or logged on change, {advice(name)}") from None
        dense = lagged and name not in conventions.between
        refuse_strays(column, positions, None if dense else (0, len(record) - 1))
        track = scatter(column, positions)
    if (lagged or record.periods is not None) and name not in conventions.between:
        refuse_sparse(name, track.trimmed().values)
    return track


def _warn_of_periods(output: Column, grid: Timeline) -> None:
    """Warn of an output that is stamped as `resample` stamps its totals, and is about to be read as point samples."""
    own = own_timeline(output.labels, output.name, grid)
    if own is None or grid.seconds() > 0.75 * own.seconds():
        return
    months = own.clock in MONTHLY and (own.clock != "month" or own.anchor.day[0] == 1)
    # Only the stamps can tell, since a file keeps no `freq`.
    whole = output.labels.dtype.kind not in "iuf" and round(own.seconds(), 6) in _CALENDAR_UNITS  # type: ignore[union-attr]
    if months or whole or own.clock == "period":
        warnings.warn(
            f"{output.name!r} has a value for each calendar period, and is read as sampled at its stamps; pass "
            "aggregate='sum' or 'mean' (--aggregate) if its values cover the periods, or 'none' if they do not",
            stacklevel=5,
        )


def _refuse_disjoint(record: Record) -> None:
    for name, track in (*record.inputs.items(), *record.exog.items()):
        if track.stop <= 0 or track.start >= len(record):
            ends = record.labels(np.array([track.start, track.stop - 1, 0, len(record) - 1]))
            raise ValueError(
                f"{name!r} ({ends[0]} to {ends[1]}) and {record.name!r} ({ends[2]} to {ends[3]}) have no overlap"
            )


def _share_labels(
    output: Column | None, others: list[Column], conventions: Conventions
) -> tuple[Column | None, list[Column]]:
    """Give series without labels those of the first that has some, or where a rule needs them, row numbers."""
    columns = [*filter(None, [output]), *others]
    donors = [column for column in columns if column.labels is not None]
    aggregated = conventions.aggregate in ("sum", "mean")
    longest = max(len(column.values) for column in columns)
    stamps: dict[int, pd.Index] = {}
    out = []
    for column in columns:
        rows = len(column.values)
        donor = column if column.labels is not None else (donors or columns)[0]
        if aggregated and column.labels is None:
            donor = next((each for each in donors if len(each.values) == rows), donor)
        if aggregated and not donors and longest % rows == 0:
            column = column._replace(labels=pd.RangeIndex(0, longest, longest // rows))
        elif rows != len(donor.values):
            raise ValueError(_unequal(column, donor, len(others)))
        elif donors:
            if id(donor.labels) not in stamps:
                stamps[id(donor.labels)] = as_stamps(donor.labels, column.name)
            column = column._replace(labels=stamps[id(donor.labels)])
        elif conventions.fills(column.name):
            column = column._replace(labels=pd.RangeIndex(rows))
        out.append(column)
    return (None, out) if output is None else (out[0], out[1:])


def _unequal(column: Column, donor: Column, count: int) -> str:
    sizes = f"{column.name!r} has {len(column.values)} rows and {donor.name!r} has {len(donor.values)}"
    if count == len(donor.values) > 2:
        return f"{sizes}, as many as there are columns; time runs down the rows, so transpose the array"
    return f"{sizes}; series of different lengths need labels to be aligned by"
