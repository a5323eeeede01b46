"""Complex signals as two real records, which share the real and imaginary parts of the response.

Re y = Re g * Re u + Im g * (-Im u)
Im y = Re g * Im u + Im g * Re u
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..kalman.compiled import Array
from .values.columns import Column, split_columns

PARTS = "real", "imag"


def is_complex(data: Any) -> bool:
    """Return whether any of a user's series holds complex numbers."""
    if data is None or isinstance(data, np.ndarray | pd.Series):
        return data is not None and data.dtype.kind == "c"
    return any(column.values.dtype.kind == "c" for column in split_columns(data, "inputs"))


def part_names(name: str) -> list[str]:
    """Return what the real model calls the two parts of an input's response, or of a regressor's coefficient."""
    return [f"{name}.{part}" for part in PARTS]


def _series(column: Column, values: Array) -> Any:
    return values if column.labels is None else pd.Series(values, column.labels)


def complex_values(column: Column) -> Array:
    """Return a column as complex numbers. One that lacks either part lacks both."""
    if column.values.dtype.kind not in "biufc":
        raise ValueError(f"beside complex signals, column {column.name!r} must hold numbers, not {column.values.dtype}")
    values = np.ma.filled(np.asanyarray(column.values, complex), np.nan)
    if np.isinf(values).any():
        raise ValueError(
            f"column {column.name!r} holds an infinite value, at row {column.label(np.isinf(values).argmax())}"
        )
    return np.where(np.isnan(values), complex(np.nan, np.nan), values)


def output_parts(column: Column) -> list[dict[str, Any]]:
    """Return the output of each record."""
    values = complex_values(column)
    return [{column.name: _series(column, part)} for part in (values.real, values.imag)]


def input_parts(columns: list[Column], phases: Mapping[str, float]) -> list[dict[str, Any] | None]:
    """Return the inputs or regressors of each record, with those that have a phase turned by it."""
    records: list[dict[str, Any]] = [{}, {}]
    for column in columns:
        values = complex_values(column) * np.exp(1j * phases.get(column.name, 0.0))
        for record, pair in zip(records, [(values.real, -values.imag), (values.imag, values.real)]):
            record |= {name: _series(column, part) for name, part in zip(part_names(column.name), pair)}
    return [record or None for record in records]
