"""The reverberation time, with labels."""

import numbers
from typing import Any

import numpy as np
import xarray as xr

from ...posterior.responses import Response
from ...posterior.reverberation import reverberation
from ..bands import labelled, transformed


def in_seconds(times: xr.Dataset, seconds: float) -> xr.Dataset:
    """Turn times in steps into seconds, if a step takes any."""
    return (times * (seconds or 1.0)).assign_attrs(times.attrs, units="s" if seconds else "steps")


class Reverberation:
    """How the energy of one output's responses decays."""

    _step: Any

    def _responses(self, conditional: bool) -> dict[str, Response]:
        raise NotImplementedError

    def get_reverberation(self, fall: float = 20.0, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the time in which each response's energy would fall by 60 dB, by Schroeder's integral.

        The integral is the energy that is left after each lag. A line is fitted to it in decibels, from 5 dB down
        to `fall` dB further. Each tap counts with its expected square, so the record's noise needs no cutting off.

        Parameters
        ----------
        fall : float
            20 gives the time known as T20, and 30 gives T30.
        alpha, conditional
            As for `get_impulse_response`. The band is the chosen model's. It is wide where the line runs through
            taps that the data hardly determine.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower`` and ``upper`` over ``input``: in seconds if the labels are times, and
            else in steps. They are NaN if the response integrates, or falls so far within two lags.

        Examples
        --------
        >>> rng = np.random.default_rng(0)
        >>> room = rng.standard_normal(300) * 10 ** (-3 * np.arange(300) / 200)  # 60 dB in 200 steps
        >>> u = rng.standard_normal(3000)
        >>> y = np.convolve(u, room)[:3000] + 0.1 * rng.standard_normal(3000)
        >>> res = FIR(y, u, 299, kernel="di", noise="white").fit()
        >>> round(res.get_reverberation().estimate.item(), -2)
        200.0
        """
        if isinstance(fall, bool) or not isinstance(fall, numbers.Real) or not 0 < float(fall) <= 120:
            raise ValueError(f"fall must be a number of decibels above 0 and at most 120, not {fall!r}")
        responses = self._responses(conditional)
        logs = np.hstack([reverberation(response, fall).band(alpha) for response in responses.values()])
        times = transformed(labelled(logs, {"input": tuple(responses)}, alpha), np.exp, np.exp)
        return in_seconds(times, self._step.seconds)
