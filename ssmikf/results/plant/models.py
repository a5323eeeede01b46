"""Models to tune with: a process model and the modes of each response, with labels and units."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...io import plots
from ...posterior.marginal import quantile
from ...posterior.plant.evidence import Evidence, evidences
from ...posterior.plant.modes import MOST_STATES, fit_modes
from ...posterior.plant.process import Process, fit_process
from ...posterior.responses import Response
from ...terms.specification import whole_number
from ..bands import banded, labelled, transformed

_TIMES = {"delay": 1, "time_constant": 1, "time_constant_2": 1, "frequency": -1}  # powers of the unit of time


class PlantModels:
    """Descriptions of each response by a few parameters."""

    model: Any
    _step: Any
    _timeline: Any

    def _output_responses(self, conditional: bool = True) -> dict[str, dict[str, Response]]:
        """Return each output's response to each input."""
        raise NotImplementedError

    def _each_response(
        self, describe: Callable[[Response, Iterable[Evidence]], Any], summed: bool
    ) -> dict[tuple[str, str], Any]:
        out = {}
        for output, responses in self._output_responses(conditional=False).items():
            for name, response in responses.items():
                if response.lags.stop < 3:
                    raise ValueError(
                        f"the window of {name} ends at lag {response.lags.stop - 1}, too soon to show dynamics"
                    )
                if np.isnan(response.gain().estimate).any():
                    raise ValueError(f"the plant from {name} is unstable; see get_poles")
                if response.unbounded in ("taps", "all"):
                    raise ValueError(f"the data do not determine the response to {name}; see checks")
                out[output, name] = describe(response, evidences(response, name, self._trusts_noise, summed))
        return out

    @property
    def _trusts_noise(self) -> bool:
        """Whether the bands rest on the noise model, and not on a sandwich."""
        return all(res.cov_type == "approx" for res in getattr(self, "channels", {"": self}).values())

    def _joined_models(self, pieces: dict[tuple[str, str], xr.Dataset]) -> xr.Dataset:
        """Stack them over inputs and outputs, where there are several."""
        outputs, inputs = (list(dict.fromkeys(names)) for names in zip(*pieces))

        def stacked(parts: list[xr.Dataset], names: list[str], dim: str) -> xr.Dataset:
            return xr.concat(parts, pd.Index(names, name=dim), join="outer") if len(names) > 1 else parts[0]

        rows = [stacked([pieces[output, name] for name in inputs], inputs, "input") for output in outputs]
        unit = "s" if self._step.seconds else self._step.unit or "steps"
        return stacked(rows, outputs, "output").assign_attrs(time_unit=unit)

    @property
    def _interval(self) -> float:
        return self._timeline.seconds() if self._timeline else 1.0

    def _processes(self, order: int) -> dict[tuple[str, str], tuple[Response, Process]]:
        order = whole_number(order, "order", 1, 2)
        return self._each_response(lambda response, data: (response, fit_process(response, data, order)), summed=True)

    def get_process(self, order: int = 1, alpha: float = 0.05) -> xr.Dataset:
        """Return the gain, dead time and time constants of a process model, for tuning a controller.

        The model is K exp(-L s) / (τ s + 1), or has a second-order lag. If the plant integrates it is divided by s,
        and the gain is a rate. The input is taken to be held between samples.

        Parameters
        ----------
        order : {1, 2}
        alpha : float
            The intervals cover 1 - `alpha`.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower`` and ``upper`` over ``parameter``, and over ``input`` and ``output`` where
            there are several. The parameters are "gain", "delay" and "time_constant"; and at order 2 also
            "time_constant_2", the natural "frequency" and "damping". Times are in seconds if the labels are times,
            and else in the labels' own unit; ``steps`` has the estimates in steps. ``fit`` says in percent how well the
            model's step response matches the estimated one, and ``integrates`` whether it does that. The times
            are NaN for an input that has no clear effect.

        Examples
        --------
        >>> import numpy as np, ssmikf
        >>> t = np.arange(300)
        >>> noise = np.random.default_rng(0).standard_normal(300)
        >>> y = 2 * (1 - np.exp(-np.maximum(t - 50, 0) / 30)) + 0.02 * noise
        >>> ssmikf.FIR(y, 1.0 * (t >= 40)).fit().get_process().estimate.values.round().tolist()
        [2.0, 10.0, 30.0]
        """
        quantile(alpha)
        pieces = {}
        for key, (response, process) in self._processes(order).items():
            parameters = process.parameters()
            bands = np.transpose([process.band(values, alpha) for values in parameters.values()])
            powers = _TIMES | {"gain": -response.integrates}
            units = self._interval ** np.array([powers.get(name, 0) for name in parameters], float)
            estimated, modelled = _step_responses(response, process)
            fit = 100 * (
                1 - np.linalg.norm(estimated - modelled) / (np.linalg.norm(estimated - estimated.mean()) + 1e-300)
            )
            band = labelled(bands * units, {"parameter": tuple(parameters)}, alpha)
            pieces[key] = band.assign(steps=("parameter", bands[0]), fit=fit, integrates=response.integrates)
        return self._joined_models(pieces)

    def get_modes(self, alpha: float = 0.05) -> xr.Dataset:
        """Return the natural frequency and the damping ratio of each mode that clearly oscillates.

        Parameters
        ----------
        alpha : float
            The intervals cover 1 - `alpha`.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower`` and ``upper`` over ``mode``, strongest first, and ``parameter``; and over
            ``input`` and ``output`` where there are several. "frequency" is in hertz if the labels are times, and else
            in cycles per unit of the labels; ``steps`` has the estimates in steps. ``share`` is each mode's part of
            the response's energy. A plant that does not ring has no modes.
        """
        from ...io.systems import balanced  # scipy.sparse.linalg is slow to import

        def describe(response: Response, data: Iterable[Evidence]) -> xr.Dataset:
            taps = response.estimate(max(response.extent(1 - 1e-6), response.dead_time() + 8))
            taps = (np.diff(taps, prepend=0) if response.integrates else taps)[response.dead_time() :, None, None]
            modes = fit_modes(response, data, balanced(taps, 0 * taps, MOST_STATES).A)
            logs = modes.logs - [np.log(2 * np.pi * self._interval), 0]
            axes = {"mode": range(len(logs)), "parameter": ("frequency", "damping")}
            band = transformed(banded(logs, modes.sd, axes, alpha), np.exp, np.exp)
            return band.assign(steps=band.estimate * [self._interval, 1], share=("mode", modes.shares))

        return self._joined_models(self._each_response(describe, summed=False))

    def plot_process(self, order: int = 1, ax: Any = None, alpha: float = 0.05) -> Any:
        """Draw the step response of `get_process` over the estimated one. It takes an axes for each response."""
        models = [
            process.step(max(each.lags.stop, 1), each.integrates) for each, process in self._processes(order).values()
        ]
        data = self.get_step_response(alpha=alpha)  # type: ignore[attr-defined]
        return plots.response(data, self.model.endog_names, self._step, "step response", ax, models)

    def plot_modes(self, ax: Any = None, alpha: float = 0.05) -> Any:
        """Draw each mode's damping against its frequency, with their intervals, on one axes."""
        return plots.modes(self.get_modes(alpha), ax)


def _step_responses(response: Response, process: Process) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimated one and the model's, as far as the record reaches or until both have long settled."""
    count = max(min(2 * response.extent(0.95), response.seen), 4)
    return response.estimate(count).cumsum(), process.step(count, response.integrates)
