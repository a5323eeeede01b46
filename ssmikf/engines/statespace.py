"""The problem as an ordinary statsmodels model, and the engine that runs statsmodels' filter on it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from statsmodels.tsa.statespace import kalman_filter
from statsmodels.tsa.statespace.initialization import Initialization
from statsmodels.tsa.statespace.mlemodel import MLEModel

from ..kalman import covariance
from ..kalman.compiled import Array
from ..terms.design import gather
from ..terms.problem import Problem
from .base import Engine, Evaluation, Posterior, RootPosterior
from .effects import Effects

_FORGET = (
    kalman_filter.MEMORY_NO_PREDICTED
    | kalman_filter.MEMORY_NO_FILTERED
    | kalman_filter.MEMORY_NO_GAIN
    | kalman_filter.MEMORY_NO_SMOOTHING
)


class AlongTime(MLEModel):
    """Every coefficient as a constant state, then the noise's states.

    Parameters and their order are those of the model it came from. The data are standardized
    and the scale is concentrated out.

    Attributes
    ----------
    units : ndarray
        Multiply the states by these to get taps in the user's units.
    """

    def __init__(self, problem: Problem, start: Any = None) -> None:
        design, self.problem, self._start = problem.design, problem, start
        if len(design.starts) > 1:
            raise NotImplementedError("the statsmodels form holds one record")
        size, states = design.size, max(problem.noise.order, 1)
        rows = np.arange(design.rows[0], design.rows[-1] + 1)
        endog = np.full(len(rows), np.nan)
        endog[design.rows - rows[0]] = design.target.values[design.rows]
        super().__init__(endog, k_states=size + states, k_posdef=1, filter_concentrated=True, tolerance=0)
        loadings = np.hstack([gather(design.spans, rows), np.tile(np.eye(1, states), (len(rows), 1))])
        self["design"] = loadings.T[None]
        self["transition", :size, :size] = np.eye(size)
        self["selection", size, 0] = self["state_cov", 0, 0] = 1.0
        self.units = np.full(self.k_states, problem.scaling.output)
        for name, unit in problem.scaling.inputs.items():
            self.units[problem.taps(name)] /= unit.scale

    @property
    def param_names(self) -> list[str]:
        return self.problem.space.names

    @property
    def state_names(self) -> list[str]:
        design, names = self.problem.design, []
        for k, (block, span) in enumerate(zip(self.problem.prior.blocks, design.spans)):
            names += [f"{block.input or f'transient{k}'}.L{lag}" for lag in span.lags]
        return [*names, *self.problem.scaling.effects, *(f"noise.L{k}" for k in range(self.k_states - design.size))]

    @property
    def start_params(self) -> Array:
        return self._start

    def transform_params(self, unconstrained: Array) -> Array:
        return self.problem.space.to_params(np.asarray(unconstrained))

    def untransform_params(self, constrained: Array) -> Array:
        return self.problem.space.from_params(np.asarray(constrained))

    def update(self, params: Array, *args: Any, **kwargs: Any) -> Array:
        params = super().update(params, *args, **kwargs)
        self.place(self.problem.space.from_params(params))
        return params

    def place(self, z: Array) -> None:
        """Set the matrices, keeping any complex step that statsmodels put into `z`."""
        problem, size = self.problem, self.problem.design.size
        chains = problem.prior.combine({part: part.sized(z) for part in problem.prior.components})
        kernel = linalg.block_diag(*(covariance.matrix(c if np.iscomplexobj(z) else c.real) for c in chains))
        noise = problem.noise.chain(z[problem.noise_index])
        self["transition", size:, size:] = noise.transition[0]
        start = Initialization(self.k_states)
        start.set((0, len(kernel)), "known", stationary_cov=kernel)
        if problem.design.flat:
            start.set((len(kernel), size), "diffuse")
        start.set((size, self.k_states), "known", stationary_cov=noise.initial)
        self.ssm.initialization = start


class Statsmodels(Engine):
    """The reference: statsmodels' own Kalman filter.

    Its exact diffuse start loses digits, so the flat effects stay out of the state, and the
    filter runs once on each of them and once on y.
    """

    name = "statsmodels"

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        design, spans = problem.design, len(problem.prior.blocks)
        bare = replace(design, spans=design.spans[:spans], flat=0)
        self.seen = design.rows - design.rows[0]
        targets = [*(span.track for span in design.spans[spans:]), design.target]
        self.models = [AlongTime(replace(problem, design=replace(bare, target=target))) for target in targets]

    def _filter(self, z: Array) -> tuple[Evaluation, Effects, list[Any]]:
        runs = []
        for model in self.models:
            model.ssm.filter_concentrated = False
            model.place(z)
            runs.append(model.ssm.filter(conserve_memory=_FORGET))
        variances = runs[0].forecasts_error_cov[0, 0, self.seen]
        effects = Effects.fit(np.column_stack([run.forecasts_error[0, self.seen] / variances**0.5 for run in runs]))
        return self.likelihood(effects.residual, np.log(variances).sum() + effects.logdet), effects, runs

    def evaluate(self, z: Array) -> Evaluation:
        return self._filter(z)[0]

    def posterior(self, z: Array) -> Posterior:
        # A constant state's last prediction is its smoothed value.
        (evaluation, effects, runs), size = self._filter(z), self.problem.effects.start
        states = np.column_stack([run.predicted_state[:size, -1] for run in runs])
        mean, cov = effects.moments(states, runs[0].predicted_state_cov[:size, :size, -1])
        return RootPosterior.from_covariance(z, evaluation, mean, evaluation.scale * cov)
