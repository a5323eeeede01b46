"""The results of a Smoother."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.frame import Frame, series_of
from ..io import plots
from ..optimize.adaptive import LOG_VARIANCE
from ..posterior.local_variance import AdaptiveChain
from ..posterior.marginal import quantile
from ..posterior.particles import Particles
from ..posterior.sampling import Draw, LogPrior
from ..problem.explicit.latent import SIZE, outcome
from ..problem.explicit.regressors import Rows
from ..terms.specification import choice, whole_number
from .additive import AdditiveResults
from .bands import banded, transformed
from .particle_filter import ParticleFilter

CURVE = "curve"
_ROUGHNESS = f"{LOG_VARIANCE}.variance"


class SmootherResults(AdditiveResults):
    """A fitted `Smoother`. Where a method of `AdditiveResults` takes `data`, it takes values of x."""

    def _frame_of(self, data: Any, size: Any) -> Frame:
        if data is None or isinstance(data, Mapping | pd.DataFrame):
            return super()._frame_of(data, size)
        x = series_of(data, "x")
        return Frame.of({"x": x if x.ndim else x[None]}, "x").updated(SIZE, size)

    def _rows_at(self, x: Any) -> tuple[pd.Index, Rows, Any]:
        """Return labels, rows, and which of the rows go with the labels."""
        latent = self._latent
        time = self._latent.regressors.time
        if x is None and len(latent.used) == latent.frame.length:
            return time.labels, latent.rows, latent.distinct
        return *latent.shown(CURVE, x), ...

    def get_curve(
        self, x: Any = None, alpha: float = 0.05, conditional: bool = False, kind: str = "smoothed"
    ) -> xr.Dataset:
        """Return the curve with pointwise bands. For counts it is the rate per unit of exposure, or the probability.

        Parameters
        ----------
        x : array_like, optional
            Where, inside the data or beyond them. By default at each distinct x.
        alpha : float
            The bands cover 1 - `alpha`.
        conditional : bool
            Fix the smoothing parameter at its estimate. By default its uncertainty is included.
        kind : {"smoothed", "filtered", "predicted"}
            Use all rows, those up to x, or those before x. The last two are NaN until the start is
            known, and for counts they come from `particle_filter`.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower`` and ``upper`` over ``x``.
        """
        labels, rows, picked = self._rows_at(x)
        family = self._latent.family
        mean, sd = self.estimate.spread(rows, conditional, self._reader(CURVE, rows, kind))
        curve = banded(mean[picked], sd[picked], {"x": labels.rename("x")}, alpha)
        return transformed(curve, family.rate, family.rate_slope) if family else curve

    @property
    def smoothing(self) -> Any:
        """λ of the penalized least squares. With `adaptive`, a Series of it from each x to the next."""
        latent = self._latent
        process = self._latent.paths[0].process
        value = latent.weight * math.exp(-self.estimate.z[0])
        if profile := getattr(process, "profile", None):
            labels = latent.frame.times[latent.used].unique()[:-1]
            return pd.Series(value * np.exp(-profile.logs), labels.rename("x"), name="smoothing")
        return value

    def _chain(self, priors: Mapping[str, Any]) -> Callable[..., Iterator[Draw]]:
        if not self.model.adaptive:
            return super()._chain(priors)
        if self._latent.family:
            raise ValueError("with adaptive smoothing, sample takes Gaussian data only")
        adapted = self.model.adapted
        own = {name: prior for name, prior in priors.items() if name == _ROUGHNESS}
        outer = self._log_prior({name: prior for name, prior in priors.items() if name not in own})
        inner = LogPrior(adapted.posterior.problem.space, own)
        return lambda draws, warmup, rng: AdaptiveChain(adapted, self.estimate.z, outer, inner, rng).run(draws, warmup)

    def _sampled(self, priors: Mapping[str, Any]) -> tuple[Callable, Callable, dict[str, pd.Index]]:
        chain, terms, axes = super()._sampled(priors)
        family = self._latent.family

        def values(draw: Draw, rng: np.random.Generator) -> dict[str, Any]:
            curve = terms(draw, rng)[CURVE]
            out = {CURVE: family.rate(curve) if family else curve}
            if draw.roughness is not None:
                problem = draw.posterior.problem
                scale = draw.posterior.evaluation.scale * (draw.stretch * problem.unit) ** 2
                out[LOG_VARIANCE] = problem.paths[0].process.profile.logs + draw.z[0] + math.log(scale)
                out[_ROUGHNESS] = draw.roughness
            return out

        x = axes[CURVE].rename("x")
        return chain, values, {CURVE: x} | ({LOG_VARIANCE: x[:-1].rename("interval")} if self.model.adaptive else {})

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the curve and its band over the data. `options` are those of `get_curve`."""
        own = plots.axes_for(ax, 1, 1)[0, 0]
        frame = self._own.frame
        y, size = outcome(frame, self.model.endog_names, self._latent.family)
        rates = np.divide(y, size, out=np.full(len(y), np.nan), where=size > 0) if self._latent.family else y
        plots.points(own, frame.times, rates)
        plots.curve(own, self.get_curve(**options), frame.clock or frame.labels.name, self.model.endog_names)
        return own.figure

    def particle_filter(
        self, particles: int = 10_000, alpha: float = 0.05, rng: Any = 0, method: str = "bootstrap"
    ) -> ParticleFilter:
        """Filter the data by particles, at the fitted hyperparameters.

        Parameters
        ----------
        particles : int
        alpha : float
            The limits are quantiles that cover 1 - `alpha`.
        rng : int or numpy.random.Generator
        method : {"bootstrap", "auxiliary"}
            The auxiliary filter looks at each row before it moves the particles, which suits precise rows and jumps.

        Returns
        -------
        ParticleFilter
        """
        auxiliary = choice(method, ("bootstrap", "auxiliary"), "method") == "auxiliary"
        quantile(alpha)  # refuses a bad one
        count = whole_number(particles, "particles", 10, 10_000_000)
        found = Particles(self.estimate.posterior, count, alpha, auxiliary, np.random.default_rng(rng))
        return ParticleFilter(CURVE, found)
