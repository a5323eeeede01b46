"""Terms that are functions of a covariate or a group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..data.frame import Axis, Frame, as_covariate
from ..kalman import covariance
from ..kalman.chain import Chain
from ..kalman.compiled import Array
from ..kernels.processes import AtKnots, Independent, Process
from .specification import whole_number
from .term import Columns, Term, processes_along, read_order

_LONGEST_GAP = 1e5  # usual gaps between knots; the cube of a longer one drowns the others' variances in rounding


class Linear(Term):
    """A coefficient times a covariate.

    Parameters
    ----------
    x : array_like or Series
    name : str, optional
        By default that of the Series. A column of new data goes by the Series' name, or else by this.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.standard_normal(200)
    >>> res = Additive(2 * x + rng.normal(0, 0.1, 200), [Linear(x, name="x")]).fit()
    >>> round(res.get_term("x").estimate.item(), 1)
    2.0
    """

    def __init__(self, x: Any, *, name: str | None = None) -> None:
        super().__init__(x, name, "x")
        self.effects = [self.name]

    def columns(self, values: Array, positions: Array) -> Columns:
        return Columns(values[:, None])

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        return pd.Index([self.name], name="effect"), np.ones(1)


class _Grouped(Term):
    levels: pd.Index

    def read(self, frame: Frame) -> pd.Index:
        return pd.Index(frame.column(str(self.column)))

    def _indicators(self, values: pd.Index) -> Any:
        codes = self.levels.get_indexer(values)
        rows = np.flatnonzero(codes >= 0)
        return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), len(self.levels)))

    def _unlisted(self, values: pd.Index, strict: bool, why: str) -> Array:
        unlisted = self.levels.get_indexer(values) < 0
        if strict and (new := values[unlisted].dropna()).size:
            raise ValueError(f"{self.name!r} has the level {new.tolist()[0]!r}, {why}")
        return unlisted

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        labels = self.levels if at is None else pd.Index(np.ravel(at))
        return labels.rename("level"), labels


def _levels(values: pd.Index) -> pd.Index:
    return pd.Categorical(values).remove_unused_categories().categories


class Categorical(_Grouped):
    """A free effect for each level but the first, which is the reference.

    Parameters
    ----------
    x : array_like or Series
        Levels are sorted, or keep the order of a pandas Categorical.
    name : str, optional

    Examples
    --------
    >>> shift = pd.Series(["day", "day", "night", "night"], name="shift")
    >>> res = Additive(pd.Series([1.0, 2.0, 4.0, 5.0]), [Categorical(shift)]).fit()
    >>> round(res.get_term("shift").estimate[-1].item(), 1)
    3.0
    """

    def __init__(self, x: Any, *, name: str | None = None) -> None:
        super().__init__(x, name, "category")

    def unknown(self, values: pd.Index, strict: bool = False) -> Array:
        return self._unlisted(values, strict, "which was not fitted") if self.effects else values.isna()

    def settle(self, values: pd.Index, time: Axis) -> None:
        self.levels = _levels(values)
        if len(self.levels) < 2:
            raise ValueError(f"{self.name!r} is constant: it has one level")
        self.effects = [f"{self.name}[{level}]" for level in self.levels[1:]]

    def columns(self, values: pd.Index, positions: Array) -> Columns:
        return Columns(self._indicators(values)[:, 1:].toarray())


class _ByGroup(Process):
    """Exchangeable effects along rows that are sorted by group: the state is drawn afresh where the group changes."""

    def at(self, positions: Array, **values: Any) -> Chain:
        fresh = 1.0 * (np.diff(positions) > 0)[:, None, None]
        return Chain(1 - fresh, fresh, np.ones((1, 1)), np.ones((1, 1)), len(positions))


class Random(_Grouped):
    """An effect for each group, shrunk towards zero, or towards its neighbours' effects.

    Parameters
    ----------
    groups : array_like or Series
    neighbours : dict, optional
        For each group, the groups next to it. That gives the intrinsic autoregression. Where the
        graph falls into pieces, their means are exchangeable. Add a second term without
        `neighbours` for variation that has no pattern.
    name : str, optional

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> school = np.arange(20).repeat(10)
    >>> score = rng.standard_normal(20)[school] + rng.standard_normal(200)
    >>> Additive(score, [Random(school, name="school")]).fit().get_term("school").estimate.shape
    (20,)
    """

    variance_name = "snr"

    def __init__(self, groups: Any, neighbours: Mapping | None = None, *, name: str | None = None) -> None:
        neighbours = neighbours and {group: list(near) for group, near in neighbours.items()}
        super().__init__(groups, name, "group", neighbours=neighbours)
        self.edges = None if neighbours is None else [(a, b) for a, near in neighbours.items() for b in (a, *near)]

    def unknown(self, values: pd.Index, strict: bool = False) -> Array:
        if self.edges is None or not self.size:
            return values.isna()
        return self._unlisted(values, strict, "which is not in the graph")

    def settle(self, values: pd.Index, time: Axis) -> None:
        self.levels = _levels(values if self.edges is None else pd.Index([a for edge in self.edges for a in edge]))
        if len(self.levels) < 2:
            raise ValueError(f"{self.name!r} is constant: it has one group")
        self.size = len(self.levels)
        self.kernels = [AtKnots(Independent(), np.arange(self.size))]
        if self.edges is not None:
            self._unlisted(values, True, "which is not in the graph")
            self._modes = _graph_modes(self.levels.get_indexer([a for edge in self.edges for a in edge]), self.size)

    def carry(self) -> None:
        """Give up the coefficients for a process, which the filter carries in time linear in the groups."""
        self.size = 0
        self.kernels = []
        self.processes = [_ByGroup()]

    def positions(self, values: pd.Index) -> Array:
        """Return the number of each row's group. Groups that were not fitted follow the others."""
        codes = self.levels.get_indexer(values)
        codes[codes < 0] = len(self.levels) + values[codes < 0].factorize()[0]
        return codes.astype(float)

    def columns(self, values: pd.Index, positions: Array) -> Columns:
        if self.processes:
            return Columns(np.empty((len(values), 0)))
        indicators = self._indicators(values)
        basis = indicators if self.edges is None else indicators @ self._modes
        return Columns(np.empty((len(values), 0)), basis, fresh=1 - indicators.sum(axis=1))


