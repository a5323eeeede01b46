"""Flat effects integrated out by generalized least squares, for engines that whiten y and X alike."""

from typing import NamedTuple

import numpy as np

from ..kalman.compiled import Array


class Effects(NamedTuple):
    """The effects' mean and a root of their covariance over σ², the sum of squares left, and log|X'Σ⁻¹X|."""

    mean: Array
    root: Array
    residual: float
    logdet: float

    @classmethod
    def fit(cls, white: Array) -> "Effects":
        """Regress the last column of whitened [X y] on the others."""
        triangle = np.asarray(np.linalg.qr(white, mode="r"))
        root = np.linalg.inv(triangle[:-1, :-1])
        pivots = np.abs(triangle.diagonal())
        return cls(root @ triangle[:-1, -1], root, pivots[-1] ** 2, 2 * np.log(pivots[:-1]).sum())

    @classmethod
    def from_gram(cls, gram: Array) -> "Effects":
        """Do the same from the products of those columns."""
        lower = np.linalg.cholesky(gram[:-1, :-1])
        root = np.linalg.inv(lower).T
        fitted = gram[-1, :-1] @ root
        return cls(root @ fitted, root, gram[-1, -1] - fitted @ fitted, 2 * np.log(lower.diagonal()).sum())

    def join(self, smoothed: Array) -> tuple[Array, Array]:
        """Return the mean of all θ, and a root of the covariance that the effects add.

        `smoothed` holds what the other coefficients would be if each column of [X y] were the output.
        """
        carried = np.vstack([-smoothed[:, :-1], np.eye(len(self.mean))])
        return carried @ self.mean + np.append(smoothed[:, -1], 0 * self.mean), carried @ self.root

    def moments(self, smoothed: Array, cov: Array) -> tuple[Array, Array]:
        """Return the mean and covariance of all θ, given the others' covariance at known effects."""
        mean, root = self.join(smoothed)
        return mean, np.pad(cov, (0, len(self.mean))) + root @ root.T
