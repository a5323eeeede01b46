"""A panel: the same series in each of many units, held long, by (unit, time)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..kalman.compiled import Array
from .continuation import later_output
from .conventions import Conventions
from .time.stamps import as_stamps
from .time.timeline import Timeline
from .values.codes import customary
from .values.columns import Column, match_names, numeric, split_columns


@dataclass(frozen=True)
class Panel:
    """Every series is labelled by (unit, time).

    Attributes
    ----------
    sizes : Series or float
        The weights, exposure or trials of the output's rows.
    labels : Index or None
        What the user calls those rows.
    """

    output: pd.Series
    inputs: dict[str, pd.Series]
    exog: dict[str, pd.Series]
    sizes: Any
    labels: pd.Index | None
    conventions: Conventions

    @classmethod
    def read(cls, endog: Any, inputs: Any, exog: Any, groups: Any, sizes: Any, conventions: Conventions) -> "Panel":
        """Read the arguments of `FIR` that have these names."""
        if inputs is None:
            raise ValueError("inputs are required")
        (output,) = split_columns(endog, "y")
        rows = _rows(output, groups)
        tables = split_columns(inputs, "u"), [] if exog is None else split_columns(exog, "x")
        conventions = conventions.settled(output, *tables)
        output = conventions.read_output(output)
        conventions.screened(output, _unusual)
        panel = cls(pd.Series(output.values, rows, name=output.name), {}, {}, 1.0, output.labels, conventions)
        inputs, exog = (panel._series(table, rows, output.labels) for table in tables)
        return replace(panel, inputs=inputs, exog=exog, sizes=panel.sized(sizes, rows, output.labels))

    def _long(self, column: Column, rows: pd.MultiIndex, labels: pd.Index | None) -> pd.Series:
        """Label a column by (unit, time). `labels` are the user's for the `rows`. One by time alone is shared."""
        own = column.labels
        if own is None or (labels is not None and own.equals(labels)):
            if column.values.ndim and len(column.values) != len(rows):
                raise ValueError(f"{column.name!r} has {len(column.values)} rows and {len(rows)} are needed")
            return pd.Series(column.values + np.zeros(len(rows)), rows)
        if not own.is_unique:
            raise ValueError(f"{column.name!r} has the label {own[own.duplicated()][0]!r} twice")
        if own.nlevels > 1:
            if own.nlevels > 2 or set(own.names) != set(rows.names):
                raise ValueError(f"{column.name!r} has the levels {own.names}, and the output {rows.names}")
            swapped = (labels if own.names[0] == own.names[1] and labels is not None else own).names != rows.names
            return pd.Series(column.values, own.swaplevel() if swapped else own)
        if labels is not None and _numbers_rows(labels):
            return pd.Series(column.values, own).reindex(labels).set_axis(rows)
        everywhere = pd.MultiIndex.from_product([rows.unique(0), own], names=rows.names)
        return pd.Series(np.tile(column.values, len(rows.unique(0))), everywhere)

    def _series(self, columns: list[Column], rows: pd.MultiIndex, labels: pd.Index | None) -> dict[str, pd.Series]:
        out: dict[str, pd.Series] = {}
        for column in map(self.conventions.read, columns):
            if np.isnan(column.values).all():
                raise ValueError(f"column {column.name!r} is empty: every value is missing")
            if column.values.ndim:
                self.conventions.screened(column, _unusual)
            out |= {each.name: self._long(each, rows, labels) for each in self.conventions.expanded(column)}
        return out

    def sized(self, sizes: Any, rows: pd.MultiIndex, labels: pd.Index | None = None) -> Any:
        """Return the weights, exposure or trials of some rows, or the one number that holds for them all."""
        if sizes is None or np.isscalar(sizes):
            return 1.0 if sizes is None else float(sizes)  # type: ignore[arg-type]
        return self._long(numeric(split_columns(sizes, "the sizes")[0]), rows, labels).reindex(rows)

    def continued(self, inputs: Any, exog: Any, rows: pd.MultiIndex, labels: pd.Index | None = None) -> "Panel":
        """Return the panel with further values. Those without labels, or with `labels`, are for the `rows`."""
        changes = {}
        for what, data in ("inputs", inputs), ("exog", exog):
            held = getattr(self, what)
            names = self.conventions.sources(held)
            if data is not None:
                columns = split_columns(dict.fromkeys(names, data) if np.isscalar(data) else data, what)
                new = self._series(match_names(columns, names, what), rows, labels)
                past = {name: each[each.index.isin(self.output.index)] for name, each in held.items()}
                changes[what] = {k: past[k].combine_first(new[k]).combine_first(held[k]) for k in held}
        return replace(self, **changes)  # type: ignore[arg-type]

    def _other_output(self, endog: Any, groups: Any) -> tuple[pd.Series, pd.Index | None]:
        """Read more values of the output, and the user's labels for them. By default `groups` is the same level."""
        (output,) = match_names(split_columns(endog, "y"), [str(self.output.name)], "outputs")
        output = later_output(output, self.conventions)
        names = self.output.index.names
        if groups is None and (output.labels is None or output.labels.nlevels < 2):
            raise ValueError("the new rows need a MultiIndex of unit and time, or groups= with a label for each")
        if groups is None:
            swapped = self.labels is not None and self.labels.nlevels == 2 and not self.labels.equals(self.output.index)
            groups = names[0] if names[0] and names[0] in output.labels.names else int(swapped)  # type: ignore[union-attr]
        return pd.Series(output.values, _rows(output, groups).set_names(names), name=self.output.name), output.labels

    def other(self, endog: Any, inputs: Any, exog: Any, groups: Any, sizes: Any) -> "Panel":
        """Read another panel of the same series, which stands alone."""
        output, labels = self._other_output(endog, groups)
        tables = []
        for what, data in ("inputs", inputs), ("exog", exog):
            names = self.conventions.sources(getattr(self, what))
            if names and data is None:
                raise ValueError(f"the new rows need {what}: {names}")
            columns = [] if data is None else match_names(split_columns(data, what), names, what)
            tables.append(self._series(columns, output.index, labels))
        out = Panel(output, tables[0], tables[1], self.sized(sizes, output.index, labels), labels, self.conventions)
        if out.timeline.comparable(self.timeline):
            self.timeline.offset(out.timeline)  # refuses another step
        return out

    def appended(self, endog: Any, inputs: Any, exog: Any, groups: Any, sizes: Any) -> "Panel":
        """Return the panel with more rows. Those that are only numbered follow their unit's last."""
        new, labels = self._other_output(endog, groups)
        if labels is None or _numbers_rows(labels):
            units, times = self.locate(self.output.index, str(new.name))
            ends = np.append(pd.Series(times).groupby(units).max() + 1, 0)
            later = ends[self.units.get_indexer(new.index.get_level_values(0))] + new.index.get_level_values(1)
            levels = new.index.get_level_values(0), self.timeline.labels(later.to_numpy())
            new.index = pd.MultiIndex.from_arrays(levels, names=new.index.names)
        rows = new.index
        if (again := rows.isin(self.output.index)).any():
            raise ValueError(f"the panel has a row for {rows[again][0]} already")
        longer = self.continued(inputs, exog, rows, labels)
        for name, series in (longer.inputs | longer.exog).items():
            if not rows.isin(series.dropna().index).any():
                raise ValueError(f"{name!r} is not known in the new rows")
        output = pd.concat([self.output, new])
        sizes = self.sized(sizes, rows, labels)
        if np.ndim(sizes) or np.ndim(self.sizes) or sizes != self.sizes:
            sizes = pd.concat([pd.Series(self.sizes, self.output.index), pd.Series(sizes, rows)])
        if labels is None or self.labels is None or labels.names != self.labels.names:
            labels = None if self.labels is None else output.index
        else:
            labels = self.labels.append(labels)
        return replace(longer, output=output, sizes=sizes, labels=labels)

    @cached_property
    def units(self) -> pd.Index:
        """The labels of the units, sorted."""
        return self.output.index.unique(0).sort_values()

    @cached_property
    def timeline(self) -> Timeline:
        """The grid of the first input."""
        name, series = next(iter(self.inputs.items()))
        return Timeline.infer(as_stamps(series.index.unique(1), name), name)

    def locate(self, index: pd.MultiIndex, name: str) -> tuple[Array, Array]:
        """Return the number of each row's unit, or -1 if the output has no such unit, and its position in time."""
        index = index.remove_unused_levels()
        if index.codes[1].min() < 0:
            raise ValueError(f"a row of {name!r} has no time stamp")
        positions = self.timeline.locate(as_stamps(index.levels[1], name), name)
        return self.units.get_indexer(index.levels[0])[index.codes[0]], positions[index.codes[1]]

    def ahead(self, steps: int) -> pd.MultiIndex:
        """Return the labels of so many rows after each unit's last."""
        units, times = self.locate(self.output.index, str(self.output.name))
        later = pd.Series(times).groupby(units).max().to_numpy()[:, None] + np.arange(1, steps + 1)
        distinct, which = np.unique(later.ravel(), return_inverse=True)
        levels = self.units.repeat(steps), self.timeline.labels(distinct)[which]
        return pd.MultiIndex.from_arrays(levels, names=self.output.index.names)


