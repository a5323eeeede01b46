"""Which kernel and delay an input's response calls for.

Each input is judged on what is left of the output once the others' fitted responses are taken
out, so the work grows linearly with the number of inputs.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..engines.base import Engine
from ..engines.choose import make_engine
from ..kernels import Kernel
from ..terms.problem import assemble
from ..terms.specification import TRANSIENT
from .trials import Trial

_KERNELS = "ssmis2", "dc", "tc", "ss", "osc"
_KERNELS_IF_LARGE = "dc", "ssmis2", "ss", "osc"
_PER_PARAMETER, _PER_DELAY = 1.5, 4.0  # costs in llf. Delays of 0 and 1 are free, being so common.
_FAVOUR = 1.5  # for SSMiS2, which does best where the data are too few to choose, as in the paper
_MOST_TERMS = 6
_TAIL, _TAIL_OF_ONE_MODE = 0.48, 0.0005  # the chance given to a tail too faint to see
_USUAL_TAIL = 0.25  # its amplitude beside the response's


class Candidate(NamedTuple):
    """A kernel and delay for one input, with its llf and its z by name."""

    kernel: Kernel
    delay: int
    llf: float
    values: dict[str, float]

    @property
    def evidence(self) -> float:
        """The llf less the cost of the hyperparameters, of the search for a frequency, and of a delay."""
        costs = _PER_PARAMETER * (len(self.values) + 2 * sum(label.endswith(".omega") for label in self.values))
        costs -= _FAVOUR * (self.kernel.parts[0].name == "ssmis2")
        return self.llf - costs - (_PER_DELAY + math.log(self.delay) if self.delay > 1 else 0.0)


def candidate_of(trial: Trial, name: str) -> Candidate:
    """Return the prior that a trial gives an input."""
    owned = [k for part in trial.problem.prior.components if part.owner == name for k in (part.index, *part.shape)]
    values = {trial.problem.space.names[k]: trial.z[k] for k in owned}
    return Candidate(trial.spec.kernels[name], trial.spec.delays.get(name, 0), trial.llf, values)


def delay_range(trial: Trial, name: str) -> range:
    """Return the delays worth trying: from a little before the response is clear of zero to a little after."""
    lags = trial.spec.lags[name]
    if lags.stop - max(lags.start, 0) < 4:
        return range(1)
    mean, sd = trial.taps(name)
    clear = (np.abs(mean) > 3 * sd) & (np.abs(mean) > 0.1 * np.abs(mean).max())
    if not clear.any():
        return range(1)
    onset, peak = int(clear.argmax()), int(np.abs(mean).argmax())
    slack = (peak - onset) // 4
    last = min(onset + 3 + slack, peak, len(mean) - 2, max(map(len, trial.problem.records)) // 2)
    return range(max(min(onset, last) - 4 - 2 * slack, 0), last + 1)


def alone(trial: Trial, name: str, settling: dict[str, int]) -> Trial:
    """Return a trial of one input, on the output less the other inputs' responses."""
    problem, spec = trial.problem, replace(trial.spec, settling=settling)
    records = problem.records
    if len(spec.lags) > 1:
        design, theta, records = problem.design, trial.posterior.mean.copy(), []
        for block, where in zip(problem.prior.blocks, design.columns):
            theta[where] *= block.input not in (None, name) or not block.input_names & {name, TRANSIENT}
        theta[problem.effects] = 0.0
        for record, start in zip(problem.records, design.starts):
            rows = design.rows[(design.rows >= start) & (design.rows < start + len(record))] - start
            others = design.apply(theta[:, None], start, start + len(record))[rows, 0] * problem.scaling.output
            output = np.full(len(record), np.nan)
            output[rows] = record.output[rows] - others
            records.append(replace(record, output=output, inputs={name: record.inputs[name]}))
        spec = replace(spec, lags={name: spec.lags[name]})
    elif settling == trial.spec.settling:
        return trial
    engine = make_engine("auto", assemble(records, spec))
    return Trial(engine, np.array([trial.values[label] for label in engine.problem.space.names]), -math.inf)


