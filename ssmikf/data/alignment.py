"""From a user's series to a record."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .between import advice, filled, find_periods, refuse_sparse
from .codes import Extent, customary, jumps_with
from .columns import Column, match_names, refuse_single_row, split_columns
from .conventions import Conventions
from .grid import choose_grid, locate_output, refuse_strays, scatter
from .periods import Periods, instants_on, own_timeline
from .record import Record, Track
from .stamps import as_stamps
from .timeline import MONTHLY, ROWS, Timeline

_MANY_INPUTS = 50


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
        refuse_single_row(inputs, "inputs")
        refuse_single_row(exog, "exog")
        drivers = split_columns(inputs, "u")
        regressors = [] if exog is None else split_columns(exog, "x")
        conventions = (conventions or Conventions()).settled(output, drivers, regressors)  # type: ignore[arg-type]
    else:
        drivers = matched(inputs, like, "inputs")
        regressors = matched(exog, like, "exog")
        conventions = like.conventions
    columns = [conventions.read(column) for column in (*drivers, *regressors)]
    output = output and conventions.read_output(output)
    for column in filter(None, (output, *columns)):
        if column.values.ndim == 0:
            raise ValueError(f"{column.name!r} must be a series, not a single number")
        if np.isnan(column.values).all() and not (like and conventions.between.get(column.name) == "zero"):
            raise ValueError(f"column {column.name!r} is empty: every value is missing")

    coded = {column.name: count for column in filter(None, (output, *columns)) if (count := column.coded)}
    conventions = replace(conventions, coded=coded)
    labelled = any(column.labels is not None for column in filter(None, (output, *columns)))
    output, columns = _share_labels(output, columns, conventions)
    record = _frame(output, columns[: len(drivers)], conventions, labelled, like)
    grid = record.timeline or ROWS
    tracks: list[dict[str, Track]] = [{}, {}]
    periods: dict[str, Periods] = {}
    extents = {}
    for k, column in enumerate(columns):
        name = column.name
        lagged = k < len(drivers)
        if conventions.fills(name):
            column = column.written()
            rule = conventions.between[name]
            own = find_periods(column, rule, grid, (0, len(record) - 1))
            placed = {each.name: filled(each, rule, grid, own, len(record)) for each in conventions.expanded(column)}
            whole = next(iter(placed.values()))
        else:
            own = None if lagged or name in conventions.between else _shared_periods(column, record)
            whole = record.per_period(by_period(column, grid)) if own else _placed(column, record, lagged)
            parts = conventions.expanded(column._replace(values=whole.values))
            placed = {each.name: Track(each.values, whole.start) for each in parts}
        periods |= {name: own} if own else {}
        if not lagged and (own is None or conventions.fills(name)):
            placed = {each: record.pooled(track) for each, track in placed.items()}
        tracks[not lagged] |= {each: track.trimmed() for each, track in placed.items()}
        extents[name] = conventions.screened(
            column, partial(_answered, whole, [Track(record.output)], True, len(record))
        )
    record = replace(record, inputs=tracks[0], exog=tracks[1])
    _refuse_disjoint(record)
    if output is not None:
        causes = [*record.inputs.values(), *record.exog.values()]
        answered = partial(_answered, Track(record.output), causes, False, len(record))
        extents[output.name] = conventions.screened(output, answered)
    return replace(record, conventions=replace(conventions, extents=extents | conventions.extents, periods=periods))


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
    return match_names([] if data is None else split_columns(data, "u" if what == "inputs" else "x"), names, what)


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
        periods = Periods.find(output.labels, name, grid, _covered(plain or drivers, grid))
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


def _shared_periods(column: Column, record: Record) -> Periods | None:
    """Return the output's periods if a regressor has a value for each, and not for each step."""
    if record.periods is None or column.labels is None:
        return None
    return record.periods if record.periods.holds(by_period(column, record.timeline or ROWS).labels) else None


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
    # Taking every n-th row gives a frequency such as "7D", and resampling one such as "W".
    if months or getattr(getattr(output.labels, "freq", None), "n", 0) == 1:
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
