"""The problem as an ordinary statsmodels model, and the engine that runs statsmodels' filter on it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from statsmodels.tsa.statespace import kalman_filter
from statsmodels.tsa.statespace.initialization import Initialization
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from ..kalman import covariance
from ..kalman.chain import repeated
from ..kalman.compiled import Array
from ..problem.convolutional import Problem
from ..problem.design import gather
from .base import Engine, Evaluation, Linear, Posterior, RootPosterior
from .effects import Effects
from .kalman.engine import Kalman
from .kalman.lag_axis import LagAxis

_FORGET = (
    kalman_filter.MEMORY_NO_PREDICTED
    | kalman_filter.MEMORY_NO_FILTERED
    | kalman_filter.MEMORY_NO_GAIN
    | kalman_filter.MEMORY_NO_SMOOTHING
)


class _Form(KalmanSmoother):
    """The matrices, for standardized data from row `low` on. Flat effects are the last states, with a diffuse start."""

    def __init__(self, problem: Problem, low: int, length: int, states: int, shocks: int) -> None:
        design = problem.design
        self.problem = problem
        self.low = low
        endog = np.full(length, np.nan)
        endog[design.rows - low] = design.target.values[design.rows]
        super().__init__(1, states + design.flat, shocks, tolerance=0)
        self.bind(endog)
        self.rows = np.arange(low, low + length)
        self.regressors = gather(design.spans[len(problem.prior.blocks) :], self.rows)

    def place(self, z: Array) -> None:
        """Set the matrices, keeping any complex step that statsmodels put into `z`."""
        raise NotImplementedError

    def coefficients(self, results: Any) -> tuple[Array, Array]:
        """Return the smoothed coefficients that have a prior, and their covariance or its diagonal over σ²."""
        raise NotImplementedError

    def _initialize(self, cov: Array) -> None:
        start = Initialization(self.k_states)
        start.set((0, len(cov)), "known", stationary_cov=cov)
        if self.k_states > len(cov):
            start.set((len(cov), self.k_states), "diffuse")
        self.initialization = start


class AlongTime(_Form):
    """Every tap as a constant state, then the noise's states."""

    def __init__(self, problem: Problem) -> None:
        design = problem.design
        self.size = problem.effects.start
        states = problem.noise.states
        low, high = design.rows[[0, -1]]
        super().__init__(problem, low, high + 1 - low, self.size + states, states)
        lagged = gather(design.spans[: len(problem.prior.blocks)], self.rows)
        self["design"] = np.hstack([lagged, np.zeros((self.nobs, states)), self.regressors]).T[None]
        self["transition"] = np.eye(self.k_states)
        self["selection"] = np.eye(self.k_states, states, -self.size)

    def place(self, z: Array) -> None:
        noise = self.problem.noise.chain(z[self.problem.noise_index])
        where = slice(self.size, self.size + noise.states)
        self["transition", where, where] = noise.transition[0]
        self["state_cov"] = noise.noise[0]
        self["design", 0, where, :] = np.tile(noise.output.T, self.nobs)
        self._initialize(linalg.block_diag(*map(covariance.matrix, self.problem.prior.chains(z)), noise.initial))

    def coefficients(self, results: Any) -> tuple[Array, Array]:
        # A constant state's last prediction is its smoothed value.
        return results.predicted_state[: self.size, -1], results.predicted_state_cov[: self.size, : self.size, -1]


