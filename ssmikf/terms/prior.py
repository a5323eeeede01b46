"""The prior on θ: which kernel, at which hyperparameters, stands behind each span.

A kernel's size is `snr`: the sum of its prior variances times the input's variance, over the
variance of the noise's innovations. That has no units and hardly moves when the decay does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from ..kalman import covariance
from ..kalman.chain import Chain, add, delayed
from ..kalman.compiled import Array, nudged
from ..kernels.base import Hyper, Kernel, SDEKernel
from ..kernels.pooled import Pooled
from .knots import Knots
from .parameters import Parameter


def labels(stem: str, parts: Sequence[Any]) -> list[str]:
    """Return what the parameters of each term of a sum start with."""
    return [stem] if len(parts) == 1 else [f"{stem}.{part.name}{k}" for k, part in enumerate(parts, 1)]


class Sized(NamedTuple):
    """A component's chain, and the mean of t weighted by its prior variance."""

    chain: Chain
    mean_lag: complex

    @property
    def real(self) -> "Sized":
        """The same without its complex step."""
        return Sized(self.chain.real, self.mean_lag.real)


@dataclass(eq=False)
class Component:
    """One kernel over `length` lags. z[index] is its log snr, and its shape parameters follow."""

    owner: str  # an input, or TRANSIENT
    label: str
    kernel: Kernel
    length: int
    index: int
    pulse: bool = False  # it is seen through one unit pulse, and not through an input of unit variance
    delay: int = 0  # lags of zero that come before the `length`
    knots: Knots | None = None  # where its chain runs, if not over every lag
    _last: Any = field(default=None, init=False, repr=False)

    @cached_property
    def hypers(self) -> list[Hyper]:
        """The shape parameters that are estimated."""
        return [hyper for hyper in self.kernel.hypers(self.length) if hyper.name not in self.kernel.values]

    @property
    def shape(self) -> range:
        """Where they lie in z."""
        return range(self.index + 1, self.index + 1 + len(self.hypers))

    def parameters(self, rows: int) -> list[Parameter]:
        """Return the entries of z, for a record of so many rows."""
        # Past the upper bound on snr, rounding in Z'Z would rival the residual.
        bounds = 1e-6 / (rows * self.length), 1e12 if self.pulse else min(1e11, 1e14 / rows)
        hypers = [Hyper("snr", *bounds, (1.0,)), *self.hypers]
        parameters = [Parameter.between(f"{self.label}.{name}", low, high) for name, low, high, _ in hypers]
        # The likelihood's peak in a frequency can be as narrow as one over the window.
        return [p if h.grid else p._replace(step=min(p.step, 0.01 / self.length)) for p, h in zip(parameters, hypers)]

    def values(self, z: Array) -> dict[str, Any]:
        """Return all of the kernel's hyperparameters by name."""
        free = {h.name: (np.exp(z[k]) if h.lower > 0 else z[k]).item() for h, k in zip(self.hypers, self.shape)}
        return self.kernel.values | free

    def sized(self, z: Array) -> Sized:
        """Return the chain at `z`, which may carry a complex step."""
        key = z[self.shape.start : self.shape.stop].tobytes()
        last = self._last
        if last is None or last[0] != (key, z.dtype):  # a scan moves one size or shape at a time
            last = self._last = (key, z.dtype), *self._built(z)
        _, chain, total, moment = last
        if not 0 < total.real < math.inf:
            raise np.linalg.LinAlgError(
                f"kernel {self.kernel.name!r} has a total variance of {total.real} at {self.values(z.real)}"
            )
        return Sized(delayed(chain.scaled(np.exp(z[self.index]) / total), self.delay), moment / total)

    def _built(self, z: Array) -> tuple[Chain, complex, complex]:
        """Return the kernel's own chain, and the sums over lags of its variances and of t times them."""
        if self.knots is None:
            chain = self.kernel.build(self.length, z.dtype.kind == "c", **self.values(z))
            return chain, *covariance.totals(chain)
        chain = cast(SDEKernel, self.kernel).build_at(self.knots.lags, z.dtype.kind == "c", **self.values(z))
        if self.knots.carrier:
            chain = self.knots.envelopes(chain)
        total, moment = self.knots.moments.dot(covariance.variances(chain)).tolist()
        return chain, total, moment

    def linearized(self, z: Array) -> list[Sized]:
        """Return the chain with a complex step in each shape parameter, or once if there is none."""
        return [self.sized(nudged(z, index)) for index in self.shape] or [self.sized(z + 0j)]


class Source(NamedTuple):
    """A component's part in a block.

    A transient is the response to unknown past input of variance `tied`. Its prior is the
    response's own, times `tied` and the mean lag: for TC, K var(u) / (1 - λ).
    """

    component: Component
    tied: float | None = None

    def chain(self, sized: Sized) -> Chain:
        """Return the chain that the component lends to the block."""
        return sized.chain if self.tied is None else self.component.kernel.transient(*sized).scaled(self.tied)


@dataclass(frozen=True)
class Block:
    """The prior of one span. `input` is None for a transient."""

    input: str | None
    sources: list[Source]

    @cached_property
    def indices(self) -> list[int]:
        """The entries of z that it depends on."""
        return [k for part, _ in self.sources for k in (part.index, *part.shape)]

    @cached_property
    def input_names(self) -> frozenset[str]:
        """Whose response or transient it is."""
        return frozenset([self.input] if self.input else (part.owner for part, _ in self.sources))

    def chain(self, sized: dict[Component, Sized]) -> Chain:
        """Return its chain, given those of the components."""
        return add([source.chain(sized[source.component]) for source in self.sources])

    def alone(self, z: Array) -> Chain:
        """Return its chain at `z`."""
        return self.chain({part: part.sized(z) for part, _ in self.sources})


@dataclass(frozen=True)
class Prior:
    """Independent blocks, in the order of the design's spans."""

    components: list[Component] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    @property
    def size(self) -> int:
        """How many entries of z it has."""
        return self.components[-1].shape.stop if self.components else 0

    def add(self, owner: str, stem: str, kernels: Sequence[Kernel], length: int, **options: Any) -> list[Source]:
        """While it is being built, append a component for each kernel of a sum. `options` are `Component`'s."""
        if kernels and isinstance(kernels[0], Pooled):
            stem = kernels[0].label + stem.removeprefix(owner)
            owner = kernels[0].members[0]
            if shared := [Source(part) for part in self.components if (part.owner, part.label) == (owner, stem)]:
                return shared
        for label, kernel in zip(labels(stem, kernels), kernels):
            self.components.append(Component(owner, label, kernel, length, self.size, **options))
        return [Source(part) for part in self.components[-len(kernels) :]]

    @property
    def pooled(self) -> bool:
        """Whether any component is that of several inputs."""
        return any(isinstance(part.kernel, Pooled) for part in self.components)

    @cached_property
    def correlated(self) -> dict[Component, list[int]]:
        """The blocks that are not independent after all, by their component, in the order of its kernel's members."""
        places = {(block.input, block.sources[0].component): k for k, block in enumerate(self.blocks)}
        return {
            part: [places[name, part] for name in part.kernel.members]
            for part in self.components
            if isinstance(part.kernel, Pooled) and part.kernel.places is not None
        }

    def chains(self, z: Array) -> list[Chain]:
        """Return each block's chain."""
        sized = {part: part.sized(z) for part in self.components}
        return [block.chain(sized) for block in self.blocks]
