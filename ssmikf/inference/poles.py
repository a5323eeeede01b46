"""Lightly damped modes, found by a least-squares ARX model.

With little noise, a mode that rings for longer than the record makes a peak of the likelihood too
narrow for any scan. The poles of an ARX model land on it.
"""

import math
from dataclasses import replace

import numpy as np

from ..kalman.compiled import Array
from ..kernels import DC, Exp, Mode, Sum
from ..terms.design import Span, gather
from ..terms.noise import Noise
from ..terms.parameters import partial_autocorrelations
from ..terms.problem import Problem, assemble
from . import windows
from .slow_modes import SLOW, evidence
from .trials import Trial

_MOST_ORDER, _MOST_MODES, _MOST_ROWS = 12, 4, 2000
_CLEARLY = 20.0  # in llf


def arx(problem: Problem) -> tuple[Array, float]:
    """Return the poles of the ARX model that Schwarz's rule picks, and its evidence in the user's units."""
    design, inputs = problem.design, [k for k, block in enumerate(problem.prior.blocks) if block.input]
    most = min(_MOST_ORDER, len(design.rows) // (8 * len(inputs) + 8))
    rows = design.rows[most:][design.rows[most:] - design.rows[: len(design.rows) - most] == most]
    if most == 0 or 2 * len(rows) < len(design.rows):
        return np.zeros(0), -math.inf
    delays = [problem.spec.delays.get(str(problem.prior.blocks[k].input), 0) for k in inputs]

    def lagged(lag: int) -> list[Span]:
        return [Span(design.spans[k].track, range(lag + d, lag + d + 1)) for k, d in zip(inputs, delays)]

    # Columns go by lag, so one factorization serves every order.
    spans = [*design.spans[len(design.spans) - design.flat :], *lagged(0)]
    first, stride = len(spans), len(inputs) + 1
    for lag in range(1, most + 1):
        spans += [Span(design.target, range(lag, lag + 1)), *lagged(lag)]
    triangle = np.linalg.qr(gather([*spans, Span(design.target)], rows), mode="r")
    counts = first + stride * np.arange(1, most + 1)
    variances = np.cumsum(triangle[::-1, -1] ** 2)[::-1][counts] / (len(rows) - counts) + 1e-30
    heights = -(design.dof * (np.log(2 * math.pi * variances) + 1) + counts * math.log(len(rows))) / 2
    count = counts[heights.argmax()]
    coefficients = np.linalg.lstsq(triangle[:count, :count], triangle[:count, -1])[0]
    return np.roots(np.append(1, -coefficients[first::stride])), float(heights.max()) + problem.log_jacobian


def restart(trial: Trial) -> Trial | None:
    """Return a fit that starts from the ARX model's slow poles, if that model clearly beats `trial`."""
    problem, spec = trial.problem, trial.spec
    if spec.integrated or spec.noise.walk or spec.noise.seasons or len(problem.design.rows) > _MOST_ROWS:
        return None
    poles, height = arx(problem)
    slow = sorted((p for p in poles.tolist() if abs(p) > SLOW and p.imag >= 0), key=abs, reverse=True)[:_MOST_MODES]
    if not slow or height < evidence(trial) + _CLEARLY:
        return None
    lags = {name: range(windows.outlasting_lag(trial, name) + 1) for name in spec.lags}
    kernel = Sum(DC(), *(Exp() if pole == abs(pole) else Mode() for pole in slow))
    # The noise of an ARX model has the plant's poles. Any that are unstable move just inside.
    radii = np.minimum(np.abs(poles), 1 - 0.1 / len(problem.design.rows))
    partial = partial_autocorrelations(-np.poly(radii * np.exp(1j * np.angle(poles))).real[1:])
    start = {f"ar.L{k}": math.atanh(value) for k, value in enumerate(partial, 1)}
    size = 2 * (height - problem.log_jacobian) / problem.design.dof  # about the log of y's variance over the noise's
    for name in lags:
        start |= {f"{name}.dc1.snr": size - 2, f"{name}.dc1.alpha": -1.0, f"{name}.dc1.delta": 0.0}
        for k, (pole, part) in enumerate(zip(slow, kernel.parts[1:]), 2):
            rate = math.log(max(-math.log(abs(pole)), 0.1 / len(problem.design.rows)))
            shape = {"snr": size + 1, "alpha": rate, "beta": rate, "omega": math.log(abs(np.angle(pole)) + 1e-9)}
            start |= {f"{name}.{part.name}{k}.{hyper}": z for hyper, z in shape.items()}
    spec = replace(spec, lags=lags, kernels=spec.kernels | dict.fromkeys(lags, kernel), noise=Noise(len(poles)))
    other = assemble(problem.records, spec)
    return Trial.of(other, start) if np.array_equal(other.design.rows, problem.design.rows) else None
