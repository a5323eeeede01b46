"""What the command does for sound: a played file and a recorded one, and the response as WAV."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..io.atomic import replacing

_HUSHED = 0.25  # the most power at the end of a recording, over its mean, once the sound has stopped


def as_played(inputs: dict[str, Any], outputs: dict[str, Any]) -> dict[str, Any]:
    """Return the channels of WAV files without copies, and silent after their end if the recording dies away."""
    distinct: dict[str, Any] = {}
    for name, series in inputs.items():
        if not any(np.array_equal(series, other) for other in distinct.values()):
            distinct[name] = series
    heard = max(outputs.values(), key=len)
    for name, series in distinct.items():
        extra = len(heard) - len(series)
        if extra > 0 and isinstance(series, pd.Series) and series.index.equals(heard.index[:-extra]):
            end = heard.iloc[-(extra // 4 + 2) :]
            distinct[name] = (
                series.reindex(heard.index, fill_value=0.0) if end.var() < _HUSHED * heard.var() else series
            )
    return distinct


def write_wav(results: Any, path: Path) -> None:
    """Write the estimated taps as 32-bit floats, with a channel for each output, input by input."""
    from scipy.io import wavfile

    taps = results.get_impulse_response(conditional=True).estimate
    if "seconds" not in taps.coords or taps.lag[0] < 0 or taps.lag[-1] < 1:
        raise ValueError("--wav needs series with times, such as WAV files, and a window with no negative lags")
    rate = float(taps.lag[-1] / taps.seconds[-1])
    if not (1 <= round(rate) < 2**30 and abs(rate - round(rate)) < 1e-4 * rate):
        raise ValueError(f"--wav needs a whole number of samples a second, and the series have {rate:.6g}")
    samples = taps.fillna(0).transpose("lag", "input", ...).values.reshape(taps.sizes["lag"], -1)
    samples = np.pad(samples, [(int(taps.lag[0]), 0), (0, 0)]).astype(np.float32)
    with replacing(path) as draft:
        wavfile.write(draft, round(rate), samples[: np.flatnonzero(samples.any(axis=1)).max(initial=0) + 1])
