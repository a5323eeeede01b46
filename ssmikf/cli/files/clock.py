"""Which columns of a table hold its times, and how they join."""

import calendar
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from .cells import Spelling, numbers, plain, texts, unitless
from .dates import DATE, TIME_OF_DAY, dates, numeric_dates, start_of, times

_PARTS = {
    "year": r"year|yr|yy|yyyy|jahr|annee|an|ano|anno|jaar",
    "month": r"month|mon|mo|mth|mn|mm|monat|mois|mes|mese|maand",
    "day": r"day|dy|da|dd|day of month|tag|jour|dia|giorno|dag",
    "day of year": r"doy|day of year|dayofyear|[jy]day|julian ?day|day",
    "quarter": r"quarter|qtr|q|quartal|trimestre",
    "week": r"(iso ?)?week|wk|kw|woche|semaine",
    "hour": r"(hour|hr|hh|hhmm|hrmn|he|stunde|heure|hora|ora|uur)( .*)?",
    "time": r"(time|(uhr)?zeit|tijd)( .*)?",
    "minute": r"minutes?|min|mi|mn|mm|minuut",
    "second": r"seconds?|sec|ss",
}
_CLOCKS = re.compile(r"(date ?time|time ?stamp|time|date|datum|zeit|fecha)( .*)?")
_LAST = {"month": 12, "day of year": 366, "week": 53, "quarter": 4}
_DIGITS = re.compile(r"\d{4}\.\d\d?|\d{5,14}(\.\d+)?")
_DOTTED = re.compile(r"^(\d\d?)\.(\d\d)\.(\d\d)$")
_MONTHS = {name[:3].lower(): number for number, name in enumerate(calendar.month_name) if name}


def names_times(name: object, first: bool) -> bool:
    """Return whether a column's name says that it holds times. Some say so only in the `first` column."""
    return bool(_CLOCKS.fullmatch(unitless(name))) or first and unitless(name) in ("t", "year", "month", "day")


