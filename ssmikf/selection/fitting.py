"""From a proposal to a candidate: windows that suit its decays, a scan of new terms, and a short climb."""

import math
from dataclasses import replace

import numpy as np

from ..engines.base import Engine, Evaluation
from ..engines.iterative.krylov import NotConverged
from ..engines.residuals import drawn_innovations
from ..kalman.compiled import Array
from ..optimize.search import Search
from ..optimize.tuning import tune
from ..optimize.unseen import sized_by_output
from ..problem.convolutional import Problem, TooFewRows
from ..problem.scaling import Unidentified
from ..terms.prior import Component
from ..terms.specification import Branch, Specification
from . import constants
from .candidate import Candidate, Proposal, coordinates, decay, time_constant
from .score import cost, score


def with_windows(proposal: Proposal, near: Candidate) -> Proposal:
    """Make each term on knots about as long as its prior lasts, and each window as long as its terms."""
    spec = proposal.spec
    rows = near.length
    room = int(0.48 * min(rows * len(near.problem.records), near.problem.design.dof))  # for the iterative engine
    branches = {}
    lags = dict(spec.lags)
    for name in spec.branches:
        given = near.request.lags[name]
        sized = []
        for branch, label in zip(spec.branches[name], spec.labels(name)):
            if not given and name != spec.own:
                branch = branch._replace(delay=max(branch.delay, near.request.earliest))
            if proposal.tune == "none" and branch in near.spec.branches.get(name, ()):
                sized.append(branch)  # nothing is tuned, so other knots would only change the llf
                continue
            keys = "snr", "alpha", "beta", "gamma", "omega"
            values = {key: proposal.start.get(f"{label}.{key}", math.nan) for key in keys}
            longest = given.stop - branch.delay if given else min(constants.RECORDS * rows, rows + constants.BEYOND)
            length = min(branch.length, longest)
            if branch.spacing and not given and math.isfinite(values["snr"]):
                energy = values["snr"] + math.log(rows * near.problem.scaling.inputs[name].scale ** 2)
                needed = min(max(1.5 * (max(energy, 6) + 4) * time_constant((branch, values)), 16), longest)
                if not needed <= length <= 8 * needed:
                    length = min(2 ** math.ceil(math.log2(1.2 * needed)), longest)
            if not (branch.spacing or given) and math.isfinite(values["alpha"] + values["snr"]):
                # Single lags are dear, so they end where the data can tell next to nothing about one.
                time = time_constant((branch, values))
                energy = values["snr"] + math.log(rows / time * near.problem.scaling.inputs[name].scale ** 2)
                most = max(min(room * (1 - 0.1 * (len(spec.lags) > 1)) - branch.delay, rows), min(rows, 100))
                needed = min(time * max(energy + 3, 4) + 8, most)
                slack = 4.0 if spec.reverberates(name) else 1.6  # a strong band may show such a tail for far longer
                if not needed / 1.25 <= length <= min(slack * needed, most):
                    length = max(int(needed), 1)
            if branch.carrier and abs(math.exp(values["omega"]) - branch.carrier) > 0.5 / branch.offset:
                branch = branch._replace(carrier=math.exp(values["omega"]))
            sized.append(branch._replace(length=length))
        branches[name] = tuple(sized)
    # The iterative engine takes no knots, so beside a long rough term the others get single lags too.
    rough = {name: each[0].delay + each[0].length for name, each in branches.items() if not each[0].spacing}
    if (single := sum(rough.values())) > constants.MOST_EXACT / 2 * (2 - any(p.transient for p in spec.pasts.values())):
        share = max(min((room - single) // max(len(branches) - len(rough), 1), single), 8)
        branches = {
            name: each if name in rough else tuple(Branch(b.kernel, b.delay, min(b.length, share)) for b in each)
            for name, each in branches.items()
        }
    for name, each in branches.items():
        lags[name] = near.request.lags[name] or range(max(branch.delay + branch.length for branch in each))
    floor = spec.floor
    if single > constants.MOST_EXACT / 2 and not near.rough:  # conjugate gradients would chase a noise-free record
        floor = max(floor, near.problem.unit**2 / constants.MOST_FALL)
    return proposal._replace(spec=replace(spec, branches=branches, lags=lags, floor=floor))


def fit(proposal: Proposal, near: Candidate, least: float = -math.inf, name: str = "") -> Candidate:
    """Tune a proposal. Give up early if its llf cannot reach `least`. With a `name`, other inputs' priors are held."""
    engine = near.engine_for(proposal.spec, proposal.records)
    engine.coarse = True
    problem = engine.problem
    engine.warm = near.large and proposal.tune != "both"
    z = coordinates(problem, proposal.start)
    lower = problem.space.lower.copy()
    upper = problem.space.upper.copy()
    noise = problem.noise_index
    z[noise] = np.nan_to_num(z[noise], nan=0.0) - 8 * np.isnan(z[noise]) * problem.space.log[noise]
    if proposal.size:
        index = problem.space.names.index(proposal.size)
        level = near.llf - problem.log_jacobian
        for _ in range(constants.MOST_REPEATS):
            if (drop := level - engine.evaluate(z).llf) < constants.UNNOTICED:
                break
            z[index] -= math.log(drop / constants.UNNOTICED) + 0.3
    if proposal.tune == "none":
        posterior = engine.posterior(z)
        found = Candidate(engine, z, posterior.evaluation.llf, near.request)
        found.posterior = posterior
        found.work = work(problem.spec, problem, 1 + 2 * bool(proposal.size), 1)
        return found
    if proposal.tune not in ("all", "closely"):
        lower[noise] = upper[noise] = z[noise]
    for part in problem.prior.components if name and proposal.tune == "prior" else ():
        if part.owner != name:
            own = slice(part.index, part.shape.stop)
            lower[own] = upper[own] = z[own]
    search = Search(engine, lower, upper, constants.MOST_STEPS).on(
        engine, constants.TOLERANCE / (12 if proposal.tune == "closely" else 1)
    )
    search.thorough = False
    search.least = least - problem.log_jacobian
    if new := [part for part in problem.prior.components if np.isnan(z[part.index : part.shape.stop]).any()]:
        if not (engine.direct and all(part.knots for part in new)):
            search.lower = np.fmax(z, lower)
            search.upper = np.fmin(z, upper)
            z = tune(search).z
            search.lower = lower
            search.upper = upper
        else:
            z = _scanned(engine, z, new, search)
    if proposal.tune == "both":
        search.least, least = -math.inf, search.least
        z = tune(search, z).z
        search.lower = problem.space.lower
        search.upper = problem.space.upper
        search.least = least
    optimum = tune(search, z)
    found = Candidate(engine, sized_by_output(engine, optimum.z, ()), optimum.llf, near.request)
    found.converged = proposal.tune == "closely" or (noise.start == noise.stop and len(problem.spec.lags) == 1)
    steps = (optimum.steps + 2) * (1 + (proposal.tune == "both")) + 8 * bool(new)
    passes = 1 + (proposal.tune != "prior") * (
        min(steps, 1 + problem.noise.order / 2) if problem.noise.autoregressive else steps
    )
    found.work = work(problem.spec, problem, steps, passes)
    return found


def work(spec: Specification, near: Problem, steps: int, passes: float) -> float:
    """Estimate the seconds that so many steps take, and so many passes over the rows. A clock would not repeat."""
    rows = len(near.design.rows)
    branches = [branch for each in spec.branches.values() for branch in each]
    given = sum(len(lags) for name, lags in spec.lags.items() if name not in spec.branches)
    lags = given + sum(branch.length for branch in branches)
    sizes = (
        math.log(1 + b.length * b.spacing) / b.spacing * (1 + bool(b.carrier)) if b.spacing else b.length
        for b in branches
    )
    size = given + sum(sizes) * (1 + any(past.transient for past in spec.pasts.values()))
    size = size if too_large(spec, near) else min(size, 2 * constants.MOST_EXACT)
    filters = 1 + spec.noise.order / 3 if spec.noise.autoregressive else 2 + len(spec.noise.parameters)
    each_row = size * (1e-10 * min(size, 250) + 6e-9 * filters)
    if spec.noise.autoregressive and (8 * lags**2 < rows * size or not any(branch.spacing for branch in branches)):
        each_row = 1e-7 * (1 + len(spec.lags)) ** 2
        passes = 1  # correlations serve
    step = 1e-4 * (2 + 2 * (len(branches) or len(spec.lags))) + 8e-11 * size**3
    return steps * step + passes * (6e-4 + rows * each_row)


def too_large(spec: Specification, near: Problem) -> bool:
    """Return whether a model has too many single lags for an exact engine, and does not suit the iterative one."""
    taps = sum(len(lags) for name, lags in spec.lags.items() if not any(b.spacing for b in spec.branches.get(name, ())))
    return taps > constants.MOST_EXACT and not (spec.noise.autoregressive and 2 * taps < near.design.dof)


def fitted(proposal: Proposal, near: Candidate, best: float = -math.inf, name: str = "") -> Candidate | None:
    """Return a scored candidate, or None if the data are too few for it or it cannot be solved.

    One whose llf compares with its neighbour's is given up once it cannot come near the score `best`.
    """
    specs = (proposal.spec, near.spec)
    least = -math.inf
    ours, theirs = (
        (s.polynomial, s.shifts, s.cycles, [max(s.onset(k), 1) for k in s.pasts if s.pasts[k][1]]) for s in specs
    )
    if not proposal.records and ours[:3] == theirs[:3] and max([1, *ours[3]]) == max([1, *theirs[3]]):
        least = near.llf + best - near.score + cost(specs[0], near.problem) - cost(specs[1], near.problem)
    try:
        found = fit(proposal, near, least - constants.HOPELESS, name)
        if found.llf > near.llf + found.problem.design.dof / 2 and _feigned(found):
            return None
        found.score = score(found)
    except (TooFewRows, Unidentified, NotConverged, np.linalg.LinAlgError):
        return None
    return found if math.isfinite(found.score) else None


def _feigned(found: Candidate) -> bool:
    """Return whether a fit is far worse than its llf says. Under a very wide prior, cancellation can hide that."""
    llf = found.posterior.evaluation.llf + found.problem.log_jacobian
    return llf < found.llf - found.problem.design.dof / 4 or bool(np.mean(drawn_innovations(found.posterior) ** 2) > 3)


def _scanned(engine: Engine, z: Array, parts: list[Component], search: Search) -> Array:
    """Return the best of a few decays for some terms, each at about its best size by MacKay's update."""
    sizes = [part.index for part in parts]
    best = (-math.inf, z)
    z = z.copy()
    z[sizes] = np.where(np.isnan(z[sizes]), 1.0, z[sizes])
    longest = max(part.length for part in parts) / constants.RECORDS
    for time in np.geomspace(0.5, max(longest, 2), int(math.log(max(longest, 2)) / 1.3) + 2):
        for part in parts:
            z[part.shape] = [decay(part.kernel, time).get(h.name, z[k]) for h, k in zip(part.hypers, part.shape)]
        for _ in range(6):
            approximation = search.rough_likelihood(z)
            moves, gains = np.transpose([_resize(approximation, search.blocks[part]) for part in parts])
            best = max(best, (approximation.llf, z.copy()), key=lambda pair: pair[0])
            z[sizes] += np.clip(1.3 * moves, -2, 6)
            if gains.sum() < 0.5 or approximation.llf + 8 * gains.sum() < best[0]:
                break
        z[sizes] = np.maximum(z[sizes], -2.0)
    return np.nan_to_num(best[1])


def _resize(approximation: Evaluation, block: int) -> tuple[float, float]:
    determined, length = np.maximum(approximation.pulls[block], 1e-3) if approximation.pulls else (1.0, 0.1)
    move = math.log(length / determined)
    return move, (length - determined * (1 + move)) / 2
