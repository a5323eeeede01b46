"""The results for several outputs: each is a weighted sum of the channels' independent fits."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.iolib.summary import Summary
from statsmodels.tsa.base.prediction import PredictionResults
from statsmodels.tsa.statespace.mlemodel import MLEResults

from ..data.continuation import later_output
from ..data.conventions import Conventions
from ..data.values.columns import match_names, numeric, split_columns
from ..engines.base import RootPosterior
from ..io import plots
from ..io.markup import TextSummary
from ..kalman.compiled import Array
from ..posterior.inference.significance import InputTest
from ..posterior.mixture import Mixture
from ..posterior.responses import Response, Term
from .bands import banded, in_time
from .fir import FIRResults
from .plant.frequency import asked_frequencies
from .plant.validation import cross_correlations, draw_comparison, draw_residuals, scored, unstable
from .questions.reverberation import in_seconds
from .refusals import refusing, refusing_the_rest
from .responses import Responses, ResponseViews
from .summary import summarize_outputs, with_details

ONE_AT_A_TIME = "with several outputs, call it on one of `channels`"
_SHAPING = 0.1  # a mode's share of an output's variance


def output_table(
    endog: Any, names: list[str] | None = None, known: dict[str, Conventions] | None = None
) -> dict[str, Any]:
    """Return the outputs by name. Those with `known` conventions lose their codes, which mixing would disguise."""
    columns = split_columns(endog, "y")
    columns = columns if names is None else match_names(columns, names, "outputs")
    columns = [later_output(c, known[c.name]) if known else numeric(c) for c in columns]
    return {c.name: c.values if c.labels is None else pd.Series(c.values, c.labels) for c in columns}


def mixed(series: list[Any], weights: Array) -> Any:
    """Return a weighted sum that ignores series of zero weight, and so their missing values."""
    terms = [weight * each for weight, each in zip(weights, series) if weight]
    return sum(terms[1:], terms[0])


class _Output(Responses):
    """One output's responses, mixed from those of the channels."""

    _step = plots.Step()

    def __init__(self, responses: dict[str, Response]) -> None:
        self.responses = responses

    def _responses(self, conditional: bool) -> dict[str, Response]:
        return self.responses


def _mixed_responses(fits: list[FIRResults], mixing: Array, conditional: bool) -> list[dict[str, Response]]:
    """Return each output's responses, as sums over modes that are ordered from the strongest.

    The mixing is estimated, so the noise of every weaker mode leaks along a stronger one's response. Those leaks are
    independent, and add up to one term for each mode.
    """
    noise = mixing**2 * [res.scale for res in fits]
    leaks = np.sqrt(noise @ np.tril(np.ones(noise.shape), -1))
    modes = [res.estimate.responses(conditional) for res in fits]
    errors = [_mixing_error(res) for res in fits[:-1]]

    def response(output: int, name: str) -> Response:
        terms = [mode[name].terms[0] for mode in modes] + [error[name] for error in errors]
        weights = np.append(mixing[output], leaks[output])
        weighted = [term._replace(unit=weight * term.unit) for term, weight in zip(terms, weights) if weight]
        return Response(weighted, modes[-1][name].lags, modes[-1][name].integrates)

    return [{name: response(output, name) for name in modes[0]} for output in range(len(mixing))]


def _mixing_error(results: FIRResults) -> dict[str, Term]:
    """Return, by input, the error of regressing noise of unit variance on a mode's signal, times its response."""
    posterior = results.estimate.posterior
    design = posterior.problem.design
    theta = posterior.mean[:, None]
    signal = design.apply(theta, 0, design.rows[-1] + 1)[design.rows] * posterior.problem.unit
    size = (signal.var(ddof=1) * design.dof + results.scale) ** 0.5
    along = Mixture.single(RootPosterior(posterior.problem, posterior.z, posterior.evaluation, 0 * theta[:, 0], theta))
    terms = {name: response.terms[0] for name, response in results.estimate.responses(True).items()}
    return {name: Term(along, term.taps, term.unit / size) for name, term in terms.items()}


