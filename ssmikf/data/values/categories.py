"""Categorical series: a level number a row, and then an indicator for each level but the first."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...kalman.compiled import Array
from .codes import certain, refuse, spelled
from .columns import Column
from .declared import matches

Levels = tuple[str | None, ...]  # the reference comes first; None where that is "no event"
_BLANKS = "", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"
_MAX_TEXT_LEVELS = 100
_NUMBER = re.compile(r"\s*[-+<>$€£.,]*\s*\d")


def is_categorical(column: Column) -> bool:
    """Return whether a column of `split_columns` is a category: by its dtype, or as it holds only a few words."""
    piece: Any = column.values
    if isinstance(piece.dtype, pd.CategoricalDtype) or str(piece.dtype).startswith("dictionary"):
        return True
    if piece.dtype.kind not in "OUT" or piece.ndim == 0:
        return False
    words = _cells(column).dropna().unique()
    # Text that starts like a number, such as "1,5" or "12 mm", is a number that was badly read.
    few = 2 <= len(words) <= min(_MAX_TEXT_LEVELS, len(piece) // 2)
    return few and all(isinstance(word, str) and not _NUMBER.match(word) for word in words)


def joined(columns: Sequence[Column]) -> Column:
    """Return the values of one column in several records as one, if it may be a category."""
    first = columns[0]
    if not is_categorical(first) and first.values.dtype.kind not in "OUT":
        return first
    cells = pd.concat([_cells(column) for column in columns], ignore_index=True)
    categorical = is_categorical(first) and not isinstance(cells.dtype, pd.CategoricalDtype)
    return first._replace(values=cells.astype("category") if categorical else cells, labels=None)


def find_levels(column: Column, codes: tuple[float, ...], screened: bool, events: bool) -> Levels:
    """Return the levels that occur, sorted or in the order that the dtype gives them.

    A list of `events` has no row for "nothing happened", so each of its levels has an effect, unless it is 0.
    """
    present = pd.Categorical(_cells(column)).remove_unused_categories().categories
    levels = [level for level in present if not _coded(level, codes)]
    if screened and (odd := [key for key in map(_key, levels) if isinstance(key, float) and certain(key)]):
        refuse(column._replace(values=pd.to_numeric(_cells(column).astype(object), errors="coerce").to_numpy()), odd)
    names: list[str | None] = [spelled(level) if isinstance(level, float) else str(level) for level in levels]
    if events and names and _key(names[0]) != 0:
        names.insert(0, None)
    if len(names) < 2:
        raise ValueError(f"column {column.name!r} is constant: it has {'one level' if names else 'no values'}")
    return tuple(names)


def numbered(column: Column, levels: Levels, codes: tuple[float, ...]) -> Column:
    """Return each row's place among `levels`. A level is known by its value, whatever its dtype is now."""
    rows, present = _cells(column).factorize()
    places = {_key(level): float(place) for place, level in enumerate(levels) if level is not None}
    places |= {0.0: 0.0} if levels[0] is None else {}
    exact = {level: float(place) for place, level in enumerate(levels)}
    numbers = np.full(len(present) + 1, np.nan)  # the last is for blanks, which factorize numbers -1
    for k, level in enumerate(present):
        if _coded(level, codes):
            continue
        if _key(level) not in places:
            row = column.label(int(np.argmax(rows == k)))
            raise ValueError(
                f"column {column.name!r} has the level {str(level)!r} at row {row}, "
                f"which was not fitted; its levels are {[each for each in levels if each is not None]}"
            )
        numbers[k] = exact.get(level, places[_key(level)])
    return column._replace(values=numbers[rows].reshape(np.shape(column.values)), blank=rows < 0)


def indicator_names(name: str, levels: Levels) -> list[str]:
    """Return the names of a category's inputs or regressors."""
    return [f"{name}[{level}]" for level in levels[1:]]


def indicators(column: Column, levels: Levels) -> list[Column]:
    """Split a column of `numbered` into 0/1 columns, which are missing where it is."""
    unknown: Array = 0 * column.values
    names = indicator_names(column.name, levels)
    return [column._replace(name=name, values=unknown + (column.values == k)) for k, name in enumerate(names, 1)]


def _cells(column: Column) -> pd.Series:
    piece: Any = column.values
    cells = pd.Series(np.ravel(piece) if isinstance(piece, np.ndarray) else piece)
    cells = cells.astype(object) if str(cells.dtype).startswith("dictionary") else cells
    if cells.dtype.kind in "biuf" or isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    return cells.mask(cells.isin(_BLANKS))


def _key(level: Any) -> float | str:
    """Return the same key for 1, 1.0, "1" and True."""
    try:
        return float(spelled(float({"True": 1, "False": 0}.get(level, level))))
    except (TypeError, ValueError, OverflowError):
        return str(level)


def _coded(level: Any, codes: tuple[float, ...]) -> bool:
    key = _key(level)
    return isinstance(key, float) and any(matches(np.array(key), code) for code in codes)
