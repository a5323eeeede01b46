"""Quick fits of candidate models, which share statistics and start from one another."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.record import Record
from ..engines.base import Engine, Posterior
from ..engines.choose import make_engine
from ..kalman.compiled import Array
from ..optimize.search import Search
from ..optimize.tuning import tune
from ..terms.problem import Problem, assemble

_TOLERANCE, _MOST_STEPS = 0.05, 40  # the first in llf


class Trial:
    """A candidate model at its hyperparameters `z`. `llf` is in the user's units."""

    def __init__(self, engine: Engine, z: Array, llf: float) -> None:
        self.engine, self.problem, self.spec, self.z = engine, engine.problem, engine.problem.spec, z
        self.llf = llf + engine.problem.log_jacobian

    @classmethod
    def tuned(cls, engine: Engine, start: dict[str, float], hold_noise: bool = False) -> "Trial":
        """Climb from the named values `start`, scanning first if they do not cover the prior."""
        problem, engine.coarse = engine.problem, True
        space, noise = problem.space, problem.noise_index
        lower, upper = space.lower.copy(), space.upper.copy()
        z = np.clip([start.get(name, np.nan) for name in space.names], lower, upper)
        held_lower, held_upper = lower.copy(), upper.copy()
        held_lower[noise], held_upper[noise] = np.fmax(z[noise], lower[noise]), np.fmin(z[noise], upper[noise])

        def search(lower: Array, upper: Array) -> Search:
            quick = Search(engine, lower, upper, _MOST_STEPS).on(engine, _TOLERANCE)
            quick.thorough = False
            return quick

        if np.isnan(z).any():
            # What has a start stays there while the rest is scanned.
            summit = tune(search(np.fmax(z, lower), np.fmin(z, upper)))
            if np.isnan(z[: noise.start if hold_noise else None]).all():
                return cls(engine, summit.z, summit.llf)
            z = summit.z
        summit = tune(search(held_lower, held_upper) if hold_noise else search(lower, upper), z)
        return cls(engine, summit.z, summit.llf)

    @classmethod
    def of(cls, problem: Problem, start: dict[str, float] | None = None, hold_noise: bool = False) -> "Trial":
        """Tune a problem with the fastest engine."""
        return cls.tuned(make_engine("auto", problem), start or {}, hold_noise)

    @property
    def values(self) -> dict[str, float]:
        """z by name."""
        return dict(zip(self.problem.space.names, self.z.tolist()))

    @property
    def noise_values(self) -> dict[str, float]:
        """The noise's part of `values`."""
        return dict(list(self.values.items())[self.problem.noise_index])

    @property
    def noise_poles(self) -> Array:
        """The roots of the noise's whitening filter."""
        return np.roots(self.spec.noise.polynomial(self.z[self.problem.noise_index]))

    @property
    def noise_radius(self) -> float:
        """The radius of the noise's slowest pole."""
        return float(np.abs(self.noise_poles).max(initial=0))

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior at `z`."""
        return self.engine.posterior(self.z)

    def taps(self, name: str) -> tuple[Array, Array]:
        """Return an input's standardized taps at lags from zero up, and their sd."""
        taps = self.problem.taps(name)[max(-self.spec.lags[name].start, 0) :]
        return self.posterior.mean[taps], np.sqrt(self.posterior.variance(taps)) + 1e-300

    def changed(self, records: list[Record] | None = None, **changes: Any) -> "Trial":
        """Tune a model with other rows or columns, starting from this one."""
        problem = assemble(records or self.problem.records, replace(self.spec, **changes))
        return Trial.of(problem, self.values)
