"""Several outputs under a kernel whose C has a row for each (the paper's section 7)."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from ..engines.information.coupled import Coupled, OneOutput
from ..kalman.compiled import Array
from ..kernels import Kernel
from ..optimize.ascent import ascend
from ..optimize.search import Search
from ..posterior.mixture import Mixture, around
from ..progress import watching
from ..results.estimate import FIREstimate, covariance_of
from ..results.fir import FIRResults
from ..results.outputs import MultiFIRResults
from ..results.refusals import NotAvailable
from .outputs import MultiFIR

_ANGLES = (np.arange(16) + 0.5) * np.pi / 16  # of Chebyshev's nodes, which crowd towards the bounds
_ALLOWED: dict[str, tuple] = {
    "family": ("gaussian", "t"),
    "engine": ("auto",),
    "noise_variance": ("profile",),
    "correlated": (False,),
}
_ALLOWED |= {"groups": (None,), "pool": ("auto", "none"), "nonlinear": (None,)}


def several_outputs(make: partial, endogs: list, correlated: bool, rests: list[tuple] | None = None) -> MultiFIR:
    """Return the model that suits the kernels. The arguments are those of `MultiFIR`."""
    return (JointFIR if _joint_kernels(make) else MultiFIR)(make, endogs, correlated, rests)


def _joint_kernels(make: partial) -> list[Kernel]:
    setting = make.keywords.get("kernel")
    given = setting.values() if isinstance(setting, Mapping) else [setting]
    return [part for each in given if isinstance(each, Kernel) for part in each.parts if part.outputs > 1]


def _row(setting: Any, output: int) -> Any:
    if isinstance(setting, Mapping):
        return {name: _row(each, output) for name, each in setting.items()}
    return setting.row(output) if isinstance(setting, Kernel) else setting


class JointFIR(MultiFIR):
    """A `MultiFIR` whose responses are correlated by their kernel. Its channels are each output alone."""

    def __init__(self, make: partial, endogs: list, correlated: bool, rests: list[tuple] | None = None) -> None:
        given = make.keywords | {"correlated": correlated}
        for name, allowed in _ALLOWED.items():
            if np.ndim(value := given.get(name, allowed[0])) or value not in allowed:
                raise ValueError(f"a kernel with several rows in C does not go with {name}={given[name]!r}")
        super().__init__(make, endogs, correlated, rests)

    def _channel(self, name: str, series: list, **options: Any) -> Any:
        outputs = self.endog_names
        for kernel in _joint_kernels(self._make):
            if kernel.outputs != len(outputs):
                raise ValueError(
                    f"kernel {kernel.name!r} has {kernel.outputs} rows in C, but the outputs are {outputs}"
                )
        return super()._channel(name, series, kernel=_row(self._make.keywords["kernel"], outputs.index(name)))

    @classmethod
    def _restored(cls, state: dict[str, Any], channels: dict[str, Any]) -> "JointFIRResults":
        return _joined(super()._restored(state, channels).model, channels)  # each was restored from its output alone

    @cached_property
    def _engine(self) -> Coupled:
        return Coupled({name: model.problem for name, model in self.channels.items()})

    @property
    def _indices(self) -> list:
        return self._engine.indices

    @property
    def param_names(self) -> list[str]:
        """The shapes that the outputs share, and then each one's other parameters after its name."""
        return list(self._engine.problem.space.names)

    def smooth(self, params: Any) -> "JointFIRResults":
        """Return the results at given hyperparameters."""
        return _joined(self, super().smooth(params).channels, None, self._engine)

    def fit(
        self, *, cov_type: str = "approx", cov_kwds: dict | None = None, maxiter: int = 200, disp: Any = None
    ) -> "JointFIRResults":
        """Fit each output alone, and from there maximize the joint likelihood."""
        if cov_type != "approx" or cov_kwds:
            raise ValueError(f"a kernel with several rows in C does not go with cov_type={cov_type!r}")
        engine = self._engine
        return _joined(self, super().fit(maxiter=maxiter).channels, maxiter, engine)


def _joined(
    model: JointFIR, fits: dict[str, FIRResults], maxiter: int | None = None, engine: Coupled | None = None
) -> "JointFIRResults":
    """Join fits of each output alone: at their hyperparameters, or after so many steps towards the optimum."""
    engine = engine or Coupled({name: res.estimate.problem for name, res in fits.items()})
    z = np.zeros(len(engine.problem.space.names))
    for res, own in reversed(list(zip(fits.values(), engine.indices))):  # what they share is the first one's
        z[own] = res.estimate.z
    z = z if maxiter is None else _maximize(engine, z, maxiter)
    channels = {}
    for k, (name, res) in enumerate(fits.items()):
        setup = replace(res.setup.alone(engine.problems[k], OneOutput(engine, k, z)), engine_name="auto")
        estimate = _Estimate(setup, z[engine.indices[k]], np.arange(len(res.params)))
        if res.setup.problem is not res.estimate.problem:  # after apply or extend
            setup = setup.on(res.setup.problem, res.setup.origin)
        channels[name] = FIRResults(res.model._with(setup), setup, estimate, continues=res.continues)
    return JointFIRResults(model, channels)


