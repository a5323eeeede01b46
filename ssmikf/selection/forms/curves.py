"""Inputs that do not act linearly. Either way the model stays linear in functions of the input.

"input"    y = sum of g(k) f(u(t-k)),       f found by Gauss-Newton steps under a second-order random walk
"surface"  y = sum of s(u(t-k), k),         a response at each knot of the value, under one pooled prior
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import linalg, signal

from ...data.curves import Curve, basis, knots_of
from ...data.record import Record, Track
from ...engines.base import Posterior
from ...engines.choose import make_engine
from ...kalman.compiled import Array
from ...kernels.pooled import Pooled
from ...optimize.weights import pilot_fit
from ...problem.convolutional import TooFewRows, assemble
from ...problem.scaling import Unidentified
from ...problem.taps import Taps
from ...terms.families import FAMILIES
from ...terms.gaps import fill_gaps
from ...terms.specification import choice, per_input
from ..candidate import Candidate, Request
from ..resolve import opening
from ..setup import Setup
from .explicit import as_gaussian, gaussian_request
from .pooling import pooled
from .sharing import Choose

KINDS = "input", "surface"
_KNOTS = {"input": 25, "surface": 9}
_ROWS_A_KNOT = 12
_MOST_SURFACE = 512  # coefficients, in an automatic window
_SETTLED = 0.3  # in sd, a step of the curve that counts as none
_ROUGHNESS = np.linspace(-30, 6, 73)  # the logs of the random walk's variance that are averaged over


def _with_curves(records: list[Record], curves: dict[str, Curve], like: list[Record] | None = None) -> list[Record]:
    """Return the records with the curves' series in place of their inputs, and all else as in `like`."""
    out = []
    for record, other in zip(records, like or records):
        inputs: dict[str, Track] = {}
        for name, (values, start) in record.inputs.items():
            series = curves[name].series(values) if name in curves else {name: values}
            inputs |= {label: Track(each, start) for label, each in series.items()}
        means = {name: float(np.nanmean(track.values)) for name, track in inputs.items() if record.means}
        out.append(replace(other, inputs=inputs, means=means, conventions=replace(record.conventions, curves=curves)))
    return out


def _values(records: list[Record], name: str) -> Array:
    values = np.concatenate([record.inputs[name].window(0, len(record), np.nan) for record in records])
    return values[~np.isnan(values)]


def _from_zero(request: Request) -> bool:
    """Return whether an input of zero must have no effect."""
    return request.trend == "n" or request.initial == "pw"


def _standardized(curve: Curve, u: Array) -> Curve:
    """Give a static curve the input's sd and a positive covariance with it, and let it leave its reference in place."""
    f = basis(curve.knots, u) @ curve.values[:, 0]
    scale = np.copysign(u.std() / f.std(), (f - f.mean()) @ (u - u.mean()))
    values = scale * (curve.values - basis(curve.knots, np.array(curve.reference)) @ curve.values) + curve.reference
    return curve._replace(values=values, covariance=scale**2 * curve.covariance)


def _taps(posterior: Posterior, name: str) -> Track:
    """Return a response by lag, in the user's units."""
    problem: Any = posterior.problem
    if problem.family:
        where = problem.regressors.places[name][0]
        taps = Taps.at(where, problem.spec.lags[name])(posterior.mean) / problem.regressors.scales[where.start]
    else:
        taps = problem.taps(name)(posterior.mean) * problem.unit / problem.scaling.inputs[name].scale
    return Track(taps.cumsum() if name in problem.spec.integrated else taps, problem.spec.lags[name].start)


def _regressed(setup: Setup, posterior: Posterior, columns: list[dict[str, Track]]) -> tuple[Array, Array]:
    """Return the coefficients of further regressors, by record, and their covariance, in the user's units."""
    old: Any = posterior.problem
    records = [replace(record, exog=record.exog | more) for record, more in zip(old.records, columns)]
    problem = setup.pose(records, old.spec, start=posterior.z)
    found = make_engine("auto", problem).posterior(posterior.z)
    count = len(columns[0])
    if problem.family:
        places = np.array([problem.regressors.places[name][1].start for name in columns[0]])
        units = 1 / problem.regressors.scales[places]
        offset = problem.offset[places]
    else:
        places = np.arange(problem.design.size)[-count:]
        units = problem.unit / np.array([problem.scaling.effects[name].scale for name in columns[0]])
        offset = problem.offset[places, 0]
    sums = found.variance_of(lambda theta: (theta[places, None] + theta[places]).reshape(count**2, -1)).reshape(
        count, -1
    )
    own = sums.diagonal() / 4
    return units * (found.mean[places] + offset), np.outer(units, units) * (sums - own - own[:, None]) / 2


