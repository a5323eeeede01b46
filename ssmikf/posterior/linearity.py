"""Whether an input acts linearly: a score test of bends in its value, robust to a variance that changes."""

from collections.abc import Mapping

import numpy as np
from scipy import signal, special

from ..data.record import Record
from ..kalman.compiled import Array
from .checks import Finding
from .responses import Response

_FEWEST = 60  # rows
_MOST = 20_000
_CHANCE = 1e-6
_NOTABLE = 0.01  # the bends' energy, over that of the linear response
_LAGS = 200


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
        known = ~np.isnan(u)
        ordered = np.sort(u[known])
        if name in curved or response.integrates or response.lags.stop < 1 or np.count_nonzero(np.diff(ordered)) < 4:
            continue
        z = np.where(known, u - ordered.mean(), 0.0)
        hinges = np.abs(z - (ordered[len(ordered) * np.array([1, 5, 9]) // 10] - ordered.mean())[:, None]) * known
        hinges -= hinges.mean(axis=1, keepdims=True)
        hinges -= np.outer(hinges @ z / (z @ z), z)
        taps = response.estimate(min(response.lags.stop, _LAGS))
        quick = np.zeros((2, len(taps)))
        first = min(max(response.lags.start, 0), len(taps) - 1)
        quick[:, first:] = np.array([[0.3], [0.8]]) ** np.arange(len(taps) - first)
        filters = np.vstack([taps / sd, quick])
        filters = filters if whitening is None else signal.lfilter(whitening, 1, np.pad(filters, [(0, 0), (0, 8)]))
        size = 2 ** int(np.log2(len(z) + filters.shape[1]) + 1)
        spectra = np.fft.rfft(filters, size)[:, None] * np.fft.rfft(np.vstack([z, hinges]), size)
        columns = np.fft.irfft(spectra, size).take(rows - max(rows[0] - _LAGS, track.start), axis=-1, mode="clip")
        linear = columns[0, 0] @ columns[0, 0]
        columns = columns[:, 1:].reshape(-1, len(rows))
        columns /= np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300
        columns *= np.linalg.norm(hinges) > 1e-6 * np.linalg.norm(z)
        scores = columns @ errors
        robust, plain = (
            scores @ np.linalg.solve(each @ each.T + 1e-6 * np.eye(len(scores)), scores)
            for each in (columns * np.sqrt(errors**2 + 1e-3), columns)
        )
        chance = special.chdtrc(len(scores), min(robust, plain))
        if chance < _CHANCE and plain > _NOTABLE * linear:
            text = (
                f"{name} does not act linearly (p = {max(chance, 1e-300):.1g}), so its response is an average over its "
                "values, and may have the wrong sign at some. Try nonlinear='input' or 'surface'."
            )
            findings.append(Finding(name, "nonlinear", True, text))
    return findings
