"""From a proposal to a candidate: windows that suit its decays, a scan of new terms, and a short climb."""

import math
from dataclasses import replace

import numpy as np

from ..engines.base import Engine, Glance
from ..kalman.compiled import Array
from ..optimize.search import Search
from ..optimize.tuning import tune
from ..terms.prior import Component
from . import constants
from .candidate import Candidate, Proposal, coordinates, decay, time_constant


def with_windows(proposal: Proposal, near: Candidate) -> Proposal:
    """Make each term on knots about as long as its prior lasts, and each window as long as its terms."""
    spec, rows = proposal.spec, near.length
    branches, lags = {}, dict(spec.lags)
    for name in spec.branches:
        given, sized = near.request.lags[name], []
        for branch, label in zip(spec.branches[name], spec.labels(name)):
            values = {key: proposal.start.get(f"{label}.{key}", math.nan) for key in ("snr", "alpha", "beta", "omega")}
            longest = given.stop - branch.delay if given else min(constants.RECORDS * rows, rows + constants.BEYOND)
            length = min(branch.length, longest)
            if branch.spacing and not given and math.isfinite(values["snr"]):
                energy = values["snr"] + math.log(rows * near.problem.scaling.inputs[name].scale ** 2)
                needed = min(max(1.5 * (max(energy, 6) + 4) * time_constant((branch, values)), 16), longest)
                if not needed <= length <= 8 * needed:
                    length = min(2 ** math.ceil(math.log2(1.2 * needed)), longest)
            if branch.carrier and abs(math.exp(values["omega"]) - branch.carrier) > 0.5 / branch.offset:
                branch = branch._replace(carrier=math.exp(values["omega"]))
            sized.append(branch._replace(length=length))
        branches[name] = tuple(sized)
        lags[name] = given or range(max(branch.delay + branch.length for branch in sized))
    return proposal._replace(spec=replace(spec, branches=branches, lags=lags))


def fit(proposal: Proposal, near: Candidate, least: float = -math.inf) -> Candidate:
    """Tune a proposal. Give up early if its llf cannot reach `least`."""
    engine = near.engine_for(proposal.spec, proposal.records)
    engine.coarse, problem = True, engine.problem
    z = coordinates(problem, proposal.start)
    lower, upper, noise = problem.space.lower.copy(), problem.space.upper.copy(), problem.noise_index
    z[noise] = np.nan_to_num(z[noise], nan=0.0) - 8 * np.isnan(z[noise]) * problem.space.log[noise]
    if proposal.tune == "none":
        posterior = engine.posterior(z)
        found = Candidate(engine, z, posterior.evaluation.llf, near.request)
        found.posterior = posterior
        return found
    if proposal.tune == "prior":
        lower[noise] = upper[noise] = z[noise]
    search = Search(engine, lower, upper, constants.MOST_STEPS).on(engine, constants.TOLERANCE)
    search.thorough, search.least = False, least - problem.log_jacobian
    if new := [part for part in problem.prior.components if np.isnan(z[part.index : part.shape.stop]).any()]:
        if not (engine.direct and all(part.knots for part in new)):
            search.lower, search.upper = np.fmax(z, lower), np.fmin(z, upper)
            z = tune(search).z
            search.lower, search.upper = lower, upper
        else:
            z = _scanned(engine, z, new, search)
    summit = tune(search, z)
    return Candidate(engine, summit.z, summit.llf, near.request)


def _scanned(engine: Engine, z: Array, parts: list[Component], search: Search) -> Array:
    """Return the best of a few decays for some terms, each at about its best size by MacKay's update."""
    sizes, best = [part.index for part in parts], (-math.inf, z)
    z = z.copy()
    z[sizes] = np.where(np.isnan(z[sizes]), 1.0, z[sizes])
    longest = max(part.length for part in parts) / constants.RECORDS
    for time in np.geomspace(0.5, max(longest, 2), int(math.log(max(longest, 2)) / 1.3) + 2):
        for part in parts:
            z[part.shape] = [decay(part.kernel, time).get(h.name, z[k]) for h, k in zip(part.hypers, part.shape)]
        for _ in range(6):
            glance = search.glance(z)
            moves, gains = np.transpose([_resize(glance, search.blocks[part]) for part in parts])
            best = max(best, (glance.llf, z.copy()), key=lambda pair: pair[0])
            z[sizes] += np.clip(1.3 * moves, -2, 6)
            if gains.sum() < 0.5 or glance.llf + 8 * gains.sum() < best[0]:
                break
        z[sizes] = np.maximum(z[sizes], -2.0)
    return np.nan_to_num(best[1])


def _resize(glance: Glance, block: int) -> tuple[float, float]:
    determined, length = np.maximum(glance.pulls[block], 1e-3) if glance.pulls else (1.0, 0.1)
    move = math.log(length / determined)
    return move, (length - determined * (1 + move)) / 2
