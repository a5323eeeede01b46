"""What all results share: parameters, fit statistics, saving, sampling, effects, components and residual tests."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from statsmodels.iolib.summary import Summary
from statsmodels.tsa.statespace.mlemodel import MLEResults

from ..engines.residuals import portmanteau
from ..io import plots
from ..kalman.compiled import Array
from ..kernels import Kernel
from ..optimize.ascent import Optimum
from ..optimize.profile import Profile
from ..posterior.inference.sandwich import Sandwich
from ..posterior.inference.significance import InputTest
from ..posterior.marginal import quantile
from ..posterior.responses import Response
from ..posterior.sampling import LogPrior
from ..terms.specification import choice
from .bands import banded, labelled
from .draws import FLAT, collect
from .estimate import Estimate
from .plant.validation import draw_residuals
from .questions.inputs import named_test
from .refusals import USE_STATESPACE, refusing
from .responses import Responses, ResponseViews
from .summary import with_details


@refusing(USE_STATESPACE, "get_smoothed_decomposition", "llf_obs", "news", "states")
@refusing(
    "the likelihood does not split into independent rows; use cov_params(), from the Hessian",
    *("cov_params_opg", "cov_params_robust", "cov_params_robust_approx", "cov_params_robust_oim"),
)
@refusing("use ssmikf.load", "load")
@refusing("it needs a formula", "t_test_pairwise", "wald_test_terms")
@refusing("results here compute from their data on demand", "initialize", "remove_data")
class EngineResults(Responses, ResponseViews, MLEResults):
    """Results of an `EngineModel`.

    Attributes
    ----------
    engine : str
        The engine that ran.
    estimate : Estimate
        The fit, in standardized units. Results only read it, and its members may change between releases.
    mle_retvals : dict
        ``converged`` and ``iterations``, after `fit`.
    """

    cov_kwds = {"description": "Covariance matrix calculated by differences of the analytic gradient."}
    nobs_diffuse = 0
    _use_t = False
    _predictions: Any

    def __init__(
        self, model: Any, estimate: Estimate, optimum: Optimum | None, labelled: bool, kept: int | None = None
    ) -> None:
        """`kept` is the number of rows that are used, if the fit was made on others."""
        # MLEResults.__init__ would run the filter and copy all its output.
        space = estimate.problem.space
        self.model = model
        self.data = model.data
        self.data.param_names = space.names
        self.nobs = model.nobs
        self.engine = estimate.engine.name
        self.fixed_params = [name for k, name in enumerate(space.names) if k not in estimate.free]
        self.param_names = [f"{name} (fixed)" if name in self.fixed_params else name for name in space.names]
        self.nobs_effective = estimate.problem.design.dof if kept is None else kept
        self.df_model = len(estimate.free) + (estimate.engine.noise_variance is None)
        self.df_resid = self.nobs_effective - self.df_model
        self.mle_retvals = {} if optimum is None else {"converged": optimum.converged, "iterations": optimum.steps}
        self.mle_settings = {"optimizer": None if optimum is None else "trust-region Newton"}
        self.estimate: Any = estimate
        self._kept = kept is not None
        self._labelled = labelled
        self._params = space.to_params(estimate.z)
        self._cache: dict[str, Any] = {}

    def _refit(self, model: Any, fit_kwargs: dict[str, Any] | None, warm: bool = True) -> Any:
        """Return another model's results at these hyperparameters; or with `fit_kwargs`, fitted from them if `warm`."""
        params = dict(zip(self.estimate.problem.space.names, self._params))
        inherits = "cov_type" not in (fit_kwargs or {})
        if inherits and self.cov_type == "cluster":
            raise ValueError("the new rows have no clusters; pass refit=True, with cov_type and cov_kwds in fit_kwargs")
        with model.fix_params({name: params[name] for name in self.fixed_params}):
            if fit_kwargs is None:
                results = model.smooth(params, includes_fixed=True)
            else:
                results = model.fit(**{"start_params": params if warm else None, "includes_fixed": True, **fit_kwargs})
        return results._with_sandwich(self.estimate.sandwich) if inherits else results

    def _with_sandwich(self, sandwich: Sandwich | None) -> Any:
        """Give a covariance to results that were just made."""
        if sandwich:
            self.estimate.sandwich = sandwich
            self.estimate.mixture(conditional=True)  # so that an engine which cannot give it refuses now
        return self

    @property
    def cov_type(self) -> str:
        """What the bands rest on: "HAC", "cluster", or "approx" for the model. `bse` is always from the Hessian."""
        sandwich = self.estimate.sandwich
        return "approx" if sandwich is None else "HAC" if sandwich.groups is None else "cluster"

    def _by_name(self, values: Array, columns: Any = None) -> Any:
        if not self._labelled:
            return values
        names = self.data.param_names
        return pd.Series(values, names) if values.ndim == 1 else pd.DataFrame(values, names, columns or names)

    @property
    def params(self) -> Any:
        """The hyperparameters."""
        return self._by_name(self._params.copy())

    @property
    def llf(self) -> float:
        """The log density of the output, with the response and the flat effects integrated out.

        After `apply` or `extend` it is that of the new rows, given those that were fitted.
        """
        if self._kept:
            return self._predictions.llf
        return self.estimate.posterior.evaluation.llf + self.estimate.problem.log_jacobian

    @property
    def llf_se(self) -> float:
        """The Monte Carlo error of `llf`; 0 for exact engines."""
        return self.estimate.posterior.evaluation.error

    @property
    def scale(self) -> float:
        """The variance of the noise's innovations, in a row of weight 1. With a family it is 1."""
        problem = self.estimate.problem
        return self.estimate.posterior.evaluation.scale * problem.unit**2 * problem.weight

    @property
    def loglikelihood_burn(self) -> int:
        """Always 0: rows that cannot be used are left out instead."""
        return 0

    def info_criteria(self, criteria: str, method: str = "standard") -> float:
        """Return "aic", "bic" or "hqic"."""
        if method != "standard" or criteria not in ("aic", "bic", "hqic"):
            raise ValueError("criteria must be 'aic', 'bic' or 'hqic', and method 'standard'")
        return getattr(self, criteria)

    @cached_property
    def cov_params_default(self) -> Array:
        """The inverse of minus the Hessian, as an array."""
        covariance = self.estimate.covariance
        jacobian = self.model.transform_jacobian(self.estimate.z)
        return jacobian @ np.nan_to_num(covariance) @ jacobian.T + 0 * covariance

    @property
    def cov_params_approx(self) -> Any:
        """The inverse of the observed information. NaN marks a parameter that is fixed, at a bound or idle."""
        return self._by_name(self.cov_params_default)

    cov_params_oim = normalized_cov_params = cov_params_approx

    def cov_params(
        self, r_matrix: Any = None, column: Any = None, scale: Any = None, cov_p: Any = None, other: Any = None
    ) -> Any:
        """Return the covariance of the hyperparameters, or of contrasts as in statsmodels."""
        if all(each is None for each in (r_matrix, column, scale, cov_p, other)):
            return self.cov_params_approx
        cov_p = self.cov_params_default if cov_p is None else np.asarray(cov_p)
        if r_matrix is None:
            return MLEResults.cov_params(self._plain, None, column, scale, cov_p, other)
        # An unknown variance spoils only the contrasts that take in its parameter.
        unknown = np.isnan(cov_p.diagonal())
        spoiled = [np.not_equal(each, 0) @ unknown for each in (r_matrix, r_matrix if other is None else other)]
        known = MLEResults.cov_params(self._plain, r_matrix, column, scale, np.nan_to_num(cov_p), other)
        return np.where(np.logical_or.outer(*spoiled), np.nan, known)

    @cached_property
    def _plain(self) -> "EngineResults":
        """A twin that gives arrays, as statsmodels' tests expect."""
        twin = copy.copy(self)
        twin._labelled = False
        return twin

    def t_test(self, r_matrix: Any, *args: Any, **kwargs: Any) -> Any:
        """Test linear restrictions on the hyperparameters one by one. One that involves a NaN `bse` gives NaN."""
        if np.any(MLEResults.t_test(self._plain, r_matrix, np.diag(1.0 * self._sizes)).sd):
            raise ValueError(
                "the estimate of a prior's size is far from normal, so a Wald test of it would mislead; "
                "use test_input(name) for whether an input has an effect, or conf_int(method='profile')"
            )
        return MLEResults.t_test(self._plain, r_matrix, *args, **kwargs)

    def wald_test(self, r_matrix: Any, cov_p: Any = None, invcov: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Test linear restrictions on the hyperparameters together. If any involves a NaN `bse`, it gives NaN."""
        sd = np.ravel(self.t_test(r_matrix, cov_p).sd)
        if invcov is None and np.isnan(sd).any():
            invcov = np.full((len(sd), len(sd)), np.nan)
        return MLEResults.wald_test(self._plain, r_matrix, cov_p, invcov, *args, **kwargs)

    @property
    def _sizes(self) -> Array:
        """A mask of the hyperparameters that scale a prior."""
        return np.array([name.endswith((".snr", ".ratio")) for name in self.estimate.problem.space.names], bool)

    def test_input(self, name: str) -> InputTest:
        """Test that a lagged input has no effect at any lag, given the rest of the model.

        The test allows for the noise's correlation and changing variance, and for the automatic choices.

        Parameters
        ----------
        name : str
            A categorical input is tested at all its levels together.

        Returns
        -------
        InputTest
            A named tuple of ``statistic`` and ``pvalue``.
        """
        if self._kept:
            raise ValueError("test_input needs the results of fitting, and not those of apply or extend")
        return named_test(self.estimate, name)

    @property
    def bse(self) -> Any:
        """Standard errors of the hyperparameters."""
        return self._by_name(np.sqrt(self.cov_params_default.diagonal()))

    @property
    def zvalues(self) -> Any:
        """The hyperparameters over their standard errors. It is NaN for a prior's size: see `test_input`."""
        return self.params / self.bse * np.where(self._sizes, np.nan, 1.0)

    tvalues = zvalues

    @property
    def pvalues(self) -> Any:
        """Two-sided normal p-values of `zvalues`."""
        return self._by_name(2 * stats.norm.sf(np.abs(self.zvalues)))

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> Any:
        """Return intervals for the hyperparameters.

        Parameters
        ----------
        alpha : float
        method : {"wald", "profile"}
            Wald intervals are taken on the log scale for what must be positive. Profile-likelihood
            intervals stop at a bound where the data set no limit. The coefficients of noise of
            order two or more keep Wald intervals.

        Returns
        -------
        ndarray or DataFrame, shape (k_params, 2)
        """
        estimate = self.estimate
        params = self._params[:, None]
        space = estimate.problem.space
        reach = quantile(alpha) * np.outer(self.bse, [-1, 1])
        limits = params + reach
        with np.errstate(over="ignore"):
            limits[space.log] = params[space.log] * np.exp(reach[space.log] / params[space.log])
        if choice(method, ("wald", "profile"), "method") == "profile":
            for k in filter(space.separable, estimate.free):
                ends = self._profile(k).interval(quantile(alpha) ** 2 / 2, self._reach(k))
                limits[k] = [space.parameter(k, end) for end in ends]
        return self._by_name(limits, [0, 1])

    def _state(self) -> dict[str, Any]:
        """Return what the model's `_restored` needs."""
        z = dict(zip(self.estimate.problem.space.names, self.estimate.z))
        own = {"z": z, "fixed": self.fixed_params, "retvals": self.mle_retvals, "settings": self.mle_settings}
        return own | {"sandwich": self.estimate.sandwich} | self.estimate.state()

    def __reduce__(self) -> tuple:
        # The state is about the size of the data. The engines' factors are far larger, and can be computed again.
        return type(self.model)._restored, (self._state(),)

    def __copy__(self) -> "EngineResults":
        twin = object.__new__(type(self))  # the default would go through `__reduce__`, and so solve again
        twin.__dict__.update(self.__dict__)
        return twin

    def save(self, path: Any) -> None:
        """Write the model, its data and its estimates to one netCDF file, which `ssmikf.load` opens.

        Parameters
        ----------
        path : str or path
            A file that is there already is replaced only once the new one is whole.
        """
        from ..io import storage  # scipy.io is slow to import

        storage.write(path, self._state())

    def _sampled(self, priors: Mapping[str, Any]) -> tuple[Callable, Callable, dict[str, pd.Index]]:
        """Return what runs a chain, what turns its draws into named values, and their labels."""
        raise NotImplementedError

    def _log_prior(self, priors: Mapping[str, Any]) -> LogPrior:
        estimate = self.estimate
        unit = None if estimate.engine.noise_variance else self.scale / estimate.posterior.evaluation.scale
        return LogPrior(estimate.problem.space, priors, estimate.problem.unit**2, unit)

    def sample(
        self, draws: int = 1000, chains: int = 4, *, warmup: int = 300, priors: Mapping | None = None, rng: Any = 0
    ) -> xr.Dataset:
        """Draw from the full posterior, hyperparameters included, by Markov chain Monte Carlo.

        Parameters
        ----------
        draws : int
            How many each chain keeps.
        chains : int
        warmup : int
            How many each discards first, while it tunes its steps.
        priors : dict, optional
            SciPy distributions of hyperparameters and ``scale``, by name. ``NAME.variance`` may
            take the place of ``NAME.ratio``. By default the square root of a size is
            half-Cauchy, the logarithm of a rate is uniform, and so is a partial autocorrelation.
        rng : int or numpy.random.Generator

        Returns
        -------
        xarray.Dataset
            Over ``chain`` and ``draw``, as ArviZ reads it: the hyperparameters, ``scale``, the flat
            ``effects``, and each input's taps or each term by name. A Smoother has its ``curve``.
            A name that is taken, such as "scale", gets ".values" after it.
        """
        chain, values, axes = self._sampled(priors or {})
        estimate = self.estimate
        space = self.estimate.problem.space
        unit = self.scale / estimate.posterior.evaluation.scale
        taken = {"chain", "draw", "scale", "effects", *space.names, *(axis.name for axis in axes.values())}
        names = {name: f"{name}.values" if name in taken else name for name in axes} | {FLAT: "effects"}

        def run(stream: np.random.Generator) -> Iterator[dict[str, Any]]:
            for draw in chain(draws, warmup, stream):
                out = dict(zip(np.take(space.names, estimate.free).tolist(), space.to_params(draw.z)[estimate.free]))
                if estimate.engine.noise_variance is None:
                    out["scale"] = unit * draw.posterior.evaluation.scale * draw.stretch**2
                yield out | {names.get(name, name): value for name, value in values(draw, stream).items()}

        return collect(run, {names[name]: axis for name, axis in axes.items()}, draws, chains, warmup, rng)

    def _profile(self, index: int) -> Profile:
        estimate = self.estimate
        return Profile(estimate.engine.approximate(estimate.z), estimate.z, estimate.free, index)

    def _reach(self, index: int) -> float:
        return np.fmin(self.estimate.covariance[index, index] ** 0.5, 1.0)

    def plot_profile(self, names: Any = None, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw profile likelihoods.

        Parameters
        ----------
        names : str or list of str, optional
            By default every hyperparameter that has a profile interval in `conf_int`.
        alpha : float
            The dotted line cuts off an interval that covers 1 - `alpha`.
        ax : Axes or array of Axes, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        estimate = self.estimate
        space = self.estimate.problem.space
        drop = quantile(alpha) ** 2 / 2
        allowed = {space.names[k]: k for k in filter(space.separable, estimate.free)}
        curves = {}
        for name in allowed if names is None else np.atleast_1d(names).tolist():
            k = allowed[choice(name, allowed, "the parameter")]
            profile = self._profile(k)
            sides = [np.linspace(estimate.z[k], end, 9) for end in profile.interval(3 * drop, self._reach(k))]
            heights = {space.parameter(k, z): profile(z) for z in np.concatenate(sides)}
            curves[name] = pd.Series(heights).sort_index() - max(heights.values())
        if not curves:
            raise ValueError("no hyperparameter was estimated")
        return plots.profiles(curves, [space.log[allowed[name]] for name in curves], drop, ax)

    def _responses(self, conditional: bool) -> dict[str, Response]:
        return self.estimate.responses(conditional)

    def _output_responses(self, conditional: bool = True) -> dict[str, dict[str, Response]]:
        return {self.model.endog_names: self._responses(conditional)}

    def get_effects(self, alpha: float = 0.05, conditional: bool = False) -> xr.Dataset:
        """Return the coefficients that have flat priors, such as the trend's and those of `exog`, over ``effect``.

        Arguments are those of `get_impulse_response`.
        """
        names, found = self.estimate.effects(conditional)
        return labelled(found.band(alpha), {"effect": names}, alpha)

    @property
    def kernels(self) -> dict[str, Kernel]:
        """Each input's kernel with its estimated shape fixed, by the label that its parameters start with."""
        return self.estimate.kernels

    def impulse_responses(self, steps: int = 1, impulse: int | str = 0, *, cumulative: bool = False) -> Any:
        """Return the estimated response to one input at lags 0 to `steps`.

        Parameters
        ----------
        steps : int
        impulse : int or str
            The input's position or name.
        cumulative : bool
            Sum from lag 0 on.

        Returns
        -------
        ndarray or Series
        """
        responses = self._responses(conditional=True)
        names = list(responses)
        if impulse not in names and impulse not in range(len(names)):
            raise ValueError(f"impulse must be a position in, or one of, {names}, not {impulse!r}")
        response = responses[impulse if isinstance(impulse, str) else names[impulse]]
        values = response.estimate(steps + 1)
        values = values.cumsum() if cumulative else values
        return pd.Series(values, name=self.model.endog_names) if self._labelled else values

    def get_components(
        self, alpha: float = 0.05, conditional: bool = False, *, baseline: Any = None, totals: Any = None
    ) -> xr.Dataset:
        """Split the output into smoothed parts that add up to it. With a family they add up to the linear predictor.

        Parameters
        ----------
        alpha, conditional
            As for `get_impulse_response`.
        baseline : float or dict, optional
            Count each lagged input's part from this level of it, such as 0 for no advertising.
        totals : "all", int or str, optional
            For a FIR without a family, add each part up over all rows, over so many at a time, or over periods of the
            calendar such as "Y". The dimension ``period`` then takes the place of ``time``.

        Returns
        -------
        xarray.Dataset
            For a FIR, over (``component``, ``time``): each input, "trend", each column of `exog`, each
            seasonal, and "noise". For an additive model, over (``component``, ``row``): each term, "const" unless
            a trend takes it in, and for Gaussian rows "resid". With a constant in the model, inputs and
            covariates count from their means or resting values.
        """
        parts, axis = self._components(conditional, baseline, totals)
        estimate, sd = np.swapaxes(list(parts.values()), 0, 1)
        return banded(estimate, sd, {"component": list(parts), str(axis.name): axis}, alpha)

    def _components(
        self, conditional: bool, baseline: Any, totals: Any
    ) -> tuple[dict[str, tuple[Array, Array]], pd.Index]:
        """Return each part's estimate and sd, and the labels of the rows."""
        raise NotImplementedError

    def plot_components(self, ax: Any = None, **options: Any) -> Any:
        """Draw each part of `get_components`, whose `options` it takes, on its own axes."""
        parts = self.get_components(**options)
        return plots.panels({name: parts.sel(component=name) for name in parts.component.values}, {}, 1, ax)

    def plot_contributions(self, ax: Any = None, **options: Any) -> Any:
        """Stack the lagged inputs' parts on the rest of the model. `options` are those of `get_components`."""
        parts = self.get_components(**{"conditional": True} | options).estimate.to_pandas().T
        parts = parts if parts.index.dtype == object else parts.sort_index(kind="stable")
        family = self.estimate.problem.family
        name = f"{family.link} of the rate of {self.model.endog_names}" if family else self.model.endog_names
        observed = None if family else parts.sum(axis=1, skipna=False)
        inputs = list(self._responses(conditional=True))
        rest = parts.drop(columns=[*inputs, "noise", "resid"], errors="ignore").sum(axis=1, skipna=False)
        return plots.stacked(parts[inputs], rest, observed, name, ax)

    def summary(self, alpha: float = 0.05, title: str | None = None, full: bool = False) -> Summary:
        """Return tables of the gains and effects, the fit, the hyperparameters if they are few, and the model.

        Parameters
        ----------
        alpha : float
            Intervals cover 1 - `alpha`.
        title : str, optional
        full : bool
            List every hyperparameter, and give the residual tests in full.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        summary = self._summary(alpha, title or f"{type(self.model).__name__} Results", not self._kept)
        return with_details(summary, self, alpha, full)

    def _summary(self, alpha: float, title: str, tests: bool) -> Summary:
        raise NotImplementedError

    @property
    def _used(self) -> Array:
        """The rows of the sample that the last of `_errors` belong to."""
        raise NotImplementedError

    @property
    def sse(self) -> float:
        """The sum of squared residuals."""
        return float(np.nansum(self.resid**2))

    @property
    def rsquared(self) -> float:
        """The share of the output's variance, in the rows that are used, that is explained without the noise's help."""
        observed, fitted, weights = self._compared
        total = np.average((observed - np.average(observed, weights=weights)) ** 2, weights=weights)
        return float(1 - np.average((observed - fitted) ** 2, weights=weights) / total) if total else np.nan

    @property
    def _compared(self) -> tuple[Array, Array, Array | None]:
        """The output in the rows that are used, what the model makes of it, and the user's weights."""
        raise NotImplementedError

    @property
    def mse(self) -> float:
        """The mean squared residual."""
        return float(np.nanmean(self.resid**2))

    @property
    def mae(self) -> float:
        """The mean absolute residual."""
        return float(np.nanmean(np.abs(self.resid)))

    @property
    def _errors(self) -> Array:
        return self._predictions.errors if self._kept else self.estimate.errors

    @property
    def standardized_forecasts_error(self) -> Array:
        """What the residual tests use, shape (1, nobs): innovations at a seeded posterior draw."""
        out = np.full((1, self.nobs), np.nan)
        out[0, self._used] = self._errors[len(self._errors) - len(self._used) :]
        return out

    @cached_property
    def _testable(self) -> Any:
        """What statsmodels' residual tests and plots read, with the rows that were not used taken out."""
        errors = SimpleNamespace(standardized_forecasts_error=self._errors[None])
        model = SimpleNamespace(k_endog=1, endog_names=self.model.endog_names)
        sizes = {"nobs": len(self._errors), "nobs_effective": len(self._errors), "nobs_diffuse": 0}
        return SimpleNamespace(
            filter_results=errors, model=model, data=None, loglikelihood_burn=0, **vars(errors), **sizes
        )

    def test_normality(self, method: str | None = None) -> Array:
        """Return the Jarque-Bera statistic, its p-value, the skew and the kurtosis, shape (1, 4)."""
        return MLEResults.test_normality(self._testable, method)

    def test_heteroskedasticity(self, method: str | None = None, *args: Any, **kwargs: Any) -> Array:
        """Return the variance ratio of the last third to the first, and its p-value, shape (1, 2)."""
        return MLEResults.test_heteroskedasticity(self._testable, method, *args, **kwargs)

    def test_serial_correlation(self, method: str | None = None, df_adjust: bool = False, lags: Any = None) -> Array:
        """Test the innovations for serial correlation.

        Parameters
        ----------
        method : {"ljungbox", "boxpierce", None}
        df_adjust : bool
            Take the number of noise parameters from the degrees of freedom.
        lags : int or array_like, optional
            The largest lag, or the lags. By default up to 10.

        Returns
        -------
        ndarray, shape (1, 2, lags)
            Statistics and p-values.
        """
        if method not in (None, "ljungbox", "boxpierce"):
            raise ValueError(f"method must be 'ljungbox' or 'boxpierce', not {method!r}")
        lags = max(min(10, len(self._errors) // 5), 1) if lags is None else lags
        lags = np.arange(1, lags + 1) if np.ndim(lags) == 0 else np.asarray(lags)
        noise = self.estimate.problem.noise_index
        fitted = noise.stop - noise.start if df_adjust else 0
        return portmanteau(self._errors, lags, method or "ljungbox", fitted)[None]

    def plot_diagnostics(self, *args: Any, **kwargs: Any) -> Any:
        """Draw statsmodels' four residual plots; the arguments are its own."""
        return MLEResults.plot_diagnostics(self._testable, *args, **kwargs)

    def plot_residuals(self, ax: Any = None) -> Any:
        """Draw the residuals that the tests use, their correlations and their normal quantiles, on three axes."""
        return draw_residuals(self._errors, ax)
