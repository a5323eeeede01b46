"""A problem whose design is written out, row by row, from terms:

    η = Z θ + processes along time,        y ~ N(η, σ² / weight), or a family with linear predictor η

The processes are its disturbance.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.frame import Axis, Frame
from ...kalman import covariance
from ...kalman.chain import Chain, add
from ...kalman.compiled import Array
from ...kernels.processes import Process
from ...terms.covariates import Categorical, Random
from ...terms.families import Family, size_name
from ...terms.general import StateSpace
from ...terms.parameters import Parameter, Space
from ...terms.prior import Block, Component, Prior, labels
from ...terms.term import Term
from ...terms.timed import ARIMA, Innovations, Trend
from ...terms.units import Unit
from ..base import BaseProblem, require_rows
from ..design import slices
from ..scaling import least_squares
from .regressors import Regressors, Rows, dense, shifts, times

# The keys of a frame's own columns.
OUTCOME = "endog"
SIZE = "exposure, trials or weights"
_FEW = 10  # rows with events, below which a flexible term can fit each alone
_WEAK = 5.0  # the prior sd, over an effect's range, where the counts set it no limit


class Layout(NamedTuple):
    """What `BaseProblem` asks of a design."""

    columns: list[slice]
    size: int
    flat: int
    dof: int


@dataclass(frozen=True)
class Path:
    """A process along time. z[index] is the log of its size over σ², and its shape parameters follow."""

    term: str
    label: str
    process: Process
    index: int
    variance_name: str
    origin: float

    def values(self, z: Array) -> dict[str, float]:
        """Return its shape parameters by name."""
        pairs = zip(self.process.hypers(), z[self.index + 1 :].tolist())
        return {hyper.name: math.exp(value) if hyper.lower > 0 else value for hyper, value in pairs}


@dataclass(frozen=True)
class Latent(BaseProblem):
    """The rows that are fitted, sorted by time.

    Attributes
    ----------
    frame : Frame
        All the rows that were given.
    name : str
        The outcome's.
    used : ndarray
        The numbers in `frame` of the rows that are fitted.
    y, size : ndarray
        Counts with their exposure or trials; or a standardized output with weights of mean 1.
    offset : ndarray
        A θ, in the output's own unit, that is taken out beforehand.
    ridge : ndarray or None
        Prior precisions of the flat effects, if the counts alone would send one to infinity.
    """

    frame: Frame
    name: str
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
    def design(self) -> Layout:  # type: ignore[override]
        """The layout of θ."""
        blocks = slices([length for term in self.regressors.terms for _, length, _ in term.blocks])
        flat = len(self.regressors.effects)
        return Layout(blocks, len(self.offset), flat, len(self.used) - flat)

    @property
    def noise_parameters(self) -> int:
        return sum(1 + len(path.process.hypers()) for path in self.paths)

    @property
    def sizes(self) -> list[int]:
        return super().sizes + [path.index for path in self.paths]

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
        ar = ma = slice(0, 0)
        for path in self.paths:
            if isinstance(path.process, Innovations):
                ar = slice(path.index + 1, path.index + 1 + path.process.noise.order)
                ma = slice(ar.stop, ar.stop + path.process.noise.ma)
            faint = self.faintest(path)
            upper = max(path.origin + largest + self.headroom(path), faint + 24)
            parameters.append(Parameter(f"{path.label}.{path.variance_name}", faint - 12, upper, True, 1e-2))
            for name, low, high, grid in path.process.hypers():
                step = 1e-2 if grid else 0.01 / max(self.rows.positions[-1], 1)
                parameters.append(Parameter.between(f"{path.label}.{name}", low, high)._replace(step=step))
        return Space(parameters + list(self.family.parameters if self.family else ()), ar, ma)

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
        return add([loaded(chain, loading) for chain, loading in zip(processes, loadings)])

    def beside(self, more: Rows, first: bool = False) -> tuple["Latent", Array, Array]:
        """Return the problem with further rows, where the old ones lie in it, and where the new ones do.

        At tied times the new ones come last, unless they go `first`.
        """
        own = self.rows
        count = len(self.used)
        positions = np.append(own.positions, more.positions)
        order = (
            np.lexsort((np.arange(len(positions)) < count, positions)) if first else positions.argsort(kind="stable")
        )

        def loading(name: str) -> Array | None:
            old: Any = own.loadings[name]
            new = more.loadings.get(name, np.zeros((len(more.positions), *np.shape(old)[1:])))
            if old is None and new is None:
                return None
            both = np.ones(count) if old is None else old, np.ones(len(more.positions)) if new is None else new
            return np.concatenate(both)[order]

        if sparse.issparse(own.matrix):
            matrix = sparse.vstack([own.matrix, sparse.csr_array(more.matrix)], "csr")[order]
        else:
            matrix = np.vstack([own.matrix, dense(more.matrix)])[order]
        rows = Rows(matrix, positions[order], {name: loading(name) for name in own.loadings}, {})
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return replace(self, rows=rows), places[:count], places[count:]

    def on(self, frame: Frame) -> Self:
        """Return the problem of another frame's rows, with the same terms, knots and units."""
        y, size = outcome(frame, self.name, self.family)
        rows, known, unknown = self.regressors.rows(frame, strict=True)
        self.regressors.require_groups(rows, "apply")
        usable, left_out = _usable(y, size, self.name, self.family, {f"unknown {k}": v for k, v in unknown.items()})
        order = rows.positions.argsort(kind="stable")
        order = order[usable[known[order]]]
        rows = rows.take(order)
        earlier = self.paths and (rows.positions < self.rows.positions[0]).any()
        if earlier and not all(term.timed for term in self.regressors.terms):
            raise ValueError("the new rows must not come before the first that was fitted, where the processes start")
        used = known[order]
        y = y[used] if self.family else (y[used] - times(rows.matrix, self.offset)) / self.unit
        return replace(self, frame=frame, rows=rows, used=used, y=y, size=size[used] / self.weight, left_out=left_out)

    def joined(self, other: "Latent", picked: Array) -> tuple["Latent", Array]:
        """Return the problem that has the `picked` rows of one from `on` too, and where they lie in it."""
        problem, old, new = self.beside(other.rows.take(picked))
        order = np.append(old, new).argsort()
        y = np.append(self.y, other.y[picked])[order]
        size = np.append(self.size, other.size[picked])[order]
        return replace(problem, used=order, y=y, size=size), new

    def shown(self, name: str, at: Any = None, state: int = 0) -> tuple[pd.Index, Rows]:
        """Return the labels at which a term, or one `state` of it, is shown, and the rows that give it there."""
        regressors = self.regressors
        term = regressors.term(name)
        if state and not isinstance(term, StateSpace):
            raise ValueError(f"only a StateSpace term has states to choose from, and {name!r} is not one")
        labels, values = term.shown(at, state) if isinstance(term, StateSpace) else term.shown(at)
        if labels.hasnans or term.unknown(values, strict=True).any():
            raise ValueError(f"{term.name!r} cannot be shown at a missing value")
        positions = regressors.time.read(labels) if term.timed else np.zeros(len(labels))
        parts = {term: term.columns(values, positions)}
        rows = regressors.join(parts, regressors.filtered_along({term: values}, positions), whole=False)
        signs = np.zeros(len(regressors.scales))
        if isinstance(term, Trend):
            signs += 1
            for other in regressors.terms:
                signs[regressors.places[other.name][1]] = not other.timed
        for where in regressors.places[term.name] if term.centred else ():
            signs[where] = -1
        if signs.any():
            rows.matrix[:] += signs * self.rows.matrix.mean(axis=0)
        return labels, rows

    def components(self, rows: Rows, level: str) -> dict[str, Rows]:
        """Split rows into those of each term. The constant goes to the first trend, or else is called `level`."""
        regressors = self.regressors
        means = self.rows.matrix.mean(axis=0)
        left = np.ones(len(means))  # the columns that no term has taken
        moved = np.zeros(len(means))  # the means that are taken out of centred terms
        parts = {}
        for term in regressors.terms:
            own = np.zeros(len(means))
            for where in regressors.places[term.name]:
                own[where] = 1.0
            matrix = rows.matrix.multiply(own).tocsr() if sparse.issparse(rows.matrix) else rows.matrix * own
            if term.centred and regressors.constant:
                matrix = dense(matrix) - own * means
                moved += own * means
            loadings = {name: each for name, each in rows.loadings.items() if name == term.name}
            parts[term.name] = Rows(matrix, rows.positions, loadings, {})
            left -= own
        if not regressors.constant:
            return parts
        constant = np.tile(left + moved, (len(rows.positions), 1))
        level = next((term.name for term in regressors.terms if isinstance(term, Trend)), level)
        if level in parts:
            return parts | {level: parts[level]._replace(matrix=dense(parts[level].matrix) + constant)}
        return parts | {level: Rows(constant, rows.positions, {}, {})}


