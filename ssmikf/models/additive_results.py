"""The results of an additive model."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special
from statsmodels.iolib.summary import Summary
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.frame import Axis, Frame
from ..inference.mixture import Mixture, nearby, unbounded_sizes, widened
from ..inference.responses import Response
from ..inference.responses import Term as Share
from ..inference.sampling import Draw, Sampler, log_prior, misfit
from ..kalman.compiled import Array, seeded
from ..kalman.simulate import outputs
from ..kernels import Kernel
from ..output import plots
from ..terms.additive import Lags, Linear, Term, Trend
from ..terms.design import slices
from ..terms.families import Family
from ..terms.latent import SIZE, Latent
from ..terms.regressors import Rows, times
from ..terms.specification import choice
from .bands import banded, transformed
from .count_prediction import CountPrediction
from .fir_responses import ResponseResults
from .refusals import refusing
from .results import Estimate
from .summary import summarize_additive


def size_of(family: Family | None, **given: Any) -> Any:
    """Return whichever of the weights, exposure and trials the family takes, and refuse the others."""
    own = family.size_name if family else "weights"
    for name, value in given.items():
        if value is not None and name != own:
            raise ValueError(f"the {family.name if family else 'gaussian'} family takes {own}, not {name}")
    return given.get(own)


class AdditiveEstimate(Estimate):
    """A joint posterior of all terms."""

    problem: Any

    @cached_property
    def _wide(self) -> Mixture:
        # For counts, the Gaussian rows of the mode stand in at other hyperparameters.
        rows, problem = self.engine.near(self.z, rough=True), self.problem
        centre, free = (
            rows.posterior(self.z) if problem.family else self.posterior,
            self.free[self.free < problem.noise_index.stop],
        )
        sizes = [path.index for path in problem.paths if path.index in free]
        # A size that is known to 10% adds about a thousandth to any variance.
        sharp = 100.0 if len(sizes) == problem.noise_index.stop else np.inf
        others = (
            nearby(rows, centre, free, sharp),
            unbounded_sizes(rows, centre, sizes),
            self.model._others(self.posterior),
        )
        return widened(self.engine, self.posterior, itertools.chain(*others))


@refusing("fit a new model to all the rows; predict and get_prediction take new data", "append", "apply", "extend")
@refusing("draw from the posterior with sample()", "simulate")
class AdditiveResults(ResponseResults):
    """A fitted `Additive` model. The methods for responses describe its `Lags` terms.

    For counts, terms and responses are on the scale of the link, and predictions on that of the counts.
    """

    @property
    def _latent(self) -> Latent:
        return self.model._problem

    def _term(self, name: str) -> Term:
        terms = {term.name: term for term in self._latent.regressors.terms}
        return terms[choice(name, terms, "the term")]

    def _spread(self, rows: Rows, conditional: bool, read: Callable | None = None) -> tuple[Array, Array]:
        """Return the estimate and sd of some rows of η, in the user's units."""
        both = lru_cache(1)(read or (lambda member: member.read(rows)))
        mean, sd = self._estimate.mixture(conditional).spread(lambda m: both(m)[0], lambda m: both(m)[1])
        return self._latent.unit * mean + times(rows.matrix, self._latent.offset), self._latent.unit * sd

    def _shown(self, term: Term, at: Any = None) -> tuple[pd.Index, Rows]:
        regressors, (labels, values) = self._latent.regressors, term.shown(at)
        if labels.hasnans or term.unknown(values, strict=True).any():
            raise ValueError(f"{term.name!r} cannot be shown at a missing value")
        positions = regressors.time.read(labels) if term.timed else np.zeros(len(labels))
        rows = regressors.join({term: term.columns(values, positions)}, positions, whole=False)
        signs = np.zeros(len(regressors.scales))
        if isinstance(term, Trend):
            signs += 1
            for other in regressors.terms:
                signs[regressors.places[other.name][1]] = not other.timed
        for where in regressors.places[term.name] if term.centred else ():
            signs[where] = -1
        if signs.any():
            rows.matrix[:] += signs * self._latent.rows.matrix.mean(axis=0)
        return labels, rows

    def get_term(self, name: str, at: Any = None, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return one term with pointwise bands.

        Parameters
        ----------
        name : str
        at : array_like, optional
            Values of its covariate, levels or times. By default its knots, or those that were fitted.
        alpha, conditional
            As for `get_impulse_response`.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower`` and ``upper`` over ``x``, ``level``, ``lag``, ``time`` or
            ``effect``. A `Varying` term gives its coefficient.
        """
        labels, rows = self._shown(self._term(name), at)
        return banded(*self._spread(rows, conditional), {str(labels.name): labels}, alpha)

    def get_effects(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the coefficients that have flat priors, over ``effect``. Arguments are those of `get_term`."""
        regressors = self._latent.regressors
        rows = Rows(regressors.user_effects(), np.empty(0), {}, {})
        return banded(*self._spread(rows, conditional), {"effect": regressors.effects}, alpha)

    def _responses(self, conditional: bool) -> dict[str, Response]:
        regressors, out = self._latent.regressors, {}
        for term in regressors.terms:
            if isinstance(term, Lags):
                taps = np.arange(len(regressors.scales))[regressors.places[term.name][0]]
                unit = self._latent.unit / regressors.scales[taps[0]]
                out[term.name] = Response([Share(self._estimate.mixture(conditional), taps, unit)], term.lags, False)
        if not out:
            raise ValueError("the model has no lagged input")
        return out

    @property
    def kernels(self) -> dict[str, Kernel]:
        """The kernel of each lagged input, with its estimated shape fixed."""
        parts = (part for part in self._latent.prior.components if isinstance(self._term(part.owner), Lags))
        return {part.label: part.kernel.fixed(**part.values(self._estimate.z)) for part in parts}

    def get_relative_risk(
        self, increase: float = 1.0, cumulative: bool = False, alpha: float = 0.05, conditional: bool = False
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

        Returns
        -------
        xarray.Dataset
            Over (``input``, ``lag``).
        """
        if self._latent.family is None:
            raise ValueError("relative risks need a family of counts")
        logs = (self.get_step_response if cumulative else self.get_impulse_response)(alpha, conditional)
        return transformed(logs, lambda g: np.exp(increase * g), lambda g: increase * np.exp(increase * g))

    @property
    def scale(self) -> float:
        """The variance of a Gaussian row of weight 1. For counts it is 1."""
        return super().scale * self._latent.weight

    @cached_property
    def edf(self) -> float:
        """The effective number of coefficients: the trace of the hat matrix."""
        joint: Any = self._estimate.posterior
        return float(joint.engine.weights @ joint.along()[1] / joint.evaluation.scale)

    def _frame_of(self, data: Any, size: Any) -> Frame:
        own = self.model._frame
        if data is None:
            return own.updated(SIZE, size)
        data = data.to_frame() if isinstance(data, pd.Series) else data
        if isinstance(data, pd.DataFrame):
            return Frame({str(k): v for k, v in data.items()}, data.index, len(data), own.clock).updated(SIZE, size)
        if not isinstance(data, Mapping):
            raise TypeError(f"data must be a DataFrame, or a dict by column name, not {type(data).__name__}")
        return Frame.of({str(k): v for k, v in data.items()}, own.clock, own.length).updated(SIZE, size)

    def _predicted(self, frame: Frame, signal_only: bool, conditional: bool | None, whole: bool = False) -> Any:
        """Predict the rows of `frame`; if `conditional` is None, only their means. All must be known if `whole`."""
        latent, own = self._latent, frame is self.model._frame
        if own and len(latent.used) == frame.length:
            rows, known = latent.rows, latent.used
        else:
            rows, known, unknown = latent.regressors.rows(frame, strict=not own)
            for name, mask in unknown.items():
                if whole and mask.any():
                    raise ValueError(f"{name!r} is not known far enough for the row {frame.labels[mask.argmax()]}")
        mean, sd = np.full((2, frame.length), np.nan)
        if len(known):
            quick = (lambda m: (m.fitted, np.zeros(1))) if conditional is None and rows is latent.rows else None
            mean[known], sd[known] = self._spread(rows, conditional is not False, quick)
        size = frame.numbers(SIZE) if SIZE in frame.columns else np.ones(frame.length)
        if (size < 0).any():
            raise ValueError("exposure, trials and weights must not be negative")

        def wrap(values: Array, name: str = "predicted_mean") -> Any:
            return pd.Series(values, frame.index, name=name) if frame.labelled else values

        if conditional is None:
            return wrap(size * latent.family.rate(mean) if latent.family else mean)
        if latent.family:
            dispersion = self._estimate.z[latent.noise_index.stop :]
            return CountPrediction(latent.family, mean, sd, size, dispersion, signal_only, wrap)
        with np.errstate(divide="ignore"):
            noise = 0.0 if signal_only else self.scale / size
        return PredictionResults(wrap(mean), wrap(sd**2 + noise, "var_pred_mean"))

    def get_prediction(
        self, data: Any = None, *, signal_only: bool = False, conditional: bool = False, **size: Any
    ) -> PredictionResults:
        """Predict rows from all the data that were fitted, with intervals.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The terms' columns by name. By default the fitted rows. Times are read as for the model;
            rows without labels follow the fitted ones. A lagged input is added to its history.
        signal_only : bool
            Give intervals for the mean, and not for a new outcome.
        conditional : bool
            Leave out the uncertainty of the hyperparameters.
        **size
            `weights`, `exposure` or `trials`. For new data it is 1 by default.

        Returns
        -------
        statsmodels.tsa.base.prediction.PredictionResults
        """
        return self._predicted(self._frame_of(data, size_of(self._latent.family, **size)), signal_only, conditional)

    def predict(self, data: Any = None, **size: Any) -> Any:
        """Return the means of `get_prediction`, whose arguments it takes."""
        return self._predicted(self._frame_of(data, size_of(self._latent.family, **size)), True, None)

    def _future(self, steps: int, data: Any, size: dict[str, Any]) -> Frame:
        if not isinstance(steps, int | np.integer) or steps < 1:
            raise ValueError(f"steps must be a whole number of at least 1, not {steps!r}")
        own, given = (
            self.model._frame,
            self._frame_of({} if data is None else data, size_of(self._latent.family, **size)),
        )
        stamps = (self._latent.regressors.time if self._latent.regressors.timed else Axis.of(own.times, "time")).ahead(
            steps
        )
        # With times in a column of their own, the labels of new rows mean nothing.
        columns = {name: np.asarray(v) if own.clock else v for name, v in given.columns.items()}
        unlabelled = own.index is None and own.clock is None
        return Frame(columns, None if unlabelled else stamps, steps, None, own.length)

    def get_forecast(
        self, steps: int = 1, data: Any = None, *, signal_only: bool = False, conditional: bool = False, **size: Any
    ) -> PredictionResults:
        """Predict the next `steps` times, with intervals. A single number in `data` holds for them all."""
        return self._predicted(self._future(steps, data, size), signal_only, conditional, whole=True)

    def forecast(self, steps: int = 1, data: Any = None, **size: Any) -> Any:
        """Return the means of `get_forecast`."""
        return self._predicted(self._future(steps, data, size), True, None, whole=True)

    @cached_property
    def fittedvalues(self) -> Any:
        """The smoothed mean of each row."""
        return self._predicted(self.model._frame, True, None)

    @property
    def resid(self) -> Any:
        """`endog` less `fittedvalues`."""
        return self.model.endog[:, 0] - self.fittedvalues

    @cached_property
    def _errors(self) -> Array:
        joint: Any = self._estimate.posterior
        latent, rng, family = self._latent, seeded(3), self._latent.family
        eta = joint.path(rng.standard_normal(joint.freedom))[2]
        if family is None:
            return (latent.y - eta) * np.sqrt(latent.size / joint.evaluation.scale)
        # Randomized quantile residuals.
        given = latent.base + eta, latent.size, self._estimate.z[latent.noise_index.stop :]
        below = family.cdf(latent.y, *given) - rng.random(len(eta)) * np.exp(family.logpdf(latent.y, *given))
        return special.ndtri(np.clip(below, 1e-15, 1 - 1e-15))

    def _chain(self, priors: Mapping[str, Any]) -> Callable[..., Iterator[Draw]]:
        estimate, engine = self._estimate, self.model._engine
        joint: Any = estimate.posterior
        prior = log_prior(self._latent.space, priors)

        def remainder(eta: Array, z: Array) -> float:
            return engine.logpdf(eta, z).sum() + misfit(joint.engine, eta)

        counts = remainder if self._latent.family else None
        return Sampler(joint.engine, estimate.z, estimate.free, estimate.curvature, prior, counts).chain

    def _sampled(self, priors: Mapping[str, Any]) -> tuple[Callable, Callable, dict[str, pd.Index]]:
        latent, fitted = self._latent, self._latent.distinct
        stamps = self.model._frame.times[latent.used[fitted]] if latent.regressors.timed else None
        shown = {term.name: self._shown(term, stamps if term.timed else None) for term in latent.regressors.terms}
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
            out = {"effects": effects @ theta} | {name: times(rows.matrix, theta) for name, (_, rows) in shown.items()}
            chains = joint.processes
            for path, chain, where in zip(latent.paths, chains, slices([chain.states for chain in chains])):
                loading = shown[path.term][1].loadings[path.term]
                own = outputs(chain, states[:, where, None])[fitted, 0]
                out[path.term] += own * (latent.unit if loading is None else latent.unit * loading)
            return out

        return self._chain(priors), values, axes | {"effects": pd.Index(latent.regressors.effects, name="effect")}

    @property
    def _timeline(self) -> Any:
        timelines = [term.timeline for term in self._latent.regressors.terms if isinstance(term, Lags)]
        return timelines[0] if timelines and (self.model._frame.labelled or self.model._frame.clock) else None

    def plot_terms(self, ax: Any = None, **options: Any) -> Any:
        """Draw each term but the linear ones on its own axes. `options` are those of `get_term`."""
        terms = self._plotted()
        if not terms:
            raise ValueError("the model has only linear terms; see get_effects")
        across = {t.name: "lag" if isinstance(t, Lags) else None if t.timed else t.column for t in terms}
        return plots.panels({term.name: self.get_term(term.name, **options) for term in terms}, across, 3, ax)

    def _plotted(self) -> list[Term]:
        return [term for term in self._latent.regressors.terms if not isinstance(term, Linear)]

    def plot_fit(self, ax: Any = None) -> Any:
        """Draw the outcome with the fitted means: along time, or for a cross-section in order of those means."""
        frame, y, fitted = self.model._frame, self.model.endog[:, 0], np.asarray(self.fittedvalues)
        in_time = self._latent.regressors.timed or any(isinstance(term, Lags) for term in self._plotted())
        order = np.asarray(frame.times.argsort(kind="stable")) if in_time else np.argsort(fitted)
        labels = frame.times[order] if in_time else pd.RangeIndex(len(y), name="rows, by fitted value")
        observed = pd.Series(y[order], labels, name=self.model.endog_names)
        return plots.fit(observed, pd.Series(fitted[order], labels), "fitted", ax)

    def plot(self, **options: Any) -> Any:
        """Draw an overview: the terms, the fit and the residuals. `options` are those of `get_term`."""
        count = len(self._plotted())
        *terms, fit, residuals = plots.sections([(-(-count // 3), min(count, 3))] * (count > 0) + [(1, 1), (1, 3)])
        for grid in terms:
            self.plot_terms(grid.ravel()[:count], **options)
            for unused in grid.ravel()[count:]:
                unused.set_axis_off()
        self.plot_fit(fit)
        return self.plot_residuals(residuals)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        """Return tables of the model, its effects, hyperparameters and residual tests.

        Parameters
        ----------
        alpha : float
            Intervals cover 1 - `alpha`.
        title : str, optional

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        return summarize_additive(self, alpha, title or f"{self.model._title} Results")
