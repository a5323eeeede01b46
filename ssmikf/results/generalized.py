"""The results of a FIR that has a family."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..engines.residuals import drawn_innovations
from ..kalman.compiled import Array
from ..optimize.weights import pilot_fit
from ..posterior.checks import Finding, examine
from ..problem.base import TooFewRows
from ..problem.convolutional import assemble
from ..problem.explicit import Latent
from ..problem.scaling import Unidentified
from ..selection.explicit import as_gaussian, gaussian_request, solved
from ..selection.setup import Setup
from .fir import FIRResults
from .prediction.fir import FamilyPredictor
from .questions.contributions import read_baseline, refuse_totals
from .terms import AdditiveEstimate, TermResults


class GeneralizedEstimate(AdditiveEstimate):
    """The posterior, with those under the kernels and delays that the automatic choices could not rule out."""

    def __init__(self, setup: Setup, z: Array, free: Array) -> None:
        super().__init__(setup.engine, z, free, setup.state, partial(solved, setup.selection.alternatives))
        self.request = setup.request

    @cached_property
    def findings(self) -> list[Finding]:
        """What the checks find in a Gaussian FIR with the same windows and kernels."""
        problem = self.problem
        request = gaussian_request(self.request)
        spec = replace(problem.spec, noise=request.noise, trend=request.trend, initial=request.initial)
        try:
            posterior = pilot_fit(assemble([as_gaussian(each, problem.family) for each in problem.records], spec))
        except (TooFewRows, Unidentified):  # next to no events
            return []
        automatic = {name: 0.0 for name, lags in request.lags.items() if lags is None}
        return examine(posterior, drawn_innovations(posterior), automatic)


class CountFIRResults(TermResults, FIRResults):
    """A fitted `FIR` with a family: a `FIRResults` that also describes its terms, on the scale of the link."""

    _predictor = FamilyPredictor

    @property
    def _own(self) -> Latent:  # type: ignore[override]
        return self.setup.problem

    def _components(
        self, conditional: bool, baseline: Any, totals: Any
    ) -> tuple[dict[str, tuple[Array, Array]], pd.Index]:
        refuse_totals(totals)
        levels = read_baseline(baseline, self.model.input_names, self._record.conventions)
        window = self._window(None, None, False, None, None, {})
        parts = self._predictions.components(window, conditional, "trend", levels)
        return parts, self._record.labels(np.arange(window.low, window.high)).rename("time")
