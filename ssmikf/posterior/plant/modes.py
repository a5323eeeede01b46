"""The modes of one response: after its dead time, g(k) = the sum of Re(c exp(s k)), with s = ω (-ζ + i √(1 - ζ²)).

Realizations of the estimated taps propose the poles, the Bayesian information criterion picks their number, and least
squares refines them. Their covariance is that of the linearized fit.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from ...kalman.compiled import Array
from ..responses import Response
from .evidence import Evidence

MOST_STATES = 40
_PATIENCE = 8  # orders that are tried after the best
_FREE = 3  # taps about the onset, which need not follow the poles
_FASTEST = 5.0  # decay in one step
_VAGUE = np.array([0.25, 0.6])  # the sd of log ω and log ζ beyond which a mode is no finding


class Modes(NamedTuple):
    """The logarithms of each mode's ω, in radians per step, and ζ, and their sd, shape (modes, 2); and its share."""

    logs: Array
    sd: Array
    shares: Array


class _Sum:
    """Linear least squares at some poles. x holds the logarithms of their decay rates, then of the pairs' angles."""

    def __init__(self, evidence: Evidence, onset: int, poles: Array) -> None:
        self.evidence = evidence
        self.first = max(onset - 1, 0)
        pairs = poles[poles.imag > 0]
        singles = poles[poles.imag == 0].real
        self.pairs = len(pairs)
        self.signs = np.append(np.zeros(self.pairs), np.pi * (singles < 0))
        rates = -np.log(np.abs(np.append(pairs, singles)) + 1e-300)
        self.start = np.log(np.append(np.clip(rates, 1e-7, _FASTEST), np.clip(np.angle(pairs), 1e-7, np.pi)))

    def exponents(self, x: Array) -> Array:
        rates, angles = np.split(np.exp(x), [len(self.signs)])
        return -rates + 1j * np.append(angles, self.signs[self.pairs :])

    def waves(self, x: Array) -> tuple[Array, Array]:
        """Return the lags since the last free tap, and exp(s k) for each pole."""
        lags = np.arange(self.evidence.lags)[:, None] - self.first - _FREE
        return lags, np.exp(np.maximum(lags, 0) * self.exponents(x)) * (lags >= 0)

    def solved(self, x: Array) -> tuple[Array, Array, Array]:
        """Return each pole's c, an orthonormal basis of the columns, and the residuals."""
        waves = self.waves(x)[1]
        free = np.eye(len(waves), _FREE, -self.first)
        columns = self.evidence.image(np.hstack([waves.real, -waves.imag[:, : self.pairs], free]))
        sizes = np.linalg.norm(columns, axis=0) + 1e-300
        left, values, right = np.linalg.svd(columns / sizes, full_matrices=False)
        kept = values > 1e-9 * values[0]
        scores = self.evidence.target @ left[:, kept]
        real, imaginary, _ = np.split(scores / values[kept] @ right[kept] / sizes, [len(self.signs), len(x)])
        amplitudes = real + 1j * np.pad(imaginary, (0, len(real) - self.pairs))
        return amplitudes, left[:, kept], self.evidence.target - left[:, kept] @ scores

    def slopes(self, x: Array) -> Array:
        """Return Kaufman's Jacobian of the fitted values."""
        amplitudes, basis, _ = self.solved(x)
        lags, waves = self.waves(x)
        exponents = self.exponents(x)
        moved = lags * waves * amplitudes
        columns = self.evidence.image(
            np.hstack([moved.real * exponents.real, -(moved.imag * exponents.imag)[:, : self.pairs]])
        )
        return columns - basis @ (basis.T @ columns)

    def refined(self) -> Array:
        """Return the x of least squares."""
        upper = np.log(np.append(np.full(len(self.signs), _FASTEST), np.full(self.pairs, np.pi)))
        start = np.minimum(self.start, upper - 1e-6)
        bounds = np.full(len(start), -17.0), upper
        return optimize.least_squares(
            lambda x: -self.solved(x)[2], start, self.slopes, bounds, max_nfev=25, ftol=1e-6
        ).x


def _chosen(evidence: Evidence, onset: int, transition: Array) -> _Sum:
    """Return the truncation of a balanced realization that has the best criterion."""
    rows = len(evidence.target)
    models = []
    criteria: list[float] = []
    for order in range(1, min(len(transition), max(rows // 4, 1)) + 1):
        models.append(_Sum(evidence, onset, np.linalg.eigvals(transition[:order, :order]).astype(complex)))
        squares = np.sum(models[-1].solved(models[-1].start)[2] ** 2) + (0 if evidence.allowed else rows)
        criteria.append(rows * np.log(squares + 1e-300) + 2 * order * np.log(rows))
        if order > np.argmin(criteria) + _PATIENCE:
            break
    return models[np.argmin(criteria)]


def fit_modes(response: Response, evidences: Iterable[Evidence], transition: Array) -> Modes:
    """Return the modes that oscillate, strongest first, given the `transition` of a balanced realization."""
    onset = response.dead_time()
    for evidence in evidences:
        model = _chosen(evidence, onset, transition)
        x = model.refined()
        if not evidence.rejects(np.sum(model.solved(x)[2] ** 2)):
            break
    while True:
        logs, sd, shares = _described(model, x)
        vague = (sd > _VAGUE).any(axis=1)
        # Two poles that share one peak are both vague, though the peak is sharp. So the weaker goes.
        poles = model.exponents(x)[: model.pairs]
        close = np.abs(poles.imag - poles.imag[:, None]) < -2 * (poles.real + poles.real[:, None])
        spare = np.flatnonzero(vague & (close & (shares > shares[:, None])).any(axis=1))
        if len(spare) == 0:
            break
        kept = np.exp(np.delete(model.exponents(x), spare[shares[spare].argmin()]))
        kept.imag[model.pairs - 1 :] = 0.0
        model = _Sum(evidence, onset, kept)
        x = model.refined()
    # A pair whose damping could as well be critical may be two lags.
    found = np.flatnonzero(~vague & (logs[:, 1] + 2 * sd[:, 1] < 0))
    found = found[np.argsort(-shares[found])]
    return Modes(logs[found], sd[found], shares[found])


def _described(model: _Sum, x: Array) -> Modes:
    """Return every pair of poles at `x`."""
    if not model.pairs:
        return Modes(np.empty((0, 2)), np.empty((0, 2)), np.empty(0))
    evidence = model.evidence
    amplitudes, _, residuals = model.solved(x)
    rows = len(residuals)
    exponents = model.exponents(x)[: model.pairs]
    damping = -exponents.real / np.abs(exponents)

    # A ridge keeps the variance of a pole that the data do not determine finite, and large.
    inverse = np.linalg.pinv(np.vstack([model.slopes(x), 0.1 * np.eye(len(x))]))
    rates = inverse[: model.pairs]
    frequencies = damping[:, None] ** 2 * rates + (1 - damping[:, None] ** 2) * inverse[len(model.signs) :]
    directions = np.vstack([frequencies, rates - frequencies]).T
    noise = 1.0 if evidence.allowed else residuals @ residuals / rows  # else what the modes leave unexplained
    variances = noise * np.sum(directions[:rows] ** 2, axis=0) + np.sum(directions[rows:] ** 2, axis=0)
    sd = np.sqrt(variances + evidence.rest(directions[:rows]) ** 2).reshape(2, -1).T

    energies = np.sum((model.waves(x)[1] * amplitudes).real ** 2, axis=0)
    logs = np.log(np.column_stack([np.abs(exponents), damping]))
    return Modes(logs, sd, (energies / energies.sum())[: model.pairs])