def stacked_trials(
    endog: xr.DataArray, inputs: dict[str, Any], options: dict[str, Any], dim: str
) -> tuple[xr.DataArray, dict[str, Any], dict[str, Any]]:
    """Return the arguments of `fit_many` with the dimension `groups` folded into that of time, as a panel's rows."""
    trial = options["groups"]
    if not isinstance(trial, str) or trial == dim or trial not in endog.dims:
        raise ValueError(f"groups must name a dimension of trials, among {endog.dims}, not {trial!r}")

    def stacked(data: Any) -> Any:
        if isinstance(data, np.ndarray) and data.shape == (endog.sizes[dim],):
            return pd.Series(data, endog.get_index(dim))
        if not isinstance(data, xr.DataArray):
            return data
        bare = [name for name in (trial, dim) if name in data.dims and name not in data.indexes]
        data = data.assign_coords({name: endog[name].values for name in bare})
        return data.rename({dim: f"{dim}#"}).stack({dim: [trial, f"{dim}#"]}) if trial in data.dims else data

    inputs = {name: stacked(each) for name, each in inputs.items()}
    inputs |= {k: each.to_pandas() for k, each in inputs.items() if isinstance(each, xr.DataArray) and each.ndim < 2}
    shared = {name: stacked(options.get(name)) for name in ("exog", "weights", "exposure", "trials")}
    return stacked(endog), inputs, options | shared | {"groups": 0}


