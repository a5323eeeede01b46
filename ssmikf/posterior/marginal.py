"""The distribution of some quantities under several models: a mixture of normals, and its quantiles.

With weights w(m) that add up to one, a band runs between the x at which

    sum over m of w(m) Φ((x - mean(m)) / sd(m))  =  alpha / 2  and  1 - alpha / 2
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..kalman.compiled import Array, compiled


class Normal(NamedTuple):
    """One model's answer, and its odds. With `beyond` of ±1 the truth may lie any distance to that side of the mean."""

    mean: Array
    sd: Array
    odds: float = 1.0
    beyond: float = 0.0


def quantile(alpha: float) -> float:
    """Return how many standard deviations a normal 1 - `alpha` band reaches either side."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha}")
    return -float(special.ndtri(alpha / 2))


class Marginal(NamedTuple):
    """The chosen model's estimate, the root mean square distance of the mixture from it, and the mixture."""

    estimate: Array
    sd: Array
    members: Sequence[Normal] = ()

    @classmethod
    def of(cls, members: Sequence[Normal]) -> "Marginal":
        """Mix some answers. The first is the chosen model's."""
        estimate = members[0].mean
        if len(members) == 1:
            return cls(estimate, members[0].sd, members)
        squares = sum(each.odds * (each.sd**2 + (each.mean - estimate) ** 2) for each in members)
        return cls(estimate, np.sqrt(squares / sum(each.odds for each in members)), members)

    def band(self, alpha: float) -> Array:
        """Return the estimate, its sd, and the limits of a band that covers 1 - `alpha` and holds the estimate."""
        half = quantile(alpha) * self.sd
        if len(self.members) < 2 and not any(each.beyond for each in self.members):
            finite = np.where(np.isinf(half), 0.0, self.estimate)
            return np.array([self.estimate, self.sd, finite - half, finite + half])
        means, sds, odds, sides = map(np.array, zip(*self.members))
        limits = []
        for side in -1, 1:
            # Work on the lower tail of -side times the quantity.
            bounded = sides != side
            level = (alpha / 2 * odds.sum() - odds[~bounded].sum()) / max(odds[bounded].sum(), 1e-300)
            if level > 0:
                mean, sd = (np.ascontiguousarray(each[bounded].T) for each in (-side * means, sds))
                weights = odds[bounded] / odds[bounded].sum()
                limits.append(-side * _quantiles(mean, sd, weights, level, special.ndtri(level)))
            else:
                limits.append(np.full(len(self.estimate), side * np.inf))
        return np.array(
            [self.estimate, self.sd, np.minimum(limits[0], self.estimate), np.maximum(limits[1], self.estimate)]
        )


@compiled
def _quantiles(means: Array, sds: Array, weights: Array, level: float, normal: float) -> Array:
    """Newton's method on the log of the distribution function, kept between the members' own quantiles."""
    out = np.empty(len(means))
    for k in range(len(means)):
        low = np.inf
        high = -np.inf
        x = 0.0
        for m in range(len(weights)):
            own = means[k, m] + normal * sds[k, m]
            low = min(low, own)
            high = max(high, own)
            x = x + weights[m] * own
        width = high - low
        for _ in range(60 if 0 < width < np.inf else 0):
            total = density = 0.0
            for m in range(len(weights)):
                sd = sds[k, m] + 1e-12 * width
                z = (x - means[k, m]) / sd
                total += weights[m] * math.erfc(-z / 2**0.5) / 2
                density += weights[m] * math.exp(-z * z / 2) / (sd * (2 * math.pi) ** 0.5)
            if abs(total - level) < 1e-5 * level:
                break
            low, high = (x, high) if total < level else (low, x)
            x -= math.log(total / level) * total / density
            if not low < x < high:
                x = (low + high) / 2
        out[k] = x
    return out
