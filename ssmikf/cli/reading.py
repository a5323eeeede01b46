"""The files that a command's arguments name."""

import argparse
from typing import Any

import pandas as pd

from ..data.conventions import EVERY
from .files.cells import NUMBER, Spelling
from .files.sources import Sources


def missing_codes(settings: list[str]) -> tuple[dict[str, list[Any]], tuple[str, ...]]:
    """Split --missing into numbers and "none" by column, as `FIR` takes them, and words, which only files hold."""
    codes: dict[str, list[Any]] = {}
    words = []
    for setting in settings:
        name, _, code = (part.strip() for part in setting.rpartition("="))
        if code == "none" or NUMBER.fullmatch(code):
            value = code if code == "none" else float(code.replace(",", ".").replace("−", "-"))
            codes.setdefault(name or EVERY, []).append(value)
        else:
            words.append(code)
    return codes, tuple(words)


def open_files(arguments: argparse.Namespace, names: list[str], time: str | None) -> tuple[Sources, dict[str, Any]]:
    """Return the files, and whichever of the weights, exposure and trials are named."""
    sizes = {key: name for key in ("weights", "exposure", "trials") if (name := getattr(arguments, key, None))}
    codes, words = missing_codes(arguments.missing)
    spelling = Spelling(arguments.decimal, arguments.dates, words, arguments.skip_blank_rows)
    sources = Sources(arguments.files, [*names, *sizes.values()], time, spelling, codes)
    return sources, {key: sources.series(name) for key, name in sizes.items()}


def by_unit(series: dict[str, Any], sources: Sources, groups: str) -> dict[str, Any]:
    """Label some columns by (unit, time). In a file without times, each unit's rows are in order."""
    units = pd.Series(sources.series(groups, True)).astype(str)
    times = units.groupby(units).cumcount() if isinstance(units.index, pd.RangeIndex) else units.index
    index = pd.MultiIndex.from_arrays([units, times], names=[groups, times.name or "time"])
    if odd := [name for name, each in series.items() if len(each) != len(index)]:
        raise ValueError(f"column {odd[0]!r} must be in the same table as the groups, {groups!r}")
    return {name: pd.Series(each).set_axis(index) for name, each in series.items()}
