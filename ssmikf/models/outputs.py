"""Several outputs in one model.

Each output is a mix of independent channels, and each channel is a `FIR` model. By default the
channels are the outputs. With a correlated prior the mixing matrix is the C of one SDE, which
then has a row for each output (the paper's section 7).
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary
from statsmodels.tsa.base.prediction import PredictionResults
from statsmodels.tsa.statespace.mlemodel import MLEModel, MLEResults

from ..data.columns import match_names, numeric, split_columns
from ..data.continuation import later_output
from ..data.conventions import Conventions, for_output
from ..engines.base import RootPosterior
from ..io import plots
from ..kalman.compiled import Array
from ..posterior.mixture import Mixture
from ..posterior.responses import Response, Term
from ..results.bands import banded
from ..results.fir import FIRResults
from ..results.markup import TextSummary
from ..results.refusals import refusing, refusing_the_rest
from ..results.responses import ResponseResults
from ..results.views import ResponseViews

_ONE_AT_A_TIME = "with several outputs, call it on one of `channels`"


def _table(endog: Any, names: list[str] | None = None, known: dict[str, Conventions] | None = None) -> dict[str, Any]:
    """Return the outputs by name. Those with `known` conventions lose their codes, which mixing would disguise."""
    columns = split_columns(endog, "y")
    columns = columns if names is None else match_names(columns, names, "outputs")
    columns = [later_output(c, known[c.name]) if known else numeric(c) for c in columns]
    return {c.name: c.values if c.labels is None else pd.Series(c.values, c.labels) for c in columns}


def _mixed(series: list[Any], weights: Array) -> Any:
    """Return a weighted sum that ignores series of zero weight, and so their missing values."""
    terms = [weight * each for weight, each in zip(weights, series) if weight]
    return sum(terms[1:], terms[0])


@refusing_the_rest(MLEModel, _ONE_AT_A_TIME)
class MultiFIR(MLEModel):
    """What `FIR` returns when `endog` has several columns."""

    def __init__(self, make: partial, endog: Any, correlated: bool) -> None:
        self._make, self._outputs, self.correlated = make, _table(endog), correlated
        self._separate = {name: self._channel(name, series) for name, series in self._outputs.items()}
        self._conventions = {name: model._record.conventions for name, model in self._separate.items()}
        self.k_endog, self.nobs = len(self._outputs), max(model.nobs for model in self._separate.values())

    def _channel(self, name: str, series: Any, **options: Any) -> Any:
        missing = for_output(self._make.keywords.get("missing"), name, self.endog_names)
        return self._make({name: series}, missing=missing, **options)

    @classmethod
    def _restored(cls, state: dict[str, Any], channels: dict[str, Any]) -> "MultiFIRResults":
        model = object.__new__(cls)
        model._outputs, model.correlated = dict.fromkeys(state["outputs"]), state["correlated"]
        model._conventions = state["conventions"]
        model._resolved = {name: res.model for name, res in channels.items()}, state["mixing"]
        model.k_endog, model.nobs = len(channels), max(res.nobs for res in channels.values())
        return MultiFIRResults(model, channels)

    @property
    def endog_names(self) -> list[str]:
        """The names of the outputs."""
        return list(self._outputs)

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
        self._require_rows(self.nobs)
        fits = [model.fit() for model in self._separate.values()]
        if any(res.model._problem.spec.integrated for res in fits):
            raise ValueError("an output integrates its input; use correlated=False")
        signals, errors = (
            pd.concat([pd.Series(pick(res)) for res in fits], axis=1).dropna().to_numpy()
            for pick in (lambda res: res.predict(signal_only=True), lambda res: res.resid)
        )
        self._require_rows(len(errors))
        if np.linalg.cond(np.corrcoef(errors.T)) > 1e10:
            raise ValueError("a correlated prior needs distinct outputs, but one is a combination of the others")
        # Whiten the noise, then turn to the principal axes of the fitted responses.
        whitening = np.linalg.inv(np.linalg.cholesky(np.cov(errors.T))).T
        unmixing = whitening @ np.linalg.svd((signals - signals.mean(axis=0)) @ whitening, full_matrices=False)[2].T
        lags = {name: max((res.model.lags[name] for res in fits), key=len) for name in fits[0].model.lags}
        series = list(_table(self._outputs, None, self._conventions).values())
        models = {
            f"mode{k}": self._channel(f"mode{k}", _mixed(series, w), lags=lags) for k, w in enumerate(unmixing.T, 1)
        }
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

    def smooth(self, params: Any) -> "MultiFIRResults":
        """Return the results at given hyperparameters."""
        params = np.array([params[name] for name in self.param_names] if hasattr(params, "keys") else params)
        cuts = np.cumsum([len(model.param_names) for model in self.channels.values()])[:-1]
        pairs = zip(self.channels.items(), np.split(params, cuts))
        return MultiFIRResults(self, {name: model.smooth(own) for (name, model), own in pairs})

    def loglike(self, params: Any) -> float:
        """Return the log-likelihood."""
        return self.smooth(params).llf

    def fit(self, *, maxiter: int = 200, disp: Any = None) -> "MultiFIRResults":
        """Fit every channel."""
        return MultiFIRResults(self, {name: model.fit(maxiter=maxiter) for name, model in self.channels.items()})


class _Output(ResponseResults):
    """One output's responses, mixed from those of the channels."""

    def __init__(self, whole: "MultiFIRResults", weights: Array) -> None:
        self.whole, self.weights = whole, weights

    def _responses(self, conditional: bool) -> dict[str, Response]:
        fits, terms = list(self.whole.channels.values()), dict[str, list[Term]]()
        if not self.whole.model.correlated:
            return fits[int(self.weights.argmax())]._responses(conditional)
        for k in np.flatnonzero(self.weights):
            responses = fits[k]._responses(conditional)
            for name, response in responses.items():
                term = response.terms[0]
                terms.setdefault(name, []).append(term._replace(unit=self.weights[k] * term.unit))
                for stronger in fits[:k]:
                    terms[name].append(_tilt(stronger, name, self.weights[k] * fits[k].scale ** 0.5))
        return {name: Response(terms[name], each.lags, each.integrates) for name, each in responses.items()}


