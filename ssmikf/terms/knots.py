"""A response held at lags that lie ever further apart, and interpolated between them: g = B θ.

The gap after lag k is `spacing` (k + `offset`), so a response of any time constant takes a few dozen
coefficients. B interpolates through the six nearest knots by a polynomial in log(k + `offset`). Under a
`carrier` ω each knot has two coefficients, the envelopes in g(k) = a(k) cos ωk + b(k) sin ωk.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..kalman.chain import Chain
from ..kalman.compiled import Array, compiled

_NEAREST = 6


class Knots(NamedTuple):
    """The knots of lags 0 to `length` - 1. Those of a shorter window are the first of a longer one's."""

    length: int
    spacing: float
    offset: float = 1.0
    carrier: float = 0.0

    @property
    def lags(self) -> Array:
        """Where the knots lie. The last may be past the window."""
        return _tables(self).lags

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(_tables(self).sums)

    @property
    def sums(self) -> Array:
        """The column sums of B, which give the gain."""
        return _tables(self).sums

    @property
    def moments(self) -> Array:
        """What takes the coefficients' variances to the sums of var g(k) and (k + 1) var g(k), shape (2, size)."""
        return _tables(self).moments

    def expand(self, coefficients: Array, count: int | None = None) -> Array:
        """Return the first `count` rows of B times an array of shape (size, k)."""
        tables = _tables(self)
        return _expand(tables.first[:count], tables.weights, np.ascontiguousarray(coefficients))

    def envelopes(self, chain: Chain) -> Chain:
        """Turn the chain of a rotating state at the knots into that of a(k), b(k), a(k'), b(k'), ..."""
        turn = self.carrier * self.lags
        rows = np.column_stack([np.cos(turn), -np.sin(turn), np.sin(turn), np.cos(turn)]).reshape(-1, 2)
        transition, noise = np.zeros((2, len(rows) - 1, 2, 2), chain.initial.dtype)
        transition[::2] = np.eye(2)
        transition[1::2] = chain.transition[: len(turn) - 1]
        noise[1::2] = chain.noise[: len(turn) - 1]
        return Chain(transition, noise, chain.initial, rows * chain.output[:, :1].repeat(2, axis=0), len(rows))


class _Tables(NamedTuple):
    """Row k of B holds `weights[k]` from column `first[k]` on."""

    lags: Array
    first: Array
    weights: Array
    sums: Array
    moments: Array


@lru_cache(maxsize=64)
def _tables(knots: Knots) -> _Tables:
    places = [0]
    while places[-1] < knots.length - 1:
        places.append(places[-1] + max(1, int(knots.spacing * (places[-1] + knots.offset))))
    lags = np.array(places)
    nearest = min(_NEAREST, len(lags))
    every = np.arange(knots.length)
    first = np.clip(lags.searchsorted(every) - nearest // 2, 0, len(lags) - nearest)
    weights = _lagrange(np.log(lags + knots.offset), np.log(every + knots.offset), first, nearest)
    widths = np.diff(np.clip(np.concatenate([[-0.5], (lags[1:] + lags[:-1]) / 2, [np.inf]]), -1, knots.length - 0.5))
    moments = np.array([widths, widths * (lags + 1)])
    if knots.carrier:
        waves = np.column_stack([np.cos(knots.carrier * every), np.sin(knots.carrier * every)])
        weights = (weights[:, :, None] * waves[:, None]).reshape(knots.length, -1)
        first = 2 * first
        moments = moments.repeat(2, axis=1) / 2
    sums = sum(np.bincount(first + k, column, moments.shape[1]) for k, column in enumerate(weights.T))
    return _Tables(lags, first, weights, np.asarray(sums), moments)


@compiled
def _lagrange(nodes: Array, points: Array, first: Array, nearest: int) -> Array:
    weights = np.ones((len(points), nearest))
    for k in range(len(points)):
        for i in range(nearest):
            above = below = 1.0
            for j in range(nearest):
                if j != i:
                    above *= points[k] - nodes[first[k] + j]
                    below *= nodes[first[k] + i] - nodes[first[k] + j]
            weights[k, i] = above / below
    return weights


@compiled
def _expand(first: Array, weights: Array, coefficients: Array) -> Array:
    out = np.zeros((len(first), coefficients.shape[1]))
    for k in range(len(first)):
        row = out[k]
        for i in range(weights.shape[1]):
            weight = weights[k, i]
            source = coefficients[first[k] + i]
            for j in range(len(row)):
                row[j] += weight * source[j]
    return out
