"""One curve through scattered data."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.frame import Frame, series_of
from ..engines.base import Posterior
from ..engines.laplace import solver
from ..inference.adaptive import Adapted, adapt, with_profile
from ..inference.particles import Cloud
from ..inference.sampling import Draw, Sampler, log_prior, misfit, stretch
from ..inference.sweep import Sweep
from ..kalman.compiled import Array, seeded
from ..terms.additive import Trend
from ..terms.latent import OUTCOME, SIZE, Latent, outcome
from ..terms.regressors import Rows
from ..terms.specification import choice
from .additive import Additive
from .additive_results import AdditiveResults, size_of
from .bands import banded, quantile, transformed

CURVE = "curve"
_PROFILES = 8  # draws of the local variance that the bands allow for


class SmootherResults(AdditiveResults):
    """A fitted `Smoother`. Where a method of `AdditiveResults` takes `data`, it takes values of x."""

    def _frame_of(self, data: Any, size: Any) -> Frame:
        if data is None or isinstance(data, Mapping | pd.DataFrame):
            return super()._frame_of(data, size)
        x = series_of(data, "x")
        return Frame.of({"x": x if x.ndim else x[None]}, "x").updated(SIZE, size)

    def _rows_at(self, x: Any) -> tuple[pd.Index, Rows, Any]:
        """Return labels, rows, and which of the rows go with the labels."""
        latent, time = self._latent, self._latent.regressors.time
        if x is None and len(latent.used) == self.nobs:
            return time.labels, latent.rows, latent.distinct
        return *self._shown(self._term(CURVE), x), ...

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
        (labels, rows, picked), family = self._rows_at(x), self._latent.family
        read = None
        if choice(kind, ("smoothed", "filtered", "predicted"), "kind") != "smoothed":
            if family:
                raise ValueError("a filtered curve for counts comes from particle_filter()")
            read = lambda member: member.forwards(rows, kind == "predicted")  # noqa: E731
        mean, sd = self._spread(rows, conditional, read)
        curve = banded(mean[picked], sd[picked], {"x": labels.rename("x")}, alpha)
        return transformed(curve, family.rate, family.rate_slope) if family else curve

    @property
    def smoothing(self) -> Any:
        """λ of the penalized least squares. With `adaptive`, a Series of it from each x to the next."""
        latent, process = self._latent, self._latent.paths[0].process
        value = latent.weight * math.exp(-self._estimate.z[0])
        if profile := getattr(process, "profile", None):
            labels = self.model._frame.times[latent.used].unique()[:-1]
            return pd.Series(value * np.exp(-profile.logs), labels.rename("x"), name="smoothing")
        return value

    def _chain(self, priors: Mapping[str, Any]) -> Callable[..., Iterator[Draw]]:
        if not self.model.adaptive:
            return super()._chain(priors)
        if self._latent.family or priors:
            raise ValueError("with adaptive=True, sample takes Gaussian data and the default priors only")
        doubt, z, space = self.model._adapted.doubt, self._estimate.z, self._latent.space

        def remainder(logs: Array, _: Array) -> float:
            if not space.lower[0] < z[0] + logs.mean() < space.upper[0] or logs.max() > 100:
                return -math.inf
            return solver(with_profile(self._latent, logs)).evaluate(z).llf + misfit(doubt.engine, logs)

        one, inner = np.arange(1), doubt.problem.space
        sampler = Sampler(doubt.engine, doubt.z, one, doubt.engine.bend(doubt.z, one), log_prior(inner, {}), remainder)

        def chain(draws: int, warmup: int, rng: np.random.Generator) -> Iterator[Draw]:
            for draw in sampler.chain(draws, warmup, rng):
                logs = np.asarray(draw.eta)
                engine, moved = solver(with_profile(self._latent, logs - logs.mean())), z + logs.mean()
                yield Draw(moved, engine.posterior(moved), stretch(engine, rng))

        return chain

    def _sampled(self, priors: Mapping[str, Any]) -> tuple[Callable, Callable, dict[str, pd.Index]]:
        (chain, terms, axes), family = super()._sampled(priors), self._latent.family

        def values(draw: Draw, rng: np.random.Generator) -> dict[str, Any]:
            curve = terms(draw, rng)[CURVE]
            return {CURVE: family.rate(curve) if family else curve}

        return chain, values, {CURVE: axes[CURVE].rename("x")}

    def particle_filter(self, particles: int = 10_000, alpha: float = 0.05, rng: Any = 0) -> "ParticleFilter":
        """Filter the data by particles, at the fitted hyperparameters.

        Parameters
        ----------
        particles : int
        alpha : float
            The limits are quantiles that cover 1 - `alpha`.
        rng : int or numpy.random.Generator

        Returns
        -------
        ParticleFilter
        """
        return ParticleFilter(self, particles, alpha, np.random.default_rng(rng))


class ParticleFilter:
    """On-line estimates of a Smoother's curve. `SmootherResults.particle_filter` makes one."""

    def __init__(self, results: SmootherResults, particles: int, alpha: float, rng: np.random.Generator) -> None:
        quantile(alpha)
        if not isinstance(particles, int | np.integer) or not 10 <= particles <= 10_000_000:
            raise ValueError(f"particles must be a whole number from 10 to 10,000,000, not {particles!r}")
        self._results, estimate, latent = results, results._estimate, results._latent
        self._cloud = Cloud(latent, estimate.z, estimate.posterior.evaluation.scale, particles, alpha, rng)
        self._labels, self._level = [results.model._frame.times[latent.used]], latent.log_jacobian

    @property
    def llf(self) -> float:
        """An estimate of the log-likelihood of all rows so far, to set beside the results' `llf`."""
        return self._cloud.llf + self._level

    def _dataset(self, labels: pd.Index) -> xr.Dataset:
        last, seen = ~labels.duplicated(keep="last"), np.array(self._cloud.seen[-len(labels) :])
        columns = zip(("estimate", "sd", "lower", "upper", "ess"), seen[last].T)
        return xr.Dataset(
            {name: ("x", v) for name, v in columns}, {"x": labels[last].rename("x")}, {"alpha": self._cloud.alpha}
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
        results, latent = self._results, self._results._latent
        time, given = latent.regressors.time, size_of(latent.family, **size)
        endog = endog if isinstance(endog, pd.Series) else np.atleast_1d(endog)
        if x is None and isinstance(endog, pd.Series) and results.model._frame.clock is None:
            x = endog.index
        elif x is None:
            x = time.timeline.labels(self._cloud.position + np.arange(1, len(endog) + 1))
        frame = Frame.of({OUTCOME: endog, "x": x}, "x").updated(SIZE, given)
        (y, weights), labels = outcome(frame, results.model.endog_names, latent.family), frame.times
        order = time.read(labels).argsort(kind="stable")
        y, weights, (labels, rows) = y[order], weights[order], results._shown(results._term(CURVE), labels[order])
        if rows.positions[0] < self._cloud.position:
            raise ValueError(f"the new rows start at {labels[0]}, but the filter has reached {self._labels[-1][-1]}")
        if latent.family is None:
            y, weights = (y - rows.matrix @ latent.offset) / latent.unit, weights / latent.weight
            self._level += (np.log(weights[~np.isnan(y) & (weights > 0)]) / 2 - math.log(latent.unit)).sum()
        self._cloud.advance(rows.matrix, rows.positions, y, weights)
        self._labels.append(labels)
        return self._dataset(labels)


class Smoother(Additive):
    """A curve with a random walk as its prior: Fahrmeir's state-space smoother.

    For Gaussian data on a regular grid the curve minimizes
    ``sum of weights (y - f)² + smoothing * sum of (differences of f)²``.

    Parameters
    ----------
    endog : array_like or Series
        Rows with NaN are skipped.
    x : array_like or Series, optional
        Numbers or dates, in any order, with any spacing and ties. By default the labels of
        `endog`, or else 0, 1, ...
    order : {1, 2}
        The order of the random walk, whose start is exactly diffuse.
    kernel : str or Kernel, optional
        An SDE kernel to use instead, beside a constant.
    family, weights, exposure, trials
        As for `Additive`.
    smoothing : float, optional
        By default it maximizes the likelihood.
    adaptive : bool
        Let the smoothing vary along x, for curves with jumps and spikes.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 6, 300)
    >>> res = Smoother(np.sin(x) + 0.1 * rng.standard_normal(300), x).fit()
    >>> round(res.get_curve(1.57).estimate.item(), 1)
    1.0
    """

    _results_class, _clock, _title = SmootherResults, "x", "Smoother"

    def __init__(
        self,
        endog: Any,
        x: Any = None,
        order: int = 2,
        *,
        kernel: Any = None,
        family: str = "gaussian",
        weights: Any = None,
        exposure: Any = None,
        trials: Any = None,
        smoothing: float | None = None,
        adaptive: bool = False,
    ) -> None:
        if smoothing is not None and not (isinstance(smoothing, int | float | np.number) and 0 < smoothing < math.inf):
            raise ValueError(f"smoothing must be a positive number, not {smoothing!r}")
        if adaptive and (kernel is not None or smoothing is not None):
            raise ValueError(
                "adaptive=True estimates the smoothing of a random walk, so it takes no kernel or smoothing"
            )
        sizes = {"weights": weights, "exposure": exposure, "trials": trials}
        super().__init__(endog, [Trend(order, kernel=kernel, name=CURVE)], family, time=x, **sizes)
        self.adaptive = bool(adaptive)
        if smoothing is not None:
            if len(self._posed.paths) > 1:
                raise ValueError("a sum of kernels has a size for each term; set them with fix_params")
            self._held = {f"{CURVE}.ratio": self._posed.weight / smoothing}

    @cached_property
    def _adapted(self) -> Adapted:
        space = self._posed.space
        return adapt(self._posed, Sweep(solver(self._posed), space.lower, space.upper).run().z)

    @property
    def _problem(self) -> Latent:
        return self._adapted.problem if self.adaptive else self._posed

    @property
    def _start(self) -> Array | None:
        return self._adapted.z if self.adaptive else None

    def _others(self, centre: Any) -> Iterable[tuple[Posterior, float]]:
        rng = seeded(5)
        for _ in range(_PROFILES // 2 * self.adaptive):
            doubt = self._adapted.doubt
            change = doubt.path(rng.standard_normal(doubt.freedom), centred=True)[2]
            for sign in (-1, 1):
                logs = centre.problem.paths[0].process.profile.logs + np.clip(sign * change, -6, 6)
                yield solver(with_profile(centre.problem, logs), centre.fitted).posterior(centre.z), 1 / _PROFILES
