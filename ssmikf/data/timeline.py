"""The regular grid behind a set of row labels, so that lags count time and not rows."""

import datetime
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..kalman.compiled import Array

MAX_STEPS = 200_000_000
_JITTER, ON_GRID = 0.25, 1e-3  # of a step
_UNITS = {"years": 31_556_952, "months": 2_629_746, "days": 86_400, "hours": 3600, "minutes": 60}


def as_stamps(index: pd.Index, name: str) -> pd.Index:
    """Return labels as numbers, dates, periods or durations, and check that they are distinct."""
    if index.dtype.kind not in "iufmM" and not isinstance(index, pd.PeriodIndex):
        dates = pd.to_datetime(index.to_flat_index().astype(str), format="ISO8601", errors="coerce")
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


@dataclass(frozen=True)
class Timeline:
    """A map between labels and integer positions.

    Attributes
    ----------
    anchor : pandas.Index
        One label, from which the others are measured.
    clock : str
        What they are measured in: "number", "period", "elapsed", "wall" (local time, for steps
        of whole days), "business", "month" or "month-end".
    step : float
    readings, positions : ndarray
        Clock readings at known positions. One pair is enough unless the stamps jitter.
    """

    anchor: pd.Index
    clock: str
    step: float
    readings: Array
    positions: Array

    @classmethod
    def infer(cls, index: pd.Index, name: str) -> "Timeline":
        """Find the grid that the stamps of one series lie on."""
        index = index if index.is_monotonic_increasing else index.sort_values()
        line = cls(index[:1], _choose_clock(index), 1.0, np.zeros(1), np.zeros(1))
        readings = line._read(index, name)
        gaps = np.diff(readings)
        if len(gaps) == 0 or (gaps == gaps[0]).all():
            return replace(line, step=gaps[0] if len(gaps) else 1.0)
        short = np.quantile(gaps, 0.1, method="lower")
        step = gaps[np.abs(gaps / short - 1) < 0.4].mean()
        counts = np.rint(gaps / step)
        bad = (counts < 1) | (np.abs(gaps / step - counts) > _JITTER)
        if bad.any():
            row = np.argmax(bad)
            raise ValueError(
                f"the stamps of {name!r} are not on a regular grid: {index[row]} and {index[row + 1]} "
                f"are {gaps[row] / step:.2f} steps apart; resample it first"
            )
        if (gaps == counts * step).all():
            return replace(line, step=step)
        return replace(line, step=step, readings=readings, positions=np.append(0, np.cumsum(counts)))

    @classmethod
    def through(cls, index: pd.Index, name: str) -> tuple["Timeline", bool]:
        """Return a scale for sorted, distinct stamps, and whether they are all at whole positions.

        If they are not, a step is their mean spacing.
        """
        line = cls(index[:1], _choose_clock(index), 1.0, np.zeros(1), np.zeros(1))
        readings = line._read(index, name)
        gaps = np.diff(readings)
        gaps = gaps[gaps > 1e-13 * readings[-1]]  # the rest are ties but for rounding
        steps = np.rint(gaps / gaps.min()).sum()
        positions = readings * (steps / readings[-1])
        regular = bool(
            np.abs(positions - np.rint(positions)).max() < ON_GRID and np.mean(gaps < 100 * gaps.min()) > 0.5
        )
        return replace(line, step=readings[-1] / (steps if regular else len(gaps))), regular

    def seconds(self) -> float:
        """Return the mean step: in seconds, unless the labels are numbers."""
        if self.clock == "number":
            return float(self.step)
        if self.clock in ("elapsed", "wall"):
            return float(self.step) / 1e9
        if self.clock != "period":
            return float(self.step) * 86_400 * (1 if self.clock == "business" else 365.2425 / 12)
        first, last = pd.PeriodIndex.from_ordinals(self.anchor.asi8 + [0, 48], freq=self.anchor.freq).start_time
        return float(self.step) * (last - first).total_seconds() / 48

    def interval(self) -> tuple[float, str]:
        """Return the step and its unit, as one would say them."""
        if self.clock in ("number", "business"):
            named = self.clock == "number" and self.step != 1 and f"units of {self.anchor.name or 'time'}"
            seconds = str(self.anchor.name).endswith(("_s", "(s)", "[s]"))
            return float(self.step), "s" if seconds else named or "business days" * (self.clock == "business")
        unit, size = next((pair for pair in _UNITS.items() if self.seconds() > 0.99 * pair[1]), ("s", 1))
        count = self.seconds() / size
        return round(count) if abs(count / max(round(count), 1) - 1) < 0.01 else count, unit

    def shifted(self, origin: int) -> "Timeline":
        """Return the same grid with position `origin` renumbered as 0."""
        return replace(self, positions=self.positions - origin)

    def comparable(self, other: "Timeline") -> bool:
        """Return whether two grids are labelled by the same kind of thing."""
        return _kind(self.anchor) == _kind(other.anchor)

    def offset(self, other: "Timeline") -> float:
        """Return where another grid's position 0 lies on this one, which must have the same step."""
        first, last = self.exact(other.labels(np.array([0, 20])), "the new data")
        if abs((last - first) / 20 - 1) > 0.1:
            raise ValueError(f"one step of the new data is {(last - first) / 20:.3g} of the model's; resample them")
        return float(first)

    def exact(self, index: pd.Index, name: str) -> Array:
        """Return where each label lies, between positions too."""
        return _extend(self._read(index, name), self.readings, self.positions, 1 / self.step)

    def locate(self, index: pd.Index, name: str) -> Array:
        """Return the position of each label."""
        exact = self.exact(index, name)
        positions = np.rint(exact)
        off = np.abs(exact - positions) > _JITTER
        if off.any():
            row = np.argmax(off)
            raise ValueError(
                f"{name!r} is stamped {index[row]}, which is off the grid of the inputs (nearest: "
                f"{self.labels(positions[row : row + 1])[0]}); shift or resample one of them"
            )
        if np.abs(positions).max() > MAX_STEPS:
            stamp = index[np.argmax(np.abs(positions))]
            raise ValueError(f"{name!r} is stamped {stamp}, over {MAX_STEPS:,} steps from the other rows")
        return positions.astype(np.int64)

    def position(self, label: Any, last: bool = False) -> int:
        """Return the position of one label; of a text such as "2001", its first or `last` one."""
        if isinstance(self.anchor, pd.PeriodIndex) and not isinstance(label, pd.Period):
            period = pd.Period(label) if isinstance(label, str) else pd.Period(label, self.anchor.freq)
            label = period.asfreq(self.anchor.freq, "end" if last else "start")
        elif isinstance(self.anchor, pd.DatetimeIndex) and isinstance(label, str | datetime.date):
            stamp = pd.Timestamp(label)
            if isinstance(label, str) and stamp.tz is None:
                span = pd.Period(label)
                edge = pd.DatetimeIndex([span.end_time if last else span.start_time], tz=self.anchor.tz)
                near = np.rint(self.exact(edge, "the label")) + np.arange(-1, 2)
                inside = near[(self.labels(near) <= edge[0]) if last else (self.labels(near) >= edge[0])]
                return int(inside[-1 if last else 0])
            label = stamp if stamp.tz else stamp.tz_localize(self.anchor.tz)
        elif isinstance(self.anchor, pd.TimedeltaIndex):
            label = pd.Timedelta(label)
        return int(self.locate(pd.Index([label]), "the label")[0])

    def labels(self, positions: Array) -> pd.Index:
        """Return the label of each position."""
        readings = _extend(positions, self.positions, self.readings, self.step)
        anchor, whole = self.anchor, np.rint(readings).astype(np.int64)
        if self.clock == "number":
            index = pd.Index(anchor[0] + (readings if anchor.dtype.kind == "f" else whole))
        elif self.clock == "period":
            index = pd.PeriodIndex.from_ordinals(anchor.asi8[0] + whole, freq=anchor.freq)
        elif self.clock == "elapsed":
            index = anchor[0] + pd.to_timedelta(whole, "ns")
        else:
            start = anchor.tz_localize(None)[0]
            day = np.datetime64(start, "D")
            if self.clock == "wall":
                offsets = whole.astype("m8[ns]")
            elif self.clock == "business":
                offsets = np.busday_offset(day, whole) - day
            else:
                months = day.astype("M8[M]") + whole
                days = (months + 1).astype("M8[D]") - 1
                offsets = (days if self.clock == "month-end" else months + np.timedelta64(start.day - 1, "D")) - day
            index = (start + pd.to_timedelta(offsets)).tz_localize(
                anchor.tz, ambiguous=np.ones(len(whole), bool), nonexistent="shift_forward"
            )
        if index.dtype.kind in "mM" and len(self.readings) == 1:
            index = type(index)(index.as_unit(anchor.unit), freq="infer")
        return index.rename(anchor.name)

    def _read(self, index: pd.Index, name: str) -> Array:
        """Return clock readings, counted from the anchor."""
        anchor = self.anchor
        if _kind(index) != _kind(anchor):
            raise ValueError(
                f"{name!r} is labelled by {_kind(index)} ({index[0]}), but the inputs by {_kind(anchor)} ({anchor[0]})"
            )
        if self.clock == "number":
            wide = float if "f" in (index.dtype.kind, anchor.dtype.kind) else np.int64
            return (index.to_numpy(wide) - anchor.to_numpy(wide)).astype(float)
        if self.clock == "period":
            return (index.asi8 - anchor.asi8).astype(float)
        if self.clock != "elapsed" and anchor.tz:
            index, anchor = index.tz_convert(anchor.tz).tz_localize(None), anchor.tz_localize(None)
        if self.clock in ("elapsed", "wall"):
            return np.asarray((index - anchor[0]) / pd.Timedelta(1, "ns"), float)
        # A stamp between two points of a calendar clock reads as a fraction.
        hours = np.asarray((index - index.normalize() - (anchor - anchor.normalize())[0]) / pd.Timedelta(days=1))
        if self.clock == "business":
            days = np.busday_count(anchor.to_numpy("M8[D]"), index.to_numpy("M8[D]"))
            return days + np.where(index.day_of_week > 4, -0.5, hours)
        months = (index.year - anchor.year[0]) * 12 + index.month - anchor.month[0]
        due = index.days_in_month if self.clock == "month-end" else anchor.day[0]
        return np.asarray(months + np.clip((index.day - due + hours) / 31, -0.5, 0.5), float)


