"""The record reduced to [Z y]' Σe⁻¹ [Z y], for any noise parameters.

Under AR(p) noise that needs no new pass over the record. A row that follows p observed ones is
whitened by the polynomial, so its part comes from correlations at p more lags. A lone missing
row counts as observed, with an effect of its own that is integrated out. The few other rows,
and all rows under other noise, go through the noise's Kalman filter.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ...data.record import Track
from ...kalman.chain import RESTART
from ...kalman.compiled import STEP, Array, compiled, nudged
from ...kalman.filter import whiten
from ...problem.design import Design, Span, gather, slices
from ...terms.noise import Noise
from .gram import gram

_MANY_HOLES = 10
_MANY_CELLS = 100_000
_DIFFERENCE = 1e-5


class Whitened(NamedTuple):
    """The products, log|Σe|, and the rows that went through the filter."""

    gram: Array
    logdet: float
    rows: Array


class _Pattern(NamedTuple):
    """Rows that one filter whitens: their products at every lag it reaches, and where each column starts."""

    lagged: Array
    base: Array
    sign: float
    taps: Callable[[Array], Array]  # the filter, given the AR polynomial

    @classmethod
    def of(
        cls, spans: list[Span], rows: Array, ahead: int, behind: int, sign: float, taps: Callable, gram: Callable
    ) -> "_Pattern":
        wide = [Span(span.track, range(span.first - ahead, span.last + behind + 1)) for span in spans]
        places = slices([len(span.lags) for span in wide])
        base = [np.arange(k.start, k.stop - ahead - behind)[:: span.lags.step] for k, span in zip(places, spans)]
        return cls(gram(wide, rows), np.concatenate(base), sign, taps)

    def gram(self, polynomial: Array) -> Array:
        return _filtered(self.lagged, self.base, self.taps(polynomial), self.sign)

    def traces(self, weights: Array) -> Array:
        """Return the matrix of sums over t of z(t-i)' weights z(t-j), for the filter's lags i and j."""
        return _shifted_traces(self.lagged, self.base, len(self.lagged) - self.base.max() - 1, weights)


class _Written:
    """The same as a `_Pattern`, from rows that are written out. The polynomial whitens those at `places`.

    One polynomial costs a pass over the rows. Once it is being tuned on many rows, their products at each lag are
    kept: every shift of the filter along the rows is then had at no cost, and the few that do not count are taken away.
    """

    sign = 1.0
    taps = staticmethod(np.asarray)

    def __init__(self, rows: Array, places: Array, order: int) -> None:
        self.rows = rows
        self.places = places
        self.order = order
        self._lagged: tuple[Array, _Written] | None = None

    def gram(self, polynomial: Array) -> Array:
        if self._lagged is None:
            return square(_whitened_rows(self.rows, self.places, polynomial) if self.order else self.rows)
        products, others = self._lagged
        weights = np.correlate(polynomial, polynomial, "full")[self.order :]
        return np.einsum("k,kij->ij", weights, products) - others.gram(polynomial)

    def traces(self, weights: Array) -> Array:
        rows = self.rows
        order = self.order
        if self._lagged is None and rows.size > _MANY_CELLS and (len(rows) - len(self.places)) * order < len(rows) / 20:
            products = np.array(
                [blas.dgemm(1.0, rows[k:].T, rows[: len(rows) - k].T, trans_b=True) for k in range(order + 1)]
            )
            products[1:] += products[1:].transpose(0, 2, 1).copy()
            shifts = np.setdiff1d(np.arange(len(rows) + order), self.places)[:, None] - np.arange(order, -1, -1)
            others = rows.take(shifts.ravel(), axis=0, mode="clip") * ((shifts >= 0) & (shifts < len(rows))).reshape(
                -1, 1
            )
            self._lagged = products, _Written(others, np.arange(order, len(others), order + 1), order)
        if self._lagged is None:
            return _row_traces(rows, blas.dgemm(1.0, weights.T, rows.T).T, self.places, order)
        sums = np.einsum("kij,ij->k", self._lagged[0], weights)
        sums[1:] /= 2
        return linalg.toeplitz(sums) - self._lagged[1].traces(weights)


def square(rows: Array) -> Array:
    """Return rows' rows, in SciPy's BLAS so that one thread pool does all the work."""
    if len(rows) < 1000 and rows.shape[1] < 200:
        return blas.dgemm(1.0, rows.T, rows.T, trans_b=True).T
    lower = blas.dsyrk(1.0, rows.T, lower=True)
    return np.ascontiguousarray(lower + np.tril(lower, -1).T)


class Moments:
    """The statistics of one design under one kind of noise. Rows before `since` are only history."""

    def __init__(self, design: Design, noise: Noise, since: int | None = None) -> None:
        self.noise = noise
        self.holes = 0
        self.patterns: list[Any] = []
        self.written = design.on_knots or design.irregular
        self._last: tuple[bytes, Whitened] | None = None
        spans = [*design.spans, Span(design.target)]
        order = noise.order
        rows = design.rows
        picked = np.arange(0)
        regular = np.zeros(len(rows), bool)
        whole = gather(spans, rows) if self.written else None
        if noise.autoregressive and (design.weights is None or not (design.weighted or self.written)):
            holes = _lone_holes(rows, order) if since is None and whole is None and design.weights is None else picked
            if len(holes) > _MANY_HOLES:
                rows = np.insert(rows, rows.searchsorted(holes), holes)
                self.holes = len(holes)
                self.patterns.append(_Pattern.of(spans, holes, order, order, -1.0, _interpolator, _gram_of_rows))
            regular = np.ones(len(rows), bool)
            regular[:order] = False
            if order and rows[-1] - rows[0] >= len(rows):
                regular[order:] = rows[order:] - rows[:-order] == order
            plain = rows[regular] if order else rows
            self.regular = len(plain)
            if whole is None:
                counted = plain[plain.searchsorted(since or 0) :]
                gram = _gram_of_rows if design.weights is None else partial(_discounted_gram, design)
                self.patterns.append(_Pattern.of(spans, counted, 0, order, 1.0, np.asarray, gram))
            elif len(plain):
                self.patterns.append(_Written(whole, np.flatnonzero(regular), order))
            if order:
                # The p rows before an irregular one fix the noise's state, so the filter needs no others.
                regular[: rows.searchsorted(since or 0)] = True
                picked = np.unique(np.maximum(np.flatnonzero(~regular)[:, None] - np.arange(order + 1), 0))
        else:
            picked = np.arange(len(rows))
        self.rows = gather(spans, rows[picked]) if whole is None else whole[picked]
        self.counted = ~regular[picked]
        self.weights = None if design.weights is None else design.weights[picked]
        self.logdet = 0.0 if design.weights is None else -float(np.log(design.weights).sum())
        self.gaps = picked
        if len(picked):
            self.gaps = np.where(np.diff(picked) > 1, RESTART, design.gaps(rows[picked]))

    def joined(self, design: Design, since: int) -> "Moments":
        """Return the statistics with those of a later design's rows added."""
        later = Moments(design, self.noise, since)
        out = copy.copy(self)
        last = self.patterns[-1]
        out.patterns = [*self.patterns[:-1], last._replace(lagged=last.lagged + later.patterns[-1].lagged)]
        if len(later.rows):
            out.rows = np.vstack([self.rows, later.rows])
            out.counted = np.append(self.counted, later.counted)
            out.gaps = np.concatenate([self.gaps, [RESTART], later.gaps])
        out._last = None
        return out

    def whitened(self, z: Array) -> Whitened:
        """Return the statistics at the noise parameters `z`."""
        last = self._last
        if last is None or last[0] != z.tobytes():
            rows, logdet = self._filter(z)
            pieces = [square(rows)] if len(rows) else []
            pieces += [pattern.gram(self.noise.polynomial(z)) for pattern in self.patterns]
            last = self._last = z.tobytes(), Whitened(sum(pieces[1:], pieces[0]), logdet, rows)
        return last[1]

    def gradient(self, z: Array, weights: Array) -> tuple[Array, Array]:
        """Return the gradient of trace(weights gram) + logdet, for symmetric `weights`, and a guess at its curvature.

        The last column of `weights` must be the direction that makes a row into its residual.
        """
        traces = [pattern.traces(weights) for pattern in self.patterns]
        pulled = blas.dgemm(2.0, weights.T, self.whitened(z).rows.T).T
        slopes = np.empty(len(z))
        moves = []
        for k in range(len(z)):
            rows, total = self._slope(z, k)
            for pattern, pairs in zip(self.patterns, traces):
                taps = pattern.taps(self.noise.polynomial(nudged(z, k)))
                total += float(np.imag(pattern.sign * taps @ pairs @ taps)) / STEP
            slopes[k] = total + np.einsum("ij,ij", pulled, rows)
            moves.append(np.einsum("ij,j->i", rows, weights[-1]) / weights[-1, -1] ** 0.5)
        # Gauss-Newton: the products of the residuals' derivatives.
        curvature = np.einsum("it,jt->ij", moves, moves)
        if not self.patterns:  # σ² takes up what only scales the residuals, as a ratio that outgrows the noise does
            errors = np.einsum("ij,j->i", self.whitened(z).rows, weights[-1])
            along = np.einsum("it,t->i", moves, errors)
            curvature -= np.outer(along, along) / (np.einsum("t,t", errors, errors) + 1e-300)
        else:
            taps = np.array([self.noise.polynomial(nudged(z, k)).imag / STEP for k in range(len(z))])
            if self.holes:  # the products hold the holes' stand-in values, so take what the model expects
                curvature += self.regular * taps[:, 1:] @ self.noise.chain(z).initial @ taps[:, 1:].T
            else:
                curvature += taps @ traces[-1] @ taps.T
        return slopes, curvature

    def _slope(self, z: Array, index: int) -> tuple[Array, float]:
        """Differentiate what `_filter` gives: from both sides, or on many rows from one."""
        step = _DIFFERENCE * np.eye(len(z))[index]
        few = self.rows.size < _MANY_CELLS
        rows, logdet = self._filter(z + step)
        before, level = self._filter(z - step) if few else (self.whitened(z).rows, self.whitened(z).logdet)
        rows -= before
        rows /= _DIFFERENCE * (1 + few)
        return rows, (logdet - level) / (_DIFFERENCE * (1 + few))

    def _filter(self, z: Array) -> tuple[Array, Any]:
        logdet: Any = self.holes * np.log((self.noise.polynomial(z) ** 2).sum()) if self.holes else self.logdet
        if len(self.rows) == 0:
            return self.rows, logdet
        rows, logs = whiten(self.noise.along(z, self.gaps), self.rows)
        if self.weights is not None:
            rows = rows * np.sqrt(self.weights)[:, None]
        return rows if self.counted.all() else rows[self.counted], logdet + logs[self.counted].sum()


