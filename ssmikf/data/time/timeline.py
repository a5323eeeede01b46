"""The regular grid behind a set of row labels, so that lags count time and not rows."""

import datetime
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...kalman.compiled import Array
from .stamps import as_stamps, elapsed, kind_of, later, local, month_numbers, month_starts, time_of_day, zoned

MAX_STEPS = 200_000_000
MAX_HORIZON = 20_000_000
JITTER = 0.25  # of a step
ON_GRID = 1e-3
MONTHLY = "month-end", "month", "business-month-end", "business-month"
_DAY = 86_400e9  # nanoseconds
_UNITS = {"years": 31_556_952, "months": 2_629_746, "days": 86_400, "hours": 3600, "minutes": 60}


def check_horizon(steps: int, rows: int) -> None:
    """Refuse a forecast that would fill the memory, unless the record itself is as long."""
    if steps > max(MAX_HORIZON, rows):
        raise ValueError(f"a forecast stops at {max(MAX_HORIZON, rows):,} steps, and this one needs {steps:,}")


@dataclass(frozen=True)
class Timeline:
    """A map between labels and integer positions.

    Attributes
    ----------
    anchor : pandas.Index
        One label, from which the others are measured.
    clock : str
        What they are measured in: "number", "period", "elapsed", "wall" (local time, for steps
        of whole days), "business", or one of MONTHLY.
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
        single = gaps[np.abs(gaps / short - 1) < 0.4]
        usual = np.median(single)
        step = usual if np.mean(single == usual) > 0.9 else single.mean()  # a few odd stamps must not bend the step
        counts = np.rint(gaps / step)
        bad = (counts < 1) | (np.abs(gaps / step - counts) > JITTER)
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
        if (unit, round(count, 2) % 7) == ("days", 0):
            return round(count / 7), "weeks"
        if (unit, round(count, 1)) == ("months", 3):
            return 1, "quarters"
        return round(count) if abs(count / max(round(count), 1) - 1) < 0.01 else count, unit

    def shifted(self, origin: int) -> "Timeline":
        """Return the same grid with position `origin` renumbered as 0."""
        return replace(self, positions=self.positions - origin)

    def comparable(self, other: "Timeline") -> bool:
        """Return whether two grids are labelled by the same kind of thing."""
        return kind_of(self.anchor) == kind_of(other.anchor)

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
        off = np.abs(exact - positions) > JITTER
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
        elif isinstance(self.anchor, xr.CFTimeIndex) and isinstance(label, str):
            label = xr.date_range(label, periods=1, calendar=self.anchor.calendar, use_cftime=True)[0]
        return int(self.locate(as_stamps(pd.Index([label]), "the label"), "the label")[0])

    def labels(self, positions: Array) -> pd.Index:
        """Return the label of each position."""
        readings = _extend(positions, self.positions, self.readings, self.step)
        anchor = self.anchor
        whole = np.rint(readings)
        if self.clock == "number":
            index = pd.Index(anchor[0] + (readings if anchor.dtype.kind == "f" else whole.astype(np.int64)))
        elif self.clock == "period":
            index = pd.PeriodIndex.from_ordinals(anchor.asi8[0] + whole.astype(np.int64), freq=anchor.freq)
        elif self.clock == "elapsed":
            index = later(anchor, whole)
        else:
            start = local(anchor)
            offsets = whole if self.clock == "wall" else self._days(start, whole.astype(np.int64)) * _DAY
            index = zoned(later(start, offsets), getattr(anchor, "tz", None))
        if index.dtype.kind in "mM" and len(self.readings) == 1:
            index = _with_frequency(index)
        return index.rename(anchor.name)

    def _days(self, start: pd.Index, readings: Array) -> Array:
        """Return the days from the anchor to whole readings of a calendar clock."""
        if self.clock == "business":
            day = start.to_numpy("M8[D]")
            return (np.busday_offset(day, readings) - day).astype(float)
        firsts = month_starts(month_numbers(start) + readings, start)
        return np.ceil(elapsed(firsts, start) / _DAY) + _due(self.clock, firsts, start.day[0]) - 1

    def _read(self, index: pd.Index, name: str) -> Array:
        """Return clock readings, counted from the anchor."""
        anchor = self.anchor
        if kind_of(index) != kind_of(anchor):
            raise ValueError(
                f"{name!r} is labelled by {kind_of(index)} ({index[0]}), "
                f"but the inputs by {kind_of(anchor)} ({anchor[0]})"
            )
        if self.clock == "number":
            wide = float if "f" in (index.dtype.kind, anchor.dtype.kind) else np.int64
            return (index.to_numpy(wide) - anchor.to_numpy(wide)).astype(float)
        if self.clock == "period":
            return (index.asi8 - anchor.asi8).astype(float)
        if self.clock != "elapsed":
            index = local(index, getattr(anchor, "tz", None))
            anchor = local(anchor)
        if self.clock in ("elapsed", "wall"):
            return elapsed(index, anchor)
        # A stamp between two points of a calendar clock reads as a fraction.
        hours = time_of_day(index) - time_of_day(anchor)
        if self.clock == "business":
            days = np.busday_count(anchor.to_numpy("M8[D]"), index.to_numpy("M8[D]"))
            return days + np.where(index.day_of_week > 4, -0.5, hours)
        late = np.asarray(index.day) - _due(self.clock, index, anchor.day[0]) + hours
        return month_numbers(index) - month_numbers(anchor) + np.clip(late / 31, -0.5, 0.5)


ROWS = Timeline(pd.Index([0]), "number", 1.0, np.zeros(1), np.zeros(1))  # the grid of series without labels


def _due(clock: str, index: pd.Index, day: int) -> Array:
    """Return the day on which a monthly clock ticks, in the month of each date."""
    if clock == "month":
        return np.full(len(index), day)
    if clock == "month-end":
        return np.asarray(index.days_in_month)
    firsts = index.to_numpy("M8[D]").astype("M8[M]").astype("M8[D]")
    if clock == "business-month":
        days = np.busday_offset(firsts, 0, "forward")
    else:
        days = np.busday_offset(firsts + np.asarray(index.days_in_month) - 1, 0, "backward")
    return (days - firsts).astype(int) + 1


def _choose_clock(index: pd.Index) -> str:
    if not isinstance(index, pd.DatetimeIndex | xr.CFTimeIndex):
        return {"O": "period", "m": "elapsed"}.get(index.dtype.kind, "number")
    wall = local(index)
    gaps = np.diff(elapsed(wall, wall[:1]) // 1e9) / 86_400
    if len(gaps) == 0:
        return "wall"
    weekdays = isinstance(wall, pd.DatetimeIndex) and (wall.day_of_week < 5).all()
    if gaps.min() >= 26 and (np.diff(month_numbers(wall)) > 0).all():
        for clock in MONTHLY if weekdays else MONTHLY[:2]:
            late = np.asarray(wall.day) - _due(clock, wall, wall.day[0])
            # A holiday moves a business day now and then.
            if (late == 0).all() or ("business" in clock and np.abs(late).max() <= 4 and np.mean(late == 0) > 0.7):
                return clock
    if (gaps % 1 != 0).any():
        return "elapsed"
    return "business" if gaps.min() == 1 and gaps.sum() > 7 and weekdays else "wall"


def _with_frequency(index: pd.Index) -> pd.Index:
    try:
        return type(index)(index, freq="infer")
    except (ValueError, OverflowError):  # pandas cannot check some frequencies over centuries
        return index


def _extend(x: Array, known_x: Array, known_y: Array, slope: float) -> Array:
    """Interpolate between known points, and go on with `slope` beyond them."""
    if len(known_x) == 1:
        return known_y[0] + slope * (x - known_x[0])
    return np.interp(x, known_x, known_y) + slope * (x - np.clip(x, known_x[0], known_x[-1]))
