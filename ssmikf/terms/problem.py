"""Records and a specification, assembled into what an engine solves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from ..data.record import Record, Track
from ..kalman.compiled import Array
from .design import Design, Span
from .lagged import Lagged
from .noise import Noise
from .parameters import Space
from .prior import Prior
from .rows import Pads, padding, usable_rows
from .scaling import Scaling, regressors
from .specification import TRENDS, Specification


@dataclass(frozen=True)
class Problem:
    """y = Z θ + noise in standardized units, with the prior on θ.

    θ holds the responses, then the transients, then the flat effects. z holds the prior's
    parameters, then the noise's.
    """

    design: Design
    prior: Prior
    noise: Noise
    scaling: Scaling
    spec: Specification
    records: list[Record]
    pads: list[Pads]
    left_out: dict[str, int]

    @cached_property
    def space(self) -> Space:
        """The parameters."""
        rows = len(self.design.rows)
        shapes = [parameter for part in self.prior.components for parameter in part.parameters(rows)]
        return Space(shapes + self.noise.parameters, [self.noise_index])

    @cached_property
    def noise_index(self) -> slice:
        """Where the noise's parameters lie in z."""
        first = self.prior.components[-1].shape.stop
        return slice(first, first + len(self.noise.parameters))

    @cached_property
    def log_jacobian(self) -> float:
        """What takes a log-likelihood from standardized units to the user's."""
        effects = sum(math.log(unit.scale) for unit in self.scaling.effects.values())
        return -self.design.dof * math.log(self.scaling.output) - effects

    @property
    def effects(self) -> slice:
        """Where the flat effects lie in θ."""
        return slice(self.design.size - self.design.flat, self.design.size)

    def taps(self, name: str) -> Array:
        """Return where an input's response lies in θ, by increasing lag."""
        pieces = [
            np.arange(columns.start, columns.stop)[:: span.lags.step]
            for block, span, columns in zip(self.prior.blocks, self.design.spans, self.design.columns)
            if block.input == name
        ]
        return np.concatenate(pieces[::-1])


def assemble(
    records: list[Record], spec: Specification, scaling: Scaling | None = None, pads: Sequence[Pads] = ()
) -> Problem:
    """Build the problem. To carry on from another, pass its `scaling` and the `pads` of its records."""
    pads = [*pads, *({k: padding(track, spec) for k, track in r.inputs.items()} for r in records[len(pads) :])]
    rows, left_out = [], dict[str, int]()
    for record, pad in zip(records, pads):
        used, reasons = usable_rows(record, spec, pad)
        rows.append(used)
        left_out |= {reason: left_out.get(reason, 0) + count for reason, count in reasons.items()}
    if scaling is None:
        count, needed = (sum(map(len, rows)), len(TRENDS[spec.trend]) + len(records[0].exog) + spec.noise.order + 2)
        if count < needed:
            why = "".join(f"; {rows} left out for {reason}" for reason, rows in left_out.items())
            raise ValueError(f"only {count} rows can be used and the model needs {needed}{why}")
        scaling = Scaling.measure(records, spec, rows, pads[0])

    # Records lie end to end, far enough apart that no window reaches from one into the next.
    margin = max(max(lags[-1], 0) - min(lags[0], 0) for lags in spec.lags.values()) + 2
    starts = [0, *accumulate(len(record) + margin for record in records[:-1])]
    tracks = {
        name: _end_to_end([_input(r, name, spec, scaling, pad[name]) for r, pad in zip(records, pads)], starts)
        for name in spec.lags
    }
    terms = Lagged(spec)
    for name, track in tracks.items():
        terms.add_response(name, track)
    for record, start, pad in zip(records, starts, pads):
        terms.add_transients(record, start, pad, scaling.variances)
    spans = terms.spans

    effects, targets = zip(*(_effects(record, spec, scaling, used) for record, used in zip(records, rows)))
    spans += [Span(_end_to_end(list(column), starts)) for column in zip(*effects)]
    all_rows = rows[0] if len(rows) == 1 else np.concatenate([used + start for used, start in zip(rows, starts)])
    design = Design(spans, len(scaling.effects), _end_to_end(list(targets), starts), all_rows, np.array(starts))
    return Problem(design, Prior(terms.components, terms.blocks), spec.noise, scaling, spec, records, pads, left_out)


def _input(record: Record, name: str, spec: Specification, scaling: Scaling, pad: float | None) -> Track:
    """Return a standardized input over all that the window reaches. The unknown is its mean."""
    track, lags, unit = record.inputs[name], spec.lags[name], scaling.inputs[name]
    low, high = min(-lags[-1], 0), len(record) - min(lags[0], 0)
    holds = pad is not None and spec.initial == "auto"
    fill = scaling.means[name] if pad is None else pad
    if fill == unit.centre:
        low = max(low, track.start)
    values = unit.standardize(track.window(low, max(high, low + 1), fill))
    if holds and track.stop < high:  # a test signal stays where it ends
        values[track.stop - low :] = values[track.stop - low - 1]
    values[np.isnan(values)] = (scaling.means[name] - unit.centre) / unit.scale
    return Track(values, low)


def _effects(record: Record, spec: Specification, scaling: Scaling, rows: Array) -> tuple[list[Track], Track]:
    """Return the standardized regressors and output."""
    table = regressors(record, spec.trend, 0, len(record))
    columns = [unit.standardize(table[name]) for name, unit in scaling.effects.items()]
    left = record.output.copy()
    for column, offset in zip(columns, scaling.offset):
        column[np.isnan(column)] = 0.0
        left -= offset * column
    target = np.zeros(len(record))
    target[rows] = left[rows] / scaling.output
    return [Track(column) for column in columns], Track(target)


def _end_to_end(pieces: list[Track], starts: list[int]) -> Track:
    if len(pieces) == 1:
        return pieces[0]
    low = pieces[0].start
    values = np.zeros(starts[-1] + pieces[-1].stop - low)
    for piece, start in zip(pieces, starts):
        values[start + piece.start - low : start + piece.stop - low] = piece.values
    return Track(values, low)
