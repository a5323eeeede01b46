"""The choices for a measured frequency response: the noise at each line, and whether the plant integrates.

The loop chooses the response as it does in time. Without an sd, the noise's variance is taken to be

    (1 + r |G|²) exp(a cosine series in the rank of the frequency)

which is fitted first to the differences between neighbouring lines, and then to the residuals.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.record import Record, Track
from ...data.spectrum import Measurement, Spectrum
from ...data.time.timeline import ROWS
from ...engines.base import Posterior
from ...kalman.compiled import Array
from ...optimize.search import Search
from ...problem.convolutional import assemble
from .. import constants
from ..candidate import Request
from ..resolve import opening, resolve
from ..setup import Setup

_ROUNDS = 4  # fits, each with the noise that the last one left
_WORTHWHILE = 0.02  # the llf by line that other weights must promise; the errors then fall by about as much
_COSINES = 0, 1, 2, 4, 8, 16
_LINES = 10  # for each cosine
_SLOPE = -0.6  # of log |G| in log f at the lowest lines, below which an integrator is tried


class _Noise(NamedTuple):
    """The variance of each line but for a factor, and what Schwarz's rule charges for its parameters."""

    variances: Array
    cost: float = 0.0


class _Errors(NamedTuple):
    """At each line, an estimate of the noise's variance, how much of a line it rests on, and |G|²."""

    squares: Array
    shares: Array
    powers: Array

    def deviance(self, noise: _Noise) -> float:
        """Return minus their llf, with the charge."""
        level = np.average(self.squares / noise.variances, weights=self.shares) + 1e-300
        return float(self.shares @ (np.log(level) + np.log(noise.variances))) + noise.cost


class _Fit(NamedTuple):
    setup: Setup
    score: float
    noise: _Noise
    errors: _Errors


def choose_for_spectrum(measured: Measurement, request: Request) -> Setup:
    """Make the automatic choices."""
    options = [False, True] if None in request.lags.values() and _may_integrate(measured) else [False]

    def under(noise: _Noise) -> _Fit:
        return max((_fit(measured, request, noise, summed) for summed in options), key=lambda fit: fit.score)

    if measured.sd is not None:
        return under(_Noise(measured.sd**2)).setup
    response = measured.response
    neighbours = np.convolve(np.pad(response, 1, "reflect"), [0.5, 0, 0.5], "valid")
    differences, sums = np.abs([response - neighbours, response + neighbours]) ** 2
    best = under(_noise_of(_Errors(differences, np.ones(len(response)), sums)))
    for _ in range(_ROUNDS - 1):
        noise = _noise_of(best.errors)
        gain = best.errors.deviance(best.noise) - best.errors.deviance(noise)
        if gain < (_WORTHWHILE * len(response) + constants.PARAMETER) * (noise.cost >= best.noise.cost):
            break
        found = under(noise)
        if found.score < best.score:
            break
        best = found
    # Noise that is allowed to be large at some lines can take up a response there, and then seems to be needed.
    even = under(_Noise(np.ones(len(response)))) if best.noise.cost else best
    return max(best, even, key=lambda fit: fit.score).setup


def _may_integrate(measured: Measurement) -> bool:
    """Return whether the magnitude still rises towards the lowest frequency."""
    frequencies = measured.frequencies
    low = slice(
        max(frequencies.searchsorted(2 * frequencies[0], "right"), frequencies.searchsorted(frequencies[0]) + 3)
    )
    if frequencies[0] == 0 or frequencies[low][-1] == frequencies[0] or not measured.response[low].all():
        return False
    return bool(np.polyfit(np.log(frequencies[low]), np.log(np.abs(measured.response[low])), 1)[0] < _SLOPE)


def _fit(measured: Measurement, request: Request, noise: _Noise, summed: bool) -> _Fit:
    spectrum = Spectrum(measured.frequencies, (noise.variances.min() / noise.variances) ** 0.5, summed)
    # Each row then has a mean square of one for a unit tap, as under an input of unit variance.
    spectrum = spectrum._replace(weights=spectrum.weights / np.mean(np.abs(spectrum.excitation) ** 2 / 2) ** 0.5)
    spectrum = spectrum._replace(sd=0.0 if measured.sd is None else float(spectrum.weights[0] * measured.sd[0]))
    record = _as_record(measured, spectrum)
    problem = assemble([record], replace(opening([record], request), floor=spectrum.sd**2 / 2))
    setup = Setup(request, "auto", "profile", resolve(problem, request))
    posterior = setup.engine.posterior(Search(setup.engine).run().z if setup.start is None else setup.start)
    problem = setup.problem
    score = posterior.evaluation.llf + problem.log_jacobian - constants.PARAMETER * problem.prior.size - noise.cost
    return _Fit(setup, score, noise, _errors(measured.response, spectrum, posterior))


def _errors(response: Array, spectrum: Spectrum, posterior: Posterior) -> _Errors:
    """Correct the residuals for their leverage. A line that the fit passes through says nothing about its noise."""
    problem = posterior.problem
    lines = partial(problem.design.apply, low=0, high=2 * len(response))
    fitted = spectrum.response(problem.unit * lines(posterior.mean[:, None])[:, 0])
    leverages = posterior.variance_of(lines).reshape(2, -1).mean(axis=0) / posterior.evaluation.scale
    shares = np.maximum(1 - leverages, 1e-3)
    return _Errors(np.abs(response - fitted) ** 2 / shares, shares, np.abs(fitted) ** 2)


def _as_record(measured: Measurement, spectrum: Spectrum) -> Record:
    """Return a record as long as the horizon. Its input is a pulse of unit mean square, which only sets the units."""
    horizon = spectrum.horizon
    output = Track(spectrum.rows(measured.response)).window(0, horizon, np.nan)
    inputs = {measured.input: Track(horizon**0.5 * np.eye(1, horizon)[0])}
    timeline = measured.dt and replace(ROWS, anchor=pd.Index([0.0], name="time_s"), step=measured.dt)
    return Record(measured.output, output, inputs, {}, timeline or None, spectrum=spectrum)


def _noise_of(errors: _Errors) -> _Noise:
    """Fit the variance by gamma regressions, and choose among them by Schwarz's rule."""
    count = len(errors.squares)
    powers = errors.powers / (errors.powers.max() or 1.0) + 1e-30
    squares = errors.squares / (errors.squares.max() or 1.0) + 1e-30
    shapes = [np.ones(count), *(1 + powers / each for each in np.geomspace(powers.min() / 10, 1, 10))]
    basis = np.cos(np.pi / count * np.outer(np.arange(0.5, count), np.arange(_COSINES[-1] + 1)))
    fits = []
    for order in (order for order in _COSINES if order * _LINES <= count):
        columns = basis[:, : order + 1]
        projection = np.linalg.solve(columns.T * errors.shares @ columns, columns.T * errors.shares)
        for k, shape in enumerate(shapes):
            variances = shape * np.exp(columns @ (projection @ np.log(squares / shape)))
            for _ in range(8):  # Fisher scoring
                ratios = squares / variances
                ratios /= np.average(ratios, weights=errors.shares)
                variances = variances * np.exp(np.clip(columns @ (projection @ (ratios - 1)), -1, 1))
            fits.append(_Noise(variances, (order + (k > 0)) * math.log(2 * count) / 2))
    return min(fits, key=errors.deviance)
