"""A fitted posterior, apart from how it is shown."""

from functools import cached_property
from typing import Any

import numpy as np

from ..engines.base import Posterior
from ..inference.mixture import Mixture, around
from ..kalman.compiled import Array


class Estimate:
    """A posterior, and what is derived from it on first need. Results that keep a fit share one."""

    def __init__(self, model: Any, z: Array) -> None:
        self.model, self.engine, self.z, self.free = model, model._engine, z, model._free()
        self.problem, self.rivals = self.engine.problem, model._rivals

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior at the estimated hyperparameters."""
        return self.engine.posterior(self.z)

    @cached_property
    def curvature(self) -> Array:
        """Minus the Hessian in the free coordinates."""
        return self.engine.apart(self.z).bend(self.z, self.free)

    @cached_property
    def _wide(self) -> Mixture:
        return around(self.engine, self.posterior, self.free, self.rivals)

    def mixture(self, conditional: bool) -> Mixture:
        """Return the posterior with the hyperparameters fixed, or averaged over."""
        return Mixture.single(self.posterior) if conditional else self._wide

    @cached_property
    def covariance(self) -> Array:
        """The covariance of z. It is NaN for what is fixed, at a bound, or without effect on the likelihood."""
        space, z = self.problem.space, self.z[self.free]
        inside = (z > space.lower[self.free] + 1e-6) & (z < space.upper[self.free] - 1e-6)
        inside &= self.curvature.diagonal() > 1e-3
        while inside.any():
            values, vectors = np.linalg.eigh(self.curvature[np.ix_(inside, inside)])
            if values[0] > 1e-4:
                break
            inside[np.flatnonzero(inside)[np.abs(vectors[:, 0]).argmax()]] = False
        out = np.full((len(self.z),) * 2, np.nan)
        out[np.ix_(self.free[inside], self.free[inside])] = np.linalg.inv(self.curvature[np.ix_(inside, inside)])
        return out
