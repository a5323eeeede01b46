"""On-line estimates of a curve, with labels."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.frame import Frame
from ..posterior.particles import Particles
from ..problem.explicit.latent import OUTCOME, SIZE, outcome
from ..terms.families import size_of


class ParticleFilter:
    """On-line estimates of a Smoother's curve. `SmootherResults.particle_filter` makes one."""

    def __init__(self, term: str, particles: Particles) -> None:
        self._term = term
        self._particles = particles
        latent = particles.problem
        self._labels = [latent.frame.times[latent.used]]
        self._level = latent.log_jacobian

    @property
    def llf(self) -> float:
        """An estimate of the log-likelihood of all rows so far, to set beside the results' `llf`."""
        return self._particles.llf + self._level

    def _dataset(self, labels: pd.Index) -> xr.Dataset:
        last = ~labels.duplicated(keep="last")
        seen = np.array(self._particles.seen[-len(labels) :])
        columns = zip(("estimate", "sd", "lower", "upper", "ess"), seen[last].T)
        return xr.Dataset(
            {name: ("x", v) for name, v in columns}, {"x": labels[last].rename("x")}, {"alpha": self._particles.alpha}
        )

    @property
    def curve(self) -> xr.Dataset:
        """The filtered curve over ``x``, and ``ess``, the effective number of particles. It opens with a few NaN."""
        return self._dataset(self._labels[0].append(self._labels[1:]))

    def update(self, endog: Any, x: Any = None, **size: Any) -> xr.Dataset:
        """Take in later rows, at a cost that does not grow with the history.

        Parameters
        ----------
        endog : number, array_like or Series
            Where it is missing, the curve is predicted.
        x : number or array_like, optional
            By default the labels of `endog`, or else the next steps.
        **size
            `weights`, `exposure` or `trials`.

        Returns
        -------
        xarray.Dataset
            `curve` at the new rows.
        """
        latent = self._particles.problem
        time = latent.regressors.time
        given = size_of(latent.family, **size)
        endog = endog if isinstance(endog, pd.Series) else np.atleast_1d(endog)
        if x is None and isinstance(endog, pd.Series) and latent.frame.clock is None:
            x = endog.index
        elif x is None:
            x = time.timeline.labels(self._particles.position + np.arange(1, len(endog) + 1))
        frame = Frame.of({OUTCOME: endog, "x": x}, "x").updated(SIZE, given)
        (y, weights) = outcome(frame, latent.name, latent.family)
        labels = frame.times
        order = time.read(labels).argsort(kind="stable")
        y = y[order]
        weights = weights[order]
        labels, rows = latent.shown(self._term, labels[order])
        if rows.positions[0] < self._particles.position:
            raise ValueError(f"the new rows start at {labels[0]}, but the filter has reached {self._labels[-1][-1]}")
        if latent.family is None:
            y = (y - rows.matrix @ latent.offset) / latent.unit
            weights = weights / latent.weight
            self._level += (np.log(weights[~np.isnan(y) & (weights > 0)]) / 2 - math.log(latent.unit)).sum()
        self._particles.advance(rows.matrix, rows.positions, y, weights)
        self._labels.append(labels)
        return self._dataset(labels)
