"""Frequency responses as Datasets, and what a Bode plot needs beside them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy import fft

from ...io.plots import Step
from ...kalman.compiled import Array
from ...posterior.responses import Response
from ..bands import labelled

_FEWEST = 256  # frequencies of an even grid
_LOWEST = 12  # of those, which a Bode plot replaces by a logarithmic grid


def asked_frequencies(frequencies: Any, hertz: Any, step: Step) -> Array | None:
    """Return in cycles per step those that the user gave, if any."""
    if hertz is None:
        message = "frequencies are in cycles per step: give a list of them, none above 0.5"
        scale = 1.0
    elif frequencies is not None:
        raise ValueError("give frequencies or hertz, not both")
    elif not step.seconds:
        raise ValueError("hertz needs rows that are labelled by dates, durations or seconds, such as a column time_s")
    else:
        message = f"hertz must be a list of frequencies, none above {0.5 / step.seconds:g}, half the sampling rate"
        scale = step.seconds
        frequencies = hertz
    if frequencies is None:
        return None
    grid = scale * np.atleast_1d(np.asarray(frequencies, float))
    if grid.ndim > 1 or grid.size == 0 or not (np.abs(grid) <= 0.5 + 1e-12).all():
        raise ValueError(message)
    return grid


def even_grid(lags: int) -> Array:
    """Return frequencies from 0 to 0.5 that resolve a response of so many lags."""
    return fft.rfftfreq(2 * fft.next_fast_len(max(_FEWEST, lags), real=True))


def bode_grid(responses: Iterable[Response]) -> Array:
    """Return frequencies that resolve every resonance, and reach down to where every response is flat."""
    extents = [(each.extent(0.999), len(each.lags)) for each in responses]
    even = even_grid(max(min(2 * extent, max(window, 4096)) for extent, window in extents))
    lowest = min(0.05 / max(extent for extent, _ in extents), even[_LOWEST] / 10)
    return np.append(np.geomspace(lowest, even[_LOWEST], 48)[:-1], even[_LOWEST:])


def frequency_response(responses: Mapping[str, Response], frequencies: Array, alpha: float) -> xr.Dataset:
    """Return what `get_frequency_response` does, in steps."""
    value, along, across = zip(*(response.frequency(frequencies) for response in responses.values()))
    size = np.abs(value)
    # A dead time may turn the phase by more than half a circle from one frequency to the next.
    turns = 2 * np.pi * np.outer([response.dead_time() for response in responses.values()], frequencies)
    phase = np.unwrap(np.nan_to_num(np.angle(value * np.exp(1j * turns)))) - turns
    bands, aside = (np.stack([each.band(alpha) for each in parts], axis=1) for parts in (along, across))
    limits = size, bands[1], np.maximum(bands[2], 0), bands[3]
    out = labelled(limits, {"input": tuple(responses), "frequency": frequencies}, alpha)
    # Where the band around the complex value takes in zero, the phase could be anything.
    ratios = np.abs(aside[2:]) / np.maximum(size, 1e-300)
    below, above = np.where((ratios < 1).all(axis=0) & (bands[2] > 0), np.arcsin(np.minimum(ratios, 1)), np.pi)
    phases = {"phase": phase, "phase_lower": phase - below, "phase_upper": phase + above}
    return out.assign({name: (out.sd.dims, values) for name, values in phases.items()})
