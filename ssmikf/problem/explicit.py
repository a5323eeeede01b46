"""An additive model as the engines see it, in standardized units:

    η = Z θ + processes along time,        y ~ N(η, σ² / weight), or counts with linear predictor η

θ has Markov priors and flat effects, as in a FIR. The processes take the place of a FIR's noise.
z holds the parameters of θ's prior, then the processes', then the family's.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data.frame import Axis, Frame
from ..kalman import covariance
from ..kalman.chain import Chain, add
from ..kalman.compiled import Array
from ..kernels.processes import Process
from ..terms.families import Family
from ..terms.parameters import Parameter, Space
from ..terms.prior import Block, Component, Prior, Source
from ..terms.term import Term
from ..terms.units import Unit
from .convolutional import TooFewRows
from .regressors import Regressors, Rows, dense, times
from .scaling import least_squares

OUTCOME, SIZE = "endog", "exposure, trials or weights"  # the keys of a frame's own columns
_FEW = 10  # rows with events, below which a flexible term can fit each alone
_WEAK = 5.0  # the prior sd, over an effect's range, where the counts set it no limit


class Layout(NamedTuple):
    """Where each block lies in θ, the length of θ, and the rows left once flat effects are integrated out."""

    columns: list[slice]
    size: int
    dof: int


@dataclass(frozen=True)
class Path:
    """A process along time. z[index] is the log of its size over σ², and its shape parameters follow."""

    term: str
    label: str
    process: Process
    index: int

    def values(self, z: Array) -> dict[str, float]:
        """Return its shape parameters by name."""
        pairs = zip(self.process.hypers(), z[self.index + 1 :].tolist())
        return {hyper.name: math.exp(value) if hyper.lower > 0 else value for hyper, value in pairs}


@dataclass(frozen=True)
class Latent:
    """The rows that are fitted, sorted by time.

    Attributes
    ----------
    used : ndarray
        Their numbers in the user's data.
    y, size : ndarray
        Counts with their exposure or trials; or a standardized output with weights of mean 1.
    family : Family or None
        None is Gaussian.
    offset : ndarray
        A θ, in the output's own unit, that is taken out beforehand.
    unit : float
        What takes η to the user's units.
    weight : float
        The mean of the user's weights.
    ridge : ndarray or None
        Prior precisions of the flat effects, if the counts alone would send one to infinity.
    """

    regressors: Regressors
    rows: Rows
    used: Array
    y: Array
    size: Array
    family: Family | None
    offset: Array
    unit: float
    weight: float
    ridge: Array | None
    prior: Prior
    paths: list[Path]
    left_out: dict[str, int]
    df = math.inf
    floor = 0.0

    @cached_property
    def design(self) -> Layout:
        """The layout of θ."""
        blocks = [self.regressors.places[str(block.input)][0] for block in self.prior.blocks]
        return Layout(blocks, len(self.offset), len(self.used) - len(self.regressors.effects))

    @property
    def effects(self) -> slice:
        """Where the flat effects lie in θ."""
        return slice(len(self.offset) - len(self.regressors.effects), len(self.offset))

    @cached_property
    def noise_index(self) -> slice:
        """Where the processes' parameters lie in z."""
        first = self.prior.components[-1].shape.stop if self.prior.components else 0
        return slice(first, first + sum(1 + len(path.process.hypers()) for path in self.paths))

    @cached_property
    def base(self) -> Array:
        """What `offset` adds to each row's η."""
        return times(self.rows.matrix, self.offset)

    @cached_property
    def distinct(self) -> Any:
        """What picks one row at each time."""
        new = np.append(True, np.diff(self.rows.positions) > 0)
        return slice(None) if new.all() else new

    @cached_property
    def information(self) -> float:
        """Roughly the precision with which the data give a constant."""
        if self.family is None:
            return float(len(self.used))
        return max(float(self.family.slopes(self.y, self.base, self.size, self.family.typical).weight.sum()), 10.0)

    def faintest(self, path: Path) -> float:
        """Return the log size at which a process would just show."""
        positions = np.linspace(0, self.rows.positions[-1], 9)
        middle = {h.name: h.grid[len(h.grid) // 2] if h.grid else h.upper / 2 for h in path.process.hypers()}
        spread = covariance.variances(path.process.at(positions, **middle).real).max()
        return -math.log(self.information * max(spread, 1e-30))

    def headroom(self, part: Path | Component) -> float:
        """Return how much higher a log size may have to be because of long gaps between the rows or knots.

        Sizes are measured against the whole span, while it is neighbouring values that show the roughness.
        """
        holder: Any = part if isinstance(part, Path) else part.kernel
        if not hasattr(holder, "process"):
            return 0.0
        gaps = np.diff(self.rows.positions[self.distinct] if isinstance(part, Path) else holder.knots)
        order = getattr(holder.process, "order", 1)
        return (2 * order - 1) * max(math.log(gaps.mean() / np.median(gaps) / 2), 0.0)

    @cached_property
    def space(self) -> Space:
        """The parameters."""
        largest = 25.0 if self.family is None else 5.0
        parameters = []
        for part in self.prior.components:
            size, *shapes = part.parameters(max(round(self.information), 1))
            parameters += [size._replace(upper=min(size.upper, largest + 5) + self.headroom(part)), *shapes]
        for path in self.paths:
            faint = self.faintest(path)
            upper = max(largest + self.headroom(path), faint + 24)
            parameters.append(Parameter(f"{path.label}.ratio", faint - 12, upper, True, 1e-2))
            for name, low, high, grid in path.process.hypers():
                step = 1e-2 if grid else 0.01 / max(self.rows.positions[-1], 1)
                parameters.append(Parameter.between(f"{path.label}.{name}", low, high)._replace(step=step))
        return Space(parameters + list(self.family.parameters if self.family else ()), slice(0, 0), slice(0, 0))

    @cached_property
    def log_jacobian(self) -> float:
        """What takes an engine's log-likelihood to the user's. For counts the flat effects stay standardized."""
        if self.family:
            return 0.0 if self.ridge is None else float(np.log(self.ridge / (2 * math.pi)).sum() / 2)
        scales = np.log(self.regressors.scales[self.effects]).sum()
        return float(np.log(self.size).sum() / 2 - self.design.dof * math.log(self.unit) - scales)

    @cached_property
    def _shapeless(self) -> dict[str, Chain]:
        return {path.label: path.process.at(self.rows.positions) for path in self.paths if not path.process.hypers()}

    def processes(self, z: Array) -> list[Chain]:
        """Return each process along the rows, before its loading."""
        chains = (self._shapeless.get(p.label) or p.process.at(self.rows.positions, **p.values(z)) for p in self.paths)
        return [chain.real.scaled(math.exp(z[path.index])) for chain, path in zip(chains, self.paths)]

    def chain(self, processes: list[Chain]) -> Chain:
        """Return what the processes add to η."""
        loadings = (self.rows.loadings[path.term] for path in self.paths)
        pairs = zip(processes, loadings)
        return add([c if by is None else c._replace(output=c.output * by[:, None]) for c, by in pairs])

    def beside(self, more: Rows, first: bool = False) -> tuple["Latent", Array, Array]:
        """Return the problem with further rows, where the old ones lie in it, and where the new ones do.

        At tied times the new ones come last, unless they go `first`.
        """
        own, count = self.rows, len(self.used)
        positions = np.append(own.positions, more.positions)
        order = (
            np.lexsort((np.arange(len(positions)) < count, positions)) if first else positions.argsort(kind="stable")
        )

        def loading(name: str) -> Array | None:
            old, new = own.loadings[name], more.loadings.get(name, np.zeros(len(more.positions)))
            if old is None and new is None:
                return None
            return np.append(
                np.ones(count) if old is None else old, np.ones(len(more.positions)) if new is None else new
            )[order]

        matrix = np.vstack([own.matrix, dense(more.matrix)])[order]
        rows = Rows(matrix, positions[order], {name: loading(name) for name in own.loadings}, {})
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return replace(self, rows=rows), places[:count], places[count:]


def pose(frame: Frame, name: str, terms: list[Term], family: Family | None, constant: bool = True) -> Latent:
    """Build the problem of the outcome `name`, whose values and sizes are in `frame` with the terms' columns."""
    y, size = outcome(frame, name, family)
    terms = [term.opened(frame) for term in terms]
    values, timed = [term.read(frame) for term in terms], any(term.timed for term in terms)
    stamps = frame.times if timed else None
    faults = {f"missing {name}": np.isnan(y), f"no {family.size_name if family else 'weight'}": ~(size > 0)}
    faults |= {f"unknown {term.name}": term.unknown(each) for term, each in zip(terms, values)}
    faults |= {} if stamps is None else {f"missing {frame.clock or 'time'}": np.asarray(stamps.isna())}
    usable, left_out = np.ones(frame.length, bool), {}
    for reason, mask in faults.items():
        if count := int(np.count_nonzero(mask & usable)):
            usable, left_out[reason] = usable & ~mask, count
    used = np.flatnonzero(usable)
    _require(len(used), 3, left_out)

    time, positions = Axis(None, True, frame.labels, "time"), np.zeros(len(used))  # type: ignore[arg-type]
    if stamps is not None:
        time = Axis.of(stamps, frame.clock or "time")
        positions = time.read(stamps)[used]
        if (positions[1:] < positions[:-1]).any():
            order = positions.argsort(kind="stable")
            used, positions = used[order], positions[order]
        if positions[0] == positions[-1]:
            raise ValueError(f"{time.name!r} is constant where {name!r} is known, so it says nothing about a curve")
    values = [each[used] for each in values]
    for term, each in zip(terms, values):
        term.settle(each, time)
    regressors, rows = Regressors.measure(terms, values, time, positions, constant)
    _require(len(used), len(regressors.effects) + 1, left_out)

    first, y, size = len(regressors.scales) - len(regressors.effects), y[used], size[used]
    flat, offset = dense(rows.matrix[:, first:]), np.zeros(len(regressors.scales))
    fitted, unit, weight, ridge = least_squares(flat.T, y, regressors.effects, "effect"), 1.0, 1.0, None
    if family is None:
        offset[first:], left = fitted, y - times(flat, fitted)
        # An exact line leaves nothing to measure by, but is a fit like any other.
        unit = max(Unit.of(left, 0.0).scale, 1e-13 * np.abs(y).max(), 1e-150)
        y, size, weight = left / unit, size / size.mean(), size.mean()
    else:
        offset[first : first + constant] = family.guess(y.sum(), size.sum())
        few = family.events(y, size) < _FEW
        if (few and any(term.size or term.processes for term in terms)) or unbounded(
            family, y, size, flat, offset[first:]
        ):
            ridge = (np.maximum(np.ptp(flat, axis=0), 1.0) / _WEAK) ** 2
    return Latent(regressors, rows, used, y, size, family, offset, unit, weight, ridge, *priors(terms), left_out)


def outcome(frame: Frame, name: str, family: Family | None) -> tuple[Array, Array]:
    """Return the outcome and its weights, exposure or trials, checked."""
    size_name = family.size_name if family else "weights"
    own = replace(frame, columns={name: frame.columns[OUTCOME]} | {size_name: frame.columns.get(SIZE, np.ones(()))})
    y, size = own.numbers(name), own.numbers(size_name)
    if family:
        family.check(y, size, name, frame.labels)
    elif (size < 0).any():
        raise ValueError(f"weights must not be negative, but row {frame.labels[np.argmax(size < 0)]} has one that is")
    return y, size


def _require(count: int, needed: int, left_out: dict[str, int]) -> None:
    if count < needed:
        why = "".join(f"; {rows} left out for {reason}" for reason, rows in left_out.items())
        raise TooFewRows(f"only {count} rows can be used and the model needs {needed}{why}")


def priors(terms: list[Term]) -> tuple[Prior, list[Path]]:
    """Return the prior of the terms' coefficients, and their processes along time."""

    def label(term: Term, number: int, parts: list) -> str:
        return term.name if len(parts) == 1 else f"{term.name}.{parts[number - 1].name}{number}"

    blocks, paths, index = [], [], 0
    for term in terms:
        sources = []
        for number, kernel in enumerate(term.kernels, 1):
            name, length = label(term, number, term.kernels), term.size - term.delay
            sources.append(Source(Component(term.name, name, kernel, length, index, delay=term.delay)))
            index = sources[-1].component.shape.stop
        blocks += [Block(term.name, sources)] * bool(sources)
    for term in terms:
        for number, process in enumerate(term.processes, 1):
            paths.append(Path(term.name, label(term, number, term.processes), process, index))
            index += 1 + len(process.hypers())
    return Prior([source.component for block in blocks for source in block.sources], blocks), paths


def unbounded(family: Family, y: Array, size: Array, flat: Array, start: Array) -> bool:
    """Return whether the flat effects alone, fitted by Newton's method, run off towards infinity."""
    eta = first = flat @ start
    for _ in range(60 if len(start) else 0):
        score, weight, _ = family.slopes(y, eta, size, family.typical)
        move = flat @ np.linalg.lstsq((flat.T * weight) @ flat, score @ flat, rcond=None)[0]
        reach = np.abs(move).max()
        eta = eta + move / max(reach / 2, 1)
        if np.abs(eta - first).max() > 25:
            return True
        if reach < 0.05:
            break
    return False
