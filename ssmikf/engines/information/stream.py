"""Adding rows to the information engine's statistics without reading the history again."""

from dataclasses import replace

import numpy as np

from ...data.record import Record, Track
from ...problem.convolutional import Problem, assemble
from ...problem.design import last_run
from ..base import Engine
from .engine import Information

_LONG = 2000  # rows; a shorter history is as quick to read again


def recent(engine: Engine) -> Record | None:
    """Return the end of the record that later rows depend on, or None if this engine cannot stream."""
    problem = engine.problem
    spec = problem.spec
    record = problem.records[-1]
    reach = max(lags[-1] for lags in map(spec.reach, spec.lags)) + 1
    plain = spec.noise.autoregressive and spec.df == np.inf and spec.initial != "est" and not spec.integrated
    plain &= record.periods is None and record.weights is None and record.forgetting is None and not spec.own
    if not (plain and type(engine) is Information and not engine.moments.written and len(problem.records) == 1):
        return None
    first = last_run(problem.design.rows[-500:], problem.noise.order)
    if first is None or min(lags.start for lags in spec.lags.values()) < 0 or record.forgotten + len(record) < _LONG:
        return None
    tail = record.since(first, reach)
    known = all(track.start <= -reach and not np.isnan(track.values).any() for track in tail.inputs.values())
    return tail if known else None


def extended(engine: Information, tail: Record, longer: Record) -> Information:
    """Return the engine once `tail`, from `recent`, has become `longer`. Its problem holds that record alone."""
    old = engine.problem
    fresh = assemble([longer], replace(old.spec, settling={}), old.scaling, old.pads).design
    responses = sum(block.input is not None for block in old.prior.blocks)
    # The transients keep their columns, though no new row reaches them.
    faded = [
        span._replace(track=Track(np.ones(1), -span.last - 200))
        for span in old.design.spans[responses : len(old.prior.blocks)]
    ]
    forgotten = old.design.forgotten + len(old.design.rows) - int(fresh.rows.searchsorted(len(tail)))
    design = replace(
        fresh,
        spans=[*fresh.spans[:responses], *faded, *fresh.spans[len(fresh.spans) - fresh.flat :]],
        forgotten=forgotten,
    )
    problem: Problem = replace(old, design=design, records=[longer], origin=old.origin or old)
    return Information(problem, engine.noise_variance, engine.moments.joined(design, len(tail)))
