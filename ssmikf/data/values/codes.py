"""Finding missing-value codes that nobody declared.

A code lies at an end of a series' values, apart from the rest, and is either a customary number or repeated
exactly. So is a real pulse on a noisy baseline, but the output answers that, and it does not answer a code.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kalman.compiled import Array
from .columns import Column

_CUSTOMARY = re.compile(r"-?(9{2,}(\.9+|\.0*9*)?|9\.99+|9{3,}[0-8]|999\.25|8{3,}(\.8+)?|7{4,}|6999)")
_INTEGER_LIMITS = {sign * (2**bits - less) for sign in (-1, 1) for bits in (15, 16, 31, 32) for less in (0, 1)}
_HUGE = 1e20
_MOST = 3  # codes at either end
_FEW = 8  # distinct values, up to which a series is a test signal or a dummy
_REACH = 256  # lags within which the answer to a pulse is looked for
_CALM = 20  # rows that show how quiet a series is
_EDGES = 64  # of the pulses, which are enough to tell


class Extent(NamedTuple):
    """The range of a series' real values, and whether it has more than a few distinct ones."""

    low: float
    high: float
    varied: bool

    @classmethod
    def of(cls, values: Array, seen: "Extent | None" = None) -> "Extent":
        """Return the extent of `values`, which may hold NaN, together with one `seen` before."""
        low, high, varied = seen or (np.inf, -np.inf, False)
        return cls(
            float(np.fmin.reduce(values, initial=low)),
            float(np.fmax.reduce(values, initial=high)),
            varied or _distinct(values[:200]) > _FEW or _distinct(values) > _FEW,
        )


def spelled(code: float) -> str:
    """Write a value as its file did, though it may have passed through single precision."""
    if abs(code) >= 1e15:
        return f"{code:.3g}"
    if code == round(code):
        return str(round(code))
    return str(np.float32(code) if float(np.float32(code)) == code else code)


def certain(code: float) -> bool:
    """Return whether no experimenter would choose this value: -999, 9999, -32768, 1e20 and the like."""
    digits = sum(character.isdigit() for character in spelled(code))
    return customary(code) and (abs(code) >= _HUGE or digits >= (3 if code < 0 else 4))


def screen(column: Column, seen: Extent | None, answered: Callable[[float], bool]) -> Extent:
    """Refuse a column that seems to hold a code, and otherwise return its extent.

    Parameters
    ----------
    column : Column
    seen : Extent or None
        That of the series' earlier data.
    answered : callable
        Whether other series show that a value really occurred.
    """
    values = np.atleast_1d(column.values)
    extent = Extent.of(values, seen)
    suspects = _suspects(values, extent, seen)
    pulse = bool(suspects) and _distinct(values) <= 2  # of any height, if it is answered
    codes = [code for code in suspects if (certain(code) and not pulse) or not answered(code)]
    if codes:
        refuse(column, codes)
    return extent


def refuse(column: Column, codes: list[float]) -> None:
    """Raise the error that names a column's codes, and says how to declare them."""
    rows = np.flatnonzero(np.isin(column.values, codes))
    names = [spelled(code) for code in codes]
    argument = names[0] if len(names) == 1 else f"[{', '.join(names)}]"
    raise ValueError(
        f"column {column.name!r} holds {' and '.join(names)} in {len(rows):,} row{'s' * (len(rows) > 1)}, first at row "
        f"{column.label(int(rows[0]))}, which looks like a missing-value code; declare it with missing={argument} "
        f"({' '.join(f'--missing {name}' for name in names)}), or pass missing='none' (--missing none) if it is data"
    )


