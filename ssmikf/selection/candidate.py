"""A candidate model: how one is proposed, and how it is fitted quickly from its neighbour."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data.record import Record
from ..engines.base import Engine, Posterior
from ..engines.choose import fastest, make_engine
from ..engines.residuals import residuals
from ..kalman.compiled import Array
from ..kernels import TC, Kernel, OscRest
from ..problem.convolutional import Problem, assemble
from ..terms.noise import Noise
from ..terms.specification import Branch, Specification
from . import constants

Values = dict[str, float]  # z by name. A size is for the input in the user's units, so it suits any candidate.
Term = tuple[Branch, Values]  # the names are those of the kernel's hyperparameters, and "snr"


class Request(NamedTuple):
    """A specification in which None stands for "auto". `noise` always has the trend and seasons."""

    lags: dict[str, range | None]
    kernels: dict[str, Kernel | None]
    noise: Noise
    auto_noise: bool
    trend: str
    initial: str
    family: str
    listed: dict[str, tuple[int, ...]] = {}
    start: Values = {}  # of a pilot fit, if there has been one
    predictor: bool | int | str = False  # or the number of past outputs, or "auto"
    earliest: int = 0  # the least delay of an automatic window, but for the output's own past

    @property
    def automatic(self) -> bool:
        """Whether anything is left to choose."""
        return (
            self.predictor is True
            or self.auto_noise
            or any(None in (self.lags[name], self.kernels[name]) for name in self.lags)
        )

    def without_choices(self, names: list[str]) -> "Request":
        """Give a plain window and kernel to inputs that the data say nothing about."""
        plain = TC().fixed(beta=2 / constants.UNSEEN_LAGS)
        lags = self.lags | {name: self.lags[name] or range(constants.UNSEEN_LAGS) for name in names}
        return self._replace(lags=lags, kernels=self.kernels | {name: self.kernels[name] or plain for name in names})


class Proposal(NamedTuple):
    """A structure, and where its hyperparameters start. A term with no start has its decay scanned.

    `tune` is "none", "prior", "all", "both" for the prior first and then all, or "closely" for all to the top.
    With `odds` it is no rival of the best, but something beside it that the bands allow for: the parameter `size`
    shrinks until the data do not object. `records` replace the present ones if other rows are outliers.
    """

    spec: Specification
    start: Values
    tune: str = "prior"
    odds: float = 0.0
    records: list[Record] | None = None
    size: str = ""


def coordinates(problem: Problem, values: Values) -> Array:
    """Return the z of some values, with NaN for any that they lack."""
    z = np.array([values.get(name, np.nan) for name in problem.space.names])
    return np.minimum(np.maximum(z + _units(problem), problem.space.lower), problem.space.upper)


def _units(problem: Problem) -> Array:
    units = np.zeros(len(problem.space.names))
    for part in problem.prior.components:
        units[part.index] = 0.0 if part.pulse else 2 * math.log(problem.scaling.inputs[part.owner].scale)
    return units


def decay(kernel: Kernel, time: float) -> Values:
    """Return the shape under which a kernel's prior variance has this time constant."""
    hypers = kernel.hypers(1)
    return {hypers[0].name: math.log(hypers[0].upper / 12 / time), "delta": math.log(0.5 / time)}


def time_constant(term: Term) -> float:
    """Invert `decay`."""
    hyper = term[0].kernel.hypers(1)[isinstance(term[0].kernel, OscRest)]  # which lasts as long as its drive
    return hyper.upper / 12 / (term[0].kernel.values.get(hyper.name) or math.exp(term[1][hyper.name]))


def rings(term: Term, rows: int) -> bool:
    """Return whether a term swings within its own life and within the record."""
    return bool(term[0].carrier) and math.exp(term[1]["omega"]) * min(3 * time_constant(term), rows) > 2


def swings(term: Term) -> float:
    """Return about how many independent values a term, or its envelope, takes within its time constant."""
    return math.exp(term[1].get("delta", -math.inf)) * time_constant(term)


def unexplained(problem: Problem, theta: Array) -> Array:
    """Return y - Z θ at every position of the records, in standardized units, with NaN where there is no y."""
    design = problem.design
    left = np.full(design.starts[-1] + len(problem.records[-1]), np.nan)
    for record, start in zip(problem.records, design.starts):
        fitted = design.apply(theta[:, None] + problem.offset, start, start + len(record))[:, 0]
        left[start : start + len(record)] = record.output / problem.unit - fitted
    return left


