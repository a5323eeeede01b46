"""Posterior variances without a covariance matrix.

The surrogate's variance is the control variate. Each probe pairs an exact draw with one of the
surrogate, and the ratio of their squares, smoothed along the output, corrects it. Where there is an
equalizer, draws with it and without correct the variance first, and leave the probes little to do.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

import numpy as np
from scipy.ndimage import uniform_filter1d

from ...kalman.compiled import Array, seeded
from ...problem.convolutional import Problem
from ...progress import watching
from ..base import Evaluation, Linear, Posterior
from ..series import pooled_variance
from .preconditioned import Probes, System

_TARGET = 0.025  # the root-mean-square relative error of the taps' sd at which probing stops
_MOST_NUMBERS = 2**21  # in the probes, unless that would be fewer than eight of them
_BATCH = 2**17
_FEW_SOLVES = 8  # which are quicker than a hundred draws, and exact
Pairs = Iterable[list[Array]]  # batches of draws of w, each beside its control variate


class Probed(Posterior):
    """The iterative engine's posterior."""

    def __init__(
        self, problem: Problem, z: Array, evaluation: Evaluation, mean: Array, system: System, first: Probes
    ) -> None:
        super().__init__(problem, z, evaluation, mean)
        self.system = system
        self.first = first

    def _probes(self, rng: np.random.Generator, count: int) -> Iterator[Probes]:
        batch = _BATCH // len(self.mean) + 1
        return (self.system.probe(rng, min(batch, count - done)) for done in range(0, count, batch))

    def _paired(self, probes: Probes) -> list[Array]:
        return [probes.exact, self.system.equalize(probes.rough)]

    def _equalized(self, rng: np.random.Generator, count: int) -> Iterator[list[Array]]:
        """Yield the surrogate's draws with the equalizer and without, which takes no solve."""
        for _ in range(count):
            rough = self.system.precondition(self.system.shocks(rng, 1))
            yield [self.system.equalize(rough), rough]

    @cached_property
    def _settled(self) -> tuple[Array, Array]:
        """The variances over σ², and the pairs of draws that corrected them last."""
        system = self.system
        rng = seeded(1)
        rough = [s.run(chain, keep=2)[2].variances() for s, chain in zip(system.surrogates, system.chains)]
        with watching("bands"):
            if system.equalizers:
                rough = self._settle(rough, self._equalized(rng, 4), partial(self._equalized, rng))[0]
            variances, pairs = self._settle(
                rough, [self._paired(self.first)], lambda count: map(self._paired, self._probes(rng, count))
            )
        flat = _corrected(system.flat_inverse.diagonal(), pairs[:, :, system.flat], smooth=False)[0]
        return np.concatenate([*variances, flat]), pairs

    def _settle(self, rough: list[Array], batches: Pairs, more: Callable[[int], Pairs]) -> tuple[list[Array], Array]:
        """Correct each block's variances by ever `more` pairs of draws, until those of the responses settle."""
        system = self.system
        wanted = [k for k, span in enumerate(system.products.lagged) if len(span.track.values) > 1] or [0]
        most = int(np.clip(_MOST_NUMBERS // len(self.mean), 8, 1024))
        pairs = np.empty((2, 0, len(self.mean)), np.float32)
        while True:
            fresh = [np.array([system.color(draws) for draws in batch], np.float32) for batch in batches]
            pairs = np.concatenate([pairs, *fresh], axis=1)
            count = pairs.shape[1]
            if count > 1:
                results = [_corrected(v, pairs[:, :, where]) for v, where in zip(rough, system.blocks)]
                if max(results[k][1] for k in wanted) < _TARGET or count >= most:
                    return [variance for variance, _ in results], pairs
            batches = more(min(count, most - count))

    def variance(self, taps: Array) -> Array:
        return self.evaluation.scale * self._settled[0][taps]

    def total_variance(self, taps: Array) -> Array:
        return self.weighted_variance(taps, np.ones(len(taps)))

    def weighted_variance(self, taps: Array, weights: Array) -> Array:
        variance = self.system.variance_of_sum(np.bincount(taps, weights, len(self.mean)))
        return self.evaluation.scale * np.array([variance])

    def _of_sums(self, linear: Linear) -> Array | None:
        """Return the weights on θ of a few functions of the spans' sums alone, such as the constant; else None."""
        columns = self.problem.design.columns
        trial = seeded(4).random((len(self.mean), 1))
        image = linear(trial)
        if len(image) > _FEW_SOLVES or len(columns) * len(trial) > 8 * _MOST_NUMBERS:
            return None
        units = np.zeros((len(trial), len(columns)))
        units[[where.start for where in columns], range(len(columns))] = 1.0
        weights = np.repeat(linear(units), [where.stop - where.start for where in columns], axis=1)
        return weights if (np.abs(weights @ trial - image) <= 1e-10 * np.abs(weights) @ trial).all() else None

    def variance_of(self, linear: Linear) -> Array:
        system = self.system
        if (weights := self._of_sums(linear)) is not None:
            return self.evaluation.scale * np.array(
                [system.variance_of_sum(row) if row.any() else 0 for row in weights]
            )
        pairs = self._settled[1]
        rough = pooled_variance(
            lambda rng, size: linear(system.color(system.equalize(system.precondition(system.shocks(rng, size)))).T),
            len(self.mean),
        )
        halves = np.zeros((2, 2, len(rough)))
        batch = _BATCH // max(len(rough), len(self.mean)) + 1
        for kind, half in np.ndindex(2, 2):
            draws = pairs[kind, half::2]
            for done in range(0, len(draws), batch):
                halves[kind, half] += (linear(draws[done : done + batch].T.astype(float)) ** 2).sum(axis=1)
        return self.evaluation.scale * _corrected(rough, np.sqrt(halves))[0]

    def one_draw(self) -> Array:
        return self.mean[:, None] + self.evaluation.scale**0.5 * self.system.color(self.first.exact[:1]).T

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        errors = np.vstack([self.system.color(probes.exact) for probes in self._probes(rng, size)])
        return self.mean[:, None] + self.evaluation.scale**0.5 * errors.T


def _corrected(rough: Array, pairs: Array, smooth: bool = True) -> tuple[Array, float]:
    """Return corrected variances and the relative error of their square roots.

    `pairs` has shape (2, draws, outputs). The width of the smoothing is the one at which half
    of the draws best predict the other half.
    """
    if len(rough) == 0:
        return rough, 0.0
    known = rough > 1e-60 * rough.max()  # single precision holds no less
    inverse = np.divide(1, rough, out=np.zeros(len(rough)), where=known)
    halves = np.array([[np.einsum("ij,ij->j", kind[k::2], kind[k::2], dtype=float) for k in (0, 1)] for kind in pairs])
    halves = halves * inverse + 1e-9
    cell = len(rough) // 8192 + 1 if smooth else 1
    cells = np.add.reduceat(halves, np.arange(0, len(rough), cell), axis=-1)
    best: tuple[float, Array] = (np.inf, cells)
    width = 1
    while width == 1 or (smooth and width < 4 * cells.shape[-1]):
        sums = np.maximum(uniform_filter1d(cells, width, mode="reflect"), 1e-12) if width > 1 else cells
        ratios = np.log(sums[0] / sums[1])
        weights = cells[1].sum(axis=0)
        loss = np.sum((ratios[::-1] - np.log(cells[0] / cells[1])) ** 2 * weights)
        best = min(best, (loss, sums), key=lambda pair: pair[0])
        width = 3 * width
    exact, surrogate = best[1]
    # The halves differ by noise. What smoothing took from both alike is bias.
    noise = np.mean(np.diff(np.log(exact / surrogate), axis=0) ** 2) / 4
    bias = np.mean(np.prod(np.log(cells[0] / cells[1]) - np.log(exact / surrogate), axis=0))
    error = np.sqrt(noise + max(bias, 0)) / 2
    return rough * np.repeat(exact.sum(axis=0) / surrogate.sum(axis=0), cell)[: len(rough)], float(error)
