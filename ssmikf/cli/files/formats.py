"""Each kind of file as sheets of raw cells."""

import csv
import datetime
import io
import re
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pandas as pd

from ...extras import needs
from .arrays import read_mat, read_netcdf, read_wav
from .layout import HEAD, Sheet, find_header, table

MAX_BYTES = 4 * 2**30
_SEPARATORS = "\t", ";", "|", ",", " "
_TOA5_CODES = -7999.0, 7999.0  # what a Campbell logger stores for a reading out of range


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":  # the mark of a comment is no column
        lines = [re.sub(r"^\s*[#%]+", "", line).replace("\t", " ") for line in lines]
    readers = (csv.reader([line.strip(" \n")[:100_000]], delimiter=separator, skipinitialspace=True) for line in lines)
    return [next(reader, []) for reader in readers]


def _delimited(path: Path, wanted: Collection[str], missing: Collection[str]) -> list[Sheet]:
    from ftfy import guess_bytes

    text = guess_bytes(path.read_bytes())[0].lstrip("\ufeff").rstrip("\x1a")
    if "\0" in text:
        raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; other formats need their usual suffix")
    stream = io.StringIO(text, newline=None)
    lines = stream.readlines(2**18)[: HEAD + 50]
    possible = [each for each in _SEPARATORS if each == "\t" or any(each in line for line in lines)]
    found = {separator: find_header(_split(lines, separator), wanted) for separator in possible}
    separator = max(found, key=lambda each: found[each][0])
    score, place = found[separator]
    if not any(score):
        raise ValueError(f"{path} is empty")
    stream.seek(sum(map(len, lines[: place + 1])))
    rows = _split(lines, separator)
    footnotes = _split(text[-(2**14) :].splitlines()[1:], separator)
    # The parser reads numbers ten times faster than we do, but only with a decimal point. "1.234" does not show one.
    sample = "".join(lines[place + 1 :])
    points = "," not in sample and re.search(r"(?<![\d.])\d+\.(\d\d?|\d{4,})(?![\d.])", sample)
    typed = '"' not in sample and (separator == "," or points)
    try:
        body = pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(max(map(len, rows[place:] + footnotes)) + 1),
            index_col=False,
            dtype=None if typed else str,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"{path} is not a regular table below its header: {error}") from error
    sheet = table(rows[:place], rows[place], body.set_axis(body.index + place + 2), path, missing)
    if separator == " " and (short := sheet.cells.iloc[:, -1].isna()).any():
        warnings.warn(
            f"row {short.idxmax()} of {path} has fewer cells than its header, and spaces do not show which are "
            "empty; the last are taken to be",
            stacklevel=1,
        )
    if len(sheet.blank) and sheet.cells.shape[1] > 1:
        sheet = sheet._replace(spacers=not re.search(rf'(?m)^[ "]*[{separator}][ "{separator}]*$', stream.getvalue()))
    return [sheet._replace(codes=[*sheet.codes, *_TOA5_CODES]) if "TOA5" in rows[0][:1] else sheet]


def _excel(path: Path, wanted: Collection[str], missing: Collection[str]) -> list[Sheet]:
    calamine = needs("python_calamine", "excel")

    def cell(value: Any) -> Any:
        if isinstance(value, calamine.CellError):  # pandas would make it a blank
            return "#N/A"
        if isinstance(value, datetime.timedelta):
            minutes, seconds = divmod(value.total_seconds(), 60)
            return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        if isinstance(value, datetime.date):
            return pd.Timestamp(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            return int(value)
        return value if str(value).strip() else None

    with calamine.CalamineWorkbook.from_path(path) as book:
        pages = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    grids = [[list(map(cell, row)) for row in page.to_python(False, preserve_errors=True)] for page in pages]
    found = [(grid, *find_header(grid[: HEAD + 50], wanted)) for grid in grids if grid]
    if not found:
        raise ValueError(f"{path} is empty")
    sheets = []
    for grid, _, place in [each for each in found if each[1][0]] or found[:1]:
        body = pd.DataFrame(grid[place + 1 :], range(place + 2, len(grid) + 1))
        sheets.append(table(grid[:place], grid[place], body, path, missing))
    return sheets


def _typed(frame: pd.DataFrame) -> list[Sheet]:
    """Return a table whose columns have types already. An index of times needs no name to count as one."""
    index = frame.index
    if index.name is None and index.nlevels == 1 and index.inferred_type not in ("integer", "string", "empty"):
        frame = frame.rename_axis("time")
    frame = frame.reset_index(
        drop=frame.index.name is None and isinstance(index, pd.RangeIndex) and index.step == 1, allow_duplicates=True
    )
    return [Sheet(frame.set_axis(frame.index + 1))]


def _parquet(path: Path, *_: Any) -> list[Sheet]:
    needs("pyarrow", "parquet")
    return _typed(pd.read_parquet(path))


_READERS: dict[str, Callable[[Path, Collection[str], Collection[str]], list[Sheet]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _excel),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), read_netcdf),
    ".dta": lambda path, *_: _typed(pd.read_stata(path)),
    ".mat": read_mat,
    ".wav": read_wav,
}


def read_sheets(path: Path, wanted: Collection[str], missing: Collection[str]) -> list[Sheet]:
    """Read a file by its suffix. The `plain` names that are `wanted` show where a header is."""
    if path.is_file() and path.stat().st_size == 0:
        raise ValueError(f"{path} is empty")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB")
    try:
        return _READERS.get(path.suffix.lower(), _delimited)(path, wanted, missing)
    except Exception as error:  # each library has errors of its own for a damaged file
        if isinstance(error, ImportError | MemoryError) or getattr(error, "filename", None):
            raise
        raise ValueError(str(error) if str(path) in str(error) else f"{path} cannot be read: {error}") from error
