"""Z'Z over a run of rows, from correlations. Z is built only if it is small and has many spans.

One step down a diagonal moves both windows back a row, so it adds the product of the row
before the run and takes away that of the last.
"""

import numpy as np
from scipy.linalg import blas

from ...kalman.compiled import Array, compiled
from ...problem.convolution import correlate
from ...problem.design import Span, gather, slices
from ...problem.filtering import ScopedCache

_MOST_KEPT = 2000
_MANY = 12  # spans, from which writing Z out may be quicker than a call for each pair
_CALL = 3000  # the cells that cost as much as such a call
_MOST_CELLS = 2**23
remembering = ScopedCache()  # the same two inputs are correlated only once. The last span, the output, is not kept.


def _remembered(span: Span, other: Span, low: int, high: int, marks: tuple) -> Array:
    memory = remembering.get()
    if memory is None or len(marks) < 2:
        return first_row(span, other, low, high)
    key = low, high, *marks
    if key not in memory and len(memory) < _MOST_KEPT:
        memory[key] = first_row(span, other, low, high)
    return memory[key] if key in memory else first_row(span, other, low, high)


def gram(spans: list[Span], low: int, high: int) -> Array:
    """Return Z'Z over rows `low` to `high` - 1, for spans whose lags increase."""
    columns = slices([len(span.lags) for span in spans])
    size = columns[-1].stop
    out = np.empty((size, size))
    before = np.empty(size)
    last = np.empty(size)
    kept = spans[:-1] if remembering.get() is not None else []
    marks = [(hash(each.track.values.tobytes()), each.track.start, each.lags) for each in kept]
    starts = [where.start for where in columns]
    together = len(spans) >= _MANY and (high - low) * size < min(_CALL * len(spans) ** 2, _MOST_CELLS)
    if together:
        whole = gather(spans, np.arange(low, high))
        out[starts] = blas.dgemm(1.0, whole[:, starts].T, whole.T, trans_b=True)
        out[:, starts] = out[starts].T
    for k, (span, where) in enumerate(zip(spans, columns)):
        before[where] = span.track.window(low - 1 - span.last, low - span.first)[::-1]
        last[where] = span.track.window(high - 1 - span.last, high - span.first)[::-1]
        # A span of one lag has its whole row from the others' first rows.
        for j, (other, there) in enumerate(() if together else zip(spans, columns)):
            if j <= k or len(other.lags) > 1:
                pair = (*marks[k : k + 1], *marks[j : j + 1])
                out[where.start, there] = out[there, where.start] = _remembered(span, other, low, high, pair)
    _fill(out, np.array([*starts, size]), before, last)
    return out


def first_row(span: Span, other: Span, low: int, high: int) -> Array:
    """Return the products of a span's first column with every column of another."""
    low, high = other.reach(max(low, span.track.start + span.first), min(high, span.track.stop + span.first))
    if low >= high:
        return np.zeros(len(other.lags))
    column = span.track.window(low - span.first, high - span.first)
    return correlate(other.track.window(low - other.last, high - other.first), column)[::-1]


@compiled
def _fill(out: Array, edges: Array, before: Array, last: Array) -> None:
    for block in range(len(edges) - 1):
        for i in range(edges[block], edges[block + 1] - 1):
            for other in range(len(edges) - 1):
                low = edges[other]
                high = edges[other + 1]
                old = out[i, low : high - 1]
                new = out[i + 1, low + 1 : high]
                gained = before[low : high - 1]
                lost = last[low : high - 1]
                for j in range(high - low - 1):
                    new[j] = old[j] + (before[i] * gained[j] - last[i] * lost[j])
