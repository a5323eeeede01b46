"""Preconditioned conjugate gradients, and the Lanczos matrix that comes with them. Vectors are rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...kalman.compiled import Array, TooWide, compiled
from ...progress import tick

MAX_ITERATIONS = 5000
Operator = Callable[[Array], Array]


class NotConverged(RuntimeError):
    """Conjugate gradients did not reach the accuracy asked of them."""


def dot(one: Array, other: Array) -> Array:
    """Return the product of each pair of rows."""
    return np.einsum("ij,ij->i", one, other)


class Run(NamedTuple):
    """A solve of M x = b. With P the preconditioner's inverse, each history has a row for each iteration.

    Attributes
    ----------
    solution : ndarray
    steps, norms : ndarray
        The step lengths, and r' P r before each.
    basis : list of ndarray
        P r / sqrt(r' P r), if it was kept.
    """

    solution: Array
    steps: Array
    norms: Array
    basis: list[Array]

    def spectrum(self, row: int) -> tuple[Array, Array]:
        """Return the eigenvalues and vectors of the Lanczos matrix of P M for one right-hand side."""
        count = max(np.count_nonzero(self.steps[:, row]), 1)
        steps = self.steps[:count, row]
        norms = self.norms[:count, row]
        ratios = norms[1:] / norms[:-1]
        diagonal = 1 / steps + np.append(0, ratios / steps[:-1])
        return linalg.eigh_tridiagonal(diagonal, -np.sqrt(ratios) / steps[:-1])


class _History:
    """Earlier residuals, to keep the new ones orthogonal to, for as long as that is cheap.

    Rounding otherwise makes the method find a few outlying eigenvalues again and again.
    """

    def __init__(self, rows: int, size: int) -> None:
        room = 2**24 // (rows * size)
        self.room = min(room, size) if room >= 24 else 0
        self.count = 0
        self.residuals, self.duals = np.empty((2, rows, min(self.room, 12), size))

    def add(self, residual: Array, reduced: Array, norm: Array) -> None:
        if self.count == self.room:
            return
        if self.count == self.duals.shape[1]:
            more = [(0, 0), (0, min(self.count, self.room - self.count)), (0, 0)]
            self.residuals = np.pad(self.residuals, more)
            self.duals = np.pad(self.duals, more)
        self.residuals[:, self.count] = residual
        self.duals[:, self.count] = reduced / norm[:, None]
        self.count += 1

    def clean(self, residual: Array) -> None:
        if self.count:
            shares = self.duals[:, : self.count] @ residual[:, :, None]
            residual -= (shares.transpose(0, 2, 1) @ self.residuals[:, : self.count])[:, 0]


def conjugate_gradients(
    multiply: Operator, precondition: Operator, rhs: Array, enough: Callable[[Array, Array], Array], keep: bool = False
) -> Run:
    """Solve until the error's squared M-norm is below enough(x' b so far, b' P b) in every row."""
    solution = np.zeros_like(rhs)
    residual = rhs.copy()
    reduced = precondition(residual)
    direction = reduced.copy()
    norm = dot(residual, reduced)
    first = norm
    explained = np.zeros(len(rhs))
    longest = np.ones(len(rhs))
    steps = []
    norms = []
    basis = []
    active = norm > 0
    history = _History(*rhs.shape)
    for _ in range(MAX_ITERATIONS):
        tick()
        history.add(residual, reduced, np.where(active, norm, np.inf))
        product = multiply(direction)
        curvature = dot(direction, product)
        if not ((curvature > 0) | ~active).all() or not np.isfinite(norm).all():
            raise TooWide
        step = np.where(active, norm, 0) / np.where(active, curvature, 1)
        steps.append(step)
        norms.append(norm)
        if keep:
            basis.append((reduced / np.sqrt(np.where(active, norm, np.inf))[:, None]).astype(np.float32))
        _add(solution, step, direction)
        _add(residual, -step, product)
        explained = explained + step * norm
        longest = np.maximum(longest, step)
        history.clean(residual)
        reduced = precondition(residual)
        before = norm
        norm = dot(residual, reduced)
        # The error is at most r' P r over the least eigenvalue of P M, of which the longest step is a sign.
        active &= 3 * longest * np.abs(norm) > enough(explained, first)
        if not active.any():
            return Run(solution, np.array(steps), np.array(norms), basis)
        if (norm[active] < 0).any():
            raise TooWide
        direction *= (np.where(active, norm, 0) / np.where(active, before, 1))[:, None]
        direction += reduced
    raise NotConverged(
        f"the iterative engine did not converge in {MAX_ITERATIONS:,} iterations; "
        "the inputs excite too little of the window, so use fewer lags or engine='information'"
    )


@compiled
def _add(target: Array, weights: Array, rows: Array) -> None:
    for k in range(len(target)):
        for i in range(target.shape[1]):
            target[k, i] += weights[k] * rows[k, i]
