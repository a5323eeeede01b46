"""Woodbury updates for many inputs: one input's prior changes at the cost of that input alone.

With α and W as in the score, adding ΔK to one block's prior is exact through D = ΔK (I + W ΔK)⁻¹: the sum of
squares falls by α'Dα, the mean moves by T D α and the covariance by T D T', for T = I - cov(θ) G.
The transient's prior stays as it was.
"""

from functools import cache, cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ..kalman import covariance
from ..kalman.compiled import Array, TooWide
from .base import Engine, Evaluation, Expansion, Linear, Posterior, Shifted


def by_blocks(engine: Engine, z: Array) -> Engine:
    """Return an engine that is cheap, and right around `z` so long as only one of its `groups` moves."""
    point = engine.expansion(z.copy()) if engine.problem.many_inputs else None
    return BlockUpdate(engine, point) if point else engine.approximate(z)


class BlockUpdate(Engine):
    """The likelihood and posterior where one block differs from `point`. Anything else goes to `exact`."""

    def __init__(self, exact: Engine, point: Expansion) -> None:
        super().__init__(exact.problem, exact.noise_variance)
        self.name = exact.name
        self.exact = exact
        self.point = point
        self.z = point.centre.z
        self._prior = cache(lambda k: covariance.matrix(exact.problem.prior.blocks[k].alone(point.centre.z)))
        nothing = np.zeros((len(point.centre.mean), 1)), np.zeros((1, 1)), np.zeros(1)
        self._blank = _Adjusted(point.centre, self.z, point.centre.evaluation, *nothing)

    def groups(self, free: Array) -> list[Array]:
        return self.problem.by_input(free)

    def _change(self, z: Array) -> tuple[int, Array, Evaluation] | None:
        """Return the one block that differs, its D, and the likelihood."""
        blocks = self.problem.prior.blocks
        moved = z != self.z
        changed = [k for k, block in enumerate(blocks) if block.input and moved[block.indices].any()]
        if len(changed) != 1 or moved[self.problem.noise_index].any():
            return None
        k = changed[0]
        change = covariance.matrix(blocks[k].alone(z)) - self._prior(k)
        alpha = self.point.alpha[self.problem.design.columns[k]]
        lu, pivots, failed = linalg.lapack.dgetrf(blas.dgemm(1.0, change, self.point.own(k), 1.0, np.eye(len(change))))
        if failed:
            raise TooWide
        update = linalg.lapack.dgetrs(lu, pivots, change)[0]
        residual = self.point.residual - np.einsum("i,ij,j", alpha, update, alpha)
        return k, update, self.likelihood(residual, self.point.logdet + np.log(np.abs(lu.diagonal())).sum())

    def evaluate(self, z: Array) -> Evaluation:
        if np.array_equal(z, self.z):
            return self.point.centre.evaluation
        change = self._change(z)
        # A variant leaves whatever the exact engine has cached at the expansion point as it is.
        return change[2] if change else self.exact.variant(self.problem).evaluate(z)

    def posterior(self, z: Array) -> Posterior:
        if (change := self._change(z)) is None:
            return self.exact.variant(self.problem).posterior(z)
        k, update, evaluation = change
        carried = self.point.carried(k)
        pull = np.einsum("ij,j->i", update, self.point.alpha[self.problem.design.columns[k]])
        member = _Adjusted(self.point.centre, z, evaluation, carried, update, pull)
        member.baseline = self._blank
        return member

    @cached_property
    def _slopes(self) -> Evaluation:
        return self.exact.differentiate(self.z)

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        return self._slopes if np.array_equal(z, self.z) else self.exact.differentiate(z, free)


class _Adjusted(Shifted):
    """A member of a mixture, whose variances are what it adds to the centre's."""

    own_spread = True

    def __init__(
        self, centre: Posterior, z: Array, evaluation: Evaluation, carried: Array, update: Array, pull: Array
    ) -> None:
        super().__init__(centre, centre.problem, z, evaluation, centre.mean + np.einsum("ij,j->i", carried, pull))
        self.carried = carried
        self.update = update

    def variance_of(self, linear: Linear) -> Array:
        image = linear(self.carried)
        return self.centre.evaluation.scale * np.einsum("ij,ij->i", blas.dgemm(1.0, image, self.update), image)
