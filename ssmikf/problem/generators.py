"""Recognizing an input that a few states generate: a pulse, step, ramp, exponential, sinusoids or a burst.

From its first nonzero value on, such an input is the impulse response of B(q) / A(q) with short
polynomials. The guess is checked against every sample.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..data.record import Track
from ..kalman.compiled import Array

MAX_STATES = 24
_MAX_POLES = 8
_TOLERANCE = 1e-10  # of the input's peak


class Generator(NamedTuple):
    """u(start + t) is the impulse response of numerator / denominator, which have one length."""

    start: int
    numerator: Array
    denominator: Array

    @property
    def states(self) -> int:
        """The number of states that it needs."""
        return len(self.denominator) - 1


def recognize(track: Track, stop: int) -> Generator | None:
    """Return the generator of a track up to position `stop`, or None if it has no small one."""
    from scipy.signal import lfilter  # slow to import

    first = int((track.values != 0).argmax())
    start = track.start + first
    if track.stop - start <= MAX_STATES or stop - start <= MAX_STATES:
        burst = np.trim_zeros(track.window(start, max(min(track.stop, stop), start + 1)), "b")
        return _tidy(start, burst if len(burst) else np.zeros(1), np.ones(1))
    values = track.window(start, stop)
    tolerance = _TOLERANCE * np.abs(values).max()
    for poles in range(_MAX_POLES + 1):
        for denominator in _recurrences(values[MAX_STATES + 1 - poles :], poles):
            left = np.convolve(values[:500], denominator)[: min(500, len(values))]
            numerator = left[: np.flatnonzero(np.abs(left) > tolerance / 100)[-1] + 1] if left.any() else left[:1]
            if len(numerator) <= MAX_STATES + 1:
                with np.errstate(all="ignore"):
                    made = lfilter(numerator, denominator, np.eye(1, len(values))[0])
                    if np.abs(made - values).max() <= tolerance:
                        return _tidy(start, numerator, denominator)
    return None


def _recurrences(tail: Array, poles: int) -> list[Array]:
    """Return guesses at the recurrence that `tail` obeys: rounded, which is exact for polynomials, and as fitted."""
    if poles == 0:
        return [np.ones(1)]
    if len(tail) <= 2 * poles:
        return []
    windows = sliding_window_view(tail, poles + 1)[:, ::-1]
    windows = np.vstack([windows[:200], windows[:: len(windows) // 200 + 1]])
    fitted = np.append(1.0, -np.linalg.lstsq(windows[:, 1:], windows[:, 0], rcond=None)[0])
    return [np.where(np.abs(fitted - fitted.round()) < 1e-6, fitted.round(), fitted), fitted]


def _tidy(start: int, numerator: Array, denominator: Array) -> Generator:
    size = max(len(numerator), len(denominator))
    return Generator(
        start, np.pad(numerator, (0, size - len(numerator))), np.pad(denominator, (0, size - len(denominator)))
    )
