"""Lightly damped modes, found by least squares.

A mode that rings for longer than the record makes a peak of the likelihood too narrow for any scan,
and the noise model takes it instead. The poles of a parametric model land on that peak.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from ..kalman.compiled import Array
from ..kernels import DC, Exp, Mode, Sum
from ..optimize.frequencies import resonances
from ..terms.convolution import convolve
from ..terms.design import Span, gather
from ..terms.noise import Noise
from ..terms.parameters import partial_autocorrelations
from ..terms.problem import Problem, assemble
from . import windows
from .slow_modes import SLOW, evidence
from .trials import Trial

_MOST_ORDER, _MOST_MODES, _MOST_ROWS = 12, 4, 2000
_RINGING = 0.8  # the radius of a pole


class _Pilot(NamedTuple):
    """A parametric fit in standardized units: its slow poles, its noise's partial autocorrelations and variance."""

    poles: Array
    partial: Array
    variance: float
    evidence: float


def restart(trial: Trial) -> Trial | None:
    """Return a fit that starts from a parametric model's slow poles, if that model beats `trial`."""
    problem, spec = trial.problem, trial.spec
    if (
        spec.integrated
        or spec.noise.walk
        or spec.noise.seasons
        or problem.crowded
        or len(problem.design.rows) > _MOST_ROWS
    ):
        return None
    pilots = [_equation_error(problem), _output_error(problem) if _rings(trial) else None]
    pilot = max(filter(None, pilots), key=lambda each: each.evidence, default=None)
    if pilot is None or pilot.evidence + problem.log_jacobian < evidence(trial):
        return None
    lags = {name: range(windows.outlasting_lag(trial, name) + 1) for name in spec.lags}
    kernel = Sum(DC(), *(Exp() if pole == abs(pole) else Mode() for pole in pilot.poles))
    start, size = {f"ar.L{k}": math.atanh(r) for k, r in enumerate(pilot.partial, 1)}, -math.log(pilot.variance)
    for name in lags:
        start |= {f"{name}.dc1.snr": size - 5, f"{name}.dc1.alpha": -1.0, f"{name}.dc1.delta": 0.0}
        for k, (pole, part) in enumerate(zip(pilot.poles, kernel.parts[1:]), 2):
            rate, turn = math.log(-math.log(abs(pole))), math.log(abs(np.angle(pole)) + 1e-9)
            shape = {"snr": size - 1.5, "alpha": rate, "beta": rate, "omega": turn}
            start |= {f"{name}.{part.name}{k}.{hyper}": z for hyper, z in shape.items()}
    kernels = spec.kernels | dict.fromkeys(lags, kernel)
    other = assemble(problem.records, replace(spec, lags=lags, kernels=kernels, noise=Noise(len(pilot.partial))))
    return Trial.of(other, start) if other.design.same_rows(problem.design) else None


def _rings(trial: Trial) -> bool:
    """Return whether the noise has a resonance, which it may have taken from the plant."""
    return bool((np.abs(trial.noise_poles[trial.noise_poles.imag > 0]) > _RINGING).any())


def _inputs(problem: Problem, lag: int) -> list[Span]:
    """Return each input at one lag past its delay."""
    pairs = [(span.track, block.input) for span, block in zip(problem.design.spans, problem.prior.blocks)]
    lags = {name: lag + problem.spec.delays.get(name, 0) for name in problem.spec.lags}
    return [Span(track, range(lags[name], lags[name] + 1)) for track, name in pairs if name]


def _flat(problem: Problem) -> list[Span]:
    return problem.design.spans[len(problem.prior.blocks) :]


def _schwarz(problem: Problem, variance: Array | float, count: Array | int) -> Array:
    dof = problem.design.dof
    return np.asarray(-(dof * (np.log(2 * math.pi * variance) + 1) + count * math.log(dof)) / 2)


