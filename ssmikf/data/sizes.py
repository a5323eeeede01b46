"""The weights, exposure or trials of a record's rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..kalman.compiled import Array
from .alignment import one_output
from .frame import Frame
from .record import Record
from .time.stamps import as_stamps
from .values.columns import numeric


def _matched(sizes: Any, name: str, labels: pd.Index | None, count: int) -> Array:
    values = Frame({}, labels, count).updated(name, sizes).numbers(name)
    if (values < 0).any():
        row = int(np.argmax(values < 0))
        raise ValueError(
            f"{name} must not be negative, but row {row if labels is None else labels[row]} has one that is"
        )
    return values


def with_sizes(record: Record, endog: Any, sizes: Any, name: str) -> Record:
    """Return a record with the sizes of the rows of `endog`, which are its last. A Series is matched by label."""
    if sizes is None:
        return record
    output = one_output(endog)
    y = np.atleast_1d(numeric(output).values)
    values = _matched(sizes, name, output.labels, len(y))
    if output.labels is None or record.timeline is None:
        positions = (np.arange(len(record)) if record.given is None else record.given)[-len(y) :]
        held = record.output[positions]
        if not np.array_equal(held, np.where(np.isnan(held), np.nan, y), equal_nan=True):
            raise ValueError(f"the rows are not in order of time, so {name} can be matched only if endog has labels")
    elif record.periods is None:
        positions = record.timeline.locate(as_stamps(output.labels, name), name)
    else:
        values = values[~np.isnan(y)]
        positions = record.periods.spans(as_stamps(output.labels[~np.isnan(y)], name), record.timeline, name)[1] - 1
    weights = record.sizes(0, len(record)).copy()
    weights[positions] = values
    if name != "weights":
        steady = np.ptp(values) == 0 and record.weights is None
        weights[np.setdiff1d(np.arange(positions.min(), len(record)), positions)] = values[0] if steady else np.nan
        return replace(record, weights=weights)
    if not (values > 0).any():
        raise ValueError("every weight is zero or missing")
    idle = ~(weights > 0)
    return replace(record, output=np.where(idle, np.nan, record.output), weights=np.where(idle, 1.0, weights))


def steady_size(record: Record, name: str, what: str) -> float:
    """Return the exposure or trials that all of a record's rows have, which then hold for `what` too."""
    sizes = record.sizes(0, len(record))
    if np.nanmin(sizes) < np.nanmax(sizes):
        raise ValueError(f"{what} need {name}=")
    return float(np.nanmax(sizes))


def sizes_ahead(record: Record, low: int, high: int, sizes: Any, name: str) -> Array:
    """Return the sizes of positions `low` to `high` - 1, given those of the rows beyond the record."""
    out = record.sizes(0, high).copy()
    if high > len(record) and (sizes is not None or name != "weights"):
        ahead = np.arange(len(record), high)
        rows, labels = record.reported(ahead)
        sizes = steady_size(record, name, "the rows beyond the sample") if sizes is None else sizes
        out[ahead[rows]] = _matched(sizes, name, labels, len(labels))
    if name == "weights" and not (out > 0).all():
        raise ValueError("the weights of the rows beyond the sample must be positive")
    return out[low:]
