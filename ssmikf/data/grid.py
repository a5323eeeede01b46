"""Choosing the grid that a record's series share, and putting a series on it."""

import numpy as np
import pandas as pd

from ..kalman.compiled import Array
from .between import advice
from .conventions import Conventions
from .record import Track
from .time.periods import own_timeline
from .time.timeline import Timeline
from .values.columns import Column

_FINER = 0.75
_STRAYS = 3  # at either end
_EMPTIEST = 200  # steps for each row, in a span of over a million


def choose_grid(output: Column | None, inputs: list[Column], conventions: Conventions) -> Timeline | None:
    """Return the grid of the finest input that has no rule between its stamps.

    If all have one, it is that of the finest regular series, the output included; None if there is none.
    """
    plain = [column for column in inputs if not conventions.fills(column.name)]
    columns = sorted(plain or inputs, key=lambda column: -len(column.values))
    if not plain and output is not None and conventions.aggregate not in ("sum", "mean"):
        columns.insert(0, output)
    best: Timeline | None = None
    seen: list[pd.Index] = []
    failure = None
    for column in columns:
        labels: pd.Index = column.labels
        if any(labels is other or labels.equals(other) for other in seen) or len(labels) == 0:
            continue
        seen.append(labels)
        try:
            regular = best is not None or (not plain and column is not output)
            line = own_timeline(labels, column.name) if regular else Timeline.infer(labels, column.name)
        except ValueError as error:
            failure = failure or ValueError(f"{error}, or {advice(column.name)}" if plain else str(error))
            continue
        if line is not None and (best is None or line.seconds() < _FINER * best.seconds()):
            best = line
    if best is None and failure:
        raise failure
    return best


def locate_output(output: Column, inputs: list[Column], grid: Timeline) -> Array:
    """Return the positions of the output's rows, or say which series is at the wrong rate."""
    labels: pd.Index = output.labels
    failure = None
    try:
        positions = grid.locate(labels, output.name)
        if np.diff(np.sort(positions)).all():
            return positions
    except ValueError as error:
        failure = error
    own = own_timeline(labels, output.name)
    if own is not None and (own.clock == "number") == (grid.clock == "number"):
        if own.seconds() < _FINER * grid.seconds():
            name = inputs[0].name
            raise ValueError(f"input {name!r} is coarser than the output {output.name!r}; {advice(name)}") from None
        if failure and grid.seconds() < _FINER * own.seconds():
            raise ValueError(f"{failure}; or, if each value covers a period, pass aggregate='sum' or 'mean'") from None
    if failure:
        raise failure
    return positions


def refuse_strays(column: Column, positions: Array, within: tuple[int, int] | None = None) -> None:
    """Refuse a stamp so far from the others that the grid would be nearly empty.

    A series that is sampled rarely may lie anywhere `within` the span of the inputs.
    """
    count = len(positions)
    low = int(positions.min())
    high = int(positions.max())
    if high - low < 2 * count + 100 or (within and within[0] <= low and high <= within[1]):
        return
    order = np.argsort(positions)
    gaps = np.diff(positions[order])
    widest = int(gaps.argmax())
    outer = min(widest + 1, count - 1 - widest)
    core = gaps[_STRAYS:-_STRAYS].sum() if count > 4 * _STRAYS else np.inf
    if (outer <= _STRAYS and gaps[widest] > core + 100) or high - low > max(_EMPTIEST * count, 1e6):
        near, far = order[[widest, widest + 1] if 2 * widest >= count - 2 else [widest + 1, widest]]
        raise ValueError(
            f"{column.name!r} is stamped {column.label(far)}, {gaps[widest]:,} steps from {column.label(near)}; "
            "correct or drop a stray stamp, and give separate runs to FIR.from_records"
        )


def place_column(column: Column, timeline: Timeline | None) -> Track:
    """Put a labelled column on a grid, with NaN in its gaps."""
    positions = np.asarray(column.labels) if timeline is None else timeline.locate(column.labels, column.name)
    refuse_strays(column, positions)
    return scatter(column, positions)


def scatter(column: Column, positions: Array) -> Track:
    """Put each value at its position."""
    if (np.diff(positions) == 1).all():
        return Track(column.values, int(positions[0]))
    start = int(positions.min())
    shared = np.flatnonzero(np.bincount(positions - start) > 1)
    if len(shared) and column.labels is not None:
        first, second = column.labels[positions == shared[0] + start][:2]
        raise ValueError(f"{column.name!r} has two stamps within one step of the inputs: {first} and {second}")
    values = np.full(int(positions.max()) + 1 - start, np.nan)
    values[positions - start] = column.values
    return Track(values, start)
