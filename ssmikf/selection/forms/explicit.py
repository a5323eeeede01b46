"""The automatic choices of a problem that is written out. A Gaussian FIR chooses its windows, kernels and delays."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.record import Record
from ...engines.base import Posterior
from ...engines.explicit.laplace import solver
from ...kalman import covariance
from ...kalman.compiled import Array
from ...optimize.ascent import Optimum
from ...optimize.search import Search
from ...problem.convolutional import assemble
from ...problem.explicit.generalized import NOISE, Generalized, terms_of, write_out
from ...problem.explicit.latent import Latent, priors
from ...problem.explicit.regressors import times
from ...problem.scaling import constant_inputs
from ...terms.distributed import Lags
from ...terms.families import FAMILIES, Family
from ...terms.noise import Noise
from ...terms.specification import Specification
from ...terms.term import Term
from ..candidate import Request
from ..resolve import Alternative, Rival, Selection, opening, resolve

_FEWEST_LAGS = 8
_DEAD = 1e-4  # of the prior's largest variance


def as_gaussian(record: Record, family: Family) -> Record:
    """Return the record that stands for one with a family, where a Gaussian model looks at it."""
    sizes = record.sizes(0, len(record))
    return replace(record, output=family.as_gaussian(record.output, np.where(sizes > 0, sizes, np.nan)), weights=None)


def gaussian_request(request: Request) -> Request:
    """Return what is asked of that model: AR(1) noise about a constant, and a past that costs no rows."""
    noise = replace(request.noise, order=1, differences=0, ma=0)
    trend = "c" if request.trend == "n" else request.trend
    return request._replace(noise=noise, auto_noise=False, trend=trend, initial="auto", family="gaussian")


def _choose_lags(records: list[Record], request: Request) -> tuple[Specification, Selection | None]:
    """Return what `request` asks for with its windows, kernels and delays filled in, and the fit that chose them."""
    longest = max(map(len, records)) // 4  # rows are lost to the window
    short = {name: lags or range(min(_FEWEST_LAGS, longest) + 1) for name, lags in request.lags.items()}
    spec = replace(opening(records, request), lags=short)
    outputs = np.concatenate([record.output for record in records])
    if not gaussian_request(request).automatic or len(np.unique(outputs[~np.isnan(outputs)])) < 2:
        return spec, None
    # Under fixed noise, a season or a drift would pass for a response of thousands of lags.
    fixed = gaussian_request(request)
    request = fixed._replace(noise=request.noise, auto_noise=True) if request.auto_noise else fixed
    request = request.without_choices(constant_inputs(records, request.lags, request.initial))
    pilot = resolve(assemble(records, opening(records, request)), request, single_lags=True)
    problem = pilot.problem
    lags = dict(short)
    for name in (name for name in lags if request.lags[name] is None):
        z = np.array([(pilot.start or {})[label] for label in problem.space.names])
        block = next(block for block in problem.prior.blocks if block.input == name)
        variances = covariance.variances(block.alone(z))
        alive = int(np.flatnonzero(variances > _DEAD * variances.max())[-1])
        delay = problem.spec.delays.get(name, 0)
        lags[name] = range(max(min(max(alive, delay + _FEWEST_LAGS), longest), delay + 1) + 1)
    return replace(spec, lags=lags, kernels=problem.spec.kernels, delays=problem.spec.delays), pilot


def with_lags_chosen(problem: Latent, terms: list[Term]) -> list[Term]:
    """Choose what `Lags` terms leave open, each on its partial residuals in a first fit of `problem`."""
    engine = solver(problem)
    joint = engine.posterior(Search(engine).run().z)
    residuals = joint.engine.target - joint.fitted

    def chosen(term: Lags) -> Lags:
        fitted: Any = problem.regressors.term(term.name)
        where = problem.regressors.places[term.name][0]
        positions = fitted.timeline.locate(problem.frame.times[problem.used], "the row")
        first = int(positions.min())
        output = np.full(positions.max() + 1 - first, np.nan)
        output[positions - first] = residuals + times(problem.rows.matrix[:, where], joint.mean[where])
        output[positions[~term.acts_on(problem.frame)[problem.used]] - first] = np.nan
        weights = np.ones(len(output))
        weights[positions - first] = joint.engine.weights
        inputs = {term.name: fitted.track._replace(start=fitted.track.start - first)}
        asked = {term.name: term.asked_lags}, {term.name: term.asked_kernel}
        request = Request(*asked, Noise(), False, "c", "auto", "gaussian")
        record = Record(problem.name, output, inputs, {}, None, weights=weights if np.ptp(weights) else None)
        spec = _choose_lags([record], request)[0]
        out = term.settled_as(spec.lags[term.name], spec.kernels[term.name])
        out.delay = spec.delays.get(term.name, 0)
        return out

    return [chosen(term) if isinstance(term, Lags) and term.automatic else term for term in terms]


def resolve_family(records: list[Record], request: Request) -> Selection:
    """Choose what `request` leaves open for a FIR with a family."""
    family = FAMILIES[request.family]
    spec, pilot = _choose_lags([as_gaussian(record, family) for record in records], request)
    problem: Any = write_out(records, spec, family)
    selection = Selection(problem)
    if pilot:
        selection.tried = pilot.tried
        selection.alternatives = as_alternatives(spec, pilot.rivals, pilot.start or {})
    return _with_noise_chosen(selection, family) if request.auto_noise else selection


def _with_noise_chosen(selection: Selection, family: Family) -> Selection:
    """Keep a latent AR(1) disturbance if Schwarz's rule does."""
    plain: Any = selection.problem
    other = write_out(plain.records, replace(plain.spec, noise=replace(plain.spec.noise, order=1)), family)
    engines = solver(plain), solver(other)
    white = Search(engines[0]).run()

    def point(size: float, delta: float) -> Array:
        values = dict(zip(plain.space.names, white.z)) | {f"{NOISE}.ratio": size, f"{NOISE}.delta": math.log(delta)}
        return np.array([values[name] for name in other.space.names])

    # The Gaussian rows of the mode tell whether maximizing is worth its cost.
    faint = other.faintest(other.paths[-1])
    rough = solver(other, engines[0].eta).approximate(point(faint - 10, 1), True)
    level = rough.evaluate(point(faint - 10, 1)).llf
    starts = [point(size, delta) for size in np.linspace(faint / 2, 0, 3) for delta in (0.05, 2)]
    gain, start = max(((rough.evaluate(z).llf - level, z) for z in starts), key=lambda pair: pair[0])
    coloured = Optimum(start, white.llf + gain, 0, True)
    if gain > 1:
        coloured = Search(engines[1]).maximize(start)
    optima = white, coloured
    evidence = white.llf, coloured.llf - math.log(len(plain.used))
    best = int(evidence[1] > evidence[0])
    tried = list(selection.tried)
    for k, label in enumerate(["white", "AR(1)"]):
        row = {"step": "noise", "input": "", "candidate": label, "llf": optima[k].llf + plain.log_jacobian}
        tried.append(row | {"evidence": evidence[k] - evidence[best], "chosen": k == best})
    problem = engines[best].problem
    values = dict(zip(problem.space.names, optima[best].z.tolist()))
    return Selection(problem, values, selection.alternatives, tried, engines[best])


