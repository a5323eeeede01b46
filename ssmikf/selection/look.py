"""A look at what a candidate leaves: score statistics for a tap at every lag, or a pulse or step at every row.

The innovations e have covariance I - Q Q', where Q is the whitened Z times a root of the posterior covariance.
So for any whitened regressor x, x'e / sqrt(x'x - |Q'x|²) is standard normal. A few FFTs give it at every shift of x.
"""

import weakref
from functools import cached_property

import numpy as np
from scipy import fft, linalg

from ..data.record import Track
from ..engines.information.engine import Information
from ..engines.residuals import innovations, residuals
from ..kalman.compiled import Array
from ..kalman.filter import whiten
from ..problem.convolution import convolve
from ..problem.fourier import Fourier
from .candidate import Candidate, unexplained

_MOST_COLUMNS = 400
_MOST_CELLS = 2**18  # what more Q has is left out, which only makes the statistics smaller


class Look:
    """The innovations of one candidate on the grid of time. Outliers count, but only as far as four sd."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = weakref.proxy(candidate)
        posterior = candidate.posterior
        design = candidate.problem.design
        self._lags: dict[str, tuple[Array, Array]] = {}
        self.sd = posterior.evaluation.scale**0.5
        self.length = int(design.starts[-1]) + len(candidate.problem.records[-1])
        self.size = fft.next_fast_len(2 * self.length, real=True)
        self.errors, self.seen = np.zeros((2, self.length))
        self.errors[design.rows] = innovations(posterior, posterior.mean[:, None])[:, 0] / self.sd
        self.seen[design.rows] = 1.0
        self.outliers = np.concatenate([k + r.outliers for r, k in zip(candidate.problem.records, design.starts)])
        if len(self.outliers):
            self.errors[self.outliers] = np.clip(self.left[self.outliers] / self.sd, -4, 4)
            self.seen[self.outliers] = 1.0

    @cached_property
    def left(self) -> Array:
        """The residuals on the grid."""
        return unexplained(self.candidate.problem, self.candidate.posterior.mean)

    @cached_property
    def draw(self) -> Array:
        """A draw of θ from the posterior, as a column."""
        posterior = self.candidate.posterior
        sign = np.sign(self.errors[np.abs(self.errors).argmax()])  # so that the output's own sign changes nothing
        error = posterior.one_draw() - posterior.mean[:, None]
        return posterior.mean[:, None] + sign * error

    @cached_property
    def drawn(self) -> Array:
        """The residuals of the rows used at that draw, which unlike the mean does not smooth them."""
        return residuals(self.candidate.problem, self.draw)[:, 0]

    @cached_property
    def filter(self) -> Array:
        """The impulse response of the filter that whitens the noise."""
        noise = self.candidate.spec.noise
        z = self.candidate.z[self.candidate.problem.noise_index]
        if noise.autoregressive:
            return noise.polynomial(z)
        half = min(self.length, 2000)
        return whiten(noise.chain(z, 2 * half), np.eye(2 * half, 1, -half))[0][half:, 0]

    @cached_property
    def spectra(self) -> Array:
        """The transforms of e and of each column of Q."""
        posterior = self.candidate.posterior
        design = self.candidate.problem.design
        engine = self.candidate.engine
        columns = self.errors[None]
        if isinstance(engine, Information) and design.size <= _MOST_COLUMNS:
            # Only the directions that the data determine matter, and there are few.
            root, gram = (
                posterior.root / self.sd,
                engine.moments.whitened(posterior.z[posterior.problem.noise_index]).gram,
            )  # type: ignore[attr-defined]
            leverages, directions = linalg.eigh(root.T @ gram[:-1, :-1] @ root, driver="evd", check_finite=False)
            root = root @ directions[:, leverages > 0.05][:, -max(_MOST_CELLS // self.length, 1) :]
            columns = np.vstack([columns, np.zeros((root.shape[1], self.length))])
            columns[1:, design.rows] = innovations(posterior, root, data=False).T if root.size else 0.0
        return fft.rfft(columns, self.size)

    def whitened(self, track: Track) -> Array:
        """Return a series through the whitening filter, from as far before the first row as the last is after it."""
        return convolve(track.window(2 - self.length - len(self.filter), self.length), self.filter[:, None])[:, 0]

    def scan(self, track: Track, robust: bool = False) -> tuple[Array, Array]:
        """Return x'e and its sd for x(t) = track(t - k), at k = 0, 1, ... A `robust` sd allows for uneven noise."""
        series = np.roll(np.pad(self.whitened(track), (0, self.size + 1 - 2 * self.length)), 1 - self.length)
        products = fft.irfft(self.spectra * fft.rfft(series).conj(), self.size)[:, : self.length]
        weights = fft.rfft([self.seen, self.errors**2][: 1 + robust], self.size)
        energies = fft.irfft(weights * fft.rfft(series**2).conj(), self.size)[:, : self.length]
        energy = energies[0]
        left = energy - np.einsum("ij,ij->j", products[1:], products[1:])
        left *= np.clip(energies[-1] / np.maximum(energy, 1e-300), 1, 4)
        return products[0], np.sqrt(np.where(left > 1e-9 * energy.max(), left, np.inf))

    def input(self, name: str) -> Track:
        """Return an input as the design has it, carried back to wherever a lag can reach."""
        problem = self.candidate.problem
        track = next(
            span.track for block, span in zip(problem.prior.blocks, problem.design.spans) if block.input == name
        )
        given = problem.records[0].inputs[name]
        unit = problem.scaling.inputs[name]
        pad = problem.pads[0][name]
        low = -self.length - len(self.filter)
        values = track.window(low, self.length, 0.0 if pad is None else (pad - unit.centre) / unit.scale).copy()
        first = max(given.start, low)
        if first < track.start and name not in problem.spec.integrated:
            values[first - low : track.start - low] = np.nan_to_num(unit.standardize(given.window(first, track.start)))
        return Track(values, low)

    def covariances(self, name: str) -> Array:
        """Return x'x for an input's whitened regressors that lie 0, 1, ... lags apart."""
        if spectrum := self.candidate.problem.records[0].spectrum:
            fourier = Fourier(spectrum, range(self.length))
            return fourier.adjoint(fourier(np.eye(self.length, 1)))[:, 0]
        series = self.whitened(self.input(name))[-self.length :]
        return fft.irfft(np.abs(fft.rfft(series - series.mean(), self.size)) ** 2, self.size) * self.seen.mean()

    def _scan_lines(self) -> tuple[Array, Array]:
        """Return `scan` for a frequency response, in which a tap has the same energy at every lag."""
        spectrum = self.candidate.problem.records[0].spectrum
        assert spectrum is not None
        rows = fft.irfft(self.spectra, self.size)[:, : 2 * len(spectrum.frequencies)]
        products = Fourier(spectrum, range(self.length)).adjoint(rows.T).T
        energy = np.sum(np.abs(spectrum.excitation) ** 2)
        left = energy - np.einsum("ij,ij->j", products[1:], products[1:])
        return products[0], np.sqrt(np.where(left > 1e-9 * energy, left, np.inf))

    def lags(self, name: str) -> tuple[Array, Array]:
        """Return `scan` of an input over the lags that a term may set in at; the others have an infinite sd."""
        if name not in self._lags:
            record = self.candidate.problem.records[0]
            products, sd = self._scan_lines() if record.spectrum else self.scan(self.input(name), robust=True)
            window = self.candidate.request.lags[name] or range(int(0.9 * self.candidate.length))
            window = window[: record.conventions.period]  # later lags only repeat these
            sd[: max(window.start, 0)] = np.inf
            self._lags[name] = products[: max(window.stop, 1)].copy(), sd[: max(window.stop, 1)].copy()
        return self._lags[name]


def look(candidate: Candidate) -> Look:
    """Return a candidate's look, which its proposers share."""
    return vars(candidate).get("look") or vars(candidate).setdefault("look", Look(candidate))
