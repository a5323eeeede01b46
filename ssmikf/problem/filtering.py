"""An input convolved with responses on knots.

A window may reach far back into a past where the input is constant. That part is the constant times a column
sum of B, so only the lags that reach recorded input are convolved.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TypeVar

import numpy as np

from ..data.record import Track
from ..kalman.compiled import Array
from ..terms.knots import Knots
from .convolution import convolve

T = TypeVar("T")
_MOST_KEPT = 2**25  # numbers
_NEAR = 128  # lags that are convolved directly


class ScopedCache:
    """Inside ``with cache():``, `get` gives a dict that lasts as long as the block. Outside it gives None."""

    def __init__(self) -> None:
        self._current: ContextVar[dict | None] = ContextVar("cache", default=None)
        self.get = self._current.get

    @contextmanager
    def __call__(self, kept: dict | None = None) -> Iterator[None]:
        token = self._current.set({} if kept is None else kept)
        try:
            yield
        finally:
            self._current.reset(token)


reusing_columns = ScopedCache()  # an input is convolved with the same knots only once, whatever the delay
same_inputs = ScopedCache()  # while the outputs of one model are checked


def once_an_input(function: Callable[..., T]) -> Callable[..., T]:
    """Inside `same_inputs`, remember what a function gives for an array and some hashable arguments."""

    @wraps(function)
    def remembered(values: Array, *arguments: Hashable) -> T:
        memory = same_inputs.get()
        if memory is None:
            return function(values, *arguments)
        key = function, values[:: len(values) // 64 + 1].tobytes(), arguments
        if key not in memory or not np.array_equal(memory[key][0].view(np.uint64), values.view(np.uint64)):
            memory[key] = values, function(values, *arguments)
        return memory[key][1]

    return remembered


def _moving(track: Track, low: int, high: int) -> tuple[float, Track]:
    """Return the value at `low`, and the series less that, from where it first moves until `high`."""
    series = track.window(low, high)
    first = int((series != series[0]).argmax()) or len(series) - 1
    return float(series[0]), Track(series[first:] - series[0], low + first)


def _causal(moving: Track, taps: Array, low: int, high: int) -> Array:
    return convolve(moving.window(low + 1 - len(taps), high), taps)


def filtered(track: Track, knots: Knots, delay: int, low: int, high: int, coefficients: Array) -> Array:
    """Return rows `low` to `high` - 1 of a track convolved with B times each column of `coefficients`."""
    if len(track.values) == 1:  # a pulse
        origin = track.start + delay
        return track.values[0] * knots.expand(coefficients, high - origin)[low - origin :]
    if reusing_columns.get() is not None and coefficients.shape[1] > 4 and (high - low) * knots.size < _MOST_KEPT / 4:
        return filtered_basis(track, knots, delay, low, high) @ coefficients
    level, moving = _moving(track, low - delay - knots.length + 1, high - delay)
    taps = knots.expand(coefficients, len(moving.values))
    return _causal(moving, taps, low - delay, high - delay) + level * (knots.sums @ coefficients)


def filtered_basis(track: Track, knots: Knots, delay: int, low: int, high: int) -> Array:
    """Return the same for B itself."""
    if len(track.values) == 1:
        return filtered(track, knots, delay, low, high, np.eye(knots.size))
    level, moving = _moving(track, low - delay - knots.length + 1, high)
    first = max(min(moving.start - 1, high - 1), low - delay)
    memory = reusing_columns.get()
    key = knots, moving.start, hash(moving.values.tobytes())
    if memory is not None and key in memory and memory[key][0] <= first:
        first, columns = memory[key] = memory.pop(key)
    else:
        columns = _columns(moving, knots, first, high)
        if memory is not None:
            memory[key] = first, columns
            while sum(each.size for _, each in memory.values()) > _MOST_KEPT:
                del memory[next(iter(memory))]
    # The first row that is held comes before any move, and stands for all earlier ones.
    return columns[np.maximum(np.arange(low - delay - first, high - delay - first), 0)] + level * knots.sums


def column_ends(knots: Knots) -> Array:
    """Return the lag from which each column of B is zero."""
    ends = np.append(knots.lags[3:], [knots.length] * 3)[: len(knots.lags)]
    ends[-6:] = knots.length  # the last polynomial serves to the end
    return ends.repeat(knots.size // len(ends))


def _columns(moving: Track, knots: Knots, low: int, high: int) -> Array:
    out = np.zeros((high - low, knots.size))
    reached = min(knots.length, len(moving.values))
    ends = np.minimum(column_ends(knots), reached)
    near = int(ends.searchsorted(_NEAR, "right"))
    seen = min(knots.size, (int(knots.lags.searchsorted(reached)) + 6) * knots.size // len(knots.lags))
    width = max(2**21 // len(out), 1)
    for first, last in [(0, near), *((k, min(k + width, seen)) for k in range(near, seen, width))]:
        if first < last:
            taps = knots.expand(np.eye(knots.size, last - first, -first), int(ends[last - 1]))
            out[:, first:last] = _causal(moving, taps, low, high)
    return out
