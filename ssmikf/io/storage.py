"""The saved file: netCDF-3, with arrays as variables and everything else in one JSON document.

Nothing in it is code. An object is a tag from a fixed list, with its fields. A checksum covers the whole.
The tags and fields are the format: a change to them needs a new FORMAT and a migration.
"""

import dataclasses
import datetime
import json
import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import netcdf_file

from .. import kernels, terms
from ..data.frame import Frame
from ..data.record import Record, Track
from ..data.timeline import Timeline
from ..inference.selection import Request, Rival
from ..kalman.compiled import Array
from ..kernels import Kernel, Sum
from ..terms.noise import Noise
from ..terms.scaling import Scaling, Unit
from ..terms.specification import Specification
from ..terms.term import Term
from ..terms.timed import Line
from .atomic import replacing

FORMAT = 1
_LARGEST = 2**31 - 4  # bytes in one variable
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Frame, Noise, Record, Request, Rival, Scaling, Specification, Timeline, Track, Unit)
}
_TERMS = {name: getattr(terms, name) for name in terms.__all__} | {"Line": Line}


def write(path: str | os.PathLike, state: Mapping[str, Any]) -> None:
    """Save a dict of plain values, arrays, pandas objects and the objects that this module lists."""
    encoder = _Encoder()
    document = json.dumps(encoder(state, "")).encode()
    variables = {"document": np.frombuffer(document, "S1")} | encoder.arrays
    with replacing(path) as draft, netcdf_file(draft, "w", version=2) as file:
        file.title, file.ssmikf_format, file.checksum = "ssmikf results", np.int32(FORMAT), _checksum(variables)
        for name, values in variables.items():
            if values.nbytes > _LARGEST:
                raise ValueError(f"a saved series stops at 2 GB, and one has {values.nbytes / 2**30:.1f}")
            if f"n{len(values)}" not in file.dimensions:
                file.createDimension(f"n{len(values)}", len(values))
            file.createVariable(name, values.dtype, [f"n{len(values)}"])[:] = values


def read(path: str | os.PathLike, own_kernels: Mapping[str, Kernel]) -> dict[str, Any]:
    """Return what `write` was given."""
    with open(path, "rb") as stream:
        try:
            file = netcdf_file(stream, mmap=False)
            version, checksum = int(file.ssmikf_format), file.checksum.decode()
            variables = {name: v.data.astype(v.data.dtype.newbyteorder("=")) for name, v in file.variables.items()}
        except Exception as error:  # a broken header can fail in any way
            raise ValueError(f"{path} is damaged, or was not saved by ssmikf") from error
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, and this release reads up to {FORMAT}; upgrade ssmikf")
    if version < 1 or checksum != _checksum(variables):
        raise ValueError(f"{path} is damaged: its checksum does not match")
    return _Decoder(variables, own_kernels)(json.loads(variables["document"].tobytes()))


def _checksum(variables: Mapping[str, Array]) -> str:
    total = 0
    for name, values in sorted(variables.items()):
        total = zlib.crc32(
            values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes(), zlib.crc32(name.encode(), total)
        )
    return f"{total:08x}"


class _Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._seen: dict[tuple, str] = {}

    def __call__(self, value: Any, name: str) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        tag, fields = self._split(value, name)
        return {"is": tag} | fields

    def _each(self, **fields: Any) -> dict[str, Any]:
        return {name: self(value, name) for name, value in fields.items()}

    def _split(self, value: Any, name: str) -> tuple[str, dict[str, Any]]:
        kind = type(value)
        if _RECORDS.get(kind.__name__) is kind:
            names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
            return kind.__name__, self._each(**{field: getattr(value, field) for field in names})
        if isinstance(value, list | tuple):
            return "tuple" if isinstance(value, tuple) else "list", {"items": [self(each, name) for each in value]}
        if isinstance(value, Mapping):
            return "dict", {"items": [[self(key, name), self(each, name)] for key, each in value.items()]}
        if isinstance(value, range | pd.RangeIndex):
            return kind.__name__, {
                "ends": [value.start, value.stop, value.step],
                "name": self(getattr(value, "name", None), name),
            }
        if isinstance(value, Term):
            return "term", self._each(
                kind=kind.__name__,
                name=value.name,
                column=value.column,
                data=value.data,
                options=value.options,
                delay=value.delay,
            )
        if isinstance(value, Sum):
            return "sum", self._each(parts=value.parts)
        if isinstance(value, Kernel):
            own = kind.__module__.rpartition(".")[0] != kernels.__name__ or isinstance(value, kernels.SSMi)
            return "kernel", self._each(
                name=value.name, values=value.values, own=own, order=getattr(value, "order", None)
            )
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
        if index.dtype.kind in "mM":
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


