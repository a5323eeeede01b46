"""Each kind of file as tables of raw cells, whose index is the row's number in the file."""

import csv
import io
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...extras import needs
from .cells import plain, unitless

MAX_BYTES = 4 * 2**30
_HEAD = 100  # rows in which to look for the header
_SEPARATORS = "\t", ";", "|", ",", " "


class Sheet(NamedTuple):
    """Columns of cells, and their times if the format itself gives them."""

    cells: pd.DataFrame
    times: pd.Index | None = None


def _hits(row: list[Any], wanted: Collection[str]) -> int:
    names = {plain(cell) for cell in row}
    return sum(name in wanted or unitless(name) in wanted for name in names)


def _header(rows: list[list[Any]], wanted: Collection[str]) -> tuple[tuple, int]:
    """Return how good the best header among `rows` is, and its place."""
    widths = [sum(cell == cell and str(cell).strip() != "" for cell in row) for row in rows]
    usual = int(np.median(list(filter(None, widths))[-20:] or 0))
    # It has the most wanted names; failing any, it is the first full row.
    scores = [(_hits(row, wanted), usual > 1 and width >= usual, width > 0) for row, width in zip(rows, widths)]
    best = max(scores, default=(0, False, False))
    return best, scores.index(best) if scores else 0


def _named(body: pd.DataFrame, header: list[Any], path: Path) -> Sheet:
    """Name the columns, and drop rows that are blank, comments, repeats of the header, or units under it."""
    names = ["" if cell != cell or cell is None else str(cell).strip() for cell in header]
    width = max((k + 1 for k, name in enumerate(names) if name), default=0)
    body = body.dropna(how="all")
    first = body.iloc[:, 0] if body.size else pd.Series([], dtype=float)
    if first.dtype.kind not in "biufmM":
        text = first.astype(str).str.strip()
        alone = body.iloc[:, 1:].isna().all(axis=1)
        body = body[
            ~(text.str.startswith("#") & (text != "#N/A") | (text == "") & alone | (text == names[0]) & (text != ""))
        ]
        # A note under the table fills only its first cell.
        while width > 1 and len(body) and alone[body.index[-1]] and re.search(r"[^\W\d_]{3}", text[body.index[-1]]):
            body = body.iloc[:-1]
    if (
        len(body)
        and all(isinstance(c, str) and not re.match(r"\W*\d|(?i:\W*nan?$)", c) for c in body.iloc[0].dropna())
        and body.iloc[0].count() > 1
    ):
        body = body.iloc[1:]
    if len(body) == 0:
        raise ValueError(f"{path} has no rows of data")
    extra = body.iloc[:, width:].notna().any(axis=1)
    if extra.any():
        raise ValueError(
            f"row {extra.idxmax()} of {path} has more cells than its header's {width}; is a decimal comma unquoted?"
        )
    return Sheet(body.iloc[:, :width].set_axis(names[:width], axis=1))


def _delimited(path: Path, wanted: Collection[str]) -> list[Sheet]:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; other formats need their usual suffix")
    stream = io.StringIO(text.lstrip("\ufeff"), newline=None)
    lines = [line.rstrip("\n") for line in stream.readlines(2**18)[: 10 * _HEAD]]

    def split(separator: str) -> list[list[str]]:
        return [
            next(csv.reader([line.strip(" ")[:100_000]], delimiter=separator, skipinitialspace=True), [])
            for line in lines
        ]

    splits = {separator: split(separator) for separator in _SEPARATORS}
    found = {separator: _header(rows[:_HEAD], wanted) for separator, rows in splits.items()}
    separator = max(found, key=lambda each: found[each][0])
    place = found[separator][1]
    if not lines or not found[separator][0][2]:
        raise ValueError(f"{path} is empty")
    stream.seek(0)
    for _ in range(place + 1):
        stream.readline()
    header, rows = splits[separator][place], splits[separator][place + 1 :]
    # A file with commas between its cells has decimal points, which the parser reads by itself.
    quick = separator == "," and not any('"' in line for line in lines[place + 1 :])
    options: dict[str, Any] = {
        "sep": r"\s+" if separator == " " else separator,
        "skipinitialspace": True,
        "skip_blank_lines": False,
    }
    try:
        body = pd.read_csv(
            stream,
            header=None,
            names=range(max(map(len, [header, *rows])) + 1),
            index_col=False,
            dtype=None if quick else str,
            low_memory=False,
            **options,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"{path} is not a regular table below its header: {error}") from error
    return [_named(body.set_axis(body.index + place + 2), header, path)]


