"""The command's tables and pictures."""

import argparse
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from ..extras import needs
from ..io.atomic import replacing
from ..io.markup import as_text
from .arguments import is_wav


def check_targets(arguments: argparse.Namespace) -> None:
    """Refuse, before any work is done, to write where it would fail or would destroy something."""
    targets = [path for name in ("save", "plot", "table", "wav") if (path := getattr(arguments, name, None))]
    sources = [*arguments.files, *filter(None, [getattr(arguments, "model", None)])]
    for target, other in [*itertools.product(targets, sources), *itertools.combinations(targets, 2)]:
        if target.resolve() == other.resolve() or (target.exists() and other.exists() and target.samefile(other)):
            raise ValueError(f"{target} is given twice, and would be overwritten")
    for target in targets:
        if target.is_dir() or not target.parent.is_dir():
            raise ValueError(f"{target} cannot be written: it is a folder, or its folder does not exist")
    if arguments.table and arguments.table.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise ValueError(f"--table writes text, so {arguments.table} must end in .csv, .tsv or .txt")
    if (wav := getattr(arguments, "wav", None)) and not is_wav(wav):
        raise ValueError(f"--wav writes WAV, so {wav} must end in .wav")
    if arguments.plot:
        needs("matplotlib", "plot").use("agg")
        kinds = needs("matplotlib.backend_bases", "plot").FigureCanvasBase.get_supported_filetypes()
        if arguments.plot.suffix[1:].lower() not in kinds:
            raise ValueError(f"{arguments.plot} must end in a picture's suffix, such as .png, .pdf or .svg")


def _as_text(value: Any) -> Any:
    return as_text(value) if isinstance(value, str) else value


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    """Write a table with its index, to standard output if there is no path."""
    table = table.reset_index().rename(columns=_as_text)
    for k, (_, column) in enumerate(table.items()):
        if column.dtype.kind not in "biufmM":
            table.isetitem(k, column.astype("category").map(_as_text, na_action="ignore"))
    if path is None:
        table.to_csv(sys.stdout, index=False, float_format="%.8g", lineterminator="\n")
        return
    with replacing(path) as draft:
        table.to_csv(draft, index=False, sep="\t" if path.suffix.lower() == ".tsv" else ",")


def write_plot(draw: Callable[[], Any], path: Path | None) -> None:
    """Draw a figure and save it, if there is a path."""
    if path:
        figure = draw()
        with replacing(path) as draft:
            figure.savefig(draft, dpi=110)
        needs("matplotlib.pyplot", "plot").close(figure)
