"""A process model of one response, for an input that is held between samples:

    G(s) = K exp(-L s) / (τ s + 1)        or        K exp(-L s) / (τ² s² + 2 ζ τ s + 1)

over s if the plant integrates. Its shape x is (L, log τ) or (L, log τ, log ζ), with a flat prior, and K enters
linearly. The posterior is sampled by importance about its mode.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from ...kalman.compiled import Array
from ..responses import Response
from .evidence import Evidence

_STEP = 1e-5  # of the differences in x
_TAILS = 5.0  # the degrees of freedom of the proposal
_AHEAD = 6.0  # the log odds against a negative delay, which a response at lag zero would be
_CLEAR = 4.0  # the least size of a response, in sd, whose shape is reported
_CELLS = 2**20  # rows times shapes at a time


class Process(NamedTuple):
    """Weighted draws of (K, x) as rows, in steps."""

    draws: Array
    weights: Array

    def parameters(self) -> dict[str, Array]:
        """Return the draws of what is reported."""
        gain, delay, *logs = self.draws.T
        with np.errstate(invalid="ignore"):
            poles = _poles(self.draws[:, 1:])
        out = {"gain": gain, "delay": delay, "time_constant": -1 / poles[0].real}
        if len(logs) == 1:
            return out
        frequency = np.exp(-logs[0]) / (2 * np.pi)
        return out | {"time_constant_2": -1 / poles[1].real, "frequency": frequency, "damping": np.exp(logs[1])}

    def band(self, values: Array, alpha: float) -> Array:
        """Return the median of some draws, their sd about it, and the limits of an interval."""
        if np.isnan(values).any():
            return np.full(4, np.nan)
        order = values.argsort()
        levels = self.weights[order].cumsum() - self.weights[order] / 2
        middle, lower, upper = np.interp([0.5, alpha / 2, 1 - alpha / 2], levels, values[order])
        return np.array([middle, np.sqrt(self.weights @ (values - middle) ** 2), lower, upper])

    def step(self, count: int, integrates: bool) -> Array:
        """Return the step response of the medians."""
        middle = np.array([self.band(values, 0.5)[0] for values in self.draws.T])
        if np.isnan(middle).any():
            return np.full(count, np.nan)
        steps = middle[0] * _steps(middle[None, 1:], count, integrates)[:, 0]
        return steps.cumsum() if integrates else steps


def _poles(shapes: Array) -> Array:
    """Return them with the slowest first, shape (order, k)."""
    rate = np.exp(-shapes[:, 1])
    if shapes.shape[1] == 2:
        return -rate[None]
    damping = np.exp(shapes[:, 2])
    root = np.sqrt(damping**2 - 1 + 0j) + 1e-6  # so that the poles never coincide
    return -rate * np.array([1 / (damping + root), damping + root])


def _steps(shapes: Array, count: int, integrates: bool) -> Array:
    """Return the step response for each shape at K = 1, shape (count, k); an integrator's as its rise in each step."""
    poles = _poles(shapes)
    residues = poles[::-1] / (poles[::-1] - poles) if len(poles) == 2 else np.ones(poles.shape)
    times = np.maximum(np.arange(-integrates, count)[:, None] - shapes[:, 0], 0)
    if integrates:
        return np.diff(times - sum(r * np.expm1(p * times) / p for r, p in zip(residues, poles)).real, axis=0)
    return 1 - np.real(np.asarray(sum(r * np.exp(p * times) for r, p in zip(residues, poles))))