class _Decoder:
    def __init__(self, variables: Mapping[str, Array], own_kernels: Mapping[str, Kernel]) -> None:
        self.variables, self.own_kernels = variables, own_kernels

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(each) for each in node]
        if not isinstance(node, dict):
            return node
        if node["is"] not in _RECORDS and not (node["is"].isalpha() and hasattr(self, f"_{node['is'].lower()}")):
            raise ValueError(f"the file is damaged: it holds an unknown kind of object, {node['is']!r}")
        fields = {name: self(value) for name, value in node.items() if name != "is"}
        return (_RECORDS.get(node["is"]) or getattr(self, f"_{node['is'].lower()}"))(**fields)

    def _list(self, items: list) -> list:
        return items

    def _tuple(self, items: list) -> tuple:
        return tuple(items)

    def _dict(self, items: list) -> dict:
        return dict(items)

    def _range(self, ends: list[int], name: None) -> range:
        return range(*ends)

    def _rangeindex(self, ends: list[int], name: Any) -> pd.Index:
        return pd.RangeIndex(*ends, name=name)

    def _array(self, variable: str, shape: list[int], wide: bool, dtype: str) -> Array:
        flat = self.variables[variable].astype("<i4").view("<i8") if wide else self.variables[variable]
        return flat[: int(np.prod(shape))].astype(dtype).reshape(shape)

    def _objects(self, values: pd.Index, shape: tuple) -> Any:
        return values if shape else np.asarray(values).reshape(shape)

    def _series(self, values: pd.Index, index: pd.Index, name: Any) -> pd.Series:
        return pd.Series(values, index).rename(name)

    def _index(self, values: Array, name: Any) -> pd.Index:
        return pd.Index(values, name=name)

    def _levels(self, levels: list[pd.Index], name: None) -> pd.Index:
        return pd.MultiIndex.from_arrays(levels)

    def _categories(self, codes: Array, categories: pd.Index, name: Any) -> pd.Index:
        return pd.CategoricalIndex(pd.Categorical.from_codes(codes, categories), name=name)

    def _periods(self, ticks: Array, freq: str, name: Any) -> pd.Index:
        return pd.PeriodIndex.from_ordinals(ticks, freq=freq, name=name)

    def _stamps(self, ticks: Array, dtype: str, zone: str | None, name: Any) -> pd.Index:
        index = pd.Index(ticks.view(dtype), name=name)
        return index.tz_localize("UTC").tz_convert(zone) if zone else index

    def _text(self, codes: Array, distinct: list, name: Any) -> pd.Index:
        return pd.Index(pd.Series([*distinct, None], dtype=object).take(codes).infer_objects(), name=name)

    def _sum(self, parts: tuple) -> Kernel:
        return Sum(*parts)

    def _kernel(self, name: str, values: dict[str, float], own: bool, order: int | None) -> Kernel:
        if not own:
            return (kernels.CATALOGUE[name]() if order is None else kernels.SS(order)).fixed(**values)
        if name not in self.own_kernels:
            raise ValueError(f"the model has your own kernel {name!r}, and a file holds no code; pass it in kernels=")
        return self.own_kernels[name].fixed(**values)

    def _term(self, kind: str, name: str, column: str | None, data: Any, options: dict, delay: int) -> Term:
        term = _TERMS[kind](*[data] * (column is not None), **options, name=name)
        term.column, term.delay = column, delay
        return term
