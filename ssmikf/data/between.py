"""A value at every step for a series that is coarser than the grid, or logged only when something happens."""

import numpy as np
import pandas as pd

from ..kalman.compiled import Array
from .record import Track
from .time.periods import Periods, instants_on, own_timeline
from .time.timeline import MONTHLY, Timeline
from .values.columns import Column

_FEW_STAMPS = 6  # fewer are evenly spaced by chance, or as a staircase test is
_LEAST_REACH = 100_000  # steps of a log that are kept either side of the output


def advice(name: str) -> str:
    """Return the end of an error that asks what a series does between its stamps."""
    return (
        f"say what it does in between: between={{{name!r}: 'hold'}} (--between {name}=hold) for a level, 'spread' for "
        "a total, 'zero' for events, 'linear' for a smooth quantity, or 'unknown' for true gaps"
    )


def refuse_sparse(name: str, values: Array, later: bool = False) -> None:
    """Refuse an input whose absent values are too many, or too telling, to be gaps. Its ends must be known."""
    known = np.flatnonzero(~np.isnan(values)) if np.isnan(values).any() else np.arange(0)
    gaps = np.diff(known)
    if len(known) < 2 or len(values) - len(known) < 8:
        return
    apart = np.concatenate([[True], gaps > 1, [True]])
    alone = apart[1:] & apart[:-1]
    runs = np.count_nonzero(apart) - 1
    scattered = gaps[alone[:-1]].sum() > 0.5 * len(values) or (len(known) < min(len(values) / 4, 3.0 * int(runs)))
    if scattered and (runs >= 3 or not later):
        raise ValueError(
            f"input {name!r} has a value at only {len(known):,} of {len(values):,} steps, so it is coarser than the "
            f"other series or logged on change; {advice(name)}"
        )
    held = values[known]
    middle = np.median(held)
    if runs >= 20 and len(known) < 0.65 * len(values) and 0 < held.min() < 0.1 * middle < 0.1 * held.mean():
        raise ValueError(f"input {name!r} is often absent and never zero, as if zeros were not logged; {advice(name)}")
    # A log of changes never repeats a value, where chance would often have done so.
    if runs >= 5 and (held[1:] != held[:-1]).all():
        repeats = (np.unique(held, return_counts=True)[1] ** 2.0).sum() / len(held) - 1
        if repeats > 5 and len(known) < 0.8 * len(values):
            raise ValueError(f"input {name!r} seems to be logged only when it changes; {advice(name)}")


def find_periods(column: Column, rule: str, grid: Timeline, covered: tuple[int, int]) -> Periods | None:
    """Return the periods that a series' values stand for, or None if they are read at their stamps."""
    if rule == "spread":
        return Periods.find(column.labels, column.name, grid, covered)
    stamps = own_timeline(column.labels, column.name) if rule == "hold" else None
    if stamps is None:
        return None
    if stamps.clock.endswith("end"):
        return Periods(stamps, round(stamps.step) - 1)
    if stamps.clock == "period" or (stamps.clock in MONTHLY and stamps.anchor.day[0] <= 4):
        return Periods(stamps, 0)
    if stamps.clock in MONTHLY:
        return Periods.find(column.labels, column.name, grid, covered) if 14 <= stamps.anchor.day[0] <= 16 else None
    return Periods(stamps, 0) if len(column.values) >= _FEW_STAMPS else None


def filled(
    column: Column, rule: str, grid: Timeline, periods: Periods | None, length: int, old: Track | None = None
) -> Track:
    """Return a series on `grid`.

    Parameters
    ----------
    column : Column
        Without blank rows. NaN, from a missing-value code, stays unknown.
    rule : str
        "hold", "spread", "zero" or "linear".
    grid : Timeline
    periods : Periods or None
        From `find_periods`.
    length : int
        The number of steps that the output needs.
    old : Track, optional
        The series so far, which the new stamps carry on.
    """
    name = column.name
    labels: pd.Index = column.labels
    order = labels.argsort()
    labels = labels[order]
    values = column.values[order]
    if periods is not None and (rule == "spread" or periods.holds(labels)):
        return _by_period(values, labels, name, rule, grid, periods, old)
    places = instants_on(grid, labels, name) if len(labels) else np.empty(0)
    if isinstance(labels, pd.PeriodIndex) and rule == "linear":
        places = (places + instants_on(grid, labels + 1, name) - 1) / 2
    if old is not None and rule != "zero" and (len(places) == 0 or places[0] >= old.stop):
        places = np.append(old.stop - 1, places)
        values = np.append(old.values[-1], values)
    if rule == "linear":
        steps = np.arange(*_clipped(np.ceil(places[0]), np.floor(places[-1]) + 1, length))
        return Track(np.interp(steps, places, values), int(steps[0])) if len(steps) else Track(np.full(1, np.nan))
    if rule == "zero":
        first = min(places.min(initial=length - 1), 0 if old is None else old.stop)
        low, high = _clipped(np.floor(first), np.floor(places.max(initial=length - 1)) + 1, length)
        inside = (places >= low) & (places < high)
        return Track(np.bincount(np.floor(places[inside]).astype(int) - low, values[inside], high - low) + 0.0, low)
    return _held(places, values, *_clipped(np.ceil(places[0]), max(np.ceil(places[-1]) + 1, length), length))


def _clipped(low: float, high: float, length: int) -> tuple[int, int]:
    """Keep a log that starts or ends years away from costing memory."""
    reach = max(3 * length, _LEAST_REACH)
    first = int(np.clip(low, -reach, length + reach - 1))
    return first, int(np.clip(high, first + 1, length + reach))


def _held(places: Array, values: Array, low: int, high: int) -> Track:
    """Return the mean over each step of a signal that changes at `places`."""
    out = values[np.maximum(places.searchsorted(np.arange(low, high), "right") - 1, 0)]
    steps = np.floor(places[1:])
    within = (steps < places[1:]) & (steps >= low) & (steps < high)
    np.add.at(out, steps[within].astype(int) - low, (np.diff(values) * (steps + 1 - places[1:]))[within])
    return Track(out, low)


def _by_period(
    values: Array, labels: pd.Index, name: str, rule: str, grid: Timeline, periods: Periods, old: Track | None
) -> Track:
    starts, stops = periods.spans(labels, grid, name, None if old is None else old.stop)
    if (stops <= starts).any():
        raise ValueError(
            f"{name!r} has values for less than a step of the other series, as at {labels[stops <= starts][0]}"
        )
    steps = np.arange(starts[0], stops[-1])
    which = starts.searchsorted(steps, "right") - 1
    if rule == "hold":
        return Track(values[which], int(starts[0]))
    return Track(np.where(steps < stops[which], (values / (stops - starts))[which], np.nan), int(starts[0]))
