"""The table in a grid of cells: its header, and the rows around it that are not data."""

import datetime
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .cells import MISSING, NUMBER, declared_codes, plain, texts, unitless
from .clock import names_times
from .dates import DATE, TIME_OF_DAY

HEAD = 1000  # rows in which to look for the header
_TOTAL = r"(?:grand |sub-?)?totaa?le?s?|sum|summe|somme|gesamt|insgesamt"
_STATISTIC = re.compile(rf"(\w+ )?({_TOTAL}|mean|average|avg|median|min(imum)?|max(imum)?|std|sd|stdev|count)\b.*")


class Sheet(NamedTuple):
    """Columns of raw cells, whose index is the row's number in the file.

    Attributes
    ----------
    times : pandas.Index or None
        The rows' times, if the format itself gives them.
    codes : sequence of float
        What the file declares to mean a missing value.
    unknown, blank : sequence of int
        Rows left out of `cells` because they hold only marks such as NA, or nothing.
    spacers : bool
        Whether the blank rows are empty lines, where a missing sample would have had separators.
    """

    cells: pd.DataFrame
    times: pd.Index | None = None
    codes: Sequence[float] = ()
    unknown: Sequence[int] = ()
    blank: Sequence[int] = ()
    spacers: bool = False


def _filled(row: Any) -> list[str]:
    return [text for cell in row if not pd.isna(cell) and (text := str(cell).strip())]


def find_header(rows: list[list[Any]], wanted: Collection[str]) -> tuple[tuple, int]:
    """Return how good the best header among `rows` is, and its place."""
    filled = [_filled(row) for row in rows]
    usual = int(np.median([len(row) for row in filled if row][-20:] or 0))

    def score(row: list[str]) -> tuple:
        names = {plain(cell) for cell in row if not NUMBER.fullmatch(cell) or cell in wanted}
        hits = sum(bool({name, unitless(name), name.rpartition(".")[0]} & {*wanted}) for name in names)
        # It has the most wanted names; failing any, it is the first full row.
        return hits, usual > 1 and len(row) >= usual, hits > 0 and len(row) == usual, len(row) > 0

    scores = [score(row) for row in filled[:HEAD]]
    best = max(scores, default=(0, False, False, False))
    return best, scores.index(best) if scores else 0


def _kind(cell: Any, missing: Collection[str]) -> str:
    text = "" if pd.isna(cell) else str(cell).strip()
    if not text:
        return "blank"
    if MISSING.fullmatch(text) or text in missing:
        return "missing"
    if isinstance(cell, datetime.date) or DATE.fullmatch(text) or TIME_OF_DAY.fullmatch(text):
        return "time"
    return "number" if NUMBER.fullmatch(text) or text.lower() in ("true", "false", "inf", "-inf") else "text"


def _margins(body: pd.DataFrame, names: list[str], path: Path, missing: Collection[str]) -> tuple[int, int]:
    """Return where the data start and stop, between rows of units above and notes or totals below."""
    sample = body.iloc[np.unique(np.linspace(0, len(body) - 1, 50).astype(int))].map(_kind, missing=missing)
    counts = {kind: (sample == kind).sum().to_numpy() for kind in ("time", "number", "text")}
    valued = counts["time"] + counts["number"] > counts["text"] / 2
    named = [names_times(name, k == 0) for k, name in enumerate(names)] + [False] * (len(valued) - len(names))
    clocks = np.flatnonzero(valued & ((counts["time"] > counts["number"]) | named))

    def is_note(place: int, above: bool) -> bool:
        row = body.iloc[place]
        kinds = np.array([_kind(cell, missing) for cell in row])
        label, *_ = filled = _filled(row) or [""]
        if len(clocks) and kinds[clocks[0]] in ("time", "number"):
            return False
        if not {"time", "number"} & set(kinds[valued]):
            dashes = above and not "".join(filled).strip("-–— ")  # the unit of a pure number
            return dashes or "text" in kinds[valued] or "missing" not in kinds[valued]
        if _STATISTIC.fullmatch(plain(label)):
            return not above and (body.iloc[:, np.argmax(kinds != "blank")] == label).sum() <= 1
        if "text" in kinds[valued] and (len(clocks) or ": " in label):
            if list(kinds[valued]).count("text") == 1:  # it could be data with a mistyped time
                warnings.warn(f"row {row.name} of {path} ({label[:40]!r}) is skipped as a note", stacklevel=1)
            return True
        return False

    if not valued.any():
        return 0, len(body)
    start = next((k for k in range(len(body)) if not is_note(k, True)), len(body))
    stop = next((k + 1 for k in range(len(body) - 1, start - 1, -1) if not is_note(k, False)), start)
    return start, stop - _ends_in_sums(body.iloc[start:stop, valued])


