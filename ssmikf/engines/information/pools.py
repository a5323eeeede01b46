"""Blocks whose priors are correlated, K = R ⊗ K₁. Its root is (root of R) ⊗ L₁, so the engine only mixes blocks."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas

from ...kalman import covariance
from ...kalman.compiled import STEP, Array, nudged
from ...terms.prior import Component
from .moments import square


class Pool(NamedTuple):
    """A component, and the entries of θ that it correlates, with a row for each member of its kernel."""

    part: Component
    entries: Array

    @classmethod
    def all_of(cls, problem: Any) -> list["Pool"]:
        """Return those of a problem."""
        columns = problem.design.columns
        return [
            cls(part, np.array([np.arange(columns[k].start, columns[k].stop) for k in blocks]))
            for part, blocks in problem.prior.correlated.items()
        ]

    def correlation(self, z: Array) -> Array:
        """Return R."""
        return self.part.kernel.correlation(self.part.values(z)["across"])  # type: ignore[attr-defined]

    def root(self, z: Array) -> Array:
        """Return a root of R, which may be singular, with its strongest column first."""
        values, vectors = np.linalg.eigh(self.correlation(z))
        return (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]

    def mix(self, matrix: Array, rows: Array) -> None:
        """Overwrite `rows` with `matrix` ⊗ I times them."""
        own = rows[self.entries]
        rows[self.entries] = blas.dgemm(1.0, own.reshape(len(own), -1).T, matrix.T).T.reshape(own.shape)

    def contract(self, z: Array, gram: Array, root: Array, alpha: Array, traces: Array, moved: Array) -> None:
        """Add to trace(W dK) and the columns dK α, where W = gram - root root'."""
        part = self.part
        count, length = self.entries.shape
        own = self.entries.ravel()
        weights = gram[np.ix_(own, own)] - square(root[own].T)
        weights = weights.reshape(count, length, count, length).transpose(0, 2, 1, 3).reshape(count**2, -1)
        for index in (part.index, *part.shape):
            point = nudged(z, index)
            across = self.correlation(point)
            along = covariance.matrix(part.sized(point).chain)
            halves = blas.dgemm(1.0, weights.T, np.column_stack([along.real.ravel(), along.imag.ravel()]), trans_a=True)
            traces[index] += (across.imag.ravel() @ halves[:, 0] + across.real.ravel() @ halves[:, 1]) / STEP
            moved[own, index] += (across @ alpha[self.entries] @ along).imag.ravel() / STEP
