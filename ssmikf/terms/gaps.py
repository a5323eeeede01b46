"""What an input probably was where it was not recorded."""

import numpy as np

from ..data.record import Track
from ..kalman.compiled import Array
from ..kalman.filter import smooth
from .noise import Noise


def fill_gaps(track: Track) -> tuple[Track, Array | None]:
    """Return the track with gaps smoothed over as an AR(2) process, and the variance of each value if it had gaps."""
    missing = np.isnan(track.values)
    if not missing.any():
        return track, None
    known = track.values[~missing]
    mean = known.mean()
    sd = known.std() or 1.0
    values = (track.values - mean) / sd

    def correlation(lag: int) -> float:
        squares = (values[lag:] - values[:-lag]) ** 2
        return 0.0 if np.isnan(squares).all() else float(np.clip(1 - np.nanmean(squares) / 2, -0.9999, 0.9999))

    first = correlation(1)
    second = correlation(2)
    partial = np.array([first, np.clip((second - first**2) / (1 - first**2), -0.95, 0.95)])
    chain = Noise(2).chain(np.arctanh(partial), len(values)).scaled(np.prod(1 - partial**2))
    _, states, covs, _ = smooth(chain, np.where(missing, np.inf, 0.0), np.nan_to_num(values)[:, None], True)
    filled = np.where(missing, mean + sd * states[:, 0, 0], track.values)
    return Track(filled, track.start), np.where(missing, sd**2 * covs[:, 0, 0], 0.0)
