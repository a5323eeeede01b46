"""The steady state under an input that repeats: its past is its own cycle, over and over."""

from dataclasses import replace

import numpy as np

from ..kalman.compiled import Array
from .record import Record, Track

_RECORDS = 10  # the past that is written out, in record lengths, which is as far as an automatic window reaches
_BEYOND = 100_000  # and the most rows by which it passes the record's length
_NOISE = 0.25  # the share of an input's variance that may differ between periods, as a measured one does


def in_steady_state(record: Record, required: bool) -> Record:
    """Return a record with the past of its inputs. One that does not repeat is left alone, unless `required`."""
    period = record.conventions.period
    if period is None:
        return record
    past = min(_RECORDS * len(record), len(record) + _BEYOND) + period
    inputs = {}
    for name, (values, start) in record.inputs.items():
        if required and len(values) < period:
            raise ValueError(f"{name!r} has {len(values):,} rows, which is less than its period of {period:,}")
        cycle, share = _cycle(values, period)
        if required and share > _NOISE:
            raise ValueError(
                f"{name!r} does not repeat every {period:,} steps: {share:.0%} of its variance differs between periods"
            )
        if not required and (share > _NOISE or period != len(values) < 2 * period):
            return record
        inputs[name] = Track(np.append(cycle[np.arange(-past, 0) % period], values), start - past).trimmed()
    return replace(record, inputs=inputs)


def _cycle(values: Array, period: int) -> tuple[Array, float]:
    """Return the mean period, and the variance about it over the whole variance."""
    known = np.flatnonzero(~np.isnan(values))
    counts = np.bincount(known % period, minlength=period)
    cycle = np.bincount(known % period, values[known], period) / np.where(counts, counts, np.nan)
    spare = len(known) - np.count_nonzero(counts)
    if not spare or not np.ptp(values[known]):
        return cycle, 0.0
    return cycle, float(np.sum((values[known] - cycle[known % period]) ** 2) / spare / values[known].var())