def _stepped(setup: Setup, posterior: Posterior, records: list[Record], name: str, curve: Curve) -> tuple[Curve, float]:
    """Return a static curve after one Gauss-Newton step, and the step's length in sd.

    The response to each change of the curve joins the model as a regressor, so the taps are integrated out.
    """
    u = _values(records, name)
    weights = basis(curve.knots, u)
    now = curve.values[:, 0]
    means = weights.mean(axis=0)
    # The taps hold the curve's size. The constant holds its level, unless that is fixed at the reference.
    anchored = _from_zero(setup.request)
    level = basis(curve.knots, np.array(curve.reference)) if anchored else means
    changes = u.std() * linalg.null_space([level, (weights - means).T @ (weights - means) @ now / len(u) / u.std()])
    taps = _taps(posterior, name)
    columns = []
    for record, pads in zip(records, getattr(posterior.problem, "pads", None) or [{}] * len(records)):
        track = fill_gaps(record.inputs[name])[0]
        series = basis(curve.knots, track.values) @ changes
        series -= 0.0 if anchored or pads.get(name) is None else series[0]  # at rest, the past is the first value
        effects = signal.fftconvolve(series, taps.values[:, None], axes=0)
        own = (Track(Track(each, track.start + taps.start).window(0, len(record))) for each in effects.T)
        columns.append({f"{name} change {k}": record.pooled(each) for k, each in enumerate(own)})
    estimate, covariance = _regressed(setup, posterior, columns)
    information = linalg.pinvh(covariance)
    gaps = np.diff(curve.knots) / u.std()
    bends = np.diff(np.diff(np.eye(len(now)), axis=0) / gaps[:, None], axis=0) / np.sqrt(gaps[1:] + gaps[:-1])[:, None]
    moved = bends @ changes / u.std()
    bent = bends @ now / u.std()
    fits = []
    for log in _ROUGHNESS:
        precision = information + moved.T @ moved * np.exp(-log)
        spread = linalg.pinvh(precision, rtol=1e-15)
        step = spread @ (information @ estimate - moved.T @ bent * np.exp(-log))
        misfit = (step - estimate) @ information @ (step - estimate) + ((bent + moved @ step) ** 2).sum() * np.exp(-log)
        # The last term is a flat prior on the walk's sd.
        fits.append((-(misfit + np.linalg.slogdet(precision)[1] + len(step) * log) / 2 + log / 2, step, spread))
    heights, steps, spreads = map(np.array, zip(*fits))
    odds = np.exp(heights - heights.max())
    step = np.average(steps, axis=0, weights=odds)
    spread = np.average(spreads, axis=0, weights=odds) + np.atleast_2d(np.cov(steps.T, aweights=odds, ddof=0))
    curve = curve._replace(values=(now + changes @ step)[:, None], covariance=changes @ spread @ changes.T)
    return _standardized(curve, u), float(np.abs(step / np.sqrt(spread.diagonal())).max())


def _refined(setup: Setup, records: list[Record], curves: dict[str, Curve]) -> tuple[dict[str, Curve], int]:
    """Alternate between the static curves and the hyperparameters of one structure. Return the steps taken too."""
    curves = dict(curves)
    posterior = pilot_fit(setup.problem, setup.start)
    for count in range(12):
        longest = 0.0
        for name in (name for name, curve in curves.items() if curve.covariance is not None):
            try:
                curves[name], length = _stepped(setup, posterior, records, name, curves[name])
            except (TooFewRows, Unidentified):
                raise ValueError(f"the data cannot tell a curve of {name!r} from the rest of the model") from None
            longest = max(longest, length)
            later = _with_curves(records, curves, posterior.problem.records)
            posterior = pilot_fit(setup.pose(later, setup.problem.spec, start=posterior.z), posterior.z)
        if longest < _SETTLED:
            return curves, count
    return curves, count


