"""Names, numbers and times as people write them."""

import re
import unicodedata
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_MISSING = ["", "-", "--", "–", "—", ".", "..", "?", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "<na>", "\\n"]
_GROUPED = {",": r"[+-]?[1-9]\d{0,2},\d{3}", ".": r"[+-]?[1-9]\d{0,2}\.\d{3}"}


class Spelling(NamedTuple):
    """What the user says of a file where it is ambiguous: the decimal mark, and "dmy" or "mdy"."""

    decimal: str | None = None
    dates: str | None = None


def plain(name: object) -> str:
    """Return a name without case, accents, or differences of spacing."""
    letters = (c for c in unicodedata.normalize("NFKD", str(name)) if unicodedata.category(c) not in ("Mn", "Cf"))
    return re.sub(r"[\s_]+", " ", "".join(letters).casefold()).strip(" \"'#")


def unitless(name: object) -> str:
    """Return a `plain` name without the bracketed unit that may end it."""
    return re.sub(r" ?[(\[].*[)\]]$", "", plain(name))


def texts(cells: pd.Series) -> pd.Series:
    """Return the cells that hold something, as trimmed text."""
    text = cells.dropna().astype(str).str.strip(" \t\u00a0\u200b\ufeff\"'")
    return text[~text.str.lower().isin(_MISSING)]


def _compact(cells: pd.Series) -> pd.Series:
    return texts(cells).str.replace(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?:\D|$))", "", regex=True).str.replace("−", "-")


def decimal_marks(cells: pd.Series) -> set[str]:
    """Return the marks that some cell shows to be decimal. "1,234" shows nothing."""
    if cells.dtype.kind in "biufmM":
        return set()
    text = _compact(cells[cells.map(type) == str].iloc[:20_000])  # noqa: E721
    return {
        mark
        for mark, other in (",.", ".,")
        if (
            text.str.fullmatch(rf"[+-]?(\d*|\d{{1,3}}(\{other}\d{{3}})+)\{mark}\d+([eE][+-]?\d+)?")
            & ~text.str.fullmatch(_GROUPED[mark])
        ).any()
    }


def numbers(cells: pd.Series, what: str, decimal: str | None, elsewhere: set[str]) -> pd.Series:
    """Read a column whose index says where each cell is. `elsewhere` has the marks that the other columns show."""
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind in "mM":
        raise ValueError(f"{what} holds times, not numbers")
    marks = {decimal} if decimal else decimal_marks(cells) or (elsewhere if len(elsewhere) == 1 else set())
    typed = cells.map(type) != str if cells.dtype == object else cells.isna()  # noqa: E721
    text, mark = _compact(cells[~typed]), "," if marks == {","} else "."
    unsure = text[text.str.fullmatch(_GROUPED[","])]
    if not marks and len(unsure):
        raise ValueError(f"{what} has {unsure.iloc[0]!r} at row {unsure.index[0]}, which is ambiguous; give --decimal")
    other = ",."[mark == ","]
    grouped = text.str.fullmatch(rf"[+-]?\d{{1,3}}(\{other}\d{{3}})+(\{mark}\d*)?")
    text = text.mask(grouped, text[grouped].str.replace(other, ""))
    text = text.str.replace(",", ".") if mark == "," else text
    given = pd.concat([text.astype(object), cells[typed].dropna()]) if typed.any() else text
    values = pd.to_numeric(given, errors="coerce")
    if values.hasnans:
        place = values.index[values.isna()].min()
        raise ValueError(f"{what} holds text ({str(cells[place])!r}), first at row {place}")
    return (values if values.dtype.kind in "iu" else given.astype(float)).reindex(cells.index)