class _Fit:
    """Least squares over shapes, with K eliminated."""

    def __init__(self, evidence: Evidence, response: Response, order: int) -> None:
        self.evidence = evidence
        self.integrates = response.integrates
        reach = min(evidence.lags, max(response.seen, 2))
        self.lower = np.array([-1.0, np.log(0.05 if order == 1 else 1 / np.pi), np.log(1e-4)])[: order + 1]
        self.upper = np.array([reach - 1.0, np.log(10 * reach), np.log(30)])[: order + 1]
        self.batch = _CELLS // (len(evidence.target) + evidence.lags) + 1

    def columns(self, shapes: Array) -> Array:
        steps = _steps(shapes, self.evidence.lags, self.integrates)
        steps[-1] = 1.0  # the last tap takes in the tail
        return self.evidence.image(np.diff(steps, axis=0, prepend=0))

    def residuals(self, shapes: Array) -> Array:
        columns = self.columns(shapes)
        target = self.evidence.target
        return target[:, None] - columns * (target @ columns / (np.sum(columns**2, axis=0) + 1e-300))

    def profile(self, shapes: Array) -> Array:
        """Return K, its sd and the sum of squares, for each shape."""
        out = []
        target = self.evidence.target
        for first in range(0, len(shapes), self.batch):
            columns = self.columns(shapes[first : first + self.batch])
            energies = np.sum(columns**2, axis=0) + 1e-300
            gains = target @ columns / energies
            out.append([gains, energies**-0.5, np.sum((target[:, None] - columns * gains) ** 2, axis=0)])
        return np.hstack(out)

    def best(self, starts: Iterable[Array]) -> tuple[Array, float]:
        """Return the best shape that is reached from some starts, and its sum of squares."""

        def slopes(x: Array) -> Array:
            table = self.residuals(np.vstack([x, x + _STEP * np.eye(len(x))]))
            return (table[:, 1:] - table[:, :1]) / _STEP

        def reached(start: Array) -> tuple[Array, float]:
            start = np.clip(start, self.lower + 1e-3, self.upper - 1e-3)
            scales = np.append(max(np.exp(start[1]), 1.0), np.ones(len(start) - 1))
            found = optimize.least_squares(
                lambda x: self.residuals(x[None])[:, 0],
                start,
                slopes,
                (self.lower, self.upper),
                x_scale=scales,
                max_nfev=40,
            )
            return found.x, 2 * found.cost

        return min(map(reached, starts), key=lambda pair: pair[1])

    def linearized(self, x: Array) -> tuple[Array, float, Array]:
        """Return the columns D for which D' times a change in the target is the change in (K, x).

        Also return the least sum of squares of the linearized model, and the x that has it.
        """
        gain = self.profile(x[None])[0, 0]
        table = self.columns(np.vstack([x, x + _STEP * np.eye(len(x))]))
        slopes = np.column_stack([table[:, 0], gain * (table[:, 1:] - table[:, :1]) / _STEP])
        # The bounds limit what the data do not.
        limits = np.diag(np.append(0, 4 / (self.upper - self.lower)))
        stacked = np.vstack([slopes, limits])
        sizes = np.linalg.norm(stacked, axis=0) + 1e-300
        directions = np.linalg.pinv(stacked / sizes).T / sizes
        residuals = self.evidence.target - gain * table[:, 0]
        move = residuals @ directions[: len(slopes)]
        return directions, np.sum((residuals - slopes @ move) ** 2), np.clip(x + move[1:], self.lower, self.upper)

    def sampled(self, x: Array, directions: Array, variance: float, uniform: Array) -> tuple[Array, Array]:
        """Return draws of (K, x) and their weights, by a Student's t proposal that adapts to the posterior.

        `variance` is that of the noise.
        """
        root = np.linalg.cholesky(variance * directions[:, 1:].T @ directions[:, 1:])
        white = special.stdtrit(_TAILS, uniform[:, 1:])
        proposal = stats.t.logpdf(white, _TAILS).sum(axis=1)
        for _ in range(5):
            shapes = x + white @ root.T
            inside = ((shapes >= self.lower) & (shapes <= self.upper)).all(axis=1)
            gains, sds, squares = self.profile(np.clip(shapes, self.lower, self.upper))
            logs = np.where(inside, -squares / (2 * variance) - proposal - _AHEAD * (shapes[:, 0] < 0), -np.inf)
            weights = special.softmax(logs)
            if 1 / np.sum(weights**2) > 0.4 * len(weights):
                break
            # A few draws may hold all the weight, so the proposal only moves part of the way.
            x = weights @ shapes
            root = np.linalg.cholesky(0.9 * (shapes - x).T * weights @ (shapes - x) + 0.1 * root @ root.T)
        draws = np.column_stack([gains + variance**0.5 * sds * special.ndtri(uniform[:, 0]), shapes])
        return draws, weights


