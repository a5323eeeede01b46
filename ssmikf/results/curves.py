"""What a FIR says of inputs that do not act linearly: the static curve, and the surface over value and lag."""

from typing import Any

import numpy as np
import xarray as xr

from ..data.curves import Curve, basis
from ..io import curve_plots, plots
from ..kalman.compiled import Array
from ..terms.specification import choice
from .bands import banded

_POINTS = 101


def curves_of(results: Any) -> dict[str, Curve]:
    """Return the curves of a fit, by input."""
    return results.setup.record.conventions.curves if hasattr(results, "setup") else {}


def _chosen(results: Any, name: str | None, at: Any) -> tuple[str, Curve, Array]:
    """Return the input that is meant, its curve, and the values to show it at."""
    curves = curves_of(results)
    if not curves:
        raise ValueError("every input acts linearly; fit a FIR with nonlinear='input' or 'surface'")
    name = choice(next(iter(curves)) if name is None and len(curves) == 1 else name, curves, "name")
    knots = curves[name].knots
    values = np.linspace(knots[0], knots[-1], _POINTS) if at is None else np.atleast_1d(np.asarray(at, float))
    if values.ndim > 1 or not np.isfinite(values).all():
        raise ValueError(f"at must be finite values of {name!r}, not {at!r}")
    return name, curves[name], values


def surface(
    results: Any,
    at: Any = None,
    reference: float | None = None,
    name: str | None = None,
    cumulative: bool = False,
    alpha: float = 0.05,
    conditional: bool = False,
) -> xr.Dataset:
    """Return `CurveViews.get_surface`."""
    name, curve, values = _chosen(results, name, at)
    origin = _chosen(results, name, curve.reference if reference is None else float(reference))[2]
    weights = basis(curve.knots, values) - basis(curve.knots, origin)
    responses = list(map(results.estimate.responses(conditional).get, curve.names))
    terms = [response.terms[0] for response in responses]

    def effects(theta: Array) -> Array:
        taps = np.array([term.unit * term.taps(theta) for term in terms])
        for _ in range(cumulative + responses[0].integrates):
            taps = taps.cumsum(axis=1)
        return np.tensordot(weights @ curve.values, taps, 1).reshape(-1, theta.shape[1])

    estimate, sd = (each.reshape(len(values), -1) for each in terms[0].mixture.linear(effects))
    if curve.covariance is not None:
        taps = (responses[0].step() if cumulative else responses[0].impulse()).estimate
        sd = np.hypot(sd, np.outer(_sd(weights, curve.covariance), taps))
    return banded(estimate, sd, {"value": values, "lag": responses[0].lags}, alpha)


def _sd(weights: Array, covariance: Array) -> Array:
    return np.sqrt(np.maximum((weights @ covariance * weights).sum(axis=1), 0))


class CurveViews:
    """The members of a FIR's results that need `nonlinear`."""

    def get_nonlinearity(self, name: str | None = None, at: Any = None, alpha: float = 0.05) -> xr.Dataset:
        """Return an input's static curve.

        Parameters
        ----------
        name : str, optional
            The input, if several are not linear.
        at : array_like, optional
            Its values. By default an even grid over those that were fitted.
        alpha : float
            The bands cover 1 - `alpha`.

        Returns
        -------
        xarray.Dataset
            Over ``value``. For "input" it is the function that the response acts on, which has the input's sd; its
            band is for its shape. For "surface" it is the sum over all lags of `get_surface`.
        """
        name, curve, values = _chosen(self, name, at)
        if curve.covariance is None:
            return surface(self, values, None, name, True, alpha).isel(lag=-1, drop=True)
        weights = basis(curve.knots, values)
        return banded(weights @ curve.values[:, 0], _sd(weights, curve.covariance), {"value": values}, alpha)

    def get_surface(
        self,
        at: Any = None,
        reference: float | None = None,
        name: str | None = None,
        cumulative: bool = False,
        alpha: float = 0.05,
        conditional: bool = False,
    ) -> xr.Dataset:
        """Return the effect, lag by lag, of one step of an input at some values rather than at a reference.

        Parameters
        ----------
        at, name
            As for `get_nonlinearity`.
        reference : float, optional
            By default the one in the summary for a surface, and the value nearest zero for a static curve.
        cumulative : bool
            Sum over the lags, which gives the effect of a lasting value.
        alpha, conditional
            As for `get_impulse_response`.

        Returns
        -------
        xarray.Dataset
            Over (``value``, ``lag``). With a family it is on the scale of the link.
        """
        return surface(self, at, reference, name, cumulative, alpha, conditional)

    @property
    def _affected(self: Any) -> str:
        family = self.setup.family
        return f"effect on {f'{family.link} rate' if family else self.model.endog_names}"

    def plot_nonlinearity(self, ax: Any = None, **options: Any) -> Any:
        """Draw `get_nonlinearity`, whose `options` it takes."""
        name, curve, _ = _chosen(self, options.get("name"), None)
        what = f"lasting {self._affected},\nagainst {curve.reference:.3g}" if curve.covariance is None else f"f({name})"
        return curve_plots.curve(self.get_nonlinearity(**options), name, what, ax)

    def plot_surface(self: Any, ax: Any = None, **options: Any) -> Any:
        """Draw `get_surface`, whose `options` it takes, in colour. Lines enclose where the band excludes zero."""
        name = _chosen(self, options.get("name"), None)[0]
        data = self.get_surface(**options)
        sizes = np.abs(data.estimate - data.estimate.isel(lag=-1)).max("value").values
        last = max(2 * np.flatnonzero(sizes >= 0.02 * sizes.max())[-1], 15)
        return curve_plots.surface(data.isel(lag=slice(last + 1)), name, self._affected, self._step, ax)

    def _plot_curves(self: Any, alpha: float = 0.05, conditional: bool = False) -> Any:
        """Draw the overview of `plot`, with each curve and surface in place of the responses."""
        curves, fit, residuals = plots.sections([(len(curves_of(self)), 2), (1, 1), (1, 3)])
        for name, (left, right) in zip(curves_of(self), curves):
            self.plot_nonlinearity(left, name=name, alpha=alpha)
            self.plot_surface(right, name=name, alpha=alpha, conditional=conditional)
        self.plot_fit(fit)
        return self.plot_residuals(residuals)
