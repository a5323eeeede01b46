"""A FIR as an ordinary statsmodels model, whose results forecast, append and give news."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.tsa.statespace.mlemodel import MLEModel, MLEResults, MLEResultsWrapper

from ..data.continuation import continued
from ..engines.statespace import statespace_form
from ..kalman.compiled import Array
from ..problem.convolutional import Problem, assemble
from ..results.prediction.fir import require_future

_MATRICES = "design", "obs_cov", "transition", "selection", "state_cov"


class StateSpaceFIR(MLEModel):
    """What `FIR.to_statespace` returns. It has that model's parameters, and its output in the user's units.

    The scale is concentrated out, so the matrices stay standardized and only the states take the
    output's unit. ``exog`` has a column for each input and then each regressor; rows beyond the
    sample need it unless the model holds their values already.
    """

    def __init__(self, problem: Problem, start_params: Array, endog: Any = None) -> None:
        self._problem = problem
        self._start = start_params
        self._form = form = statespace_form(problem)
        record = problem.records[-1]
        if endog is None:
            endog = np.full(len(record) - form.low, np.nan)
            endog[problem.design.rows - form.low] = record.output[problem.design.rows]
        rows = np.arange(form.low, form.low + len(endog))
        tracks = [*record.inputs.values(), *record.exog.values()]
        self._series = np.column_stack([track.window(rows[0], rows[-1] + 1, np.nan) for track in tracks])
        super().__init__(endog, form.k_states, k_posdef=form.k_posdef, filter_concentrated=True, tolerance=0)
        self.data.orig_exog = self._series  # `append` puts the new rows after these
        self.data.ynames = record.name
        # Rows after the last one used, which lie beyond the form, have no output and so need no matrices.
        self._rows = np.minimum(np.arange(len(endog)), form.nobs - 1)
        self["obs_intercept"] = problem.unit * (form.regressors @ problem.offset[problem.effects])[self._rows].T

    @property
    def _res_classes(self) -> dict[str, tuple[type, type]]:
        return {"fit": (_Results, MLEResultsWrapper)}

    @property
    def param_names(self) -> list[str]:
        """The names of the hyperparameters."""
        return self._problem.space.names

    @property
    def start_params(self) -> Array:
        """Those of the `FIR`."""
        return self._start

    def transform_params(self, unconstrained: Array) -> Array:
        """Return the parameters at a point of the search's coordinates."""
        return self._problem.space.to_params(np.asarray(unconstrained))

    def untransform_params(self, constrained: Array) -> Array:
        """Invert `transform_params`."""
        return self._problem.space.from_params(np.asarray(constrained))

    def update(self, params: Array, *args: Any, **kwargs: Any) -> Array:
        """Set the matrices, and return the whole parameter vector."""
        params = super().update(params, *args, **kwargs)
        self._form.place(self._problem.space.from_params(params))
        for name in _MATRICES:
            matrix = getattr(self._form, name)
            self[name] = matrix if matrix.shape[-1] == 1 else matrix[..., self._rows]
        self.ssm.initialization = self._form.initialization
        return params

    def clone(self, endog: Any, exog: Any = None, **kwargs: Any) -> "StateSpaceFIR":
        """Return the model for revised values of the output, over more rows or fewer.

        Parameters
        ----------
        endog : array_like
            From this model's first row on.
        exog : array_like, optional
            The same rows of the inputs and regressors. Only those beyond the sample may be new.

        Returns
        -------
        StateSpaceFIR
        """
        endog = np.ravel(endog).astype(float)
        if exog is not None:
            exog = np.reshape(np.asarray(exog, float), (len(endog), -1))
            held = self._series[: len(endog)]
            if not np.allclose(exog[: self.nobs], held, rtol=1e-12, atol=0, equal_nan=True):
                raise ValueError("the inputs of the sample cannot be revised here; fit a new FIR, or use its apply")
            exog = exog[self.nobs :] if len(exog) > self.nobs else None
        return self._with(endog, None, exog)

    def _with(self, endog: Array, inputs: Any, exog: Any) -> "StateSpaceFIR":
        """Return the model for another output, given the inputs of any rows beyond this model's."""
        problem = self._problem
        record = problem.records[-1]
        stop = self._form.low + len(endog)
        steps = stop - (self._form.low + self.nobs)
        if inputs is None and exog is not None:
            names = [*record.inputs, *record.exog]
            if not (isinstance(exog, pd.DataFrame) and {*names} <= {*exog}):
                exog = pd.DataFrame(np.reshape(np.asarray(exog), (max(steps, 1), len(names))), columns=names)
            inputs, exog = ({name: exog[name].to_numpy() for name in each} for each in (record.inputs, record.exog))
        sample = replace(record, output=record.output[: self._form.low + self.nobs])
        longer = continued(sample, inputs, exog or None if isinstance(exog, dict) else exog, max(steps, 0))
        require_future(longer, problem, len(sample), stop)
        # Any number will do for the later outputs: it only makes their rows part of the design.
        output = np.append(sample.output, np.full(max(steps, 0), np.nan))
        output[problem.design.rows[-1] + 1 :] = 0.0
        whole = assemble([replace(longer, output=output, given=None)], problem.spec, problem.scaling, problem.pads)
        model = StateSpaceFIR(whole, self._start, endog)
        if (model.k_states, model._form.low) != (self.k_states, self._form.low):
            raise ValueError("these inputs need other states than the sample's do; forecast with the FIR's results")
        return model

    def _get_extension_time_varying_matrices(
        self, params: Array, exog: Any, out_of_sample: int, extend_kwargs: Any = None, inputs: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        # statsmodels would clone the new rows alone, but their lags reach back into the sample.
        longer = self._with(np.append(self.endog, np.full(out_of_sample, np.nan)), inputs, exog)
        longer.update(params, **{name: kwargs.pop(name, True) for name in ("transformed", "includes_fixed")})
        matrices = {name: getattr(longer.ssm, name) for name in (*_MATRICES, "obs_intercept")}
        return kwargs | {name: each[..., -out_of_sample:] for name, each in matrices.items() if each.shape[-1] > 1}

    def get_taps(self, results: Any) -> dict[str, Array]:
        """Return each input's taps in the user's units, given this model's smoothed results."""
        form = self._form
        if self.nobs < form.nobs:  # the lags run on past the sample
            padded = np.append(self.endog, np.full(form.nobs - self.nobs, np.nan))
            results = StateSpaceFIR(self._problem, self._start, padded).smooth(results.params, cov_type="none")
        mean = form.coefficients(results)[0]
        return {name: form.problem.taps(name)(mean) / unit.scale for name, unit in form.problem.scaling.inputs.items()}


class _Results(MLEResults):
    def extend(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("extend is not available, since lags reach back into the sample; use append")

    def _news_previous_results(self, previous: Any, *args: Any, **kwargs: Any) -> Any:
        # statsmodels would filter the missing rows alone, and they give no scale to concentrate out.
        endog = np.append(previous.model.endog, np.full(self.nobs - previous.nobs, np.nan))
        padded = self.model.clone(endog).smooth(previous.params, cov_type="none")
        return super()._news_previous_results(padded, *args, **kwargs)
