"""Whether an input acts linearly: a score test of bends in its value, robust to a variance that changes."""

from collections.abc import Mapping

import numpy as np
from scipy import fft, signal, special

from ..data.record import Record
from ..kalman.compiled import Array
from ..problem.convolution import convolve
from ..problem.filtering import once_an_input
from .checks import Finding
from .responses import Response

_FEWEST = 60  # rows
_MOST = 20_000
_CHANCE = 1e-6
_SUSPECT = 1e-3  # the approximate p-value below which the exact test is run
_NOTABLE = 0.01  # the bends' energy, over that of the linear response
_LAGS = 200


@once_an_input
def bends(u: Array) -> Array | None:
    """Return an input, and three hinges of it that are uncorrelated with it; or None if it has too few values."""
    known = ~np.isnan(u)
    ordered = np.sort(u[known])
    if np.count_nonzero(np.diff(ordered)) < 4:
        return None
    z = np.where(known, u - ordered.mean(), 0.0)
    hinges = np.abs(z - (ordered[len(ordered) * np.array([1, 5, 9]) // 10] - ordered.mean())[:, None]) * known
    hinges -= hinges.mean(axis=1, keepdims=True)
    hinges -= np.outer(hinges @ z / (z @ z), z)
    return np.vstack([z, hinges]) if np.linalg.norm(hinges) > 1e-6 * np.linalg.norm(z) else None


@once_an_input
def _spectra(u: Array, length: int) -> tuple[Array, Array]:
    """Return the hinges, and their cross-spectra for filters of some length, which need few frequencies."""
    hinges = np.asarray(bends(u))[1:]
    hinges = hinges / np.abs(hinges).max()
    size = fft.next_fast_len(len(u) + length, real=True)
    transforms = fft.rfft(hinges, size)
    products = fft.irfft(transforms[:, None] * transforms.conj(), size)
    return hinges, fft.fft(products[..., np.r_[:length, -length:0]])


def _plainly_straight(u: Array, filters: Array, places: Array, errors: Array) -> bool:
    """Return whether the test finds nothing, by its columns' products over all rows. That spares writing them out."""
    length = filters.shape[1]
    if places[0] < 0 or places[-1] >= len(u) or len(u) > 1.1 * len(places) or len(u) < 20 * length:
        return False
    hinges, cross = _spectra(u, length)
    filters = filters / (np.abs(filters).max(axis=1, keepdims=True) + 1e-300)
    grid = np.zeros(len(u) + length - 1)
    grid[places] = errors
    scores = (np.array([convolve(grid, each[::-1, None])[:, 0] for each in filters]) @ hinges.T).ravel()
    gains = fft.fft(filters, 2 * length)
    gram = np.einsum("af,bf,ijf->aibj", gains, gains.conj(), cross).real.reshape(len(scores), -1) / (2 * length)
    statistic = scores @ np.linalg.solve(gram + np.diag(1e-6 * gram.diagonal() + 1e-300), scores)
    return bool(special.chdtrc(len(scores), statistic) > _SUSPECT)


def check_linearity(
    record: Record,
    rows: Array,
    errors: Array,
    responses: Mapping[str, Response],
    sd: float,
    whitening: Array | None = None,
) -> list[Finding]:
    """Correlate standard normal `errors` with bends of each input, through its response and through two quick ones.

    `rows` are their positions in the record, or negative for other records. The noise has innovations of this `sd`.
    """
    kept = np.flatnonzero(rows >= 0)[:_MOST]
    rows = rows[kept]
    errors = errors[kept]
    curved = {member for curve in record.conventions.curves.values() for member in curve.names}
    findings = []
    for name, response in responses.items() if len(rows) >= _FEWEST and record.periods is None else ():
        track = record.inputs[name]
        u = track.window(max(rows[0] - _LAGS, track.start), min(rows[-1] + 1, track.stop))
        if name in curved or response.integrates or response.lags.stop < 1 or (series := bends(u)) is None:
            continue
        taps = response.estimate(min(response.lags.stop, _LAGS))
        quick = np.zeros((2, len(taps)))
        first = min(max(response.lags.start, 0), len(taps) - 1)
        quick[:, first:] = np.array([[0.3], [0.8]]) ** np.arange(len(taps) - first)
        filters = np.vstack([taps / sd, quick])
        filters = filters if whitening is None else signal.lfilter(whitening, 1, np.pad(filters, [(0, 0), (0, 8)]))
        places = rows - max(rows[0] - _LAGS, track.start)
        if _plainly_straight(u, filters, places, errors):
            continue
        size = fft.next_fast_len(len(u) + filters.shape[1], real=True)
        spectra = fft.rfft(filters, size)[:, None] * fft.rfft(series, size)
        columns = fft.irfft(spectra, size).take(places, axis=-1, mode="clip")
        linear = columns[0, 0] @ columns[0, 0]
        statistics = score_statistics(columns[:, 1:].reshape(-1, len(rows)), errors)
        findings += nonlinear(name, *statistics, linear, "Try nonlinear='input' or 'surface'.")
    return findings


def score_statistics(columns: Array, errors: Array) -> tuple[float, float]:
    """Return the p-value that standard normal errors follow no row of `columns`, and the plain statistic."""
    columns = columns / (np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300)
    scores = columns @ errors
    robust, plain = (
        scores @ np.linalg.solve(each @ each.T + 1e-6 * np.eye(len(scores)), scores)
        for each in (columns * np.sqrt(errors**2 + 1e-3), columns)
    )
    return float(special.chdtrc(len(scores), min(robust, plain))), plain


def nonlinear(name: str, chance: float, bent: float, linear: float, advice: str) -> list[Finding]:
    """Return what the test finds, given the energies of the bends and of the linear response."""
    text = (
        f"{name} does not act linearly (p = {max(chance, 1e-300):.1g}), so its response is an average over its "
        f"values, and may have the wrong sign at some. {advice}"
    )
    return [Finding(name, "nonlinear", True, text)] * bool(chance < _CHANCE and bent > _NOTABLE * linear)
