"""Settling whatever the user left automatic.

First the rows, the noise and the windows are settled under one flexible kernel. Then each input
gets its kernel and delay, and the noise is looked at once more, for modes that it took from the
plant. Evidence is compared only between models of the same rows and the same flat effects.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .. import kernels
from ..data.record import Record
from ..kalman.compiled import Array
from ..kernels.base import Kernel
from ..progress import watching
from ..terms.noise import Noise
from ..terms.problem import Problem, TooFewRows, assemble
from ..terms.rows import resting_value
from ..terms.specification import TRANSIENT, Specification
from . import coarse, integrators, noise_choice, poles, prior_choice, robust, slow_modes, windows
from .residuals import drawn_innovations
from .trials import Trial

TRIED = ["step", "input", "candidate", "llf", "evidence", "chosen"]  # the keys of a row of `Selection.tried`
_LONG = 50  # with this many rows for each lag, leaving the first rows out is cheaper than a transient
_TEMPER = 0.8  # rivals are weighed by this power of their evidence, since no kernel is exactly right
Limit = Callable[[Trial, str], int]  # an input's longest lag


class Request(NamedTuple):
    """A specification in which None stands for "auto". `noise` always has the trend and seasons."""

    lags: dict[str, range | None]
    kernels: dict[str, Kernel | None]
    noise: Noise
    auto_noise: bool
    trend: str
    initial: str
    family: str

    @property
    def automatic(self) -> bool:
        """Whether anything is left to choose."""
        return self.auto_noise or any(None in (self.lags[name], self.kernels[name]) for name in self.lags)


class Rival(NamedTuple):
    """Another kernel or delay for one input, its z by name, and its share of the posterior."""

    name: str
    kernel: Kernel
    delay: int
    values: dict[str, float]
    weight: float


@dataclass
class Selection:
    """The chosen problem, where its tuning should start, its rivals, and rows for a table of what was tried."""

    problem: Problem
    start: dict[str, float] | None = None
    rivals: list[Rival] = field(default_factory=list)
    tried: list[dict[str, Any]] = field(default_factory=list)


def opening(records: list[Record], request: Request) -> Specification:
    """Return the specification that the search starts from."""
    chosen = {name: request.kernels[name] or kernels.DC() for name in request.lags}
    if request.initial == "est":
        chosen[TRANSIENT] = request.kernels[TRANSIENT] or next(iter(chosen.values()))
    lags = {name: window or windows.first_window(records, request.initial) for name, window in request.lags.items()}
    spec = Specification(lags, chosen, _first_noise(records, request), request.trend, request.initial)
    return replace(spec, settling=_settling(records, request, lags))


def resolve(problem: Problem, request: Request) -> Selection:
    """Choose what `request` leaves open, starting from the problem of `opening`."""
    gappy = any(np.isnan(track.values).any() for record in problem.records for track in record.inputs.values())
    if not (request.automatic or gappy or request.family == "t"):
        return Selection(problem)
    with watching("choosing the model"):
        search = _Chooser(request)
        trial = search.integrators(search.settle(search.evident_integrators(Trial.of(problem))))
        trial = search.priors(search.slow_responses(trial))
        trial = search.lengthen(trial, windows.longest_lag)  # the chosen kernels may see a longer tail
        if request.auto_noise:
            trial = search.poles(search.slow_modes(search.noise(trial)))
        trial = search.lengthen(trial, windows.outlasting_lag)
        search.tails(trial)
        if request.family == "t":
            trial = robust.with_student_weights(trial)
    return Selection(trial.problem, trial.values, search.rivals, search.tried)


def _first_noise(records: list[Record], request: Request) -> Noise:
    coloured = request.auto_noise and np.count_nonzero(~np.isnan(records[0].output)) >= 15
    return replace(request.noise, order=1) if coloured else request.noise


def _settling(records: list[Record], request: Request, lags: dict[str, range]) -> dict[str, int]:
    """Return the rows to leave out under non-windowing, or where an automatic window is short beside the records."""
    if request.initial == "nw":
        return {name: window[-1] for name, window in lags.items()}
    shortest = min(np.count_nonzero(~np.isnan(record.output)) for record in records)
    return {
        name: window[-1]
        for name, window in lags.items()
        if request.lags[name] is None
        and request.initial == "auto"
        and shortest >= _LONG * len(window)
        and resting_value(records[0].inputs[name].values) is None
    }


class _Chooser:
    def __init__(self, request: Request) -> None:
        self.request, self.rivals, self.tried = request, list[Rival](), list[dict[str, Any]]()

    def note(self, step: str, name: str, options: list[tuple[str, float, float]], chosen: int = 0) -> None:
        for k, (label, llf, evidence) in enumerate(options):
            row = {"step": step, "input": name, "candidate": label, "llf": llf}
            self.tried.append(row | {"evidence": evidence - options[chosen][2], "chosen": k == chosen})

    def settle(self, trial: Trial) -> Trial:
        """Drop bad rows, refit the noise and widen the windows until nothing changes."""
        request, regaps, noises = self.request, 3, {trial.spec.noise}
        growing = [name for name, lags in request.lags.items() if lags is None]
        for _ in range(12):
            before, spec = trial, trial.spec
            if request.auto_noise and (cleaned := robust.without_outliers(trial)):
                trial = Trial.of(
                    assemble(cleaned, replace(spec, noise=replace(spec.noise, order=min(spec.noise.order, 1))))
                )
                continue
            if regaps and (costs := robust.gap_costs(trial)):
                regaps -= 1
                with contextlib.suppress(TooFewRows):
                    trial = trial.changed(gap_costs=costs)
            if request.auto_noise and (suggested := noise_choice.suggestion(trial))[0] not in noises:
                noises.add(suggested[0])
                other = trial.problem.variant(replace(trial.spec, noise=suggested[0]))
                # A close fit colours its own residuals, so the likelihood has the last word.
                trial = max(Trial.of(other, trial.values | suggested[1]), trial, key=noise_choice.evidence)
            if growing:
                trial, growing = self.widen(trial, growing, windows.longest_lag)
            if trial is before:
                break
        return trial

    def slow_responses(self, trial: Trial) -> Trial:
        """Where an input explains the residuals' block means, start afresh with a window as long as that takes."""
        request, spec, records = self.request, trial.spec, trial.problem.records
        free = not spec.integrated and (request.auto_noise or None in request.lags.values())
        if not (found := coarse.glimpses(trial) if free else {}):
            return trial
        lags, start = dict(spec.lags), dict(slow_modes.QUIET)
        for name, (last, values) in found.items():
            start |= values if request.kernels[name] is None else {}
            if request.lags[name] is None:
                lags[name] = range(max(min(last, windows.longest_lag(trial, name)), lags[name][-1]) + 1)
        fresh = replace(
            spec, lags=lags, noise=_first_noise(records, request), settling=_settling(records, request, lags)
        )
        try:
            other = self.settle(Trial.of(assemble(records, fresh), start))
            held = trial.changed(other.problem.records, settling=other.spec.settling, gap_costs=other.spec.gap_costs)
        except (TooFewRows, np.linalg.LinAlgError):
            return trial
        if not held.problem.design.same_rows(other.problem.design):
            return trial
        held = self.noise(held) if request.auto_noise else held  # a drift has few parameters as ARIMA
        options = [(_label(each), each.llf, noise_choice.evidence(each)) for each in (held, other)]
        better = options[1][2] > options[0][2]
        self.note("slow response", " ".join(found), options, better)
        return self.integrators(other) if better else trial

    def lengthen(self, trial: Trial, limit: Limit) -> Trial:
        """Widen the windows until their priors have died away."""
        growing = [name for name, lags in self.request.lags.items() if lags is None]
        for _ in range(3):
            before, (trial, growing) = trial, self.widen(trial, growing, limit, echoes=False)
            if trial is before:
                break
        return trial

    def widen(self, trial: Trial, names: list[str], limit: Limit, echoes: bool = True) -> tuple[Trial, list[str]]:
        """Try longer windows where they seem needed. Return the better trial, and the inputs that may grow again."""
        spec, errors = trial.spec, drawn_innovations(trial.posterior) if echoes else None
        lags = spec.lags | {k: range(windows.wanted_lag(trial, errors, k, limit(trial, k)) + 1) for k in names}
        if lags == spec.lags:
            return trial, names
        records, grown = trial.problem.records, [name for name in names if lags[name] != spec.lags[name]]
        whole = [name for name in spec.integrated if name in spec.settling]
        settling = _settling(records, self.request, lags) | {name: lags[name][-1] for name in whole}
        if not echoes:  # keep the rows that the delays need left out
            settling = {name: max(rows, settling.get(name, 0)) for name, rows in (settling | spec.settling).items()}
        try:
            problem = assemble(records, replace(spec, lags=lags, settling=settling))
            short = trial if settling == spec.settling else trial.changed(settling=settling)
        except TooFewRows:
            return trial, []
        kept = {label: z for label, z in trial.values.items() if label.rsplit(".", 1)[0] not in grown}
        wider = Trial.of(problem, kept if echoes else trial.values)
        if echoes and wider.llf < short.llf - 1:  # the scan lost its way
            wider = max(wider, Trial.tuned(wider.engine, trial.values), key=lambda each: each.llf)
        # A longer window costs nothing in evidence, since the prior decays, so a tie goes to it once.
        # Under the chosen kernels it takes more than chance to show that a response stops short.
        guess = any(windows.is_guess(wider, name) for name in grown)
        keep = wider.llf > short.llf + (2 if guess else -1 if echoes else -5)
        options = [
            (" ".join(f"0..{each.spec.lags[k][-1]}" for k in grown), each.llf, each.llf) for each in (short, wider)
        ]
        self.note("window", " ".join(grown), options, keep)
        return (wider if keep else trial), names if wider.llf > short.llf + 2 else [k for k in names if k not in grown]

    def summable(self, trial: Trial) -> list[str]:
        """Return the inputs that may yet be replaced by their running sums."""
        if self.request.initial != "auto" or len(trial.problem.records) > 1:
            return []
        return [name for name, lags in self.request.lags.items() if lags is None and name not in trial.spec.integrated]

    def evident_integrators(self, trial: Trial) -> Trial:
        """Sum the inputs that a long record shows to be integrated, before any window grows."""
        for name in self.summable(trial):
            if summed := integrators.evident(trial, name):
                trial = summed
                self.note("integrator", name, [("integrates", summed.llf, summed.llf)])
        return trial

    def integrators(self, trial: Trial) -> Trial:
        """Where a response may never die away, try summing the input instead."""
        for name in self.summable(trial):
            if not integrators.suspected(trial, name):
                continue
            if (found := integrators.contest(trial, name, self.request.kernels[name] is None)) is None:
                continue
            (summed, decays), integrates = found, False
            if summed.llf - integrators.COST > decays and integrators.levels_off(settled := self.settle(summed), name):
                trial, integrates = settled, True
            options = [("decays", decays, decays), ("integrates", summed.llf, summed.llf - integrators.COST)]
            self.note("integrator", name, options, integrates)
        return trial

    def priors(self, trial: Trial) -> Trial:
        """Choose the kernel and delay of each input for which either is automatic."""
        request, spec = self.request, trial.spec
        names = [name for name in spec.lags if None in (request.lags[name], request.kernels[name])]
        if not names:
            return trial
        delays = {name: prior_choice.delay_range(trial, name) for name in names}
        # Every candidate, and every rival afterwards, must see the same rows.
        settling = dict(spec.settling)
        for name, tried in delays.items():
            early = max(spec.lags[name].start, 0) + tried[-1] - 1
            if (
                early > settling.get(name, 0)
                and spec.initial == "auto"
                and any(p[name] is None for p in trial.problem.pads)
            ):
                settling[name] = early
        chosen, waits, start = dict(spec.kernels), {}, trial.values
        for name in names:
            base = prior_choice.alone(trial, name, settling)
            found = prior_choice.candidates(base, name, request.kernels[name], delays[name])
            chosen[name], waits[name], start = found[0].kernel, found[0].delay, start | found[0].values
            self.note("prior", name, [(f"{c.kernel!r}, delay {c.delay}", c.llf, c.evidence) for c in found])
            weights = _shares(np.array([c.evidence for c in found]))
            self.rivals += [
                Rival(name, c.kernel, c.delay, c.values, w) for c, w in zip(found[1:12], weights[1:]) if w > 0.01
            ]
        spec = replace(spec, kernels=chosen, delays=waits, settling=settling)
        if settling == trial.spec.settling:
            return Trial.tuned(trial.engine.variant(trial.problem.variant(spec)), start)
        return Trial.of(assemble(trial.problem.records, spec), start)

    def noise(self, trial: Trial) -> Trial:
        """Compare the noise model with its rivals, each fitted jointly with the responses."""
        trials = [trial]
        for noise, start in noise_choice.rivals(trial):
            trials.append(Trial.of(trial.problem.variant(replace(trial.spec, noise=noise)), trial.values | start))
        options = [(str(each.spec.noise), each.llf, noise_choice.evidence(each)) for each in trials]
        best = int(np.argmax([evidence for *_, evidence in options]))
        self.note("noise", "", options, best)
        return trials[best]

    def slow_modes(self, trial: Trial) -> Trial:
        """Where the noise has a long memory, try handing it to the responses."""
        for _ in range(3):
            found = slow_modes.handovers(trial, self.request.lags, self.request.kernels)
            if not found:
                break
            evidence = np.array([slow_modes.evidence(each) for _, each in found])
            best = int(evidence.argmax())
            options = [(slow_modes.label(each), each.llf, value) for (_, each), value in zip(found, evidence)]
            self.note("slow mode", "", options, best)
            chosen = self.noise(found[best][1]) if best else found[0][1]
            weights = _shares(evidence)
            self.rivals = [rival._replace(weight=rival.weight * weights[0]) for rival in self.rivals if not best]
            self.rivals += [
                Rival(name, each.spec.kernels[name], each.spec.delays.get(name, 0), values, weight)
                for (name, each), weight in zip(found, weights)
                if each is not found[best][1] and weight > 0.01 and (values := slow_modes.restated(each, chosen, name))
            ]
            trial = chosen
            if not best:
                break
        return trial

    def poles(self, trial: Trial) -> Trial:
        """Where a parametric model explains more, start afresh from its slow poles."""
        given = [*self.request.lags.values(), *self.request.kernels.values()]
        other = None if any(given) else poles.restart(trial)
        if other is None:
            return trial
        options = [(slow_modes.label(each), each.llf, slow_modes.evidence(each)) for each in (trial, other)]
        better = options[1][2] > options[0][2]
        self.note("poles", "", options, better)
        if not better:
            return trial
        self.rivals = []
        return self.noise(other)

    def tails(self, trial: Trial) -> None:
        """Give each automatic kernel rivals with tails too faint to be chosen."""
        for name, lags in trial.spec.lags.items():
            if self.request.kernels[name] is None and lags.stop > trial.spec.delays[name] + 8:
                base = prior_choice.alone(trial, name, trial.spec.settling)
                if base.engine.direct:
                    tails = prior_choice.faint_tails(base, name)
                    self.rivals += [Rival(name, tail.kernel, tail.delay, tail.values, w) for tail, w in tails]


def _label(trial: Trial) -> str:
    return ", ".join([*(f"0..{lags[-1]}" for lags in trial.spec.lags.values()), str(trial.spec.noise)])


def _shares(evidence: Array) -> Array:
    weights = np.exp(_TEMPER * (evidence - evidence.max()))
    return weights / weights.sum()
