"""Several outputs in one model.

Each output is a mix of independent channels, and each channel is a `FIR` model. By default the
channels are the outputs. With a correlated prior the mixing matrix is the C of one SDE, which
then has a row for each output (the paper's section 7).
"""

import warnings
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tsa.statespace.mlemodel import MLEModel

from ..data.conventions import for_output
from ..engines.information.gram import remembering
from ..kalman.compiled import Array
from ..problem.design import slices
from ..problem.filtering import same_inputs
from ..results.outputs import ONE_AT_A_TIME, MultiFIRResults, mixed, output_table
from ..results.refusals import refusing_the_rest
from ..selection.forms.pooling import sharing

_MANY = 4  # outputs, from which those of pooled inputs share their search
_PILOTS = 8
_SHARING = {"family": "gaussian", "engine": "auto", "noise_variance": "profile", "nonlinear": None, "groups": None}


@refusing_the_rest(MLEModel, ONE_AT_A_TIME)
class MultiFIR(MLEModel):
    """What `FIR` returns when `endog` has several columns."""

    def __init__(self, make: partial, endogs: list, correlated: bool, rests: list[tuple] | None = None) -> None:
        """`make` builds one channel: from its output, or from records that have the inputs and `exog` in `rests`."""
        self._make = make
        self._rests = rests
        self.correlated = correlated
        first = output_table(endogs[0])
        self._names = list(first)
        self._tables = [first, *(output_table(endog, self._names) for endog in endogs[1:])]
        self.k_endog = len(first)
        if correlated:  # before each output's automatic choices, which take long
            self._require_rows(sum(max(map(len, table.values())) for table in self._tables))
        with remembering(), sharing({"pilots": self._pilots()}):
            self._separate = {name: self._channel(name, [table[name] for table in self._tables]) for name in first}
        self.conventions = {name: model.conventions for name, model in self._separate.items()}
        self.nobs = max(model.nobs for model in self._separate.values())

    def _pilots(self) -> list:
        """Return the records of the outputs that choose a prior for all, if their inputs may be pooled."""
        pilots: list = []
        if self.k_endog < _MANY or not all(_is_default(self._make, *pair) for pair in _SHARING.items()):
            return pilots
        with warnings.catch_warnings(), sharing({"collecting": True, "pilots": pilots}):
            warnings.simplefilter("ignore")  # each is built again
            for name in _most_typical_first(self._tables[0])[:_PILOTS]:
                self._channel(name, [table[name] for table in self._tables])
                if not pilots:
                    break
        return pilots

    def _channel(self, name: str, series: list, **options: Any) -> Any:
        """Return the model of one output, or one mix of them, given its series in each record."""
        missing = for_output(self._make.keywords.get("missing"), name, self.endog_names)
        records = [({name: each}, *rest) for each, rest in zip(series, self._rests or [()])]
        return self._make(records if self._rests else records[0][0], missing=missing, **options)

    @classmethod
    def _restored(cls, state: dict[str, Any], channels: dict[str, Any]) -> MultiFIRResults:
        model = object.__new__(cls)
        model._names = state["outputs"]
        model.correlated = state["correlated"]
        model.conventions = state["conventions"]
        model._resolved = {name: res.model for name, res in channels.items()}, state["mixing"]
        model.k_endog = len(channels)
        model.nobs = max(res.nobs for res in channels.values())
        return MultiFIRResults(model, channels)

    @property
    def endog_names(self) -> list[str]:
        """The names of the outputs."""
        return list(self._names)

    def _require_rows(self, rows: int) -> None:
        if rows < 5 * self.k_endog:
            raise ValueError(
                f"the noise covariance of {self.k_endog} correlated outputs needs {5 * self.k_endog:,} rows in which "
                f"all are observed, and there are {rows:,}; use fewer outputs, or correlated=False"
            )

    @cached_property
    def _resolved(self) -> tuple[dict[str, Any], Array]:
        if not self.correlated:
            return self._separate, np.eye(self.k_endog)
        fits = list(_fit_each(self._separate).values())
        if any(res.model.problem.spec.integrated for res in fits):
            raise ValueError("an output integrates its input; use correlated=False")
        if any(res.model.problem.spec.own for res in fits):
            raise ValueError("an output is in the predictor form; use correlated=False")
        # A fit predicts its last record, so it is carried over to the others.
        earlier = zip(self._tables[:-1], self._rests or ())
        records = [[res.apply(y, *rest) for res, y in zip(fits, table.values())] for table, rest in earlier] + [fits]
        signals, errors = (
            np.vstack([pd.concat([pd.Series(pick(res)) for res in each], axis=1).dropna() for each in records])
            for pick in (lambda res: res.predict(signal_only=True), lambda res: res.resid)
        )
        self._require_rows(len(errors))
        if np.linalg.cond(np.corrcoef(errors.T)) > 1e10:
            raise ValueError("a correlated prior needs distinct outputs, but one is a combination of the others")
        # Whiten the noise, then turn to the principal axes of the fitted responses.
        whitening = np.linalg.inv(np.linalg.cholesky(np.cov(errors.T))).T
        unmixing = whitening @ np.linalg.svd((signals - signals.mean(axis=0)) @ whitening, full_matrices=False)[2].T
        lags = {name: max((res.model.lags[name] for res in fits), key=len) for name in fits[0].model.lags}
        tables = [list(output_table(table, None, self.conventions).values()) for table in self._tables]
        modes = {f"mode{k}": [mixed(series, weights) for series in tables] for k, weights in enumerate(unmixing.T, 1)}
        models = {name: self._channel(name, series, lags=lags) for name, series in modes.items()}
        return models, np.linalg.inv(unmixing).T

    @property
    def channels(self) -> dict[str, Any]:
        """The independent `FIR` models."""
        return self._resolved[0]

    @property
    def mixing(self) -> pd.DataFrame:
        """The weight of each channel in each output."""
        return pd.DataFrame(self._resolved[1], self.endog_names, list(self.channels))

    @property
    def param_names(self) -> list[str]:
        """Each channel's parameters, after its name."""
        return [f"{name}.{label}" for name, model in self.channels.items() for label in model.param_names]

    @property
    def _indices(self) -> list:
        """Where each channel's parameters lie among them."""
        return slices([len(model.param_names) for model in self.channels.values()])

    def smooth(self, params: Any) -> MultiFIRResults:
        """Return the results at given hyperparameters."""
        names = self.param_names
        params = np.array([params[name] for name in names] if hasattr(params, "keys") else params, float)
        if params.shape != (len(names),):
            raise ValueError(f"expected {len(names)} parameters, {names}, but got {params.size}")
        pairs = zip(self.channels.items(), self._indices)
        return MultiFIRResults(self, {name: model.smooth(params[own]) for (name, model), own in pairs})

    def loglike(self, params: Any) -> float:
        """Return the log-likelihood."""
        return self.smooth(params).llf

    def fit(
        self, *, cov_type: str = "approx", cov_kwds: dict | None = None, maxiter: int = 200, disp: Any = None
    ) -> MultiFIRResults:
        """Fit every channel."""
        return MultiFIRResults(self, _fit_each(self.channels, cov_type=cov_type, cov_kwds=cov_kwds, maxiter=maxiter))

    def simulate(self, params: Any, nsimulations: int, **kwargs: Any) -> pd.DataFrame:
        """Simulate from the results at given hyperparameters."""
        return self.smooth(params).simulate(nsimulations, **kwargs)


def _is_default(make: partial, name: str, default: str | None) -> bool:
    given = make.keywords.get(name, default)
    return isinstance(given, type(default)) and given == default


def _most_typical_first(outputs: dict[str, Any]) -> list[str]:
    """Order the outputs by their correlation with the others, so that the order of the call changes nothing."""
    table = pd.DataFrame({name: pd.Series(np.asarray(series)) for name, series in outputs.items()})
    with np.errstate(all="ignore"):
        scores = np.nan_to_num(((table - table.mean()) / table.std()).to_numpy(), posinf=0.0, neginf=0.0)
    return list(table.columns[np.argsort(-np.linalg.norm(scores.T @ scores, axis=0), kind="stable")])


def _fit_each(models: dict[str, Any], **options: Any) -> dict[str, Any]:
    """Fit some models, and put each one's name before its warnings."""
    fits = {}
    known: dict = {}
    for name, model in models.items():
        with warnings.catch_warnings(record=True) as caught, same_inputs(known):
            warnings.simplefilter("always")
            fits[name] = model.fit(**options)
        for each in caught:
            warnings.warn(f"{name}: {each.message}", each.category, stacklevel=3)
    return fits
