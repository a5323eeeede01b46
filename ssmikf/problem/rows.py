"""Which rows of a record can be used, and what stands in for input that was not recorded."""

from typing import NamedTuple

import numpy as np

from ..data.record import Record, Track
from ..kalman.compiled import Array
from ..terms.gaps import fill_gaps
from ..terms.specification import Specification
from .convolution import convolve

Pads = dict[str, float | None]  # by input: its value before the record, or None if unknown
_FEW_CHANGES = 12
_JITTER = 1e-6  # of an input's range; smaller moves are no changes


def moves(values: Array) -> Array:
    """Return whether each value differs from the next by more than jitter."""
    return np.abs(np.diff(values)) > _JITTER * (np.nanmax(values) - np.nanmin(values))


def steadied(value: float, values: Array) -> float:
    """Return one of an input's values, or zero if it is that but for jitter."""
    return float(value) if abs(value) > _JITTER * (np.nanmax(values) - np.nanmin(values)) else 0.0


def resting_value(values: Array) -> float | None:
    """Return the level an input held before a record that plainly starts at rest, else None.

    That is a test signal with few changes, or an opening plateau too long to be chance.
    """
    changes = moves(values)
    count = np.count_nonzero(changes)
    if count == 0:
        return None
    held = int(changes.argmax())
    if count <= _FEW_CHANGES and 4 * count < len(values):
        # A pulse or burst in the very first rows came from the level it returns to.
        burst = held == 0 and not changes[len(changes) // 4 :].any()
        if burst and count == 1 and steadied(values[-1], values):
            # One row and then another level may as well be a step: from zero, or else upwards.
            burst = bool(steadied(values[0], values)) and values[0] > values[-1]
        return float(values[-1] if burst else values[0])
    rate = count / (len(changes) - held)
    if held < 2 or (1 - rate) ** held >= 1e-4:
        return None
    levels = np.count_nonzero(np.diff(np.sort(values[:999])) > _JITTER * np.ptp(values))
    return float(values[0]) if levels > 8 else None


def rounding(values: Array) -> float:
    """Return the step of the grid that a series was rounded to, or 0 if it lies on none."""
    gaps = np.diff(np.sort(values[~np.isnan(values)][:: len(values) // 20_000 + 1]))
    moves = gaps[gaps > _JITTER * gaps.sum()]
    if not 1 < len(moves) < 0.98 * len(gaps):  # rounding leaves ties, and a grid takes a few levels to show
        return 0.0
    multiples = moves / moves.min()
    return float(moves.min()) if np.abs(multiples - multiples.round()).max() < 0.02 else 0.0


class Driver(NamedTuple):
    """An input as the model sees it: its track, the variance of each value if it had gaps, and its resting value."""

    track: Track
    variances: Array | None
    pad: float | None

    @classmethod
    def of(cls, record: Record, name: str, spec: Specification) -> "Driver":
        """Fill the gaps of a record's input, and sum it if the plant integrates."""
        track, variances = fill_gaps(record.inputs[name])
        if name in spec.integrated:
            return cls(Track(np.cumsum(track.values - spec.integrated[name]), track.start), variances, 0.0)
        if name in spec.pasts:
            levels = {"first": float(track.values[0]), "last": float(track.values[-1]), "zero": 0.0}
            return cls(track, variances, levels.get(spec.pasts[name].level))
        if spec.initial == "auto":
            known = track.values if variances is None else track.values[variances == 0]
            return cls(track, variances, resting_value(known))
        at_zero = spec.initial == "pw" or (spec.initial == "est" and not spec.polynomial)
        return cls(track, variances, 0.0 if at_zero else None)


def transient_size(spec: Specification, name: str, pad: float | None) -> float:
    """Return what multiplies the prior variance of an input's tied transient; 0 if it has none."""
    if name in spec.pasts:
        return spec.pasts[name].transient
    return float(pad is None and spec.initial == "auto")


def overhang(spec: Specification, name: str) -> int:
    """Return how many rows the output can run past the end of an input; with leads it is negative."""
    first = spec.lags[name][0]
    last = spec.lags[name][-1]
    return first if spec.initial == "nw" else max(first, 0) + min(last + 1, 0)


def usable_rows(record: Record, spec: Specification, drivers: dict[str, Driver]) -> tuple[Array, dict[str, int]]:
    """Return the rows to fit, and how many others were left out for each reason."""
    length = len(record)
    usable = ~np.isnan(record.output)
    count = np.count_nonzero(usable)
    left_out = {"missing output": (length if record.given is None else len(record.given)) - count}

    def note(reason: str) -> None:
        nonlocal count
        before = count
        count = np.count_nonzero(usable)
        left_out[reason] = before - count

    if spec.own in drivers:  # what fills a gap in the output has seen the row after it
        usable[1:] &= ~np.isnan(record.output[:-1])
        note("following a missing output")
    for name, track in record.exog.items():
        usable &= ~np.isnan(track.window(0, length, np.nan))
        note(f"missing {name}")
    for name, driver in drivers.items():
        track = driver.track
        lags = spec.lags[name]
        tied = transient_size(spec, name, driver.pad) > 0
        # A transient cannot stand for a window that is unknown from end to end.
        low = lags[-1] if spec.initial == "nw" else max(spec.onset(name) - 1, 0) * tied
        low = max(low, spec.settling.get(name, low))
        high = overhang(spec, name)
        usable[: record.period_start(max(track.start + low, 0))] = usable[max(track.stop + high, 0) :] = False
        if driver.variances is not None and name in spec.gap_costs:
            usable &= gap_variance(driver, spec.gap_costs[name], length) <= 1
        note(f"unknown {name}")
    if len(record.outliers):
        usable[record.outliers] = False
        note("being outliers")
    return np.flatnonzero(usable), {reason: int(rows) for reason, rows in left_out.items() if rows}


def gap_variance(driver: Driver, squares: Track, length: int) -> Array:
    """Return the variance that an input's gaps add to each row, given the squared response by lag."""
    variances = Track(np.asarray(driver.variances), driver.track.start).window(1 - squares.stop, length - squares.start)
    return convolve(variances, squares.values[:, None])[:, 0]
