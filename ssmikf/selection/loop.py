"""The loop: each proposer in turn offers neighbours of the best candidate, until none of them does better."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..engines.base import Posterior
from ..engines.choose import make_engine
from ..terms.problem import TooFewRows, assemble
from ..terms.rows import Driver, usable_rows
from ..terms.scaling import Unidentified
from ..terms.specification import Specification
from . import constants, disturbances, echoes, origins, resonances, responses
from .candidate import Candidate, Proposal, Values, coordinates, with_terms
from .fitting import fit, with_windows
from .score import cost, score, unexplained

# By name: the proposer, and what it needs to be left to it: an input's "response", the "past" or the "noise".
PROPOSERS: dict[str, tuple[Callable[..., Iterator[Proposal]], str]] = {
    "echo": (echoes.echoes, "response"),
    "outliers": (disturbances.outliers, "noise"),
    "delay": (responses.delays, "response"),
    "resonance": (resonances.resonances, "response"),
    "integrator": (origins.integrators, "response"),
    "past": (origins.pasts, "past"),
    "knots": (responses.resolutions, "response"),
    "rough": (echoes.roughness, "response"),
    "effect": (disturbances.effects, "noise"),
    "noise": (disturbances.noises, "noise"),
    "decay": (responses.decays, "response"),
    "kernel": (responses.shapes, "response"),
    "prune": (responses.pruning, "response"),
    "tail": (origins.tails, "response"),
    "drift": (origins.drifts, "noise"),
}
_HEDGES = "tail", "drift"


class Entry(NamedTuple):
    """A candidate that the bands may use. With an `input` it was fitted to that one alone, and has no posterior."""

    spec: Specification
    values: Values
    gap: float  # its score less the best's
    hedge: bool
    input: str | None
    posterior: Posterior | None


class Loop:
    """One search. `best` is the candidate with the highest score so far, and `tried` has a row for every one."""

    def __init__(self, best: Candidate) -> None:
        self.best = best
        self.entries: list[Entry] = []
        self.tried: list[dict[str, Any]] = []
        self._seen: dict[tuple, float] = {}
        self._alone: dict[str, Candidate] = {}

    def run(self) -> None:
        """Search to the end."""
        ran = dict.fromkeys(PROPOSERS, -math.inf)
        for last in [False] * constants.MOST_ROUNDS + [True]:
            due = [step for step in PROPOSERS if step not in _HEDGES and self.best.score > ran[step] + constants.STALE]
            for step in _HEDGES if last or not due else PROPOSERS:
                hedge = step in _HEDGES
                if self.best.score > ran[step] + constants.STALE * (not hedge) and hedge == (last or not due):
                    for _ in range(constants.MOST_ROUNDS):
                        if not self._step(step):
                            break
                    ran[step] = self.best.score

    def _step(self, step: str) -> bool:
        """Try one proposer, and return whether the best changed."""
        (proposer, needs), best = PROPOSERS[step], self.best
        if needs != "response":
            return (needs == "past" or best.request.auto_noise) and self.offer(step, "", proposer(best))
        if len(best.spec.lags) == 1:
            return any(self.offer(step, name, proposer(best, name)) for name in best.spec.branches)
        # With several inputs each is judged on what the others leave, and the winners are then tried together.
        winners = []
        for name in best.spec.branches:
            alone = self._alone[name] = self._alone.get(name) or _alone(best, name)
            if found := self._compare(step, name, alone, proposer(alone, name)):
                winners.append((found.score - alone.score, name, found))
        winners.sort(key=lambda winner: -winner[0])
        joint = best.changed()
        for _, name, found in winners[::-1]:
            joint = transplanted(joint, name, found.spec, found.values)
        singles = [transplanted(best.changed(), name, found.spec, found.values) for _, name, found in winners[:2]]
        if len(winners) and any(
            np.any(a.outliers != b.outliers) if len(a.outliers) == len(b.outliers) else True
            for a, b in zip(winners[0][2].problem.records, best.problem.records)
        ):
            records = [
                replace(r, outliers=a.outliers) for r, a in zip(best.problem.records, winners[0][2].problem.records)
            ]
            singles[0] = singles[0]._replace(records=records)
        return bool(winners) and (
            len(winners) > 1 and self.offer(step, "", iter([joint])) or self.offer(step, "", iter(singles))
        )

    def offer(self, step: str, name: str, proposals: Iterator[Proposal]) -> bool:
        """Fit some neighbours of the best, and take the highest if it is better."""
        old, found = self.best, self._compare(step, name, self.best, proposals)
        if found is None:
            return False
        for _ in range(3):  # tuning may call for other windows
            proposal = with_windows(found.changed("all"), found)
            if proposal.spec.branches == found.spec.branches and (_ or not found.spec.noise.parameters):
                break
            found = max(
                found,
                _fitted(proposal, found, -math.inf) or found,
                key=lambda each: each.score + 0.5 * (each is not found),
            )
        gain, moved = (
            found.score - old.score,
            {k for k in old.spec.branches if _response(old.spec, k) != _response(found.spec, k)},
        )
        self.entries.append(Entry(old.spec, old.values, 0.0, False, None, old.posterior))
        self.entries = [
            entry._replace(gap=entry.gap - gain * (entry.input is None or entry.input in moved))
            for entry in self.entries
            if not entry.hedge and _key(entry.spec) != _key(found.spec) and _outliers(old) == _outliers(found)
        ]
        self.entries = [entry for entry in self.entries if entry.gap > -constants.HOPELESS]
        self.best, self._alone = found, {}
        return True

    def _compare(self, step: str, name: str, base: Candidate, proposals: Iterator[Proposal]) -> Candidate | None:
        """Fit neighbours of `base`, keep those that the bands may need, and return the highest if it beats `base`."""
        top, first, hedges = base, len(self.tried), []
        for proposal in proposals:
            proposal = with_windows(proposal, base)
            key = _key(proposal.spec), _outliers(base), len(base.spec.lags)
            known = self._seen.get(key, -math.inf) > self.best.score - constants.STALE or key[0] == _key(base.spec)
            if known and not proposal.odds and not proposal.records and step != "decay":
                continue
            self._seen[key] = self.best.score
            if (found := _fitted(proposal, base, top.score)) is None:
                continue
            gap = found.llf - base.llf if proposal.odds else found.score - base.score
            if proposal.odds:
                hedges.append((gap, proposal))
            if (
                _outliers(found) == _outliers(base)
                and gap > -constants.HOPELESS
                and (proposal.odds or key[0] != _key(base.spec))
            ):
                own = base is self.best
                gap = gap + math.log(proposal.odds) / constants.TEMPER if proposal.odds else gap
                entry = Entry(
                    found.spec,
                    found.values,
                    gap,
                    bool(proposal.odds),
                    None if own else name,
                    found.posterior if own else None,
                )
                self.entries.append(entry)
            self.tried.append(_row(step, name, found, gap))
            if not proposal.odds and found.score > max(top.score, base.score + constants.GAIN):
                top, self.tried[-1]["chosen"] = found, True
                for row in self.tried[first:-1]:
                    row["chosen"] = False
        gap, proposal = max(hedges, key=lambda pair: pair[0], default=(0.0, None))
        if proposal and gap > constants.PARAMETER:
            return self._compare(step, name, base, iter([proposal._replace(tune="all", odds=0.0)]))
        return None if top is base else top


def _fitted(proposal: Proposal, near: Candidate, best: float) -> Candidate | None:
    """Return a scored candidate, or None if the data are too few for it or double precision too coarse."""
    same_rows = not proposal.records and all(proposal.spec.onset(k) <= 1 >= near.spec.onset(k) for k in near.spec.pasts)
    same_rows &= (proposal.spec.polynomial, proposal.spec.shifts, proposal.spec.cycles) == (
        near.spec.polynomial,
        near.spec.shifts,
        near.spec.cycles,
    )
    least = (
        near.llf + best - near.score + cost(proposal.spec, near.problem) - cost(near.spec, near.problem)
        if same_rows
        else -math.inf
    )
    try:
        found = fit(proposal, near, least - constants.HOPELESS)
        found.score = score(found)
    except (TooFewRows, Unidentified, np.linalg.LinAlgError):
        return None
    return found if math.isfinite(found.score) else None


def _alone(best: Candidate, name: str) -> Candidate:
    """Return the candidate of one input, on the output less the other inputs' responses."""
    problem, spec, theta = best.problem, best.spec, best.posterior.mean.copy()
    for block, where in zip(problem.prior.blocks, problem.design.columns):
        theta[where] *= block.input_names != {name}
    theta[problem.effects] = -problem.offset[problem.effects, 0]
    left, records = unexplained(problem, theta) * problem.unit, []
    for record, start in zip(problem.records, problem.design.starts):
        drivers = {other: Driver.of(record, other, spec) for other in spec.lags if other != name}
        rows, output = (
            usable_rows(replace(record, outliers=record.outliers[:0]), spec, drivers)[0],
            np.full(len(record), np.nan),
        )
        output[rows] = left[start + rows]
        records.append(
            replace(
                record,
                output=output,
                inputs={name: record.inputs[name]},
                outliers=np.intersect1d(record.outliers, rows),
            )
        )
    own = {
        k: {name: getattr(spec, k)[name]} if name in getattr(spec, k) else {}
        for k in ("lags", "branches", "pasts", "integrated")
    }
    engine = make_engine("auto", assemble(records, replace(spec, **own)))
    z = coordinates(engine.problem, best.values)
    alone = Candidate(engine, z, engine.evaluate(z).llf, best.request)
    alone.score = score(alone)
    return alone


