"""Inputs as an output sees them when each of its values is a sum or a mean over a period.

    sum over the m steps t of a period of (g * u)(t)  =  (g * U)(last step),  U(t) = u(t) + ... + u(t - m + 1)

So the taps stay per step, and the moving sum U takes the input's place.
"""

import numpy as np

from ..data.record import Record, Track
from ..kalman.compiled import Array


def moving(record: Record, track: Track, doubt: Array | None) -> tuple[Track, Array | None]:
    """Return the moving sum or mean of an input whose gaps are filled, and the variance that they add to it."""
    if record.periods is None:
        return track, doubt
    width = record.period_length
    if len(track.values) < width:
        raise ValueError(f"an input has {len(track.values)} steps, fewer than one period of {record.name!r}")
    weight = 1 / width if record.conventions.aggregate == "mean" else 1.0
    # Summing each window afresh keeps a plateau exactly flat.
    sums = weight * np.convolve(track.values, np.ones(width), "valid")
    return Track(sums, track.start + width - 1), doubt if doubt is None else weight**2 * np.convolve(
        doubt, np.ones(width), "valid"
    )
