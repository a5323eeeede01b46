"""Named series from one or more files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .cells import Spelling, decimal_marks, numbers, plain, texts, times, unitless
from .formats import Sheet, read_sheets

_CLOCKS = re.compile(r"(date ?time|time ?stamp|time|date|datum|zeit|fecha)( .*)?")
_DATED = re.compile(r"\d{4}\W?[-/QM]\d.*|\d\d?[-/.]\w+[-/.]\d{2,4}\b.*")


class Sources:
    """Files in which to look for `names`. A name may be FILE:COLUMN, with the file's name or stem.

    `time` names the column of times, or is "none". By default it is a first column of dates, or one
    with a name such as "time" or "date".
    """

    def __init__(self, paths: Sequence[Path], names: Iterable[str], time: str | None, spelling: Spelling) -> None:
        self.paths, self.time, self.spelling = paths, time, spelling
        wanted = {plain(self._split(name)[1]) for name in (*names, *[time] * bool(time))}  # type: ignore[arg-type]
        self.sheets = [(path, sheet) for path in dict.fromkeys(paths) for sheet in read_sheets(path, wanted)]
        self._times: dict[int, pd.Index | None] = {}

    def _split(self, name: str) -> tuple[list[Path], str]:
        file, _, column = name.rpartition(":")
        own = [path for path in self.paths if file in (str(path), path.name, path.stem)]
        return (own, column) if own else (list(self.paths), name)

    def _matches(self, name: str) -> list[tuple[int, int]]:
        """Return the sheets and columns that match best: exactly, but for case and accents, or but for a unit."""
        paths, column = self._split(name)
        places = [
            (n, k, str(each))
            for n, (path, s) in enumerate(self.sheets)
            if path in paths
            for k, each in enumerate(s.cells)
        ]
        for reading in str, plain, unitless:
            if found := [
                (n, k) for n, k, each in places if reading(each) == (column if reading is str else plain(column))
            ]:
                return found
        return []

    def has(self, name: str) -> bool:
        """Return whether some file has such a column."""
        return bool(self._matches(name))

    def series(self, name: str, levels: bool = False) -> Any:
        """Return a column of numbers, or of `levels`: a Series if its file has times, and else an array."""
        n, cells, what = self._find(name)
        values = self._levels(cells) if levels else numbers(cells, what, self.spelling.decimal, self._marks(n))
        return self._labelled(values, n, name)

    def covariate(self, name: str) -> Any:
        """Return a column of numbers or times, in which cells may be empty."""
        n, cells, what = self._find(name)
        given = cells.dropna() if cells.dtype.kind in "biufmM" else cells[texts(cells).index]
        return self._labelled(times(given, what, self.spelling, self._marks(n)).reindex(cells.index), n, name)

    def times(self) -> pd.Index:
        """Return the times of the first file."""
        if (found := self._clock(0)) is None:
            raise ValueError(f"{self.paths[0]} has no column of times; give --time")
        return found

    def _labelled(self, values: pd.Series, n: int, name: str) -> Any:
        if n not in self._times:
            self._times[n] = self._clock(n)
        return values.to_numpy() if self._times[n] is None else values.set_axis(self._times[n]).rename(name)

    def _levels(self, cells: pd.Series) -> pd.Series:
        text = texts(cells)
        numeric = pd.to_numeric(text, errors="coerce")
        return (text if numeric.hasnans else numeric).reindex(cells.index)

    def _find(self, name: str) -> tuple[int, pd.Series, str]:
        found = self._matches(name)
        if not found:
            columns = [str(each) for path, sheet in self.sheets if path in self._split(name)[0] for each in sheet.cells]
            raise ValueError(f"there is no column {name!r}; the columns are {', '.join(columns[:30])[:400]}")
        (n, k), (path, sheet) = found[0], self.sheets[found[0][0]]
        if len(found) > 1:
            advice = "rename one" if self.sheets[found[1][0]][0] == path else f"say which, as in {path.stem}:{name}"
            raise ValueError(f"{len(found)} columns are named {name!r}; {advice}")
        return n, sheet.cells.iloc[:, k], f"column {name!r} of {path}"

    def _marks(self, n: int) -> set[str]:
        return set().union(*(decimal_marks(cells) for _, cells in self.sheets[n][1].cells.iloc[:500, :50].items()))

    def _clock(self, n: int) -> pd.Index | None:
        path, sheet = self.sheets[n]
        named = [k for m, k in self._matches(self.time) if m == n] if self.time else []
        if self.time == "none" or (sheet.times is not None and not named):
            return None if self.time == "none" else sheet.times
        # Files that are held apart often call their times by different names.
        found = named or ([] if self.time and not self.has(self.time) else _likely_clocks(sheet))
        if not found and self.time:
            raise ValueError(
                f"{path} has no column {self.time!r}; its columns are {', '.join(map(str, sheet.cells))[:400]}"
            )
        if not found:
            return None
        cells = sheet.cells.iloc[:, found[0]]
        if len(found) > 1 and not named and re.fullmatch(r"\d+:\d\d.*", str(sheet.cells.iloc[0, found[1]])):
            cells = (
                cells.astype(str).str.removesuffix(" 00:00:00") + " " + sheet.cells.iloc[:, found[1]].astype(str)
            ).rename(cells.name)
        values = times(cells, f"column {cells.name!r} of {path}", self.spelling, self._marks(n))
        return pd.Index(values, name=plain(cells.name).replace(" ", "_") or "time")


def _likely_clocks(sheet: Sheet) -> list[int]:
    def dated(cells: pd.Series) -> bool:
        return cells.dtype.kind in "mM" or bool(_DATED.fullmatch(str(cells.iloc[0]).strip()))

    columns = list(enumerate(sheet.cells.items()))
    return [
        k
        for k, (name, cells) in columns
        if dated(cells) or _CLOCKS.fullmatch(plain(name)) or (k == 0 and plain(name) in ("t", "year", "month", "day"))
    ]