def _kind(index: pd.Index) -> str:
    if isinstance(index, pd.PeriodIndex):
        return f"periods of {index.freqstr}"
    if isinstance(index, pd.DatetimeIndex):
        return "dates with a time zone" if index.tz else "dates without a time zone"
    return "durations" if isinstance(index, pd.TimedeltaIndex) else "numbers"


def _choose_clock(index: pd.Index) -> str:
    if not isinstance(index, pd.DatetimeIndex):
        return {"O": "period", "m": "elapsed"}.get(index.dtype.kind, "number")
    wall = index.tz_localize(None)
    gaps = np.diff(wall.as_unit("s").asi8) / 86_400
    if len(gaps) == 0:
        return "wall"
    if gaps.min() >= 28 and wall.is_month_end.all():
        return "month-end"
    if gaps.min() >= 28 and (wall.day == wall.day[0]).all():
        return "month"
    if (gaps % 1 != 0).any():
        return "elapsed"
    return "business" if gaps.min() == 1 and gaps.sum() > 7 and (wall.day_of_week < 5).all() else "wall"


def _extend(x: Array, known_x: Array, known_y: Array, slope: float) -> Array:
    """Interpolate between known points, and go on with `slope` beyond them."""
    if len(known_x) == 1:
        return known_y[0] + slope * (x - known_x[0])
    return np.interp(x, known_x, known_y) + slope * (x - np.clip(x, known_x[0], known_x[-1]))
