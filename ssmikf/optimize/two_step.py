"""The noise variance for the two-step estimator (21), from a FIR or an ARX model of low bias (section 4)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from ..engines.choose import check_size
from ..engines.information.moments import Moments
from ..problem.convolutional import Problem
from ..problem.design import Design, Span
from ..terms.noise import Noise

_HIGHEST = 256  # ARX order


def read_noise_variance(setting: Any) -> str | float:
    """Check the `noise_variance` argument of a model."""
    if isinstance(setting, str) and setting in ("profile", "ls", "arx"):
        return setting
    if isinstance(setting, int | float | np.number) and 0 < setting < np.inf:
        return float(setting)
    raise ValueError(f"noise_variance must be 'profile', 'ls', 'arx' or a positive number, not {setting!r}")


def noise_variance(setting: str | float, problem: Problem) -> float | None:
    """Return σ² in standardized units, or None if it is to be profiled out."""
    if not isinstance(setting, str):
        return setting / (problem.weight * problem.unit**2)
    if setting == "profile":
        return None
    if setting == "arx":
        return _arx_variance(problem)
    if not problem.noise.white:
        raise ValueError("noise_variance='ls' needs noise='white'")
    check_size("information", problem)
    residual, dof = _least_squares(problem.design)
    if dof <= 0:
        rows = len(problem.design.rows)
        raise ValueError(f"noise_variance='ls' needs more rows than coefficients, and has {rows}; use 'profile'")
    return residual / dof


def _least_squares(design: Design) -> tuple[float, int]:
    """Return the residual sum of squares and its degrees of freedom."""
    gram = Moments(design, Noise()).whitened(np.empty(0)).gram
    sizes = np.sqrt(gram.diagonal()[:-1]) + 1e-300
    root, order, rank, _ = linalg.lapack.dpstrf(gram[:-1, :-1] / sizes / sizes[:, None], tol=1e-11, lower=True)
    explained = linalg.solve_triangular(root[:rank, :rank], (gram[-1, :-1] / sizes)[order[:rank] - 1], lower=True)
    return max(gram[-1, -1] - explained @ explained, 1e-12 * len(design.rows)), len(design.rows) - rank


def _arx(problem: Problem, order: int) -> Design:
    """Return the regression on `order` past outputs and as many further lags of each input and regressor."""
    design = problem.design
    spans = [Span(design.target, range(1, order + 1))]
    tracks = {block.input: span.track for block, span in zip(problem.prior.blocks, design.spans)}
    for name, window in problem.spec.lags.items():
        first = window.start + problem.spec.delays.get(name, 0)
        spans.append(Span(tracks[name], range(first, max(first, 0) + order + 1)))
    for name, span in zip(problem.scaling.effects, design.spans[len(problem.prior.blocks) :]):
        spans.append(Span(span.track, range(1 if name in problem.spec.polynomial else order + 1)))
    # Only rows whose past outputs were all observed can be used.
    whole = order + np.flatnonzero(design.rows[order:] - design.rows[:-order] == order)
    weights = None if design.weights is None else design.weights[whole]
    return replace(design, spans=spans, rows=design.rows[whole], weights=weights)


def _arx_variance(problem: Problem) -> float:
    """Return the variance of an ARX fit's errors, at the order with the least final prediction error."""
    found = []
    for order in np.unique(np.geomspace(1, _HIGHEST, 17).round().astype(int)).tolist():
        design = _arx(problem, order)
        if len(design.rows) < max(2 * design.size, len(problem.design.rows) / 4) or design.size > 8 * _HIGHEST:
            break
        residual, dof = _least_squares(design)
        found.append((residual / dof * (1 + design.size / dof), residual / dof))
    if not found:
        raise ValueError("noise_variance='arx' needs more consecutive rows of output than there are; use 'profile'")
    return min(found)[1]