def transplanted(proposal: Proposal, name: str, spec: Specification, values: Values) -> Proposal:
    """Give a proposal the response to one input of a model that was fitted to that input alone."""
    own = [
        {k.rpartition(".")[2]: z for k, z in values.items() if k.rpartition(".")[0] == label}
        for label in spec.labels(name)
    ]
    proposal, old = with_terms(proposal, name, zip(spec.branches[name], own)), proposal.spec
    integrated = {other: level for other, level in old.integrated.items() if other != name} | spec.integrated
    changes: Any = {"pasts": old.pasts | spec.pasts, "integrated": integrated, "lags": old.lags | spec.lags}
    return proposal._replace(spec=replace(proposal.spec, slope=spec.slope or old.slope and bool(integrated), **changes))


def _response(spec: Specification, name: str) -> tuple:
    """Return what tells one structure of a response from another. Lengths and carriers only follow the tuning."""
    terms = [
        (b.kernel.name, b.delay, b.spacing, b.length * (not b.spacing), round(b.carrier * b.offset / 4))
        for b in spec.branches[name]
    ]
    return tuple(terms), spec.pasts.get(name), spec.integrated.get(name)


def _key(spec: Specification) -> tuple:
    return (
        tuple((name, _response(spec, name)) for name in spec.branches),
        spec.noise,
        spec.slope,
        spec.shifts,
        spec.cycles,
    )


def _outliers(candidate: Candidate) -> bytes:
    return b"|".join(record.outliers.tobytes() for record in candidate.problem.records)


def _row(step: str, name: str, found: Candidate, gap: float) -> dict[str, Any]:
    return {
        "step": step,
        "input": name,
        "candidate": found.spec.describe(name),
        "llf": found.llf,
        "evidence": gap,
        "chosen": False,
    }
