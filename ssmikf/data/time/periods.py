"""The steps that each value of a coarser series covers, whichever end of its period it is stamped at."""

import datetime
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...kalman.compiled import Array
from .stamps import kind_of, local, month_numbers, month_starts, time_of_day, zoned
from .timeline import JITTER, MONTHLY, ON_GRID, Timeline

_REGULAR = 0.7  # the share of a regular series' stamps that follow one another without a gap


def own_timeline(labels: pd.Index, name: str, finer: Timeline | None = None) -> Timeline | None:
    """Return the grid of a series that is sampled regularly, though some rows may be absent; else None.

    Any number may be absent if the stamps lie exactly on a grid that is coarser than `finer`, as that is no chance.
    """
    if isinstance(labels, pd.PeriodIndex):
        return Timeline(labels.sort_values()[:1], "period", float(labels.freq.n), np.zeros(1), np.zeros(1))
    try:
        timeline = Timeline.infer(labels, name)
        gaps = np.diff(np.sort(timeline.locate(labels, name)))
    except ValueError:
        return None
    if finer and len(gaps) and len(timeline.readings) == 1 and timeline.seconds() > 1.5 * finer.seconds():
        return timeline
    return timeline if len(gaps) and np.mean(gaps == 1) >= _REGULAR else None


def instants_on(grid: Timeline, instants: pd.Index, name: str) -> Array:
    """Return where moments lie on a grid, between positions too. A period stands for the moment it starts."""
    anchor = grid.anchor
    if isinstance(instants, pd.PeriodIndex):
        instants = zoned(instants.start_time, getattr(anchor, "tz", None))
    if isinstance(anchor, pd.PeriodIndex) and isinstance(instants, pd.DatetimeIndex):
        instants = local(instants).to_period(anchor.freq)
    exact = grid.exact(instants, name)
    whole = np.rint(exact)
    return np.where(np.abs(exact - whole) < (ON_GRID if len(grid.readings) == 1 else JITTER), whole, exact)


