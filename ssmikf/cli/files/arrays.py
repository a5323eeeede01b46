"""Files of named arrays: netCDF, MAT and WAV."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data.values.declared import without_declared
from ...extras import needs
from .cells import plain
from .clock import names_times
from .dates import numeric_dates
from .layout import Sheet


def _columns(name: str, values: np.ndarray) -> dict[str, Any]:
    """Return a vector under its name, or the columns of a matrix as name.1, name.2 and so on."""
    values = values.reshape(len(values), -1).astype(values.dtype.newbyteorder("="), copy=False)
    return {name: values[:, 0]} if values.shape[1] == 1 else {f"{name}.{k}": v for k, v in enumerate(values.T, 1)}


def _sheet(columns: dict[str, Any], times: pd.Index | None = None) -> Sheet:
    cells = pd.DataFrame(columns)
    return Sheet(cells.set_axis(cells.index + 1), times)


def _times(variable: xr.Variable, name: str) -> pd.Index:
    """Decode a coordinate. Months and years have no fixed length, so xarray leaves them to us."""
    unit, _, origin = str(variable.attrs.get("units")).partition(" since ")
    if origin and unit.rstrip("s") in ("month", "year"):
        months = np.floor(variable.values * (12 if unit.startswith("y") else 1) + 1e-3).astype(int)
        year, month = map(int, re.findall(r"\d+", f"{origin} 1")[:2])
        return pd.DatetimeIndex((months + 12 * (year - 1970) + month - 1).astype("M8[M]").astype("M8[s]"), name=name)
    if not origin and variable.dtype.kind in "iuf":  # such as 20240131, to which CDO adds the fraction of a day
        whole, fraction = divmod(variable.values, 1) if unit.startswith("day as") else (variable.values, 0)
        found = pd.Index(numeric_dates(pd.Series(whole.astype(f"{whole.dtype.kind}8"), name=name)))
        if found.dtype.kind == "M":
            return (found + pd.to_timedelta(np.round(86_400 * fraction), "s")).rename(name)
    if origin and variable.attrs.get("calendar", "standard") not in ("standard", "gregorian", "proleptic_gregorian"):
        needs("cftime", "netcdf")
    return xr.decode_cf(xr.Dataset(coords={name: (name, variable.values, variable.attrs)})).indexes[name]


def read_netcdf(path: Path, wanted: Collection[str], *_: Any) -> list[Sheet]:
    """Return a sheet for each dimension along which some variable runs."""
    with path.open("rb") as stream:
        classic = stream.read(3) == b"CDF"
    if not classic:
        needs("h5netcdf", "netcdf")
    with xr.open_dataset(
        path, engine="scipy" if classic else "h5netcdf", decode_times=False, decode_timedelta=False
    ) as data:
        variables = {str(name): each for name, each in data.variables.items() if each.ndim}
        vectors = {name: each for name, each in variables.items() if each.ndim == 1}
        clocks = {each.dims[0]: name for name, each in vectors.items() if " since " in str(each.attrs.get("units"))}
        clocks |= {dim: dim for dim in vectors if dim in data.dims and " since " in str(data[dim].attrs.get("units"))}
        asked = {each.dims[0] for name, each in vectors.items() if plain(name) in wanted}
        unlimited = data.encoding.get("unlimited_dims", ())
        ranks = {
            dim: (size > 1, names_times(dim, True), dim in clocks, dim in asked, dim in unlimited, size)
            for dim, size in data.sizes.items()
        }
        stems = {*wanted, *(name.rpartition(".")[0] for name in wanted)}
        patterns = any("*" in name for name in wanted)
        columns: dict[Any, dict[str, Any]] = {}
        for name, raw in variables.items():
            dim, *rest = sorted(raw.dims, key=ranks.__getitem__, reverse=True)
            across = [other for other in rest if raw.sizes[other] > 1]
            if across and not (plain(name) in stems or patterns and len(across) == 1):
                continue  # a grid may be far larger than the series that are wanted
            if len(across) > 1:
                raise ValueError(f"{name!r} of {path} has the dimensions {raw.dims}; select its series first")
            if across and ranks[dim] == ranks[across[0]]:
                raise ValueError(f"nothing in {path} says which of the dimensions {raw.dims} of {name!r} is the time")
            values = without_declared(data[name]).transpose(dim, ...).values
            columns.setdefault(dim, {}).update(_columns(name, values))
        sheets = []
        for dim, own in columns.items():
            clock = clocks.get(dim, dim)
            times = _times(vectors[clock], clock) if clock in vectors else None
            sheets.append(_sheet(own if times is None else own | {clock: times}, times))
    return sheets


def _mat_variables(path: Path) -> Iterator[tuple[str, Any]]:
    from scipy.io import loadmat, matlab

    if matlab.matfile_version(path)[0] < 2:
        pending = list(loadmat(path, simplify_cells=True).items())
        for name, values in pending:
            pending += [(f"{name}.{field}", each) for field, each in values.items()] if isinstance(values, dict) else []
        yield from pending
        return
    h5py = needs("h5py", "netcdf")
    with h5py.File(path) as file:  # version 7.3 is HDF5, with matrices transposed
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            kind = np.bytes_(file[name].attrs.get("MATLAB_class", b"double")).decode()
            numeric = re.fullmatch(r"double|single|logical|u?int\d+", kind) and "MATLAB_empty" not in file[name].attrs
            if numeric and isinstance(file[name], h5py.Dataset) and not name.startswith("#"):
                yield name.replace("/", "."), np.transpose(file[name][()])


def read_mat(path: Path, *_: Any) -> list[Sheet]:
    """Return a sheet for each length of series. A matrix runs along its longer side."""
    by_length: dict[int, dict[str, Any]] = {}
    for name, values in _mat_variables(path):
        if isinstance(values, np.ndarray) and values.dtype.kind in "biufc" and values.squeeze().ndim in (1, 2):
            values = values.squeeze()
            values = values.T if len(values) < len(values.T) else values
            by_length.setdefault(len(values), {}).update(_columns(name, values))
    return [_sheet(columns) for columns in by_length.values()]


def read_wav(path: Path, *_: Any) -> list[Sheet]:
    """Return the channels, with full scale as 1 and time in seconds."""
    from scipy.io import wavfile

    rate, samples = wavfile.read(path)
    if samples.dtype.kind != "f":
        samples = samples / 2.0 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    return [_sheet(_columns(path.stem, samples), pd.Index(np.arange(len(samples)) / rate, name="time_s"))]
