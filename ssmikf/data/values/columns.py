"""Named columns of floats from arrays, series and tables."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...kalman.compiled import Array
from .declared import without_declared
from .tables import dated, foreign_columns


class Column(NamedTuple):
    """A series.

    Attributes
    ----------
    labels : pandas.Index or None
        None where its rows had no labels.
    named : bool
        Whether the name is the user's.
    blank : ndarray or None
        The rows that held nothing at all, unlike those that held a missing-value code. None if those are all its NaN.
    """

    name: str
    values: Array
    labels: pd.Index | None
    named: bool
    blank: Array | None = None

    @property
    def coded(self) -> int:
        """The number of rows that held a missing-value code."""
        return 0 if self.blank is None else int(np.count_nonzero(np.isnan(self.values) & ~self.blank))

    def written(self) -> "Column":
        """Drop the blank rows."""
        kept = ~(np.isnan(self.values) if self.blank is None else self.blank)
        labels = None if self.labels is None else self.labels[kept]
        return Column(self.name, self.values[kept], labels, self.named)

    def label(self, row: int) -> Any:
        """Return what the user calls a row."""
        return row if self.labels is None else self.labels[row]


def as_columns(data: Any, stem: str) -> list[Column]:
    """Split `data` into columns of floats; those without a name are called `stem`, or `stem` and a number."""
    return [numeric(column) for column in split_columns(data, stem)]


def split_columns(data: Any, stem: str) -> list[Column]:
    """Return the columns of `as_columns` with their values as they were given."""
    pieces = _split(data, stem)
    if not pieces:
        raise ValueError(f"{stem} is empty: it has no columns")
    columns = []
    for number, (label, piece) in enumerate(pieces, 1):
        name = str(label) if label is not None else stem if len(pieces) == 1 else f"{stem}{number}"
        columns.append(Column(name, piece, piece.index if isinstance(piece, pd.Series) else None, label is not None))
    name, count = Counter(column.name for column in columns).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}; names must differ")
    return columns


def count_columns(data: Any) -> int:
    """Return how many series `data` holds, without reading them."""
    refuse_single_row(data, "endog")
    return len(_split(data, "y"))


def refuse_single_row(data: Any, what: str) -> None:
    """Refuse a series that lies along a row, which would be read as many series of one sample."""
    nested = isinstance(data, list) and len(data) == 1 and isinstance(data[0], list | np.ndarray)
    shape: Any = np.shape(data) if nested else getattr(data, "shape", ())
    if len(shape) == 2 and shape[0] == 1 < shape[1] and not isinstance(data, xr.DataArray):
        raise ValueError(f"{what} has shape {shape}, but time runs down the rows; transpose it, or ravel it")


def match_names(columns: list[Column], names: list[str], what: str) -> list[Column]:
    """Put new columns in the order of a model's `names`: by name, or by position if they have none."""
    found = {column.name: column for column in columns if column.named}
    if all(name in found for name in names):
        return [found[name] for name in names]
    if len(columns) == len(names) and (not found or len(names) == 1):
        return [column._replace(name=name) for column, name in zip(columns, names)]
    raise ValueError(f"the model's {what} are {names}, but got {[column.name for column in columns]}")


def _split(data: Any, stem: str) -> list[tuple[Any, Any]]:
    if isinstance(data, xr.DataArray):
        if data.ndim not in (1, 2):
            raise ValueError(f"{stem} must have one or two dimensions, not {data.dims}")
        if data.ndim == 1:
            data = without_declared(data)
            return [(data.name, data.to_pandas() if data.dims[0] in data.indexes else data.values)]
        across = min(data.dims, key=lambda dim: _timeliness(data, dim))
        labels = data.indexes.get(across, [None] * data.sizes[across])
        return [(label, _split(data.isel({across: k}), stem)[0][1]) for k, label in enumerate(labels)]
    if isinstance(data, pd.Series):
        return [(data.name, data)]
    if isinstance(data, pd.DataFrame):
        return list(data.items())
    if isinstance(data, Mapping):
        return [(name, _single(piece, str(name))[1]) for name, piece in data.items()]
    if isinstance(data, pd.Categorical | pd.CategoricalIndex):
        return [(getattr(data, "name", None), pd.Categorical(data))]
    if (columns := foreign_columns(data)) is not None:
        return dated(columns)
    if isinstance(data, list | tuple) and data and _is_series(data[0]):
        return [_single(piece, stem) for piece in data]
    array = np.asanyarray(data)
    if array.ndim > 2:
        raise ValueError(f"{stem} must have one or two dimensions, not shape {array.shape}")
    return [(None, column) for column in array.T] if array.ndim == 2 else [(None, array)]


def _is_series(data: Any) -> bool:
    return isinstance(data, pd.Series | xr.DataArray) or foreign_columns(data) is not None


def _timeliness(data: xr.DataArray, dim: Any) -> tuple[bool, bool, int]:
    """Rank a dimension as the one of time: by its labels, then its name, then its length."""
    index = data.indexes.get(dim)
    dates = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex | xr.CFTimeIndex)
    return dates, str(dim).lower() in ("time", "t", "date"), data.sizes[dim]


def _single(data: Any, name: str) -> tuple[Any, Any]:
    pieces = _split(data, name)
    if len(pieces) != 1:
        raise ValueError(f"{name!r} must be one series, but has {len(pieces)} columns")
    return pieces[0]


def numeric(column: Column) -> Column:
    """Return a column of `split_columns` as floats."""
    name = column.name
    piece: Any = column.values

    def refuse(bad: Array, what: str) -> None:
        if bad.any():
            row = int(np.argmax(bad))
            raise ValueError(f"column {name!r} holds {what} ({np.ravel(piece)[row]}), first at row {column.label(row)}")

    if piece.size == 0:
        raise ValueError(f"column {name!r} is empty")
    if piece.dtype.kind in "cmM":
        raise ValueError(f"column {name!r} must hold real numbers, not {piece.dtype}")
    if isinstance(piece, np.ndarray) and piece.dtype.kind in "biuf":
        values = np.ma.filled(piece.astype(float), np.nan)
    elif piece.dtype.kind in "biuf":
        values = piece.to_numpy(float, na_value=np.nan, copy=True)
    else:
        cells = pd.Series(np.ravel(piece), dtype=object)
        numbers = pd.to_numeric(cells, errors="coerce")
        if numbers.dtype.kind == "c":
            raise ValueError(f"column {name!r} holds complex numbers as objects; convert it by astype(complex)")
        values = numbers.to_numpy(float, na_value=np.nan)
        refuse(np.isnan(values) & cells.notna().to_numpy(), "text")
    refuse(np.isinf(values), "an infinite value")
    return column._replace(values=values)
