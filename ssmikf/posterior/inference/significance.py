"""The test that an input has no effect.

The fitted response was chosen and tuned on the same data, so it cannot simply be compared with its band. Instead,
each of a fixed set of shapes, exponentials from several onsets, gets a likelihood-ratio test with the p-value p(i).
Those are combined by the Cauchy method, which allows for their dependence:

    T = sum of w(i) cot(π p(i)),        p = arccot(T) / π

A spurious response may have displaced some of the fitted noise. So that is tuned again on the output without the
input, and both hypotheses may add the autoregression or drift that best suits what is left.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, special
from scipy.linalg import lapack

from ...data.record import Track
from ...engines.information.moments import square
from ...engines.iterative.burg import fit_track, prediction_gains
from ...kalman.chain import Chain
from ...kalman.compiled import Array
from ...kalman.filter import reduce
from ...terms.noise import Noise
from ...terms.specification import sides
from .regression import Regression
from .sandwich import Sandwich

_GROWTH = 1.4  # of the bins of lags on which the shapes are constant
_REACH = 1000  # lags; beyond them only the fitted response is tried
_CELLS = 2**23  # rows times bins
_DECAYS = {1e-3: 0.2, 1.5: 0.3, 5.0: 0.3, 15.0: 0.15, 50.0: 0.05}  # weights of time constants, in bins at the onset
_ANY_SHAPE = 0.05  # the weight of the F test of all bins
_FITTED = 1e-3  # and that of the fitted response, which pays for the search
_LARGEST = 0.9  # p-value, since one near 1 would veto the others
_RETUNING = np.array([-1.0, 3.0])  # how far a parameter of the noise may move, in z
_PILOT = 20_000  # rows that choose the further noise
_ORDER = 4  # of its autoregression, at most
_DRIFT = Noise(walk=1)


class InputTest(NamedTuple):
    """The largest likelihood-ratio statistic among the shapes, and a p-value that allows for trying them all."""

    statistic: Any
    pvalue: Any


def combined(pvalues: Array, weights: Array) -> float:
    """Return the Cauchy combination of p-values."""
    total = np.average(1 / np.tan(np.pi * np.clip(pvalues, 1e-300, _LARGEST)), weights=weights)
    return math.atan2(1, total) / math.pi


class Significance:
    """The tests of one fit's inputs.

    Parameters
    ----------
    regression : Regression
    lags : dict of range or tuple of int
        By input, those at which it may act.
    sandwich : Sandwich
        What allows for noise that is not as the model says.
    free : ndarray
        The coordinates of z that were estimated.
    """

    def __init__(
        self, regression: Regression, lags: Mapping[str, Sequence[int]], sandwich: Sandwich, free: Array
    ) -> None:
        rows = len(regression.residual)
        most = max(min(rows // 4, _CELLS // rows) // len(lags), 2)
        self.regression = regression
        self.sandwich = sandwich
        self.free = free
        # A panel's constants are carried by the filter, and use up rows without having columns.
        self.rows = regression.problem.design.dof + regression.problem.design.flat
        self.bins = {name: _bins(each, min(rows // 4 + 1, _REACH), most) for name, each in lags.items()}
        masks = np.transpose([regression.owned(name) for name in lags])
        self.sizes = masks.sum(axis=0)
        pieces = [regression.controls(), *(regression.sums(name, self.bins[name]) for name in lags)]
        self.owners = np.repeat(np.arange(-1, len(lags)), [piece.shape[1] for piece in pieces])
        transients = np.transpose([regression.owned(name, transient=True) for name in lags])
        signals = regression.times(np.hstack([masks, transients]) * regression.posterior.mean[:, None])
        self.table = np.hstack([*pieces, signals, regression.residual])
        white = regression.whiten(self.table, regression.posterior.z)[0]
        self.gram = square(white)
        self.errors = white[:, -1:] / (self.gram[-1, -1] / self.rows + 1e-300) ** 0.5
        self.controls = self.table[:, _independent(self.gram, np.flatnonzero(self.owners < 0))[0]]
        # A response that is little more than fitted noise would take that noise out of the others' tests.
        energies = self.gram.diagonal()[len(self.owners) :][: len(lags)]
        self.clear = energies > 2 * self.sizes * regression.posterior.evaluation.scale

    def _alone(self, index: int) -> tuple[Array, int]:
        """Return an input's bins, its fitted signal and the output, less all that the rest explains; and the dof."""
        signal = len(self.owners) + index
        own = np.append(np.flatnonzero(self.owners == index), [signal, -1])
        rest = np.flatnonzero(np.append(self.owners != index, self.clear & (np.arange(len(self.clear)) != index)))
        picks = np.zeros((len(self.gram), len(own)))
        picks[own, np.arange(len(own))] = 1.0
        picks[[signal, signal + len(self.clear)], -1] = 1.0
        rest, root = _independent(self.gram, rest)
        sizes = _quadratic(self.gram, picks)
        if len(rest):
            picks[rest] = -linalg.cho_solve((root, True), self.gram[rest] @ picks, check_finite=False)
        picks[:, :-1] *= (_quadratic(self.gram, picks) > 1e-9 * sizes)[:-1]  # or all that is left is rounding
        return self.table @ picks, self.rows - len(rest)

    def _whitened(self, columns: Array, z: Array) -> tuple[Array, float]:
        """Return columns whitened by the noise at `z`, less what the controls explain, and the log determinants."""
        white, logdet = self.regression.whiten(np.hstack([self.controls, columns]), z)
        controls, columns = np.hsplit(white, [self.controls.shape[1]])
        if controls.size == 0:
            return columns, logdet
        basis, triangle = np.linalg.qr(controls)
        return columns - basis @ (basis.T @ columns), logdet + 2 * np.log(np.abs(triangle.diagonal())).sum()

    def _retuned(self, output: Array, dof: int) -> Array:
        """Return z with the noise as persistent as the output makes it: its first and last parameters say that."""
        problem = self.regression.problem
        z = self.regression.posterior.z.copy()
        indices = np.intersect1d(np.arange(len(z))[problem.noise_index], self.free)

        def deviance(value: float, index: int) -> float:
            white, logdet = self._whitened(output, np.where(np.arange(len(z)) == index, value, z))
            return dof * math.log(square(white).item() + 1e-300) + logdet

        for index in sorted({*indices[:1], *indices[-1:]}):
            bounds = np.clip(z[index] + _RETUNING, problem.space.lower[index], problem.space.upper[index])
            with contextlib.suppress(np.linalg.LinAlgError):
                z[index] = optimize.minimize_scalar(deviance, None, bounds, (index,), options={"xatol": 0.15}).x
        return z

    def __call__(self, name: str, spent: int = 1) -> InputTest:
        """Test one input. Both numbers are NaN if the rest of the model leaves too few rows.

        If the input is a fitted curve of another, each shape counts as that curve's `spent` degrees of freedom.
        """
        index = list(self.bins).index(name)
        raw, dof = self._alone(index)
        if dof < 4:
            return InputTest(math.nan, math.nan)
        shapes, weights = _shapes(self.bins[name])
        shapes = np.pad(shapes, (0, 1))
        shapes[-1, -1] = 1.0  # the fitted signal
        columns, logdet = self._whitened(raw, self._retuned(raw[:, -1:], dof))
        gram = square(columns)
        deviances, rank = _deviances(gram, shapes, dof)
        for chain, cost in _further_noise(columns[:, -1]):
            other, more = _filtered(chain, columns)
            deviances = np.minimum(deviances, _deviances(other, shapes, dof)[0] + more + cost)
        # The fitted signal may keep its own noise. A sinusoid or a step could otherwise pass for noise itself.
        own, more = self._whitened(raw[:, -2:], self.regression.posterior.z)
        deviances[-2] = min(deviances[-2], _deviances(square(own), np.ones((1, 1)), dof)[0][1] + more - logdet)
        meat = self.sandwich.meat(columns[:, :-1] * self.errors)
        inflation = _quadratic(meat, shapes) / (_quadratic(gram[:-1, :-1], shapes) + 1e-300)
        inflation = np.maximum(np.append(inflation, inflation[:-1] @ weights), 1.0)
        ratios = np.maximum(deviances[0] - deviances[1:], 0) / inflation
        counts = np.append(np.full(len(weights), spent), [self.sizes[index] + spent - 1, max(rank, 1) * spent])
        pvalues = special.betainc(np.maximum(dof - counts, 1) / 2, counts / 2, np.exp(-ratios / dof))
        # The fitted response's p-value is only a bound, so it must not count against the others.
        shaped = combined(np.delete(pvalues, -2), np.append(weights, _ANY_SHAPE))
        return InputTest(float(ratios[:-2].max()), min(shaped, float(pvalues[-2]) / _FITTED))


