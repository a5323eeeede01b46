"""Names, numbers and missing values as people write them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

_SPACE = " \t\u00a0\u200b\ufeff\"'"
# "None" and "-" may be levels of a category, so only numbers and times lose them.
_NO_LEVEL = r"|na|n/a|n\.a\.|nan|nat|null|<na>|\\n|\.|#(?:n/[ad]|nv|(?:div/0|value|ref|num|null)!|name\?)"
MISSING = re.compile(rf"(?:{_NO_LEVEL}|none|missing|[-–—]+|\*+|\.+|\?)", re.IGNORECASE)
NUMBER = re.compile(r"[+\-−]?[\d\s'’,.]*\d\.?(?:[eE][+-]?\d+)?")
_GROUPED = {",": r"[+-]?[1-9]\d{0,2},\d{3}", ".": r"[+-]?[1-9]\d{0,2}\.\d{3}"}
_DECLARES = re.compile(r"missing|no.?data|not available|fill.?value|fehl(wert|kenn|end)|manquant|ontbre", re.IGNORECASE)
# A count or a year may stand beside those words too, so a code must be negative, all nines or enormous.
_CODE = re.compile(r"(?<![\w.\-])(-[1-9]\d*(?:\.\d+)?|9{2,}(?:\.\d+)?|-?\d(?:\.\d*)?e\+?[1-3]\d)(?![\w%]|[.\-]\d)")


class Spelling(NamedTuple):
    """What the user says of a file: its decimal mark, order of dates, words for no value, and what blank rows are."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    skip_blanks: bool = False


def plain(name: object) -> str:
    """Return a name without case, accents, or differences of spacing."""
    text = unicodedata.normalize("NFKD", str(name))
    letters = text if text.isascii() else (c for c in text if unicodedata.category(c) not in ("Mn", "Cf"))
    return re.sub(r"[\s_]+", " ", "".join(letters).casefold()).strip(" \"'#")


def unitless(name: object) -> str:
    """Return a `plain` name without the bracketed unit that may end it."""
    return re.sub(r" ?[(\[].*[)\]]$", "", plain(name))


def declared_codes(notes: Iterable[str]) -> list[float]:
    """Return the codes in notes such as "Missing value: -999" or "99.9 = no data"."""
    clauses = (clause for note in notes for clause in re.split(r"[;.,]\s", note.replace("−", "-").lower()))
    declaring = (re.sub(r"(-\d+|99),(\d)", r"\1.\2", clause) for clause in clauses if _DECLARES.search(clause))
    return [float(code) for clause in declaring for code in _CODE.findall(clause)]


def texts(cells: pd.Series, missing: Iterable[str] = ()) -> pd.Series:
    """Return the cells that hold something, as trimmed text."""
    text = cells.dropna().astype(str).str.strip(_SPACE)
    return text[~(text.str.fullmatch(MISSING.pattern, case=False) | text.isin(missing))]


def levels(cells: pd.Series, missing: Iterable[str]) -> pd.Series:
    """Read a column of categories. They are numbers if they all can be."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.remove_categories(cells.cat.categories.intersection(list(missing)))
    text = cells.dropna().astype(str).str.strip(_SPACE)
    text = text[~(text.str.fullmatch(f"(?:{_NO_LEVEL})", case=False) | text.isin(missing))]
    numeric = pd.to_numeric(text, errors="coerce")
    given = text if numeric.hasnans else numeric if (numeric % 1).any() else numeric.astype(int)
    return given.astype("category").reindex(cells.index)


def _compact(text: pd.Series) -> pd.Series:
    return text.str.replace(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?:\D|$))", "", regex=True).str.replace("−", "-")


def decimal_marks(cells: pd.Series) -> set[str]:
    """Return the marks that some cell shows to be decimal. "1,234" shows nothing."""
    if cells.dtype.kind in "biufmM":
        return set()
    text = _compact(texts(cells[cells.astype(object).map(type) == str].iloc[:20_000]))  # noqa: E721
    return {
        mark
        for mark, other in (",.", ".,")
        if (
            text.str.fullmatch(rf"[+-]?(\d*|\d{{1,3}}(\{other}\d{{3}})+)\{mark}\d+([eE][+-]?\d+)?")
            & ~text.str.fullmatch(_GROUPED[mark])
        ).any()
    }


def numbers(cells: pd.Series, what: str, spelling: Spelling, elsewhere: set[str]) -> pd.Series:
    """Read a column whose index says where each cell is. `elsewhere` has the marks that the other columns show."""
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind in "mM":
        raise ValueError(f"{what} holds times, not numbers")
    marks = {spelling.decimal} if spelling.decimal else decimal_marks(cells) or elsewhere
    typed = cells.map(type) != str if cells.dtype == object else cells.isna()  # noqa: E721
    text = _compact(texts(cells[~typed], spelling.missing))
    unsure = text[text.str.fullmatch(_GROUPED[","])]
    if len(marks) != 1 and len(unsure):
        raise ValueError(f"{what} has {unsure.iloc[0]!r} at row {unsure.index[0]}, which is ambiguous; give --decimal")
    mark, other = ",." if marks == {","} else ".,"
    grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?")
    text = text.mask(grouped, text[grouped].str.replace(other, "")).str.replace(mark, ".")
    if text.str.lower().isin(["true", "false"]).all():
        text = text.str.lower().map({"true": "1", "false": "0"})
    given = pd.concat([text.astype(object), cells[typed].dropna()]) if typed.any() else text
    values = pd.to_numeric(given, errors="coerce")
    if values.hasnans:
        row = values.index[values.isna()].min()
        cell = str(cells[row]).strip()
        raise ValueError(f"{what} holds text ({cell!r}), first at row {row}; if it means no value, give --missing")
    return (values if values.dtype.kind in "iu" else given.astype(float)).reindex(cells.index)
