"""The files that a command's arguments name."""

import argparse
from typing import Any

from .files.cells import Spelling
from .files.sources import Sources


def open_files(arguments: argparse.Namespace, names: list[str], time: str | None) -> tuple[Sources, dict[str, Any]]:
    """Return the files, and whichever of the weights, exposure and trials are named."""
    sizes = {key: name for key in ("weights", "exposure", "trials") if (name := getattr(arguments, key, None))}
    spelling = Spelling(arguments.decimal, arguments.dates, tuple(code.strip() for code in arguments.missing))
    sources = Sources(arguments.files, [*names, *sizes.values()], time, spelling)
    return sources, {key: sources.series(name) for key, name in sizes.items()}
