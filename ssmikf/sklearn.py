"""A scikit-learn regressor."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .data.timeline import as_stamps
from .extras import needs
from .models.fir import FIR
from .terms.specification import choice

if TYPE_CHECKING or needs("sklearn", "sklearn"):
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data


class FIRRegressor(RegressorMixin, BaseEstimator):
    """`FIR` for pipelines and cross-validation. Rows are in order of time, unless X has labels.

    `predict` gives the output that the inputs explain, without the noise.

    Parameters
    ----------
    lags, kernel, noise, trend, initial, family
        As for `FIR`. The family is "gaussian" or "t".
    continues : bool or "auto"
        Whether the rows to predict come right after the fitted ones, as under `TimeSeriesSplit`.
        Otherwise they stand alone, with earlier input unknown. "auto" goes by X's labels.

    Attributes
    ----------
    results_ : FIRResults
    """

    def __init__(
        self,
        lags: Any = "auto",
        *,
        kernel: Any = "auto",
        noise: Any = "auto",
        trend: str = "c",
        initial: str = "auto",
        family: str = "gaussian",
        continues: bool | str = "auto",
    ) -> None:
        self.lags, self.kernel, self.noise, self.trend = lags, kernel, noise, trend
        self.initial, self.family, self.continues = initial, family, continues

    def _table(self, X: Any, values: Any) -> Any:
        return pd.DataFrame(values, X.index, X.columns) if isinstance(X, pd.DataFrame) else values

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the response of y to the columns of X."""
        values, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=3, ensure_all_finite="allow-nan")
        options = {"kernel": self.kernel, "noise": self.noise, "trend": self.trend, "initial": self.initial}
        family = choice(self.family, ("gaussian", "t"), "family")
        self.results_ = FIR(y, self._table(X, values), self.lags, family=family, **options).fit()
        self.mean_ = float(y.mean())
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the output for each row of X. Rows that no known input reaches get the fitted mean."""
        check_is_fitted(self)
        inputs, results = (
            self._table(X, validate_data(self, X, reset=False, ensure_all_finite="allow-nan")),
            self.results_,
        )
        labelled = isinstance(inputs, pd.DataFrame)
        stamps = as_stamps(inputs.index, "X") if labelled and results._timeline else None
        rows = None if stamps is None else np.rint(results._timeline.exact(stamps, "X")).astype(int) - results.nobs
        if self.continues and rows is not None and rows.min() >= 0:
            guess = np.asarray(results.forecast(rows.max() + 1, inputs, signal_only=True))[rows]
        elif self.continues is True:
            guess = results.forecast(len(inputs), np.asarray(inputs), signal_only=True)
        else:
            record, predictor = results._standing_alone(inputs, None)
            guess = predictor.mean(results._estimate.posterior)
            guess = guess[record.timeline.locate(as_stamps(inputs.index, "X"), "X")] if labelled else guess
        return np.nan_to_num(np.asarray(guess), nan=self.mean_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