def jumps_with(onsets: Array, other: Array, later: bool) -> bool:
    """Return whether `other` jumps at one fixed lag after the positions `onsets`, or before them if not `later`."""
    if len(onsets) == 0:
        return False
    onsets = onsets[:: len(onsets) // _EDGES + 1]
    lags = np.arange(min(_REACH, len(other) // 4 + 1)) * (1 if later else -1)
    for stride in (1, 8):  # a slow response shows only over several steps
        changes = other[stride:] - other[:-stride]
        known = ~np.isnan(changes)
        changes[~known] = 0.0
        if not changes.any():
            continue
        where = onsets[:, None] + lags - 1
        inside = (where >= 0) & (where < len(changes))
        found = np.where(inside, changes.take(where, mode="clip"), 0.0)
        calm = changes[known & (np.arange(len(known)) < onsets[0] - stride)] if later else changes[:0]
        # A few onsets can meet ordinary spikes by chance, so each must meet one, and a lone one the largest.
        typical = np.abs(np.median(found, axis=0))
        if len(onsets) <= 5:
            typical = np.minimum(typical, np.where(inside, np.abs(found), np.inf).min(axis=0))
        if len(onsets) == 1 and typical.max() < max(0.7 * np.abs(changes).max(), 2 * np.abs(calm).max(initial=0)):
            continue
        # Compare with its spread if the onsets had fallen anywhere. The answer to a long pulse inflates
        # that spread, so the calm before the first is a second measure of it.
        spread = np.sqrt(np.mean(changes[known] ** 2))
        if len(calm) >= _CALM:
            spread = min(spread, 4 * np.sqrt(np.mean(calm**2)))
        if typical.max() * np.sqrt(len(onsets)) > 5 * spread:
            return True
    return False


def _suspects(values: Array, extent: Extent, seen: Extent | None) -> list[float]:
    """Return the values that would be codes if nothing answered them. Ordinary data cost four passes."""
    found: list[float] = []
    if not extent.varied and 0 < extent.high <= -extent.low <= extent.high + 1:
        return found  # a square wave, perhaps at full scale
    rest = values
    # Customary codes go first and together, since one would hide another by widening the range.
    for _ in range(_MOST):
        ends = [end for end in _new_ends(extent, seen) if customary(end)]
        if not ends:
            break
        found += ends
        rest = rest[~np.isin(rest, ends)]
        extent = Extent.of(rest, seen)
    if found:
        codes = [code for code in found if _apart(code, values, rest, extent)]
        rest = values[~np.isin(values, codes)]
        extent = Extent.of(rest, seen)
        found = codes
    for end in _new_ends(extent, seen):
        there = rest == end
        pulses = np.count_nonzero(there[1:] & ~there[:-1]) + there[0]
        # One pulse or step upwards is an experiment, and one odd extreme is a heavy tail.
        if pulses >= (2 if end < 0 else 3) or (end < 0 and _round(end)):
            others = rest[~there]
            scenario = seen is not None and pulses == 1 < there.sum() and _distinct(others) < 2
            if not scenario and _apart(end, values, others, Extent.of(others, seen)):
                found.append(end)
    return found


def _new_ends(extent: Extent, seen: Extent | None) -> list[float]:
    ends = sorted({extent.low, extent.high}) if extent.low <= extent.high else []
    return [end for end in ends if end != 0 and not (seen and seen.low <= end <= seen.high)]


def _apart(code: float, values: Array, rest: Array, extent: Extent) -> bool:
    """Return whether a value lies too far from the `rest`, whose `extent` is given, to be one of them."""
    width = extent.high - extent.low
    gap = max(extent.low - code, code - extent.high)
    if not width > 0:
        return certain(code)
    there = values == code
    repeated = np.count_nonzero(there) > 1
    if not extent.varied:
        brief = np.count_nonzero(there[1:] & there[:-1]) < np.count_nonzero(there) / 2  # a test signal holds its levels
        return gap > width * (0.5 if certain(code) or (brief and code <= -99 and extent.low >= 0) else 10)
    if len(rest) >= _CALM and gap > 0 and not np.isnan(rest).all():
        # A long tail on the other side says nothing about this one.
        nearest = extent.low if code < extent.low else extent.high
        width = float(np.clip(2 * abs(np.nanmean(rest) - nearest), width / 5, width))
    if customary(code):
        if gap > width * (0.2 if repeated and certain(code) else 0.5 if repeated or certain(code) else 1):
            return True
    elif gap > width * (1 if repeated else 2):
        return True
    # A quantity that is never negative, but for one round number that its finest steps do not lead to.
    if code < 0 <= extent.low and _round(code) and (repeated or code <= -99):
        lowest = np.unique(rest[~np.isnan(rest)][:10_000])[:_FEW]
        return len(lowest) < _FEW or gap > 4 * np.diff(lowest).mean()
    return False


def customary(value: float) -> bool:
    """Return whether a value is one that people use as a code, such as 99.9 or -8888."""
    if abs(value) >= _HUGE:
        return bool(re.match(r"-?(1|9\.97|9\.99|3\.4|1\.7|1\.8)e", spelled(value)))
    return value in _INTEGER_LIMITS or bool(_CUSTOMARY.fullmatch(spelled(value)))


def _round(value: float) -> bool:
    return customary(value) or (value == round(value) and len(spelled(abs(value)).rstrip("0")) == 1)


def _distinct(values: Array) -> int:
    """Count distinct values, but no further than one past a few."""
    rest = values[~np.isnan(values)]
    for count in range(_FEW + 1):
        if len(rest) == 0:
            return count
        rest = rest[rest != rest[0]]
    return _FEW + 1
