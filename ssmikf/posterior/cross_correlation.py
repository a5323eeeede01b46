"""What the innovations still have to do with an input: a response beyond the window, or feedback.

If the model is right, the innovations' correlations with the prewhitened input are standard
normal at every lag outside the window. Their squares are summed over stretches of many lengths.
"""

import numpy as np
from scipy import special

from ..data.record import Track
from ..engines.iterative.burg import fit_track, prediction_gains
from ..kalman.compiled import Array
from ..problem.convolution import correlate
from ..problem.convolutional import Problem
from ..problem.filtering import once_an_input
from ..terms.parameters import levinson

_FALSE_ALARM = 1e-4


def prewhitened(track: Track) -> Track:
    """Return the innovations of a centred series under an autoregression."""
    order = min(8, len(track.values) // 10)
    reflections = fit_track(track, order, track.start + order, track.stop, 1e-4)
    order = int(np.argmax(prediction_gains(reflections) - 8 * np.arange(order + 1) / len(track.values)))
    polynomial = np.append(1.0, -levinson(reflections[:order])[0])
    return Track(np.convolve(track.values, polynomial, "valid"), track.start + order)


@once_an_input
def _given_innovations(values: Array, start: int, mean: float) -> Track:
    values = np.nan_to_num(values - mean)
    return prewhitened(Track(values / max(np.abs(values).max(), 1e-300), start))


def scores(white: Track, rows: Array, errors: Array, lags: range, robust: bool = True) -> Array:
    """Return the standardized correlations of the errors in some rows with a white series, at increasing lags."""
    low = int(rows[0])
    high = int(rows[-1]) + 1
    placed, seen = np.zeros((2, high - low))
    placed[rows - low] = errors
    seen[rows - low] = 1.0
    series = white.window(low - lags[-1], high - lags[0])
    plain = correlate(series**2, seen)
    # Uneven noise needs the errors' own sizes, but those say little where few rows count.
    spread = np.maximum(plain, np.minimum(correlate(series**2, placed**2), 4 * plain)) if robust else plain
    return (correlate(series, placed) / np.sqrt(np.maximum(spread, 1e-9 * spread.max() + 1e-300)))[::-1]


class CrossCorrelation:
    """The correlations between standard normal `errors`, one for each row used, and one input."""

    def __init__(self, problem: Problem, errors: Array, name: str) -> None:
        rows = problem.design.rows
        self.lags = problem.spec.lags[name]
        self.rows = rows
        self.errors = errors
        track = next(
            span.track for block, span in zip(problem.prior.blocks, problem.design.spans) if block.input == name
        )
        if len(problem.records) == 1:  # the design holds only as much history as the window needs
            self.white = _given_innovations(*problem.records[0].inputs[name], problem.scaling.means[name])
        else:
            self.white = prewhitened(track)

    def scores(self, lags: range) -> Array:
        """Return the standardized correlations at increasing lags."""
        return scores(self.white, self.rows, self.errors, lags)

    def reach(self, limit: int) -> int:
        """Return the furthest lag, from the window's end to `limit`, that still shows a response; else 0."""
        if limit < self.lags.stop:
            return 0
        scores = self.scores(range(self.lags.stop, limit + 1))
        own = correlate(np.append(self.white.values, np.zeros(len(scores))), self.white.values)
        # A repeating input makes the scores repeat, so that they count for fewer.
        repeats = 1 + 2 * np.cumsum(np.maximum((own[1:] / (own[0] + 1e-300)) ** 2 - 1 / len(self.white.values), 0))
        furthest = 0
        width = 1
        while width <= len(scores):
            stretches = (scores[: len(scores) // width * width] ** 2).reshape(-1, width).sum(axis=1)
            # Under a sweep the scores are far from independent, so their mean square must also be large.
            large = np.flatnonzero(stretches > 2 * width + 16 * width**0.5)
            chance = special.chdtrc(width / repeats[width - 1], stretches[large] / repeats[width - 1])
            # Nearer stretches get more of the allowance.
            found = large[chance < _FALSE_ALARM / 10 / (1 + large) ** 1.5]
            if len(found):
                furthest = max(furthest, self.lags.stop + int((found[-1] + (1 if width == 1 else 0.5)) * width) - 1)
            width *= 4
        return furthest

    def feedback(self) -> tuple[float, float]:
        """Return the p-value of no feedback, and the sign with which the input follows the innovations."""
        last = min(self.lags.start, 0) - 1
        scores = self.scores(range(last - 9, last + 1))[::-1]
        widths = np.array([1, 3, 10])
        chance = special.chdtrc(widths, np.cumsum(scores**2)[widths - 1]).min()
        return min(3 * float(chance), 1.0), float(
            np.sign(scores[np.argmax(np.abs(scores) >= np.abs(scores).max() / 2)])
        )
