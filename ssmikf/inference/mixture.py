"""Bands that include the uncertainty of the hyperparameters.

The posterior is averaged over a few points around the optimum, two along each principal axis
of the likelihood. The estimate stays the optimum's, and the spread is taken about it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..engines.base import Engine, Linear, Posterior
from ..kalman.compiled import Array
from ..progress import watching

_WIDEST = 1.5  # the largest posterior sd, in z, given to a direction that the data leave flat


class Mixture(NamedTuple):
    """Posteriors. The first gives the estimate, and `weights` weigh how the others differ from it."""

    members: list[Posterior]
    weights: Array
    dof: float = np.inf  # of σ²

    def spread(self, mean: Callable[[Posterior], Array], variance: Callable[[Posterior], Array]) -> tuple[Array, Array]:
        """Return the estimate and sd of a quantity, given its mean and variance under each member."""
        inflation = 1 + 2 / max(self.dof - 2, 1)
        with watching("bands"):
            estimate, central = mean(self.members[0]), variance(self.members[0])
            within, between = central, 0.0
            for member, weight in zip(self.members[1:], self.weights[1:]):
                between = between + weight * (mean(member) - estimate) ** 2
                if member.own_spread:
                    within = within + weight * (variance(member) - central)
        return estimate, np.sqrt(inflation * np.maximum(within, central) + between)

    def linear(self, function: Linear) -> tuple[Array, Array]:
        """Return the estimate and sd of a linear function of θ."""
        return self.spread(lambda m: function(m.mean[:, None])[:, 0], lambda m: m.variance_of(function))


def around(engine: Engine, centre: Posterior, free: Array, curvature: Array) -> Mixture:
    """Integrate over the parameters `free`, where minus the Hessian is `curvature`."""
    engine = engine.near(centre.z)
    space, top = engine.problem.space, centre.evaluation.llf
    values, vectors = np.linalg.eigh(curvature)
    members, weights = [centre], [0.0]
    for value, vector in zip(values, vectors.T):
        # A three-point Gauss-Hermite rule, with the weights corrected by the true likelihood.
        reach, pair = np.sqrt(3 / max(value, _WIDEST**-2)), []
        for sign in (-1, 1):
            for share in (1.0, 0.4):
                z = centre.z.copy()
                z[free] = np.clip(z[free] + sign * share * reach * vector, space.lower[free], space.upper[free])
                try:
                    member = engine.posterior(z)
                except np.linalg.LinAlgError:
                    continue
                if member.evaluation.llf > top - 5:
                    members.append(member)
                    pair.append(share * np.exp(min(member.evaluation.llf - top, 0) + 1.5 * share**2) / 6)
                    break
        weights += [weight / (2 / 3 + sum(pair)) for weight in pair]
    dof = np.inf if engine.noise_variance else engine.problem.design.dof
    return Mixture(members, np.array(weights), dof)
