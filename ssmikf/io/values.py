"""Plain values as JSON: containers, arrays, and pandas' indexes and series.

A node is null, a boolean, a finite number, a string, or {"is": tag, field: node, ...}. Every format shares
these tags, so a tag may be added here but never changed.
"""

import datetime
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.time.stamps import plain
from ..kalman.compiled import Array


class Encoder:
    """Turns a value into a node of the document, and collects its `arrays`, which are called after `name`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._seen: dict[tuple, str] = {}

    def __call__(self, value: Any, name: str) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        tag, fields = self._split(value, name)
        return {"is": tag} | fields

    def _each(self, **fields: Any) -> dict[str, Any]:
        return {name: self(value, name) for name, value in fields.items()}

    def _split(self, value: Any, name: str) -> tuple[str, dict[str, Any]]:
        kind = type(value)
        if kind is float:  # JSON has no number for inf or nan
            return "float", {"text": repr(value)}
        if isinstance(value, list | tuple):
            return "tuple" if isinstance(value, tuple) else "list", {"items": [self(each, name) for each in value]}
        if isinstance(value, Mapping):
            return "dict", {"items": [[self(key, name), self(each, name)] for key, each in value.items()]}
        if isinstance(value, range | pd.RangeIndex):
            return "range" if kind is range else "RangeIndex", {
                "ends": [value.start, value.stop, value.step],
                "name": self(getattr(value, "name", None), name),
            }
        if isinstance(value, pd.Series):
            return "series", self._each(values=pd.Index(value), index=value.index, name=value.name)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return "array", self._array(np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else value, name)
        if isinstance(value, np.ndarray | pd.Categorical):
            return "objects", self._each(values=pd.Index(value.ravel()), shape=value.shape)
        if isinstance(value, pd.Index):
            tag, fields = self._index(value)
            return tag, self._each(**fields, name=value.name)
        raise ValueError(
            f"a {kind.__name__} cannot be saved ({value!r}); label rows and levels by numbers, dates or text"
        )

    def _index(self, index: pd.Index) -> tuple[str, dict[str, Any]]:
        if isinstance(index, pd.MultiIndex):
            return "levels", {"levels": [index.get_level_values(k) for k in range(index.nlevels)]}
        if isinstance(index, pd.CategoricalIndex):
            return "categories", {"codes": index.codes, "categories": index.categories}
        if isinstance(index, pd.PeriodIndex):
            return "periods", {"ticks": index.asi8, "freq": index.freqstr}
        if isinstance(index, xr.CFTimeIndex):
            return "calendar", {"ticks": index.asi8, "calendar": index.calendar}
        if index.dtype.kind in "mM":
            index = plain(index)
            tz = getattr(index, "tz", None)
            offset = tz and tz.utcoffset(None)  # a fixed offset's own name may be anything
            zone = tz and str(tz if offset is None else datetime.timezone(offset))
            if zone and zone.startswith("tz"):
                raise ValueError(f"the time zone {zone} cannot be saved; convert to one with a name, such as 'UTC'")
            return "stamps", {"ticks": index.asi8, "dtype": f"{index.dtype.kind}8[{index.unit}]", "zone": zone}
        if index.dtype.kind in "biuf":
            return "index", {"values": index.to_numpy(float, na_value=np.nan) if index.hasnans else np.asarray(index)}
        codes, distinct = index.factorize()
        return "text", {"codes": codes, "distinct": distinct.tolist()}

    def _array(self, values: Array, name: str) -> dict[str, Any]:
        flat = np.ascontiguousarray(values.ravel(), float if values.dtype.kind == "f" else "<i8")
        wide = flat.dtype.kind == "i" and len(flat) > 0 and np.abs(flat + 0.0).max() >= 2**31
        if flat.dtype.kind == "i":  # netCDF-3 stops at 32 bits, so a wider number takes two
            flat = flat.view("<i4") if wide else flat.astype(np.int32)
        key = flat.dtype.kind, len(flat), zlib.crc32(flat.data)
        if key not in self._seen or self.arrays[self._seen[key]].tobytes() != flat.tobytes():
            self._seen[key] = f"{name or 'values'}_{len(self.arrays)}"
            self.arrays[self._seen[key]] = flat if len(flat) else np.zeros(1, flat.dtype)  # an empty axis is special
        return {
            "variable": self._seen.pop(key) if len(flat) == 0 else self._seen[key],
            "shape": values.shape,
            "wide": bool(wide),
            "dtype": values.dtype.name,
        }


class Decoder:
    """Turns a node of the document back into a value. `readers` holds a function of its fields for each tag."""

    def __init__(self, variables: Mapping[str, Array]) -> None:
        self.variables = variables
        self.readers = _READERS | {"array": self._array}

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(each) for each in node]
        if not isinstance(node, dict):
            return node
        if node["is"] not in self.readers:
            raise ValueError(f"the file is damaged: it holds an unknown kind of object, {node['is']!r}")
        return self.readers[node["is"]](**{name: self(value) for name, value in node.items() if name != "is"})

    def _array(self, variable: str, shape: list[int], wide: bool, dtype: str) -> Array:
        flat = self.variables[variable].astype("<i4").view("<i8") if wide else self.variables[variable]
        return flat[: int(np.prod(shape))].astype(dtype).reshape(shape)


def _stamps(ticks: Array, dtype: str, zone: str | None, name: Any) -> pd.Index:
    index = pd.Index(ticks.view(dtype), name=name)
    return index.tz_localize("UTC").tz_convert(zone) if zone else index


def _calendar(ticks: Array, calendar: str, name: Any) -> pd.Index:
    epoch = xr.date_range("1970-01-01", periods=1, calendar=calendar, use_cftime=True)[0]
    return xr.CFTimeIndex([epoch + datetime.timedelta(microseconds=tick) for tick in ticks.tolist()], name=name)


def _text(codes: Array, distinct: list, name: Any) -> pd.Index:
    return pd.Index(pd.Series([*distinct, None], dtype=object).take(codes).infer_objects(), name=name)


_READERS: dict[str, Callable[..., Any]] = {
    "float": lambda text: float(text),
    "list": lambda items: items,
    "tuple": lambda items: tuple(items),
    "dict": lambda items: dict(items),
    "range": lambda ends, name: range(*ends),
    "RangeIndex": lambda ends, name: pd.RangeIndex(*ends, name=name),
    "objects": lambda values, shape: values if shape else np.asarray(values).reshape(shape),
    "series": lambda values, index, name: pd.Series(values, index).rename(name),
    "index": lambda values, name: pd.Index(values, name=name),
    "levels": lambda levels, name: pd.MultiIndex.from_arrays(levels),
    "categories": lambda codes, categories, name: pd.Index(pd.Categorical.from_codes(codes, categories), name=name),
    "periods": lambda ticks, freq, name: pd.PeriodIndex.from_ordinals(ticks, freq=freq, name=name),
    "stamps": _stamps,
    "calendar": _calendar,
    "text": _text,
}
