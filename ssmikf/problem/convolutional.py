"""Records and a specification, assembled into what an engine solves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import special

from ..data.record import Record, Track
from ..kalman.compiled import Array
from ..terms.noise import Noise
from ..terms.parameters import Space
from ..terms.prior import Prior
from ..terms.specification import Specification
from .aggregation import aggregated
from .base import BaseProblem, require_rows
from .base import TooFewRows as TooFewRows
from .design import Design, Span
from .lagged import lagged
from .own_past import with_own_past
from .rows import Driver, Pads, usable_rows
from .scaling import Scaling, regressors
from .taps import Taps

_CROWD = 4
_LEAST_TAPER = 1e-3  # forgetting over a window, past which correlations of tapered series lose too many digits


@dataclass(frozen=True)
class Problem(BaseProblem):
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
    origin: "Problem | None" = None  # what it was streamed from, whose prior it keeps
    family = None

    @cached_property
    def space(self) -> Space:
        """The parameters."""
        rows = len(self.design.rows) + self.design.forgotten
        first = self.noise_index.start
        shapes = [parameter for part in self.prior.components for parameter in part.parameters(rows)]
        middle = first + self.noise.order
        return Space(shapes + self.noise.parameters, slice(first, middle), slice(middle, middle + self.noise.ma))

    @property
    def noise_parameters(self) -> int:
        return len(self.noise.parameters)

    @cached_property
    def log_jacobian(self) -> float:
        """What takes a log-likelihood from standardized units to the user's, and from Gaussian rows to Student's."""
        effects = sum(math.log(unit.scale) for unit in self.scaling.effects.values())
        if self.design.discounts is not None:  # an engine takes them for precisions
            effects += float(np.log(self.design.discounts).sum()) / 2
        if spectrum := self.records[0].spectrum:
            effects -= float(np.log(np.tile(spectrum.weights, 2)[self.design.rows]).sum())
        return _heavy_tails(self.design.weights, self.df) + (-self.design.dof * math.log(self.unit) - effects)

    @property
    def unit(self) -> float:  # type: ignore[override]
        return self.scaling.output

    @property
    def weight(self) -> float:  # type: ignore[override]
        return self.scaling.weight

    @property
    def df(self) -> float:
        """The degrees of freedom of the innovations."""
        return self.spec.df

    @cached_property
    def offset(self) -> Array:
        """The θ that was taken out of the output beforehand, as a column."""
        offset = np.zeros((self.design.size, 1))
        offset[self.effects, 0] = self.scaling.offset / self.scaling.output
        return offset

    @property
    def floor(self) -> float:
        """The least variance of the innovations."""
        return self.spec.floor / self.scaling.output**2

    def taps(self, name: str) -> Taps:
        """Return what reads an input's response from θ."""
        triples = zip(self.prior.blocks, self.design.spans, self.design.columns)
        return Taps([(span, columns) for block, span, columns in triples if block.input == name], self.spec.lags[name])

    @cached_property
    def many_inputs(self) -> bool:
        """Whether there are enough responses that each one's hyperparameters are best handled alone."""
        return len({block.input for block in self.prior.blocks} - {None}) >= _CROWD and not self.prior.pooled

    @property
    def by_rows(self) -> bool:
        """Whether Z must be written out to be whitened, since correlations of the series do not give Z' Σ⁻¹ Z."""
        return not self.noise.autoregressive or self.design.weighted or self.design.irregular

    @property
    def width(self) -> int:
        """The columns that an engine holds: the coefficients, and the further lags that AR noise reaches."""
        return self.design.size + self.noise.order

    def by_input(self, free: Array) -> list[Array]:
        """Split coordinates of z into those of each response, and the rest."""
        groups = [np.intersect1d(free, block.indices) for block in self.prior.blocks if block.input]
        return [group for group in (*groups, np.setdiff1d(free, np.concatenate(groups))) if len(group)]

    def ingredients(self) -> dict:
        """Return the arguments with which `assemble` makes it again."""
        return {"records": self.records, "spec": self.spec, "scaling": self.scaling, "pads": self.pads}

    def variant(self, spec: Specification) -> "Problem":
        """Return the same rows and columns under other kernels, delays or stationary noise."""
        if self.origin:
            return replace(self, prior=self.origin.variant(spec).prior, spec=spec)
        tracks = {block.input: span.track for block, span in zip(self.prior.blocks, self.design.spans) if block.input}
        _, prior = lagged(self.records, spec, self.scaling.variances, self.pads, self.design.starts.tolist(), tracks)
        return replace(self, prior=prior, noise=spec.noise, spec=spec)


