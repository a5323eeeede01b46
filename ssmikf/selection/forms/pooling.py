"""Whether inputs share a prior, and if so its window and kernel. The loop then chooses the disturbance."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import kernels
from ...data.parts import part_names
from ...data.record import Record
from ...engines.base import Engine
from ...engines.choose import make_engine
from ...engines.information.several import Several
from ...kalman import covariance
from ...kernels import Kernel
from ...kernels.pooled import Pooled
from ...optimize.search import Search
from ...problem.convolutional import TooFewRows, assemble
from ...problem.filtering import ScopedCache
from ...problem.scaling import Unidentified
from ...terms.families import FAMILIES
from ...terms.noise import Noise
from ...terms.specification import Specification, choice
from .. import constants
from ..candidate import Candidate, Request
from ..look import look
from ..resolve import opening
from ..score import score
from ..setup import Setup
from .explicit import as_gaussian, gaussian_request
from .sharing import UNSEEN, Template, chosen_fit

POOLS = "auto", "none", "prior", "smooth"
Wrap = Callable[[Kernel], Pooled]
# While the outputs of one model are built. First some are "collecting" as "pilots", which then choose a "template".
sharing = ScopedCache()

_MANY = 4  # inputs, from which pooling is tried unasked
_FIRST_LAGS = 32
_MOST = 2500  # coefficients of a pool, in an automatic window
_MOST_UNASKED = 1200  # and in one that is tried unasked
_DEAD = 1e-4  # of the prior's largest variance: an automatic window stops there
_LIVELY = 0.01  # and is doubled if it ends above this
_LIVELY_WEAK = 0.04  # or this, if no tap is clear and each output is then scanned for later lags
_WEAK = 10.0  # the signal's energy for each coefficient, over the noise variance, under which no tap is clear alone


def _tuned(engine: Engine, request: Request, near: Candidate | None) -> Candidate:
    """Maximize from middling values, and from those of `near` where it has them."""
    search = Search(engine, maxiter=constants.MOST_STEPS).on(engine, constants.TOLERANCE)
    known = dict(zip(near.problem.space.names, near.z)) if near else {}
    names = engine.problem.space.names
    start = [known.get(*pair) for pair in zip(names, search.middle() if near else search.opening())]
    optimum = search.maximize(np.array(start))
    found = Candidate(engine, optimum.z, optimum.llf, request)
    found.score = found.llf - constants.PARAMETER * engine.problem.prior.size
    return found


def pooled(
    records: list[Record], request: Request, wraps: list[Wrap], most: int = _MOST, others: Sequence[list[Record]] = ()
) -> tuple[Request, Candidate]:
    """Return `request` with a window and the best of the `wraps` for their members, and the pilot fit that chose.

    `others` are the records of further outputs, with the same rows, that have a say.
    """
    members = wraps[0](kernels.DC()).members
    if len({(request.lags[name], repr(request.kernels[name]), request.listed.get(name)) for name in members}) > 1:
        raise ValueError("inputs that share a prior need the same lags and the same kernel")
    window = request.lags[members[0]]
    kernel = request.kernels[members[0]]
    gaussian = request
    if request.family in FAMILIES:
        records = [as_gaussian(record, FAMILIES[request.family]) for record in records]
        gaussian = gaussian_request(request)
    longest = max(min(max(map(len, records)) // 4, most // len(members)), 2)

    def spec_of(length: int, shared: Pooled) -> Specification:
        lags: Any = {name: asked or range(length) for name, asked in request.lags.items()}
        asked = gaussian._replace(lags=lags, kernels=request.kernels | dict.fromkeys(members, shared))
        spec = opening(records, asked)
        if others:
            return replace(spec, noise=Noise(1))
        return replace(spec, noise=replace(spec.noise, order=1)) if request.auto_noise else spec

    def fitted(length: int, shared: Pooled, near: Candidate | None = None) -> Candidate:
        spec = spec_of(length, shared)
        if near and near.spec.lags == spec.lags:
            return _tuned(near.engine.variant(near.problem.variant(spec)), request, near)
        problems = [assemble(each, spec) for each in (records, *others)]
        return _tuned(Several(problems) if others else make_engine("auto", problems[0]), request, near)

    def alive(found: Candidate, share: float) -> int:
        block = next(block for block in found.problem.prior.blocks if block.input == members[0])
        variances = covariance.variances(block.alone(found.z))
        return int(np.flatnonzero(variances >= share * variances.max())[-1]) + 1

    length = min(_FIRST_LAGS, longest)
    wrap = wraps[0]
    best = fitted(length, wrap(kernel or kernels.DC()))
    for other in wraps[1:]:
        found = fitted(length, other(kernel or kernels.DC()), best)
        best, wrap = (found, other) if found.score > best.score else (best, wrap)
    if kernel is None:
        best = max(best, fitted(length, wrap(kernels.SS()), best), key=lambda each: each.score)
    shared: Any = best.spec.kernels[members[0]]
    lively = _LIVELY_WEAK if others and _weak(best) else _LIVELY
    while window is None and alive(best, lively) == length < longest and request.initial != "nw":
        length = min(2 * length, longest)
        best = fitted(length, shared, best)
    lags = request.lags | dict.fromkeys(members, window or range(min(max(alive(best, _DEAD), 9), length)))
    start = {name: z for name, z in best.values.items() if name.startswith((f"{shared.label}.", "ar."))}
    chosen = request.kernels | dict.fromkeys(members, shared)
    return request._replace(lags=lags, kernels=chosen, start=request.start | start), best


def _evidence(setup: Setup) -> float:
    """Return the score of the model that was chosen, with a charge for the hyperparameters that `cost` leaves out."""
    found = chosen_fit(setup)
    return score(found) - constants.PARAMETER * found.problem.prior.size * (not found.spec.branches)


def _weak(fit: Candidate) -> bool:
    """Return whether no tap is clear alone."""
    part, *leads = fit.problem.prior.components
    return not leads and math.exp(fit.z[0]) * fit.problem.design.dof <= _WEAK * part.length


def _evident(pilot: Candidate) -> bool:
    """Return whether pooling wins without a search of each input.

    It does if no tap is clear alone, nothing is left at any lag, and sizes of their own would gain the inputs nothing.
    """
    spans = pilot.problem.design.spans[: len(pilot.spec.lags)]
    seen = (np.abs(np.divide(*look(pilot).scan(span.track))).max() > UNSEEN for span in spans)
    return _weak(pilot) and not any(seen) and _beats_own_sizes(pilot)


def _beats_own_sizes(pilot: Candidate) -> bool:
    part = pilot.problem.prior.components[0]
    shape = {name: value for name, value in part.values(pilot.z).items() if name != "across"}
    own: Any = dict.fromkeys(pilot.spec.lags, part.kernel.kernel.fixed(**shape))  # type: ignore[attr-defined]
    engine = pilot.engine.variant(pilot.problem.variant(replace(pilot.spec, kernels=pilot.spec.kernels | own)))
    start = np.append(np.full(len(own), pilot.z[part.index]), pilot.z[pilot.problem.noise_index])
    optimum = Search(engine, maxiter=3).maximize(start)
    return optimum.llf + engine.problem.log_jacobian - constants.PARAMETER * len(own) < pilot.score - constants.HOPELESS


def _wraps(pool: str, records: list[Record], request: Request) -> list[Wrap]:
    """Return the ways of pooling that are to be tried."""
    names = list(request.lags)
    wraps: dict[str, Wrap] = {
        "smooth": partial(Pooled, label="pooled", members=names, places=np.arange(float(len(names)))),
        "prior": partial(Pooled, label="pooled", members=names),
    }
    if choice(pool, POOLS, "pool") in wraps:
        if len(names) < 2:
            raise ValueError(f"pool={pool!r} needs several inputs, and there is only {names[0]!r}")
        return [wraps[pool]]
    window, *others = set(request.lags.values())
    plain = request.family == "gaussian" and request.initial in ("auto", "pw") and not any(request.kernels.values())
    paired = names == part_names(names[0].rpartition(".")[0])  # the parts of a complex response are usually alike
    few = (len(names) < _MANY and not paired) or len(names) * len(window or range(_FIRST_LAGS // 2)) > _MOST_UNASKED
    if pool == "none" or others or few or not plain or request.listed or _has_gaps_or_constants(records):
        return []
    return list(wraps.values())


def _template(pool: str, wraps: list[Wrap], pilots: list[list[Record]], request: Request) -> Template | None:
    """Return the prior that some outputs choose together, unless it is in doubt that they are pooled at all."""
    gaps = [np.isnan(np.concatenate([record.output for record in records])) for records in pilots]
    alike = max(([k for k, other in enumerate(gaps) if np.array_equal(other, own)] for own in gaps), key=len)
    first, *others = (pilots[k] for k in alike)
    if not others:
        return None
    try:
        asked, pilot = pooled(first, request, wraps, _MOST_UNASKED if pool == "auto" else _MOST, others)
    except (TooFewRows, Unidentified, np.linalg.LinAlgError):
        return None
    if len(pilot.problem.prior.components) > 1 or (pool == "auto" and not (_weak(pilot) and _beats_own_sizes(pilot))):
        return None
    return Template(assemble(first, opening(first, asked)), pilot.z[: pilot.problem.prior.size], pool == "auto")


def choose_pooled(choose: Callable[..., Setup], pool: str, records: list[Record], request: Request) -> Setup:
    """Make the automatic choices, with the inputs pooled as `pool` says, or if it is "auto" as the evidence does."""
    wraps = _wraps(pool, records, request)
    shared = sharing.get() or {}
    if shared.get("collecting"):
        shared["pilots"] += [records] * (bool(wraps) and not _has_gaps_or_constants(records))
        return choose(records, request, search=False)
    if not wraps:
        return choose(records, request)
    if shared.get("pilots"):
        if "template" not in shared:
            shared["template"] = _template(pool, wraps, shared["pilots"], request)
        followed = shared["template"] and shared["template"].follow(choose, records, request)
        if followed and (pool != "auto" or _weak(followed[1])):
            return followed[0]
    if pool != "auto":
        return replace(choose(records, pooled(records, request, wraps)[0]), request=request)
    try:
        asked, pilot = pooled(records, request, wraps, _MOST_UNASKED)
    except (TooFewRows, Unidentified, np.linalg.LinAlgError):
        return choose(records, request)
    setups = [] if _evident(pilot) else [choose(records, request)]
    with warnings.catch_warnings():
        if setups:  # the same data have been warned of
            warnings.simplefilter("ignore")
        setups.append(replace(choose(records, asked), request=request))
    return max(setups, key=_evidence) if len(setups) > 1 else setups[0]


def _has_gaps_or_constants(records: list[Record]) -> bool:
    """Gaps leave out rows that differ between models, whose evidence then does not compare."""
    tracks = [track.values for record in records for track in record.inputs.values()]
    return any(not np.ptp(values) > 0 for values in tracks)