def _excel(path: Path, wanted: Collection[str]) -> list[Sheet]:
    needs("python_calamine", "excel")
    grids = [
        grid for grid in pd.read_excel(path, None, header=None, engine="calamine", dtype=object).values() if grid.size
    ]
    found = [(grid, *_header(grid.iloc[:_HEAD].values.tolist(), wanted)) for grid in grids]
    found = [each for each in found if each[1][0]] or found[:1]
    return [
        _named(grid.set_axis(grid.index + 1).iloc[k + 1 :].infer_objects(), grid.iloc[k].tolist(), path)
        for grid, _, k in found
    ]


def _parquet(path: Path, wanted: Collection[str]) -> list[Sheet]:
    needs("pyarrow", "parquet")
    table = pd.read_parquet(path)
    if table.index.name is None and table.index.dtype.kind in "mM":
        table = table.rename_axis("time")
    table = table.reset_index(drop=not any(table.index.names))
    return [Sheet(table.set_axis(table.index + 1))]


def _columns(name: str, values: Any) -> dict[str, Any]:
    """Return a vector under its name, or a matrix's series as name.1, name.2 and so on."""
    values = np.squeeze(values)
    if values.ndim == 2:
        return {f"{name}.{k}": each for k, each in enumerate(values if len(values) < len(values.T) else values.T, 1)}
    return {name: values} if values.ndim == 1 else {}


def _sheet(columns: dict[str, Any], times: pd.Index | None = None) -> Sheet:
    table = pd.DataFrame(columns)
    return Sheet(table.set_axis(table.index + 1), times)


def _netcdf(path: Path, wanted: Collection[str]) -> list[Sheet]:
    import xarray as xr

    with path.open("rb") as stream:
        classic = stream.read(3) == b"CDF"
    if not classic:
        needs("h5netcdf", "netcdf")
    sheets = []
    with xr.open_dataset(path, engine="scipy" if classic else "h5netcdf") as data:
        for dim in data.dims:
            along = {
                str(k): v
                for k, v in data.variables.items()
                if v.ndim and max(v.dims, key=lambda d: (d == "time", v.sizes[d])) == dim
            }
            columns = {
                k: column
                for name, v in along.items()
                if v.squeeze().ndim <= 2
                for k, column in _columns(name, v.values).items()
            }
            sheets += [_sheet(columns, data.indexes.get(dim))] if columns else []
    return sheets


def _mat(path: Path, wanted: Collection[str]) -> list[Sheet]:
    from scipy.io import loadmat

    try:
        variables = list(loadmat(path, simplify_cells=True).items())
    except NotImplementedError as error:
        raise ValueError(f"{path} is a version 7.3 MAT file; save it with -v7") from error
    by_length: dict[int, dict[str, Any]] = {}
    for name, values in variables:
        if isinstance(values, dict):
            variables += [(f"{name}.{field}", each) for field, each in values.items()]
        elif isinstance(values, np.ndarray) and values.dtype.kind in "biufc":
            for label, column in _columns(name, values).items():
                by_length.setdefault(len(column), {})[label] = column
    return [_sheet(columns) for columns in by_length.values()]


def _wav(path: Path, wanted: Collection[str]) -> list[Sheet]:
    from scipy.io import wavfile

    rate, samples = wavfile.read(path)
    if samples.dtype.kind != "f":  # full scale is 1, as in a file of floats
        samples = samples / 2.0 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    return [_sheet(_columns(path.stem, samples), pd.Index(np.arange(len(samples)) / rate, name="time_s"))]


_READERS: dict[str, Callable[[Path, Collection[str]], list[Sheet]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _excel),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), _netcdf),
    ".mat": _mat,
    ".wav": _wav,
}


def read_sheets(path: Path, wanted: Collection[str]) -> list[Sheet]:
    """Read a file by its suffix. The `plain` names that are `wanted` show where a header is."""
    if path.is_file() and path.stat().st_size == 0:
        raise ValueError(f"{path} is empty")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB")
    try:
        return _READERS.get(path.suffix.lower(), _delimited)(path, wanted)
    except (ImportError, MemoryError, OSError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(str(error) if str(path) in str(error) else f"{path} cannot be read: {error}") from error
