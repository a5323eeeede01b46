"""A FIR whose output has a family: its records and specification, written out as the terms of an explicit problem.

The Laplace approximation reweighs every row at each step, so nothing is gained by keeping the design convolutional.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ...data.frame import Frame
from ...data.record import Record, Track
from ...kalman.compiled import Array
from ...terms.covariates import Linear
from ...terms.distributed import Windows, windows
from ...terms.families import Family
from ...terms.specification import Specification
from ...terms.term import Term
from ...terms.timed import AR, ARIMA, Line, Seasonal, Trend
from .latent import OUTCOME, SIZE, Latent, pose
from .regressors import RECORD

NOISE = "noise"  # the name of the disturbance's term


@dataclass(frozen=True)
class Generalized(Latent):
    """The frame holds the given rows of each of the `records`, in turn."""

    records: list[Record]
    spec: Specification
    scaling = None  # its units are those of its regressors
    pads = ()

    def ingredients(self) -> dict[str, Any]:
        """Return what is saved of it, under the names that a Gaussian FIR's problem has."""
        return {"records": self.records, "spec": self.spec, "scaling": None, "pads": []}

    @property
    def last_rows(self) -> Array:
        """The position in the last record of each row that is used; negative for those of earlier records."""
        rows = given_rows(self.records[-1])[-self.frame.length :]
        return np.append(np.full(self.frame.length - len(rows), -1), rows)[self.used]

    def frame_at(self, record: Record, rows: Array, continues: bool) -> Frame:
        """Return some rows of the last record carried on, or else of one that stands alone."""
        return _frame([(record, rows, int(not continues))], self.spec, self.records[-1])

    def beyond(self, record: Record, continues: bool) -> "Generalized":
        """Return the problem of a record's rows that were not fitted, in the same units."""
        rows = given_rows(record)
        rows = rows[rows >= len(self.records[-1]) * continues]
        return replace(self.on(self.frame_at(record, rows, continues)), records=[record])


def given_rows(record: Record) -> Array:
    """Return the positions that the user's output had rows for."""
    return np.arange(len(record)) if record.given is None else record.given


def write_out(records: list[Record], spec: Specification, family: Family) -> Generalized:
    """Build the problem."""
    pieces = [(record, given_rows(record), k) for k, record in enumerate(records, 1 - len(records))]
    frame = _frame(pieces, spec, records[-1])
    terms = terms_of(spec, [*records[0].conventions.constants, *records[0].exog])
    posed = pose(frame, records[-1].name, terms, family, bool(spec.polynomial))
    return Generalized(**{each.name: getattr(posed, each.name) for each in fields(posed)}, records=records, spec=spec)


def terms_of(spec: Specification, exog: list[str]) -> list[Term]:
    """Return the terms that a specification stands for."""
    noise = spec.noise
    terms: list[Term] = [Windows(None, lags, spec.kernels[name], name=name) for name, lags in spec.lags.items()]
    terms += [Linear(None, name=name) for name in exog]
    for term in terms:
        term.column = term.name
        term.delay = spec.delays.get(term.name, 0)
    if noise.walk:
        terms.append(Trend(noise.walk))
    elif spec.trend == "ct" and noise.differences < 2:
        terms.append(Line())
    terms += [Seasonal(period) for period in noise.seasons]
    orders = noise.order, noise.differences, noise.ma
    if any(orders):
        terms.append(AR(name=NOISE) if orders == (1, 0, 0) else ARIMA(orders, name=NOISE))
    return terms


def _frame(pieces: list[tuple[Record, Array, int]], spec: Specification, home: Record) -> Frame:
    """Stack some rows of each record, given with its number. Their times are labelled as those of `home` are."""
    tables = []
    for record, rows, number in pieces:
        table = {name: _lagged(record.inputs[name], rows, lags, spec.initial) for name, lags in spec.lags.items()}
        table |= {name: track.window(0, rows[-1] + 1, np.nan)[rows] for name, track in record.exog.items()}
        table |= record.constants(len(rows))
        own = {
            OUTCOME: Track(record.output).window(0, rows[-1] + 1, np.nan)[rows],
            SIZE: record.sizes(0, rows[-1] + 1)[rows],
            RECORD: np.full(len(rows), number),
        }
        if clash := own.keys() & table.keys():
            raise ValueError(f"the name {clash.pop()!r} is reserved; rename that column")
        tables.append(own | table)
    columns = {k: np.concatenate([table[k] for table in tables]) for k in tables[0]} if len(tables) > 1 else tables[0]
    times = np.concatenate([rows + round(record.epoch - home.epoch) for record, rows, _ in pieces])
    return Frame(columns, home.labels(times), len(times), unlabelled=home.timeline is None)


def _lagged(track: Track, rows: Array, lags: range, initial: str) -> Array:
    if initial == "pw":
        start = min(track.start, -lags[-1])
        track = Track(track.window(start, track.stop), start)
    return windows(track, rows, lags)
