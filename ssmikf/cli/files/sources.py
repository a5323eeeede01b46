"""Named series from one or more files."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...data.conventions import EVERY
from ...data.values.declared import matches
from .cells import Spelling, decimal_marks, levels, numbers, plain, texts, unitless
from .clock import Clock
from .dates import times
from .formats import read_sheets

_MOST_LEVELS = 50  # of a column that is taken for a category unasked


class Sources:
    """Files in which to look for `names`. A name may be FILE:COLUMN, with the file's name or stem.

    `time` names the column in which the times begin, or is "none". By default `Clock` finds it.
    `codes` are the user's missing-value codes by column, with "none" where nothing else is one.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        names: Iterable[str],
        time: str | None,
        spelling: Spelling,
        codes: Mapping[str, list[Any]],
    ) -> None:
        self.paths = paths
        self.names = list(names)
        self.time = time
        self.spelling = spelling
        self.codes = codes
        wanted = {plain(self._split(name)[1]) for name in (*self.names, *filter(None, [time]))}
        self.sheets = [(path, s) for path in dict.fromkeys(paths) for s in read_sheets(path, wanted, spelling.missing)]
        if unknown := {*codes} - {EVERY, *self.names, *(each for name in self.names for each in self.expand(name))}:
            raise ValueError(f"--missing names {unknown.pop()!r}, but the columns in use are {self.names}")
        self._times: dict[int, pd.Index | None] = {}

    def _split(self, name: str) -> tuple[list[Path], str]:
        file, _, column = name.rpartition(":")
        own = [path for path in self.paths if file in (str(path), path.name, path.stem)]
        return (own, column) if own else (list(self.paths), name)

    def _places(self, name: str) -> list[tuple[int, int, str]]:
        """Return the sheet, position and name of each column of the files that `name` may mean."""
        paths = self._split(name)[0]
        sheets = [(n, sheet) for n, (path, sheet) in enumerate(self.sheets) if path in paths]
        return [(n, k, str(column)) for n, sheet in sheets for k, column in enumerate(sheet.cells)]

    def _matches(self, name: str) -> list[tuple[int, int]]:
        """Return the sheets and columns that match best: exactly, but for case and accents, or but for a unit."""
        column = self._split(name)[1]
        places = self._places(name)
        for reading in str, plain, unitless:
            target = column if reading is str else plain(column)
            if found := [(n, k) for n, k, each in places if reading(each) == target]:
                return found
        return []

    def has(self, name: str) -> bool:
        """Return whether some file has such a column."""
        return bool(self._matches(name))

    def expand(self, name: str) -> list[str]:
        """Return the columns that a name stands for: itself, its numbered channels, or those that fit its `*`."""
        column = self._split(name)[1]
        pattern = plain(column)
        fitting = [
            name.removesuffix(column) + each
            for _, _, each in self._places(name)
            if re.fullmatch(rf"{re.escape(pattern)}\.\d+", plain(each)) or fnmatchcase(plain(each), pattern)
        ]
        return [name] if self.has(name) or not fitting else list(dict.fromkeys(fitting))

    def is_categorical(self, name: str) -> bool:
        """Return whether a column holds a few words and no numbers."""
        cells = self._find(name)[1]
        if isinstance(cells.dtype, pd.CategoricalDtype):
            # Stata may label only the codes of a column of numbers.
            return cells.cat.categories.inferred_type not in ("mixed", "mixed-integer")
        if cells.dtype.kind in "biufmM":
            return False
        words = {*texts(cells, self.spelling.missing).str.lower().unique()} - {"true", "false"}
        return 0 < len(words) <= min(_MOST_LEVELS, len(cells) / 2) and all(word[0].isalpha() for word in words)

    def codes_of(self, name: str) -> list[Any]:
        """Return the user's codes for a column."""
        keys = [key for key in self.codes if key in (EVERY, name) or name in self.expand(key)]
        return [code for key in keys for code in self.codes[key]]

    def series(self, name: str, categorical: bool = False, keep_codes: bool = False) -> Any:
        """Return a column of numbers or of categories: a Series if its file has times, and else an array.

        Codes that the file declares become NaN. So do the user's, unless a model is to `keep_codes` for later data.
        """
        n, cells, what = self._find(name)
        if categorical:
            values = levels(cells, self.spelling.missing)
        else:
            values = numbers(cells, what, self.spelling, self._marks(n))
        codes = [*self.sheets[n][1].codes, *([] if keep_codes else self.codes_of(name))]
        return self._labelled(_without(values, codes), n, name)

    def covariate(self, name: str) -> Any:
        """Return a column of numbers or times, in which cells may be empty."""
        n, cells, what = self._find(name)
        given = cells.dropna() if cells.dtype.kind in "biufmM" else cells[texts(cells, self.spelling.missing).index]
        if given.empty:
            raise ValueError(f"{what} is empty")
        values = times(given, what, self.spelling, self._marks(n)).reindex(cells.index)
        return self._labelled(_without(values, [*self.sheets[n][1].codes, *self.codes_of(name)]), n, name)

    def times(self) -> pd.Index:
        """Return the times of the first file."""
        if (found := self._clock(0)) is None:
            raise ValueError(f"{self.paths[0]} has no column of times; give --time")
        return found

    def _labelled(self, values: pd.Series, n: int, name: str) -> Any:
        path, sheet = self.sheets[n]
        if n not in self._times:
            self._times[n] = self._clock(n)
        if self._times[n] is not None:
            return values.set_axis(self._times[n]).rename(name)
        samples = list(sheet.unknown)
        if "" in self.spelling.missing:
            samples += list(sheet.blank)
        elif len(sheet.blank) and not self.spelling.skip_blanks:
            cause = f"{path} has no times, and row {sheet.blank[0]} is blank"
            if not sheet.spacers:
                raise ValueError(
                    f"{cause}; give --missing '' if such rows are missing samples, or --skip-blank-rows if they are not"
                )
            warnings.warn(
                f"{cause}; such rows are skipped, unless --missing '' makes them missing samples", stacklevel=1
            )
        values = values.reindex(values.index.union(samples)) if samples else values
        return values.array if isinstance(values.dtype, pd.CategoricalDtype) else values.to_numpy()

    def _find(self, name: str) -> tuple[int, pd.Series, str]:
        found = self._matches(name)
        if not found and len(several := self.expand(name)) > 1:
            raise ValueError(f"{name!r} stands for {len(several)} columns; name one, such as {several[0]}")
        if not found:
            columns = ", ".join(column for _, _, column in self._places(name)[:30])
            raise ValueError(f"there is no column {name!r}; the columns are {columns[:400]}")
        n, k = found[0]
        path, sheet = self.sheets[n]
        if len(found) > 1:
            advice = "rename one" if self.sheets[found[1][0]][0] == path else f"say which, as in {path.stem}:{name}"
            raise ValueError(f"{len(found)} columns are named {name!r}; {advice}")
        return n, sheet.cells.iloc[:, k], f"column {name!r} of {path}"

    def _marks(self, n: int) -> set[str]:
        return set().union(*(decimal_marks(cells) for _, cells in self.sheets[n][1].cells.iloc[:500, :50].items()))

    def _clock(self, n: int) -> pd.Index | None:
        path, sheet = self.sheets[n]
        if self.time == "none":
            return None
        named = [k for m, k in self._matches(self.time) if m == n] if self.time else []
        if sheet.times is not None and (not named or sheet.cells.columns[named[0]] == sheet.times.name):
            return sheet.times
        series = {k for name in self.names for m, k in self._matches(name) if m == n}
        clock = Clock(sheet.cells, path, self.spelling, self._marks(n), series)
        if named:
            return clock.starting_at(named[0])
        # Files that are held apart often call their times by different names.
        found = None if self.time and not self.has(self.time) else clock.find()
        if found is None and self.time:
            columns = ", ".join(map(str, sheet.cells))
            raise ValueError(f"{path} has no column {self.time!r}; its columns are {columns[:400]}")
        return found


def _without(values: pd.Series, codes: list[Any]) -> pd.Series:
    found = [code for code in codes if code != "none"]
    if not found or values.dtype.kind in "bcmM":
        return values
    numeric = pd.to_numeric(values.astype(object) if values.dtype.kind == "O" else values, errors="coerce")
    return values.mask(np.any([matches(numeric.to_numpy(float, na_value=np.nan), code) for code in found], axis=0))
