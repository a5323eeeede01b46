"""An MLEModel whose likelihood comes from an engine and not from its own Kalman filter."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning
from statsmodels.tsa.statespace.mlemodel import MLEModel

from ..engines.base import Engine
from ..kalman.compiled import STEP, Array, nudged
from ..optimize.ascent import Optimum
from ..optimize.search import Search
from ..optimize.tuning import tune
from ..results.questions.robust import read_sandwich
from ..results.refusals import USE_STATESPACE, refusing
from ..terms.parameters import Space


@refusing(
    USE_STATESPACE,
    *("initial_variance", "initialization", "initialize_approximate_diffuse", "initialize_known"),
    *("initialize_stationary", "loglikeobs", "observed_information_matrix", "opg_information_matrix"),
    *("score_obs", "set_conserve_memory", "set_filter_method", "set_inversion_method", "set_smoother_output"),
    *("set_stability_method", "simulation_smoother", "state_names", "tolerance"),
)
@refusing("call it on the results", "predict")
class EngineModel(MLEModel):
    """The parameters, likelihood and fitting that every model here shares."""

    _held: dict[str, float] = {}  # parameters that the model's own arguments fix

    def __init__(self, endog: Array, name: str) -> None:
        super().__init__(endog, k_states=1)
        self.data.ynames = name

    @property
    def _engine(self) -> Engine:
        raise NotImplementedError

    @property
    def _start(self) -> Array | None:
        """Where choosing the model left the hyperparameters, if it had to be chosen."""
        return None

    def _results(self, z: Array, optimum: Optimum | None = None) -> Any:
        raise NotImplementedError

    @property
    def _space(self) -> Space:
        return self._engine.problem.space

    @classmethod
    def from_formula(cls, *args: Any, **kwargs: Any) -> Any:
        """Not available: pass the series themselves."""
        raise NotImplementedError("from_formula is not available: pass the series themselves")

    def initialize_statespace(self, **kwargs: Any) -> None:
        """Forget `ssm`, which is built when it is asked for."""
        self.__dict__.pop("ssm", None)

    @property
    def loglikelihood_burn(self) -> int:
        """Always 0: rows that cannot be used are left out instead."""
        return 0

    @property
    def param_names(self) -> list[str]:
        """The names of the hyperparameters."""
        return list(self._space.names)

    @property
    def start_params(self) -> Array:
        """Those that the automatic choices ended with, or else middling ones, which `fit` scans around."""
        if self._start is not None:
            return self._space.to_params(self._start)
        return self._space.to_params(Search(self._engine).opening())

    def transform_params(self, unconstrained: Any) -> Array:
        """Return the parameters at a point of the search's coordinates."""
        return self._space.to_params(1.0 * np.asarray(unconstrained))

    def untransform_params(self, constrained: Any) -> Array:
        """Invert `transform_params`."""
        return self._space.from_params(1.0 * np.asarray(constrained))

    def transform_jacobian(self, unconstrained: Any, approx_centered: bool = False) -> Array:
        """Return the Jacobian of `transform_params`."""
        z = np.asarray(unconstrained, float)
        return np.reshape([self._space.to_params(nudged(z, k)).imag / STEP for k in range(len(z))], (len(z),) * 2).T

    def handle_params(self, params: Any, transformed: bool = True, includes_fixed: bool = False) -> Array:
        """Return the whole parameter vector. A Series or a dict is matched by name."""
        names = [name for name in self.param_names if includes_fixed or name not in (self._fixed_params or ())]
        if hasattr(params, "keys") and all(isinstance(key, str) for key in params.keys()):  # noqa: SIM118
            if missing := [name for name in names if name not in params]:
                raise ValueError(f"no value is given for {missing}")
            params = [params[name] for name in names]
        if np.size(params) != len(names):
            raise ValueError(f"expected {len(names)} parameters, {names}, but got {np.size(params)}")
        return super().handle_params(np.array(params, float), transformed, includes_fixed)

    def _coordinates(self, params: Any, transformed: bool, includes_fixed: bool) -> Array:
        return self._space.from_params(self.handle_params(params, transformed, includes_fixed))

    def _free(self, includes_fixed: bool = False) -> Array:
        fixed = () if includes_fixed else self._fixed_params or ()
        return np.array([k for k, name in enumerate(self._space.names) if name not in fixed], int)

    def update(self, params: Any, transformed: bool = True, includes_fixed: bool = False, **kwargs: Any) -> Array:
        """Return the whole parameter vector."""
        return self.handle_params(params, transformed, includes_fixed)

    def loglike(self, params: Any, transformed: bool = True, includes_fixed: bool = False) -> float:
        """Return the log density of the output, with the response and flat effects integrated out."""
        z = self._coordinates(params, transformed, includes_fixed)
        return self._engine.evaluate(z).llf + self._engine.problem.log_jacobian

    def score(self, params: Any, transformed: bool = True, includes_fixed: bool = False) -> Array:
        """Return the gradient of `loglike`."""
        z = self._coordinates(params, transformed, includes_fixed)
        return self._score(self._engine, z, transformed)[self._free(includes_fixed)]

    def _score(self, engine: Engine, z: Array, transformed: bool) -> Array:
        gradient = engine.differentiate(z).gradient
        return np.linalg.solve(self.transform_jacobian(z).T, gradient) if transformed else gradient

    def hessian(self, params: Any, transformed: bool = True, includes_fixed: bool = False) -> Array:
        """Return the Hessian of `loglike` divided by `nobs`, as statsmodels' state-space models do."""
        free = self._free(includes_fixed)
        z = self._coordinates(params, transformed, includes_fixed)
        point = self._space.to_params(z) if transformed else z
        sizes = self._space.steps / 10 * np.where(self._space.log & transformed, point, 1.0)
        engine = self._engine.approximate(z)

        def score(point: Array) -> Array:
            return self._score(engine, self._space.from_params(point) if transformed else point, transformed)

        rows = [score(point + step) - score(point - step) for step in np.diag(sizes)[free]]
        matrix = np.array(rows)[:, free] / (2 * sizes[free, None])
        return (matrix + matrix.T) / (2 * self.nobs)

    def information(self, params: Any) -> Array:
        """Return the observed information of the whole sample."""
        return -self.nobs * self.hessian(params)

    def _validate_can_fix_params(self, param_names: set[str]) -> None:
        if unknown := param_names - set(self.param_names):
            raise ValueError(f"cannot fix {unknown.pop()!r}: the parameters are {self.param_names}")
        for where in self._space.polynomials:
            together = self.param_names[where]
            if 0 < len(param_names.intersection(together)) < len(together):
                raise ValueError(f"fix all of {together} or none of them, so that the noise stays stationary")

    def _bounds(self) -> tuple[Array, Array]:
        lower = self._space.lower.copy()
        upper = self._space.upper.copy()
        if self._has_fixed_params:
            free = self._free()
            z = self._coordinates(self._space.to_params((lower + upper) / 2)[free], True, False)
            fixed = np.setdiff1d(np.arange(len(z)), free)
            lower[fixed] = upper[fixed] = z[fixed]
        return lower, upper

    def _reopened(self, state: dict[str, Any]) -> Any:
        """Return the results of the fit that was saved with this model."""
        z = np.array([state["z"][name] for name in self.param_names])
        with self.fix_params({k: v for k, v in zip(self.param_names, self._space.to_params(z)) if k in state["fixed"]}):
            results = self._results(z)
        results.mle_retvals = state["retvals"]
        results.mle_settings = state["settings"]
        return results._with_sandwich(state.get("sandwich"))

    def fit(
        self,
        start_params: Any = None,
        transformed: bool = True,
        includes_fixed: bool = False,
        *,
        cov_type: str = "approx",
        cov_kwds: dict[str, Any] | None = None,
        maxiter: int = 200,
        disp: Any = None,
        callback: Callable[[Array], None] | None = None,
        return_params: bool = False,
    ) -> Any:
        """Estimate the hyperparameters by maximizing the likelihood.

        Parameters
        ----------
        start_params : array_like, optional
            Climb from here. By default a scan chooses where to climb from.
        transformed, includes_fixed : bool
            What `start_params` holds, as in statsmodels.
        cov_type : {"approx", "HAC", "cluster"}
            Take the bands from the model; or, as in statsmodels' regressions, from a sandwich covariance.
        cov_kwds : dict, optional
            ``maxlags`` for "HAC", ``groups`` for "cluster", and ``use_correction`` for either.
        maxiter : int
            The most steps that one climb may take.
        disp : optional
            Accepted as in statsmodels. Nothing is printed.
        callback : callable, optional
            Called with the untransformed parameters after each step.
        return_params : bool
            Return only the parameters.

        Returns
        -------
        results, or ndarray
        """
        unset = {name: value for name, value in self._held.items() if name not in (self._fixed_params or ())}
        with self.fix_params(unset) if unset else contextlib.nullcontext():
            start = self._start
            if start_params is not None:
                start = self._coordinates(start_params, transformed, includes_fixed)
            optimum = tune(Search(self._engine, *self._bounds(), maxiter, callback), start)
            if not optimum.converged:
                warnings.warn(
                    f"the likelihood was still rising after {optimum.steps} steps", ConvergenceWarning, stacklevel=2
                )
            if return_params:
                return self._space.to_params(optimum.z)
            results = self._results(optimum.z, optimum)
            return results._with_sandwich(read_sandwich(results, cov_type, cov_kwds))

    def smooth(self, params: Any, transformed: bool = True, includes_fixed: bool = False) -> Any:
        """Return the results at given hyperparameters."""
        return self._results(self._coordinates(params, transformed, includes_fixed))

    def filter(self, params: Any, transformed: bool = True, includes_fixed: bool = False) -> Any:
        """Return the results at given hyperparameters; the same as `smooth`."""
        return self.smooth(params, transformed, includes_fixed)

    def simulate(self, params: Any, nsimulations: int, **kwargs: Any) -> Any:
        """Simulate from the results at given hyperparameters."""
        return self.smooth(params).simulate(nsimulations, **kwargs)

    def impulse_responses(self, params: Any, steps: int = 1, **kwargs: Any) -> Any:
        """Return the estimated response at given hyperparameters."""
        return self.smooth(params).impulse_responses(steps, **kwargs)