class AlongLags(_Form):
    """The small model of the `kalman` engine: the chains, the inputs' generators and the noise."""

    def __init__(self, problem: Problem, axis: LagAxis) -> None:
        self.axis = axis
        z = (problem.space.lower + problem.space.upper) / 2
        states = axis.chain(z, problem.prior.chains(z))[0].states
        super().__init__(problem, axis.low, axis.length, states, states)
        self["selection"] = np.eye(self.k_states, states)
        self["obs_cov", 0, 0] = float(problem.noise.white)

    def place(self, z: Array) -> None:
        chain, self.readings = self.axis.chain(z, self.problem.prior.chains(z))
        flat = (0, self.k_states - chain.states)
        transition = np.pad(chain.transition, [(0, 0), flat, flat])
        transition[:, chain.states :, chain.states :] = np.eye(self.k_states - chain.states)
        for name, part in ("transition", transition), ("state_cov", chain.noise):
            self[name] = np.moveaxis(part if len(part) == 1 else repeated(part, self.nobs), 0, -1)
        self["design"] = np.hstack([repeated(chain.output, self.nobs), self.regressors]).T[None]
        self._initialize(chain.initial)

    def coefficients(self, results: Any) -> tuple[Array, Array]:
        means = results.smoothed_state.T[:, :, None]
        covs = results.smoothed_state_cov.T
        variances = [reading.variance(covs) for reading in self.readings]
        return np.vstack([reading.mean(means) for reading in self.readings])[:, 0], np.concatenate(variances)


def statespace_form(problem: Problem) -> AlongTime | AlongLags:
    """Return the small model along lags where there is one, and else the large one along time."""
    axis = LagAxis.of(problem)
    return AlongTime(problem) if axis is None else AlongLags(problem, axis)


class Statsmodels(Engine):
    """The reference: statsmodels' own Kalman filter.

    Its exact diffuse start loses digits, so the flat effects stay out of the state, and the
    filter runs once on each of them and once on y.
    """

    name = "statsmodels"

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        design = problem.design
        spans = len(problem.prior.blocks)
        bare = replace(design, spans=design.spans[:spans], flat=0)
        targets = [*(span.track for span in design.spans[spans:]), design.target]
        self.models = [statespace_form(replace(problem, design=replace(bare, target=target))) for target in targets]
        self.seen = design.rows - self.models[0].low

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        plain = len(problem.records) == 1 and problem.design.weights is None
        return None if plain else "one record, with Gaussian noise and no weights"

    @classmethod
    def memory(cls, problem: Problem) -> int:
        return 3 * Kalman.memory(problem) or 48 * problem.design.extent * problem.width**2

    def variant(self, problem: Problem) -> "Statsmodels":
        return Statsmodels(problem, self.noise_variance)

    def _run(self, z: Array, smooth: bool) -> tuple[Evaluation, Effects, list[Any]]:
        runs = []
        for model in self.models:
            model.place(z)
            runs.append(model.smooth() if smooth else model.filter(conserve_memory=_FORGET))
        variances = runs[0].forecasts_error_cov[0, 0, self.seen]
        effects = Effects.fit(np.column_stack([run.forecasts_error[0, self.seen] / variances**0.5 for run in runs]))
        return self.likelihood(effects.residual, np.log(variances).sum() + effects.logdet), effects, runs

    def evaluate(self, z: Array) -> Evaluation:
        return self._run(z, False)[0]

    def posterior(self, z: Array) -> Posterior:
        along_lags = isinstance(self.models[0], AlongLags)
        evaluation, effects, runs = self._run(z, along_lags)
        means, spreads = zip(*(model.coefficients(run) for model, run in zip(self.models, runs)))
        if along_lags:
            mean, carried = effects.join(np.column_stack(means))
            variances = np.pad(np.maximum(spreads[0], 0), (0, len(effects.mean))) + (carried**2).sum(axis=1)
            return _Marginal(Kalman(self.problem, self.noise_variance).posterior(z), evaluation, mean, variances)
        mean, cov = effects.moments(np.column_stack(means), spreads[0])
        return RootPosterior.from_covariance(self.problem, z, evaluation, mean, evaluation.scale * cov)


class _Marginal(Posterior):
    """statsmodels' smoother gives each tap's mean and variance. How taps covary comes from `joint`."""

    def __init__(self, joint: Posterior, evaluation: Evaluation, mean: Array, variances: Array) -> None:
        super().__init__(joint.problem, joint.z, evaluation, mean)
        self.joint = joint
        self.variances = evaluation.scale * variances

    def variance(self, taps: Array) -> Array:
        return self.variances[taps]

    def variance_of(self, linear: Linear) -> Array:
        return self.joint.variance_of(linear)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return self.joint.draw(rng, size)
