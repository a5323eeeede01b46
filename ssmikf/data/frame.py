"""The rows of a regression: columns by name, matched by label, and where each row lies in time."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..kalman.compiled import Array
from .conventions import Conventions
from .time.stamps import as_stamps, plain
from .time.timeline import ON_GRID, Timeline, check_horizon
from .values.codes import customary
from .values.columns import as_columns, split_columns
from .values.declared import without_declared
from .values.tables import dated, foreign_columns


def series_of(data: Any, name: str) -> Any:
    """Return one column as a Series if it has labels, and otherwise as an array."""
    if (columns := foreign_columns(data)) is not None:
        if len(columns := dated(columns)) != 1:
            raise ValueError(f"{name!r} must be one series, but has {len(columns)} columns")
        data = columns[0][1]
    if isinstance(data, xr.DataArray):
        data = without_declared(data)
        data = data.to_pandas() if data.ndim == 1 and data.dims[0] in data.indexes else data.values
    if not isinstance(data, pd.Series | pd.DataFrame | pd.Index | pd.Categorical):
        data = np.asanyarray(data)
    if data.ndim == 2 and data.shape[1] == 1:
        data = data.iloc[:, 0] if isinstance(data, pd.DataFrame) else data[:, 0]
    if data.ndim > 1:
        raise ValueError(f"{name!r} must be one series, but has shape {data.shape}")
    return data


def same_series(one: Any, other: Any) -> bool:
    """Return whether two columns hold the same values under the same labels."""
    return one is other or pd.Series(one).equals(pd.Series(other))


def as_covariate(values: Any, name: str) -> pd.Index:
    """Return values as numbers, dates, periods or durations. They may repeat or be missing."""
    index = plain(pd.Index(values))
    if isinstance(index, pd.PeriodIndex | xr.CFTimeIndex) or index.dtype.kind in "mM" or index.dtype == np.int64:
        return index
    if index.dtype.kind in "biuf" or pd.to_numeric(index.dropna()[:1], errors="coerce").notna().all():
        return pd.Index(as_columns(pd.Series(values, name=name), name)[0].values)
    codes, distinct = index.factorize()
    return as_stamps(distinct, name).take(codes, allow_fill=True, fill_value=pd.NaT)


class Axis(NamedTuple):
    """A covariate's scale, in steps from its smallest value. On a `lattice` the data lie at whole steps."""

    timeline: Timeline
    lattice: bool
    labels: pd.Index  # the distinct values, sorted
    name: str

    @classmethod
    def of(cls, values: pd.Index, name: str) -> "Axis":
        """Find the scale of `values`, which come from `as_covariate`."""
        labels = values.dropna()
        labels = labels if labels.is_monotonic_increasing else labels.sort_values()
        labels = labels[np.append(True, labels[1:] != labels[:-1])[: len(labels)]]
        if len(labels) < 2:
            raise ValueError(f"{name!r} is constant, so it says nothing about a curve")
        return cls(*Timeline.through(labels, name), labels, name)

    def read(self, values: pd.Index) -> Array:
        """Return the position of each value; NaN where it is missing."""
        if isinstance(self.labels, pd.PeriodIndex) and isinstance(values, pd.DatetimeIndex):
            values = values.to_period(self.labels.freq)
        if values.hasnans:
            positions = np.full(len(values), np.nan)
            positions[values.notna()] = self.read(values.dropna())
            return positions
        positions = self.timeline.exact(values, self.name)
        if self.lattice:
            whole = np.rint(positions)
            np.copyto(positions, whole, where=np.abs(positions - whole) < ON_GRID)
        return positions

    def ahead(self, steps: int) -> pd.Index:
        """Return the labels that follow the last."""
        check_horizon(steps, len(self.labels))
        return self.timeline.labels(self.read(self.labels[-1:]) + np.arange(1, steps + 1))