def _equation_error(problem: Problem) -> _Pilot | None:
    """Fit the ARX model that Schwarz's rule picks, whose noise has the plant's poles. None has no slow ones."""
    design, stride = problem.design, len(problem.spec.lags) + 1
    most = min(_MOST_ORDER, len(design.rows) // (8 * stride))
    rows = design.rows[most:][design.rows[most:] - design.rows[: len(design.rows) - most] == most]
    if most == 0 or 2 * len(rows) < len(design.rows):
        return None
    spans = [*_flat(problem), *_inputs(problem, 0)]
    first = len(spans)
    for lag in range(1, most + 1):  # columns go by lag, so one factorization serves every order
        spans += [Span(design.target, range(lag, lag + 1)), *_inputs(problem, lag)]
    triangle = np.asarray(np.linalg.qr(gather([*spans, Span(design.target)], rows), mode="r"))
    counts = first + stride * np.arange(1, most + 1)
    variances = np.cumsum(triangle[::-1, -1] ** 2)[::-1][counts] / (len(rows) - counts) + 1e-16
    heights = _schwarz(problem, variances, counts)
    best = heights.argmax()
    square = triangle[: counts[best], : counts[best]]
    poles = np.roots(np.append(1, -np.linalg.lstsq(square, triangle[: len(square), -1], None)[0][first::stride])) + 0j
    poles /= np.maximum(np.abs(poles) / (1 - 0.1 / len(rows)), 1)  # any that are unstable move just inside
    slow = poles[(np.abs(poles) > SLOW) & (poles.imag >= 0)]
    if len(slow) == 0:
        return None
    try:
        partial = partial_autocorrelations(-np.poly(poles).real[1:])
    except ValueError:  # poles that crowd the unit circle cross it by rounding
        return None
    return _Pilot(slow[np.argsort(-np.abs(slow))[:_MOST_MODES]], partial, variances[best], heights[best])


def _output_error(problem: Problem) -> _Pilot | None:
    """Add modes, each from the strongest frequency that is left, for as long as they simulate the output better."""
    design = problem.design
    rows, times = design.rows, np.arange(design.rows[-1] + 1)
    taps = [span for lag in range(min(_MOST_ORDER, len(rows) // 40) + 1) for span in _inputs(problem, lag)]
    basis = np.linalg.qr(gather([*_flat(problem), *taps], rows))[0]
    drivers = [span.track.window(1 - len(times), len(times)) for span in _inputs(problem, 0)]

    def placed(point: Array) -> Array:
        """Return the poles, from their decays and turns over the record."""
        return np.exp((1j * point[1::2] - np.abs(point[::2]) - 0.1) / len(times))

    def errors(point: Array) -> Array:
        free = (placed(point) ** times[:, None]).view(float)
        columns = np.column_stack([free, *(convolve(u, free) for u in drivers), design.target.window(0, len(times))])
        columns = columns[rows] - basis @ (basis.T @ columns[rows])
        return columns[:, -1] - columns[:, :-1] @ np.linalg.lstsq(columns[:, :-1], columns[:, -1], None)[0]

    point, left, best = np.zeros(0), design.target.window(0, len(times)).copy(), None
    for modes in range(1, _MOST_MODES + 1):
        point = np.append(point, [1.0, resonances(left, 1)[0] * len(times)])
        found = optimize.least_squares(errors, point, ftol=1e-2, max_nfev=10)
        point, left[rows] = found.x, found.fun
        memory = np.clip(left[1:] @ left[:-1] / (left @ left + 1e-300), -0.99, 0.99)
        count = design.flat + len(drivers) + 2 * modes * (2 + len(drivers))  # a prior will switch idle taps off
        variance = left @ left / max(len(rows) - count, 1) * (1 - memory**2) + 1e-16
        pilot = _Pilot(placed(point), np.array([memory]), variance, float(_schwarz(problem, variance, count)))
        if best is not None and pilot.evidence < best.evidence:
            break
        best = pilot
    return best
