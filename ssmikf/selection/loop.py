"""The loop: each proposer in turn offers neighbours of the best candidate, until none of them does better."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..engines.base import Posterior
from ..terms.specification import Specification
from . import constants, partial
from .candidate import Candidate, Proposal, Values
from .fitting import fitted, too_large, with_windows, work
from .proposers import disturbances, echoes, faint, origins, resonances, responses, roughness


class Proposer(NamedTuple):
    """`about` is "input", which `propose` then takes the name of, "noise" or "model"."""

    propose: Callable[..., Iterator[Proposal]]
    about: str
    members: int = 3  # how many of its losers the bands may use
    large: bool = False  # whether it is worth running beside thousands of coefficients


# The plainest explanations come first. Those from "rough" on run at the end, however much work is done.
PROPOSERS = {
    "reverberation": Proposer(roughness.reverberations, "input", large=True),
    "outliers": Proposer(disturbances.outliers, "noise", large=True),
    "cycle": Proposer(disturbances.cycles, "noise", large=True),
    "resonance": Proposer(resonances.resonances, "input"),
    "restart": Proposer(responses.restarts, "model"),
    "delay": Proposer(responses.delays, "input"),
    "smooth": Proposer(responses.smooth, "input"),
    "noise": Proposer(disturbances.noises, "noise", large=True),
    "integrator": Proposer(origins.integrators, "input", 2),
    "echo": Proposer(echoes.echoes, "input"),
    "prune": Proposer(responses.pruning, "input"),
    "past": Proposer(origins.pasts, "model", 2, large=True),
    "split": Proposer(responses.splits, "input"),
    "kernel": Proposer(responses.shapes, "input", 4),
    "knots": Proposer(responses.resolutions, "input", 1),
    "effect": Proposer(disturbances.effects, "noise", large=True),
    "swap": Proposer(disturbances.swaps, "noise"),
    "drift": Proposer(responses.slow_noises, "noise"),
    "smooth drift": Proposer(responses.smooth_drifts, "noise"),
    "rough": Proposer(roughness.roughness, "input", large=True),
    "onset": Proposer(faint.onsets, "input"),
    "ripple": Proposer(faint.ripples, "input"),
    "alternation": Proposer(faint.alternations, "input"),
    "tail": Proposer(faint.tails, "input", 6),
    "faint drift": Proposer(faint.drifts, "noise"),
}
# No row is an outlier until all lags have been seen.
_FIRST = "reverberation", "cycle", "smooth", "resonance", "cycle", "echo", "outliers"
_LAST = list(PROPOSERS)[list(PROPOSERS).index("rough") :]


class Entry(NamedTuple):
    """A candidate that the bands may use. With an `input`, it differs from the best only in that response."""

    step: str
    spec: Specification
    values: Values
    gap: float  # its score less the best's
    beside: bool  # whether it is allowed for beside the best, and is not a rival
    input: str | None
    posterior: Posterior | None


class Loop:
    """One search. `best` is the candidate with the highest score so far, and `tried` has a row for every one."""

    def __init__(self, best: Candidate) -> None:
        self.best = best
        self.entries: list[Entry] = []
        self.tried: list[dict[str, Any]] = []
        self.work = 0.0
        self.budget = max(constants.WORK * max(len(best.spec.lags) / 3, 1), constants.FEWEST_FITS * best.work)
        self._seen: dict[tuple, float] = {}
        self._alone: dict[str, Candidate] = {}

    def run(self) -> None:
        """Search to the end."""
        ran = dict.fromkeys(PROPOSERS, -math.inf) | {"restart": self.best.score}
        for step in _FIRST:
            ran[step] = self.best.score
            self.step(step)
        while True:
            # What has changed much since a plain explanation was tried sends the search back to it.
            gains = {step: self.best.score - ran[step] for step in ran}
            spent = self.work / self.budget
            least = constants.STALE if spent < 1 else constants.LEAP if spent < 2 else math.inf
            due = [step for step in ran if step not in _LAST and gains[step] > least]
            due.sort(key=lambda step: (spent > 0.5 and gains[step] < math.inf, gains[step] < constants.LEAP))
            if not (due := due or [step for step in _LAST if gains[step] > (0 if spent < 2.5 else 1e300)]):
                break
            score = self.best.score
            for _ in range(constants.MOST_REPEATS):
                if not self.step(due[0]) or self.work > self.budget or self.best.score > score + constants.LEAP:
                    break
            ran[due[0]] = score if self.best.score > score + constants.LEAP else self.best.score

    def step(self, step: str) -> bool:
        """Try one proposer, and return whether the best changed."""
        (propose, about, _, large) = PROPOSERS[step]
        best = self.best
        self.work += 2e-7 * best.problem.design.dof * len(best.spec.lags)  # what a proposer's own look takes
        if (about == "noise" and not best.request.auto_noise) or (best.large and not large):
            return False
        if best.large and best.posterior.evaluation.scale < 1.01 / constants.MOST_FALL:
            return False  # the noise is at its floor, and each further solve would be slow
        if about != "input":
            return self._offer(step, "", propose(best))
        design = best.problem.design
        names = [name for name in partial.ordered(best) if large or not best.is_rough(name)]
        if len(best.spec.lags) == 1 or design.size**2 * (design.size + design.dof / 10) < constants.MOST_JOINT:
            return any([self._offer(step, name, propose(self.best, name)) for name in names])
        # Otherwise each input is judged on what the others leave, and the winners are then tried together.
        winners = []
        for name in names:
            self.work += 4e-7 * design.dof * len(names) * (name not in self._alone)
            if self.work > 2.5 * self.budget and step != "rough":
                break
            alone = self._alone[name] = self._alone.get(name) or partial.alone(best, name)
            if found := self._compare(step, name, alone, propose(alone, name)):
                winners.append((found.score - alone.score, found))
        ranked = [found for _, found in sorted(winners, key=lambda winner: -winner[0])]
        groups = [ranked] * (len(ranked) > 1) + [[found] for found in ranked[:2]]
        return any(self._offer(step, "", [partial.together(best, group)]) for group in groups)

    def _offer(self, step: str, name: str, proposals: Iterable[Proposal]) -> bool:
        """Fit some neighbours of the best, and take the highest if it is better."""
        old = self.best
        found = self._compare(step, name, self.best, proposals)
        if found is None:
            return False
        for _ in range(3):  # tune all of it, in windows that suit its decays
            proposal = with_windows(found.changed("all" if found.large else "closely"), found)
            if (found.converged or found.large) and proposal.spec.branches == found.spec.branches:
                break
            if too_large(proposal.spec, found.problem):
                break
            again = fitted(proposal, found)
            self.work += (again or found).work
            if again is None or again.score < max(found.score - 1, old.score):
                break
            found = again
        moved = {None} | {k for k in old.spec.branches if _response(old.spec, k) != _response(found.spec, k)}
        entries = [
            *self.entries,
            Entry(step, old.spec, old.values, 0.0, False, self._about(name, old.spec, found.spec), old.posterior),
        ]
        self.entries = []
        for entry in entries:
            gap = entry.gap - (found.score - old.score) * (entry.input in moved)
            if gap > -constants.HOPELESS and not entry.beside and _key(entry.spec) != _key(found.spec):
                self.entries.append(
                    entry._replace(gap=gap, posterior=entry.posterior if entry.input in moved else None)
                )
        self.entries *= _outliers(old) == _outliers(found)
        if found.rough > old.rough:  # the work on knots was lost, and the disturbance is to be chosen afresh
            self.work = 0.0
        self.best = found
        self._alone = {}
        return True

    def _about(self, name: str, one: Specification, other: Specification) -> str | None:
        """Return the one of several inputs whose response alone tells two models apart."""
        if len(one.lags) < len(self.best.spec.lags):
            return name
        return name if name and len(one.lags) > 1 and (one.noise, one.shifts) == (other.noise, other.shifts) else None

    def _compare(self, step: str, name: str, base: Candidate, proposals: Iterable[Proposal]) -> Candidate | None:
        """Fit neighbours of `base`, keep those that the bands may need, and return the highest if it beats `base`."""
        top = base
        chosen = {}
        promising = (constants.PARAMETER, None)
        for proposal in (with_windows(each, base) for each in proposals):
            key = _key(proposal.spec)
            new = (
                proposal.odds
                or proposal.records
                or proposal.tune == "both"
                or step in ("restart", "swap", "smooth", "split", "drift")
            )
            if not new and (
                key == _key(base.spec) or self._seen.get(key, -math.inf) > self.best.score - constants.STALE
            ):
                continue
            needed = PROPOSERS[step].large and not too_large(proposal.spec, base.problem)
            if not needed and work(proposal.spec, base.problem, 1, 2) > self.budget / 3:
                continue
            self._seen[key] = self.best.score if not proposal.odds else self._seen.get(key, -math.inf)
            found = fitted(proposal, base, top.score, name)
            self.work += (found or base).work
            if found is None:
                continue
            gap = found.score - base.score
            if proposal.odds:
                promising = max(promising, (found.llf - base.llf, proposal), key=lambda pair: pair[0])  # type: ignore[assignment]
                shrunk = proposal.start[proposal.size] - found.values[proposal.size]
                gap = (
                    found.llf
                    - base.llf
                    + (math.log(proposal.odds) - constants.SHRUNK * shrunk) / constants.FAINT_TEMPER
                )
            if _outliers(found) == _outliers(base) and gap > -constants.HOPELESS and key != _key(base.spec):
                about = self._about(name, base.spec, found.spec)
                posterior = found.posterior if base is self.best else None
                self.entries.append(Entry(step, found.spec, found.values, gap, bool(proposal.odds), about, posterior))
            row = {"step": step, "input": name, "candidate": found.spec.describe(name), "llf": found.llf}
            self.tried.append(row | {"evidence": gap, "chosen": False})
            if not proposal.odds and found.score > max(top.score, base.score + constants.GAIN):
                top = found
                chosen = self.tried[-1]
        if promising[1]:
            return self._compare(step, name, base, [promising[1]._replace(tune="all", odds=0.0, size="")])
        chosen["chosen"] = True
        return None if top is base else top


def _response(spec: Specification, name: str) -> tuple:
    """Return what tells one structure of a response from another. Lengths on knots only follow the tuning."""
    terms = [
        (repr(each.kernel), each.delay, each.spacing or each.length, round(each.carrier * each.offset / 4))
        for each in spec.branches[name]
    ]
    return tuple(sorted(terms)), spec.pasts.get(name), spec.integrated.get(name)


def _key(spec: Specification) -> tuple:
    return *((name, _response(spec, name)) for name in spec.branches), spec.noise, spec.slope, spec.shifts, spec.cycles


def _outliers(candidate: Candidate) -> list[list[int]]:
    return [record.outliers.tolist() for record in candidate.problem.records]
