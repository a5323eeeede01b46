"""The results of an additive model: draws, plots and the summary."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary

from ..io import plots
from ..kalman.compiled import Array
from ..kalman.simulate import outputs
from ..posterior.sampling import Draw, Sampler, misfit
from ..problem.design import slices
from ..problem.regressors import times
from ..terms.covariates import Linear
from ..terms.distributed import Lags
from ..terms.term import Term
from .additive_prediction import TermPredictions
from .draws import FLAT
from .refusals import refusing
from .summary import summarize_additive


@refusing("fit a new model to all the rows; predict and get_prediction take new data", "append", "apply", "extend")
@refusing("draw from the posterior with sample()", "simulate")
class AdditiveResults(TermPredictions):
    """A fitted `Additive` model. The methods for responses describe its `Lags` terms.

    For counts, terms and responses are on the scale of the link, and predictions on that of the counts.
    """

    def _chain(self, priors: Mapping[str, Any]) -> Callable[..., Iterator[Draw]]:
        estimate, engine = self._estimate, self.model._engine
        joint: Any = estimate.posterior
        prior = self._log_prior(priors)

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
            out = {FLAT: effects @ theta} | {name: times(rows.matrix, theta) for name, (_, rows) in shown.items()}
            chains = joint.processes
            for path, chain, where in zip(latent.paths, chains, slices([chain.states for chain in chains])):
                loading = shown[path.term][1].loadings[path.term]
                own = outputs(chain, states[:, where, None])[fitted, 0]
                out[path.term] += own * (latent.unit if loading is None else latent.unit * loading)
            return out

        return self._chain(priors), values, axes | {FLAT: pd.Index(latent.regressors.effects, name="effect")}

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
