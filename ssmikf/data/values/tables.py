"""Tables and series of polars, Arrow and their kin, read through narwhals."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import xarray as xr

from ..time.stamps import iso_dates

_OWN = np.ndarray, pd.Series, pd.DataFrame, pd.Index, xr.DataArray, xr.Dataset, dict, list, tuple, int, float, str


def foreign_columns(data: Any) -> list[tuple[str | None, Any]] | None:
    """Return the names and columns of a table or series that narwhals knows, and None for anything else."""
    if type(data).__module__ == "pyarrow.lib":
        import pyarrow as pa

        # narwhals knows Arrow's tables and chunked arrays, but not their pieces, nor an index that pandas stored.
        data = pa.chunked_array([data]) if isinstance(data, pa.Array) else data
        data = pa.table(data) if isinstance(data, pa.RecordBatch) else data
        if isinstance(data, pa.Table) and data.schema.pandas_metadata:
            table = data.to_pandas()
            bare = isinstance(table.index, pd.RangeIndex)
            return [(name, _bare(column) if bare else column) for name, column in table.items()]
    wrapped = None if isinstance(data, _OWN) else nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.Series):
        return [(wrapped.name or None, _values(wrapped))]
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, nw.DataFrame):
        return None
    return [(series.name, _values(series)) for series in wrapped.iter_columns()]


def as_mapping(data: Any) -> Any:
    """Return a table that narwhals knows as a dict of its columns, and anything else unchanged."""
    columns = foreign_columns(data)
    if columns is None or columns[0][0] is None:
        return data
    labelled = dict(dated(columns))
    index = getattr(next(iter(labelled.values())), "index", None)
    return labelled if len(labelled) == len(columns) else labelled | {index.name: index.to_series()}  # type: ignore[union-attr]


def dated(columns: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Label a table's columns by its column of times, since such tables have no index. Without one they stay bare."""
    clocks = {name: index for name, values in columns if (index := _times(values)) is not None}
    if len(clocks) > 1:
        raise ValueError(f"the table has several columns of times, {list(clocks)}; keep the one that labels its rows")
    if not clocks or len(columns) == 1:
        return columns
    clock, index = clocks.popitem()
    index = index.rename(clock)
    return [(name, pd.Series(values).set_axis(index)) for name, values in columns if name != clock]


def _bare(column: pd.Series) -> Any:
    keeps_dtype = isinstance(column.dtype, pd.CategoricalDtype | pd.DatetimeTZDtype)
    return column.array if keeps_dtype else column.to_numpy()


def _values(series: Any) -> Any:
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(series.to_list(), list(dtype.categories))
    if dtype == nw.Categorical:
        # An unordered dictionary lists its levels as the rows met them, so they are sorted instead.
        declared = series.cat.get_categories().to_list() if nw.is_ordered_categorical(series) else None
        return pd.Categorical(series.to_list(), declared if series.implementation.is_pyarrow() else None)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
    return series.to_numpy()


def _times(values: Any) -> pd.Index | None:
    if values.dtype.kind in "mM":
        return pd.Index(values)
    first = values[0] if len(values) and isinstance(values, np.ndarray) else None
    if not (isinstance(first, str) and first[:4].isdigit() and first[4:5] == "-"):
        return None
    dates = iso_dates(pd.Index(values))
    return None if dates.hasnans else dates