def _graph_modes(ends: Array, size: int) -> Array:
    """Return a square root of the intrinsic autoregression's covariance, with a mean variance of 1."""
    from scipy.sparse import csgraph  # slow to import

    linked = np.zeros((size, size))
    linked[ends[::2], ends[1::2]] = linked[ends[1::2], ends[::2]] = 1.0
    count, pieces = csgraph.connected_components(linked, directed=False)
    values, modes = np.linalg.eigh(np.diag(linked.sum(axis=1)) - linked)
    modes[:, count:] /= np.sqrt(values[count:] * (1 / values[count:]).sum() / size)
    modes[:, :count] = (pieces[:, None] == np.arange(count)) * (count > 1)
    return modes


class Smooth(Term):
    """A smooth function of a covariate, shown about its mean over the rows.

    Parameters
    ----------
    x : array_like or Series
        Numbers or dates. A gap of over 100,000 times the knots' usual spacing adds the flat effect ``name.gap``.
    order : {1, 2}
        The random walk that is its prior.
    kernel : str or Kernel, optional
        An SDE kernel to use instead.
    knots : int
        With more distinct values than this, the function is a straight line between so many of them.
    name : str, optional

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(-1, 1, 300)
    >>> res = Additive(x**2 + rng.normal(0, 0.05, 300), [Smooth(x, name="x")]).fit()
    >>> curve = res.get_term("x", at=[0.0, 0.9]).estimate
    >>> round((curve[1] - curve[0]).item(), 1)
    0.8
    """

    centred = True

    def __init__(self, x: Any, order: int = 2, *, kernel: Any = None, knots: int = 64, name: str | None = None) -> None:
        super().__init__(x, name, "x", order=order, kernel=kernel, knots=knots)
        self.order, self.kernel = read_order(order, kernel)
        self.most_knots = whole_number(knots, "knots", 3)
        self.effects = [f"{self.name}.slope"] * (self.order == 2)

    def read(self, frame: Frame) -> pd.Index:
        return frame.covariate(str(self.column))

    def unknown(self, values: pd.Index, strict: bool = False) -> Array:
        if self.kernel is None or not self.size:
            return values.isna()
        positions = self.axis.read(values)
        outside = (positions < 0) | (positions > self.knots[-1] * (1 + 1e-9))
        if strict and outside.any():
            raise ValueError(f"{self.name!r} has a kernel, so it stops with the data, short of {values[outside][0]}")
        return values.isna() | outside

    def settle(self, values: pd.Index, time: Axis) -> None:
        self.axis = Axis.of(values, self.name)
        positions = self.axis.read(self.axis.labels)
        apart = np.flatnonzero(np.diff(positions, prepend=-1) > 1e-9 * positions[-1] / len(positions))
        self.size = min(self.most_knots, len(apart))
        if self.size <= self.order:
            raise ValueError(f"{self.name!r} has only {self.size} values, too few for a curve; make it Linear")
        picked = apart[np.rint(np.linspace(0, len(apart) - 1, self.size)).astype(int)]
        self.labels = self.axis.labels[picked]
        self.knots = positions[picked]
        # A walk forgets its level across a very long gap. So the gap is shortened, and what is cut out of it
        # gets a flat effect, which keeps a straight line free of any penalty.
        gaps = np.diff(self.knots)
        excess = np.maximum(gaps - _LONGEST_GAP * np.median(gaps), 0) * (self.order == 2)
        self._cut = np.append(0, excess.cumsum())
        self.effects = [f"{self.name}.slope", f"{self.name}.gap"][: (self.order == 2) + int(excess.any())]
        processes = processes_along(self.order, self.kernel, self.axis)
        self.kernels = [AtKnots(each, self.knots - self._cut) for each in processes]

    def columns(self, values: pd.Index, positions: Array) -> Columns:
        x = self.axis.read(values)
        rows = np.arange(len(values))
        beyond = np.abs(x - np.clip(x, 0, self.knots[-1]))
        left = np.clip(self.knots.searchsorted(x) - 1, 0, self.size - 2)
        share = (x - self.knots[left]) / np.diff(self.knots)[left]
        share = share if self.order == 2 else np.clip(share, 0, 1)
        entries = np.column_stack([1 - share, share]).ravel(), np.column_stack([left, left + 1]).ravel()
        basis = sparse.csr_array((*entries, 2 * np.append(rows, len(rows))), (len(rows), self.size))
        fresh = None
        if self.order and beyond.any():
            typical = covariance.variances(self.kernels[0].build(self.size, False)).mean()
            fresh = (beyond if self.order == 1 else beyond**3 / 3) / typical
        cut = np.interp(x, self.knots, self._cut)
        return Columns(np.column_stack([x - cut, cut])[:, : len(self.effects)], basis, fresh=fresh)

    def shown(self, at: Any) -> tuple[pd.Index, Any]:
        labels = self.labels if at is None else as_covariate(np.atleast_1d(at), self.name)
        return labels.rename("x"), labels
