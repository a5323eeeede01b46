"""Which rows of a record can be used, and what stands in for input that was not recorded."""

import numpy as np

from ..data.record import Record, Track
from ..kalman.compiled import Array
from .specification import Specification

Pads = dict[str, float | None]  # by input: its value before the record, or None if unknown
_FEW_CHANGES = 12


def resting_value(values: Array) -> float | None:
    """Return the level an input held before a record that plainly starts at rest, else None.

    That is a test signal with few changes, or an opening plateau too long to be chance.
    """
    changes = values[1:] != values[:-1]
    count = np.count_nonzero(changes)
    if count == 0:
        return None
    held = int(changes.argmax())
    if count <= _FEW_CHANGES and 4 * count < len(values):
        # A pulse or burst in the very first rows came from the level it returns to.
        burst = held == 0 and not changes[len(changes) // 4 :].any()
        return float(values[-1] if burst else values[0])
    rate = count / (len(changes) - held)
    return float(values[0]) if held >= 2 and (1 - rate) ** held < 1e-4 and len(np.unique(values[:999])) > 9 else None


def padding(track: Track, spec: Specification) -> float | None:
    """Return the value taken for the input before its track, or None for its mean."""
    if spec.initial == "auto":
        return resting_value(track.values)
    return 0.0 if spec.initial == "pw" or (spec.initial == "est" and spec.trend == "n") else None


def usable_rows(record: Record, spec: Specification, pads: Pads) -> tuple[Array, dict[str, int]]:
    """Return the rows to fit, and how many others were left out for each reason."""
    length = len(record)
    usable = ~np.isnan(record.output)
    count = np.count_nonzero(usable)
    left_out = {"missing output": (length if record.given is None else len(record.given)) - count}

    def note(reason: str) -> None:
        nonlocal count
        before, count = count, np.count_nonzero(usable)
        left_out[reason] = before - count

    for name, track in record.exog.items():
        usable &= ~np.isnan(track.window(0, length, np.nan))
        note(f"missing {name}")
    for name, track in record.inputs.items():
        first, last = spec.lags[name][0], spec.lags[name][-1]
        if spec.initial == "nw":
            low, high = track.start + last, track.stop + first
        else:
            # A transient cannot stand for a window that is unknown from end to end.
            low = track.start + (max(first - 1, 0) if pads[name] is None and spec.initial == "auto" else 0)
            high = track.stop + max(first, 0) + min(last + 1, 0)
        usable[: max(low, 0)] = usable[max(high, 0) :] = False
        missing = np.isnan(track.values)
        if missing.any():
            so_far = np.cumsum(Track(missing, track.start).window(-last - 1, length - first))
            usable &= so_far[last - first + 1 :] == so_far[:length]
        note(f"unknown {name}")
    return np.flatnonzero(usable), {reason: int(rows) for reason, rows in left_out.items() if rows}