def _starts(response: Response, order: int, count: int) -> Array:
    """Return shapes that are read off the estimated response."""
    taps = response.estimate(min(count, max(response.seen, 2)))
    taps = np.diff(taps, prepend=0) if response.integrates else taps
    steps = np.abs(taps.cumsum())
    *early, most = (np.argmax(steps >= share * steps.max()) for share in (0.02, 0.1, 0.25, 0.63))
    delays = np.unique([0, response.dead_time(), *early, np.abs(taps).argmax()]) - np.array([[0.5], [-0.25]])
    shapes = [(delay, np.log(max(most - delay, 0.5) * share)) for delay in delays.flat for share in (0.4, 1.0, 2.5)]
    if order == 1:
        return np.array(shapes)
    size = 4 * max(len(taps), 64)
    peak = max(int(np.abs(np.fft.rfft(taps, size)).argmax()), 1) * 2 * np.pi / size
    ringing = [(delay, -np.log(peak), np.log(damping)) for delay in delays.flat for damping in (0.01, 0.05, 0.2)]
    return np.array(
        ringing + [(*(each - np.log([1, 2 * ratio])), np.log(ratio)) for each in shapes for ratio in (0.5, 1.5)]
    )


def fit_process(response: Response, evidences: Iterable[Evidence], order: int) -> Process:
    """Return the posterior of a process model, from the first of the `evidences` that does not reject it."""
    for evidence in evidences:
        fit = _Fit(evidence, response, order)
        starts = np.clip(_starts(response, order, evidence.lags), fit.lower, fit.upper)
        x, squares = fit.best(starts[fit.profile(starts)[2].argsort()[:3]])
        if not evidence.rejects(squares):
            break

    # Sobol's points at the middles of their cells are the same in every run.
    power = int(np.clip(np.log2(fit.batch) + 2, 7, 9))
    uniform = stats.qmc.Sobol(2 * order + 4, scramble=False).random_base2(power) + 0.5 ** (power + 1)
    signal = fit.columns(x[None])
    sd = np.hypot(np.linalg.norm(signal) * bool(evidence.allowed), evidence.rest(signal))
    # Another input may hide the size of the whole response, and leave its start clear.
    if not (abs(evidence.target @ signal) > _CLEAR * sd or _rises(response)):
        gain, sd = response.total()
        draws = np.column_stack([gain + sd * special.ndtri(uniform[:, 0]), np.nan * uniform[:, : order + 1]])
        return Process(draws, np.full(len(draws), 1 / len(draws)))
    directions = fit.linearized(x)[0]
    errors = special.ndtri(uniform[:, order + 2 :]) @ _root_of_rest(evidence, directions[: len(evidence.target)]).T
    if not evidence.allowed:
        parts = [(np.append(fit.profile(x[None])[0], x), np.ones(len(uniform)))]
    else:
        parts = []
        for each, share, *proposal in _noises(fit, response, x) or [(fit, 1.0, x, directions, 1.0)]:
            draws, weights = each.sampled(*proposal, uniform[:, : order + 2])
            parts.append((draws, share * weights))
    draws = np.vstack([draws + errors for draws, _ in parts])
    draws[:, 1:] = np.clip(draws[:, 1:], fit.lower, fit.upper)
    weights = np.concatenate([weights for _, weights in parts])
    return Process(draws, weights / weights.sum())


def _rises(response: Response) -> bool:
    estimate, sd, _ = response.step()
    return bool((np.abs(estimate) > _CLEAR * sd).any())


def _noises(fit: _Fit, response: Response, x: Array) -> list[tuple]:
    """Return a fit for each likely variant of the noise, with its probability by Laplace's method and its proposal."""
    found = []
    logs = []
    for evidence, log in fit.evidence.variants():
        each = _Fit(evidence, response, len(x) - 1)
        directions, squares, mode = each.linearized(x)
        dof = max(len(evidence.target) - len(x) - 2, 1)
        found.append((each, mode, directions, squares / dof))
        logs.append(log - dof / 2 * np.log(squares) + np.linalg.slogdet(directions.T @ directions)[1] / 2)
    shares = special.softmax(logs) if logs else []
    return [(each, share, *proposal) for share, (each, *proposal) in zip(shares, found) if share > 0.02]


def _root_of_rest(evidence: Evidence, directions: Array) -> Array:
    """Return a root of the covariance that the fitted model adds, from the variances of the directions' sums."""
    sizes = np.linalg.norm(directions, axis=0) + 1e-300
    count = len(sizes)
    sums = (directions / sizes)[:, :, None] + (directions / sizes)[:, None]
    variances = evidence.rest(sums.reshape(len(sums), -1)).reshape(count, count) ** 2
    own = variances.diagonal() / 4
    values, vectors = np.linalg.eigh((variances - own - own[:, None]) / 2)
    return sizes[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
