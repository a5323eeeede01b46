"""One column of times, as people and instruments write them."""

import contextlib
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from .cells import NUMBER, Spelling, numbers, plain, texts

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"\d{{4}}(\W?[-/QMW]\d|-[QW]|[._]\d\d?[._]\d|年\d|\d{{4}}[T _:]\d).*"
    rf"|\d\d?[-/.] ?(\d\d?|[^\W\d]+)[-/.] ?\d{{2}}(\d\d)?(\b|T).*"
    rf"|\d{{4}}\W{_MONTH}|(\d\d?|Q[1-4])[-/ ]\d{{4}}|(\w+,? )?(\d+\W?)?{_MONTH}\W?\d[\d\W]*([ap]m)?",
    re.IGNORECASE,
)
TIME_OF_DAY = re.compile(r"\d+:\d\d.*")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_ZONE = r" ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$"
_NAMES_DATES = re.compile(r"dat(e|um)|fecha")
_NAMES_PERIODS = re.compile(r"dat(e|um)|fecha|period|month|week|quarter|yy")
_RUN_TOGETHER = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIALS = 10_000, 25_569, 55_000  # 1927, 1970 and 2050: a spreadsheet's days, and no count from 1


def times(cells: pd.Series, what: str, spelling: Spelling, marks: set[str]) -> pd.Series:
    """Read a column of numbers, dates or times of day. Every cell must hold one."""
    dated = cells.dtype.kind in "mM" or isinstance(cells.dtype, pd.PeriodDtype)
    if not dated and _ISO.fullmatch(str(cells.iloc[0])):
        with contextlib.suppress(ValueError):  # a clean column needs none of the passes below
            if not (found := pd.to_datetime(cells, format="ISO8601", cache=False)).hasnans:
                return found
    text = cells.dropna() if dated or cells.dtype.kind in "iuf" else texts(cells)
    if len(text) < len(cells):
        raise ValueError(f"{what} is empty at row {cells.index.difference(text.index)[0]}")
    if dated:
        return cells
    first = str(text.iloc[0])
    if cells.dtype.kind in "iuf" or NUMBER.fullmatch(first) and not DATE.fullmatch(first):
        return numeric_dates(numbers(cells, what, spelling, marks))
    if TIME_OF_DAY.fullmatch(first) and not re.search(r"\d{4}\b(?<![.,]\d{4})", first[2:]):
        return _parsed(_durations(text), text, what)
    if re.fullmatch(r"(?i)\d{4}\W?Q[1-4]|Q[1-4]\W\d{4}", first):
        parts = text.str.extract(r"(?i)(?=.*(\d{4}))(?=.*Q([1-4]))").astype(float)
        return _parsed(start_of(parts[0], "quarter", parts[1]), text, what)
    if re.fullmatch(r"\d{4}\W?W\d\d?", first):
        parts = text.str.extract(r"(\d{4})\W?W(\d+)").astype(float)
        return _parsed(start_of(parts[0], "week", parts[1]), text, what)
    return dates(text, what, spelling.dates)


def start_of(year: pd.Series, unit: str, number: pd.Series) -> pd.Series:
    """Return the first day of a "quarter", "month", ISO "week" or "day of year"; NaT where there is no such one."""
    number = number.where((number >= 1) & (number % 1 == 0))
    month = {"quarter": 3 * number - 2, "month": number}.get(unit, 1)
    first = pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": 1}), errors="coerce")
    if unit == "week":  # week 1 has the year's first Thursday
        days = (3 - first.dt.day_of_week) % 7 - 3 + 7 * (number - 1)
        return first + pd.to_timedelta(days.where(number <= 53), "D")
    if unit == "day of year":
        return first + pd.to_timedelta((number - 1).where(number <= 365 + first.dt.is_leap_year), "D")
    return first


def numeric_dates(values: pd.Series) -> pd.Series:
    """Return dates for numbers such as 20240131 if they all can be, and otherwise the numbers."""
    name = plain(values.name)
    if values.dtype.kind == "f" and re.search("year|date", name) and not (values % 1).any():
        values = values.astype(np.int64)  # a blank cell under the column has made floats of them
    if _NAMES_DATES.search(name) and _SERIALS[0] < values.min() and _SERIALS[1] < values.max() < _SERIALS[2]:
        step = np.diff(np.unique(values), append=np.inf).min() * 86_400
        serial = pd.to_datetime(values, unit="D", origin="1899-12-30")
        return serial.dt.round("min" if step > 200 else "s" if step > 0.9 else "ms")  # few decimals are printed
    periods = bool(_NAMES_PERIODS.search(name))
    # 2024.01 to 2024.12 are months, since a year in hundredths would run on past 12.
    whole = (100 * values).round(6) if periods and values.max() < 2200 and (values % 1).any() else values
    if not 10_000 < whole.min() <= whole.max() < 1e14 or (whole % 1).any():
        return values
    whole = whole.astype(np.int64)
    digits = len(str(whole.max()))
    text = whole.astype(str).str.zfill(digits + digits % 2)
    readings = []
    if whole.min() // 10 ** (digits - 4) >= 1600 and whole.max() // 10 ** (digits - 4) < 2200:
        if digits in _RUN_TOGETHER:
            readings.append(_strictly(text, _RUN_TOGETHER[digits]))
        if periods and (unit := {5: "quarter", 6: "week", 7: "day of year"}.get(digits)):
            year, number = divmod(whole, 10 ** (digits - 4))
            readings.append(start_of(year, unit, number))
    if _NAMES_DATES.search(name) or "yy" in name:
        layouts = ["%y%m%d", "%d%m%y", "%m%d%y"] if digits <= 6 else ["%d%m%Y", "%m%d%Y"]
        # Of the ways to read 010203, the right one leaves the smallest gaps.
        others = [each for each in (_strictly(text, layout) for layout in layouts) if not each.hasnans]
        readings[1:1] = sorted(others, key=lambda each: each.diff().abs().sum())
    return next((each for each in readings if not each.hasnans), values)


