"""One prior for the responses of several inputs:  cov(g_i(t), g_j(s)) = R(i, j) K(t, s)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kalman.chain import Chain
from ..kalman.compiled import Array
from .base import Hyper, Kernel
from .stability import Verdict


class Pooled(Kernel):
    """A `kernel` whose size and shape the inputs `members` share, under the name `label`.

    With `places` their responses are correlated too, by exp(-across d) for inputs that lie d apart. With `sds`, the
    members are the values of one input at `places`, each less its value at 0, and these are their sds: the response
    is then a Matérn 3/2 process along the value.
    """

    def __init__(
        self, kernel: Kernel, label: str, members: Sequence[str], places: Array | None = None, sds: Array | None = None
    ) -> None:
        if len(kernel.parts) > 1 or kernel.outputs > 1:
            raise ValueError(f"inputs can share one kernel of one output, and {kernel!r} is a sum or has several")
        self.kernel = kernel
        self.name = kernel.name
        self.label = label
        self.members = list(members)
        self.places = places
        self.sds = sds
        super().__init__(**kernel.values)

    def hypers(self, length: int) -> list[Hyper]:
        if self.places is None:
            return self.kernel.hypers(length)
        span = np.ptp(self.places)
        return [*self.kernel.hypers(length), Hyper("across", 0.01 / span, 5 * len(self.places) / span, [3 / span])]

    def build(self, length: int, stepped: bool, across: Any = None, **values: Any) -> Chain:
        return self.kernel.build(length, stepped, **values)

    def transient(self, chain: Chain, mean_lag: complex) -> Chain:
        return self.kernel.transient(chain, mean_lag)

    def correlation(self, across: complex) -> Array:
        """Return R for the standardized `members`. Its diagonal has a mean of one."""
        places = np.append(np.asarray(self.places), 0.0)
        apart = across * np.abs(places[:, None] - places)
        if self.sds is None:
            return np.exp(-apart)[:-1, :-1]
        fall = (1 + apart) * np.expm1(-apart) + apart  # the correlation less one, without cancellation
        covariance = (fall - fall[-1] - fall[:, -1:])[:-1, :-1] * np.outer(self.sds, self.sds)
        return covariance / covariance.diagonal().mean()

    def _verdict(self, across: Any = None, **values: float) -> Verdict:
        return self.kernel._verdict(**values)

    def __repr__(self) -> str:
        return f"{super().__repr__()}, {'shared' if self.places is None else 'smooth across inputs'}"