def times(cells: pd.Series, what: str, spelling: Spelling, elsewhere: set[str]) -> pd.Series:
    """Read a column of numbers, dates or times of day. Every cell must hold one."""
    if cells.dtype.kind in "mM" or isinstance(cells.dtype, pd.PeriodDtype):
        return cells
    text = cells if cells.dtype.kind in "iuf" else texts(cells)
    if len(text) < len(cells) or text.hasnans:
        raise ValueError(f"{what} is empty at row {cells.index.difference(text.dropna().index)[0]}")
    first = str(text.iloc[0])
    if (
        cells.dtype.kind in "iuf"
        or re.fullmatch(r"[+-−]?[\d\s',.]*?\d([eE][+-]?\d+)?", first)
        and not re.fullmatch(r"\d+\. ?\d\d?\. ?\d+", first)
    ):
        return _run_together(numbers(cells, what, spelling.decimal, elsewhere))
    if re.fullmatch(r"\d+:\d\d(:\d\d([.,]\d+)?)?", first):
        return _parsed(
            pd.to_timedelta(text.str.replace(",", ".") + ":00" * (first.count(":") == 1), errors="coerce"), text, what
        )
    if re.fullmatch(r"(?i)\d{4}\W?Q[1-4]|Q[1-4]\W\d{4}", first):
        parts = text.str.extract(r"(?i)(?=.*(\d{4}))(?=.*Q([1-4]))").astype(float)
        return _parsed(pd.to_datetime({"year": parts[0], "month": 3 * parts[1] - 2, "day": 1}), text, what)
    return _dates(text, what, spelling.dates)


def _run_together(values: pd.Series) -> pd.Series:
    """Numbers such as 20240131 or 202401 are dates if they all can be, and do not simply count up."""
    layout = {8: "%Y%m%d", 6: "%Y%m"}.get(len(str(values.min())))
    if (
        layout
        and values.dtype.kind in "iu"
        and values.max() - values.min() >= len(values)
        and str(values.min())[:2] in ("18", "19", "20", "21")
    ):
        dates = pd.to_datetime(values.astype(str), format=layout, errors="coerce")
        return values if dates.hasnans else dates
    return values


def _dates(text: pd.Series, what: str, order: str | None) -> pd.Series:
    first = text.iloc[0]
    text = text.str.replace(r"^(\d{4})M(\d\d?)$", r"\1-\2", regex=True) if "M" in first else text
    options = {"errors": "coerce", "utc": bool(re.search(r":\d\d(\.\d+)? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$", first))}
    if re.match(r"\d{4}\D", first):
        dates = pd.to_datetime(text, format="ISO8601", **options)
        dates = _parsed(
            dates.fillna(pd.to_datetime(text[dates.isna()], format="mixed", **options)) if dates.hasnans else dates,
            text,
            what,
        )
        return _local_if_daily(dates, text) if options["utc"] else dates
    leading = text.str.extract(r"^(\d\d?)\W+(\d\d?)\W+\d").astype(float)
    over = (leading > 12).any()
    if over.all():
        one, other = (text[leading[k] > 12].iloc[0] for k in (0, 1))
        raise ValueError(f"{what} mixes day-first and month-first dates, such as {one!r} and {other!r}")
    order = order or ("dmy" if over[0] or re.match(r"\d+\.", first) and not over[1] else "mdy" if over[1] else None)
    if order or leading[0].isna().all() or leading[0].equals(leading[1]):
        return _parsed(_read(text, order == "dmy", options), text, what)
    readings = [_parsed(_read(text, dayfirst, options), text, what) for dayfirst in (True, False)]
    even = [dates for dates in readings if (gaps := dates.sort_values().diff()).max() <= 1.2 * gaps.min()]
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
        dates = pd.to_datetime(text, format=layout, dayfirst=dayfirst, **options)
        return pd.to_datetime(text, format="mixed", dayfirst=dayfirst, **options) if dates.hasnans else dates


def _local_if_daily(dates: pd.Series, text: pd.Series) -> pd.Series:
    """Whole days count by the local clock, whose offset may change."""
    local = pd.to_datetime(
        text.str.replace(r" ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$", "", regex=True), format="ISO8601", errors="coerce"
    )
    return local if not local.hasnans and (local - local.dt.normalize()).nunique() == 1 else dates


def _parsed(values: pd.Series, text: pd.Series, what: str) -> pd.Series:
    if values.hasnans:
        row = values.index[np.argmax(values.isna())]
        raise ValueError(f"{what} holds {text[row]!r} at row {row}, which is no date, time or number")
    return values