def _strictly(text: pd.Series, layout: str) -> pd.Series:
    """Parse digits that run together, where hour 24 ends a day."""
    late = text.str[8:10] == "24"
    found = pd.to_datetime(text.mask(late, text.str[:8] + "00" + text.str[10:]), format=layout, errors="coerce")
    return found + pd.to_timedelta(late.astype(int), "D")


def _durations(text: pd.Series) -> pd.Series:
    parts = text.str.replace(",", ".").str.extract(r"(?i)^(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?$")
    hours = parts[0].astype(float)
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["p", "P"]))
    seconds = 3600 * hours + 60 * parts[1].astype(float) + parts[2].astype(float).fillna(0)
    steps = seconds.diff()
    if seconds.max() <= 86_400:  # a clock that jumps against the rows' direction has passed midnight
        direction = np.sign(steps.median())
        seconds += direction * 86_400 * (direction * steps < -43_200).cumsum()
    return pd.to_timedelta((1e6 * seconds).round(), "us")


def dates(text: pd.Series, what: str, order: str | None) -> pd.Series:
    """Read dates, perhaps with times. `order` is "dmy" or "mdy" if the user has said which."""
    if interval := re.search(r"(?<=:\d\d) ?[-–] ?(\S+ )?\d+:\d\d(:\d\d)?$", text.iloc[0]):
        ends = text.str.extract(f"({interval.re.pattern})")[0]
        if ends.nunique() > 2:  # "09:00-10:00" goes by its start, whereas an offset from UTC has two values at most
            text = text.str.replace(interval.re, "", regex=True)
    if re.match(r"\d{8}:|\d{4}.*[_年]", text.iloc[0]):  # separators that pandas does not know
        text = text.str.replace(r"^(\d{8})[_:]", r"\1T", regex=True)
        text = text.str.replace(r"^(\d{4})\D(\d\d?)\D(\d\d?)[日_]?", r"\1-\2-\3 ", regex=True).str.strip()
    late = text.str.contains(r"[ T]24:00")
    if late.any():
        early = text.str.replace(r"([ T])24:00", r"\g<1>00:00", regex=True)
        return dates(early, what, order) + pd.to_timedelta(late.astype(int), "D")
    first = text.iloc[0]
    text = text.str.replace(r"^(\d{4})[Mm](\d\d?)$", r"\1-\2", regex=True) if "m" in first.lower() else text
    options = {"errors": "coerce", "utc": bool(re.search(rf":\d\d(\.\d+)?{_ZONE}", first))}
    if re.match(r"\d{4}(\d{4})?\D", first):
        found = pd.to_datetime(text, format="ISO8601", **options)
        if found.hasnans:
            found = found.fillna(pd.to_datetime(text[found.isna()], format="mixed", **options))
        return _local_if_daily(_parsed(found, text, what), text) if options["utc"] else _parsed(found, text, what)
    leading = text.str.extract(r"^(\d\d?)\W+(\d\d?)\W+\d").astype(float)
    over = (leading > 12).any()
    if over.all():
        one, other = (text[leading[k] > 12].iloc[0] for k in (0, 1))
        raise ValueError(f"{what} mixes day-first and month-first dates, such as {one!r} and {other!r}")
    order = order or ("dmy" if over[0] or re.match(r"\d+\.", first) and not over[1] else "mdy" if over[1] else None)
    if order or leading[0].isna().all() or leading[0].equals(leading[1]):
        return _parsed(_read(text, order == "dmy", options), text, what)
    readings = [_parsed(_read(text, dayfirst, options), text, what) for dayfirst in (True, False)]
    gaps = [each.drop_duplicates().sort_values().diff() for each in readings]
    even = [each for each, gap in zip(readings, gaps) if gap.max() <= 1.2 * gap.min()]
    if len(even) != 1:
        row = (readings[0] != readings[1]).idxmax()
        raise ValueError(f"{what} has {text[row]!r} at row {row}, which is ambiguous; give --dates dmy or --dates mdy")
    return even[0]


def _read(text: pd.Series, dayfirst: bool, options: dict) -> pd.Series:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas remarks on day-first formats
        layout = guess_datetime_format(text.iloc[0], dayfirst) or (
            "%b-%y" if re.fullmatch(r"[A-Za-z]{3}-\d\d", text.iloc[0]) else "mixed"
        )
        found = pd.to_datetime(text, format=layout, dayfirst=dayfirst, **options)
        return pd.to_datetime(text, format="mixed", dayfirst=dayfirst, **options) if found.hasnans else found


def _local_if_daily(utc: pd.Series, text: pd.Series) -> pd.Series:
    """Whole days count by the local clock, whose offset may change."""
    local = pd.to_datetime(text.str.replace(_ZONE, "", regex=True), format="ISO8601", errors="coerce")
    return local if not local.hasnans and (local - local.dt.normalize()).nunique() == 1 else utc


def _parsed(values: pd.Series, text: pd.Series, what: str) -> pd.Series:
    if values.hasnans:
        row = values.index[np.argmax(values.isna())]
        raise ValueError(f"{what} holds {text[row]!r} at row {row}, which is no date, time or number")
    return values
