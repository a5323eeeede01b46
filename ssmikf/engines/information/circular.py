"""The likelihood under ARIMA noise, a trend and seasonals, from one Fourier transform of the record.

Wrap the N rows around a circle, with a change of sign at the join. The noise's covariance C is then diagonal at the
frequencies 2π (k + 1/2) / N, where it is the spectral density. Three things set the circle apart from the record:

- Where the wandering states start. The flat effects stand for that, so the likelihood does not see it.
- ARMA noise is correlated across the join. That is a term of low rank, Σe = C + B K B'.
- Missing rows. Each gets a flat effect of its own, which is one more column of B.

Woodbury's identity then gives the exact likelihood. The posterior of the flat effects still needs the filter.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg
from scipy.linalg import blas

from ...kalman.compiled import Array, TooWide, seeded
from ...problem.design import Design
from ...terms.noise import Noise
from .moments import Moments, Whitened, square

_LONG = 2000  # rows; on fewer the filter is as quick
_FEW_HOLES = 32  # up to so many, products with their columns are quicker than transforms
_CLEARANCE = 0.01  # how far the frequencies stay from a pole, in steps of their grid
_CELLS = 2**16  # of a stretch of frequencies, which stays in the processor's cache
_STEP = 1e-4


class _Precision(NamedTuple):
    """Σe⁻¹ = C⁻¹ - C⁻¹ B (K⁻¹ + B' C⁻¹ B)⁻¹ B' C⁻¹. `coupling` holds K, where it is finite."""

    density: Array
    basis: Array
    coupling: Array
    factor: tuple[Array, Array] | None
    logdet: float  # log|Σe| - log|C|


def _products(left: Array, right: Array) -> Array:
    """Return the inner products of real series, given their transforms as rows."""
    return blas.dgemm(1.0, left.view(float).T, right.view(float).T, trans_a=True)


def _combined(weights: Array, rows: Array) -> Array:
    """Return real `weights` times complex `rows`."""
    return blas.dgemm(1.0, rows.view(float).T, weights.T).T.view(complex)


class Circular:
    """`Moments` for the likelihood and its gradient alone."""

    def __init__(self, moments: Moments, places: Array, length: int) -> None:
        self.noise = moments.noise
        self.rows = moments.rows
        self.places = places
        self.length = length
        self.frequencies = np.pi * np.arange(1, 2 * length, 4) / length  # one of each conjugate pair
        holes = np.setdiff1d(np.arange(length), places, assume_unique=True)
        self.few, self.many = np.split(holes, [len(holes) if len(holes) <= _FEW_HOLES else 0])
        self._last: tuple[bytes, Whitened, _Precision] | None = None

    @classmethod
    def of(cls, moments: Moments, design: Design) -> "Circular | None":
        """Return the statistics of a design, unless the circle would be inexact or slower than the filter."""
        noise = moments.noise
        if noise.autoregressive or design.weights is not None or len(design.starts) > 1 or len(design.rows) < _LONG:
            return None
        places = design.rows - design.rows[0]
        half = (design.extent + 1) // 2
        many = design.extent - len(places) > _FEW_HOLES
        for _ in range(64):
            half = fft.next_fast_len(half) if many else half
            if (np.abs(np.array(noise.poles) * half / np.pi % 1 - 0.5) > _CLEARANCE).all():
                cheap = (2 * half - len(places)) ** 3 < 4 * noise.states * moments.rows.size
                starts = moments.rows[:, design.size - design.flat : -1]
                return cls(moments, places, 2 * half) if cheap and _spans_starts(starts, places, noise) else None
            half += 1
        return None

    @cached_property
    def _twist(self) -> Array:
        return np.exp(-1j * np.pi * np.arange(self.length // 2) / self.length)

    def _transform(self, rows: Array, places: Array) -> Array:
        """Return the orthonormal transform of each column of some rows. The others are zero."""
        half = self.length // 2
        early = places.searchsorted(half)
        folded = np.zeros((rows.shape[1], half), complex)
        folded.real[:, places[:early]] = rows[:early].T
        folded.imag[:, places[early:] - half] = -rows[early:].T
        folded *= self._twist
        return fft.fft(folded, norm="ortho", overwrite_x=True)

    def _values(self, transforms: Array, places: Array) -> Array:
        """Return the series at `places`, as rows."""
        late, within = np.divmod(places, self.length // 2)
        folded = fft.ifft(transforms, norm="ortho")[:, within] / self._twist[within]
        return np.where(late, -folded.imag, folded.real)

    @cached_property
    def _columns(self) -> Array:
        return self._transform(self.rows, self.places)

    @cached_property
    def _pulses(self) -> Array:
        return self._transform(np.eye(len(self.few)), self.few)

    @cached_property
    def _walks(self) -> Array:
        return self.noise.walk_densities(self.frequencies)

    @cached_property
    def _delays(self) -> Array:
        """The transforms of delays by 0, 1, ... steps."""
        return np.exp(-1j * np.outer(np.arange(max(self.noise.order, self.noise.ma + 1) + 1), self.frequencies))

    def _spectrum(self, z: Array) -> tuple[Array, Array, Array]:
        """Return the spectral density, and the ARMA noise's part of B and of K.

        C - Σe has the entries h A^t (I + A^N)⁻¹ A^(N-s) P h and their mirror images, for the chain's transition A,
        output h and stationary covariance P. The transforms of both factors are polynomials over the AR polynomial.
        """
        noise = self.noise
        delays = self._delays
        lags = len(delays) - 1
        sums = (1 - delays[1]) ** -noise.differences if noise.differences else 1.0
        walks = np.einsum("i,ij->j", np.exp(z[noise.order + noise.ma :]), self._walks)
        if not noise.order + noise.ma:
            return np.abs(sums) ** 2 + walks, delays[:0], np.empty((0, 0))
        chain = noise.parts(z)[0]
        transition = chain.transition[0, :lags, :lags]
        output = chain.output[0, :lags]
        polynomial = np.append(1.0, -transition[0])
        below, above = _combined(np.array([polynomial, np.append(output, 0.0)]), delays)
        onward = transition @ chain.initial[:lags, :lags] @ output
        left = [output]
        right = [onward]
        for coefficient in polynomial[1:lags]:
            left.append(left[-1] @ transition + coefficient * output)
            right.append(transition @ right[-1] + coefficient * onward)
        across = left @ (np.eye(lags) + np.linalg.matrix_power(transition, self.length)) @ np.transpose(right)
        response = sums / below
        unit = (self.length // 2) ** -0.5
        basis = np.vstack([delays[:-1] * (unit * response), delays[1:].conj() * (unit * sums / below.conj())])
        return np.abs(above * response) ** 2 + walks, basis, -np.block([[0 * across, across], [across.T, 0 * across]])

    def _precision(self, z: Array) -> _Precision:
        density, basis, coupling = self._spectrum(z)
        precision = _Precision(density, np.vstack([self._pulses, basis]), coupling, None, 0.0)
        holes = len(self.many)
        size = holes + len(precision.basis)
        if not size:
            return precision
        inner = np.empty((size, size))
        inner[:, holes:] = self._crossed(precision, precision.basis)
        if holes:
            first = self._values((self.length // 2) ** -0.5 / density[None], np.arange(self.length))[0]
            inner[:holes, :holes] = first[np.abs(self.many[:, None] - self.many)]
            inner[holes:, :holes] = inner[:holes, holes:].T
        inner = _coupled(coupling, inner)
        ends = np.arange(size - len(coupling), size)
        inner[ends, ends] += 1
        factor, pivots, failed = linalg.lapack.dgetrf(inner)
        if failed or not np.isfinite(factor).all():
            raise TooWide
        return precision._replace(factor=(factor, pivots), logdet=float(np.log(np.abs(factor.diagonal())).sum()))

    def _crossed(self, precision: _Precision, columns: Array) -> Array:
        """Return B' C⁻¹ times some columns."""
        if not len(columns):
            return np.empty((len(self.many) + len(precision.basis), 0))
        pieces = [self._values(columns / precision.density, self.many).T] if len(self.many) else []
        if len(precision.basis):
            pieces.append(_products(precision.basis / precision.density, columns))
        return np.vstack(pieces) if pieces else np.empty((0, len(columns)))

    def _solved(self, precision: _Precision, crossed: Array) -> Array:
        """Return (K⁻¹ + B' C⁻¹ B)⁻¹ times a matrix."""
        if precision.factor is None:
            return crossed
        return linalg.lu_solve(precision.factor, _coupled(precision.coupling, crossed), check_finite=False)

    def _correction(self, precision: _Precision) -> Array:
        """Return [Z y]' (C⁻¹ - Σe⁻¹) [Z y]."""
        crossed = self._crossed(precision, self._columns)
        return np.einsum("ki,kj->ij", crossed, self._solved(precision, crossed))

    def _stretches(self) -> list[slice]:
        step = max(_CELLS // len(self._columns), 512)
        return [slice(first, first + step) for first in range(0, len(self.frequencies), step)]

    def _at(self, z: Array) -> tuple[bytes, Whitened, _Precision]:
        last = self._last
        if last is None or last[0] != z.tobytes():
            precision = self._precision(z)
            scales = precision.density.repeat(2) ** -0.5
            gram = -self._correction(precision)
            gram = (gram + gram.T) / 2
            for k in self._stretches():
                gram += square((self._columns[:, k].view(float) * scales[2 * k.start : 2 * k.stop]).T)
            logdet = 2 * np.log(precision.density).sum() + precision.logdet
            last = self._last = z.tobytes(), Whitened(gram, logdet, self.rows[:0]), precision
        return last

    def whitened(self, z: Array) -> Whitened:
        """Return statistics that give the likelihood at the noise parameters `z`."""
        return self._at(z)[1]

    def gradient(self, z: Array, weights: Array) -> tuple[Array, Array]:
        """Return what `Moments.gradient` does. The curvature is the average information."""
        precision = self._at(z)[2]
        density = precision.density
        energies = np.empty(len(density))
        for stretch in self._stretches():
            columns = np.ascontiguousarray(self._columns[:, stretch])
            pairs = np.einsum("ij,ij->j", columns.view(float), _combined(weights, columns).view(float))
            energies[stretch] = pairs[::2] + pairs[1::2]
        slopes = np.zeros(len(z))
        moves = np.zeros((len(z), len(density)))  # of the log density
        for k, step in enumerate(_STEP * np.eye(len(z))):
            for sign in 1, -1:
                near = self._precision(z + sign * step)
                moves[k] += sign * near.density / (2 * _STEP * density)
                slopes[k] += sign * (near.logdet - np.einsum("ij,ij", weights, self._correction(near))) / (2 * _STEP)
        slopes += np.einsum("ij,j->i", moves, 2 - energies / density)
        return slopes, self._information(precision, moves, weights)

    def _information(self, precision: _Precision, moves: Array, weights: Array) -> Array:
        """Return v' P v / 2, for the vectors v = dΣe Σe⁻¹ residuals and the precision P that θ and σ² leave."""
        direction = weights[-1:] / weights[-1, -1] ** 0.5
        residuals = _combined(direction, self._columns)
        at_holes, others = np.split(self._solved(precision, self._crossed(precision, residuals)), [len(self.many)])
        if len(at_holes):
            residuals -= self._transform(at_holes, self.many)
        if len(others):
            residuals -= _combined(others.T, precision.basis)
        vectors = moves * residuals
        weighted = vectors / precision.density
        crossed = self._crossed(precision, vectors)
        solved = self._solved(precision, crossed).T
        own = _products(weighted, vectors) - solved @ crossed
        shared = _products(weighted, self._columns) - solved @ self._crossed(precision, self._columns)
        along = shared @ direction[0]
        explained = shared @ weights @ shared.T - np.outer(along, along) * (1 - 1 / len(self.places))
        return (own - explained) / 2


def _coupled(coupling: Array, matrix: Array) -> Array:
    """Multiply the last rows by K."""
    flat = len(matrix) - len(coupling)
    return np.vstack([matrix[:flat], coupling @ matrix[flat:]])


def _spans_starts(flat: Array, places: Array, noise: Noise) -> bool:
    """Return whether the flat effects can stand for any start of the wandering states, judged on a sample of rows."""
    if not noise.nonstationary:
        return True
    sample = seeded(12).integers(len(places), size=4 * flat.shape[1] + 64)
    angles = np.outer(places[sample], noise.poles)
    ramps = (places[sample, None] / places[-1]) ** np.arange(max(noise.walk, noise.differences))
    starts = np.hstack([ramps, np.cos(angles), np.sin(angles)])
    return bool(flat.shape[1]) and np.abs(flat[sample] @ linalg.lstsq(flat[sample], starts)[0] - starts).max() < 1e-6
