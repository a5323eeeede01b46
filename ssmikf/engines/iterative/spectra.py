"""Over a long window a chain is locally stationary, so it has a spectrum at each lag t:

    K(t, ω) = |c' (I - A exp(-iω))⁻¹ √Q|²,    with the chain's A, Q and c at t

Whittle's likelihood in those spectra takes the place of the Kalman filter while the optimum is still far away.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from ...kalman.chain import Chain
from ...kalman.compiled import Array
from ...terms.prior import Block, Source
from .surrogate import Surrogate

_FRAMES = 64  # the fewest that a window is cut into
_LONGEST_FRAME = 1024
_GROWTH = 1.1  # of the cells, along the lags and along the frequencies


def local_spectra(chain: Chain, lags: Array, frequencies: Array) -> Array:
    """Return K at some positions and some frequencies above zero, in radians, shape (lags, frequencies)."""
    steps, which = np.unique(np.minimum(lags, len(chain.transition) - 1), return_inverse=True)
    turned = chain.transition[steps, None] * np.exp(-1j * frequencies)[:, None, None]
    transfer = np.linalg.inv(np.eye(chain.states) - turned)
    rows = np.einsum("tp,tfpq->tfq", chain.output.take(lags, axis=0, mode="clip"), transfer[which])
    return np.abs(np.einsum("tfp,tpq,tfq->tf", rows, chain.noise.take(lags, axis=0, mode="clip"), rows.conj()))


def _edges(count: int) -> Array:
    """Return where cells begin that hold one item at first, and then ever more."""
    return np.unique(_GROWTH ** np.arange(np.log(count) / np.log(_GROWTH)) // 1).astype(int) - 1


def _levels(surrogate: Surrogate, edges: Array) -> Array:
    """Return quantiles of the autoregression's spectrum and of the fine one between `edges`, shape (2, bands, 8)."""
    spectra = np.array(surrogate.spectra(surrogate.length))
    bands = np.split(spectra, np.rint(edges / np.pi * spectra.shape[1]).astype(int), axis=1)
    return np.stack([np.quantile(band, (np.arange(8) + 0.5) / 8, axis=1).T for band in bands], axis=1)


class Whittle:
    """The likelihood of a surrogate's `data`, from its spectrogram. It costs the same for any number of lags."""

    def __init__(self, surrogate: Surrogate, block: Block, data: Array) -> None:
        hop = fft.next_fast_len(min(len(data) // _FRAMES, _LONGEST_FRAME // 2), real=True)
        # The squares of these tapers add up to one, so the frames share out the data's energy.
        taper = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))
        padded = np.pad(surrogate.whiten(data), (hop, hop + -len(data) % hop))
        power = np.abs(fft.rfft(sliding_window_view(padded, 2 * hop)[::hop] * taper)) ** 2
        shares = np.full(hop + 1, 1 / hop)
        shares[[0, -1]] /= 2
        inside = np.zeros(len(padded))
        inside[hop : hop + len(data)] = 1.0
        lengths = sliding_window_view(inside, 2 * hop)[::hop] @ taper**2
        frames = _edges(len(power))
        bins = _edges(hop + 1)
        self.energies = np.add.reduceat(np.add.reduceat(power, frames) * shares, bins, axis=1)
        self.counts = np.outer(np.add.reduceat(lengths, frames), np.add.reduceat(shares, bins))
        middles = hop * (frames + np.append(frames[1:], len(power)) - 1) // 2
        self.lags = np.clip(middles, hop // 3, len(data) - 1)
        self.frequencies = np.pi / hop * np.maximum(bins + np.append(bins[1:], hop + 1) - 1, 0.6) / 2
        self._middles = surrogate.spectrum(self.frequencies)[:, None]
        self.information = np.outer(surrogate.scale[self.lags] ** 2, self._middles)

        self._levels = _levels(surrogate, np.pi / hop * (bins[1:] - 0.5)) if surrogate.uneven else None
        self._block = block
        self._seen: dict[tuple[Source, bytes], Array] = {}

    def _spectra(self, source: Source, z: Array) -> Array:
        """Return K of one term. The search mostly moves one term at a time, or only its size."""
        part = source.component
        key = source, z[part.shape].tobytes()
        if key not in self._seen:
            chain = source.chain(part.sized(z))
            inside = self.lags[:, None] < chain.length
            self._seen[key] = local_spectra(chain, self.lags, self.frequencies) * inside / np.exp(z[part.index])
        return self._seen[key] * np.exp(z[part.index])

    def _ratios(self, z: Array) -> Array:
        """Return K Ĝ in each cell."""
        return self.information * sum(self._spectra(source, z) for source in self._block.sources)

    def detail(self, z: Array) -> float:
        """Return about what the input's fine spectrum adds to the surrogate's log-determinant."""
        if self._levels is None:
            return 0.0
        rough, fine = np.log1p(self._ratios(z)[..., None] * (self._levels[:, None] / self._middles)).mean(axis=-1)
        return float((self.counts * (fine - rough)).sum())

    def __call__(self, z: Array) -> Array:
        """Return about what the surrogate's filter would: data' Σ⁻¹ data and log|I + K Ĝ|."""
        variances = 1 + self._ratios(z)
        return np.array([(self.energies / variances).sum(), (self.counts * np.log(variances)).sum()])
