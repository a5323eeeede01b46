"""The results for complex signals, read from the real model of their parts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary

from ...data.parts import PARTS, input_parts, part_names
from ...data.values.columns import match_names, split_columns
from ...engines.residuals import residuals
from ...io import measurement_plots, plots
from ...kalman.compiled import Array
from ...posterior.mixture import Mixture
from ...posterior.responses import Response, Term
from ...problem.taps import Taps
from ..fir import FIRResults
from ..plant.frequency import even_grid
from ..responses import Responses, ResponseViews
from ..summary import with_details
from .tables import summarize

_SHARED = "aic", "bic", "checks", "engine", "llf", "nobs", "param_names", "params", "selection"  # with `parts`


class _Weighted(Taps):
    """A weighted sum of responses. The weights may be complex."""

    indices = None

    def __init__(self, terms: Sequence[tuple[complex, Taps]], lags: range) -> None:
        super().__init__([span for _, taps in terms for span in taps.spans], lags)
        self.terms = terms

    def over(self, lags: range) -> Taps:
        return _Weighted(self.terms, lags)

    def __call__(self, theta: Array) -> Array:
        return np.asarray(sum(weight * taps.over(self.lags)(theta) for weight, taps in self.terms))

    def total(self, theta: Array) -> Array:
        return np.asarray(sum(weight * taps.total(theta) for weight, taps in self.terms))


class _Joint(Response):
    """A response that is made of two, which tell when it sets in."""

    def __init__(self, term: Term, parts: list[Response]) -> None:
        super().__init__([term], term.taps.lags, False)
        self.parts = parts

    def dead_time(self) -> int:
        return min(part.dead_time() for part in self.parts)


class _Part(Responses, ResponseViews):
    """The responses of a complex fit, with `pick` applied to every tap."""

    def __init__(self, results: "ComplexFIRResults", pick: Callable[[complex], Any]) -> None:
        self.model = results.model
        self.parts = results.parts
        self.pick = pick

    @property
    def _timeline(self) -> Any:
        return self.parts.setup.record.timeline

    def _response(self, mixture: Mixture, name: str) -> Response:
        problem = mixture.members[0].problem
        turn = np.exp(1j * self.model.phases[name]) * problem.unit
        parts = dict(zip(part_names(name), [turn, 1j * turn]))
        terms = [(self.pick(k / problem.scaling.inputs[part].scale), problem.taps(part)) for part, k in parts.items()]
        lags = max((taps.lags for _, taps in terms), key=len)
        return _Joint(
            Term(mixture, _Weighted(terms, lags), 1.0), [Response.of(problem, mixture, part) for part in parts]
        )

    def _responses(self, conditional: bool) -> dict[str, Response]:
        estimate = self.parts.estimate
        responses = {}
        for name in self.model.phases:
            response = responses[name] = self._response(estimate.mixture(conditional), name)
            others = dict(pair for part in part_names(name) for pair in estimate.alternatives(conditional, part))
            response.alternatives = [
                (self._response(Mixture.single(each), name), odds) for each, odds in others.items()
            ]
            unbounded = {estimate.response(part, conditional).unbounded for part in part_names(name)} - {""}
            # What leaves one part's gain open may turn it any way.
            response.unbounded = next((each for each in ("all", "taps") if each in unbounded), "sign" * bool(unbounded))
        return responses

    def _output_responses(self, conditional: bool = True) -> dict[str, dict[str, Response]]:
        return {self.model.endog_names: self._responses(conditional)}


def _joined(real: xr.Dataset, imag: xr.Dataset) -> xr.Dataset:
    """Return complex bands. A limit may be infinite, so the parts are put side by side and not added."""
    pairs = {name: np.stack([real[name], imag[name]], axis=-1) for name in ("estimate", "lower", "upper")}
    values = {name: np.ascontiguousarray(pair).view(complex)[..., 0] for name, pair in pairs.items()}
    return real.copy(data=values | {"sd": np.hypot(real.sd.values, imag.sd.values)})


class ComplexFIRResults:
    """A fitted `FIR` of complex signals.

    In its Datasets ``estimate``, ``lower`` and ``upper`` are complex: each part has its own limits. ``sd`` is the
    root mean square of the complex error. `llf`, `aic`, `bic`, `params`, `checks` and `selection` are those of `parts`.

    Attributes
    ----------
    parts : FIRResults
        The fit of the model's `parts`.
    """

    def __init__(self, model: Any, parts: FIRResults) -> None:
        self.model = model
        self.parts = parts

    def __getattr__(self, name: str) -> Any:
        if name in _SHARED:
            return getattr(self.parts, name)
        raise AttributeError(f"the results for complex signals have no {name!r}")

    def _both(self, ask: Callable[[_Part], xr.Dataset]) -> xr.Dataset:
        return _joined(ask(_Part(self, np.real)), ask(_Part(self, np.imag)))

    def get_impulse_response(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the complex taps over (``input``, ``lag``). Arguments are as for real signals."""
        return self._both(lambda part: part.get_impulse_response(alpha, conditional))

    def get_step_response(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return their running sum."""
        return self._both(lambda part: part.get_step_response(alpha, conditional))

    def get_gain(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return their sum, over ``input``."""
        return self._both(lambda part: part.get_gain(alpha, conditional))

    def get_frequency_response(
        self, frequencies: Any = None, alpha: float = 0.05, conditional: bool = False, *, hertz: Any = None
    ) -> xr.Dataset:
        """Return magnitude and phase as for real signals, by default from -0.5 to 0.5 cycles per step."""
        if frequencies is None and hertz is None:
            half = even_grid(max(each.extent(0.999) for each in self.parts.estimate.responses(True).values()))
            frequencies = np.append(-half[:0:-1], half)
        return _Part(self, complex).get_frequency_response(frequencies, alpha, conditional, hertz=hertz)

    def get_response(
        self, inputs: Any, exog: Any = None, *, alpha: float = 0.05, conditional: bool = False
    ) -> xr.Dataset:
        """Return the noise-free complex output over ``time``, for a record of inputs that stands alone."""
        record = self.parts.setup.record
        names = [name.removesuffix(".real") for name in list(record.exog)[::2]]
        drivers = match_names(split_columns(inputs, "u"), list(self.model.phases), "inputs")
        regressors = match_names([] if exog is None else split_columns(exog, "x"), names, "exog")
        records = zip(input_parts(drivers, self.model.phases), input_parts(regressors, {}))
        real, imag = (self.parts.get_response(*each, alpha=alpha, conditional=conditional) for each in records)
        # A new record has the last one's constant, which is the imaginary part's.
        effects = self.parts.get_effects(conditional=True).estimate
        shift = effects.sel(effect=list(record.conventions.constants)).sum().item()
        return _joined(real.assign({name: real[name] + shift for name in ("estimate", "lower", "upper")}), imag)

    def _on_rows(self, parts: Sequence[Array]) -> Any:
        record = self.parts.setup.record
        rows = np.arange(len(record)) if record.given is None else record.given
        return record.wrap(parts[0][rows] + 1j * parts[1][rows], rows)

    @property
    def resid(self) -> Any:
        """`endog` less `fittedvalues`."""
        problem = self.parts.estimate.problem
        design = problem.design
        left = np.full(design.starts[1] + len(problem.records[1]), np.nan)
        left[design.rows] = problem.unit * residuals(problem, self.parts.estimate.posterior.mean[:, None])[:, 0]
        return self._on_rows([left[start:] for start in design.starts])

    @property
    def fittedvalues(self) -> Any:
        """What the inputs, trend and `exog` explain of the output. It is NaN in rows that are not used."""
        return self._on_rows([record.output for record in self.parts.estimate.problem.records]) - self.resid

    @property
    def scale(self) -> float:
        """The mean squared modulus of the noise's innovations."""
        return 2 * self.parts.scale

    def _plot_parts(self, what: str, ax: Any, options: dict[str, Any]) -> Any:
        grid = plots.axes_for(ax, len(self.model.phases), 2)
        for column, name, pick in zip(grid.T, ("real", "imaginary"), (np.real, np.imag)):
            getattr(_Part(self, pick), f"plot_{what}_response")(column, **options)
            for own in column:
                plots.label(own, y=f"{what} response, {name} part")
        return grid[0, 0].figure

    def plot_impulse_response(self, ax: Any = None, **options: Any) -> Any:
        """Draw the real and imaginary parts side by side, in a row for each input."""
        return self._plot_parts("impulse", ax, options)

    def plot_step_response(self, ax: Any = None, **options: Any) -> Any:
        """Draw the step response likewise."""
        return self._plot_parts("step", ax, options)

    def plot_bode(self, ax: Any = None, **options: Any) -> Any:
        """Draw magnitude beside phase over both signs of frequency, in a row for each input."""
        data = self.get_frequency_response(**options)
        step = plots.step_of(self.parts.setup.record.timeline)
        for row, name in zip(plots.axes_for(ax, len(self.model.phases), 2), self.model.phases):
            figure = measurement_plots.magnitude_and_phase(data.sel(input=name), step, row)
            plots.label(row[0], f"{name} → {self.model.endog_names}")
        return figure

    def plot(self, **options: Any) -> Any:
        """Draw the taps, the frequency response and the residuals. `options` are `get_impulse_response`'s."""
        count = len(self.model.phases)
        taps, spectra, errors = plots.sections([(count, 2), (count, 2), (1, 3)])
        self.plot_impulse_response(taps, **options)
        self.plot_bode(spectra, **options)
        return self.parts.plot_residuals(errors)

    def summary(self, alpha: float = 0.05, title: str | None = None, full: bool = False) -> Summary:
        """Return the noise, both parts of each gain, and the priors. Arguments are as for real signals."""
        spec = self.parts.estimate.problem.spec
        gains = dict(zip(PARTS, (_Part(self, pick).get_gain(alpha) for pick in (np.real, np.imag))))
        bands = {f"gain of {name}, {k}": gains[k].sel(input=name) for name in self.model.phases for k in PARTS}
        facts = {
            "Rows used": f"{np.count_nonzero(pd.notna(self.resid)):,}",
            "Noise": spec.describe(),
            "Noise sd": f"{self.scale**0.5:.4g}",
        }
        notes = [
            f"The response to {name} is exp({phase:.3f}i) (a + ib), with a ~ {real} and b ~ {imag}."
            for name, phase in self.model.phases.items()
            for real, imag in [map(spec.describe, part_names(name))]
        ]
        summary = summarize(self, title or "Complex FIR Results", facts, bands, [*notes, *self.checks.text])
        return with_details(summary, self.parts, alpha, full)

    def save(self, path: Any) -> None:
        """Write the model, its data and its estimates to one netCDF file, which `ssmikf.load` opens."""
        from ...io import storage  # scipy.io is slow to import

        state = {"model": "ComplexFIR", "phases": self.model.phases, "channels": {"parts": self.parts._state()}}
        storage.write(path, state)

    def __reduce__(self) -> tuple:
        return type(self.model)._restored, ({"phases": self.model.phases}, {"parts": self.parts})
