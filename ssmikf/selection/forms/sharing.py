"""Outputs that share their pooled inputs share the search too.

A few of them choose a window, a kernel and its shape together, as a template. Each output keeps its own size and
noise, and takes the template unless it responds at some other lag, or a score test says that another shape is better.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.linalg import blas

from ...data.record import Record, Track
from ...engines.information.diagonal import Basis, Diagonal, prior_root
from ...engines.information.moments import square
from ...engines.iterative.burg import fit_track, prediction_gains
from ...engines.residuals import innovations
from ...kalman.compiled import Array
from ...optimize.search import Search
from ...problem.convolutional import Problem, assemble
from .. import constants
from ..candidate import Candidate, Request
from ..resolve import Selection, opening
from ..setup import Setup

Choose = Callable[[list[Record], Request], Setup]

UNSEEN = 6.0  # in sd, what the residuals' correlation with an input must pass at some lag to pay for an echo
_STEP = 1e-4  # of the differences in the shape
_DAMPING = 0.1  # keeps a Newton step within a few units where the data say nothing of a parameter


def chosen_fit(setup: Setup) -> Candidate:
    """Return the model that was chosen, at its best hyperparameters."""
    engine = setup.engine
    z = Search(engine).run().z if setup.start is None else setup.start
    return Candidate(engine, z, engine.evaluate(z).llf, setup.request)


class Template:
    """The pooled prior of a problem at the hyperparameters `z`, for any output of the same inputs.

    With `sizes`, an output must also have no use for a size for each input.
    """

    def __init__(self, problem: Problem, z: Array, sizes: bool) -> None:
        part = problem.prior.components[0]
        self.kernel = part.kernel.fixed(**part.values(z))
        self.lags: Any = problem.spec.lags
        self.size = z[:1]
        self.test = _ScoreTest(problem, z, sizes)
        self._shared: _Shared | None = None

    def follow(self, choose: Choose, records: list[Record], request: Request) -> tuple[Setup, Candidate] | None:
        """Choose an output's disturbance under this prior, and fit it. Return None if the prior does not suit."""
        asked = request._replace(lags=self.lags, kernels=dict.fromkeys(self.lags, self.kernel))
        problem = assemble(records, opening(records, asked))
        if problem.effects.start != self.test.count:
            return None
        if self._shared is None or not self._shared.serves(problem):
            self._shared = _Shared(problem, self.test)
        shared = self._shared
        if not Diagonal.refusal(problem):
            engine = Diagonal(problem, shared.basis)
            z, llf, *_ = Search(engine).maximize(self.size)
            fit = Candidate(engine, z, llf, request)
            errors = _errors(fit)
            if not request.auto_noise or _undisturbed(errors, problem.design.rows):
                selection = Selection(problem, dict(zip(problem.space.names, z.tolist())), engine=engine)
                passes = self.test.passes(fit, engine.products, shared.precision, engine.variances(z))
                return (
                    (Setup(request, "auto", "profile", selection), fit) if passes and shared.exhausts(errors) else None
                )
            asked = asked._replace(start=fit.values)
        setup = replace(choose(records, asked), request=request)
        fit = chosen_fit(setup)
        return (setup, fit) if self.test.passes_alone(fit) and shared.exhausts(_errors(fit)) else None


class _Precision(NamedTuple):
    """W = G - P diag(v) P', for any v. With them, for each dK, the trace of G dK and the diagonal of P' dK P."""

    gram: Array
    pushed: Array
    traces: Array
    diagonals: Array


