"""The system M w = L'b, with M = I + L'GL, and its surrogate M̂ = I + L'ĜL. Vectors are rows.

As in the information engine θ = L w, and the flat effects have L = I and no I. The surrogate is
block diagonal, and M̂⁻¹ = I - L'S Σ⁻¹ S L is a Kalman smoother. Conjugate gradients run on T'MT,
where the equalizer T takes out what the surrogate misses of the inputs' spectra.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kalman.chain import Chain
from ...kalman.compiled import Array
from ...kalman.factor import Factor
from .equalizer import Equalizer
from .krylov import Run, conjugate_gradients, dot
from .products import Products
from .surrogate import Surrogate

_PROBE_TOLERANCE = 1e-4  # a probe's squared error, as a share of its squared size


class Probes(NamedTuple):
    """Paired draws from N(0, M⁻¹) and N(0, M̂⁻¹), and from each pair an estimate of log|M| - log|M̂|.

    `spreads` are estimates of the variance of `logdets`.
    """

    exact: Array
    rough: Array
    logdets: Array
    spreads: Array


class System:
    """Both matrices at one value of the hyperparameters."""

    def __init__(self, products: Products, surrogates: list[Surrogate], chains: list[Chain]) -> None:
        self.products = products
        self.surrogates = surrogates
        self.chains = chains
        self.blocks = products.design.columns[: len(chains)]
        self.flat = slice(products.random, products.design.size)
        self.factors = [Factor.of(chain) for chain in chains]
        runs = [surrogate.run(chain, keep=1) for surrogate, chain in zip(surrogates, chains)]
        self.smoothers = [run[2] for run in runs]
        self.flat_root = np.linalg.cholesky(products.border[:-1, self.flat])
        self.flat_inverse = np.linalg.inv(products.border[:-1, self.flat])
        self.rough_logdet = sum(run[1] for run in runs) + 2 * np.log(self.flat_root.diagonal()).sum()
        self.equalizers = {k: Equalizer(s, chains[k]) for k, s in enumerate(surrogates) if s.uneven}
        self.equalized = -2 * sum(each.logdet for each in self.equalizers.values())  # about log|M| - log|M̂|

    def _by_block(self, vectors: Array, apply: Callable[[int, Array], Array]) -> Array:
        out = np.empty_like(vectors)
        out[:, self.flat] = vectors[:, self.flat]
        for k, where in enumerate(self.blocks):
            out[:, where] = apply(k, vectors[:, where])
        return out

    def color(self, vectors: Array) -> Array:
        """Return L times each vector."""
        return self._by_block(vectors, lambda k, rows: self.factors[k].color_rows(rows))

    def pull_back(self, vectors: Array) -> Array:
        """Return L' times each vector."""
        return self._by_block(vectors, lambda k, rows: self.factors[k].pull_back_rows(rows))

    def multiply(self, vectors: Array) -> Array:
        """Return M times each vector."""
        out = self.pull_back(self.products(self.color(vectors)))
        out[:, : self.flat.start] += vectors[:, : self.flat.start]
        return out

    def equalize(self, vectors: Array, apply: Callable[[Equalizer, Array], Array] = Equalizer.apply) -> Array:
        """Return T times each vector."""
        if not self.equalizers:
            return vectors
        return self._by_block(
            vectors, lambda k, rows: apply(self.equalizers[k], rows) if k in self.equalizers else rows
        )

    def _run(self, rhs: Array, enough: Callable[[Array, Array], Array], keep: bool = False) -> Run:
        """Solve T'MT v = rhs."""

        def multiply(vectors: Array) -> Array:
            return self.equalize(self.multiply(self.equalize(vectors)), Equalizer.transposed)

        return conjugate_gradients(multiply, self.precondition, rhs, enough, keep)

    def solve(self, rhs: Array, enough: Callable[[Array, Array], Array]) -> Array:
        """Return M⁻¹ times each row, to the accuracy that `conjugate_gradients` reads from `enough`."""
        return self.equalize(self._run(self.equalize(rhs, Equalizer.transposed), enough).solution)

    def smoothed(self, k: int, data: Array) -> Array:
        """Return the w of one block that the surrogate infers from rows of `data`."""
        return self.factors[k].pull_back_rows(self.surrogates[k].scale * self.smoothers[k].solve(data))

    def precondition(self, vectors: Array) -> Array:
        """Return M̂⁻¹ times each vector."""
        out = self._by_block(
            vectors,
            lambda k, rows: rows - self.smoothed(k, self.surrogates[k].scale * self.factors[k].color_rows(rows)),
        )
        out[:, self.flat] = vectors[:, self.flat] @ self.flat_inverse
        return out

    def rough_gram(self, vectors: Array) -> Array:
        """Return Ĝ times each vector, for the blocks that have a prior."""
        return self._by_block(vectors, lambda k, rows: self.surrogates[k].multiply(rows))

    def shocks(self, rng: np.random.Generator, count: int) -> Array:
        """Return draws from N(0, M̂)."""
        prior, data = rng.standard_normal((count, 2, self.flat.stop)).transpose(1, 0, 2)
        out = self.pull_back(self._by_block(data, lambda k, rows: self.surrogates[k].color(rows))) + prior
        out[:, self.flat] = prior[:, self.flat] @ self.flat_root.T
        return out

    def probe(self, rng: np.random.Generator, count: int) -> Probes:
        """Run Lanczos from random shocks. For B = M̂⁻¹T'MT it gives both log B and B^(-1/2) on each."""
        shocks = self.shocks(rng, count)
        run = self._run(shocks, lambda seen, _: _PROBE_TOLERANCE * seen, True)
        weights = np.zeros(run.steps.shape, np.float32)
        logdets = np.empty(count)
        spreads = np.empty(count)
        for k, size in enumerate(run.norms[0]):
            values, vectors = run.spectrum(k)
            logs = np.log(values)
            logdets[k] = size * vectors[0] ** 2 @ logs
            spreads[k] = 2 * size * vectors[0] ** 2 @ logs**2
            weights[: len(values), k] = size**0.5 * vectors @ (vectors[0] / np.sqrt(values))
        exact = np.zeros_like(shocks)
        for weight, vectors in zip(weights, run.basis):
            exact += weight[:, None] * vectors
        rough = run.basis[0] * np.sqrt(run.norms[0])[:, None]
        return Probes(self.equalize(exact), rough, logdets + self.equalized, spreads)

    def variance_of_sum(self, weights: Array) -> float:
        """Return the variance of weights . θ over σ², by one solve."""
        rhs = self.pull_back(weights[None])
        return float(dot(self.solve(rhs, lambda seen, _: 1e-4 * seen), rhs)[0])