def _opening_curve(records: list[Record], request: Request, name: str, line: Curve) -> Curve:
    """Return the line, or a parabola if that fits better: from the line, steps cannot find an even curve."""
    family = FAMILIES.get(request.family)
    plain = [as_gaussian(record, family) for record in records] if family else records
    window = range(min(24, max(map(len, records)) // 4) + 1)
    asked = gaussian_request(request)._replace(lags={k: lags or window for k, lags in request.lags.items()})
    u = _values(records, name)

    def llf(curve: Curve) -> float:
        own = _with_curves(plain, {name: curve})
        found = pilot_fit(assemble(own, opening(own, asked)))
        return found.evaluation.llf + found.problem.log_jacobian

    parabola = _standardized(line._replace(values=(line.values - u.mean()) ** 2), u)
    return parabola if llf(parabola) > llf(line) + 3 else line


def _read(nonlinear: Any, records: list[Record]) -> dict[str, str]:
    """Return the kind of each input that is not linear. One of two values has no curve."""
    record = records[0]
    varied = [name for name in record.inputs if len(np.unique(_values(records, name))) > 2]
    if not isinstance(nonlinear, Mapping):
        nonlinear = dict.fromkeys(varied or record.inputs, nonlinear)
    kinds = per_input(nonlinear, list(record.inputs), lambda kind: choice(kind, KINDS, "nonlinear"), "nonlinear")
    for name in (name for name, kind in kinds.items() if kind):
        if name not in varied:
            raise ValueError(f"input {name!r} takes at most two values, so it has no curve")
        if record.conventions.fills(name) and record.conventions.between[name] != "hold":
            raise ValueError(f"an input that is not linear can only be held between its stamps, and {name!r} is not")
    return {name: kind for name, kind in kinds.items() if kind}


def _surface(name: str, knots: Array, u: Array, from_zero: bool) -> Curve:
    """Return the splines of an input's surface. The reference is the knot nearest the median, or else zero."""
    middle = int(np.abs(knots - (0 if from_zero else np.median(u))).argmin())
    knots[middle] *= not from_zero
    digits = next(k for k in range(3, 18) if len({f"{knot:.{k}g}" for knot in knots}) == len(knots))
    names = [f"{name}[{knot:.{digits}g}]" for knot in np.delete(knots, middle)]
    return Curve(names, knots, np.delete(np.eye(len(knots)), middle, axis=1), float(knots[middle]))


class _Pilot(NamedTuple):
    """Records with some curves, their request, that with each surface's prior, and the fit of the last surface."""

    curves: dict[str, Curve]
    records: list[Record]
    request: Request
    asked: Request
    fit: Candidate | None

    def started(self, setup: Setup) -> Setup:
        """With a family, spare the fit its scan if the Gaussian pilot has tuned every parameter."""
        names = setup.problem.space.names
        if not (self.fit and setup.family and setup.start is None and set(names) <= set(self.fit.values)):
            return setup
        start = dict(zip(self.fit.problem.space.names, self.fit.z.tolist()))
        size = np.log(len(setup.problem.used) / setup.problem.information)  # the variance of a row's working response
        start = {name: start[name] + size * name.endswith(".snr") for name in names}
        return replace(setup, selection=replace(setup.selection, start=start))


def _pilot(records: list[Record], request: Request, curves: dict[str, Curve], like: _Pilot | None = None) -> _Pilot:
    """Choose the prior of each surface; or tune the kind of kernel that it has in `like`."""
    curved = _with_curves(records, curves)
    spread = curved[0].conventions.by_level
    lags = spread(request.lags)
    request = asked = request._replace(
        lags={name: lags[name] for name in curved[0].inputs},
        kernels=spread(request.kernels),
        listed=spread(request.listed),
    )
    fit = None
    for name, curve in curves.items():
        if curve.covariance is None:
            places = (curve.knots - curve.reference)[curve.knots != curve.reference] / np.ptp(curve.knots)
            sds = np.array([_values(curved, member).std() for member in curve.names])
            wrap = partial(Pooled, label=name, members=curve.names, places=places, sds=sds)
            if like:
                shared: Any = like.asked.kernels[like.curves[name].names[0]]
                asked = asked._replace(kernels=asked.kernels | dict.fromkeys(curve.names, shared.kernel))
            asked, fit = pooled(curved, asked, [wrap], _MOST_SURFACE)
    return _Pilot(curves, curved, request, asked, fit)


def choose_nonlinear(choose: Choose, nonlinear: Any, records: list[Record], request: Request) -> Setup:
    """Make the automatic choices, with each input's curve or surface."""
    if nonlinear is None or nonlinear == {}:
        return choose(records, request)
    rows = sum(np.count_nonzero(~np.isnan(record.output)) for record in records)
    from_zero = _from_zero(request)
    curves = {}
    crowded = {}  # between even knots, a steep rise at the extremes would make the whole spline ring
    for name, kind in _read(nonlinear, records).items():
        u = _values(records, name)
        count = int(np.clip(rows // _ROWS_A_KNOT, 4, _KNOTS[kind]))
        knots = knots_of(u, count)
        if kind == "input":
            reference = 0.0 if from_zero else float(np.clip(0, knots[0], knots[-1]))
            line = Curve([name], knots, knots[:, None], reference, np.zeros((len(knots),) * 2))
            curves[name] = _opening_curve(records, request, name, line)
            continue
        if not np.array_equal(others := knots_of(u, count, chebyshev=True), knots):
            crowded[name] = _surface(name, others, u, from_zero)
        curves[name] = _surface(name, knots, u, from_zero)
    best = _pilot(records, request, curves)
    if crowded:
        other = _pilot(records, request, curves | crowded, best)
        best = max(best, other, key=lambda pilot: cast(Candidate, pilot.fit).score)
    curves, curved, request, asked, _ = best
    if all(curve.covariance is None for curve in curves.values()):
        return best.started(replace(choose(curved, asked), request=request))
    # The search would take the errors of a wrong curve for drift, shifts or outliers, so at first it may not.
    setup = choose(curved, asked._replace(auto_noise=False))
    for turn in range(3):
        curves, steps = _refined(setup, records, curves)
        setup = choose(_with_curves(records, curves), asked)
        if steps < 2 and (turn or not asked.auto_noise):
            break
    return replace(setup, request=request)