@refusing("use ssmikf.load", "load")
@refusing_the_rest(MLEResults, ONE_AT_A_TIME)
class MultiFIRResults(MLEResults, ResponseViews):
    """Results for several outputs. Datasets gain the dimension ``output``, and series become tables.

    Attributes
    ----------
    channels : dict of FIRResults
        By output, unless the prior is correlated.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> outputs = pd.DataFrame({"near": 2 * y, "far": y + 0.05 * rng.standard_normal(400)})
    >>> res = FIR(outputs, u, 20, kernel="tc", noise="white").fit()
    >>> round(res.get_gain().estimate.sel(output="near").item(), 1)
    2.0
    """

    def __init__(self, model: Any, channels: dict[str, FIRResults]) -> None:
        self.model = model
        self.channels = channels
        self._mixing = model.mixing.to_numpy()
        self.nobs = max(res.nobs for res in channels.values())
        mixing = model.correlated * model.k_endog * (model.k_endog - 1)
        self.df_model = sum(res.df_model for res in channels.values()) + mixing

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

    def _by_output(self, conditional: bool) -> list[dict[str, Response]]:
        fits = list(self.channels.values())
        if self.model.correlated:
            return _mixed_responses(fits, self._mixing, conditional)
        return [res.estimate.responses(conditional) for res in fits]

    def _each_output(self, method: str, alpha: float = 0.05, conditional: bool = False, **more: Any) -> xr.Dataset:
        outputs = map(_Output, self._by_output(conditional))
        stacked = self._stacked([getattr(output, method)(alpha=alpha, **more) for output in outputs])
        return in_time(stacked, self._step.seconds)

    def get_impulse_response(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output."""
        return self._each_output("get_impulse_response", *args, **kwargs)

    def get_step_response(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output."""
        return self._each_output("get_step_response", *args, **kwargs)

    def get_gain(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output."""
        return self._each_output("get_gain", *args, **kwargs)

    def get_reverberation(self, fall: float = 20.0, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output."""
        return in_seconds(self._each_output("get_reverberation", *args, fall=fall, **kwargs), self._step.seconds)

    def get_frequency_response(
        self, frequencies: Any = None, *args: Any, hertz: Any = None, **kwargs: Any
    ) -> xr.Dataset:
        """As for one output. The default is 257 frequencies."""
        frequencies = asked_frequencies(frequencies, hertz, self._step)
        frequencies = np.linspace(0, 0.5, 257) if frequencies is None else frequencies
        return self._each_output("get_frequency_response", *args, frequencies=frequencies, **kwargs)

    def get_contrast(self, weights: Any, lags: Any = None, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output."""
        return self._each_output("get_contrast", *args, weights=weights, lags=lags, **kwargs)

    def cov_response(self, lags: Any = None, conditional: bool = False) -> dict[str, pd.DataFrame]:
        """As for one output, by output."""
        outputs = zip(self.model.endog_names, self._by_output(conditional))
        return {name: _Output(responses).cov_response(lags) for name, responses in outputs}

    def test_input(self, name: str) -> InputTest:
        """As for one output. The statistic and the p-value are Series by output."""
        if self.model.correlated:
            raise ValueError("the modes were chosen for their large responses, so test a fit with correlated=False")
        table = pd.DataFrame([res.test_input(name) for res in self.channels.values()], self.model.endog_names)
        return InputTest(table.statistic, table.pvalue)

    def get_response(
        self, inputs: Any, exog: Any = None, *, alpha: float = 0.05, conditional: bool = False
    ) -> xr.Dataset:
        """As for one output."""
        parts = [res.get_response(inputs, exog, conditional=conditional) for res in self.channels.values()]
        means = [part.estimate.values for part in parts]
        variances = [part.sd.values**2 for part in parts]
        time = {"time": parts[0].indexes["time"]}
        return self._stacked(
            [banded(mixed(means, w), mixed(variances, w**2) ** 0.5, time, alpha) for w in self._mixing]
        )

    def get_components(self, alpha: float = 0.05, conditional: bool = False, **options: Any) -> xr.Dataset:
        """As for one output. A part that an output lacks is zero."""
        parts = [res.get_components(alpha, conditional, **options) for res in self.channels.values()]
        names = list(dict.fromkeys(name for part in parts for name in part.component.values.tolist()))
        parts = list(xr.align(*(part.reindex(component=names, fill_value=0.0) for part in parts), join="outer"))
        means = [part.estimate.values for part in parts]
        variances = [part.sd.values**2 for part in parts]
        axes = {str(dim): parts[0].indexes[dim] for dim in parts[0].sd.dims}
        return self._stacked(
            [banded(mixed(means, w), mixed(variances, w**2) ** 0.5, axes, alpha) for w in self._mixing]
        )

    def backtest(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """As for one output, if each output has a model of its own."""
        if self.model.correlated or type(self) is not MultiFIRResults:
            raise ValueError("what ties these outputs together was fitted to all rows; backtest independent outputs")
        return self._stacked([res.backtest(*args, **kwargs) for res in self.channels.values()])

    @property
    def rsquared(self) -> pd.Series:
        """As for one output, by output."""
        if not self.model.correlated:
            return pd.Series({name: res.rsquared for name, res in self.channels.items()})
        observed = self.fittedvalues + self.resid
        fitted = self._mix(lambda res: res.predict(signal_only=not res.setup.problem.spec.noise.nonstationary))
        return 1 - ((observed - fitted) ** 2).mean() / observed.var(ddof=0)

    def _mix(self, pick: Callable[[FIRResults], Any]) -> pd.DataFrame:
        series = [pd.Series(pick(res)) for res in self.channels.values()]
        return pd.DataFrame({name: mixed(series, w) for name, w in zip(self.model.endog_names, self._mixing)})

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

    def simulate(
        self, nsimulations: int, *, repetitions: int | None = None, rng: Any = 0, **kwargs: Any
    ) -> pd.DataFrame:
        """As for one output. With `repetitions`, the columns have the levels ``output`` and ``repetition``."""
        streams = np.random.default_rng(rng).spawn(len(self.channels))
        paths = [
            pd.DataFrame(res.simulate(nsimulations, repetitions=repetitions or 1, rng=stream, **kwargs))
            for res, stream in zip(self.channels.values(), streams)
        ]
        outputs = {name: mixed(paths, weights) for name, weights in zip(self.model.endog_names, self._mixing)}
        table = pd.concat(outputs, axis=1, names=["output", "repetition"], sort=True)
        return table if repetitions else table.droplevel("repetition", axis=1).rename_axis(columns=None)

    @property
    def checks(self) -> pd.DataFrame:
        """As for one output, after a column ``output``. What is found in a mode is listed for the outputs it shapes."""
        names = np.array(self.model.endog_names)
        shares = self._mixing**2 * [np.nanvar(res.model.endog) for res in self.channels.values()]
        shares /= shares.sum(axis=1, keepdims=True)
        tables = [
            res.checks.assign(output=name)
            for res, share in zip(self.channels.values(), shares.T)
            for name in names[share >= min(_SHAPING, share.max())].tolist()
        ]
        return pd.concat(tables).set_index("output").reset_index()

    def _intervals(self, parts: list[PredictionResults]) -> dict[str, PredictionResults]:
        means = [part.predicted_mean for part in parts]
        variances = [part.var_pred_mean for part in parts]
        pairs = zip(self.model.endog_names, self._mixing)
        return {name: PredictionResults(mixed(means, w), mixed(variances, w**2)) for name, w in pairs}

    def get_prediction(self, *args: Any, **kwargs: Any) -> dict[str, PredictionResults]:
        """As for one output, by output."""
        return self._intervals([res.get_prediction(*args, **kwargs) for res in self.channels.values()])

    def get_forecast(self, *args: Any, **kwargs: Any) -> dict[str, PredictionResults]:
        """As for one output, by output."""
        return self._intervals([res.get_forecast(*args, **kwargs) for res in self.channels.values()])

    def _with_data(self, method: str, endog: Any, *args: Any, **kwargs: Any) -> "MultiFIRResults":
        known = self.model.conventions if self.model.correlated else None
        series = list(output_table(endog, self.model.endog_names, known).values())
        pairs = zip(self.channels.items(), np.linalg.inv(self._mixing))
        return MultiFIRResults(
            self.model, {k: getattr(res, method)(mixed(series, w), *args, **kwargs) for (k, res), w in pairs}
        )

    def apply(self, endog: Any, *args: Any, **kwargs: Any) -> "MultiFIRResults":
        """As for one output."""
        return self._with_data("apply", endog, *args, **kwargs)

    def compare(
        self,
        endog: Any = None,
        inputs: Any = None,
        horizon: int | None = None,
        *,
        alpha: float | None = 0.05,
        **options: Any,
    ) -> xr.Dataset:
        """As for one output."""
        if self._panels:
            raise ValueError("a panel has no simulation to compare; see fittedvalues")
        if endog is not None:
            return self.apply(endog, inputs, **options).compare(horizon=horizon, alpha=alpha)
        parts = [res.compare(None, inputs, horizon, alpha=alpha, **options) for res in self.channels.values()]
        if not self.model.correlated:
            return self._stacked(parts)

        def output(weights: Array) -> xr.Dataset:
            names = "estimate", "observed", "error"
            estimate, observed, error = (mixed([part[name].values for part in parts], weights) for name in names)
            sd = mixed([part.sd.values**2 for part in parts], weights**2) ** 0.5
            band = banded(estimate, sd, {"time": parts[0].indexes["time"]}, alpha or 0.5)
            return scored(band.assign_attrs(parts[0].attrs), observed, error)

        return self._stacked([output(weights) for weights in self._mixing])

    def append(self, endog: Any, *args: Any, **kwargs: Any) -> "MultiFIRResults":
        """As for one output."""
        return self._with_data("append", endog, *args, **kwargs)

    def extend(self, endog: Any, *args: Any, **kwargs: Any) -> "MultiFIRResults":
        """As for one output."""
        return self._with_data("extend", endog, *args, **kwargs)

    def _state(self) -> dict[str, Any]:
        own = {"outputs": self.model.endog_names, "correlated": self.model.correlated, "mixing": self._mixing}
        return own | {"conventions": self.model.conventions}

    def __reduce__(self) -> tuple:
        return type(self.model)._restored, (self._state(), self.channels)

    def save(self, path: Any) -> None:
        """As for one output."""
        from ..io import storage  # scipy.io is slow to import

        channels = {name: res._state() for name, res in self.channels.items()}
        storage.write(path, self._state() | {"model": type(self.model).__name__, "channels": channels})

    @property
    def _timeline(self) -> Any:
        return next(iter(self.channels.values()))._timeline

    def _output_responses(self, conditional: bool = True) -> dict[str, dict[str, Response]]:
        return dict(zip(self.model.endog_names, self._by_output(conditional)))

    def _input_values(self) -> dict[str, Array]:
        return next(iter(self.channels.values()))._input_values()

    @property
    def _panels(self) -> bool:
        return not isinstance(next(iter(self.channels.values())), FIRResults)

    @property
    def _shown_horizon(self) -> int | None:
        return 1 if any(unstable(res.estimate) for res in self.channels.values()) else None

    def plot_fit(self, ax: Any = None) -> Any:
        """Draw each output on its own axes, with its simulation."""
        if self._panels:
            grid = plots.axes_for(ax, len(self.channels), 1)
            return [res.plot_fit(own) for res, own in zip(self.channels.values(), grid)][-1]
        return self.plot_compare(horizon=self._shown_horizon, ax=ax, alpha=None)

    def plot_compare(
        self, endog: Any = None, inputs: Any = None, horizon: int | None = None, *, ax: Any = None, **options: Any
    ) -> Any:
        """As for one output, with each on its own axes."""
        return draw_comparison(self.compare(endog, inputs, horizon, **options), "", ax)

    def plot_residuals(self, ax: Any = None) -> Any:
        """As for one output, with a row of axes for each."""
        fits = list(self.channels.values())
        errors = [res.scale**0.5 * res.standardized_forecasts_error[0] for res in fits]
        sds = np.sqrt(self._mixing**2 @ [res.scale for res in fits])
        grid = plots.axes_for(ax, len(sds), 3 if self._panels or np.size(ax) == 3 * len(sds) else 4)
        for k, (name, responses) in enumerate(self._output_responses().items()):
            own = mixed(errors, self._mixing[k] / sds[k])
            crossed = None if self._panels else cross_correlations(own, fits[k].setup.record, responses)
            figure = draw_residuals(own[~np.isnan(own)], grid[k], crossed)
            plots.label(grid[k, 0], f"residuals of {name}")
        return figure

    def plot(self, **options: Any) -> Any:
        """Draw the grid of impulse responses, whose `options` it takes, above the fits."""
        outputs = len(self.channels)
        inputs = len(next(iter(self.model.channels.values())).input_names)
        responses, fits = plots.sections([(outputs, inputs), (outputs, 1)])
        self.plot_impulse_response(responses, **options)
        return self.plot_fit(fits)

    def summary(self, alpha: float = 0.05, full: bool = False) -> Summary:
        """Return the gains and the fit of each output, or if `full` the channels' summaries, one after another."""
        fits = self.channels.values()
        mixing = [f"Weights of the modes in the outputs:\n{self.model.mixing.to_string()}"] * self.model.correlated
        tested = not (self.model.correlated or next(iter(fits))._kept)
        if not full and not self._panels:
            compared = self.compare(horizon=self._shown_horizon, alpha=None)
            return summarize_outputs(self, compared, self._output_responses(), self._step, alpha, tested, mixing)
        parts = [with_details(res._summary(alpha, "FIR Results", tested), res, alpha, full) for res in fits]
        summary = TextSummary()
        summary.tables = [table for part in parts for table in part.tables]
        summary.add_extra_txt([part.extra_txt for part in parts] + mixing)
        return summary
