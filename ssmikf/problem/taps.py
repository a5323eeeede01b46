"""The linear map from θ to one input's taps."""

from functools import cached_property

import numpy as np

from ..kalman.compiled import Array
from ..terms.specification import sides
from .design import Span, slices


class Taps:
    """The sum of some spans' responses over `lags`. Each span comes with its place in θ."""

    def __init__(self, spans: list[tuple[Span, slice]], lags: range) -> None:
        self.spans = spans
        self.lags = lags

    @classmethod
    def at(cls, where: slice, lags: range) -> "Taps":
        """Return the map for taps that lie in θ as they are: the lags, and then any leads."""
        spans = [Span(None, side) for side in sides(lags)]  # type: ignore[arg-type]
        places = slices([where.start, *(span.size for span in spans)])[1:]
        return cls(list(zip(spans, places)), lags)

    def over(self, lags: range) -> "Taps":
        """Return the same response on another axis with the same start."""
        return Taps(self.spans, lags)

    @cached_property
    def indices(self) -> Array | None:
        """Where each tap lies in θ, if each is one of its entries."""
        spans = sorted(self.spans, key=lambda pair: pair[0].first)
        edges = [self.lags.start, *(edge for span, _ in spans for edge in (span.first, span.last + 1)), self.lags.stop]
        if edges[::2] != edges[1::2] or any(span.knots or span.kept is not None for span, _ in spans):
            return None
        return np.concatenate([np.arange(where.start, where.stop)[:: span.lags.step] for span, where in spans])

    @property
    def reach(self) -> range:
        """The lags from the spans' first to their last."""
        return range(min(span.first for span, _ in self.spans), max(span.last for span, _ in self.spans) + 1)

    def __call__(self, theta: Array) -> Array:
        """Return the taps of θ, or of each of its columns."""
        if theta.ndim == 1:
            return self(theta[:, None])[:, 0]
        out = np.zeros((len(self.lags), theta.shape[1]))
        for span, where in self.spans:
            room = out[span.first - self.lags.start :][: len(span.lags)]
            if len(room):
                room += span.taps(theta[where], len(room))
        return out

    def total(self, theta: Array) -> Array:
        """Return the sum of all the taps of each column of θ, those past `lags` too, shape (1, k)."""
        sums = (_total(span, theta[where]) for span, where in self.spans)
        return np.asarray(sum(sums))[None]


def _total(span: Span, coefficients: Array) -> Array:
    return span.knots.sums @ coefficients if span.knots and span.kept is None else span.taps(coefficients).sum(0)
