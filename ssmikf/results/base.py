"""What all results share: parameters, their uncertainty, fit statistics, saving and sampling."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from statsmodels.tsa.statespace.mlemodel import MLEResults

from ..io import plots
from ..kalman.compiled import Array
from ..optimize.ascent import Summit
from ..optimize.profile import Profile
from ..posterior.marginal import quantile
from ..posterior.sampling import LogPrior
from ..terms.specification import choice
from .diagnostics import Diagnostics
from .draws import FLAT, collect
from .estimate import Estimate
from .refusals import USE_STATESPACE, refusing


@refusing(USE_STATESPACE, "get_smoothed_decomposition", "llf_obs", "news", "states")
@refusing(
    "the likelihood does not split into independent rows; use cov_params(), from the Hessian",
    *("cov_params_opg", "cov_params_robust", "cov_params_robust_approx", "cov_params_robust_oim"),
)
@refusing("use ssmikf.load", "load")
@refusing("it needs a formula", "t_test_pairwise", "wald_test_terms")
@refusing("results here compute from their data on demand", "initialize", "remove_data")
class EngineResults(Diagnostics, MLEResults):
    """Results of an `EngineModel`.

    Attributes
    ----------
    engine : str
        The engine that ran.
    mle_retvals : dict
        ``converged`` and ``iterations``, after `fit`.
    """

    cov_type = "approx"
    cov_kwds = {"description": "Covariance matrix calculated by differences of the analytic gradient."}
    nobs_diffuse = 0
    _use_t = False

    def __init__(self, model: Any, estimate: Estimate, summit: Summit | None, labelled: bool) -> None:
        # MLEResults.__init__ would run the filter and copy all its output.
        self.model, self.data, self.nobs = model, model.data, model.nobs
        self._estimate, self._labelled, self._cache = estimate, labelled, dict[str, Any]()
        self.engine, space = estimate.engine.name, estimate.problem.space
        self._params = space.to_params(estimate.z)
        self.data.param_names = space.names
        self.fixed_params = [name for k, name in enumerate(space.names) if k not in estimate.free]
        self.param_names = [f"{name} (fixed)" if name in self.fixed_params else name for name in space.names]
        self.nobs_effective = model._problem.design.dof
        self.df_model = len(estimate.free) + (estimate.engine.noise_variance is None)
        self.df_resid = self.nobs_effective - self.df_model
        self.mle_retvals = {} if summit is None else {"converged": summit.converged, "iterations": summit.steps}
        self.mle_settings = {"optimizer": None if summit is None else "trust-region Newton"}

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
        """The log density of the output, with the response and the flat effects integrated out."""
        return self._estimate.posterior.evaluation.llf + self._estimate.problem.log_jacobian

    @property
    def llf_se(self) -> float:
        """The Monte Carlo error of `llf`; 0 for exact engines."""
        return self._estimate.posterior.evaluation.error

    @property
    def scale(self) -> float:
        """The variance of the noise's innovations."""
        return self._estimate.posterior.evaluation.scale * self._estimate.problem.unit**2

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
        covariance, jacobian = self._estimate.covariance, self.model.transform_jacobian(self._estimate.z)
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

    def t_test(self, *args: Any, **kwargs: Any) -> Any:
        """Test linear restrictions on the hyperparameters one by one. One that involves a NaN `bse` gives NaN."""
        return MLEResults.t_test(self._plain, *args, **kwargs)

    def wald_test(self, r_matrix: Any, cov_p: Any = None, invcov: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Test linear restrictions on the hyperparameters together. If any involves a NaN `bse`, it gives NaN."""
        sd = np.ravel(self.t_test(r_matrix, cov_p).sd)
        if invcov is None and np.isnan(sd).any():
            invcov = np.full((len(sd), len(sd)), np.nan)
        return MLEResults.wald_test(self._plain, r_matrix, cov_p, invcov, *args, **kwargs)

    @property
    def bse(self) -> Any:
        """Standard errors of the hyperparameters."""
        return self._by_name(np.sqrt(self.cov_params_default.diagonal()))

    @property
    def zvalues(self) -> Any:
        """The hyperparameters over their standard errors."""
        return self.params / self.bse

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
        estimate = self._estimate
        params, space = self._params[:, None], estimate.problem.space
        reach = quantile(alpha) * np.outer(self.bse, [-1, 1])
        limits = params + reach
        with np.errstate(over="ignore"):
            limits[space.log] = params[space.log] * np.exp(reach[space.log] / params[space.log])
        if choice(method, ("wald", "profile"), "method") == "profile":
            for k in filter(space.separable, estimate.free):
                ends = self._profile(k).interval(quantile(alpha) ** 2 / 2, self._reach(k))
                limits[k] = [space.to_params(np.full(len(params), end))[k] for end in ends]
        return self._by_name(limits, [0, 1])

    def _state(self) -> dict[str, Any]:
        """Return what the model's `_restored` needs."""
        z = dict(zip(self._estimate.problem.space.names, self._estimate.z))
        own = {"z": z, "fixed": self.fixed_params, "retvals": self.mle_retvals, "settings": self.mle_settings}
        return own | self._estimate.model._state()

    def __reduce__(self) -> tuple:
        # The state is about the size of the data. The engines' factors are far larger, and can be computed again.
        return type(self.model)._restored, (self._state(),)

    def __copy__(self) -> "EngineResults":
        twin = object.__new__(type(self))
        twin.model = self.model  # streamed results fill in their attributes when this is first read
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
        estimate = self._estimate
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
        estimate, space = self._estimate, self._estimate.problem.space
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
        estimate = self._estimate
        return Profile(estimate.engine.near(estimate.z), estimate.z, estimate.free, index)

    def _reach(self, index: int) -> float:
        return np.fmin(self._estimate.covariance[index, index] ** 0.5, 1.0)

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
        estimate, space, drop = self._estimate, self._estimate.problem.space, quantile(alpha) ** 2 / 2
        allowed, curves = {space.names[k]: k for k in filter(space.separable, estimate.free)}, {}
        for name in allowed if names is None else np.atleast_1d(names).tolist():
            k = allowed[choice(name, allowed, "the parameter")]
            profile = self._profile(k)
            sides = [np.linspace(estimate.z[k], end, 9) for end in profile.interval(3 * drop, self._reach(k))]
            heights = {space.to_params(np.full(len(estimate.z), z))[k]: profile(z) for z in np.concatenate(sides)}
            curves[name] = pd.Series(heights).sort_index() - max(heights.values())
        if not curves:
            raise ValueError("no hyperparameter was estimated")
        return plots.profiles(curves, [space.log[allowed[name]] for name in curves], drop, ax)