def _ends_in_sums(body: pd.DataFrame) -> bool:
    """Return whether the last row is a total that has no label."""
    if len(body) < 6 or not all(map(NUMBER.fullmatch, _filled(body.iloc[-1]))):
        return False
    totals = 0
    for _, cells in body.loc[:, body.iloc[-1].notna()].items():
        values = pd.to_numeric(cells.astype(object), errors="coerce")
        if not np.isclose(values.iloc[-1], values.iloc[:-1].sum(), rtol=1e-6, atol=0):
            return False
        # In one column of small whole numbers it could be chance, unless it also stands out.
        stands_out = abs(values.iloc[-1]) > 2 * values.iloc[:-1].abs().max()
        totals += int(values.iloc[-1] != 0) + int(stands_out)
    return totals > 1


def table(above: list[list[Any]], header: list[Any], body: pd.DataFrame, path: Path, missing: Collection[str]) -> Sheet:
    """Name the columns of the `body` under a `header`, and keep the rows that are data."""
    names = ["" if pd.isna(cell) else str(cell).strip() for cell in header]
    rows = body.index
    body = body.dropna(how="all")
    blank = rows.difference(body.index)
    notes = list(above)
    if len(body):
        column = int(np.argmax(body.notna().any()))
        first = body.iloc[:, column]
        first = first[:0] if first.dtype.kind in "biufmM" else first.dropna()
        labels = texts(first[~first.astype(str).str.match(r"-?\d")])
        comments = labels.index[labels.str.match(r"#(?!\d+$)")]
        notes += body.loc[comments].values.tolist()
        body = body.drop(comments)
    start, stop = _margins(body, names, path, missing) if len(body) else (0, 0)
    if start >= stop:
        raise ValueError(f"{path} has no rows of data")
    headings = [*above[-1:], header, *body.iloc[:start].values.tolist()]
    notes += [*headings[1:], *body.iloc[stop:].values.tolist()]
    body = body.iloc[start:stop]

    # Files that were joined repeat their headings, and long tables have subtotals.
    labels = labels[labels.index.isin(body.index)]
    repeats = labels.index[labels.isin([str(row[column]).strip() for row in headings if len(row) > column])]
    known = [_filled(row) for row in headings]
    subtotals = labels.str.fullmatch(rf"(?:\w+ )?(?:{_TOTAL})(?:\W.*)?", case=False)
    dropped = [row for row in repeats if _filled(body.loc[row]) in known]
    body = body.drop([*dropped, *(labels.index[subtotals] if subtotals.sum() < len(body) / 4 else [])])

    for row in reversed(headings):  # a name in merged cells stands in only one of their rows
        cells = ["" if pd.isna(cell) else str(cell).strip() for cell in row[: len(names)]]
        names[: len(cells)] = [name or cell * names_times(cell, True) for name, cell in zip(names, cells)]
    width = max((k + 1 for k, name in enumerate(names) if name), default=0)
    extra = body.iloc[:, width:].notna().any(axis=1)
    if extra.any():
        raise ValueError(
            f"row {extra.idxmax()} of {path} has more cells than its header's {width}; is a decimal comma unquoted?"
        )
    rest = body.iloc[:, :width]
    for k in sorted(range(width), key=lambda k: body.dtypes.iloc[k].kind not in "biufmM"):  # text is slow to search
        cells = rest.iloc[:, k]
        if cells.dtype.kind in "biufmM":
            rest = rest[cells.isna()]
        else:  # a row of "none" alone is a level of a category
            rest = rest[~(cells.index.isin(texts(cells, missing).index) | cells.isin(["none", "None"]))]
    unknown = rest.index
    if len(unknown) == len(body):
        raise ValueError(f"{path} has no rows of data")
    # A lone column pairs with another file's by position, so even the blanks before its first value count.
    blank = blank[((blank > body.index[0]) | (width == 1)) & (blank < body.index[-1])]
    if len(blank) and len(body) > 2 and np.ptp(np.diff(body.index)) == 0 and body.index[1] > body.index[0] + 1:
        blank = blank[:0]  # double spacing
    codes = declared_codes(" ".join(_filled(row)) for row in notes)
    return Sheet(body.drop(unknown).iloc[:, :width].set_axis(names[:width], axis=1), None, codes, unknown, blank)
