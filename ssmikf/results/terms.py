"""The fit of a problem that is written out from terms, and what its results say of those terms."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special
from statsmodels.iolib.summary import Summary

from ..engines.base import Engine, Posterior
from ..io import plots
from ..kalman.chain import repeated
from ..kalman.compiled import Array, seeded
from ..kalman.simulate import outputs
from ..posterior.inference.heteroskedasticity import Change, allowing_for_change, change_in_variance
from ..posterior.marginal import Marginal
from ..posterior.mixture import Mixture, nearby, unbounded_sizes, widened
from ..posterior.responses import Response
from ..posterior.responses import Term as Share
from ..posterior.sampling import Draw, Sampler, misfit
from ..problem.design import slices
from ..problem.explicit.latent import OUTCOME, Latent, loaded
from ..problem.explicit.regressors import RECORD, Rows, times
from ..problem.taps import Taps
from ..terms.covariates import Linear
from ..terms.distributed import Lags
from ..terms.specification import choice
from ..terms.term import Term
from ..terms.timed import AR, ARIMA
from .bands import banded, transformed
from .base import EngineResults
from .curves import curves_of, surface
from .draws import FLAT
from .estimate import Estimate
from .summary import summarize_additive

Others = Callable[[Posterior], Iterable[tuple[Posterior, float]]]


class AdditiveEstimate(Estimate):
    """A joint posterior of all terms.

    Given it, `others` yields weighted posteriors that the bands allow for, beyond those at nearby hyperparameters.
    """

    def __init__(self, engine: Engine, z: Array, free: Array, state: Callable[[], dict], others: Others) -> None:
        super().__init__(engine, z, free, state)
        self._others = others

    @cached_property
    def _wide(self) -> Mixture:
        # For counts, the Gaussian rows of the mode stand in at other hyperparameters.
        rows = self.engine.approximate(self.z, rough=True)
        problem = self.problem
        centre = rows.posterior(self.z) if problem.family else self.posterior
        free = self.free[self.free < problem.noise_index.stop]
        sizes = [path.index for path in problem.paths if path.index in free]
        # A size that is known to 10% adds about a thousandth to any variance.
        sharp = 100.0 if len(sizes) == problem.noise_index.stop else np.inf
        others = (nearby(rows, centre, free, sharp), unbounded_sizes(rows, centre, sizes), self._others(self.posterior))
        mixture = widened(self.engine, self.posterior, itertools.chain(*others))
        return allowing_for_change(mixture) if not self.sandwich and self.change else mixture

    @cached_property
    def change(self) -> Change | None:
        """What the variance of Gaussian noise changes with, if there is a response whose bands must allow for it."""
        problem = self.problem
        regressors = problem.regressors
        if problem.family or regressors.carried or not any(isinstance(term, Lags) for term in regressors.terms):
            return None
        units = problem.frame.columns.get(RECORD)
        return change_in_variance(self.posterior, self.errors, None if units is None else units[problem.used])

    def spread(self, rows: Rows, conditional: bool, read: Callable | None = None) -> tuple[Array, Array]:
        """Return the estimate and sd of some rows of η, in the user's units. `read` gives a member's moments."""
        both = lru_cache(1)(read or (lambda member: member.read(rows)))
        mean, sd = self.mixture(conditional).spread(lambda m: both(m)[0], lambda m: both(m)[1])
        return self.problem.unit * mean + times(rows.matrix, self.problem.offset), self.problem.unit * sd

    def effects(self, conditional: bool) -> tuple[list[str], Marginal]:
        regressors = self.problem.regressors
        rows = Rows(regressors.user_effects(), np.empty(0), {}, {})
        return regressors.effects, Marginal(*self.spread(rows, conditional))

    def responses(self, conditional: bool) -> dict[str, Response]:
        regressors = self.problem.regressors
        out = {}
        for term in regressors.terms:
            if isinstance(term, Lags):
                where = regressors.places[term.name][0]
                unit = self.problem.unit / regressors.scales[where.start]
                share = Share(self.mixture(conditional), Taps.at(where, term.lags), unit)
                out[term.name] = Response([share], term.lags, False)
        if not out:
            raise ValueError("the model has no lagged input")
        return out

    @cached_property
    def errors(self) -> Array:
        errors = drawn_errors(self.posterior)
        return errors[self.problem.used.argsort()] if self.problem.regressors.carried else errors


def drawn_errors(joint: Any) -> Array:
    """Return standard normal residuals at one seeded draw of η. With a family they are quantile residuals."""
    problem = joint.problem
    family = problem.family
    rng = seeded(3)
    eta = joint.path(rng.standard_normal(joint.freedom))[2]
    if family is None:
        return (problem.y - eta) * np.sqrt(problem.size / joint.evaluation.scale)
    given = problem.base + eta, problem.size, joint.z[problem.noise_index.stop :]
    below = family.cdf(problem.y, *given)
    if family.discrete:
        below -= rng.random(len(eta)) * np.exp(family.logpdf(problem.y, *given))
    return special.ndtri(np.clip(below, 1e-15, 1 - 1e-15))


class TermResults(EngineResults):
    """What the results of an `Additive` model share with those of a `FIR` that has a family."""

    _own: Latent  # the rows that residuals speak of: those fitted, or those that the fit was applied to

    @property
    def _latent(self) -> Latent:
        return self.estimate.problem

    def get_term(
        self,
        name: str,
        at: Any = None,
        alpha: float = 0.05,
        conditional: bool = False,
        *,
        kind: str = "smoothed",
        state: int = 0,
    ) -> xr.Dataset:
        """Return one term with pointwise bands.

        Parameters
        ----------
        name : str
        at : array_like, optional
            Values of its covariate, levels or times. By default its knots, or those that were fitted.
        alpha, conditional
            As for `get_impulse_response`.
        kind : {"smoothed", "filtered", "predicted"}
            For a term along time and Gaussian rows: use all rows, those up to each time, or those
            before it. The last two are NaN until every flat effect is known.
        state : int
            Which state of a `StateSpace` term.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower`` and ``upper`` over ``x``, ``level``, ``lag``, ``time`` or
            ``effect``. A `Varying` term gives its coefficient.
        """
        labels, rows = self._latent.shown(name, at, state)
        estimate, sd = self.estimate.spread(rows, conditional, self._reader(name, rows, kind))
        return banded(estimate, sd, {str(labels.name): labels}, alpha)

    def _reader(self, name: str, rows: Rows, kind: str) -> Callable | None:
        """Return what gives a posterior's moments of a term's rows, unless they are smoothed."""
        if choice(kind, ("smoothed", "filtered", "predicted"), "kind") == "smoothed":
            return None
        if self._latent.family:
            raise ValueError("the mode rests on later rows too, so with a family use a Smoother's particle_filter()")
        if not self._latent.regressors.term(name).timed:
            raise ValueError(f"only a term along time is {kind}, and {name!r} is not one")
        return lambda member: member.forwards(rows, kind == "predicted")

    def get_relative_risk(
        self,
        increase: float = 1.0,
        cumulative: bool = False,
        alpha: float = 0.05,
        conditional: bool = False,
        **values: Any,
    ) -> xr.Dataset:
        """Return the factor by which a rise in a lagged input multiplies the rate; for "binomial", the odds.

        Parameters
        ----------
        increase : float
            The size of the rise.
        cumulative : bool
            Give the effect of a lasting rise, so that the last lag holds the overall relative risk.
        alpha, conditional
            As for `get_impulse_response`.
        **values
            `at`, `reference` and `name`, as for a FIR's `get_surface`, in place of `increase`.

        Returns
        -------
        xarray.Dataset
            Over (``input``, ``lag``). With `values`, or if an input is not linear, over (``value``, ``lag``).
        """
        if self._latent.family is None:
            raise ValueError("relative risks need a family other than the Gaussian")
        if values or curves_of(self):
            return transformed(
                surface(self, cumulative=cumulative, alpha=alpha, conditional=conditional, **values), np.exp, np.exp
            )
        logs = (self.get_step_response if cumulative else self.get_impulse_response)(alpha, conditional)
        return transformed(logs, lambda g: np.exp(increase * g), lambda g: increase * np.exp(increase * g))

    @cached_property
    def edf(self) -> float:
        """The effective number of coefficients: the trace of the hat matrix."""
        joint: Any = self.estimate.posterior
        return float(joint.engine.weights @ joint.along()[1] / joint.evaluation.scale)

    def plot_terms(self, ax: Any = None, **options: Any) -> Any:
        """Draw each term but the linear ones on its own axes. `options` are those of `get_term`."""
        terms = self._plotted()
        if not terms:
            raise ValueError("the model has only linear terms; see get_effects")
        across = {term.name: None if term.timed else term.column for term in terms}
        bands = {term.name: self.get_term(term.name, **options) for term in terms}
        for name in (term.name for term in terms if isinstance(term, Lags)):
            across[name] = f"lag ({self._step.unit})" if self._step.unit else "lag"
            bands[name] = bands[name].assign_coords(lag=bands[name].lag * self._step.size)
        return plots.panels(bands, across, 3, ax)

    @property
    def _compared(self) -> tuple[Array, Array, Array | None]:
        own = self._own
        noise = [term.name for term in own.regressors.terms if isinstance(term, AR | ARIMA)]
        loadings = {name: each for name, each in own.rows.loadings.items() if name not in noise}
        eta = self.estimate.spread(own.rows._replace(loadings=loadings) if noise else own.rows, conditional=True)[0]
        if own.family:
            return own.y, own.size * own.family.rate(eta), None
        return own.frame.numbers(OUTCOME)[own.used], eta, own.size

    def _summary(self, alpha: float, title: str, tests: bool) -> Summary:
        return summarize_additive(self, self._own, self._errors, alpha, title, tests)

    def _plotted(self) -> list[Term]:
        return [term for term in self._latent.regressors.terms if not isinstance(term, Linear)]

    def _chain(self, priors: Mapping[str, Any]) -> Callable[..., Iterator[Draw]]:
        if any(term.adaptive for term in self._latent.regressors.terms):
            raise ValueError("sample draws an adaptive variance for a Smoother only")
        estimate = self.estimate
        joint: Any = estimate.posterior
        prior = self._log_prior(priors)

        def remainder(eta: Array, z: Array) -> float:
            return estimate.engine.logpdf(eta, z).sum() + misfit(joint.engine, eta)

        counts = remainder if self._latent.family else None
        return Sampler(joint.engine, estimate.z, estimate.free, estimate.curvature, prior, counts).chain

    def _sampled(self, priors: Mapping[str, Any]) -> tuple[Callable, Callable, dict[str, pd.Index]]:
        latent = self._latent
        fitted = self._latent.distinct
        stamps = latent.frame.times[latent.used[fitted]] if latent.regressors.timed else None
        shown = {term.name: latent.shown(term.name, stamps if term.timed else None) for term in latent.regressors.terms}
        shown = {name: pair for name, pair in shown.items() if pair[0].name != "effect"}
        axes = {
            name: labels.rename("time" if labels.name == "time" else f"{name}.{labels.name}")
            for name, (labels, _) in shown.items()
        }
        effects = latent.regressors.user_effects()

        def values(draw: Draw, rng: np.random.Generator) -> dict[str, Any]:
            joint = draw.posterior
            theta, states, _ = joint.path(
                draw.stretch * rng.standard_normal(joint.freedom) if draw.white is None else draw.white
            )
            theta = latent.unit * theta + latent.offset
            out = {FLAT: effects @ theta} | {name: times(rows.matrix, theta) for name, (_, rows) in shown.items()}
            chains = joint.processes
            for path, chain, where in zip(latent.paths, chains, slices([chain.states for chain in chains])):
                own = (
                    chain
                    if len(chain.output) == 1
                    else chain._replace(output=repeated(chain.output, chain.length)[fitted])
                )
                own = loaded(own, shown[path.term][1].loadings[path.term])
                out[path.term] += latent.unit * outputs(own, states[fitted][:, where, None])[:, 0]
            return out

        return self._chain(priors), values, axes | {FLAT: pd.Index(latent.regressors.effects, name="effect")}
