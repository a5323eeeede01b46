"""Starting frequencies for oscillating kernels, from the spectrum of a rough first estimate."""

from dataclasses import replace

import numpy as np
from scipy import fft

from ..engines.base import Engine
from ..kalman.compiled import Array
from ..kernels import DI


def pilot(engine: Engine) -> Engine:
    """Return an engine for the same data under a prior that favours no frequency."""
    spec = engine.problem.spec
    return engine.variant(engine.problem.variant(replace(spec, kernels=dict.fromkeys(spec.kernels, DI()))))


def resonances(taps: Array, count: int) -> list[float]:
    """Return the frequencies of the strongest spectral peaks, in radians per step."""
    size = fft.next_fast_len(max(8 * len(taps), 64), real=True)
    power = np.abs(fft.rfft(taps, size))
    padded = np.pad(power, 1, "reflect")
    peaks = np.flatnonzero((power >= padded[:-2]) & (power >= padded[2:]))
    strongest = peaks[np.argsort(-power[peaks], kind="stable")[:count]]
    # The likelihood is flat in the frequency at 0 and π, so a climb must start inside them.
    return np.clip(2 * np.pi * strongest / size, 1 / (len(taps) + 1), np.pi - 1 / (len(taps) + 1)).tolist()