class Candidate:
    """A model at its hyperparameters `z`. `llf` is in the user's units, and the search sets `score`."""

    score = -math.inf
    work = 0.0  # roughly the seconds that it took, from a count of operations
    converged = False  # whether every hyperparameter was tuned

    def __init__(self, engine: Engine, z: Array, llf: float, request: Request) -> None:
        self.engine = engine
        self.problem = engine.problem
        self.spec = engine.problem.spec
        self.z = z
        self.llf = llf + engine.problem.log_jacobian
        self.request = request

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior at `z`."""
        return self.engine.posterior(self.z)

    @cached_property
    def values(self) -> Values:
        """`z` by name."""
        return dict(zip(self.problem.space.names, (self.z - _units(self.problem)).tolist()))

    @cached_property
    def left(self) -> Array:
        """What `unexplained` gives for the responses alone, without the flat effects."""
        theta = self.posterior.mean.copy()
        theta[self.problem.effects] = -self.problem.offset[self.problem.effects, 0]
        return unexplained(self.problem, theta)

    @property
    def length(self) -> int:
        """The rows of the longest record."""
        return max(map(len, self.problem.records))

    @property
    def variance(self) -> float:
        """That of the innovations, in the user's units."""
        return self.posterior.evaluation.scale * self.problem.unit**2

    @property
    def large(self) -> bool:
        """Whether it has so many single lags that each fit is dear."""
        return _large(self.problem)

    @property
    def rough(self) -> int:
        """How many of its responses have a coefficient for every lag."""
        return sum(map(self.is_rough, self.spec.branches))

    def is_rough(self, name: str) -> bool:
        """Return whether an input's response has a coefficient for every lag."""
        return not self.spec.branches[name][0].spacing

    @property
    def persistence(self) -> float:
        """The variance of all the disturbance that the model allows, over that of its innovations."""
        spec = self.spec
        theta = self.posterior.mean[:, None].copy()
        if spec.noise.white and not (spec.slope or spec.shifts or spec.cycles):
            return 1.0
        theta[self.problem.effects] = -self.problem.offset[self.problem.effects]
        return float(residuals(self.problem, theta).var()) / self.posterior.evaluation.scale

    def terms(self, name: str) -> list[Term]:
        """Return the terms of an input's response."""
        parts = {part.label: part for part in self.problem.prior.components}
        own = [[h.name for h in parts[label].hypers] + ["snr"] for label in self.spec.labels(name)]
        triples = zip(self.spec.branches[name], self.spec.labels(name), own)
        return [(branch, {k: self.values[f"{label}.{k}"] for k in keys}) for branch, label, keys in triples]

    def snr(self, name: str, term: Term) -> float:
        """Return a term's prior signal variance over that of the innovations."""
        return math.exp(term[1]["snr"]) * self.problem.scaling.inputs[name].scale ** 2

    def sees(self, name: str) -> bool:
        """Return whether an input's response stands out from the noise at all."""
        return sum(self.snr(name, term) for term in self.terms(name)) * self.problem.design.dof > constants.SEEN

    def changed(self, tune: str = "prior", **changes: Any) -> Proposal:
        """Propose this model with other fields in its specification."""
        return Proposal(replace(self.spec, **changes), self.values, tune)

    def with_terms(self, name: str, terms: Iterable[Term], **changes: Any) -> Proposal:
        """Propose this model with another response to one input."""
        return with_terms(self.changed(**changes), name, terms)

    def engine_for(self, spec: Specification, records: list[Record] | None) -> Engine:
        """Return an engine for another model, which shares whatever statistics it can with this one's."""
        if records or _columns(spec) != _columns(self.spec):
            return engine_of(assemble(records or self.problem.records, spec))
        problem = self.problem.variant(spec)
        return self.engine.variant(problem) if spec.noise == self.spec.noise else engine_of(problem)


def _large(problem: Problem) -> bool:
    return sum(span.size for span in problem.design.spans if not span.knots) > constants.MOST_EXACT


def engine_of(problem: Problem) -> Engine:
    """Return the fastest engine. Transients cost the iterative one little, so here they do not count against it."""
    taps = sum(map(len, problem.spec.lags.values()))
    plain = (
        not problem.by_rows
        and problem.design.weights is None
        and not problem.design.on_knots
        and fastest(problem) == "information"
    )
    plain &= not problem.records[0].conventions.period  # a spectrum of lines defeats its preconditioner
    large = _large(problem) and problem.design.size > 1.5 * constants.MOST_EXACT and not problem.prior.pooled
    return make_engine("iterative" if large and plain and problem.design.dof > 2 * taps else "auto", problem)


def with_noise(proposal: Proposal, noise: Noise, start: Values, gain: float) -> Proposal:
    """Give a proposal other noise, whose innovations' variance is `gain` times smaller. Its priors stay as they are."""
    values = {name: z + math.log(gain) * name.endswith(".snr") for name, z in proposal.start.items()}
    return proposal._replace(spec=replace(proposal.spec, noise=noise), start=values | start, tune="all")


def with_terms(proposal: Proposal, name: str, terms: Iterable[Term]) -> Proposal:
    """Give one input of a proposal another response."""
    spec = proposal.spec
    terms = sorted(terms, key=lambda term: term[0].delay)
    stale = set(spec.labels(name))
    start = {label: z for label, z in proposal.start.items() if label.rpartition(".")[0] not in stale}
    spec = replace(spec, branches=spec.branches | {name: tuple(branch for branch, _ in terms)})
    for label, (_, values) in zip(spec.labels(name), terms):
        start |= {f"{label}.{key}": z for key, z in values.items()}
    return proposal._replace(spec=spec, start=start)


def _columns(spec: Specification) -> tuple:
    geometry = {name: [branch[1:] for branch in branches] for name, branches in spec.branches.items()}
    pasts = {name: (past.level, past.transient > 0) for name, past in spec.pasts.items()}
    return geometry, pasts, spec.lags, spec.integrated, spec.polynomial, spec.shifts, spec.cycles, spec.gap_costs.keys()
