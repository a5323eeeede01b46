"""A random walk whose variance changes along it: q(t) = exp(h(t)), with RW1 or RW2 as the prior of h.

With s the squared length of a smoothed shock and d how much of it the data determine, the slope of the
likelihood in h(t) is (s - d) / 2, and over any stretch its information is about the sum of d / 2. So
each step of scoring smooths Gaussian rows with those weights, which is one more Smoother.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.frame import Frame
from ..engines.explicit.laplace import solver
from ..engines.explicit.weighted import Joint, Weighted
from ..kalman.compiled import Array
from ..kernels.processes import LogVariance
from ..problem.explicit.latent import OUTCOME, Latent, pose
from ..progress import tick, watching
from ..terms.timed import Trend
from .search import Search

LOG_VARIANCE = "log_variance"
_MOST_STEPS = 60
_SETTLED = 0.02  # in llf
_DEEPEST = 25.0  # in h
_STRIDE = 2.0


class Adapted(NamedTuple):
    """The problem at the mode of h, its z, and the Gaussian posterior of h about that mode."""

    problem: Latent
    z: Array
    posterior: Joint

    @classmethod
    def of(
        cls, problem: Latent, logs: Array, z: Array, weights: Array, target: Array, roughness: Array, order: int = 1
    ) -> "Adapted":
        """Put it together from h, and from the Gaussian rows that stand for its likelihood."""
        posterior = Weighted(_inner(len(logs), order), weights, target, 1.0).posterior(roughness)
        return cls(with_profile(problem, logs), z, posterior)

    @property
    def logs(self) -> Array:
        """h, less its mean."""
        return self.problem.paths[0].process.profile.logs  # type: ignore[attr-defined]

    @property
    def order(self) -> int:
        """The order of h's walk."""
        return self.posterior.problem.paths[0].process.order

    def state(self) -> dict[str, Any]:
        """Return what `of` takes."""
        rows = {"weights": self.posterior.engine.weights, "target": self.posterior.engine.target}
        return rows | {"logs": self.logs, "z": self.z, "roughness": self.posterior.z, "order": self.order}


def _inner(count: int, order: int) -> Latent:
    """Return the problem of smoothing h. Its rows are supplied later."""
    return pose(Frame.of({OUTCOME: np.arange(count) % 2}), "h", [Trend(order, name=LOG_VARIANCE)], None)


def with_profile(problem: Latent, logs: Array) -> Latent:
    """Return a problem whose only process has this log variance between each distinct position and the next."""
    path = problem.paths[0]
    walk: Any = path.process
    knots = walk.profile.knots if walk.profile else np.unique(problem.rows.positions)
    return replace(problem, paths=[replace(path, process=replace(walk, profile=LogVariance(knots, logs)))])


def shock_statistics(joint: Joint) -> tuple[Array, Array]:
    """Return s and d for each interval, with the flat effects integrated out."""
    problem = joint.problem
    columns = np.hstack([joint.residual, problem.rows.matrix @ joint.root]) / joint.evaluation.scale**0.5
    shocks = joint.smoothed(columns, shocks=True).shocks[:-1]
    where = problem.paths[0].process.profile.intervals(problem.rows.positions[:-1])
    determined = shocks[:, -1] - shocks[:, 1:-1].sum(axis=1)
    return np.bincount(where, shocks[:, 0]), np.maximum(np.bincount(where, determined), 1e-12)


def adapt(problem: Latent, start: Array, order: int = 1) -> Adapted:
    """Estimate h and the variance of the shocks of its walk of this `order`, from the z of the best global smoother."""
    count = len(np.unique(problem.rows.positions)) - 1
    if count < 10:
        raise ValueError(f"adaptive=True needs more than 10 distinct values of x, and there are {count + 1}")
    inner = _inner(count, order)
    size = problem.paths[0].index
    power = 2 * order - 1  # the walk's variance grows like this power of the distance
    z = start.copy()
    logs = np.zeros(count)
    eta = None
    roughness = power * np.log([30.0 / count])
    floor = problem.space.lower[size] + 6 - z[size]
    with watching("fit"):
        for step in range(_MOST_STEPS):
            tick()
            engine = solver(with_profile(problem, logs), eta)
            if len(z) > 1 and step % 10 == 9:  # the dispersion, and the priors of other terms
                lower = problem.space.lower.copy()
                upper = problem.space.upper.copy()
                lower[size] = upper[size] = z[size]
                z = Search(engine, lower, upper).maximize(z).z
            joint = engine.posterior(z)
            (length, determined) = shock_statistics(joint)
            eta = joint.fitted if problem.family else None
            working = Weighted(inner, determined / 2, logs + length / determined - 1, 1.0)
            if step % 3 == 2:
                reach = np.log([[0.1 / count**power], [3.0]])
                roughness = Search(working, *np.clip(roughness + [[-power], [power]], *reach)).maximize(roughness).z
            posterior = working.posterior(roughness)
            move = posterior.fitted - logs
            # Scoring overshoots upwards, where the likelihood flattens, so those moves are on a log scale.
            move = np.where(move > 0, np.log1p(np.abs(move)), np.maximum(move, -_STRIDE))
            logs = np.clip(logs + move, floor, _DEEPEST - z[size])
            if step > 5 and determined @ move**2 / 4 < _SETTLED * max(determined.sum() / 50, 1):
                break
    z[size] += logs.mean()
    return Adapted.of(problem, logs - logs.mean(), z, working.weights, working.target - logs.mean(), roughness, order)
