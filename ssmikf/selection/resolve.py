"""From a request to a model: the opening candidates, the loop, and the form that the request asks the result in."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .. import kernels
from ..data.record import Record, Track
from ..engines.base import Engine, Posterior
from ..kernels import Kernel
from ..optimize.weights import gap_costs, with_student_weights
from ..problem.convolutional import Problem, TooFewRows, assemble
from ..problem.filtering import reusing_columns
from ..problem.rows import rounding
from ..problem.scaling import Unidentified
from ..progress import watching
from ..terms.specification import TRANSIENT, Specification
from . import constants
from .candidate import (
    Candidate,
    Proposal,
    Request,
    Values,
    coordinates,
    engine_of,
    time_constant,
    with_noise,
    with_terms,
)
from .fitting import fit, fitted, with_windows, work
from .loop import PROPOSERS, Loop
from .partial import transplanted
from .proposers import reverberant
from .proposers.responses import first_term
from .score import first_past, score

TRIED = ["step", "input", "candidate", "llf", "evidence", "chosen"]  # the keys of a row of `Selection.tried`


class Alternative(NamedTuple):
    """Another model for the bands, with its odds beside the chosen one. With an `input`, only that response differs."""

    spec: Specification
    values: Values
    odds: float
    input: str | None = None


class Rival(NamedTuple):
    """Another kernel or delay for one input of a model of counts, its z by name, and its share of the posterior."""

    name: str
    kernel: Kernel
    delay: int
    values: dict[str, float]
    weight: float


@dataclass
class Selection:
    """The chosen problem, its z by name, its alternatives, and rows for a table of what was tried.

    `engine` and `solved`, the posteriors of alternatives by their place, spare work that the search has done.
    """

    problem: Problem
    start: dict[str, float] | None = None
    alternatives: list[Alternative] = field(default_factory=list)
    tried: list[dict[str, Any]] = field(default_factory=list)
    engine: Engine | None = None
    solved: dict[int, Posterior] = field(default_factory=dict)
    rivals: list[Rival] = field(default_factory=list)
    score: float = -math.inf


def opening(records: list[Record], request: Request) -> Specification:
    """Return what was asked for, with a few single lags in place of an automatic window."""
    chosen = {name: request.kernels[name] or kernels.DC() for name in request.lags}
    if request.initial == "est":
        chosen[TRANSIENT] = request.kernels[TRANSIENT] or next(iter(chosen.values()))
    lags = {name: window or range(2) for name, window in request.lags.items()}
    return Specification(lags, chosen, request.noise, request.trend, request.initial, listed=request.listed)


def resolve(problem: Problem, request: Request, single_lags: bool = False) -> Selection:
    """Choose what `request` leaves open, given the problem of `opening`. With `single_lags` the result has no knots."""
    gappy = any(np.isnan(track.values).any() for record in problem.records for track in record.inputs.values())
    if not (request.automatic or gappy or request.family == "t"):
        return Selection(problem)
    with watching("choosing the model"), reusing_columns():
        outlines = {} if problem.spec.own else reverberant.outlines(problem.records, request)
        previewed = None if outlines else _previewed(problem, request)
        loop = _searched(previewed or _opened(problem, request, outlines=outlines))
        if gappy:
            loop = _restarted(loop, loop.best.changed("all", gap_costs=gap_costs(loop.best.posterior)))
        selection = _selected(loop)
        if (asked := _as_asked(loop.best, request, single_lags)) is not None:
            loop = _restarted(loop, asked)
            searched = selection
            selection = replace(_selected(loop), rivals=_rivals(searched))
        if request.family == "t":
            z = np.array([(selection.start or {})[name] for name in selection.problem.space.names])
            heavy = with_student_weights(engine_of(selection.problem).posterior(z))
            start = dict(zip(heavy.problem.space.names, heavy.z.tolist()))
            return Selection(heavy.problem, start, selection.alternatives, selection.tried)
    return selection


def _previewed(problem: Problem, request: Request) -> Candidate | None:
    """Return a long record's first candidate from a search of its first rows, if nothing in them is slow."""
    rows = constants.PREVIEW
    heads = []
    if max(map(len, problem.records)) < 3 * rows or request.start or problem.records[0].spectrum:
        return None
    for record in problem.records:
        inputs = {
            name: Track(values[: rows - start], start).trimmed()
            for name, (values, start) in record.inputs.items()
            if start < rows / 2
        }
        if any(
            name not in inputs or not np.nanvar(inputs[name].values) > np.nanvar(track.values) / 3
            for name, track in record.inputs.items()
        ):
            return None
        heads.append(replace(record, output=record.output[:rows], inputs=inputs, given=None))
    try:
        loop = Loop(_opened(assemble(heads, problem.spec), request))
    except (TooFewRows, Unidentified):
        return None
    if not loop.step("reverberation"):
        loop.run()
    if (best := loop.best).rough:  # slow terms would be dear on so many rows, and give way to single lags at once
        return _opened(problem, request, constants.MOST_EXACT // 4)
    if (
        best.persistence > constants.LEAP
        or any(_reach(best, name) > rows / 8 for name in best.spec.branches)
        or best.spec.integrated
    ):
        return None
    # So long a record can spare its first rows, which is cheaper than a transient.
    settling = {
        name: min(2 * best.spec.reach(name).stop, rows // 2) for name, past in best.spec.pasts.items() if past.transient
    }
    finer = {
        k: tuple(b._replace(spacing=min(b.spacing, constants.SPACINGS[1])) for b in each)
        for k, each in best.spec.branches.items()
    }
    first = fitted(
        best.changed("all", shifts=(), slope=False, settling=settling, branches=finer), _Start(problem, request)
    )
    if first:
        first.work = min(first.work, 2 * constants.WORK / constants.FEWEST_FITS)  # little is left to search for
    return first


def _opened(problem: Problem, request: Request, longest: int = 2**40, outlines: dict | None = None) -> Candidate:
    """Return the better of two first fits with any decay within `longest` lags, from white and from slow noise."""
    records = problem.records
    # The search sees the inputs in an order that the data fix, so that the order of the call changes nothing.
    spec = replace(problem.spec, lags={name: problem.spec.lags[name] for name in _ranked(records[0])})
    free = [k for k in spec.lags if not (request.lags[k] and request.kernels[k]) and spec.lags[k].stop > 0]
    if free and None in request.lags.values() and request.initial in ("nw", "est"):
        spec = replace(spec, initial="auto")  # until the windows are known
    if free or request.auto_noise:
        floor = max(constants.PRECISION * problem.unit**2, max(rounding(r.output) for r in records) ** 2 / 12)
        spec = replace(spec, floor=max(floor, spec.floor))
    pasts = {name: first_past(records[0].inputs[name].values) for name in free if spec.initial == "auto"}
    proposal = Proposal(replace(spec, pasts=pasts), request.start, "all")
    for name in free:
        proposal = with_terms(proposal, name, [first_term(max(spec.lags[name].start, 0), longest)])
    near = _Start(problem, request)
    if outlines:
        return reverberant.opened(proposal, near, outlines)
    options = [with_windows(proposal, near)]
    if request.auto_noise and request.start and not free:
        options = [with_noise(options[0], replace(spec.noise, order=1), {}, 1.0)]
    elif request.auto_noise and len(problem.design.rows) >= 15:
        options = [with_noise(options[0], replace(spec.noise, order=1), {"ar.L1": first}, 1.0) for first in (0.0, 1.3)]
        options[0] = options[0]._replace(tune="both")
    found: list[Candidate] = []
    for option in options:
        found.append(fit(option, found[0] if found else near))
        found[-1].score = score(found[-1])
    return max(found, key=lambda each: each.score)


class _Start(Candidate):
    """Stands in for a neighbour before anything is fitted."""

    large = False

    def __init__(self, problem: Problem, request: Request) -> None:
        self.problem = problem
        self.spec = problem.spec
        self.request = request
        self.llf = self.score = 0.0

    def engine_for(self, spec: Specification, records: list[Record] | None) -> Engine:
        return engine_of(assemble(self.problem.records, spec))


def _ranked(record: Record) -> list[str]:
    def likeness(name: str) -> float:
        pair = np.array([record.inputs[name].window(0, len(record), np.nan), record.output])
        pair = pair[:, ~np.isnan(pair).any(axis=0)]
        pair -= pair.sum(axis=1, keepdims=True) / max(pair.shape[1], 1)
        return -abs(pair[0] @ pair[1]) / (np.linalg.norm(pair[0]) + 1e-300)

    return sorted(record.inputs, key=likeness) if len(record.inputs) > 1 else list(record.inputs)


def _searched(first: Candidate) -> Loop:
    loop = Loop(first)
    loop.run()
    return loop


def _restarted(loop: Loop, proposal: Proposal) -> Loop:
    """Search on from a model whose rows differ, so that no earlier score compares with it."""
    try:
        first = fit(proposal, _Start(loop.best.problem, loop.best.request))
    except TooFewRows:
        return loop
    first.score = score(first)
    later = _searched(first)
    later.tried[:0] = loop.tried
    return later


def _reach(best: Candidate, name: str) -> int:
    """Return the lag by which each term's prior sd has fallen to a few thousandths."""
    ends = [b.delay + min(b.length, int(12 * time_constant((b, v))) + 8) for b, v in best.terms(name)]
    return min(max(ends), best.spec.lags[name].stop)


def _as_asked(best: Candidate, request: Request, single_lags: bool) -> Proposal | None:
    """Propose single lags for a kernel that was named, and windows that the asked treatment of the past can afford."""
    spec = best.spec
    every = single_lags or spec.initial != request.initial
    names = [name for name in spec.branches if every or request.kernels[name]]
    if not names:
        return None
    lags = dict(spec.lags)
    chosen = dict(spec.kernels)
    delays = {}
    start = dict(best.values)
    longest = int(best.length * {"nw": 1 / 3, "est": 1}.get(request.initial, 3)) + 1
    for name in names:
        branches = spec.branches[name]
        lags[name] = request.lags[name] or range(min(_reach(best, name), longest))
        delays[name] = min(branches[0].delay, lags[name][-1]) - max(lags[name].start, 0)
        alike = len({branch.delay for branch in branches}) == 1 and not request.kernels[name]
        if alike:
            chosen[name] = kernels.Sum(*(b.kernel for b in branches)) if len(branches) > 1 else branches[0].kernel
        else:
            start = {label: z for label, z in start.items() if label.rpartition(".")[0] not in spec.labels(name)}
    kept = {name: each for name, each in spec.branches.items() if name not in names}
    pasts = spec.pasts if request.initial == "auto" else {}
    changes: Any = {"lags": lags, "kernels": chosen, "delays": delays, "branches": kept, "pasts": pasts}
    return Proposal(replace(spec, initial=request.initial, **changes), start, "all")


def _selected(loop: Loop) -> Selection:
    """Weigh the candidates, and give each automatic window room for what its alternatives put beyond it."""
    best = loop.best
    weighed = []
    for about in dict.fromkeys(entry.input for entry in loop.entries):
        entries = sorted((entry for entry in loop.entries if entry.input == about), key=lambda entry: -entry.gap)
        kinds = [(entry.step, *entry.spec.integrated) for entry in entries]
        entries = [e for k, e in enumerate(entries) if kinds[:k].count(kinds[k]) < PROPOSERS[e.step].members]
        integrating = np.array([bool(set(entry.spec.integrated) - set(best.spec.integrated)) for entry in entries])
        faint = np.array([entry.beside for entry in entries])
        gaps = np.minimum([entry.gap for entry in entries] + (constants.INTEGRATOR - constants.OPEN) * integrating, 0.0)
        odds = np.exp(np.where(faint | integrating, constants.FAINT_TEMPER, constants.TEMPER) * gaps)
        # What is allowed for beside the best would be beside its rivals too.
        odds[faint] *= 1 + odds[~faint].sum()
        least = constants.LEAST_WEIGHT * (1 + odds.sum())
        most = max(constants.MOST_MEMBERS * 2 // max(len(best.spec.lags), 2), 2) if about else constants.MOST_MEMBERS
        weighed += [(entries[k], odds[k]) for k in np.argsort(-odds, kind="stable")[:most] if odds[k] > least]
    weighed.sort(key=lambda pair: -pair[1])
    alternatives: list[Alternative] = []
    solved = {}
    lags = dict(best.spec.lags)
    for name in (name for name in best.spec.branches if not best.request.lags[name]):
        left = np.abs(best.problem.taps(name)(best.posterior.mean)[::-1]).cumsum()
        lags[name] = lags[name][: max(best.length, int(np.count_nonzero(left > 1e-3 * left[-1])))]
        if best.spec.reverberates(name):  # room for the faint tail that its bands allow for
            lags[name] = range(max(lags[name].stop, min(4 * lags[name].stop, best.length // 2)))
    spare = loop.budget / 2
    for entry, chance in weighed:
        spec = entry.spec
        values = entry.values
        if entry.posterior is None:
            spec, values, *_ = transplanted(best.changed(), str(entry.input), spec, values)
            if (spare := spare - work(spec, best.problem, 1, 2)) < 0:
                continue
        else:
            solved[len(alternatives)] = entry.posterior
        alternatives.append(Alternative(spec, values, float(chance), entry.input))
        for name in (name for name in spec.branches if chance > 0.02 and not best.request.lags[name]):
            room = min(spec.lags[name].stop, best.length)
            if best.sees(name):
                room = min(room, best.length // 2, 4 * best.spec.lags[name].stop + 64)
            lags[name] = range(max(lags[name].stop, room, spec.onset(name) + 4))
    for name in best.spec.integrated:
        lags[name] = range(max(lags[name].stop, best.length))
    spec = replace(best.spec, lags={name: lags[name] for name in best.request.lags})
    if list(spec.lags) == list(lags):
        engine = best.engine.variant(replace(best.problem, spec=spec))
    else:
        engine = engine_of(assemble(best.problem.records, spec, best.problem.scaling))
    engine.coarse = False
    engine.warm = True
    start = dict(zip(best.problem.space.names, best.z.tolist()))
    return Selection(engine.problem, start, alternatives, loop.tried, engine, solved, score=best.score)


def _rivals(selection: Selection) -> list[Rival]:
    """Return the alternatives that differ only in the kernel or delay of one single term."""
    spec = selection.problem.spec
    found = []
    total = 1 + sum(each.odds for each in selection.alternatives)
    for other, values, odds, _ in selection.alternatives:
        names = [name for name, branches in other.branches.items() if branches[0][:2] != spec.branches[name][0][:2]]
        if len(names) == 1 and len(other.branches[names[0]]) == len(spec.branches[names[0]]) == 1:
            name = names[0]
            (kernel, delay, *_) = other.branches[names[0]][0]
            size = {f"{name}.snr": values[f"{name}.snr"] + 2 * math.log(selection.problem.scaling.inputs[name].scale)}
            found.append(Rival(name, kernel, delay - max(spec.lags[name].start, 0), values | size, odds / total))
    return found


def solve(alternative: Alternative, problem: Problem) -> Posterior:
    """Return an alternative's posterior on the records of the chosen problem."""
    other = assemble(problem.records, replace(alternative.spec, df=problem.spec.df, gap_costs=problem.spec.gap_costs))
    return engine_of(other).posterior(coordinates(other, alternative.values))
