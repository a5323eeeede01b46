"""The spans that have a prior: each input's response, and the transients of input that is not known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.record import Record, Track
from ..terms.prior import Block, Prior, Source
from ..terms.specification import TRANSIENT, Specification, sides
from .design import Span
from .rows import Pads, transient_size


def lagged(
    records: list[Record],
    spec: Specification,
    variances: dict[str, float],
    pads: list[Pads],
    starts: list[int],
    tracks: dict[str, Track],
) -> tuple[list[Span], Prior]:
    """Return the spans and their prior, for records that lie at `starts` and inputs of these `variances`."""
    prior = Prior()
    spans = []
    for name, track in tracks.items():
        for span, sources in _response(prior, spec, name, track):
            spans.append(span)
            prior.blocks.append(Block(name, sources))
    responses = list(zip(prior.blocks, spans))
    for k, (block, span) in enumerate(responses):
        if lags := spec.listed.get(str(block.input)):
            spans[k] = span._replace(kept=1.0 * np.isin(sorted(span.lags), lags))
    last = max(lags[-1] for lags in spec.lags.values())
    estimated = spec.initial == "est" and last > 0
    own = prior.add(TRANSIENT, TRANSIENT, spec.kernels[TRANSIENT].parts, last, pulse=True) if estimated else []
    for record, start, pad in zip(records, starts, pads):
        transients = _tied_transients(responses, spec, record, pad, variances)
        if estimated:
            first = max(0, *(track.start for track in record.inputs.values()))
            transients[first - 1, 1, None] = responses[0][1]._replace(lags=range(1, last + 1), knots=None), own
        for (pulse, *_), (span, sources) in transients.items():
            spans.append(span._replace(track=Track(np.ones(1), start + pulse)))
            prior.blocks.append(Block(None, sources))
    return spans, prior


def _response(prior: Prior, spec: Specification, name: str, track: Track) -> Iterator[tuple[Span, list[Source]]]:
    """Add the components of an input's lags and leads to the prior, and yield their spans."""
    for side in sides(spec.lags[name]):
        if side.step > 0 and name in spec.branches:
            terms: list[tuple[Span, list[Source]]] = []
            for label, branch in zip(spec.labels(name), spec.branches[name]):
                span = Span(track, range(branch.delay, branch.delay + branch.length), branch.knots)
                sources = prior.add(name, label, [branch.kernel], branch.length, knots=branch.knots)
                # Twice the same columns would stall the iterative engine, so such terms share them.
                if terms and spec.reverberates(name) and terms[-1][0].first == span.first:
                    other, earlier = terms.pop()
                    span = max(other, span, key=lambda each: each.size)
                    sources = earlier + sources
                terms.append((span, sources))
            yield from terms
        else:
            label, delay = (f"{name}.lead", 0) if side.step < 0 else (name, spec.delays.get(name, 0))
            yield Span(track, side), prior.add(name, label, spec.kernels[name].parts, len(side) - delay, delay=delay)


def _tied_transients(
    responses: list[tuple[Block, Span]], spec: Specification, record: Record, pads: Pads, variances: dict[str, float]
) -> dict[tuple, tuple[Span, list[Source]]]:
    """Return a record's transients, by the position of their pulse, their first lag and their knots.

    Each is a response to a pulse just outside the known input. Those that start together on the same knots add up.
    """
    sizes = {name: transient_size(spec, name, pad) for name, pad in pads.items()}
    transients: dict[tuple, tuple[Span, list[Source]]] = {}
    for block, span in responses:
        name = str(block.input)
        known = record.inputs[name]
        leads = span.lags.step < 0
        size = 1.0 if leads and spec.initial == "est" and pads[name] is None else sizes[name]
        pulse = known.stop if leads else known.start - 1
        if name in spec.branches and not leads:
            # A branch's transient sets out from the first row that no delay leaves out.
            alike = [each for each, track in record.inputs.items() if track.start == known.start and sizes[each]]
            pulse += max([1, *map(spec.onset, alike)])
            span = span._replace(lags=range(len(span.lags)))
        first_row = max(known.start + spec.settling.get(name, 0), 0)
        if size and (pulse + span.first < len(record) if leads else pulse + span.last >= first_row):
            key = pulse, span.lags[0], span.knots and span.knots[1:]
            longest, sources = transients.get(key, (span, []))
            tied: Any = dict(sources)  # inputs that share a component add up in it
            tied |= {part: tied.get(part, 0.0) + size * variances[name] for part, _ in block.sources}
            transients[key] = max(longest, span, key=lambda each: len(each.lags)), [*map(Source._make, tied.items())]
    return transients