class _ScoreTest:
    """Whether one Newton step from a fit's prior would gain less than its parameters cost. See `engines.score`."""

    def __init__(self, problem: Problem, z: Array, sizes: bool) -> None:
        self.problem = problem
        self.z = np.append(0.0, z[1:])
        self.count = problem.effects.start
        # Scaling the taps E θ of one input gives dK = (E K + K E) / 2. Each row is the diagonal of one E.
        self.picks = np.zeros((len(problem.spec.lags) * sizes, self.count))
        for pick, columns in zip(self.picks, problem.design.columns):
            pick[columns] = 1.0

    @cached_property
    def slopes(self) -> list[Array]:
        """K at a size of one, its derivative in each shape parameter, and independent taps for what those miss."""
        steps = _STEP * np.eye(len(self.z))[self.problem.prior.components[0].shape]
        centre, *others = (square(prior_root(self.problem, self.z + step).T) for step in (0.0, *steps))
        return [centre, *((other - centre) / _STEP for other in others), centre.diagonal().mean() * np.eye(self.count)]

    def precision(self, gram: Array, pushed: Array) -> _Precision:
        """Do the part of the work that is cubic, which outputs may share."""
        pushed = pushed[: self.count]
        plain = [np.einsum("ij,ij->i", gram[: self.count, : self.count], slope) for slope in self.slopes]
        fitted = [pushed * blas.dgemm(1.0, slope.T, pushed) for slope in self.slopes]
        traces = np.append(np.sum(plain, axis=1), self.picks @ plain[0])
        diagonals = np.vstack([*(each.sum(axis=0) for each in fitted), self.picks @ fitted[0]])
        return _Precision(gram[: self.count], pushed, traces, diagonals)

    def passes(self, fit: Candidate, products: Array, precision: _Precision, variances: Array) -> bool:
        """Test an output, given its Z'y and its v."""
        engine: Any = fit.engine
        size = math.exp(fit.z[0])
        alpha = products[: self.count] - precision.gram @ fit.posterior.mean
        moved = np.array([slope @ alpha for slope in self.slopes])
        moved = size * np.vstack([moved, (self.picks * moved[0] + (self.picks * alpha) @ self.slopes[0]) / 2])
        along = moved @ precision.pushed
        information = (moved @ precision.gram)[:, : self.count] @ moved.T - (along * variances) @ along.T
        traces = size * (precision.traces - precision.diagonals @ variances)
        found = engine.scored(fit.posterior.evaluation, traces, moved @ alpha, information)
        lower = np.linalg.cholesky(found.curvature + _DAMPING * np.eye(len(moved)))
        gains = np.cumsum(np.linalg.solve(lower, found.gradient) ** 2) / 2  # of the first one, two, ... parameters
        return all(
            gains[k - 1] < constants.PARAMETER * (k - 1) + constants.HOPELESS for k in (len(self.slopes), len(moved))
        )

    def passes_alone(self, fit: Candidate) -> bool:
        """Test an output whose noise gives it a G of its own."""
        engine: Any = fit.engine
        posterior: Any = fit.posterior
        bordered = engine.moments.whitened(fit.z[fit.problem.noise_index]).gram
        gram = bordered[:-1, :-1]
        precision = self.precision(gram, blas.dgemm(posterior.evaluation.scale**-0.5, gram, posterior.root))
        return self.passes(fit, bordered[-1], precision, np.ones(len(gram)))


class _Shared:
    """What is computed once for the outputs that have the same design."""

    def __init__(self, problem: Problem, test: _ScoreTest) -> None:
        self.problem = problem
        self.test = test
        length = int(problem.design.rows[-1]) + 1
        inputs = np.array([span.track.window(0, length) for span in problem.design.spans[: len(problem.spec.lags)]])
        self.size = fft.next_fast_len(2 * length, real=True)
        self.spectra = fft.rfft(inputs.astype(np.float32), self.size).conj()
        self.limits = UNSEEN * np.sqrt(np.cumsum(inputs**2, axis=1)[:, ::-1] + 1e-6 * length)

    def serves(self, problem: Problem) -> bool:
        """Return whether another output has this design."""
        ours = self.problem.design
        pairs = zip(ours.spans, problem.design.spans)
        same_rows = ours.size == problem.design.size and np.array_equal(ours.rows, problem.design.rows)
        return same_rows and all(np.array_equal(one.track.values, other.track.values) for one, other in pairs)

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.problem)

    @cached_property
    def precision(self) -> _Precision:
        return self.test.precision(self.basis.gram, self.basis.pushed)

    def exhausts(self, errors: Array) -> bool:
        """Return whether standard normal errors follow no input, at any lag."""
        products = fft.irfft(fft.rfft(errors.astype(np.float32), self.size) * self.spectra, self.size)
        return bool((np.abs(products[:, : self.limits.shape[1]]) <= self.limits).all())


def _errors(fit: Candidate) -> Array:
    """Return the standardized innovations on the grid of time."""
    rows = fit.problem.design.rows
    posterior = fit.posterior
    errors = np.zeros(rows[-1] + 1)
    errors[rows] = innovations(posterior, posterior.mean[:, None])[:, 0] / posterior.evaluation.scale**0.5
    return errors


def _undisturbed(errors: Array, rows: Array) -> bool:
    """Return whether no autoregression, outlier, level shift, cycle or slope would gain what the score charges."""
    count = len(rows)
    order = min(constants.MOST_ORDER, count // 15)
    gains = count * prediction_gains(fit_track(Track(errors), order, order, len(errors)))
    before = np.arange(1, count)
    shift = (np.cumsum(errors[rows])[:-1] ** 2 * count / (before * (count - before))).max() / 2
    cycle = np.abs(fft.rfft(errors, fft.next_fast_len(4 * len(errors), real=True))).max() ** 2 / count
    line = rows - rows.mean()
    return bool(
        (gains <= np.arange(order + 1) * math.log(count)).all()
        and np.abs(errors).max() ** 2 / 2 < constants.OUTLIER
        and max(shift, cycle - constants.EFFECT) < constants.EFFECT + math.log(count)
        and abs(np.einsum("i,i", line, errors[rows])) < constants.CLEAR * line.std() * count**0.5
    )
