"""Functions of an input's value that take its place: natural cubic splines, which go on straight past their ends."""

from typing import NamedTuple

import numpy as np

from ..kalman.compiled import Array


def knots_of(values: Array, count: int, chebyshev: bool = False) -> Array:
    """Return the distinct values, or up to `count` of them that lie halfway between quantiles and an even grid.

    With `chebyshev` they crowd towards both ends, as its points do.
    """
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) <= count:
        return distinct
    places = np.linspace(0, 1, len(distinct)) + (distinct - distinct[0]) / np.ptp(distinct)
    wanted = 1 - np.cos(np.linspace(0, np.pi, count)) if chebyshev else np.linspace(0, 2, count)
    nearest = np.interp(wanted, places, np.arange(len(distinct)))
    return distinct[np.unique(np.rint(nearest).astype(int))]


def basis(knots: Array, x: Array) -> Array:
    """Return the weights of the values at the knots in a spline at `x`, along a new last axis."""
    from scipy.interpolate import CubicSpline  # slow to import

    places = (np.asarray(x, float) - knots[0]) / np.ptp(knots)
    spline = CubicSpline((knots - knots[0]) / np.ptp(knots), np.eye(len(knots)), bc_type="natural")
    inside = np.clip(places, 0, 1)
    return spline(inside) + (places - inside)[..., None] * spline(inside, 1)


class Curve(NamedTuple):
    """The inputs `names` are the splines through the columns of `values` at the `knots`.

    A static curve has one, which is estimated with this `covariance`. A surface has one for each knot but the
    `reference`: it is 1 at its own knot and 0 at the others.
    """

    names: list[str]
    knots: Array
    values: Array
    reference: float
    covariance: Array | None = None

    def series(self, x: Array) -> dict[str, Array]:
        """Return the inputs at some values."""
        return dict(zip(self.names, np.moveaxis(basis(self.knots, x) @ self.values, -1, 0).copy()))

    def note(self, name: str) -> str:
        """Return a line for a summary."""
        if self.covariance is None:
            return f"{name}[x] is the effect of {name} at x rather than at {self.reference:.4g}; see get_surface."
        return f"The response to {name} acts on a curve of it; see get_nonlinearity."
