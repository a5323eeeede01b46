"""The output's own past as one more input, which makes a FIR the predictor form, or ARX model:

y(t) = sum over k ≥ 0 of b(k) u(t-k)  +  sum over k ≥ 1 of a(k) y(t-k)  +  effects  +  white noise
"""

from dataclasses import replace

import numpy as np

from ..data.record import Record, Track


def with_own_past(record: Record, name: str, level: float = 0.0) -> Record:
    """Return a record with an input `name` whose lag k is y(t-1-k). With no output at all, that is `level`."""
    if name in record.inputs:
        return record
    track = Track(record.output, 1).trimmed()
    if np.isnan(track.values[0]):
        track = Track(np.full(len(record) + 1, level))
    # Predictions take the place of the values that are held past the last one.
    values = np.pad(track.values, (0, len(record) + 1 - track.stop), "edge")
    return replace(record, inputs=record.inputs | {name: Track(values, track.start)})


def without_own_past(record: Record, name: str) -> Record:
    """Invert `with_own_past`."""
    return replace(record, inputs={key: track for key, track in record.inputs.items() if key != name})
