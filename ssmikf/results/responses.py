"""What the results of one output share with those of several: responses as Datasets, pictures and systems."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from ..extras import needs
from ..io import plots
from ..io.plots import Step, step_of
from ..kalman.compiled import Array
from ..posterior.checks import unexcited_bands
from ..posterior.marginal import Marginal
from ..posterior.predictor.responses import Rational
from ..posterior.responses import Response
from ..terms.specification import whole_number
from .bands import in_time, labelled
from .plant.frequency import asked_frequencies, bode_grid, even_grid, frequency_response
from .plant.models import PlantModels
from .questions.contrasts import Contrasts
from .questions.reverberation import Reverberation

_FADING = 80  # lags in which 1.2^-k dies away


class ResponseViews(PlantModels):
    """Pictures of responses, and systems for SciPy and python-control. Each plot returns its matplotlib Figure."""

    model: Any

    @property
    def _timeline(self) -> Any:
        raise NotImplementedError

    @property
    def _step(self) -> Step:
        return step_of(self._timeline)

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

    def plot_bode(self, ax: Any = None, *, delay: bool = False, **options: Any) -> Any:
        """Draw the magnitude in decibels above the phase. Frequencies that an input never excited are shaded.

        Parameters
        ----------
        ax : array of Axes, optional
            Two rows for each output.
        delay : bool
            Leave the dead time in the phase. By default it is taken out, and the label says how long it is.
        **options
            Those of `get_frequency_response`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        outputs = self._output_responses()
        responses = [each for own in outputs.values() for each in own.values()]
        if options.get("frequencies") is None and options.get("hertz") is None:
            options["frequencies"] = bode_grid(responses)
        data = self._get("frequency", **options)
        delays = [0 if delay else each.dead_time() for each in responses]
        return plots.bode(data, self.model.endog_names, self._step, delays, self._unexcited(), ax)

    def _unexcited(self) -> dict[str, Array]:
        """Return the lowest and highest frequency of each band that an input left alone."""
        return {name: unexcited_bands(values) for name, values in self._input_values().items()}

    def _input_values(self) -> dict[str, Array]:
        """Return each input as it was fitted, where the model holds it as one series."""
        return {}

    def _system(self, order: Any, dt: float | None, pade: int | None = None) -> tuple[Any, float]:
        """Return the matrices and the sampling time. With the order `pade` of its delays, the system is continuous."""
        from ..io.systems import MAX_STATES, realize  # scipy.sparse.linalg is slow to import

        outputs = [list(each.values()) for each in self._output_responses().values()]
        every = [response for responses in outputs for response in responses]
        if any(response.lags.start < 0 for response in every):
            raise ValueError("a response with negative lags is not a causal system")
        if dt is not None and not 0 < dt < np.inf:
            raise ValueError(f"dt must be positive, not {dt!r}")
        dt = dt or self._interval
        radius = max(response.fraction.radius if isinstance(response, Rational) else 0.0 for response in every)
        growth = 1.2 * radius if radius >= 1 else 1.0
        order = "auto" if order is None and (pade or radius >= 1) else order
        summed = np.any([[response.integrates for response in responses] for responses in outputs], axis=0)
        # A response may go on past the window that is reported, and so hold some of its gain there.
        longest = max(response.extent(1 - 1e-4) for response in every) + _FADING * (radius >= 1)
        longest = longest if order else min(longest, MAX_STATES // min(len(outputs), len(summed)))
        lags = max(longest, *(response.lags.stop for response in every)) + summed.any()
        taps, sd = np.zeros((2, lags, len(outputs), len(summed)))
        for i, j in np.ndindex(taps.shape[1:]):
            response = outputs[i][j]
            taps[:, i, j] = np.diff(response.estimate(lags), prepend=0) if summed[j] else response.estimate(lags)
            sd[response.lags, i, j] = response.increments()[1] if order else 0
        return realize(taps, sd, summed, order, dt if pade else None, pade or 0, growth), dt

    def to_dlti(self, order: int | str | None = None, dt: float | None = None) -> Any:
        """Return the estimated responses as a discrete state-space system, without the constant or the noise.

        Parameters
        ----------
        order : int or "auto", optional
            Reduce it to so many states by balanced truncation, beside those of its delays and integrators. The gain is
            kept. "auto" takes the fewest that keep the taps on average within one standard deviation.
        dt : float, optional
            The sampling time. By default the step of the labels: in seconds for dates and durations.

        Returns
        -------
        scipy.signal.dlti
        """
        from ..io.systems import as_dlti

        return as_dlti(*self._system(order, dt))

    def to_lti(self, order: int | str = "auto", dt: float | None = None, *, pade: int = 6) -> Any:
        """Return a reduced system in continuous time, which has those responses to an input held between samples.

        Parameters
        ----------
        order, dt
            As for `to_dlti`.
        pade : int
            The order of Padé's approximation of each delay.

        Returns
        -------
        scipy.signal.lti
        """
        from scipy import signal

        return signal.lti(*self._system(order, dt, whole_number(pade, "pade", 1, 20))[0])

    def to_control(
        self, order: int | str | None = None, dt: float | None = None, *, continuous: bool = False, pade: int = 6
    ) -> Any:
        """Return `to_dlti`, or if `continuous` then `to_lti`, as a `control.StateSpace`.

        Its inputs and outputs have their names, with "_" for any dot.
        """
        control = needs("control", "control")
        system, dt = self._system(order, dt, whole_number(pade, "pade", 1, 20) if continuous else None)
        outputs = self._output_responses()
        names = [[name.replace(".", "_") for name in each] for each in (next(iter(outputs.values())), outputs)]
        return control.ss(*system, 0 if continuous else dt, inputs=names[0], outputs=names[1])


class Responses(Contrasts, Reverberation):
    """The responses of one output, as Datasets."""

    _step: Any

    def _over_lags(self, pick: Callable[[Response], Marginal], alpha: float, conditional: bool) -> xr.Dataset:
        responses = self._responses(conditional)
        low = min(r.lags.start for r in responses.values())
        high = max(r.lags.stop for r in responses.values())
        values = np.full((4, len(responses), high - low), np.nan)
        for k, response in enumerate(responses.values()):
            values[:, k, response.lags.start - low : response.lags.stop - low] = pick(response).band(alpha)
        band = labelled(values, {"input": tuple(responses), "lag": range(low, high)}, alpha)
        return in_time(band, self._step.seconds)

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
            input's window. The taps are not divided by the sampling interval. Where the labels are times, the
            coordinate ``seconds`` lies beside ``lag``.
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
        self, frequencies: Any = None, alpha: float = 0.05, conditional: bool = False, *, hertz: Any = None
    ) -> xr.Dataset:
        """Return the magnitude and phase of the sum of g(k) exp(-2πi f k).

        Parameters
        ----------
        frequencies : array_like, optional
            In cycles per step. By default an even grid from 0 to 0.5.
        alpha, conditional
            As for `get_impulse_response`.
        hertz : array_like, optional
            The frequencies in cycles per second instead, where the labels are times.

        Returns
        -------
        xarray.Dataset
            Over (``input``, ``frequency``): the magnitude as ``estimate``, ``sd``, ``lower`` and
            ``upper``; and ``phase``, ``phase_lower`` and ``phase_upper``, unwrapped, in radians.
            Where the labels are times, the coordinate ``hertz`` lies beside ``frequency``.
        """
        responses = self._responses(conditional)
        grid = asked_frequencies(frequencies, hertz, self._step)
        grid = even_grid(max(len(each.lags) for each in responses.values())) if grid is None else grid
        return in_time(frequency_response(responses, grid, alpha), self._step.seconds)
