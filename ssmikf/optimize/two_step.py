"""The noise variance for the two-step estimator (21)."""

from typing import Any

import numpy as np
from scipy import linalg

from ..engines.choose import check_size
from ..engines.information.moments import Moments
from ..problem.convolutional import Problem


def read_noise_variance(setting: Any) -> str | float:
    """Check the `noise_variance` argument of a model."""
    if isinstance(setting, str) and setting in ("profile", "ls"):
        return setting
    if isinstance(setting, int | float | np.number) and 0 < setting < np.inf:
        return float(setting)
    raise ValueError(f"noise_variance must be 'profile', 'ls' or a positive number, not {setting!r}")


def noise_variance(setting: str | float, problem: Problem) -> float | None:
    """Return σ² in standardized units, or None if it is to be profiled out."""
    if not isinstance(setting, str):
        return setting / problem.scaling.output**2
    if setting == "profile":
        return None
    if not problem.noise.white:
        raise ValueError("noise_variance='ls' needs noise='white'")
    check_size("information", problem)
    gram = Moments(problem.design, problem.noise).whitened(np.empty(0)).gram
    sizes = np.sqrt(gram.diagonal()[:-1]) + 1e-300
    root, order, rank, _ = linalg.lapack.dpstrf(gram[:-1, :-1] / sizes / sizes[:, None], tol=1e-11, lower=True)
    explained = linalg.solve_triangular(root[:rank, :rank], (gram[-1, :-1] / sizes)[order[:rank] - 1], lower=True)
    rows = len(problem.design.rows)
    if rows <= rank:
        raise ValueError(f"noise_variance='ls' needs more rows than coefficients, and has {rows}; use 'profile'")
    return max(gram[-1, -1] - explained @ explained, 1e-12 * rows) / (rows - rank)