@dataclass
class Clock:
    """The times of one table. Columns go by position, since names may repeat.

    Attributes
    ----------
    marks : set of str
        The decimal marks that the table shows.
    series : collection of int
        The columns that were asked for as data, so that a temperature "T" is not taken for the time.
    """

    cells: pd.DataFrame
    path: Path
    spelling: Spelling
    marks: set[str]
    series: Collection[int]

    def find(self) -> pd.Index | None:
        """Return the times that begin in the first likely column and tell most rows apart, if there is one."""
        columns = range(self.cells.shape[1])
        likely = [k for k in columns if self._is_likely(k)]
        years = [k for k in columns if self._is(k, "year") and self._holds_years(k)]
        for k in sorted({*likely, *years}, key=lambda k: (self._holds(k, TIME_OF_DAY), k)):
            found = self.starting_at(k)
            sure = k in likely or found.dtype.kind == "M"  # a year alone, further along, may be a mere attribute
            if found.is_unique or sure and found.nunique() > len(found) / 2:
                return found
        if likely:
            return self.starting_at(likely[0])  # the model will name the stamps that repeat
        self._refuse_skipped_counts()
        return None

    def _refuse_skipped_counts(self) -> None:
        """Refuse to go by the rows' order if the first column counts them under some other name, and skips some."""
        counts = pd.to_numeric(self.cells.iloc[:, 0], errors="coerce") if 0 not in self.series else pd.Series()
        if len(counts) < 10 or counts.dtype.kind not in "iuf":
            return
        steps = counts.astype(float).diff().iloc[1:]
        steps /= steps.median()
        if (steps > 0.5).all() and steps.between(0.9, 1.1).mean() > 0.7 and steps.max() > 1.75:
            name = self.cells.columns[0]
            remedy = f"give --time {name!r}" if name else "head it 'time'"
            raise ValueError(
                f"{self._what(0)} counts evenly but jumps at row {(steps > 1.75).idxmax()}; "
                f"{remedy} if rows are absent there, or give --time none if none are"
            )

    def starting_at(self, k: int) -> pd.Index:
        """Return the times in column k, refined by those of ever smaller units."""
        used = [k]
        stamps = self._from_year(used) if self._is(k, "year") and self._holds_years(k) else self._read(k)
        if stamps.dtype.kind == "M":
            stamps = self._within_day(stamps, used)
        elif self._is(k, "day") and stamps.dtype.kind in "iuf" and not stamps.is_unique:  # the days of an experiment
            origin = pd.Timestamp("2000-01-01")
            stamps = self._within_day(origin + pd.to_timedelta(stamps, "D"), used) - origin
        name = plain(self.cells.columns[k]).replace(" ", "_")
        return pd.Index(stamps, name="time" if not name or len(used) > 1 and self._is(k, "year") else name)

    def _what(self, k: int) -> str:
        return f"column {self.cells.columns[k]!r} of {self.path}"

    def _is(self, k: int, part: str) -> bool:
        return bool(re.fullmatch(_PARTS[part], unitless(self.cells.columns[k])))

    def _holds(self, k: int, pattern: re.Pattern) -> bool:
        return bool(pattern.fullmatch(str(self.cells.iat[0, k]).strip()))

    def _holds_years(self, k: int) -> bool:
        years = pd.to_numeric(self.cells.iloc[:, k].ffill(), errors="coerce")
        return bool(((years % 1 == 0) & (years.between(1000, 2500) | years.between(0, 99))).all())

    def _is_likely(self, k: int) -> bool:
        column = self.cells.iloc[:, k]
        if column.dtype.kind in "mM" or self._holds(k, DATE):
            return True
        named = names_times(column.name, k == 0)
        if named and k not in self.series:
            return True
        if not (named or k not in self.series and self._holds(k, _DIGITS)):
            return False
        values = pd.to_numeric(column, errors="coerce")
        ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
        if named:  # it was asked for as data too, and may be a temperature "T" or a reaction time
            return ordered and values.is_unique and unitless(column.name) != "t"
        return ordered and values.nunique() > 1 and numeric_dates(values).dtype.kind == "M"

    def _part(self, part: str, used: list[int]) -> int | None:
        """Return an unused column of that name, after the last one used if possible."""
        free = [k for k in range(self.cells.shape[1]) if k not in used and self._is(k, part)]
        return min(free, key=lambda k: k < used[-1], default=None)

    def _read(self, k: int) -> pd.Series:
        column = self.cells.iloc[:, k]
        others = [j for j in range(self.cells.shape[1]) if j != k]
        if column.hasnans and any(self._is(j, "hour") or self._holds(j, TIME_OF_DAY) for j in others):
            column = column.ffill()  # a date may stand only beside its first hour
        return times(column, self._what(k), self.spelling, self.marks)

    def _numbers(self, k: int) -> pd.Series:
        column = self.cells.iloc[:, k].ffill()
        if self._is(k, "month") or self._is(k, "quarter"):
            text = texts(column).str.lower()
            column = text.str[:3].map(_MONTHS).astype(object).fillna(text.str.lstrip("mq")).reindex(column.index)
        return numbers(column, self._what(k), self.spelling, self.marks).astype(float)

    def _counts_to(self, k: int, last: int) -> bool:
        """Return whether a column holds 1 to `last` alone, and so is not a discharge "Q" or a rainfall "mm"."""
        try:
            return bool(self._numbers(k).isin(range(1, last + 1)).all())
        except ValueError:
            return False

    def _from_year(self, used: list[int]) -> pd.Series:
        year = self._numbers(used[0])
        # Distinct years need no help, unless a whole date is spelled out.
        for unit in _LAST if not year.is_unique else ["month"] * (self._part("day", used) is not None):
            k = self._part(unit, used)
            if k is not None and self._counts_to(k, _LAST[unit]):
                break
        else:
            return self._read(used[0])
        used.append(k)
        year = year.where(year > 99, 1969 + (year - 69) % 100)  # as strptime reads two digits
        stamps = start_of(year, unit, self._numbers(k))
        if unit == "month" and (k := self._part("day", used)) is not None:
            day = self._numbers(k)
            if not (stamps.is_unique and k in self.series):
                used.append(k)
                stamps += pd.to_timedelta((day - 1).where(day.between(1, stamps.dt.days_in_month)), "D")
        if stamps.hasnans:
            row = stamps.isna().idxmax()
            cells = ", ".join(f"{self.cells.columns[k]} {self.cells.iloc[:, k][row]}" for k in used)
            raise ValueError(f"row {row} of {self.path} has {cells}, which is no date")
        return stamps

    def _within_day(self, stamps: pd.Series, used: list[int]) -> pd.Series:
        if (stamps == stamps.dt.normalize()).all():
            stamps = self._with_hours(stamps, used)
        for part in ("minute", "second") if (stamps != stamps.dt.normalize()).any() or len(used) > 1 else ():
            if stamps.is_unique or (k := self._part(part, used)) is None:
                break
            used.append(k)
            stamps = stamps + pd.to_timedelta(self._numbers(k), part)
        return stamps

    def _with_hours(self, days: pd.Series, used: list[int]) -> pd.Series:
        clocks = [k for k in range(self.cells.shape[1]) if self._holds(k, TIME_OF_DAY)]
        named = [k for k in range(self.cells.shape[1]) if self._is(k, "time") or self._is(k, "hour")]
        named = [k for k in named if k not in used and (k in clocks or self._holds(k, _DOTTED))]
        # Distinct days need no help, and a column such as "sunrise" must not give any.
        if written := named or ([] if days.is_unique else clocks):
            used.append(written[0])
            clock = texts(self.cells.iloc[:, written[0]]).reindex(days.index).fillna("?")
            clock = clock.str.replace(_DOTTED.pattern, r"\1:\2:\3", regex=True).str.replace(",", ".")
            return dates(days.dt.strftime("%Y-%m-%d ") + clock, self._what(written[0]), None)
        k = self._part("hour", used)
        k = self._part("time", used) if k is None else k
        if days.is_unique or k is None:
            return days
        values = self._numbers(k)
        hhmmss = values * (100 if values.max() <= 2400 else 1)
        minutes, seconds = divmod(hhmmss % 10_000, 100)
        if values.max() >= 100 and max(minutes.max(), seconds.max()) < 60 and not (values % 1).any():
            hours = hhmmss // 10_000 + minutes / 60 + seconds / 3600
        elif self._is(k, "time") and values.is_unique and values.is_monotonic_increasing:
            return days  # it is elapsed time, which needs no date
        elif values.max() <= 25:
            hours = values * (24 if values.max() <= 1 and (values % 1).any() else 1)
        else:
            raise ValueError(f"{self._what(k)} goes with dates that repeat, but holds neither hours nor HHMM")
        used.append(k)
        return days + pd.to_timedelta((3600 * hours).round(), "s")
