"""The responses of a fitted FIR model, as labelled Datasets."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import fft

from ..kernels import Kernel
from ..posterior.marginal import Marginal
from ..posterior.responses import Response, effects
from .bands import labelled
from .base import EngineResults
from .views import ResponseViews


class ResponseResults(EngineResults, ResponseViews):
    """The part of `FIRResults` that describes the estimated system."""

    _estimate: Any

    def _responses(self, conditional: bool) -> dict[str, Response]:
        return {name: self._estimate.response(name, conditional) for name in self._estimate.problem.spec.lags}

    def _output_responses(self) -> dict[str, dict[str, Response]]:
        return {self.model.endog_names: self._responses(True)}

    def _over_lags(self, pick: Callable[[Response], Marginal], alpha: float, conditional: bool) -> xr.Dataset:
        responses = self._responses(conditional)
        low, high = (min(r.lags.start for r in responses.values()), max(r.lags.stop for r in responses.values()))
        values = np.full((4, len(responses), high - low), np.nan)
        for k, response in enumerate(responses.values()):
            values[:, k, response.lags.start - low : response.lags.stop - low] = pick(response).band(alpha)
        return labelled(values, {"input": tuple(responses), "lag": range(low, high)}, alpha)

    def get_impulse_response(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the taps g(k) with pointwise bands.

        Parameters
        ----------
        alpha : float
            The bands cover 1 - `alpha`.
        conditional : bool
            Fix the hyperparameters at their estimates, which makes the bands too narrow. By
            default their uncertainty is included.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower`` and ``upper`` over (``input``, ``lag``); NaN outside an
            input's window. The taps are not divided by the sampling interval.
        """
        return self._over_lags(Response.impulse, alpha, conditional)

    def get_step_response(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the running sum of the taps. Arguments and form are those of `get_impulse_response`."""
        return self._over_lags(Response.step, alpha, conditional)

    def get_gain(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the sum of the taps, over ``input``. Arguments are those of `get_impulse_response`."""
        responses = self._responses(conditional)
        bands = np.hstack([response.gain().band(alpha) for response in responses.values()])
        return labelled(bands, {"input": tuple(responses)}, alpha)

    def get_frequency_response(
        self, frequencies: Any = None, alpha: float = 0.05, conditional: bool = False
    ) -> xr.Dataset:
        """Return the magnitude and phase of the sum of g(k) exp(-2πi f k).

        Parameters
        ----------
        frequencies : array_like, optional
            In cycles per step. By default an even grid from 0 to 0.5.
        alpha, conditional
            As for `get_impulse_response`.

        Returns
        -------
        xarray.Dataset
            Over (``input``, ``frequency``): the magnitude as ``estimate``, ``sd``, ``lower`` and
            ``upper``; and ``phase``, ``phase_lower`` and ``phase_upper``, unwrapped, in radians.
        """
        responses = self._responses(conditional)
        if frequencies is None:
            grid: Any = 2 * fft.next_fast_len(max(256, *(len(r.lags) for r in responses.values())), real=True)
            frequencies = fft.rfftfreq(grid)
        else:
            grid = frequencies = np.atleast_1d(np.asarray(frequencies, float))
            if grid.ndim > 1 or grid.size == 0 or not (np.abs(grid) <= 0.5).all():
                raise ValueError("frequencies are in cycles per step: give a list of them, none above 0.5")
        value, along, across = zip(*(response.frequency(grid) for response in responses.values()))
        size, phase = np.abs(value), np.unwrap(np.nan_to_num(np.angle(value)))
        bands, aside = (np.stack([each.band(alpha) for each in parts], axis=1) for parts in (along, across))
        out = labelled((size, *bands[1:]), {"input": tuple(responses), "frequency": frequencies}, alpha)
        # Where the band around the complex value takes in zero, the phase could be anything.
        ratios = np.abs(aside[2:]) / np.maximum(size, 1e-300)
        below, above = np.where((ratios < 1).all(axis=0) & (bands[2] > 0), np.arcsin(np.minimum(ratios, 1)), np.pi)
        phases = {"phase": phase, "phase_lower": phase - below, "phase_upper": phase + above}
        return out.assign({name: (out.sd.dims, v) for name, v in phases.items()}).assign(lower=out.lower.clip(0))

    def get_effects(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the coefficients of the trend and `exog`, over ``effect``.

        Arguments are those of `get_impulse_response`.
        """
        found = effects(self._estimate.mixture(conditional), self._estimate.alternatives(conditional))
        return labelled(found.band(alpha), {"effect": list(self._estimate.problem.scaling.effects)}, alpha)

    @property
    def kernels(self) -> dict[str, Kernel]:
        """Each kernel with its estimated shape fixed, by the label that its parameters start with."""
        z = self._estimate.z
        return {part.label: part.kernel.fixed(**part.values(z)) for part in self._estimate.problem.prior.components}

    def impulse_responses(self, steps: int = 1, impulse: int | str = 0, *, cumulative: bool = False) -> Any:
        """Return the estimated response to one input at lags 0 to `steps`.

        Parameters
        ----------
        steps : int
        impulse : int or str
            The input's position or name.
        cumulative : bool
            Sum from lag 0 on.

        Returns
        -------
        ndarray or Series
        """
        responses = self._responses(conditional=True)
        names = list(responses)
        if impulse not in names and impulse not in range(len(names)):
            raise ValueError(f"impulse must be a position in, or one of, {names}, not {impulse!r}")
        response = responses[impulse if isinstance(impulse, str) else names[impulse]]
        values = response.estimate(steps + 1)
        values = values.cumsum() if cumulative else values
        return pd.Series(values, name=self.model.endog_names) if self._labelled else values
