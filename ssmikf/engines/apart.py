"""A stand-in for a problem with many inputs, in which one input's prior changes at the cost of that input alone.

With α and W as in the score, adding ΔK to one block's prior is exact through D = ΔK (I + W ΔK)⁻¹: the sum of
squares falls by α'Dα, the mean moves by T D α and the covariance by T D T', for T = I - cov(θ) G.
The transient's prior stays as it was.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ..kalman import covariance
from ..kalman.compiled import Array, TooWide
from ..problem.convolutional import Problem
from ..terms.prior import Block
from .base import Engine, Evaluation, Linear, Posterior, Shifted


class Anchor(NamedTuple):
    """What the exact engine found at `z`. `own` gives a block's W and `carried` its columns of T."""

    z: Array
    centre: Posterior
    residual: float
    logdet: float
    alpha: Array
    own: Callable[[int], Array]
    carried: Callable[[int], Array]


def _key(block: Block, z: Array) -> tuple:
    return z[block.indices].tobytes(), *((part.kernel, part.delay) for part, _ in block.sources)


class Apart(Engine):
    """The likelihood and posterior where one block differs from the anchor. Anything else goes to `exact`."""

    def __init__(self, exact: Engine, anchor: Anchor) -> None:
        super().__init__(exact.problem, exact.noise_variance)
        self.name, self.exact, self.anchor = exact.name, exact, anchor
        self._blocks, self._noise = exact.problem.prior.blocks, anchor.z[exact.problem.noise_index]
        self._keys = [_key(block, anchor.z) for block in self._blocks]
        self._priors: dict[int, Array] = {}
        self._blank = _Adjusted(anchor.centre, self.problem, anchor.z, anchor.centre.evaluation)

    def groups(self, free: Array) -> list[Array]:
        return self.problem.by_input(free)

    def _change(self, z: Array) -> tuple[int, Array, Evaluation] | None:
        """Return the one block that differs, its D, and the likelihood."""
        blocks, anchor = self.problem.prior.blocks, self.anchor
        if len(blocks) != len(self._keys) or not np.array_equal(z[self.problem.noise_index], self._noise):
            return None
        changed = [k for k, block in enumerate(blocks) if block.input and _key(block, z) != self._keys[k]]
        if len(changed) != 1:
            return None
        k = changed[0]
        if k not in self._priors:
            self._priors[k] = covariance.matrix(self._blocks[k].alone(anchor.z))
        change, alpha = (
            covariance.matrix(blocks[k].alone(z)) - self._priors[k],
            anchor.alpha[self.problem.design.columns[k]],
        )
        lu, pivots, failed = linalg.lapack.dgetrf(blas.dgemm(1.0, change, anchor.own(k), 1.0, np.eye(len(change))))
        if failed:
            raise TooWide
        update = linalg.lapack.dgetrs(lu, pivots, change)[0]
        residual = anchor.residual - np.einsum("i,ij,j", alpha, update, alpha)
        return k, update, self.likelihood(residual, anchor.logdet + np.log(np.abs(lu.diagonal())).sum())

    def evaluate(self, z: Array) -> Evaluation:
        if self.problem is self.exact.problem and np.array_equal(z, self.anchor.z):
            return self.anchor.centre.evaluation
        change = self._change(z)
        return change[2] if change else self.exact.variant(self.problem).evaluate(z)

    def posterior(self, z: Array) -> Posterior:
        if (change := self._change(z)) is None:
            return self.exact.variant(self.problem).posterior(z)
        k, update, evaluation = change
        member = _Adjusted(self.anchor.centre, self.problem, z, evaluation)
        member.carried, member.update, member.baseline = self.anchor.carried(k), update, self._blank
        pull = np.einsum("ij,j->i", update, self.anchor.alpha[self.problem.design.columns[k]])
        member.mean = member.mean + np.einsum("ij,j->i", member.carried, pull)
        return member

    @cached_property
    def _slopes(self) -> Evaluation:
        return self.exact.differentiate(self.anchor.z)

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        return self._slopes if np.array_equal(z, self.anchor.z) else self.exact.differentiate(z, free)


class _Adjusted(Shifted):
    """A member of a mixture, whose variances are what it adds to the centre's."""

    own_spread = True

    def __init__(self, centre: Posterior, problem: Problem, z: Array, evaluation: Evaluation) -> None:
        super().__init__(centre, problem, z, evaluation, centre.mean)
        self.carried, self.update = np.zeros((len(centre.mean), 1)), np.zeros((1, 1))

    def variance_of(self, linear: Linear) -> Array:
        image = linear(self.carried)
        return self.centre.evaluation.scale * np.einsum("ij,ij->i", blas.dgemm(1.0, image, self.update), image)
