"""Row labels as numbers, dates, periods or durations, and arithmetic on them that cannot overflow."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...kalman.compiled import Array

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
_NANOSECOND_RANGE = 9.2e9  # seconds either side of 1970


def as_stamps(index: pd.Index, name: str) -> pd.Index:
    """Return labels as numbers, dates, periods or durations, and check that they are distinct."""
    index = plain(index)
    if index.dtype.kind not in "iufmM" and not isinstance(index, pd.PeriodIndex | xr.CFTimeIndex):
        dates = iso_dates(index)
        if dates.hasnans:
            raise ValueError(
                f"the rows of {name!r} must be labelled by numbers or dates, but one is labelled "
                f"{index[dates.isna()][0]!r}; convert the index with pandas.to_datetime, or pass arrays"
            )
        index = dates
    if index.hasnans:
        raise ValueError(f"row {np.argmax(index.isna())} of {name!r} has no time stamp")
    if not index.is_unique:
        stamps = ", ".join(map(str, index[index.duplicated()].unique()[:3]))
        raise ValueError(f"{name!r} has duplicate time stamps: {stamps}")
    return index


def plain(index: pd.Index) -> pd.Index:
    """Return Arrow-backed, nullable or cftime labels in the index class that has their arithmetic."""
    if type(index) is not pd.Index:
        return index
    if index.dtype.kind in "mM":
        return pd.DatetimeIndex(index) if index.dtype.kind == "M" else pd.TimedeltaIndex(index)
    if index.dtype.kind in "iuf" and not isinstance(index.dtype, np.dtype) and not index.hasnans:
        return index.astype(index.dtype.numpy_dtype)
    if len(index) and hasattr(index[0], "calendar"):
        return xr.CFTimeIndex(index, name=index.name)
    return index


def iso_dates(index: pd.Index) -> pd.DatetimeIndex:
    """Parse ISO 8601 text; NaT where it is not. Offsets that differ, as across a clock change, give UTC."""
    text = index.to_flat_index().astype(str)
    offsets = text.str.extract(r":\d\d(?:\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)$", expand=False)
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=offsets.nunique() > 1)
    return dates.where(offsets.notna()) if offsets.nunique() else dates


def kind_of(index: pd.Index) -> str:
    """Say what the labels are. Only those of one kind can be compared."""
    if isinstance(index, pd.PeriodIndex):
        return f"periods of {index.freqstr}"
    if isinstance(index, pd.DatetimeIndex):
        return "dates with a time zone" if index.tz else "dates without a time zone"
    if isinstance(index, xr.CFTimeIndex):
        return f"dates of the {index.calendar} calendar"
    return "durations" if isinstance(index, pd.TimedeltaIndex) else "numbers"


def elapsed(index: pd.Index, anchor: pd.Index) -> Array:
    """Return the nanoseconds since `anchor` as floats, because 64-bit integers hold only 292 years of them."""
    seconds, nanoseconds = _seconds(index)
    first_seconds, first_nanoseconds = _seconds(anchor)
    return (seconds - first_seconds) * 1e9 + (nanoseconds - first_nanoseconds)


def later(anchor: pd.Index, nanoseconds: Array) -> pd.Index:
    """Return the labels so long after `anchor`, in its unit if that can hold them."""
    if isinstance(anchor, xr.CFTimeIndex):
        return xr.CFTimeIndex([anchor[0] + datetime.timedelta(microseconds=each / 1e3) for each in nanoseconds])
    first_seconds, first_nanoseconds = _seconds(anchor)
    seconds, rest = np.divmod(nanoseconds, 1e9)
    seconds = seconds.astype(np.int64) + first_seconds
    unit = "us" if anchor.unit == "ns" and (np.abs(seconds) > _NANOSECOND_RANGE).any() else anchor.unit
    ticks = seconds * _TICKS[unit] + np.rint((rest + first_nanoseconds) * (_TICKS[unit] / 1e9)).astype(np.int64)
    index = pd.Index(ticks.view(f"{anchor.dtype.kind}8[{unit}]"))
    return index.tz_localize("UTC").tz_convert(anchor.tz) if getattr(anchor, "tz", None) else index


def local(index: pd.Index, zone: Any = None) -> pd.Index:
    """Return dates as a clock on the wall shows them, in `zone` or else in their own."""
    return index.tz_convert(zone or index.tz).tz_localize(None) if getattr(index, "tz", None) else index


def zoned(index: pd.Index, zone: Any) -> pd.Index:
    """Undo `local`."""
    if zone is None:
        return index
    return index.tz_localize(zone, ambiguous=np.ones(len(index), bool), nonexistent="shift_forward")


def time_of_day(index: pd.Index) -> Array:
    """Return the days since midnight of dates without a time zone."""
    seconds, nanoseconds = _seconds(index)
    return (seconds % 86_400 + nanoseconds / 1e9) / 86_400


def month_numbers(index: pd.Index) -> Array:
    """Return the months since January of year 0."""
    return np.asarray(index.year, np.int64) * 12 + np.asarray(index.month) - 1


def month_starts(months: Array, like: pd.Index) -> pd.Index:
    """Undo `month_numbers`: return the first midnight of each month, in the calendar of `like` and with no zone."""
    if isinstance(like, xr.CFTimeIndex):
        first = like[0].replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        return xr.CFTimeIndex([first.replace(year=month // 12, month=month % 12 + 1) for month in months.tolist()])
    return pd.DatetimeIndex((months - 1970 * 12).astype("M8[M]").astype("M8[s]"))


def _seconds(index: pd.Index) -> tuple[Array, Array]:
    per_second = _TICKS[getattr(index, "unit", "us")]  # cftime counts microseconds
    seconds, ticks = np.divmod(index.asi8, per_second)
    return seconds, ticks * (10**9 // per_second)
