"""The columns of Z when each value of the output is a sum or a mean over a period.

    sum over the m steps t of a period of (g * u)(t)  =  (g * U)(last step),  U(t) = u(t) + ... + u(t - m + 1)

So the taps stay per step, and the moving sum U takes the input's place. Where periods differ in length, U is
only a guide, and each row is summed from those of its steps.
"""

import numpy as np

from ..data.record import Record, Track
from ..kalman.compiled import Array
from .design import Span, Uneven

EXTRA_STEPS = "trend.extra_steps"  # the effect of each step by which a summed period is longer than usual


def moving(record: Record, values: Array) -> Array:
    """Return the moving sum or mean over the usual period, with zeros beyond both ends."""
    if record.periods is None:
        return values
    width = record.period_length
    # Summing each window afresh keeps a plateau exactly flat.
    return np.convolve(values, np.ones(width)) * (level_gain(record) / width)


def level_gain(record: Record) -> int:
    """Return what the usual period makes of a constant."""
    return record.period_length if record.conventions.aggregate == "sum" else 1


def extra_steps(record: Record) -> Array:
    """Return how much longer than usual each period is, at its last position."""
    edges = record.edges(0, len(record))
    extra = np.zeros(len(record))
    extra[edges[1:] - 1] = np.diff(edges) - record.period_length
    return extra


def aggregated(spans: list[Span], records: list[Record], starts: list[int]) -> list[Span]:
    """Return the spans of responses and transients, as records that lie at `starts` see them."""
    first = records[0]
    if first.periods is None:
        return spans
    edges = [start + record.edges(0, len(record)) for record, start in zip(records, starts)]
    ends = np.concatenate([each[1:] - 1 for each in edges])
    lengths = np.concatenate([np.diff(each) for each in edges])
    weights = 1 / lengths if first.conventions.aggregate == "mean" else np.ones(len(lengths))
    even = (lengths == first.period_length).all()
    return [
        span._replace(
            track=Track(moving(first, span.track.values), span.track.start),
            uneven=None if even else Uneven(span.track, ends, lengths, weights),
        )
        for span in spans
    ]
