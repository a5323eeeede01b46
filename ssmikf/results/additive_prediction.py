"""Predictions and residuals of a fitted additive model."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.tsa.base.prediction import PredictionResults

from ..data.frame import Axis, Frame
from ..data.tables import as_mapping
from ..kalman.compiled import Array, seeded
from ..problem.explicit import SIZE
from ..terms.families import size_of
from .additive_terms import TermResults
from .count_prediction import CountPrediction


class TermPredictions(TermResults):
    """The part of `AdditiveResults` that predicts the outcome."""

    def _frame_of(self, data: Any, size: Any) -> Frame:
        own = self.model._frame
        if data is None:
            return own.updated(SIZE, size)
        data = data.to_frame() if isinstance(data, pd.Series) else as_mapping(data)
        if isinstance(data, pd.DataFrame):
            frame = Frame({str(k): v for k, v in data.items()}, data.index, len(data), own.clock)
        elif isinstance(data, Mapping):
            frame = Frame.of({str(k): v for k, v in data.items()}, own.clock, own.length)
        else:
            raise TypeError(f"data must be a DataFrame, or a dict by column name, not {type(data).__name__}")
        return frame.without_codes(own.conventions, self.model._coded_columns(own)).updated(SIZE, size)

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
        below = family.cdf(latent.y, *given)
        if family.discrete:
            below -= rng.random(len(eta)) * np.exp(family.logpdf(latent.y, *given))
        return special.ndtri(np.clip(below, 1e-15, 1 - 1e-15))
