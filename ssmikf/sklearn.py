"""A scikit-learn regressor."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .data.time.timeline import as_stamps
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

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> from ssmikf.sklearn import FIRRegressor
    >>> regressor = FIRRegressor(20, kernel="tc", noise="white").fit(u[:300, None], y[:300])
    >>> regressor.score(u[300:, None], y[300:]) > 0.9
    True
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
        self.lags = lags
        self.kernel = kernel
        self.noise = noise
        self.trend = trend
        self.initial = initial
        self.family = family
        self.continues = continues

    def _table(self, values: np.ndarray, index: pd.Index | None) -> Any:
        """Name the columns by position, as scikit-learn does once it has checked any names."""
        if index is None:
            return dict(zip(self._names, values.T)) if self._names else values
        return pd.DataFrame(values, index, self._names)

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the response of y to the columns of X."""
        values, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=3, ensure_all_finite="allow-nan")
        options = {"kernel": self.kernel, "noise": self.noise, "trend": self.trend, "initial": self.initial}
        family = choice(self.family, ("gaussian", "t"), "family")
        self._names = list(X.columns if isinstance(X, pd.DataFrame) else getattr(self, "feature_names_in_", ()))
        index = X.index if isinstance(X, pd.DataFrame) else None
        self.results_ = FIR(y, self._table(values, index), self.lags, family=family, **options).fit()
        self.mean_ = float(y.mean())
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the output for each row of X. Rows that no known input reaches get the fitted mean."""
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        results = self.results_
        timeline = results.setup.record.timeline
        labelled = isinstance(X, pd.DataFrame) and timeline is not None
        inputs = self._table(values, X.index if labelled else None)
        stamps = as_stamps(X.index, "X") if labelled else None
        rows = None if stamps is None else np.rint(timeline.exact(stamps, "X")).astype(int) - results.nobs
        if self.continues and rows is not None and rows.min() >= 0:
            guess = np.asarray(results.forecast(rows.max() + 1, inputs, signal_only=True))[rows]
        elif self.continues is True:
            guess = results.forecast(len(values), values, signal_only=True)
        else:
            record, guess = results._standing_alone(inputs)
            guess = guess[record.timeline.locate(stamps, "X")] if labelled else guess
        return np.nan_to_num(np.asarray(guess), nan=self.mean_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