def _bins(lags: Sequence[int], reach: int, most: int) -> list[range]:
    """Split a window into bins that widen away from lag zero. Listed lags have one each."""
    if not isinstance(lags, range):
        return [range(lag, lag + 1) for lag in lags]
    bins = []
    for side in (side[:reach] for side in sides(lags)):
        count = min(math.ceil(math.log(len(side) + 1, _GROWTH)), most)
        edges = sorted({round((len(side) + 1) ** (k / count)) - 1 for k in range(count + 1)})
        bins += [side[low:high][:: side.step] for low, high in zip(edges, edges[1:])]
    return bins


def _shapes(bins: list[range]) -> tuple[Array, Array]:
    """Return a column of the bins' heights for each exponential, and weights that favour early onsets."""
    widths = np.array([len(each) for each in bins])
    starts = np.array([each.start for each in bins])
    leads = starts < 0
    distances = np.abs(starts + (widths - 1) / 2)
    later = distances[:, None] - distances
    later[(later < 0) | (leads[:, None] != leads)] = np.inf
    shapes = np.hstack([np.exp(-later / (decay * widths)) for decay in _DECAYS])
    earlier = np.isfinite(later).sum(axis=1) - 1
    weights = np.outer(list(_DECAYS.values()), np.maximum(earlier, 1) ** -2.0).ravel()
    return shapes, weights / weights.sum()