def _unusual(value: float) -> bool:
    """Nothing lagged shows whether a value is real, so only the usual kinds of code are refused."""
    return value > 0 and not customary(value)


def _numbers_rows(labels: pd.Index) -> bool:
    """Return whether labels count the rows of a table, and are no times that the units share."""
    return labels.nlevels == 1 and labels.dtype.kind in "iu" and labels.is_unique


def _rows(output: Column, groups: Any) -> pd.MultiIndex:
    """Return the (unit, time) of each row of the output."""
    labels = output.labels
    if labels is not None and labels.nlevels > 2:
        raise ValueError(f"a panel is labelled by unit and time, but the index has the levels {labels.names}")
    if np.ndim(groups) == 0:
        levels = {} if labels is None or labels.nlevels < 2 else {0: 0, 1: 1, labels.names[0]: 0, labels.names[1]: 1}
        if labels is None or groups not in levels:
            raise ValueError(f"groups must be a level of endog's MultiIndex or a label for each row, not {groups!r}")
        rows = labels.swaplevel() if levels[groups] else labels
    else:
        if isinstance(groups, pd.Series) and labels is not None and not groups.index.equals(labels):
            groups = groups.reindex(labels)
        if len(groups) != len(output.values):
            raise ValueError(f"groups has {len(groups)} labels, and the output {len(output.values)} rows")
        units = pd.Index(groups)
        if labels is not None and labels.nlevels == 2:
            same = [k for k in range(2) if np.array_equal(labels.get_level_values(k), units)]
            return _rows(output, same[0] if same else "labels that are neither level")
        times = pd.RangeIndex(len(units)) if labels is None else labels
        if _numbers_rows(times):
            within = pd.Series(times).groupby(units.factorize()[0])
            counts = within.transform("size")
            # A unit's rows may lie together, perhaps with some dropped, or among those of the others.
            together = (within.transform("max") - within.transform("min") < 1.5 * counts).mean() > 0.5
            times = pd.Index(times - within.transform("min") if together else within.rank() - 1, dtype=int)
        rows = pd.MultiIndex.from_arrays([units, times], names=[units.name or "unit", times.name or "time"])
    if rows.codes[0].min() < 0:
        raise ValueError(f"row {output.label(int(rows.codes[0].argmin()))} belongs to no group")
    if not rows.is_unique:
        raise ValueError(f"{output.name!r} has two rows for {rows[rows.duplicated()][0]}")
    return rows
