"""What a few parameters are fitted to: least squares, |target - image(taps)|², over one input's taps from lag zero.

Where it can be, that is the likelihood of the data under the fitted noise, so that no prior on the taps biases the
parameters. If the data reject the model's form, their likelihood would favour whichever frequencies have least noise.
Then, and where there is no such likelihood, it is the distance from the estimated response.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...engines.base import Linear, Posterior
from ...kalman.compiled import Array, seeded
from ...optimize.weights import pilot_fit
from ...problem.convolutional import Problem, assemble
from ...problem.design import Design
from ...problem.rows import resting_value
from ...problem.taps import Taps
from ...terms.specification import Past
from ..inference.regression import Regression
from ..mixture import Mixture
from ..responses import Response

_DRAWS = 4
_TRANSIENT = 30.0  # the most, in noise variances, that a transient which is only noise may explain
_SURE = 5000  # rows, past which the noise's uncertainty is left out
_SHIFTS = np.array([-1.5, 0.0, 1.5, 3.0, 4.5, 6.5])  # in sd; a flexible response hides persistence and never adds any


class Evidence(NamedTuple):
    """A problem of least squares.

    Attributes
    ----------
    lags : int
        How many taps `image` takes.
    target : ndarray
    image : callable
    rest : callable
        For some columns D, the sd of each entry of D' target that comes from the fitted model and not from noise.
    allowed : float or None
        The largest sum of squares that a right model could leave. It is None if the target has no noise of its own.
    variants : callable
        Yields the same with noise that is less or more persistent, each with the log of its prior and determinants.
    """

    lags: int
    target: Array
    image: Linear
    rest: Callable[[Array], Array]
    allowed: float | None
    variants: Callable[[], Iterable[tuple["Evidence", float]]] = tuple

    def rejects(self, squares: float) -> bool:
        """Return whether a model that leaves this sum of squares has the wrong form."""
        return self.allowed is not None and squares > self.allowed


def evidences(response: Response, name: str, plain: bool, summed: bool) -> Iterator[Evidence]:
    """Yield problems to try in turn, until one does not reject the model. The last never does.

    The data serve if the fit is `plain`: its bands rest on its noise model. With `summed`, the distance is that
    between step responses.
    """
    posterior = response.terms[0].mixture.members[0]
    problem: Any = posterior.problem
    direct = plain and len(response.terms) == 1 and isinstance(problem, Problem)
    if direct and not problem.spec.own and not problem.design.forgotten:
        if (resting := _at_rest(posterior, name)) is not None:
            yield _of_data(Response.of(resting.problem, Mixture.single(resting), name), name)
        yield _of_data(response, name)
    yield _of_response(response, summed)


def _at_rest(posterior: Posterior, name: str) -> Posterior | None:
    """Return the fit without an input's transient, if the input opens with a plateau and the data allow that.

    A flexible transient may be no more than noise, and would take the plateau's evidence of the level with it.
    """
    problem = posterior.problem
    past = problem.spec.pasts.get(name)
    if not (past and past.transient and all(resting_value(r.inputs[name].values) is not None for r in problem.records)):
        return None
    spec = replace(problem.spec, pasts=problem.spec.pasts | {name: Past("first", 0.0)})
    resting = pilot_fit(assemble(problem.records, spec, problem.scaling), posterior.z)
    excess = problem.design.dof * math.log(resting.evaluation.scale / posterior.evaluation.scale)
    return resting if excess < _TRANSIENT else None


class _Whitening:
    """The map to rows in which the noise at `z` is standard normal, and which the flat effects cannot explain."""

    def __init__(self, regression: Regression, z: Array) -> None:
        posterior = regression.posterior
        self.regression = regression
        self.z = z
        self.sd = math.sqrt(posterior.evaluation.scale * (1 + 2 / (posterior.problem.df + 1)))
        white, logdet = regression.whiten(np.column_stack([regression.controls(), regression.residual]), z)
        vectors, values, _ = np.linalg.svd(white[:, :-1], full_matrices=False)
        kept = values > 1e-10 * values.max(initial=0)
        self.basis = vectors[:, kept]
        self.logdet = logdet + 2 * np.log(values[kept]).sum()

    def __call__(self, columns: Array) -> Array:
        white = self.regression.whiten(columns, self.z)[0] / self.sd
        return white - self.basis @ (self.basis.T @ white)


def _of_data(response: Response, name: str) -> Evidence:
    """All other coefficients but the flat effects stay at their estimates."""
    mixture, taps, unit = response.terms[0]
    posterior = mixture.members[0]
    problem = posterior.problem
    design = problem.design
    regression = Regression.of(posterior)
    count = max(response.support, response.lags.stop)
    span = taps.spans[0][0]._replace(lags=range(count), knots=None, kept=None)
    alone = Design([span], 0, design.target, design.rows, design.starts)
    low = int(design.rows[0])
    fitted = _Whitening(regression, posterior.z)

    mean = posterior.mean[:, None]
    own = regression.owned(name)[:, None]
    others = ~own
    others[problem.effects] = False
    output = regression.residual + regression.times(own * mean)
    freedom = np.sum(fitted(regression.times(posterior.draw(seeded(7), _DRAWS) - mean)) ** 2) / _DRAWS
    allowed = np.sum(fitted(regression.residual) ** 2) + freedom + 12 + 6 * math.sqrt(2 * freedom)

    def under(whitened: _Whitening) -> Evidence:
        def image(taps: Array) -> Array:
            return whitened(alone.apply(taps / unit, low, int(design.rows[-1]) + 1)[design.rows - low])

        def rest(columns: Array) -> Array:
            if not others.any():
                return np.zeros(columns.shape[1])
            return mixture.linear(lambda theta: columns.T @ whitened(regression.times(others * theta)))[1]

        return Evidence(count, whitened(output)[:, 0], image, rest, allowed)

    def variants() -> Iterator[tuple[Evidence, float]]:
        """The first partial autocorrelation, tanh z, has a flat prior."""
        index = problem.noise_index.start
        sd = min(math.cosh(posterior.z[index]) / math.sqrt(design.dof), 0.4)
        for shift, width in zip(_SHIFTS, np.gradient(_SHIFTS)):
            z = posterior.z.copy()
            z[index] = min(z[index] + shift * sd, problem.space.upper[index])
            whitened = _Whitening(regression, z)
            yield under(whitened), math.log(width / math.cosh(z[index]) ** 2) - whitened.logdet / 2

    plain = under(fitted)
    return plain._replace(variants=variants) if problem.noise.order and design.dof < _SURE else plain


def _of_response(response: Response, summed: bool) -> Evidence:
    start = response.lags.start
    count = max(response.support, response.lags.stop)
    shown = min(max(min(2 * response.extent(0.95), response.seen), 8) if summed else count, count)
    whole = response.over(range(start, count))

    def from_zero(taps: Array) -> Array:
        return np.pad(taps[max(-start, 0) :], [(max(start, 0), 0), (0, 0)])

    def unscaled(taps: Array) -> Array:
        # The gain weighs as much as all the rest.
        return np.vstack([taps[:shown].cumsum(axis=0), shown**0.5 * taps.sum(axis=0)]) if summed else taps

    estimate, sd = whole.linear(lambda taps: unscaled(from_zero(taps)))
    size = np.sqrt(np.mean(sd[: response.extent(0.95)] ** 2)) + 1e-300

    def rest(columns: Array) -> Array:
        def reader(model: Response) -> Callable[[Taps, Array], Array]:
            def read(taps: Taps, theta: Array) -> Array:
                values = from_zero(taps.over(whole.lags)(theta))
                if model.integrates != response.integrates:
                    values = values.cumsum(axis=0) if model.integrates else np.diff(values, axis=0, prepend=0)
                return columns.T @ unscaled(values) / size

            return read

        return response.read(reader).sd

    return Evidence(count, estimate / size, lambda taps: unscaled(taps) / size, rest, None)
