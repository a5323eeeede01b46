"""Frequency responses beside measurements, and those of complex taps, which have two sides."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .plots import Step, axes_for, band, label, points


def magnitude_and_phase(data: xr.Dataset, step: Step, ax: Any, measured: pd.Series | None = None) -> Any:
    """Draw one frequency response on two axes, over any `measured` values. Frequencies are in cycles per step."""
    size, phase = axes_for(ax, 2, 1, 2.4).ravel()
    unit, interval = step.frequency_unit
    x = data.frequency.values / interval
    log = bool(x.min() > 0)
    magnitudes = np.array([data.estimate, data.lower, data.upper])
    floor = max(np.nanmin(magnitudes[0]), 1e-8 * np.nanmax(magnitudes[0]), 1e-300) / 10
    band(size, x, *20 * np.log10(np.maximum(magnitudes, floor)), log=log)
    band(phase, x, *np.degrees([data.phase, data.phase_lower, data.phase_upper]), log=log)
    if measured is not None:
        at = measured.index / interval
        near = np.interp(at, x, data.phase)  # each point takes the turn that is nearest the estimate
        points(size, at, 20 * np.log10(np.maximum(measured.abs().to_numpy(), floor)))
        points(phase, at, np.degrees(near + np.angle(measured.to_numpy() * np.exp(-1j * near))))
    for own, name in (size, "magnitude (dB)"), (phase, "phase (degrees)"):
        own.set_xscale("log" if log else "linear")
        own.grid(alpha=0.3)
        label(own, None, f"frequency ({unit})", name)
    return size.figure