def _maximize(engine: Coupled, z: Array, maxiter: int) -> Array:
    """Scan the shared shapes, since no output alone says anything of a correlation, and then ascend."""
    space = engine.problem.space
    search = Search(engine)
    with watching("fit"):
        for part, *_ in engine.shared * 2:
            for index, hyper in zip(engine.indices[0][part.shape], part.hypers):
                grid = np.log(hyper.grid) if hyper.lower > 0 else hyper.grid
                z = search.best_of(z, index, [z[index], *grid])
        margin = 2 * space.steps  # room for differences
        optimum = ascend(engine.differentiate, z, space.lower + margin, space.upper - margin, maxiter=maxiter)
    if not optimum.converged:
        warnings.warn(f"the likelihood was still rising after {optimum.steps} steps", ConvergenceWarning, stacklevel=4)
    return optimum.z


class _Estimate(FIREstimate):
    """A correlation often ends at a bound, where a normal approximation fails. So the bands average it on a grid."""

    @cached_property
    def _wide(self) -> Mixture:
        engine: Any = self.engine
        space = self.problem.space
        gridded = [k for parts in engine.whole.shared for k in parts[engine.output].shape if not space.log[k]]
        members, weights, inflation = around(engine, self.posterior, np.setdiff1d(self.free, gridded))
        for k in gridded:
            values = space.lower[k] + (space.upper[k] - space.lower[k]) * (1 - np.cos(_ANGLES)) / 2
            others = [engine.posterior(np.where(np.arange(len(self.z)) == k, value, self.z)) for value in values]
            shares = special.softmax([each.evaluation.llf for each in others] + np.log(np.sin(_ANGLES)))
            members += others
            weights += shares.tolist()
        return Mixture(members, weights, inflation)


class JointFIRResults(MultiFIRResults):
    """The results of a `JointFIR`. Each of its `channels` is one output's fit, given the data of all."""

    def __init__(self, model: JointFIR, channels: dict[str, FIRResults]) -> None:
        super().__init__(model, channels)
        first: Any = next(iter(channels.values()))
        self._kept = first.setup.problem is not first.estimate.problem
        self._engine: Coupled = first.estimate.engine.whole
        self._z = first.estimate.engine.centre
        self.df_model = len(self._z) + len(channels)

    def _named(self, pieces: list[Array]) -> pd.Series:
        values = np.empty(len(self._z))
        for own, piece in zip(self._engine.indices, pieces):
            values[own] = piece
        return pd.Series(values, self._engine.problem.space.names)

    @property
    def params(self) -> pd.Series:
        """The hyperparameters, in the order of the model's `param_names`."""
        return self._named([np.asarray(res.params) for res in self.channels.values()])

    @cached_property
    def bse(self) -> pd.Series:  # type: ignore[override]
        """Their standard errors, from the joint likelihood."""
        engine = self._engine
        free = np.arange(len(self._z))
        covariance = covariance_of(engine.problem.space, self._z, free, engine.negative_hessian(self._z, free))
        errors = []
        for res, own in zip(self.channels.values(), engine.indices):
            jacobian = res.model.transform_jacobian(self._z[own])
            block = covariance[np.ix_(own, own)]
            errors.append(np.sqrt((jacobian @ np.nan_to_num(block) @ jacobian.T + 0 * block).diagonal()))
        return self._named(errors)

    @property
    def llf(self) -> float:
        """The log-likelihood of all outputs."""
        if self._kept:
            raise NotAvailable("llf is not available after apply or extend: the kernel ties the outputs together")
        return next(iter(self.channels.values())).llf

    def _with_data(
        self,
        method: str,
        endog: Any,
        inputs: Any = None,
        exog: Any = None,
        refit: bool = False,
        fit_kwargs: dict | None = None,
        **size: Any,
    ) -> "JointFIRResults":
        options = {"refit": True, "fit_kwargs": fit_kwargs} if refit else {}
        fits = super()._with_data(method, endog, inputs, exog, **options, **size).channels
        if refit:
            return _joined(self.model, fits, (fit_kwargs or {}).get("maxiter", 200))
        return _joined(self.model, fits) if method == "append" else JointFIRResults(self.model, fits)
