"""The results of a FIR that has a family."""

import textwrap
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary

from ..engines.residuals import drawn_innovations
from ..kalman.compiled import Array
from ..kalman.filter import predict
from ..optimize.weights import pilot_fit
from ..posterior.checks import Finding, examine
from ..posterior.linearity import check_linearity
from ..problem.base import TooFewRows
from ..problem.convolutional import assemble
from ..problem.explicit.latent import Latent
from ..problem.scaling import Unidentified
from ..selection.forms.explicit import as_gaussian, gaussian_request, solved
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
    def curvatures(self) -> list[Finding]:
        """The inputs that do not act linearly on η."""
        problem = self.problem
        joint: Any = self.posterior
        unit = float(np.mean(joint.engine.weights)) ** -0.5
        errors = self.errors
        if problem.paths:  # a smoothed disturbance would take in the bends, so only the past predicts it
            variance = joint.engine.moments.variance
            predicted, spread = predict(joint.chain, variance, joint.residual, careful=True)
            errors = (joint.residual - predicted)[:, 0] / np.sqrt(spread + variance)
        return check_linearity(problem.records[-1], problem.last_rows, errors, self.responses(True), unit)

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
        return examine(posterior, drawn_innovations(posterior), automatic) + self.curvatures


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

    def _summary(self, alpha: float, title: str, tests: bool) -> Summary:
        summary = super()._summary(alpha, title, tests)
        notes = self._record.conventions.notes(self._record.name) + [each.text for each in self.estimate.curvatures]
        summary.add_extra_txt([summary.extra_txt, *(textwrap.fill(note, 78) for note in notes)])
        return summary