def loaded(chain: Chain, loading: Array | None) -> Chain:
    """Return a process's chain with a term's loading in its output."""
    if loading is None:
        return chain
    return chain._replace(
        output=np.ascontiguousarray(loading) if loading.ndim == 2 else chain.output * loading[:, None]
    )


def pose(frame: Frame, name: str, terms: list[Term], family: Family | None, constant: bool = True) -> Latent:
    """Build the problem of the outcome `name`, whose values and sizes are in `frame` with the terms' columns."""
    for label, count in Counter(term.name for term in terms).items():
        if count > 1:
            raise ValueError(f"{count} terms are named {label!r}; give each its own name=")
    if sum(isinstance(term, ARIMA) for term in terms) > 1:
        raise ValueError("a model takes one ARIMA term; the sum of two is ARIMA too, of higher orders")
    y, size = outcome(frame, name, family)
    terms = [term.opened(frame) for term in terms]
    values = [term.read(frame) for term in terms]
    timed = any(term.timed for term in terms)
    stamps = frame.times if timed else None
    faults = {f"unknown {term.name}": term.unknown(each) for term, each in zip(terms, values)}
    faults |= {} if stamps is None else {f"missing {frame.clock or 'time'}": np.asarray(stamps.isna())}
    usable, left_out = _usable(y, size, name, family, faults)
    used = np.flatnonzero(usable)
    require_rows(len(used), 3, left_out)

    time = Axis(None, True, frame.labels, "time")  # type: ignore[arg-type]
    positions = apart = np.zeros(frame.length)
    if stamps is not None:
        time = Axis.of(stamps, frame.clock or "time")
        positions = time.read(stamps)
        apart = shifts(frame, time)
        used = used[(positions + apart)[used].argsort(kind="stable")]
        if np.ptp(positions[used]) == 0:
            raise ValueError(f"{time.name!r} is constant where {name!r} is known, so it says nothing about a curve")
    values = [each[used] for each in values]
    for term, each in zip(terms, values):
        term.settle(each, time)
    regressors, rows = Regressors.measure(terms, values, time, positions[used], constant)
    rows = rows._replace(positions=rows.positions + apart[used])
    if regressors.carried:
        order = rows.positions.argsort(kind="stable")
        rows = rows.take(order)
        used = used[order]
    require_rows(len(used), len(regressors.effects) + 1, left_out)

    first = len(regressors.scales) - len(regressors.effects)
    y = y[used]
    size = size[used]
    flat = dense(rows.matrix[:, first:])
    offset = np.zeros(len(regressors.scales))
    fitted = least_squares(flat.T, y, regressors.effects, "effect")
    unit = 1.0
    weight = 1.0
    ridge = None
    if family is None:
        offset[first:] = fitted
        left = y - times(flat, fitted)
        # An exact line leaves nothing to measure by, but is a fit like any other.
        unit = max(Unit.of(left, 0.0).scale, 1e-13 * np.abs(y).max(), 1e-150)
        y = left / unit
        weight = size.mean()
        size = size / weight
    else:
        offset[first : first + constant] = family.guess(y.sum(), size.sum())
        few = family.events(y, size) < _FEW
        flexible = any(term.size or term.processes for term in terms)
        if (few and flexible) or unbounded(family, y, size, flat, offset[first:]):
            ridge = (np.maximum(np.ptp(flat, axis=0), 1.0) / _WEAK) ** 2
    return Latent(
        frame, name, regressors, rows, used, y, size, family, offset, unit, weight, ridge, *priors(terms), left_out
    )


