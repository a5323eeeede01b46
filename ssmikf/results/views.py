"""What any results with responses can be turned into: pictures, and systems for SciPy and python-control."""

from typing import Any

import numpy as np
import xarray as xr

from ..extras import needs
from ..io import plots
from ..io.plots import Step


class ResponseViews:
    """A mixin. Each plot returns its matplotlib Figure."""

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
        control, (system, dt), outputs = needs("control", "control"), self._system(order, dt), self._output_responses()
        names = [[name.replace(".", "_") for name in each] for each in (next(iter(outputs.values())), outputs)]
        return control.ss(*system, dt, inputs=names[0], outputs=names[1])
