"""One of several inputs on what the others leave of the output, so that the work grows linearly with the inputs."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..problem.convolutional import assemble
from ..problem.rows import Driver, usable_rows
from ..terms.specification import Specification
from .candidate import Candidate, Proposal, Values, coordinates, engine_of, with_noise, with_terms
from .score import score


def ordered(best: Candidate) -> list[str]:
    """Return the inputs with branches, the largest first, so that their order in the call does not matter."""
    taps = {name: best.problem.taps(name) for name in best.spec.branches}
    return sorted(
        taps, key=lambda name: -sum(np.abs(best.posterior.mean[where]).sum() for _, where in taps[name].spans)
    )


def alone(best: Candidate, name: str) -> Candidate:
    """Return the candidate of one input, on the output less the other inputs' responses."""
    problem = best.problem
    spec = best.spec
    theta = np.zeros((problem.design.size, 1))
    for block, where in zip(problem.prior.blocks, problem.design.columns):
        theta[where, 0] = best.posterior.mean[where] * (block.input_names == {name})
    records = []
    for record, start in zip(problem.records, problem.design.starts):
        drivers = {other: Driver.of(record, other, spec) for other in spec.lags if other != name}
        rows = usable_rows(replace(record, outliers=record.outliers[:0]), spec, drivers)[0]
        output = np.full(len(record), np.nan)
        response = problem.design.apply(theta, start, start + len(record))[rows, 0]
        output[rows] = (best.left[start + rows] + response) * problem.unit
        records.append(replace(record, output=output, inputs={name: record.inputs[name]}))
    fields = {key: getattr(spec, key) for key in ("lags", "branches", "pasts", "integrated")}
    own: Any = {key: {name: values[name]} if name in values else {} for key, values in fields.items()}
    engine = engine_of(assemble(records, replace(spec, **own)))
    z = coordinates(engine.problem, best.values)
    found = Candidate(engine, z, engine.evaluate(z).llf, best.request)
    found.score = score(found)
    return found


def transplanted(proposal: Proposal, name: str, spec: Specification, values: Values) -> Proposal:
    """Give a proposal one response of another model."""
    old = proposal.spec
    own_past = {name: spec.pasts[name]} if name in spec.pasts else {}
    own = [
        {k.rpartition(".")[2]: z for k, z in values.items() if k.rpartition(".")[0] == label}
        for label in spec.labels(name)
    ]
    proposal = with_terms(proposal, name, zip(spec.branches[name], own))
    integrated = {other: level for other, level in old.integrated.items() if other != name}
    integrated |= {name: spec.integrated[name]} if name in spec.integrated else {}
    changes: Any = {"pasts": old.pasts | own_past, "integrated": integrated, "lags": old.lags | {name: spec.lags[name]}}
    return proposal._replace(spec=replace(proposal.spec, slope=spec.slope, **changes))


def together(best: Candidate, winners: list[Candidate]) -> Proposal:
    """Propose the responses of several such candidates, with the noise and outliers of the first."""
    first = winners[0]
    noise = dict(list(first.values.items())[first.problem.noise_index])
    proposal = with_noise(best.changed(), first.spec.noise, noise, best.variance / first.variance)
    for found in winners[::-1]:
        values = with_noise(found.changed(), first.spec.noise, {}, found.variance / first.variance).start
        proposal = transplanted(proposal, next(iter(found.spec.lags)), found.spec, values)
    pairs = list(zip(best.problem.records, first.problem.records))
    if any(len(ours.outliers) != len(theirs.outliers) for ours, theirs in pairs):
        return proposal._replace(records=[replace(ours, outliers=theirs.outliers) for ours, theirs in pairs])
    return proposal
