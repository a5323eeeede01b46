"""What the results of one output share with those of several: responses as Datasets, pictures and systems."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from scipy import fft

from ..extras import needs
from ..io import plots
from ..io.plots import Step
from ..posterior.marginal import Marginal
from ..posterior.responses import Response
from .bands import labelled
from .questions.contrasts import Contrasts


class ResponseViews:
    """Pictures of responses, and systems for SciPy and python-control. Each plot returns its matplotlib Figure."""

    model: Any

    def _output_responses(self) -> dict[str, dict[str, Any]]:
        """Return each output's `Response` to each input, at the estimated hyperparameters."""
        raise NotImplementedError

    @property
    def _timeline(self) -> Any:
        raise NotImplementedError

    @property
    def _step(self) -> Step:
        return Step() if self._timeline is None else Step(*self._timeline.interval())

    def _get(self, what: str, **options: Any) -> xr.Dataset:
        return getattr(self, f"get_{what}_response")(**options)

    def plot_impulse_response(self, ax: Any = None, **options: Any) -> Any:
        """Draw the taps with their band, and the region in which a tap could be zero.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            One for each output and input.
        **options
            Those of `get_impulse_response`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plots.response(
            self._get("impulse", **options), self.model.endog_names, self._step, "impulse response", ax
        )

    def plot_step_response(self, ax: Any = None, **options: Any) -> Any:
        """Draw the step response. Arguments are those of `plot_impulse_response`."""
        return plots.response(self._get("step", **options), self.model.endog_names, self._step, "step response", ax)

    def plot_heatmap(self, ax: Any = None, **options: Any) -> Any:
        """Draw the taps as colours, by input and lag, with an axes for each output. It suits many inputs."""
        return plots.heatmap(self._get("impulse", **options), self.model.endog_names, self._step, ax)

    def plot_bode(self, ax: Any = None, **options: Any) -> Any:
        """Draw the magnitude above the phase, so `ax` has two rows for each output."""
        return plots.bode(self._get("frequency", **options), self.model.endog_names, self._step, ax)

    def _system(self, order: Any, dt: float | None) -> tuple[Any, float]:
        from ..io.systems import realize  # scipy.sparse.linalg is slow to import

        outputs = [list(each.values()) for each in self._output_responses().values()]
        if any(response.lags.start < 0 for responses in outputs for response in responses):
            raise ValueError("a response with negative lags is not a causal system")
        summed = np.any([[response.integrates for response in responses] for responses in outputs], axis=0)
        lags = max(response.lags.stop for responses in outputs for response in responses) + summed.any()
        taps, sd = np.zeros((2, lags, len(outputs), len(summed)))
        for i, j in np.ndindex(taps.shape[1:]):
            response = outputs[i][j]
            taps[:, i, j] = np.diff(response.estimate(lags), prepend=0) if summed[j] else response.estimate(lags)
            sd[response.lags, i, j] = response.increments()[1] if order else 0
        if dt is not None and not 0 < dt < np.inf:
            raise ValueError(f"dt must be positive, not {dt!r}")
        return realize(taps, sd, summed, order), dt or (self._timeline.seconds() if self._timeline else 1.0)

    def to_dlti(self, order: int | str | None = None, dt: float | None = None) -> Any:
        """Return the estimated responses as a discrete state-space system, without the constant or the noise.

        Parameters
        ----------
        order : int or "auto", optional
            Reduce it to so many states by balanced truncation, beside any integrators. "auto" takes the
            fewest that keep the taps on average within one standard deviation, and keeps a delay exact.
        dt : float, optional
            The sampling time. By default the step of the labels: in seconds for dates and durations.

        Returns
        -------
        scipy.signal.dlti
        """
        from ..io.systems import as_dlti

        return as_dlti(*self._system(order, dt))

    def to_control(self, order: int | str | None = None, dt: float | None = None) -> Any:
        """Return the same as a `control.StateSpace`, with named inputs and outputs. It takes no dot in a name."""
        control = needs("control", "control")
        system, dt = self._system(order, dt)
        outputs = self._output_responses()
        names = [[name.replace(".", "_") for name in each] for each in (next(iter(outputs.values())), outputs)]
        return control.ss(*system, dt, inputs=names[0], outputs=names[1])


class Responses(Contrasts):
    """The responses of one output, as Datasets."""

    def _over_lags(self, pick: Callable[[Response], Marginal], alpha: float, conditional: bool) -> xr.Dataset:
        responses = self._responses(conditional)
        low = min(r.lags.start for r in responses.values())
        high = max(r.lags.stop for r in responses.values())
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
        size = np.abs(value)
        phase = np.unwrap(np.nan_to_num(np.angle(value)))
        bands, aside = (np.stack([each.band(alpha) for each in parts], axis=1) for parts in (along, across))
        out = labelled((size, *bands[1:]), {"input": tuple(responses), "frequency": frequencies}, alpha)
        # Where the band around the complex value takes in zero, the phase could be anything.
        ratios = np.abs(aside[2:]) / np.maximum(size, 1e-300)
        below, above = np.where((ratios < 1).all(axis=0) & (bands[2] > 0), np.arcsin(np.minimum(ratios, 1)), np.pi)
        phases = {"phase": phase, "phase_lower": phase - below, "phase_upper": phase + above}
        return out.assign({name: (out.sd.dims, v) for name, v in phases.items()}).assign(lower=out.lower.clip(0))