def outcome_name(frame: Frame) -> str:
    """Return the user's name for a frame's outcome."""
    label = getattr(frame.columns[OUTCOME], "name", None)
    return "y" if label is None else str(label)


def coded_columns(frame: Frame, terms: list[Term]) -> dict[str, str]:
    """Return the user's name for each column of a model's frame that holds measurements."""
    columns = [frame.clock, *(k for term in terms if not isinstance(term, Categorical | Random) for k in term.series)]
    return {OUTCOME: outcome_name(frame)} | {name: name for name in columns if name}


def _usable(y: Array, size: Array, name: str, family: Family | None, faults: dict[str, Array]) -> tuple[Array, dict]:
    """Return a mask of the rows that can be used, and how many others each of the `faults` leaves out."""
    own = {f"missing {name}": np.isnan(y), f"no {family.size_name if family else 'weight'}": ~(size > 0)}
    usable = np.ones(len(y), bool)
    left_out = {}
    for reason, mask in (own | faults).items():
        if count := int(np.count_nonzero(mask & usable)):
            usable &= ~mask
            left_out[reason] = count
    return usable, left_out


def outcome(frame: Frame, name: str, family: Family | None) -> tuple[Array, Array]:
    """Return the outcome and its weights, exposure or trials, checked."""
    kind = size_name(family)
    own = replace(frame, columns={name: frame.columns[OUTCOME]} | {kind: frame.columns.get(SIZE, np.ones(()))})
    y = own.numbers(name)
    size = own.numbers(kind)
    if family:
        family.check(y, size, name, frame.labels)
    elif (size < 0).any():
        raise ValueError(f"weights must not be negative, but row {frame.labels[np.argmax(size < 0)]} has one that is")
    return y, size


def priors(terms: list[Term]) -> tuple[Prior, list[Path]]:
    """Return the prior of the terms' coefficients, and their processes along time."""
    prior = Prior()
    for term in terms:
        for stem, length, delay in term.blocks:
            prior.blocks.append(Block(term.name, prior.add(term.name, stem, term.kernels, length - delay, delay=delay)))
    paths = []
    index = prior.size
    for term in terms:
        for label, process in zip(labels(term.name, term.processes), term.processes):
            paths.append(Path(term.name, label, process, index, term.variance_name, term.origin))
            index += 1 + len(process.hypers())
    return prior, paths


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