def assemble(
    records: list[Record], spec: Specification, scaling: Scaling | None = None, pads: Sequence[Pads] = ()
) -> Problem:
    """Build the problem. To carry on from another, pass its `scaling` and the `pads` of its records."""
    if spec.own in spec.lags:
        records = [with_own_past(record, spec.own, scaling.means[spec.own] if scaling else 0.0) for record in records]
    drivers = [{name: Driver.of(record, name, spec) for name in spec.lags} for record in records]
    for each, kept in zip(drivers, pads):
        each |= {name: driver._replace(pad=kept[name]) for name, driver in each.items()}
    rows = []
    left_out = dict[str, int]()
    for record, each in zip(records, drivers):
        used, reasons = usable_rows(record, spec, each)
        rows.append(used)
        left_out |= {reason: left_out.get(reason, 0) + count for reason, count in reasons.items()}
    if scaling is None:
        require_rows(sum(map(len, rows)), len(regressors(records[0], spec)) + len(spec.noise.parameters) + 2, left_out)
        scaling = Scaling.measure(records, spec, rows, drivers)

    # Records lie end to end, far enough apart that no window reaches from one into the next.
    margin = max(max(lags[-1], 0) - min(lags[0], 0) for lags in map(spec.reach, spec.lags)) + 2
    starts = [0, *accumulate(len(record) + margin for record in records[:-1])]
    tracks = {
        name: _end_to_end([_input(each[name], r, name, spec, scaling) for r, each in zip(records, drivers)], starts)
        for name in spec.lags
    }
    pads = [{name: driver.pad for name, driver in each.items()} for each in drivers]
    spans, prior = lagged(records, spec, scaling.variances, pads, starts, tracks)
    spans = [span._replace(spectrum=records[0].spectrum) for span in spans] if records[0].spectrum else spans
    effects, targets = zip(*(_effects(record, spec, scaling, used) for record, used in zip(records, rows)))
    spans = aggregated(spans, records, starts) + [Span(_end_to_end(column, starts)) for column in zip(*effects)]
    all_rows = rows[0] if len(rows) == 1 else np.concatenate([used + start for used, start in zip(rows, starts)])
    weights = None
    if any(record.weights is not None for record in records):
        weights = np.concatenate([r.sizes(0, len(r))[used] for r, used in zip(records, rows)]) / scaling.weight
    design = Design(spans, len(scaling.effects), _end_to_end(targets, starts), all_rows, np.array(starts), weights)
    if any(record.forgetting for record in records):
        design = _discounted(design, records, rows)
        require_rows(design.dof + design.flat, design.flat + len(spec.noise.parameters) + 2, {})
    return Problem(design, prior, spec.noise, scaling, spec, records, pads, left_out)


def _discounted(design: Design, records: list[Record], rows: list[Array]) -> Design:
    """Return the design with the records' forgetting in its weights."""
    discounts = np.concatenate([record.discounts(used) for record, used in zip(records, rows)])
    if design.weights is not None:
        return replace(design, weights=design.weights * discounts, discounts=discounts)
    factor, present = records[0].forgetting or (1.0, 0)
    reach = max(max(span.last, -span.first) for span in design.spans)
    tapers = len(records) == 1 and design.rows[-1] <= present and factor**reach > _LEAST_TAPER
    return replace(design, weights=discounts, discounts=discounts, forgetting=factor if tapers else 1.0)


def _input(driver: Driver, record: Record, name: str, spec: Specification, scaling: Scaling) -> Track:
    """Return a standardized input over all that the window reaches. The unknown is its mean."""
    track, _, pad = driver
    lags = spec.reach(name)
    unit = scaling.inputs[name]
    low = min(-lags[-1], 0)
    high = len(record) - min(lags[0], 0)
    fill = record.means.get(name, scaling.means[name]) if pad is None else pad
    if fill == unit.centre:
        low = max(low, track.start)
    values = unit.standardize(track.window(low, max(high, low + 1), fill))
    if pad is not None and spec.initial == "auto" and low < track.stop < high:  # a test signal stays where it ends
        values[track.stop - low :] = values[track.stop - low - 1]
    return Track(values, low)


def _heavy_tails(weights: Array | None, df: float) -> float:
    """Return what turns the likelihood at given weights into the variational bound on Student's."""
    if weights is None or df == np.inf:
        return 0.0
    level = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) + df / 2 * math.log(df / 2)
    level += (df + 1) / 2 * (1 - math.log((df + 1) / 2))
    return float(len(weights) * level + df / 2 * (np.log(weights) - weights).sum())


def _effects(record: Record, spec: Specification, scaling: Scaling, rows: Array) -> tuple[list[Track], Track]:
    """Return the standardized regressors and output."""
    table = regressors(record, spec)
    columns = [unit.standardize(table[name]) for name, unit in scaling.effects.items()]
    left = record.output.copy()
    for column, offset in zip(columns, scaling.offset):
        column[np.isnan(column)] = 0.0
        left -= offset * column
    target = np.zeros(len(record))
    target[rows] = left[rows] / scaling.output
    return [Track(column) for column in columns], Track(target)


def _end_to_end(pieces: Sequence[Track], starts: list[int]) -> Track:
    if len(pieces) == 1:
        return pieces[0]
    low = pieces[0].start
    values = np.zeros(starts[-1] + pieces[-1].stop - low)
    for piece, start in zip(pieces, starts):
        values[start + piece.start - low : start + piece.stop - low] = piece.values
    return Track(values, low)
