"""Bands that do not rest on the noise model.

With R a root of θ's covariance, B = Z R / σ and e = (y - Z θ) / σ, both whitened, the data's share B'B of the
precision gives way to the observed covariance S of the scores B e:

    cov = R (I - B'B + S) R'

Under a wide prior B'B = I, which leaves the sandwich of least squares.
"""

import copy
from typing import NamedTuple

import numpy as np
from statsmodels.stats import sandwich_covariance

from ...engines.base import Posterior, RootPosterior
from ...engines.information.moments import square
from ...kalman.compiled import Array
from ..mixture import Mixture
from .regression import Regression


class Sandwich(NamedTuple):
    """Newey and West's over `maxlags`; or by `groups`, a number for each used row. By default it is White's."""

    maxlags: int = 0
    groups: Array | None = None
    use_correction: bool = False

    def meat(self, scores: Array, fitted: float = 0.0) -> Array:
        """Return S from a row of scores for each used row, of which `fitted` degrees of freedom are spent."""
        rows = len(scores)
        if self.groups is None:
            total = sandwich_covariance.S_hac_simple(scores, self.maxlags) if self.maxlags else square(scores)
            correction = float(rows)
        else:
            sums = np.zeros((self.groups.max() + 1, scores.shape[1]))
            np.add.at(sums, self.groups, scores)
            total = square(sums)
            correction = (rows - 1) * len(sums) / (len(sums) - 1)
        return total * correction / max(rows - fitted, 1) if self.use_correction else total

    def suits(self, posterior: Posterior) -> bool:
        """Return whether another model's posterior of the same records can be given this covariance."""
        rows = posterior.problem.design.rows
        return isinstance(posterior, RootPosterior) and (self.groups is None or len(self.groups) == len(rows))

    def posterior(self, posterior: Posterior, jackknife: bool = False) -> Posterior:
        """Return a posterior with the same mean and this covariance. `jackknife` takes residuals as if left out."""
        if not isinstance(posterior, RootPosterior):
            raise ValueError(
                "cov_type needs the covariance of all coefficients, which this engine does not form; "
                "use fewer lags than rows, and engine='information'"
            )
        regression = Regression.of(posterior)
        table = regression.whiten(np.hstack([regression.times(posterior.root), regression.residual]), posterior.z)[0]
        table /= posterior.evaluation.scale**0.5
        explained = square(table[:, :-1])
        if jackknife:
            table[:, -1] /= np.maximum(1 - np.einsum("ij,ij->i", table[:, :-1], table[:, :-1]), 0.1)
        # The weights of Student's t rows overstate the curvature, by the factor that their bands allow for once.
        meat = self.meat(table[:, :-1] * table[:, -1:], explained.trace()) * Mixture.single(posterior).inflation
        values, vectors = np.linalg.eigh(np.eye(len(meat)) - explained + meat)
        out = copy.copy(posterior)
        out.root = posterior.root @ (vectors * np.sqrt(np.maximum(values, 0)))
        return out


def recentred(mixture: Mixture, centre: Posterior) -> Mixture:
    """Return a mixture around another centre. The other members add to its variance what they added before."""
    others = [copy.copy(member) for member in mixture.members[1:]]
    for member in others:
        member.baseline = member.baseline or mixture.members[0]
    return mixture._replace(members=[centre, *others])
