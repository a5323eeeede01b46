"""The spans that have a prior: each input's response, and the transients of input that is not known."""

import numpy as np

from ..data.record import Record, Track
from ..kernels import Kernel
from ..terms.knots import Knots
from ..terms.prior import Block, Component, Source
from ..terms.specification import TRANSIENT, Specification, sides
from .design import Span
from .rows import Pads, transient_size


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
            if side.step > 0 and name in self.spec.branches:
                for label, branch in zip(self.spec.labels(name), self.spec.branches[name]):
                    self.spans.append(Span(track, range(branch.delay, branch.delay + branch.length), branch.knots))
                    source = self._source(name, label, branch.kernel, branch.length, knots=branch.knots)
                    self.blocks.append(Block(name, [source]))
                continue
            self.spans.append(Span(track, side))
            label, delay = (f"{name}.lead", 0) if side.step < 0 else (name, self.spec.delays.get(name, 0))
            self.blocks.append(Block(name, self._sources(label, name, len(side) - delay, delay=delay)))

    def add_transients(self, record: Record, start: int, pads: Pads, variances: dict[str, float]) -> None:
        """Add the transients of a record that lies at `start`.

        Each is a response to a pulse just outside the known input. Those that start together on the same knots add up.
        """
        spec = self.spec
        sizes = {name: transient_size(spec, name, pad) for name, pad in pads.items()}
        transients: dict[tuple, tuple[Span, list[Source]]] = {}
        for block, span in zip(self.blocks, self.spans):
            if block.input is None:
                continue
            known, leads = record.inputs[block.input], span.lags.step < 0
            size = 1.0 if leads and spec.initial == "est" and pads[block.input] is None else sizes[block.input]
            pulse = known.stop if leads else known.start - 1
            if block.input in spec.branches and not leads:
                # A branch's transient sets out from the first row that no delay leaves out.
                alike = [name for name, track in record.inputs.items() if track.start == known.start and sizes[name]]
                pulse += max([1, *map(spec.onset, alike)])
                span = span._replace(lags=range(len(span.lags)))
            first_row = max(known.start + spec.settling.get(block.input, 0), 0)
            if size and (pulse + span.first < len(record) if leads else pulse + span.last >= first_row):
                tied = [Source(source.component, size * variances[block.input]) for source in block.sources]
                key = pulse, span.lags[0], span.knots and span.knots[1:]
                longest, sources = transients.get(key, (span, []))
                transients[key] = max(longest, span, key=lambda each: len(each.lags)), sources + tied
        last = max(lags[-1] for lags in spec.lags.values())
        if spec.initial == "est" and last > 0:
            self._own = self._own or self._sources(TRANSIENT, TRANSIENT, last, pulse=True)
            first = max(0, *(track.start for track in record.inputs.values()))
            transients[first - 1, 1, None] = self.spans[0]._replace(lags=range(1, last + 1), knots=None), self._own
        for (pulse, *_), (span, sources) in transients.items():
            self.spans.append(span._replace(track=Track(np.ones(1), start + pulse)))
            self.blocks.append(Block(None, sources))

    def listed(self) -> list[Span]:
        """Return the spans, with each response cut down to the lags that were listed for it."""
        spans = []
        for block, span in zip(self.blocks, self.spans):
            lags = self.spec.listed.get(block.input)  # type: ignore[arg-type]
            spans.append(span._replace(kept=1.0 * np.isin(sorted(span.lags), lags)) if lags else span)
        return spans

    def _sources(self, label: str, name: str, length: int, pulse: bool = False, delay: int = 0) -> list[Source]:
        parts = self.spec.kernels[name].parts
        labels = [label] if len(parts) == 1 else [f"{label}.{part.name}{k}" for k, part in enumerate(parts, 1)]
        return [self._source(name, full, part, length, pulse, delay) for full, part in zip(labels, parts)]

    def _source(
        self,
        name: str,
        label: str,
        kernel: Kernel,
        length: int,
        pulse: bool = False,
        delay: int = 0,
        knots: Knots | None = None,
    ) -> Source:
        index = self.components[-1].shape.stop if self.components else 0
        self.components.append(Component(name, label, kernel, length, index, pulse, delay, knots))
        return Source(self.components[-1])