@dataclass(frozen=True)
class Periods:
    """Consecutive periods, numbered as the positions of their stamps.

    Attributes
    ----------
    stamps : Timeline
    back : int
        How long before its stamp a period starts: in months if the stamps are monthly, and otherwise in periods.
    irregular : bool
        Whether the stamps follow no rule, so that `stamps` lists them all.
    """

    stamps: Timeline
    back: int
    irregular: bool = False

    @classmethod
    def find(cls, labels: pd.Index, name: str, grid: Timeline, covered: tuple[int, int]) -> "Periods":
        """Work out the periods of totals or means. `covered` are the first and last positions of the finer data."""
        labels = labels.sort_values()
        stamps = own_timeline(labels, name, grid)
        if stamps is None:
            return cls(_through(labels, name), 1, True)  # like a meter's readings, each runs from the one before
        options = _conventions(stamps, labels)
        if len(options) == 1:
            return cls(stamps, options[0])
        # Resampling makes periods that just cover the finer data, which tells the conventions apart.
        numbers = stamps.locate(labels[[0, -1]], name).repeat(2) + [0, 1, 0, 1]
        edges = np.array([cls(stamps, back).edges(numbers, grid, name) for back in options])
        flush = edges[:, [0, 3]] == [covered[0], covered[1] + 1]
        inside = (edges[:, [0, 2]] <= covered) & (edges[:, [1, 3]] > covered)
        clues = flush.sum(axis=1) + inside.sum(axis=1) + 2 * inside.all(axis=1)
        best = int(clues.argmax())
        # One end alone may have been cut at a stamp, so it only confirms the usual convention.
        if np.count_nonzero(clues == clues[best]) > 1 or not (best == 0 or inside[best].all()):
            best = 0
            first, last = grid.labels(edges[best, :2] - [0, 1])
            warnings.warn(
                f"the stamps of {name!r} do not say where its periods lie, so {labels[0]} is taken to cover {first} to "
                f"{last}; to be sure, label it by periods, or cut the finer series to the span that it covers",
                stacklevel=2,
            )
        return cls(stamps, options[best])

    def edges(self, numbers: Array, grid: Timeline, name: str) -> Array:
        """Return the first position on `grid` of each numbered period."""
        stamps = self.stamps
        zone = getattr(stamps.anchor, "tz", None)
        if stamps.clock in MONTHLY and not self.irregular:
            labels = local(stamps.labels(numbers))
            starts = zoned(month_starts(month_numbers(labels) - self.back, labels), zone)
            return np.ceil(instants_on(grid, starts, name)).astype(np.int64)
        labels = stamps.labels(numbers - self.back)
        if not self.back:
            return np.ceil(instants_on(grid, labels, name)).astype(np.int64)
        if _whole_days(stamps):
            # A week that ends on Sunday takes in all of Sunday.
            next_days = zoned(local(labels) + datetime.timedelta(days=1), zone)
            return np.ceil(instants_on(grid, next_days, name)).astype(np.int64)
        return np.floor(instants_on(grid, labels, name)).astype(np.int64) + 1

    def spans(self, labels: pd.Index, grid: Timeline, name: str, since: int | None = None) -> tuple[Array, Array]:
        """Return the first position of each label's period, and the position after its last.

        Irregular stamps, which must be sorted, may carry on from position `since`.
        """
        if self.irregular and since is not None:
            stops = np.floor(instants_on(grid, labels, name)).astype(np.int64) + 1
            before = since if stops[0] > since else self.edges(self.stamps.locate(labels[:1], name), grid, name)[0]
            return np.append(before, stops[:-1]), stops
        numbers = self.stamps.locate(labels, name)
        return self.edges(numbers, grid, name), self.edges(numbers + 1, grid, name)

    def between(self, low: int, high: int, grid: Timeline) -> tuple[Array, Array]:
        """Return the number and first position of each period that ends at `low` to `high` - 1, and of the next."""
        count = max(len(self.stamps.readings), 48)
        first, last = self.edges(np.array([0, count]), grid, "")
        ends = (np.array([low, high]) - first) * count / (last - first)
        slack = 3 + (count if self.irregular else 0.02 * np.abs(ends).max())  # for periods of unequal length
        numbers = np.arange(int(ends[0] - slack), int(ends[1] + slack) + 1)
        edges = self.edges(numbers, grid, "")
        begin, end = edges.searchsorted([low, high], "right") - 1
        return numbers[begin : end + 1], edges[begin : end + 1]

    def number(self, position: int, grid: Timeline) -> int:
        """Return the number of the period that holds a position."""
        return int(self.between(position, position, grid)[0][0])

    def length(self, grid: Timeline) -> int:
        """Return the mean number of steps in a period, rounded."""
        count = len(self.stamps.readings) if self.irregular else 48
        return max(round(np.ptp(self.edges(np.array([0, count]), grid, "")) / count), 1)

    def holds(self, labels: pd.Index) -> bool:
        """Return whether each label is the stamp of one of these periods."""
        if len(labels) == 0 or kind_of(labels) != kind_of(self.stamps.anchor):
            return False
        exact = self.stamps.exact(labels, "")
        numbers = np.rint(exact)
        tolerance = ON_GRID if len(self.stamps.readings) == 1 or self.irregular else JITTER
        return bool(np.abs(exact - numbers).max() < tolerance and len(np.unique(numbers)) == len(numbers))


def _conventions(stamps: Timeline, labels: pd.Index) -> list[int]:
    """Return the values of `Periods.back` that such stamps could mean, the most usual first."""
    if stamps.clock == "period":
        return [0]
    if stamps.clock in MONTHLY:
        months = round(stamps.step)
        within = int(month_numbers(local(labels[:1]))[0]) % months if 12 % months == 0 else 0
        if stamps.clock.endswith("end"):
            return [months - 1]
        if 12 % months == 0 and (within == 0 or labels[0].day > 7):
            return [within]
        return list(dict.fromkeys([within if within == months - 1 else 0, 0, months - 1, within]))
    if _whole_days(stamps) and round(stamps.seconds() / 86_400) == 7 and labels[0].timetuple().tm_wday != 0:
        return [1, 0]  # weeks start on Monday, and end on any other day
    return [0] if _whole_days(stamps) and stamps.seconds() < 1.5 * 86_400 else [0, 1]


def _whole_days(stamps: Timeline) -> bool:
    return stamps.clock in ("wall", "business") and time_of_day(local(stamps.anchor))[0] == 0


def _through(labels: pd.Index, name: str) -> Timeline:
    """Return a scale on which sorted, irregular stamps are at 0, 1, 2, ..."""
    if len(labels) < 2:
        raise ValueError(f"{name!r} has one stamp, which does not say how long its period is; label it by periods")
    line = Timeline.through(labels, name)[0]
    readings = line.exact(labels, name) * line.step
    return replace(
        line, step=readings[-1] / (len(labels) - 1), readings=readings, positions=np.arange(len(labels) + 0.0)
    )
