"""The automatic choices of a panel. A pilot fit gives the windows and transients, and evidence the rest."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ... import kernels
from ...data.panel import Panel
from ...engines.explicit.laplace import solver
from ...kalman import covariance
from ...kalman.compiled import Array
from ...optimize.search import Search
from ...problem.explicit.generalized import NOISE, terms_of
from ...problem.explicit.latent import priors
from ...problem.explicit.panel import UNIT, History, Tails, pose_panel
from ...problem.taps import Taps
from ...terms.families import FAMILIES
from ...terms.specification import TRANSIENT, Specification
from .. import constants
from ..candidate import Request, Values

_MOST_LAGS = 600  # of all inputs together, in the pilot fit
_DEAD = 1e-4  # of the prior's largest variance
_FAINT = 0.01  # a variance, over the noise's, that is not worth a term


class Fit(NamedTuple):
    """A structure, its engine, and the z by name that maximizes its likelihood."""

    spec: Specification
    tails: Tails | None
    engine: Any
    values: Values
    llf: float

    @property
    def z(self) -> Array:
        """`values` in order."""
        return np.array([self.values[name] for name in self.engine.problem.space.names])

    def taps(self, name: str) -> tuple[Array, Array]:
        """Return an input's taps and their sd, in the user's units over the noise's sd."""
        posterior = self.engine.posterior(self.z)
        regressors = self.engine.problem.regressors
        where = regressors.places[name][0]
        taps = Taps.at(where, self.spec.lags[name])
        unit = regressors.scales[where.start] * posterior.evaluation.scale**0.5
        return taps(posterior.mean) / unit, posterior.variance_of(taps) ** 0.5 / unit


def _tuned(spec: Specification, tails: Tails | None, engine: Any, start: Values, held: Values) -> Fit:
    """Maximize from `start`, or after a scan if that lacks a parameter."""
    space = engine.problem.space
    held = held | {f"{UNIT}.ratio": math.log(engine.problem.diffuse)}
    lower, upper = ([held.get(*pair) for pair in zip(space.names, ends)] for ends in (space.lower, space.upper))
    search = Search(engine, np.array(lower), np.array(upper))
    search.tolerance = constants.TOLERANCE / 10
    z = np.array([(start | held).get(name, np.nan) for name in space.names])
    optimum = search.run() if np.isnan(z).any() else search.maximize(z)
    return Fit(spec, tails, engine, dict(zip(space.names, optimum.z.tolist())), optimum.llf)


def _alive(pilot: Fit, name: str) -> range:
    """Return the lags before the prior has died away."""
    problem = pilot.engine.problem
    variances = covariance.variances(next(b for b in problem.prior.blocks if b.input == name).alone(pilot.z))
    alive = np.flatnonzero(variances > min(_DEAD * variances.max(), _FAINT / problem.information))
    return range(min(max(alive[-1] + 1, 9), len(variances)))


def _tails(pilot: Fit, spec: Specification, histories: dict[str, History]) -> tuple[Tails | None, float]:
    """Return the shape of the transients, and the log of their first variance over the noise's."""
    roots = {}
    for name, lags in spec.lags.items():
        if spec.initial == "auto" and lags[-1] > 0:
            taps = np.pad(pilot.taps(name)[0], (max(lags.start, 0), 0))[max(-lags.start, 0) :]
            roots[name] = histories[name].tail(taps[1 : lags.stop])
    variances = {name: (root**2).sum(axis=1) for name, root in roots.items()}
    size = sum(each[0] for each in variances.values())
    if size < _FAINT:
        return None, 0.0
    together = sum((root[1:] * root[:-1]).sum() for root in roots.values())
    most = sum(np.sqrt(each[1:] * each[:-1]).sum() for each in variances.values())
    memory = float(np.clip(together / (most or 1.0), 0, 1))
    return Tails({name: each / size for name, each in variances.items()}, memory), math.log(size)


def _with_priors_chosen(best: Fit, request: Request) -> Fit:
    """Try a smoother kernel and a delay for each input, on the whitened rows of `best`."""
    problem = best.engine.problem
    rows = best.engine.posterior(best.z).engine
    held = dict(list(best.values.items())[problem.noise_index.start :])
    others = problem.regressors.terms[len(best.spec.lags) :]

    def with_prior(spec: Specification, start: Values) -> Fit:
        prior, paths = priors(terms_of(spec, [])[: len(spec.lags)] + others)
        return _tuned(spec, best.tails, rows.variant(replace(problem, prior=prior, paths=paths)), start, held)

    def score(fit: Fit) -> float:
        delays = sum(constants.DELAY + math.log(delay) for delay in fit.spec.delays.values() if delay)
        return fit.llf - constants.PARAMETER * len(fit.values) - delays

    top = with_prior(best.spec, best.values)
    for name in (name for name, kernel in request.kernels.items() if kernel is None):
        onset = int(np.argmax(np.abs(np.divide(*best.taps(name)))[max(-best.spec.lags[name].start, 0) :] > 3))
        if onset:
            top = max(top, with_prior(replace(top.spec, delays=top.spec.delays | {name: onset}), top.values), key=score)
        smooth = replace(top.spec, kernels=top.spec.kernels | {name: kernels.SS()})
        top = max(top, with_prior(smooth, {}), key=score)
    return top


def choose_panel(panel: Panel, histories: dict[str, History], request: Request) -> Fit:
    """Choose what `request` leaves open."""

    def fitted(spec: Specification, tails: Tails | None, start: Values, near: Fit | None = None) -> Fit:
        problem = pose_panel(panel, histories, spec, tails, FAMILIES.get(request.family))
        same = near and problem.family and np.array_equal(problem.used, near.engine.problem.used)
        return _tuned(spec, tails, solver(problem, near.engine.eta if near and same else None), start, {})

    # Lags past the end of a unit are not seen, but the prior carries a slow response on over them.
    longest = max(history.table.shape[1] for history in histories.values())
    window = range(min(longest // 2 if request.initial == "nw" else 2 * longest, _MOST_LAGS // len(histories)) + 1)
    lags = {name: asked or window for name, asked in request.lags.items()}
    chosen = {name: request.kernels[name] or kernels.DC() for name in lags}
    pilot = fitted(Specification(lags, chosen, request.noise, request.trend, request.initial), None, {})
    spec = replace(pilot.spec, lags={name: request.lags[name] or _alive(pilot, name) for name in lags})
    tails, size = _tails(pilot, spec, histories)
    start = pilot.values | {f"{TRANSIENT}.ratio": size}
    best = fitted(spec, tails, start, pilot)
    if request.auto_noise:
        joint = pilot.engine.posterior(pilot.z)  # transients could hide coloured noise
        errors = (joint.engine.target - joint.fitted) * joint.engine.weights**0.5
        pairs = np.diff(joint.problem.rows.positions) == 1
        # Taking out each unit's mean lowers the correlation of white noise.
        correlation = (errors[1:] * errors[:-1])[pairs].sum() / (errors @ errors) + joint.problem.count / len(errors)
        if correlation * pairs.sum() ** 0.5 > constants.CLEAR - 1:
            start |= {
                f"{NOISE}.ratio": 1.0,
                f"{NOISE}.delta": math.log(-math.log(np.clip(1.2 * correlation, 0.3, 0.95))),
            }
            coloured = fitted(replace(spec, noise=replace(spec.noise, order=1)), tails, start, best)
            best = coloured if coloured.llf > best.llf + math.log(len(errors)) / 2 else best
    top = _with_priors_chosen(best, request) if None in request.kernels.values() else best
    return best if top.spec is best.spec else top._replace(engine=None)