def _quadratic(matrix: Array, vectors: Array) -> Array:
    return np.einsum("ij,ij->j", vectors, matrix @ vectors)


def _independent(gram: Array, columns: Array) -> tuple[Array, Array]:
    """Return those of some columns that span them all, and the Cholesky factor of their products."""
    if len(columns) == 0:
        return columns, np.empty((0, 0))
    sizes = np.sqrt(np.abs(gram.diagonal()[columns])) + 1e-150
    root, order, rank, _ = lapack.dpstrf(gram[np.ix_(columns, columns)] / sizes / sizes[:, None], tol=1e-10, lower=True)
    order = order[:rank] - 1
    return columns[order], sizes[order, None] * np.tril(root[:rank, :rank])


def _deviances(gram: Array, shapes: Array, dof: int) -> tuple[Array, int]:
    """Return -2 llf without the input, with each shape and with all the bins; and the rank of the bins."""
    total = gram[-1, -1] + 1e-300
    explained = (gram[-1, :-1] @ shapes) ** 2 / (np.abs(_quadratic(gram[:-1, :-1], shapes)) + 1e-300)
    bins, root = _independent(gram, np.arange(len(gram) - 2))
    scores = np.linalg.solve(root, gram[-1, bins])
    left = np.maximum(total - np.concatenate([[0], explained, [scores @ scores]]), 1e-15 * total)
    return dof * np.log(left), len(bins)


def _further_noise(output: Array) -> list[tuple[Chain, float]]:
    """Return the autoregression and the drift that suit a series best, each with Akaike's penalty, if it pays that."""
    head = output[:_PILOT]
    rows = len(head)
    most = min(_ORDER, rows // 15)
    if not most or not head.any():
        return []
    reflections = fit_track(Track(head), most, most, rows)
    order = int(np.argmax(rows * prediction_gains(reflections) - math.log(rows) * np.arange(most + 1)))
    found = [(Noise(order).chain(np.arctanh(reflections[:order]), len(output)), 2.0 * order)] if order else []
    drifts = [_DRIFT.chain(np.array([ratio]), len(output)) for ratio in np.linspace(3 - 2 * math.log(rows), 2, 5)]
    fits = (_filtered(chain.head(rows), head[:, None]) for chain in drifts)
    changes = [rows * math.log(max(gram.item() / (head @ head), 1e-300)) + logdet for gram, logdet in fits]
    return found + [(drifts[np.argmin(changes)], 2.0)] * (min(changes) < -2)


def _filtered(chain: Chain, columns: Array) -> tuple[Array, float]:
    """Return the products of some columns under further noise of unknown level, and its log determinant."""
    gram, logdet = reduce(chain, np.zeros(1), np.column_stack([np.ones(len(columns)), columns]))
    products = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    return products, float(logdet) + math.log(gram[0, 0] / len(columns))