def _tilt(results: FIRResults, name: str, sd: float) -> Term:
    """Return the error of the estimated mixing: noise of size `sd` that was taken for this channel's response."""
    posterior, term = results._estimate.posterior, results._responses(True)[name].terms[0]
    signal = pd.Series(results.predict(signal_only=True))
    size = (signal.var() * results.nobs_effective + results.scale) ** 0.5
    along = RootPosterior(
        posterior.problem, posterior.z, posterior.evaluation, 0 * posterior.mean, posterior.mean[:, None]
    )
    return Term(Mixture.single(along), term.taps, term.unit * sd / size)


@refusing("use ssmikf.load", "load")
@refusing_the_rest(MLEResults, _ONE_AT_A_TIME)
class MultiFIRResults(MLEResults, ResponseViews):
    """Results for several outputs. Datasets gain the dimension ``output``, and series become tables.

    Attributes
    ----------
    channels : dict of FIRResults
        By output, unless the prior is correlated.
    """

    def __init__(self, model: MultiFIR, channels: dict[str, FIRResults]) -> None:
        self.model, self.channels, self._mixing = model, channels, model._resolved[1]
        self.nobs = max(res.nobs for res in channels.values())
        self.df_model = sum(res.df_model for res in channels.values()) + model.correlated * model.k_endog * (
            model.k_endog - 1
        )

    def _joined(self, attribute: str) -> pd.Series:
        values = np.concatenate([getattr(res, attribute) for res in self.channels.values()])
        return pd.Series(values, self.model.param_names)

    @property
    def params(self) -> pd.Series:
        """The hyperparameters of every channel."""
        return self._joined("params")

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return self._joined("bse")

    @property
    def llf(self) -> float:
        """The log-likelihood of all outputs, at the estimated mixing."""
        rows = np.mean([res.nobs_effective for res in self.channels.values()])
        return sum(res.llf for res in self.channels.values()) - rows * np.linalg.slogdet(self._mixing)[1]

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return 2 * (self.df_model - self.llf)

    def _stacked(self, pieces: list[xr.Dataset]) -> xr.Dataset:
        return xr.concat(pieces, pd.Index(self.model.endog_names, name="output"), join="outer")

    def _each_output(self, method: str, *args: Any, **kwargs: Any) -> xr.Dataset:
        return self._stacked([getattr(_Output(self, weights), method)(*args, **kwargs) for weights in self._mixing])

    def get_impulse_response(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output."""
        return self._each_output("get_impulse_response", *args, **kwargs)

    def get_step_response(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output."""
        return self._each_output("get_step_response", *args, **kwargs)

    def get_gain(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output."""
        return self._each_output("get_gain", *args, **kwargs)

    def get_frequency_response(self, frequencies: Any = None, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output. The default is 257 frequencies."""
        frequencies = np.linspace(0, 0.5, 257) if frequencies is None else frequencies
        return self._each_output("get_frequency_response", frequencies, *args, **kwargs)

    def get_response(
        self, inputs: Any, exog: Any = None, *, alpha: float = 0.05, conditional: bool = False
    ) -> xr.Dataset:
        """As for one output."""
        parts = [res.get_response(inputs, exog, conditional=conditional) for res in self.channels.values()]
        means, variances = [part.estimate.values for part in parts], [part.sd.values**2 for part in parts]
        time = {"time": parts[0].indexes["time"]}
        return self._stacked(
            [banded(_mixed(means, w), _mixed(variances, w**2) ** 0.5, time, alpha) for w in self._mixing]
        )

    def _mix(self, pick: Callable[[FIRResults], Any]) -> pd.DataFrame:
        series = [pd.Series(pick(res)) for res in self.channels.values()]
        return pd.DataFrame({name: _mixed(series, w) for name, w in zip(self.model.endog_names, self._mixing)})

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """One-step predictions."""
        return self._mix(lambda res: res.fittedvalues)

    @property
    def resid(self) -> pd.DataFrame:
        """Their errors."""
        return self._mix(lambda res: res.resid)

    def predict(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """As for one output."""
        return self._mix(lambda res: res.predict(*args, **kwargs))

    def forecast(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """As for one output."""
        return self._mix(lambda res: res.forecast(*args, **kwargs))

    def _intervals(self, parts: list[PredictionResults]) -> dict[str, PredictionResults]:
        means, variances = [part.predicted_mean for part in parts], [part.var_pred_mean for part in parts]
        pairs = zip(self.model.endog_names, self._mixing)
        return {name: PredictionResults(_mixed(means, w), _mixed(variances, w**2)) for name, w in pairs}

    def get_prediction(self, *args: Any, **kwargs: Any) -> dict[str, PredictionResults]:
        """As for one output, by output."""
        return self._intervals([res.get_prediction(*args, **kwargs) for res in self.channels.values()])

    def get_forecast(self, *args: Any, **kwargs: Any) -> dict[str, PredictionResults]:
        """As for one output, by output."""
        return self._intervals([res.get_forecast(*args, **kwargs) for res in self.channels.values()])

    def _with_data(self, method: str, endog: Any, *args: Any, **kwargs: Any) -> "MultiFIRResults":
        known = self.model._conventions if self.model.correlated else None
        series = list(_table(endog, self.model.endog_names, known).values())
        pairs = zip(self.channels.items(), np.linalg.inv(self._mixing))
        return MultiFIRResults(
            self.model, {k: getattr(res, method)(_mixed(series, w), *args, **kwargs) for (k, res), w in pairs}
        )

    def apply(self, endog: Any, *args: Any, **kwargs: Any) -> "MultiFIRResults":
        """As for one output."""
        return self._with_data("apply", endog, *args, **kwargs)

    def append(self, endog: Any, *args: Any, **kwargs: Any) -> "MultiFIRResults":
        """As for one output."""
        return self._with_data("append", endog, *args, **kwargs)

    def extend(self, endog: Any, *args: Any, **kwargs: Any) -> "MultiFIRResults":
        """As for one output."""
        return self._with_data("extend", endog, *args, **kwargs)

    def _state(self) -> dict[str, Any]:
        own = {"outputs": self.model.endog_names, "correlated": self.model.correlated, "mixing": self._mixing}
        return own | {"conventions": self.model._conventions}

    def __reduce__(self) -> tuple:
        return MultiFIR._restored, (self._state(), self.channels)

    def save(self, path: Any) -> None:
        """As for one output."""
        from ..io import storage  # scipy.io is slow to import

        channels = {name: res._state() for name, res in self.channels.items()}
        storage.write(path, self._state() | {"model": "MultiFIR", "channels": channels})

    @property
    def _timeline(self) -> Any:
        return next(iter(self.channels.values()))._timeline

    def _output_responses(self) -> dict[str, dict[str, Response]]:
        return {name: _Output(self, w)._responses(True) for name, w in zip(self.model.endog_names, self._mixing)}

    def plot_fit(self, ax: Any = None) -> Any:
        """Draw each output on its own axes, with its one-step predictions."""
        fitted = self.fittedvalues
        for own, (name, observed) in zip(plots.axes_for(ax, len(self.channels), 1).flat, (fitted + self.resid).items()):
            figure = plots.fit(observed, fitted[name], "one step ahead", own)
        return figure

    def plot(self, **options: Any) -> Any:
        """Draw the grid of impulse responses, whose `options` it takes, above the fits."""
        outputs, inputs = len(self.channels), len(next(iter(self.model.channels.values())).input_names)
        responses, fits = plots.sections([(outputs, inputs), (outputs, 1)])
        self.plot_impulse_response(responses, **options)
        return self.plot_fit(fits)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the channels' summaries, one after another."""
        parts, summary = [res.summary(alpha) for res in self.channels.values()], TextSummary()
        summary.tables = [table for part in parts for table in part.tables]
        mixing = [f"Weights of the modes in the outputs:\n{self.model.mixing.to_string()}"] * self.model.correlated
        summary.add_extra_txt([part.extra_txt for part in parts] + mixing)
        return summary
