"""Named columns of floats from NumPy, pandas or xarray objects."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..kalman.compiled import Array


class Column(NamedTuple):
    """A series. `labels` is None where its rows had no labels, and `named` False where it had no name."""

    name: str
    values: Array
    labels: pd.Index | None
    named: bool


def as_columns(data: Any, stem: str) -> list[Column]:
    """Split `data` into columns; those without a name are called `stem`, or `stem` and a number."""
    pieces = _split(data, stem)
    if not pieces:
        raise ValueError(f"{stem} is empty: it has no columns")
    columns = []
    for number, (label, piece) in enumerate(pieces, 1):
        name = str(label) if label is not None else stem if len(pieces) == 1 else f"{stem}{number}"
        index = piece.index if isinstance(piece, pd.Series) else None
        columns.append(Column(name, _numbers(piece, name, index), index, label is not None))
    name, count = Counter(column.name for column in columns).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}; names must differ")
    return columns


def count_columns(data: Any) -> int:
    """Return how many series `data` holds, without reading them."""
    return len(_split(data, "y"))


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
            return [(data.name, data.to_pandas() if data.dims[0] in data.indexes else data.values)]
        # Time is the dimension so named, or else the longer one.
        across = min(data.dims, key=lambda dim: (dim == "time", data.sizes[dim]))
        labels = data.indexes.get(across, [None] * data.sizes[across])
        return [(label, _split(data.isel({across: k}), stem)[0][1]) for k, label in enumerate(labels)]
    if isinstance(data, pd.Series):
        return [(data.name, data)]
    if isinstance(data, pd.DataFrame):
        return list(data.items())
    if isinstance(data, Mapping):
        return [(name, _single(piece, str(name))[1]) for name, piece in data.items()]
    if isinstance(data, list | tuple) and data and isinstance(data[0], pd.Series | xr.DataArray):
        return [_single(piece, stem) for piece in data]
    array = np.asanyarray(data)
    if array.ndim > 2:
        raise ValueError(f"{stem} must have one or two dimensions, not shape {array.shape}")
    return [(None, column) for column in array.T] if array.ndim == 2 else [(None, array)]


def _single(data: Any, name: str) -> tuple[Any, Any]:
    pieces = _split(data, name)
    if len(pieces) != 1:
        raise ValueError(f"{name!r} must be one series, but has {len(pieces)} columns")
    return pieces[0]


def _numbers(piece: Any, name: str, index: pd.Index | None) -> Array:
    def refuse(bad: Array, what: str) -> None:
        if bad.any():
            row = int(np.argmax(bad))
            label, value = row if index is None else index[row], np.ravel(piece)[row]
            raise ValueError(f"column {name!r} holds {what} ({value}), first at row {label}")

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
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        refuse(np.isnan(values) & cells.notna().to_numpy(), "text")
    refuse(np.isinf(values), "an infinite value")
    return values