def _total_size(values: dict[str, float], spec: Specification, name: str) -> float:
    sizes = [z for key, z in values.items() if key.removesuffix(".snr") in spec.labels(name)]
    return float(np.logaddexp.reduce(sizes))


def as_alternatives(spec: Specification, rivals: list[Rival], piloted: dict[str, float]) -> list[Alternative]:
    """Return the Gaussian fit's other kernels and delays. Their sizes are relative to that of the one chosen."""
    alternatives = []
    for name, kernel, delay, values, weight in rivals:
        delay = min(delay, spec.lags[name][-1] - max(spec.lags[name].start, 0))
        other = replace(spec, kernels=spec.kernels | {name: kernel}, delays=spec.delays | {name: delay})
        chosen = _total_size(piloted, spec, name)
        own = {k: z - chosen * k.endswith(".snr") for k, z in values.items() if k.startswith(f"{name}.")}
        alternatives.append(Alternative(other, own, weight, name))
    return alternatives


def solved(alternatives: list[Alternative], centre: Any) -> Iterator[tuple[Posterior, float]]:
    """Yield the posterior and the weight of each of those, given the posterior of the model that was chosen."""
    problem: Generalized = centre.problem
    values = dict(zip(problem.space.names, centre.z))
    for spec, own, weight, name in alternatives:
        lagged = terms_of(spec, [])[: len(spec.lags)]
        prior, paths = priors(lagged + problem.regressors.terms[len(lagged) :])
        other = replace(problem, prior=prior, paths=paths)
        chosen = _total_size(values, problem.spec, str(name))
        moved = values | {key: z + chosen * key.endswith(".snr") for key, z in own.items()}
        z = np.clip([moved.get(label, 0.0) for label in other.space.names], other.space.lower, other.space.upper)
        yield solver(other, centre.fitted).posterior(z), weight
