"""The analytic gradient. With α = Z'Σ⁻¹ (y - Xβ) and W the precision of y carried back to θ,

    2 d llf = α' dK α / σ² - trace(W dK)

The average of the observed and the expected information needs only the columns dK α.
"""

import numpy as np

from ..kalman import covariance
from ..kalman.chain import Chain
from ..kalman.compiled import STEP, Array
from ..terms.prior import Prior


class Linearized:
    """The prior's chains at one z, with a complex step in each parameter of the components that have any `free`."""

    def __init__(self, prior: Prior, z: Array, free: Array | None = None) -> None:
        self.prior = prior
        self.count = len(z)
        moving = set(range(len(z)) if free is None else free.tolist())
        self.stepped = {
            part: part.linearized(z) if moving.intersection((part.index, *part.shape)) else []
            for part in prior.components
        }
        self.plain = {part: sized[0].real if sized else part.sized(z) for part, sized in self.stepped.items()}

    def chains(self) -> list[Chain]:
        """Return each block's real chain."""
        return [block.chain(self.plain) for block in self.prior.blocks]

    def contract(self, blocks: list[slice], gram: Array, root: Array, alpha: Array) -> tuple[Array, Array]:
        """Return trace(W dK) and the column dK α for each parameter, where W = gram - root root'."""
        traces = np.zeros(self.count)
        moved = np.zeros((len(alpha), self.count), order="F")
        for block, where in zip(self.prior.blocks, blocks):
            for source in block.sources:
                part = source.component
                if block.input and part in self.prior.correlated:  # the engine contracts those together
                    continue
                for k, sized in enumerate(self.stepped[part]):
                    chain = source.chain(sized).head(min(where.stop - where.start, sized.chain.length))
                    own = slice(where.start, where.start + chain.length)
                    trace, product = covariance.contract(chain, gram, root, alpha, where.start)
                    if k == 0:
                        traces[part.index] += trace.real
                        moved[own, part.index] += product.real
                    if part.shape:
                        traces[part.shape[k]] += trace.imag / STEP
                        moved[own, part.shape[k]] += product.imag / STEP
        return traces, moved