def _interpolator(polynomial: Array) -> Array:
    """Return the filter that gives the standardized error of interpolating one value from those around it."""
    return np.convolve(polynomial, polynomial[::-1]) / np.sqrt((polynomial**2).sum())


def _lone_holes(rows: Array, order: int) -> Array:
    """Return the missing rows that have `order` observed ones on both sides."""
    if order == 0 or rows[-1] - rows[0] < len(rows):
        return rows[:0]
    before = np.flatnonzero(np.diff(rows) == 2)
    before = before[(before >= order - 1) & (before + order < len(rows))]
    return rows[before[rows[before + order] - rows[before - order + 1] == 2 * order]] + 1


def _gram_of_rows(spans: list[Span], rows: Array) -> Array:
    """Take the whole run and remove the rows not wanted, unless those are the most."""
    size = sum(len(span.lags) for span in spans)
    if len(rows) == 0 or 2 * len(rows) < rows[-1] - rows[0]:
        total = np.zeros((size, size))
        sign = 1
    else:
        low = int(rows[0])
        high = int(rows[-1]) + 1
        total = gram(spans, low, high)
        sign = -1
        if len(rows) == high - low:
            return total
        skipped = np.ones(high - low, bool)
        skipped[rows - low] = False
        rows = low + np.flatnonzero(skipped)
    chunk = max(2**19 // size, 1024)
    for first in range(0, len(rows), chunk):
        some = rows[first : first + chunk]
        reached = np.array([np.less(*span.reach(some[0], some[-1] + 1)) for span in spans])  # a transient soon ends
        columns = np.flatnonzero(reached.repeat([span.size for span in spans]))
        part = sign * square(gather([span for span, kept in zip(spans, reached) if kept], some))
        total[np.s_[:, :] if reached.all() else np.ix_(columns, columns)] += part
    return total


def _discounted_gram(design: Design, spans: list[Span], rows: Array) -> Array:
    """Return the same under forgetting. The weight λ^(n-t) is shared out as a taper on each series and on each lag."""
    root = design.forgetting**0.5
    last = int(design.rows[-1])
    tapered = []
    for span in spans:
        ages = np.maximum(last - np.arange(span.track.start, span.track.stop), span.first)
        tapered.append(span._replace(track=Track(span.track.values * root**ages, span.track.start)))
    untaper = root ** -np.concatenate([span.lags for span in spans]) * np.asarray(design.weights)[-1] ** 0.5
    return _gram_of_rows(tapered, rows) * untaper * untaper[:, None]


@compiled
def _filtered(lagged: Array, base: Array, taps: Array, sign: float) -> Array:
    out = np.zeros((len(base), len(base)))
    row = np.empty(len(lagged))
    for c in range(len(base)):
        for k in range(len(row)):
            row[k] = 0.0
        for i in range(len(taps)):
            source = lagged[base[c] + i]
            for k in range(len(row)):
                row[k] += sign * taps[i] * source[k]
        for j in range(len(taps)):
            for d in range(len(base)):
                out[c, d] += taps[j] * row[base[d] + j]
    return out


@compiled
def _whitened_rows(rows: Array, places: Array, taps: Array) -> Array:
    out = np.zeros((len(places), rows.shape[1]))
    for t in range(len(places)):
        row = out[t]
        for i in range(len(taps)):
            tap = taps[i]
            source = rows[places[t] - i]
            for k in range(len(row)):
                row[k] += tap * source[k]
    return out


@compiled
def _row_traces(rows: Array, weighted: Array, places: Array, order: int) -> Array:
    bands = np.zeros((len(rows), order + 1))
    out = np.zeros((order + 1, order + 1))
    for t in range(len(rows)):
        for lag in range(min(order, t) + 1):
            total = 0.0
            left = weighted[t]
            right = rows[t - lag]
            for k in range(len(left)):
                total += left[k] * right[k]
            bands[t, lag] = total
    for i in range(order + 1):
        for j in range(i + 1):
            total = 0.0
            for t in places:
                total += bands[t - j, i - j]
            out[i, j] = out[j, i] = total
    return out


@compiled
def _shifted_traces(lagged: Array, base: Array, order: int, weights: Array) -> Array:
    out = np.zeros((order + 1, order + 1))
    spread = np.zeros(len(lagged) - order)
    for c in range(len(base)):
        for d in range(len(base)):
            spread[base[d]] = weights[c, d]
        for i in range(order + 1):
            for j in range(i + 1):
                row = lagged[base[c] + i, j:]
                total = 0.0
                for k in range(len(spread)):
                    total += spread[k] * row[k]
                out[i, j] += total
                out[j, i] = out[i, j]
    return out