def candidates(base: Trial, name: str, given: Kernel | None, delays: range) -> list[Candidate]:
    """Return what was tried for the only input of `base`, the best first."""
    found: dict[tuple[str, int], Candidate] = {}
    direct = base.engine.direct and base.problem.design.size <= 800

    def keep(trial: Trial) -> Candidate:
        new = candidate_of(trial, name)
        key = repr(new.kernel), new.delay
        found[key] = max(new, found.get(key, new), key=lambda candidate: candidate.llf)
        return found[key]

    def tuned(kernel: Kernel, delay: int, start: dict[str, float]) -> Candidate:
        return keep(Trial.tuned(_engine_for(base, name, kernel, delay), base.noise_values | start, hold_noise=True))

    def slide(candidate: Candidate) -> Candidate:
        """Move the delay for as long as that gains, by strides that shrink to one lag."""
        best, stride, tried = candidate, max(len(delays) // 6, 1), {candidate.delay}
        while stride:
            moves = [
                d for d in (best.delay - stride, best.delay + stride, 0) if (d in delays or not d) and d not in tried
            ]
            tried.update(moves)
            seen = []
            for delay in dict.fromkeys(moves):
                engine = _engine_for(base, name, candidate.kernel, delay)
                z = np.array([(base.values | candidate.values)[label] for label in engine.problem.space.names])
                seen.append(keep(Trial(engine, z, engine.evaluate(z).llf)))
            better = max([best, *seen], key=_evidence)
            best, stride = better, stride if better is not best else stride // 2
        return best if best is candidate else tuned(best.kernel, best.delay, best.values)

    options = [given] if given else [kernels.get(label) for label in (_KERNELS if direct else _KERNELS_IF_LARGE)]
    best = slide(tuned(options[0], delays[len(delays) // 2] if delays[0] or len(delays) > 5 else 0, {}))
    best = slide(best)
    for kernel in options[1:]:
        candidate = tuned(kernel, best.delay, {})
        if candidate.evidence > best.evidence - 12 and direct:
            candidate = slide(candidate)
        best = max(best, candidate, key=_evidence)
    if given is None and direct:
        # A further term may catch a resonance or a time scale that the others leave.
        for _ in range(_MOST_TERMS - 1):
            extras = ["osc", "tc"] if len(best.kernel.parts) == 1 else ["osc"]
            more = max((tuned(best.kernel + kernels.get(k), best.delay, as_terms(best)) for k in extras), key=_evidence)
            if more.evidence < best.evidence + 10:
                break
            best = more
    return sorted(found.values(), key=_evidence, reverse=True)


def faint_tails(base: Trial, name: str) -> list[tuple[Candidate, float]]:
    """Return the best prior plus a slow tail, and plus a slow ripple that outlasts the response, with their chances.

    Real responses often have them. They are too faint to be chosen, and bands without them miss the late
    lags and the gain.
    """
    length = base.spec.lags[name].stop - max(base.spec.lags[name].start, 0) - base.spec.delays.get(name, 0)
    tail = kernels.OscRest(alpha=5 / length, gamma=5.0, omega=0.1 / length)  # t exp(-5 t / n)
    ripple = kernels.OscRest(alpha=4 / length, gamma=1 / length, omega=4 / length)
    return [_with_faint(base, name, term) for term in (tail, ripple)]


def _with_faint(base: Trial, name: str, term: Kernel) -> tuple[Candidate, float]:
    """Add a term, at the size to expect of one that the data cannot rule out."""
    best = candidate_of(base, name)
    kernel = best.kernel + term
    engine, values = _engine_for(base, name, kernel, best.delay), as_terms(best)
    known, names = base.values | values, engine.problem.space.names
    sizes, heights = [], []
    for size in np.arange(-math.log(base.problem.design.dof) - 6, 8, 1.5):
        sizes.append(size)
        heights.append(engine.glance(np.array([known.get(label, size) for label in names])).llf)
        if heights[-1] < max(heights) - 3:
            break
    weights = np.exp(np.array(heights) - max(heights) + np.array(sizes) / 2)  # uniform in amplitude
    size = math.log(np.average(np.exp(sizes), weights=weights))
    # The tighter the data bound a tail beside the response, the less likely it is to lie just under that bound.
    room = math.sqrt(math.exp(size) / sum(math.exp(z) for label, z in values.items() if label.endswith(".snr")))
    candidate = Candidate(kernel, best.delay, max(heights), values | {k: size for k in names if k not in known})
    return candidate, _tail_chance(base, name) * min(room / _USUAL_TAIL, 1.0)


def _tail_chance(trial: Trial, name: str) -> float:
    """Return the weight of each faint tail. A response that is one ringing mode is evidence of a simple plant."""
    if trial.spec.kernels[name].name != "osc":
        return _TAIL
    shape = next(part for part in trial.problem.prior.components if part.label == name).values(trial.z)
    impurity = max(shape["delta"] / shape["alpha"], (2 * shape["alpha"] / shape["omega"]) ** 8)
    return float(np.clip(_TAIL * impurity, _TAIL_OF_ONE_MODE, _TAIL))


def _engine_for(base: Trial, name: str, kernel: Kernel, delay: int) -> Engine:
    spec = replace(base.spec, kernels=base.spec.kernels | {name: kernel}, delays={name: delay})
    return base.engine.variant(base.problem.variant(spec))


def as_terms(candidate: Candidate) -> dict[str, float]:
    """Return a candidate's values under the names that they have once another term is added."""
    if len(candidate.kernel.parts) > 1:
        return candidate.values
    pieces = {tuple(label.rsplit(".", 1)): z for label, z in candidate.values.items()}
    return {f"{stem}.{candidate.kernel.name}1.{hyper}": z for (stem, hyper), z in pieces.items()}


def _evidence(candidate: Candidate) -> float:
    return candidate.evidence
