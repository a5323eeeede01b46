"""The spans that have a prior: each input's response, and the transients of input that is not known."""

import numpy as np

from ..data.record import Record, Track
from .design import Span
from .prior import Block, Component, Source
from .rows import Pads
from .specification import TRANSIENT, Specification, sides


class Lagged:
    """Collects spans, each with its block of the prior."""

    def __init__(self, spec: Specification) -> None:
        self.spec = spec
        self.spans: list[Span] = []
        self.blocks: list[Block] = []
        self.components: list[Component] = []
        self._own: list[Source] = []

    def add_response(self, name: str, track: Track) -> None:
        """Add an input's lags and its leads."""
        for side in sides(self.spec.lags[name]):
            self.spans.append(Span(track, side))
            label, delay = (f"{name}.lead", 0) if side.step < 0 else (name, self.spec.delays.get(name, 0))
            self.blocks.append(Block(name, self._sources(label, name, len(side) - delay, delay=delay)))

    def add_transients(self, record: Record, start: int, pads: Pads, variances: dict[str, float]) -> None:
        """Add the transients of a record that lies at `start`.

        Each is a response to a pulse just outside the known input. Those that start together add up.
        """
        transients: dict[tuple[int, int], tuple[range, list[Source]]] = {}
        for block, span in zip(self.blocks, self.spans):
            if block.input is None or pads[block.input] is not None:
                continue
            known, leads = record.inputs[block.input], span.lags.step < 0
            first_row = max(known.start + self.spec.settling.get(block.input, 0), 0)
            pulse = known.stop if leads else known.start - 1
            reached = pulse + span.first < len(record) if leads else pulse + span.last >= first_row
            if reached and (self.spec.initial == "auto" or (leads and self.spec.initial == "est")):
                tied = [Source(source.component, variances[block.input]) for source in block.sources]
                lags, sources = transients.get((pulse, span.lags[0]), (span.lags, []))
                transients[pulse, span.lags[0]] = max(lags, span.lags, key=len), sources + tied
        longest = max(lags[-1] for lags in self.spec.lags.values())
        if self.spec.initial == "est" and longest > 0:
            self._own = self._own or self._sources(TRANSIENT, TRANSIENT, longest, pulse=True)
            first = max(0, *(track.start for track in record.inputs.values()))
            transients[first - 1, 1] = range(1, longest + 1), self._own
        for (pulse, _), (lags, sources) in transients.items():
            self.spans.append(Span(Track(np.ones(1), start + pulse), lags))
            self.blocks.append(Block(None, sources))

    def _sources(self, label: str, name: str, length: int, pulse: bool = False, delay: int = 0) -> list[Source]:
        parts = self.spec.kernels[name].parts
        for number, part in enumerate(parts, 1):
            index = self.components[-1].shape.stop if self.components else 0
            full = label if len(parts) == 1 else f"{label}.{part.name}{number}"
            self.components.append(Component(name, full, part, length, index, pulse, delay))
        return [Source(part) for part in self.components[-len(parts) :]]