@dataclass(frozen=True)
class Frame:
    """`length` rows, labelled by `index` if any column had labels. `clock` names the column that holds their times."""

    columns: Mapping[str, Any]
    index: pd.Index | None
    length: int
    clock: str | None = None
    first: int = 0  # the time of the first row, if there are no labels
    unlabelled: bool = False  # the user gave none, and `index` only holds positions
    conventions: Conventions = field(default_factory=Conventions)  # by the user's names for the columns

    @classmethod
    def of(cls, columns: Mapping[str, Any], clock: str | None = None, first: int = 0) -> "Frame":
        """Return the rows of the first column that is not a single value."""
        columns = {name: series_of(data, name) for name, data in columns.items()}
        series = [data for data in columns.values() if data.ndim]
        length = len(series[0]) if series else 1
        if length == 0:
            raise ValueError(f"column {next(iter(columns))!r} is empty")
        labelled = (data.index for data in series if isinstance(data, pd.Series) and len(data) == length)
        return cls(columns, next(labelled, None), length, clock, first)

    def column(self, name: str) -> Any:
        """Return a column's value in each row; missing where it has no such label."""
        if name not in self.columns:
            raise ValueError(f"no values are given for {name!r}; the data have {list(self.columns)}")
        data = self.columns[name]
        if data.ndim == 0:
            return np.full(self.length, data)
        if isinstance(data, pd.Series) and self.index is not None and not data.index.equals(self.index):
            if not data.index.is_unique:
                raise ValueError(f"{name!r} has the label {data.index[data.index.duplicated()][0]!r} twice")
            if not self.index.isin(data.index).any():
                raise ValueError(f"{name!r} (from {data.index[0]}) and the rows (from {self.index[0]}) have no overlap")
            return data.reindex(self.index)
        if len(data) != self.length:
            raise ValueError(
                f"{name!r} has {len(data)} rows and {self.length} are needed; "
                "series of different lengths need labels to be aligned by"
            )
        return data

    def numbers(self, name: str) -> Array:
        """Return a column as floats."""
        data = self.column(name)
        return as_columns({name: data if isinstance(data, pd.Series) else np.asanyarray(data)}, name)[0].values

    def covariate(self, name: str) -> pd.Index:
        """Return a column as numbers, dates, periods or durations."""
        return as_covariate(self.column(name), name)

    @property
    def labelled(self) -> bool:
        """Whether results go back with labels."""
        return self.index is not None and not self.unlabelled

    @property
    def labels(self) -> pd.Index:
        """The rows' labels, or their numbers."""
        return pd.RangeIndex(self.first, self.first + self.length) if self.index is None else self.index

    @cached_property
    def times(self) -> pd.Index:
        """When each row was observed."""
        return self.covariate(self.clock) if self.clock else as_covariate(self.labels, "the index")

    def without_codes(self, conventions: Conventions, names: Mapping[str, str]) -> "Frame":
        """Put NaN for the codes in some columns, which `names` maps to the user's names, and refuse undeclared ones."""
        columns = dict(self.columns)
        extents = {}
        for key, name in names.items():
            data = columns.get(key)
            if data is None or data.ndim == 0 or data.dtype.kind not in "iuf":
                continue
            column = conventions.read(split_columns({name: data}, name)[0])
            # Nothing lagged shows whether a value is real, so only the usual kinds of code are refused.
            extents[name] = conventions.screened(column, lambda value: value > 0 and not customary(value))
            if column.coded:
                labelled = isinstance(data, pd.Series)
                columns[key] = pd.Series(column.values, data.index, name=data.name) if labelled else column.values
        return replace(self, columns=columns, conventions=replace(conventions, extents=extents | conventions.extents))

    def updated(self, name: str, data: Any) -> "Frame":
        """Return the frame with one more column, unless that is None."""
        return self if data is None else replace(self, columns={**self.columns, name: series_of(data, name)})

    def wrap(self, values: Array, name: str) -> Any:
        """Return a value or a row of them for each row: as pandas if the data were labelled, and unchanged if not."""
        if not self.labelled:
            return values
        return pd.Series(values, self.index, name=name) if values.ndim == 1 else pd.DataFrame(values, self.index)

    def followed_by(self, later: "Frame", histories: Collection[str | None], defaults: Mapping[str, Any]) -> "Frame":
        """Return the frame with more rows. Series among the `histories` keep what they have under other labels."""
        index = None if self.index is None else self.index.append(later.labels)
        frames = [
            replace(each, columns={k: np.asarray(v) for k, v in defaults.items()} | dict(each.columns))
            for each in (self, later)
        ]
        columns: dict[str, Any] = {}
        for name in [*self.columns, *(name for name in defaults if name in later.columns)]:
            old = frames[0].columns[name]
            if name in histories and isinstance(old, pd.Series) and self.clock is None:
                new = later.columns.get(name, old[:0])
                new = new if isinstance(new, pd.Series) else pd.Series(later.column(name), later.labels)
                columns[name] = new.combine_first(old).rename(old.name)
                continue
            old, new = (pd.Series(each.column(name)) for each in frames)
            if isinstance(old.dtype, pd.CategoricalDtype):  # its order says which level is the reference
                old = old.cat.add_categories(pd.Index(new.dropna().unique()).difference(old.cat.categories))
                new = pd.Series(pd.Categorical(new.to_numpy(), dtype=old.dtype))
            both = pd.concat([old, new]).rename(old.name)
            columns[name] = pd.Index(both) if index is None else both.set_axis(index)
        return replace(self, columns=columns, index=index, length=self.length + later.length)
