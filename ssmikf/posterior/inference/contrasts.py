"""The joint distribution of linear functions of several inputs' responses."""

from collections.abc import Callable, Sequence

import numpy as np

from ...engines.base import RootPosterior
from ...engines.information.moments import square
from ...kalman.compiled import Array, seeded
from ...problem.taps import Taps
from ..marginal import Marginal
from ..mixture import Mixture
from ..responses import Response

_DRAWS = 2000  # that stand in for a root of the covariance, where an engine forms none

Reader = Callable[[Taps, Array], Array]  # linear in each column of θ


def reader(response: Response, lags: Array | None, weights: Array | None = None) -> Reader:
    """Return what reads a response at some lags, or its sum with `weights`; without lags, its gain."""

    def read(taps: Taps, theta: Array) -> Array:
        if lags is None:
            return taps.total(theta)
        start = response.lags.start
        values = taps.over(range(start, max(int(lags.max()), start) + 1))(theta)
        values = values.cumsum(axis=0) if response.integrates else values
        values = values[np.maximum(lags - start, 0)] * (lags >= start)[:, None]
        return values if weights is None else weights[None] @ values

    return read


def marginal(response: Response, lags: Array | None, weights: Array | None = None) -> Marginal:
    """Return the distribution of what `reader` reads, with all that the response's bands allow for."""
    return response.gain() if lags is None else response.read(lambda each: reader(each, lags, weights))


def correlation(responses: Sequence[Response], readers: Sequence[Reader]) -> Array:
    """Return the correlations, in the chosen model, between all that is read from the responses of one output."""
    total = np.zeros(())
    for terms in zip(*(response.terms for response in responses)):
        root = _deviations(terms[0].mixture)
        total = total + square(np.vstack([t.unit * read(t.taps, root) for t, read in zip(terms, readers)]).T)
    sd = np.sqrt(total.diagonal())
    sd[sd == 0] = 1.0
    return total / sd / sd[:, None]


def _deviations(mixture: Mixture) -> Array:
    """Return a root of θ's covariance: that at the estimated hyperparameters, and how the mean moves with them."""
    centre = mixture.members[0]
    if isinstance(centre, RootPosterior):
        root = centre.root
    else:
        count = int(np.clip(2**24 // len(centre.mean), 100, _DRAWS))
        root = (centre.draw(seeded(2), count) - centre.mean[:, None]) / count**0.5
    moves = [weight**0.5 * (each.mean - centre.mean) for each, weight in zip(mixture.members, mixture.weights)]
    return np.column_stack([mixture.inflation**0.5 * root, *moves])
