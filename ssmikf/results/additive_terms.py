"""The terms of a fitted additive model, as labelled Datasets."""

import itertools
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..kalman.compiled import Array
from ..kernels import Kernel
from ..posterior.mixture import Mixture, nearby, unbounded_sizes, widened
from ..posterior.responses import Response
from ..posterior.responses import Term as Share
from ..problem.explicit import Latent
from ..problem.regressors import Rows, times
from ..problem.taps import Taps
from ..terms.distributed import Lags
from ..terms.specification import choice
from ..terms.term import Term
from ..terms.timed import Trend
from .bands import banded, transformed
from .estimate import Estimate
from .responses import ResponseResults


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


class TermResults(ResponseResults):
    """The part of `AdditiveResults` that describes the terms."""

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
                where = slice(taps[0], taps[-1] + 1)
                unit = self._latent.unit / regressors.scales[taps[0]]
                out[term.name] = Response(
                    [Share(self._estimate.mixture(conditional), Taps.at(where, term.lags), unit)], term.lags, False
                )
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
